"""Small random tables, already encoded, for the pruning tests."""

from itertools import product
from typing import NamedTuple

import numpy as np

from jaxtree import reference
from jaxtree._tree import Tree
from tests.helpers.oracle import as_arrays

CATEGORICAL = [2, 3]
SPLITS = ["subset", "one_vs_rest", "multiway"]
LOSSES = ["error", "brier", "squared_error"]
SETTINGS = list(product(LOSSES, SPLITS, ["fractional", "learned"]))


class Table(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    def fit_reference(self, validation=None, **parameters):
        if validation is not None:
            parameters |= {
                "X_val": validation.X,
                "y_val": validation.y,
                "sample_weight_val": validation.weights,
            }
        return reference.fit(*self, categorical_features=CATEGORICAL, **parameters)

    def reference_arrays(self, **parameters) -> Tree:
        return as_arrays(self.fit_reference(**parameters))


def random_table(seed, n_rows=80, n_classes=3, missing=0.1, weighted=True, n_categories=6) -> Table:
    """Return two numeric features with ties, two categorical ones, and a target with noise to prune."""
    rng = np.random.default_rng(seed)
    rarity = 0.7 ** np.arange(n_categories)
    X = np.column_stack(
        [
            rng.normal(size=n_rows).round(1),
            rng.integers(-3, 4, n_rows),
            rng.choice(n_categories, n_rows, p=rarity / rarity.sum()),
            rng.integers(0, 3, n_rows),
        ]
    )
    signal = X[:, 0] + 0.3 * X[:, 1] + 2 * (X[:, 2] % 2) + rng.normal(scale=0.8, size=n_rows)
    y = signal.argsort().argsort() * n_classes // n_rows if n_classes else signal.round(1)
    X[rng.random(X.shape) < missing] = np.nan
    return Table(X, y, rng.choice([0, 0.5, 1, 1, 1.7, 3], n_rows) if weighted else None)


def make_case(seed, loss, split, missing):
    """Return training data, validation data with unseen categories and an unknown class, and settings."""
    n_classes = 0 if loss == "squared_error" else 3
    train = random_table(seed, 70, n_classes, weighted=seed % 2)
    held_out = random_table(seed + 1000, 60, n_classes, weighted=seed % 2, n_categories=8)
    held_out.X[:4, 3] = -1
    settings = {"categorical_split": split, "missing": missing}
    if n_classes:
        held_out.y[-3:] = -1
        return train, held_out, settings | {"pruning_loss": loss}
    return train, held_out, settings | {"criterion": "squared_error"}

"""Seeded random tables, and the grower run on them without an estimator."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from jaxtree import reference
from jaxtree._data import MAX_CATEGORIES
from jaxtree._data.binning.table import bin_table
from jaxtree._grow import Bag, grow
from jaxtree._runtime.runtime import Runtime


class Table(NamedTuple):
    matrix: np.ndarray
    n_categories: np.ndarray
    targets: np.ndarray
    n_classes: int
    weights: np.ndarray | None


def random_table(
    seed, n_classes, weights=None, missing=False, n_rows=None, categories=(2, 5, 11), levels=(3, 8, 25)
):
    """Few distinct values, so ties are common. Numeric and categorical columns alternate."""
    rng = np.random.default_rng(seed)
    n_rows = n_rows or int(rng.integers(30, 160))
    sizes = np.array([*levels, *categories])
    order = rng.permutation(len(sizes))
    sizes, is_categorical = sizes[order], order >= len(levels)
    matrix = rng.integers(0, sizes, (n_rows, len(sizes))).astype(float)
    signal = sum(
        rng.normal(size=size)[column.astype(int)] for size, column in zip(sizes, matrix.T, strict=True)
    )
    signal += rng.normal(size=n_rows)
    if n_classes:
        targets = signal.argsort().argsort() * n_classes // n_rows
    else:
        targets = signal.round() if seed % 2 else signal * 1e3 + 1e6
    if missing:
        matrix[rng.random(matrix.shape) < rng.choice([0, 0.1, 0.3], len(sizes))] = np.nan
        matrix[0, :] = np.nan
    matrix[:, ~is_categorical] *= 0.1
    row_weights = None
    if weights is not None:
        row_weights = (
            rng.integers(0, 4, n_rows) * 1.0 if weights == "whole" else rng.choice([0, 0.1, 0.7, 3.3], n_rows)
        )
    present = np.ones(n_rows, bool) if weights is None else row_weights > 0
    for column in np.flatnonzero(is_categorical):  # as a schema would: only the categories seen
        seen = np.unique(matrix[present & ~np.isnan(matrix[:, column]), column])
        matrix[:, column] = np.where(
            np.isin(matrix[:, column], seen), seen.searchsorted(matrix[:, column]), np.nan
        )
        sizes[column] = len(seen)
    return Table(matrix, np.where(is_categorical, sizes, 0), targets, n_classes, row_weights)


def binned(table, rules, max_bins=None, runtime=None):
    runtime, on_values = runtime or Runtime.from_params(backend="numpy"), rules.criterion == "j48"
    is_float32 = np.zeros(len(table.n_categories), bool)
    return bin_table(
        table.matrix, table.n_categories, is_float32, table.weights, max_bins, runtime, on_values
    )


def grown(table, rules, max_bins=None, backend="numpy", samples=None, device=None, n_jobs=None):
    runtime = Runtime.from_params(device, n_jobs, backend).select_backend("fit", 0.0, ())
    codes = binned(table, rules, max_bins, runtime)
    makers = [lambda sample=sample: sample for sample in samples or [Bag(table.weights)]]
    trees = grow(codes, table.targets, table.n_classes, rules, makers, runtime)
    return trees if samples else trees[0]


def by_reference(table, rules):
    settings = {
        name: value for name, value in asdict(rules).items() if name not in ("max_features", "forced_splits")
    }
    settings["correct_for_chance"] = rules.correct_for_chance is not None
    settings["max_categories"] = MAX_CATEGORIES
    if rules.criterion == "j48":
        settings["collapse"] = False
    categorical = np.flatnonzero(table.n_categories).tolist()
    return reference.fit(
        table.matrix, table.targets, table.weights, categorical_features=categorical, **settings
    )


def assert_identical(tree, other):
    """To the last bit."""
    for name, array in tree.arrays().items():
        np.testing.assert_array_equal(array, getattr(other, name), err_msg=name)


def noisy_table(n_rows, n_classes, n_columns=8, seed=0, missing=0.0):
    """Continuous columns and a noisy target, for trees with large nodes."""
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    signal = matrix[:, 0] * matrix[:, 1] + matrix[:, 2] + np.sin(2 * matrix[:, -1]) + rng.normal(size=n_rows)
    matrix[rng.random(matrix.shape) < missing] = np.nan
    targets = signal.argsort().argsort() * n_classes // n_rows if n_classes else signal
    return Table(matrix, np.zeros(n_columns, int), targets, n_classes, None)


def assert_near_middles(thresholds, peer, nodes, X):
    """Each threshold is within 1% of its gap from the midpoint that scikit-learn's `tree_` has."""
    X = np.ascontiguousarray(X, np.float32)
    reaches = peer.decision_path(X).toarray().astype(bool)
    for threshold, node in zip(thresholds, nodes, strict=True):
        half_gap = np.nanmin(abs(X[reaches[:, node], peer.feature[node]] - peer.threshold[node]))
        assert (
            threshold == peer.threshold[node]
            or abs(threshold - peer.threshold[node]) <= 0.02 * half_gap + 1e-6
        )

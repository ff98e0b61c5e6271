"""A seeded table and an estimator for each way of learning beyond the plain criteria."""

import numpy as np
import pandas as pd

import jaxtree
from tests.helpers.own_criteria import Gini, Uplift, Variance

SIZES = ["tiny", "small", "medium", "large", "huge"]
RISING = {"a": 1, "b": -1, "size": 1}

# name: (the kind of target, parameters)
CASES = {
    "poisson": ("counts", {"criterion": "poisson"}),
    "several counts": ("two counts", {"criterion": "poisson"}),
    "several numbers": ("two numbers", {"criterion": "squared_error"}),
    "several classes": ("two labels", {"class_weight": "balanced"}),
    "several classes by ratio": ("two labels", {"criterion": "gain_ratio"}),
    "monotonic numbers": ("numbers", {"criterion": "squared_error", "monotonic_cst": RISING}),
    "monotonic counts": ("counts", {"criterion": "poisson", "monotonic_cst": RISING}),
    "monotonic classes": ("yes or no", {"monotonic_cst": RISING}),
    "random classes": ("labels", {"splitter": "random", "random_state": 3}),
    "random monotonic": (
        "numbers",
        {"criterion": "squared_error", "splitter": "random", "random_state": 4, "monotonic_cst": RISING},
    ),
    "costs": ("yes or no", {"cost_matrix": [[0, 1], [4.5, 0]]}),
    "costs of three": ("labels", {"criterion": "entropy", "cost_matrix": [[0, 1, 3], [2, 0, 1], [9, 4, 0]]}),
    "own gini": ("labels", {"criterion": Gini()}),
    "own variance": ("numbers", {"criterion": Variance(), "min_samples_leaf": 3}),
    "own uplift": ("trial", {"criterion": Uplift(least=4.95)}),  # no sum of the weights lies on this limit
}
OF_CLASSES = ("yes or no", "labels", "two labels")


def table(seed, n_rows=110, missing=0.0, n_towns=11):
    """Columns of every kind, with ties; and each kind of target."""
    rng = np.random.default_rng(seed)
    size, colour, town = rng.integers(0, [5, 4, n_towns], (n_rows, 3)).T
    a, b, c = rng.integers(0, [25, 8, 60], (n_rows, 3)).T / 10
    X = pd.DataFrame(
        {"a": a, "b": b, "c": c, "colour": np.array([*"rgbk"])[colour], "town": town.astype(str)}
    )
    X["size"] = pd.Categorical.from_codes(size, SIZES, ordered=True)
    signal = a - 2 * b + np.sin(c) + size / 3 + rng.normal(size=n_towns)[town] + rng.normal(size=n_rows)
    other, treated = c + colour + rng.normal(size=n_rows), rng.integers(0, 2, n_rows)
    counts = rng.poisson(np.exp(np.column_stack([signal / 2, other / 4])))
    labels = signal.argsort().argsort() * 3 // n_rows
    targets = {
        "numbers": signal,
        "two numbers": np.column_stack([signal, 3 * other + 100]),
        "counts": counts[:, 0],
        "two counts": counts,
        "yes or no": np.where(signal > 1.5, "yes", "no"),
        "labels": labels,
        "two labels": np.column_stack([labels, other > 4]),
        "trial": np.column_stack([treated, rng.random(n_rows) < 0.3 + 0.5 * treated * (a > 1)]),
    }
    return X.mask(rng.random(X.shape) < missing), targets


def estimator(name, family="DecisionTree", **more):
    """The estimator, and the kind of its target."""
    kind, parameters = CASES[name]
    make = getattr(jaxtree, family + ("Classifier" if kind in OF_CLASSES else "Regressor"))
    return make(**{**parameters, "ordered_features": "from_dtype", **more}), kind

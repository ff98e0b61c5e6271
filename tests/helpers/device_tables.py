"""What the tests of several devices and processes share."""

import numpy as np
import pandas as pd

from jaxtree._grow.backends.arrays import ArraysBackend


def passes_on_numpy(bins, runtime, *_):
    """In place of `LoopsBackend`, whose kernels are compiled anew for each device. The sharing is real."""
    return ArraysBackend(bins, runtime)


def shop_table(n_rows=600, seed=0):
    """Numbers and categories with missing values, three classes, a quantity, and weights with some zeros."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.integers(0, 100, n_rows) / 10,
            "age": rng.integers(0, 40, n_rows).astype(float),
            "town": pd.Series(rng.choice(list("abcde"), n_rows), dtype=object),
            "sold": pd.Series(rng.random(n_rows) < 0.5, dtype=object),
        }
    )
    value = X["price"] / 3 + np.sin(X["age"] / 5) + X["town"].isin(["a", "d"]) - X["sold"].astype(int)
    value = value.to_numpy() + rng.normal(size=n_rows) / 2
    for name in ["price", "town"]:
        X.loc[rng.random(n_rows) < 0.08, name] = None
    labels = np.array(["low", "middle", "top"])[np.digitize(value, [1.2, 2.5])]
    return X, labels, value, rng.choice([0, 0.25, 0.75, 1, 3.5], n_rows)

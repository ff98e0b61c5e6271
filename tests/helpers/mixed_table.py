"""One table with every kind of column, and the forms in which users bring it."""

import numpy as np
import pandas as pd
import pytest


def mixed_frame(n_rows=200, seed=0):
    """Return a frame with missing values in every column, and labels and values that depend on it."""
    random = np.random.default_rng(seed)
    seconds = pd.to_timedelta(random.integers(0, 10**7, n_rows), unit="s")
    frame = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "count": random.integers(0, 9, n_rows).astype(float),
            "colour": pd.Series(random.choice(["red", "green", "蓝", ""], n_rows), dtype=object),
            "sold": pd.Series(random.random(n_rows) < 0.5, dtype=object),
            "day": pd.Timestamp("2024-01-01") + seconds,
            "moment": (pd.Timestamp("2024-01-01", tz="UTC") - seconds[::-1]).tz_convert("Europe/Paris"),
            "wait": seconds[random.permutation(n_rows)],
        }
    )
    value = (
        frame["size"]
        + frame["count"] / 4
        + 2 * (frame["colour"] == "red")
        + frame["sold"].astype(int)
        + 2 * (frame["day"] > "2024-03-01")
    ).to_numpy()
    for name in frame:
        frame.loc[random.random(n_rows) < 0.05, name] = None
    return frame, np.where(value > np.median(value), "yes", "no"), value


def _arrow(frame):
    return pytest.importorskip("pyarrow").Table.from_pandas(frame)


def _polars(frame):
    return pytest.importorskip("polars").from_arrow(_arrow(frame.convert_dtypes()))


def _categorical(frame):
    return frame.astype({"colour": pd.CategoricalDtype(["蓝", "unused", "red", "", "green"])})


MIXED_FORMS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "categorical": _categorical,
    "objects": lambda frame: frame.astype(object),
    "nanoseconds": lambda frame: frame.astype(
        {"day": "M8[ns]", "moment": "datetime64[ns, UTC]", "wait": "m8[ms]"}
    ),
    "arrow-backed": lambda frame: _arrow(frame.convert_dtypes()).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": _arrow,
    "arrow dictionary": lambda frame: _arrow(_categorical(frame)),
    "polars": _polars,
    "polars categorical": lambda frame: _polars(_categorical(frame)),
    "numpy": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


def assert_same_tree(model, other):
    for name, array in model._trees[0].arrays().items():
        np.testing.assert_array_equal(array, getattr(other._trees[0], name), err_msg=name)

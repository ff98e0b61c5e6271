"""Short thresholds, given thresholds, and float32 values in a model that was fitted on float64."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jaxtree
import jaxtree.reference
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier
from jaxtree._data import DataOptions, Dataset
from jaxtree._data.binning.thresholds import nearest_edges, raise_to_decimals, short_thresholds
from jaxtree._runtime.arrays import lower_to_rounding_bound
from jaxtree._runtime.runtime import Runtime
from jaxtree.reference._data import Column


def n_digits(number):
    return len(Decimal(repr(float(number))).normalize().as_tuple().digits)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (93.65, 93.70, 93.675),
        (0.1, 0.2, 0.15),
        (1, 2, 1.5),
        (3, 1001, 500),
        (-1, 1.01, 0),
        (1e-30, 2e-30, 1.5e-30),
        (1.2e308, 1.6e308, 1.4e308),
        (-1.7e308, 1.7e308, 0),
        (1.7e9 + 64, 1.7e9 + 65, 1.7e9 + 64.5),
        (1 + 2**-52, 1 + 2**-51, 1 + 2**-52),
        (2**24 + 2, 2**24 + 4, 2**24 + 2),  # float32 would round the middle to the higher value
        (-np.inf, 0, -np.inf),
        (3, np.inf, 3),
        (-np.inf, np.inf, -np.inf),
    ],
)
def test_the_threshold_of_a_gap(low, high, expected):
    assert short_thresholds(np.array([low]), np.array([high]), False).tolist() == [expected]
    assert Column("x", False, False).short_threshold(low, high) == expected


@pytest.mark.parametrize("is_float32", [False, True])
def test_thresholds_are_the_shortest_near_the_middle_and_those_of_the_reference(is_float32):
    rng = np.random.default_rng(0)
    low = np.r_[
        rng.normal(size=1500) * 10.0 ** rng.integers(-30, 30, 1500), rng.integers(-999, 999, 1500) / 100
    ]
    high = low + np.r_[abs(low[:1500]) * 10 ** rng.uniform(-5, 1, 1500), rng.integers(1, 300, 1500) / 100]
    low, high = (side.astype("f4" if is_float32 else "f8").astype("f8") for side in (low, high))
    found, column = short_thresholds(low, high, is_float32), Column("x", False, is_float32)
    found = raise_to_decimals(found) if is_float32 else found
    assert found.tolist() == list(map(column.short_threshold, low.tolist(), high.tolist()))
    assert ((low <= found) & (found < high)).all()
    if not is_float32:
        middle, radius = (low + high) / 2, (high - low) / 100
        assert (abs(found - middle) <= radius * (1 + 1e-9)).all()
        for t, m, r in zip(found, middle, radius, strict=True):
            assert n_digits(t) == 1 or abs(float(f"{m:.{n_digits(t) - 2}e}") - m) > r * (1 - 1e-9)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_prices_print_short(dtype):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"price": [93.65, 93.70]}, dtype=dtype), [0, 1])
    assert model.tree_.threshold[0] == np.array(93.675, dtype)
    assert "<= 93.675" in jaxtree.export_text(model) and "93.6750" not in jaxtree.export_text(model)


@pytest.mark.parametrize("max_bins", [None, 2])
def test_a_float32_threshold_admits_the_decimal_that_it_prints_as(max_bins):
    model = DecisionTreeClassifier(max_bins=max_bins).fit(
        np.float32([[0.5], [0.6], [0.8], [0.9]]), [0, 0, 1, 1]
    )
    assert model.tree_.threshold[0] == 0.7 and model.predict([[0.7], [0.70001]]).tolist() == [0, 1]


def test_bin_edges_are_short():
    x = np.random.default_rng(0).uniform(0, 100, 12_000).round(2)
    tree = DecisionTreeRegressor(max_depth=6).fit(x[:, None], x).tree_
    assert max(map(n_digits, tree.threshold)) <= 5


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ("2024-03-01", "2024-03-02", "2024-03-01 12:00"),
        ("2024-01-01", "2024-12-30 06:00", "2024-07-01"),
        ("2024-03-01 08:00:07", "2024-03-01 12:31:02", "2024-03-01 10:16"),
        ("2024-03-01 08:00:07", "2024-03-01 08:00:08", "2024-03-01 08:00:07.5"),
    ],
)
def test_times_get_round_thresholds(low, high, expected):
    X = pd.DataFrame({"when": [pd.Timestamp(low), pd.Timestamp(high)]})
    found = DecisionTreeClassifier().fit(X, [0, 1]).tree_.root.threshold
    assert found == pd.Timestamp(expected)
    assert jaxtree.reference.fit(X, [0, 1]).root.rule.threshold == found.timestamp()


def test_a_gap_of_empty_bins_has_its_threshold_nearest_the_middle():
    upper = np.array([0, 1, 2, 6, 10, np.inf])
    assert nearest_edges(upper, np.array([0, 0, 2, 0]), np.array([5, 4, 3, 2])).tolist() == [6, 2, 2, 0]


@pytest.mark.parametrize("make", [DecisionTreeClassifier, lambda: J48Classifier(pruning=None)])
def test_float32_values_get_the_answers_of_float64_ones(make):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "carat": rng.integers(20, 300, 3000) / 100,
            "loss": -rng.integers(0, 60, 3000) / 10,
            "price": 100_000 + rng.integers(0, 50, 3000) / 100,  # a cent is just over one step of float32
            "noise": rng.normal(size=3000),
        }
    )
    y = rng.random(3000) < 0.5 + 0.3 * np.sin(X.sum(axis=1) * 3)
    model = make().fit(X[:1500], y[:1500])
    expected, known = model.predict_proba(X), slice(1500)  # a new price may share a float32 with a threshold
    narrow = X.astype("f4")
    for table in narrow, narrow.assign(loss=X["loss"]), narrow.assign(carat=X["carat"], price=X["price"]):
        assert_array_equal(model.predict_proba(table)[known], expected[known])
    assert_array_equal(model.predict_proba(narrow.assign(price=X["price"])), expected)
    np.testing.assert_allclose(model.to_jax()(narrow.to_numpy())[known], expected[known], atol=1e-6)


def test_the_rounding_bound_is_the_lowest_float64_of_a_float32():
    narrow = np.r_[np.random.default_rng(0).normal(size=99), 1, -1, 0.5, -4].astype("f4")
    wide = np.r_[narrow, 0, np.inf, -np.inf, np.nan].astype("f8")
    lower_to_rounding_bound(wide)
    assert_array_equal(wide.astype("f4"), np.r_[narrow, 0, np.inf, -np.inf, np.nan])
    assert (np.nextafter(wide[:-4], -np.inf).astype("f4") < narrow).all()


@pytest.mark.parametrize("max_bins", [None, 8])
@pytest.mark.parametrize("source", ["f8", "f4", "mixed", "sparse", "batches"])
def test_given_thresholds_are_edges_and_are_stored_exactly(source, max_bins):
    values = np.arange(-50, 50) / 10
    X = pd.DataFrame({"a": values, "b": values, "c": values})
    X = X.astype({"f4": "f4", "f8": "f8", "sparse": "f8"}.get(source, {"a": "f4", "b": "f4"}))
    options, runtime = DataOptions(), Runtime.from_params(backend="numpy")
    if source == "batches":
        data = Dataset.read_batches(lambda: [X.assign(y=values > 0)], "y", None, options, runtime)
    else:
        data = Dataset.read(
            sparse.csr_array(X) if source == "sparse" else X, values > 0, None, options, runtime
        )
    table = data.with_thresholds({0: [3.21, 0.1, -99]}, {1: [0.1, 2.123456789]}).bin(None, max_bins)
    assert table.n_bins.tolist() == [4, max_bins or 100, max_bins or 100]
    if source == "sparse":
        stored = sparse.csr_array(
            (table.words.bin_index[:297], table.words.column[:297], table.words.first[:101])
        )
        indices = np.where(values[:, None] == 0, table.words.zero_bin[:3], stored.toarray())
    else:
        indices = table.words[:100].view(table.bin_dtype)
    for j, threshold in (0, 0.1), (0, 3.21), (1, 0.1), (1, 2.123456789):
        is_first = values <= threshold
        low, high = indices[is_first, j].max(keepdims=True), indices[~is_first, j].min(keepdims=True)
        assert low < high
        assert table.thresholds(np.array([j]), low, high).tolist() == [threshold]

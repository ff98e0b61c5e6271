"""What the default settings make of tails, many categories, identifiers and ordered categories."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score

from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    reference,
)
from jaxtree._data.summary import learn_schema
from jaxtree._data.table import read_table


def in_batches(X, y, **more):
    table = X.assign(y=y, **more)
    return lambda: (table[first : first + 150] for first in range(0, len(table), 150))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bulk", ["normal", "zeros", "heaped"])
def test_a_rare_class_in_a_tail_is_found(bulk, sign):
    x = np.random.default_rng(0).normal(size=(200_000, 1))
    if bulk != "normal":  # common values take bins of their own, but not those of the tails
        x[::2] = np.where(abs(x[::2]) < 2, x[::2].round(2) * (bulk == "heaped"), x[::2])
    y = sign * x[:, 0] > 3.09
    model = DecisionTreeClassifier(backend="numpy").fit(x[:100_000], y[:100_000])
    assert f1_score(y[100_000:], model.predict(x[100_000:])) > 0.9
    if bulk == "zeros":
        other = DecisionTreeClassifier().fit(sparse.csr_array(x[:100_000]), y[:100_000])
        assert_array_equal(other.tree_.threshold, model.tree_.threshold)


def test_a_skewed_feature_loses_nothing_when_binning_begins():
    x = np.random.default_rng(0).lognormal(size=(20_001, 1))
    exact, binned = (
        DecisionTreeRegressor(backend="numpy").fit(x[:n], x[:n, 0]).score(x[10_001:], x[10_001:, 0])
        for n in (10_000, 10_001)
    )
    assert binned > exact - 0.005


@pytest.mark.filterwarnings("error")
def test_a_thousand_meaningful_categories_stay_apart():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 1000, 22_000)
    X, y = pd.DataFrame({"shop": code.astype(str)}), (rng.random(1000) < 0.5)[code]
    assert DecisionTreeClassifier().fit(X[:20_000], y[:20_000]).score(X[20_000:], y[20_000:]) > 0.99


@pytest.mark.parametrize(
    ("counts", "n_classes", "n_codes"),
    [
        ([2] * 255, 2, 255),
        ([2] * 200 + [3] * 300, 2, 301),
        ([1] * 30 + [2, 20], 2, 2),  # most rows have a value of their own
        ([1] * 14 + [2], 2, 15),
        ([3] * 600, 2048, 511),
    ],
)
def test_auto_pools_only_rare_categories(counts, n_classes, n_codes):
    table = read_table(np.arange(len(counts)).repeat(counts)[:, None])
    assert learn_schema(table, None, "all", "auto", n_classes=n_classes)[0].n_categories == [n_codes]


@pytest.mark.parametrize("weighting", ["none", "copies", "small", "balanced"])
def test_pooling_is_that_of_the_reference_and_of_batches(weighting):
    rng = np.random.default_rng(1)
    code = rng.integers(0, 330, 700)
    X, y = pd.DataFrame({"shop": code.astype(str)}), (code % 4 == 0) ^ (rng.random(700) < 0.1)
    weights = {"copies": rng.integers(0, 9, 700) // 3 + (code % 2), "small": rng.random(700) / 700}.get(
        weighting, np.ones(700)
    )
    settings = {"max_depth": 2, "class_weight": "balanced" if weighting == "balanced" else None}
    model = DecisionTreeClassifier(**settings, correct_for_chance=False).fit(X, y, weights)
    expected = model.predict_proba(X)
    n_rows = pd.Series(np.ceil(weights)).groupby(X["shop"]).sum()
    assert model._schema.n_categories == [(n_rows >= 3).sum() + 1]
    assert_allclose(
        reference.fit(X, y, weights, **settings, correct_for_chance=False).predict_proba(X), expected
    )
    assert_array_equal(model.fit_batches(in_batches(X, y, w=weights), "y", "w").predict_proba(X), expected)


@pytest.mark.parametrize("n_rows", [15, 250, 600])
def test_a_text_identifier_is_left_out(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"email": [f"user{i}@example.org" for i in range(n_rows)], "age": rng.normal(size=n_rows)}
    )
    y, later = X["age"] + rng.normal(size=n_rows) > 0, X.assign(email=7, age=X["age"] + 0.1)
    expected = DecisionTreeClassifier(max_depth=4).fit(X[["age"]], y).predict_proba(later)
    with pytest.warns(UserWarning, match="'email' looks like an identifier.*left out"):
        tree = DecisionTreeClassifier(max_depth=4).fit(X, y)
        batched = DecisionTreeClassifier(max_depth=4).fit_batches(in_batches(X, y), "y")
        forest = RandomForestClassifier(2).fit(X, y)
    for model in tree, batched, reference.fit(X, y, max_depth=4):
        assert_allclose(model.predict_proba(later), expected)
    assert b"example.org" not in pickle.dumps([tree, batched, forest])


def test_id3_splits_on_an_identifier_as_in_the_textbook():
    X = pd.DataFrame({"id": list("abcdefghijklmnopq"), "x": np.arange(17) % 3})
    with pytest.warns(UserWarning, match="identifier.*drop it"):
        assert ID3Classifier().fit(X, np.arange(17) % 2).get_n_leaves() == 17


SIZES = ["XS", "S", "M", "L", "XL"]
ORDERED_TABLES = {
    "pandas": lambda sizes: pd.DataFrame({"size": pd.Categorical(sizes, SIZES, ordered=True)}),
    "polars": lambda sizes: pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(SIZES))}),
    "arrow": lambda sizes: pa.table(ORDERED_TABLES["pandas"](sizes)),
    "arrow batch": lambda sizes: ORDERED_TABLES["arrow"](sizes).to_batches()[0],
    "pandas on arrow": lambda sizes: ORDERED_TABLES["arrow"](sizes).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("make", ORDERED_TABLES.values(), ids=ORDERED_TABLES)
def test_an_ordered_categorical_keeps_its_order(make):
    X, y = make(["L", "S", "M", None] * 3), [3.0, 1, 2, 2] * 3
    model = DecisionTreeRegressor().fit(X, y)
    for later in make(SIZES), pd.DataFrame({"size": SIZES}):
        assert model.predict(later).round().tolist() == [1, 1, 2, 3, 3]
    assert reference.fit(ORDERED_TABLES["pandas"](["L", "S", "M"]), y[:3], criterion="squared_error").predict(
        later
    ) == [1, 1, 2, 3, 3]


def test_an_order_that_is_too_long_to_keep_is_ignored():
    X = pd.DataFrame({"code": pd.Categorical([5, 7], range(70_000), ordered=True)})
    assert DecisionTreeClassifier().fit(X, [0, 1]).categories_[0].tolist() == [5, 7]

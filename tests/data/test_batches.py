"""`fit_batches` gives the very model that `fit` gives on the whole table."""

import tracemalloc
import warnings
from itertools import repeat

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.model_selection import StratifiedKFold

import jaxtree
from jaxtree import DecisionTreeClassifier as Classifier
from jaxtree import DecisionTreeRegressor as Regressor
from jaxtree._data import batches as batches_module
from jaxtree._data.binning import sketch
from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.binning.table import bin_table
from jaxtree._runtime.runtime import Runtime


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that a short table has values that its sample misses, and stays on NumPy."""
    monkeypatch.setattr(sketch, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(jaxtree._runtime.costs, "compiling_pays", lambda *work: False)


def make_table(n_rows=900, seed=0):
    random = np.random.default_rng(seed)
    shop = np.minimum(random.geometric(0.15, n_rows), 40)
    table = pd.DataFrame(
        {
            "price": random.normal(size=n_rows),
            "narrow": random.normal(size=n_rows).astype(np.float32),
            "mostly_zero": np.where(random.random(n_rows) < 0.02, random.normal(size=n_rows), 0),
            "constant": 1.5,
            "visits": pd.array(random.poisson(3, n_rows), "Int16"),
            "shop": np.char.add("shop ", shop.astype(str)),
            "is_new": random.random(n_rows) < 0.4,
            "day": pd.to_datetime(random.integers(18_000, 18_050, n_rows), unit="D", utc=True),
        }
    )
    signal = table["price"] + np.sin(shop) + 3 * table["mostly_zero"] + random.normal(size=n_rows) / 2
    signal += table["is_new"] + table["day"].dt.day / 20 + table["narrow"] / 2
    for name in ("price", "visits", "shop", "day"):
        table[name] = table[name].mask((random.random(n_rows) < 0.1) | (table.index < 50))
    weights = random.choice([0, 0.1, 0.7, 2], n_rows)
    return table.assign(
        amount=signal, label=np.array(["low", "mid", "top"])[np.digitize(signal, [0, 2])], w=weights
    )


TABLE = make_table()
X = TABLE.drop(columns=["amount", "label", "w"])


def in_batches(table, convert=lambda frame: frame, ends=(0, 40, 41, 41, 500)):
    return lambda: (convert(table[first:end]) for first, end in zip(ends, [*ends[1:], None], strict=True))


def assert_same_model(model, expected):
    for one, other in zip(model._trees, expected._trees, strict=True):
        np.testing.assert_equal(one.arrays(), other.arrays())
    np.testing.assert_equal(
        *([column.__getstate__() for column in own._schema.columns] for own in (model, expected))
    )
    for name in (
        "classes_",
        "ccp_alpha_",
        "pruning_path_",
        "oob_score_",
        "oob_decision_function_",
        "oob_prediction_",
    ):
        if hasattr(expected, name):
            pairs = [(getattr(model, name), getattr(expected, name))]
            for one, other in zip(*pairs[0], strict=True) if isinstance(pairs[0][0], list) else pairs:
                assert_array_equal(one, other, strict=True)


def fit_both(model, table, target, weight=None, batches=None, **validation):
    """The model from batches, once it and its warnings have been compared with those from `fit`."""
    features = table.drop(columns=[*np.atleast_1d(target), *filter(None, [weight])])
    with warnings.catch_warnings(record=True) as expected_warnings:
        warnings.simplefilter("always")
        expected = clone(model).fit(features, table[target], weight and table[weight], **validation)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = clone(model).fit_batches(batches or in_batches(table), target, weight, **validation)
    assert [str(one.message) for one in caught] == [str(one.message) for one in expected_warnings]
    assert_same_model(model, expected)
    return model


@pytest.mark.parametrize(("max_bins", "weight"), [("auto", None), ("auto", "w"), (24, None), (24, "w")])
@pytest.mark.parametrize(
    "model",
    [
        Classifier(max_depth=6, max_categories=8, class_weight="balanced"),
        Classifier(pruning="reduced_error", missing="fractional", max_depth=6, random_state=0),
        Classifier(pruning="pre", class_weight={"top": 1.3}, categorical_features=["visits"], random_state=0),
        Classifier(pruning="cost_complexity", cv=StratifiedKFold(2), max_depth=5),
        Regressor(pruning="cost_complexity", cv=2, max_depth=5, random_state=0),
        Regressor(pruning="reduced_error", max_depth=8, random_state=0),
        jaxtree.J48Classifier(),
        jaxtree.ExtraTreesClassifier(
            n_estimators=2, max_depth=7, bootstrap=True, oob_score=True, random_state=0
        ),
        jaxtree.RandomForestClassifier(n_estimators=3, max_depth=7, oob_score=True, random_state=0),
        jaxtree.RandomForestRegressor(n_estimators=3, max_depth=7, oob_score=True, random_state=0),
    ],
    ids=repr,
)
def test_batches_give_the_model_of_the_whole_table(model, max_bins, weight):
    target = "amount" if is_regressor(model) else "label"
    table = TABLE[[*X, target, *filter(None, [weight])]]
    fitted = fit_both(clone(model).set_params(max_bins=max_bins), table, target, weight)
    assert fitted._trees[0].n_nodes > 1


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (Classifier(max_depth=4, class_weight="balanced"), ["label", "is_new"]),
        (Regressor(max_depth=4), ["amount", "narrow"]),
    ],
)
def test_several_outputs(model, targets):
    assert fit_both(model, TABLE, targets, "w").n_outputs_ == 2


def test_ordered_categories():
    order = ["top", "low", "mid"]
    table = X.assign(y=TABLE["amount"], size=pd.Categorical(TABLE["label"], order, ordered=True))
    for ordered in ("from_dtype", {"size": order}):
        assert fit_both(Regressor(max_depth=3, ordered_features=ordered), table, "y")._schema.is_ordered[-1]
    other = table.assign(size=table["size"].cat.reorder_categories(sorted(order)))
    with pytest.raises(ValueError, match="column 'size' has another order of categories in batch 2"):
        Regressor(ordered_features="from_dtype").fit_batches(lambda: [table, other], "y")


@pytest.mark.filterwarnings("ignore:.* drawn for every tree")
def test_warm_start_scores_the_earlier_trees_on_the_real_values():
    model, expected = (
        jaxtree.RandomForestRegressor(
            n_estimators=2, max_depth=4, oob_score=True, warm_start=True, random_state=0
        )
        .fit(X, TABLE["amount"])
        .set_params(n_estimators=3, max_bins=8)
        for _ in range(2)
    )
    model.fit_batches(in_batches(X.assign(y=TABLE["amount"])), "y")
    assert_same_model(model, expected.fit(X, TABLE["amount"]))


def with_guessed_types(frame):
    """As a reader of text gives them: by what the batch happens to hold, and in any order."""
    own = frame.assign(shop=frame["shop"].astype("category"), label=frame["label"].astype("category"))
    blank = {
        name: np.nan if name == "shop" else None for name in frame if len(frame) and frame[name].isna().all()
    }
    return own.assign(**blank)[frame.columns[:: 1 if 0 in frame.index else -1]]


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas, with_guessed_types]
)
def test_any_kind_of_batch(convert):
    table = TABLE.drop(columns="amount")
    fit_both(Classifier(max_depth=6), table, "label", "w", in_batches(table, convert))


@pytest.mark.parametrize("dtype", ["int8", "float32", "bool", "Int8", "boolean", "object", "category", "str"])
def test_classes_keep_their_type(dtype):
    fit_both(Classifier(max_depth=2), X.assign(y=(TABLE["amount"] > 1).astype(int).astype(dtype)), "y")


def test_numbered_columns_validation_rows_and_identifiers():
    numbered = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32))
    model = clone(Regressor(max_depth=3)).fit_batches(in_batches(numbered), target=2)
    assert_same_model(model, Regressor(max_depth=3).fit(numbered[[0, 1]], numbered[2]))
    later = make_table(200, seed=1).assign(id=0, key="")
    table = X.assign(y=TABLE["label"], id=X.index + 7, key=X.index.astype(str))
    fit_both(Classifier(max_depth=4, pruning="pre"), table, "y", X_val=later, y_val=later["label"])


@pytest.mark.parametrize(("backend", "n_devices"), [("loops", 1), ("loops", 2), ("arrays", 1)])
def test_compiled_back_ends_get_the_same_bin_indices(backend, n_devices):
    whole = TABLE[["price", "narrow", "mostly_zero"]].to_numpy()
    parts = [(rows, whole[rows]) for rows in (slice(0, 333), slice(333, 900))]
    runtime = Runtime.from_params(jax.devices("cpu")[:n_devices], backend=backend)

    def indices_of(matrix):
        table = bin_table(matrix, np.zeros(3, int), np.zeros(3, bool), None, 24, runtime)
        each = [shard.words for shard in table.shards] or [table.words]
        return table.has_missing, [(type(words), np.asarray(words)[: 900 // n_devices]) for words in each]

    np.testing.assert_equal(
        indices_of(StreamedMatrix(parts.__iter__, whole.shape, whole.dtype)), indices_of(whole)
    )


def test_a_value_takes_about_a_byte():
    values = np.random.default_rng(0).normal(size=(40, 2**13))
    batch, model = pa.table([*values, np.zeros(2**13)], list(map(str, range(41)))), Classifier(n_jobs=1)
    tracemalloc.start()
    model.fit_batches(lambda: repeat(batch, 32), "40")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - 3 * values.nbytes < 2 * (32 * values.size)


GOOD = pd.DataFrame({"age": [1.0, 2.0], "day": pd.to_datetime([0, 1]), "y": ["a", "b"], "w": [1, 2]})


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (GOOD.drop(columns="age"), "batch 1 has column 'age', and batch 3 does not"),
        (GOOD.drop(columns="y"), "batch 1 has column 'y', and batch 3 does not"),
        (GOOD.assign(new=1), "batch 3 has column 'new', and batch 1 does not"),
        (GOOD.assign(age=["1", "?"]), "column 'age' holds numbers in batch 1, but categories in batch 3"),
        (GOOD.assign(y=[0, 1]), "column 'y' holds categories in batch 1, but numbers in batch 3"),
        (GOOD.assign(day=GOOD["day"].dt.tz_localize("UTC")), "'day' .* dates with a time zone in batch 3"),
        (GOOD.assign(y=["a", None]), "target is missing in 1 of 6 rows, first at row 5"),
        (GOOD.assign(w=[1, -1]), "Negative values .* weight column 'w', first at row 5"),
        (GOOD.to_numpy(), "The columns of batch 3 have no names"),
    ],
)
def test_a_batch_that_differs_is_named(third, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit_batches(lambda: [GOOD, GOOD, third], "y", "w")


def in_turn(*passes):
    return iter(passes).__next__


@pytest.mark.parametrize(
    ("batches", "arguments", "error", "message"),
    [
        ([GOOD], {}, TypeError, "batches is a list, but is read more than once"),
        (lambda: GOOD, {}, TypeError, r"batches\(\) gave a DataFrame"),
        (lambda: [(GOOD, GOOD["y"])], {}, TypeError, "Batch 1 is a tuple"),
        (lambda: [GOOD[:0]], {}, ValueError, "gave no rows"),
        (lambda: [GOOD], {"target": "ag"}, ValueError, "target='ag' is not a column of batch 1. .* 'age'"),
        (lambda: [GOOD], {"target": GOOD["y"]}, TypeError, "target must be the name of a column"),
        (lambda: [GOOD], {"weight": "y"}, ValueError, "different columns"),
        (lambda: [GOOD[["y"]]], {}, ValueError, "no columns to learn from"),
        (in_turn([GOOD], []), {}, ValueError, "gave 2 rows at first, but 0 when"),
        (in_turn([GOOD], [GOOD], repeat(GOOD)), {}, ValueError, "gave 2 rows at first, but more when"),
        (in_turn([GOOD], [GOOD[::-1]]), {}, ValueError, "another order"),
    ],
)
def test_batches_that_cannot_work_leave_the_earlier_model(batches, arguments, error, message):
    model = Classifier().fit([[0], [1]], [0, 1])
    with pytest.raises(error, match=message):
        model.fit_batches(batches, **{"target": "y", **arguments})
    assert model.predict([[1]]) == [1]


def test_later_passes_may_end_their_batches_elsewhere():
    passes = in_turn([GOOD], [GOOD[:1], GOOD[1:]], [pa.Table.from_pandas(GOOD)])
    assert Classifier().fit_batches(passes, "y", "w").score(GOOD, GOOD["y"]) == 1


def test_a_forest_takes_no_validation_rows():
    with pytest.raises(TypeError, match="X_val"):
        jaxtree.RandomForestClassifier().fit_batches(lambda: [GOOD], "y", X_val=GOOD, y_val=GOOD["y"])


def test_a_table_that_cannot_fit_is_refused_in_the_first_pass(monkeypatch):
    assert 2**27 < batches_module.memory_limit() < 2**50
    monkeypatch.setattr(batches_module, "_limits_of_the_machine", lambda: [10**6])
    batch = pd.DataFrame(np.zeros((1000, 30))).assign(y=0)
    with pytest.raises(MemoryError, match=r"100,000 rows and 30 columns needs 5\.0 MB .* may use 1\.0 MB"):
        Classifier().fit_batches(in_turn(repeat(batch, 100)), "y")
    with pytest.raises(MemoryError, match=r"needs 1\.2 MB .* keep max_bins"):
        Classifier(max_bins=1000).fit_batches(in_turn(repeat(batch, 15)), "y")
    monkeypatch.setattr(batches_module, "SECONDS_TO_COUNT", 0.01)
    with pytest.raises(MemoryError, match="needs over"):
        Classifier().fit_batches(in_turn(repeat(batch)), "y")


@pytest.mark.parametrize("blank", [np.nan, None])
@pytest.mark.parametrize("pruning", ["reduced_error", "cost_complexity"])
def test_pruning_a_table_whose_features_are_all_blank(pruning, blank):
    X, y = pd.DataFrame({"a": [blank] * 60}), np.arange(60) % 3 == 0
    model = Classifier(pruning=pruning, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.fit_batches(lambda: [X.assign(y=y)], "y").predict_proba(X), expected)

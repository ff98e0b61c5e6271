"""What a model file or a pickle holds: the parameters, and only what it needs of the training rows."""

import copy
import datetime
import json
import pickle
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from jaxtree._tree import header, model_file
from tests.helpers import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:In X, column")


@pytest.fixture(params=["file", "pickle"])
def round_trip(request, tmp_path):
    """Return a function from a model to its saved bytes and the model that they load as."""

    def through_file(model):
        model.save(tmp_path / "model")
        return (tmp_path / "model").read_bytes(), jaxtree.load(tmp_path / "model")

    def through_pickle(model):
        return (data := pickle.dumps(model)), pickle.loads(data)

    return through_file if request.param == "file" else through_pickle


def customers():
    age = np.arange(300) % 60 + 18
    X = pd.DataFrame({"age": age, "email": [f"person{i}@example.org" for i in range(300)]})
    return X.assign(postcode=pd.Categorical(987_000 + np.arange(300) % 7)), age > 40


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), RandomForestClassifier(3, max_features=None, class_weight="balanced")],
    ids=["tree", "forest"],
)
def test_a_column_that_no_split_uses_leaves_no_value(model, round_trip):
    X, y = customers()
    data, loaded = round_trip(model.fit(X, y))
    assert b"example.org" not in data and b"98700" not in data
    assert [len(loaded.categories_[j]) for j in (1, 2)] == [0, 0]
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert len(model.categories_[2]) == len(copy.deepcopy(model).categories_[2]) == 7
    inputs = [str(jaxtree.export_onnx(one).graph.input) for one in (model, loaded)]
    assert inputs[0] == inputs[1]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:No value in")
def test_only_named_categories_are_kept_and_every_answer_stays(seed, round_trip):
    random = np.random.default_rng(seed)
    names = np.array([f"<name {i}>" for i in range(30)] + [None], object)
    x = random.normal(size=200)
    index = np.where(x > 0, random.integers(8, size=200), random.integers(31, size=200))
    X, y = pd.DataFrame({"x": x, "name": names[index]}), np.where(x > 0, 9 + index % 3, 0)
    kind = [DecisionTreeRegressor, jaxtree.RandomForestRegressor][seed % 2]
    model = kind(max_depth=2, categorical_split=["subset", "one_vs_rest", "multiway"][seed % 3])
    model.set_params(missing=["fractional", "learned"][seed // 6], max_categories=[255, 12][seed // 3 % 2])
    model.set_params(random_state=seed, **{"n_estimators": 3} if seed % 2 else {}).fit(X, y)
    data, loaded = round_trip(model)

    rows = pd.DataFrame({"x": np.repeat([-1.0, 1.0, np.nan], 32), "name": [*names, "new"] * 3})
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert_array_equal(loaded.shap_values(rows), model.shap_values(rows))
    texts = [[jaxtree.export_text(tree) for tree in getattr(m, "estimators_", [m])] for m in (model, loaded)]
    assert texts[0] == texts[1]
    as_unseen = model.predict(rows[31::32])
    for i, name in enumerate(names[:30]):
        is_idle = name not in "".join(texts[0]) and (model.predict(rows[i::32]) == as_unseen).all()
        assert not (is_idle and name.encode() in data)
    assert all(
        new in (old, None) for old, new in zip(*(m.categories_[1] for m in (model, loaded)), strict=True)
    )


def test_a_category_that_is_left_out_keeps_its_index_and_causes_no_warning(round_trip):
    X = pd.DataFrame({"c": list("abcd")})
    model = DecisionTreeRegressor(categorical_split="one_vs_rest").fit(X, [0, 0, 1, 0])
    loaded = round_trip(model)[1]
    assert loaded.categories_[0].tolist() == [None, None, "c", None]
    assert_allclose(loaded.to_jax()(np.arange(4.0)[:, None]), [0, 0, 1, 0])
    with warnings.catch_warnings(action="error"):
        assert loaded.predict(X[:1]) == 0


def test_a_category_is_not_taken_for_its_other_spelling(round_trip):
    X = pd.DataFrame({"c": ["2024-01-01", "2024-01-01 00:00:00", "other"]})
    model = DecisionTreeRegressor(categorical_split="one_vs_rest").fit(X, [1, 0, 0])
    assert round_trip(model)[1].predict(X).tolist() == [1, 0, 0]


@pytest.mark.parametrize("weights", [{"class_weight": "balanced"}, {"class_weight": {True: 0.5}}, {}])
def test_a_pickle_does_not_grow_with_the_rows(weights):
    def size(n_rows):
        X = np.arange(n_rows)[:, None] % 10
        forest = RandomForestClassifier(2, random_state=0, **weights)
        forest.fit(X, X[:, 0] > 6, None if weights else np.arange(n_rows) % 3)
        return len(pickle.dumps(forest)) + len(pickle.dumps(forest[0]))

    assert size(3_000) < size(300) + 100


def test_a_pickle_keeps_the_bootstraps_of_rows_without_weights():
    X, y = customers()
    forest = RandomForestClassifier(2, random_state=0).fit(X[["age"]], y)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).estimators_samples_, forest.estimators_samples_)
    forest.set_params(class_weight="balanced").fit(X[["age"]], y)
    assert len(copy.deepcopy(forest).estimators_samples_) == 2
    with pytest.raises(AttributeError, match="nor does a pickle if the samples had weights"):
        pickle.loads(pickle.dumps(forest)).estimators_samples_  # noqa: B018


def test_a_saved_forest_can_grow_more_trees(round_trip):
    X = pd.DataFrame({"c": list("abcdef") * 10, "unused": list("xy") * 30})
    y, options = X["c"] == "c", {"categorical_split": "one_vs_rest", "max_features": None, "random_state": 0}
    loaded = round_trip(RandomForestClassifier(2, **options).fit(X, y))[1]
    loaded.set_params(n_estimators=4, warm_start=True).fit(X, y)
    assert_array_equal(loaded.apply(X), RandomForestClassifier(4, **options).fit(X, y).apply(X))
    assert loaded.categories_[0].tolist() == list("abcdef")


def test_nested_parameters_come_back():
    times = [datetime.date(2024, 2, 29), pd.Timestamp("2024-01-01 01:02:03.000000004", tz="Asia/Tokyo")]
    waits = [datetime.timedelta(days=-1, microseconds=1), np.timedelta64(3, "D"), pd.Timedelta(1, "ns")]
    parameters = {
        "forced_splits": [
            "contract",
            3,
            ("tenure", np.float32(12)),
            (("a", 1), ["A", True]),
            ("day", times[0]),
        ],
        "split_points": {"day": [*times, np.datetime64("2020-01-01")], np.int64(2): waits, "x": [2**60 + 1]},
    }
    assert header.read_parameters(json.loads(json.dumps(header.write_parameters(parameters)))) == parameters
    arrays = {"split_points": {"x": np.arange(2), "day": np.array(["2020-01-01"], "M8[ns]"), "z": range(2)}}
    assert header.read_parameters(header.write_parameters(arrays)) == {
        "split_points": {"x": [0, 1], "day": [pd.Timestamp("2020-01-01")], "z": [0, 1]}
    }


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_file_has_the_parameters_that_it_was_fitted_with(version):
    off = {"ordered_features": None, "correct_for_chance": False, "pruning_loss": "error", "quantiles": False}
    for file in (ROOT / "tests" / "model_files" / f"version_{version}").glob("*.jaxtree"):
        written = model_file.read_container(file)[0]["parameters"]
        expected = off | {
            name: value for name, value in written.items() if not isinstance(value, list | dict)
        }
        found = jaxtree.load(file).get_params()
        for name in expected.keys() & found.keys():
            assert found[name] == expected[name] or isinstance(written.get(name), list | dict), name


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_random_state_takes_a_jax_key(make_key, round_trip):
    X, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 2
    for model in (RandomForestClassifier(2), DecisionTreeClassifier(max_features=1, pruning="reduced_error")):
        expected = model.set_params(random_state=make_key(7)).fit(X, y).apply(X)
        loaded = round_trip(model)[1]
        assert loaded.random_state.dtype == model.random_state.dtype
        for same in (clone(model), loaded, clone(model).set_params(random_state=jax.random.key(7))):
            assert_array_equal(same.fit(X, y).apply(X), expected)
        assert (model.set_params(random_state=make_key(8)).fit(X, y).apply(X) != expected).any()
    with pytest.raises(ValueError, match=r"'random_state'.*one JAX key"):
        model.set_params(random_state=jax.random.split(make_key(0))).fit(X, y)

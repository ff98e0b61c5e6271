"""A fitted tree's attributes and methods."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, J48Classifier
from jaxtree._tree.check import check_tree
from tests.helpers.mixed_table import MIXED_FORMS, assert_same_tree, mixed_frame


@pytest.fixture(scope="module")
def mixed():
    X, y, _ = mixed_frame()
    return DecisionTreeClassifier(max_depth=5).fit(X, y), X, y


@pytest.mark.parametrize("form", MIXED_FORMS)
def test_any_table_gives_the_same_tree(mixed, form):
    model, X, y = mixed
    other = MIXED_FORMS[form](X)
    assert_same_tree(DecisionTreeClassifier(max_depth=5).fit(other, y), model)
    assert_array_equal(model.predict_proba(other), model.predict_proba(X))


def test_jax_arrays_give_the_same_tree():
    X = np.random.default_rng(0).random((100, 4), np.float32)
    y = (X[:, 0] > X[:, 1]).astype(int)
    model = DecisionTreeClassifier().fit(jnp.asarray(X), jnp.asarray(y), jnp.ones(100))
    assert_same_tree(model, DecisionTreeClassifier().fit(X, y))
    assert_array_equal(model.predict(jnp.asarray(X)), y)


def test_the_input_is_never_changed():
    X, y, _ = mixed_frame()
    weights = np.linspace(0, 2, len(y))
    DecisionTreeClassifier(class_weight="balanced", max_depth=2).fit(X, y, weights).predict(X)
    pd.testing.assert_frame_equal(X, mixed_frame()[0])
    assert_array_equal(weights, np.linspace(0, 2, len(y)))


def test_fitted_attributes(mixed):
    model, X, _ = mixed
    assert model.classes_.tolist() == ["no", "yes"] and model.n_features_in_ == 7
    assert model.feature_names_in_.tolist() == list(X)
    listed = [None if values is None else values.tolist() for values in model.categories_]
    assert listed == [None, None, ["", "green", "red", "蓝"], [False, True], None, None, None]
    assert model.feature_importances_.sum() == pytest.approx(1)
    check_tree(model._trees[0], model._schema.n_categories, model._trees[0].outputs)


def test_a_second_fit_leaves_nothing_of_the_first():
    X, y, _ = mixed_frame()
    model = DecisionTreeClassifier(pruning="cost_complexity", cv=2, max_depth=2).fit(X, y)
    model.predict(X)
    model._cli_settings = {"target": "y"}
    assert hasattr(model, "ccp_alpha_") and hasattr(model, "pruning_path_")
    model.set_params(pruning=None).fit([[0], [1]], [5, 6])
    assert not {"ccp_alpha_", "pruning_path_", "feature_names_in_", "_cli_settings"} & vars(model).keys()
    assert model.predict([[0], [1]]).tolist() == [5, 6]


def test_walking_the_nodes_agrees_with_the_methods(mixed):
    model, X, _ = mixed
    rows = X.dropna()
    paths = model.decision_path(rows).toarray()
    answers = zip(rows.to_dict("records"), model.apply(rows), model.predict(rows), paths, strict=True)
    n_walked = 0
    for row, leaf, label, path in answers:
        node, visited = model.tree_.root, [0]
        while not node.is_leaf:
            value = row[node.feature]
            if node.categories is None:
                node = node.children[int(node.threshold != np.inf and value > node.threshold)]
            else:
                (node,) = (
                    c for c, group in zip(node.children, node.categories, strict=True) if value in group
                )
            visited.append(node.id)
        assert (node.id, node.prediction, visited) == (leaf, label, np.flatnonzero(path).tolist())
        n_walked += 1
    assert n_walked > 100


def test_a_node_of_a_regressor():
    model = DecisionTreeRegressor(max_depth=1).fit([[0], [1], [2], [np.nan]], [0, 0, 6, 3], [1, 1, 2, 4])
    root = model.tree_.root
    left, right = root.children
    assert (root.id, root.feature, root.threshold, root.categories) == (0, 0, 1.5, None)
    assert (root.n_samples, root.weight, root.value, root.impurity) == pytest.approx((4, 8, 3, 4.5))
    assert root.branch_shares == (0.5, 0.5)
    assert (left.n_samples, left.weight, left.prediction, right.prediction) == pytest.approx(
        (2.5, 4, 1.5, 4.5)
    )
    assert (left.is_leaf, left.feature, left.threshold, left.children) == (True, None, None, ())
    assert model.tree_.root == root != left and repr(root) == "<node 0: splits on 0>"
    with pytest.raises(dataclasses.FrozenInstanceError):
        root.id = 1


def test_a_row_that_misses_everything_visits_every_node():
    X, y, _ = mixed_frame()
    model = DecisionTreeClassifier(max_depth=5, missing="fractional").fit(X, y)
    nothing = pd.DataFrame({name: [None] for name in X})
    assert_array_equal(model.decision_path(nothing).toarray(), np.ones((1, model.tree_.n_nodes)))
    assert_allclose(model.predict_proba(nothing)[0], model.tree_.root.value)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_importances_are_those_of_scikit_learn(scale):
    X, y = make_friedman1(400, 8, noise=1, random_state=0)
    options = {"max_depth": 4, "min_samples_leaf": 10, "random_state": 0}
    theirs = sklearn.tree.DecisionTreeRegressor(**options).fit(X, y)
    assert_allclose(
        DecisionTreeRegressor(**options).fit(X, y * scale).feature_importances_, theirs.feature_importances_
    )


def test_importances_for_classes_are_weighted_gains():
    X = [[0, 0], [0, 0], [1, 0], [1, 1]]  # the root gains 5/8 - 1/4, and half the rows then gain 1/2
    assert_allclose(DecisionTreeClassifier().fit(X, list("aabc")).feature_importances_, [0.6, 0.4])


@pytest.mark.parametrize("class_weight", [None, "balanced", {"yes": 2.5}])
def test_a_weight_acts_as_copies(class_weight):
    X, y, _ = mixed_frame()
    copies = np.random.default_rng(0).integers(0, 4, len(y))
    y = np.where((copies == 0) & (np.arange(len(y)) % 2 == 0), "ghost", y)
    model = DecisionTreeClassifier(max_depth=2, class_weight=class_weight)
    weighted = model.fit(X, y, copies).predict_proba(X)
    assert model.classes_.tolist() == ["no", "yes"]
    repeated = np.arange(len(y)).repeat(copies)
    assert_allclose(model.fit(X.iloc[repeated], y[repeated]).predict_proba(X), weighted)


def test_class_weights():
    X, y = [[0]] * 4, ["a", "a", "a", "b"]
    assert_allclose(DecisionTreeClassifier(class_weight="balanced").fit(X, y).tree_.root.value, [0.5, 0.5])
    assert_allclose(DecisionTreeClassifier(class_weight={"b": 9}).fit(X, y).tree_.root.value, [0.25, 0.75])
    lacking_c = DecisionTreeClassifier(class_weight={"a": 1, "b": 0, "c": 2}).fit(X, y)
    assert lacking_c.predict_proba([[0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("name", "given", "count"),
    [
        ("min_samples_split", 0.101, 11),
        ("min_samples_split", 0.001, 2),
        ("min_samples_leaf", 0.025, 3),
        ("max_features", "sqrt", 5),
        ("max_features", "log2", 4),
        ("max_features", 0.25, 7),
        ("max_features", 0.001, 1),
        ("max_features", 1, 1),
        ("max_features", 1.0, None),
        ("max_features", 99, None),
        ("max_depth", 10**30, 2**31 - 1),
    ],
)
def test_fractions_become_counts(name, given, count):
    model = DecisionTreeClassifier(**{name: given})
    task = model._read(model._config(), np.zeros((100, 30)), np.zeros(100), None)
    assert getattr(task.params, name) == count


def test_j48_warns_when_the_weights_sum_to_one():
    with pytest.warns(UserWarning, match="J48 counts weights as rows.*min_objects"):
        model = J48Classifier().fit(np.arange(10)[:, None], np.arange(10) // 5, np.full(10, 0.1))
    assert model.get_n_leaves() == 1


def test_to_jax_under_jit_and_vmap():
    X, y, values = mixed_frame()
    X = X[["size", "colour"]].astype({"size": np.float32})
    with pytest.warns(UserWarning, match="rarest"):
        classifier = DecisionTreeClassifier(max_depth=4, max_categories=3).fit(X, y)
    regressor = DecisionTreeRegressor(max_depth=4).fit(X, values)
    index = X["colour"].map({value: i for i, value in enumerate(classifier.categories_[1])})
    numbers = jnp.asarray(np.c_[X["size"], index.astype(float)])
    for model, expected in ((classifier, classifier.predict_proba(X)), (regressor, regressor.predict(X))):
        function = model.to_jax()
        assert_allclose(jax.jit(function)(numbers), expected, atol=1e-5)
        assert_allclose(jax.vmap(function)(numbers), expected, atol=1e-5)
        with pytest.raises(ValueError, match="must hold the 2 columns"):
            function(jnp.ones((1, 3)))


def test_two_threads_predict_from_one_model(mixed):
    model, X, y = mixed
    tables = [X.sample(3_000, replace=True, random_state=seed) for seed in range(8)]
    expected = [model.predict_proba(table) for table in tables]
    fresh = DecisionTreeClassifier(max_depth=5).fit(X, y)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(fresh.predict_proba, tables)), expected)


def test_the_progress_bar_goes_to_stderr(mixed, capsys):
    model, X, y = mixed
    assert_same_tree(DecisionTreeClassifier(max_depth=5, verbose=True).fit(X, y), model)
    shown = capsys.readouterr()
    assert shown.out == "" and "100%" in shown.err
    DecisionTreeClassifier(max_depth=5).fit(X, y)
    assert capsys.readouterr() == ("", "")


def test_fitting_changes_no_jax_setting(mixed):
    _, X, y = mixed
    before = dict(jax.config.values)
    DecisionTreeClassifier(max_depth=2, n_jobs=2).fit(X, y).predict(X)
    assert dict(jax.config.values) == before

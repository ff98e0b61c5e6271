"""Poisson, several outputs, constraints, random cuts and costs against scikit-learn and rpart, run live."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble
from sklearn import tree as sklearn_tree

import jaxtree
from tests.helpers import rpart
from tests.helpers.learning_cases import SIZES
from tests.helpers.tables import assert_near_middles

ARRAYS = ["feature", "impurity", "value", "n_node_samples", "weighted_n_node_samples"]


def numeric_table(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    signal = X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3] + rng.normal(size=500)
    both = np.column_stack([signal, 1e4 + 2 * X[:, 3] + rng.normal(size=500)])
    targets = {
        "numbers": signal,
        "counts": rng.poisson(np.exp(signal / 2)),
        "two numbers": both,
        "two counts": rng.poisson(np.exp((both - both.mean(axis=0)) / 2)),
        "yes or no": signal > 0,
        "two labels": np.column_stack([np.digitize(signal, [-1, 1]), both[:, 1] > 1e4]),
    }
    return X, targets, rng.uniform(0.5, 2, 500)


def level_order(tree):
    nodes = [0]
    for node in nodes:
        nodes += [child for child in (tree.children_left[node], tree.children_right[node]) if child >= 0]
    return nodes


@pytest.mark.parametrize(
    ("kind", "target", "parameters"),
    [
        ("Classifier", "yes or no", {}),
        ("Regressor", "counts", {"criterion": "poisson"}),
        ("Regressor", "counts", {"criterion": "poisson", "min_impurity_decrease": 0.01, "ccp_alpha": 0.02}),
        ("Regressor", "two counts", {"criterion": "poisson"}),
        ("Regressor", "two numbers", {}),
        (
            "Classifier",
            "two labels",
            {"criterion": "entropy", "class_weight": [{0: 2, 1: 1, 2: 1}, {0: 1, 1: 3}]},
        ),
        ("Regressor", "numbers", {"monotonic_cst": [1, -1, 1, 0]}),
        (
            "Regressor",
            "counts",
            {"monotonic_cst": [1, -1, 0, 0], "criterion": "poisson", "max_leaf_nodes": 12},
        ),
        ("Classifier", "yes or no", {"monotonic_cst": [1, -1, 0, -1]}),
    ],
)
def test_scikit_learns_trees(kind, target, parameters):
    for seed in range(3):
        X, targets, weights = numeric_table(seed)
        ours, theirs = (
            getattr(module, f"DecisionTree{kind}")(
                max_depth=4, min_samples_leaf=15, random_state=0, **parameters
            ).fit(X, targets[target], weights)
            for module in (jaxtree, sklearn_tree)
        )
        order = level_order(theirs.tree_)
        assert level_order(ours.tree_) == list(range(theirs.tree_.node_count))
        for name in ARRAYS:
            assert_allclose(
                getattr(ours.tree_, name), getattr(theirs.tree_, name)[order], 1e-6, 1e-6, err_msg=name
            )
        splits = ours.tree_.feature >= 0
        assert_near_middles(ours.tree_.threshold[splits], theirs.tree_, np.array(order)[splits], X)
        assert_array_equal(ours.tree_.threshold[~splits], theirs.tree_.threshold[order][~splits])
        for name in ("max_depth", "n_leaves", "n_outputs", "n_features", "n_classes", "max_n_classes"):
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
        assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths()[order])
        assert_allclose(ours.predict(X) * 1.0, theirs.predict(X) * 1.0)
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_scikit_learns_shapes_for_several_outputs(family, kind):
    X, targets, _ = numeric_table(0)
    y = (X[:, :3] > 0) * 1 if kind == "Classifier" else targets["two numbers"]
    more = {} if family == "DecisionTree" else {"n_estimators": 20, "bootstrap": True, "oob_score": True}
    ours, theirs = (
        getattr(module, family + kind)(max_depth=3, random_state=0, **more).fit(X, y)
        for module in (jaxtree, ensemble if more else sklearn_tree)
    )
    for name in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(theirs, name):
            found, expected = (getattr(model, name)(X) for model in (ours, theirs))
            assert type(found) is type(expected) and np.shape(found) == np.shape(expected)
    for name in ("classes_", "n_classes_", "n_outputs_", "oob_decision_function_", "oob_prediction_"):
        assert np.shape(getattr(ours, name, None)) == np.shape(getattr(theirs, name, None)), name
    assert ours.n_outputs_ == y.shape[1]
    assert ours.score(X, y) > 0.2


def test_friedman_mse_is_squared_error():
    X, targets, _ = numeric_table(0)
    with pytest.warns(FutureWarning, match="friedman_mse"):
        model = jaxtree.DecisionTreeRegressor(criterion="friedman_mse")
    plain = jaxtree.DecisionTreeRegressor().fit(X, targets["numbers"])
    assert_array_equal(model.fit(X, targets["numbers"]).tree_.threshold, plain.tree_.threshold)


@pytest.mark.parametrize(
    ("name", "load"),
    [("ExtraTreesClassifier", datasets.load_breast_cancer), ("ExtraTreesRegressor", datasets.load_diabetes)],
)
def test_extra_trees_are_as_accurate(name, load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        getattr(module, name)(40, random_state=0, **more).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for module, more in [(jaxtree, {"backend": "numpy"}), (ensemble, {})]
    )
    assert ours > theirs - 0.03


RPART = """
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
rows$size <- ordered(rows$size, c("tiny", "small", "medium", "large", "huge"))
limits <- rpart::rpart.control(maxdepth = 4, minbucket = 20, minsplit = 40,
                               cp = 0, xval = 0, maxsurrogate = 0)
loss <- matrix(c(0, 1.3, 4.1, 0), 2, byrow = TRUE)
fit <- rpart::rpart(target ~ ., rows, control = limits, parms = list(loss = loss, split = "%s"))
write.csv(data.frame(leaf = fit$where, class = predict(fit, type = "class")), "answers.csv")
"""


@pytest.mark.parametrize(("criterion", "split"), [("gini", "gini"), ("entropy", "information")])
def test_rparts_tree_under_costs_and_an_ordered_factor(criterion, split, tmp_path):
    rng = np.random.default_rng(1)
    size, town = rng.integers(0, [5, 6], (1500, 2)).T
    X = pd.DataFrame(
        {"a": rng.normal(size=1500), "size": np.array(SIZES)[size], "town": np.array([*"uvwxyz"])[town]}
    )
    signal = X["a"] + np.array([0, 1, 0.2, 1.8, 2])[size] + town % 3 / 2 + rng.logistic(size=1500)
    y = np.where(signal > 2.7, "yes", "no")
    rpart.run(RPART % split, X, y, tmp_path)
    expected = pd.read_csv(tmp_path / "answers.csv")

    costs = pd.DataFrame([[0, 4.1], [1.3, 0]], ["yes", "no"], ["yes", "no"])
    model = jaxtree.DecisionTreeClassifier(
        criterion=criterion,
        cost_matrix=costs,
        ordered_features={"size": SIZES},
        max_depth=4,
        min_samples_leaf=20,
        ccp_cost="error",
        ccp_alpha=1e-9,
    ).fit(X, y)
    assert model.get_n_leaves() > 4 and "size" in model.feature_names_in_[model.tree_.feature.clip(0)]
    assert_array_equal(pd.factorize(model.apply(X))[0], pd.factorize(expected["leaf"])[0])
    assert_array_equal(model.predict(X), expected["class"])
    assert_allclose(
        model.predict_proba(X)[:, 1], pd.Series(y == "yes").groupby(expected["leaf"]).transform("mean")
    )

"""With default settings, awkward tables give as good a model as scikit-learn's and rpart's."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.metrics import d2_tweedie_score, roc_auc_score

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from tests.helpers.oracle import assert_same_tree

# A text feature with many values


def with_a_code(n_rows=3_000, n_codes=150, effect=0.0):
    """Return features whose last is a code, and a target on which the code has that effect."""
    rng = np.random.default_rng(0)
    X, code = (
        pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=[*"abcd"]),
        rng.integers(n_codes, size=n_rows),
    )
    y = 2 * X.a + X.b * X.c + effect * rng.normal(size=n_codes)[code] + 0.7 * rng.normal(size=n_rows)
    return X.assign(code=code.astype(str)), y.to_numpy()


def held_out_score(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.mark.parametrize(
    ("name", "parameters", "n_codes"),
    [
        ("DecisionTreeRegressor", {}, 150),
        ("DecisionTreeClassifier", {}, 40),
        ("DecisionTreeClassifier", {"class_weight": "balanced"}, 150),
        ("RandomForestRegressor", {"n_estimators": 8}, 40),
        ("RandomForestClassifier", {"n_estimators": 15}, 150),
    ],
)
def test_a_column_of_noise_does_no_harm(name, parameters, n_codes):
    X, y = with_a_code(n_codes=n_codes)
    y = y > 0.5 if "Classifier" in name else y
    model = getattr(jaxtree, name)(**parameters, random_state=0)
    clean = held_out_score(model, X.drop(columns="code"), y)
    assert held_out_score(model, X, y) > clean - 0.02
    peer = getattr(sklearn.ensemble if "Forest" in name else sklearn.tree, name)(**parameters, random_state=0)
    held_out_score(peer, X.astype({"code": int}), y)
    assert model.feature_importances_[-1] <= peer.feature_importances_[-1]


def test_noise_does_no_harm_with_several_outputs():
    X, y = with_a_code()
    y, model = np.column_stack([y, y + X.d]), DecisionTreeRegressor(min_samples_leaf=5)
    assert held_out_score(model, X, y) > held_out_score(model, X.drop(columns="code"), y) - 0.02


def test_noise_does_not_split_the_rows_that_other_features_cannot_tell_apart():
    X, y = with_a_code()
    X, model = X.round(), DecisionTreeRegressor()
    assert held_out_score(model, X[["a", "code"]], y) > held_out_score(model, X[["a"]], y) - 0.02


def test_a_thousand_meaningful_categories_are_learned():
    rng = np.random.default_rng(0)
    code = rng.integers(1_000, size=20_000)
    X = pd.DataFrame({"x": rng.normal(size=len(code)), "code": code.astype(str)})
    assert held_out_score(DecisionTreeClassifier(), X, rng.integers(2, size=1_000)[code]) > 0.95


def test_a_forest_uses_a_weak_feature_with_many_categories():
    X, y = with_a_code(n_rows=8_000, n_codes=300, effect=0.7)
    forest = jaxtree.RandomForestRegressor(10, random_state=0)
    peer = sklearn.ensemble.RandomForestRegressor(10, random_state=0)
    assert held_out_score(forest, X, y) > held_out_score(peer, X.astype({"code": int}), y) - 0.005
    assert forest.feature_importances_[-1] > 0.005


def test_features_with_few_categories_are_not_corrected():
    X, y = with_a_code(n_rows=400, n_codes=12)
    plain = DecisionTreeRegressor(correct_for_chance=False).fit(X, y)
    assert_same_tree(DecisionTreeRegressor().fit(X, y)._trees[0], plain._trees[0])


def test_a_table_of_counts_is_split_by_a_feature_with_many_categories():
    rate = np.random.default_rng(0).uniform(0.3, 0.7, 50)
    X, y = pd.DataFrame({"state": np.arange(50).astype(str).repeat(2)}), [0, 1] * 50
    counts = np.column_stack([1 - rate, rate]).ravel() * 10_000 // 1
    model = DecisionTreeClassifier().fit(X, y, counts)
    np.testing.assert_allclose(model.predict_proba(X[::2])[:, 1], rate, atol=1e-3)


# Pruning


def test_cost_complexity_pruning_keeps_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6_000, 3))
    y = rng.random(len(X)) < np.where(X[:, 0] > 1, 0.25, 0.012)
    model = DecisionTreeClassifier(pruning="cost_complexity", random_state=0).fit(X[::2], y[::2])
    assert roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1]) > 0.75


def test_a_pruned_regressor_gives_no_leaf_to_a_few_outliers():
    rng, scores = np.random.default_rng(0), []
    model = DecisionTreeRegressor(pruning="cost_complexity", max_depth=6, random_state=0)
    for _ in range(4):
        X = rng.normal(size=(3_000, 3))
        y = np.exp(0.6 * X[:, 0] + 0.4 * X[:, 1] + 0.7 * rng.normal(size=len(X)))
        scores.append(
            [held_out_score(own, X, y) for own in (model, clone(model).set_params(min_samples_leaf=1))]
        )
        assert model.tree_.n_node_samples.min() >= 7
    guarded, unguarded = np.mean(scores, axis=0)
    assert guarded > unguarded + 0.02


@pytest.mark.parametrize("parameters", [{}, {"pruning": "cost_complexity"}])
def test_a_small_table_or_an_unpruned_tree_may_have_leaves_of_one_sample(parameters):
    X = np.arange(40.0 if parameters else 400.0)[:, None]
    validation = {"X_val": X, "y_val": X[:, 0]} if parameters else {}
    assert DecisionTreeRegressor(**parameters).fit(X, X[:, 0], **validation).get_n_leaves() == len(X)


# Counts and rates


def test_the_manual_s_recipe_for_exposure_beats_a_constant():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(8_000, 4)), rng.uniform(0.01, 1, 8_000)
    rate = rng.poisson(0.1 * exposure * np.exp(0.7 * X[:, 0])) / exposure
    model = RandomForestRegressor(
        10, criterion="poisson", min_samples_leaf=20, shrinkage="auto", random_state=0
    )
    predicted = model.fit(X[::2], rate[::2], exposure[::2]).predict(X[1::2])
    assert d2_tweedie_score(rate[1::2], predicted, sample_weight=exposure[1::2], power=1) > 0.05


@pytest.mark.parametrize("weight", [1e-20, 1e-300])
def test_poisson_never_predicts_zero_however_light_the_positive_samples(weight):
    predicted = DecisionTreeRegressor(criterion="poisson").fit([[0], [1]], [0, 1], [1, weight]).predict([[0]])
    assert 0 < predicted[0] < 1e-15

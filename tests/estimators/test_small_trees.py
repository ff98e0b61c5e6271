"""What lookahead, the correction for chance and shrinkage promise a user."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss

import jaxtree
from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    J48Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from jaxtree._grow import forest
from tests.helpers.learning_cases import RISING, table
from tests.helpers.oracle import assert_same_tree
from tests.helpers.own_criteria import Gini


def training_impurity(model):
    (tree,) = model._trees
    return (tree.weight * tree.impurity)[tree.is_leaf].sum()


# Lookahead


@pytest.mark.parametrize("lookahead", [2, 12])
def test_lookahead_finds_a_noisy_xor_among_twenty_columns(lookahead):
    rng = np.random.default_rng(lookahead)
    X = rng.normal(size=(2_000, 22))
    truth = (X[:, 7] > 0) ^ (X[:, 15] > 0)
    y, model = truth ^ (rng.random(len(X)) < 0.15), DecisionTreeClassifier(max_depth=2)
    assert model.fit(X[:600], y[:600]).score(X, truth) < 0.65
    assert model.set_params(lookahead=lookahead).fit(X[:600], y[:600]).score(X, truth) > 0.9


@pytest.mark.parametrize("missing", ["fractional", "learned"])
@pytest.mark.parametrize(
    ("tree", "kind"), [(DecisionTreeClassifier, "labels"), (DecisionTreeRegressor, "numbers")]
)
def test_lookahead_is_never_worse_on_the_training_rows(tree, kind, missing):
    gains = []
    for seed in range(4):
        (X, targets), weights = table(seed, missing=0.1), np.random.default_rng(seed).random(110)
        greedy, one, several = (
            training_impurity(
                tree(max_depth=2 + seed, missing=missing, lookahead=k).fit(X, targets[kind], weights)
            )
            for k in (0, 1, 4)
        )
        assert one == greedy
        gains.append(greedy - several)
    assert min(gains) > -1e-9 and max(gains) > 0.1


def test_trials_give_one_tree_however_they_are_batched(monkeypatch):
    (X, targets), model = table(0, missing=0.1), DecisionTreeRegressor(max_depth=3, lookahead=4)
    together = model.fit(X, targets["numbers"])._trees[0]
    monkeypatch.setattr(forest, "_TRIAL_BATCHES", 2**30)
    assert_same_tree(model.fit(X, targets["numbers"])._trees[0], together)


@pytest.mark.parametrize(
    "X", [np.ones((4, 2)), [["a"], ["a"], ["b"], ["b"]], [[0.0], [np.nan], [np.nan], [1]]]
)
def test_tables_with_little_to_test(X):
    y, plain = [0, 1, 0, 1], DecisionTreeClassifier(max_depth=3)
    model = clone(plain).set_params(lookahead=10**12, correct_for_chance=True, shrinkage=0)
    assert_same_tree(model.fit(X, y)._trees[0], plain.fit(X, y)._trees[0])


# The correction for chance


@pytest.mark.parametrize(
    ("criterion", "draw"),
    [
        ("squared_error", lambda rng, n: rng.normal(size=n)),
        ("poisson", lambda rng, n: rng.poisson(0.5, n)),
        ("gini", lambda rng, n: rng.integers(3, size=n)),
        ("entropy", lambda rng, n: rng.random(n) < 0.2),
    ],
)
def test_every_kind_of_column_wins_its_share_of_pure_noise(criterion, draw):
    rng, n_rows, wins = np.random.default_rng(0), 2_000, np.zeros(4)
    tree = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    model = tree(criterion=criterion, max_depth=1, correct_for_chance=True, categorical_features=[0, 1, 2])
    for _ in range(100):
        X = np.column_stack([rng.integers([2, 10, 200], size=(n_rows, 3)), rng.random(n_rows)])
        wins[model.fit(X, draw(rng, n_rows))._trees[0].feature[0]] += 1
    assert wins.min() >= 10 and wins.max() <= 45


def with_a_code(effect=0.0):
    """Training rows, and then held-out ones."""
    rng = np.random.default_rng(0)
    X, code = pd.DataFrame(rng.normal(size=(3_000, 4)), columns=[*"abcd"]), rng.integers(200, size=3_000)
    y = 2 * X.a + X.b * X.c + effect * rng.normal(size=200)[code] + 0.7 * rng.normal(size=len(X))
    X["code"] = code.astype(str)
    return X[:1_500], y[:1_500], X[1_500:], y[1_500:]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(min_samples_leaf=10),
        DecisionTreeRegressor(max_depth=3, lookahead=3),
        RandomForestRegressor(10, min_samples_leaf=5, random_state=0),
    ],
)
def test_a_column_of_noise_does_no_harm(model):
    X, y, X_test, y_test = with_a_code()
    clean = model.fit(X.drop(columns="code"), y).score(X_test.drop(columns="code"), y_test)
    with warnings.catch_warnings(action="error"):
        assert clone(model).set_params(correct_for_chance=True).fit(X, y).score(X_test, y_test) > clean - 0.02


def test_a_real_signal_in_many_categories_is_found():
    X, y, X_test, y_test = with_a_code(effect=3)
    model = DecisionTreeRegressor(max_depth=4, correct_for_chance=True).fit(X, y)
    assert model.feature_importances_.argmax() == 4 and model.score(X_test, y_test) > 0.6


def test_the_units_of_weights_and_targets_do_not_change_the_correction():
    (X, targets), weights = table(3), np.random.default_rng(0).integers(1, 4, 110)
    model = DecisionTreeRegressor(max_depth=4, correct_for_chance=True)
    usual = model.fit(X, targets["numbers"], weights).apply(X)
    assert_array_equal(model.fit(X, targets["numbers"] * 2.0**600, weights * 2.0**-700).apply(X), usual)


# Shrinkage


def test_shrinkage_by_hand():
    X, y = [[0], [1], [2], [3]], [0, 0, 4, 12]
    # The root has 4 rows and the mean 4, and its child of 0, 0 and 4 has 3 rows and the mean 4/3.
    below = 4 + (4 / 3 - 4) / 2
    expected = [below - 4 / 3 / (1 + 4 / 3)] * 2 + [below + 8 / 3 / (1 + 4 / 3), 4 + 8 / 2]
    assert_allclose(DecisionTreeRegressor(shrinkage=4).fit(X, y).predict(X), expected)


MODELS = [
    DecisionTreeClassifier(max_depth=3, lookahead=2, correct_for_chance=True, random_state=0),
    DecisionTreeClassifier(pruning="cost_complexity", pruning_loss="brier", cv=3, random_state=0),
    RandomForestClassifier(5, correct_for_chance=True, random_state=0),
]


@pytest.mark.parametrize("model", MODELS)
def test_shrinkage_is_applied_undone_saved_and_fitted_in_batches(model, tmp_path):
    X, targets = table(0, missing=0.1)
    y = targets["labels"]
    plain, auto = clone(model).fit(X, y), clone(model).set_params(shrinkage="auto").fit(X, y)
    shares = auto.predict_proba(X)
    assert auto.shrinkage_ > 0 == plain.shrinkage_ and shares.min() > 0
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(auto.apply(X), plain.apply(X))
    assert_array_equal(auto.feature_importances_, plain.feature_importances_)

    auto.save(tmp_path / "model")
    frame = X.assign(y=y)
    for twin in (
        jaxtree.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(auto)),
        plain.prune(shrinkage=500).prune(shrinkage=auto.shrinkage_),
        clone(plain.prune(shrinkage=auto.shrinkage_)).fit(X, y),
        clone(auto).fit_batches(lambda: [frame[:50], frame[50:]], "y"),
    ):
        assert twin.shrinkage_ == auto.shrinkage_
        assert_array_equal(twin.predict_proba(X), shares)
        assert_array_equal(twin.prune(shrinkage=0).predict_proba(X), plain.predict_proba(X))


def test_a_shrunk_tree_is_cut_as_the_grown_one_is():
    (X, targets), (X_val, held_out) = table(0), table(1)
    plain = DecisionTreeClassifier(ccp_cost="error").fit(X, targets["labels"])
    for way in ({"max_leaf_nodes": 5}, {"ccp_alpha": 0.01}, {"X_val": X_val, "y_val": held_out["labels"]}):
        expected = plain.prune(**way).prune(shrinkage=30)._trees[0]
        assert_same_tree(plain.prune(shrinkage=30).prune(**way)._trees[0], expected)
        assert_same_tree(plain.prune(shrinkage=30, **way)._trees[0], expected)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(10)])
def test_the_chosen_strength_follows_the_noise(model):
    rng = np.random.default_rng(0)
    X, model = rng.integers(9, size=(1_000, 4)), model.set_params(shrinkage="auto", random_state=0)
    assert model.fit(X, X[:, 0] > 3).shrinkage_ == 0
    y = (X[:, 0] > 3) ^ (rng.random(len(X)) < 0.3)
    assert model.fit(X[:500], y[:500]).shrinkage_ >= 20
    shrunk, plain = (
        log_loss(y[500:], own.predict_proba(X[500:])) for own in (model, model.prune(shrinkage=0))
    )
    assert shrunk < min(plain, 0.68)


@pytest.mark.parametrize("kind", ["two numbers", "two labels"])
def test_several_outputs_choose_a_strength(kind):
    X, targets = table(0, n_rows=300)
    tree = DecisionTreeRegressor if kind == "two numbers" else DecisionTreeClassifier
    assert 0 < tree(shrinkage="auto", random_state=0).fit(X, targets[kind]).shrinkage_ < 500


def test_a_forest_s_other_features_see_the_shrunk_values():
    X, targets = table(0)
    y, make = targets["numbers"], lambda **more: RandomForestRegressor(20, random_state=0, **more)
    whole = make(shrinkage=9, oob_score=True).fit(X, y)
    assert whole.oob_score_ != make(oob_score=True).fit(X, y).oob_score_
    warm = make(shrinkage=2, warm_start=True).set_params(n_estimators=4).fit(X, y)
    assert_array_equal(warm.set_params(n_estimators=20, shrinkage=9).fit(X, y).predict(X), whole.predict(X))
    pruned = whole.prune(shrinkage=1)
    assert not hasattr(pruned, "oob_score_") and pruned[3].random_state == whole[3].random_state
    assert_array_equal(pruned.estimators_samples_, whole.estimators_samples_)


def test_shrinkage_keeps_monotonic_constraints():
    X, targets = table(0, n_rows=400)
    model = DecisionTreeRegressor(monotonic_cst=RISING, ordered_features="from_dtype", shrinkage=25)
    model.fit(X, targets["numbers"])
    assert np.diff([model.predict(X.assign(a=a)) for a in np.arange(25) / 10], axis=0).min() > -1e-12


def test_text_shows_the_shrunk_values():
    model = DecisionTreeRegressor(shrinkage=2).fit([[0], [1]], [0, 10])
    assert "2.5" in jaxtree.export_text(model) and "7.5" in jaxtree.export_text(model)


# Refusals


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (DecisionTreeClassifier(lookahead=3), "lookahead=3 needs max_depth.*pure"),
        (DecisionTreeClassifier(lookahead=-1), "'lookahead' parameter"),
        (DecisionTreeClassifier(lookahead=3, max_depth=2, splitter="random"), "lookahead=3.*splitter"),
        (DecisionTreeClassifier(lookahead=3, max_depth=2, max_features=1), "lookahead=3.*max_features"),
        (DecisionTreeClassifier(correct_for_chance="yes"), "'correct_for_chance' parameter"),
        (DecisionTreeClassifier(correct_for_chance=True, splitter="random"), "correct_for_chance.*splitter"),
        (RandomForestClassifier(correct_for_chance=True, criterion=Gini()), "correct_for_chance.*your own"),
        (DecisionTreeClassifier(shrinkage=np.inf), "'shrinkage' parameter"),
        (DecisionTreeClassifier(shrinkage="auto", criterion=Gini()), "shrinkage='auto'.*your own"),
        (ExtraTreesRegressor(shrinkage="auto"), "shrinkage='auto'.*bootstrap=False"),
        (RandomForestRegressor(shrinkage="auto", warm_start=True), "shrinkage='auto'.*warm_start"),
    ],
)
def test_settings_are_refused_before_the_table_is_read(model, words):
    with pytest.raises(ValueError, match=words):
        model.fit(None, None)


def test_other_refusals():
    X, targets = table(0)
    with pytest.raises(ValueError, match="'shrinkage' parameter of prune must be a finite number"):
        DecisionTreeRegressor().fit(X, targets["numbers"]).prune(shrinkage="auto")
    with pytest.raises(ValueError, match="J48Classifier has no shrinkage"):
        J48Classifier().fit(X, targets["labels"]).prune(shrinkage=1)

"""Out-of-bag scores and importances are about the rows that they claim to be about."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import recall_score

import jaxtree
from jaxtree import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from tests.helpers.mixed_table import mixed_frame

X, LABELS, VALUES = mixed_frame()
RANDOM = np.random.default_rng(0)
NOISE, COINS = RANDOM.random((300, 3)), RANDOM.integers(2, size=300)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def importances_by_shuffling(forest, table, y):
    """Shuffle each column of each tree's out-of-bag rows, and predict them again."""
    sums, n_votes = np.zeros(table.shape), np.zeros(len(table))
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(len(table)), drawn)
        others = np.random.default_rng([tree.random_state, 1]).permutation(rows)
        own = table.iloc[rows]
        tables = [own, *(own.assign(**{name: table[name].iloc[others].array}) for name in table)]
        predicted, truth = tree.predict(pd.concat(tables)), np.concatenate([y[rows]] * len(tables))
        losses = (predicted != truth) * 1.0 if is_classifier(forest) else (predicted - truth) ** 2
        if getattr(forest, "cost_matrix", None):
            losses *= np.where(truth == "yes", 5, 1)
        losses = losses.reshape(len(tables), len(rows), -1).mean(axis=2)
        sums[rows] += (losses[1:] - losses[0]).T
        n_votes[rows] += 1
    return (sums[n_votes > 0] / n_votes[n_votes > 0, None]).mean(axis=0)


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (RandomForestClassifier(), LABELS),
        (RandomForestClassifier(missing="fractional", max_depth=5, cost_matrix=[[0, 1], [5, 0]]), LABELS),
        (ExtraTreesClassifier(bootstrap=True, categorical_split="multiway"), LABELS),
        (RandomForestRegressor(missing="auto", max_depth=6, shrinkage=5), np.c_[VALUES, VALUES > 0]),
        (RandomForestRegressor(ccp_alpha=1e9), VALUES),
    ],
    ids=["defaults", "fractional", "extra trees", "two outputs", "no splits"],
)
def test_importances_are_those_of_shuffling_each_column(forest, y):
    forest.set_params(n_estimators=3, oob_importances=True, random_state=0).fit(X, y)
    assert_allclose(forest.oob_importances_, importances_by_shuffling(forest, X, np.asarray(y)), atol=1e-12)


def test_importances_are_the_same_from_every_source_and_are_saved(tmp_path):
    table = np.where(NOISE < 0.5, 0, NOISE)
    y, forest = table[:, 1] > 0.6, RandomForestClassifier(4, oob_importances=True, random_state=0)
    expected = forest.fit(table, y).oob_importances_
    assert expected.argmax() == 1
    forest.save(tmp_path / "forest")
    for same in (
        jaxtree.load(tmp_path / "forest"),
        clone(forest).fit(sparse.csr_array(table), y),
        clone(forest).fit_batches(lambda: [pd.DataFrame(table, columns=list("abc")).assign(y=y)], "y"),
        clone(forest).set_params(backend="loops").fit(table, y),
        clone(forest)
        .set_params(n_estimators=2, warm_start=True)
        .fit(table, y)
        .set_params(n_estimators=4)
        .fit(table, y),
    ):
        assert_array_equal(same.oob_importances_, expected)
    assert not hasattr(forest.prune(shrinkage=1), "oob_importances_")
    assert not hasattr(forest.set_params(oob_importances=False).fit(table, y), "oob_importances_")


def test_noise_with_many_categories_has_no_importance():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": random.normal(size=2_000), "noise": random.integers(200, size=2_000).astype(str)}
    )
    forest = RandomForestClassifier(10, oob_importances=True, correct_for_chance=False, random_state=0)
    forest.fit(table, table["x"] + random.normal(size=2_000) > 0)
    assert forest.feature_importances_[1] > 0.2
    assert abs(forest.oob_importances_[1]) < 0.015 < 0.1 < forest.oob_importances_[0]


@pytest.mark.parametrize("judge", ["oob_score", "oob_importances"])
@pytest.mark.parametrize("rows", [np.arange(300), RANDOM.permutation(250)], ids=["more", "shuffled"])
def test_a_warm_start_on_other_rows_is_not_judged(judge, rows):
    forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(NOISE[:250], COINS[:250])
    with pytest.raises(ValueError, match=f"{judge} needs the rows that each tree left out"):
        forest.set_params(n_estimators=3, **{judge: True}).fit(NOISE[rows], COINS[rows])
    assert len(forest) == 2


@pytest.mark.parametrize("missing", ["learned", "fractional"])
def test_kept_trees_are_judged_by_their_own_bootstraps(missing):
    forest = RandomForestRegressor(2, warm_start=True, missing=missing, max_depth=8, random_state=0)
    forest.fit(X, VALUES).set_params(n_estimators=3, max_samples=0.3, oob_score=True).fit(X, VALUES)
    is_out = np.array([~np.isin(np.arange(len(X)), rows) for rows in forest.estimators_samples_])
    sums = (is_out * [tree.predict(X) for tree in forest]).sum(axis=0)
    assert_allclose(np.nan_to_num(forest.oob_prediction_) * is_out.sum(axis=0), sums)


def test_a_pickle_without_its_weights_is_judged_once_they_are_given_again():
    options = {"class_weight": {0: 1, 1: 1.5}, "oob_score": True, "random_state": 0}
    half = pickle.loads(pickle.dumps(RandomForestClassifier(2, **options).fit(NOISE, COINS)))
    half.set_params(n_estimators=4, warm_start=True).fit(NOISE, COINS)
    assert half.oob_score_ == RandomForestClassifier(4, **options).fit(NOISE, COINS).oob_score_


def test_a_class_that_is_never_out_of_bag_gives_no_score():
    forest = RandomForestClassifier(5, class_weight="balanced", oob_score=True, oob_importances=True)
    with pytest.warns(UserWarning, match="all of the class 'rare'.*NaN.*balanced_subsample"):
        forest.fit(NOISE, np.where(np.arange(300) < 6, "rare", "common"))
    assert np.isnan(forest.oob_score_) and np.isnan(forest.oob_importances_).all()


def test_a_class_that_is_seldom_out_of_bag_keeps_its_share():
    y, forest = np.arange(300) < 45, RandomForestClassifier(15, class_weight="balanced", random_state=0)
    with pytest.warns(UserWarning, match="Others of their class stand for them"):
        assert forest.set_params(oob_score=lambda truth, _: truth.mean()).fit(NOISE, y).oob_score_ == 0.15
    judged = ~np.isnan(forest.oob_decision_function_[:, 0])
    recalls = recall_score(y[judged], forest.oob_decision_function_[judged, 1] > 0.5, average=None)
    assert y[judged].mean() < 0.1
    assert forest.set_params(oob_score=True).fit(NOISE, y).oob_score_ == pytest.approx(
        recalls @ [0.85, 0.15], abs=0.01
    )


@pytest.mark.parametrize(
    ("name", "before", "after", "is_refused"),
    [
        ("monotonic_cst", None, [1, 0, 0], True),
        ("monotonic_cst", [-1, 0, 0], {0: 1}, True),
        ("monotonic_cst", [1, 1, 0], {0: 1}, False),
        ("split_points", {0: [0.2, 0.5]}, {0: [0.5]}, True),
        ("split_points", {0: [0.5]}, {0: [0.2, 0.5]}, False),
        ("quantiles", False, True, True),
    ],
)
def test_a_warm_start_promises_only_what_holds_for_the_kept_trees(name, before, after, is_refused):
    forest = RandomForestRegressor(1, warm_start=True, max_depth=2, **{name: before}).fit(NOISE, COINS)
    forest.set_params(n_estimators=2, **{name: after})
    if is_refused:
        with pytest.raises(ValueError, match=f"keeps trees that grew without this {name}"):
            forest.fit(NOISE, COINS)
    else:
        assert len(forest.fit(NOISE, COINS)) == 2


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_score_matches_the_outputs_by_name(kind):
    y = pd.DataFrame({"a": NOISE[:, 0] > 0.5, "b": NOISE[:, 1] > 0.5}).astype(int)
    forest = kind(2, bootstrap=False).fit(NOISE, y)
    assert forest.score(NOISE, y[["b", "a"]]) == forest.score(NOISE, y) == 1

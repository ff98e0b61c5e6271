"""Lookahead, the correction for chance and shrinkage give the reference learner's trees."""

import numpy as np
import pytest
from scipy import sparse

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.grow.test_learning_reference import SETTINGS, check
from tests.helpers.learning_cases import CASES, estimator, table
from tests.helpers.oracle import assert_same_tree

PLAIN = {
    "gini": ("labels", {}),
    "entropy": ("yes or no", {"criterion": "entropy"}),
    "ratio": ("labels", {"criterion": "gain_ratio"}),
    "numbers": ("numbers", {"criterion": "squared_error"}),
}
CORRECTED = [*PLAIN, "poisson", "monotonic classes", "costs", "costs of three", "several classes"]
AHEAD = [*CORRECTED, "own gini"]


@pytest.fixture(autouse=True)
def plain_cases(monkeypatch):
    for name, case in PLAIN.items():
        monkeypatch.setitem(CASES, name, case)


@pytest.mark.parametrize("name", CORRECTED)
def test_correction(name):
    for seed, (missing, is_weighted, more) in enumerate(SETTINGS):
        check(name, seed, missing, is_weighted, {"max_depth": 5, **more, "correct_for_chance": True})


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*PLAIN, *CASES])))
def test_the_default_correction_of_a_feature_with_many_categories(seed, name):
    check(name, seed, *SETTINGS[seed % len(SETTINGS)], n_towns=24)
    check(name, seed, 0.1, False, {"max_depth": 4}, n_towns=24)


@pytest.mark.parametrize(
    "more",
    [
        {"lookahead": 2, "max_depth": 3},
        {"class_weight": "balanced"},
        {"categorical_split": "multiway"},
        {"pruning": "cost_complexity"},
    ],
)
def test_the_default_correction_with_the_rest(more):
    check("entropy", 5, 0.05, False, more, validates="pruning" in more, n_towns=24)


@pytest.mark.parametrize("name", [*PLAIN, "poisson", "several numbers"])
def test_the_default_correction_where_no_other_feature_has_a_split(name):
    # Each of the other features is used once, so the towns are left alone in the deeper nodes.
    check(name, 2, 0.0, False, {"reuse_features": False}, n_towns=24, n_rows=400)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(AHEAD)))
def test_lookahead(seed, name):
    missing, is_weighted, more = SETTINGS[seed % len(SETTINGS)]
    check(name, seed, missing, is_weighted, {**more, "lookahead": 3, "max_depth": 3})


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("gini", {"correct_for_chance": True, "shrinkage": 7.5}),
        ("numbers", {"correct_for_chance": True, "missing": "learned", "categorical_split": "multiway"}),
        ("entropy", {"min_impurity_decrease": 0.03}),
        ("numbers", {"pruning": "pre", "shrinkage": 20}),
        ("gini", {"pruning": "cost_complexity", "shrinkage": 3}),
    ],
)
def test_lookahead_with_the_rest(name, more):
    check(name, 11, 0.1, True, {"lookahead": 2, "max_depth": 3, **more}, validates="pruning" in more)


@pytest.mark.parametrize(
    "name", ["gini", "several classes", "several numbers", "monotonic numbers", "own uplift"]
)
def test_shrinkage(name):
    check(name, 1, 0.1, True, {"shrinkage": 12.5, "max_depth": 5})


@pytest.mark.parametrize("backend", ["loops", "arrays"])
def test_back_ends_agree(backend):
    X, targets = table(0, n_rows=5_000 if backend == "loops" else 100, missing=0.05, n_towns=24)
    X = X if backend == "loops" else X[["a", "town"]]
    model, kind = estimator("entropy", lookahead=2, max_depth=2, missing="learned")
    found, expected = (
        model.set_params(backend=own).fit(X, targets[kind])._trees[0] for own in (backend, "numpy")
    )
    assert_same_tree(found, expected)


@pytest.mark.parametrize("tree", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_sparse_table_gives_the_dense_one_s_tree(tree):
    rng = np.random.default_rng(0)
    X = rng.integers(-4, 9, (300, 40)) * (rng.random((300, 40)) < 0.4) / 2
    y = (X[:, 3] > 0) ^ (X[:, 5] > 0) ^ (rng.random(300) < 0.2)
    model = tree(lookahead=3, max_depth=3, correct_for_chance=True, shrinkage="auto", random_state=0, cv=2)
    assert_same_tree(model.fit(sparse.csr_array(X), y)._trees[0], model.fit(X, y)._trees[0])

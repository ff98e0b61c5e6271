"""`node.gain`, and how the other columns would have done at a node."""

import numpy as np
import pytest
from scipy import sparse

import jaxtree
from jaxtree.datasets import load_watermelon
from tests.helpers.learning_cases import estimator, table


def inner_nodes(model):
    nodes = [model.tree_.root]
    for node in nodes:
        nodes += node.children
    return [node for node in nodes if not node.is_leaf]


def assert_the_chosen_column_is_best(model, X, y, weights=None):
    for node in inner_nodes(model):
        scores = jaxtree.split_scores(X, y, weights, model=model, node=node)
        assert scores.index[scores["is_chosen"]].tolist() == [node.feature]
        assert scores["gain"][node.feature] == pytest.approx(node.gain, abs=1e-10 * node.impurity)
        assert scores["gain"].max() == pytest.approx(node.gain, abs=1e-10 * node.impurity)
        if node.threshold is not None:
            assert scores["threshold"][node.feature] == node.threshold


@pytest.mark.parametrize("missing", ["fractional", "learned"])
@pytest.mark.parametrize("name", ["poisson", "several numbers", "several classes", "costs", "own uplift"])
def test_no_column_beats_the_chosen_one(name, missing):
    X, targets = table(0, missing=0.15)
    model, kind = estimator(
        name, max_depth=3, missing=missing, min_samples_leaf=9, min_weight_fraction_leaf=0.07
    )
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    assert_the_chosen_column_is_best(model.fit(X, targets[kind], weights), X, targets[kind], weights)


def test_a_sparse_table():
    X = sparse.random_array((80, 6), density=0.4, random_state=0).tocsr()
    y = X @ np.arange(6.0)
    assert_the_chosen_column_is_best(jaxtree.DecisionTreeRegressor(max_depth=2).fit(X, y), X, y)


def test_the_textbooks_second_level():
    X, y = load_watermelon()
    X = X.select_dtypes(exclude="number")
    model = jaxtree.ID3Classifier().fit(X, y)
    clear = max(model.tree_.root.children, key=lambda child: child.n_samples)
    gains = jaxtree.split_scores(X, y, model=model, node=clear.id)["gain"]
    assert gains.dropna().round(3).tolist() == [0.043, 0.458, 0.331, 0.458, 0.458]
    assert model.tree_.root.gain == pytest.approx(0.381, abs=5e-4)
    assert all(child.gain is None for child in model.tree_.root.children if child.is_leaf)


def test_ratios_are_shown_where_they_decide():
    X, y = load_watermelon(missing=True)
    scores = jaxtree.split_scores(X, y, model=jaxtree.C45Classifier().fit(X, y))
    shared = ["gain", "intrinsic_value", "gain_ratio"]
    np.testing.assert_allclose(scores[shared], jaxtree.split_scores(X, y)[shared])


def test_an_ordered_columns_threshold_is_a_category():
    X, _ = table(0)
    y = X["size"] > "small"
    model = jaxtree.DecisionTreeClassifier(ordered_features="from_dtype").fit(X, y)
    assert jaxtree.split_scores(X, y, model=model)["threshold"]["size"] == "small"


def test_refusals():
    X, y = load_watermelon()
    model, other = (jaxtree.DecisionTreeClassifier().fit(X, y) for _ in range(2))
    elsewhere = model.apply(X) != model.apply(X)[0]
    for rows, keywords, message in [
        (X.index, {"node": 1}, "Pass that as model"),
        (X.index, {"model": model, "node": 999}, "node gives 999"),
        (X.index, {"model": model, "node": other.tree_.root}, "another tree"),
        (X.index, {"model": jaxtree.RandomForestClassifier(2).fit(X, y)}, "one of its estimators_"),
        (X.index, {"model": model, "categorical_features": "all"}, "Leave categorical_features out"),
        (elsewhere, {"model": model, "node": model.apply(X)[0]}, "No row of X reaches"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxtree.split_scores(X.loc[rows], y.loc[rows], **keywords)

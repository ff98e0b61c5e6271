"""`tree_` and the other attributes that code written for scikit-learn reads."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import jaxtree
from jaxtree.datasets import load_watermelon
from tests.helpers.mixed_table import assert_same_tree, mixed_frame

X, y = datasets.load_iris(return_X_y=True)
HOLED = np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)


def test_walking_the_arrays_gives_the_predictions():
    model = jaxtree.DecisionTreeClassifier(missing="learned").fit(HOLED, y)
    tree = model.tree_

    def leaf_of(row, node=0):
        while tree.children_left[node] != -1:
            value = row[tree.feature[node]]
            goes_left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            node = (tree.children_left if goes_left else tree.children_right)[node]
        return node

    leaves = list(map(leaf_of, HOLED))
    assert leaves == model.apply(HOLED).tolist() == tree.apply(HOLED).tolist()
    assert_array_equal(tree.decision_path(HOLED).sum(axis=0), [tree.n_node_samples])
    assert tree.compute_feature_importances(normalize=False).sum() == pytest.approx(
        tree.impurity[0], abs=0.02
    )
    assert_array_equal(tree.value[leaves, 0], model.predict_proba(HOLED))
    assert set(tree.feature[leaves]) == set(tree.threshold[leaves]) == {-2}
    assert tree.n_node_samples.dtype == np.intp and tree.root.id == 0
    with pytest.raises(ValueError, match="read-only"):
        tree.value[0] = 0


def test_what_the_arrays_cannot_describe_points_to_the_root():
    for model in jaxtree.ID3Classifier(), jaxtree.DecisionTreeClassifier():
        tree = model.fit(*load_watermelon()).tree_
        for name in ("children_left", "children_right", "threshold", "missing_go_to_left"):
            with pytest.raises(ValueError, match=rf"tree_\.{name}.*Use tree_\.root"):
                getattr(tree, name)
            assert not hasattr(tree, name)
        assert tree.n_node_samples[0] == 17
    with pytest.raises(ValueError, match=r"down both branches.*tree_\.root"):
        _ = jaxtree.DecisionTreeClassifier().fit(HOLED, y).tree_.missing_go_to_left


def test_counts():
    forest = jaxtree.RandomForestClassifier(4)
    with pytest.raises(NotFittedError):
        _ = forest.n_classes_
    forest.fit(X, y)
    assert (len(forest), list(forest), forest[1:]) == (4, forest.estimators_, forest.estimators_[1:])
    assert [(own.n_classes_, own.n_outputs_, own.max_features_) for own in (forest, forest[0])] == [
        (3, 1, 2)
    ] * 2
    assert jaxtree.J48Classifier().fit(X, y).max_features_ == 4
    assert not hasattr(jaxtree.DecisionTreeRegressor().fit(X, y), "n_classes_")
    assert jaxtree.ExtraTreesRegressor(1).fit(X, y)[0].splitter == "random"


@pytest.mark.parametrize("weights", [None, np.arange(150) % 4])
def test_each_tree_is_that_of_its_samples(weights, tmp_path):
    forest = jaxtree.RandomForestRegressor(3, max_samples=60, max_features=1, max_depth=2).fit(X, y, weights)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == 60
        assert_allclose(
            tree.predict(X[rows]),
            clone(tree).fit(X[rows], y[rows]).predict(X[rows]),
        )
    assert_array_equal(jaxtree.ExtraTreesRegressor(1).fit(X, y).estimators_samples_, [np.arange(150)])
    forest.save(tmp_path / "forest")
    with pytest.raises(AttributeError, match="A model file does not keep it"):
        _ = jaxtree.load(tmp_path / "forest").estimators_samples_


def test_a_list_of_dicts_is_a_table():
    frame, labels, _ = mixed_frame()
    records = [{name: x for name, x in row.items() if not pd.isna(x)} for row in frame.to_dict("records")]
    records[0] = frame.iloc[0].to_dict()
    model, expected = (
        jaxtree.DecisionTreeClassifier(max_depth=4).fit(own, labels) for own in (records, frame)
    )
    assert_same_tree(model, expected)
    assert_array_equal(model.predict_proba(records[::-1]), expected.predict_proba(frame)[::-1])
    with pytest.raises(ValueError, match="Only some rows of X are dicts"):
        model.predict([records[0], [1]])

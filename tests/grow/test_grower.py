"""What the reference cannot check: peers, threads and batches."""

import sys
import tracemalloc

import numpy as np
import pytest
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxtree
from jaxtree._grow import Bag, GrowthParams
from jaxtree._grow.backends.arrays import ArraysBackend
from tests.helpers.tables import (
    Table,
    assert_identical,
    assert_near_middles,
    grown,
    noisy_table,
    random_table,
)


@pytest.mark.parametrize(("n_classes", "criterion"), [(2, "gini"), (2, "entropy"), (0, "squared_error")])
def test_same_tree_as_scikit_learn(n_classes, criterion):
    table = noisy_table(2000, n_classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, 2000)  # so that nothing ties
    tree = grown(table._replace(weights=weights), GrowthParams(criterion, max_depth=7, min_samples_leaf=15))
    peer = sklearn_tree.DecisionTreeClassifier if n_classes else sklearn_tree.DecisionTreeRegressor
    peer = peer(criterion=criterion, max_depth=7, min_samples_leaf=15, random_state=0)
    peer = peer.fit(table.matrix, table.targets, weights).tree_
    order = [0]
    for node in order:
        order += [peer.children_left[node], peer.children_right[node]] if peer.feature[node] >= 0 else []
    np.testing.assert_array_equal(tree.feature, np.maximum(peer.feature[order], -1))
    np.testing.assert_array_equal(tree.n_samples, peer.n_node_samples[order])
    splits = np.flatnonzero(~tree.is_leaf)
    assert_near_middles(tree.threshold[splits], peer, np.array(order)[splits], table.matrix)
    np.testing.assert_allclose(tree.value, peer.value[order, :, 0] if not n_classes else peer.value[order, 0])
    np.testing.assert_allclose(tree.impurity, peer.impurity[order], atol=1e-9)


def test_digits_accuracy_is_scikit_learns():
    X, y = load_digits(return_X_y=True)
    differences = []
    for seed in range(10):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, random_state=seed)
        ours = jaxtree.DecisionTreeClassifier(max_depth=10).fit(X_fit, y_fit)
        theirs = sklearn_tree.DecisionTreeClassifier(max_depth=10, random_state=seed).fit(X_fit, y_fit)
        differences.append(ours.score(X_test, y_test) - theirs.score(X_test, y_test))
    assert abs(np.mean(differences)) <= 0.02


def test_threads_and_row_order_change_no_bit():
    table = random_table(0, 0, None, True, n_rows=20_000)
    rules = GrowthParams("squared_error", max_depth=9)
    tree = grown(table, rules, n_jobs=1)
    assert_identical(tree, grown(table, rules, n_jobs=5))
    order = np.random.default_rng(0).permutation(20_000)
    assert_identical(
        tree, grown(table._replace(matrix=table.matrix[order], targets=table.targets[order]), rules)
    )


def test_trees_grown_together_equal_trees_grown_alone():
    table, rng = random_table(3, 2, n_rows=200), np.random.default_rng(0)
    samples = [Bag(rng.poisson(1, 200).astype(float), seed) for seed in range(5)]
    rules = GrowthParams(max_features=2, max_leaf_nodes=20)
    for sample, tree in zip(samples, grown(table, rules, samples=samples), strict=True):
        assert_identical(tree, *grown(table, rules, samples=[sample]))


@pytest.mark.parametrize(
    "model", [jaxtree.DecisionTreeRegressor(), jaxtree.RandomForestRegressor(n_estimators=3)]
)
def test_a_row_of_no_weight_changes_nothing_whatever_its_target(model):
    X, _, y, _, _ = noisy_table(200, 0)
    weights, model = np.arange(200) > 0, model.set_params(random_state=0, max_depth=5)
    expected = model.fit(X, y, weights)._trees
    for tree, wanted in zip(model.fit(X, np.where(weights, y, 1e300), weights)._trees, expected, strict=True):
        assert tree.n_leaves > 10
        assert_identical(tree, wanted)


def test_a_multiway_split_takes_no_step_for_each_category_and_no_memory_for_each_pair():
    def count_calls(n_categories):
        category = np.arange(2 * n_categories) % n_categories
        table = Table(category[:, None] * 1.0, np.array([n_categories]), category % 3, 3, None)
        calls = []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            assert grown(table, GrowthParams("entropy", "multiway"), n_jobs=1).n_leaves == n_categories
        finally:
            sys.setprofile(None)
        return len(calls)

    def peak_bytes(n_categories):
        tracemalloc.start()
        count_calls(n_categories)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert count_calls(32_000) < 1.5 * count_calls(8_000)
    assert peak_bytes(32_000) < 5 * peak_bytes(8_000)


def test_the_passes_over_a_level_do_not_multiply_with_the_outputs(monkeypatch):
    calls, totals = [], ArraysBackend.totals
    monkeypatch.setattr(ArraysBackend, "totals", lambda *call: calls.append(1) or totals(*call))
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=(60, 30)) * 10.0 ** rng.integers(-4, 4, 30)
    model = jaxtree.DecisionTreeRegressor(backend="numpy").fit(X, y)
    assert len(calls) <= 3 * (model.get_depth() + 1)
    np.testing.assert_array_equal(model.predict(X), y)

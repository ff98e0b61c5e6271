"""Pessimistic pruning and subtree raising on the arrays, against the reference."""

import numpy as np
import pytest
from scipy import sparse

from jaxtree import _prune, reference
from jaxtree._prune import raising
from jaxtree._prune.pessimistic import added_errors
from jaxtree._prune.sums import sum_children
from jaxtree.reference import _prune as plain
from tests.helpers.oracle import as_arrays, assert_same_tree
from tests.helpers.pruning_tables import random_table

ADDED_ERRORS = [(1, 0, 0.75), (6, 0, 1.2378), (4, 0.5, 1.1718), (16, 1, 1.4757), (100, 20, 3.3536)]


@pytest.mark.parametrize(("n", "errors", "expected"), ADDED_ERRORS)
def test_added_errors(n, errors, expected):
    assert added_errors(np.array(n), np.array(errors), 0.25) == pytest.approx(expected, abs=5e-5)
    assert plain.added_errors(n, errors, 0.25) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("confidence", [0.001, 0.25, 0.5])
def test_added_errors_in_every_range(confidence):
    n, share = np.meshgrid([1e-9, 0.3, 1, 1.4, 1.6, 2, 7.5, 1e6], [0, 1e-9, 0.2, 0.5, 0.7, 0.99])
    expected = np.vectorize(plain.added_errors, [float])(n, n * share, confidence)
    np.testing.assert_allclose(added_errors(n, n * share, confidence), expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("criterion", ["gini", "j48"])
def test_pessimistic_pruning_equals_the_reference(criterion, seed):
    table = random_table(seed, n_rows=120)
    collapsed = _prune.collapse(table.reference_arrays(criterion=criterion, collapse=False))
    if criterion == "j48":
        assert_same_tree(collapsed, table.fit_reference(criterion="j48"))
    expected = table.fit_reference(criterion=criterion, pruning="pessimistic", subtree_raising=False)
    assert_same_tree(_prune.prune_pessimistically(collapsed, 0.25), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("missing", [0, 0.15])
def test_raising_equals_the_reference(missing, weighted):
    n_raised = 0
    for seed in range(12):
        table = random_table(seed, 200, 2 + seed % 2, missing, weighted, n_categories=9)
        confidence = [0.25, 0.5, 0.1][seed % 3]
        settings = {"criterion": "j48", "min_objects": 1, "confidence": confidence}
        grown = table.reference_arrays(**settings)
        pruned = _prune.prune_with_raising(grown, *table, confidence)
        assert_same_tree(pruned, table.fit_reference(**settings, pruning="pessimistic"))
        n_raised += pruned.n_nodes != _prune.prune_pessimistically(grown, confidence).n_nodes
    assert n_raised >= 2


@pytest.mark.parametrize("missing", [0, 0.004])
def test_raising_fills_empty_branches(missing, monkeypatch):
    n_filled, to_tree = [], raising.LinkedTree.to_tree

    def count_new_leaves_in_use(self):
        new = np.arange(self.sentinel + 1, self.n_nodes)
        n_filled.append(np.count_nonzero(self.sums(new)[:, -1]))
        return to_tree(self)

    monkeypatch.setattr(raising.LinkedTree, "to_tree", count_new_leaves_in_use)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = (rng.geometric([0.3, 0.4, 0.5, 0.6, 0.8, 0.9], (300, 6)) - 1).astype(float)
        y = ((X[:, :3] % 2).sum(axis=1) + rng.normal(scale=0.5, size=300) > 1.3).astype(int)
        X[rng.random(X.shape) < missing] = np.nan
        settings = {"criterion": "j48", "categorical_features": [0, 1, 2, 3], "confidence": 0.5}
        pruned = _prune.prune_with_raising(as_arrays(reference.fit(X, y, **settings)), X, y, None, 0.5)
        assert_same_tree(pruned, reference.fit(X, y, **settings, pruning="pessimistic"))
    assert sum(n_filled) > 0


@pytest.mark.parametrize(
    "store", [np.asfortranarray, sparse.csr_array, lambda X: X.repeat(2, axis=1)[:, ::2]]
)
def test_raising_reads_any_layout(store):
    X, y, _ = random_table(0, 200)
    grown = as_arrays(reference.fit(X, y, criterion="j48"))
    expected = reference.fit(X, y, criterion="j48", pruning="pessimistic")
    assert_same_tree(_prune.prune_with_raising(grown, store(X), y.astype(np.int8), None, 0.25), expected)


@pytest.mark.filterwarnings("ignore:Subtree raising")
@pytest.mark.parametrize("seed", range(6))
def test_raising_past_the_sample_budget_loses_no_weight(seed, monkeypatch):
    table = random_table(seed, 300, missing=0.4, n_categories=12)
    grown = table.reference_arrays(criterion="j48", min_objects=0.2)
    monkeypatch.setattr(raising, "sample_budget", lambda n_rows: int(1.5 * n_rows))
    tree = _prune.prune_with_raising(grown, *table, 0.5)

    is_split = ~tree.is_leaf
    assert is_split.any()
    assert (tree.n_children[is_split] >= 2).all()
    assert (tree.weight > 0).all()
    assert tree.weight[0] == pytest.approx(table.weights.sum())
    assert tree.n_samples[0] == pytest.approx(np.count_nonzero(table.weights))
    np.testing.assert_allclose(sum_children(tree, tree.weight)[is_split], tree.weight[is_split])
    np.testing.assert_allclose(sum_children(tree, tree.share)[is_split], 1)
    assert_same_tree(tree, _prune.prune_with_raising(grown, *table, 0.5))

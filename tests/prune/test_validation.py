"""Reduced-error pruning, pre-pruning and shrinkage, on validation samples."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from jaxtree import _prune, reference
from jaxtree._data import Outputs
from jaxtree._predict import Predictor, router
from jaxtree._prune import validation
from jaxtree._runtime.arrays import ranges
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import shrunk_values
from tests.helpers.oracle import as_arrays, assert_same_tree
from tests.helpers.pruning_tables import SETTINGS, make_case, random_table


@pytest.mark.parametrize(("loss", "split", "missing"), SETTINGS)
def test_reduced_error_equals_the_reference_and_never_raises_the_loss(loss, split, missing):
    for seed, prune_ties in product(range(3), [True, False]):
        train, held_out, settings = make_case(seed, loss, split, missing)
        tree = train.reference_arrays(**settings)
        losses = _prune.node_losses(tree, *held_out, loss)
        pruned = _prune.reduce_error(tree, losses, prune_ties)
        expected = train.fit_reference(held_out, **settings, pruning="reduced_error", prune_ties=prune_ties)
        assert_same_tree(pruned, expected)
        assert _prune.node_losses(pruned, *held_out, loss).ending.sum() <= losses.ending.sum() * (1 + 1e-9)


def replay_growth(tree, accept):
    """Offer a grown tree's levels to `accept`, as the grower would."""
    nodes, refused = np.array([0]), np.zeros(tree.n_nodes, bool)
    while len(nodes):
        children = ranges(tree.first_child[nodes], tree.n_children[nodes])
        stumps = tree.take(np.r_[nodes, children], np.arange(len(nodes) + len(children)) >= len(nodes))
        refused[nodes] = ~accept(stumps)
        nodes = children[~refused[tree.parent[children]]]
    return tree.prune_at(refused)


@pytest.mark.parametrize(("loss", "split", "missing"), SETTINGS)
def test_pre_pruning_equals_the_reference(loss, split, missing):
    for seed in range(4):
        train, held_out, settings = make_case(seed, loss, split, missing)
        pruned = replay_growth(train.reference_arrays(**settings), _prune.PrePruner(*held_out, loss))
        assert_same_tree(pruned, train.fit_reference(held_out, **settings, pruning="pre"))


@pytest.mark.parametrize("budget", [0, 100])
def test_validation_is_exact_when_the_fractional_samples_do_not_fit_in_memory(budget, monkeypatch):
    monkeypatch.setattr(validation, "sample_budget", lambda n_rows: budget)
    monkeypatch.setattr(router, "BATCH_SIZE", 7)
    table = random_table(0, 80, n_classes=0, missing=0.3)  # judged on its own rows, the tree gets deep
    tree = table.reference_arrays(criterion="squared_error")
    pruned = replay_growth(tree, _prune.PrePruner(*table, "squared_error"))
    assert pruned.max_depth > 3
    assert_same_tree(pruned, table.fit_reference(table, criterion="squared_error", pruning="pre"))
    pruned = _prune.reduce_error(tree, _prune.node_losses(tree, *table, "squared_error"), True)
    assert_same_tree(pruned, table.fit_reference(table, criterion="squared_error", pruning="reduced_error"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_subnormal_validation_value_goes_where_zero_goes(dtype):
    tree = as_arrays(reference.fit([[-1.0], [1.0]], [0, 1]))
    X_val = np.array([[np.finfo(dtype).smallest_subnormal], [np.finfo(dtype).tiny]], dtype)
    assert _prune.node_losses(tree, X_val, np.array([0, 1]), None, "error").ending.sum() == 0


@pytest.mark.parametrize("n_classes", [0, 3])
def test_shrinkage_predictions_are_those_of_the_shrunk_trees(n_classes):
    table = random_table(0, n_classes=n_classes, missing=0.2)
    tree = table.reference_arrays(criterion="gini" if n_classes else "squared_error")
    rows, strengths = np.arange(1, 80, 3), (0, 5, 100)
    outputs = Outputs(np.arange(n_classes) if n_classes else None)
    found = _prune.shrinkage_predictions(tree, table.X, rows, table.y, outputs, strengths)
    for predictions, strength in zip(found, strengths, strict=True):
        shrunk = replace(tree, value=shrunk_values(tree, strength))
        values = Predictor([shrunk], Runtime.from_params(None, 1, "numpy")).values(table.X)
        np.testing.assert_allclose(predictions[:, 0], values[rows, table.y[rows] if n_classes else 0])

"""Cost-complexity pruning, against the reference and brute force."""

from itertools import product

import numpy as np
import pytest

from jaxtree import _prune
from jaxtree.reference import _prune as plain
from tests.helpers.oracle import as_arrays, assert_same_tree
from tests.helpers.pruning_tables import SETTINGS, SPLITS, make_case, random_table


@pytest.mark.parametrize(("loss", "split", "missing"), SETTINGS)
def test_the_sequence_and_the_choice_from_it_equal_the_reference(loss, split, missing):
    for seed, cost in enumerate(["impurity", "impurity"] + ["error", "error"] * (loss != "squared_error")):
        train, held_out, settings = make_case(seed, loss, split, missing)
        grown = train.fit_reference(**settings)
        path = _prune.weakest_link_path(as_arrays(grown), cost)
        sequence = plain.weakest_link_sequence(grown.root, cost)
        np.testing.assert_allclose(path.alphas, [alpha for alpha, _ in sequence], rtol=1e-9)
        assert path.n_leaves.tolist() == [len(root.leaves()) for _, root in sequence]

        losses = path.losses(_prune.node_losses(path.tree, *held_out, loss))
        trees = map(path.subtree, range(len(losses)))
        np.testing.assert_allclose(
            losses, [_prune.node_losses(t, *held_out, loss).ending.sum() for t in trees]
        )
        expected = train.fit_reference(held_out, **settings, pruning="cost_complexity", ccp_cost=cost)
        assert_same_tree(path.subtree(_prune.choose_step(losses)), expected)


def all_subtrees(node, cost):
    """Return (leaves, cost) for every way to prune below a node."""
    ways = product(*(all_subtrees(child, cost) for child in node.children)) if node.children else []
    return [(1, cost(node)), *(tuple(map(sum, zip(*way, strict=True))) for way in ways)]


@pytest.mark.parametrize("cost", ["impurity", "error"])
@pytest.mark.parametrize("seed", range(12))
def test_each_tree_on_the_path_is_the_smallest_of_the_cheapest_for_its_alpha(seed, cost):
    table = random_table(seed, 50, missing=0.1 * (seed % 2), weighted=seed % 4 > 1)
    grown = table.fit_reference(categorical_split=SPLITS[seed % 3], max_leaf_nodes=18)

    def node_cost(node):
        return node.weight / grown.root.weight * (1 - max(node.value) if cost == "error" else node.impurity)

    leaves, costs = np.array(all_subtrees(grown.root, node_cost)).T
    path = _prune.weakest_link_path(as_arrays(grown), cost)
    assert path.alphas[0] == 0
    assert path.n_leaves[-1] == 1
    for step, alpha in enumerate(path.alphas):
        for tried in (alpha, min(path.typical_alphas()[step], 10)):
            totals = costs + tried * leaves
            assert path.costs[step] + tried * path.n_leaves[step] == pytest.approx(totals.min(), abs=1e-12)
            assert path.n_leaves[step] == leaves[totals <= totals.min() + 1e-12].min()
            assert path.subtree(path.steps_at(tried)).n_leaves == path.n_leaves[step]


def test_one_standard_error_rule():
    losses, errors = np.array([0.30, 0.20, 0.20, 0.22, 0.24, 0.5]), np.array([0, 0.1, 0.03, 0, 0, 0])
    assert _prune.choose_step(losses) == 2
    assert _prune.choose_step(losses, errors) == 3


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_regression_pruning_ignores_the_targets_scale_and_offset(scale, offset):
    def sizes(change):
        train, held_out = (random_table(seed, n_classes=0, missing=0) for seed in (0, 1))
        train, held_out = (table._replace(y=change((table.y * 10).round())) for table in (train, held_out))
        tree = train.reference_arrays(criterion="squared_error")
        losses, path = _prune.node_losses(tree, *held_out, "squared_error"), _prune.weakest_link_path(tree)
        chosen = _prune.choose_step(path.losses(losses))
        return path.n_leaves.tolist(), chosen, _prune.reduce_error(tree, losses, True).n_leaves

    assert sizes(lambda y: y * scale + offset) == sizes(lambda y: y)

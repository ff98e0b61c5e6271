"""Breiman's weakest-link sequence of subtrees, and the choice of one of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxtree._data import Outputs
from jaxtree._prune.losses import PLAIN, NodeLosses
from jaxtree._prune.sums import all_but_largest, families, require_squares_in_range, sum_by, sum_children
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree.arrays import Tree

Cost = Literal["impurity", "error"]


@dataclass(frozen=True)
class Path:
    """The sequence, a step for each alpha. Step 0, at alpha 0, drops the subtrees that gain nothing."""

    tree: Tree
    alphas: np.ndarray  # strictly rising
    n_leaves: np.ndarray
    costs: np.ndarray
    step_of: np.ndarray  # [node]: the step at which its test goes; 0 in a leaf

    def subtree(self, step: int) -> Tree:
        return self.tree.cut(self.step_of <= step)

    def steps_at(self, alphas: np.ndarray | float) -> np.ndarray:
        return np.searchsorted(self.alphas, np.asarray(alphas) * (1 + TOLERANCE), side="right") - 1

    def typical_alphas(self) -> np.ndarray:
        """For each step, the geometric middle of the alphas at which its tree is the cheapest."""
        roots = np.sqrt(self.alphas)
        return np.r_[roots[:-1] * roots[1:], np.inf]

    def losses(self, losses: NodeLosses) -> np.ndarray:
        """The validation loss of each step's tree."""
        rise = losses.as_leaf - losses.ending - sum_children(self.tree, losses.as_leaf)
        rise[self.tree.is_leaf] = 0
        return (losses.ending.sum() + np.cumsum(sum_by(self.step_of, rise, len(self.alphas)))).clip(0)


def weakest_link_path(tree: Tree, cost: Cost = "impurity", outputs: Outputs = PLAIN) -> Path:
    rate = tree.impurity if cost == "impurity" else _error_rates(tree.value, outputs)
    require_squares_in_range(tree, rate)
    costs = tree.weight / tree.weight[0] * rate
    saving = np.where(tree.is_leaf, 0, costs - sum_children(tree, costs)).clip(0)
    extra_leaves = (tree.n_children - 1.0).clip(0)

    node_alphas = _own_alphas(tree, saving, extra_leaves)
    for level in tree.levels[1:]:  # a test goes with its ancestor's at the latest
        node_alphas[level] = np.minimum(node_alphas[level], node_alphas[tree.parent[level]])
    alphas = _merge_close(np.unique(node_alphas), TOLERANCE * costs[0])
    step_of = np.searchsorted(alphas, node_alphas, side="right") - 1

    n_leaves = tree.n_leaves - np.cumsum(sum_by(step_of, extra_leaves, len(alphas))).astype(np.int64)
    path_costs = costs[tree.is_leaf].sum() + np.cumsum(sum_by(step_of, saving, len(alphas)))
    return Path(tree, alphas, n_leaves, path_costs, step_of)


def cut_at_alpha(tree: Tree, alpha: float, cost: Cost = "impurity", outputs: Outputs = PLAIN) -> Tree:
    """The sequence's tree for `alpha`. As in scikit-learn, 0 means no pruning at all."""
    if alpha == 0:
        return tree
    path = weakest_link_path(tree, cost, outputs)
    return path.subtree(int(path.steps_at(alpha)))


def choose_step(losses: np.ndarray, standard_errors: np.ndarray | None = None) -> int:
    """The smallest tree whose loss is the lowest, or within one standard error of the lowest."""
    # The losses are running sums from the first, so its size bounds their rounding.
    slack = TOLERANCE * max(losses.min(), losses[0])
    best = np.flatnonzero(losses <= losses.min() + slack)[-1]
    if standard_errors is not None:
        best = np.flatnonzero(losses <= losses[best] + standard_errors[best] + slack)[-1]
    return int(best)


def _error_rates(shares: np.ndarray, outputs: Outputs) -> np.ndarray:
    """With a cost matrix, the expected costs."""
    if outputs.costs is not None:
        return (shares @ outputs.costs).min(axis=1)
    return np.mean(
        [all_but_largest(own) for own in (outputs.split(shares) if outputs.n_classes else [shares])], axis=0
    )


def _own_alphas(tree: Tree, saving: np.ndarray, extra_leaves: np.ndarray) -> np.ndarray:
    """The alpha at which each node would become a leaf, were it the root.

    Cutting one weakest link after another takes a pass over the tree for each. Instead, each subtree
    hands up its own sequence as blocks: tests that go together, at an alpha of saving / extra leaves.
    A node goes together with the blocks that would outlast it, and passes on the others.
    """
    alphas = np.zeros(tree.n_nodes)
    owners, savings, leaves = np.empty(0, np.intp), np.empty(0), np.empty(0)  # the blocks
    for parents, children, _ in families(tree):
        n_parents = len(parents)
        place = np.arange(n_parents).repeat(tree.n_children[parents])[owners - children.start]
        strengths = savings / leaves
        # Joining blocks raises the node's alpha, so that some no longer outlast it. This is Newton's
        # method on a piecewise linear function, and ends within a few rounds.
        joined = np.arange(len(owners))
        while True:
            own_saving = saving[parents] + sum_by(place[joined], savings[joined], n_parents)
            own_leaves = extra_leaves[parents] + sum_by(place[joined], leaves[joined], n_parents)
            alphas[parents] = own_alphas = own_saving / own_leaves
            outlasts = strengths[joined] >= own_alphas[place[joined]]
            if outlasts.all():
                break
            joined = joined[outlasts]
        owners = np.concatenate([parents[np.delete(place, joined)], parents])
        savings = np.concatenate([np.delete(savings, joined), own_saving])
        leaves = np.concatenate([np.delete(leaves, joined), own_leaves])
    return alphas


def _merge_close(alphas: np.ndarray, tolerance: float) -> np.ndarray:
    """Of rising alphas, the first of each run that lies within the tolerance of its first."""
    next_run = np.searchsorted(alphas, alphas + tolerance, side="right").tolist()
    starts = [0]
    while (start := next_run[starts[-1]]) < len(alphas):
        starts.append(start)
    return alphas[starts]

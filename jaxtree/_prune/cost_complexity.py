"""Minimal cost-complexity pruning: Breiman's weakest-link sequence of subtrees, and the choice of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxtree._data import Outputs
from jaxtree._prune.sums import (
    all_but_largest,
    levels_bottom_up,
    require_squares_in_range,
    sum_by,
    sum_children,
)
from jaxtree._prune.validation import PLAIN, NodeLosses
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree import Tree

Cost = Literal["impurity", "error"]


@dataclass(frozen=True)
class Path:
    """The pruning path, with a step for each alpha. Step 0, at alpha 0, drops subtrees that gain nothing."""

    tree: Tree
    alphas: np.ndarray  # strictly rising
    n_leaves: np.ndarray
    costs: np.ndarray
    step_of: np.ndarray  # [node]: the step that prunes its split, which may be past the last; 0 in a leaf

    def subtree(self, step: int) -> Tree:
        """Return the tree of one step."""
        return self.tree.prune_at(self.step_of <= step)

    def steps_at(self, alphas: np.ndarray | float) -> np.ndarray:
        """Return the step whose tree has the least cost-complexity at each alpha."""
        return np.searchsorted(self.alphas, np.asarray(alphas) * (1 + TOLERANCE), side="right") - 1

    def typical_alphas(self) -> np.ndarray:
        """Return, for each step, the geometric mean of the alphas that bound its range."""
        roots = np.sqrt(self.alphas)
        return np.r_[roots[:-1] * roots[1:], np.inf]

    def losses(self, losses: NodeLosses) -> np.ndarray:
        """Return the validation loss of each step's tree."""
        increase = losses.as_leaf - losses.ending - sum_children(self.tree, losses.as_leaf)
        increase[self.tree.is_leaf] = 0
        return (losses.ending.sum() + _up_to_each_step(self.step_of, increase, len(self.alphas))).clip(0)


def weakest_link_path(
    tree: Tree, cost: Cost = "impurity", outputs: Outputs = PLAIN, keep: np.ndarray | None = None
) -> Path:
    """Compute the cost-complexity pruning path of a tree. The splits marked in `keep` are never pruned."""
    rate = tree.impurity if cost == "impurity" else _error_rates(tree.value, outputs)
    require_squares_in_range(tree, rate)
    costs = tree.weight / tree.weight[0] * rate
    saving = np.where(tree.is_leaf, 0, costs - sum_children(tree, costs)).clip(0)
    extra_leaves = (tree.n_children - 1.0).clip(0)

    node_alphas = _subtree_alphas(tree, saving, extra_leaves)
    if keep is not None:
        node_alphas[keep] = np.inf
    for level in tree.levels[1:]:  # a split is pruned with its ancestors at the latest
        node_alphas[level] = np.minimum(node_alphas[level], node_alphas[tree.parent[level]])
    alphas = _merge_close(np.unique(node_alphas[node_alphas < np.inf]), TOLERANCE * costs[0])
    step_of = np.searchsorted(np.append(alphas, np.inf), node_alphas, side="right") - 1

    n_leaves = tree.n_leaves - _up_to_each_step(step_of, extra_leaves, len(alphas)).astype(np.int64)
    path_costs = costs[tree.is_leaf].sum() + _up_to_each_step(step_of, saving, len(alphas))
    return Path(tree, alphas, n_leaves, path_costs, step_of)


def prune_at_alpha(
    tree: Tree,
    alpha: float,
    cost: Cost = "impurity",
    outputs: Outputs = PLAIN,
    keep: np.ndarray | None = None,
) -> Tree:
    """Return the tree pruned at `alpha`. As in scikit-learn, 0 means no pruning at all."""
    if alpha == 0:
        return tree
    path = weakest_link_path(tree, cost, outputs, keep)
    return path.subtree(int(path.steps_at(alpha)))


def choose_step(losses: np.ndarray, standard_errors: np.ndarray | None = None) -> int:
    """Return the step of the smallest tree whose loss is the lowest, or within one standard error of it."""
    # The losses are running sums from the first, so its size bounds their rounding.
    slack = TOLERANCE * max(losses.min(), losses[0])
    best = np.flatnonzero(losses <= losses.min() + slack)[-1]
    if standard_errors is not None:
        best = np.flatnonzero(losses <= losses[best] + standard_errors[best] + slack)[-1]
    return int(best)


def _up_to_each_step(step_of: np.ndarray, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Return the sum of the values of the nodes that have been pruned by each step."""
    return np.cumsum(sum_by(step_of, values, n_steps)[:n_steps])


def _error_rates(probabilities: np.ndarray, outputs: Outputs) -> np.ndarray:
    """Return each node's misclassification rate, or its expected cost under a cost matrix."""
    if outputs.costs is not None:
        return (probabilities @ outputs.costs).min(axis=1)
    return np.mean(
        [
            all_but_largest(output)
            for output in (outputs.split(probabilities) if outputs.n_classes else [probabilities])
        ],
        axis=0,
    )


def _subtree_alphas(tree: Tree, saving: np.ndarray, extra_leaves: np.ndarray) -> np.ndarray:
    """Return the alpha at which each node would become a leaf, if it were the root.

    Pruning one weakest link after another would take a pass over the tree for each. Instead, each subtree
    passes its own sequence up as blocks: splits that are pruned together, at alpha = saving / extra leaves.
    A node absorbs the blocks that would outlast it, and passes on the others.
    """
    alphas = np.zeros(tree.n_nodes)
    owners, savings, leaves = np.empty(0, np.intp), np.empty(0), np.empty(0)  # the blocks
    for parents, children, _ in levels_bottom_up(tree):
        n_parents = len(parents)
        parent_index = np.arange(n_parents).repeat(tree.n_children[parents])[owners - children.start]
        strengths = savings / leaves
        # Joining blocks raises the node's alpha, so that some no longer outlast it. This is Newton's
        # method on a piecewise linear function, and ends within a few rounds.
        joined = np.arange(len(owners))
        while True:
            total_saving = saving[parents] + sum_by(parent_index[joined], savings[joined], n_parents)
            total_leaves = extra_leaves[parents] + sum_by(parent_index[joined], leaves[joined], n_parents)
            alphas[parents] = parent_alphas = total_saving / total_leaves
            outlasts = strengths[joined] >= parent_alphas[parent_index[joined]]
            if outlasts.all():
                break
            joined = joined[outlasts]
        owners = np.concatenate([parents[np.delete(parent_index, joined)], parents])
        savings = np.concatenate([np.delete(savings, joined), total_saving])
        leaves = np.concatenate([np.delete(leaves, joined), total_leaves])
    return alphas


def _merge_close(alphas: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the first of each run of ascending alphas that lie within the tolerance of that first."""
    next_run = np.searchsorted(alphas, alphas + tolerance, side="right").tolist()
    starts = [0]
    while (start := next_run[starts[-1]]) < len(alphas):
        starts.append(start)
    return alphas[starts]

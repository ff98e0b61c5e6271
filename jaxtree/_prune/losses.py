"""The validation loss at every node, from one pass of the rows through the tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxtree._data import Outputs
from jaxtree._prune.routing import Entries, Router, Rows
from jaxtree._prune.sums import families, require_squares_in_range, sum_subtrees
from jaxtree._tree.arrays import Tree

Loss = Literal["error", "brier", "squared_error"]
PLAIN = Outputs()  # it serves for any one output without costs


class NodeLosses(NamedTuple):
    as_leaf: np.ndarray  # of all the weight that reaches the node, judged by the node
    ending: np.ndarray  # of the weight that ends there: all in a leaf, unlisted categories at a multiway test


def node_losses(
    tree: Tree,
    matrix: Any,
    targets: np.ndarray,
    weights: np.ndarray | None,
    loss: Loss,
    outputs: Outputs = PLAIN,
) -> NodeLosses:
    """A target of -1 is a class that the tree does not know. Rows of weight 0 are not routed."""
    rows, tally = Rows(matrix), Tally(tree, targets, weights, loss, outputs)
    for ended in Router(tree, rows).ends(Entries.at_root(rows.n_rows, weights)):
        tally.add(ended)
    return tally.losses()


class Tally:
    """The mean loss over the outputs."""

    def __init__(
        self, tree: Tree, targets: np.ndarray, weights: np.ndarray | None, loss: Loss, outputs: Outputs
    ) -> None:
        columns = np.atleast_2d(targets.T)
        values = outputs.split(tree.value) if targets.ndim > 1 or loss == "squared_error" else [tree.value]
        if len(values) != len(columns):
            raise ValueError(
                f"Pruning compares the tree's {len(values)} value(s) with the {len(columns)} column(s) of "
                "the validation target. Give a column for each value, or prune by ccp_alpha."
            )
        trees = [tree] if len(values) == 1 else [replace(tree, value=value) for value in values]
        self.each = [_OutputTally(*own, weights, loss, outputs) for own in zip(trees, columns, strict=True)]

    def add(self, ended: Entries) -> None:
        for own in self.each:
            own.add(ended)

    def losses(self) -> NodeLosses:
        return NodeLosses(*np.mean([own.losses() for own in self.each], axis=0))


class _OutputTally:
    """Sums over the entries that end at each node. Those of the nodes above follow from them."""

    def __init__(
        self, tree: Tree, targets: np.ndarray, weights: np.ndarray | None, loss: Loss, outputs: Outputs
    ) -> None:
        self.tree, self.targets, self.weights, self.loss, self.outputs = tree, targets, weights, loss, outputs
        # Regression: the sums of w, w·d and w·d², d being y less the node's value.
        # Classes: the weight of the unknown class, then that of each class.
        self.sums = np.zeros((tree.n_nodes, 3 if loss == "squared_error" else 1 + tree.value.shape[1]))

    def add(self, ended: Entries) -> None:
        weights, targets = ended.weigh(self.weights), self.targets[ended.row]
        flat, start = self.sums.ravel(), ended.node * self.sums.shape[1]
        if self.loss == "squared_error":
            deviations = targets - self.tree.value[ended.node, 0]
            with np.errstate(over="ignore", invalid="ignore"):  # refused in `losses`
                for power in range(3):
                    np.add.at(flat, start + power, weights * deviations**power)
        else:
            np.add.at(flat, start + 1 + targets, weights)

    def losses(self) -> NodeLosses:
        if self.loss == "squared_error":
            squares = self._squares_reaching()
            require_squares_in_range(self.tree, squares)
            return NodeLosses(squares, self.sums[:, 2])
        charges = self._class_charges()
        reaching = sum_subtrees(self.tree, self.sums)
        return NodeLosses(np.vecdot(reaching, charges), np.vecdot(self.sums, charges))

    def _class_charges(self) -> np.ndarray:
        """[node, 1 + class]: the loss of one row."""
        shares = self.tree.value
        if self.loss == "error":
            chosen, costs = self.outputs.choose(shares), self.outputs.costs
            if costs is None:
                return np.arange(-1, shares.shape[1]) != chosen[:, None]
            return np.vstack([costs.max(axis=0), costs]).T[chosen]
        squares = (shares**2).sum(axis=1, keepdims=True)
        return np.hstack([1 + squares, (1 - shares) ** 2 + (squares - shares**2)])

    @np.errstate(over="ignore", invalid="ignore")
    def _squares_reaching(self) -> np.ndarray:
        tree, sums = self.tree, self.sums.copy()
        for parents, children, offsets in families(tree):
            shift = tree.value[children, 0] - tree.value[tree.parent[children], 0]
            weight, first, second = sums[children].T
            shifted = [weight, first + shift * weight, second + shift * (2 * first + shift * weight)]
            sums[parents] += np.add.reduceat(np.column_stack(shifted), offsets)
        return sums[:, 2].clip(0)

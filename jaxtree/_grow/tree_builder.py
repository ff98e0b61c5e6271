"""Collect grown nodes into `Tree` arrays, and keep those that best-first growth would have made."""

from __future__ import annotations

import heapq
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import ALL_KNOWN, NONE_MISSING, NodeSummary, SplitInfo
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import Bools, Floats, Ints
from jaxtree._tree import FRACTIONAL, SplitKind, Tree

_KINDS = {"multiway": SplitKind.MULTIWAY, "one_vs_rest": SplitKind.ONE_VS_REST, "subset": SplitKind.SUBSET}
_GAIN_BITS = 36


class GrownNodes(NamedTuple):
    """Some nodes that are final, and the splits of those that are not leaves."""

    tree: Annotated[Ints, "node"]
    share: Annotated[Floats, "node"]
    summary: NodeSummary
    split_nodes: Ints | None = None  # positions among these nodes, in rising order
    splits: SplitInfo | None = None


class TreeBuilder:
    """Collects the nodes of trees that grow together.

    They must arrive in breadth-first order, but any number at a time: a batch need not be a whole level.
    """

    def __init__(self, table: BinnedTable, params: GrowthParams, target_unit: Floats) -> None:
        self.table, self.params, self.target_unit, self.n_nodes = table, params, target_unit, 0
        self._nodes: list[tuple[np.ndarray, ...]] = []
        self._split_nodes: list[Ints] = []
        self._splits: list[SplitInfo] = []
        self._lists: list[tuple[Ints, Ints]] = []
        self._values = bytearray()  # with many classes they are most of a fit's memory, so they are held once

    def add(self, grown: GrownNodes) -> None:
        """Append the next nodes."""
        tree, share, summary, split_nodes, splits = grown
        self._nodes.append((tree, share, summary.n_samples, summary.weight, summary.impurity))
        self._values += np.ascontiguousarray(summary.value).data
        if split_nodes is not None and splits is not None:
            self._split_nodes.append(split_nodes + self.n_nodes)
            self._splits.append(splits._replace(lists=None))
            if splits.lists is not None:
                listed = splits.lists.take(ranges(splits.first_listed, splits.n_listed))
                self._lists.append((listed.bin_index - 1, listed.branch))
        self.n_nodes += len(tree)

    def trees(self, root_impurity: Annotated[Floats, "tree"]) -> list[Tree]:
        """Return the finished trees, limited to `max_leaf_nodes`."""
        whole, tree_of_node, gain = self.as_one_tree()
        nodes_by_tree, trees = [np.arange(whole.n_nodes)], [whole]
        if (n_trees := len(root_impurity)) > 1:
            order = np.argsort(tree_of_node.astype(np.min_scalar_type(n_trees)), kind="stable")
            nodes_by_tree = np.split(order, np.bincount(tree_of_node).cumsum()[:-1])
            trees = [whole.take(nodes, np.zeros(len(nodes), bool)) for nodes in nodes_by_tree]
        if self.params.max_leaf_nodes is None:
            return trees
        return [
            _keep_best_splits(tree, gain[nodes], impurity, self.params.max_leaf_nodes)
            for tree, nodes, impurity in zip(trees, nodes_by_tree, root_impurity, strict=True)
        ]

    def as_one_tree(self) -> tuple[Tree, Ints, Floats]:
        """Return all the trees as one with many roots, and each node's tree and gain."""
        tree_of_node, share, n_samples, weight, impurity = map(np.concatenate, zip(*self._nodes, strict=True))
        value, gain = np.frombuffer(self._values).reshape(self.n_nodes, -1), np.zeros(self.n_nodes)
        if (self.target_unit != 1).any():
            with np.errstate(over="ignore"):
                unit = self.target_unit[tree_of_node]
                impurity, value = impurity * unit * unit, value * unit[:, None]
        tree = Tree(
            kind=np.zeros(self.n_nodes, np.uint8),
            feature=np.full(self.n_nodes, -1, np.int32),
            threshold=np.full(self.n_nodes, np.nan),
            n_children=np.zeros(self.n_nodes, np.int32),
            missing_branch=np.full(self.n_nodes, FRACTIONAL, np.int32),
            share=share,
            n_samples=n_samples,
            weight=weight,
            impurity=impurity,
            value=value,
            n_listed=np.zeros(self.n_nodes, np.int32),
            listed_category=np.empty(0, np.int32),
            listed_branch=np.empty(0, np.int32),
            gain=np.zeros(self.n_nodes),
            saw_missing=np.zeros(self.n_nodes, np.uint8),
        )
        if self._splits:
            node = np.concatenate(self._split_nodes)
            splits = SplitInfo.concatenate(self._splits)
            gain[node] = splits.gain
            self._write_splits(tree, node, splits)
            self._write_gains(tree, gain, self.target_unit[tree_of_node])
        if self._lists:
            category, branch = (
                np.concatenate(field).astype(np.int32) for field in zip(*self._lists, strict=True)
            )
            tree = replace(tree, listed_category=category, listed_branch=branch)
        return tree, tree_of_node, gain

    @np.errstate(over="ignore")
    def _write_gains(self, tree: Tree, searched: Floats, unit: Floats) -> None:
        """Fill in the gains, from the impurities where possible.

        The last bits of a search's gain depend on its back end. So it is used only where samples became
        fractional, and is rounded.
        """
        tree.gain[:] = tree.impurity_decrease()
        if self.params.is_fractional:
            node = np.flatnonzero(
                tree.saw_missing & (tree.missing_branch == FRACTIONAL) & (searched < np.inf)
            )
            exponent = np.frexp(tree.impurity[node])[1] - _GAIN_BITS
            gain = searched[node] * unit[node] * unit[node]
            tree.gain[node] = np.ldexp(np.rint(np.ldexp(gain, -exponent)), exponent)

    def _write_splits(self, tree: Tree, node: Ints, splits: SplitInfo) -> None:
        """Fill in the splits of these nodes."""
        column = self.table.feature_column[splits.feature]
        is_numeric, is_separated = splits.n_listed == 0, splits.low_bin == ALL_KNOWN
        tree.kind[node] = np.select(
            [is_numeric, is_separated],
            [SplitKind.NUMERIC, SplitKind.SUBSET],
            _KINDS[self.params.categorical_split],
        )
        tree.feature[node], tree.n_children[node] = column, splits.n_branches
        tree.n_listed[node] = splits.n_listed
        tree.saw_missing[node] = splits.missing_branch != NONE_MISSING
        has_threshold = is_numeric & ~is_separated
        tree.threshold[node[is_numeric]] = np.inf
        tree.threshold[node[has_threshold]] = self.table.thresholds(
            column[has_threshold], splits.low_bin[has_threshold], splits.high_bin[has_threshold]
        )
        tree.missing_branch[node[is_separated]] = 1
        if self.params.missing == "learned" and len(node):
            heaviest = _heaviest_branches(
                tree.share[tree.n_nodes - splits.n_branches.sum() :], splits.n_branches
            )
            tree.missing_branch[node] = np.where(
                splits.missing_branch == NONE_MISSING, heaviest, splits.missing_branch
            )


def _heaviest_branches(share: Floats, n_branches: Ints) -> Ints:
    """Return each split's first branch that ties for the largest share."""
    first = n_branches.cumsum() - n_branches
    is_heaviest = share >= np.maximum.reduceat(share, first).repeat(n_branches) * (1 - TOLERANCE)
    return np.minimum.reduceat(np.where(is_heaviest, np.arange(len(share)), len(share)), first) - first


# max_leaf_nodes


class BestFirstQueue(NamedTuple):
    """Stops level-wise growth at the splits that best-first growth cannot reach.

    A split is reached no earlier than the weakest one on its path, so it is out once enough others are
    ahead of that. Only splits on wholly binary paths count as ahead, since a multiway one may be skipped.
    """

    max_splits: int
    ahead: tuple[Floats, ...]  # for each tree, the highest priorities that are sure to be reached
    weakest: Annotated[Floats, "node"]  # the lowest priority on the node's path
    is_binary: Annotated[Bools, "node"]  # whether every split on its path is

    @classmethod
    def for_roots(cls, n_trees: int, max_leaf_nodes: int) -> BestFirstQueue:
        return cls(
            max_leaf_nodes - 1, (np.empty(0),) * n_trees, np.full(n_trees, np.inf), np.ones(n_trees, bool)
        )

    def admit(
        self, node: Ints, tree: Ints, priority: Floats, n_branches: Ints
    ) -> tuple[BestFirstQueue, Bools]:
        """Return the queue for the next level, and which of this level's splits may be applied."""
        weakest = np.minimum(self.weakest[node], priority)
        is_binary = self.is_binary[node] & (n_branches == 2)
        ahead, minimum = list(self.ahead), np.full(len(self.ahead), -np.inf)
        for index in np.unique(tree):
            rivals = np.concatenate([ahead[index], weakest[is_binary & (tree == index)]])
            ahead[index] = np.sort(rivals)[-self.max_splits :]
            if len(rivals) >= self.max_splits:
                minimum[index] = ahead[index][0]
        is_admitted = weakest >= minimum[tree]
        n_children = n_branches * is_admitted
        queue = BestFirstQueue(
            self.max_splits, tuple(ahead), weakest.repeat(n_children), is_binary.repeat(n_children)
        )
        return queue, is_admitted


def priorities(decrease: np.ndarray, root_impurity: np.ndarray | float) -> np.ndarray:
    """Return impurity decreases, rounded so that those within the tolerance tie."""
    return np.rint(decrease / (TOLERANCE * root_impurity))


def _keep_best_splits(tree: Tree, gain: np.ndarray, root_impurity: float, max_leaf_nodes: int) -> Tree:
    """Return the part of the tree that best-first growth makes before it has `max_leaf_nodes`."""
    if tree.n_nodes == 1:
        return tree
    priority = priorities(gain * (tree.weight / tree.weight[0]), root_impurity)
    as_leaf, n_leaves = np.ones(tree.n_nodes, bool), 1
    first_child, n_children, cost = tree.first_child.tolist(), tree.n_children.tolist(), (-priority).tolist()
    waiting = [(cost[0], 0)]
    while waiting and n_leaves < max_leaf_nodes:
        _, node = heapq.heappop(waiting)
        if n_leaves + n_children[node] - 1 <= max_leaf_nodes:
            as_leaf[node] = False
            n_leaves += n_children[node] - 1
            for child in range(first_child[node], first_child[node] + n_children[node]):
                if n_children[child]:
                    heapq.heappush(waiting, (cost[child], child))
    return tree.prune_at(as_leaf)

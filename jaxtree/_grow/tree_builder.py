"""Collect grown nodes into `Tree` arrays, and keep those that best-first growth would have made."""

from __future__ import annotations

import heapq
import threading
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import ALL_KNOWN, NONE_MISSING, NodeSummary, SplitInfo
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import Bools, Floats, Ints
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FRACTIONAL, SplitKind, Tree

_KINDS = {"multiway": SplitKind.MULTIWAY, "one_vs_rest": SplitKind.ONE_VS_REST, "subset": SplitKind.SUBSET}
_GAIN_BITS = 36
_LISTS = "listed_category", "listed_branch"  # the arrays of a `Tree` that are not by node
_NONE = np.empty(0, np.int32)
_NODES_WORTH_A_THREAD = 2**15


class GrownNodes(NamedTuple):
    """Some nodes that are final, and the splits of those that are not leaves."""

    tree: Annotated[Ints, "node"]
    share: Annotated[Floats, "node"]
    summary: NodeSummary
    split_nodes: Ints | None = None  # positions among these nodes, in rising order
    splits: SplitInfo | None = None


class TreeBuilder:
    """Collects the nodes of trees that grow together: first whole levels, and then any subtrees.

    A node's *place* says where it belongs. The roots have the first places, and each split that is added
    gives the next ones to its children. So the places of whole levels are their breadth-first order.
    """

    def __init__(self, table: BinnedTable, params: GrowthParams, target_unit: Floats) -> None:
        self.table, self.params, self.target_unit, self.n_nodes = table, params, target_unit, 0
        self._levels: list[GrownNodes] = []
        self._values = bytearray()  # with many classes they are most of a fit's memory, so they are held once
        self._subtrees: list[_Part] = []
        self._n_subtree_children, self._lock = 0, threading.Lock()

    def add(self, level: GrownNodes) -> None:
        """Append the next level."""
        self._values += np.ascontiguousarray(level.summary.value).data
        summary = level.summary._replace(value=np.empty(0))
        self._levels.append(level._replace(summary=summary, splits=_with_compact_lists(level.splits)))
        self.n_nodes += len(level.tree)

    def add_subtrees(self, grown: GrownNodes, place: Annotated[Ints, "node"]) -> int:
        """Add nodes in any order, each over any leaf in its place. Return the place of their first child.

        A negative place stands for that of their child number `~place`. Threads may call this at once.
        """
        nodes = self._as_arrays([grown], grown.summary.value)
        with self._lock:
            first_child = self.n_nodes + self._n_subtree_children
            self._n_subtree_children += int(nodes.n_children.sum())
            self._subtrees.append(_Part(nodes, grown.tree, np.where(place < 0, first_child + ~place, place)))
        return first_child

    def trees(self, root_impurity: Annotated[Floats, "tree"], runtime: Runtime) -> list[Tree]:
        """Return the finished trees, limited to `max_leaf_nodes`."""
        whole, tree_of_node, gain = self.as_one_tree(runtime)
        nodes_by_tree, trees = [np.arange(whole.n_nodes)], [whole]
        if (n_trees := len(root_impurity)) > 1:
            order = np.argsort(tree_of_node.astype(np.min_scalar_type(n_trees)), kind="stable")
            nodes_by_tree = np.split(order, np.bincount(tree_of_node).cumsum()[:-1])
            trees = [_take(whole, nodes) for nodes in nodes_by_tree]
        if self.params.max_leaf_nodes is None:
            return trees
        return [
            _keep_best_splits(tree, gain[nodes], impurity, self.params.max_leaf_nodes)
            for tree, nodes, impurity in zip(trees, nodes_by_tree, root_impurity, strict=True)
        ]

    def as_one_tree(self, runtime: Runtime | None = None) -> tuple[Tree, Ints, Floats]:
        """Return all the trees as one with many roots, and each node's tree and searched gain."""
        tree_of_node = np.concatenate([level.tree for level in self._levels])
        tree = self._as_arrays(self._levels, np.frombuffer(self._values).reshape(self.n_nodes, -1))
        if self._subtrees and runtime is not None:
            self._subtrees.insert(0, _Part(tree, tree_of_node, np.arange(self.n_nodes)))
            tree, tree_of_node = _in_breadth_first_order(self._subtrees, tree.n_roots, runtime)
        searched, unit = tree.gain, self.target_unit[tree_of_node] if (self.target_unit != 1).any() else None
        if unit is not None:
            with np.errstate(over="ignore"):
                tree = replace(tree, impurity=tree.impurity * unit * unit, value=tree.value * unit[:, None])
        if self.params.missing == "learned" and len(node := tree.n_children.nonzero()[0]):
            heaviest = _heaviest_branches(tree.share[tree.n_roots :], tree.n_children[node])
            tree.missing_branch[node] = np.where(tree.saw_missing[node], tree.missing_branch[node], heaviest)
        return replace(tree, gain=self._gains(tree, unit)), tree_of_node, searched

    def _as_arrays(self, parts: list[GrownNodes], value: Annotated[Floats, "node output"]) -> Tree:
        """Return some nodes in the order given, with their searched gains."""
        fields = [(part.share, *part.summary[:3]) for part in parts]
        share, n_samples, weight, impurity = map(np.concatenate, zip(*fields, strict=True))
        n_nodes, firsts = len(share), accumulate((len(part.tree) for part in parts), initial=0)
        with_splits = [
            (part.split_nodes + first, part.splits)
            for part, first in zip(parts, firsts, strict=False)
            if part.split_nodes is not None and part.splits is not None
        ]
        lists = [splits.lists for _, splits in with_splits if splits.lists is not None]
        tree = Tree(
            kind=np.zeros(n_nodes, np.uint8),
            feature=np.full(n_nodes, -1, np.int32),
            threshold=np.full(n_nodes, np.nan),
            n_children=np.zeros(n_nodes, np.int32),
            missing_branch=np.full(n_nodes, FRACTIONAL, np.int32),
            share=share,
            n_samples=n_samples,
            weight=weight,
            impurity=impurity,
            value=value,
            n_listed=np.zeros(n_nodes, np.int32),
            listed_category=np.concatenate([_NONE, *(own.bin_index - 1 for own in lists)], dtype=np.int32),
            listed_branch=np.concatenate([_NONE, *(own.branch for own in lists)], dtype=np.int32),
            gain=np.zeros(n_nodes),
            saw_missing=np.zeros(n_nodes, np.uint8),
        )
        if with_splits:
            nodes, splits = zip(*with_splits, strict=True)
            self._write_splits(tree, np.concatenate(nodes), SplitInfo.concatenate(splits))
        return tree

    @np.errstate(over="ignore")
    def _gains(self, tree: Tree, unit: Floats | None) -> Floats:
        """Return the gains, from the impurities where possible.

        The last bits of a search's gain depend on its back end. So it is used only where samples became
        fractional, and is rounded.
        """
        gains = tree.impurity_decrease()
        if self.params.is_fractional and self.table.has_missing:
            node = np.flatnonzero(
                tree.saw_missing & (tree.missing_branch == FRACTIONAL) & (tree.gain < np.inf)
            )
            exponent = np.frexp(tree.impurity[node])[1] - _GAIN_BITS
            gain = tree.gain[node] if unit is None else tree.gain[node] * unit[node] * unit[node]
            gains[node] = np.ldexp(np.rint(np.ldexp(gain, -exponent)), exponent)
        return gains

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
        tree.n_listed[node], tree.gain[node] = splits.n_listed, splits.gain
        tree.saw_missing[node] = splits.missing_branch != NONE_MISSING
        has_threshold = is_numeric & ~is_separated
        tree.threshold[node[is_numeric]] = np.inf
        tree.threshold[node[has_threshold]] = self.table.thresholds(
            column[has_threshold], splits.low_bin[has_threshold], splits.high_bin[has_threshold]
        )
        tree.missing_branch[node[is_separated]] = 1
        if self.params.missing == "learned":
            tree.missing_branch[node] = splits.missing_branch


def _with_compact_lists(splits: SplitInfo | None) -> SplitInfo | None:
    """Return splits whose categories lie end to end, with no others between them."""
    if splits is None or splits.lists is None:
        return splits
    return splits._replace(lists=splits.lists.take(ranges(splits.first_listed, splits.n_listed)))


def _take(tree: Tree, nodes: Ints) -> Tree:
    """Return one of the trees that grew together."""
    listed = ranges(tree.first_listed[nodes], tree.n_listed[nodes]) if len(tree.listed_branch) else _NONE
    return Tree(**{name: array[listed if name in _LISTS else nodes] for name, array in tree.arrays().items()})


class _Part(NamedTuple):
    nodes: Tree
    tree: Annotated[Ints, "node"]
    place: Annotated[Ints, "node"]


def _in_breadth_first_order(parts: list[_Part], n_roots: int, runtime: Runtime) -> tuple[Tree, Ints]:
    """Return the parts' nodes as one tree, and each node's tree. It takes the parts out of their list."""
    arrays = [part.nodes.arrays() | {"tree": part.tree} for part in parts]
    n_children = np.concatenate([part.nodes.n_children for part in parts])
    first_child = n_roots + n_children.cumsum() - n_children
    node_in, n_nodes = np.empty(n_roots + n_children.sum(), np.intp), 0
    while parts:
        place = parts.pop(0).place
        node_in[place] = np.arange(n_nodes, n_nodes := n_nodes + len(place))
    levels = [node_in[:n_roots]]
    while len(split := levels[-1][n_children[levels[-1]] > 0]):
        levels.append(node_in[ranges(first_child[split], n_children[split])])
    order = np.concatenate(levels)
    if any(len(own["listed_branch"]) for own in arrays):
        n_listed = np.concatenate([own["n_listed"] for own in arrays])
        listed = ranges((n_listed.cumsum() - n_listed)[order], n_listed[order])
    else:
        listed = _NONE

    def reorder(name: str) -> np.ndarray:
        return np.concatenate([own.pop(name) for own in arrays]).take(
            listed if name in _LISTS else order, axis=0
        )

    names = list(arrays[0])
    is_large = len(order) >= _NODES_WORTH_A_THREAD
    ordered = dict(zip(names, (runtime.map if is_large else map)(reorder, names), strict=True))
    tree_of_node = ordered.pop("tree")
    return Tree(**ordered), tree_of_node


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

"""The paths from roots to leaves, in bundles of arrays.

An *edge* is one way out of a test. A path has a *slot* for each column that it tests, however often.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._predict import Nodes
from jaxtree._runtime.arrays import Array, round_up
from jaxtree._tree import STOPPED, SplitKind, Tree

_LEAST_COVER = 1e-150  # in place of none, so that it can be divided by


class Bundle(NamedTuple):
    """Some paths, and the edges along them. Every row takes edge 0, which fills the unused slots."""

    test: Array  # [edge]: the node that it leaves
    place: Array  # [edge]: where a step puts a row that takes it whole
    share: Array  # float [edge]: of a row that divides at the test
    column: Array  # [edge]: among the bundle's own columns
    earlier: Array  # [edge]: the nearest edge above it that tests the same column, or 0
    n_doublings: Array  # how often `earlier` has to be doubled until it is 0 throughout
    last_edge: Array  # [slot, path]
    cover: Array  # float [slot, path]: the share of the training weight that passes all of the slot's tests
    n_slots: Array  # [path]
    value: Array  # float [path, value]

    def padded(self, n_paths: int) -> Bundle:
        """With few shapes, for a kernel."""
        edges, slots = round_up(len(self.test), 2 * n_paths), round_up(len(self.cover), 16)

        def pad(array: Array, *lengths: int, fill: int = 0) -> np.ndarray:
            widths = [(0, length - had) for length, had in zip(lengths, array.shape, strict=True)]
            array = np.pad(array, widths, constant_values=fill)
            return array if array.dtype.kind == "f" else array.astype(np.uint32)

        return self._replace(
            **{
                name: pad(getattr(self, name), edges)
                for name in ("test", "place", "share", "column", "earlier")
            },
            last_edge=pad(self.last_edge, slots, n_paths),
            cover=pad(self.cover, slots, n_paths, fill=1),
            n_slots=pad(self.n_slots, n_paths),
            value=pad(self.value, n_paths, self.value.shape[1]),
        )


class Paths:
    """An edge is numbered as the node that it leads to. After those comes one for each multiway test.

    That one is taken by a category with no branch, which stops there. No training row took it.
    """

    def __init__(self, trees: Sequence[Tree]) -> None:
        nodes = Nodes(trees)
        parents = [np.where(t.parent < 0, -1, t.parent + r) for t, r in zip(trees, nodes.roots, strict=True)]
        stops = np.flatnonzero(nodes.joined("kind") == SplitKind.MULTIWAY)
        self._test = np.concatenate([*parents, stops])  # -1 for a root
        self._place = np.r_[np.arange(nodes.n_nodes), stops | STOPPED]
        self._column = nodes.joined("feature")[self._test]
        self._share = np.r_[nodes.share, np.zeros(len(stops))]
        self._cover = np.concatenate([*map(_covers, trees), np.zeros(len(stops))])
        self._value = np.r_[nodes.value, nodes.value[stops]] / len(trees)

        order = np.concatenate([_reading_order(t) + r for t, r in zip(trees, nodes.roots, strict=True)])
        leaves = np.flatnonzero((nodes.n_children == 0) & (self._test[: nodes.n_nodes] >= 0))
        ends = np.r_[leaves, nodes.n_nodes + np.arange(len(stops))]
        self.ends = ends[order[np.r_[leaves, stops]].argsort()]  # neighbours share most of their edges

    def bundles(self, size: int) -> list[tuple[np.ndarray, Bundle]]:
        """Of at most so many paths, each with the columns that it tests."""
        return [self._bundle(self.ends[first : first + size]) for first in range(0, len(self.ends), size)]

    def _bundle(self, ends: np.ndarray) -> tuple[np.ndarray, Bundle]:
        climbed = [ends]
        while (climbed[-1] >= 0).any():
            above = self._test[climbed[-1]]
            climbed.append(np.where((climbed[-1] >= 0) & (self._test[above] >= 0), above, -1))
        # [path, step], from the end upwards. Each path closes with -1, which becomes the bundle's edge 0.
        edges, steps = np.unique(np.column_stack(climbed), return_inverse=True)
        columns, column = np.unique(self._column[edges[1:]], return_inverse=True)
        column = np.r_[len(columns), column]

        steps = np.take_along_axis(steps, column[steps].argsort(axis=1, kind="stable"), axis=1)
        is_repeat = np.diff(column[steps], axis=1, prepend=-1) == 0
        earlier = np.zeros(len(edges), np.intp)
        earlier[steps[:, :-1][is_repeat[:, 1:]]] = steps[:, 1:][is_repeat[:, 1:]]
        last_edge = np.sort(np.where(is_repeat, 0, steps), axis=1)[:, ::-1]
        n_slots = np.count_nonzero(last_edge, axis=1)
        last_edge = np.ascontiguousarray(last_edge[:, : n_slots.max()].T)

        cover, link, n_doublings = np.r_[1, self._cover[edges[1:]]], earlier, 0
        while link.any():
            cover, link, n_doublings = cover * cover[link], link[link], n_doublings + 1
        return columns, Bundle(
            test=self._test[edges].clip(0),
            place=self._place[edges],
            share=self._share[edges],
            column=column % len(columns),
            earlier=earlier,
            n_doublings=np.array(n_doublings),
            last_edge=last_edge,
            cover=cover[last_edge].clip(_LEAST_COVER),
            n_slots=n_slots,
            value=self._value[ends],
        )


def expected_value(trees: Sequence[Tree]) -> np.ndarray:
    """[value]: the prediction when no column is known. Under constraints it is not the root's value."""
    means = [np.average(t.value[t.is_leaf], axis=0, weights=t.weight[t.is_leaf] / t.weight[0]) for t in trees]
    return np.mean(means, axis=0)


def _covers(tree: Tree) -> np.ndarray:
    """Each node's share of the leaves' weight below its parent."""
    below = _sums_below(tree, tree.weight)
    return np.divide(below, below[tree.parent], out=np.zeros(tree.n_nodes), where=below[tree.parent] > 0)


def _sums_below(tree: Tree, at_leaves: np.ndarray) -> np.ndarray:
    sums = np.where(tree.is_leaf, at_leaves, 0)
    for level in reversed(tree.levels[1:]):
        np.add.at(sums, tree.parent[level], sums[level].copy())
    return sums


def _reading_order(tree: Tree) -> np.ndarray:
    """How many leaves are to the left of each node."""
    n_leaves = _sums_below(tree, np.ones(tree.n_nodes, np.intp))
    before = n_leaves.cumsum() - n_leaves
    order = np.zeros(tree.n_nodes, np.intp)
    for level in tree.levels[1:]:
        parent = tree.parent[level]
        order[level] = order[parent] + before[level] - before[tree.first_child[parent]]
    return order

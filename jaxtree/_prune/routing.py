"""Sending rows, and fragments of rows, down a tree's arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._tree.arrays import FRACTIONAL, Kind, Tree, ranges

ENTRY_BUDGET = 2**22
CHUNK = 2**15  # entries routed together: their temporaries stay in the cache


def fragment_budget(n_rows: int) -> int:
    """The most entries that one level may hold, as in growing."""
    return max(ENTRY_BUDGET, 16 * n_rows)


class Entries(NamedTuple):
    """Rows, or fractions of them, at nodes."""

    node: np.ndarray
    row: np.ndarray
    fraction: np.ndarray

    @classmethod
    def at_root(cls, n_rows: int, weights: np.ndarray | None) -> Entries:
        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        return cls(np.zeros(len(rows), np.intp), rows, np.ones(len(rows)))

    @classmethod
    def join(cls, parts: Sequence[Entries]) -> Entries:
        parts = parts or [cls.at_root(0, None)]
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.row)

    def take(self, which: np.ndarray | slice) -> Entries:
        if isinstance(which, np.ndarray) and which.dtype == bool:
            which = np.flatnonzero(which)
        return Entries(self.node[which], self.row[which], self.fraction[which])

    def renumber(self, new_node: np.ndarray) -> Entries:
        return Entries(new_node[self.node], self.row, self.fraction)

    def chunks(self, size: int) -> list[Entries]:
        return [self.take(slice(start, start + size)) for start in range(0, self.size, size)]

    def weigh(self, weights: np.ndarray | None) -> np.ndarray:
        return self.fraction if weights is None else self.fraction * weights[self.row]

    def fan_out(self, first_child: np.ndarray, n_children: np.ndarray, share: np.ndarray) -> Entries:
        """Each entry divided among its node's children."""
        counts = n_children[self.node]
        children = ranges(first_child[self.node], counts)
        return Entries(children, self.row.repeat(counts), self.fraction.repeat(counts) * share[children])


class Cells:
    """Reads single cells of an encoded table, dense or sparse."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        self.n_rows = matrix.shape[0]

    def read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        matrix = self.matrix
        if sparse.issparse(matrix):
            return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.empty(0)
        # One flat index is twice as fast as two.
        if matrix.flags.c_contiguous:
            return matrix.ravel()[rows * matrix.shape[1] + columns]
        if matrix.flags.f_contiguous:
            return matrix.ravel("F")[columns.astype(np.intp, copy=False) * self.n_rows + rows]
        return matrix[rows, columns]

    def limits(self, thresholds: np.ndarray) -> np.ndarray:
        """What to compare cells with, so that subnormal ones go where zero goes."""
        precision = np.finfo(self.matrix.dtype)
        return np.where(thresholds == 0, np.nextafter(precision.tiny, precision.dtype.type(0)), thresholds)


def pair_keys(nodes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One sortable number for a node and a category, which may be -1."""
    return (nodes.astype(np.int64) << 32) + codes.astype(np.int64)


class Router:
    """Moves entries through one tree as prediction does."""

    def __init__(self, tree: Tree, cells: Cells) -> None:
        self.tree, self.cells = tree, cells
        self.limits = cells.limits(tree.threshold)
        self.listed = pair_keys(np.arange(tree.n_nodes).repeat(tree.n_listed), tree.listed_category)
        self.chunk = min(CHUNK, max(ENTRY_BUDGET // int(tree.n_children.max(initial=1)), 1))

    def ends(self, entries: Entries) -> Iterator[Entries]:
        """Where the entries end. Going depth first keeps memory bounded, however many fragments arise."""
        waiting = entries.chunks(self.chunk)
        while waiting:
            moved, ended = self.step(waiting.pop())
            yield from ended
            waiting += moved.chunks(self.chunk)

    def step(self, entries: Entries) -> tuple[Entries, list[Entries]]:
        """The entries a level further down, and those that end where they are."""
        tree, ended = self.tree, []
        if (at_leaf := tree.is_leaf[entries.node]).any():
            ended.append(entries.take(at_leaf))
            entries = entries.take(~at_leaf)
        values = self.cells.read(entries.row, tree.feature[entries.node])
        is_missing = np.isnan(values)
        branch = values > self.limits[entries.node]
        stops = np.zeros(entries.size, bool)

        if len(self.listed):
            branch = branch.astype(np.intp)
            asked = np.flatnonzero((tree.kind[entries.node] != Kind.NUMERIC) & ~is_missing)
            nodes = entries.node[asked]
            keys = pair_keys(nodes, values[asked])
            places = np.searchsorted(self.listed, keys).clip(max=len(self.listed) - 1)
            unlisted = self.listed[places] != keys
            branch[asked] = np.where(unlisted, 1, tree.listed_branch[places])
            stops[asked] = unlisted & (tree.kind[nodes] == Kind.MULTIWAY)
            is_missing[asked] = unlisted & (tree.kind[nodes] == Kind.SUBSET)

        if not (is_missing.any() or stops.any()):
            return entries._replace(node=tree.first_child[entries.node] + branch), ended
        branch = np.where(is_missing, tree.missing_branch[entries.node], branch)
        divides = branch == FRACTIONAL
        whole = entries._replace(node=tree.first_child[entries.node] + branch).take(~(divides | stops))
        parts = entries.take(divides).fan_out(tree.first_child, tree.n_children, tree.share)
        return Entries.join([whole, parts]), [*ended, entries.take(stops)]

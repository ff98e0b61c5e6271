"""Sending rows, and fragments of rows, down a tree's arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._data import Matrix, host_cells
from jaxtree._runtime.arrays import ranges
from jaxtree._runtime.namespace import NUMPY
from jaxtree._tree.arrays import Tree
from jaxtree._tree.walk import DIVIDED, STOPPED, SplitArrays, step

_MOST_FRAGMENTS = 2**22  # of one chunk
CHUNK = 2**15  # entries routed together: their temporaries stay in the cache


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


class Rows:
    """An encoded table, dense or sparse, whose rows are sent down trees."""

    def __init__(self, matrix: Matrix) -> None:
        self.cells, self.n_rows, self.dtype = host_cells(matrix), matrix.shape[0], matrix.dtype

    def read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self.cells.reader(NUMPY, rows)(columns))

    def step(self, tests: SplitArrays, entries: Entries) -> np.ndarray:
        """Each entry's place after its node's test."""
        return np.asarray(step(NUMPY, tests, self.cells.reader(NUMPY, entries.row), entries.node))


class Router:
    """Moves entries through one tree as prediction does."""

    def __init__(self, tree: Tree, rows: Rows) -> None:
        self.tree, self.rows, self.tests = tree, rows, SplitArrays.of([tree], rows.dtype)
        self.chunk = min(CHUNK, max(_MOST_FRAGMENTS // int(tree.n_children.max(initial=1)), 1))

    def ends(self, entries: Entries) -> Iterator[Entries]:
        """Where the entries end. Going depth first keeps memory bounded, however many fragments arise."""
        waiting = entries.chunks(self.chunk)
        while waiting:
            moved, ended = self.step(waiting.pop())
            if ended.size:
                yield ended
            waiting += moved.chunks(self.chunk)

    def step(self, entries: Entries) -> tuple[Entries, Entries]:
        """The entries a level further down, and those that end where they are."""
        tree, places = self.tree, self.rows.step(self.tests, entries)
        moves, divides = places < STOPPED, places >= DIVIDED
        if moves.all():
            return entries._replace(node=places), entries.take(slice(0))
        parts = entries.take(divides).fan_out(tree.first_child, tree.n_children, tree.share)
        return Entries.join([entries._replace(node=places).take(moves), parts]), entries.take(
            ~(moves | divides)
        )

"""The "numpy" back end. Nothing is compiled, so it answers first on small batches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxtree._data import Cells, Matrix, host_cells
from jaxtree._predict.nodes import Nodes
from jaxtree._predict.walker import Chunk, Result
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.namespace import NUMPY, SCALARS
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree.walk import STOPPED, SplitArrays, ends_of, step

WALKS_AT_ONCE = 2**15  # their temporaries stay in the cache
SUMMANDS_AT_ONCE = 2**20
MOST_SCALAR_WALKS = 8  # so few are faster one by one
_SECONDS_PER_STEP, _SECONDS_PER_LEVEL, _SEARCHING = 10e-9, 15e-6, 4


def numpy_seconds(nodes: Nodes, n_rows: int, is_sparse: bool) -> float:
    """Roughly, for rows that do not divide."""
    if (n_walks := n_rows * len(nodes.trees)) <= MOST_SCALAR_WALKS:
        return 0.0
    seconds = n_walks * nodes.usual_depth * _SECONDS_PER_STEP + nodes.max_depth * _SECONDS_PER_LEVEL
    return seconds * (1 + _SEARCHING * (is_sparse + nodes.has_lists))


class HostWalker:
    def __init__(self, nodes: Nodes, runtime: Runtime) -> None:
        self._nodes, self._runtime = nodes, runtime
        self._tests: dict[np.dtype, SplitArrays] = {}

    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        nodes, cells, n_rows = self._nodes, host_cells(matrix), matrix.shape[0]
        if (tests := self._tests.get(matrix.dtype)) is None:
            tests = self._tests[matrix.dtype] = SplitArrays.of(nodes.trees, matrix.dtype)
        size = max(min(WALKS_AT_ONCE, SUMMANDS_AT_ONCE // max(sums_per_row, 1)) // len(nodes.trees), 1)
        chunks = [
            HostChunk(slice(row, min(row + size, n_rows)), nodes, tests, cells)
            for row in range(0, n_rows, size)
        ]
        return self._runtime.map(work, chunks)


@dataclass
class HostChunk:
    rows: slice
    nodes: Nodes
    tests: SplitArrays
    cells: Cells  # of the whole table

    def ends(self) -> np.ndarray:
        roots, n_rows = self.nodes.roots, self.rows.stop - self.rows.start
        rows = np.arange(len(roots) * n_rows) % n_rows
        return self.walk(rows, roots.repeat(n_rows)).reshape(len(roots), n_rows)

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if len(rows) <= MOST_SCALAR_WALKS:
            places = np.array(list(map(self._walk_one, rows.tolist(), starts.tolist())), np.intp)
        else:
            places = self._walk_together(rows + self.rows.start, starts.astype(np.intp))
        return np.asarray(ends_of(NUMPY, places))

    def sums(self) -> np.ndarray:
        ends = self.ends()
        summands = self.nodes.summands.take(ends, axis=0, mode="clip")
        summands[ends < 0] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            return summands.cumsum(axis=0)[-1] + 0.0  # `sum` would choose its own order

    def _walk_one(self, row: Array, place: Array) -> Array:
        """The row and its place are Python's own ints."""
        read = self.cells.reader(SCALARS, row + self.rows.start)
        while place < STOPPED:
            place = step(SCALARS, self.tests, read, place)
        return place

    def _walk_together(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Whenever half of the rows have stopped, the others go on alone."""
        read = self.cells.reader(NUMPY, rows)
        while 2 * np.count_nonzero(is_walking := places < STOPPED) > len(rows):
            places = np.asarray(step(NUMPY, self.tests, read, places))
        if len(rest := np.flatnonzero(is_walking)):
            places[rest] = self._walk_together(rows[rest], places[rest])
        return places

"""What prediction asks of a back end, and the "numpy" back end.

To *walk* a sample is to take it down a tree until it stops. Its *end* is the node where it stopped, or
~node if a missing value sends it down every branch there. The router takes over from such a node.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from jaxtree._data import Matrix, flat_matrix
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.namespace import NUMPY, SCALARS
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import STOPPED, SplitArrays, Tree, ends_of, step

_MIN_SUMMAND = 2.0**-969  # sums of values no smaller are never subnormal

WALKS_AT_ONCE = 2**15  # their temporaries stay in the cache
SUMMANDS_AT_ONCE = 2**20
MAX_SCALAR_WALKS = 8  # so few are faster one by one
_STEPS_PER_SEARCH = 4  # of a list of categories, or of a sparse row

Result = TypeVar("Result")


class Nodes:
    """The nodes of a tree or a forest, concatenated and numbered as one array."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = trees = list(trees)
        self.roots = np.cumsum([0, *(tree.n_nodes for tree in trees[:-1])])
        self.n_nodes = sum(tree.n_nodes for tree in trees)
        if self.n_nodes >= STOPPED:
            raise ValueError(
                f"The trees have {self.n_nodes:,} nodes, and prediction takes fewer than {STOPPED:,}. "
                "Lower n_estimators or max_depth."
            )
        self.width = trees[0].value.shape[1]
        self.max_depth = max(tree.max_depth for tree in trees)
        self.n_features_needed = 1 + max(int(tree.feature.max()) for tree in trees)
        self.has_categories = any(len(tree.listed_category) for tree in trees)
        n_steps = sum(float(tree.n_samples @ ~tree.is_leaf) for tree in trees)
        n_rows = sum(float(tree.n_samples[0]) for tree in trees)
        self.mean_depth = min(math.ceil(n_steps / max(n_rows, 1)), self.max_depth)

    def joined(self, name: str) -> np.ndarray:
        """Return one of the trees' arrays, concatenated."""
        arrays = [getattr(tree, name) for tree in self.trees]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    @cached_property
    def first_child(self) -> np.ndarray:
        return np.concatenate([t.first_child + root for t, root in zip(self.trees, self.roots, strict=True)])

    @cached_property
    def n_children(self) -> np.ndarray:
        return self.joined("n_children")

    @cached_property
    def share(self) -> np.ndarray:
        return self.joined("share")

    @cached_property
    def value(self) -> np.ndarray:
        return self.joined("value")

    @cached_property
    def summands(self) -> np.ndarray:
        """The node values as the back ends add them over trees.

        Values so small that one device would flush their sums to zero, and another would not, are NaN here.
        A NaN hands the row to the router, which adds on the host.
        """
        is_tiny = ((abs(self.value) < _MIN_SUMMAND) & (self.value != 0)).any(axis=1)
        return np.where(is_tiny[:, None], np.nan, self.value) if is_tiny.any() else self.value


class Chunk(Protocol):
    """Consecutive rows of a table, ready to be walked."""

    rows: slice

    def ends(self) -> Iterable[np.ndarray]:
        """Return, for each tree, the end of each row."""

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Return the ends of any number of samples: rows of the chunk, each with its own start node."""

    def sums(self) -> np.ndarray:
        """Return [row, value]: the summands of each row's ends, or NaN if it is fractional in any tree.

        They are added in the order of the trees, from zero, so that every back end gives the same bits.
        """


class Walker(Protocol):
    """A back end for prediction."""

    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        """Split the table into chunks and apply `work` to them in parallel, loading a few at a time."""


class HostWalker:
    """The "numpy" back end. It compiles nothing, so it is the fastest for small batches."""

    def __init__(self, nodes: Nodes, runtime: Runtime) -> None:
        self._nodes, self._runtime = nodes, runtime
        self._splits: dict[np.dtype, SplitArrays] = {}

    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        nodes, table, n_rows = self._nodes, HostTable(matrix), matrix.shape[0]
        if (splits := self._splits.get(matrix.dtype)) is None:
            splits = self._splits[matrix.dtype] = SplitArrays.from_trees(nodes.trees, matrix.dtype)
        size = max(min(WALKS_AT_ONCE, SUMMANDS_AT_ONCE // max(sums_per_row, 1)) // len(nodes.trees), 1)
        chunks = [
            HostChunk(slice(row, min(row + size, n_rows)), nodes, splits, table)
            for row in range(0, n_rows, size)
        ]
        return self._runtime.map(work, chunks)


@dataclass
class HostChunk:
    """A `Chunk` for NumPy."""

    rows: slice
    nodes: Nodes
    splits: SplitArrays
    table: HostTable

    def ends(self) -> np.ndarray:
        roots, n_rows = self.nodes.roots, self.rows.stop - self.rows.start
        rows = np.arange(len(roots) * n_rows) % n_rows
        return self.walk(rows, roots.repeat(n_rows)).reshape(len(roots), n_rows)

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if len(rows) <= MAX_SCALAR_WALKS:
            positions = np.array(list(map(self._walk_one, rows.tolist(), starts.tolist())), np.intp)
        else:
            positions = self.table.walk(self.splits, rows + self.rows.start, starts.astype(np.intp))
        return np.asarray(ends_of(NUMPY, positions))

    def sums(self) -> np.ndarray:
        ends = self.ends()
        summands = self.nodes.summands.take(ends, axis=0, mode="clip")
        summands[ends < 0] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            return summands.cumsum(axis=0)[-1] + 0.0  # `sum` would choose its own order

    def _walk_one(self, row: Array, position: Array) -> Array:
        """Walk one sample, whose row and position are Python ints."""
        read = self.table.cells.reader(SCALARS, row + self.rows.start)
        while position < STOPPED:
            position = step(SCALARS, self.splits, read, position)
        return position


class HostTable:
    """An encoded table, dense or sparse, whose rows NumPy sends down trees."""

    def __init__(self, matrix: Matrix) -> None:
        self.cells, self.n_rows, self.dtype = flat_matrix(matrix), matrix.shape[0], matrix.dtype

    def read(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the value of one feature for each row."""
        return np.asarray(self.cells.reader(NUMPY, rows)(features))

    def step(self, splits: SplitArrays, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the positions of the rows after one split."""
        return np.asarray(step(NUMPY, splits, self.cells.reader(NUMPY, rows), positions))

    def walk(self, splits: SplitArrays, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the positions where the rows stop. Once half have stopped, the rest go on alone."""
        read = self.cells.reader(NUMPY, rows)
        while 2 * np.count_nonzero(is_walking := positions < STOPPED) > len(rows):
            positions = np.asarray(step(NUMPY, splits, read, positions))
        if len(rest := np.flatnonzero(is_walking)):
            positions[rest] = self.walk(splits, rows[rest], positions[rest])
        return positions


def count_steps(nodes: Nodes, n_rows: int, is_sparse: bool) -> float:
    """Return the size of a prediction: samples × levels × trees."""
    if (n_walks := n_rows * len(nodes.trees)) <= MAX_SCALAR_WALKS:
        return 0.0
    return n_walks * nodes.mean_depth * (1 + _STEPS_PER_SEARCH * (is_sparse + nodes.has_categories))

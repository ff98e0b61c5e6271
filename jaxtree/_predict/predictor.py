"""Batch prediction for a tree or a forest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock
from typing import Any, TypeVar

import jax
import numpy as np
from scipy import sparse

from jaxtree._predict import fragments
from jaxtree._predict.chunks import Chunk, Link, all_rows, cut
from jaxtree._predict.kernels import STEPS_BETWEEN_CHECKS, Dense, Sparse, find_ends, sum_values
from jaxtree._predict.tables import Nodes, Tables, padded, room_for
from jaxtree._runtime import Runtime, is_local
from jaxtree._tree.arrays import Tree, first_largest

Result = TypeVar("Result")

LEAST_WALKS_TO_SHARE = 4096  # rows × trees; fewer are not worth waking another worker for
MOST_FRAGMENTS_A_CALL = fragments.BATCH  # a larger call would only carry padding


class Predictor:
    """Sends encoded tables through trees. It keeps the trees on the devices, and threads can share it."""

    def __init__(self, trees: Sequence[Tree], runtime: Runtime) -> None:
        self._nodes = Nodes(trees)
        self._n_trees, self._width = len(trees), trees[0].value.shape[1]
        local = list(filter(is_local, runtime.devices))
        self._links = [Link.to(device) for device in local]
        self._runtime = replace(runtime, place=tuple(local), n_threads=max(runtime.n_threads, len(local)))
        self._placed: dict[tuple[Any, Any], Any] = {}
        self._lock = Lock()

    def values(self, matrix: Any) -> np.ndarray:
        """Float64 [row, class or 1]: class shares or means, averaged over the trees."""
        values = np.empty((matrix.shape[0], self._width))
        if self._n_trees == 1:
            return self._look_up(matrix, self._nodes.value, lambda sums: sums, values)
        return self._average(matrix, lambda means: means, values)

    def classes(self, matrix: Any, labels: np.ndarray) -> np.ndarray:
        """The label of each row's largest class share."""
        classes = np.empty(matrix.shape[0], labels.dtype)

        def largest(shares: np.ndarray) -> np.ndarray:
            return labels[first_largest(shares)]

        if self._n_trees > 1:
            return self._average(matrix, largest, classes)
        if len(classes) < self._nodes.n_nodes:  # labelling every node would cost more than labelling the rows
            indices = np.empty(len(classes), np.intp)
            return labels[self._look_up(matrix, self._node_classes, first_largest, indices)]
        return self._look_up(matrix, labels[self._node_classes], largest, classes)

    def apply(self, matrix: Any) -> np.ndarray:
        """[row, tree]: the node where the largest part of the row ends."""
        nodes = np.empty((matrix.shape[0], self._n_trees), np.intp)

        def work(chunk: Chunk, table: Dense | Sparse) -> None:
            for tree, root in enumerate(self._nodes.roots):
                ends = self._ends(chunk, table, root)
                column = np.subtract(ends, root, out=nodes[chunk.rows, tree])
                if len(divided := np.flatnonzero(ends < 0)):
                    walk = partial(self._walk, chunk, table)
                    column[divided] = fragments.heaviest_ends(self._nodes, walk, divided, tree) - root

        self._for_chunks(matrix, work)
        return nodes

    def visits(self, matrix: Any, tree: int = 0) -> sparse.csr_matrix:
        """Float64 [row, node]: the fraction of the row that reaches each node of one tree."""
        n_nodes = self._nodes.trees[tree].n_nodes

        def work(chunk: Chunk, table: Dense | Sparse) -> tuple[int, sparse.csr_matrix]:
            walk = partial(self._walk, chunk, table)
            row, node, fraction = fragments.visited(self._nodes, walk, chunk.n_rows, tree)
            return chunk.rows.start, sparse.csr_matrix((fraction, (row, node)), (chunk.n_rows, n_nodes))

        blocks = dict(self._for_chunks(matrix, work))
        return sparse.vstack([sparse.csr_matrix((0, n_nodes)), *map(blocks.get, sorted(blocks))], "csr")

    @cached_property
    def _node_classes(self) -> np.ndarray:
        return first_largest(self._nodes.value)

    def _look_up(
        self, matrix: Any, answers: np.ndarray, answer: Callable[[np.ndarray], np.ndarray], out: np.ndarray
    ) -> np.ndarray:
        """For one tree: the answer of the node where a row ends, or that of its sum if it divides."""

        def work(chunk: Chunk, table: Dense | Sparse) -> None:
            ends = self._ends(chunk, table, 0)
            part = answers.take(ends, axis=0, out=out[chunk.rows], mode="clip")
            if ends.min() < 0:
                divided, size = np.flatnonzero(ends < 0), fragments.batch_for(self._width)
                walk = partial(self._walk, chunk, table)
                for rows in np.split(divided, range(size, len(divided), size)):
                    part[rows] = answer(fragments.weighted_sums(self._nodes, walk, rows))

        self._for_chunks(matrix, work)
        return out

    def _average(
        self, matrix: Any, answer: Callable[[np.ndarray], np.ndarray], out: np.ndarray
    ) -> np.ndarray:
        """For a forest: the answer to each row's mean over the trees."""

        def work(chunk: Chunk, table: Dense | Sparse) -> None:
            link, nodes = chunk.link, self._nodes
            sums = link.call(
                sum_values,
                self._tables(link, table),
                table,
                *self._on_device(link, "values", self._roots_and_values),
                link.numbers(chunk.n_rows, self._n_trees, nodes.usual_depth, nodes.max_depth),
                n_rows=chunk.capacity.entries,
                tile=chunk.capacity.tile,
            )
            means = sums[: chunk.n_rows] / self._n_trees
            if len(divided := np.flatnonzero(np.isnan(means[:, 0]))):
                walk = partial(self._walk, chunk, table)
                means[divided] = fragments.weighted_sums(nodes, walk, divided) / self._n_trees
            out[chunk.rows] = answer(means)

        self._for_chunks(matrix, work, sums_per_row=self._width)
        return out

    def _for_chunks(
        self, matrix: Any, work: Callable[[Chunk, Dense | Sparse], Result], sums_per_row: int = 0
    ) -> list[Result]:
        # The kernels check no bounds, so a narrower table would be misread in silence.
        if matrix.shape[1] < (needed := self._nodes.n_columns_needed):
            raise ValueError(f"X has {matrix.shape[1]} columns, but the trees test column {needed - 1}.")
        least_rows = max(LEAST_WALKS_TO_SHARE // self._n_trees, 128)
        rows_each = max(-(-matrix.shape[0] // self._runtime.n_threads), least_rows)
        chunks = cut(matrix, self._links, rows_each, sums_per_row)
        return self._runtime.map(lambda chunk: work(chunk, chunk.load()), chunks)

    def _ends(self, chunk: Chunk, table: Dense | Sparse, root: int) -> np.ndarray:
        """Send all of a chunk's rows from a root."""
        entries = all_rows(chunk.link, chunk.capacity.entries)
        return self._find_ends(chunk, table, entries, chunk.n_rows, root, self._nodes.usual_depth)

    def _walk(self, chunk: Chunk, table: Dense | Sparse, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Send any number of fragments, each from its own start."""
        size, ends = min(chunk.capacity.entries, MOST_FRAGMENTS_A_CALL), np.empty(len(rows), np.int32)
        for first in range(0, len(rows), size):
            part, count = slice(first, first + size), min(size, len(rows) - first)
            entries = chunk.link.entries(rows[part], starts[part], size)
            ends[part] = self._find_ends(chunk, table, entries, count, 0, STEPS_BETWEEN_CHECKS)
        return ends

    def _find_ends(
        self, chunk: Chunk, table: Dense | Sparse, entries: tuple[Any, ...], count: int, root: int, steps: int
    ) -> np.ndarray:
        task = chunk.link.numbers(count, root, steps, self._nodes.max_depth)
        tables, tile = self._tables(chunk.link, table), min(chunk.capacity.tile, len(entries[0]))
        return chunk.link.call(find_ends, tables, table, *entries, task, tile=tile)[:count]

    def _tables(self, link: Link, table: Dense | Sparse) -> Tables:
        def build() -> Tables:
            tables = self._nodes.tables(table.cells.dtype)
            return jax.tree.map(lambda array: padded(array, room_for(len(array))), tables)

        return self._on_device(link, table.cells.dtype.char, build)

    def _roots_and_values(self) -> tuple[np.ndarray, np.ndarray]:
        roots, values = self._nodes.roots.astype(np.uint32), self._nodes.value
        return padded(roots, room_for(len(roots))), padded(values, room_for(values.size) // self._width)

    def _on_device(self, link: Link, name: str, build: Callable[[], Any]) -> Any:
        with self._lock:
            if (key := (link.device, name)) not in self._placed:
                self._placed[key] = jax.device_put(build(), link.device)
            return self._placed[key]

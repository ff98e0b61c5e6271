"""Batch prediction for a tree or a forest, on any back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from jaxtree._data import Matrix
from jaxtree._predict import router
from jaxtree._predict.walker import Chunk, HostWalker, Nodes, Result, Walker, count_steps
from jaxtree._runtime.arrays import first_largest, is_jax_array
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import Tree

Transform = Callable[[np.ndarray], np.ndarray]  # from probabilities or means to the caller's result


class Predictor:
    """Predicts from encoded tables. It keeps the trees on the devices, and threads can share it.

    `choose` maps class probabilities to the indices of the classes to predict.
    """

    def __init__(self, trees: Sequence[Tree], runtime: Runtime, choose: Transform = first_largest) -> None:
        self._nodes, self._n_trees, self._runtime, self._choose = Nodes(trees), len(trees), runtime, choose
        self._walkers: dict[Runtime, Walker] = {}

    def values(self, matrix: Matrix) -> np.ndarray:
        """Return float64 [row, value]: class probabilities or means, averaged over the trees."""
        values = np.empty((matrix.shape[0], self._nodes.width))
        if self._n_trees == 1:
            return self._look_up(matrix, self._nodes.value, lambda sums: sums, values)
        return self._average(matrix, lambda means: means, values)

    def classes(self, matrix: Matrix, labels: np.ndarray) -> np.ndarray:
        """Return the label of each row's predicted class."""
        classes = np.empty(matrix.shape[0], labels.dtype)

        def label_of(probabilities: np.ndarray) -> np.ndarray:
            return labels[self._choose(probabilities)]

        if self._n_trees > 1:
            return self._average(matrix, label_of, classes)
        if len(classes) < self._nodes.n_nodes:  # labelling every node would cost more than labelling the rows
            indices = np.empty(len(classes), np.intp)
            return labels[self._look_up(matrix, self._node_classes, self._choose, indices)]
        return self._look_up(matrix, labels[self._node_classes], label_of, classes)

    def apply(self, matrix: Matrix) -> np.ndarray:
        """Return [row, tree]: the node where the largest fraction of each row ends."""
        nodes = np.empty((matrix.shape[0], self._n_trees), np.intp)

        def work(chunk: Chunk) -> None:
            for tree, (root, ends) in enumerate(zip(self._nodes.roots, chunk.ends(), strict=True)):
                column = np.subtract(ends, root, out=nodes[chunk.rows, tree])
                if len(fractional := np.flatnonzero(ends < 0)):
                    column[fractional] = (
                        router.heaviest_ends(self._nodes, chunk.walk, fractional, tree) - root
                    )

        self._for_chunks(matrix, work)
        return nodes

    def visits(self, matrix: Matrix, tree: int = 0) -> sparse.csr_matrix:
        """Return float64 [row, node]: the fraction of each row that reaches each node of one tree."""
        n_nodes = self._nodes.trees[tree].n_nodes

        def work(chunk: Chunk) -> tuple[int, sparse.csr_matrix]:
            n_rows = chunk.rows.stop - chunk.rows.start
            row, node, fraction = router.visited(self._nodes, chunk.walk, n_rows, tree)
            return chunk.rows.start, sparse.csr_matrix((fraction, (row, node)), (n_rows, n_nodes))

        blocks = dict(self._for_chunks(matrix, work))
        return sparse.vstack([sparse.csr_matrix((0, n_nodes)), *map(blocks.get, sorted(blocks))], "csr")

    def leaves(self, matrix: Matrix) -> sparse.csr_array:
        """Return float64 [row, node of any tree]: the fraction of each row that ends in each leaf."""

        def work(chunk: Chunk) -> tuple[int, sparse.csr_array]:
            n_rows = chunk.rows.stop - chunk.rows.start
            row, node, fraction = router.in_leaves(self._nodes, chunk.walk, n_rows)
            return chunk.rows.start, sparse.csr_array((fraction, (row, node)), (n_rows, self._nodes.n_nodes))

        blocks = dict(self._for_chunks(matrix, work))
        return sparse.vstack([blocks[first] for first in sorted(blocks)], "csr")

    @cached_property
    def _node_classes(self) -> np.ndarray:
        return self._choose(self._nodes.value)

    def _look_up(
        self, matrix: Matrix, node_results: np.ndarray, transform: Transform, out: np.ndarray
    ) -> np.ndarray:
        """Predict with one tree: look up each row's node, or transform its sum if it is fractional."""

        def work(chunk: Chunk) -> None:
            (ends,) = chunk.ends()
            part = node_results.take(ends, axis=0, out=out[chunk.rows], mode="clip")
            if ends.min() < 0:
                fractional, size = np.flatnonzero(ends < 0), router.batch_size_for(self._nodes.width)
                for rows in np.split(fractional, range(size, len(fractional), size)):
                    part[rows] = transform(router.weighted_sums(self._nodes, chunk.walk, rows))

        self._for_chunks(matrix, work)
        return out

    def _average(self, matrix: Matrix, transform: Transform, out: np.ndarray) -> np.ndarray:
        """Predict with a forest: transform each row's mean over the trees."""

        def work(chunk: Chunk) -> None:
            means = chunk.sums() / self._n_trees
            if len(fractional := np.flatnonzero(np.isnan(means[:, 0]))):
                means[fractional] = router.weighted_sums(self._nodes, chunk.walk, fractional) / self._n_trees
            out[chunk.rows] = transform(means)

        self._for_chunks(matrix, work, sums_per_row=self._nodes.width)
        return out

    def _for_chunks(
        self, matrix: Matrix, work: Callable[[Chunk], Result], sums_per_row: int = 0
    ) -> list[Result]:
        # The walks check no bounds, so a narrower table would be misread in silence.
        if matrix.shape[1] < (needed := self._nodes.n_features_needed):
            raise ValueError(f"X has {matrix.shape[1]} columns, but the trees split on column {needed - 1}.")
        if is_jax_array(matrix) and not matrix.is_fully_addressable:  # type: ignore[union-attr]
            raise ValueError("X is spread over several processes. Pass each process only its own rows.")
        return self._walker_for(matrix).map(work, matrix, sums_per_row)

    def _walker_for(self, matrix: Matrix) -> Walker:
        nodes, is_sparse = self._nodes, sparse.issparse(matrix)
        kernels_needed = matrix.dtype.char, is_sparse, nodes.has_categories, self._n_trees > 1
        runtime = self._runtime.select_backend(
            "predict", count_steps(nodes, matrix.shape[0], is_sparse), kernels_needed
        )
        return self._walkers.get(runtime) or self._walkers.setdefault(runtime, _make_walker(nodes, runtime))


def _make_walker(nodes: Nodes, runtime: Runtime) -> Walker:
    if runtime.backend == "numpy":
        return HostWalker(nodes, runtime)
    from jaxtree._predict.arrays import ArrayChunk
    from jaxtree._predict.compiled import CompiledWalker
    from jaxtree._predict.loops import LoopChunk

    return CompiledWalker(nodes, runtime, LoopChunk if runtime.backend == "loops" else ArrayChunk)

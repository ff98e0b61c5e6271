"""Shapley values of a whole table: each chunk of rows through each bundle of paths, on any back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from jaxtree._data import Matrix
from jaxtree._explain.paths import Bundle, Paths
from jaxtree._explain.shapley import all_paths_slot, credit_slots, quadrature, taken_parts
from jaxtree._runtime.arrays import Array, on_host, round_up
from jaxtree._runtime.namespace import NUMPY
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import stop_if_dismissed
from jaxtree._tree import SplitArrays, Tree

# From the rows [column, row] of a bundle's own columns to their Shapley values [column, value, row].
Explainer = Callable[[np.ndarray], np.ndarray]

_SECONDS_PER_PAIR = 250e-9  # of a row and a path, on NumPy
_SPARE_PATHS = 16  # so that a bundle's edges, with those up to the root, seldom pass twice its capacity


def shap_values(trees: Sequence[Tree], matrix: Matrix, runtime: Runtime) -> np.ndarray:
    """Float64 [row, column, value]."""
    matrix = matrix if isinstance(matrix, sparse.csr_array | sparse.csr_matrix) else on_host(matrix)
    paths, tests = Paths(trees), SplitArrays.of(trees, matrix.dtype)
    n_rows, width = matrix.shape[0], trees[0].value.shape[1]
    kernels_needed = "shap", matrix.dtype.char, tests.lists is None, width
    runtime = runtime.select_backend("predict", n_rows * len(paths.ends) * _SECONDS_PER_PAIR, kernels_needed)
    runtime = runtime.each_device()[0]
    n_paths, size = _shape_of_work(runtime, n_rows, width)
    values = np.zeros((*matrix.shape, width))

    def explain_chunk(first: int) -> None:
        rows = matrix[first : first + size]
        table = np.ascontiguousarray((rows if isinstance(rows, np.ndarray) else rows.toarray()).T)
        sums = np.zeros((len(table), width, table.shape[1]))
        for columns, explain in explainers:
            stop_if_dismissed()
            sums[columns] += explain(table[columns])
        values[first : first + size] = sums.transpose(2, 0, 1)

    with runtime.scope():
        explainer: Callable[[Bundle], Explainer] = partial(_on_numpy, tests)
        if runtime.backend != "numpy":
            from jaxtree._explain.kernels import CompiledExplainers

            explainer = CompiledExplainers(tests, runtime, n_paths, size).of
        explainers = [
            (columns, explainer(bundle)) for columns, bundle in paths.bundles(n_paths - _SPARE_PATHS)
        ]
        runtime.map(explain_chunk, range(0, n_rows, size))
    return values


def _shape_of_work(runtime: Runtime, n_rows: int, width: int) -> tuple[int, int]:
    """How many paths and rows to take at a time."""
    if runtime.backend == "numpy":
        return (256, 64) if n_rows > 8 else (4096, 8)
    if runtime.on_cpu and width <= 16:
        return 256, 256
    return 256 if runtime.on_cpu else 4096, max(4096 // round_up(width), 32)


def _on_numpy(tests: SplitArrays, bundle: Bundle) -> Explainer:
    n_paths, width = bundle.value.shape
    rule, n_sums = quadrature((len(bundle.cover) + 1) // 2), (int(bundle.column.max()) + 1) * width
    # For each slot, the matrix that takes its paths' weights to their columns and values.
    targets = bundle.column[bundle.last_edge][..., None] * width + np.arange(width)
    bounds = np.arange(n_paths + 1) * width
    spread = [
        sparse.csc_array((bundle.value.ravel(), at.ravel(), bounds), (n_sums, n_paths)) for at in targets
    ]

    def credit(index: Array, weights: Array, sums: np.ndarray) -> np.ndarray:
        return sums + spread[index] @ weights

    def explain(table: np.ndarray) -> np.ndarray:
        slot = all_paths_slot(NUMPY, bundle, taken_parts(NUMPY, tests, bundle, table))
        sums = credit_slots(NUMPY, slot, len(spread), rule, credit, np.zeros((n_sums, table.shape[1])))
        return sums.reshape(len(table), width, -1)

    return explain

"""SHAP values of a table: each chunk of samples against each batch of paths, on any back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from jaxtree._data import Matrix, find_columns, read_table
from jaxtree._explain.shap_paths import (
    PathBatch,
    Paths,
    accumulate_shap,
    edge_fractions,
    elements_of_all_paths,
    quadrature,
)
from jaxtree._runtime.arrays import Array, on_host, round_up
from jaxtree._runtime.namespace import NUMPY
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import stop_if_dismissed
from jaxtree._tree import FittedModel, SplitArrays, Tree

# From samples [feature, sample], of a batch's features, to their SHAP values [feature, value, sample].
Explainer = Callable[[np.ndarray], np.ndarray]

_STEPS_PER_PAIR = 25  # a sample and a path cost as much as that many steps of a prediction
_SPARE_PATHS = 16  # so that a batch's edges, with those up to the root, seldom exceed twice its capacity


def shap_values(model: FittedModel, X: object, runtime: Runtime) -> np.ndarray | list[np.ndarray]:
    """Return the SHAP values of the samples, in the shape that the estimators document."""
    table = read_table(X)
    values = tree_shap(model.trees, model.schema.encode_table(table, runtime, "X", model.estimator), runtime)
    labels = [column.name for column in model.schema.columns]
    if positions := find_columns(labels, table.names, "X", model.estimator):
        # The array has no labels, so plots take its columns to be X's.
        in_training_order, values = values, np.zeros((len(values), table.n_columns, values.shape[2]))
        values[:, positions] = in_training_order
    return _by_output(model, values)


def expected_value(model: FittedModel) -> float | np.ndarray | list[np.ndarray]:
    """Return the base value, which the SHAP values are added to."""
    value = _by_output(model, base_value(model.trees))
    return value if isinstance(value, list) or value.ndim else float(value)


def _by_output(model: FittedModel, values: np.ndarray) -> np.ndarray | list[np.ndarray]:
    """Drop the last axis for a single regression output, and split it for several classification outputs."""
    is_single = model.trees[0].n_outputs == 1
    if model.outputs.classes is None:
        return values[..., 0] if is_single else values
    return values if is_single else model.outputs.split(values)


def base_value(trees: Sequence[Tree]) -> np.ndarray:
    """Return the weighted mean of the leaves' values. Under constraints it is not the root's value."""
    means = [np.average(t.value[t.is_leaf], axis=0, weights=t.weight[t.is_leaf] / t.weight[0]) for t in trees]
    return np.mean(means, axis=0)


def tree_shap(trees: Sequence[Tree], matrix: Matrix, runtime: Runtime) -> np.ndarray:
    """Return the SHAP values of an encoded table, as float64 [sample, feature, value]."""
    matrix = matrix if isinstance(matrix, sparse.csr_array | sparse.csr_matrix) else on_host(matrix)
    paths, splits = Paths(trees), SplitArrays.from_trees(trees, matrix.dtype)
    n_samples, width = matrix.shape[0], trees[0].value.shape[1]
    kernels_needed = "shap", matrix.dtype.char, splits.lists is None, width
    runtime = runtime.select_backend("predict", n_samples * len(paths.ends) * _STEPS_PER_PAIR, kernels_needed)
    runtime = runtime.each_device()[0]
    n_paths, size = _batch_sizes(runtime, n_samples, width)
    values = np.zeros((*matrix.shape, width))

    def explain_chunk(first: int) -> None:
        chunk = matrix[first : first + size]
        table = np.ascontiguousarray((chunk if isinstance(chunk, np.ndarray) else chunk.toarray()).T)
        sums = np.zeros((len(table), width, table.shape[1]))
        for features, explain in explainers:
            stop_if_dismissed()
            sums[features] += explain(table[features])
        values[first : first + size] = sums.transpose(2, 0, 1)

    with runtime.scope():
        explainer: Callable[[PathBatch], Explainer] = partial(_numpy_explainer, splits)
        if runtime.backend != "numpy":
            from jaxtree._explain.shap_kernels import CompiledExplainers

            explainer = CompiledExplainers(splits, runtime, n_paths, size).for_batch
        explainers = [
            (features, explainer(batch)) for features, batch in paths.batches(n_paths - _SPARE_PATHS)
        ]
        runtime.map(explain_chunk, range(0, n_samples, size))
    return values


def _batch_sizes(runtime: Runtime, n_samples: int, width: int) -> tuple[int, int]:
    """Return how many paths and how many samples to take at a time."""
    if runtime.backend == "numpy":
        return (256, 64) if n_samples > 8 else (4096, 8)
    if runtime.on_cpu and width <= 16:
        return 256, 256
    return 256 if runtime.on_cpu else 4096, max(4096 // round_up(width), 32)


def _numpy_explainer(splits: SplitArrays, batch: PathBatch) -> Explainer:
    """Return the function that computes one batch's SHAP values with NumPy."""
    n_paths, width = batch.value.shape
    rule, n_sums = quadrature((len(batch.cover) + 1) // 2), (int(batch.feature.max()) + 1) * width
    # For each element, the matrix that adds its paths' weights to their features and values.
    targets = batch.feature[batch.last_edge][..., None] * width + np.arange(width)
    bounds = np.arange(n_paths + 1) * width
    scatter = [
        sparse.csc_array((batch.value.ravel(), at.ravel(), bounds), (n_sums, n_paths)) for at in targets
    ]

    def accumulate(index: Array, weights: Array, sums: np.ndarray) -> np.ndarray:
        return sums + scatter[index] @ weights

    def explain(table: np.ndarray) -> np.ndarray:
        element = elements_of_all_paths(NUMPY, batch, edge_fractions(NUMPY, splits, batch, table))
        sums = accumulate_shap(
            NUMPY, element, len(scatter), rule, accumulate, np.zeros((n_sums, table.shape[1]))
        )
        return sums.reshape(len(table), width, -1)

    return explain

"""The TreeSHAP kernels, which compute the SHAP values [feature, value, sample] of one batch of paths."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._explain.shap_paths import (
    PathBatch,
    accumulate_shap,
    edge_fractions,
    elements_of_all_paths,
    quadrature,
)
from jaxtree._predict.compiled import for_kernels, room_for
from jaxtree._runtime.arrays import Array, on_host, round_up
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.xla import at, native, put, take
from jaxtree._tree import SplitArrays

_MIN_POINTS = 5  # enough for depth 10. Each other number is one more kernel


class CompiledExplainers:
    """Runs the kernels. It copies the splits to the device once, and pads each batch to a fixed shape."""

    def __init__(self, splits: SplitArrays, runtime: Runtime, n_paths: int, n_samples: int) -> None:
        self._to_device = partial(jax.device_put, device=runtime.device)
        self._splits = self._to_device(for_kernels(splits, room_for))
        self._n_paths, self._n_samples = n_paths, n_samples
        self._kernel = shap_by_loops if runtime.backend == "loops" else shap_by_arrays

    def for_batch(self, batch: PathBatch) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from samples [feature, sample] to the batch's SHAP values."""
        n_points = (len(batch.cover) + 1) // 2
        n_points = _MIN_POINTS if n_points <= _MIN_POINTS else round_up(n_points, 8)
        placed = self._to_device((batch.padded(self._n_paths), quadrature(n_points)))

        def explain(table: np.ndarray) -> np.ndarray:
            n_features, n_samples = table.shape
            padded = np.zeros((round_up(n_features, 32), self._n_samples), table.dtype)
            padded[:n_features, :n_samples] = table
            return on_host(self._kernel(self._splits, *placed, padded))[:n_features, :, :n_samples]

        return explain


@kernel()
def shap_by_arrays(splits: SplitArrays, batch: PathBatch, rule: Array, table: Array) -> Array:
    """Compute the SHAP values of all paths at once, which suits a GPU."""

    def accumulate(index: Array, weights: Array, sums: jax.Array) -> jax.Array:
        features = take(batch.feature, batch.last_edge[index])
        # A product, since a GPU would add the floats of a scatter in any order.
        is_own = features == jnp.arange(len(sums))[:, None]
        return sums + jnp.einsum("fp,pv,ps->fvs", is_own.astype(sums.dtype), batch.value, weights)

    element = elements_of_all_paths(JAX, batch, edge_fractions(JAX, splits, batch, table))
    return accumulate_shap(JAX, element, batch.n_elements.max(), rule, accumulate, _zeros(batch, table))


@kernel()
def shap_by_loops(splits: SplitArrays, batch: PathBatch, rule: Array, table: Array) -> Array:
    """Compute the SHAP values one path at a time, which keeps a CPU's work in its L1 cache."""

    def add_path(path: Array, sums: Array) -> Array:
        def element(index: Array) -> tuple[Array, Array]:
            return at(taken, at(at(batch.last_edge, index), path)), at(at(batch.cover, index), path)

        def accumulate(index: Array, weights: Array, sums: Array) -> Array:
            feature = at(batch.feature, at(at(batch.last_edge, index), path))
            return put(sums, at(sums, feature) + at(batch.value, path)[:, None] * weights, feature)

        return accumulate_shap(JAX, element, at(batch.n_elements, path), rule, accumulate, sums)

    taken = native(edge_fractions)(JAX, splits, batch, table)
    return native(lambda: lax.fori_loop(0, len(batch.value), add_path, _zeros(batch, table)))()


def _zeros(batch: PathBatch, table: Array) -> jax.Array:
    return jnp.zeros((len(table), batch.value.shape[1], table.shape[1]))

"""A bundle's Shapley values [column, value, row], compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._explain.paths import Bundle
from jaxtree._explain.shapley import all_paths_slot, credit_slots, quadrature, taken_parts
from jaxtree._predict.compiled import for_kernels, room_for
from jaxtree._runtime.arrays import Array, on_host, round_up
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.xla import IN_BOUNDS, at, native, put, take
from jaxtree._tree import SplitArrays

_FEWEST_POINTS = 5  # enough for depth 10. Each other number is one more kernel


class CompiledExplainers:
    """Places the trees on the device once, and gives each bundle's kernel call a few fixed shapes."""

    def __init__(self, tests: SplitArrays, runtime: Runtime, n_paths: int, n_rows: int) -> None:
        self._place = partial(jax.device_put, device=runtime.device)
        self._tests, self._n_paths, self._n_rows = self._place(for_kernels(tests, room_for)), n_paths, n_rows
        self._kernel = shap_by_loops if runtime.backend == "loops" else shap_by_arrays

    def of(self, bundle: Bundle) -> Callable[[np.ndarray], np.ndarray]:
        n_points = (len(bundle.cover) + 1) // 2
        n_points = _FEWEST_POINTS if n_points <= _FEWEST_POINTS else round_up(n_points, 8)
        placed = self._place((bundle.padded(self._n_paths), quadrature(n_points)))

        def explain(table: np.ndarray) -> np.ndarray:
            n_columns, n_rows = table.shape
            padded = np.zeros((round_up(n_columns, 32), self._n_rows), table.dtype)
            padded[:n_columns, :n_rows] = table
            return on_host(self._kernel(self._tests, *placed, padded))[:n_columns, :, :n_rows]

        return explain


@kernel()
def shap_by_arrays(tests: SplitArrays, bundle: Bundle, rule: Array, table: Array) -> Array:
    """All paths at once, as a GPU wants it."""

    def credit(index: Array, weights: Array, sums: jax.Array) -> jax.Array:
        columns = take(bundle.column, bundle.last_edge[index])
        return sums.at[columns].add(bundle.value[:, :, None] * weights[:, None], **IN_BOUNDS)

    slot = all_paths_slot(JAX, bundle, taken_parts(JAX, tests, bundle, table))
    return credit_slots(JAX, slot, bundle.n_slots.max(), rule, credit, _zeros(bundle, table))


@kernel()
def shap_by_loops(tests: SplitArrays, bundle: Bundle, rule: Array, table: Array) -> Array:
    """One path after another, which keeps a CPU's work in its first cache."""

    def add_path(path: Array, sums: Array) -> Array:
        def slot(index: Array) -> tuple[Array, Array]:
            return at(taken, at(at(bundle.last_edge, index), path)), at(at(bundle.cover, index), path)

        def credit(index: Array, weights: Array, sums: Array) -> Array:
            column = at(bundle.column, at(at(bundle.last_edge, index), path))
            return put(sums, at(sums, column) + at(bundle.value, path)[:, None] * weights, column)

        return credit_slots(JAX, slot, at(bundle.n_slots, path), rule, credit, sums)

    taken = native(taken_parts)(JAX, tests, bundle, table)
    return native(lambda: lax.fori_loop(0, len(bundle.value), add_path, _zeros(bundle, table)))()


def _zeros(bundle: Bundle, table: Array) -> jax.Array:
    return jnp.zeros((len(table), bundle.value.shape[1], table.shape[1]))

"""The "arrays" back end: all of a chunk's rows step down all the trees together, as a GPU wants it."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._data import Cells, Reader
from jaxtree._predict.chunks import Capacity
from jaxtree._predict.compiled import CompiledChunk
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.xla import take
from jaxtree._tree.walk import DIVIDED, NODE, STOPPED, SplitArrays, ends_of, step

STEPS_BETWEEN_CHECKS = 4  # at each check the host waits for the device
_TREES_PER_LAUNCH = 16


class ArrayChunk(CompiledChunk):
    capacities = tuple(Capacity(32 * 2**bits, 2**bits) for bits in (11, 14, 17, 20))
    on_host = False

    @staticmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        return 2 * max(n_trees, sums_per_row)

    def ends(self) -> np.ndarray:
        ends = self.link.call(ends_in_trees, self.tests, self.cells, self._roots(), self.capacity.entries)
        return ends[:, : self.n_rows]

    def walk_entries(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        return self.link.call(find_ends, self.tests, self.cells, rows, starts)

    def sums(self) -> np.ndarray:
        trees = self._roots(), self.walker.summands(self.link)
        return self.link.call(sum_values, self.tests, self.cells, *trees, self.capacity.entries)[
            : self.n_rows
        ]

    def _roots(self) -> Array:
        return self.walker.keep(self.link, "roots", lambda: self.nodes.roots.astype(np.uint32))


@kernel()
def find_ends(tests: SplitArrays, cells: Cells, rows: Array, starts: Array) -> Array:
    return ends_of(JAX, descend(tests, cells.reader(JAX, rows), starts))


@kernel("n_rows")
def ends_in_trees(tests: SplitArrays, cells: Cells, roots: Array, n_rows: int) -> Array:
    return ends_of(JAX, _places_in_trees(tests, cells, roots, n_rows))


@kernel("n_rows")
def sum_values(tests: SplitArrays, cells: Cells, roots: Array, summands: Array, n_rows: int) -> Array:
    def add_tree(sums: Array, places: Array) -> tuple[Array, None]:
        return sums + jnp.where((places >= DIVIDED)[:, None], jnp.nan, take(summands, places & NODE)), None

    zeros = lax.optimization_barrier(jnp.zeros((n_rows, summands.shape[1])))  # XLA takes 0 + -0.0 for -0.0
    return lax.scan(add_tree, zeros, _places_in_trees(tests, cells, roots, n_rows), unroll=_TREES_PER_LAUNCH)[
        0
    ]


def _places_in_trees(tests: SplitArrays, cells: Cells, roots: Array, n_rows: int) -> Array:
    """[tree, row]"""
    rows, starts = jnp.broadcast_arrays(jnp.arange(n_rows, dtype=jnp.uint32), roots[:, None])
    return descend(tests, cells.reader(JAX, rows), starts)


def descend(tests: SplitArrays, read: Reader, places: Array) -> Array:
    """Step until every row has stopped."""

    def advance(places: Array) -> Array:
        return lax.fori_loop(0, STEPS_BETWEEN_CHECKS, lambda _, at: step(JAX, tests, read, at), places)

    return JAX.loop_while(lambda places: places.min() < STOPPED, advance, places)

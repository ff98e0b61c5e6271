"""The "arrays" back end: all the rows of a chunk step down all the trees together, which suits a GPU."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._data import FlatMatrix, Reader
from jaxtree._predict.compiled import Capacity, CompiledChunk
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.xla import take
from jaxtree._tree import DIVIDED, NODE, STOPPED, SplitArrays, ends_of, step

STEPS_BETWEEN_CHECKS = 4  # at each check the host waits for the device
_TREES_PER_LAUNCH = 16


class ArrayChunk(CompiledChunk):
    """A chunk that is copied to its device."""

    capacities = tuple(Capacity(32 * 2**bits, 2**bits) for bits in (11, 14, 17, 20))
    on_host = False

    @staticmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        return 2 * max(n_trees, sums_per_row)

    def ends(self) -> np.ndarray:
        ends = self.link.call(ends_in_trees, self.splits, self.cells, self._roots(), self.capacity.samples)
        return ends[:, : self.n_rows]

    def walk_padded(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        return self.link.call(find_ends, self.splits, self.cells, rows, starts)

    def sums(self) -> np.ndarray:
        roots, summands = self._roots(), self.walker.summands(self.link)
        sums = self.link.call(sum_values, self.splits, self.cells, roots, summands, self.capacity.samples)
        return sums[: self.n_rows]

    def _roots(self) -> Array:
        return self.walker.on_device(self.link, "roots", lambda: self.nodes.roots.astype(np.uint32))


@kernel()
def find_ends(splits: SplitArrays, cells: FlatMatrix, rows: Array, starts: Array) -> Array:
    """Return the end of each sample."""
    return ends_of(JAX, descend(splits, cells.reader(JAX, rows), starts))


@kernel("n_rows")
def ends_in_trees(splits: SplitArrays, cells: FlatMatrix, roots: Array, n_rows: int) -> Array:
    """Return [tree, row]: the end of each row in each tree."""
    return ends_of(JAX, _positions_in_trees(splits, cells, roots, n_rows))


@kernel("n_rows")
def sum_values(splits: SplitArrays, cells: FlatMatrix, roots: Array, summands: Array, n_rows: int) -> Array:
    """Return each row's summands added over the trees; see `Chunk.sums`."""

    def add_tree(sums: Array, positions: Array) -> tuple[Array, None]:
        return sums + jnp.where(
            (positions >= DIVIDED)[:, None], jnp.nan, take(summands, positions & NODE)
        ), None

    zeros = lax.optimization_barrier(jnp.zeros((n_rows, summands.shape[1])))  # XLA takes 0 + -0.0 for -0.0
    positions = _positions_in_trees(splits, cells, roots, n_rows)
    return lax.scan(add_tree, zeros, positions, unroll=_TREES_PER_LAUNCH)[0]


def _positions_in_trees(splits: SplitArrays, cells: FlatMatrix, roots: Array, n_rows: int) -> Array:
    """Return [tree, row]: the position where each row stops in each tree."""
    rows, starts = jnp.broadcast_arrays(jnp.arange(n_rows, dtype=jnp.uint32), roots[:, None])
    return descend(splits, cells.reader(JAX, rows), starts)


def descend(splits: SplitArrays, read: Reader, positions: Array) -> Array:
    """Step until every sample has stopped."""

    def advance(positions: Array) -> Array:
        return lax.fori_loop(0, STEPS_BETWEEN_CHECKS, lambda _, at: step(JAX, splits, read, at), positions)

    return JAX.loop_while(lambda positions: positions.min() < STOPPED, advance, positions)

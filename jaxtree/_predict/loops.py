"""The "loops" back end: each kernel is one CPU routine that walks a tile of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._data import FlatMatrix, Reader
from jaxtree._predict.compiled import Capacity, CompiledChunk, Link, padded, room_for
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.xla import native, put, stretch, take
from jaxtree._tree import DIVIDED, NODE, STOPPED, SplitArrays, ends_of, step

# A few dozen rows are enough for a core to overlap their cache misses, and few enough that they seldom wait
# long for the deepest of them.
TILE = 64
STEPS_BETWEEN_CHECKS = 2


class LoopChunk(CompiledChunk):
    """A chunk that CPU kernels read in place."""

    capacities = Capacity(2**12, 2**7), Capacity(2**21, 2**16)
    on_host = True

    @staticmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        return 2 * sums_per_row

    def ends(self) -> Iterator[np.ndarray]:
        samples = _all_rows(self.link, self.capacity.samples)
        for root in self.nodes.roots:
            yield self._find_ends(*samples, self.n_rows, root, self.nodes.mean_depth)

    def walk_padded(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        return self._find_ends(rows, starts, count, 0, STEPS_BETWEEN_CHECKS)

    def sums(self) -> np.ndarray:
        link, nodes, n_trees = self.link, self.nodes, len(self.nodes.roots)
        roots = self.walker.on_device(
            link, "roots", lambda: padded(nodes.roots.astype(np.uint32), room_for(n_trees))
        )
        sizes = link.numbers(self.n_rows, n_trees, nodes.mean_depth, nodes.max_depth)
        summands, n_samples = self.walker.summands(link), self.capacity.samples
        sums = link.call(sum_values, self.splits, self.cells, roots, summands, sizes, n_samples)
        return sums[: self.n_rows]

    def _find_ends(
        self, rows: Array, starts: Array, count: int, offset: int, unchecked_steps: int
    ) -> np.ndarray:
        sizes = self.link.numbers(count, offset, unchecked_steps, self.nodes.max_depth)
        return self.link.call(find_ends, self.splits, self.cells, rows, starts, sizes)[:count]


@lru_cache(maxsize=32)
def _all_rows(link: Link, n_samples: int) -> tuple[Array, Array]:
    """Return the samples that start each row of a chunk at node 0."""
    return link.samples(np.arange(n_samples), 0, n_samples)


@kernel()
def find_ends(splits: SplitArrays, cells: FlatMatrix, rows: Array, starts: Array, sizes: Array) -> Array:
    """Return the end of each sample.

    `sizes` holds the number of samples, an offset for the start nodes, and the step counts of `_descend`.
    """

    def find() -> Array:
        count, offset, unchecked_steps, max_steps = sizes

        def walk(first: Array, tile: int, ends: Array) -> Array:
            read = cells.reader(JAX, stretch(rows, first, tile))
            positions = stretch(starts, first, tile) + offset
            positions = _descend(splits, read, positions, unchecked_steps, max_steps)
            return put(ends, ends_of(JAX, positions), first)

        return _over_tiles(count, walk, jnp.zeros(len(rows), jnp.int32))

    return native(find)()


@kernel("n_rows")
def sum_values(
    splits: SplitArrays, cells: FlatMatrix, roots: Array, summands: Array, sizes: Array, n_rows: int
) -> Array:
    """Return each row's summands added over the trees; see `Chunk.sums`.

    `sizes` holds the numbers of rows and of trees, and the step counts of `_descend`.
    """

    def add() -> Array:
        count, n_trees, unchecked_steps, max_steps = sizes

        def add_tree(tree: Array, sums: Array) -> Array:
            def walk(first: Array, tile: int, sums: Array) -> Array:
                read = cells.reader(JAX, first + jnp.arange(tile, dtype=jnp.uint32))
                at_root = jnp.full(tile, JAX.fetch(roots, tree))
                positions = _descend(splits, read, at_root, unchecked_steps, max_steps)
                found = jnp.where((positions >= DIVIDED)[:, None], jnp.nan, take(summands, positions & NODE))
                return put(sums, stretch(sums, first, tile) + found, first)

            return _over_tiles(count, walk, sums)

        return lax.fori_loop(jnp.uint32(0), n_trees, add_tree, jnp.zeros((n_rows, summands.shape[1])))

    return native(add)()


def _over_tiles(count: Array, work: Callable[[Array, int, Array], Array], out: Array) -> Array:
    """Fold `work` over the tiles that cover `count` samples."""
    tile = min(TILE, max(len(out) // 8, 16))  # a few rows should not carry much padding
    return JAX.loop((count + (tile - 1)) // tile, lambda index, out: work(index * tile, tile, out), out)


def _descend(
    splits: SplitArrays, read: Reader, positions: Array, unchecked_steps: Array, max_steps: Array
) -> Array:
    """Step until every sample has stopped. The first `unchecked_steps` are taken without checking."""

    def is_unfinished(state: tuple[Array, Array, Array]) -> Array:
        positions, n_done, _ = state
        return (n_done < max_steps) & (positions.min() < STOPPED)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        positions, n_done, until = state
        positions = lax.fori_loop(
            n_done, until, lambda _, positions: step(JAX, splits, read, positions), positions
        )
        return positions, until, until + STEPS_BETWEEN_CHECKS

    return JAX.loop_while(is_unfinished, advance, (positions, jnp.uint32(0), unchecked_steps))[0]

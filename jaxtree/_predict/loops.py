"""The "loops" back end: each kernel is one CPU routine, which takes a tile of rows down at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtree._data import Cells, Reader
from jaxtree._predict.chunks import Capacity, Link, padded
from jaxtree._predict.compiled import CompiledChunk, room_for
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.xla import native, put, stretch, take
from jaxtree._tree.walk import DIVIDED, NODE, STOPPED, SplitArrays, ends_of, step

# A few dozen rows are enough for a core to overlap their cache misses, and few enough that they seldom wait
# long for the deepest of them.
TILE = 64
STEPS_BETWEEN_CHECKS = 2


class LoopChunk(CompiledChunk):
    capacities = Capacity(2**12, 2**7), Capacity(2**21, 2**16)
    on_host = True

    @staticmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        return 2 * sums_per_row

    def ends(self) -> Iterator[np.ndarray]:
        entries = _all_rows(self.link, self.capacity.entries)
        for root in self.nodes.roots:
            yield self._find_ends(*entries, self.n_rows, root, self.nodes.usual_depth)

    def walk_entries(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        return self._find_ends(rows, starts, count, 0, STEPS_BETWEEN_CHECKS)

    def sums(self) -> np.ndarray:
        link, nodes, n_trees = self.link, self.nodes, len(self.nodes.roots)
        roots = self.walker.keep(
            link, "roots", lambda: padded(nodes.roots.astype(np.uint32), room_for(n_trees))
        )
        task = link.numbers(self.n_rows, n_trees, nodes.usual_depth, nodes.max_depth)
        summands, n_entries = self.walker.summands(link), self.capacity.entries
        return link.call(sum_values, self.tests, self.cells, roots, summands, task, n_entries)[: self.n_rows]

    def _find_ends(self, rows: Array, starts: Array, count: int, offset: int, usual_steps: int) -> np.ndarray:
        task = self.link.numbers(count, offset, usual_steps, self.nodes.max_depth)
        return self.link.call(find_ends, self.tests, self.cells, rows, starts, task)[:count]


@lru_cache(maxsize=32)
def _all_rows(link: Link, n_entries: int) -> tuple[Array, Array]:
    """The entries that send each row of a chunk from node 0."""
    return link.entries(np.arange(n_entries), 0, n_entries)


@kernel()
def find_ends(tests: SplitArrays, cells: Cells, rows: Array, starts: Array, task: Array) -> Array:
    """`task` holds the number of entries, an offset for all the starts, and the usual and the most steps."""

    def find() -> Array:
        count, offset, usual_steps, most_steps = task

        def walk(first: Array, tile: int, ends: Array) -> Array:
            read = cells.reader(JAX, stretch(rows, first, tile))
            places = _descend(tests, read, stretch(starts, first, tile) + offset, usual_steps, most_steps)
            return put(ends, ends_of(JAX, places), first)

        return _over_tiles(count, walk, jnp.zeros(len(rows), jnp.int32))

    return native(find)()


@kernel("n_rows")
def sum_values(
    tests: SplitArrays, cells: Cells, roots: Array, summands: Array, task: Array, n_rows: int
) -> Array:
    """`task` holds the numbers of rows and of trees, and the usual and the most steps."""

    def add() -> Array:
        count, n_trees, usual_steps, most_steps = task

        def add_tree(tree: Array, sums: Array) -> Array:
            def walk(first: Array, tile: int, sums: Array) -> Array:
                read = cells.reader(JAX, first + jnp.arange(tile, dtype=jnp.uint32))
                places = _descend(
                    tests, read, jnp.full(tile, JAX.fetch(roots, tree)), usual_steps, most_steps
                )
                found = jnp.where((places >= DIVIDED)[:, None], jnp.nan, take(summands, places & NODE))
                return put(sums, stretch(sums, first, tile) + found, first)

            return _over_tiles(count, walk, sums)

        return lax.fori_loop(jnp.uint32(0), n_trees, add_tree, jnp.zeros((n_rows, summands.shape[1])))

    return native(add)()


def _over_tiles(count: Array, work: Callable[[Array, int, Array], Array], out: Array) -> Array:
    tile = min(TILE, max(len(out) // 8, 16))  # a few rows should not carry much padding
    return JAX.loop((count + (tile - 1)) // tile, lambda index, out: work(index * tile, tile, out), out)


def _descend(tests: SplitArrays, read: Reader, places: Array, usual_steps: Array, most_steps: Array) -> Array:
    """Step until every row has stopped. The first `usual_steps` are taken without looking."""

    def is_unfinished(state: tuple[Array, Array, Array]) -> Array:
        places, n_done, _ = state
        return (n_done < most_steps) & (places.min() < STOPPED)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        places, n_done, until = state
        places = lax.fori_loop(n_done, until, lambda _, places: step(JAX, tests, read, places), places)
        return places, until, until + STEPS_BETWEEN_CHECKS

    return JAX.loop_while(is_unfinished, advance, (places, jnp.uint32(0), usual_steps))[0]

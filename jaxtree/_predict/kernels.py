"""The walk from a node down to where a row stops. Indices are uint32 throughout."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree._predict.tables import (
    DIVIDES,
    DONE,
    FEATURE,
    FIRST_TARGET,
    MISSING_TARGET,
    RECORD,
    THRESHOLD,
    Tables,
)
from jaxtree._xla import native, take

Reader = Callable[[Array], Array]  # from a column for each row to those rows' values

STEPS_BETWEEN_CHECKS = 2
_NARROW = {"xla_cpu_prefer_vector_width": 128}  # a walk is all gathers, which wider vectors make slower


class Dense(NamedTuple):
    cells: Any  # float [cell]
    layout: Any  # uint32: where the first row starts, and the cells from row to row and column to column

    def reader(self, rows: Array) -> Reader:
        starts = self.layout[0] + rows * self.layout[1]
        return lambda columns: fetch(self.cells, starts + columns * self.layout[2])


class Sparse(NamedTuple):
    bounds: Any  # uint32 [row + 1]
    columns: Any  # uint32 [cell], ascending within a row
    cells: Any  # float [cell]

    def reader(self, rows: Array) -> Reader:
        start, stop = fetch(self.bounds, rows), fetch(self.bounds, rows + 1)

        def read(columns: Array) -> Array:
            position, found = search(self.columns, start, stop, columns)
            return jnp.where(found, fetch(self.cells, position), 0)

        return read


def fetch(array: Array, index: Array) -> Array:
    """Gather from an array whose length is a power of two. The mask is cheaper than XLA's own clamp."""
    return take(array, index & (len(array) - 1))


def search(keys: Array, start: Array, stop: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted key is in its ascending run `keys[start:stop]`, and whether it is there at all."""
    n_bits = 32 - lax.clz(jnp.maximum(stop - start, 1).max() - 1)

    def halve(done: Array, position: Array) -> Array:
        probe = position + (1 << (n_bits - 1 - done))
        return jnp.where((probe < stop) & (fetch(keys, probe) <= wanted), probe, position)

    position = lax.fori_loop(jnp.uint32(0), n_bits, halve, start)
    return position, (start < stop) & (fetch(keys, position) == wanted)


def step(tables: Tables, read: Reader, places: Array) -> Array:
    """Apply one test to each row. A row that has stopped stays where it is."""
    nodes = places & (len(tables.records) // len(RECORD) - 1)

    def field(word: int) -> Array:
        return take(tables.records, nodes * len(RECORD) + word)

    value = read(field(FEATURE).astype(jnp.uint32))
    # XLA fuses a gather into its one user only. With the negation as that user, a step is a single loop.
    negated = -value
    is_above = negated < lax.bitcast_convert_type(field(THRESHOLD), value.dtype)
    target = field(FIRST_TARGET).astype(jnp.uint32) + is_above
    if (lists := tables.lists) is not None:
        start, stop = fetch(lists.bounds, nodes), fetch(lists.bounds, nodes + 1)
        position, is_listed = search(lists.category, start, stop, value)
        target = jnp.where(is_listed, fetch(lists.target, position), target)
    return jnp.where(jnp.isnan(negated), field(MISSING_TARGET).astype(jnp.uint32), target)


def descend(tables: Tables, read: Reader, places: Array, usual_steps: Array, most_steps: Array) -> Array:
    """Step until every row has stopped. The first `usual_steps` are taken without looking."""

    def is_unfinished(state: tuple[Array, Array, Array]) -> Array:
        places, n_done, _ = state
        return (n_done < most_steps) & (places.min() < DONE)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        places, n_done, until = state
        places = lax.fori_loop(n_done, until, lambda _, places: step(tables, read, places), places)
        return places, until, until + STEPS_BETWEEN_CHECKS

    return lax.while_loop(is_unfinished, advance, (places, jnp.uint32(0), usual_steps))[0]


def node_of(places: Array) -> Array:
    return places & (DONE - 1)


def divides(places: Array) -> Array:
    return places >= jnp.uint32(DIVIDES)


def _tile_of(array: Array, start: Array, tile: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, tile, allow_negative_indices=False)


def _with_tile(array: Array, start: Array, values: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(array, values, start, 0, allow_negative_indices=False)


def _over_tiles(count: Array, tile: int, work: Callable[[Array, Any], Any], state: Any) -> Any:
    n_tiles = (count + (tile - 1)) // tile
    return lax.fori_loop(jnp.uint32(0), n_tiles, lambda index, state: work(index * tile, state), state)


@partial(jax.jit, static_argnames=("tile", "on_host"), compiler_options=_NARROW)
def find_ends(
    tables: Tables, chunk: Dense | Sparse, rows: Array, starts: Array, task: Array, tile: int, on_host: bool
) -> Array:
    """The node where each row stops when it begins at its start, or ~node if it divides there.

    `task` holds the number of entries, an offset for all the starts, and the usual and the most steps.
    """

    def find(tables: Tables, chunk: Dense | Sparse, rows: Array, starts: Array, task: Array) -> Array:
        count, offset, usual_steps, most_steps = task

        def walk(first: Array, ends: Array) -> Array:
            read = chunk.reader(_tile_of(rows, first, tile))
            places = descend(tables, read, _tile_of(starts, first, tile) + offset, usual_steps, most_steps)
            nodes = node_of(places).astype(jnp.int32)
            return _with_tile(ends, first, jnp.where(divides(places), ~nodes, nodes))

        return _over_tiles(count, tile, walk, jnp.zeros(len(rows), jnp.int32))

    return (native(find) if on_host else find)(tables, chunk, rows, starts, task)


@partial(jax.jit, static_argnames=("n_rows", "tile", "on_host"), compiler_options=_NARROW)
def sum_values(
    tables: Tables,
    chunk: Dense | Sparse,
    roots: Array,
    values: Array,
    task: Array,
    n_rows: int,
    tile: int,
    on_host: bool,
) -> Array:
    """For each row, the sum of its end nodes' values, tree after tree; NaN if it divides in any tree.

    `task` holds the numbers of rows and of trees, and the usual and the most steps. With additions alone,
    in a fixed order, every device gives the same bits.
    """

    def add(tables: Tables, chunk: Dense | Sparse, roots: Array, values: Array, task: Array) -> Array:
        count, n_trees, usual_steps, most_steps = task

        def add_tree(tree: Array, sums: Array) -> Array:
            starts = jnp.full(tile, fetch(roots, tree))

            def walk(first: Array, sums: Array) -> Array:
                read = chunk.reader(first + jnp.arange(tile, dtype=jnp.uint32))
                places = descend(tables, read, starts, usual_steps, most_steps)
                found = jnp.where(divides(places)[:, None], jnp.nan, take(values, node_of(places)))
                return _with_tile(sums, first, _flushed(_tile_of(sums, first, tile) + _flushed(found)))

            return _over_tiles(count, tile, walk, sums)

        return lax.fori_loop(jnp.uint32(0), n_trees, add_tree, jnp.zeros((n_rows, values.shape[1])))

    return (native(add) if on_host else add)(tables, chunk, roots, values, task)


def _flushed(values: Array) -> Array:
    """Zero for a subnormal, as on a CPU."""
    return jnp.where(jnp.abs(values) < jnp.finfo(values.dtype).tiny, 0, values)


@partial(jax.jit, static_argnames=("n_rows", "n_cells"))
def cut_rows(matrix: Array, first: Array, n_rows: int, n_cells: int) -> Array:
    """Rows of a table on a device, as flat cells, so that the walks need no compile for the table's shape."""
    cells = _tile_of(matrix, first[0], n_rows).ravel()
    return jnp.pad(cells, (0, n_cells - len(cells)))

"""Send each node's entries left or right, keeping their order."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._binning import MISSING
from ..._xla import at, put, take
from .codes import codes_at
from .entries import Entries, Pieces, Real, Whole, fold_tiles, pick, read_tile, unpack
from .platform import Platform

BY_CATEGORY = -1  # in place of a last code


class Fork(NamedTuple):
    """A two-way test on each node."""

    slot: Whole
    last_left_code: Whole
    left_part: Real  # what a missing value's fraction is multiplied by on each side; 0 keeps it out
    right_part: Real
    least_fraction: Real  # a smaller fragment goes one way, whole:
    right_from: Real  # right, if its draw in [0, 1) is at least this
    salt: Whole


@partial(jax.jit, static_argnums=(0, 1))
def regroup(
    platform: Platform,
    code_type: np.dtype,
    words: Array,
    entries: Entries,
    packed: Array,
    goes_right: Array | None,
) -> tuple[Entries, Entries, Array]:
    """The entries that go left, those that go right, and their running counts [side, node].

    `goes_right` is [node, code], for the tests on categories.
    """
    pieces, forks = unpack(packed, Pieces, Fork)
    size, divides = platform.entry_tile, entries.fraction is not None

    def prepare(first: Array) -> Any:
        tile = platform.settle(read_tile(platform, entries, pieces, first, size))
        fork = pick(forks, tile.piece)
        code = platform.settle(codes_at(words, tile.entries.row, fork.slot, code_type)).astype(jnp.int32)
        is_right = code > fork.last_left_code
        if goes_right is not None:
            listed = take(goes_right, (tile.piece, jnp.minimum(code, goes_right.shape[1] - 1)))
            is_right = jnp.where(fork.last_left_code == BY_CATEGORY, listed, is_right)
        is_missing = code == MISSING
        if divides:
            is_divided = is_missing & (tile.entries.fraction >= fork.least_fraction)
            is_right = jnp.where(is_missing, _draw(tile.entries.row, fork.salt) >= fork.right_from, is_right)
            sides, moved = [], []
            for is_here, part in (~is_right, fork.left_part), (is_right, fork.right_part):
                sides.append(jnp.where(is_divided, part > 0, is_here))
                moved.append(
                    tile.entries._replace(fraction=tile.entries.fraction * jnp.where(is_divided, part, 1))
                )
        else:
            is_right = jnp.where(is_missing, fork.right_part > 0, is_right)
            sides, moved = [~is_right, is_right], [tile.entries] * 2
        is_here = platform.settle((jnp.stack(sides, axis=1) & tile.is_entry[:, None]).astype(jnp.int32))
        counts = platform.running_sum(jnp.zeros((size, 2), jnp.int32), partial(at, is_here), size)
        return first, moved, counts, jnp.where(is_here, counts - 1 + jnp.int32([0, size]), 2 * size)

    def append(state: Any, tile: Any) -> Any:
        first, moved, counts, places = tile
        index = jnp.broadcast_to(jnp.arange(size, dtype=jnp.int32)[:, None], (size, 2))
        if not divides:
            index, places = index[:, 0], places.min(axis=1)
        order = jnp.zeros(2 * size, jnp.int32).at[places].set(index, mode="drop", wrap_negative_indices=False)
        return platform.fused(_append)(state, moved, order.reshape(2, size), counts, first)

    capacity = platform.entries_per_call
    empty = jax.tree.map(lambda field: jnp.zeros(capacity, field.dtype), entries)
    start = ([empty, empty], jnp.zeros(2, jnp.int32), jnp.zeros((capacity, 2), jnp.int32))
    (left, right), _, counts = fold_tiles(platform, pieces, size, prepare, append, start)
    return left, right, jnp.where(pieces.end > 0, take(counts, jnp.maximum(pieces.end - 1, 0)).T, 0)


def _append(state: Any, moved: list[Entries], order: Array, counts: Array, first: Array) -> Any:
    sides, filled, all_counts = state
    sides = [
        jax.tree.map(partial(put, position=filled[side]), sides[side], pick(moved[side], order[side]))
        for side in range(2)
    ]
    return sides, filled + counts[-1], put(all_counts, counts + filled, first)


def _draw(row: Array, salt: Array) -> Array:
    """A number in [0, 1) that depends only on the row and the node's path."""
    mixed = row.astype(jnp.uint32) * jnp.uint32(0x9E3779B1) + salt.astype(jnp.uint32)
    for multiplier in 0x85EBCA6B, 0xC2B2AE35:
        mixed = (mixed ^ (mixed >> 15)) * jnp.uint32(multiplier)
    return (mixed ^ (mixed >> 16)).astype(jnp.float64) / 2**32

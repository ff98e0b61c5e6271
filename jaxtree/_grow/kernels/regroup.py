"""Send each node's entries left or right, keeping their order."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._binning import MISSING
from ..._xla import at, put, stretch, take
from .codes import codes_at
from .entries import (
    Entries,
    Pieces,
    Real,
    Stride,
    Tile,
    Whole,
    fold_strides,
    fold_tiles,
    pick,
    read_tile,
    unpack,
)
from .platform import STRIDE, Platform, loop

BY_CATEGORY = -1  # in place of a last code
_ROW_STEP = 0x9E3779B1
_PACKING_ORDER = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable").astype(
    np.int32
)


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
    send = _in_strides if platform.is_cpu else _in_tiles
    return platform.fused(send)(platform, code_type, words, entries, packed, goes_right)


def _in_tiles(
    platform: Platform,
    code_type: np.dtype,
    words: Array,
    entries: Entries,
    packed: Array,
    goes_right: Array | None,
) -> tuple[Entries, Entries, Array]:
    """A prefix sum gives each entry its place."""
    pieces, forks = unpack(packed, Pieces, Fork)
    size, capacity = platform.entry_tile, platform.entries_per_call

    def send_tile(first: Array, state: Any) -> Any:
        tile = read_tile(entries, pieces, first, size)
        fork, new = pick(forks, tile.piece), []
        sides = _decide(tile, codes_at(words, tile.entries.row, fork.slot, code_type), fork, goes_right)
        for (is_here, moved), (side, filled, running) in zip(sides, state, strict=True):
            counts = filled + jnp.cumsum(is_here, dtype=jnp.int32)
            side = jax.tree.map(
                partial(_spread, places=jnp.where(is_here, counts - 1, capacity)), side, moved
            )
            new.append((side, counts[-1], put(running, counts, first)))
        return new

    start = (_empty(entries, capacity), jnp.int32(0), jnp.zeros(capacity, jnp.int32))
    left, right = fold_tiles(pieces, size, send_tile, [start, start])
    counts = jnp.stack([take(side[2], jnp.maximum(pieces.end - 1, 0)) for side in (left, right)])
    return left[0], right[0], jnp.where(pieces.end > 0, counts, 0)


def _spread(field: Array, values: Array, places: Array) -> Array:
    return field.at[places].set(values, mode="drop", unique_indices=True, wrap_negative_indices=False)


def _in_strides(
    platform: Platform,
    code_type: np.dtype,
    words: Array,
    entries: Entries,
    packed: Array,
    goes_right: Array | None,
) -> tuple[Entries, Entries, Array]:
    """Eight entries' sides make a byte, which looks up the order that packs them."""
    capacity, size = platform.entries_per_call + platform.entry_tile, platform.entry_tile

    # A pass of its own, so that its cache misses overlap.
    def fetch(codes: Array, stride: Stride) -> Array:
        return put(codes, codes_at(words, stride.entries.row, stride.fields.slot, code_type), stride.position)

    codes = fold_strides(entries, packed, Fork, STRIDE // 2, fetch, jnp.zeros(capacity, code_type))

    def decide(state: Any, stride: Stride) -> Any:
        own_codes = stretch(codes, stride.position, STRIDE)
        (is_left, left), (is_right, right) = _decide(stride, own_codes, stride.fields, goes_right)
        flags = is_left.astype(jnp.uint16) | is_right.astype(jnp.uint16) << 8
        return jax.tree.map(partial(put, position=stride.position), state, (flags, left, right.fraction))

    empty = _empty(entries, capacity)
    start = (jnp.zeros(capacity, jnp.uint16), empty, empty.fraction)
    flags, moved, right_fraction = fold_strides(entries, packed, Fork, STRIDE, decide, start)

    def bytes_of(eight: Array) -> tuple[Array, Array]:
        both = platform.apart(
            lambda: sum(at(flags, 8 * eight + bit).astype(jnp.int32) << bit for bit in range(8))
        )
        return both & 255, both >> 8

    def pack(eight: Array, state: Any) -> Any:
        return [
            (
                put(order, 8 * eight + at(_PACKING_ORDER, byte), filled),
                filled + lax.population_count(byte),
                put(before, filled << 8 | byte, eight),
            )
            for byte, (order, filled, before) in zip(bytes_of(eight), state, strict=True)
        ]

    ends = packed[0].astype(jnp.int32)
    none = (jnp.zeros(capacity, jnp.int32), jnp.int32(0), jnp.zeros(capacity // 8, jnp.int32))
    packings = loop((ends[-1] >> 3) + 1, pack, [none, none])

    def collect(source: Entries, order: Array, filled: Array, before: Array) -> tuple[Entries, Array]:
        def copy_tile(tile: Array, side: Entries) -> Entries:
            own = pick(source, stretch(order, tile * size, size))
            return jax.tree.map(partial(put, position=tile * size), side, own)

        at_end = take(before, ends >> 3)
        counts = (at_end >> 8) + lax.population_count(at_end & (1 << (ends & 7)) - 1)
        return loop((filled + size - 1) // size, copy_tile, empty), counts

    left, left_counts = collect(moved, *packings[0])
    right, right_counts = collect(moved._replace(fraction=right_fraction), *packings[1])
    return left, right, jnp.stack([left_counts, right_counts])


def _empty(like: Entries, size: int) -> Entries:
    return jax.tree.map(lambda field: jnp.zeros(size, field.dtype), like)


def _decide(
    tile: Tile | Stride, code: Array, fork: Fork, goes_right: Array | None
) -> list[tuple[Array, Entries]]:
    """For each side, which entries go there, and what they become."""
    entries, code = tile.entries, code.astype(jnp.int32)
    is_right, is_missing = code > fork.last_left_code, code == MISSING
    if goes_right is not None:
        listed = take(goes_right, (tile.piece, jnp.minimum(code, goes_right.shape[1] - 1)))
        is_right = jnp.where(fork.last_left_code == BY_CATEGORY, listed, is_right)
    if entries.fraction is None:
        is_right = jnp.where(is_missing, fork.right_part > 0, is_right)
        return [(tile.is_entry & ~is_right, entries), (tile.is_entry & is_right, entries)]

    is_divided = is_missing & (entries.fraction >= fork.least_fraction)
    is_right = jnp.where(is_missing, _draw(entries.row, fork.salt) >= fork.right_from, is_right)
    return [
        (
            tile.is_entry & jnp.where(is_divided, part > 0, is_side),
            entries._replace(fraction=entries.fraction * jnp.where(is_divided, part, 1)),
        )
        for is_side, part in ((~is_right, fork.left_part), (is_right, fork.right_part))
    ]


def salt_from_row(salt: Any, first_row: int) -> np.ndarray:
    """The salt with which rows that are numbered from `first_row` draw as they would in the whole table."""
    return (np.asarray(salt, np.int64) + first_row * _ROW_STEP % 2**32).astype(np.int32)


def _draw(row: Array, salt: Array) -> Array:
    """A number in [0, 1) that depends only on the row and the node's path."""
    mixed = row.astype(jnp.uint32) * jnp.uint32(_ROW_STEP) + salt.astype(jnp.uint32)
    for multiplier in 0x85EBCA6B, 0xC2B2AE35:
        mixed = (mixed ^ (mixed >> 15)) * jnp.uint32(multiplier)
    return (mixed ^ (mixed >> 16)).astype(jnp.float64) / 2**32

"""Weighted histograms of several nodes at once."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._xla import at, stretch, take
from .channels import Channels, Scales
from .codes import Block, listed_codes
from .entries import Entries, Pieces, pick, piece_of, unpack
from .platform import STRIDE, Platform, loop

_DROPPED = 2**30  # a scatter skips an index past its array
_CACHE_LINE_WORDS = 16
_ONE_CELL_EACH = lax.ScatterDimensionNumbers((), (0,), (0,))


@partial(jax.jit, static_argnums=(0, 1, 2))
def histograms(
    platform: Platform,
    channels: Channels,
    block: Block,
    words: Array,
    entries: Entries,
    packed: Array,
    slots: Array,
) -> Array:
    """[tile of nodes, code, channel, lane], where a tile's lanes are [node, slot]."""
    pieces, scales = platform.apart(lambda: unpack(packed, Pieces, Scales))
    n_nodes, tile_size = platform.histogram_nodes(channels, block)
    n_lanes, is_plain = tile_size * block.width, channels.is_plain(entries)
    per_code = channels.size * n_lanes

    sizes = platform.apart(lambda: pieces.end - jnp.pad(pieces.end[:-1], (1, 0)))
    # Counted in strides, each of one node, so that entries are read in stretches and nodes looked up once.
    n_strides = platform.apart(lambda: (sizes + STRIDE - 1) // STRIDE)
    stride_ends = platform.apart(lambda: platform.running_sum(n_strides, partial(at, n_strides), n_nodes))
    strides_per_tile = platform.entry_tile // STRIDE

    def read(first: Array) -> tuple[Entries, Array, Array]:
        """Entries [stride, place], their nodes [stride, 1], and which are real."""
        stride = first + jnp.arange(strides_per_tile, dtype=jnp.int32)
        node = platform.apart(lambda: piece_of(stride_ends, stride))
        done = (stride - take(stride_ends, node) + take(n_strides, node)) * STRIDE
        left = take(sizes, node) - done
        start, left = platform.apart(lambda: (take(pieces.end + pieces.shift, node) - left, left))
        own = jax.tree.map(lambda field: jax.vmap(partial(stretch, field, size=STRIDE))(start), entries)
        is_entry = jnp.arange(STRIDE, dtype=jnp.int32) < left[:, None]
        # Past a node's end may lie memory that was never written.
        return own._replace(row=jnp.where(is_entry, own.row, 0)), node[:, None], is_entry

    def fetch(first: Array) -> Any:
        """Words of codes, and for each sum the first cell of each word and the amount, all of one shape."""
        own, node, is_entry = platform.apart(partial(read, first))
        node_cell = (node >> tile_size.bit_length() - 1) * (block.n_codes * per_code) + (
            node & tile_size - 1
        ) * block.width
        firsts, amounts = platform.apart(
            lambda: (
                [
                    jnp.where(is_entry, node_cell + place * n_lanes, _DROPPED)
                    for place in channels.places(own)
                ],
                channels.amounts(own, pick(scales, node)),
            )
        )
        if block.is_listed:
            own_slots = platform.apart(lambda: take(slots, node[:, 0]))
            fetched, axis = _listed_codes(platform, block, words, own.row[:, None], own_slots[..., None]), 1
        else:
            fetched, axis = jax.vmap(partial(block.fetch, words, slots=slots))(own.row), 2
        first_slots = block.per_word * lax.broadcasted_iota(jnp.int32, fetched.shape, axis)
        return (
            fetched,
            [jnp.expand_dims(first, axis) + first_slots for first in firsts],
            [
                None if is_plain else jnp.broadcast_to(jnp.expand_dims(amount, axis), fetched.shape)
                for amount in amounts
            ],
        )

    def cells_of_slot(place: Array, fetched: Array, first_cell: Array) -> Array:
        """For the code at one place in every word."""
        return block.code_in(fetched, place).astype(jnp.int32) * per_code + first_cell + place

    def prepare(first: Array) -> Any:
        fetched, firsts, amounts = jax.tree.map(jnp.ravel, platform.apart(partial(fetch, first)))
        cells = partial(
            jax.vmap(cells_of_slot, (0, None, None)), jnp.arange(block.per_word, dtype=jnp.int32), fetched
        )
        return platform.apart(
            lambda: [
                (
                    cells(first_cell),
                    None if is_plain else jnp.broadcast_to(amount, (block.per_word, len(amount))),
                )
                for first_cell, amount in zip(firsts, amounts, strict=True)
            ]
        )

    def add(tile: Array, sums: Array) -> Array:
        for cells, amount in platform.fused(prepare)(tile * strides_per_tile):
            amount = jnp.ones(cells.size, sums.dtype) if is_plain else amount.ravel()
            sums = lax.scatter_add(sums, cells.reshape(-1, 1), amount, _ONE_CELL_EACH, mode="drop")
        return sums

    empty = jnp.zeros(n_nodes // tile_size * block.n_codes * per_code, channels.dtype)
    sums = loop((stride_ends[-1] + strides_per_tile - 1) // strides_per_tile, add, empty)
    return sums.reshape(-1, block.n_codes, channels.size, n_lanes)


def _listed_codes(platform: Platform, block: Block, words: Array, rows: Array, slots: Array) -> Array:
    n_words, per_word = words.shape[1], 4 // block.code_type.itemsize
    if not platform.is_cpu or n_words > _CACHE_LINE_WORDS:
        return listed_codes(words, rows, slots, block.code_type)
    # Fetching narrow rows whole is a tight loop, in which the cache misses overlap.
    whole = platform.apart(lambda: take(words, rows[:, 0])).ravel()
    word = jnp.arange(rows.size, dtype=jnp.int32).reshape(rows.shape) * n_words + slots // per_word
    shift = (slots % per_word * 8 * block.code_type.itemsize).astype(jnp.uint32)
    mask = jnp.where(slots >= 0, jnp.uint32(jnp.iinfo(block.code_type).max), 0)
    return platform.apart(lambda: take(whole, word) >> shift & mask)

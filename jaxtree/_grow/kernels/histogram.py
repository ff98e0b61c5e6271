"""Weighted histograms of several nodes at once."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..._xla import take
from .channels import Channels, Scales
from .codes import Block
from .entries import Entries, Pieces, fold_tiles, pick, read_tile, unpack
from .platform import Platform

_DROPPED = 2**30  # a scatter skips an index past its array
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

    def fetch(first: Array) -> Any:
        tile = platform.apart(lambda: read_tile(platform, entries, pieces, first, platform.entry_tile))
        fetched = block.fetch(words, tile.entries.row, take(slots, tile.piece) if block.is_listed else slots)
        tile_of_node, node = tile.piece >> tile_size.bit_length() - 1, tile.piece & tile_size - 1
        node_cell = jnp.where(
            tile.is_entry, tile_of_node * (block.n_codes * per_code) + node * block.width, _DROPPED
        )
        firsts, amounts = platform.apart(
            lambda: (
                [node_cell + place * n_lanes for place in channels.places(tile.entries)],
                channels.amounts(tile.entries, pick(scales, tile.piece)),
            )
        )
        first_slots = block.per_word * jnp.arange(fetched.shape[1], dtype=jnp.int32)
        firsts = jax.vmap(lambda of_entry: [first + first_slots for first in of_entry])(firsts)
        return (
            fetched,
            firsts,
            [None if is_plain else jnp.broadcast_to(amount[:, None], fetched.shape) for amount in amounts],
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

    def add(first: Array, sums: Array) -> Array:
        for cells, amount in platform.fused(prepare)(first):
            amount = jnp.ones(cells.size, sums.dtype) if is_plain else amount.ravel()
            sums = lax.scatter_add(sums, cells.reshape(-1, 1), amount, _ONE_CELL_EACH, mode="drop")
        return sums

    sums = fold_tiles(
        pieces,
        platform.entry_tile,
        add,
        jnp.zeros(n_nodes * block.n_codes * per_code // tile_size, channels.dtype),
    )
    return sums.reshape(-1, block.n_codes, channels.size, n_lanes)

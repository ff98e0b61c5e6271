"""Weighted histograms of several nodes at once."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..._xla import take
from .channels import Channels, Scales
from .codes import Block
from .entries import Entries, Pieces, fold_tiles, pick, read_tile, unpack
from .platform import Platform
from .totals import DROPPED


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
    """[node, code, channel, slot]"""
    pieces, scales = unpack(packed, Pieces, Scales)
    shape = (packed.shape[1], block.n_codes, channels.size, block.width)
    per_code = channels.size * block.width

    def cells_of_entry(codes: Array, first_cell: Array) -> Array:
        return codes.astype(jnp.int32) * per_code + first_cell + jnp.arange(block.width, dtype=jnp.int32)

    def prepare(first: Array) -> list[tuple[Array, Array]]:
        tile = read_tile(platform, entries, pieces, first, platform.histogram_tile)
        fetched = block.fetch(words, tile.entries.row, take(slots, tile.piece) if block.is_listed else slots)
        node_cell = jnp.where(tile.is_entry, tile.piece * (block.n_codes * per_code), DROPPED)
        fetched, node_cell = platform.settle((fetched, node_cell))
        codes = block.decode(fetched)
        amounts = channels.amounts(tile.entries, pick(scales, tile.piece))
        return [
            (jax.vmap(cells_of_entry)(codes, node_cell + place * block.width), amount)
            for place, amount in zip(channels.places(tile.entries), amounts, strict=True)
        ]

    def add(sums: Array, tile: Any) -> Array:
        for cells, amount in tile:
            sums = sums.at[cells].add(amount[:, None], mode="drop", wrap_negative_indices=False)
        return sums

    empty = jnp.zeros(shape, channels.dtype).ravel()
    return fold_tiles(platform, pieces, platform.histogram_tile, prepare, add, empty).reshape(shape)

"""Sums and extremes over whole nodes."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .channels import Channels, Scales, entry_weights
from .entries import Entries, Pieces, Tile, fold_tiles, pick, read_tile, unpack
from .platform import Platform

DROPPED = 2**30  # a scatter skips an index past its array


@partial(jax.jit, static_argnums=(0, 1))
def node_totals(platform: Platform, channels: Channels, entries: Entries, packed: Array) -> Array:
    """[channel, node]"""
    pieces, scales = unpack(packed, Pieces, Scales)
    stride = packed.shape[1] * platform.copies

    def prepare(first: Array) -> tuple[Array, Array]:
        tile = read_tile(platform, entries, pieces, first, platform.entry_tile)
        slots = [_slots(platform, tile) + place * stride for place in channels.places(tile.entries)]
        return jnp.stack(slots), jnp.stack(channels.amounts(tile.entries, pick(scales, tile.piece)))

    def add(totals: Array, tile: Any) -> Array:
        return totals.at[tile[0]].add(tile[1], mode="drop", wrap_negative_indices=False)

    totals = jnp.zeros(channels.size * stride, channels.dtype)
    totals = fold_tiles(platform, pieces, platform.entry_tile, prepare, add, totals)
    return totals.reshape(channels.size, -1, platform.copies).sum(axis=2, dtype=channels.dtype)


@partial(jax.jit, static_argnums=(0, 1))
def node_extremes(platform: Platform, of_targets: bool, entries: Entries, packed: Array) -> Array:
    """[1 or 3, node]: the highest weight, then the highest target and the highest negated target."""
    (pieces,) = unpack(packed, Pieces)
    size = 3 if of_targets else 1

    def prepare(first: Array) -> tuple[Array, Array]:
        tile = read_tile(platform, entries, pieces, first, platform.entry_tile)
        values = [entry_weights(tile.entries)]
        if of_targets:
            values += [tile.entries.target, -tile.entries.target]
        return _slots(platform, tile), _in_order(jnp.stack(values, axis=1).view(jnp.int64))

    def raise_to(highest: Array, tile: Any) -> Array:
        return highest.at[tile[0]].max(tile[1], mode="drop", wrap_negative_indices=False)

    highest = jnp.full((packed.shape[1] * platform.copies, size), jnp.iinfo(jnp.int64).min)
    highest = fold_tiles(platform, pieces, platform.entry_tile, prepare, raise_to, highest)
    return _in_order(highest.reshape(-1, platform.copies, size).max(axis=1)).view(jnp.float64).T


def _in_order(bits: Array) -> Array:
    """Floats' bits as integers in the same order, and back. A GPU has an atomic maximum only for integers."""
    return bits ^ ((bits >> 63) & jnp.iinfo(jnp.int64).max)


def _slots(platform: Platform, tile: Tile) -> Array:
    copy = jnp.arange(len(tile.piece), dtype=jnp.int32) % platform.copies
    return jnp.where(tile.is_entry, tile.piece * platform.copies + copy, DROPPED)

"""Sums and extremes over whole nodes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._xla import IN_BOUNDS, native, put
from .channels import Channels, Scales, entry_weights
from .entries import Entries, Pieces, Stride, fold_strides, fold_tiles, pick, read_tile, unpack
from .platform import STRIDE, Platform

Terms = Callable[
    [Entries, Any], Any
]  # pairs of a channel (a number, or one for each entry) and the entries' terms
LOWEST = np.int64(np.iinfo(np.int64).min)
_LAX: dict[Any, Any] = {jnp.add: lax.add, jnp.maximum: lax.max}


@partial(jax.jit, static_argnums=(0, 1))
def node_totals(platform: Platform, channels: Channels, entries: Entries, packed: Array) -> Array:
    """[node, channel]"""

    def terms(entries: Entries, scales: Scales) -> Any:
        return zip(channels.places(entries), channels.amounts(entries, scales), strict=True)

    return _reduce_pieces(platform, jnp.add, channels.dtype(0), channels.size, terms, entries, packed)


@partial(jax.jit, static_argnums=(0, 1))
def node_extremes(platform: Platform, of_targets: bool, entries: Entries, packed: Array) -> Array:
    """[node, 1 or 3]: the highest weight, then the highest target and the highest negated target.

    They come as the bits that `ordered_bits` gives, since a GPU has an atomic maximum only for integers.
    """

    def terms(entries: Entries, _: Any) -> Any:
        values = [entry_weights(entries), *([entries.target, -entries.target] if of_targets else [])]
        return enumerate(ordered_bits(lax.bitcast_convert_type(value, jnp.int64)) for value in values)

    return _reduce_pieces(platform, jnp.maximum, LOWEST, 3 if of_targets else 1, terms, entries, packed)


def ordered_bits(bits: Any) -> Any:
    """Floats' bits as integers in the floats' order, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _reduce_pieces(
    platform: Platform,
    combine: Any,
    start: Any,
    n_channels: int,
    terms: Terms,
    entries: Entries,
    packed: Array,
) -> Array:
    """[piece, channel]: fold each piece's terms with jnp.add or jnp.maximum, from the identity `start`."""
    if platform.is_cpu:
        return native(_reduce_in_strides)(combine, start, n_channels, terms, entries, packed)

    pieces, fields = unpack(packed, Pieces, Scales)
    copy = jnp.arange(platform.entry_tile, dtype=jnp.int32) % platform.copies

    def scatter(first: Array, folded: Array) -> Array:
        tile = read_tile(entries, pieces, first, platform.entry_tile)
        for channel, term in terms(tile.entries, pick(fields, tile.piece)):
            cell = folded.at[tile.piece, channel, copy]
            term = jnp.where(tile.is_entry, term, start)
            folded = cell.add(term, **IN_BOUNDS) if combine is jnp.add else cell.max(term, **IN_BOUNDS)
        return folded

    folded = jnp.full((packed.shape[1], n_channels, platform.copies), start)
    return lax.reduce(fold_tiles(pieces, platform.entry_tile, scatter, folded), start, _LAX[combine], (2,))


def _reduce_in_strides(
    combine: Any, start: Any, n_channels: int, terms: Terms, entries: Entries, packed: Array
) -> Array:
    channels, none = jnp.arange(n_channels, dtype=jnp.int32)[:, None], jnp.full((n_channels, STRIDE), start)

    def add(state: tuple[Array, Array], stride: Stride) -> tuple[Array, Array]:
        out, folded = state
        for channel, term in terms(stride.entries, stride.fields):
            if isinstance(channel, int):
                folded = put(
                    folded, combine(folded[channel], jnp.where(stride.is_entry, term, start)), channel
                )
            else:
                folded = combine(folded, jnp.where(stride.is_entry & (channels == channel), term, start))
        return out, folded

    def finish(state: tuple[Array, Array], piece: Array) -> tuple[Array, Array]:
        return put(state[0], lax.reduce(state[1], start, _LAX[combine], (1,)), piece), none

    out = jnp.full((packed.shape[1], n_channels), start)
    return fold_strides(entries, packed, Scales, STRIDE, add, (out, none), finish)[0]

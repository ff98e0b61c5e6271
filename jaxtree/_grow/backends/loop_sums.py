"""Kernels that sum entries: over whole nodes, and by code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._binning import MISSING
from ..._xla import kernel, native, stretch
from ..channels import Channels
from ..entries import Entries
from .interface import Block
from .jax_namespace import ordered
from .loop_reader import STRIDE, Call, Codes, Histogram, Reader, Slots, n_strides, scales_among, terms_at
from .loop_tools import IN_LOOPS, VECTOR, WIDE_VECTORS, Buffer, apart, fold, index, repeat

_MOST_CHANNELS_AS_VECTORS = 4


@kernel("channels", "block")
def histograms(
    channels: Channels, block: Block, codes: Codes, entries: Entries, call: Call, slots: Slots
) -> Annotated[Array, "item code channel lane"]:
    def sum_by_code() -> Array:
        histogram = Histogram(Reader(channels, block, codes, entries, call, slots))
        sums = Buffer((len(slots), block.n_codes, channels.size, block.width), channels.dtype)

        def sum_item(item: Array) -> None:
            def write(code: Array, own: Array) -> None:
                sums[item, code] = own

            histogram.fill(item, index(block.n_codes), write)

        repeat(call.counts[0], sum_item)
        return sums.value

    return native(sum_by_code)()


def _fold_pieces(
    entries: Entries,
    call: Call,
    combine: Callable[[Array, Array], Array],
    start: Array,
    of_entries: Callable[[Entries, list[Array]], list[Array]],
) -> Annotated[Array, "piece result"]:
    """For each piece, fold each of the vectors that a stretch of its entries gives, from the identity `start`."""
    place = jnp.arange(VECTOR, dtype=jnp.uint32)

    def vectors(first: Array, n_left: Array, figures: list[Array]) -> list[Array]:
        own = entries.map(lambda field: stretch(field, first, VECTOR))
        return [jnp.where(place < n_left, values, start) for values in of_entries(own, figures)]

    n_results = len(vectors(index(0), index(0), call.piece(index(0))[2]))
    results = Buffer((call.figures.shape[1], n_results), start.dtype)

    def fold_piece(piece: Array) -> None:
        first, size, figures = call.piece(piece)

        def fold_vector(number: Array, folded: list[Array]) -> list[Array]:
            new = apart(lambda: vectors(first + number * VECTOR, size - number * VECTOR, figures))
            return [
                combine(old, lax.reduce(own, start, combine, (0,)))
                for old, own in zip(folded, new, strict=True)
            ]

        results[piece] = jnp.stack(fold((size + (VECTOR - 1)) // VECTOR, fold_vector, [start] * n_results))

    repeat(call.counts[0], fold_piece)
    return results.value


@kernel("channels", compiler_options=WIDE_VECTORS)
def totals(channels: Channels, entries: Entries, call: Call) -> Annotated[Array, "piece channel"]:
    def by_channel(entries: Entries, figures: list[Array]) -> list[Array]:
        terms = channels.terms(IN_LOOPS, entries, scales_among(channels, figures))
        return [
            sum(jnp.where(own == channel, amount, 0) for own, amount in terms).astype(channels.dtype)
            for channel in range(channels.size)
        ]

    def one_by_one() -> Array:
        sums = Buffer(call.figures.shape[1] * channels.size, channels.dtype)

        def add_piece(piece: Array) -> None:
            start, size, figures = call.piece(piece)

            def add(place: Array) -> None:
                for channel, amount in terms_at(channels, entries, start + place, figures):
                    sums[piece * channels.size + index(channel)] += amount

            repeat(size, add)

        repeat(call.counts[0], add_piece)
        return sums.value.reshape(-1, channels.size)

    if channels.size > _MOST_CHANNELS_AS_VECTORS:
        return native(one_by_one)()
    return native(_fold_pieces)(entries, call, lax.add, jnp.zeros((), channels.dtype), by_channel)


@kernel("channels", compiler_options=WIDE_VECTORS)
def extremes(channels: Channels, entries: Entries, call: Call) -> Annotated[Array, "piece bound"]:
    def bounds(entries: Entries, _: list[Array]) -> list[Array]:
        return [ordered(values.view(jnp.int64)) for values in channels.bounds(IN_LOOPS, entries)]

    lowest = ordered(np.array(-np.inf).view(np.int64))
    return ordered(native(_fold_pieces)(entries, call, lax.max, lowest, bounds)).view(jnp.float64)


@kernel()
def count_missing(codes: Codes, call: Call) -> Annotated[Array, "piece 1"]:
    """A piece's figure is its slot."""

    def count_all() -> Array:
        counts = Buffer((call.figures.shape[1], 1), jnp.int64)

        def count_piece(piece: Array) -> None:
            start, size, (slot,) = call.piece(piece)

            def count_stride(number: Array) -> None:
                n_entries = size - number * STRIDE
                code = apart(lambda: codes.in_slot(index(slot), start + number * STRIDE, n_entries))
                counts[piece] += ((code == MISSING) & (np.arange(STRIDE) < n_entries)).sum()

            repeat(n_strides(size), count_stride)

        repeat(call.counts[0], count_piece)
        return counts.value

    return native(count_all)()

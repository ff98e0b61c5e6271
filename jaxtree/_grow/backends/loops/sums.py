"""Kernels that sum entries: over whole nodes, and by code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.backends.interface import Block
from jaxtree._grow.backends.loops.reader import Call, Codes, Histogram, Reader, Slots, terms_at
from jaxtree._grow.backends.loops.tools import FAST_VECTORS, Buffer, index, repeat, repeat_unrolled, xp
from jaxtree._grow.channels import Channels
from jaxtree._grow.entries import Entries
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native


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


def _over_pieces(
    call: Call, start: Array, visit: Callable[[Buffer, Array, list[Array]], None]
) -> Annotated[Array, "piece result"]:
    """A piece's results begin as `start`. `visit` is given them, an entry's position and the figures."""

    def over_all() -> Array:
        results = Buffer((call.figures.shape[1], len(start)), start.dtype)
        own = Buffer(len(start), start.dtype)

        def over_piece(piece: Array) -> None:
            first, size, figures = call.piece(piece)
            own[0] = start
            repeat_unrolled(size, lambda place: visit(own, first + place, figures))
            results[piece] = own.value

        repeat(call.counts[0], over_piece)
        return results.value

    return native(over_all)()


@kernel("channels")
def totals(channels: Channels, entries: Entries, call: Call) -> Annotated[Array, "piece channel"]:
    def add(sums: Buffer, position: Array, figures: list[Array]) -> None:
        terms, every = terms_at(channels, entries, position, figures), np.arange(channels.size)
        if len(terms) == 1:
            sums[terms[0].channel] += terms[0].amount
        else:  # in one step, or XLA would work out each term again for every later one
            sums[0] = sums.value + sum(xp.where(every == channel, amount, 0) for channel, amount in terms)

    return _over_pieces(call, xp.zeros(channels.size, channels.dtype), add)


@kernel("channels", compiler_options=FAST_VECTORS)
def extremes(channels: Channels, entries: Entries, call: Call) -> Annotated[Array, "piece bound"]:
    def bounds_at(position: Array) -> Array:
        return xp.stack(channels.bounds(xp, entries.map(lambda field: at(field, position))))

    def widen(highest: Buffer, position: Array, _: list[Array]) -> None:
        highest[0] = xp.maximum(highest.value, bounds_at(position))

    return _over_pieces(call, xp.full_like(bounds_at(index(0)), -np.inf), widen)


@kernel()
def count_missing(codes: Codes, call: Call) -> Annotated[Array, "piece 1"]:
    """A piece's figure is its slot."""

    def count(counted: Buffer, position: Array, figures: list[Array]) -> None:
        counted[0] += codes.at(position, figures[0]) == MISSING

    return _over_pieces(call, xp.zeros(1, xp.int64), count)

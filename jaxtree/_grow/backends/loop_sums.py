"""Kernels that sum entries: over whole nodes, and by code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._binning import MISSING
from ..._xla import at, kernel, native, stretch, take
from ..channels import Channels
from ..criteria import Term
from ..entries import Entries
from ..fixed_point import Scales
from .interface import Block
from .jax_namespace import ordered
from .loop_tools import IN_LOOPS, VECTOR, WIDE_VECTORS, Buffer, apart, block_of, fold, index, repeat

STRIDE = 64  # entries whose rows are fetched together
_MOST_CHANNELS_AS_VECTORS = 4

Codes = Annotated[Array, "row slot"]
Slots = Annotated[Array, "item lane"]


class Call(NamedTuple):
    """The stretches of entries that one call works on, each with its node's figures."""

    figures: Annotated[Array, "2+figure piece"]  # the start and the size, and then the node's own
    counts: Annotated[Array, "2"]  # of pieces, and of the codes in use

    def piece(self, number: Array) -> tuple[Array, Array, list[Array]]:
        start, size, *rest = (
            block_of(self.figures, (row, number), (1, 1))[0, 0] for row in range(len(self.figures))
        )
        return index(start), index(size), rest


def _scales(channels: Channels, figures: list[Array]) -> Scales | None:
    return None if channels.is_whole else Scales._make(figures[: len(Scales._fields)])


def n_strides(size: Array) -> Array:
    return (size + (STRIDE - 1)) // STRIDE


def rows_of_stride(entries: Entries, first: Array, n_left: Array) -> Array:
    """Past a node's end may lie memory that was never written."""
    rows = index(stretch(entries.row, first, STRIDE))
    return jnp.where(jnp.arange(STRIDE, dtype=jnp.uint32) < n_left, rows, rows[0])


def codes_of(codes: Codes, rows: Array, slot: Array) -> Array:
    return take(codes.ravel(), rows.astype(jnp.uint64) * codes.shape[1] + slot)


class Reader:
    """Goes over the entries of an item, and their codes in its lanes."""

    def __init__(self, channels: Channels, codes: Codes, entries: Entries, call: Call, slots: Slots) -> None:
        self.channels, self.codes, self.entries, self.call, self.slots = channels, codes, entries, call, slots

    def terms_like(self) -> list[Term]:
        return self._terms(index(0), self.call.piece(index(0))[2])

    def _terms(self, position: Array, figures: list[Array]) -> list[Term]:
        entry = self.entries.map(lambda field: at(field, position))
        return self.channels.terms(IN_LOOPS, entry, _scales(self.channels, figures))

    def each_entry(self, item: Array, visit: Callable[[Array, list[Array], list[Term]], None]) -> None:
        """`visit` is given an entry's place in its node, its codes and its terms."""
        (start, size, figures), slots = self.call.piece(item), at(self.slots, item)
        slots = apart(lambda: jnp.maximum(slots, ~slots).astype(jnp.uint64))
        flat, n_slots = self.codes.ravel(), self.codes.shape[1]

        def visit_stride(number: Array) -> None:
            first, n_left = start + number * STRIDE, size - number * STRIDE
            # The outer lanes' codes come first, in one tight loop, so that the rows' cache misses overlap.
            rows = apart(lambda: rows_of_stride(self.entries, first, n_left))
            ends = apart(
                lambda: {lane: codes_of(self.codes, rows, slots[lane]) for lane in {0, len(slots) - 1}}
            )

            def visit_entry(place: Array) -> None:
                row = at(rows, place).astype(jnp.uint64) * n_slots
                codes = [
                    at(ends[lane], place) if lane in ends else at(flat, row + slots[lane])
                    for lane in range(len(slots))
                ]
                visit(number * STRIDE + place, list(map(index, codes)), self._terms(first + place, figures))

            repeat(jnp.minimum(n_left, STRIDE), visit_entry)

        repeat(n_strides(size), visit_stride)


@kernel("channels", "block")
def histograms(
    channels: Channels, block: Block, codes: Codes, entries: Entries, call: Call, slots: Slots
) -> Array:
    """[item, code, channel, lane]"""
    per_code = channels.size * block.width

    def sum_by_code() -> Array:
        reader, sums = (
            Reader(channels, codes, entries, call, slots),
            Buffer(len(slots) * block.n_codes * per_code, channels.dtype),
        )

        def sum_item(item: Array) -> None:
            def add(_: Array, codes: list[Array], terms: list[Term]) -> None:
                firsts = [
                    item * (block.n_codes * per_code) + index(channel) * block.width for channel, _ in terms
                ]
                for lane, code in enumerate(codes):
                    for first, term in zip(firsts, terms, strict=True):
                        sums[first + code * per_code + lane] += term.amount

            reader.each_entry(item, add)

        repeat(call.counts[0], sum_item)
        return sums.value

    return native(sum_by_code)().reshape(len(slots), block.n_codes, channels.size, block.width)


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
        terms = channels.terms(IN_LOOPS, entries, _scales(channels, figures))
        return [
            sum(jnp.where(own == channel, amount, 0) for own, amount in terms).astype(channels.dtype)
            for channel in range(channels.size)
        ]

    def one_by_one() -> Array:
        sums = Buffer((call.figures.shape[1], channels.size), channels.dtype)

        def add_piece(piece: Array) -> None:
            start, size, figures = call.piece(piece)

            def add(place: Array) -> None:
                entry = entries.map(lambda field: at(field, start + place))
                for channel, amount in channels.terms(IN_LOOPS, entry, _scales(channels, figures)):
                    sums[piece, channel] += amount

            repeat(size, add)

        repeat(call.counts[0], add_piece)
        return sums.value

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
def count_missing(codes: Codes, entries: Entries, call: Call) -> Annotated[Array, "piece 1"]:
    """A piece's figure is its slot."""

    def are_missing(entries: Entries, figures: list[Array]) -> list[Array]:
        return [(codes_of(codes, index(entries.row), index(figures[0])) == MISSING).astype(jnp.int64)]

    return native(_fold_pieces)(entries, call, lax.add, jnp.zeros((), jnp.int64), are_missing)

"""How kernels get at the entries of a call, and at their codes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

from jaxtree._grow.backends.interface import Block
from jaxtree._grow.backends.loops.tools import Buffer, apart, block_of, index, repeat, xp
from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.base import Term
from jaxtree._grow.entries import Entries
from jaxtree._grow.fixed_point import Scales
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, stretch, take

STRIDE = 64  # entries whose rows are fetched together
CODES_AT_ONCE = 32

Slots = Annotated[Array, "item lane"]
Visit = Callable[[Array, Annotated[Array, "lane"], list[Term]], None]


class Call(NamedTuple):
    """The stretches of entries that one call works on, each with its node's figures."""

    figures: Annotated[Array, "2+figure piece"]  # the start and the size, and then the node's own
    counts: Annotated[Array, "2"]  # of pieces, and of the codes in use

    def piece(self, number: Array) -> tuple[Array, Array, list[Array]]:
        rows = range(len(self.figures))
        start, size, *rest = (block_of(self.figures, (row, number), (1, 1))[0, 0] for row in rows)
        return index(start), index(size), rest


class Codes(NamedTuple):
    """The table, and each entry's row in it; or no rows, if the entries carry their codes along."""

    table: Annotated[Array, "row slot"]
    rows: Annotated[Array, "entry"] | None

    def in_slot(self, slot: Array, first: Array, n_entries: Array) -> Annotated[Array, "STRIDE"]:
        """Of `STRIDE` entries. Past the first `n_entries` may lie memory that was never written."""
        if self.rows is None:
            return block_of(self.table, (first, slot), (STRIDE, 1))[:, 0]
        rows = index(stretch(self.rows, first, STRIDE))
        rows = apart(lambda: xp.where(xp.arange(STRIDE, dtype=xp.uint32) < n_entries, rows, rows[0]))
        return take(self.table.ravel(), rows.astype(xp.uint64) * self.table.shape[1] + slot)

    def at(self, entry: Array, slot: Array) -> Array:
        return self.from_slot(entry, slot, 1)[0]

    def from_slot(self, entry: Array, slot: Array, count: int) -> Array:
        row = entry if self.rows is None else at(self.rows, entry)
        return block_of(self.table, (row, slot), (1, count))[0]


def scales_among(channels: Channels, figures: Sequence[Array]) -> Scales | None:
    return None if channels.is_whole else Scales._make(figures[: len(Scales._fields)])


def terms_at(channels: Channels, entries: Entries, position: Array, figures: Sequence[Array]) -> list[Term]:
    entry = entries.map(lambda field: at(field, position))
    return channels.terms(xp, entry, scales_among(channels, figures))


def n_strides(size: Array) -> Array:
    return (size + (STRIDE - 1)) // STRIDE


class Reader:
    """Goes over the entries of an item, and their codes in its lanes."""

    def __init__(
        self, channels: Channels, block: Block, codes: Codes, entries: Entries, call: Call, slots: Slots
    ) -> None:
        self.channels, self.block, self.codes = channels, block, codes
        self.entries, self.call, self.slots = entries, call, slots

    def terms_like(self) -> list[Term]:
        return terms_at(self.channels, self.entries, index(0), self.call.piece(index(0))[2])

    def each_entry(self, item: Array, visit: Visit) -> None:
        """`visit` is given an entry's place in its node, its codes and its terms."""
        (start, size, figures), slots = self.call.piece(item), at(self.slots, item)
        slots = apart(lambda: index(xp.maximum(slots, ~slots)))

        def codes_of(place: Array) -> Array:
            if self.block.is_consecutive:
                return self.codes.from_slot(start + place, slots[0], self.block.width)
            return xp.stack([self.codes.at(start + place, slot) for slot in slots])

        def visit_entry(place: Array, codes: Array) -> None:
            visit(place, codes, terms_at(self.channels, self.entries, start + place, figures))

        if self.codes.rows is None:  # not unrolled, or jax 0.12 would not compile the kernel whole
            return repeat(size, lambda place: visit_entry(place, codes_of(place)))

        fetched = Buffer((STRIDE, self.block.width), self.codes.table.dtype)

        def visit_stride(number: Array) -> None:
            first, n_entries = number * STRIDE, xp.minimum(size - number * STRIDE, STRIDE)

            def fetch(turn: Array) -> None:
                fetched[turn] = codes_of(first + turn)

            repeat(n_entries, fetch)  # in a tight loop of its own, so that the rows' cache misses overlap
            repeat(n_entries, lambda turn: visit_entry(first + turn, fetched[turn]))

        repeat(n_strides(size), visit_stride)


class Histogram:
    """One item's sums [code, channel, lane] at a time."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.shape = reader, (CODES_AT_ONCE, reader.channels.size, reader.block.width)
        self._per_code = reader.channels.size * reader.block.width
        self._sums = Buffer(reader.block.n_codes * self._per_code, reader.channels.dtype)

    def fill(self, item: Array, n_codes: Array, hand_over: Callable[[Array, Array], None]) -> None:
        """`hand_over` is given a code, and the sums of `CODES_AT_ONCE` from that one on."""
        block, size, n_turns = self.reader.block, math.prod(self.shape), (n_codes - 1) // CODES_AT_ONCE + 1

        def clear(turn: Array) -> None:
            self._sums[turn * size] = xp.zeros(size)

        def add(_: Array, codes: Array, terms: list[Term]) -> None:
            # With both parts of an index bounded, the compiler drops its own check of each.
            firsts = [xp.minimum(index(channel), self.shape[1] - 1) * block.width for channel, _ in terms]
            for lane, code in enumerate(codes):
                for first, term in zip(firsts, terms, strict=True):
                    self._sums[index(code) % block.n_codes * self._per_code + first + lane] += term.amount

        def copy_out(turn: Array) -> None:
            hand_over(turn * CODES_AT_ONCE, stretch(self._sums.value, turn * size, size).reshape(self.shape))

        repeat(n_turns, clear)
        self.reader.each_entry(item, add)
        repeat(n_turns, copy_out)

"""How kernels get at the entries of a call, and at their codes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..._xla import at, stretch, take
from ..channels import Channels
from ..criteria import Term
from ..entries import Entries
from ..fixed_point import Scales
from .interface import Block
from .loop_tools import IN_LOOPS, Buffer, apart, block_of, index, repeat

STRIDE = 64  # entries whose rows are fetched together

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
        """Of `STRIDE` entries, of which `n_entries` count. Past them may lie memory that was never written."""
        if self.rows is None:
            return block_of(self.table, (first, slot), (STRIDE, 1))[:, 0]
        rows = index(stretch(self.rows, first, STRIDE))
        rows = apart(lambda: jnp.where(jnp.arange(STRIDE, dtype=jnp.uint32) < n_entries, rows, rows[0]))
        return take(self.table.ravel(), rows.astype(jnp.uint64) * self.table.shape[1] + slot)

    def in_block(self, block: Block, slots: Annotated[Array, "lane"], entry: Array) -> Array:
        row = entry if self.rows is None else at(self.rows, entry)
        if block.is_consecutive:
            return block_of(self.table, (row, slots[0]), (1, block.width))[0]
        return jnp.concatenate([block_of(self.table, (row, slot), (1, 1))[0] for slot in slots])


def scales_among(channels: Channels, figures: Sequence[Array]) -> Scales | None:
    return None if channels.is_whole else Scales._make(figures[: len(Scales._fields)])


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
        return self._terms(index(0), self.call.piece(index(0))[2])

    def _terms(self, position: Array, figures: list[Array]) -> list[Term]:
        entry = self.entries.map(lambda field: at(field, position))
        return self.channels.terms(IN_LOOPS, entry, scales_among(self.channels, figures))

    def each_entry(self, item: Array, visit: Visit) -> None:
        """`visit` is given an entry's place in its node, its codes and its terms."""
        (start, size, figures), slots = self.call.piece(item), at(self.slots, item)
        slots = apart(lambda: index(jnp.maximum(slots, ~slots)))

        def codes_of(place: Array) -> Array:
            return self.codes.in_block(self.block, slots, start + place)

        if self.codes.rows is None:
            return repeat(
                size, lambda place: visit(place, codes_of(place), self._terms(start + place, figures))
            )

        fetched = Buffer((STRIDE, self.block.width), self.codes.table.dtype)

        def visit_stride(number: Array) -> None:
            first, n_entries = number * STRIDE, jnp.minimum(size - number * STRIDE, STRIDE)

            def fetch(turn: Array) -> None:
                fetched[turn] = codes_of(first + turn)

            repeat(n_entries, fetch)  # in a tight loop of its own, so that the rows' cache misses overlap
            repeat(
                n_entries,
                lambda turn: visit(first + turn, fetched[turn], self._terms(start + first + turn, figures)),
            )

        repeat(n_strides(size), visit_stride)

    def add_by_code(self, item: Array, sums: Buffer, *corner: Array) -> None:
        """To the histogram [code, channel, lane] at that corner of `sums`."""

        def add(_: Array, codes: Array, terms: list[Term]) -> None:
            for lane in range(self.block.width):
                for channel, amount in terms:
                    sums[*corner, codes[lane], channel, lane] += amount

        self.each_entry(item, add)

"""A *tile* is some items side by side, so that one vector instruction serves many lanes.

Its sums lie as [position, channel, lane]. For larger nodes a position is a code, as in a histogram. For the
smallest it is an entry, in the order of the lane's codes, so that no time goes into empty bins.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import jax
import numpy as np
from jax import lax

from jaxtree._grow.backends.interface import Block
from jaxtree._grow.backends.loops.reader import Call, Histogram, Reader
from jaxtree._grow.backends.loops.tools import VECTOR, Buffer, Index, apart, in_each_lane, index, repeat, xp
from jaxtree._grow.criteria.base import Term
from jaxtree._grow.scorer import MOST_NODE_FACTS, Facts, Search
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, take

_LONG_RUN = 2**10
_MOST_SUMS = 2**23
_LONGEST_SORT = 176
_SHORT_VECTOR = 32  # the shortest for which a long formula is still vectorised


def most_to_sort(n_codes: Index) -> Index:
    """A larger node costs less to add into a histogram, and to scan that."""
    return (min if isinstance(n_codes, int) else xp.minimum)(n_codes * 3 // 4, _LONGEST_SORT)


@dataclass(frozen=True)
class Layout:
    search: Search
    block: Block
    n_positions: int

    @property
    def n_lanes(self) -> int:
        """A long run is one large node's, and seldom has others as long beside it."""
        n_lanes = _SHORT_VECTOR if self.n_positions > _LONG_RUN else VECTOR
        most = _MOST_SUMS // (self.n_positions * self.search.channels.size)
        return max(min(n_lanes, most), self.block.width)

    @property
    def n_items(self) -> int:
        return self.n_lanes // self.block.width

    @property
    def item_of_lane(self) -> Annotated[np.ndarray, "lane"]:
        return np.minimum(np.arange(self.n_lanes) // self.block.width, self.n_items - 1).astype(np.uint32)


class Tile:
    """One of histograms. It is filled anew for each `number`."""

    def __init__(self, layout: Layout, call: Call) -> None:
        self.layout, self.call, self.channels = layout, call, layout.search.channels
        self.sums = Buffer((layout.n_positions, self.channels.size, layout.n_lanes), self.channels.dtype)
        self.left_weights = Buffer((layout.n_positions, layout.n_lanes), self.channels.dtype)  # for the scan
        self.n_tiles, self.n_codes = (call.counts[0] + (layout.n_items - 1)) // layout.n_items, call.counts[1]

    def n_items(self, number: Array) -> Array:
        return xp.minimum(self.call.counts[0] - number * self.layout.n_items, self.layout.n_items)

    def figure(self, row: int | np.ndarray, number: Array) -> Annotated[Array, "lane"]:
        """Lanes past the call's last item repeat its figures."""
        figures, item = self.call.figures, number * self.layout.n_items + self.layout.item_of_lane
        item = xp.minimum(item, self.call.counts[0] - 1)
        return apart(lambda: take(figures.ravel(), row * figures.shape[1] + item))

    def facts(self, number: Array) -> Facts:
        rows = range(2, len(self.call.figures))
        facts = Facts(*(self.figure(row, number) for row in rows[:MOST_NODE_FACTS]))
        if tags := rows[MOST_NODE_FACTS:]:
            lane = np.arange(self.layout.n_lanes, dtype=np.uint32)
            facts = facts._replace(tag=self.figure(tags.start + lane % len(tags), number))
        return facts

    def sums_at(self, position: Index) -> Annotated[Array, "channel lane"]:
        return self.sums[position]

    def code_at(self, position: Array) -> Array:
        """Of one position, or of one in each lane."""
        return position

    def copy_from(self, histograms: Annotated[Array, "item code channel lane"], number: Array) -> Array:
        """Like `add_entries`, it gives the number of positions."""
        width = self.layout.block.width

        def copy(item: Array) -> None:
            self.sums[0, 0, item * width] = at(histograms, number * self.layout.n_items + item)

        repeat(self.n_items(number), copy)
        return self.n_codes


class EntryTile(Tile):
    """One of entries. A key holds a position's code, and the place in its node of an entry that is sorted."""

    def __init__(self, layout: Layout, reader: Reader) -> None:
        super().__init__(layout, reader.call)
        self.reader, self.has_histograms = reader, layout.n_positions == layout.block.n_codes
        self.n_places = round_up(min(int(most_to_sort(layout.block.n_codes)), layout.n_positions) + 1)
        self.place_bits = self.n_places.bit_length() - 1
        self.key_type = np.min_scalar_type(max(layout.block.n_codes * self.n_places - 1, 2**8))
        self.histogram = Histogram(reader) if self.has_histograms else None
        self.codes = Buffer((self.n_places, layout.n_lanes), reader.codes.table.dtype)
        self.terms = jax.tree.map(  # each one's channel and amount, where they differ between entries
            lambda own: own if isinstance(own, int) else Buffer(self.n_places * layout.n_items, own.dtype),
            reader.terms_like(),
        )
        self.keys = Buffer((layout.n_positions + 2, layout.n_lanes), self.key_type)

    def code_at(self, position: Array) -> Array:
        if position.ndim:
            return in_each_lane(self.keys, position) >> self.place_bits
        return self.keys[position] >> self.place_bits

    def add_entries(self, number: Array) -> Array:
        size = index(self.figure(1, number))
        largest, n_items = size.max(), self.n_items(number)
        is_sorted = largest <= most_to_sort(self.n_codes) if self.has_histograms else True
        if self.has_histograms:
            self._add_by_code(number, n_items * ~is_sorted, self.n_codes * ~is_sorted)
        self._add_in_order(number, n_items * is_sorted, largest * is_sorted, size)
        return xp.where(is_sorted, largest, self.n_codes)

    def _add_by_code(self, number: Array, n_items: Array, n_codes: Array) -> None:
        """An item is summed in a histogram of its own, which is far more compact, and then moved in."""
        layout, histogram = self.layout, self.histogram
        assert histogram is not None

        def name(code: Array) -> None:
            self.keys[code] = xp.full(layout.n_lanes, code << self.place_bits)

        def add_item(item: Array) -> None:
            def move_in(code: Array, sums: Array) -> None:
                self.sums[code, 0, item * layout.block.width] = sums

            histogram.fill(number * layout.n_items + item, self.n_codes, move_in)

        repeat(n_codes, name)
        repeat(n_items, add_item)

    def _add_in_order(
        self, number: Array, n_items: Array, length: Array, size: Annotated[Array, "lane"]
    ) -> None:
        layout, noted = self.layout, self.terms

        def make_keys(place: Array) -> None:
            keys = self.codes[place].astype(self.key_type) << self.place_bits | place.astype(self.key_type)
            self.keys[place] = apart(lambda: xp.where(place < size, keys, np.iinfo(self.key_type).max))

        def note_item(item: Array) -> None:
            def note(place: Array, codes: Array, terms: list[Term]) -> None:
                self.codes[place, item * len(codes)] = codes
                for buffer, value in zip(jax.tree.leaves(noted), jax.tree.leaves(terms), strict=True):
                    if isinstance(buffer, Buffer):
                        buffer[place * layout.n_items + item] = value

            self.reader.each_entry(number * layout.n_items + item, note)

        def look_up(position: Array) -> None:
            keys = self.keys[position]
            entry = apart(lambda: index(keys & (self.n_places - 1)) * layout.n_items + layout.item_of_lane)
            values = jax.tree.map(lambda own: own.value if isinstance(own, Buffer) else own, noted)
            terms = apart(
                lambda: jax.tree.map(lambda own: own if isinstance(own, int) else take(own, entry), values)
            )
            channel = xp.arange(self.channels.size, dtype=xp.int32)[:, None]
            sums = sum(xp.where(channel == own, amount, 0) for own, amount in terms)
            self.sums[position] = apart(
                lambda: xp.where(position < size, sums, 0).astype(self.channels.dtype)
            )

        repeat(n_items, note_item)
        repeat(length, make_keys)
        if not layout.search.is_random:  # one cut needs no order
            _sort(self.keys, length, self.n_places)
        repeat(length, look_up)


def _sort(keys: Buffer, length: Array, most: int) -> None:
    """Each lane's first keys, by Batcher's network (Knuth's Algorithm 5.2.2M). The last row is spare."""
    top, stages = max(most // 2, 1), []
    for bit in (top >> shift for shift in range(top.bit_length())):
        stages.append((bit, 0, bit))
        stages += [(bit, bit, (top >> shift) - bit) for shift in range((top // bit).bit_length() - 1)]

    # Each exchange is written one step late. Done in one step, XLA would copy all the keys for it.
    Pending = tuple[Array, Array, Array, Array]

    def write(low: Array, high: Array, first: Array, second: Array) -> None:
        keys[first], keys[second] = low, high

    def stage(number: Array, pending: Pending) -> Pending:
        bit, offset, distance = at(xp.asarray(stages, xp.uint32), number)

        def exchange(state: tuple[Array, Pending]) -> tuple[Array, Pending]:
            first, pending = state
            write(*pending)
            one, other = keys[first], keys[first + distance]
            following = first + 1 + xp.where((first + 1) & (bit - 1) == 0, bit, 0)
            return following, (xp.minimum(one, other), xp.maximum(one, other), first, first + distance)

        return lax.while_loop(lambda state: state[0] + distance < length, exchange, (offset, pending))[1]

    nothing, spare = xp.zeros_like(keys[0]), index(len(keys.value) - 1)
    write(
        *lax.fori_loop(index(0), index(len(stages)) * (length > 1), stage, (nothing, nothing, spare, spare))
    )

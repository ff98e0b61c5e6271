"""Kernels that go through one lane at a time. Their cost follows the entries, however many the codes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated

from jax import lax

from jaxtree._data import MISSING
from jaxtree._grow.backends.interface import Block
from jaxtree._grow.backends.loops.reader import Call, Codes, Reader, Slots, terms_at
from jaxtree._grow.backends.loops.tools import (
    FAST_VECTORS,
    VECTOR,
    Buffer,
    Index,
    State,
    apart,
    block_of,
    fold,
    index,
    repeat,
    xp,
)
from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.base import Part
from jaxtree._grow.entries import Entries
from jaxtree._grow.runs import Cells
from jaxtree._grow.scorer import MOST_NODE_FACTS, NO_TEST, Candidates, Cut, Facts, Scorer, Search, lowest_tie
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native, stretch

_WORD = 64  # bits


class _CodeSet:
    """A bit for each code, and above those a bit for each word that has any."""

    def __init__(self, n_codes: int) -> None:
        self.words, self.groups = (Buffer(-(-n_codes // _WORD**level), xp.uint64) for level in (1, 2))

    def add(self, code: Array) -> None:
        self.words[code // _WORD] |= xp.uint64(1) << code % _WORD
        self.groups[code // _WORD**2] |= xp.uint64(1) << code // _WORD % _WORD

    def clear_around(self, code: Array) -> None:
        self.words[code // _WORD] = self.groups[code // _WORD**2] = xp.uint64(0)

    def fold(self, n_codes: Array, visit: Callable[[Array, State], State], state: State) -> State:
        """Over its codes, from the lowest."""

        def of_word(word: Array, state: State) -> State:
            return _fold_bits(self.words, word, visit, state)

        def of_group(group: Array, state: State) -> State:
            return _fold_bits(self.groups, group, of_word, state)

        return fold((n_codes - 1) // _WORD**2 + 1, of_group, state)


def _fold_bits(words: Buffer, word: Array, visit: Callable[[Array, State], State], state: State) -> State:
    def take_lowest(both: tuple[Array, State]) -> tuple[Array, State]:
        bits, state = both
        return bits & bits - 1, visit(word * _WORD + index(xp.bitwise_count(~bits & bits - 1)), state)

    return lax.while_loop(lambda both: both[0] != 0, take_lowest, (words[word], state))[1]


class _Lane:
    """One lane's histogram at a time, and the codes that it has."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.n_channels, n_codes = reader, reader.channels.size, reader.block.n_codes
        self._sums = Buffer(n_codes * self.n_channels, reader.channels.dtype)
        self._present = _CodeSet(n_codes)

    def fill(self, lane: Array) -> None:
        reader, (item, place) = self.reader, divmod(lane, self.reader.block.width)
        start, size, figures = reader.call.piece(item)
        slot = block_of(reader.slots, (item, place), (1, 1))[0, 0]

        def add(place: Array) -> None:
            code = index(reader.codes.at(start + place, slot))
            self._present.add(code)
            for channel, amount in terms_at(reader.channels, reader.entries, start + place, figures):
                self._sums[code * self.n_channels + index(channel)] += amount

        repeat(size * (slot >= 0), add)

    def sums_of(self, code: Index) -> Annotated[Array, "channel"]:
        return stretch(self._sums.value, index(code * self.n_channels), self.n_channels)

    def fold(self, visit: Callable[[Array, State], State], state: State) -> State:
        return self._present.fold(self.reader.call.counts[1], visit, state)

    def clear(self, codes: Buffer, first: Index, stop: Array) -> None:
        """Given a list of its codes."""

        def clear_cell(place: Array) -> None:
            code = index(codes[first + place])
            self._sums[code * self.n_channels] = xp.zeros(self.n_channels)
            self._present.clear_around(code)

        repeat(stop - first, clear_cell)


@kernel("channels", "block", "most_cells")
def list_cells(
    channels: Channels,
    block: Block,
    most_cells: int,
    codes: Codes,
    entries: Entries,
    call: Call,
    slots: Slots,
) -> tuple[Cells, Annotated[Array, ""]]:
    """The items' cells that are not empty, with sums [cell, channel], and how many there are."""

    def list_all() -> tuple[Cells, Array]:
        own = _Lane(Reader(channels, block, codes, entries, call, slots))
        lanes, listed = Buffer(most_cells, xp.int32), Buffer(most_cells, xp.int32)
        sums = Buffer((most_cells, channels.size), channels.dtype)

        def list_lane(lane: Array, first_cell: Array) -> Array:
            def list_cell(code: Array, cell: Array) -> Array:
                lanes[cell], listed[cell], sums[cell] = lane, code, own.sums_of(code)
                return cell + 1

            own.fill(lane)
            n_cells = own.fold(list_cell, first_cell)
            own.clear(listed, first_cell, n_cells)
            return n_cells

        n_cells = fold(call.counts[0] * block.width, list_lane, index(0))
        return Cells(lanes.value, listed.value, sums.value), n_cells

    return native(list_all)()


@kernel("search", "block", compiler_options=FAST_VECTORS)
def search_runs(
    search: Search, block: Block, codes: Codes, entries: Entries, call: Call, slots: Slots
) -> Annotated[Array, "field lane"]:
    """Each numeric lane's best cut. Here a vector is some of one lane's cuts."""
    channels, capacity = search.channels, block.n_codes + VECTOR

    def search_all() -> Array:
        own = _Lane(Reader(channels, block, codes, entries, call, slots))
        listed, running = Buffer(capacity, xp.int32), Buffer((channels.size, capacity), channels.dtype)
        scores, found = Buffer((2, capacity), float), Buffer((len(Candidates._fields), slots.size), float)

        def list_cell(code: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            cell, total = state[0], state[1] + own.sums_of(code)
            listed[cell], running[0, cell] = code, total[:, None]
            return cell + 1, total

        def search_lane(lane: Array) -> None:
            own.fill(lane)
            missing = apart(partial(xp.copy, own.sums_of(MISSING)))
            n_cells, known = own.fold(list_cell, (index(0), -missing))
            own.clear(listed, 0, n_cells)
            facts, unknown = _facts_of(call, lane, block.width), missing[:, None] if search.missing else None
            scorer = Scorer(xp, search, facts, known[:, None], unknown, is_numeric=True)
            cut, place, n_cuts = _best_cut(scorer, running, n_cells, scores)
            candidates = scorer.two_way_candidates(cut, listed[place], listed[place + 1])
            found[0, lane] = candidates._replace(n_cuts=n_cuts).stacked(xp)

        repeat(call.counts[0] * block.width, search_lane)
        return found.value

    return native(search_all)()


def _facts_of(call: Call, lane: Array, width: int) -> Facts:
    figures = call.piece(lane // width)[2]
    tag = [at(xp.stack(tags), lane % width)] if (tags := figures[MOST_NODE_FACTS:]) else []
    return Facts(*(figure[None] for figure in figures[:MOST_NODE_FACTS] + tag))


def _best_cut(scorer: Scorer, running: Buffer, n_cells: Array, scores: Buffer) -> tuple[Cut, Array, Array]:
    """The first that ties with the best, its place, and how many cuts there are."""
    sums, n_channels = running.value, scorer.search.channels.size

    def left_of(first: Array, count: int) -> Part:
        return scorer.part(block_of(sums, (0, first), (n_channels, count)))

    def score_some(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_cut = turn * VECTOR + xp.arange(1, VECTOR + 1, dtype=xp.uint32) < n_cells
        left = left_of(turn * VECTOR, VECTOR)
        both = apart(lambda: [xp.where(is_cut, own, NO_TEST) for own in scorer.cut_scores(left, None)])
        scores[0, turn * VECTOR], scores[1, turn * VECTOR] = both
        return apart(lambda: xp.maximum(state[0], both[1])), state[1] + (both[1] != NO_TEST)

    nothing = xp.full(VECTOR, NO_TEST), xp.zeros(VECTOR, xp.int32)
    best, counts = fold((n_cells + (VECTOR - 1)) // VECTOR, score_some, nothing)
    best = best.max(keepdims=True)
    bar = lowest_tie(xp, best, scorer.tolerance)
    place = lax.while_loop(
        lambda place: (scores[1, place] < bar[0]) & (place + 2 < n_cells), lambda place: place + 1, index(0)
    )
    n_cuts = counts.sum() if scorer.criterion.uses_ratio else index(1)
    return Cut(best, scores[0, place] < bar, left_of(place, 1).weight), place, n_cuts

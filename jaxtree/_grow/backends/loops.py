"""The `loops` back end: a CPU's, with kernels of plain loops for the passes that take the time.

Entries lie in NumPy's memory, which kernels read in place, and threads call kernels side by side. The rest
is left to NumPy's array code: tests on categories, which have few cells, and levels with multiway tests.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, TypeVar

import numpy as np

from ..._runtime import Runtime, aligned_empty, round_up
from ..._tree import ranges
from ..channels import Channels
from ..entries import Entries, Groups
from ..fixed_point import Extremes
from ..fragments import budget_for
from ..namespace import NUMPY, Floats, Ints
from ..routes import Routes
from ..runs import Cells
from ..scorer import Search, facts_by_lane
from ..search import Found, search_cells
from . import loop_regroup, loop_search, loop_sums
from .arrays import ArraysBackend, check_level_size
from .codes import PackedCodes
from .cutting import Pieces, cut_by_load, cut_into_pieces, entries_per_call
from .interface import Block, Histograms, Items
from .loop_sums import Call
from .loop_tiles import Layout, most_to_sort
from .loop_tools import VECTOR

Result = TypeVar("Result")

_MOST_PIECES = 2**11  # in a call, like the next three
_MOST_LANES = 2**13
_MOST_LISTED_SUMS = 2**17
_HISTOGRAM_BYTES = 2**20
_ENTRIES_WORTH_A_THREAD = 2**14
_CELLS_WORTH_A_THREAD, _MOST_CELLS = 2**15, 2**20
_LARGEST_HALF = 2**30 - 2**10


class LoopsBackend(ArraysBackend):
    widest_block = 32

    def __init__(self, codes: PackedCodes, runtime: Runtime, n_entries: int, divides: bool) -> None:
        super().__init__(codes, runtime)
        self.table = codes.words.view(codes.like.dtype)
        # A kernel is compiled for the length of its entries. Pages that are never touched cost nothing.
        self._expected = 2 * int(budget_for(n_entries)) if divides else n_entries
        self._spare: Entries | None = None

    def hold(self, entries: Entries, size: Ints) -> Groups:
        held = self._room_for(entries, len(entries.row))
        _copy(entries, len(entries.row), held, 0)
        return Groups(held, size.cumsum() - size, size)

    def _room_for(self, like: Entries, n_entries: int) -> Entries:
        """Two halves, each of which holds that many. The last level's memory is used again."""
        check_level_size(n_entries)
        self._expected = max(self._expected, n_entries)
        capacity = 2 * min(round_up(self._expected + VECTOR, 2**17 + 2**10, 8), _LARGEST_HALF)
        spare, self._spare = self._spare, None
        if spare is not None and len(spare.row) == capacity:
            return spare
        return like.map(lambda field: aligned_empty((capacity,), field.dtype))

    # Sums

    def extremes(self, channels: Channels, groups: Groups) -> Extremes:
        return self._fold(
            np.maximum, groups, (), lambda call: loop_sums.extremes(channels, groups.entries, call)
        )

    def totals(self, channels: Channels, groups: Groups, scales: Floats | None) -> Ints:
        figures, most_pieces = () if scales is None else scales, min(_MOST_PIECES, 2**18 // channels.size)
        return self._fold(
            np.add,
            groups,
            figures,
            lambda call: loop_sums.totals(channels, groups.entries, call),
            most_pieces,
        )

    def count_missing(self, groups: Groups, slot: Ints) -> Ints:
        return self._fold(
            np.add, groups, [slot], lambda call: loop_sums.count_missing(self.table, groups.entries, call)
        )[0]

    def _fold(
        self,
        combine: np.ufunc,
        groups: Groups,
        figures: Sequence[np.ndarray] | Floats,
        kernel: Callable[[Call], object],
        most_pieces: int = _MOST_PIECES,
    ) -> Annotated[np.ndarray, "result node"]:
        def run(pieces: Pieces) -> np.ndarray:
            return np.asarray(kernel(_call(pieces, figures, most_pieces)))[: len(pieces.size)].T

        calls = self._cut(groups, 4 * _ENTRIES_WORTH_A_THREAD, 2**18, most_pieces)
        if len(calls) == 1:
            return np.ascontiguousarray(run(calls[0]))
        parts = self.runtime.map(run, calls)
        out = np.empty((len(parts[0]), len(groups.size)), parts[0].dtype)
        for pieces, part in zip(calls, parts, strict=True):
            _gather(combine, pieces, part.T, out.T)
        return out

    def histograms(self, search: Search, groups: Groups, items: Items, n_spare: int = 0) -> Histograms:
        block, at_once = items.block, self.histograms_at_once(search, items.block)

        def run(pieces: Pieces) -> Histograms:
            call, slots = _call(pieces, items.facts, at_once), _slots(items.slots[pieces.nodes], at_once)
            return np.asarray(
                loop_sums.histograms(search.channels, block, self.table, groups.entries, call, slots)
            )

        calls = self._cut(groups, _ENTRIES_WORTH_A_THREAD // 2, 2**17, at_once)
        if len(calls) == 1 and not n_spare and len(groups.size) <= at_once:
            return run(calls[0])
        # With room to spare, so that a search can take its fixed number from any of them on.
        shape = (
            round_up(len(groups.size) + n_spare + at_once),
            block.n_codes,
            search.channels.size,
            block.width,
        )
        out = aligned_empty(shape, search.channels.dtype)
        for pieces, part in zip(calls, self.runtime.stream(run, calls), strict=True):
            _gather(np.add, pieces, part[: len(pieces.size)], out)
        return out

    def _cut(self, groups: Groups, least: int, most: int, most_pieces: int) -> list[Pieces]:
        n_entries = entries_per_call(int(groups.size.sum()), self.runtime.n_threads, least, most)
        return cut_into_pieces(groups, n_entries, most_pieces)

    # Searches

    def search_histograms(self, search: Search, items: Items, held: Histograms, first: int = 0) -> Found:
        block, n_items = items.block, len(items.slots)
        if block.is_categorical:
            return super().search_histograms(search, items, held, first)
        at_once, none = self.histograms_at_once(search, block), np.zeros(n_items)
        if len(own := held[first : first + at_once]) < at_once:
            own = np.resize(own, (at_once, *own.shape[1:]))
        call = _call(Pieces(slice(None), none, none, False), items.facts, at_once, items.n_codes)
        found = loop_search.search_histograms(Layout(search, block, block.n_codes), own, call)
        return Found(np.asarray(found)[:, : items.slots.size])

    def search_entries(self, search: Search, groups: Groups, items: Items) -> Found:
        block, most_items = items.block, _MOST_LANES // items.block.width
        n_positions, largest = block.n_codes, int(groups.size.max())
        if largest <= most_to_sort(items.n_codes):
            n_positions = min(round_up(largest, 2**9, 16), n_positions)
        call = _call(
            Pieces(slice(None), groups.start, groups.size, False), items.facts, most_items, items.n_codes
        )
        layout, inputs = (
            Layout(search, block, n_positions),
            (self.table, groups.entries, call, _slots(items.slots, most_items)),
        )
        if not block.is_categorical:
            return Found(np.asarray(loop_search.search_entries(layout, *inputs))[:, : items.slots.size])
        cells, n_cells = loop_search.list_cells(layout, _most_cells(search, block), *inputs)
        cells = Cells._make(np.asarray(field)[: int(n_cells)].T for field in cells)
        return search_cells(NUMPY, search, True, cells, facts_by_lane(NUMPY, items.facts, block.width))

    def code_capacity(self, n_codes: int) -> int:
        return round_up(n_codes, 32, 8) if n_codes <= 256 else round_up(n_codes, 2**10, 4)

    def largest_small_node(self, search: Search, block: Block) -> int:
        return 2**17

    def histograms_at_once(self, search: Search, block: Block) -> int:
        each = block.n_codes * block.width * search.channels.size * search.channels.dtype.itemsize
        return max(_HISTOGRAM_BYTES // each, 1)

    def cut_small_nodes(self, search: Search, items: Items, size: Ints) -> list[slice]:
        block = items.block
        cells = (size + 8) * block.width
        most = entries_per_call(int(cells.sum()), self.runtime.n_threads, _CELLS_WORTH_A_THREAD, _MOST_CELLS)
        load = np.maximum(cells / (1.05 * most), 1.001 / (_MOST_LANES // block.width))
        if block.is_categorical:
            load = np.maximum(
                load, np.minimum(size + 1, items.n_codes) * (1.001 * block.width / _most_cells(search, block))
            )
        return cut_by_load(load)

    # Regrouping

    def regroup(self, groups: Groups, routes: Routes) -> Groups:
        if routes.most_children > 2 * len(groups.size):
            children = super().regroup(groups, routes)
            children = self.hold(children.entries, children.size)
        else:
            children = self._regroup_in_two(groups, routes)
        self._spare = groups.entries
        return children

    def _regroup_in_two(self, groups: Groups, routes: Routes) -> Groups:
        """The left children fill the first half of the new entries, and the right ones the second."""
        held = self._room_for(groups.entries, int(groups.size.sum()))
        start, size = np.empty((2, len(groups.size), 2), np.int64)
        filled = [0, len(held.row) // 2]
        for pieces, sides, ends in self._send_in_two(groups, routes):
            for side, (entries, end) in enumerate(zip(sides, ends, strict=True)):
                _copy(entries, int(end[-1]), held, filled[side])
                size[pieces.nodes, side] = end + filled[side]
                filled[side] += int(end[-1])
        start[0], start[1:] = (0, len(held.row) // 2), size[:-1]
        return Groups(held, start.ravel(), (size - start).ravel())

    def _send_in_two(self, groups: Groups, routes: Routes) -> Iterator[tuple[Pieces, list[Entries], Ints]]:
        tests, division, lists = routes.tests, routes.division, routes.tests.lists
        figures = [
            tests.slot,
            tests.low_code,
            tests.missing_branch,
            tests.n_listed.cumsum() - tests.n_listed,
            tests.n_listed,
        ]
        if division is not None:
            figures += [division.share[::2], division.share[1::2], division.least_fraction, division.salt]

        def run(pieces: Pieces) -> tuple[Pieces, list[Entries], Ints]:
            call, listed = _call(pieces, figures, _MOST_PIECES), None
            if lists is not None:
                own = ranges(tests.first_listed[pieces.nodes], tests.n_listed[pieces.nodes])
                listed = aligned_empty((loop_regroup.MOST_ENTRIES + 2 * loop_regroup.MOST_CODES,), np.uint32)
                listed[: len(own)] = 2 * lists.take(own).code + lists.branch[own]
                call.figures[5] -= call.figures[5, 0]
            sides, ends = loop_regroup.regroup(self.table, groups.entries, call, listed)
            return pieces, [side.map(np.asarray) for side in sides], np.asarray(ends)[:, : len(pieces.size)]

        return self.runtime.stream(
            run, self._cut(groups, _ENTRIES_WORTH_A_THREAD, loop_regroup.MOST_ENTRIES, _MOST_PIECES)
        )


def _call(pieces: Pieces, figures: Sequence[np.ndarray] | Floats, capacity: int, n_codes: int = 0) -> Call:
    n_pieces = len(pieces.size)
    stacked = np.zeros((2 + len(figures), capacity))
    stacked[0, :n_pieces], stacked[1, :n_pieces] = pieces.start, pieces.size
    for row, figure in enumerate(figures, 2):
        stacked[row, :n_pieces] = figure[pieces.nodes]
    return Call(stacked, np.array([n_pieces, n_codes], np.uint32))


def _slots(slots: Ints, capacity: int) -> Ints:
    padded = np.zeros((capacity, slots.shape[1]), np.int32)
    padded[: len(slots)] = slots
    return padded


def _most_cells(search: Search, block: Block) -> int:
    return max(_MOST_LISTED_SUMS // search.channels.size, block.width * block.n_codes)


def _gather(combine: np.ufunc, pieces: Pieces, part: np.ndarray, out: np.ndarray) -> None:
    """Put a call's results with those of the calls before it. Both have a row for each node."""
    own = out[pieces.nodes]
    if pieces.continues:
        combine(own[0], part[0], out=own[0])
    own[pieces.continues :] = part[pieces.continues :]


def _copy(source: Entries, count: int, target: Entries, position: int) -> None:
    for old, new in zip(source.arrays(), target.arrays(), strict=True):
        new[position : position + count] = old[:count]

"""The `loops` back end: a CPU's, with kernels of plain loops for the passes that take the time.

Entries lie in NumPy's memory, which kernels read in place, and threads call kernels side by side. The rest
is left to NumPy's array code: tests on categories, which have few cells, and levels with multiway tests.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import numpy as np

from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.codes import PackedCodes
from jaxtree._grow.backends.cutting import Pieces, cut_by_load, cut_into_pieces, entries_per_call
from jaxtree._grow.backends.interface import Block, Histograms, Items
from jaxtree._grow.backends.loops import lanes, regroup, sums, tile_search
from jaxtree._grow.backends.loops.memory import Memory, Move
from jaxtree._grow.backends.loops.reader import Call
from jaxtree._grow.backends.loops.regroup import Fork, Sides
from jaxtree._grow.backends.loops.tiles import Layout, most_to_sort
from jaxtree._grow.channels import Channels
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.fixed_point import Extremes
from jaxtree._grow.routes import Routes
from jaxtree._grow.runs import Cells
from jaxtree._grow.scorer import Search, facts_by_lane
from jaxtree._grow.search import Found, search_cells
from jaxtree._runtime.arrays import aligned_empty, ranges, round_up
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints
from jaxtree._runtime.runtime import Runtime

Result = TypeVar("Result")

_MOST_PIECES = 2**11  # in a call, like the next three
_MOST_LANES = 2**13
_MOST_LISTED_SUMS = 2**17
_TILE_CODES = 256
_LEAST_WORK = 2**12  # entries or cells. NumPy is done with fewer before a kernel would have started
_HISTOGRAM_BYTES = 2**20
_ENTRIES_WORTH_A_THREAD = 2**14
_CELLS_WORTH_A_THREAD, _MOST_CELLS = 2**17, 2**20


class LoopsBackend(ArraysBackend):
    widest_block = 32
    spare_searches = 64  # so a shallow tree on a large table never compiles the slowest kernel

    def __init__(self, codes: PackedCodes, runtime: Runtime, n_entries: int, divides: bool) -> None:
        super().__init__(codes, runtime)
        self.memory = Memory(codes.words.view(codes.like.dtype), runtime, n_entries, divides)

    def hold(self, entries: Entries, size: Ints) -> Groups:
        return Groups(self.memory.hold(entries), size.cumsum() - size, size)

    # Sums

    def extremes(self, channels: Channels, groups: Groups) -> Extremes:
        if groups.size.sum() < _LEAST_WORK:
            return super().extremes(channels, groups)
        return self._fold(np.maximum, groups, (), lambda call: sums.extremes(channels, groups.entries, call))

    def totals(self, channels: Channels, groups: Groups, scales: Floats | None) -> Ints:
        if groups.size.sum() < _LEAST_WORK:
            return super().totals(channels, groups, scales)
        figures, most_pieces = () if scales is None else scales, min(_MOST_PIECES, 2**18 // channels.size)
        return self._fold(
            np.add,
            groups,
            figures,
            lambda call: sums.totals(channels, groups.entries, call),
            most_pieces,
        )

    def count_missing(self, groups: Groups, slot: Ints) -> Ints:
        return self._fold(np.add, groups, [slot], lambda call: sums.count_missing(self.memory.codes, call))[0]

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
                sums.histograms(search.channels, block, self.memory.codes, groups.entries, call, slots)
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
        found = tile_search.search_histograms(Layout(search, block, block.n_codes), own, call)
        return Found(np.asarray(found)[:, : items.slots.size])

    def search_entries(self, search: Search, groups: Groups, items: Items) -> Found:
        block, most_items = items.block, self._most_items(items.block)
        if groups.size.sum() * block.width < _LEAST_WORK:
            return super().search_entries(search, groups, items)
        pieces = Pieces(slice(None), groups.start, groups.size, False)
        call = _call(pieces, items.facts, most_items, items.n_codes)
        inputs = self.memory.codes, groups.entries, call, _slots(items.slots, most_items)
        if _suit_tiles(items, groups.size).all():
            found = tile_search.search_entries(
                Layout(search, block, min(block.n_codes, _TILE_CODES)), *inputs
            )
        elif not _is_left_to_numpy(search, block):
            found = lanes.search_runs(search, block, *inputs)
        else:
            cells, n_cells = lanes.list_cells(search.channels, block, _most_cells(search, block), *inputs)
            cells = Cells._make(np.ascontiguousarray(np.asarray(field)[: int(n_cells)].T) for field in cells)
            facts = facts_by_lane(NUMPY, items.facts, block.width)
            return search_cells(NUMPY, search, block.is_categorical, cells, facts)
        return Found(np.asarray(found)[:, : items.slots.size])

    def _most_items(self, block: Block) -> int:
        return (_MOST_LANES // 4 if self.memory.is_small else _MOST_LANES) // block.width

    def code_capacity(self, n_codes: int) -> int:
        return round_up(n_codes, 32, 8) if n_codes <= 256 else round_up(n_codes, 2**10, 4)

    def largest_small_node(self, search: Search, block: Block) -> int:
        if block.is_categorical or block.n_codes > _TILE_CODES:
            return max(4 * block.n_codes, 2**13)
        return 2**17

    def histograms_at_once(self, search: Search, block: Block) -> int:
        each = block.n_codes * block.width * search.channels.size * search.channels.dtype.itemsize
        return max(_HISTOGRAM_BYTES // each, 1)

    def cut_small_nodes(self, search: Search, items: Items, size: Ints) -> list[slice]:
        block = items.block
        cells = (size + 8) * block.width
        most = entries_per_call(int(cells.sum()), self.runtime.n_threads, _CELLS_WORTH_A_THREAD, _MOST_CELLS)
        load = np.maximum(cells / (1.05 * most), 1.001 / self._most_items(block))
        n_long = len(size) - int(_suit_tiles(items, size).sum())  # the largest, which come first
        if _is_left_to_numpy(search, block):
            listed = np.minimum(size[:n_long], items.n_codes) * block.width
            load[:n_long] = np.maximum(load[:n_long], 1.001 * listed / _most_cells(search, block))
        return cut_by_load(load[:n_long]) + cut_by_load(load[n_long:], n_long)

    # Regrouping

    def regroup(self, groups: Groups, routes: Routes) -> Groups:
        if routes.most_children == 2 * len(groups.size) and groups.size.sum() >= _LEAST_WORK:
            return self._regroup_in_two(groups, routes)
        children = super().regroup(groups, routes)
        return self.hold(children.entries, children.size)

    def _regroup_in_two(self, groups: Groups, routes: Routes) -> Groups:
        """In memory, all the left children come first and then the right ones, in their parents' order."""
        order = (2 * groups.start + groups.size).argsort()
        start, end = groups.start[order], (groups.start + groups.size)[order]
        # A node's pieces reach to the next node, over the entries of any leaves between them.
        reaches = Groups(groups.entries, start, np.append(start[1:], end[-1]) - start)
        calls = self._cut(reaches, _ENTRIES_WORTH_A_THREAD, regroup.MOST_ENTRIES, _MOST_PIECES)
        decide = self._decider(groups.entries, routes, order)

        def take_sides(pieces: Pieces) -> tuple[Sides, list[int]]:
            sides = decide(pieces._replace(size=(end[pieces.nodes] - pieces.start).clip(0, pieces.size)))
            goes = sides.goes[:, : pieces.size.sum()]
            return sides._replace(goes=goes), [int(np.count_nonzero(side)) for side in goes]

        def move(number: int) -> list[Ints]:
            """It gives the ends of the nodes' children on each side."""
            (goes, fraction), origin = decided[number][0], calls[number].start[0]
            moves = [
                Move(origin, goes[side].nonzero()[0], first, None if fraction is None else fraction[side])
                for side, first in enumerate(firsts[:, number])
            ]
            self.memory.move(moves)
            ends = end[calls[number].nodes] - origin
            return [own.destination + own.source.searchsorted(ends) for own in moves]

        decided = self.runtime.map(take_sides, calls)
        counts = np.array([counts for _, counts in decided]).T
        firsts = counts.cumsum().reshape(2, -1) - counts
        entries = self.memory.begin_level(groups.entries, int(counts.sum())).entries
        bounds = np.zeros(2 * len(order) + 1, np.int64)
        for pieces, ends in zip(calls, self.runtime.map(move, range(len(calls))), strict=True):
            bounds[1:].reshape(2, -1)[:, pieces.nodes] = ends
        child = (order.argsort()[:, None] + [0, len(order)]).ravel()
        return Groups(entries, bounds[child], bounds[child + 1] - bounds[child])

    def _decider(self, entries: Entries, routes: Routes, order: Ints) -> Callable[[Pieces], Sides]:
        """For pieces of the nodes in that order."""
        tests, division, codes = routes.tests, routes.division, self.memory.codes
        figures = [tests.slot, tests.low_code, tests.missing_branch, tests.first_listed, tests.n_listed]
        if division is not None:
            figures += [division.share[::2], division.share[1::2], division.least_fraction, division.salt]
        ordered = np.array(figures, np.float64).take(order, axis=1)
        fragments = None if entries.fraction is None else (entries.row, entries.fraction)

        def decide(pieces: Pieces) -> Sides:
            call, listed = _call(pieces, ordered, _MOST_PIECES), None
            if tests.lists is not None:
                first, n_listed = (own[order[pieces.nodes]] for own in (tests.first_listed, tests.n_listed))
                lists = tests.lists.take(ranges(first, n_listed))
                listed = aligned_empty((regroup.MOST_ENTRIES + 2 * regroup.MOST_CODES,), np.uint32)
                listed[: len(lists.key)] = 2 * lists.code + lists.branch
                Fork(*call.figures[2:]).first_listed[: len(first)] = n_listed.cumsum() - n_listed
            goes, fraction = regroup.take_sides(codes, fragments, call, listed)
            return Sides(np.asarray(goes), None if fraction is None else np.asarray(fraction))

        return decide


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


def _suit_tiles(items: Items, size: Ints) -> Bools:
    """Which items are searched in tiles, and not lane by lane."""
    is_short = items.block.n_codes <= _TILE_CODES
    return (is_short | (size <= most_to_sort(items.n_codes))) & (not items.block.is_categorical)


def _is_left_to_numpy(search: Search, block: Block) -> bool:
    """Whether a kernel that goes lane by lane only lists the cells."""
    return block.is_categorical or search.is_random


def _most_cells(search: Search, block: Block) -> int:
    return max(_MOST_LISTED_SUMS // search.channels.size, block.width * block.n_codes)


def _gather(combine: np.ufunc, pieces: Pieces, part: np.ndarray, out: np.ndarray) -> None:
    """Put a call's results with those of the calls before it. Both have a row for each node."""
    own = out[pieces.nodes]
    if pieces.continues:
        combine(own[0], part[0], out=own[0])
    own[pieces.continues :] = part[pieces.continues :]

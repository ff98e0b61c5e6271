"""Kernels that scan tiles: for each numeric lane's best cut, or for a random one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

from jaxtree._data import MISSING
from jaxtree._grow.backends.loops.reader import Call, Codes, Reader, Slots
from jaxtree._grow.backends.loops.tiles import EntryTile, Layout, Tile
from jaxtree._grow.backends.loops.tools import (
    FAST_VECTORS,
    Buffer,
    apart,
    fold,
    in_each_lane,
    index,
    repeat,
    xp,
)
from jaxtree._grow.entries import Entries
from jaxtree._grow.random_cuts import drawn_code, threshold_after
from jaxtree._grow.scorer import NO_TEST, Candidates, Cut, Facts, Scorer, lowest_tie
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import native

Found = Annotated[Array, "field lane"]  # `Candidates`, stacked


class _Scan(NamedTuple):
    """Each of these is a pass over the lanes at every position, so what a search does not need is None."""

    left: Annotated[Array, "channel lane"]
    best: Array
    position: Array  # of the last code on the left of the best cut
    missing_left: Array | None
    n_cuts: Array | None


def _best_thresholds(tile: Tile, facts: Facts, length: Array) -> Candidates:
    """It goes from the last cut to the first, so the last one that ties with the best so far wins."""
    search, none = tile.layout.search, xp.zeros_like(tile.sums_at(0))

    def add(position: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        sums = tile.sums_at(position)
        return totals[0] + sums, totals[1] + xp.where(tile.code_at(position) == MISSING, sums, 0)

    known, missing = fold(length, add, (none, none))
    if search.missing is not None:
        known -= missing
    scorer = Scorer(xp, search, facts, known, None if search.missing is None else missing, is_numeric=True)
    n_turns, left_weights = xp.maximum(length, 1) - 1, tile.left_weights

    def try_cut(turn: Array, scan: _Scan) -> _Scan:
        position = n_turns - 1 - turn
        passed = tile.sums_at(position + 1)
        left = scorer.part(scan.left - passed)
        left_weights[position] = left.weight
        is_cut = tile.code_at(position) != tile.code_at(position + 1)
        missing_right, score = apart(
            lambda: [xp.where(is_cut, own, NO_TEST) for own in scorer.cut_scores(left, None)]
        )
        best = apart(lambda: xp.maximum(score, scan.best))
        bar = lowest_tie(xp, best, scorer.tolerance)
        scan = scan._replace(
            left=left.sums,
            best=best,
            position=xp.minimum(scan.position, xp.where(score >= bar, position, n_turns)),
        )
        if scan.missing_left is not None:
            scan = scan._replace(missing_left=xp.where(score >= bar, missing_right < bar, scan.missing_left))
        if scan.n_cuts is not None:  # an empty bin repeats a cut
            scan = scan._replace(n_cuts=scan.n_cuts + ((score != NO_TEST) & (scorer.part(passed).weight > 0)))
        return scan

    zero = xp.zeros(known.shape[1], xp.uint32)
    extras = zero > 0 if scorer.places_missing else None, zero if search.criterion.uses_ratio else None
    scan = fold(n_turns, try_cut, _Scan(known, zero + NO_TEST, zero + n_turns, *extras))
    weight = in_each_lane(left_weights, scan.position)
    following = fold(n_turns, lambda position, count: count + (left_weights[position] <= weight), zero)
    cut = Cut(scan.best, zero > 0 if scan.missing_left is None else scan.missing_left, weight)
    candidates = scorer.two_way_candidates(
        cut, tile.code_at(scan.position).astype(xp.int32), tile.code_at(following)
    )
    return candidates if scan.n_cuts is None else candidates._replace(n_cuts=scan.n_cuts)


def _random_thresholds(tile: Tile, facts: Facts, length: Array) -> Candidates:
    search, none = tile.layout.search, xp.zeros_like(tile.sums_at(0))

    def survey(position: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (total, lowest, highest), sums, code = state, tile.sums_at(position), index(tile.code_at(position))
        is_known = (search.criterion.weight(xp, sums) > 0) & (code != MISSING)
        ends = xp.minimum(lowest, xp.where(is_known, code, lowest)), xp.maximum(highest, code * is_known)
        return total + sums, *ends

    def add(position: Array, parts: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, code = tile.sums_at(position), index(tile.code_at(position))
        return parts[0] + xp.where(code <= cut, sums, 0), parts[1] + xp.where(code == MISSING, sums, 0)

    zero = xp.zeros(none.shape[1], xp.uint32)
    total, lowest, highest = fold(length, survey, (none, ~zero, zero))
    cut = apart(lambda: index(drawn_code(facts, xp.minimum(lowest, highest), highest)))
    left, missing = fold(length, add, (none, none))
    scorer = Scorer(xp, search, facts, total - missing, None if search.missing is None else missing, True)
    return threshold_after(scorer, cut.astype(xp.int32), left - missing)


def _search_tiles(tile: Tile, fill: Callable[[Array], Array]) -> Found:
    layout = tile.layout
    most_lanes = tile.call.figures.shape[1] * layout.block.width + layout.n_lanes
    found = Buffer((len(Candidates._fields), most_lanes), xp.float64)

    def search_tile(number: Array) -> None:
        thresholds = _random_thresholds if layout.search.is_random else _best_thresholds
        candidates = thresholds(tile, tile.facts(number), fill(number))
        first_lane = number * (layout.n_items * layout.block.width)
        for row, field in enumerate(candidates):
            found[row, first_lane] = xp.broadcast_to(field, (layout.n_lanes,))

    repeat(tile.n_tiles, search_tile)
    return found.value


@kernel("layout", compiler_options=FAST_VECTORS)
def search_histograms(
    layout: Layout, histograms: Annotated[Array, "item code channel lane"], call: Call
) -> Found:
    def search() -> Found:
        tile = Tile(layout, call)
        return _search_tiles(tile, lambda number: tile.copy_from(histograms, number))

    return native(search)()


@kernel("layout", compiler_options=FAST_VECTORS)
def search_entries(layout: Layout, codes: Codes, entries: Entries, call: Call, slots: Slots) -> Found:
    def search() -> Found:
        tile = EntryTile(layout, Reader(layout.search.channels, layout.block, codes, entries, call, slots))
        return _search_tiles(tile, tile.add_entries)

    return native(search)()

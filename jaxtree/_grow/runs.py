"""A *run* is a lane's sums for each code that it has, in the order of the codes."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.scorer import NO_TEST, Cut, Scorer, Search, lowest_tie
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace


class Cells(NamedTuple):
    """What a back end sums: a cell for each code of each lane, in that order. Some may be empty."""

    lane: Annotated[Ints, "cell"]
    code: Annotated[Ints, "cell"]
    sums: Annotated[Ints, "channel cell"]


class Runs:
    """The lanes' runs, end to end. They leave out empty cells, and hold the missing rows apart."""

    def __init__(self, xp: Namespace, search: Search, cells: Cells, n_lanes: int) -> None:
        self.xp, self.n_lanes, self.missing = xp, n_lanes, None
        is_filled = search.criterion.weight(xp, cells.sums) > 0
        if search.missing is not None:
            is_missing = cells.code == MISSING
            lane, sums = xp.only(is_missing, cells.lane, n_lanes, cells.sums)
            self.missing = xp.set_at(xp.zeros((len(sums), n_lanes), sums.dtype), lane, sums)
            is_filled &= ~is_missing
        self.lane, self.code, self.sums = xp.keep(is_filled, cells.lane, n_lanes, cells.code, cells.sums)
        self.size = xp.add_at(xp.zeros(n_lanes, np.intp), self.lane, 1)
        self.first = self.size.cumsum() - self.size

    def accumulate(self, sums: Annotated[Ints, "channel cell"]) -> tuple[Ints, Ints]:
        """The running sums within each lane, and the lanes' totals. What overflows between lanes cancels."""
        xp = self.xp
        running = xp.concatenate([xp.zeros((len(sums), 1), sums.dtype), sums], axis=1).cumsum(1, sums.dtype)
        before = xp.pick(running, self.first)
        return running[:, 1:] - xp.pick(before, self.lane), xp.pick(running, self.first + self.size) - before

    def sum_where(self, is_counted: Annotated[Bools, "cell"]) -> Annotated[Ints, "channel lane"]:
        return self.accumulate(self.sums * is_counted)[1]


class Cuts(NamedTuple):
    best: Cut
    place: Annotated[Ints, "lane"]  # of the best among the candidates
    is_test: Annotated[Bools, "candidate"]


def best_cuts(scorer: Scorer, lane: Ints, left_sums: Annotated[Ints, "channel candidate"]) -> Cuts:
    """In each lane, the first candidate that ties with the best."""
    xp, n_lanes, left = scorer.xp, len(scorer.tolerance), scorer.part(left_sums)
    missing_right, score = scorer.cut_scores(left, lane)
    best: Floats = xp.max_at(xp.full(n_lanes, NO_TEST), lane, score)
    bar = lowest_tie(xp, best, scorer.tolerance)
    tied_lane, tied = xp.only(score >= xp.pick(bar, lane), lane, n_lanes, xp.arange(len(lane)))
    index = xp.min_at(xp.full(n_lanes, len(lane), tied.dtype), tied_lane, tied)
    return Cuts(
        Cut(best, xp.pick(missing_right, index) < bar, xp.pick(left.weight, index) * (best != NO_TEST)),
        index,
        score >= 0,
    )

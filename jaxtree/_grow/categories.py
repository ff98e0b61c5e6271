"""Tests on categories. Each gives the lanes' candidates, and the branch of every category in the runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.criteria.base import Part, real
from jaxtree._grow.random_cuts import random_categories
from jaxtree._grow.rules import CategoricalSplit
from jaxtree._grow.runs import Runs, best_cuts
from jaxtree._grow.scorer import ALL_KNOWN, NONE_MISSING, Candidates, Cut, Scorer
from jaxtree._runtime.namespace import Bools, Ints

_MOST_FOR_ALL_SUBSETS = 8
_PLACE_BITS = 16

Places = Annotated[Ints, "cell"]  # of each category in its lane


class Subsets(NamedTuple):
    cut: Cut
    goes_left: Annotated[Bools, "cell"]


def multiway(scorer: Scorer, runs: Runs, place: Places) -> tuple[Candidates, Ints]:
    xp = scorer.xp

    def terms(branch: Part, lane: Ints | None) -> list[np.ndarray]:
        cost = scorer.criterion.cost(xp, branch, scorer.part_of_lanes(scorer.placed, lane))
        if scorer.criterion.may_refuse:
            cost = xp.where(branch.weight > 0, cost, 0)
        return [cost, real(scorer.is_large_enough(branch, lane)), scorer.information(branch.weight, lane)]

    totals = [
        xp.add_at(xp.zeros(runs.n_lanes), runs.lane, term)
        for term in terms(scorer.part(runs.sums), runs.lane)
    ]
    n_branches, missing_branch = runs.size, NONE_MISSING
    if scorer.missing is not None:
        missing_branch = xp.where(scorer.missing.weight > 0, runs.size, NONE_MISSING)
        if scorer.places_missing:  # in a last branch of their own
            totals = [total + term for total, term in zip(totals, terms(scorer.missing, None), strict=True)]
            n_branches = n_branches + (scorer.missing.weight > 0)
    remaining, n_large, information = totals
    score = scorer.score(remaining, n_large >= 2, None)
    return scorer.candidates(score, information, n_branches, missing_branch, 0, 0, 0, 0), place


def one_vs_rest(scorer: Scorer, runs: Runs, place: Places) -> tuple[Candidates, Ints]:
    cut, index, _ = best_cuts(scorer, runs.lane, runs.sums)
    return _two_way(scorer, runs, Subsets(cut, place == scorer.xp.pick(index - runs.first, runs.lane)))


def subset(scorer: Scorer, runs: Runs, place: Places) -> tuple[Candidates, Ints]:
    xp, n_line_ups = scorer.xp, scorer.criterion.n_line_ups
    if n_line_ups == 1:
        return _two_way(scorer, runs, _best_of_line_up(scorer, runs, place, 0))
    is_small = runs.size <= _MOST_FOR_ALL_SUBSETS

    def try_line_up(index: Ints, best: Subsets) -> Subsets:
        found = _best_of_line_up(scorer, runs, place, index)
        is_better = ~is_small & scorer.is_better(found.cut.score, best.cut.score)
        cut = Cut._make(xp.where(is_better, new, old) for new, old in zip(found.cut, best.cut, strict=True))
        return Subsets(cut, xp.where(xp.pick(is_better, runs.lane), found.goes_left, best.goes_left))

    best = _best_of_all_subsets(scorer, runs, place, is_small)
    return _two_way(scorer, runs, xp.loop(xp.where(is_small.all(), 0, n_line_ups), try_line_up, best))


def _drawn(scorer: Scorer, runs: Runs, place: Places, is_subset: bool) -> tuple[Candidates, Ints]:
    return _two_way(scorer, runs, Subsets(*random_categories(scorer, runs, place, is_subset)))


def _best_of_line_up(scorer: Scorer, runs: Runs, place: Places, index: Ints | int) -> Subsets:
    xp, lane = scorer.xp, runs.lane
    node, impurity = scorer.part_of_lanes(scorer.node, lane), xp.pick(scorer.impurity, lane)
    mean = scorer.criterion.line_up(xp, index, scorer.part(runs.sums), node, impurity)
    # Rounded, so that equal means tie whatever their sums' rounding, and leave their categories in order.
    key = xp.rint(mean * 2**32).astype(np.int64) << _PLACE_BITS | place
    order = xp.order_within(lane, key)
    cut, last, _ = best_cuts(scorer, lane, runs.accumulate(xp.pick(runs.sums, order))[0])
    return Subsets(cut, key <= xp.pick(xp.pick(key, xp.pick(order, last)), lane))


def _best_of_all_subsets(scorer: Scorer, runs: Runs, place: Places, is_small: Bools) -> Subsets:
    """A lane's candidate k sends left the categories whose bits are set in k. The last one never goes."""
    xp, n_bits = scorer.xp, _MOST_FOR_ALL_SUBSETS - 1
    n_subsets = 1 << xp.where(is_small, xp.maximum(runs.size - 1, 0), 0)
    lane, bits = xp.spread(n_subsets, runs.n_lanes << n_bits)
    first, left = xp.pick(runs.first, lane), xp.zeros((len(runs.sums), len(lane)), runs.sums.dtype)
    for bit in range(min(xp.length(runs.size.max(), n_bits), n_bits)):
        left += xp.pick(runs.sums, first + bit) * (bits >> bit & 1).astype(bool)
    cut, index, _ = best_cuts(scorer, lane, left)
    return Subsets(cut, xp.pick(xp.pick(bits, index), runs.lane) >> xp.minimum(place, n_bits) & 1 == 1)


def _two_way(scorer: Scorer, runs: Runs, best: Subsets) -> tuple[Candidates, Ints]:
    candidates = scorer.two_way_candidates(best.cut)
    goes_left = best.goes_left
    if scorer.places_missing:
        goes_left = goes_left | scorer.xp.pick(candidates.low_code == ALL_KNOWN, runs.lane)
    return candidates, (~goes_left).astype(np.intp)


TESTS: dict[CategoricalSplit, Callable[[Scorer, Runs, Places], tuple[Candidates, Ints]]] = {
    "multiway": multiway,
    "one_vs_rest": one_vs_rest,
    "subset": subset,
}
RANDOM_TESTS = TESTS | {
    "one_vs_rest": partial(_drawn, is_subset=False),
    "subset": partial(_drawn, is_subset=True),
}

"""splitter="random": each lane has one candidate, drawn by a hash of its column and its node's path."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from jaxtree._grow.runs import Runs
from jaxtree._grow.scorer import Candidates, Cut, Facts, Scorer, lowest_tie
from jaxtree._grow.shuffle import draw
from jaxtree._runtime.namespace import Bools, Ints


def _lane_draws(facts: Facts) -> Ints:
    """A negative salt leaves nothing to chance: it is minus the draw."""
    assert facts.salt is not None
    is_drawn = facts.salt >= 0
    return draw(facts.column, abs(facts.salt)) * is_drawn - facts.salt.astype(np.int64) * ~is_drawn


def drawn_code(facts: Facts, lowest: Ints, highest: Ints) -> Ints:
    """The last that goes left: any from the lane's lowest to just below its highest, with equal chances."""
    return lowest + (_lane_draws(facts) * (highest - lowest).astype(np.int64) >> 32)


def only_cut(scorer: Scorer, left_sums: Annotated[Ints, "channel lane"]) -> Cut:
    left = scorer.part(left_sums)
    missing_right, score = scorer.cut_scores(left, None)
    return Cut(score, missing_right < lowest_tie(scorer.xp, score, scorer.tolerance), left.weight)


def threshold_after(scorer: Scorer, code: Ints, left_sums: Annotated[Ints, "channel lane"]) -> Candidates:
    return scorer.two_way_candidates(only_cut(scorer, left_sums), code, code + 1)


def random_thresholds(scorer: Scorer, runs: Runs) -> Candidates:
    xp = scorer.xp
    code = drawn_code(scorer.facts, *(xp.pick(runs.code, runs.first + end) for end in (0, runs.size - 1)))
    return threshold_after(scorer, code, runs.sum_where(runs.code <= xp.pick(code, runs.lane)))


def random_categories(scorer: Scorer, runs: Runs, place: Ints, is_subset: bool) -> tuple[Cut, Bools]:
    """One category goes left. In a subset the next goes right, and each of the others tosses a coin."""
    xp, size = scorer.xp, scorer.xp.maximum(runs.size, 1)
    chosen = drawn_code(scorer.facts, 0 * size, size)
    goes_left = place == xp.pick(chosen, runs.lane)
    if is_subset:
        coin = draw(runs.code, xp.pick(_lane_draws(scorer.facts), runs.lane)) & 1 == 1
        goes_left |= coin & (place != xp.pick((chosen + 1) % size, runs.lane))
    return only_cut(scorer, runs.sum_where(goes_left)), goes_left

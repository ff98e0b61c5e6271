"""From runs of sums to each lane's best test."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow import categories
from jaxtree._grow.random_cuts import random_thresholds
from jaxtree._grow.runs import Cells, Runs, best_cuts
from jaxtree._grow.scorer import NO_TEST, Candidates, Facts, Scorer, Search
from jaxtree._runtime.namespace import Floats, Ints, Namespace


class Listing(NamedTuple):
    """The categories of every lane's test, in the order of lanes and codes."""

    lane: Annotated[Ints, "category"]
    place: Annotated[Ints, "category"]  # in its lane
    code: Annotated[Ints, "category"]
    branch: Annotated[Ints, "category"]
    weight: Annotated[Ints, "category"]


class Found(NamedTuple):
    candidates: Annotated[Floats, "field lane"]
    listing: Listing | None = None


def search_cells(
    xp: Namespace, search: Search, is_categorical: bool, cells: Cells, facts: Annotated[Floats, "field lane"]
) -> Found:
    runs = Runs(xp, search, cells, n_lanes=facts.shape[1])
    if not len(runs.lane):
        return Found(xp.full((len(Candidates._fields), runs.n_lanes), NO_TEST))
    running, known = runs.accumulate(runs.sums)
    scorer = Scorer(xp, search, Facts(*facts), known, runs.missing, is_numeric=not is_categorical)
    if not is_categorical:
        found = (
            random_thresholds(scorer, runs) if search.is_random else _best_thresholds(scorer, runs, running)
        )
        return Found(found.stacked(xp))
    place = xp.arange(len(runs.lane)) - xp.pick(runs.first, runs.lane)
    tests = categories.RANDOM_TESTS if search.is_random else categories.TESTS
    candidates, branch = tests[search.categorical_split](scorer, runs, place)
    listing = Listing(runs.lane, place, runs.code, branch, scorer.part(runs.sums).weight)
    return Found(candidates._replace(n_listed=runs.size).stacked(xp), listing)


def _best_thresholds(scorer: Scorer, runs: Runs, running: Annotated[Ints, "channel cell"]) -> Candidates:
    xp, (cut, index, is_test) = scorer.xp, best_cuts(scorer, runs.lane, running)
    candidates = scorer.two_way_candidates(cut, xp.pick(runs.code, index), xp.pick(runs.code, index + 1))
    if not scorer.criterion.uses_ratio:
        return candidates
    return candidates._replace(
        n_cuts=xp.add_at(xp.zeros(runs.n_lanes), runs.lane, is_test.astype(np.float64))
    )

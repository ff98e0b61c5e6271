"""Choose each node's test from its lanes' best."""

from __future__ import annotations

import copy
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from jaxtree._grow.scorer import NO_TEST, Candidates, Facts, lowest_tie
from jaxtree._grow.search import Found, Listing
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

NodeFacts = Annotated[Floats, "field node"]

_LANE_BITS = 32
_NO_LANE = np.iinfo(np.int64).max


class Lanes(NamedTuple):
    """Some lanes that have been searched."""

    node: Annotated[Ints, "lane"]
    slot: Annotated[Ints, "lane"]  # negative where there is no lane
    found: Found


class Columns(NamedTuple):
    """What the choice needs to know of the table and the limits."""

    column: Annotated[Ints, "slot"]
    n_categories: Annotated[Ints, "slot"]
    n_bins: Annotated[Ints, "slot"]
    fewest_categories: Annotated[Ints, ""]  # in any column; a numeric one has 0
    least_score: Annotated[Floats, ""]


class Noise(NamedTuple):
    """What the correction for chance needs to know of each node."""

    gain: Floats  # on average, of one test in two that has nothing to do with the target
    n_directions: Floats  # in which a branch's value can stray
    odds: Floats  # see `Spread`
    n_rows: Floats
    impurity: Floats


class Lists(NamedTuple):
    """The categorical tests' lists. Each has its own stretch, which may be longer than it is."""

    key: Annotated[Ints, "category"]  # see `list_key`
    branch: Annotated[Ints, "category"]
    weight: Annotated[Floats, "category"]  # known

    def take(self, index: Ints) -> Lists:
        return Lists._make(field[index] for field in self)

    @property
    def code(self) -> Ints:
        return self.key & 2**_LANE_BITS - 1


def list_key(first_listed: Ints, code: Ints) -> Ints:
    """It rises through all the lists, so one search finds a category in any of them."""
    return first_listed.astype(np.int64) << _LANE_BITS | code


class Chosen(NamedTuple):
    """The nodes' tests so far."""

    fields: Annotated[Floats, "field node"]  # of `Candidates`, and then the slot
    first_listed: Annotated[Ints, "node"]
    lists: Lists | None


class Contest:
    """Lanes that compete within their nodes, as a criterion's `rank` sees them. Arrays are [lane]."""

    def __init__(
        self,
        xp: Namespace,
        candidates: Candidates,
        node: Ints,
        slot: Ints,
        facts: Facts,
        columns: Columns,
        noise: Noise | None,
    ) -> None:
        self.xp, self.node, self.slot, self.facts, self.columns = xp, node, slot, facts, columns
        self.gain, self.information, self.n_cuts = candidates[:3]
        self.n_branches, self.n_listed, self.noise = candidates.n_branches, candidates.n_listed, noise
        self.has_test = (self.gain != NO_TEST) & (slot >= 0)
        self.fewest_categories = columns.fewest_categories

    def with_gain(self, gain: Floats) -> Contest:
        twin = copy.copy(self)
        twin.gain = gain
        return twin

    @property
    def tolerance(self) -> Floats:
        return self.of_node(TOLERANCE * self.facts.impurity)

    @property
    def n_categories(self) -> Ints:
        return self.xp.pick(self.columns.n_categories, self.slot)

    def of_node(self, values: Annotated[np.ndarray, "node"]) -> np.ndarray:
        return self.xp.pick(values, self.node)

    def total(self, values: np.ndarray) -> Floats:
        zeros = self.xp.zeros(len(self.facts.impurity))
        return self.of_node(self.xp.add_at(zeros, self.node, values.astype(np.float64)))

    def any(self, flags: Bools) -> Bools:
        return self.total(flags) > 0

    def mean(self, values: Floats, is_counted: Bools) -> Floats:
        return self.total(self.xp.where(is_counted, values, 0)) / self.xp.maximum(self.total(is_counted), 1)

    def ratio(self, gain: Floats) -> Floats:
        return gain / self.xp.where(self.information > 0, self.information, np.inf)


class Ranking(Protocol):
    """A criterion, or its correction for chance."""

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]: ...


def choose(
    xp: Namespace,
    ranking: Ranking,
    chosen: Chosen,
    parts: list[Lanes],
    facts: NodeFacts,
    columns: Columns,
    noise: Noise | None,
) -> Chosen:
    """Give a test to each node that has lanes in `parts`, where all its lanes must be."""
    lanes = xp.join([(part.node, part.slot, part.found.candidates) for part in parts])
    fields, winner = xp.run(_pick_winners, ranking, chosen.fields, *lanes, facts, columns, noise)
    chosen, n_before = chosen._replace(fields=fields), 0
    for node, _, (_, listing) in parts:
        if listing is not None:
            chosen = xp.run(_list_winners, None, chosen, node, listing, winner, np.int64(n_before))
        n_before += len(node)
    return chosen


def _pick_winners(
    xp: Namespace,
    ranking: Ranking,
    earlier: Annotated[Floats, "field node"],
    node: Annotated[Ints, "lane"],
    slot: Annotated[Ints, "lane"],
    candidates: Annotated[Floats, "field lane"],
    facts: NodeFacts,
    columns: Columns,
    noise: Noise | None,
) -> tuple[Annotated[Floats, "field node"], Annotated[Ints, "node"]]:
    """The first column that ties with the best wins. If its score is too low, it gets no branches."""
    contest = Contest(xp, Candidates(*candidates), node, slot, Facts(*facts), columns, noise)
    n_nodes = facts.shape[1]
    score, may_win = ranking.rank(xp, contest)
    score = xp.where(may_win, score, NO_TEST)
    best = xp.max_at(xp.full(n_nodes, NO_TEST), node, score)
    is_tied = score >= contest.of_node(lowest_tie(xp, best, TOLERANCE * contest.facts.impurity))
    tied_node, tied = xp.only(is_tied, node, n_nodes, xp.arange(len(node)))
    order = xp.pick(columns.column, xp.pick(slot, tied)).astype(np.int64) << _LANE_BITS | tied
    first = xp.min_at(xp.full(n_nodes, _NO_LANE), tied_node, order)
    winner = first & 2**_LANE_BITS - 1

    new = Candidates(*xp.pick(candidates, winner))
    new = new._replace(n_branches=new.n_branches * (best >= columns.least_score * (1 - TOLERANCE)))
    return xp.where(first == _NO_LANE, earlier, xp.asarray([*new, xp.pick(slot, winner)])), winner


def _list_winners(
    xp: Namespace, _: None, chosen: Chosen, node: Ints, listing: Listing, winner: Ints, first_lane: Ints
) -> Chosen:
    assert chosen.lists is not None
    has_won, n_lanes = xp.pick(winner, node) == first_lane + xp.arange(len(node)), len(node)
    lane, place, code, branch, weight = xp.only(
        xp.pick(has_won, listing.lane), listing.lane, n_lanes, *listing[1:]
    )
    first = xp.pick(chosen.first_listed, xp.pick(node, lane))
    index = xp.where(lane < n_lanes, first + place, len(chosen.lists.key))
    new = zip(chosen.lists, (list_key(first, code), branch, weight), strict=True)
    return chosen._replace(lists=Lists._make(xp.set_at(field, index, values) for field, values in new))

"""The gain of a test, and the limits on its branches. A *lane* is one column of one node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.base import Criterion, Part, entropy_term, real
from jaxtree._grow.fixed_point import Scales
from jaxtree._grow.rules import CategoricalSplit
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

NO_TEST = -1.0  # in place of a gain
NONE_MISSING = -1  # in place of the missing rows' branch
ALL_KNOWN = 2**31 - 1  # in place of a last code: the test parts the known values from the missing


@dataclass(frozen=True)
class Search:
    """All that a search is compiled for."""

    channels: Channels
    categorical_split: CategoricalSplit
    missing: Literal["fractional", "learned"] | None  # None if the table lacks no value
    is_random: bool = False
    is_monotonic: bool = False

    @property
    def criterion(self) -> Criterion:
        return self.channels.criterion


class Facts(NamedTuple):
    """What the search is told of each node. They travel as the rows of one float64 array."""

    weight_scale: Floats
    rows_scale: Floats
    centre: Floats
    deviation_scale: Floats
    impurity: Floats
    weight: Floats
    root_weight: Floats
    least_weight: Floats  # of a branch, like the next
    least_rows: Floats
    # Only in a *steered* search: a random or a monotonic one.
    salt: Floats | None = None
    lower: Floats | None = None  # bounds on the children's values
    upper: Floats | None = None
    tag: Floats | None = None  # the one fact of a lane; an item has a row for each of its lanes

    @classmethod
    def of_items(cls, facts: Annotated[Floats, "field item"]) -> Facts:
        return cls(*facts[:MOST_NODE_FACTS])

    @property
    def scales(self) -> Scales:
        return Scales(*self[:4])

    @property
    def column(self) -> Ints:
        assert self.tag is not None
        return self.tag.astype(np.int32) >> 2

    @property
    def direction(self) -> Ints:
        assert self.tag is not None
        return (self.tag.astype(np.int32) & 3) - 1


MOST_NODE_FACTS = len(Facts._fields) - 1


def tags_of(column: Ints, directions: tuple[int, ...] | None) -> Floats:
    """A column's number and its monotonic direction, in one."""
    return 4.0 * column + 1 + (0 if directions is None else np.array(directions)[column])


def facts_by_lane(xp: Namespace, facts: Annotated[Floats, "field item"], width: int) -> Floats:
    if len(facts) <= MOST_NODE_FACTS:
        return facts.repeat(width, axis=1)
    return xp.vstack([facts[:MOST_NODE_FACTS].repeat(width, axis=1), facts[MOST_NODE_FACTS:].T.ravel()])


class Candidates(NamedTuple):
    """Each lane's best test. These too travel as the rows of one float64 array."""

    gain: Floats  # or NO_TEST
    information: Floats  # the gain ratio's denominator
    n_cuts: Floats  # that a numeric test was chosen from
    n_branches: Floats
    missing_branch: Floats  # or NONE_MISSING
    low_code: Floats  # the two codes that a numeric test parts
    high_code: Floats
    left_weight: Floats  # known, in fixed point, like the next
    right_weight: Floats
    n_listed: Floats  # categories

    def stacked(self, xp: Namespace) -> Annotated[Floats, "field lane"]:
        zeros = xp.zeros(self.gain.shape)
        return xp.asarray([field + zeros for field in self])


class Cut(NamedTuple):
    """Each lane's best division of its known values in two."""

    score: Floats  # the gain times the node's weight, or NO_TEST
    missing_left: Bools
    left_weight: Ints  # known


def lowest_tie(xp: Namespace, best: Floats, tolerance: Floats) -> Floats:
    """The tie rule: the first candidate whose score reaches this one wins."""
    return xp.maximum(best - tolerance, 0)


class Scorer:
    """Scores ways to divide each lane's entries, given the sums [channel, lane] of the known and missing."""

    def __init__(
        self, xp: Namespace, search: Search, facts: Facts, known: Ints, missing: Ints | None, is_numeric: bool
    ) -> None:
        self.xp, self.search, self.criterion, self.facts = xp, search, search.criterion, facts
        scale = facts.weight_scale if self.criterion.needs_scale else None
        self.known = self.node = self.part(known)._replace(scale=scale)
        self.missing = None if missing is None else self.part(missing)
        if self.missing is not None:
            self.node = Part(known + self.missing.sums, self.known.weight + self.missing.weight, scale)
        self.places_missing = search.missing == "learned"
        self.placed = self.node if self.places_missing else self.known  # what the branches share
        self.cost = self.criterion.cost(xp, self.placed, self.placed)
        self.node_weight = real(xp.maximum(self.node.weight, 1))
        self.unit = self.criterion.unit(facts.scales)
        self.impurity = facts.impurity * self.unit
        self.tolerance = TOLERANCE * self.impurity * self.node_weight
        least = self.criterion.least_weight(xp, facts, real(self.placed.weight), self.node_weight, is_numeric)
        least = xp.minimum(least * (1 - TOLERANCE), self.node_weight)  # two branches cannot both have more
        self.least_weight = xp.maximum(xp.ceil(least), 1).astype(known.dtype)

    def part(self, sums: Ints) -> Part:
        return Part(sums, self.criterion.weight(self.xp, sums))

    def of_lanes(self, values: np.ndarray, lane: Ints | None) -> np.ndarray:
        """Wherever a method takes `lane`, it says whose each candidate is. None means one in each lane."""
        return values if lane is None else self.xp.pick(values, lane)

    def part_of_lanes(self, part: Part, lane: Ints | None) -> Part:
        return Part._make(None if field is None else self.of_lanes(field, lane) for field in part)

    def is_large_enough(self, branch: Part, lane: Ints | None) -> Bools:
        is_heavy = branch.weight >= self.of_lanes(self.least_weight, lane)
        if not self.search.channels.counts_rows:
            return is_heavy
        rows = real(branch.sums[-1])
        if self.missing is not None and not self.places_missing:  # its share of the fragments
            per_weight = real(self.missing.sums[-1]) / real(self.xp.maximum(self.known.weight, 1))
            rows = rows + self.of_lanes(per_weight, lane) * real(branch.weight)
        least = self.facts.least_rows * self.facts.rows_scale * (1 - TOLERANCE)
        return is_heavy & (rows >= self.of_lanes(least, lane))

    def is_better(self, score: Floats, earlier: Floats) -> Bools:
        """A later kind of candidate has to do more than tie."""
        return (score != NO_TEST) & ((earlier == NO_TEST) | (score > earlier + self.tolerance))

    def cut_scores(self, left: Part, lane: Ints | None) -> tuple[Floats, Floats]:
        """For known values that go left: the score with the missing on the right, and at their best."""
        if self.missing is None or not self.places_missing:
            return (score := self._two_way(left, lane)), score
        xp, missing = self.xp, self.part_of_lanes(self.missing, lane)
        with_missing = Part(left.sums + missing.sums, left.weight + missing.weight)
        is_cut = (left.weight > 0) & (left.weight < self.of_lanes(self.known.weight, lane))
        on_right, on_left = (
            xp.where(is_cut, self._two_way(own, lane), NO_TEST) for own in (left, with_missing)
        )
        return on_right, xp.maximum(on_right, on_left)

    def _two_way(self, left: Part, lane: Ints | None) -> Floats:
        xp, placed = self.xp, self.part_of_lanes(self.placed, lane)
        right = Part(placed.sums - left.sums, placed.weight - left.weight)
        remaining = self.criterion.cost(xp, left, placed) + self.criterion.cost(xp, right, placed)
        is_test = self.is_large_enough(left, lane) & self.is_large_enough(right, lane)
        if self.search.is_monotonic:
            is_test &= self._keeps_order(left, right, lane)
        return self.score(remaining, is_test, lane)

    def score(self, remaining: Floats, is_test: Bools, lane: Ints | None) -> Floats:
        """Of tests whose branches cost that much together."""
        saved = self.of_lanes(self.cost, lane) - remaining
        if self.criterion.may_refuse:  # NaN fails too
            is_test &= (saved >= -self.of_lanes(self.tolerance, lane)) & (saved < np.inf)
        return self.xp.where(is_test, self.xp.maximum(saved, 0), NO_TEST)

    def _keeps_order(self, left: Part, right: Part, lane: Ints | None) -> Bools:
        """On a constrained column, the branches' values must be in order, and within the node's bounds."""
        xp, facts = self.xp, Facts._make(self.of_lanes(field, lane) for field in self.facts)  # type: ignore[arg-type]
        first, second = (self.criterion.level(xp, branch, facts.scales) for branch in (left, right))
        slack = TOLERANCE * xp.sqrt(facts.impurity)
        is_within = (xp.minimum(first, second) + slack >= facts.lower) & (
            xp.maximum(first, second) - slack <= facts.upper
        )
        return (facts.direction == 0) | (is_within & ((first - second) * facts.direction <= slack))

    def two_way_candidates(self, cut: Cut, low_code: Ints | int = 0, high_code: Ints | int = 0) -> Candidates:
        """The cuts; or the known rows against the missing, where that is allowed and better."""
        xp, (score, missing_left, left_weight), missing_branch = self.xp, cut, NONE_MISSING
        placed_left = left_weight
        if self.missing is not None and self.places_missing:
            apart = self._two_way(self.known, None)
            is_apart = self.is_better(apart, score)
            score, low_code = xp.where(is_apart, apart, score), xp.where(is_apart, ALL_KNOWN, low_code)
            left_weight = xp.where(is_apart, self.known.weight, left_weight)
            missing_left = missing_left & ~is_apart
            placed_left = left_weight + xp.where(missing_left, self.missing.weight, 0)
        if self.missing is not None:
            missing_branch = xp.where(self.missing.weight == 0, NONE_MISSING, ~missing_left)
        information = 0.0
        if self.criterion.uses_ratio:
            information = self.information(placed_left) + self.information(self.placed.weight - placed_left)
        weights = (
            (left_weight, self.known.weight - left_weight) if self.search.missing == "fractional" else (0, 0)
        )
        return self.candidates(score, information, 2, missing_branch, low_code, high_code, *weights)

    def information(self, weight: Ints, lane: Ints | None = None) -> Floats:
        """One branch's term in the intrinsic value times the node's weight."""
        return entropy_term(self.xp, weight, self.of_lanes(self.placed.weight, lane))

    def candidates(self, score: Floats, information: Floats | float, *test: Ints | int) -> Candidates:
        """`test` is the fields from `n_branches` to `right_weight`."""
        xp = self.xp
        gain = xp.where(score == NO_TEST, NO_TEST, score / self.node_weight / self.unit)
        if self.missing is not None:
            information = information + self.criterion.unplaced_information(
                xp, self.known.weight, self.missing.weight
            )
        return Candidates._make([gain, information / self.node_weight, 1, *test, 0])

"""The split evaluator: the gain of a split, the limits on its branches, and numeric thresholds.

Every back end scores splits with this code. A *pair* is one feature of one node.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.criteria.base import BaseCriterion, Part, Statistics, entropy_term, real
from jaxtree._grow.params import CategoricalSplit, Missing
from jaxtree._grow.sampling import DRAWS, draw
from jaxtree._grow.state import ALL_KNOWN, NO_SPLIT, NONE_MISSING, NodeStats, SplitInfo
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class SplitSearch:
    """The settings of a split search. Kernels are compiled once for each distinct value."""

    statistics: Statistics
    categorical_split: CategoricalSplit
    missing: Missing | None  # None if the table lacks no value
    is_random: bool = False
    is_monotonic: bool = False
    takes_middle: bool = False  # in a random search: the middle of the range in place of a random threshold
    may_separate: bool = True  # known against missing values, where `missing` offers that split

    @property
    def criterion(self) -> BaseCriterion:
        return self.statistics.criterion

    @property
    def is_fractional(self) -> bool:
        """Whether there can be fractional samples."""
        return self.missing in ("auto", "fractional")


class BinarySplit(NamedTuple):
    """Each pair's best way to send its known values left or right."""

    score: Floats  # the gain times the node's weight, or NO_SPLIT
    missing_left: Bools
    left_weight: Ints  # known


def lowest_tie(xp: Namespace, best: Floats, tolerance: Floats) -> Floats:
    """Return the lowest score that ties with the best. The first candidate that reaches it wins."""
    return xp.maximum(best - tolerance, 0)


class SplitEvaluator:
    """Scores splits, given the sums [statistic, pair] of each pair's known and missing values.

    Where a method takes `pair`, it says which pair each candidate belongs to. None means one candidate for
    each.
    """

    def __init__(
        self,
        xp: Namespace,
        search: SplitSearch,
        stats: NodeStats,
        known: Ints,
        missing: Ints | None,
        is_numeric: bool,
    ) -> None:
        self.xp, self.search, self.criterion, self.stats = xp, search, search.criterion, stats
        scale = stats.weight_scale if self.criterion.needs_scale else None
        self.known = self.node = self.part(known)._replace(scale=scale)
        self.missing = None if missing is None else self.part(missing)
        if self.missing is not None:
            self.node = Part(known + self.missing.sums, self.known.weight + self.missing.weight, scale)
        self.is_numeric, self.places_missing = is_numeric, search.missing == "learned"
        self.placed = self.node if self.places_missing else self.known  # what the branches share
        self.cost = self.criterion.cost(xp, self.placed, self.placed)
        self.node_weight = real(xp.maximum(self.node.weight, 1))
        self.unit = self.criterion.unit(stats.scales)
        self.impurity = stats.impurity * self.unit
        self.tolerance = TOLERANCE * self.impurity * self.node_weight
        minimum = self.criterion.min_weight(xp, stats, real(self.placed.weight), self.node_weight, is_numeric)
        # Two branches cannot both have more than the node.
        minimum = xp.minimum(minimum * (1 - TOLERANCE), self.node_weight)
        self.min_weight = xp.maximum(xp.ceil(minimum), 1).astype(known.dtype)

    def part(self, sums: Ints) -> Part:
        return Part(sums, self.criterion.weight(self.xp, sums))

    def by_pair(self, values: np.ndarray, pair: Ints | None) -> np.ndarray:
        """Return, for each candidate, the value of its pair."""
        return values if pair is None else self.xp.pick(values, pair)

    def part_by_pair(self, part: Part, pair: Ints | None) -> Part:
        return Part._make(None if field is None else self.by_pair(field, pair) for field in part)

    def is_large_enough(self, branch: Part, pair: Ints | None) -> Bools:
        """Return which branches have the minimum weight and number of rows."""
        is_heavy = branch.weight >= self.by_pair(self.min_weight, pair)
        if not self.search.statistics.counts_rows:
            return is_heavy
        rows = real(branch.sums[-1])
        if self.missing is not None and not self.places_missing:  # its share of the fractional samples
            per_weight = real(self.missing.sums[-1]) / real(self.xp.maximum(self.known.weight, 1))
            rows = rows + self.by_pair(per_weight, pair) * real(branch.weight)
        minimum = self.stats.min_rows * self.stats.rows_scale * (1 - TOLERANCE)
        return is_heavy & (rows >= self.by_pair(minimum, pair))

    def is_better(self, score: Floats, earlier: Floats) -> Bools:
        """Return where a later kind of candidate beats an earlier one by more than a tie."""
        return (score != NO_SPLIT) & ((earlier == NO_SPLIT) | (score > earlier + self.tolerance))

    def binary_scores(self, left: Part, pair: Ints | None) -> tuple[Floats, Floats]:
        """Score sending these known values left: with the missing on the right, and on their best side."""
        if self.missing is None or not self.places_missing:
            return (score := self._binary_score(left, pair)), score
        xp, missing = self.xp, self.part_by_pair(self.missing, pair)
        with_missing = Part(left.sums + missing.sums, left.weight + missing.weight)
        has_both_sides = (left.weight > 0) & (left.weight < self.by_pair(self.known.weight, pair))
        on_right, on_left = (
            xp.where(has_both_sides, self._binary_score(side, pair), NO_SPLIT)
            for side in (left, with_missing)
        )
        return on_right, xp.maximum(on_right, on_left)

    def _binary_score(self, left: Part, pair: Ints | None) -> Floats:
        xp, placed = self.xp, self.part_by_pair(self.placed, pair)
        right = Part(placed.sums - left.sums, placed.weight - left.weight)
        remaining = self.criterion.cost(xp, left, placed) + self.criterion.cost(xp, right, placed)
        is_valid = self.is_large_enough(left, pair) & self.is_large_enough(right, pair)
        if self.search.is_monotonic:
            is_valid &= self._keeps_order(left, right, pair)
        return self.score(remaining, is_valid, pair)

    def score(self, remaining: Floats, is_valid: Bools, pair: Ints | None) -> Floats:
        """Return the scores of splits whose branches' costs add up to `remaining`."""
        saved = self.by_pair(self.cost, pair) - remaining
        if self.criterion.may_refuse:  # NaN fails too
            is_valid &= (saved >= -self.by_pair(self.tolerance, pair)) & (saved < np.inf)
        return self.xp.where(is_valid, self.xp.maximum(saved, 0), NO_SPLIT)

    def _keeps_order(self, left: Part, right: Part, pair: Ints | None) -> Bools:
        """Return where the branches' values obey the feature's monotonic constraint and the node's bounds."""
        xp, stats = self.xp, NodeStats._make(self.by_pair(field, pair) for field in self.stats)
        first, second = (self.criterion.monotonic_value(xp, branch, stats.scales) for branch in (left, right))
        slack = TOLERANCE * xp.sqrt(stats.impurity)
        is_within = (xp.minimum(first, second) + slack >= stats.lower) & (
            xp.maximum(first, second) - slack <= stats.upper
        )
        return (stats.direction == 0) | (is_within & ((first - second) * stats.direction <= slack))

    def binary_splits(
        self, split: BinarySplit, low_bin: Ints | int = 0, high_bin: Ints | int = 0
    ) -> SplitInfo:
        """Return the binary splits, or known against missing values where that is allowed and better."""
        xp, (score, missing_left, left_weight), missing_branch = self.xp, split, NONE_MISSING
        placed_left = left_weight
        if self.missing is not None and self.places_missing:
            separated = self._binary_score(self.known, None)
            is_separated = self.is_better(separated, score) & self.search.may_separate
            score = xp.where(is_separated, separated, score)
            low_bin = xp.where(is_separated, ALL_KNOWN, low_bin)
            left_weight = xp.where(is_separated, self.known.weight, left_weight)
            missing_left = missing_left & ~is_separated
            placed_left = left_weight + xp.where(missing_left, self.missing.weight, 0)
        if self.missing is not None:
            missing_branch = xp.where(self.missing.weight == 0, NONE_MISSING, ~missing_left)
        information = 0.0
        if self.criterion.uses_ratio:
            information = self.information(placed_left) + self.information(self.placed.weight - placed_left)
        weights = (left_weight, self.known.weight - left_weight) if self.search.is_fractional else (0, 0)
        return self.split_info(score, information, 2, missing_branch, low_bin, high_bin, *weights)

    def information(self, weight: Ints, pair: Ints | None = None) -> Floats:
        """Return one branch's term of the intrinsic value, times the node's weight."""
        return entropy_term(self.xp, weight, self.by_pair(self.placed.weight, pair))

    def split_info(self, score: Floats, information: Floats | float, *fields: Ints | int) -> SplitInfo:
        """Return splits with these scores. `fields` are those from `n_branches` to `right_weight`."""
        xp = self.xp
        if self.missing is not None:
            information = information + self.criterion.unplaced_information(
                xp, self.known.weight, self.missing.weight
            )
        found: list[Any] = [score, information, *fields]  # some are scalars
        if self.search.missing == "auto" and self.search.may_separate:
            separation = self._separation()
            is_better = self.is_better(separation[0], score)
            found = [xp.where(is_better, new, old) for new, old in zip(separation, found, strict=True)]
        score, information, *rest = found
        gain = xp.where(score == NO_SPLIT, NO_SPLIT, score / self.node_weight / self.unit)
        searched: list[Any] = [gain, information / self.node_weight, 1, *rest, 0]
        return SplitInfo(*searched)

    def _separation(self) -> list[Any]:
        """Return the split of known against missing values, as the arguments of `split_info`."""
        assert self.missing is not None
        known, missing, search = self.known, self.missing, replace(self.search, missing="learned")
        whole = SplitEvaluator(self.xp, search, self.stats, known.sums, missing.sums, self.is_numeric)
        information = 0.0
        if self.criterion.uses_ratio:
            information = whole.information(known.weight) + whole.information(missing.weight)
        return [
            whole._binary_score(known, None),
            information,
            2,
            1,
            ALL_KNOWN,
            0,
            known.weight,
            missing.weight,
        ]


# Sparse histograms


class HistogramBins(NamedTuple):
    """The sums in some pairs' histogram bins, ordered by pair and bin. Some bins may be empty or left out."""

    pair: Annotated[Ints, "bin"]
    bin_index: Annotated[Ints, "bin"]
    sums: Annotated[Ints, "statistic bin"]


class SparseHistograms:
    """Some pairs' histograms end to end, without their empty bins, and with the missing values held apart."""

    def __init__(self, xp: Namespace, search: SplitSearch, bins: HistogramBins, n_pairs: int) -> None:
        self.xp, self.n_pairs, self.missing = xp, n_pairs, None
        is_filled = search.criterion.weight(xp, bins.sums) > 0
        if search.missing is not None:
            is_missing = bins.bin_index == MISSING
            pair, sums = xp.only(is_missing, bins.pair, n_pairs, bins.sums)
            self.missing = xp.set_at(xp.zeros((len(sums), n_pairs), sums.dtype), pair, sums)
            is_filled &= ~is_missing
        self.pair, self.bin_index, self.sums = xp.keep(
            is_filled, bins.pair, n_pairs, bins.bin_index, bins.sums
        )
        self.size = xp.add_at(xp.zeros(n_pairs, np.intp), self.pair, 1)
        self.first = self.size.cumsum() - self.size

    def accumulate(self, sums: Annotated[Ints, "statistic bin"]) -> tuple[Ints, Ints]:
        """Return the running sums within each pair, and the pairs' totals. Overflow between pairs cancels."""
        xp = self.xp
        running = xp.concatenate([xp.zeros((len(sums), 1), sums.dtype), sums], axis=1).cumsum(1, sums.dtype)
        before = xp.pick(running, self.first)
        return running[:, 1:] - xp.pick(before, self.pair), xp.pick(running, self.first + self.size) - before

    def sum_where(self, is_counted: Annotated[Bools, "bin"]) -> Annotated[Ints, "statistic pair"]:
        """Return each pair's sums over the marked bins."""
        return self.accumulate(self.sums * is_counted)[1]


class BestBinarySplits(NamedTuple):
    best: BinarySplit
    position: Annotated[Ints, "pair"]  # of the best among the candidates
    is_valid: Annotated[Bools, "candidate"]


def best_binary_splits(
    evaluator: SplitEvaluator, pair: Ints, left_sums: Annotated[Ints, "statistic candidate"]
) -> BestBinarySplits:
    """Return each pair's first candidate that ties with its best, given the sums that each sends left."""
    xp, n_pairs, left = evaluator.xp, len(evaluator.tolerance), evaluator.part(left_sums)
    missing_right, score = evaluator.binary_scores(left, pair)
    best: Floats = xp.max_at(xp.full(n_pairs, NO_SPLIT), pair, score)
    bar = lowest_tie(xp, best, evaluator.tolerance)
    tied_pair, tied = xp.only(score >= xp.pick(bar, pair), pair, n_pairs, xp.arange(len(pair)))
    index = xp.min_at(xp.full(n_pairs, len(pair), tied.dtype), tied_pair, tied)
    left_weight = xp.pick(left.weight, index) * (best != NO_SPLIT)
    split = BinarySplit(best, xp.pick(missing_right, index) < bar, left_weight)
    return BestBinarySplits(split, index, score >= 0)


# Thresholds of numeric features


def best_thresholds(
    evaluator: SplitEvaluator, histograms: SparseHistograms, running: Annotated[Ints, "statistic bin"]
) -> SplitInfo:
    """Return each pair's best numeric split, given the running sums of its histogram."""
    xp, (split, index, is_valid) = evaluator.xp, best_binary_splits(evaluator, histograms.pair, running)
    splits = evaluator.binary_splits(
        split, xp.pick(histograms.bin_index, index), xp.pick(histograms.bin_index, index + 1)
    )
    if not evaluator.criterion.uses_ratio:
        return splits
    n_thresholds = xp.add_at(
        xp.zeros(histograms.n_pairs, np.int32), histograms.pair, is_valid.astype(np.int32)
    )
    return splits._replace(n_thresholds=n_thresholds)


def random_thresholds(evaluator: SplitEvaluator, histograms: SparseHistograms) -> SplitInfo:
    """Return each pair's split at a random threshold."""
    xp = evaluator.xp
    lowest = xp.pick(histograms.bin_index, histograms.first)
    highest = xp.pick(histograms.bin_index, histograms.first + histograms.size - 1)
    last_left = random_bin(evaluator.search, evaluator.stats, lowest, highest)
    goes_left = histograms.bin_index <= xp.pick(last_left, histograms.pair)
    return threshold_after(evaluator, last_left, histograms.sum_where(goes_left))


def threshold_after(
    evaluator: SplitEvaluator, bin_index: Ints, left_sums: Annotated[Ints, "statistic pair"]
) -> SplitInfo:
    """Return each pair's split between this bin and the next."""
    return evaluator.binary_splits(single_binary_split(evaluator, left_sums), bin_index, bin_index + 1)


def single_binary_split(
    evaluator: SplitEvaluator, left_sums: Annotated[Ints, "statistic pair"]
) -> BinarySplit:
    """Score each pair's one candidate, given the sums that it sends left."""
    left = evaluator.part(left_sums)
    missing_right, score = evaluator.binary_scores(left, None)
    return BinarySplit(
        score, missing_right < lowest_tie(evaluator.xp, score, evaluator.tolerance), left.weight
    )


def random_bin(search: SplitSearch, stats: NodeStats, lowest: Ints, highest: Ints) -> Ints:
    """Return the last bin that goes left: any from `lowest` to just below `highest`, with equal chances."""
    drawn = DRAWS // 2 if search.takes_middle else pair_draw(stats)
    return lowest + (drawn * (highest - lowest).astype(np.int64) >> 32)


def pair_draw(stats: NodeStats) -> Ints:
    """Return each pair's random draw, which depends on its column and its node's path."""
    return draw(stats.column, stats.salt)

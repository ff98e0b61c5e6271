"""The interface of a split criterion, and the records that its methods take and return."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from jaxtree._grow.params import ChanceRule, GrowthParams
from jaxtree._grow.state import NO_SPLIT, Extremes, NodeStats, Samples, Scales, SplitInfo, Target
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class BaseCriterion(ABC):
    """The grower's view of a split criterion.

    Kernels are compiled once for each distinct criterion, so its fields must be plain values.
    """

    sums_targets = False  # if so, sums are never plain integers, and the fixed point follows the `numbers`
    squares_targets = False  # if so, extreme targets are divided by a power of two
    uses_ratio = False  # if so, the search works out each split's `information`
    may_refuse = False  # if so, a cost that is not finite, or that rises, rules a split out
    needs_scale = False
    has_anonymous_classes = False  # if so, no score depends on which class is which, or on absent ones
    takes_logs = False  # if so, it gains more by chance where events are few

    def encode(self, targets: Ints | Floats) -> Target:
        """Return the targets in the form that the samples carry."""
        return targets

    def numbers(self, target: Target) -> list[Floats]:
        """Return the numeric targets, whose extremes in each node set its fixed point."""
        return []

    def unit(self, scales: Scales) -> Floats:
        """Return an impurity of 1 in fixed point."""
        return scales.deviation**2

    @property
    @abstractmethod
    def n_sums(self) -> int: ...

    @abstractmethod
    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        """Return what each sample adds to which statistics. No amount may exceed its weight."""

    @abstractmethod
    def weight(self, xp: Namespace, sums: Ints) -> Ints: ...

    @abstractmethod
    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        """Return weight times impurity, up to a term whose sum is the same for every split of `whole`."""

    @abstractmethod
    def describe(self, xp: Namespace, totals: Totals) -> Description:
        """Return the impurity and value of whole nodes, and which of them are pure."""

    @abstractmethod
    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        """Return each category's key in the category order numbered `index`. It must lie within ±2¹⁴."""

    def monotonic_value(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        """Return what monotonic constraints keep in order: the mean, or the last class's probability."""
        raise NotImplementedError

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        """Return how much a split of these nodes could gain by chance."""
        raise NotImplementedError

    @property
    def n_category_orders(self) -> int:
        """The number of category orders to try. If it is 1, that order holds the best of all subsets."""
        return 1

    def for_totals(self) -> BaseCriterion:
        """Return the criterion whose sums `describe` needs, which may be more than a search does."""
        return self

    # The limits, and the choice between features. Quinlan's criteria have their own.

    def is_worth_searching(self, params: GrowthParams, n_samples: Floats, weight: Floats) -> Bools:
        """Return which nodes are large enough to be split."""
        slack = 1 - TOLERANCE
        return (n_samples >= params.min_samples_split * slack) & (
            n_samples >= 2 * params.min_samples_leaf * slack
        )

    def limits(self, params: GrowthParams) -> Limits:
        """Return the limits that the parameters put on a split."""
        return Limits(
            0,
            params.min_weight_fraction_leaf,
            params.min_samples_leaf,
            params.epsilon,
            params.correct_for_chance,
        )

    def min_weight(
        self, xp: Namespace, stats: NodeStats, placed: Floats, node: Floats, is_threshold: bool
    ) -> Floats:
        """Return a branch's minimum weight, when a split distributes `placed` of the node's weight.

        A branch's share of the remaining weight counts towards the limit.
        """
        return stats.min_weight * stats.weight_scale * (placed / node)

    def unplaced_information(self, xp: Namespace, known: Ints, missing: Ints) -> Floats | float:
        """Return what the samples with missing values add to a split's intrinsic value."""
        return 0.0

    def threshold_penalty(self, xp: Namespace, n_thresholds: Ints, weight: Floats) -> Floats | float:
        """Return what is taken off the gain of a threshold that was the best of so many."""
        return 0.0

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        """Return each candidate's score within its node, given its gain, and whether it may win."""
        return gain, candidates.is_valid


@dataclass(frozen=True)
class Statistics:
    """The sums that are kept of a set of samples: the criterion's, and perhaps the number of rows."""

    criterion: BaseCriterion
    is_integer: bool  # weights are small integers, so the sums are plain int32, with no scales
    counts_rows: bool  # in a last statistic

    @property
    def size(self) -> int:
        return self.criterion.n_sums + self.counts_rows

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_integer else np.int64)

    def terms(self, xp: Namespace, samples: Samples, scales: Scales | None) -> list[Term]:
        """Return what each sample adds to which statistics, as integers."""
        rows: Floats | int = 1
        if scales is None or self.is_integer:
            weight = 1 if samples.weight is None else samples.weight
        else:
            # At least 1, so that a class or a bin with any sample in it never looks empty.
            weight = xp.maximum(xp.rint(samples.weights(xp) * scales.weight), 1)
            rows = scales.rows if samples.fraction is None else scales.rows * samples.fraction
        terms = self.criterion.terms(samples.target, weight, scales)
        if self.counts_rows:
            terms.append(Term(self.size - 1, rows))
        if self.is_integer:
            return terms
        return [Term(statistic, xp.rint(amount).astype(np.int64)) for statistic, amount in terms]

    def add_up(self, xp: Namespace, terms: list[Term], owner: Ints, n_owners: int) -> Ints:
        """Return the sums [statistic, owner].

        The last axis of `owner` is the samples; it may have one more.
        """
        sums = xp.zeros(self.size * n_owners, self.dtype)
        for statistic, amount in terms:
            hist_bin = xp.where(owner < n_owners, owner, len(sums)) if xp.is_remote else owner
            hist_bin = hist_bin + xp.asarray(statistic, owner.dtype) * n_owners
            if owner.ndim > 1 and not isinstance(amount, int):
                amount = xp.tile(amount, len(owner))
            sums = xp.add_at(sums, hist_bin.ravel(), amount)
        return sums.reshape(self.size, n_owners)

    def bounds(self, xp: Namespace, samples: Samples) -> list[Floats]:
        """Return the values whose maxima in a node are its `Extremes`."""
        numbers = self.criterion.numbers(samples.target)
        return [samples.weights(xp), *(bound for number in numbers for bound in (number, -number))]


class Term(NamedTuple):
    """Samples add `amount` to the sum numbered `statistic`. Either may be the same for all of them."""

    statistic: Ints | int
    amount: Ints | Floats | int


class Part(NamedTuple):
    """The sums over part of a node's samples, such as a branch. There may be many parts side by side."""

    sums: Annotated[Ints, "statistic ..."]
    weight: Annotated[Ints, "..."]
    scale: Floats | None = None  # of the weights, in a whole node, if the criterion `needs_scale`


class Totals(NamedTuple):
    """The sums over whole nodes."""

    sums: Annotated[Ints, "statistic node"]
    scales: Scales | None
    extremes: Extremes | None
    sum_again: Callable[[Bools, Scales], Ints]  # on other scales; valid only for the marked nodes


class Description(NamedTuple):
    """What a criterion says of whole nodes."""

    impurity: Annotated[Floats, "node"]
    value: Annotated[Floats, "node output"]
    is_pure: Annotated[Bools, "node"]


class TargetNoise(NamedTuple):
    """How the target varies in some nodes, as far as a split can gain from that by chance."""

    size: Annotated[Floats, "node"]  # a random split's mean gain, times the node's rows
    n_directions: Annotated[Floats, "node"]
    odds: Annotated[Floats, "node"]  # mean² / variance of a count or a class; low where events are rare


class Limits(NamedTuple):
    """The minimum size of each branch, and what the score of a selected split must reach."""

    weight: float
    share_of_root: float
    rows: int
    score: float
    chance: ChanceRule | None = None


def real(sums: Ints) -> Floats:
    """Return integer sums as float64."""
    return sums.astype(np.float64)


def entropy_term(xp: Namespace, part: Ints, whole: Ints) -> Floats:
    """Return one part's term of `whole` times the entropy, in bits."""
    return real(part) * xp.log2_ratio(xp.maximum(whole, 1), xp.maximum(part, 1))


# The competition between a node's features


class FeatureInfo(NamedTuple):
    """What the ranking of features needs to know of the table and the limits."""

    column: Annotated[Ints, "feature"]
    n_categories: Annotated[Ints, "feature"]
    n_bins: Annotated[Ints, "feature"]
    min_categories: Annotated[Ints, ""]  # of any column; a numeric one has 0
    min_score: Annotated[Floats, ""]


class Noise(NamedTuple):
    """What the correction for chance needs to know of each node."""

    gain: Floats  # on average, of one binary split that has nothing to do with the target
    n_directions: Floats  # in which a branch's value can stray
    odds: Floats  # see `TargetNoise`
    n_rows: Floats
    impurity: Floats


@dataclass(frozen=True)
class Candidates:
    """Each feature's best split, as a criterion's `rank` sees them. Arrays are [node, feature].

    This dense form needs no scatter, so it can be part of one compiled routine.
    """

    xp: Namespace
    splits: SplitInfo  # a negative feature is padding
    stats: NodeStats  # [node], like the noise
    features: FeatureInfo
    noise: Noise | None

    def broadcast(self, values: Annotated[np.ndarray, "node"]) -> np.ndarray:
        """Return, for each candidate, the value of its node."""
        return values[:, None]

    def node_sum(self, values: Floats) -> Annotated[Floats, "node"]:
        return values.sum(axis=1)

    def node_max(self, scores: Floats) -> Annotated[Floats, "node"]:
        return scores.max(axis=1)

    @cached_property
    def is_valid(self) -> Bools:
        return (self.splits.gain != NO_SPLIT) & (self.splits.feature >= 0)

    @property
    def tolerance(self) -> Floats:
        return self.broadcast(TOLERANCE * self.stats.impurity)

    @property
    def n_categories(self) -> Ints:
        return self.xp.pick(self.features.n_categories, self.splits.feature)

    def total(self, values: np.ndarray) -> Floats:
        """Return, for each candidate, the sum over its node. `any` and `mean` work in the same way."""
        return self.broadcast(self.node_sum(values.astype(np.float64)))

    def any(self, flags: Bools) -> Bools:
        return self.total(flags) > 0

    def mean(self, values: Floats, is_counted: Bools) -> Floats:
        return self.total(self.xp.where(is_counted, values, 0)) / self.xp.maximum(self.total(is_counted), 1)

    def ratio(self, gain: Floats) -> Floats:
        return gain / self.xp.where(self.splits.information > 0, self.splits.information, np.inf)


@dataclass(frozen=True)
class RaggedCandidates(Candidates):
    """Candidates of which each node may have any number, in any order. Arrays are [pair]."""

    node: Annotated[Ints, "pair"]

    def broadcast(self, values: Annotated[np.ndarray, "node"]) -> np.ndarray:
        return self.xp.pick(values, self.node)

    def node_sum(self, values: Floats) -> Annotated[Floats, "node"]:
        return self.xp.add_at(self.xp.zeros(len(self.stats.impurity)), self.node, values)

    def node_max(self, scores: Floats) -> Annotated[Floats, "node"]:
        return self.xp.max_at(self.xp.full(len(self.stats.impurity), NO_SPLIT), self.node, scores)


class Ranking(Protocol):
    """What ranks a node's features: a criterion, or its correction for chance."""

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]: ...

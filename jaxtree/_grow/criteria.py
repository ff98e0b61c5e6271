"""The criteria. Each says what a row adds to some sums, and what those sums are worth."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from .._tree import TOLERANCE
from .entries import Target
from .fixed_point import Extremes, Scales
from .namespace import Bools, Floats, Ints, Namespace
from .rules import Rules

if TYPE_CHECKING:
    from .choice import Contest
    from .scorer import Facts


class Term(NamedTuple):
    """Entries add `amount` to the sum numbered `channel`. Either may be the same for all."""

    channel: Ints | int
    amount: Ints | Floats | int


class Part(NamedTuple):
    """Some of a node's entries. There may be many parts side by side."""

    sums: Annotated[Ints, "channel ..."]
    weight: Annotated[Ints, "..."]
    scale: Floats | None = None  # of the weights, in a whole node, if the criterion `needs_scale`


class Totals(NamedTuple):
    """Whole nodes, on the host."""

    sums: Annotated[Ints, "channel node"]
    scales: Scales | None
    extremes: Extremes | None
    sum_again: Callable[[Ints, Scales], Ints]  # of some of the nodes, on other scales


class Description(NamedTuple):
    impurity: Annotated[Floats, "node"]
    value: Annotated[Floats, "node output"]
    is_pure: Annotated[Bools, "node"]


class Spread(NamedTuple):
    """How the target varies in some nodes, as far as tests can gain from that by luck."""

    size: Annotated[Floats, "node"]  # a random test's mean gain, times the node's rows
    n_directions: Annotated[Floats, "node"]
    odds: Annotated[Floats, "node"]  # mean² / variance of a count or a class; low where events are rare


class Limits(NamedTuple):
    """The least that each branch must have, and the least score of a chosen test."""

    weight: float
    share_of_root: float
    rows: int
    score: float


def real(sums: Ints) -> Floats:
    return sums.astype(np.float64)


def entropy_term(xp: Namespace, part: Ints, whole: Ints) -> Floats:
    """A part's term in `whole` times the entropy, in bits."""
    return real(part) * xp.log2_ratio(xp.maximum(whole, 1), xp.maximum(part, 1))


@dataclass(frozen=True)
class Criterion(ABC):
    """Kernels are compiled for each criterion that compares unequal, so its fields are plain values."""

    sums_targets = False  # if so, sums are never whole, and the fixed point follows the `numbers`
    squares_targets = False  # if so, extreme targets are divided by a power of two
    uses_ratio = False  # if so, the search works out each test's `information`
    may_refuse = False  # if so, a cost that is not finite, or that rises, rules a test out
    needs_scale = False
    takes_logs = False  # if so, luck gains it more where events are few

    def encode(self, targets: Ints | Floats) -> Target:
        """What the entries carry, from each row's target."""
        return targets

    def numbers(self, target: Target) -> list[Floats]:
        """Those whose extremes in each node are needed."""
        return []

    def unit(self, scales: Scales) -> Floats:
        """An impurity of 1, in fixed point."""
        return scales.deviation**2

    @property
    @abstractmethod
    def n_sums(self) -> int: ...

    @abstractmethod
    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        """What each entry adds to the sums. No amount may be larger than the weight."""

    @abstractmethod
    def weight(self, xp: Namespace, sums: Ints) -> Ints: ...

    @abstractmethod
    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        """Weight times impurity, give or take what sums to the same over every division of `whole`."""

    @abstractmethod
    def describe(self, totals: Totals) -> Description:
        """What the tree says of its nodes."""

    @abstractmethod
    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        """By what categories are ordered, before the order is cut. It must lie within ±2¹⁴."""

    def level(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        """The last of a part's values, which monotonic constraints keep in order."""
        raise NotImplementedError

    def noise(self, sums: Ints, scales: Floats | None, impurity: Floats) -> Spread:
        """Of whole nodes, from their totals."""
        raise NotImplementedError

    @property
    def n_line_ups(self) -> int:
        """With one, its best cut is the best of all subsets."""
        return 1

    def for_totals(self) -> Criterion:
        """The criterion whose sums `describe` is given."""
        return self

    # The limits, and the choice between columns. Quinlan's criteria have their own.

    def is_worth_searching(self, rules: Rules, n_samples: Floats, weight: Floats) -> Bools:
        return n_samples >= max(rules.min_samples_split, 2 * rules.min_samples_leaf) * (1 - TOLERANCE)

    def limits(self, rules: Rules) -> Limits:
        return Limits(0, rules.min_weight_fraction_leaf, rules.min_samples_leaf, rules.epsilon)

    def least_weight(self, xp: Namespace, facts: Facts, placed: Floats, node: Floats, is_cut: bool) -> Floats:
        """Of a branch, when a test places that much of the node. Its share of the rest counts too."""
        return facts.least_weight * facts.weight_scale * (placed / node)

    def unplaced_information(self, xp: Namespace, known: Ints, missing: Ints) -> Floats | float:
        """What the missing rows add to a test's information."""
        return 0.0

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        """Each column's score in its node, and whether it may win."""
        return contest.gain, contest.has_test


@dataclass(frozen=True)
class ClassCriterion(Criterion):
    """The sums are the classes' weights."""

    n_classes: int

    @abstractmethod
    def impurity(self, counts: Ints, total: Ints) -> Floats: ...

    def noise_along(self, shares: Annotated[Floats, "class node"]) -> Floats:
        """The noise in the direction of each class against the others."""
        raise NotImplementedError

    def noise(self, sums: Ints, scales: Floats | None, impurity: Floats) -> Spread:
        shares = sums[: self.n_classes] / sums[: self.n_classes].sum(axis=0)
        along = self.noise_along(shares)
        size = (along * (1 - shares)).sum(axis=0)
        rarer = np.minimum(shares.max(axis=0), 1 - shares.max(axis=0))
        return Spread(size, size / along.max(axis=0), rarer / (1 - rarer))

    @property
    def n_sums(self) -> int:
        return self.n_classes

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        return [Term(target, weight)]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return xp.sum_rows(lambda count: count, sums[: self.n_classes])

    def describe(self, totals: Totals) -> Description:
        counts = totals.sums[: self.n_classes]
        total = counts.sum(axis=0)
        impurity = self.impurity(counts, total)
        return Description(impurity, (counts / total).T, impurity == 0)

    def level(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return real(part.sums[self.n_classes - 1]) / real(xp.maximum(part.weight, 1))

    @property
    def n_line_ups(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        return real(part.sums[index if self.n_classes > 2 else self.n_classes - 1]) / real(part.weight)


class Gini(ClassCriterion):
    def noise_along(self, shares: Floats) -> Floats:
        rest = np.maximum(1 - shares, np.finfo(np.float64).eps)
        return shares * (rest + ((shares**2).sum(axis=0) - shares**2) / rest)

    def impurity(self, counts: Ints, total: Ints) -> Floats:
        return (counts / total * (total - counts)).sum(axis=0) / total

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # Each class against the others, counted exactly: in a nearly pure node, 1 − Σ p² would cancel.
        if self.n_classes == 2:
            pairs = 2 * real(part.sums[0]) * real(part.sums[1])
        else:
            pairs = xp.sum_rows(lambda own: real(own) * real(part.weight - own), part.sums[: self.n_classes])
        return pairs / real(xp.maximum(part.weight, 1))


class Entropy(ClassCriterion):
    takes_logs = True

    def noise_along(self, shares: Floats) -> Floats:
        return (shares > 0) / (2 * np.log(2))

    def impurity(self, counts: Ints, total: Ints) -> Floats:
        return (counts / total * np.log1p((total - counts) / np.maximum(counts, 1))).sum(axis=0) / np.log(2)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        return xp.sum_rows(lambda own: entropy_term(xp, own, part.weight), part.sums[: self.n_classes])


class GainRatio(Entropy):
    """The columns whose gain is above the mean compete by ratio. If none is, all do."""

    uses_ratio = True

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        gain = xp.where(contest.gain > contest.tolerance, contest.gain, 0)
        is_above = contest.has_test & (gain > contest.mean(gain, contest.has_test) * (1 + TOLERANCE))
        return contest.ratio(gain), xp.where(contest.any(is_above), is_above, contest.has_test)


class J48(Entropy):
    """C4.5 release 8. Weights count as rows."""

    uses_ratio = True
    LEAST_RATIO, MARGIN, MANY_CATEGORIES = 1e-6, 1e-3, 0.3

    def is_worth_searching(self, rules: Rules, n_samples: Floats, weight: Floats) -> Bools:
        return weight >= 2 * rules.min_objects * (1 - TOLERANCE)

    def limits(self, rules: Rules) -> Limits:
        return Limits(rules.min_objects, 0, 0, self.LEAST_RATIO)

    def least_weight(self, xp: Namespace, facts: Facts, placed: Floats, node: Floats, is_cut: bool) -> Floats:
        least, tenth = facts.least_weight * facts.weight_scale, 0.1 * placed / self.n_classes
        return xp.where(is_cut & (tenth > least), xp.minimum(tenth, 25 * facts.weight_scale), least)

    def unplaced_information(self, xp: Namespace, known: Ints, missing: Ints) -> Floats:
        return entropy_term(xp, known, known + missing) + entropy_term(xp, missing, known + missing)

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        gain = contest.gain - xp.log2(xp.maximum(contest.n_cuts, 1)) / contest.of_node(contest.facts.weight)
        has_test = contest.has_test & ((contest.n_categories > 0) | (gain > contest.tolerance))
        many = self.MANY_CATEGORIES * contest.of_node(contest.facts.root_weight)
        is_in_mean = has_test & ((contest.n_categories < many) | (contest.fewest_categories >= many))
        is_good = contest.any(is_in_mean) & (gain >= contest.mean(gain, is_in_mean) - self.MARGIN)
        return contest.ratio(gain), has_test & is_good


@dataclass(frozen=True)
class SquaredError(Criterion):
    """The sums are of the weights and the weighted deviations; for totals, of their squares too."""

    sums_targets = squares_targets = True
    sums_squares: bool = False

    @property
    def n_sums(self) -> int:
        return 2 + self.sums_squares

    def for_totals(self) -> Criterion:
        return replace(self, sums_squares=True)

    def numbers(self, target: Target) -> list[Floats]:
        return [target]

    def noise(self, sums: Ints, scales: Floats | None, impurity: Floats) -> Spread:
        return Spread(impurity, *np.ones((2, len(impurity))))

    def level(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return scales.centre + real(part.sums[1]) / real(xp.maximum(part.weight, 1)) / scales.deviation

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        assert scales is not None
        deviation = (target - scales.centre) * scales.deviation
        terms = [Term(0, weight), Term(1, weight * deviation)]
        return [*terms, Term(2, terms[1].amount * deviation)] if self.sums_squares else terms

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return sums[0]

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # About the mean of the whole, the squares are the same for every division, and nothing cancels.
        mean = real(whole.sums[1]) / real(xp.maximum(whole.weight, 1))
        return -((real(part.sums[1]) - real(part.weight) * mean) ** 2) / real(xp.maximum(part.weight, 1))

    def describe(self, totals: Totals) -> Description:
        assert totals.scales is not None and totals.extremes is not None
        scales, high, low = totals.scales, totals.extremes[1], -totals.extremes[2]
        offset, square = totals.sums[1:3] / totals.sums[0]
        centre, deviation = scales.centre.copy(), scales.deviation.copy()
        # Where the mean is far from the middle of the range, the variance would cancel: sum about the mean.
        if len(far := np.flatnonzero(offset**2 > 0.999 * square)):
            centre[far] += offset[far] / deviation[far]
            deviation[far] /= 2
            again = totals.sum_again(
                far, Scales(scales.weight[far], scales.rows[far], centre[far], deviation[far])
            )
            offset[far], square[far] = again[1:3] / again[0]
        mean = np.minimum(np.maximum(centre + offset / deviation, low), high) + 0.0  # never -0
        return Description(
            np.maximum(square - offset**2, 0) / deviation**2 * (high > low), mean[:, None], high == low
        )

    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        mean, centre = (real(own.sums[1]) / real(own.weight) for own in (part, node))
        # Two categories can lie many deviations out, so the floor keeps them in range.
        return (mean - centre) / xp.maximum(xp.sqrt(impurity), 2.0**-13)

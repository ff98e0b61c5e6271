"""What a criterion is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Extremes, Scales
from jaxtree._grow.rules import GrowthParams
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

if TYPE_CHECKING:
    from jaxtree._grow.choice import Contest
    from jaxtree._grow.scorer import Facts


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
    has_anonymous_classes = False  # if so, no score depends on which class is which, or on absent ones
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

    def is_worth_searching(self, rules: GrowthParams, n_samples: Floats, weight: Floats) -> Bools:
        return n_samples >= max(rules.min_samples_split, 2 * rules.min_samples_leaf) * (1 - TOLERANCE)

    def limits(self, rules: GrowthParams) -> Limits:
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

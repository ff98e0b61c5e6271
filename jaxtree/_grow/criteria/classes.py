"""The criteria for classes: Gini, entropy, and Quinlan's two gain ratios."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np

from jaxtree._grow.criteria.base import (
    Criterion,
    Description,
    Limits,
    Part,
    Spread,
    Term,
    Totals,
    entropy_term,
    real,
)
from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Scales
from jaxtree._grow.rules import GrowthParams
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

if TYPE_CHECKING:
    from jaxtree._grow.choice import Contest
    from jaxtree._grow.scorer import Facts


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
    has_anonymous_classes = True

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
    takes_logs = has_anonymous_classes = True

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
    has_anonymous_classes = False  # its least weight counts them
    LEAST_RATIO, MARGIN, MANY_CATEGORIES = 1e-6, 1e-3, 0.3

    def is_worth_searching(self, rules: GrowthParams, n_samples: Floats, weight: Floats) -> Bools:
        return weight >= 2 * rules.min_objects * (1 - TOLERANCE)

    def limits(self, rules: GrowthParams) -> Limits:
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

"""The criteria for classification: Gini, entropy, Quinlan's two gain ratios, and cost-sensitive ones."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from jaxtree._grow.criteria.base import (
    BaseCriterion,
    Candidates,
    Description,
    Limits,
    Part,
    TargetNoise,
    Term,
    Totals,
    entropy_term,
    real,
)
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import NodeStats, Scales, Target
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class ClassCriterion(BaseCriterion):
    """A criterion whose statistics are the classes' weights."""

    n_classes: int

    @abstractmethod
    def impurity(self, xp: Namespace, counts: Ints, total: Ints) -> Floats: ...

    def noise_along(self, xp: Namespace, probabilities: Annotated[Floats, "class node"]) -> Floats:
        """Return the noise in the direction of each class against the others."""
        raise NotImplementedError

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        probabilities = sums[: self.n_classes] / sums[: self.n_classes].sum(axis=0)
        along = self.noise_along(xp, probabilities)
        size = (along * (1 - probabilities)).sum(axis=0)
        rarer = xp.minimum(probabilities.max(axis=0), 1 - probabilities.max(axis=0))
        return TargetNoise(size, size / along.max(axis=0), rarer / (1 - rarer))

    @property
    def n_sums(self) -> int:
        return self.n_classes

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        return [Term(target, weight)]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return xp.sum_rows(lambda count: count, sums[: self.n_classes])

    def describe(self, xp: Namespace, totals: Totals) -> Description:
        counts = totals.sums[: self.n_classes]
        total = counts.sum(axis=0)
        impurity = self.impurity(xp, counts, total)
        return Description(impurity, (counts / total).T, impurity == 0)

    def monotonic_value(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return real(part.sums[self.n_classes - 1]) / real(xp.maximum(part.weight, 1))

    @property
    def n_category_orders(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        return real(part.sums[index if self.n_classes > 2 else self.n_classes - 1]) / real(part.weight)


class Gini(ClassCriterion):
    has_anonymous_classes = True

    def noise_along(self, xp: Namespace, probabilities: Floats) -> Floats:
        rest = xp.maximum(1 - probabilities, np.finfo(np.float64).eps)
        return probabilities * (rest + ((probabilities**2).sum(axis=0) - probabilities**2) / rest)

    def impurity(self, xp: Namespace, counts: Ints, total: Ints) -> Floats:
        return xp.sum_rows(lambda count: count / total * (total - count), counts) / total

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # Each class against the others, counted exactly: in a nearly pure node, 1 − Σ p² would cancel.
        if self.n_classes == 2:
            pairs = 2 * real(part.sums[0]) * real(part.sums[1])
        else:
            pairs = xp.sum_rows(
                lambda count: real(count) * real(part.weight - count), part.sums[: self.n_classes]
            )
        return pairs / real(xp.maximum(part.weight, 1))


class Entropy(ClassCriterion):
    takes_logs = has_anonymous_classes = True

    def noise_along(self, xp: Namespace, probabilities: Floats) -> Floats:
        return (probabilities > 0) / (2 * np.log(2))

    def impurity(self, xp: Namespace, counts: Ints, total: Ints) -> Floats:
        def nats(count: Ints) -> Floats:
            return count / total * xp.log1p((total - count) / xp.maximum(count, 1))

        return xp.sum_rows(nats, counts) / np.log(2)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        return xp.sum_rows(lambda count: entropy_term(xp, count, part.weight), part.sums[: self.n_classes])


class GainRatio(Entropy):
    """Quinlan's gain ratio. Features whose gain is above the mean compete by ratio; if none is, all do."""

    uses_ratio = True

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        gain = xp.where(gain > candidates.tolerance, gain, 0)
        is_above = candidates.is_valid & (gain > candidates.mean(gain, candidates.is_valid) * (1 + TOLERANCE))
        return candidates.ratio(gain), xp.where(candidates.any(is_above), is_above, candidates.is_valid)


class J48(Entropy):
    """The gain ratio of C4.5 release 8, with its limits and its penalty on thresholds.

    Weights count as rows.
    """

    uses_ratio = True
    has_anonymous_classes = False  # its minimum weight counts them
    MIN_RATIO, MARGIN, MANY_CATEGORIES = 1e-6, 1e-3, 0.3

    def is_worth_searching(self, params: GrowthParams, n_samples: Floats, weight: Floats) -> Bools:
        return weight >= 2 * params.min_objects * (1 - TOLERANCE)

    def limits(self, params: GrowthParams) -> Limits:
        return Limits(params.min_objects, 0, 0, self.MIN_RATIO)

    def min_weight(
        self, xp: Namespace, stats: NodeStats, placed: Floats, node: Floats, is_threshold: bool
    ) -> Floats:
        minimum, tenth = stats.min_weight * stats.weight_scale, 0.1 * placed / self.n_classes
        return xp.where(is_threshold & (tenth > minimum), xp.minimum(tenth, 25 * stats.weight_scale), minimum)

    def unplaced_information(self, xp: Namespace, known: Ints, missing: Ints) -> Floats:
        return entropy_term(xp, known, known + missing) + entropy_term(xp, missing, known + missing)

    def threshold_penalty(self, xp: Namespace, n_thresholds: Ints, weight: Floats) -> Floats:
        return xp.log2(xp.maximum(n_thresholds, 1)) / weight

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        gain = gain - self.threshold_penalty(
            xp, candidates.splits.n_thresholds, candidates.broadcast(candidates.stats.weight)
        )
        is_valid = candidates.is_valid & ((candidates.n_categories > 0) | (gain > candidates.tolerance))
        many = self.MANY_CATEGORIES * candidates.broadcast(candidates.stats.root_weight)
        is_in_mean = is_valid & (
            (candidates.n_categories < many) | (candidates.features.min_categories >= many)
        )
        is_good = candidates.any(is_in_mean) & (gain >= candidates.mean(gain, is_in_mean) - self.MARGIN)
        return candidates.ratio(gain), is_valid & is_good


@dataclass(frozen=True)
class CostSensitive(ClassCriterion):
    """A criterion under a cost matrix.

    As in rpart, each class is weighted by the cost of misclassifying it. Only the impurity sees those
    factors. The sums, and so the probabilities and the limits, stay the real ones.
    """

    plain: ClassCriterion
    factors: tuple[float, ...]  # the least is 1

    @classmethod
    def from_matrix(cls, plain: ClassCriterion, cost_matrix: tuple[tuple[float, ...], ...]) -> CostSensitive:
        totals = np.sum(cost_matrix, axis=1)
        return cls(plain.n_classes, plain, tuple((totals / totals.min()).tolist()))

    @property
    def uses_ratio(self) -> bool:  # type: ignore[override]
        return self.plain.uses_ratio

    @property
    def takes_logs(self) -> bool:  # type: ignore[override]
        return self.plain.takes_logs

    def _weighted(self, xp: Namespace, sums: Ints) -> Part:
        # The maximum keeps XLA from fusing a product into some of its sums and not others, which would
        # give `log2_ratio` two roundings of one number.
        counts = xp.maximum(real(sums[: self.n_classes]) * np.array(self.factors)[:, None], 0)
        return Part(counts, self.weight(xp, counts))

    def impurity(self, xp: Namespace, counts: Ints, total: Ints) -> Floats:
        weighted = self._weighted(xp, counts)
        return self.plain.impurity(xp, weighted.sums, weighted.weight) * (weighted.weight / total)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        return self.plain.cost(xp, self._weighted(xp, part.sums), whole)

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        weighted = self._weighted(xp, sums)
        probabilities = weighted.sums / weighted.weight
        by_class = (
            self.plain.noise_along(xp, probabilities) * (1 - probabilities) * np.array(self.factors)[:, None]
        )
        n_directions = self.plain.noise(xp, weighted.sums, scales, impurity).n_directions
        odds = self.plain.noise(xp, sums, scales, impurity).odds
        return TargetNoise(by_class.sum(axis=0), n_directions, odds)

    def describe(self, xp: Namespace, totals: Totals) -> Description:
        return super().describe(xp, totals)._replace(is_pure=self.plain.describe(xp, totals).is_pure)

    def threshold_penalty(self, xp: Namespace, n_thresholds: Ints, weight: Floats) -> Floats | float:
        return self.plain.threshold_penalty(xp, n_thresholds, weight)

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        return self.plain.rank(xp, candidates, gain)

"""The criteria for regression: squared error and Poisson deviance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jaxtree._grow.criteria.base import BaseCriterion, Description, Part, TargetNoise, Term, Totals, real
from jaxtree._grow.state import Scales, Target
from jaxtree._runtime.namespace import Floats, Ints, Namespace

_MAX_LOG = 1024  # of any float64
_TINY = 2.0**-62  # the finest step of the fixed point


@dataclass(frozen=True)
class SquaredError(BaseCriterion):
    """The squared error. It sums weights and weighted deviations, and for node totals their squares too."""

    sums_targets = squares_targets = True
    sums_squares: bool = False

    @property
    def n_sums(self) -> int:
        return 2 + self.sums_squares

    def for_totals(self) -> BaseCriterion:
        return replace(self, sums_squares=True)

    def numbers(self, target: Target) -> list[Floats]:
        return [target]

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        return TargetNoise(impurity, xp.ones(impurity.shape), xp.ones(impurity.shape))

    def monotonic_value(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return scales.centre + real(part.sums[1]) / real(xp.maximum(part.weight, 1)) / scales.deviation

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        assert scales is not None
        deviation = (target - scales.centre) * scales.deviation
        terms = [Term(0, weight), Term(1, weight * deviation)]
        return [*terms, Term(2, terms[1].amount * deviation)] if self.sums_squares else terms

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return sums[0]

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # About the mean of the whole, the squares are the same for every split, and nothing cancels.
        mean = real(whole.sums[1]) / real(xp.maximum(whole.weight, 1))
        return -((real(part.sums[1]) - real(part.weight) * mean) ** 2) / real(xp.maximum(part.weight, 1))

    def describe(self, xp: Namespace, totals: Totals) -> Description:
        assert totals.scales is not None and totals.extremes is not None
        scales, high, low = totals.scales, totals.extremes[1], -totals.extremes[2]
        offset, square = totals.sums[1:3] / totals.sums[0]
        centre, deviation = scales.centre, scales.deviation
        # Where the mean is far from the middle of the range, the variance would cancel: sum about the mean.
        if xp.may_have(is_far := offset**2 > 0.999 * square):
            centre = xp.where(is_far, centre + offset / deviation, centre)
            deviation = xp.where(is_far, deviation / 2, deviation)
            again = totals.sum_again(is_far, scales._replace(centre=centre, deviation=deviation))
            offset, square = xp.where(is_far, again[1:3] / again[0], totals.sums[1:3] / totals.sums[0])
        mean = xp.minimum(xp.maximum(centre + offset / deviation, low), high) + 0.0  # never -0
        return Description(
            xp.maximum(square - offset**2, 0) / deviation**2 * (high > low), mean[:, None], high == low
        )

    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        mean, centre = (real(side.sums[1]) / real(side.weight) for side in (part, node))
        # Two categories can lie many deviations out, so the floor keeps them in range.
        return (mean - centre) / xp.maximum(xp.sqrt(impurity), 2.0**-13)


@dataclass(frozen=True)
class Poisson(BaseCriterion):
    """The Poisson deviance. It sums weights and weighted targets, and for node totals y · ln y and y² too."""

    sums_targets = may_refuse = takes_logs = True
    sums_logs: bool = False

    @property
    def n_sums(self) -> int:
        return 4 if self.sums_logs else 2

    def for_totals(self) -> BaseCriterion:
        return replace(self, sums_logs=True)

    def encode(self, targets: Floats) -> Target:
        """Return the targets and their logarithms, taken on the host since each device rounds its own way."""
        return targets, np.log(np.where(targets > 0, targets, 1)) / _MAX_LOG

    def numbers(self, target: Target) -> list[Floats]:
        return [target[0]]

    def unit(self, scales: Scales) -> Floats:
        """Return the scale that brings targets to at most 1. They are not centred, so zeros sum exactly."""
        return scales.deviation / (scales.centre * scales.deviation + 1)

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        assert scales is not None
        # At least 1 for a positive target, so that no weight is so small that a mean rounds to 0.
        amount = (weight * (target[0] * self.unit(scales))).clip((target[0] > 0) * 1.0)
        terms = [Term(0, weight), Term(1, amount)]
        if self.sums_logs:
            terms += [Term(2, amount * target[1]), Term(3, amount * (target[0] * self.unit(scales)))]
        return terms

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return sums[0]

    def monotonic_value(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return _mean(xp, part) / self.unit(scales)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # The deviance from the mean of the whole, in a form in which nothing large cancels.
        result, is_positive = real(part.sums[1]), (part.sums[1] > 0) & (part.weight > 0)
        expected = xp.where(is_positive, real(part.weight) * _mean(xp, whole), 1)
        excess = xp.where(is_positive & (expected > 0), result - expected, 0)
        ratio = xp.maximum(excess / xp.where(expected > 0, expected, 1), 2.0**-53 - 1)
        return xp.where(is_positive, excess - result * xp.log1p(ratio), np.nan)

    def describe(self, xp: Namespace, totals: Totals) -> Description:
        assert totals.scales is not None and totals.extremes is not None
        high, low = totals.extremes[1], -totals.extremes[2]
        mean, logs = totals.sums[1:3] / totals.sums[0] / self.unit(totals.scales)
        mean = mean.clip(low, high)
        impurity = logs * _MAX_LOG - mean * xp.log(xp.where(mean > 0, mean, 1))
        return Description(xp.where(high == low, 0, impurity.clip(0)), mean[:, None], high == low)

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        assert scales is not None
        mean, _, square = sums[1:4] / sums[0]
        mean, variance = mean.clip(_TINY), (square - mean**2).clip(0)
        size = variance / (2 * mean) / self.unit(scales)
        return TargetNoise(size, xp.ones(mean.shape), mean**2 / variance.clip(_TINY))

    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        mean = _mean(xp, part)
        return mean / xp.maximum(mean + _mean(xp, node), np.finfo(np.float64).tiny)


def _mean(xp: Namespace, part: Part) -> Floats:
    return real(part.sums[1]) / real(xp.maximum(part.weight, 1))

"""The Poisson criterion, for counts and rates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jaxtree._grow.criteria.base import Criterion, Description, Part, Spread, Term, Totals, real
from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Scales
from jaxtree._runtime.namespace import Floats, Ints, Namespace

_MOST_LOG = 1024  # of any float64
_TINY = 2.0**-62  # the finest step of the fixed point


@dataclass(frozen=True)
class Poisson(Criterion):
    """The sums are of the weights and the weighted targets; for totals, of y · ln y and y² too."""

    sums_targets = may_refuse = takes_logs = True
    sums_logs: bool = False

    @property
    def n_sums(self) -> int:
        return 4 if self.sums_logs else 2

    def for_totals(self) -> Criterion:
        return replace(self, sums_logs=True)

    def encode(self, targets: Floats) -> Target:
        """Logarithms are taken once, on the host, since each device rounds them in its own way."""
        return targets, np.log(np.where(targets > 0, targets, 1)) / _MOST_LOG

    def numbers(self, target: Target) -> list[Floats]:
        return [target[0]]

    def unit(self, scales: Scales) -> Floats:
        """It brings the targets to at most 1. They are not centred, so that a sum of zeros is exact."""
        return scales.deviation / (scales.centre * scales.deviation + 1)

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        assert scales is not None
        amount = weight * (target[0] * self.unit(scales))
        terms = [Term(0, weight), Term(1, amount)]
        if self.sums_logs:
            terms += [Term(2, amount * target[1]), Term(3, amount * (target[0] * self.unit(scales)))]
        return terms

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return sums[0]

    def level(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return _mean(xp, part) / self.unit(scales)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        # The deviance from the mean of the whole, in a form in which nothing large cancels.
        found, is_positive = real(part.sums[1]), (part.sums[1] > 0) & (part.weight > 0)
        expected = xp.where(is_positive, real(part.weight) * _mean(xp, whole), 1)
        excess = xp.where(is_positive & (expected > 0), found - expected, 0)
        ratio = xp.maximum(excess / xp.where(expected > 0, expected, 1), 2.0**-53 - 1)
        return xp.where(is_positive, excess - found * xp.log1p(ratio), np.nan)

    def describe(self, totals: Totals) -> Description:
        assert totals.scales is not None and totals.extremes is not None
        high, low = totals.extremes[1], -totals.extremes[2]
        mean, logs = totals.sums[1:3] / totals.sums[0] / self.unit(totals.scales)
        mean = mean.clip(low, high)
        impurity = logs * _MOST_LOG - mean * np.log(np.where(mean > 0, mean, 1))
        return Description(np.where(high == low, 0, impurity.clip(0)), mean[:, None], high == low)

    def noise(self, sums: Ints, scales: Floats | None, impurity: Floats) -> Spread:
        assert scales is not None
        mean, _, square = sums[1:4] / sums[0]
        mean = mean.clip(_TINY)
        variance = (square - mean**2).clip(_TINY)
        return Spread(
            variance / (2 * mean) / self.unit(Scales(*scales)), np.ones(len(mean)), mean**2 / variance
        )

    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        mean = _mean(xp, part)
        return mean / xp.maximum(mean + _mean(xp, node), np.finfo(np.float64).tiny)


def _mean(xp: Namespace, part: Part) -> Floats:
    return real(part.sums[1]) / real(xp.maximum(part.weight, 1))

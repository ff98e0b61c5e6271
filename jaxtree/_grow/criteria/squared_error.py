"""The squared error, for regression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from jaxtree._grow.criteria.base import Criterion, Description, Part, Spread, Term, Totals, real
from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Scales
from jaxtree._runtime.namespace import Floats, Ints, Namespace

if TYPE_CHECKING:
    pass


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

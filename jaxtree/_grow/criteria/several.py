"""Several outputs: the mean of a criterion for each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise

import numpy as np

from jaxtree._grow.choice import Contest
from jaxtree._grow.criteria.base import Criterion, Description, Part, Term, Totals
from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Scales, scales_of
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints, Namespace

# An output whose range is smaller still, beside that of all, is described on its own scale.
_MOST_FINER = 2**4


@dataclass(frozen=True)
class Several(Criterion):
    """Their sums lie end to end, on one fixed point."""

    each: tuple[Criterion, ...]

    def __post_init__(self) -> None:
        for flag in ("sums_targets", "squares_targets", "uses_ratio", "may_refuse"):
            object.__setattr__(self, flag, getattr(self.each[0], flag))

    @cached_property
    def _channels(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate((own.n_sums for own in self.each), initial=0))]

    def _outputs(self, *parts: Part) -> Iterator[tuple[Criterion, list[Part]]]:
        for own, channels in zip(self.each, self._channels, strict=True):
            yield own, [part._replace(sums=part.sums[channels]) for part in parts]

    @property
    def n_sums(self) -> int:
        return self._channels[-1].stop

    def for_totals(self) -> Criterion:
        return Several(tuple(own.for_totals() for own in self.each))

    def encode(self, targets: Ints | Floats) -> Target:
        return tuple(own.encode(column.copy()) for own, column in zip(self.each, targets.T, strict=True))

    def numbers(self, target: Target) -> list[Floats]:
        return [array for own, column in zip(self.each, target, strict=True) for array in own.numbers(column)]

    def unit(self, scales: Scales) -> Floats:
        return self.each[0].unit(scales)

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        return [
            Term((channel if isinstance(channel, int) else channel.astype(np.int32)) + channels.start, amount)
            for own, column, channels in zip(self.each, target, self._channels, strict=True)
            for channel, amount in own.terms(column, weight, scales)
        ]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return self.each[0].weight(xp, sums)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        first, *others = (own.cost(xp, *parts) for own, parts in self._outputs(part, whole))
        return sum(others, first) / len(self.each)

    def describe(self, totals: Totals) -> Description:
        described = (own.describe(self._totals_of(index, totals)) for index, own in enumerate(self.each))
        impurity, value, is_pure = zip(*described, strict=True)
        return Description(
            reduce(np.add, impurity) / len(self.each), np.hstack(value), np.all(is_pure, axis=0)
        )

    def _totals_of(self, index: int, totals: Totals) -> Totals:
        channels = self._channels[index]

        @np.errstate(invalid="ignore", over="ignore")  # the other outputs' sums, which are dropped
        def sum_again(nodes: Ints, scales: Scales) -> Ints:
            return totals.sum_again(nodes, scales)[channels]

        if not self.sums_targets:
            return Totals(totals.sums[channels], totals.scales, totals.extremes, sum_again)
        assert totals.scales is not None and totals.extremes is not None
        sums, scales = totals.sums[channels].copy(), np.array(totals.scales)
        extremes = totals.extremes[[0, 1 + 2 * index, 2 + 2 * index]]
        own = scales_of(NUMPY, False, np.ones(sums.shape[1]), extremes)
        if len(fine := np.flatnonzero((own[3] > _MOST_FINER * scales[3]) & (extremes[1] > -extremes[2]))):
            scales[2:, fine] = own[2:, fine]
            sums[:, fine] = sum_again(fine, Scales(*scales[:, fine]))
        return Totals(sums, Scales(*scales), extremes, sum_again)

    @property
    def n_line_ups(self) -> int:
        return sum(own.n_line_ups for own in self.each)

    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        keys = [
            own.line_up(xp, number, parts[0], parts[1], impurity * len(self.each))
            for own, parts in self._outputs(part, node)
            for number in range(own.n_line_ups)
        ]
        return xp.stack(keys)[index]

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        return self.each[0].rank(xp, contest)

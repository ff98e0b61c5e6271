"""A cost matrix steers the splits as rpart's loss does: by weighing each class by the cost of missing it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxtree._grow.choice import Contest
from jaxtree._grow.criteria.base import Description, Part, Spread, Totals, real
from jaxtree._grow.criteria.classes import ClassCriterion
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints, Namespace


@dataclass(frozen=True)
class Costly(ClassCriterion):
    """The sums, and so the shares and the limits, stay the real ones. Only the impurity sees the factors."""

    plain: ClassCriterion
    factors: tuple[float, ...]  # the least is 1

    @classmethod
    def of(cls, plain: ClassCriterion, cost_matrix: tuple[tuple[float, ...], ...]) -> Costly:
        totals = np.sum(cost_matrix, axis=1)
        return cls(plain.n_classes, plain, tuple((totals / totals.min()).tolist()))

    @property
    def uses_ratio(self) -> bool:  # type: ignore[override]
        return self.plain.uses_ratio

    @property
    def takes_logs(self) -> bool:  # type: ignore[override]
        return self.plain.takes_logs

    def _weighed(self, xp: Namespace, sums: Ints) -> Part:
        # The maximum keeps XLA from fusing a product into some of its sums and not others, which would
        # give `log2_ratio` two roundings of one number.
        counts = xp.maximum(real(sums[: self.n_classes]) * np.array(self.factors)[:, None], 0)
        return Part(counts, self.weight(xp, counts))

    def impurity(self, counts: Ints, total: Ints) -> Floats:
        weighed = self._weighed(NUMPY, counts)
        return self.plain.impurity(weighed.sums, weighed.weight) * (weighed.weight / total)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        return self.plain.cost(xp, self._weighed(xp, part.sums), whole)

    def noise(self, sums: Ints, scales: Floats | None, impurity: Floats) -> Spread:
        weighed = self._weighed(NUMPY, sums)
        shares = weighed.sums / weighed.weight
        by_class = self.plain.noise_along(shares) * (1 - shares) * np.array(self.factors)[:, None]
        n_directions = self.plain.noise(weighed.sums, scales, impurity).n_directions
        return Spread(by_class.sum(axis=0), n_directions, self.plain.noise(sums, scales, impurity).odds)

    def describe(self, totals: Totals) -> Description:
        return super().describe(totals)._replace(is_pure=self.plain.describe(totals).is_pure)

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        return self.plain.rank(xp, contest)

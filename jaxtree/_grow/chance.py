"""correct_for_chance: each column's best gain is charged what pure noise would gain there.

The constants were fitted to simulations, near the upper quartile, so that columns of any kind win a node of
pure noise about equally often.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .backends import Backend
from .choice import Columns, Contest, Noise
from .criteria import ClassCriterion, Criterion
from .level import Level
from .namespace import Bools, Floats, Ints, Namespace
from .roots import Sample
from .rules import CategoricalSplit

_KEPT_BY_HALVES = 2 / np.pi  # of the variance of normal values, when they are cut in two


@dataclass(frozen=True)
class Correction:
    """It ranks the columns in the criterion's place."""

    criterion: Criterion
    categorical_split: CategoricalSplit

    def noise(self, level: Level, nodes: Ints, evenness: Annotated[Floats, "tree"]) -> Noise:
        measures, summary = level.measures.take(nodes), level.summary.take(nodes)
        size, n_directions = self.criterion.noise(measures.sums, measures.scales, summary.impurity)
        n_even_rows = summary.n_samples * evenness[level.tree[nodes]]
        return Noise(size / np.maximum(n_even_rows - 1, 1), n_directions, summary.n_samples, summary.impurity)

    def rank(self, xp: Namespace, contest: Contest) -> tuple[Floats, Bools]:
        """If no column beats chance, the one that comes nearest wins."""
        assert contest.noise is not None
        noise = Noise._make(map(contest.of_node, contest.noise))
        charge = self.charge(xp, noise, contest.columns, contest.slot, contest.n_listed, contest.n_branches)
        net = contest.gain - charge
        is_beaten = contest.any(contest.has_test & (net > contest.tolerance))
        score, may_win = self.criterion.rank(xp, contest.with_gain(xp.maximum(net, 0)))
        return xp.where(is_beaten, score, net + noise.impurity), xp.where(
            is_beaten, may_win, contest.has_test
        )

    def charge(
        self, xp: Namespace, noise: Noise, columns: Columns, slot: Ints, n_listed: Floats, n_branches: Floats
    ) -> Floats:
        """For some tests, each with its node's noise."""
        n_rows, d = xp.maximum(noise.n_rows, 1), xp.maximum(noise.n_directions, 1)
        n_cuts = xp.maximum(xp.minimum(n_rows, xp.pick(columns.n_bins, slot)) - 1, 1)
        # What the choice among a column's candidates adds, in units of what one test gains.
        in_one_direction = xp.where(
            n_listed > 0, self._of_categories(xp, n_listed, n_rows), 3 * xp.log1p(0.6 * xp.log(n_cuts))
        )
        added = (in_one_direction + 1.15 * xp.sqrt(in_one_direction) * xp.log(d)) / d
        if self.categorical_split == "multiway":
            more = xp.maximum(n_branches - 2, 0)
            added = xp.where(n_listed > 0, more + 0.7 * xp.sqrt(more / d), added)
        return xp.minimum(noise.gain * (1 + added), noise.impurity)

    def _of_categories(self, xp: Namespace, n_listed: Floats, n_rows: Floats) -> Floats:
        more = xp.maximum(n_listed - 2, 0)
        if self.categorical_split == "one_vs_rest":
            return 1.7 * xp.log1p(more)
        thinness = xp.minimum(n_listed / n_rows, 1)
        if isinstance(self.criterion, ClassCriterion):  # with a row for each category, a subset is pure
            kept = _KEPT_BY_HALVES + (1 - _KEPT_BY_HALVES) * thinness**2.5
        else:
            kept = _KEPT_BY_HALVES - 0.2 * thinness * (1 - thinness)
        return kept * more + 0.5 * xp.sqrt(more)


def evenness_of(sample: Sample, backend: Backend) -> float:
    """How many rows of equal weight are as noisy as the sample, for each of its own rows."""
    if sample.weights is None:
        return 1.0
    weights = sample.weights / backend.max_over_shards(np.array([sample.weights.max(initial=0)]))
    own = np.array([np.count_nonzero(sample.weights), weights.sum(), np.square(weights).sum()])
    n_rows, total, squares = backend.sum_over_shards(own)
    return float(total**2 / squares / n_rows)

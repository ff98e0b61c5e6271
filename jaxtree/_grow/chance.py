"""`correct_for_chance`: each feature's best gain is reduced by what pure noise would gain there.

The constants were fitted to simulations, near the upper quartile, so that features of any kind win a node
of pure noise about equally often.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from jaxtree._grow.backends.base import Backend
from jaxtree._grow.criteria.base import BaseCriterion, Candidates, FeatureInfo, Noise
from jaxtree._grow.criteria.classification import ClassCriterion
from jaxtree._grow.params import Bag, CategoricalSplit
from jaxtree._grow.state import Level, SplitInfo
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

_KEPT_BY_HALVES = 2 / np.pi  # of the variance of normal values, when they are split in two
_MIN_EVENTS = 1e-9


@dataclass(frozen=True)
class ChanceCorrection:
    """Ranks features as the criterion does, by their gains less what chance alone would gain."""

    criterion: BaseCriterion
    categorical_split: CategoricalSplit

    def noise(self, level: Level, nodes: Ints, evenness: Annotated[Floats, "tree"]) -> Noise:
        """Return what the correction needs to know of these nodes."""
        node_sums, summary = level.sums.take(nodes), level.summary.take(nodes)
        size, n_directions, odds = self.criterion.noise(node_sums.sums, node_sums.scales, summary.impurity)
        n_even_rows = summary.n_samples * evenness[level.tree[nodes]]
        gain = size / np.maximum(n_even_rows - 1, 1)
        return Noise(gain, n_directions, odds, summary.n_samples, summary.impurity)

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        """Rank as `BaseCriterion.rank` does. If no feature beats chance, the one that comes nearest wins."""
        assert candidates.noise is not None
        noise = Noise._make(map(candidates.broadcast, candidates.noise))
        chance_gain = self.chance_gain(xp, noise, candidates.features, candidates.splits)
        net = gain - chance_gain
        is_beaten = candidates.any(candidates.is_valid & (net > candidates.tolerance))
        score, may_win = self.criterion.rank(xp, candidates, xp.maximum(net, 0))
        score = xp.where(is_beaten, score, net + noise.impurity)
        return score, xp.where(is_beaten, may_win, candidates.is_valid)

    def chance_gain(self, xp: Namespace, noise: Noise, features: FeatureInfo, splits: SplitInfo) -> Floats:
        """Return what each split would gain by chance.

        An *excess* is what choosing the best adds to one split's.
        """
        n_listed, n_branches = splits.n_listed, splits.n_branches
        n_rows, d = xp.maximum(noise.n_rows, 1), xp.maximum(noise.n_directions, 1)
        n_thresholds = xp.maximum(xp.minimum(n_rows, xp.pick(features.n_bins, splits.feature)) - 1, 1)
        rows_each = xp.maximum(n_rows / xp.maximum(n_listed, 1), 1)
        events_each = xp.maximum(rows_each * noise.odds, _MIN_EVENTS)

        def in_all_directions(excess: Floats) -> Floats:
            return (excess + 1.15 * xp.sqrt(excess) * xp.log(d)) / d

        more = xp.maximum((n_branches if self.categorical_split == "multiway" else n_listed) - 2, 0)
        if self.categorical_split == "multiway":
            of_categories = more * self._per_branch(xp, events_each) + 0.7 * xp.sqrt(more / d)
        elif self.categorical_split == "one_vs_rest":
            of_categories = in_all_directions(1.7 * xp.log1p(more))
        else:
            each = self._per_category(xp, 1 / rows_each, events_each)
            of_categories = in_all_directions(more * each + 0.5 * xp.sqrt(more))
        excess = xp.where(
            n_listed > 0, of_categories, in_all_directions(3 * xp.log1p(0.6 * xp.log(n_thresholds)))
        )
        return xp.minimum(noise.gain * (1 + excess), noise.impurity)

    # With many rows in each category, these two are 1 and 2/π. The rest is for few rows, or few of a class.

    def _per_branch(self, xp: Namespace, events: Floats) -> Floats | float:
        if not self.criterion.takes_logs:
            return 1.0
        return (1 + 0.6 / (events + 1.5)) * (1 - xp.exp(-2.2 * events**0.75))

    def _per_category(self, xp: Namespace, thinness: Floats, events: Floats) -> Floats:
        has_classes = isinstance(self.criterion, ClassCriterion)
        thin = (1 - _KEPT_BY_HALVES) * thinness**2.5 if has_classes else -0.2 * thinness * (1 - thinness)
        if self.criterion.takes_logs:
            bump = 0.22 * xp.exp(-(xp.log(events / 0.75) ** 2) / 0.9)
            return xp.maximum(_KEPT_BY_HALVES * (1 - xp.exp(-10 * events)) + bump + thin, 0)
        return _KEPT_BY_HALVES + (xp.maximum(thin, 0.2 * xp.exp(-1.5 * events)) if has_classes else thin)


def weight_evenness(bag: Bag, backend: Backend) -> float:
    """Return the effective number of rows in a weighted bag, as a fraction of its rows."""
    if bag.weights is None:
        return 1.0
    weights = bag.weights / backend.max_over_shards(np.array([bag.weights.max(initial=0)]))
    local = np.array([np.count_nonzero(bag.weights), weights.sum(), np.square(weights).sum()])
    n_rows, total, squares = backend.sum_over_shards(local)
    return float(total**2 / squares / n_rows)

"""`correct_for_chance`: each feature's best gain is reduced by what pure noise would gain there.

The constants were fitted to simulations, near the upper quartile, so that features of any kind win a node
of pure noise about equally often.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jaxtree._grow.backends.base import Backend
from jaxtree._grow.criteria.base import BaseCriterion, Candidates, FeatureInfo, Noise
from jaxtree._grow.criteria.classification import ClassCriterion
from jaxtree._grow.params import Bag, CategoricalSplit, ChanceRule
from jaxtree._grow.state import ALL_KNOWN, NO_SPLIT, NodeSummary, Scales, SplitInfo
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

_KEPT_BY_HALVES = 2 / np.pi  # of the variance of normal values, when they are split in two
_MIN_EVENTS = 1e-9
_HARMLESS = 0.02  # a penalty below this fraction of the impurity; such a split may lead to an interaction


@dataclass(frozen=True)
class ChanceCorrection:
    """Ranks features as the criterion does, by their gains less what chance alone would gain."""

    criterion: BaseCriterion
    categorical_split: CategoricalSplit
    rule: ChanceRule

    def noise(
        self, xp: Namespace, sums: Ints, scales: Scales | None, summary: NodeSummary, evenness: Floats
    ) -> Noise:
        """Return what the correction needs to know of some nodes, from the sums of their totals."""
        size, n_directions, odds = self.criterion.noise(xp, sums, scales, summary.impurity)
        gain = size / xp.maximum(summary.n_samples * evenness - 1, 1)
        return Noise(gain, n_directions, odds, summary.n_samples, summary.impurity)

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        """Rank as `BaseCriterion.rank` does. If no feature beats chance, the one that comes nearest wins."""
        assert candidates.noise is not None
        noise = Noise._make(map(candidates.broadcast, candidates.noise))
        penalty = self.penalty(xp, noise, candidates.features, candidates.splits)
        if self.rule.may_refuse:
            is_refused = self._is_refused(xp, candidates, noise, gain, penalty)
            splits = candidates.splits._replace(gain=xp.where(is_refused, NO_SPLIT, candidates.splits.gain))
            candidates = replace(candidates, splits=splits)
        net = gain - penalty
        is_beaten = candidates.any(candidates.is_valid & (net > candidates.tolerance))
        score, may_win = self.criterion.rank(xp, candidates, xp.maximum(net, 0))
        score = xp.where(is_beaten, score, net + noise.impurity)
        return score, xp.where(is_beaten, may_win, candidates.is_valid)

    def _is_refused(
        self, xp: Namespace, candidates: Candidates, noise: Noise, gain: Floats, penalty: Floats
    ) -> Bools:
        """Return which splits do not beat their penalties, in nodes that no uncorrected feature splits."""
        has_rival = candidates.any(candidates.is_valid & (candidates.n_categories < self.rule.min_categories))
        is_doubtful = gain - penalty <= candidates.tolerance
        return ~has_rival & is_doubtful & (penalty > _HARMLESS * noise.impurity)

    def penalty(self, xp: Namespace, noise: Noise, features: FeatureInfo, splits: SplitInfo) -> Floats:
        """Return what is taken off the gain of each split."""
        chance_gain = self.rule.multiple * noise.gain * (1 + self._excess(xp, noise, features, splits))
        n_categories = xp.pick(features.n_categories, splits.feature)
        if self.rule.doubled_above is not None:
            chance_gain = xp.where(n_categories > self.rule.doubled_above, 2 * chance_gain, chance_gain)
        return xp.where(n_categories >= self.rule.min_categories, xp.minimum(chance_gain, noise.impurity), 0)

    def _excess(self, xp: Namespace, noise: Noise, features: FeatureInfo, splits: SplitInfo) -> Floats:
        """Return what choosing the best of a feature's splits adds on noise, in gains of one fixed split."""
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
        of_thresholds = in_all_directions(3 * xp.log1p(0.6 * xp.log(n_thresholds)))
        # A split of known against missing values is not chosen among others.
        return xp.where(splits.low_bin == ALL_KNOWN, 0, xp.where(n_listed > 0, of_categories, of_thresholds))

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

"""The score of every feature's best split at the root."""

from __future__ import annotations

from itertools import chain

import numpy as np

from jaxtree._data import MISSING, BinnedTable
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import open_backend
from jaxtree._grow.criteria import ClassCounts, make_criterion
from jaxtree._grow.grower import start_growing
from jaxtree._grow.lookahead import valid_splits
from jaxtree._grow.params import Bag, GrowthParams
from jaxtree._grow.state import ALL_KNOWN
from jaxtree._runtime.namespace import NUMPY, Floats, Ints
from jaxtree._runtime.runtime import Runtime


class FeatureScores:
    """Each column's best split of the whole table. Every method returns NaN for a column that has none."""

    def __init__(
        self,
        table: BinnedTable,
        targets: np.ndarray,
        n_classes: ClassCounts,
        params: GrowthParams,
        bag: Bag,
        runtime: Runtime,
    ) -> None:
        self.table, self.targets, self.weights = table, targets, bag.weights
        self.criterion, target = make_criterion(params, targets, n_classes, Processes.from_runtime(runtime))
        with runtime.scope():
            backend = open_backend(table, runtime, 1, table.has_missing)
            grower, state = start_growing(table, backend, self.criterion, params, target, [bag])
            root = grower.splitter.build_histograms(state.level, np.arange(1))
            self.splits = valid_splits(chain.from_iterable(grower.splitter.feature_splits(root))).splits
        self.target_unit, self.root_weight = grower.target_unit, grower.roots.weight

    def gain(self) -> Floats:
        """Return the decrease in impurity."""
        return self._by_column(self.splits.gain * self.target_unit * self.target_unit)

    def intrinsic_value(self) -> Floats:
        """Return the entropy of the branches' weights."""
        return self._by_column(self.splits.information)

    def gain_ratio(self) -> Floats:
        """Return the gain, less any penalty for the choice of a threshold, over the intrinsic value."""
        penalty = self.criterion.threshold_penalty(NUMPY, self.splits.n_thresholds, self.root_weight)
        return self._by_column((self.splits.gain - penalty) / self.splits.information)

    def threshold(self) -> Floats:
        """Return a numeric column's threshold: infinity if it separates known values from missing ones."""
        feature, low, high = self.splits.feature, self.splits.low_bin, self.splits.high_bin
        is_numeric = feature < self.table.n_numeric_features
        thresholds, is_finite = np.where(is_numeric, np.inf, np.nan), is_numeric & (low != ALL_KNOWN)
        column = self.table.feature_column[feature[is_finite]]
        thresholds[is_finite] = self.table.thresholds(column, low[is_finite], high[is_finite])
        return self._by_column(thresholds)

    def gini_index(self) -> Floats:
        """Return the branches' mean Gini impurity over the known rows, with a branch for each category.

        The table must be dense, and the targets classes.
        """
        bins = np.asarray(self.table.words)[: self.table.n_rows].view(self.table.bin_dtype)
        splits = zip(self.splits.feature, self.splits.low_bin, strict=True)
        return self._by_column(
            np.array([self._gini_index(bins[:, feature], feature, low) for feature, low in splits])
        )

    def _gini_index(self, bins: Ints, feature: int, low_bin: int) -> float:
        is_known, n_classes = bins != MISSING, int(self.targets.max()) + 1
        branch = bins > low_bin if feature < self.table.n_numeric_features else bins
        branch = branch[is_known].astype(np.int64)
        weights = None if self.weights is None else self.weights[is_known]
        keys = branch * n_classes + self.targets[is_known]
        counts = np.bincount(keys, weights, (branch.max() + 1) * n_classes).reshape(-1, n_classes)
        counts = counts[counts.any(axis=1)]
        sizes = counts.sum(axis=1, keepdims=True)
        return float((counts / sizes * (sizes - counts)).sum() / sizes.sum())

    def _by_column(self, values: Floats) -> Floats:
        by_column = np.full(len(self.table.n_bins), np.nan)
        by_column[self.table.feature_column[self.splits.feature]] = values
        return by_column

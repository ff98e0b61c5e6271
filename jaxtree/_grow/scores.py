"""Every column's score at a root."""

from __future__ import annotations

import numpy as np

from jaxtree._data import MISSING, BinnedTable
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import open_backend
from jaxtree._grow.criteria.catalogue import ClassCounts, criterion_for
from jaxtree._grow.driver import Growth
from jaxtree._grow.roots import Bag
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scorer import ALL_KNOWN, NO_TEST, Candidates
from jaxtree._runtime.namespace import Floats, Ints
from jaxtree._runtime.runtime import Runtime


class FeatureScores:
    """Each column's best test under the rules. The results have NaN where a column has none."""

    def __init__(
        self,
        table: BinnedTable,
        targets: np.ndarray,
        n_classes: ClassCounts,
        rules: GrowthParams,
        sample: Bag,
        runtime: Runtime,
    ) -> None:
        self.table, self.targets, self.weights, self.rules = table, targets, sample.weights, rules
        criterion, target = criterion_for(rules, targets, n_classes, Processes.of(runtime))
        with runtime.scope():
            backend, root = open_backend(table, runtime, 1, table.has_missing), np.arange(1)
            growth = Growth(table, backend, criterion, rules, target, [sample])
            facts = growth.finder.facts(growth.level, root)
            batches = growth.finder.lanes.batches(growth.level, root, facts, root, 0)
            parts = backend.xp.read([part for batch in batches for part in batch])
        fields = np.hstack(
            [np.empty((len(Candidates._fields), 0)), *(part.found.candidates for part in parts)]
        )
        slots = np.concatenate([root[:0], *(part.slot for part in parts)])
        has_test = (Candidates(*fields).gain != NO_TEST) & (slots >= 0)
        self.found, self.slots = Candidates(*fields[:, has_test]), slots[has_test]
        self.unit, self.weight = growth.record.target_unit, growth.roots.weight

    def _by_column(self, values: Floats) -> Floats:
        spread = np.full(len(self.table.n_bins), np.nan)
        spread[self.table.feature_column[self.slots]] = values
        return spread

    def gain(self) -> Floats:
        return self._by_column(self.found.gain * self.unit * self.unit)

    def intrinsic_value(self) -> Floats:
        return self._by_column(self.found.information)

    def gain_ratio(self) -> Floats:
        charge = np.log2(self.found.n_cuts.clip(1)) / self.weight if self.rules.criterion == "j48" else 0
        return self._by_column((self.found.gain - charge) / self.found.information)

    def threshold(self) -> Floats:
        low, high = self.found.low_code.astype(np.int64), self.found.high_code.astype(np.int64)
        is_numeric = self.slots < self.table.n_numeric_features
        thresholds, is_cut = np.where(is_numeric, np.inf, np.nan), is_numeric & (low != ALL_KNOWN)
        column = self.table.feature_column[self.slots[is_cut]]
        thresholds[is_cut] = self.table.thresholds(column, low[is_cut], high[is_cut])
        return self._by_column(thresholds)

    def gini_index(self) -> Floats:
        """Over the known rows of a dense table of classes, with a branch for each category."""
        codes = np.asarray(self.table.words)[: self.table.n_rows].view(self.table.bin_dtype)
        pairs = zip(self.slots, self.found.low_code, strict=True)
        return self._by_column(np.array([self._gini_index(codes[:, slot], slot, low) for slot, low in pairs]))

    def _gini_index(self, code: Ints, slot: int, low_code: float) -> float:
        is_known, n_classes = code != MISSING, int(self.targets.max()) + 1
        branch = (code > low_code if slot < self.table.n_numeric_features else code)[is_known].astype(
            np.int64
        )
        weights = None if self.weights is None else self.weights[is_known]
        cells = branch * n_classes + self.targets[is_known]
        counts = np.bincount(cells, weights, (branch.max() + 1) * n_classes).reshape(-1, n_classes)
        counts = counts[counts.any(axis=1)]
        sizes = counts.sum(axis=1, keepdims=True)
        return float((counts / sizes * (sizes - counts)).sum() / sizes.sum())

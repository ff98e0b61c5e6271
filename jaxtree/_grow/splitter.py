"""The splitter: it finds the best split of each open node of a level."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.base import Backend
from jaxtree._grow.chance import ChanceCorrection
from jaxtree._grow.criteria.base import FeatureInfo, Limits, Noise, RaggedCandidates, Ranking
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.histograms import HistogramBuilder, KeptHistograms, OpenNodes, histogram_builder
from jaxtree._grow.sampling import FeatureSampler
from jaxtree._grow.selection import PackedSplits, select_ragged, unpack_splits
from jaxtree._grow.state import (
    NO_SPLIT,
    UNBOUNDED,
    Level,
    NodeStats,
    Scales,
    SearchedPairs,
    SplitInfo,
    fixed_point_scales,
)
from jaxtree._runtime.namespace import NUMPY, Floats, Ints

_UNSCALED = Scales._make([1.0, 1.0, 0.0, 1.0])  # for integer weights


@dataclass(frozen=True)
class Splitter:
    """Finds the best split of each open node. It holds nothing that changes from level to level."""

    table: BinnedTable
    backend: Backend
    search: SplitSearch
    limits: Limits
    sampler: FeatureSampler
    root_weight: Annotated[Floats, "tree"]
    evenness: Annotated[Floats, "tree"] | None  # of the weights; if given, gains are corrected for chance

    def build_histograms(self, level: Level, nodes: Ints, parents: KeptHistograms | None = None) -> OpenNodes:
        """Return the open nodes with their statistics, and with the histograms of the large ones."""
        stats = self.node_stats(level, nodes).pack()
        return OpenNodes(level, nodes, stats, self._builder.build(level, nodes, stats, parents))

    def best_splits(self, open_nodes: OpenNodes, may_wait: bool = True) -> SplitInfo:
        """Find the best split of each open node. The result stays on the device.

        A node whose features have no valid split draws more of them, but only if the host may wait.
        """
        xp, (level, nodes, stats, _) = self.backend.xp, open_nodes
        selected = xp.padded(
            PackedSplits.empty(level.partition.size[nodes], self.max_categories, 16 * xp.capacity(0))
        )
        stats, noise = xp.padded((stats, self._noise(level, nodes)))
        waiting = np.arange(len(nodes))
        for round_ in range(self._builder.n_rounds if may_wait else 1):
            if round_:
                gain = SplitInfo.view(xp.read(selected.rows)).gain
                if not len(waiting := np.flatnonzero(gain[: len(nodes)] == NO_SPLIT)):
                    break
            for parts in self._builder.search(open_nodes, waiting, round_):
                selected = select_ragged(
                    xp, self._ranking, selected, parts, stats, self._device_features, noise
                )
        return xp.run(unpack_splits, None, selected)

    def would_draw_again(self, gain: Floats) -> bool:
        """Return whether any node with these gains from its first features has others left to try."""
        return self._builder.n_rounds > 1 and bool((gain == NO_SPLIT).any())

    def feature_splits(self, open_nodes: OpenNodes) -> Iterator[list[SearchedPairs]]:
        """Yield the best split of every drawn feature, on the host, in batches of whole nodes."""
        return map(
            self.backend.xp.read, self._builder.search(open_nodes, np.arange(len(open_nodes.nodes)), 0)
        )

    def rank(self, open_nodes: OpenNodes, node: Ints, splits: SplitInfo) -> Floats:
        """Return the scores of the open nodes' candidate splits on the host; NO_SPLIT if one may not win."""
        stats, noise = NodeStats.unpack(open_nodes.stats), self._noise(open_nodes.level, open_nodes.nodes)
        candidates = RaggedCandidates(NUMPY, splits, stats, self.features, noise, node)
        score, may_win = self._ranking.rank(NUMPY, candidates, splits.gain)
        return np.where(may_win, score, NO_SPLIT)

    def chance_gain(self, level: Level, nodes: Ints, splits: SplitInfo) -> Floats | float:
        """Return what the correction for chance takes off the gains of splits on the host."""
        noise = self._noise(level, nodes)
        return 0.0 if noise is None else self.correction.penalty(NUMPY, noise, self.features, splits)

    def node_stats(self, level: Level, nodes: Ints) -> NodeStats:
        """Return what a search needs to know of these nodes."""
        scales, extremes, tree = _UNSCALED, level.sums.extremes, level.tree[nodes]
        if extremes is not None:
            size = level.partition.size[nodes]
            scales = Scales(*fixed_point_scales(NUMPY, True, size, extremes.take(nodes, axis=1)))
        stats = NodeStats(
            *scales,
            impurity=level.summary.impurity[nodes],
            weight=level.summary.weight[nodes],
            root_weight=self.root_weight[tree],
            min_weight=self.min_weight[tree],
            min_rows=np.asarray(self.limits.rows),
        )
        if self.sampler.packed_columns is None or level.paths.hash is None:
            return stats
        lower, upper = UNBOUNDED if level.bounds is None else level.bounds.take(nodes, axis=1)
        return stats._replace(salt=level.paths.hash[nodes] >> np.uint64(32), lower=lower, upper=upper)

    def _noise(self, level: Level, nodes: Ints) -> Noise | None:
        if self.evenness is None:
            return None
        sums, evenness = level.sums.take(nodes), self.evenness[level.tree[nodes]]
        scales = None if sums.scales is None else Scales(*sums.scales)
        return self.correction.noise(NUMPY, sums.sums, scales, level.summary.take(nodes), evenness)

    @cached_property
    def max_categories(self) -> int:
        return int(self.features.n_categories.max())

    @cached_property
    def is_multiway(self) -> bool:
        return self.search.categorical_split == "multiway" and self.max_categories > 0

    @cached_property
    def _builder(self) -> HistogramBuilder:
        return histogram_builder(self.table, self.backend, self.search, self.sampler)

    @cached_property
    def correction(self) -> ChanceCorrection:
        assert self.limits.chance is not None
        return ChanceCorrection(self.search.criterion, self.search.categorical_split, self.limits.chance)

    @property
    def _ranking(self) -> Ranking:
        return self.search.criterion if self.evenness is None else self.correction

    @cached_property
    def min_weight(self) -> Annotated[Floats, "tree"]:
        return np.maximum(self.limits.weight, self.limits.share_of_root * self.root_weight)

    @cached_property
    def features(self) -> FeatureInfo:
        table, column = self.table, self.table.feature_column
        return FeatureInfo(
            column,
            n_categories=table.n_categories[column] * (column >= 0),
            n_bins=table.n_bins[column],
            min_categories=np.array(table.n_categories.min()),
            min_score=np.array(self.limits.score, float),
        )

    @cached_property
    def _device_features(self) -> FeatureInfo:
        return FeatureInfo._make(map(self.backend.xp.put, self.features))

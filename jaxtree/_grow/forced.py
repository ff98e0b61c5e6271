"""`forced_splits`: the first levels of a tree are split as the user says, before the grower takes over."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends import array_passes
from jaxtree._grow.backends.base import BlockSpec, FeatureBlocks, Histograms
from jaxtree._grow.grower import Accept, GrowerState, TreeGrower
from jaxtree._grow.histograms import OpenNodes
from jaxtree._grow.lookahead import CandidateSplits, concatenate_candidates, valid_splits
from jaxtree._grow.params import ForcedSplit
from jaxtree._grow.splitter import Splitter
from jaxtree._grow.state import CategoryBranches, SearchedPairs, SearchResult, SplitInfo
from jaxtree._runtime.arrays import comparable
from jaxtree._runtime.namespace import NUMPY, Bools


def forced_step(
    grower: TreeGrower, state: GrowerState, forced: ForcedSplit, accept: Accept | None
) -> GrowerState:
    """Split a level as `TreeGrower.step` does, but by the forced split wherever the limits allow it."""
    nodes = grower.open_nodes(state)
    (features,) = np.nonzero(grower.splitter.table.feature_column == forced.column)
    if not len(nodes) or not len(features):  # a constant column is no feature
        return grower.step(state, accept)
    open_nodes = grower.splitter.build_histograms(state.level, nodes, state.histograms)
    state = state._replace(histograms=open_nodes.histograms)
    found = _search(grower.splitter, open_nodes, int(features[0]), forced)
    # With an infinite gain, a split passes `min_impurity_decrease` and comes first in best-first growth.
    found = found._replace(splits=found.splits._replace(gain=np.full(len(found.node), np.inf)))
    if len(others := np.setdiff1d(np.arange(len(nodes)), found.node)):
        usual = grower.evaluate_splits(state, open_nodes)
        if len(usual.gain):  # lookahead gives nothing if no node has a split
            usual = usual.take(others)._replace(lists=usual.lists or found.splits.lists)
            found = concatenate_candidates([found, CandidateSplits(others, usual)])
    node, splits = concatenate_candidates([found.take(found.node.argsort())])
    if not grower.splitter.max_categories:
        splits = splits._replace(lists=None)
    return grower.partition(state, nodes[node], splits, accept)


def _search(splitter: Splitter, open_nodes: OpenNodes, feature: int, forced: ForcedSplit) -> CandidateSplits:
    """Return the forced split of each open node that can take it, from the one feature's histograms."""
    table, backend = splitter.table, splitter.backend
    n_bins, goes_left = int(table.n_bins[forced.column]) + 1, _bins_on_the_left(table, forced)
    is_categorical = feature >= table.n_numeric_features
    spec = BlockSpec(1, backend.bin_capacity(n_bins), is_categorical, is_consecutive=False)
    features = np.full((len(open_nodes.nodes), 1), feature, np.int32)
    blocks = FeatureBlocks(spec, n_bins, features, open_nodes.stats)
    partition = open_nodes.level.partition.take(open_nodes.nodes)
    search = replace(splitter.search, is_random=False, may_separate=goes_left is None)

    parts, step = [], backend.histograms_at_once(splitter.search, spec)
    for first in range(0, len(features), step):
        chunk = slice(first, first + step)
        node = np.arange(len(features))[chunk]
        histograms = backend.histograms(splitter.search, partition.take(chunk), blocks.take(chunk))
        histograms = np.asarray(backend.xp.read(histograms))[: len(node)]
        stats = splitter.sampler.with_columns(open_nodes.stats[:, chunk], features[chunk])
        if goes_left is None:
            result = array_passes.search_histograms(NUMPY, (search, spec), histograms, np.array(0), stats)
        else:
            settings = search, BlockSpec(1, 4, is_categorical=False, is_consecutive=False)
            sides = _sum_sides(histograms, goes_left)
            result = array_passes.search_histograms(NUMPY, settings, sides, np.array(0), stats)
            result = _in_real_bins(result, goes_left, is_categorical)
        parts.append(SearchedPairs(node, features[chunk, 0], result))
    return valid_splits(parts)


def _bins_on_the_left(table: BinnedTable, forced: ForcedSplit) -> Bools | None:
    """Return which of the column's bins take the first branch, or None if that is to be searched for."""
    n_bins = table.n_bins[forced.column]
    if forced.categories is not None:
        return np.isin(np.arange(n_bins), forced.categories)
    if forced.threshold is None:
        return None
    upper = table.upper[table.first_bin[forced.column] :][:n_bins]
    return upper <= comparable(np.array(forced.threshold), upper.dtype)


def _sum_sides(histograms: Histograms, goes_left: Bools) -> Histograms:
    """Return histograms whose bins are the missing values, the left side and the right side.

    Their only threshold is then the forced one.
    """
    known, sides = histograms[:, 1 : len(goes_left) + 1], np.zeros_like(histograms[:, [0] * 4])
    sides[:, 0] = histograms[:, 0]
    sides[:, 1], sides[:, 2] = known[:, goes_left].sum(axis=1), known[:, ~goes_left].sum(axis=1)
    return sides


def _in_real_bins(result: SearchResult, goes_left: Bools, is_categorical: bool) -> SearchResult:
    """Restate the splits between two sides as splits of the feature's own bins or categories."""
    splits, n_bins = SplitInfo.view(result.splits), len(goes_left)
    if not is_categorical:
        splits.low_bin[:], splits.high_bin[:] = goes_left.sum(), goes_left.sum() + 1
        return result
    # Every category is listed, so one that a node never saw still goes where the user put it.
    splits.n_listed[:] = n_bins
    pair, position = np.divmod(np.arange(len(splits.gain) * n_bins), n_bins)
    branch = (~goes_left).astype(np.intp)[position]
    return SearchResult(result.splits, CategoryBranches(pair, position, position + 1, branch, 0 * pair))

"""Select splits: first the best of each (node, feature) pair, and then each node's winner among those."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.categorical import categorical_splits
from jaxtree._grow.criteria.base import Candidates, FeatureInfo, Noise, RaggedCandidates, Ranking
from jaxtree._grow.evaluator import (
    HistogramBins,
    SparseHistograms,
    SplitEvaluator,
    SplitSearch,
    best_thresholds,
    lowest_tie,
    random_thresholds,
)
from jaxtree._grow.state import (
    N_SPLIT_FIELDS,
    NO_SPLIT,
    CategoryBranches,
    CategoryLists,
    NodeStats,
    PackedStats,
    SearchedPairs,
    SearchResult,
    SplitInfo,
    category_key,
)
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace

_PAIR_BITS = 32
_NO_PAIR = np.iinfo(np.int64).max


def search_pairs(
    xp: Namespace, search: SplitSearch, is_categorical: bool, bins: HistogramBins, stats: PackedStats
) -> SearchResult:
    """Return the best split of each (node, feature) pair, given the pairs' histograms and statistics."""
    histograms = SparseHistograms(xp, search, bins, n_pairs=stats.shape[1])
    if not len(histograms.pair):
        return SearchResult(xp.full((N_SPLIT_FIELDS, histograms.n_pairs), NO_SPLIT))
    running, known = histograms.accumulate(histograms.sums)
    evaluator = SplitEvaluator(
        xp, search, NodeStats.unpack(stats), known, histograms.missing, is_numeric=not is_categorical
    )
    if is_categorical:
        position = xp.arange(len(histograms.pair)) - xp.pick(histograms.first, histograms.pair)
        splits, branch = categorical_splits(evaluator, histograms, position)
        weight = evaluator.part(histograms.sums).weight
        categories = CategoryBranches(histograms.pair, position, histograms.bin_index, branch, weight)
        return SearchResult(splits._replace(n_listed=histograms.size).pack(xp), categories)
    if search.is_random:
        return SearchResult(random_thresholds(evaluator, histograms).pack(xp))
    return SearchResult(best_thresholds(evaluator, histograms, running).pack(xp))


# Each node's winner: the first column that ties with the best. If its score is too low, it has no branches.


def select_dense(ranking: Ranking, candidates: Candidates) -> SplitInfo:
    """Return each node's split, from candidates [node, feature]. It compiles to no scatter and no sort.

    A node with no valid candidate gets `NO_SPLIT` and no branches. The lists of categories are left unset.
    """
    xp, splits = candidates.xp, candidates.splits
    is_tied, is_good_enough = _ties_with_best(ranking, candidates)
    column = xp.pick(candidates.features.column, splits.feature).astype(np.int64)
    winner = xp.argmin(xp.where(is_tied, column, _NO_PAIR), axis=1, keepdims=True)
    best = SplitInfo(
        *(xp.take_along_axis(field, winner, axis=1)[:, 0] for field in splits[: N_SPLIT_FIELDS + 1])
    )
    has_winner = is_tied.any(axis=1)
    return best._replace(
        gain=xp.where(has_winner, best.gain, NO_SPLIT),
        n_branches=best.n_branches * (has_winner & is_good_enough),
    )


def _ties_with_best(ranking: Ranking, candidates: Candidates) -> tuple[Bools, Annotated[Bools, "node"]]:
    """Return which candidates tie with their node's best, and whether that reaches the minimum score."""
    xp = candidates.xp
    score, may_win = ranking.rank(xp, candidates, candidates.splits.gain)
    score = xp.where(may_win, score, NO_SPLIT)
    best = candidates.node_max(score)
    is_tied = score >= candidates.broadcast(lowest_tie(xp, best, TOLERANCE * candidates.stats.impurity))
    return is_tied, best >= candidates.features.min_score * (1 - TOLERANCE)


class PackedSplits(NamedTuple):
    """A level's `SplitInfo` while the kernels of `select_ragged` fill it in, a batch of nodes at a time."""

    rows: Annotated[Floats, "field node"]  # those of `SplitInfo.pack`, and then the feature
    first_listed: Annotated[Ints, "node"]
    lists: CategoryLists | None

    @classmethod
    def empty(cls, n_samples: Ints, max_categories: int, min_listed: int = 0) -> PackedSplits:
        """Return no split for nodes of these sizes, with room for each one's categories."""
        rows = np.zeros((N_SPLIT_FIELDS + 1, len(n_samples)))
        SplitInfo.view(rows).gain[:] = NO_SPLIT
        if not max_categories:
            return cls(rows, np.zeros(len(n_samples), np.int64), None)
        room = np.minimum(n_samples, max_categories)
        end = room.cumsum()
        length = max(end[-1], min_listed)
        lists = CategoryLists(np.zeros(length, np.int64), np.zeros(length, np.int64), np.zeros(length))
        return cls(rows, end - room, lists)


def unpack_splits(xp: Namespace, _: None, packed: PackedSplits) -> SplitInfo:
    return SplitInfo.unpack(xp, packed.rows)._replace(first_listed=packed.first_listed, lists=packed.lists)


def select_ragged(
    xp: Namespace,
    ranking: Ranking,
    selected: PackedSplits,
    parts: list[SearchedPairs],
    stats: PackedStats,
    features: FeatureInfo,
    noise: Noise | None,
) -> PackedSplits:
    """Add to `selected` the split of each node that has pairs in `parts`, where all its pairs must be."""
    pairs = xp.join([(part.node, part.feature, part.result.splits) for part in parts])
    rows, winner = xp.run(_pick_winners, ranking, selected.rows, *pairs, stats, features, noise)
    selected, first_pair = selected._replace(rows=rows), 0
    for node, _, (_, categories) in parts:
        if categories is not None:
            selected = xp.run(_list_winners, None, selected, node, categories, winner, np.int64(first_pair))
        first_pair += len(node)
    return selected


def _pick_winners(
    xp: Namespace,
    ranking: Ranking,
    earlier: Annotated[Floats, "field node"],
    node: Annotated[Ints, "pair"],
    feature: Annotated[Ints, "pair"],
    packed: Annotated[Floats, "field pair"],
    stats: PackedStats,
    features: FeatureInfo,
    noise: Noise | None,
) -> tuple[Annotated[Floats, "field node"], Annotated[Ints, "node"]]:
    """Return the nodes' packed splits and their winning pairs. A node without one keeps its earlier split."""
    splits, n_nodes = SplitInfo.view(packed)._replace(feature=feature), stats.shape[1]
    candidates = RaggedCandidates(xp, splits, NodeStats.unpack(stats), features, noise, node)
    is_tied, is_good_enough = _ties_with_best(ranking, candidates)
    tied_node, tied = xp.only(is_tied, node, n_nodes, xp.arange(len(node)))
    order = xp.pick(features.column, xp.pick(feature, tied)).astype(np.int64) << _PAIR_BITS | tied
    first = xp.min_at(xp.full(n_nodes, _NO_PAIR), tied_node, order)
    winner = first & 2**_PAIR_BITS - 1

    best = SplitInfo.view(xp.pick(packed, winner))
    best = best._replace(n_branches=best.n_branches * is_good_enough)
    rows = xp.asarray([*best.searched_fields, xp.pick(feature, winner)])
    return xp.where(first == _NO_PAIR, earlier, rows), winner


def _list_winners(
    xp: Namespace,
    _: None,
    selected: PackedSplits,
    node: Ints,
    categories: CategoryBranches,
    winner: Ints,
    first_pair: Ints,
) -> PackedSplits:
    """Copy the categories of the winning pairs into their nodes' lists."""
    assert selected.lists is not None
    has_won, n_pairs = xp.pick(winner, node) == first_pair + xp.arange(len(node)), len(node)
    pair, position, bin_index, branch, weight = xp.only(
        xp.pick(has_won, categories.pair), categories.pair, n_pairs, *categories[1:]
    )
    first = xp.pick(selected.first_listed, xp.pick(node, pair))
    index = xp.where(pair < n_pairs, first + position, len(selected.lists.key))
    new = zip(selected.lists, (category_key(first, bin_index), branch, weight), strict=True)
    return selected._replace(
        lists=CategoryLists._make(xp.set_at(field, index, values) for field, values in new)
    )

"""`lookahead`: a node tries several splits, grows a greedy subtree under each, and keeps the best.

The candidate splits are the best ones of the node's leading features, and splits at the middle of those
features' ranges. The trial subtrees are the roots of one more level-wise growth.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, cast

import numpy as np

from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.base import Backend, chunk_by_load
from jaxtree._grow.grower import GrowerState, TreeGrower
from jaxtree._grow.histograms import OpenNodes
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.partition import FractionalBudget
from jaxtree._grow.sampling import FeatureSampler
from jaxtree._grow.splitter import Splitter
from jaxtree._grow.state import (
    ALL_KNOWN,
    N_SPLIT_FIELDS,
    NO_SPLIT,
    CategoryBranches,
    CategoryLists,
    Level,
    NodeStats,
    Partition,
    Samples,
    SearchedPairs,
    SearchResult,
    SplitInfo,
    category_key,
)
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import NUMPY, Floats, Ints

_SCREENED_LEVELS = 2  # of a first, shallow trial
_FEATURES_PER_TRIAL, _MIN_FEATURES = 2, 32


class CandidateSplits(NamedTuple):
    """Some splits of the open nodes, on the host."""

    node: Annotated[Ints, "split"]  # a position among the open nodes
    splits: SplitInfo

    def take(self, index: Ints) -> CandidateSplits:
        return CandidateSplits(self.node[index], self.splits.take(index))


@dataclass(frozen=True)
class LookaheadGrower(TreeGrower):
    """A grower that chooses each split by trial. A back end holds one level, so trials need a second one."""

    trial_backend: Backend
    trial_capacity: int  # samples at a time

    @classmethod
    def wrap(cls, greedy: TreeGrower, trial_backend: Backend, trial_capacity: int) -> LookaheadGrower:
        return cls(
            greedy.params,
            greedy.splitter,
            greedy.totals,
            greedy.roots,
            greedy.target_unit,
            trial_backend,
            trial_capacity,
        )

    def evaluate_splits(self, state: GrowerState, open_nodes: OpenNodes) -> SplitInfo:
        assert self.params.max_depth is not None
        n_levels, n_trials = self.params.max_depth - state.depth, self.params.lookahead
        if n_levels == 1:
            return super().evaluate_splits(state, open_nodes)
        level, nodes = open_nodes.level, open_nodes.nodes
        candidates = self._allowed(level, nodes, _candidate_splits(self.splitter, self.params, open_nodes))
        if not len(candidates.node):
            return candidates.splits
        partition = self._on_host(level.partition.take(nodes))
        tolerance = TOLERANCE * level.summary.weight[nodes] * level.summary.impurity[nodes]
        if n_levels > _SCREENED_LEVELS:
            score = self._try(level, nodes, partition, candidates, _SCREENED_LEVELS)
            score[_first_of_each(candidates.node)] = np.inf  # the greedy split always goes on
            rank = _rank_in_node(candidates.node, score, tolerance, n_trials)
            candidates = candidates.take(np.flatnonzero(rank < n_trials))
        score = self._try(level, nodes, partition, candidates, n_levels)
        winners = candidates.take(np.flatnonzero(_rank_in_node(candidates.node, score, tolerance, 1) == 0))

        every_node = np.arange(len(nodes))
        splits = winners.splits.take(winners.node.searchsorted(every_node).clip(max=len(winners.node) - 1))
        return splits._replace(n_branches=splits.n_branches * np.isin(every_node, winners.node))

    def _allowed(self, level: Level, nodes: Ints, candidates: CandidateSplits) -> CandidateSplits:
        """Return the candidates that the limits allow. A node whose greedy split is refused has none."""
        kept = self.allowed_splits(level, nodes[candidates.node], candidates.splits)
        still_open = candidates.node[np.intersect1d(kept, _first_of_each(candidates.node))]
        return candidates.take(kept[np.isin(candidates.node[kept], still_open)])

    def _on_host(self, partition: Partition) -> Partition:
        assert isinstance(self.backend, ArraysBackend)
        samples, _ = self.backend.fetch(partition, np.zeros((len(partition.size), 1), np.int32))
        return Partition(samples, partition.size.cumsum() - partition.size, partition.size)

    def _try(
        self, level: Level, nodes: Ints, partition: Partition, candidates: CandidateSplits, n_levels: int
    ) -> Floats:
        """Return how far each candidate lowers the weighted impurity, with greedy splits below it."""
        scores = []
        for chunk in chunk_by_load(partition.size[candidates.node] / self.trial_capacity):
            node = candidates.node[chunk]
            copies = self.trial_backend.load(_copy_samples(partition.take(node)), partition.size[node])
            grower, state = self._start_trials(level.take(nodes[node]), copies, n_levels)
            scores.append(_impurity_removed(grower, state, candidates.splits.take(chunk)))
        return np.concatenate(scores)

    def _start_trials(self, level: Level, copies: Partition, n_levels: int) -> tuple[TreeGrower, GrowerState]:
        """Return a greedy grower whose roots are the level's nodes. Its limits are those of their trees."""
        tree, trials, evenness = level.tree, np.arange(len(level.tree)), self.splitter.evenness
        splitter = replace(
            self.splitter,
            backend=self.trial_backend,
            root_weight=self.splitter.root_weight[tree],
            evenness=None if evenness is None else evenness[tree],
        )
        params = replace(self.params, max_depth=n_levels, max_leaf_nodes=None)
        roots = level._replace(sums=level.sums._replace(partition=copies), tree=trials, parent=trials)
        budget = FractionalBudget.for_roots(copies.size) if splitter.search.is_fractional else None
        grower = TreeGrower(params, splitter, self.totals, self.roots.take(tree), self.target_unit[tree])
        return grower, GrowerState(roots, budget=budget)


def _impurity_removed(grower: TreeGrower, state: GrowerState, first_splits: SplitInfo) -> Floats:
    """Grow each root from its given split, and return how much weighted impurity its subtree removes."""
    above, removed = state.level, np.zeros(len(state.level.tree))
    state = grower.partition(state, above.tree, first_splits)
    while not state.is_done:
        assert state.finished is not None
        below, nodes, splits = state.level, state.finished.split_nodes, state.finished.splits
        assert nodes is not None and splits is not None
        impurity = above.summary.impurity[nodes] - grower.splitter.chance_gain(above, nodes, splits)
        np.add.at(removed, above.tree[nodes], above.summary.weight[nodes] * impurity)
        np.subtract.at(removed, below.tree, below.summary.weight * below.summary.impurity)
        above = below
        state = grower.step(state)
    return removed


# The candidate splits


def _candidate_splits(splitter: Splitter, params: GrowthParams, open_nodes: OpenNodes) -> CandidateSplits:
    """Return each node's candidates in the order of their features' scores: the greedy split is first."""
    n_features = max(_FEATURES_PER_TRIAL * params.lookahead, _MIN_FEATURES)
    batches = splitter.feature_splits(open_nodes)
    best = concatenate_candidates(
        [_leading(splitter, open_nodes, valid_splits(parts), n_features) for parts in batches]
    )
    middles, partner = _middle_splits(splitter, params, open_nodes, best)
    both = concatenate_candidates([best, middles])
    both = both.take(np.lexsort([np.append(np.arange(len(best.node)), partner), both.node]))
    return both if splitter.max_categories else both._replace(splits=both.splits._replace(lists=None))


def _leading(
    splitter: Splitter, open_nodes: OpenNodes, found: CandidateSplits, limit: int
) -> CandidateSplits:
    """Return the splits of each node's best features, in order."""
    found = found.take(splitter.table.feature_column[found.splits.feature].argsort(kind="stable"))
    tolerance = TOLERANCE * NodeStats.unpack(open_nodes.stats).impurity
    rank = _rank_in_node(found.node, splitter.rank(open_nodes, *found), tolerance, limit)
    return concatenate_candidates([found.take(rank.argsort(kind="stable")[: np.count_nonzero(rank < limit)])])


def _middle_splits(
    splitter: Splitter, params: GrowthParams, open_nodes: OpenNodes, best: CandidateSplits
) -> tuple[CandidateSplits, Ints]:
    """Return splits at the middle of the numeric features of `best`, and each one's partner in `best`.

    Where a feature helps only together with another, as in XOR, its best threshold alone is noise.
    """
    table, level = splitter.table, open_nodes.level
    if not table.n_numeric_features or not len(best.node):
        return concatenate_candidates([]), np.arange(0)
    sampler = FeatureSampler(table, replace(params, splitter="random"))
    paths = sampler.root_paths([0] * len(level.tree))._replace(used_columns=level.paths.used_columns)
    splitter = replace(
        splitter, sampler=sampler, search=replace(splitter.search, is_random=True, takes_middle=True)
    )
    keys = best.node * len(table.feature_column) + best.splits.feature
    order, found, partners = keys.argsort(), [], [np.arange(0)]
    for parts in splitter.feature_splits(
        splitter.build_histograms(level._replace(paths=paths), open_nodes.nodes)
    ):
        middles = valid_splits(parts)
        feature, low_bin = middles.splits.feature, middles.splits.low_bin
        key = middles.node * len(table.feature_column) + feature
        partner = order.take(keys.searchsorted(key, sorter=order), mode="clip")
        is_same = (best.splits.low_bin[partner] <= low_bin) & (low_bin < best.splits.high_bin[partner])
        has_threshold = (feature < table.n_numeric_features) & (low_bin != ALL_KNOWN)
        kept = np.flatnonzero((keys[partner] == key) & has_threshold & ~is_same)
        found.append(concatenate_candidates([middles.take(kept)]))
        partners.append(partner[kept])
    return concatenate_candidates(found), np.concatenate(partners)


def valid_splits(parts: Iterable[SearchedPairs]) -> CandidateSplits:
    """Return the split of each searched (node, feature) pair that has one."""
    return concatenate_candidates([_unpack_valid(*part) for part in parts])


def _unpack_valid(node: Ints, feature: Ints, result: SearchResult) -> CandidateSplits:
    pairs = np.flatnonzero((SplitInfo.view(result.splits).gain != NO_SPLIT) & (feature >= 0))
    splits = SplitInfo.unpack(NUMPY, result.splits[:, pairs])
    categories = result.categories or CategoryBranches._make([pairs[:0]] * len(CategoryBranches._fields))
    listed = np.array([categories.bin_index, categories.branch, categories.weight], np.int64)
    # Until `concatenate_candidates` makes the keys, bins stand in for them.
    lists = CategoryLists(*listed[:, np.isin(categories.pair, pairs)])
    first_listed = splits.n_listed.cumsum() - splits.n_listed
    return CandidateSplits(
        node[pairs], splits._replace(feature=feature[pairs], first_listed=first_listed, lists=lists)
    )


def concatenate_candidates(parts: list[CandidateSplits]) -> CandidateSplits:
    """Join candidates, with new lists that hold only their own categories."""
    empty = SplitInfo.unpack(NUMPY, np.empty((N_SPLIT_FIELDS + 2, 0)))
    splits = SplitInfo.concatenate([empty, *(part.splits for part in parts)])
    first_listed = splits.n_listed.cumsum() - splits.n_listed
    # One category to spare, since the lists are read even where no split has any.
    spare = CategoryLists(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1))
    listed = [
        cast(CategoryLists, part.splits.lists).take(ranges(part.splits.first_listed, part.splits.n_listed))
        for part in parts
    ]
    lists = CategoryLists._make(map(np.concatenate, zip(*listed, spare, strict=True)))
    owner = np.append(first_listed.repeat(splits.n_listed), splits.n_listed.sum())
    lists = lists._replace(key=category_key(owner, lists.bin_index))
    node = np.concatenate([np.arange(0), *(part.node for part in parts)])
    return CandidateSplits(node, splits._replace(first_listed=first_listed, lists=lists))


def _rank_in_node(node: Ints, score: Floats, tolerance: Annotated[Floats, "node"], limit: int) -> Ints:
    """Return each candidate's rank in its node, up to `limit`. Of tied candidates, the first leads."""
    rank, unranked = np.full(len(node), limit), np.arange(len(node))
    for number in range(min(limit, np.bincount(node).max(initial=0))):
        best = NUMPY.max_at(np.full(len(tolerance), -np.inf), node[unranked], score[unranked])
        tied = unranked[score[unranked] >= (best - tolerance)[node[unranked]]]
        rank[tied[np.unique(node[tied], return_index=True)[1]]] = number
        unranked = unranked[rank[unranked] == limit]
    return rank


def _first_of_each(node: Ints) -> Ints:
    """Return the position of each node's first candidate."""
    return np.flatnonzero(np.diff(node, prepend=-1))


def _copy_samples(partition: Partition) -> Samples:
    """Return the nodes' samples end to end. Slices are copied far faster than single samples."""
    parts = list(map(slice, partition.start.tolist(), (partition.start + partition.size).tolist()))
    return partition.samples.map(lambda field: np.concatenate([field[part] for part in parts]))

"""Build the histograms of a level's (node, feature) pairs, and have the back end search them.

In a dense table, a large node's histograms are kept for one level, since a child's are its parent's minus
its sibling's. A small node is searched straight from its samples. In a sparse table, a node's histograms
come from its stored values, and its zeros are what is left of its totals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.base import Backend, BlockSpec, FeatureBlocks, Histograms, chunk_by_load
from jaxtree._grow.criteria.base import Term
from jaxtree._grow.evaluator import HistogramBins, SplitSearch
from jaxtree._grow.sampling import ABSENT, FeatureSampler
from jaxtree._grow.selection import search_pairs
from jaxtree._grow.state import (
    NO_SPLIT,
    Level,
    NodeStats,
    PackedStats,
    Partition,
    Scales,
    SearchedPairs,
    SearchResult,
    SplitInfo,
)
from jaxtree._runtime.arrays import ranges, round_up
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, lengthened

_MAX_SUMS = 2**26  # in one feature's histogram
_MAX_BLOCK_SUMS = 2**20  # in one block's histograms
_PAIRS_AT_ONCE = 2**18
_CATEGORIES_AT_ONCE = 2**22
_SUMS_AT_ONCE, _TASKS_AT_ONCE = 2**20, 8  # in a sparse table

_NOT_KEPT = -1
_SCALES = slice(len(Scales._fields))  # among the rows of packed statistics

SearchTask = Callable[[], SearchedPairs]


class KeptHistograms(NamedTuple):
    """The histograms of a level's large nodes."""

    sums: list[Histograms]  # for each `FeatureGroup`
    n_extra: int  # nodes whose histograms come first, and were only needed for a subtraction
    nodes: Ints  # those that follow, as positions among the open nodes
    scales: Annotated[Floats, "4 kept"]  # of those
    position: Annotated[Ints, "node"]  # in `sums`, of each node of the level; or _NOT_KEPT
    size: Annotated[Ints, "node"]


class OpenNodes(NamedTuple):
    """The nodes of a level that are to be searched. Results name a node by its position in `nodes`."""

    level: Level
    nodes: Ints
    stats: PackedStats
    histograms: KeptHistograms | None


class HistogramBuilder(Protocol):
    n_rounds: int  # of feature subsampling

    def build(
        self, level: Level, nodes: Ints, stats: PackedStats, parents: KeptHistograms | None
    ) -> KeptHistograms | None:
        """Return the histograms that are worth keeping for the next level, if any are."""

    def search(self, open_nodes: OpenNodes, waiting: Ints, round_: int) -> Iterator[list[SearchedPairs]]:
        """Yield the best splits of the `waiting` nodes' pairs, in batches of whole nodes."""


def histogram_builder(
    table: BinnedTable, backend: Backend, search: SplitSearch, sampler: FeatureSampler
) -> HistogramBuilder:
    """Return the builder that suits the table."""
    if table.is_sparse:
        return SparseTableBuilder(table, backend, search, sampler)
    return DenseTableBuilder(table, backend, search, sampler)


class DenseTableBuilder:
    """The `HistogramBuilder` of a dense table."""

    def __init__(
        self, table: BinnedTable, backend: Backend, search: SplitSearch, sampler: FeatureSampler
    ) -> None:
        self.backend, self.config, self.sampler, self.n_rounds = backend, search, sampler, sampler.n_rounds
        self.groups = _feature_groups(table, backend, search.statistics.size, sampler)
        self.min_kept_size = max(
            (backend.smallest_kept_node(search, group.spec) for group in self.groups), default=1
        )
        self.nodes_always_kept = min(
            (
                backend.blocks_always_kept(search, group.spec) // len(group.all_features)
                for group in self.groups
            ),
            default=0,
        )
        n_categories = sum(
            group.n_bins * min(len(group.features), sampler.n_drawn)
            for group in self.groups
            if group.spec.is_categorical
        )
        self.nodes_at_once = max(
            min(_PAIRS_AT_ONCE // sampler.n_drawn, _CATEGORIES_AT_ONCE // max(n_categories, 1)), 1
        )

    def build(
        self, level: Level, nodes: Ints, stats: PackedStats, parents: KeptHistograms | None
    ) -> KeptHistograms | None:
        if not self.sampler.takes_all or not self.groups:
            return None
        is_narrow = len(nodes) <= self.nodes_always_kept
        large = np.flatnonzero(is_narrow | (level.partition.size[nodes] >= self.min_kept_size))
        if not len(large):
            return None
        derived = sibling = parent = large[:0]
        if parents is not None:
            derived, sibling, parent = _derivable(level, nodes, stats, large, parents)
        summed = np.setdiff1d(large, derived, assume_unique=True)

        # A sibling that is not among those, or not on the same scales, is summed only to be subtracted.
        position = np.full(len(level.tree), _NOT_KEPT)
        position[nodes[summed]] = np.arange(len(summed))
        is_extra = position[sibling] == _NOT_KEPT
        at_hand = np.flatnonzero(~is_extra)
        sibling_scales = stats[_SCALES, summed[position[sibling[at_hand]]]]
        is_extra[at_hand] = (sibling_scales != stats[_SCALES, derived[at_hand]]).any(axis=0)
        n_extra = int(is_extra.sum())
        subtracted = np.where(is_extra, is_extra.cumsum() - 1, n_extra + position[sibling])

        partition = level.partition.take(np.concatenate([sibling[is_extra], nodes[summed]]))
        on_scales_of, sums = np.concatenate([derived[is_extra], summed]), []
        for index, group in enumerate(self.groups):
            n_blocks, (blocks, _) = len(group.all_features), group.blocks(on_scales_of, stats, None)
            by_block = partition.take(np.arange(len(on_scales_of)).repeat(n_blocks))
            histograms = self.backend.histograms(
                self.config, by_block, blocks, n_spare=len(derived) * n_blocks
            )
            if parents is not None and len(derived):
                rows = np.array([parent, subtracted])[..., None] * n_blocks + np.arange(n_blocks)
                histograms = self.backend.subtract(
                    histograms, len(by_block.size), parents.sums[index], rows.reshape(2, -1)
                )
            sums.append(histograms)

        kept = np.concatenate([summed, derived])
        position[nodes[kept]] = n_extra + np.arange(len(kept))
        return KeptHistograms(sums, n_extra, kept, stats[_SCALES, kept], position, level.partition.size)

    def search(self, open_nodes: OpenNodes, waiting: Ints, round_: int) -> Iterator[list[SearchedPairs]]:
        level, nodes, stats, kept = open_nodes
        partition = level.partition.take(nodes)
        # From the largest down, so that nodes of about one size are searched together.
        size_key = ~np.minimum(partition.size[waiting], 2**16 - 1).astype(np.uint16)
        waiting = waiting[size_key.argsort(kind="stable")]
        tasks: list[SearchTask] = []
        if kept is not None:
            waiting = waiting[kept.position[nodes[waiting]] == _NOT_KEPT]
            for group, histograms in zip(self.groups, kept.sums, strict=True):
                tasks += self._tasks_for_kept(group, stats, kept, histograms)
        for first in range(0, max(len(waiting), 1), self.nodes_at_once):
            if len(batch := waiting[first : first + self.nodes_at_once]):
                drawn = (
                    None
                    if self.sampler.takes_all
                    else self.sampler.features(level.paths, nodes[batch], round_)
                )
                for group in self.groups:
                    tasks += self._tasks_by_size(
                        partition, *group.blocks(batch, stats, drawn), kept is not None
                    )
            if tasks:
                yield self.backend.map(lambda task: task(), tasks)
            tasks = []

    def _tasks_for_kept(
        self, group: FeatureGroup, stats: PackedStats, kept: KeptHistograms, histograms: Histograms
    ) -> Iterator[SearchTask]:
        blocks, node = group.blocks(kept.nodes, stats, None)
        blocks = blocks._replace(stats=self.sampler.with_columns(blocks.stats, blocks.features))
        offset = kept.n_extra * len(group.all_features)
        step = self.backend.histograms_at_once(self.config, blocks.spec)

        def search(chunk: slice) -> SearchedPairs:
            result = self.backend.search_histograms(
                self.config, blocks.take(chunk), histograms, offset + chunk.start
            )
            return _searched_pairs(node[chunk], blocks.features[chunk], result)

        return (partial(search, slice(first, first + step)) for first in range(0, len(node), step))

    def _tasks_by_size(
        self, partition: Partition, blocks: FeatureBlocks, node: Ints, has_kept: bool
    ) -> Iterator[SearchTask]:
        """Yield searches of new histograms for the large nodes, and of their samples for the small ones."""
        backend, search, partition = self.backend, self.config, partition.take(node)
        blocks = blocks._replace(stats=self.sampler.with_columns(blocks.stats, blocks.features))

        def from_histograms(chunk: slice) -> SearchedPairs:
            histograms = backend.histograms(search, partition.take(chunk), blocks.take(chunk))
            result = backend.search_histograms(search, blocks.take(chunk), histograms)
            return _searched_pairs(node[chunk], blocks.features[chunk], result)

        def from_samples(chunk: slice) -> SearchedPairs:
            result = backend.search_samples(search, partition.take(chunk), blocks.take(chunk))
            return _searched_pairs(node[chunk], blocks.features[chunk], result)

        is_large = partition.size > backend.largest_small_node(search, blocks.spec)
        n_large = len(node) - int(is_large[::-1].argmax()) if is_large.any() else 0
        step = backend.histograms_at_once(search, blocks.spec)
        if has_kept and len(node) <= min(
            backend.spare_searches * step, partition.size.sum() // blocks.n_bins
        ):
            n_large = len(node)
        for first in range(0, n_large, step):
            yield partial(from_histograms, slice(first, min(first + step, n_large)))
        for chunk in backend.chunk_small_nodes(search, blocks, partition.size[n_large:]):
            yield partial(from_samples, slice(n_large + chunk.start, n_large + chunk.stop))


def _derivable(
    level: Level, nodes: Ints, stats: PackedStats, large: Ints, parents: KeptHistograms
) -> tuple[Ints, Ints, Ints]:
    """Return the large nodes whose histograms come by subtraction, their siblings and their kept parents."""
    size, node = level.partition.size, nodes[large]
    parent = level.parent[node]
    first, stop = level.parent.searchsorted(parent), level.parent.searchsorted(parent, "right")
    sibling, kept = first + stop - 1 - node, parents.position[parent]
    adds_up = (stop - first == 2) & (size[node] + size[sibling] == parents.size[parent])
    is_larger = (size[node] > size[sibling]) | ((size[node] == size[sibling]) & (node > sibling))
    scales = parents.scales.take(kept - parents.n_extra, axis=1, mode="clip")
    is_derived = adds_up & is_larger & (kept != _NOT_KEPT) & (stats[_SCALES, large] == scales).all(axis=0)
    return large[is_derived], sibling[is_derived], kept[is_derived]


def _searched_pairs(node: Ints, features: Ints, result: SearchResult) -> SearchedPairs:
    n_pairs = result.splits.shape[1]  # a back end may have padded them
    return SearchedPairs(
        lengthened(node.repeat(features.shape[1]), n_pairs), lengthened(features.ravel(), n_pairs), result
    )


class FeatureGroup(NamedTuple):
    """The numeric features, or the categorical ones, in blocks of one width."""

    features: range
    n_bins: int  # of the feature that has the most, counting the bin of missing values
    spec: BlockSpec
    all_features: Annotated[Ints, "block pair"]

    def blocks(
        self, nodes: Ints, stats: Annotated[Floats, "field node"], drawn: Annotated[Ints, "node drawn"] | None
    ) -> tuple[FeatureBlocks, Ints]:
        """Return the blocks of the features that these nodes drew, or of all, and each block's node."""
        if drawn is None:
            node = nodes.repeat(len(self.all_features))
            features = self.all_features[None].repeat(len(nodes), axis=0).reshape(len(node), -1)
        elif (
            drawn.shape[1] == self.spec.width
            and self.features.start <= drawn.min() <= drawn.max() < self.features.stop
        ):
            node, features = nodes, drawn
        else:
            in_group = np.where((drawn >= self.features.start) & (drawn < self.features.stop), drawn, ABSENT)
            in_group = np.sort(in_group, axis=1)[:, ::-1][:, : len(self.features)]
            features = _in_blocks(in_group, self.features, self.spec.width)
            has_any = features[:, 0] >= 0
            node, features = nodes.repeat(len(features) // len(nodes))[has_any], features[has_any]
        return FeatureBlocks(self.spec, self.n_bins, features, stats.take(node, axis=1)), node


def _feature_groups(
    table: BinnedTable, backend: Backend, n_statistics: int, sampler: FeatureSampler
) -> list[FeatureGroup]:
    """Return the table's numeric and categorical groups, if it has them."""
    groups, column = [], table.feature_column
    for is_categorical, (first, stop) in enumerate(
        [(0, table.n_numeric_features), (table.n_numeric_features, None)]
    ):
        if not len(columns := column[first:stop][column[first:stop] >= 0]):
            continue
        features, n_bins = range(first, first + len(columns)), int(table.n_bins[columns].max()) + 1
        if round_up(n_bins) * n_statistics > _MAX_SUMS:
            raise ValueError(
                f"A column has {n_bins - 1:,} bins or categories, too many for {n_statistics:,} sums in "
                f"each: the limit is {_MAX_SUMS:,} in all. Lower max_bins or max_categories."
            )
        capacity, n_pairs = backend.bin_capacity(n_bins), min(len(features), sampler.n_drawn)
        widest = min(max(_MAX_BLOCK_SUMS // (capacity * n_statistics), 1), backend.widest_block)
        width = -(-n_pairs // -(-n_pairs // widest))
        spec = BlockSpec(width, capacity, bool(is_categorical), is_consecutive=sampler.takes_all)
        groups.append(FeatureGroup(features, n_bins, spec, _consecutive_blocks(features, width)))
    return groups


def _consecutive_blocks(features: range, width: int) -> Annotated[Ints, "block pair"]:
    """Divide features into blocks. The last ends with the last feature, and its overlap is marked unused."""
    first = np.arange(features.start, features.stop, width, dtype=np.int32)[:, None]
    block = np.minimum(first, features.stop - width) + np.arange(width, dtype=np.int32)
    return np.where(block < first, ~block, block)


def _in_blocks(
    features: Annotated[Ints, "node feature"], group: range, width: int
) -> Annotated[Ints, "block pair"]:
    """Divide each node's features into blocks, filled up with unused pairs."""
    filled = np.full((len(features), features.shape[1] + -features.shape[1] % width), ABSENT, np.int32)
    filled[:, : features.shape[1]] = features
    return np.where(filled == ABSENT, ~group.start, filled).reshape(-1, width)


class SparseTableBuilder:
    """The `HistogramBuilder` of a sparse table.

    It searches only the columns in which a node has stored values.
    """

    n_rounds = 1  # a node's columns are all searched at once, and the later rounds' are then struck out

    def __init__(
        self, table: BinnedTable, backend: Backend, search: SplitSearch, sampler: FeatureSampler
    ) -> None:
        self.backend, self.config, self.sampler, self.stored = backend, search, sampler, table.words
        # Numbering the bins through all the columns lets one sort order both.
        self.first_id = table.first_bin + np.arange(len(table.n_bins))
        self.column_of_id = np.arange(len(table.n_bins)).repeat(table.n_bins + 1)

    def build(self, level: Level, nodes: Ints, stats: PackedStats, parents: KeptHistograms | None) -> None:
        """Keep nothing: a sparse table's histograms are built as they are searched."""

    def search(self, open_nodes: OpenNodes, waiting: Ints, round_: int) -> Iterator[list[SearchedPairs]]:
        level, nodes, _, _ = open_nodes
        partition, first = level.partition.take(nodes), self.stored.first
        rows = partition.samples.row[ranges(partition.start, partition.size)]
        n_values = np.add.reduceat(
            first[rows + 1] - first[rows], partition.size.cumsum() - partition.size, dtype=np.int64
        )
        # The second term keeps a node, an id and a value's position within one word.
        load = n_values * (self.config.statistics.size / _SUMS_AT_ONCE) + len(self.column_of_id) / 2**34
        tasks = chunk_by_load(load)
        for at in range(0, len(tasks), _TASKS_AT_ONCE):
            parts = self.backend.map(
                partial(self._search, open_nodes, partition), tasks[at : at + _TASKS_AT_ONCE]
            )
            if parts := [part for part in parts if len(part.node)]:
                yield parts

    def _search(self, open_nodes: OpenNodes, partition: Partition, chunk: slice) -> SearchedPairs:
        level, nodes, stats, _ = open_nodes
        hist_bins, node, column = self._hist_bins(partition.take(chunk), NodeStats.unpack(stats[:, chunk]))
        node += chunk.start
        result = search_pairs(
            NUMPY,
            self.config,
            False,
            hist_bins,
            self.sampler.with_columns(stats.take(node, axis=1), column[:, None]),
        )
        gain = SplitInfo.view(result.splits).gain
        gain[self.sampler.is_used(level.paths, nodes[node], column)] = NO_SPLIT
        if self.sampler.n_rounds > 1:
            round_ = np.where(
                gain == NO_SPLIT,
                self.sampler.n_rounds,
                self.sampler.round_of(level.paths, nodes[node], column),
            )
            first_round = NUMPY.min_at(np.full(len(nodes), self.sampler.n_rounds), node, round_)
            gain[round_ > first_round[node]] = NO_SPLIT
        return SearchedPairs(node, column, result)

    def _hist_bins(self, partition: Partition, stats: NodeStats) -> tuple[HistogramBins, Ints, Ints]:
        """Return the nodes' histogram bins, and each pair's node and column."""
        statistics, stored, n_ids = self.config.statistics, self.stored, len(self.column_of_id)
        samples, node = partition.gather(NUMPY, 0)
        terms = statistics.terms(NUMPY, samples, stats.scales.at(NUMPY, node))
        totals = statistics.add_up(NUMPY, terms, node, len(partition.size))

        first = stored.first[samples.row]
        count = stored.first[samples.row + 1] - first
        value, n_keys = ranges(first, count), len(partition.size) * n_ids
        keys = (node * n_ids).repeat(count) + self.first_id[stored.column[value]] + stored.bin_index[value]
        keys, hist_bin = NUMPY.number_keys(keys, n_keys)
        terms = [
            Term._make(np.repeat(field, count) if np.ndim(field) else field for field in term)
            for term in terms
        ]
        sums = statistics.add_up(NUMPY, terms, hist_bin, len(keys))

        node, ids = np.divmod(keys, n_ids)
        column = self.column_of_id[ids]
        bin_index = ids - self.first_id[column]
        is_first = np.diff(keys - bin_index, prepend=-1) > 0
        pair, first = is_first.cumsum() - 1, np.flatnonzero(is_first)
        node, column = node[first], column[first]
        zeros = totals[:, node] - np.add.reduceat(sums, first, axis=1, dtype=sums.dtype)
        hist_bins, pair_key = HistogramBins(pair, bin_index, sums), keys[first] - bin_index[first]
        return _with_zeros(hist_bins, keys, pair_key, stored.zero_bin[column], zeros), node, column


def _with_zeros(
    hist_bins: HistogramBins, keys: Ints, pair_key: Ints, zero_bin: Ints, zeros: Ints
) -> HistogramBins:
    """Add each pair's zeros to their bin, which is inserted unless stored values share it."""
    position = keys.searchsorted(pair_key + zero_bin)
    is_shared = keys.take(position, mode="clip") == pair_key + zero_bin
    hist_bins.sums[:, position[is_shared]] += zeros[:, is_shared]
    pair = np.flatnonzero(~is_shared)
    new = pair, zero_bin[pair], zeros[:, pair]
    return HistogramBins._make(
        np.insert(old, position[pair], added, axis=-1) for old, added in zip(hist_bins, new, strict=True)
    )

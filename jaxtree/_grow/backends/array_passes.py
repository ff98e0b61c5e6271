"""The passes over the samples as array code, which NumPy runs as it stands and JAX compiles."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import MISSING, SparseBins
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec, Histograms
from jaxtree._grow.criteria.base import Statistics
from jaxtree._grow.evaluator import HistogramBins, SplitSearch
from jaxtree._grow.partition import MissingShares, branch_taken, draws_for, goes_down_all
from jaxtree._grow.sampling import draw
from jaxtree._grow.selection import search_pairs
from jaxtree._grow.state import (
    N_NODE_FIELDS,
    Extremes,
    NodeStats,
    PackedStats,
    Partition,
    Samples,
    Scales,
    SearchResult,
    SplitInfo,
    category_key,
    stats_by_pair,
)
from jaxtree._runtime.namespace import Floats, Ints, Namespace


class DenseBinReader(NamedTuple):
    """Reads single bins from a dense table."""

    words: Annotated[Ints, "row word"]
    like: Annotated[Ints, "1"]  # carries the bins' type into kernels

    @classmethod
    def from_words(cls, words: Ints, bin_dtype: np.dtype) -> DenseBinReader:
        return cls(words, np.zeros(1, bin_dtype))

    def at(self, xp: Namespace, row: Ints, feature: Ints) -> Ints:
        """Return the bins of these rows and features. A negative feature stands for `~feature`."""
        return xp.unpack(self.words, self.like.dtype, row, xp.maximum(feature, ~feature))


class SparseBinReader(NamedTuple):
    """Reads single bins from a sparse table."""

    stored: SparseBins

    def at(self, xp: Namespace, row: Ints, feature: Ints) -> Ints:
        """Return the bins of these rows and features, by a binary search of each row's columns."""
        first, column, bin_index, zero_bin = map(np.asarray, self.stored)
        position, stop = first[row], first[row + 1]
        for bit in reversed(range(int((stop - position).max(initial=0)).bit_length())):
            further = position + (1 << bit)
            position = np.where(
                (further <= stop) & (xp.pick(column, further - 1) < feature), further, position
            )
        return np.where(
            (position < stop) & (xp.pick(column, position) == feature),
            xp.pick(bin_index, position),
            zero_bin[feature],
        )


BinReader = DenseBinReader | SparseBinReader


def extremes(xp: Namespace, statistics: Statistics, partition: Partition) -> Extremes:
    samples, node = partition.gather(xp, len(partition.samples.row))
    bounds = statistics.bounds(xp, samples)
    return xp.stack([xp.max_at(xp.full(len(partition.size), -np.inf), node, values) for values in bounds])


def totals(xp: Namespace, statistics: Statistics, partition: Partition, scales: Floats | None) -> Ints:
    samples, node = partition.gather(xp, len(partition.samples.row))
    terms = statistics.terms(xp, samples, None if scales is None else Scales.unpack(xp.pick(scales, node)))
    return statistics.add_up(xp, terms, node, len(partition.size))


def _block_scales(xp: Namespace, statistics: Statistics, stats: PackedStats, block: Ints) -> Scales | None:
    return None if statistics.is_integer else NodeStats.unpack(stats[:N_NODE_FIELDS]).scales.at(xp, block)


def histograms(
    xp: Namespace,
    settings: tuple[Statistics, BlockSpec, int],
    bins: BinReader,
    partition: Partition,
    features: BlockFeatures,
    stats: PackedStats,
) -> Histograms:
    """Return every block's weighted histograms, computed for one position in the blocks at a time."""
    statistics, spec, max_samples = settings
    samples, block = partition.gather(xp, max_samples)
    terms = statistics.terms(xp, samples, _block_scales(xp, statistics, stats, block))
    per_block = spec.n_bins * statistics.size
    firsts = [block * per_block + xp.asarray(statistic, block.dtype) for statistic, _ in terms]

    def of_pair(feature: Annotated[Ints, "block"]) -> Ints:
        offset = bins.at(xp, samples.row, xp.pick(feature, block)).astype(block.dtype) * statistics.size
        sums = xp.zeros(len(features) * per_block, statistics.dtype)
        for first, term in zip(firsts, terms, strict=True):
            sums = xp.add_at(sums, first + offset, term.amount)
        return sums

    return xp.vmap(of_pair, features).reshape(len(features), spec.n_bins, statistics.size, spec.width)


def add(xp: Namespace, _: None, some: Histograms, more: Histograms) -> Histograms:
    return some + more


def search_histograms(
    xp: Namespace,
    settings: tuple[SplitSearch, BlockSpec],
    histograms: Histograms,
    first: Ints,
    stats: PackedStats,
) -> SearchResult:
    search, spec = settings
    selected = xp.take(histograms, first + xp.arange(stats.shape[1]), axis=0, mode="clip")
    is_block = NodeStats.unpack(stats[:N_NODE_FIELDS]).weight > 0  # and not padding
    sums = (
        (selected * is_block[:, None, None, None]).transpose(2, 0, 3, 1).reshape(search.statistics.size, -1)
    )
    return _search(xp, search, spec, xp.arange(sums.shape[1]), sums, stats)


def search_samples(
    xp: Namespace,
    settings: tuple[SplitSearch, BlockSpec, int],
    bins: BinReader,
    partition: Partition,
    features: BlockFeatures,
    stats: PackedStats,
) -> SearchResult:
    """Search small nodes. Sorting their samples by pair and bin gives a sum to only the bins that occur."""
    search, spec, max_samples = settings
    samples, block = partition.gather(xp, max_samples)
    n_keys, bin_index = features.size * spec.n_bins, bins.at(xp, samples.row, xp.pick(features.T, block))
    dtype = np.int32 if n_keys < 2**30 else np.int64
    key = (xp.arange(spec.width, dtype=dtype)[:, None] * spec.n_bins + bin_index).astype(dtype, copy=False)
    key += block.astype(dtype) * (spec.width * spec.n_bins)
    keys, hist_bin = xp.number_keys(key.ravel(), n_keys)
    terms = search.statistics.terms(xp, samples, _block_scales(xp, search.statistics, stats, block))
    sums = search.statistics.add_up(xp, terms, hist_bin.reshape(key.shape), len(keys))
    return _search(xp, search, spec, keys, sums, stats)


def _search(
    xp: Namespace, search: SplitSearch, spec: BlockSpec, keys: Ints, sums: Ints, stats: PackedStats
) -> SearchResult:
    hist_bins = HistogramBins(keys >> spec.n_bins.bit_length() - 1, keys & spec.n_bins - 1, sums)
    return search_pairs(xp, search, spec.is_categorical, hist_bins, stats_by_pair(xp, stats, spec.width))


def count_missing(xp: Namespace, _: None, bins: BinReader, partition: Partition, feature: Ints) -> Ints:
    samples, node = partition.gather(xp, len(partition.samples.row))
    is_missing = bins.at(xp, samples.row, xp.pick(feature, node)) == MISSING
    return xp.add_at(xp.zeros(len(feature), np.int64), node, is_missing.astype(np.int64))


def fetch(
    xp: Namespace, max_samples: int, bins: BinReader, partition: Partition, features: BlockFeatures
) -> tuple[Samples, Ints]:
    """Return the blocks' samples end to end, and their bins [pair, sample]."""
    samples, block = partition.gather(xp, max_samples)
    return samples, bins.at(xp, samples.row, xp.pick(features.T, block))


def partition_samples(
    xp: Namespace,
    bounds: tuple[int, int],
    bins: BinReader,
    partition: Partition,
    splits: SplitInfo,
    shares: MissingShares | None,
) -> Partition:
    """Give each sample, or each fraction of it, the number of its child, and sort the samples by that."""
    max_children, max_samples = bounds
    n_children = xp.length(splits.n_branches.sum(), max_children)
    samples, node = partition.gather(xp, len(partition.samples.row))
    bin_index = bins.at(xp, samples.row, xp.pick(splits.feature, node))
    first = xp.pick((splits.n_branches.cumsum() - splits.n_branches).astype(node.dtype), node)
    n_branches = xp.pick(splits.n_branches.astype(node.dtype), node) * (node < len(partition.size))

    if_missing = xp.pick(splits.missing_branch.astype(node.dtype), node)
    if shares is not None and (xp.is_remote or shares.min_fraction.any()):
        drawn = _drawn_children(xp, shares.share, first, draw(samples.row, xp.pick(shares.salt, node)))
        if_missing = xp.minimum(drawn - first, n_branches - 1)
    listed = _listed_branches(xp, splits, node, bin_index)
    child = first + branch_taken(xp, bin_index, xp.pick(splits.low_bin, node), listed, if_missing)
    child = xp.where(n_branches > 0, child, n_children)

    if shares is not None:
        assert samples.fraction is not None
        is_divided = goes_down_all(bin_index, samples.fraction, xp.pick(shares.min_fraction, node))
        source, branch = xp.spread(xp.where(is_divided, n_branches, n_branches > 0), max_samples)
        samples, is_divided = samples.at(xp, source), xp.pick(is_divided, source)
        child = xp.where(is_divided, xp.pick(first, source) + branch, xp.pick(child, source))
        child = xp.where(source < len(node), child, n_children)
        share = xp.where(is_divided, xp.pick(shares.share, child), 1)
        samples = samples._replace(fraction=samples.fraction * share)
    ordered, source = xp.sort_keys(child, n_children + 1)
    bound = xp.searchsorted(ordered, xp.arange(n_children + 1, dtype=ordered.dtype)).astype(np.int64)
    return Partition(samples.at(xp, source), bound[:-1], bound[1:] - bound[:-1])


def _listed_branches(xp: Namespace, splits: SplitInfo, node: Ints, bin_index: Ints) -> Ints | None:
    """Return the branch of each sample's category, or -1 at a numeric split."""
    if splits.lists is None:
        return None
    key = category_key(xp.pick(splits.first_listed, node), bin_index)
    position = xp.searchsorted(xp.running_max(splits.lists.key), key)
    return xp.where(xp.pick(splits.n_listed, node) > 0, xp.pick(splits.lists.branch, position), -1)


def _drawn_children(xp: Namespace, share: Annotated[Floats, "child"], first: Ints, drawn: Ints) -> Ints:
    """Return each sample's random child. From `first` on, the children divide the draws by their shares."""
    sampler = draws_for(xp, share)
    below = sampler.cumsum() - sampler
    return xp.searchsorted(below, xp.pick(below, first) + drawn, side="right") - 1

"""The passes over the samples as array code, which NumPy runs as it stands and JAX compiles."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import MISSING, SparseBins
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec, Histograms
from jaxtree._grow.criteria.base import Statistics, Term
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
    return xp.stack([xp.max_each(values, node, partition.size) for values in bounds])


def totals(xp: Namespace, statistics: Statistics, partition: Partition, scales: Floats | None) -> Ints:
    samples, node = partition.gather(xp, len(partition.samples.row))
    by_sample = None if scales is None else Scales.unpack(xp.for_each(scales, node, partition.size))
    terms = statistics.terms(xp, samples, by_sample)
    if all(isinstance(term.statistic, int) for term in terms):  # then there is one for each, in order
        return xp.stack([xp.sum_each(xp.asarray(term.amount), node, partition.size) for term in terms])
    return statistics.add_up(xp, terms, node, len(partition.size))


class BlockSamples(NamedTuple):
    """The samples of some feature blocks, end to end."""

    block: Annotated[Ints, "sample"]
    row: Annotated[Ints, "sample"]
    features: Annotated[Ints, "block pair"]  # or one row, if all the blocks have the same
    terms: list[Term]

    @classmethod
    def gather(
        cls,
        xp: Namespace,
        statistics: Statistics,
        max_samples: int,
        partition: Partition,
        features: BlockFeatures,
        stats: PackedStats,
    ) -> BlockSamples:
        samples, block = partition.gather(xp, max_samples)
        scales = None
        if not statistics.is_integer:
            scales = Scales(*xp.for_each(stats[: len(Scales._fields)], block, partition.size))
        features = features if xp.may_have(features != features[:1]) else features[:1]
        return cls(block, samples.row, features, statistics.terms(xp, samples, scales))

    def bins_of(self, xp: Namespace, bins: BinReader, feature: Annotated[Ints, "... block"]) -> Ints:
        """Return each sample's bin of its block's feature."""
        return bins.at(xp, self.row, feature if len(self.features) == 1 else xp.pick(feature, self.block))


def histograms(
    xp: Namespace,
    settings: tuple[Statistics, BlockSpec, int],
    bins: BinReader,
    partition: Partition,
    features: BlockFeatures,
    stats: PackedStats,
) -> Histograms:
    """Return every block's weighted histograms."""
    statistics, spec, max_samples = settings
    samples = BlockSamples.gather(xp, statistics, max_samples, partition, features, stats)
    return add_to_histograms(xp, statistics, spec, bins, samples, samples.block, len(features))


def add_to_histograms(
    xp: Namespace,
    statistics: Statistics,
    spec: BlockSpec,
    bins: BinReader,
    samples: BlockSamples,
    histogram: Annotated[Ints, "sample"],
    n_histograms: int,
) -> Histograms:
    """Add each sample to the histograms numbered `histogram`, for one feature of its block at a time."""
    per_block, dtype = spec.n_bins * statistics.size, histogram.dtype
    firsts = [histogram * per_block + xp.asarray(statistic, dtype) for statistic, _ in samples.terms]

    def of_pair(feature: Annotated[Ints, "block"]) -> Ints:
        offset = samples.bins_of(xp, bins, feature).astype(dtype) * statistics.size
        sums = xp.zeros(n_histograms * per_block, statistics.dtype)
        for first, term in zip(firsts, samples.terms, strict=True):
            sums = xp.add_at(sums, first + offset, term.amount)
        return sums

    return xp.vmap(of_pair, samples.features).reshape(n_histograms, spec.n_bins, statistics.size, spec.width)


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
    samples = BlockSamples.gather(xp, search.statistics, max_samples, partition, features, stats)
    n_keys = features.size * spec.n_bins
    is_dense = n_keys * search.statistics.size <= len(samples.row) * spec.width  # then every bin gets a sum
    dtype = np.int32 if n_keys < 2**30 and not is_dense else np.int64
    key = xp.arange(spec.width, dtype=dtype)[:, None] * spec.n_bins + samples.block.astype(dtype) * (
        spec.width * spec.n_bins
    )
    key += samples.bins_of(xp, bins, samples.features.T).astype(dtype)
    keys, hist_bin = (xp.arange(n_keys), key) if is_dense else xp.number_keys(key.ravel(), n_keys)
    sums = search.statistics.add_up(xp, samples.terms, hist_bin.reshape(key.shape), len(keys))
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
    settings: tuple[int, int, bool],
    bins: BinReader,
    partition: Partition,
    splits: SplitInfo,
    shares: MissingShares | None,
) -> Partition:
    """Give each sample, or each fraction of it, the number of its child, and sort the samples by that."""
    max_children, max_samples, is_multiway = settings
    n_children = xp.length(splits.n_branches.sum(), max_children)
    samples, node = partition.gather(xp, len(partition.samples.row))

    def of_node(values: Ints) -> Ints:
        return xp.for_each(values.astype(node.dtype), node, partition.size)

    bin_index = bins.at(xp, samples.row, of_node(splits.feature))
    first = of_node(splits.n_branches.cumsum() - splits.n_branches)
    n_branches = of_node(splits.n_branches) * (node < len(partition.size))

    if_missing = of_node(splits.missing_branch)
    if shares is not None and (xp.is_remote or shares.min_fraction.any()):
        drawn = _drawn_children(xp, shares.share, first, draw(samples.row, xp.pick(shares.salt, node)))
        if_missing = xp.minimum(drawn - first, n_branches - 1)
    listed = None
    if splits.lists is not None and xp.may_have(splits.n_listed):
        listed = _listed_branches(xp, splits, node, bin_index * (of_node(splits.n_listed) > 0))
    child = first + branch_taken(xp, bin_index, of_node(splits.low_bin), listed, if_missing)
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
    if xp.is_remote and not is_multiway:
        source, size = _order_by_side(xp, child, n_children)
        return Partition(samples.at(xp, source), size.cumsum() - size, size)
    ordered, source = xp.sort_keys(child, n_children + 1)
    bound = xp.searchsorted(ordered, xp.arange(n_children + 1, dtype=ordered.dtype)).astype(np.int64)
    return Partition(samples.at(xp, source), bound[:-1], bound[1:] - bound[:-1])


def _order_by_side(xp: Namespace, child: Ints, n_children: int) -> tuple[Ints, Ints]:
    """Return the order that sorts samples by child, and the children's sizes, if all splits are binary.

    The samples are in the order of their parents already, so running counts do the work of a sort.
    """
    is_kept, is_right = child < n_children, child & 1 == 1
    size = xp.add_at(xp.zeros(n_children, child.dtype), child, 1)
    by_side = size.reshape(-1, 2)
    # Before a child come its own side's earlier samples, and these of the other side.
    others = (by_side.cumsum(axis=0, dtype=child.dtype) - by_side * np.array([0, 1], child.dtype))[:, ::-1]
    n_left, n_right = xp.stack([is_kept & ~is_right, is_kept & is_right]).cumsum(axis=1, dtype=child.dtype)
    place = xp.where(is_right, n_right, n_left) - 1 + xp.pick(others.ravel(), child)
    every = xp.arange(len(child), dtype=child.dtype)
    return xp.set_at(0 * every, xp.where(is_kept, place, len(child)), every), size.astype(np.int64)


def _listed_branches(xp: Namespace, splits: SplitInfo, node: Ints, bin_index: Ints) -> Ints:
    """Return the branch of each sample's category, or -1 at a numeric split."""
    assert splits.lists is not None
    if not xp.is_remote and (n_bins := int(bin_index.max(initial=0)) + 1) * len(splits.gain) < len(node):
        every = np.divmod(np.arange(n_bins * len(splits.gain)), n_bins)  # so search once for each category
        return _listed_branches(xp, splits, *every).take(node * n_bins + bin_index)
    key = category_key(xp.pick(splits.first_listed, node), bin_index)
    position = xp.searchsorted(xp.running_max(splits.lists.key), key)
    return xp.where(xp.pick(splits.n_listed, node) > 0, xp.pick(splits.lists.branch, position), -1)


def _drawn_children(xp: Namespace, share: Annotated[Floats, "child"], first: Ints, drawn: Ints) -> Ints:
    """Return each sample's random child. From `first` on, the children divide the draws by their shares."""
    sampler = draws_for(xp, share)
    below = sampler.cumsum() - sampler
    return xp.searchsorted(below, xp.pick(below, first) + drawn, side="right") - 1

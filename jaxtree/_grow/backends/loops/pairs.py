"""The kernels that take one (node, feature) pair at a time, for features with very many bins.

Their cost follows the number of samples, and not the number of bins.
"""

from __future__ import annotations

from typing import Annotated

from jaxtree._data import MISSING
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec
from jaxtree._grow.backends.loops.thresholds import BinList, Listed, numeric_split
from jaxtree._grow.backends.loops.tools import (
    SHORT_VECTORS,
    BinSource,
    Buffer,
    Call,
    Reader,
    fold,
    index,
    repeat,
    slice_of,
    terms_at,
    xp,
)
from jaxtree._grow.criteria.base import Statistics, Term
from jaxtree._grow.evaluator import HistogramBins, SplitSearch
from jaxtree._grow.state import N_NODE_FIELDS, N_SPLIT_FIELDS, NodeStats, Samples
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native


@kernel("statistics", "spec", "max_hist_bins")
def list_histogram_bins(
    statistics: Statistics,
    spec: BlockSpec,
    max_hist_bins: int,
    bins: BinSource,
    samples: Samples,
    call: Call,
    features: BlockFeatures,
) -> tuple[HistogramBins, Annotated[Array, ""]]:
    """Return the pairs' non-empty histogram bins, with sums [bin, statistic], and how many there are."""

    def list_all() -> tuple[HistogramBins, Array]:
        reader, own = (
            Reader(statistics, spec, bins, samples, call, features),
            BinList(statistics, spec.n_bins),
        )
        pairs, bin_indices = Buffer(max_hist_bins + 1, xp.int32), Buffer(max_hist_bins + 1, xp.int32)
        sums = Buffer((max_hist_bins + 1, statistics.size), statistics.dtype)

        def list_pair(pair: Array, first: Array) -> Array:
            def write(position: Array) -> None:
                pairs[first + position], bin_indices[first + position] = pair, own.bins[position + 1]
                sums[first + position] = own.sums_at(position + 1)[:, 0]

            listed = _list_bins(own, reader, pair)
            pairs[first], bin_indices[first], sums[first] = pair, index(MISSING), listed.missing
            first += listed.missing.any()
            repeat(listed.n_bins, write)
            return first + listed.n_bins

        n_hist_bins = fold(call.counts[0] * spec.width, list_pair, index(0))
        return HistogramBins(pairs.value, bin_indices.value, sums.value), n_hist_bins

    return native(list_all)()


@kernel("search", "spec", compiler_options=SHORT_VECTORS)
def search_each_pair(
    search: SplitSearch,
    spec: BlockSpec,
    bins: BinSource,
    samples: Samples,
    call: Call,
    features: BlockFeatures,
) -> Annotated[Array, "field pair"]:
    """Return each numeric pair's packed split. Here a vector is some of one pair's thresholds."""

    def search_all() -> Array:
        reader = Reader(search.statistics, spec, bins, samples, call, features)
        own, result = BinList(search.statistics, spec.n_bins), Buffer((N_SPLIT_FIELDS, features.size), float)

        def search_pair(pair: Array) -> None:
            stats, listed = _stats_of(call, pair, spec.width), _list_bins(own, reader, pair)
            result[0, pair] = numeric_split(search, stats, own, listed).pack(xp)

        repeat(call.counts[0] * spec.width, search_pair)
        return result.value

    return native(search_all)()


def _stats_of(call: Call, pair: Array, width: int) -> NodeStats:
    fields = call.segment(pair // width)[2]
    tag = [at(xp.stack(tags), pair % width)] if (tags := fields[N_NODE_FIELDS:]) else []
    return NodeStats.unpack([field[None] for field in fields[:N_NODE_FIELDS] + tag])


def _list_bins(own: BinList, reader: Reader, pair: Array) -> Listed:
    block, lane = divmod(pair, reader.spec.width)
    (start, size, fields), feature = (
        reader.call.segment(block),
        slice_of(reader.features, (block, lane), (1, 1))[0, 0],
    )

    def read(position: Array) -> tuple[Array, list[Term]]:
        terms = terms_at(reader.statistics, reader.samples, start + position, fields)
        return reader.bins.at(start + position, feature), terms

    return own.of_samples(size * (feature >= 0), reader.call.counts[1], read)

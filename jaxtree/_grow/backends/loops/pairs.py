"""The kernels that take one (node, feature) pair at a time, for features with very many bins.

Their cost follows the number of samples, and not the number of bins.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated

from jax import lax

from jaxtree._data import MISSING
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec
from jaxtree._grow.backends.loops.tools import (
    FAST_VECTORS,
    VECTOR,
    BinSource,
    Buffer,
    Call,
    Index,
    Reader,
    State,
    fold,
    index,
    repeat,
    slice_of,
    terms_at,
    unfused,
    xp,
)
from jaxtree._grow.criteria.base import Part, Statistics
from jaxtree._grow.evaluator import BinarySplit, HistogramBins, SplitEvaluator, SplitSearch, lowest_tie
from jaxtree._grow.state import N_NODE_FIELDS, N_SPLIT_FIELDS, NO_SPLIT, NodeStats, Samples
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native, stretch

_WORD = 64  # bits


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
        histogram = _PairHistogram(Reader(statistics, spec, bins, samples, call, features))
        pairs, listed = Buffer(max_hist_bins, xp.int32), Buffer(max_hist_bins, xp.int32)
        sums = Buffer((max_hist_bins, statistics.size), statistics.dtype)

        def list_pair(pair: Array, first_hist_bin: Array) -> Array:
            def list_hist_bin(bin_index: Array, hist_bin: Array) -> Array:
                pairs[hist_bin], listed[hist_bin], sums[hist_bin] = (
                    pair,
                    bin_index,
                    histogram.sums_of(bin_index),
                )
                return hist_bin + 1

            histogram.fill(pair)
            n_hist_bins = histogram.fold(list_hist_bin, first_hist_bin)
            histogram.clear(listed, first_hist_bin, n_hist_bins)
            return n_hist_bins

        n_hist_bins = fold(call.counts[0] * spec.width, list_pair, index(0))
        return HistogramBins(pairs.value, listed.value, sums.value), n_hist_bins

    return native(list_all)()


@kernel("search", "spec", compiler_options=FAST_VECTORS)
def search_each_pair(
    search: SplitSearch,
    spec: BlockSpec,
    bins: BinSource,
    samples: Samples,
    call: Call,
    features: BlockFeatures,
) -> Annotated[Array, "field pair"]:
    """Return each numeric pair's packed split. Here a vector is some of one pair's thresholds."""
    statistics, capacity = search.statistics, spec.n_bins + VECTOR

    def search_all() -> Array:
        histogram = _PairHistogram(Reader(statistics, spec, bins, samples, call, features))
        listed, running = Buffer(capacity, xp.int32), Buffer((statistics.size, capacity), statistics.dtype)
        scores, result = Buffer((2, capacity), float), Buffer((N_SPLIT_FIELDS, features.size), float)

        def list_hist_bin(bin_index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            hist_bin, total = state[0], state[1] + histogram.sums_of(bin_index)
            listed[hist_bin], running[0, hist_bin] = bin_index, total[:, None]
            return hist_bin + 1, total

        def search_pair(pair: Array) -> None:
            histogram.fill(pair)
            missing = unfused(partial(xp.copy, histogram.sums_of(MISSING)))
            n_hist_bins, known = histogram.fold(list_hist_bin, (index(0), -missing))
            histogram.clear(listed, 0, n_hist_bins)
            stats, unknown = _stats_of(call, pair, spec.width), missing[:, None] if search.missing else None
            evaluator = SplitEvaluator(xp, search, stats, known[:, None], unknown, is_numeric=True)
            split, position, n_thresholds = _best_threshold(evaluator, running, n_hist_bins, scores)
            splits = evaluator.binary_splits(split, listed[position], listed[position + 1])
            result[0, pair] = splits._replace(n_thresholds=n_thresholds).pack(xp)

        repeat(call.counts[0] * spec.width, search_pair)
        return result.value

    return native(search_all)()


def _stats_of(call: Call, pair: Array, width: int) -> NodeStats:
    fields = call.segment(pair // width)[2]
    tag = [at(xp.stack(tags), pair % width)] if (tags := fields[N_NODE_FIELDS:]) else []
    return NodeStats.unpack([field[None] for field in fields[:N_NODE_FIELDS] + tag])


def _best_threshold(
    evaluator: SplitEvaluator, running: Buffer, n_hist_bins: Array, scores: Buffer
) -> tuple[BinarySplit, Array, Array]:
    """Return the first split that ties with the best, its position, and the number of valid thresholds."""
    sums, n_statistics = running.value, evaluator.search.statistics.size

    def left_of(first: Array, count: int) -> Part:
        return evaluator.part(slice_of(sums, (0, first), (n_statistics, count)))

    def score_some(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_threshold = turn * VECTOR + xp.arange(1, VECTOR + 1, dtype=xp.uint32) < n_hist_bins
        left = left_of(turn * VECTOR, VECTOR)
        both = unfused(
            lambda: [xp.where(is_threshold, side, NO_SPLIT) for side in evaluator.binary_scores(left, None)]
        )
        scores[0, turn * VECTOR], scores[1, turn * VECTOR] = both
        return unfused(lambda: xp.maximum(state[0], both[1])), state[1] + (both[1] != NO_SPLIT)

    nothing = xp.full(VECTOR, NO_SPLIT), xp.zeros(VECTOR, xp.int32)
    best, counts = fold((n_hist_bins + (VECTOR - 1)) // VECTOR, score_some, nothing)
    best = best.max(keepdims=True)
    bar = lowest_tie(xp, best, evaluator.tolerance)
    position = lax.while_loop(
        lambda position: (scores[1, position] < bar[0]) & (position + 2 < n_hist_bins),
        lambda position: position + 1,
        index(0),
    )
    n_thresholds = counts.sum() if evaluator.criterion.uses_ratio else index(1)
    return BinarySplit(best, scores[0, position] < bar, left_of(position, 1).weight), position, n_thresholds


class _PairHistogram:
    """A buffer for one pair's histogram at a time, and the set of its non-empty bins."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.n_statistics, n_bins = reader, reader.statistics.size, reader.spec.n_bins
        self._sums = Buffer(n_bins * self.n_statistics, reader.statistics.dtype)
        self._present = _BinSet(n_bins)

    def fill(self, pair: Array) -> None:
        reader, (block, position) = self.reader, divmod(pair, self.reader.spec.width)
        start, size, fields = reader.call.segment(block)
        feature = slice_of(reader.features, (block, position), (1, 1))[0, 0]

        def add(position: Array) -> None:
            bin_index = index(reader.bins.at(start + position, feature))
            self._present.add(bin_index)
            for statistic, amount in terms_at(reader.statistics, reader.samples, start + position, fields):
                self._sums[bin_index * self.n_statistics + index(statistic)] += amount

        repeat(size * (feature >= 0), add)

    def sums_of(self, bin_index: Index) -> Annotated[Array, "statistic"]:
        return stretch(self._sums.value, index(bin_index * self.n_statistics), self.n_statistics)

    def fold(self, visit: Callable[[Array, State], State], state: State) -> State:
        return self._present.fold(self.reader.call.counts[1], visit, state)

    def clear(self, bins: Buffer, first: Index, stop: Array) -> None:
        """Empty the histogram, given a list of its bins."""

        def clear_hist_bin(position: Array) -> None:
            bin_index = index(bins[first + position])
            self._sums[bin_index * self.n_statistics] = xp.zeros(self.n_statistics)
            self._present.clear_around(bin_index)

        repeat(stop - first, clear_hist_bin)


class _BinSet:
    """A set of bins: a bit for each bin, and above those a bit for each word that has any."""

    def __init__(self, n_bins: int) -> None:
        self.words, self.upper = (Buffer(-(-n_bins // _WORD**level), xp.uint64) for level in (1, 2))

    def add(self, bin_index: Array) -> None:
        self.words[bin_index // _WORD] |= xp.uint64(1) << bin_index % _WORD
        self.upper[bin_index // _WORD**2] |= xp.uint64(1) << bin_index // _WORD % _WORD

    def clear_around(self, bin_index: Array) -> None:
        self.words[bin_index // _WORD] = self.upper[bin_index // _WORD**2] = xp.uint64(0)

    def fold(self, n_bins: Array, visit: Callable[[Array, State], State], state: State) -> State:
        """Fold `visit` over the bins in the set, from the lowest."""

        def of_word(word: Array, state: State) -> State:
            return _fold_bits(self.words, word, visit, state)

        def of_group(group: Array, state: State) -> State:
            return _fold_bits(self.upper, group, of_word, state)

        return fold((n_bins - 1) // _WORD**2 + 1, of_group, state)


def _fold_bits(words: Buffer, word: Array, visit: Callable[[Array, State], State], state: State) -> State:
    def take_lowest(both: tuple[Array, State]) -> tuple[Array, State]:
        bits, state = both
        return bits & bits - 1, visit(word * _WORD + index(xp.bitwise_count(~bits & bits - 1)), state)

    return lax.while_loop(lambda both: both[0] != 0, take_lowest, (words[word], state))[1]

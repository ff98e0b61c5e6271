"""The kernels that search numeric features in tiles, for the best threshold or a random one.

A *tile* is some feature blocks side by side, with a (node, feature) pair in each lane of a vector. Its sums
lie as [position, statistic, lane]. For larger nodes a position is a bin, as in a histogram. For the smallest
it is a sample, in the order of the lane's bins, so that no time goes into empty bins.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Protocol

import jax
import numpy as np
from jax import lax

from jaxtree._data import MISSING
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec
from jaxtree._grow.backends.loops.tools import (
    FAST_VECTORS,
    VECTOR,
    BinSource,
    Buffer,
    Call,
    Histogram,
    Index,
    Reader,
    fold,
    in_each_lane,
    index,
    repeat,
    unfused,
    xp,
)
from jaxtree._grow.criteria.base import Statistics, Term
from jaxtree._grow.evaluator import (
    BinarySplit,
    SplitEvaluator,
    SplitSearch,
    lowest_tie,
    random_bin,
    threshold_after,
)
from jaxtree._grow.state import N_NODE_FIELDS, N_SPLIT_FIELDS, NO_SPLIT, NodeStats, Samples, SplitInfo
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native, stretch, take

_LONG_HISTOGRAM = 2**10
_MAX_SUMS = 2**23
_LONGEST_SORT = 176
_SHORT_VECTOR = 32  # the shortest for which a long formula is still vectorised


_PackedSplits = Annotated[Array, "field lane"]  # see `SplitInfo.pack`


@kernel("layout", compiler_options=FAST_VECTORS)
def search_histograms(
    layout: Layout, histograms: Annotated[Array, "block bin statistic lane"], call: Call
) -> _PackedSplits:
    """Return the packed split of each pair, from the blocks' histograms."""

    def search() -> _PackedSplits:
        tile = Tile(layout, call)
        return _search_tiles(tile, lambda number: tile.copy_from(histograms, number))

    return native(search)()


@kernel("layout", compiler_options=FAST_VECTORS)
def search_samples(
    layout: Layout, bins: BinSource, samples: Samples, call: Call, features: BlockFeatures
) -> _PackedSplits:
    """Return the packed split of each pair, from the blocks' samples."""

    def search() -> _PackedSplits:
        tile = SampleTile(
            layout, Reader(layout.search.statistics, layout.spec, bins, samples, call, features)
        )
        return _search_tiles(tile, tile.add_samples)

    return native(search)()


def _search_tiles(tile: Tile, fill: Callable[[Array], Array]) -> _PackedSplits:
    layout = tile.layout
    max_lanes = tile.call.fields.shape[1] * layout.spec.width + layout.n_lanes
    result = Buffer((N_SPLIT_FIELDS, max_lanes), xp.float64)

    def search_tile(number: Array) -> None:
        thresholds = _random_thresholds if layout.search.is_random else best_thresholds
        splits = thresholds(tile, tile.stats(number), fill(number))
        first_lane = number * (layout.n_blocks * layout.spec.width)
        for row, field in enumerate(splits.searched_fields):
            result[row, first_lane] = xp.broadcast_to(field, (layout.n_lanes,))

    repeat(tile.n_tiles, search_tile)
    return result.value


class FilledTile(Protocol):
    """What a search needs of a tile."""

    search: SplitSearch
    left_weights: Buffer  # for its own use

    def sums_at(self, position: Index) -> Annotated[Array, "statistic lane"]: ...

    def bin_at(self, position: Array) -> Array: ...


class _Scan(NamedTuple):
    """The state of a scan of thresholds.

    Each field costs a pass at every position, so an unneeded one is None.
    """

    left: Annotated[Array, "statistic lane"]
    best: Array
    position: Array  # of the last bin on the left of the best threshold
    missing_left: Array | None
    n_thresholds: Array | None


def best_thresholds(tile: FilledTile, stats: NodeStats, length: Array) -> SplitInfo:
    """Return each lane's best split. The scan runs backwards, so the last tie that it meets is the first."""
    search, none = tile.search, xp.zeros_like(tile.sums_at(0))

    def add(position: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        sums = tile.sums_at(position)
        return totals[0] + sums, totals[1] + xp.where(tile.bin_at(position) == MISSING, sums, 0)

    known, missing = fold(length, add, (none, none))
    if search.missing is not None:
        known -= missing
    evaluator = SplitEvaluator(
        xp, search, stats, known, None if search.missing is None else missing, is_numeric=True
    )
    n_turns, left_weights = xp.maximum(length, 1) - 1, tile.left_weights

    def try_threshold(turn: Array, scan: _Scan) -> _Scan:
        position = n_turns - 1 - turn
        passed = tile.sums_at(position + 1)
        left = evaluator.part(scan.left - passed)
        left_weights[position] = left.weight
        is_threshold = tile.bin_at(position) != tile.bin_at(position + 1)
        missing_right, score = unfused(
            lambda: [
                xp.where(is_threshold, scores, NO_SPLIT) for scores in evaluator.binary_scores(left, None)
            ]
        )
        best = unfused(lambda: xp.maximum(score, scan.best))
        bar = lowest_tie(xp, best, evaluator.tolerance)
        scan = scan._replace(
            left=left.sums,
            best=best,
            position=xp.minimum(scan.position, xp.where(score >= bar, position, n_turns)),
        )
        if scan.missing_left is not None:
            scan = scan._replace(missing_left=xp.where(score >= bar, missing_right < bar, scan.missing_left))
        if scan.n_thresholds is not None:  # an empty bin repeats a threshold
            scan = scan._replace(
                n_thresholds=scan.n_thresholds + ((score != NO_SPLIT) & (evaluator.part(passed).weight > 0))
            )
        return scan

    zero = xp.zeros(known.shape[1], xp.uint32)
    extras = zero > 0 if evaluator.places_missing else None, zero if search.criterion.uses_ratio else None
    scan = fold(n_turns, try_threshold, _Scan(known, zero + NO_SPLIT, zero + n_turns, *extras))
    weight = in_each_lane(left_weights, scan.position)
    following = fold(n_turns, lambda position, count: count + (left_weights[position] <= weight), zero)
    split = BinarySplit(scan.best, zero > 0 if scan.missing_left is None else scan.missing_left, weight)
    splits = evaluator.binary_splits(
        split, tile.bin_at(scan.position).astype(xp.int32), tile.bin_at(following)
    )
    return splits if scan.n_thresholds is None else splits._replace(n_thresholds=scan.n_thresholds)


def _random_thresholds(tile: FilledTile, stats: NodeStats, length: Array) -> SplitInfo:
    """Return each lane's split at a random threshold."""
    search, none = tile.search, xp.zeros_like(tile.sums_at(0))

    def find_range(position: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (total, lowest, highest), sums, bin_index = (
            state,
            tile.sums_at(position),
            index(tile.bin_at(position)),
        )
        is_known = (search.criterion.weight(xp, sums) > 0) & (bin_index != MISSING)
        ends = (
            xp.minimum(lowest, xp.where(is_known, bin_index, lowest)),
            xp.maximum(highest, bin_index * is_known),
        )
        return total + sums, *ends

    def add(position: Array, parts: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, bin_index = tile.sums_at(position), index(tile.bin_at(position))
        return parts[0] + xp.where(bin_index <= last_left, sums, 0), parts[1] + xp.where(
            bin_index == MISSING, sums, 0
        )

    zero = xp.zeros(none.shape[1], xp.uint32)
    total, lowest, highest = fold(length, find_range, (none, ~zero, zero))
    last_left = unfused(lambda: index(random_bin(search, stats, xp.minimum(lowest, highest), highest)))
    left, missing = fold(length, add, (none, none))
    evaluator = SplitEvaluator(
        xp, search, stats, total - missing, None if search.missing is None else missing, True
    )
    return threshold_after(evaluator, last_left.astype(xp.int32), left - missing)


# Filling tiles


def max_to_sort(n_bins: Index) -> Index:
    """Return the size of the largest node to sort. A larger one costs less as a histogram."""
    return (min if isinstance(n_bins, int) else xp.minimum)(n_bins * 3 // 4, _LONGEST_SORT)


@dataclass(frozen=True)
class Layout:
    """The shape of a tile. Kernels are compiled once for each distinct value."""

    search: SplitSearch
    spec: BlockSpec
    n_positions: int

    @property
    def n_lanes(self) -> int:
        """The width of a tile. It is narrow for long histograms, since few nodes at a time have those."""
        n_lanes = _SHORT_VECTOR if self.n_positions > _LONG_HISTOGRAM else VECTOR
        limit = _MAX_SUMS // (self.n_positions * self.search.statistics.size)
        return max(min(n_lanes, limit), self.spec.width)

    @property
    def n_blocks(self) -> int:
        return self.n_lanes // self.spec.width

    @property
    def block_of_lane(self) -> Annotated[np.ndarray, "lane"]:
        return np.minimum(np.arange(self.n_lanes) // self.spec.width, self.n_blocks - 1).astype(np.uint32)


class Tile:
    """A tile of histograms. It is filled anew for each `number`."""

    def __init__(self, layout: Layout, call: Call) -> None:
        self.layout, self.call = layout, call
        self.search, self.statistics = layout.search, layout.search.statistics
        self.sums = Buffer((layout.n_positions, self.statistics.size, layout.n_lanes), self.statistics.dtype)
        self.left_weights = Buffer((layout.n_positions, layout.n_lanes), self.statistics.dtype)
        self.n_tiles, self.n_bins = (
            (call.counts[0] + (layout.n_blocks - 1)) // layout.n_blocks,
            call.counts[1],
        )

    def n_blocks(self, number: Array) -> Array:
        return xp.minimum(self.call.counts[0] - number * self.layout.n_blocks, self.layout.n_blocks)

    def field(self, row: int | np.ndarray, number: Array) -> Annotated[Array, "lane"]:
        """Return one field of each lane's block. Lanes past the call's last block repeat its value."""
        fields, block = self.call.fields, number * self.layout.n_blocks + self.layout.block_of_lane
        block = xp.minimum(block, self.call.counts[0] - 1)
        return unfused(lambda: take(fields.ravel(), row * fields.shape[1] + block))

    def stats(self, number: Array) -> NodeStats:
        rows = range(2, len(self.call.fields))
        packed = [self.field(row, number) for row in rows[:N_NODE_FIELDS]]
        if column_rows := rows[N_NODE_FIELDS:]:
            lane = np.arange(self.layout.n_lanes, dtype=np.uint32)
            packed.append(self.field(column_rows.start + lane % len(column_rows), number))
        return NodeStats.unpack(packed)

    def sums_at(self, position: Index) -> Annotated[Array, "statistic lane"]:
        return self.sums[position]

    def bin_at(self, position: Array) -> Array:
        """Return the bin at one position, or at one position in each lane."""
        return position

    def copy_from(self, histograms: Annotated[Array, "block bin statistic lane"], number: Array) -> Array:
        """Fill the tile from histograms, and return the number of positions."""
        width = self.layout.spec.width

        def copy(block: Array) -> None:
            self.sums[0, 0, block * width] = at(histograms, number * self.layout.n_blocks + block)

        repeat(self.n_blocks(number), copy)
        return self.n_bins


class SampleTile(Tile):
    """A tile that is filled from samples.

    A key holds a position's bin, and its sample's offset in the node.
    """

    def __init__(self, layout: Layout, reader: Reader) -> None:
        super().__init__(layout, reader.call)
        self.reader, self.has_histograms = reader, layout.n_positions == layout.spec.n_bins
        self.n_sorted = round_up(min(int(max_to_sort(layout.spec.n_bins)), layout.n_positions) + 1)
        self.position_bits = self.n_sorted.bit_length() - 1
        self.key_type = np.min_scalar_type(max(layout.spec.n_bins * self.n_sorted - 1, 2**8))
        self.histogram = Histogram(reader) if self.has_histograms else None
        self.bins = Buffer((self.n_sorted, layout.n_lanes), reader.bins.table.dtype)
        self.terms = jax.tree.map(  # each one's statistic and amount, where they differ between samples
            lambda leaf: (
                leaf if isinstance(leaf, int) else Buffer(self.n_sorted * layout.n_blocks, leaf.dtype)
            ),
            reader.terms_like(),
        )
        self.keys = Buffer((layout.n_positions + 2, layout.n_lanes), self.key_type)

    def bin_at(self, position: Array) -> Array:
        if position.ndim:
            return in_each_lane(self.keys, position) >> self.position_bits
        return self.keys[position] >> self.position_bits

    def add_samples(self, number: Array) -> Array:
        """Fill the tile from its blocks' samples, and return the number of positions."""
        size = index(self.field(1, number))
        largest, n_blocks = size.max(), self.n_blocks(number)
        is_sorted = largest <= max_to_sort(self.n_bins) if self.has_histograms else True
        if self.has_histograms:
            self._add_by_bin(number, n_blocks * ~is_sorted, self.n_bins * ~is_sorted)
        self._add_in_order(number, n_blocks * is_sorted, largest * is_sorted, size)
        return xp.where(is_sorted, largest, self.n_bins)

    def _add_by_bin(self, number: Array, n_blocks: Array, n_bins: Array) -> None:
        """Sum each block in a histogram of its own, which is far more compact, and then move it in."""
        layout, histogram = self.layout, self.histogram
        assert histogram is not None

        def name(bin_index: Array) -> None:
            self.keys[bin_index] = xp.full(layout.n_lanes, bin_index << self.position_bits)

        def add_block(block: Array) -> None:
            def move_in(bin_index: Array, sums: Array) -> None:
                self.sums[bin_index, 0, block * layout.spec.width] = sums

            histogram.fill(number * layout.n_blocks + block, self.n_bins, move_in)

        repeat(n_bins, name)
        repeat(n_blocks, add_block)

    def _add_in_order(
        self, number: Array, n_blocks: Array, length: Array, size: Annotated[Array, "lane"]
    ) -> None:
        """Give each sample a position, in the order of each lane's bins."""
        layout, noted = self.layout, self.terms

        def make_keys(offset: Array) -> None:
            keys = self.bins[offset].astype(self.key_type) << self.position_bits | offset.astype(
                self.key_type
            )
            self.keys[offset] = unfused(lambda: xp.where(offset < size, keys, np.iinfo(self.key_type).max))

        def note_block(block: Array) -> None:
            def note(offset: Array, bins: Array, terms: list[Term]) -> None:
                self.bins[offset, block * len(bins)] = bins
                for buffer, value in zip(jax.tree.leaves(noted), jax.tree.leaves(terms), strict=True):
                    if isinstance(buffer, Buffer):
                        buffer[offset * layout.n_blocks + block] = value

            self.reader.each_sample(number * layout.n_blocks + block, note)

        def look_up(position: Array) -> None:
            keys = self.keys[position]
            sample = unfused(
                lambda: index(keys & (self.n_sorted - 1)) * layout.n_blocks + layout.block_of_lane
            )
            values = jax.tree.map(lambda leaf: leaf.value if isinstance(leaf, Buffer) else leaf, noted)
            terms = unfused(
                lambda: jax.tree.map(
                    lambda leaf: leaf if isinstance(leaf, int) else take(leaf, sample), values
                )
            )
            self.sums[position] = unfused(
                lambda: xp.where(position < size, as_sums(self.statistics, terms), 0)
            )

        repeat(n_blocks, note_block)
        repeat(length, make_keys)
        if not layout.search.is_random:  # one threshold needs no order
            sort_lanes(self.keys, length, self.n_sorted)
        repeat(length, look_up)


def as_sums(statistics: Statistics, terms: list[Term]) -> Annotated[Array, "statistic lane"]:
    """Return the sums of one sample in each lane."""
    every = xp.arange(statistics.size, dtype=xp.int32)[:, None]
    return xp.asarray(sum(xp.where(every == own, amount, 0) for own, amount in terms), statistics.dtype)


def sort_lanes(keys: Buffer, length: Array, limit: int) -> None:
    """Sort each lane's first keys by Batcher's network (Knuth's Algorithm 5.2.2M). The last row is spare."""
    stages: list[tuple[int, int, int]] = []
    firsts = [0, 0]  # of the networks for up to 2, 4, 8, … keys, end to end
    for top in (1 << shift for shift in range(max(limit // 2, 1).bit_length())):
        for bit in (top >> shift for shift in range(top.bit_length())):
            stages.append((bit, 0, bit))
            stages += [(bit, bit, (top >> shift) - bit) for shift in range((top // bit).bit_length() - 1)]
        firsts.append(len(stages))

    # Each exchange is written one step late. Done in one step, XLA would copy all the keys for it.
    Pending = tuple[Array, Array, Array, Array]

    def write(low: Array, high: Array, first: Array, second: Array) -> None:
        keys[first], keys[second] = (
            xp.minimum(low, high),
            xp.maximum(low, high),
        )  # a plain copy is scalar code

    def stage(number: Array, pending: Pending) -> Pending:
        bit, offset, distance = at(xp.asarray(stages, xp.uint32), number)

        def exchange(state: tuple[Array, Pending]) -> tuple[Array, Pending]:
            first, pending = state
            write(*pending)
            one, other = keys[first], keys[first + distance]
            following = first + 1 + xp.where((first + 1) & (bit - 1) == 0, bit, 0)
            return following, (xp.minimum(one, other), xp.maximum(one, other), first, first + distance)

        return lax.while_loop(lambda state: state[0] + distance < length, exchange, (offset, pending))[1]

    nothing, spare = xp.zeros_like(keys[0]), index(len(keys.value) - 1)
    first, last = stretch(xp.asarray(firsts, xp.uint32), 32 - lax.clz(xp.maximum(index(length), 1) - 1), 2)
    write(*lax.fori_loop(first, last, stage, (nothing, nothing, spare, spare)))

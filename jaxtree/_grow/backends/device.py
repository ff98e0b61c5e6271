"""The `arrays` back end: the array passes, compiled by JAX for a GPU or any other device.

The host only launches kernels, and waits for none. Each size of a call is a compilation, which takes far
longer than a GPU spends on padding. So a fit keeps to one size where it can: a small table is always
searched by sorting its samples, and a large one by histograms until a level outgrows their array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from jaxtree._grow.backends import array_passes as passes
from jaxtree._grow.backends.array_passes import DenseBinReader
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.base import BlockFeatures, BlockSpec, FeatureBlocks, Histograms, chunk_by_load
from jaxtree._grow.criteria.base import Statistics
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.state import PackedStats, Partition, Samples
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX, MIN_CAPACITY, JaxNamespace, stepped
from jaxtree._runtime.namespace import Ints, Namespace, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result, Task, stop_if_dismissed

_MIN_BLOCKS = 16
_MAX_SPARE_NODES = 2**14  # since every level is sent and read at its capacity
_KEPT_BYTES = 2**27  # of histograms that are kept for the next level
_SPARE_FRACTIONAL_SAMPLES = 2**22


class DeviceBackend(ArraysBackend):
    """The array passes, compiled by JAX."""

    xp = JAX
    partitions_ahead = True
    widest_block = 64
    hist_bins_at_once = 2**24
    hist_bins_summed_at_once = 2**26
    max_always_sorted = 2**18  # samples that a level has room for
    max_copies = 32  # of a histogram. `python -m benchmarks gpu` times other numbers

    def __init__(self, bins: DenseBinReader, runtime: Runtime) -> None:
        super().__init__(bins._replace(like=self.xp.put(bins.like)), runtime)
        self.n_held = 0  # room for samples

    def load(self, samples: Samples, size: Ints) -> Partition:
        partition, n_samples = super().load(samples, size), len(samples.row)
        if samples.fraction is not None:
            n_samples = 2 * n_samples + min(2 * n_samples, _SPARE_FRACTIONAL_SAMPLES)
        self.n_held = round_up(n_samples, 2**13)
        return partition._replace(
            samples=samples.map(lambda field: self.xp.put(lengthened(field, self.n_held)))
        )

    def sum_window(
        self,
        settings: tuple[Statistics, BlockSpec, int],
        window: Partition,
        features: BlockFeatures,
        stats: PackedStats,
    ) -> Histograms:
        n_used = int(np.flatnonzero(window.size).max(initial=0)) + 1
        n_copies = np.int32(min(len(features) // n_used, self.max_copies))
        return self.xp.run(histograms_in_copies, settings, self.bins, window, features, stats, n_copies)

    def subtract(self, histograms: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        written = np.full(len(histograms), len(histograms))
        written[: rows.shape[1]] = first + np.arange(rows.shape[1])
        return self.xp.run(
            _subtract, None, histograms, above, np.vstack([written, lengthened(rows, len(histograms))])
        )

    def with_first_histograms(self, histograms: Histograms, first: Histograms) -> Histograms:
        return self.xp.concatenate([first, histograms[len(first) :]])

    # Sizes

    def expect_nodes(self, n_nodes: float) -> None:
        if n_nodes > MIN_CAPACITY:
            self.xp = JaxNamespace(min(self.n_held // 8, _MAX_SPARE_NODES))

    def _is_always_sorted(self, search: SplitSearch, spec: BlockSpec) -> bool:
        return self.n_held <= min(self._max_samples(search, spec), self.max_always_sorted)

    def blocks_always_kept(self, search: SplitSearch, spec: BlockSpec) -> int:
        return 0 if self._is_always_sorted(search, spec) else self.room_for(search, spec, 1)

    def bin_capacity(self, n_bins: int) -> int:
        return round_up(n_bins, 32, 8) if n_bins <= 256 else round_up(n_bins)

    def largest_small_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        return self.n_held if self._is_always_sorted(search, spec) else max(spec.n_bins // 4, 256)

    def smallest_kept_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        if self._is_always_sorted(search, spec):
            return self.n_held + 1
        each = spec.n_bins * spec.width * search.statistics.size * search.statistics.dtype.itemsize
        return max(super().smallest_kept_node(search, spec), self.n_held * each // _KEPT_BYTES)

    def histograms_at_once(self, search: SplitSearch, spec: BlockSpec) -> int:
        return round_up(super().histograms_at_once(search, spec) + 1) // 2

    def room_for(self, search: SplitSearch, spec: BlockSpec, n_blocks: int) -> int:
        least = max(self.n_held // (2 * spec.n_bins), _MIN_BLOCKS)  # their bins cost less than the samples
        return stepped(n_blocks, least, self.histograms_at_once(search, spec))

    def room_for_samples(self, n_samples: int, held: int) -> int:
        # More room means that every kernel is compiled again, so it comes in large steps.
        return max(min(round_up(n_samples, held, 4), _SPARE_FRACTIONAL_SAMPLES), round_up(n_samples, held))

    def chunk_small_nodes(self, search: SplitSearch, blocks: FeatureBlocks, size: Ints) -> list[slice]:
        limit = self._max_samples(search, blocks.spec)
        return chunk_by_load(np.maximum(size, _samples_per_block(search, blocks.spec)) / limit)

    def room_for_small_nodes(self, search: SplitSearch, spec: BlockSpec, size: Ints) -> tuple[int, int]:
        each = _samples_per_block(search, spec)
        needed = max(int(size.sum()), each * len(size))
        n_samples = round_up(needed, self._max_samples(search, spec))
        return n_samples, n_samples // each

    def _max_samples(self, search: SplitSearch, spec: BlockSpec) -> int:
        return min(round_up(self.hist_bins_at_once // (spec.width * search.statistics.size)), self.n_held)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        stop_if_dismissed()
        return [work(task) for task in tasks]


def _samples_per_block(search: SplitSearch, spec: BlockSpec) -> int:
    """Return the least room that a block takes.

    Trying every subset takes that many candidates for each pair.
    """
    return 128 if spec.is_categorical and search.criterion.n_category_orders > 1 else 8


def histograms_in_copies(
    xp: Namespace,
    settings: tuple[Statistics, BlockSpec, int],
    bins: DenseBinReader,
    partition: Partition,
    features: BlockFeatures,
    stats: PackedStats,
    n_copies: Annotated[Ints, ""],
) -> Histograms:
    """Return every block's histograms. Spare room holds copies, so that atomic additions seldom collide."""
    statistics, spec, max_samples = settings
    samples = passes.BlockSamples.gather(xp, statistics, max_samples, partition, features, stats)
    block = samples.block
    copy = xp.minimum(block * n_copies + xp.arange(len(block), dtype=block.dtype) % n_copies, len(features))
    copies = passes.add_to_histograms(xp, statistics, spec, bins, samples, copy, len(features))
    return xp.zeros_like(copies).at[xp.arange(len(copies)) // n_copies].add(copies)


def _subtract(
    xp: Namespace, _: None, histograms: Histograms, above: Histograms, rows: Annotated[Ints, "3 block"]
) -> Histograms:
    written, parent, sibling = rows
    return xp.asarray(histograms).at[written].set(above[parent] - histograms[sibling], mode="drop")

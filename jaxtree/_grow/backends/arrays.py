"""The `numpy` back end: it sizes and calls the array passes. `device.py` compiles the same passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxtree._grow.backends import array_passes as passes
from jaxtree._grow.backends.array_passes import BinReader
from jaxtree._grow.backends.base import (
    Backend,
    BlockFeatures,
    BlockSpec,
    FeatureBlocks,
    Histograms,
    chunk_by_load,
)
from jaxtree._grow.categorical import MAX_CLASS_ORDERS
from jaxtree._grow.criteria.base import Statistics
from jaxtree._grow.criteria.classification import ClassCriterion
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.partition import PartitionPlan
from jaxtree._grow.state import Extremes, PackedStats, Partition, Samples, SearchResult
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result, Task

_MIN_CLASSES = 12  # with fewer, numbering them costs more than it saves


MAX_SAMPLES = 10**9


class ArraysBackend(Backend):
    """The array passes, run by NumPy."""

    xp = NUMPY
    widest_block = 256
    hist_bins_at_once = 2**18  # of the table or of histograms, in one search
    hist_bins_summed_at_once = 2**21

    def __init__(self, bins: BinReader, runtime: Runtime) -> None:
        self.bins, self.runtime = bins, runtime

    def load(self, samples: Samples, size: Ints) -> Partition:
        check_level_size(len(samples.row))
        return Partition(samples, size.cumsum() - size, size)

    def extremes(self, statistics: Statistics, partition: Partition) -> Extremes:
        return self.xp.run(passes.extremes, statistics, self.xp.padded(partition))

    def totals(self, statistics: Statistics, partition: Partition, scales: Floats | None) -> Ints:
        return self.xp.run(passes.totals, statistics, self.xp.padded(partition), scales)

    def histograms(
        self, search: SplitSearch, partition: Partition, blocks: FeatureBlocks, n_spare: int = 0
    ) -> Histograms:
        """Sum a window of samples at a time, which bounds the scratch memory."""
        spec, n_samples = blocks.spec, int(partition.size.sum())
        step = max(min(len(partition.samples.row), round_up(self.hist_bins_summed_at_once // spec.width)), 1)
        settings, room = (
            (search.statistics, spec, step),
            self.room_for(search, spec, len(partition.size) + n_spare),
        )
        partition, features, stats = _filled_up(partition, blocks, room)
        before = partition.size.cumsum() - partition.size

        def of_window(first: int) -> Histograms:
            low, high = (np.clip(bound - before, 0, partition.size) for bound in (first, first + step))
            window = Partition(partition.samples, partition.start + low, high - low)
            return self.sum_window(settings, window, features, stats)

        total = of_window(0)
        for first in range(step, n_samples, step):
            total = self.xp.run(passes.add, None, total, of_window(first))
        return total

    def sum_window(
        self,
        settings: tuple[Statistics, BlockSpec, int],
        window: Partition,
        features: BlockFeatures,
        stats: PackedStats,
    ) -> Histograms:
        return self.xp.run(passes.histograms, settings, self.bins, window, features, stats)

    def subtract(self, histograms: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        for row, (parent, sibling) in enumerate(rows.T.tolist(), first):
            np.subtract(above[parent], histograms[sibling], out=histograms[row])
        return histograms

    def with_first_histograms(self, histograms: Histograms, first: Histograms) -> Histograms:
        """Return `histograms`, with the leading ones replaced by `first`."""
        histograms = histograms if histograms.flags.writeable else histograms.copy()
        histograms[: len(first)] = np.asarray(first)[: len(histograms)]
        return histograms

    def search_histograms(
        self, search: SplitSearch, blocks: FeatureBlocks, histograms: Histograms, first: int = 0
    ) -> SearchResult:
        stats = lengthened(blocks.stats, self.room_for(search, blocks.spec, len(blocks.features)))
        return self.xp.run(
            passes.search_histograms, (search, blocks.spec), histograms, np.int64(first), stats
        )

    def search_samples(
        self, search: SplitSearch, partition: Partition, blocks: FeatureBlocks
    ) -> SearchResult:
        if not self.xp.is_remote and can_renumber_classes(search, blocks.spec):
            search, partition = renumber_classes(search, blocks.spec, partition)
        n_samples, n_blocks = self.room_for_small_nodes(search, blocks.spec, partition.size)
        settings = search, blocks.spec, n_samples
        return self.xp.run(
            passes.search_samples, settings, self.bins, *_filled_up(partition, blocks, n_blocks)
        )

    def count_missing(self, partition: Partition, feature: Ints) -> Ints:
        counts = self.xp.run(passes.count_missing, None, self.bins, *self.xp.padded((partition, feature)))
        return self.xp.read(counts)[: len(feature)]

    def partition_samples(self, partition: Partition, plan: PartitionPlan) -> Partition:
        check_level_size(plan.max_samples)
        n_samples = self.room_for_samples(plan.max_samples, len(partition.samples.row))
        arrays = self.xp.padded((partition, plan.splits, plan.shares))
        settings = self.xp.capacity(plan.max_children), n_samples, plan.is_multiway
        return self.xp.run(passes.partition_samples, settings, self.bins, *arrays)

    def fetch(self, partition: Partition, features: Ints) -> tuple[Samples, Ints]:
        """Return on the host the blocks' samples end to end, and their bins [pair, sample]."""
        xp, n_samples = self.xp, int(partition.size.sum())
        arrays = xp.padded(partition), xp.padded(features, axis=0)
        samples, bins = xp.run(passes.fetch, xp.capacity(n_samples), self.bins, *arrays)
        *fields, bins = (array[..., :n_samples] for array in xp.read([*samples.arrays(), bins]))
        return samples.with_arrays(fields), bins

    # Sizes

    def bin_capacity(self, n_bins: int) -> int:
        return round_up(n_bins)

    def largest_small_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        return max(spec.n_bins, 2**13)

    def histograms_at_once(self, search: SplitSearch, spec: BlockSpec) -> int:
        return max(self.hist_bins_at_once // (spec.n_bins * spec.width * search.statistics.size), 1)

    def room_for(self, search: SplitSearch, spec: BlockSpec, n_blocks: int) -> int:
        """Return the padded number of blocks in an array of histograms."""
        return n_blocks

    def room_for_samples(self, n_samples: int, held: int) -> int:
        """Return the padded number of samples in a level, given that of the level above."""
        return n_samples

    def chunk_small_nodes(self, search: SplitSearch, blocks: FeatureBlocks, size: Ints) -> list[slice]:
        n_sums = np.minimum(
            search.statistics.size, size if can_renumber_classes(search, blocks.spec) else np.inf
        )
        hist_bins = size + np.minimum(size, blocks.n_bins) * n_sums / 4
        return chunk_by_load(hist_bins * (blocks.spec.width / self.hist_bins_at_once))

    def room_for_small_nodes(self, search: SplitSearch, spec: BlockSpec, size: Ints) -> tuple[int, int]:
        """Return the padded numbers of samples and of blocks in a call of `search_samples`."""
        return int(size.sum()), len(size)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return self.runtime.map(work, tasks)


def _filled_up(partition: Partition, blocks: FeatureBlocks, n_blocks: int) -> tuple[Partition, Ints, Floats]:
    """Return the partition, the features and the statistics, padded with empty blocks."""
    partition = Partition(
        partition.samples, lengthened(partition.start, n_blocks), lengthened(partition.size, n_blocks)
    )
    return partition, lengthened(blocks.features, n_blocks, axis=0), lengthened(blocks.stats, n_blocks)


def check_level_size(n_samples: int) -> None:
    """Raise a ValueError if one device cannot index so many samples."""
    if n_samples > MAX_SAMPLES:
        raise ValueError(
            f"A level holds {n_samples:,} samples on one device, and the limit is "
            f"{MAX_SAMPLES:,}. Use more devices, or missing='learned', which makes no fractional samples."
        )


# A small node has few of a table's many classes. So on NumPy, each node numbers its own.


def can_renumber_classes(search: SplitSearch, spec: BlockSpec) -> bool:
    """Return whether it pays, and only the order of the classes' numbers matters."""
    least = max(_MIN_CLASSES, _fewest_classes(spec))
    return search.criterion.has_anonymous_classes and search.criterion.n_sums >= least


def _fewest_classes(spec: BlockSpec) -> int:
    """Return the fewest that give the same splits. With fewer, categories are ordered by another rule."""
    return MAX_CLASS_ORDERS + 1 if spec.is_categorical else 1


def renumber_classes(
    search: SplitSearch, spec: BlockSpec, partition: Partition
) -> tuple[SplitSearch, Partition]:
    """Return an equivalent search and partition with as few classes as the nodes allow."""
    criterion = search.criterion
    assert isinstance(criterion, ClassCriterion)
    samples, node = partition.gather(NUMPY, 0)
    n_nodes, n_classes = len(partition.size), criterion.n_classes
    pairs, position = NUMPY.number_keys(node * n_classes + samples.target, n_nodes * n_classes)
    node_class = position - pairs.searchsorted(np.arange(n_nodes) * n_classes)[node]
    n_used = max(int(node_class.max()) + 1, _fewest_classes(spec))
    statistics = replace(search.statistics, criterion=replace(criterion, n_classes=n_used))
    start = partition.size.cumsum() - partition.size
    return replace(search, statistics=statistics), Partition(
        samples._replace(target=node_class), start, partition.size
    )

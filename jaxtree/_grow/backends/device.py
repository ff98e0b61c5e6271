"""The `arrays` back end: the array passes, compiled by JAX for a GPU or any other device.

The host only launches kernels, and waits for none. Calls come in a few sizes, since each is a compilation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from jaxtree._grow.backends.array_passes import DenseBinReader
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.base import BlockSpec, FeatureBlocks, Histograms, chunk_by_load
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.state import Partition, Samples
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX, stepped
from jaxtree._runtime.namespace import Ints, Namespace, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result, Task, stop_if_dismissed

_MIN_BLOCKS, _MIN_SAMPLES = 16, 2**15  # in a search: a GPU is no faster with fewer
_KEPT_BYTES = 2**27  # of histograms that are kept for the next level
_SPARE_FRACTIONAL_SAMPLES = 2**22


class DeviceBackend(ArraysBackend):
    """The array passes, compiled by JAX."""

    xp = JAX
    partitions_ahead = True
    widest_block = 64
    hist_bins_at_once = 2**24
    hist_bins_summed_at_once = 2**26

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

    def subtract(self, histograms: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        written = np.full(len(histograms), len(histograms))
        written[: rows.shape[1]] = first + np.arange(rows.shape[1])
        return self.xp.run(
            _subtract, None, histograms, above, np.vstack([written, lengthened(rows, len(histograms))])
        )

    def with_first_histograms(self, histograms: Histograms, first: Histograms) -> Histograms:
        return self.xp.concatenate([first, histograms[len(first) :]])

    def bin_capacity(self, n_bins: int) -> int:
        return round_up(n_bins, 32, 8) if n_bins <= 256 else round_up(n_bins)

    def largest_small_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        return max(spec.n_bins // 4, 256)

    def smallest_kept_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        each = spec.n_bins * spec.width * search.statistics.size * search.statistics.dtype.itemsize
        return max(super().smallest_kept_node(search, spec), self.n_held * each // _KEPT_BYTES)

    def histograms_at_once(self, search: SplitSearch, spec: BlockSpec) -> int:
        return round_up(super().histograms_at_once(search, spec) + 1) // 2

    def room_for(self, search: SplitSearch, spec: BlockSpec, n_blocks: int) -> int:
        return stepped(n_blocks, _MIN_BLOCKS, self.histograms_at_once(search, spec))

    def chunk_small_nodes(self, search: SplitSearch, blocks: FeatureBlocks, size: Ints) -> list[slice]:
        limit = self._max_samples(search, blocks.spec)
        return chunk_by_load(np.maximum(size, _samples_per_block(search, blocks.spec)) / limit)

    def room_for_small_nodes(self, search: SplitSearch, spec: BlockSpec, size: Ints) -> tuple[int, int]:
        each = _samples_per_block(search, spec)
        needed = max(int(size.sum()), each * len(size))
        n_samples = stepped(needed, _MIN_SAMPLES, self._max_samples(search, spec))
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


def _subtract(
    xp: Namespace, _: None, histograms: Histograms, above: Histograms, rows: Annotated[Ints, "3 block"]
) -> Histograms:
    written, parent, sibling = rows
    return xp.asarray(histograms).at[written].set(above[parent] - histograms[sibling], mode="drop")

"""A back end over several devices, in one process or several. It wraps a back end for each.

Every device has a part of every node, if only an empty one, and sums are added up over the devices. A small
node's samples are fewer bytes than its histograms, so they are sent to one device, which searches them.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, chain
from typing import Annotated, NamedTuple, cast

import numpy as np

from jaxtree._data import BinnedTable, to_backend
from jaxtree._distributed import collectives
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends.array_passes import DenseBinReader
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.base import Backend, BlockSpec, FeatureBlocks, Histograms, chunk_by_load
from jaxtree._grow.criteria.base import Statistics
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.partition import PartitionPlan, salt_from_row
from jaxtree._grow.state import N_SPLIT_FIELDS, CategoryBranches, Extremes, Partition, Samples, SearchResult
from jaxtree._runtime.arrays import aligned_empty, round_up
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result

OpenBackend = Callable[[DenseBinReader, Runtime, int, bool], ArraysBackend]


_BATCH_BYTES = 2**25  # that a device is handed at once
_BYTES_BESIDE_BINS = 16  # of a sample on its way, roughly


class ShardedGroups(NamedTuple):
    """A `Partition` whose samples are spread over devices."""

    shards: list[Partition]  # this process's
    size: Ints  # over all the devices

    def take(self, nodes: Ints | slice) -> ShardedGroups:
        return ShardedGroups([shard.take(nodes) for shard in self.shards], self.size[nodes])


class ShardedBackend(Backend):
    """A back end over several devices. Its results are on the host, and the same in every process."""

    xp = NUMPY

    def __init__(
        self,
        table: BinnedTable,
        runtime: Runtime,
        n_trees: int,
        is_fractional: bool,
        on_one_device: OpenBackend,
    ) -> None:
        self._open = on_one_device
        self.table, self.runtime, self.processes = table, runtime, Processes.from_runtime(runtime)
        n_samples = n_trees * max(shard.rows.stop - shard.rows.start for shard in table.shards)
        self.backends = [
            on_one_device(
                DenseBinReader.from_words(shard.words, table.bin_dtype),
                shard.runtime,
                n_samples,
                is_fractional,
            )
            for shard in table.shards
        ]
        self.first = self.backends[0]
        self.widest_block = self.first.widest_block

    def _on_shards(
        self, partition: Partition, work: Callable[[ArraysBackend, Partition], Result]
    ) -> list[Result]:
        shards = cast(ShardedGroups, partition).shards
        return self.runtime.map_devices(lambda index: work(self.backends[index], shards[index]))

    def _joined(self, shards: list[Partition]) -> Partition:
        return cast(Partition, ShardedGroups(shards, self.processes.sum(sum(shard.size for shard in shards))))

    def load(self, samples: Samples, size: Ints) -> Partition:
        node = NUMPY.owners(size, 0)

        def hold_shard(index: int) -> Partition:
            rows = self.table.shards[index].rows
            is_local = (samples.row >= rows.start) & (samples.row < rows.stop)
            local = samples.map(lambda field: field[is_local])
            local_size = np.bincount(node[is_local], minlength=len(size))
            return self.backends[index].load(local._replace(row=local.row - rows.start), local_size)

        return self._joined(self.runtime.map_devices(hold_shard))

    def _per_node(
        self, partition: Partition, work: Callable[[ArraysBackend, Partition], np.ndarray]
    ) -> np.ndarray:
        """Return the shards' results on the host, as [shard, ..., node]."""
        parts = self._on_shards(partition, lambda backend, shard: backend.xp.read(work(backend, shard)))
        return np.array(parts)[..., : len(partition.size)]

    def extremes(self, statistics: Statistics, partition: Partition) -> Extremes:
        parts = self._per_node(partition, lambda backend, shard: backend.extremes(statistics, shard))
        return self.processes.max(parts.max(axis=0))

    def totals(self, statistics: Statistics, partition: Partition, scales: Floats | None) -> Ints:
        parts = self._per_node(
            partition, lambda backend, shard: backend.totals(statistics, shard, backend.xp.padded(scales))
        )
        return self.processes.sum(parts.sum(axis=0))

    def count_missing(self, partition: Partition, feature: Ints) -> Ints:
        parts = self._per_node(partition, lambda backend, shard: backend.count_missing(shard, feature))
        return self.processes.sum(parts.sum(axis=0))

    def histograms(
        self, search: SplitSearch, partition: Partition, blocks: FeatureBlocks, n_spare: int = 0
    ) -> Histograms:
        parts = self._on_shards(
            partition, lambda backend, shard: backend.histograms(search, shard, blocks, n_spare)
        )
        n_sent = round_up(len(partition.size))  # the same for every device, however each has padded its own
        sent = [lengthened(part[:n_sent], n_sent, axis=0) for part in parts]
        summed = collectives.run(self.runtime.devices, collectives.add, sent)
        return self.first.with_first_histograms(parts[0], summed)

    def subtract(self, histograms: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        return self.first.subtract(histograms, first, above, rows)

    def search_histograms(
        self, search: SplitSearch, blocks: FeatureBlocks, histograms: Histograms, first: int = 0
    ) -> SearchResult:
        return on_host(self.first, self.first.search_histograms(search, blocks, histograms, first), blocks)

    def search_samples(
        self, search: SplitSearch, partition: Partition, blocks: FeatureBlocks
    ) -> SearchResult:
        fetched = self._on_shards(
            partition, lambda backend, shard: (*backend.fetch(shard, blocks.features), shard.size)
        )
        return search_by_owners(self._open, self.runtime, search, blocks, partition.size, fetched)

    def partition_samples(self, partition: Partition, plan: PartitionPlan) -> Partition:
        def regroup_shard(index: int) -> Partition:
            backend, shard = self.backends[index], cast(ShardedGroups, partition).shards[index]
            shares, limit = plan.shares, int(shard.size.sum())
            if shares is not None:
                limit = min(int(shard.size @ plan.splits.n_branches), plan.max_samples)
                salt = salt_from_row(shares.salt, self.table.shards[index].first_row)
                shares = shares._replace(salt=salt)
            children = backend.partition_samples(shard, plan._replace(shares=shares, max_samples=limit))
            return backend.xp.read(children).take(slice(plan.max_children))

        return self._joined(self.runtime.map_devices(regroup_shard))

    def bin_capacity(self, n_bins: int) -> int:
        return self.first.bin_capacity(n_bins)

    def largest_small_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        """Return the size at which samples and histograms are as many bytes, up to a device's share."""
        n_devices, statistics, each = len(self.runtime.devices), search.statistics, self._sample_bytes(spec)
        histogram = spec.n_bins * spec.width * statistics.size * statistics.dtype.itemsize
        # A sum sends each device's histograms out and back, while a row is sent once.
        even = 2 * n_devices * histogram // each
        return max(min(even, self.table.n_rows // (2 * n_devices), _BATCH_BYTES // each), 1)

    def smallest_kept_node(self, search: SplitSearch, spec: BlockSpec) -> int:
        """Return a size that ignores each device's own number of rows, since all must decide alike."""
        return max(super().smallest_kept_node(search, spec), self.largest_small_node(search, spec))

    def histograms_at_once(self, search: SplitSearch, spec: BlockSpec) -> int:
        return self.first.histograms_at_once(search, spec)

    def chunk_small_nodes(self, search: SplitSearch, blocks: FeatureBlocks, size: Ints) -> list[slice]:
        return chunk_by_load(
            size * self._sample_bytes(blocks.spec) / (_BATCH_BYTES * len(self.runtime.devices))
        )

    def _sample_bytes(self, spec: BlockSpec) -> int:
        return spec.width * self.table.bin_dtype.itemsize + _BYTES_BESIDE_BINS

    def sum_over_shards(self, values: Floats) -> Floats:
        return self.processes.sum(values)

    def max_over_shards(self, values: Floats) -> Floats:
        return self.processes.max(values)


# Searching small nodes on one device each


# One device's part of some blocks: the samples, their bins, and how many each block has.
Fetched = tuple[Samples, Annotated[Ints, "pair sample"], Annotated[Ints, "block"]]


def search_by_owners(
    on_one_device: OpenBackend,
    runtime: Runtime,
    search: SplitSearch,
    blocks: FeatureBlocks,
    size: Ints,
    fetched: list[Fetched],
) -> SearchResult:
    """Search each block on one device.

    A device gets consecutive blocks, with an even share of the samples.
    """
    processes, devices = Processes.from_runtime(runtime), runtime.devices
    share = -(-int(size.sum()) // len(devices))
    bounds = (size.cumsum() - size).searchsorted(np.arange(len(devices) + 1) * share)
    first_devices = [devices.index(leader) for leader in processes.leaders]
    records = _exchange(processes, [_records(*chunk) for chunk in fetched], bounds[first_devices[1:]])
    runtimes, bounds = runtime.each_device(), bounds[first_devices[processes.rank] :]
    firsts = records["block"].searchsorted(bounds)

    def search_on_device(index: int) -> list[SearchResult]:
        chunk = slice(*bounds[index : index + 2])
        arrived = records[slice(*firsts[index : index + 2])]
        return _search(
            on_one_device,
            runtimes[index],
            search,
            blocks.take(chunk),
            size[chunk],
            arrived,
            like=fetched[0][0],
        )

    result = _concatenate([_nothing(blocks), *chain.from_iterable(runtime.map_devices(search_on_device))])
    gathered = processes.gather_arrays([result.splits, *(result.categories or ())])
    return _concatenate(
        [
            SearchResult(chunk, CategoryBranches(*categories) if categories else None)
            for chunk, *categories in gathered
        ]
    )


def on_host(backend: ArraysBackend, result: SearchResult, blocks: FeatureBlocks) -> SearchResult:
    """Return a search's result on the host, without its padding."""
    splits, categories = backend.xp.read(result)
    if categories is not None:
        categories = CategoryBranches._make(
            field[categories.pair < blocks.features.size] for field in categories
        )
    return SearchResult(splits[:, : blocks.features.size], categories)


def _records(samples: Samples, bins: Ints, size: Ints) -> np.ndarray:
    """Pack samples for sending, with their bins in place of their rows."""
    fields = {"block": NUMPY.owners(size, 0).astype(np.int32), "bins": bins.T}
    fields |= {str(number): field for number, field in enumerate(samples.arrays()[1:])}
    layout = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    records = np.empty(len(samples.row), layout)
    for name, field in fields.items():
        records[name] = field
    return records


def _exchange(processes: Processes, parts: list[np.ndarray], first_blocks: Ints) -> np.ndarray:
    """Return the records of this process's blocks, in order.

    `first_blocks` are those of the later processes.
    """
    dtype = parts[0].dtype
    if processes.size > 1:
        messages_by_part = [np.split(part, part["block"].searchsorted(first_blocks)) for part in parts]
        messages = [
            b"".join(segment.tobytes() for segment in segments)
            for segments in zip(*messages_by_part, strict=True)
        ]
        parts = [np.frombuffer(message, dtype) for message in processes.exchange(messages)]
    order = np.concatenate([part["block"] for part in parts]).argsort(kind="stable")
    # As plain bytes, which NumPy moves far faster than fields.
    return np.concatenate([part.view(f"V{dtype.itemsize}") for part in parts])[order].view(dtype)


def _search(
    on_one_device: OpenBackend,
    runtime: Runtime,
    search: SplitSearch,
    blocks: FeatureBlocks,
    size: Ints,
    records: np.ndarray,
    like: Samples,
) -> list[SearchResult]:
    """Search the records that have arrived, as a small table whose features are the blocks' positions."""
    if not len(size):
        return []
    bins, pairs = records["bins"], np.arange(blocks.spec.width, dtype=np.int32)
    table = aligned_empty((round_up(len(bins), 2**14, 8), round_up(len(pairs), 4)), bins.dtype)
    table[: len(bins), : len(pairs)] = bins
    words = cast(Ints, to_backend(table.view(np.uint32), runtime))
    backend = on_one_device(DenseBinReader.from_words(words, bins.dtype), runtime, len(bins), False)
    fields = (records[name].copy() for name in records.dtype.names or () if name.isdigit())
    partition = backend.load(like.with_arrays([np.arange(len(bins), dtype=np.int32), *fields]), size)
    blocks = blocks._replace(features=np.where(blocks.features < 0, ~pairs, pairs))

    def search_some(chunk: slice) -> SearchResult:
        some = blocks.take(chunk)
        return on_host(backend, backend.search_samples(search, partition.take(chunk), some), some)

    return backend.map(search_some, backend.chunk_small_nodes(search, blocks, size))


def _nothing(blocks: FeatureBlocks) -> SearchResult:
    """Return an empty result, since a process without blocks still sends as many arrays as the others."""
    categories = CategoryBranches._make(np.empty((len(CategoryBranches._fields), 0), np.int64))
    return SearchResult(np.empty((N_SPLIT_FIELDS, 0)), categories if blocks.spec.is_categorical else None)


def _concatenate(parts: list[SearchResult]) -> SearchResult:
    splits = np.hstack([part.splits for part in parts])
    firsts = accumulate((part.splits.shape[1] for part in parts), initial=0)
    listings = [
        part.categories._replace(pair=part.categories.pair + first)
        for part, first in zip(parts, firsts, strict=False)
        if part.categories is not None
    ]
    if not listings:
        return SearchResult(splits)
    return SearchResult(splits, CategoryBranches._make(map(np.concatenate, zip(*listings, strict=True))))

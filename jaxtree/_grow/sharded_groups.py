"""Entries that are spread over devices. Each device passes over its own, and the nodes' sums are combined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from .._binning import BinnedTable
from .._processes import Processes
from .._runtime import Runtime
from .calls import Worker
from .groups import Groups, RightCodes
from .kernels.channels import Channels, Scales
from .kernels.entries import Entries
from .kernels.regroup import Fork, salt_from_row
from .kernels.totals import ordered_bits
from .roots import Sample, plant


@dataclass(frozen=True)
class ShardedGroups:
    """Stands in for `Groups`. Every shard has every node, if only with no entries."""

    table: BinnedTable
    runtime: Runtime
    shards: list[Groups]  # this process's
    size: np.ndarray  # over all the devices

    @property
    def processes(self) -> Processes:
        return Processes.of(self.runtime)

    @property
    def worker(self) -> Worker:
        return self.shards[0].worker

    @property
    def entries(self) -> Entries:
        """Good only for seeing which fields there are."""
        return self.shards[0].entries

    @property
    def start(self) -> np.ndarray:
        """Only a shard has one."""
        return np.zeros_like(self.size)

    def __getitem__(self, nodes: Any) -> ShardedGroups:
        return replace(self, shards=[shard[nodes] for shard in self.shards], size=self.size[nodes])

    def on_shards(self, work: Callable[[Groups], Any]) -> list[Any]:
        return self.runtime.map_devices(lambda index: work(self.shards[index]))

    def totals(self, channels: Channels, scales: Scales) -> np.ndarray:
        return self.processes.sum(sum(self.on_shards(lambda shard: shard.totals(channels, scales))))

    def extremes(self, of_targets: bool) -> np.ndarray:
        # As ordered bits, in which a shard without entries has the lowest.
        parts = self.on_shards(lambda shard: ordered_bits(shard.extremes(of_targets).view(np.int64)))
        return ordered_bits(self.processes.max(reduce(np.maximum, parts))).view(np.float64)

    def fork(self, forks: Fork, right_codes: RightCodes | None) -> ShardedGroups:
        def fork_shard(index: int) -> Groups:
            salt = salt_from_row(forks.salt, self.table.shards[index].first_row)
            return self.shards[index].fork(forks._replace(salt=salt), right_codes)

        return _joined(self.table, self.runtime, self.runtime.map_devices(fork_shard))


def plant_shards(
    table: BinnedTable,
    targets: np.ndarray,
    samples: list[Sample],
    is_whole: bool,
    divides: bool,
    runtime: Runtime,
) -> ShardedGroups:
    """As `plant`, from this process's targets and weights. All shards get one layout and one platform."""
    processes = Processes.of(runtime)
    weights = [sample.weights for sample in samples if sample.weights is not None]
    is_weighted = processes.any(any(((own != 0) & (own != 1)).any() for own in weights))
    largest = int(processes.max(-(-len(targets) // len(table.shards))))

    def plant_shard(index: int) -> Groups:
        shard = table.shards[index]
        own = [Sample(None if sample.weights is None else sample.weights[shard.rows]) for sample in samples]
        part = replace(table, words=shard.words, n_rows=len(targets[shard.rows]), shards=())
        return plant(part, targets[shard.rows], own, is_whole, divides, shard.runtime, is_weighted, largest)

    return _joined(table, runtime, runtime.map_devices(plant_shard))


def _joined(table: BinnedTable, runtime: Runtime, shards: list[Groups]) -> ShardedGroups:
    size = Processes.of(runtime).sum(sum(shard.size for shard in shards))
    return ShardedGroups(table, runtime, shards, size)

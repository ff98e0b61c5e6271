"""A back end over several devices, in one process or several. It wraps a back end for each.

Every device has a part of every node, if only an empty one. Sums are added up over the devices. A small
node's rows are fewer bytes than its histograms, so they are handed over to one device instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._distributed import collectives
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import on_one_device
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.codes import PackedCodes
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.handover import on_host, search_by_owners
from jaxtree._grow.backends.interface import Backend, Block, Histograms, Items
from jaxtree._grow.channels import Channels
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.fixed_point import Extremes
from jaxtree._grow.routes import Routes, salt_from_row
from jaxtree._grow.scorer import Search
from jaxtree._grow.search import Found
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result

_BATCH_BYTES = 2**25  # that a device is handed at once
_BYTES_BESIDE_CODES = 16  # of an entry on its way, roughly


class ShardedGroups(NamedTuple):
    """Stands in for `Groups`."""

    shards: list[Groups]  # this process's
    size: Ints  # over all the devices

    def take(self, nodes: Ints | slice) -> ShardedGroups:
        return ShardedGroups([shard.take(nodes) for shard in self.shards], self.size[nodes])


class ShardedBackend(Backend):
    """Its results are on the host, and the same in every process."""

    xp = NUMPY

    def __init__(self, table: BinnedTable, runtime: Runtime, n_trees: int, divides: bool) -> None:
        self.table, self.runtime, self.processes = table, runtime, Processes.of(runtime)
        n_entries = n_trees * max(shard.rows.stop - shard.rows.start for shard in table.shards)
        self.backends = [
            on_one_device(PackedCodes.of(shard.words, table.bin_dtype), shard.runtime, n_entries, divides)
            for shard in table.shards
        ]
        self.first = self.backends[0]
        self.widest_block = self.first.widest_block

    def _on_shards(self, groups: Groups, work: Callable[[ArraysBackend, Groups], Result]) -> list[Result]:
        shards = cast(ShardedGroups, groups).shards
        return self.runtime.map_devices(lambda index: work(self.backends[index], shards[index]))

    def _joined(self, shards: list[Groups]) -> Groups:
        return cast(Groups, ShardedGroups(shards, self.processes.sum(sum(shard.size for shard in shards))))

    def hold(self, entries: Entries, size: Ints) -> Groups:
        node = NUMPY.owners(size, 0)

        def hold_shard(index: int) -> Groups:
            rows = self.table.shards[index].rows
            is_own = (entries.row >= rows.start) & (entries.row < rows.stop)
            own = entries.map(lambda field: field[is_own])
            own_size = np.bincount(node[is_own], minlength=len(size))
            return self.backends[index].hold(own._replace(row=own.row - rows.start), own_size)

        return self._joined(self.runtime.map_devices(hold_shard))

    def _per_node(self, groups: Groups, work: Callable[[ArraysBackend, Groups], np.ndarray]) -> np.ndarray:
        """On the host: [shard, ..., node]."""
        parts = self._on_shards(groups, lambda own, shard: own.xp.read(work(own, shard)))
        return np.array(parts)[..., : len(groups.size)]

    def extremes(self, channels: Channels, groups: Groups) -> Extremes:
        parts = self._per_node(groups, lambda own, shard: own.extremes(channels, shard))
        return self.processes.max(parts.max(axis=0))

    def totals(self, channels: Channels, groups: Groups, scales: Floats | None) -> Ints:
        parts = self._per_node(groups, lambda own, shard: own.totals(channels, shard, own.xp.padded(scales)))
        return self.processes.sum(parts.sum(axis=0))

    def count_missing(self, groups: Groups, slot: Ints) -> Ints:
        parts = self._per_node(groups, lambda own, shard: own.count_missing(shard, slot))
        return self.processes.sum(parts.sum(axis=0))

    def histograms(self, search: Search, groups: Groups, items: Items, n_spare: int = 0) -> Histograms:
        parts = self._on_shards(groups, lambda own, shard: own.histograms(search, shard, items, n_spare))
        n_sent = round_up(len(groups.size))  # the same for every device, however each has padded its own
        sent = [lengthened(part[:n_sent], n_sent, axis=0) for part in parts]
        summed = collectives.run(self.runtime.devices, collectives.add, sent)
        return self.first.with_first_histograms(parts[0], summed)

    def subtract(self, own: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        return self.first.subtract(own, first, above, rows)

    def search_histograms(self, search: Search, items: Items, held: Histograms, first: int = 0) -> Found:
        return on_host(self.first, self.first.search_histograms(search, items, held, first), items)

    def search_entries(self, search: Search, groups: Groups, items: Items) -> Found:
        fetched = self._on_shards(groups, lambda own, shard: (*own.fetch(shard, items.slots), shard.size))
        return search_by_owners(self.runtime, search, items, groups.size, fetched)

    def regroup(self, groups: Groups, routes: Routes) -> Groups:
        def regroup_shard(index: int) -> Groups:
            backend, shard = self.backends[index], cast(ShardedGroups, groups).shards[index]
            division, most = routes.division, int(shard.size.sum())
            if division is not None:
                most = min(int(shard.size @ routes.tests.n_branches), routes.most_entries)
                salt = salt_from_row(division.salt, self.table.shards[index].first_row)
                division = division._replace(salt=salt)
            children = backend.regroup(shard, routes._replace(division=division, most_entries=most))
            return backend.xp.read(children).take(slice(routes.most_children))

        return self._joined(self.runtime.map_devices(regroup_shard))

    def code_capacity(self, n_codes: int) -> int:
        return self.first.code_capacity(n_codes)

    def largest_small_node(self, search: Search, block: Block) -> int:
        """Where both ways send as many bytes; but no device gets much more than its share of the table."""
        n_devices, channels, each = len(self.runtime.devices), search.channels, self._entry_bytes(block)
        histogram = block.n_codes * block.width * channels.size * channels.dtype.itemsize
        # A sum sends each device's histograms out and back, while a row is sent once.
        even = 2 * n_devices * histogram // each
        return max(min(even, self.table.n_rows // (2 * n_devices), _BATCH_BYTES // each), 1)

    def smallest_stored_node(self, search: Search, block: Block) -> int:
        """Not by a device's own measure, which follows its rows: all must decide alike."""
        return max(super().smallest_stored_node(search, block), self.largest_small_node(search, block))

    def histograms_at_once(self, search: Search, block: Block) -> int:
        return self.first.histograms_at_once(search, block)

    def cut_small_nodes(self, search: Search, items: Items, size: Ints) -> list[slice]:
        return cut_by_load(size * self._entry_bytes(items.block) / (_BATCH_BYTES * len(self.runtime.devices)))

    def _entry_bytes(self, block: Block) -> int:
        return block.width * self.table.bin_dtype.itemsize + _BYTES_BESIDE_CODES

    def sum_over_shards(self, values: Floats) -> Floats:
        return self.processes.sum(values)

    def max_over_shards(self, values: Floats) -> Floats:
        return self.processes.max(values)

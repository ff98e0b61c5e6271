"""Search nodes whose entries are spread over devices.

A large node's histograms are summed, a tile at a time. A small node's rows are fewer bytes than its
histograms, so they go to one device. Either way one process scores the node, and tells the others.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _collectives
from .._processes import Processes
from .._runtime import round_up
from .calls import cut_into_calls
from .candidates import _SCALES, Candidates, Listed, _BlockSearch, _no_candidates, search_blocks
from .columns import ABSENT, Slots
from .groups import Groups
from .handover import batch_capacity, hand_over, record_bytes
from .kernels.criteria import Method
from .kernels.search import Searched
from .sharded_groups import ShardedGroups

_ENTRIES_WORTH_A_THREAD = 2**14


def search_shards(
    groups: ShardedGroups, method: Method, blocks: list[Slots], fields: np.ndarray, store: None = None
) -> list[Candidates]:
    """As `search_blocks`. No histograms are stored, since every process would hold them all."""
    results = [_no_candidates(method, own, len(groups.size)) for own in blocks]
    is_small = groups.size <= largest_to_hand_over(groups, method, blocks)
    is_own = np.zeros((len(blocks), len(groups.size)), bool)
    for own, result, is_scored in zip(blocks, results, is_own, strict=True):
        is_summed = ~is_small & (own.slots[:, 0] != ABSENT) if own.block.is_listed else ~is_small
        search = _SummedSearch(groups.shards[0], method, own, fields, result)
        is_scored[search.sum_and_score(groups, np.flatnonzero(is_summed))] = True

    for batch in hand_over(groups, np.flatnonzero(is_small)):

        def search_owned(index: int, batch: Any = batch) -> list[Candidates]:
            nodes, owned = batch[index]
            if not len(nodes):
                return []
            own_fields = fields[:, nodes]
            own_fields[Searched._fields.index("start")] = owned.start
            own = [own._replace(slots=own.slots[nodes]) if own.block.is_listed else own for own in blocks]
            return search_blocks(owned, method, own, own_fields)

        for (nodes, _), parts in zip(batch, groups.runtime.map_devices(search_owned), strict=True):
            is_own[:, nodes] = True
            for result, part in zip(results, parts, strict=False):
                result.found[nodes] = part.found
                result.listed.extend(listed._replace(node=nodes[listed.node]) for listed in part.listed)

    if groups.processes.size > 1:
        for result, is_scored in zip(results, is_own, strict=True):
            _share(result, np.flatnonzero(is_scored), groups.processes)
    return results


def largest_to_hand_over(groups: ShardedGroups, method: Method, blocks: list[Slots]) -> int:
    """In entries. Never so many that a device would hold much more than its share of the table."""
    n_devices, channels = len(groups.runtime.devices), method.channels
    cells = sum(own.block.n_codes * own.block.width for own in blocks) * channels.size
    # A sum sends each device's histograms out and back, while a row is sent once.
    even = 2 * n_devices * cells * np.dtype(channels.dtype).itemsize // record_bytes(groups)
    return min(even, groups.table.n_rows // (2 * n_devices), batch_capacity(groups) // 2)


class _SummedSearch(_BlockSearch):
    def sum_and_score(self, groups: ShardedGroups, nodes: np.ndarray) -> np.ndarray:
        """The processes take turns to score a tile. Gives the nodes that this one scored."""
        scored, processes = [nodes[:0]], groups.processes
        for turn, first in enumerate(range(0, len(nodes), self.n_histograms)):
            own = nodes[first : first + self.n_histograms]
            parts = groups.on_shards(lambda shard, own=own: self._histograms(shard[own], own))  # type: ignore[misc]
            used = round_up(-(-len(own) // self.tile)), min(round_up(len(own)), self.tile) * self.block.width
            summed = _collectives.run(groups.runtime.devices, _collectives.add_corner, parts, *used)
            if turn % processes.size == processes.rank:
                self._score(own, summed)
                scored.append(own)
        return np.concatenate(scored)

    def _histograms(self, shard: Groups, nodes: np.ndarray) -> Any:
        """On a CPU, each thread takes a part of every node."""
        runtime, slots = shard.worker.runtime, self._slots_of(nodes, self.n_histograms)
        n_parts = min(runtime.n_threads, int(shard.size.sum()) // _ENTRIES_WORTH_A_THREAD)
        n_parts = max(n_parts, 1) if self.platform.is_cpu else 1
        scales = self.fields[_SCALES][:, nodes]

        def of_part(index: int) -> Any:
            first, stop = shard.size * index // n_parts, shard.size * (index + 1) // n_parts
            part = replace(shard, start=shard.start + first, size=stop - first)
            (call,) = cut_into_calls(part.start, part.size, scales, 2**31, self.n_histograms)
            histograms = part.histogram(self.method.channels, self.block, call.packed, slots)
            return histograms if n_parts == 1 else np.asarray(histograms)

        first, *rest = runtime.map(of_part, range(n_parts))
        return sum(rest, first)


def _share(result: Candidates, nodes: np.ndarray, processes: Processes) -> None:
    """Fill in the other processes' candidates."""
    lists = [np.concatenate(field) for field in zip(*result.listed, strict=True)] or [nodes[:0]] * 5
    result.listed.clear()
    for their_nodes, found, *listed in processes.gather_arrays([nodes, result.found[nodes], *lists]):
        result.found[their_nodes] = found
        if len(listed[0]):
            result.listed.append(Listed(*listed))

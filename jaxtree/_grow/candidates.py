"""Search blocks of slots for a level's nodes, each node by the kernel that suits its size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .calls import cut_into_calls, divide, padded
from .columns import ABSENT, Slots
from .groups import Groups
from .kernels.channels import Scales
from .kernels.criteria import NO_TEST, Method
from .kernels.search import Found, Listing, Searched, search_entries, search_histograms
from .store import NOT_STORED, HistogramStore

_LISTED_CELLS = 2**16  # of one call's listing on a CPU
_SCALES = slice(len(Searched._fields), len(Searched._fields) + len(Scales._fields))


class Listed(NamedTuple):
    """The categories of one lane in each of some nodes, end to end."""

    node: np.ndarray
    lane: np.ndarray
    size: np.ndarray
    code_and_side: np.ndarray
    weight: np.ndarray


class Candidates(NamedTuple):
    found: np.ndarray  # [node, field of Found, test]
    listed: list[Listed]


def search_blocks(
    groups: Groups,
    method: Method,
    blocks: list[Slots],
    fields: np.ndarray,
    store: tuple[HistogramStore, np.ndarray] | None = None,
) -> list[Candidates]:
    """`fields` is Searched, Scales and Limits for each node. `store` comes with the nodes' numbers in it."""
    order = np.argsort(groups.size.clip(max=2**16 - 1).astype(np.uint16), kind="stable")[::-1]
    results, tasks, n_cells = [], [], 0
    for index, own in enumerate(blocks):
        results.append(_no_candidates(method, own, len(order)))
        nodes = order[own.slots[order, 0] != ABSENT] if own.block.is_listed else order
        search = _BlockSearch(groups, method, own, fields, results[-1])
        if store is not None:
            is_stored = store[0].place[store[1][nodes]] != NOT_STORED
            tasks += search.from_store(
                nodes[is_stored], lambda own, *sizes, at=index: store[0].gather(at, store[1][own], *sizes)
            )
            nodes = nodes[~is_stored]
        tasks += search.by_size(nodes)
        n_cells += int(groups.size.sum()) * own.block.width
    list(groups.worker.run(lambda task: task(), tasks, n_cells))
    return results


def rehearsals(
    root: Groups, method: Method, own: Slots, fields: np.ndarray, smallest: float
) -> list[Callable[[], None]]:
    """A small task for each kernel that nodes from `smallest` entries up will need. `root` is one node."""
    limit, capacities = method.platform.sorted_sizes(own.block, own.n_codes, own.n_rows)
    sizes = {min(size, limit) for size in capacities if min(size, limit) >= smallest} | {limit + 1}
    size = np.unique(np.minimum(list(sizes), root.size))[::-1]
    first = np.zeros(len(size), int)
    fields = fields[:, first]
    fields[Searched._fields.index("size")] = size
    own = own._replace(slots=own.slots[first]) if own.block.is_listed else own
    search = _BlockSearch(
        replace(root[first], size=size), method, own, fields, _no_candidates(method, own, len(size))
    )
    return search.by_size(np.arange(len(size)))


def _no_candidates(method: Method, own: Slots, n_nodes: int) -> Candidates:
    found = np.zeros((n_nodes, len(Found._fields), own.block.width if method.uses_ratio else 1))
    found[:, 0] = NO_TEST
    return Candidates(found, [])


class _BlockSearch:
    """Makes the tasks that search one block. Each fills in its own nodes' candidates."""

    def __init__(self, groups: Groups, method: Method, slots: Slots, fields: np.ndarray, out: Candidates):
        self.groups, self.method, self.fields, self.out = groups, method, fields, out
        self.block, self.n_codes, self.n_rows, self.slots = slots
        self.worker, self.platform = groups.worker, method.platform
        self.n_histograms, self.tile = self.platform.histogram_nodes(method.channels, self.block)

    def from_store(self, nodes: np.ndarray, gather: Callable[..., Any]) -> list[Callable[[], None]]:
        def search(own: np.ndarray) -> None:
            self._score(own, gather(own, self.n_histograms, self.tile))

        return [partial(search, own) for own in divide(nodes, np.ones(len(nodes)), self.n_histograms, np.inf)]

    def by_size(self, nodes: np.ndarray) -> list[Callable[[], None]]:
        """`nodes` are in descending order of size."""
        size, platform, block = self.groups.size[nodes], self.platform, self.block
        limit, capacities = platform.sorted_sizes(block, self.n_codes, self.n_rows)
        stop = np.count_nonzero(size > limit)
        most = self.worker.share_of(int(size[:stop].sum()) * block.width, platform.entries_per_call * 32)
        tasks: list[Callable[[], None]] = [
            partial(self._from_histograms, own)
            for own in divide(nodes[:stop], size[:stop] * block.width, self.n_histograms, most)
        ]
        for capacity, smaller in zip(capacities[::-1], [*capacities[-2::-1], 0], strict=False):
            first, stop = stop, max(np.count_nonzero(size > smaller), stop)
            tile = platform.nodes_per_tile(block.width, capacity * self.method.channels.size)
            n_nodes = platform.nodes_per_call
            if block.is_categorical or self.method.uses_ratio:
                cells = min(capacity, block.n_codes) if block.is_categorical else block.width
                n_nodes = min(n_nodes, max(_LISTED_CELLS * platform.copies // cells // tile, 1) * tile)
            cost = size[first:stop] * block.width
            most = self.worker.share_of(int(cost.sum()), platform.entries_per_call * 8)
            tasks += [
                partial(self._from_entries, own, tile, capacity, n_nodes)
                for own in divide(nodes[first:stop], cost, n_nodes, most)
            ]
        return tasks

    def _inputs(self, nodes: np.ndarray, capacity: int) -> tuple[np.ndarray, np.ndarray]:
        packed = padded(self.fields[:, nodes], capacity)
        packed[Searched._fields.index("n_codes")] = self.n_codes
        return packed, self._slots_of(nodes, capacity)

    def _slots_of(self, nodes: np.ndarray, capacity: int) -> np.ndarray:
        if not self.block.is_listed:
            return self.slots
        slots = np.full((capacity, self.block.width), ABSENT, np.int32)
        slots[: len(nodes)] = self.slots[nodes]
        return slots

    def _from_histograms(self, nodes: np.ndarray) -> None:
        own, scales = self.groups[nodes], self.fields[_SCALES][:, nodes]
        (call,) = cut_into_calls(own.start, own.size, scales, 2**31, self.n_histograms)
        slots = self._slots_of(nodes, self.n_histograms)
        self._score(nodes, own.histogram(self.method.channels, self.block, call.packed, slots))

    def _score(self, nodes: np.ndarray, histograms: Any) -> None:
        inputs = self.worker.send(self._inputs(nodes, self.n_histograms))
        self._keep(nodes, search_histograms(self.method, self.block, self.tile, histograms, *inputs))

    def _from_entries(self, nodes: np.ndarray, tile: int, capacity: int, n_nodes: int) -> None:
        table, inputs = (
            (self.groups.words, self.groups.entries),
            self.worker.send(self._inputs(nodes, n_nodes)),
        )
        self._keep(nodes, search_entries(self.method, self.block, tile, capacity, *table, *inputs))

    def _keep(self, nodes: np.ndarray, results: tuple[Any, Listing | None]) -> None:
        found, listing = self.worker.receive(results)
        self.out.found[nodes] = found[: len(nodes)]
        if listing is not None:
            lane, codes, weight = (field[: len(nodes)] for field in listing)
            is_listed = codes > 0
            self.out.listed.append(
                Listed(nodes, lane, is_listed.sum(axis=1), codes[is_listed], weight[is_listed])
            )

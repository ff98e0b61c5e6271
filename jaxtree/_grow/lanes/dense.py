"""A dense table's lanes. A large node's come from its histograms, and a small one's from its entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.interface import Backend, Histograms, Items
from jaxtree._grow.choice import Lanes
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.entries import Groups
from jaxtree._grow.lanes.blocks import SplitKind, kinds_of
from jaxtree._grow.lanes.store import HistogramStore
from jaxtree._grow.level import Level
from jaxtree._grow.scorer import Search
from jaxtree._grow.search import Found
from jaxtree._runtime.namespace import Floats, Ints, lengthened

_LANES_AT_ONCE = 2**18
_LISTED_AT_ONCE = 2**22

Task = Callable[[], Lanes]


class DenseLanes:
    def __init__(self, table: BinnedTable, backend: Backend, search: Search, draws: ColumnDraws) -> None:
        self.backend, self.search, self.draws, self.n_rounds = backend, search, draws, draws.n_rounds
        self.kinds = kinds_of(table, backend, search.channels.size, draws)
        self.store = HistogramStore(backend, search, self.kinds) if draws.is_every_column else None
        listed = sum(
            kind.n_codes * min(len(kind.slots), draws.n_drawn)
            for kind in self.kinds
            if kind.block.is_categorical
        )
        self.nodes_at_once = max(min(_LANES_AT_ONCE // draws.n_drawn, _LISTED_AT_ONCE // max(listed, 1)), 1)

    def batches(
        self, level: Level, nodes: Ints, facts: Annotated[Floats, "field node"], waiting: Ints, round_: int
    ) -> Iterator[list[Lanes]]:
        groups = level.groups.take(nodes)
        # From the largest down, so that nodes of about one size are searched together.
        waiting = waiting[
            (~np.minimum(groups.size[waiting], 2**16 - 1).astype(np.uint16)).argsort(kind="stable")
        ]
        tasks: list[Task] = []
        if self.store is not None and self.store.refill(level, nodes, facts, groups.size):
            waiting = waiting[groups.size[waiting] < self.store.least_size]
            for kind, histograms in zip(self.kinds, self.store.histograms, strict=True):
                tasks += self._from_store(kind, facts, histograms)
        for first in range(0, max(len(waiting), 1), self.nodes_at_once):
            if len(batch := waiting[first : first + self.nodes_at_once]):
                drawn = None if self.draws.is_every_column else self.draws.slots(nodes[batch], round_)
                for kind in self.kinds:
                    tasks += self._by_size(groups, *kind.items(batch, facts, drawn))
            if tasks:
                yield self.backend.map(lambda task: task(), tasks)
            tasks = []

    def _from_store(self, kind: SplitKind, facts: Floats, histograms: Histograms) -> Iterator[Task]:
        assert self.store is not None
        items, node = kind.items(self.store.nodes, facts, None)
        items = items._replace(facts=self.draws.tagged(items.facts, items.slots))
        n_before, step = self.store.n_before * len(kind.every_slot), self._histograms_at_once(items)

        def search(own: slice) -> Lanes:
            found = self.backend.search_histograms(
                self.search, items.take(own), histograms, n_before + own.start
            )
            return _lanes(node[own], items.slots[own], found)

        return (partial(search, slice(first, first + step)) for first in range(0, len(node), step))

    def _by_size(self, groups: Groups, items: Items, node: Ints) -> Iterator[Task]:
        backend, search, groups = self.backend, self.search, groups.take(node)
        items = items._replace(facts=self.draws.tagged(items.facts, items.slots))

        def from_histograms(own: slice) -> Lanes:
            histograms = backend.histograms(search, groups.take(own), items.take(own))
            return _lanes(
                node[own], items.slots[own], backend.search_histograms(search, items.take(own), histograms)
            )

        def from_entries(own: slice) -> Lanes:
            return _lanes(
                node[own], items.slots[own], backend.search_entries(search, groups.take(own), items.take(own))
            )

        is_large = groups.size > backend.largest_small_node(search, items.block)
        n_large = len(node) - int(is_large[::-1].argmax()) if is_large.any() else 0
        step = self._histograms_at_once(items)
        are_few = len(node) <= min(backend.spare_searches * step, groups.size.sum() // items.n_codes)
        if are_few and self.store is not None and self.store.histograms:
            n_large = len(node)
        for first in range(0, n_large, step):
            yield partial(from_histograms, slice(first, min(first + step, n_large)))
        for own in backend.cut_small_nodes(search, items, groups.size[n_large:]):
            yield partial(from_entries, slice(n_large + own.start, n_large + own.stop))

    def _histograms_at_once(self, items: Items) -> int:
        return self.backend.histograms_at_once(self.search, items.block)


def _lanes(node: Ints, slots: Ints, found: Found) -> Lanes:
    n_lanes = found.candidates.shape[1]  # a back end may have padded them
    return Lanes(lengthened(node.repeat(slots.shape[1]), n_lanes), lengthened(slots.ravel(), n_lanes), found)

"""The largest nodes' histograms are kept for a level, since a child's is its parent's less its sibling's."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from jaxtree._grow.backends.interface import Backend, Histograms
from jaxtree._grow.fixed_point import Scales
from jaxtree._grow.lanes.blocks import SplitKind
from jaxtree._grow.level import Level
from jaxtree._grow.scorer import Search
from jaxtree._runtime.namespace import Floats, Ints

_NOT_STORED = -1
_SCALES = slice(len(Scales._fields))  # among the facts


class HistogramStore:
    """First come `n_before` histograms that were only needed to subtract, and then those of `nodes`."""

    def __init__(self, backend: Backend, search: Search, kinds: list[SplitKind]) -> None:
        self.backend, self.search, self.kinds = backend, search, kinds
        self.least_size = max((backend.smallest_stored_node(search, kind.block) for kind in kinds), default=1)
        self.histograms: list[Histograms] = []  # for each kind

    def refill(self, level: Level, nodes: Ints, facts: Annotated[Floats, "field node"], size: Ints) -> bool:
        """Go on to this level, whose open `nodes` have these facts and sizes. False if none is large."""
        parents, self.histograms = self.histograms, []
        if size.max() < self.least_size:
            return False
        large = np.flatnonzero(size >= self.least_size)
        derived = sibling = parent = large[:0]
        if parents:
            derived, sibling, parent = self._derivable(level, nodes, facts, large)
        summed = np.setdiff1d(large, derived, assume_unique=True)

        # A sibling that is not among those, or not on the same scales, is summed only to be subtracted.
        place = np.full(len(level.tree), _NOT_STORED)
        place[nodes[summed]] = np.arange(len(summed))
        is_extra = place[sibling] == _NOT_STORED
        at_hand = np.flatnonzero(~is_extra)
        is_extra[at_hand] = (
            facts[_SCALES, summed[place[sibling[at_hand]]]] != facts[_SCALES, derived[at_hand]]
        ).any(0)
        self.nodes, self.n_before = np.concatenate([summed, derived]), int(is_extra.sum())
        subtracted = np.where(is_extra, is_extra.cumsum() - 1, self.n_before + place[sibling])

        groups = level.groups.take(np.concatenate([sibling[is_extra], nodes[summed]]))
        on_scales_of = np.concatenate([derived[is_extra], summed])
        for index, kind in enumerate(self.kinds):
            n_blocks, (items, _) = len(kind.every_slot), kind.items(on_scales_of, facts, None)
            own = groups.take(np.arange(len(on_scales_of)).repeat(n_blocks))
            histograms = self.backend.histograms(self.search, own, items, n_spare=len(derived) * n_blocks)
            if len(derived):
                rows = np.array([parent, subtracted])[..., None] * n_blocks + np.arange(n_blocks)
                histograms = self.backend.subtract(
                    histograms, len(own.size), parents[index], rows.reshape(2, -1)
                )
            self.histograms.append(histograms)

        place[nodes[self.nodes]] = self.n_before + np.arange(len(self.nodes))
        self._place, self._size, self._scales = place, level.groups.size, facts[_SCALES, self.nodes]
        self._first_place = self.n_before
        return True

    def _derivable(self, level: Level, nodes: Ints, facts: Floats, large: Ints) -> tuple[Ints, Ints, Ints]:
        """The large nodes to subtract for, their siblings in the level, and their parents in the store."""
        size, node = level.groups.size, nodes[large]
        parent = level.parent[node]
        first, stop = level.parent.searchsorted(parent), level.parent.searchsorted(parent, "right")
        sibling, stored = first + stop - 1 - node, self._place[parent]
        is_partition = (stop - first == 2) & (size[node] + size[sibling] == self._size[parent])
        is_larger = (size[node] > size[sibling]) | ((size[node] == size[sibling]) & (node > sibling))
        scales = self._scales.take(stored - self._first_place, axis=1, mode="clip")
        is_derived = (
            is_partition & is_larger & (stored != _NOT_STORED) & (facts[_SCALES, large] == scales).all(0)
        )
        return large[is_derived], sibling[is_derived], stored[is_derived]

"""Which columns each node may test: `max_features` and `reuse_features`."""

from __future__ import annotations

import copy
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scorer import tags_of
from jaxtree._grow.shuffle import column_in_shuffle, descend_paths, mix, place_in_shuffle
from jaxtree._runtime.namespace import Bools, Floats, Ints

ABSENT = -1  # in place of a slot
_DRAWN_AT_ONCE = 2**15  # so that the temporaries stay in the cache


class ColumnDraws:
    """A node draws its columns in rounds, and goes on to the next if none had a test."""

    def __init__(self, table: BinnedTable, rules: GrowthParams, seeds: list[int]) -> None:
        self.feature_column, self.n_columns = table.feature_column, len(table.n_bins)
        self.n_drawn = min(rules.max_features or self.n_columns, self.n_columns)
        self.n_rounds = -(-self.n_columns // self.n_drawn)
        self.is_every_column = self.n_rounds == 1 and rules.reuse_features
        self.slot_of_column = np.full(self.n_columns, ABSENT, np.int32)
        slots = np.flatnonzero(table.feature_column >= 0)
        self.slot_of_column[table.feature_column[slots]] = slots
        self.tags = tags_of(table.feature_column, rules.monotonic_cst) if rules.is_steered else None
        # For each node of the level: a hash of its seed and its path, and the columns that it may not test.
        self.path = mix(np.array(seeds, np.uint64)) if self.n_rounds > 1 or rules.is_steered else None
        self.tested = None if rules.reuse_features else np.empty((len(seeds), 0), np.int32)

    def take(self, nodes: Ints) -> ColumnDraws:
        """For a level of only those nodes."""
        twin = copy.copy(self)
        twin.path, twin.tested = (None if own is None else own[nodes] for own in (self.path, self.tested))
        return twin

    def descend(self, parent: Ints, slot: Ints) -> None:
        """Go on to the next level, given each of its nodes' parent and the slot tested there."""
        if self.path is not None:
            self.path = descend_paths(self.path, parent)
        if self.tested is not None:
            self.tested = np.column_stack([self.tested[parent], self.feature_column[slot]])

    def slots(self, nodes: Ints, round_: int) -> Annotated[Ints, "node drawn"]:
        step = max(_DRAWN_AT_ONCE // self.n_drawn, 1)
        return np.concatenate(
            [self._draw(nodes[at : at + step], round_) for at in range(0, len(nodes), step)]
        )

    def _draw(self, nodes: Ints, round_: int) -> Ints:
        places = np.arange(round_ * self.n_drawn, min((round_ + 1) * self.n_drawn, self.n_columns))[:, None]
        if self.path is None or self.n_rounds == 1:
            columns = places.repeat(len(nodes), axis=1)
        else:
            columns = column_in_shuffle(self.path[nodes], places, self.n_columns)
        slots = self.slot_of_column[columns]
        if self.tested is not None:
            slots[self.were_tested(nodes, columns)] = ABSENT
        return slots.T

    def tagged(self, facts: Annotated[Floats, "field item"], slots: Annotated[Ints, "item lane"]) -> Floats:
        """The items' facts; in a steered search, with a row more for each lane's tag."""
        return facts if self.tags is None else np.vstack([facts, self.tags.take(slots.T, mode="clip")])

    def were_tested(self, nodes: Ints, columns: Ints) -> Bools:
        found = np.zeros(columns.shape, bool)
        for above in () if self.tested is None else self.tested.T:
            found |= columns == above[nodes]
        return found

    def rounds_of(self, nodes: Ints, columns: Ints) -> Ints:
        assert self.path is not None
        return place_in_shuffle(self.path[nodes], columns, self.n_columns) // self.n_drawn

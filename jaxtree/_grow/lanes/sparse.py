"""A sparse table's lanes: the columns in which a node has stored values. Its zeros are what is left."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.choice import Lanes
from jaxtree._grow.criteria.base import Term
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.entries import Groups
from jaxtree._grow.level import Level
from jaxtree._grow.runs import Cells
from jaxtree._grow.scorer import NO_TEST, Candidates, Facts, Search
from jaxtree._grow.search import search_cells
from jaxtree._runtime.arrays import ranges
from jaxtree._runtime.namespace import NUMPY, Floats, Ints

_SUMS_AT_ONCE = 2**20
_TASKS_AT_ONCE = 8


class SparseLanes:
    n_rounds = 1  # a node's columns are all searched at once, and the later rounds' are then struck out

    def __init__(self, table: BinnedTable, backend: Backend, search: Search, draws: ColumnDraws) -> None:
        self.backend, self.search, self.draws, self.stored = backend, search, draws, table.words
        # Numbering the codes through all the columns lets one sort order both.
        self.first_id = table.first_bin + np.arange(len(table.n_bins))
        self.column_of_id = np.arange(len(table.n_bins)).repeat(table.n_bins + 1)

    def batches(
        self, level: Level, nodes: Ints, facts: Annotated[Floats, "field node"], waiting: Ints, round_: int
    ) -> Iterator[list[Lanes]]:
        groups, first = level.groups.take(nodes), self.stored.first
        rows = groups.entries.row[ranges(groups.start, groups.size)]
        n_values = np.add.reduceat(
            first[rows + 1] - first[rows], groups.size.cumsum() - groups.size, dtype=np.int64
        )
        # The second term keeps a node, an id and a value's place within one word.
        load = n_values * (self.search.channels.size / _SUMS_AT_ONCE) + len(self.column_of_id) / 2**34
        tasks = cut_by_load(load)
        for at in range(0, len(tasks), _TASKS_AT_ONCE):
            parts = self.backend.map(
                partial(self._search, nodes, groups, facts), tasks[at : at + _TASKS_AT_ONCE]
            )
            if parts := [part for part in parts if len(part.node)]:
                yield parts

    def _search(self, nodes: Ints, groups: Groups, facts: Floats, own: slice) -> Lanes:
        cells, node, column = self._cells(groups.take(own), Facts(*facts[:, own]))
        node += own.start
        found = search_cells(
            NUMPY, self.search, False, cells, self.draws.tagged(facts.take(node, axis=1), column[:, None])
        )
        gain = Candidates(*found.candidates).gain
        gain[self.draws.were_tested(nodes[node], column)] = NO_TEST
        if self.draws.n_rounds > 1:
            round_ = np.where(gain == NO_TEST, self.draws.n_rounds, self.draws.rounds_of(nodes[node], column))
            gain[round_ > NUMPY.min_at(np.full(len(nodes), self.draws.n_rounds), node, round_)[node]] = (
                NO_TEST
            )
        return Lanes(node, column, found)

    def _cells(self, groups: Groups, facts: Facts) -> tuple[Cells, Ints, Ints]:
        """The cells, and each lane's node and column."""
        channels, stored, n_ids = self.search.channels, self.stored, len(self.column_of_id)
        entries, node = groups.unfold(NUMPY, 0)
        terms = channels.terms(NUMPY, entries, facts.scales.at(NUMPY, node))
        totals = channels.add_up(NUMPY, terms, node, len(groups.size))

        first = stored.first[entries.row]
        count = stored.first[entries.row + 1] - first
        value, n_keys = ranges(first, count), len(groups.size) * n_ids
        keys = (node * n_ids).repeat(count) + self.first_id[stored.column[value]] + stored.code[value]
        keys, cell = NUMPY.number_keys(keys, n_keys)
        terms = [
            Term._make(np.repeat(field, count) if np.ndim(field) else field for field in term)
            for term in terms
        ]
        sums = channels.add_up(NUMPY, terms, cell, len(keys))

        node, ids = np.divmod(keys, n_ids)
        column = self.column_of_id[ids]
        code = ids - self.first_id[column]
        is_first = np.diff(keys - code, prepend=-1) > 0
        lane, first = is_first.cumsum() - 1, np.flatnonzero(is_first)
        node, column = node[first], column[first]
        zeros = totals[:, node] - np.add.reduceat(sums, first, axis=1, dtype=sums.dtype)
        cells, lane_key = Cells(lane, code, sums), keys[first] - code[first]
        return _with_zeros(cells, keys, lane_key, stored.zero_bin[column], zeros), node, column


def _with_zeros(cells: Cells, keys: Ints, lane_key: Ints, zero_bin: Ints, zeros: Ints) -> Cells:
    """Each lane's zeros get a cell, unless they share their bin with stored values."""
    place = keys.searchsorted(lane_key + zero_bin)
    is_shared = keys.take(place, mode="clip") == lane_key + zero_bin
    cells.sums[:, place[is_shared]] += zeros[:, is_shared]
    lane = np.flatnonzero(~is_shared)
    new = lane, zero_bin[lane], zeros[:, lane]
    return Cells._make(np.insert(old, place[lane], own, axis=-1) for old, own in zip(cells, new, strict=True))

"""Find the best tests on a sparse table: only the columns in which a node has stored values are looked at."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from .._binning import BinnedTable
from .._runtime import aligned_empty, round_up
from .._tree import Kind, ranges
from .calls import divide, padded
from .choice import NO_CHOICE
from .finder import Finder
from .kernels.channels import Scales
from .kernels.criteria import NO_TEST, Method
from .kernels.entries import Entries
from .kernels.search import Found
from .kernels.stored import Zeros, search_stored
from .level import Level
from .rules import Rules
from .shuffle import place_in_shuffle
from .splits import Splits, join

_VALUES_PER_BATCH = 2**19


class _Lanes(NamedTuple):
    """A node's stored values of one column, in the order of nodes and then columns."""

    node: np.ndarray
    column: np.ndarray
    start: np.ndarray
    size: np.ndarray
    n_below_zero: np.ndarray


class SparseFinder(Finder):
    def __init__(self, table: BinnedTable, rules: Rules, method: Method, root_weight: np.ndarray):
        super().__init__(table, rules, method, root_weight)
        self.stored = jax.device_get(table.words)
        # Numbering the codes through all the columns lets one sort order both.
        self.first_id = table.first_bin + np.arange(len(table.n_bins))
        self.column_of_id = np.arange(len(table.n_bins), dtype=np.int32).repeat(table.n_bins + 1)
        self.id_bits = len(self.column_of_id).bit_length()
        n_stored = self.stored.first[table.n_rows]
        self.ids = self.first_id[self.stored.column[:n_stored]] + self.stored.code[:n_stored]

    def rehearsals(self, roots: Level) -> list[Callable[[], None]]:
        return []

    def find(self, level: Level, is_open: np.ndarray) -> Splits:
        scales, worker, nodes = level.summary.search_scales(), level.groups.worker, np.flatnonzero(is_open)
        fields, totals = self.fields(level, scales), level.groups.totals(self.method.channels, scales).T
        entries, groups = worker.receive(level.groups.entries), level.groups[nodes]
        rows = entries.row[ranges(groups.start, groups.size)]
        n_values = np.add.reduceat(
            self.stored.first[rows + 1] - self.stored.first[rows], groups.size.cumsum() - groups.size
        )

        def find_in(batch: np.ndarray) -> Splits:
            stored, lanes = self._gather(level, entries, batch)
            return self._best(
                level, scales, lanes, lambda own: self._search_lanes(level, stored, own, fields, totals)
            )

        most_nodes = min(2 ** (63 - self.id_bits - int(groups.size.max()).bit_length()), len(nodes))
        batches = divide(nodes, n_values, most_nodes, _VALUES_PER_BATCH)
        return join(list(worker.run(find_in, batches, int(n_values.sum()))))

    def _gather(self, level: Level, entries: Entries, nodes: np.ndarray) -> tuple[Entries, _Lanes]:
        """The nodes' stored values as entries, in the order of node, column and code."""
        size = level.groups.size[nodes]
        entry = ranges(level.groups.start[nodes], size)
        first = self.stored.first[entries.row[entry]]
        count = self.stored.first[entries.row[entry] + 1] - first
        # One key holds the node, the id and the entry's place in the node: argsort is far slower.
        place_bits = int(size.max()).bit_length()
        of_entry = (np.arange(len(nodes)) << self.id_bits + place_bits).repeat(size) | ranges(0 * size, size)
        keys = of_entry.repeat(count) | self.ids[ranges(first, count)] << place_bits
        keys.sort()
        place, keys = keys & (2**place_bits - 1), keys >> place_bits
        node, ids = nodes[keys >> self.id_bits], keys & (2**self.id_bits - 1)
        entry = level.groups.start[node] + place
        column = self.column_of_id[ids]
        code = (ids - self.first_id[column]).astype(np.int32)
        start = np.flatnonzero(np.diff(keys - code, prepend=-1))
        n_below = np.add.reduceat(code < self.stored.zero_code[column], start, dtype=np.int64)
        lanes = _Lanes(node[start], column[start], start, np.diff(start, append=len(keys)), n_below)

        def lengthened(values: np.ndarray) -> np.ndarray:
            longer = aligned_empty((round_up(len(values) + 1, 2 * _VALUES_PER_BATCH, 8),), values.dtype)
            longer[: len(values)] = values
            return longer

        stored = jax.tree.map(lambda field: field[entry], entries._replace(row=None))._replace(row=code)
        return level.groups.worker.send(jax.tree.map(lengthened, stored)), lanes

    def _best(self, level: Level, scales: Scales, lanes: _Lanes, search: Callable[[_Lanes], Found]) -> Splits:
        if not self.rules.reuse_features:
            lanes = _take(lanes, (level.tested[lanes.node] != lanes.column[:, None]).all(axis=1))
        round_ = np.zeros(len(lanes.node), np.int64)
        if self.plan.n_rounds > 1:
            round_ = (
                place_in_shuffle(level.path[lanes.node], lanes.column, self.plan.n_columns)
                // self.plan.n_drawn
            )
        parts: list[Splits] = []
        while len(lanes.node) or not parts:
            earliest = np.full(len(level.tree), self.plan.n_rounds)
            np.minimum.at(earliest, lanes.node, round_)
            is_due = round_ == earliest[lanes.node]
            due = _take(lanes, is_due)
            found = search(due)
            gain = np.where(found.gain == NO_TEST, NO_TEST, found.gain / scales.deviation[due.node] ** 2)
            parts.append(self._splits(level, due, found._replace(gain=gain)))
            is_left = ~is_due & ~np.isin(lanes.node, due.node[gain >= 0])
            lanes, round_ = _take(lanes, is_left), round_[is_left]
        return join(parts)

    def _search_lanes(
        self, level: Level, stored: Entries, lanes: _Lanes, fields: np.ndarray, totals: np.ndarray
    ) -> Found:
        platform, channels, worker = self.method.platform, self.method.channels, level.groups.worker
        has_zeros = lanes.size < level.groups.size[lanes.node]
        size, n_lanes = lanes.size + has_zeros, platform.nodes_per_call
        zero_position = np.where(has_zeros, lanes.n_below_zero, 2**30)
        order = np.argsort(size.clip(max=2**16 - 1).astype(np.uint16), kind="stable")
        found, capacity, smaller = np.empty((len(Found._fields), len(order))), 256, 0
        while smaller < size.max(initial=0):
            alike = order[(size[order] > smaller) & (size[order] <= capacity)]
            tile = platform.nodes_per_tile(1, capacity * channels.size)
            for own in (alike[first : first + n_lanes] for first in range(0, len(alike), n_lanes)):
                packed, filled = padded(fields[:, lanes.node[own]], n_lanes), np.resize(own, n_lanes)
                packed[:2, : len(own)] = lanes.start[own], size[own]
                zeros = Zeros(
                    zero_position[filled].astype(np.int32),
                    self.stored.zero_code[lanes.column[filled]],
                    totals[lanes.node[filled]].astype(channels.dtype),
                )
                results = search_stored(self.method, tile, capacity, stored, *worker.send((packed, zeros)))
                found[:, own] = worker.receive(results)[: len(own), :, 0].T
            capacity, smaller = capacity * 16, capacity
        return Found(*found)

    def _splits(self, level: Level, lanes: _Lanes, found: Found) -> Splits:
        """Nodes with about as many lanes are laid side by side, as `_choose` takes them."""
        first = np.flatnonzero(np.diff(lanes.node, prepend=-1))
        count, best = np.diff(first, append=len(lanes.node)), np.empty(len(first), np.int64)
        bits = np.frexp(count)[1]
        for alike in (np.flatnonzero(bits == own) for own in np.unique(bits)):
            place = np.arange(count[alike].max())
            is_lane = place < count[alike, None]
            lane = first[alike, None] + place * is_lane
            side_by_side = Found(*(field[lane] for field in found))
            side_by_side.gain[~is_lane] = NO_TEST
            choice = self._choose(level, lanes.node[first[alike]], side_by_side, lanes.column[lane])
            best[alike] = np.where(choice == NO_CHOICE, NO_CHOICE, first[alike] + choice)
        best = best[best != NO_CHOICE]
        lists = (np.zeros_like(best), best[:0], best[:0], np.empty(0))
        kind = np.full(len(best), Kind.NUMERIC)
        return Splits.of(lanes.node[best], kind, lanes.column[best], _take(found, best), *lists)


def _take(fields: Any, index: np.ndarray) -> Any:
    return type(fields)(*(field[index] for field in fields))

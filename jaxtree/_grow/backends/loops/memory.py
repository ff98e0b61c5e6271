"""Where the `loops` back end keeps a level's entries, and how it moves them to their children.

Fetching a row by its index costs a cache miss, twice a level. So entries take their codes along, and every
pass reads memory in order, unless the table is in the cache anyway, or two more copies would be too much.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._grow.backends.arrays import check_level_size
from jaxtree._grow.backends.loops.reader import Codes
from jaxtree._grow.backends.loops.tools import VECTOR
from jaxtree._grow.entries import Entries
from jaxtree._runtime.arrays import aligned_empty, round_up
from jaxtree._runtime.namespace import Floats, Ints
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import sample_budget

_CACHED_BYTES, _MOST_CARRIED_BYTES, _WIDEST_CARRIED_ROW = 2**20, 2**27, 64
_ROWS_PER_TASK, _LEAST_CAPACITY = 2**17, 2**17 + 2**10


class Held(NamedTuple):
    entries: Entries
    codes: np.ndarray | None  # [entry, slot], if they are carried


class Move(NamedTuple):
    """Some entries of the old level, and their places in the new one."""

    origin: int
    source: Ints  # counted from the origin
    destination: int
    fraction: Floats | None  # in place of the old ones, also from the origin


class Memory:
    """It holds the latest level, and the one before, whose pages the next uses again."""

    def __init__(self, table: np.ndarray, runtime: Runtime, n_entries: int, divides: bool) -> None:
        self.table, self.runtime = table, runtime
        # A kernel is compiled for the length of its entries. Pages that are never touched cost nothing.
        self._expected = 2 * sample_budget(n_entries) if divides else n_entries
        self._row_bytes = round_up(table[0].nbytes)  # NumPy moves such items fastest
        self._carries = (
            _CACHED_BYTES < n_entries * self._row_bytes <= _MOST_CARRIED_BYTES
            and self._row_bytes <= _WIDEST_CARRIED_ROW
            and not divides
        )
        self._levels: list[Held] = []
        self.is_small = self._expected + VECTOR <= _LEAST_CAPACITY

    @property
    def codes(self) -> Codes:
        entries, carried = self._levels[-1]
        return Codes(self.table, entries.row) if carried is None else Codes(carried, None)

    def hold(self, entries: Entries) -> Entries:
        """Make them the latest level."""
        held = self.begin_level(entries, n_entries := len(entries.row))

        def copy(first: int) -> None:
            own = slice(first, min(first + _ROWS_PER_TASK, n_entries))
            for old, new in zip(entries.arrays(), held.entries.arrays(), strict=True):
                new[own] = old[own]
            if held.codes is not None:
                rows = _as_items(self.table).take(entries.row[own])
                _as_items(held.codes[own, : self.table.shape[1]])[:] = rows

        self.runtime.map(copy, range(0, n_entries, _ROWS_PER_TASK))
        return held.entries

    def begin_level(self, like: Entries, n_entries: int) -> Held:
        check_level_size(n_entries)
        self._expected = max(self._expected, n_entries)
        capacity, spare = round_up(self._expected + VECTOR, _LEAST_CAPACITY, 8), self._levels[:-1]
        if not spare or len(spare[0].entries.row) != capacity:
            shape = capacity, self._row_bytes // self.table.itemsize
            codes = aligned_empty(shape, self.table.dtype) if self._carries else None
            spare = [Held(like.map(lambda field: aligned_empty((capacity,), field.dtype)), codes)]
        self._levels = self._levels[-1:] + spare
        return spare[0]

    def move(self, moves: Sequence[Move]) -> None:
        """From the level before into the latest."""
        old, new = self._levels
        pairs = list(zip(old.entries.arrays(), new.entries.arrays(), strict=True))
        if old.codes is not None and new.codes is not None:
            pairs.append((_as_items(old.codes), _as_items(new.codes)))
        for field, moved in pairs:
            for origin, source, destination, fraction in moves:
                own = fraction if moved is new.entries.fraction and fraction is not None else field[origin:]
                own.take(source, out=moved[destination : destination + len(source)], mode="clip")


def _as_items(rows: np.ndarray) -> np.ndarray:
    return rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]

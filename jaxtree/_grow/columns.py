"""Which columns each node may test, as blocks of the table's slots."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._binning import BinnedTable
from .._runtime import round_up
from .kernels.codes import Block
from .shuffle import column_in_shuffle

ABSENT = -1  # in a list of slots
_WIDEST = 64
_MOST_SUMS = 2**26  # of one column's histogram
_MOST_CELLS = 2**22  # of a block's histogram
_DRAWN_AT_ONCE = 2**15


class Slots(NamedTuple):
    block: Block
    n_codes: int  # in use
    n_rows: int
    slots: np.ndarray  # the first slot, or if the block is listed [node, width] in ascending order


class ColumnPlan:
    def __init__(self, table: BinnedTable, n_channels: int, max_features: int | None):
        self.table, self.n_columns = table, len(table.n_bins)
        self.n_drawn = min(max_features or self.n_columns, self.n_columns)
        column, n_numeric = table.column_of_slot, table.n_numeric_slots
        self.slot_of_column = np.full(self.n_columns, ABSENT, np.int32)
        self.slot_of_column[column[column >= 0]] = np.flatnonzero(column >= 0)
        self.kinds = []
        for is_categorical, slots in enumerate([range(n_numeric), range(n_numeric, len(column))]):
            if slots:
                n_codes = int(table.n_bins[column[slots][column[slots] >= 0]].max(initial=1)) + 1
                capacity = round_up(n_codes, 32, 8) if n_codes <= 256 else round_up(n_codes, 2**13, 2)
                if table.n_rows < 256:  # one shape serves all small tables
                    capacity = max(capacity, 256)
                if capacity * n_channels > _MOST_SUMS:
                    raise ValueError(
                        f"A column has {n_codes - 1:,} bins or categories, too many for {n_channels:,} sums "
                        f"in each: the limit is {_MOST_SUMS:,} in all. Lower max_bins or max_categories."
                    )
                widest = min(_WIDEST, max(_MOST_CELLS // (capacity * n_channels) // 4 * 4, 4))
                self.kinds.append((bool(is_categorical), slots, n_codes, capacity, widest))

    @property
    def shapes(self) -> tuple[object, ...]:
        """What the blocks' shapes follow from."""
        return self.n_drawn, *((len(slots), capacity) for _, slots, _, capacity, _ in self.kinds)

    @property
    def n_rounds(self) -> int:
        """A node for which one round's columns have no test goes on to the next."""
        return -(-self.n_columns // self.n_drawn)

    @property
    def n_category_codes(self) -> int:
        """The capacity of the categorical blocks; 0 if there are none."""
        return self.kinds[-1][3] if self.kinds[-1][0] else 0

    def stretches(self) -> Iterator[Slots]:
        """All the slots, for every node. The last stretch may overlap the one before it."""
        for is_categorical, slots, n_codes, capacity, widest in self.kinds:
            width = _even_width(len(slots), widest, 4)
            block = Block(width, capacity, self.table.code_type, is_categorical, is_listed=False)
            for first in range(slots.start, slots.stop, width):
                yield Slots(
                    block, n_codes, self.table.n_rows, np.asarray(min(first, slots.stop - width), np.int32)
                )

    def lists(self, path: np.ndarray, tested: np.ndarray, round_: int) -> Iterator[Slots]:
        """The slots that each node draws in this round, less the columns `tested` [node, depth] above it."""
        drawn = np.empty((len(path), min(self.n_drawn, self.n_columns - round_ * self.n_drawn)), np.int32)
        step = max(_DRAWN_AT_ONCE // self.n_drawn, 1)
        for first in range(0, len(path), step):
            drawn[first : first + step] = self._draw(
                path[first : first + step], tested[first : first + step], round_
            )
        for is_categorical, slots, n_codes, capacity, widest in self.kinds:
            own = drawn.view(np.uint32)
            if len(self.kinds) > 1:
                own = np.where((drawn >= slots.start) & (drawn < slots.stop), drawn, ABSENT).view(np.uint32)
            own = np.sort(own, axis=1).view(np.int32)  # ABSENT goes last
            n_slots = min(self.n_drawn, len(slots))
            width = _even_width(n_slots, widest, 1)
            block = Block(width, capacity, self.table.code_type, is_categorical, is_listed=True)
            for first in range(0, min(n_slots, own.shape[1]), width):
                listed, part = np.full((len(path), width), ABSENT, np.int32), own[:, first : first + width]
                listed[:, : part.shape[1]] = part
                yield Slots(block, n_codes, self.table.n_rows, listed)

    def _draw(self, path: np.ndarray, tested: np.ndarray, round_: int) -> np.ndarray:
        places = np.arange(round_ * self.n_drawn, min((round_ + 1) * self.n_drawn, self.n_columns))[:, None]
        if self.n_rounds > 1:
            drawn = column_in_shuffle(path, places, self.n_columns)
        else:
            drawn = places.repeat(len(path), axis=1)
        slots = self.slot_of_column[drawn]
        for column in tested.T:
            slots[drawn == column] = ABSENT
        return slots.T


def _even_width(n_slots: int, widest: int, multiple: int) -> int:
    n_blocks = -(-n_slots // widest)
    return -(-n_slots // (n_blocks * multiple)) * multiple

"""Reading single codes from a binned table."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable, SparseBins
from jaxtree._runtime.namespace import Ints, Namespace


class PackedCodes(NamedTuple):
    words: Annotated[Ints, "row word"]
    like: Annotated[Ints, "1"]  # carries the codes' type into kernels

    @classmethod
    def of(cls, words: Ints, bin_dtype: np.dtype) -> PackedCodes:
        return cls(words, np.zeros(1, bin_dtype))

    def at(self, xp: Namespace, row: Ints, slot: Ints) -> Ints:
        """A negative slot stands for `~slot`."""
        return xp.unpack(self.words, self.like.dtype, row, xp.maximum(slot, ~slot))


class SparseCodes(NamedTuple):
    stored: SparseBins

    @classmethod
    def of(cls, table: BinnedTable) -> SparseCodes:
        return cls(table.words)

    def at(self, xp: Namespace, row: Ints, slot: Ints) -> Ints:
        """A search by halves in each row's columns."""
        first, column, code, zero_bin = map(np.asarray, self.stored)
        place, stop = first[row], first[row + 1]
        for bit in reversed(range(int((stop - place).max(initial=0)).bit_length())):
            further = place + (1 << bit)
            place = np.where((further <= stop) & (xp.pick(column, further - 1) < slot), further, place)
        return np.where(
            (place < stop) & (xp.pick(column, place) == slot), xp.pick(code, place), zero_bin[slot]
        )


Codes = PackedCodes | SparseCodes

"""A table's codes, read as values that every test grown on them sends the way of the real ones."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from jaxtree._data.binning.bins import PADDING, TableBins
from jaxtree._runtime.arrays import Array


class CodedCells:
    """A code stands for its bin's upper end, since a test cuts only between bins.

    But where each bin is one value, thresholds lie in the gaps, and so may a value in a row of weight 0,
    which shaped no bin. These *exceptions* are kept as they are.
    """

    def __init__(self, codes: np.ndarray, feature_column: np.ndarray, bins: TableBins) -> None:
        slots = np.flatnonzero(feature_column != PADDING)
        self._codes, self._bins, self._n_columns = codes, bins, len(bins.n_bins)
        self._slot_of = np.zeros(self._n_columns, np.intp)  # a column without one is never tested
        self._slot_of[feature_column[slots]] = slots
        self._exact = np.sort(feature_column[slots][bins.is_exact[feature_column[slots]]])
        self._noted = [(np.empty(0, np.intp), bins.upper[:0])]

    def note_exceptions(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Among these rows of weight 0. The rows must come in order."""
        own = values[:, self._exact]
        row, index = np.nonzero((self._decode(rows[:, None], self._exact) != own) & (own == own))
        self._noted.append((rows[row] * self._n_columns + self._exact[index], own[row, index]))

    def read(self, rows: Array, columns: Array) -> Array:
        values, (cells, exceptions) = self._decode(rows, columns), self._exceptions
        if len(cells):
            wanted = rows * np.intp(self._n_columns) + columns
            place = cells[:-1].searchsorted(wanted)
            values = np.where(cells[place] == wanted, exceptions[place], values)
        return values[()]

    def _decode(self, rows: Array, columns: Array) -> np.ndarray:
        codes = self._codes.take(rows * np.intp(self._codes.shape[1]) + self._slot_of[columns])
        return np.where(
            codes, self._bins.upper.take(self._bins.first[columns] + codes - 1, mode="clip"), np.nan
        )

    @cached_property
    def _exceptions(self) -> tuple[np.ndarray, np.ndarray]:
        """Their places among the table's cells, in order, and their values."""
        cells, values = map(np.concatenate, zip(*self._noted, strict=True))
        return cells, values

"""Bin a matrix that is never in memory at once: one pass for the quantile sketch, and one to encode it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from jaxtree._data.binning.bins import MAX_UNSAMPLED, PADDING, BinningParams, TableBins, ValueCounts
from jaxtree._data.binning.encode import empty_indices, index_writer
from jaxtree._data.binning.sketch import bins_from_sample, sample_rows, unsampled_among
from jaxtree._data.matrix import Reader
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.namespace import Namespace
from jaxtree._runtime.runtime import Runtime


@dataclass(eq=False)
class StreamedMatrix:
    """A matrix that is read in blocks of rows. Once binned, it can be sent down the trees grown on it."""

    blocks: Callable[
        [], Iterator[tuple[slice, np.ndarray]]
    ]  # makes a pass, and yields rows with their values
    shape: tuple[int, int]
    dtype: np.dtype
    decoder: BinDecoder | None = None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def reader(self, xp: Namespace, rows: Array) -> Reader:
        assert self.decoder is not None
        return partial(self.decoder.read, rows)

    def __getitem__(self, rows: object) -> np.ndarray:
        # scikit-learn's splitters want a table to have this method, though they only count its rows.
        raise TypeError("fit_batches does not keep the table's values, so a splitter cannot read them.")


def find_streamed_bins(
    matrix: StreamedMatrix, weights: np.ndarray | None, params: BinningParams, runtime: Runtime
) -> tuple[TableBins, np.ndarray]:
    """Return the bins, and a mask of the columns that vary, from one pass over the matrix."""
    (n_rows, n_columns), max_bins = matrix.shape, params.max_bins
    sample = sample_rows(n_rows, weights, max_bins)
    drawn = np.arange(n_rows) if sample.rows is None else sample.rows
    sampled = np.empty((n_columns, len(drawn)), matrix.dtype)
    # A column's lowest distinct values are kept for as long as its sample may turn out to have few.
    numeric = [] if sample.is_complete else np.flatnonzero(params.n_categories == 0).tolist()
    lowest = dict.fromkeys(numeric, np.empty(0, matrix.dtype))
    has_missing = np.zeros(n_columns, bool)

    def add_values(block: np.ndarray, present: slice | np.ndarray, n_drawn: int, column: int) -> None:
        found = ValueCounts.from_values(block[:, column][present])
        lowest[column] = np.union1d(lowest[column], found.values)[: MAX_UNSAMPLED + max_bins]
        has_missing[column] |= found.has_missing
        if (
            len(lowest[column]) > max_bins
            and len(ValueCounts.from_values(sampled[column, :n_drawn]).values) > max_bins
        ):
            del lowest[column]

    def find_unsampled(column: int, seen: np.ndarray) -> ValueCounts:
        return unsampled_among(lowest[column], seen, bool(has_missing[column]))

    for rows, block in matrix.blocks():
        first, end = drawn.searchsorted([rows.start, rows.stop])
        sampled[:, first:end] = block[drawn[first:end] - rows.start].T
        present = slice(None) if weights is None else weights[rows] > 0
        runtime.map(partial(add_values, block, present, end), list(lowest))
    return bins_from_sample(sampled, sample, find_unsampled, params, runtime)


def encode_streamed(
    matrix: StreamedMatrix, columns: np.ndarray, bins: TableBins, weights: np.ndarray | None, runtime: Runtime
) -> tuple[np.ndarray, bool]:
    """Return the bin indices [row capacity, feature], which the matrix keeps, and whether any is missing."""
    n_rows, has_missing = matrix.shape[0], False
    indices = empty_indices(n_rows, columns, bins, runtime)
    write = index_writer(n_rows, matrix.dtype, columns, bins, runtime)
    decoder = BinDecoder(indices, columns, bins)
    for rows, block in matrix.blocks():
        has_missing |= write(block, indices[rows])
        if weights is not None:
            weightless = np.flatnonzero(weights[rows] == 0)
            decoder.note_exceptions(rows.start + weightless, block[weightless])
    matrix.decoder = decoder
    return indices, has_missing


class BinDecoder:
    """Reads bin indices back as values that every split sends the same way as the real ones.

    An index stands for its bin's upper end, since thresholds lie only between bins. But where each bin is one
    value, thresholds lie in the gaps, and so may a value in a row of weight 0, which has no bin. These
    exceptions are kept as they are.
    """

    def __init__(self, indices: np.ndarray, feature_column: np.ndarray, bins: TableBins) -> None:
        features = np.flatnonzero(feature_column != PADDING)
        self._indices, self._bins, self._n_columns = indices, bins, len(bins.n_bins)
        self._feature_of = np.zeros(self._n_columns, np.intp)  # a column without one is never split
        self._feature_of[feature_column[features]] = features
        self._exact = np.sort(feature_column[features][bins.is_exact[feature_column[features]]])
        self._noted = [(np.empty(0, np.intp), bins.upper[:0])]

    def note_exceptions(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Keep the exceptions among these rows of weight 0. The rows must come in order."""
        exact = values[:, self._exact]
        row, index = np.nonzero((self._decode(rows[:, None], self._exact) != exact) & (exact == exact))
        self._noted.append((rows[row] * self._n_columns + self._exact[index], exact[row, index]))

    def read(self, rows: Array, columns: Array) -> Array:
        """Return the value in each row's given column."""
        values, (positions, exceptions) = self._decode(rows, columns), self._exceptions
        if len(positions):
            wanted = rows * np.intp(self._n_columns) + columns
            found = positions[:-1].searchsorted(wanted)
            values = np.where(positions[found] == wanted, exceptions[found], values)
        return values[()]

    def _decode(self, rows: Array, columns: Array) -> np.ndarray:
        if not len(self._bins.upper):  # every column is blank
            return np.full(np.broadcast(rows, columns).shape, np.nan, self._bins.upper.dtype)
        indices = self._indices.take(rows * np.intp(self._indices.shape[1]) + self._feature_of[columns])
        return np.where(
            indices, self._bins.upper.take(self._bins.first[columns] + indices - 1, mode="clip"), np.nan
        )

    @cached_property
    def _exceptions(self) -> tuple[np.ndarray, np.ndarray]:
        """The exceptions' positions in the flattened table, in order, and their values."""
        positions, values = map(np.concatenate, zip(*self._noted, strict=True))
        return positions, values

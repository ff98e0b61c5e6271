"""Bin a matrix that is never in memory at once: one pass to survey it, and one to encode it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from jaxtree._data.binning.bins import TableBins, count_values
from jaxtree._data.binning.coded import CodedCells
from jaxtree._data.binning.encode import code_writer, placed, room_for_codes
from jaxtree._data.binning.shards import Shard, encode_shards
from jaxtree._data.binning.survey import MOST_STRAYS, Strays, bins_of_sample, is_whole, sample_rows
from jaxtree._data.matrix import Reader
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.namespace import Namespace
from jaxtree._runtime.runtime import Runtime


@dataclass(eq=False)
class StreamedMatrix:
    """Once it has been binned, its rows can be sent down the trees that grew on it."""

    blocks: Callable[[], Iterator[tuple[slice, np.ndarray]]]  # a pass: some rows at a time, and their values
    shape: tuple[int, int]
    dtype: np.dtype
    cells: CodedCells | None = None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def reader(self, xp: Namespace, rows: Array) -> Reader:
        assert self.cells is not None
        return partial(self.cells.read, rows)

    def __getitem__(self, rows: object) -> np.ndarray:
        # scikit-learn's splitters want a table to have this method, though they only count its rows.
        raise TypeError("fit_batches does not keep the table's values, so a splitter cannot read them.")


def survey_stream(
    matrix: StreamedMatrix,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    """As `survey`, whose sample and strays it finds in one pass."""
    drawn = sample_rows(matrix.shape[0], weights, max_bins)
    needs_strays = not is_whole(drawn, max_bins)
    drawn = np.arange(matrix.shape[0]) if drawn is None else drawn
    sample = np.empty((matrix.shape[1], len(drawn)), matrix.dtype)
    # A column's values are listed for as long as its sample may turn out to have few.
    numeric = np.flatnonzero(n_categories == 0).tolist()
    listed = {column: _Listing(matrix.dtype) for column in numeric if needs_strays}

    def list_values(block: np.ndarray, present: slice | np.ndarray, n_drawn: int, column: int) -> None:
        listing = listed[column]
        listing.add(block[:, column][present], MOST_STRAYS + max_bins)
        if len(listing.values) > max_bins and len(count_values(sample[column, :n_drawn])[0]) > max_bins:
            del listed[column]

    for rows, block in matrix.blocks():
        first, end = drawn.searchsorted([rows.start, rows.stop])
        sample[:, first:end] = block[drawn[first:end] - rows.start].T
        present = slice(None) if weights is None else weights[rows] > 0
        runtime.map(partial(list_values, block, present, end), list(listed))

    strays_of = (lambda column, known: listed[column].strays(known)) if needs_strays else None
    return bins_of_sample(sample, strays_of, n_categories, is_float32, max_bins, on_values, runtime)


class _Listing:
    """The lowest distinct values of a column so far."""

    def __init__(self, dtype: np.dtype) -> None:
        self.values, self.has_missing = np.empty(0, dtype), False

    def add(self, cells: np.ndarray, most: int) -> None:
        values, counts = count_values(cells)
        self.values = np.union1d(self.values, values)[:most]
        self.has_missing |= counts.sum() < len(cells)

    def strays(self, known: np.ndarray) -> Strays:
        return np.setdiff1d(self.values, known, assume_unique=True), self.has_missing


def encode_stream(
    matrix: StreamedMatrix, columns: np.ndarray, bins: TableBins, weights: np.ndarray | None, runtime: Runtime
) -> tuple[Array, bool, tuple[Shard, ...]]:
    """As `encode`, with the shards if there are several devices. The matrix keeps the codes as its cells."""
    n_rows, has_missing = matrix.shape[0], False
    codes = room_for_codes(n_rows, columns, bins, runtime)
    write = code_writer(n_rows, matrix.dtype, columns, bins, runtime)
    cells = CodedCells(codes, columns, bins)
    for rows, block in matrix.blocks():
        has_missing |= write(block, codes[rows])
        if weights is not None:
            weightless = np.flatnonzero(weights[rows] == 0)
            cells.note_exceptions(rows.start + weightless, block[weightless])
    matrix.cells = cells
    if not runtime.is_spread:
        return placed(codes.view(np.uint32), runtime), has_missing, ()

    def copy_shard(rows: slice, own: Runtime) -> tuple[Array, bool]:
        shard = room_for_codes(rows.stop - rows.start, columns, bins, own)
        shard[: rows.stop - rows.start] = codes[rows]
        return placed(shard.view(np.uint32), own), has_missing

    shards = encode_shards(n_rows, copy_shard, runtime)[0]
    return shards[0].words, has_missing, shards

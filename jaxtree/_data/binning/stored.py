"""Bin a sparse matrix, in time and memory that follow its stored values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._data.binning.bins import Bins, TableBins, count_values
from jaxtree._data.binning.encode import write_codes
from jaxtree._data.binning.survey import bins_with_strays, sample_rows
from jaxtree._runtime.arrays import Array, aligned_empty, round_up
from jaxtree._runtime.runtime import Runtime


class SparseBins(NamedTuple):
    """The codes of the values that are not zero, row by row as in CSR. The arrays are int32, and padded."""

    first: Array  # for each row, and one more
    column: Array
    code: Array
    zero_bin: Array  # for each column


def bin_stored(
    matrix: sparse.csr_array,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, SparseBins]:
    """The bins are those that the dense matrix would get."""
    n_rows, n_columns = matrix.shape
    first, column, values = _without_zeros(matrix, weights)
    n_present = n_rows if weights is None else np.count_nonzero(weights)
    with_zero = np.flatnonzero(np.bincount(column, minlength=n_columns) < n_present)

    # A column that has zeros gets one more value, which stands for all of them.
    values = np.append(values, np.zeros(len(with_zero), values.dtype))
    bins, place = _exact_bins(np.concatenate([column, with_zero]), values, n_columns, runtime)
    code_of_place = np.arange(1, len(bins.upper) + 1) - bins.first.repeat(bins.n_bins)

    if len(crowded := np.flatnonzero(bins.n_bins > max_bins)):
        rows = sample_rows(n_rows, weights, max_bins)
        sample = sparse.csc_array((matrix if rows is None else matrix[rows])[:, crowded])
        coarse = {}
        for index, start, stop in zip(crowded.tolist(), sample.indptr, sample.indptr[1:], strict=False):
            distinct = bins.upper_of(index)
            seen, counts = _count_with_zeros(sample.data[start:stop], sample.shape[0])
            strays = np.setdiff1d(distinct, seen, assume_unique=True) if len(seen) <= max_bins else seen[:0]
            coarse[index] = own = bins_with_strays(
                seen, counts, strays, max_bins, is_float32[index], on_values
            )
            code_of_place[bins.first[index] :][: len(distinct)] = own.upper[:-1].searchsorted(distinct) + 1
        bins = TableBins.join(_with_replaced(bins, coarse), values.dtype)

    codes, zero_bin = np.append(0, code_of_place).astype(np.int32).take(place), np.ones(n_columns, np.int32)
    code, zero_bin[with_zero] = np.split(codes, [len(column)])
    return bins, SparseBins(*map(_padded, (first, column, code, zero_bin)))


def _without_zeros(matrix: sparse.csr_array, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """CSR's three arrays, without the stored zeros and the values of weightless rows."""
    is_dropped = np.abs(matrix.data) < np.finfo(matrix.dtype).tiny
    if weights is not None:
        is_dropped |= (weights == 0).repeat(np.diff(matrix.indptr))
    if not is_dropped.any():
        return matrix.indptr, matrix.indices, matrix.data
    kept = np.flatnonzero(~is_dropped)
    return kept.searchsorted(matrix.indptr), matrix.indices.take(kept), matrix.data.take(kept)


def _exact_bins(
    column: np.ndarray, values: np.ndarray, n_columns: int, runtime: Runtime
) -> tuple[TableBins, np.ndarray]:
    """A bin for each column's each value, and each value's place among all the bins from 1; 0 if missing."""
    levels, level = count_values(values)[0], np.empty((len(values), 1), np.uint32)
    as_one_column = TableBins.join([Bins(levels, True)], values.dtype)
    write_codes(values[:, None], np.zeros(1, int), as_one_column, level, replace(runtime, backend="numpy"))

    stride = len(levels) + 1
    keys = np.empty(len(values) + 1, np.int64)  # with a missing value at the end, so that there is one
    np.multiply(column, stride, out=keys[:-1], dtype=np.int64)
    keys[:-1] += level[:, 0]
    keys[:-1] *= level[:, 0] > 0
    keys[-1] = 0
    keys, place = _distinct(keys, n_columns * stride)
    bounds = keys[1:].searchsorted(np.arange(n_columns + 1) * stride)
    upper = levels[keys[1:] % stride - 1]
    return TableBins(upper, bounds[:-1], np.diff(bounds), np.ones(n_columns, bool)), place[:-1]


def _distinct(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and each key's place among them. Few possible keys need no sort."""
    if limit > 2 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_seen = np.zeros(limit, bool)
    is_seen[keys] = True
    return np.flatnonzero(is_seen), (is_seen.cumsum() - 1).take(keys)


def _with_replaced(exact: TableBins, coarse: dict[int, Bins]) -> Iterator[Bins]:
    return (coarse.get(column) or Bins(exact.upper_of(column), True) for column in range(len(exact.n_bins)))


def _count_with_zeros(stored: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if len(stored) == n_rows:
        return count_values(stored)
    values, counts = count_values(np.append(stored, stored.dtype.type(0)))
    counts[values == 0] += n_rows - len(stored) - 1
    return values, counts


def _padded(field: np.ndarray) -> np.ndarray:
    padded = aligned_empty((round_up(len(field) + 1, 2**14),), np.int32)
    padded[: len(field)], padded[len(field) :] = field, 1
    return padded

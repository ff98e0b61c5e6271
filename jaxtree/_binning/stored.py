"""Bin a sparse matrix, in time and memory that follow its stored values."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._runtime import round_up
from .bins import Bins, TableBins, count_values, without_subnormals
from .survey import bins_with_strays, sample_rows


class StoredCodes(NamedTuple):
    """The codes of the values that are not zero, row by row as in CSR. The arrays are padded."""

    first: Any  # for each row, and one more
    column: Any
    code: Any
    zero_code: Any  # for each column


def bin_stored(
    matrix: Any, is_float32: np.ndarray, weights: np.ndarray | None, max_bins: int, on_values: bool
) -> tuple[TableBins, StoredCodes]:
    """The bins are those that the dense matrix would get."""
    n_rows, n_columns = matrix.shape
    row, values = (
        np.arange(n_rows, dtype=np.int32).repeat(np.diff(matrix.indptr)),
        without_subnormals(matrix.data),
    )
    is_kept = (values != 0) & (True if weights is None else weights[row] > 0)
    row, column, values = row[is_kept], matrix.indices[is_kept], values[is_kept]
    n_present = n_rows if weights is None else np.count_nonzero(weights)
    with_zero = np.flatnonzero(np.bincount(column, minlength=n_columns) < n_present)

    # Every column's distinct values in order, end to end, and each stored value's place among them.
    is_known = ~np.isnan(values)
    levels, level = np.unique(np.append(values[is_known], values.dtype.type(0)), return_inverse=True)
    keys = np.append(
        column[is_known] * np.int64(len(levels)) + level[:-1], with_zero * len(levels) + level[-1]
    )
    keys, place = np.unique(keys, return_inverse=True)
    distinct, starts = levels[keys % len(levels)], keys.searchsorted(np.arange(n_columns + 1) * len(levels))
    code_of_place = np.arange(1, len(keys) + 1) - starts[:-1].repeat(np.diff(starts))
    bins = [Bins(own, True) for own in np.split(distinct.astype(np.float64), starts[1:-1])]

    if len(crowded := np.flatnonzero(np.diff(starts) > max_bins)):
        rows = sample_rows(n_rows, weights, max_bins)
        sample = sparse.csc_array((matrix if rows is None else matrix[rows])[:, crowded])
        for index, first, stop in zip(crowded, sample.indptr, sample.indptr[1:], strict=False):
            own = slice(starts[index], starts[index + 1])
            seen, counts = _count_with_zeros(sample.data[first:stop], sample.shape[0])
            strays = (
                np.setdiff1d(distinct[own], seen, assume_unique=True) if len(seen) <= max_bins else seen[:0]
            )
            bins[index] = bins_with_strays(seen, counts, strays, max_bins, is_float32[index], on_values)
            code_of_place[own] = bins[index].upper[:-1].searchsorted(distinct[own]) + 1

    code, zero_code = np.zeros(len(values), np.int32), np.ones(n_columns, np.int32)
    code[is_known], zero_code[with_zero] = np.split(code_of_place[place], [np.count_nonzero(is_known)])
    first = np.append(0, np.bincount(row, minlength=n_rows).cumsum())
    return TableBins(bins), StoredCodes(*(_padded(field) for field in (first, column, code, zero_code)))


def _count_with_zeros(stored: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    if len(stored) == n_rows:
        return count_values(stored)
    values, counts = count_values(np.append(stored, stored.dtype.type(0)))
    counts[values == 0] += n_rows - len(stored) - 1
    return values, counts


def _padded(field: np.ndarray) -> np.ndarray:
    padded = np.ones(round_up(len(field) + 1, 2**14), np.int32)
    padded[: len(field)] = field
    return padded

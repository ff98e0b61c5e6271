"""Bin a sparse matrix, in time and memory that follow its stored values."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._data.binning.bins import BinningParams, Bins, TableBins, ValueCounts
from jaxtree._data.binning.encode import index_writer
from jaxtree._data.binning.sketch import find_bins, sample_rows, unsampled_among
from jaxtree._runtime.arrays import Array, aligned_empty, round_up
from jaxtree._runtime.runtime import Runtime


class SparseBins(NamedTuple):
    """The bin indices of the nonzero values, row by row as in CSR. The arrays are int32, and padded."""

    first: Array  # [row + 1]: where each row's values start
    column: Array
    bin_index: Array
    zero_bin: Array  # [column]: the bin index of zero


def bin_sparse(
    matrix: sparse.csr_array, weights: np.ndarray | None, params: BinningParams, runtime: Runtime
) -> tuple[TableBins, SparseBins]:
    """Return the bins that the dense matrix would get, and the bin indices of the nonzero values."""
    n_rows, n_columns = matrix.shape
    first, column, values = _without_zeros(matrix, weights)
    n_present = n_rows if weights is None else np.count_nonzero(weights)
    with_zero = np.flatnonzero(np.bincount(column, minlength=n_columns) < n_present)

    # A column that has zeros gets one more value, which stands for all of them.
    values = np.append(values, np.zeros(len(with_zero), values.dtype))
    bins, position = _exact_bins(np.concatenate([column, with_zero]), values, n_columns, runtime)
    index_at = np.arange(1, len(bins.upper) + 1) - bins.first.repeat(bins.n_bins)

    crowded = np.flatnonzero(bins.n_bins > params.max_bins).tolist()
    if sketched := sorted({*crowded, *params.columns_with_given_bins}):
        coarse = _sketch_bins(matrix, sketched, bins, weights, params, runtime)
        for j, merged in coarse.items():
            distinct = bins.upper_of(j)
            index_at[bins.first[j] :][: len(distinct)] = merged.upper[:-1].searchsorted(distinct) + 1
        each = (coarse.get(j) or Bins(bins.upper_of(j), True) for j in range(n_columns))
        bins = TableBins.join(each, values.dtype)

    indices, zero_bin = np.append(0, index_at).astype(np.int32).take(position), np.ones(n_columns, np.int32)
    code, zero_bin[with_zero] = np.split(indices, [len(column)])
    return bins, SparseBins(*map(_padded, (first, column, code, zero_bin)))


def _sketch_bins(
    matrix: sparse.csr_array,
    columns: list[int],
    exact: TableBins,
    weights: np.ndarray | None,
    params: BinningParams,
    runtime: Runtime,
) -> dict[int, Bins]:
    """Return the bins of the columns that do not get a bin for each value."""
    sample = sample_rows(matrix.shape[0], weights, params.max_bins)
    sampled = sparse.csc_array((matrix if sample.rows is None else matrix[sample.rows])[:, columns])
    stored = dict(zip(columns, np.split(sampled.data, sampled.indptr[1:-1]), strict=True))

    def count_sampled(column: int) -> ValueCounts:
        n_zeros = sample.size - len(stored[column])
        if not n_zeros:
            return ValueCounts.from_values(stored[column])
        sketch = ValueCounts.from_values(np.append(stored[column], sampled.dtype.type(0)))
        sketch.counts[sketch.values == 0] += n_zeros - 1
        return sketch

    def find_unsampled(column: int, seen: np.ndarray) -> ValueCounts:
        return unsampled_among(exact.upper_of(column), seen, has_missing=False)  # these columns vary anyway

    found = find_bins(columns, sample, count_sampled, find_unsampled, params, replace(runtime, n_threads=1))
    return {column: bins for column, (bins, _) in zip(columns, found, strict=True)}


def _without_zeros(matrix: sparse.csr_array, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Return CSR's three arrays, without the stored zeros and the values in rows of weight 0."""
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
    """Return a bin for each distinct value of each column, and each value's position among all the bins.

    Positions count from 1, and 0 is missing.
    """
    levels, level = ValueCounts.from_values(values).values, np.empty((len(values), 1), np.uint32)
    as_one_column = TableBins.join([Bins(levels, True)], values.dtype)
    on_numpy = replace(runtime, backend="numpy")
    index_writer(len(values), values.dtype, np.zeros(1, int), as_one_column, on_numpy)(values[:, None], level)

    stride = len(levels) + 1
    keys = np.empty(len(values) + 1, np.int64)  # with a missing value at the end, so that there is one
    np.multiply(column, stride, out=keys[:-1], dtype=np.int64)
    keys[:-1] += level[:, 0]
    keys[:-1] *= level[:, 0] > 0
    keys[-1] = 0
    keys, position = _distinct(keys, n_columns * stride)
    bounds = keys[1:].searchsorted(np.arange(n_columns + 1) * stride)
    upper = levels[keys[1:] % stride - 1]
    return TableBins(upper, bounds[:-1], np.diff(bounds), np.ones(n_columns, bool)), position[:-1]


def _distinct(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in order, and each key's position among them. A low limit avoids a sort."""
    if limit > 2 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_seen = np.zeros(limit, bool)
    is_seen[keys] = True
    return np.flatnonzero(is_seen), (is_seen.cumsum() - 1).take(keys)


def _padded(field: np.ndarray) -> np.ndarray:
    padded = aligned_empty((round_up(len(field) + 1, 2**14),), np.int32)
    padded[: len(field)], padded[len(field) :] = field, 1
    return padded

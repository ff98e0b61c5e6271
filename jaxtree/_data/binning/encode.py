"""Replace each value by its bin index: 0 if it is missing, and otherwise its bin plus one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from jaxtree._data.binning.bins import (
    PADDING,
    Bins,
    TableBins,
    argsort_floats,
    category_bins,
)
from jaxtree._data.binning.lookup import Lookup, look_up
from jaxtree._data.binning.sketch import join_bins
from jaxtree._data.binning.thresholds import without_subnormals
from jaxtree._runtime.arrays import Array, aligned_empty, on_host, round_up
from jaxtree._runtime.namespace import NUMPY
from jaxtree._runtime.runtime import Runtime

_ROWS_PER_BIN_FOR_A_LOOKUP = 8  # with fewer, making its tables costs more than they save
_NUMPY_VALUES = 2**16  # at a time, so that the temporaries stay in the cache
_FEATURES_PER_TASK = 32
_VALUES_PER_TASK = 2**17

ColumnIndices = Callable[[np.ndarray], np.ndarray]  # from some columns to their bin indices [column, row]


def encode(matrix: Array, columns: np.ndarray, bins: TableBins, runtime: Runtime) -> tuple[Array, bool]:
    """Return the columns' bin indices, packed in uint32 words [row, word], and whether any is missing."""
    if runtime.backend == "arrays" and _suits_a_lookup(len(matrix), columns, bins):
        from jaxtree._data.binning.kernels import encode_on_device

        lookup, capacity = _lookup_for(columns, bins, matrix.dtype), _capacity(len(matrix), runtime)
        return encode_on_device(matrix, columns, lookup, bins.bin_dtype(columns), capacity, runtime)
    host = on_host(matrix)
    write = index_writer(len(host), host.dtype, columns, bins, runtime)
    return pack(partial(write, host), len(host), columns, bins, runtime)


def pack(
    write: Callable[[np.ndarray], bool], n_rows: int, columns: np.ndarray, bins: TableBins, runtime: Runtime
) -> tuple[Array, bool]:
    """Like `encode`, for bin indices that `write` fills in on the host."""
    indices = empty_indices(n_rows, columns, bins, runtime)
    has_missing = n_rows > 0 and write(indices[:n_rows])
    return to_backend(indices.view(np.uint32), runtime), has_missing


def empty_indices(n_rows: int, columns: np.ndarray, bins: TableBins, runtime: Runtime) -> np.ndarray:
    """Allocate aligned memory for bin indices [row capacity, feature]."""
    return aligned_empty((_capacity(n_rows, runtime), len(columns)), bins.bin_dtype(columns))


def to_backend(array: Array, runtime: Runtime) -> Array:
    """Return the array where the back end reads it: on the device for "arrays", and else as it is."""
    if runtime.backend != "arrays":
        return array
    import jax

    return jax.device_put(array, runtime.device)


def index_writer(
    n_rows: int, dtype: np.dtype, columns: np.ndarray, bins: TableBins, runtime: Runtime
) -> Callable[[np.ndarray, np.ndarray], bool]:
    """Return a function that bins any piece of a table of `n_rows` rows into an array [row, feature].

    The function returns whether any value is missing.
    """
    if not _suits_a_lookup(n_rows, columns, bins):
        return lambda matrix, indices: write_by_columns(
            partial(_search, matrix, bins), columns, indices, runtime
        )
    lookup = _lookup_for(columns, bins, dtype)
    if runtime.backend == "loops":
        from jaxtree._data.binning.kernels import chunk_encoder

        n_values, encode_chunk = chunk_encoder(lookup, n_rows, bins.bin_dtype(columns), runtime)
        return partial(_write_by_rows, encode_chunk, n_values, columns, runtime)
    n_values = len(columns) * min(max(_NUMPY_VALUES // len(columns), 1), n_rows)
    look_up_chunk = partial(look_up, NUMPY, lookup.for_flat_rows(n_values))
    return partial(_write_by_rows, look_up_chunk, n_values, columns, runtime)


def write_by_columns(
    indices_of: ColumnIndices, columns: np.ndarray, indices: np.ndarray, runtime: Runtime
) -> bool:
    """Fill `indices` a few columns at a time, and return whether any value is missing."""

    def write_features(first: int) -> bool:
        chosen = columns[first : first + step]
        found = np.ones((len(chosen), len(indices)), indices.dtype)
        if (is_real := chosen != PADDING).any():
            found[is_real] = indices_of(chosen[is_real])
        indices[:, first : first + step] = found.T
        return not found.all()

    step = min(_FEATURES_PER_TASK, -(-len(columns) // runtime.n_threads))
    return any(runtime.map(write_features, range(0, len(columns), step)))


def _search(matrix: np.ndarray, bins: TableBins, columns: np.ndarray) -> np.ndarray:
    """Return the columns' bin indices [column, row], by binary search among the edges."""
    values = without_subnormals(matrix.T[columns])
    found = np.empty(values.shape, bins.bin_dtype(columns))
    for unsorted, column, out in zip(values, columns, found, strict=True):
        order = argsort_floats(unsorted)  # a search for values in order is several times faster
        out[order] = bins.upper_of(column)[:-1].searchsorted(unsorted[order]) + 1
    found[np.isnan(values)] = 0
    return found


def _write_by_rows(
    encode_chunk: Callable[[np.ndarray], Array],
    n_values: int,
    columns: np.ndarray,
    runtime: Runtime,
    matrix: np.ndarray,
    indices: np.ndarray,
) -> bool:
    """Fill `indices` a chunk of rows at a time, and return whether any value is missing."""
    step, padding = n_values // len(columns), np.flatnonzero(columns == PADDING)
    n_real = len(columns) - len(padding)
    are_in_order = (columns[:n_real] == np.arange(n_real)).all()

    def write_rows(first: int) -> bool:
        out, values = indices[first : first + step], aligned_empty((n_values,), matrix.dtype)
        rows, features = matrix[first : first + step], values[: out.size].reshape(out.shape)
        if are_in_order:
            features[:, :n_real] = rows[:, :n_real]
        else:
            features[:] = rows[:, columns]
        for feature in padding:
            features[:, feature] = 0
        out[:] = encode_chunk(values)[: out.size].reshape(out.shape)
        return not out.min()

    return any(runtime.map(write_rows, range(0, len(matrix), step)))


def _suits_a_lookup(n_rows: int, columns: np.ndarray, bins: TableBins) -> bool:
    return bins.max_n_bins(columns) * _ROWS_PER_BIN_FOR_A_LOOKUP <= n_rows


def _lookup_for(columns: np.ndarray, bins: TableBins, dtype: np.dtype) -> Lookup:
    return Lookup.from_bins([bins.upper_of(column) for column in columns], dtype)


def _capacity(n_rows: int, runtime: Runtime) -> int:
    """Round the number of rows up, so that tables of about one size share their compiled kernels."""
    return round_up(n_rows, 2**14, 4 if runtime.on_cpu else 2)


# A bin for every value. One sort of a column then gives both its bins and its bin indices.


def bin_exactly(
    matrix: np.ndarray, n_categories: np.ndarray, runtime: Runtime
) -> tuple[TableBins, np.ndarray, ColumnIndices]:
    """Return the bins, a mask of the columns that vary, and the bin indices. No row may have weight 0."""
    numeric, step = np.flatnonzero(n_categories == 0), max(_VALUES_PER_TASK // len(matrix), 1)
    groups = [numeric[first : first + step] for first in range(0, len(numeric), step)]
    ranked = chain.from_iterable(runtime.stream(lambda group: _rank(matrix.T[group]), groups))
    indices: list[np.ndarray] = []

    def each_column() -> Iterator[tuple[Bins, bool]]:
        for column, count in enumerate(n_categories):
            bins, ranks, has_missing = _rank_categories(matrix[:, column], count) if count else next(ranked)
            indices.append(ranks)
            yield bins, len(bins.upper) + has_missing > 1

    bins, is_varied = join_bins(each_column(), matrix.dtype)
    return bins, is_varied, lambda columns: np.array([indices[column] for column in columns])


def _rank_categories(values: np.ndarray, n_categories: int) -> tuple[Bins, np.ndarray, bool]:
    indices = np.fmax(values + 1, 0).astype(np.min_scalar_type(n_categories))  # fmax turns NaN to 0
    return category_bins(n_categories), indices, not indices.all()


def _rank(values: np.ndarray) -> list[tuple[Bins, np.ndarray, bool]]:
    """Sort values [column, row], and return each column's bins, bin indices and whether any is missing."""
    is_known = values == values
    values = without_subnormals(np.fmin(values, np.inf, order="C"))  # NaN goes last
    order = argsort_floats(values)
    order += np.arange(0, values.size, values.shape[1])[:, None]
    ordered = values.take(order)
    is_new = np.ones(values.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
    ranks = is_new.cumsum(axis=1, dtype=np.min_scalar_type(values.shape[1]))
    indices = np.empty(values.shape, np.min_scalar_type(ranks[:, -1].max()))
    indices.ravel()[order] = ranks
    indices *= is_known
    n_bins, has_missing = indices.max(axis=1).tolist(), (~is_known.all(axis=1)).tolist()
    return [
        (Bins(ordered[column][is_new[column]][: n_bins[column]], True), indices[column], has_missing[column])
        for column in range(len(values))
    ]

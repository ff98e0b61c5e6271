"""Replace each value by its code: 0 if it is missing, else one more than its bin."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxtree._data.binning.bins import PADDING, TableBins, order_of, without_subnormals
from jaxtree._data.binning.lookup import Lookup, look_up
from jaxtree._runtime.arrays import Array, aligned_empty, on_host, round_up
from jaxtree._runtime.namespace import NUMPY
from jaxtree._runtime.runtime import Runtime

_ROWS_PER_BIN_FOR_A_LOOKUP = 8  # with fewer, making its tables costs more than they save
_NUMPY_CELLS = 2**16  # at a time, so that the temporaries stay in the cache
_SLOTS_PER_TASK = 32

ColumnCodes = Callable[[np.ndarray], np.ndarray]  # from some columns to their codes [column, row]


def encode(matrix: Array, columns: np.ndarray, bins: TableBins, runtime: Runtime) -> tuple[Array, bool]:
    """The given columns' codes, packed into uint32 words [row, word], and whether any value is missing."""
    if runtime.backend == "arrays" and _suits_a_lookup(len(matrix), columns, bins):
        from jaxtree._data.binning.device import encode_on_device

        lookup, capacity = _lookup_for(columns, bins, matrix.dtype), _capacity(len(matrix), runtime)
        return encode_on_device(matrix, columns, lookup, bins.bin_dtype(columns), capacity, runtime)
    host = on_host(matrix)
    return packed(partial(write_codes, host, columns, bins), len(host), columns, bins, runtime)


def packed(
    write: Callable[[np.ndarray, Runtime], bool],
    n_rows: int,
    columns: np.ndarray,
    bins: TableBins,
    runtime: Runtime,
) -> tuple[Array, bool]:
    """As `encode`, for codes that `write` makes on the host."""
    codes = room_for_codes(n_rows, columns, bins, runtime)
    has_missing = n_rows > 0 and write(codes[:n_rows], runtime)
    return placed(codes.view(np.uint32), runtime), has_missing


def room_for_codes(n_rows: int, columns: np.ndarray, bins: TableBins, runtime: Runtime) -> np.ndarray:
    return aligned_empty((_capacity(n_rows, runtime), len(columns)), bins.bin_dtype(columns))


def placed(array: Array, runtime: Runtime) -> Array:
    """Where the back end reads it."""
    if runtime.backend != "arrays":
        return array
    import jax

    return jax.device_put(array, runtime.device)


def write_codes(
    matrix: np.ndarray, columns: np.ndarray, bins: TableBins, codes: np.ndarray, runtime: Runtime
) -> bool:
    """Fill `codes` [row, slot], and say whether any value is missing."""
    return code_writer(len(matrix), matrix.dtype, columns, bins, runtime)(matrix, codes)


def code_writer(
    n_rows: int, dtype: np.dtype, columns: np.ndarray, bins: TableBins, runtime: Runtime
) -> Callable[[np.ndarray, np.ndarray], bool]:
    """As `write_codes`, for any number of pieces of a table that has so many rows in all."""
    if not _suits_a_lookup(n_rows, columns, bins):
        return lambda matrix, codes: write_by_columns(partial(_search, matrix, bins), columns, codes, runtime)
    lookup = _lookup_for(columns, bins, dtype)
    if runtime.backend == "loops":
        from jaxtree._data.binning.loops import chunk_encoder

        n_cells, encode_chunk = chunk_encoder(lookup, bins.bin_dtype(columns), runtime)
        return partial(_write_by_rows, encode_chunk, n_cells, columns, runtime)
    n_cells = len(columns) * min(max(_NUMPY_CELLS // len(columns), 1), n_rows)
    return partial(
        _write_by_rows, partial(look_up, NUMPY, lookup.for_flat_rows(n_cells)), n_cells, columns, runtime
    )


def write_by_columns(codes_of: ColumnCodes, columns: np.ndarray, codes: np.ndarray, runtime: Runtime) -> bool:
    def write_slots(first: int) -> bool:
        own = columns[first : first + step]
        found = np.ones((len(own), len(codes)), codes.dtype)
        if (is_real := own != PADDING).any():
            found[is_real] = codes_of(own[is_real])
        codes[:, first : first + step] = found.T
        return not found.all()

    step = min(_SLOTS_PER_TASK, -(-len(columns) // runtime.n_threads))
    return any(runtime.map(write_slots, range(0, len(columns), step)))


def _search(matrix: np.ndarray, bins: TableBins, columns: np.ndarray) -> np.ndarray:
    cells = without_subnormals(matrix.T[columns])
    found = np.empty(cells.shape, bins.bin_dtype(columns))
    for values, column, out in zip(cells, columns, found, strict=True):
        order = order_of(values)  # a search for values in order is several times faster
        out[order] = bins.upper_of(column)[:-1].searchsorted(values[order]) + 1
    found[np.isnan(cells)] = 0
    return found


def _write_by_rows(
    encode_chunk: Callable[[np.ndarray], Array],
    n_cells: int,
    columns: np.ndarray,
    runtime: Runtime,
    matrix: np.ndarray,
    codes: np.ndarray,
) -> bool:
    step = n_cells // len(columns)

    def write_rows(first: int) -> bool:
        out, cells = codes[first : first + step], aligned_empty((n_cells,), matrix.dtype)
        _copy_slots(matrix[first : first + step], columns, cells[: out.size].reshape(out.shape))
        out[:] = encode_chunk(cells)[: out.size].reshape(out.shape)
        return not out.min()

    return any(runtime.map(write_rows, range(0, len(matrix), step)))


def _copy_slots(rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    n_real = np.count_nonzero(columns != PADDING)
    if (columns[:n_real] == np.arange(n_real)).all():
        out[:, :n_real] = rows[:, :n_real]
    else:
        out[:] = rows[:, columns]
    out[:, columns == PADDING] = 0


def _suits_a_lookup(n_rows: int, columns: np.ndarray, bins: TableBins) -> bool:
    return bins.most_bins(columns) * _ROWS_PER_BIN_FOR_A_LOOKUP <= n_rows


def _lookup_for(columns: np.ndarray, bins: TableBins, dtype: np.dtype) -> Lookup:
    return Lookup.of([bins.upper_of(column) for column in columns], dtype)


def _capacity(n_rows: int, runtime: Runtime) -> int:
    """Spare rows round the shape up, so that tables of about one size share their compiled kernels."""
    return round_up(n_rows, 2**14, 4 if runtime.on_cpu else 2)

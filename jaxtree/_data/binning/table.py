"""The binned table that trees grow on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jaxtree._data.binning.bins import PADDING, last_not_above, midpoints, nearest_edges
from jaxtree._data.binning.encode import encode, packed, write_by_columns
from jaxtree._data.binning.exact import bin_exactly
from jaxtree._data.binning.joint_survey import MOST_ROWS_FOR_JOINT_EXACT_BINS, survey_jointly
from jaxtree._data.binning.shards import Shard, encode_shards
from jaxtree._data.binning.stored import SparseBins, bin_stored
from jaxtree._data.binning.streamed import StreamedMatrix, encode_stream, survey_stream
from jaxtree._data.binning.survey import survey
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.arrays import Array, on_host
from jaxtree._runtime.runtime import Runtime

MISSING = 0  # the code of a missing value; a known value's code is one more than its bin
_MOST_ROWS_FOR_EXACT_BINS = 10_000
_DEFAULT_BINS = 255
_COLUMN_MULTIPLE = 4  # codes are fetched in whole words
_NUMPY_SECONDS_PER_CELL = 8e-9
_LEAST_CELLS_TO_SHARE = 2**17  # fewer are done before a thread would wake


@dataclass(frozen=True)
class BinnedTable:
    """Codes for the columns that vary, in *slots*: the numeric ones, then the categorical ones."""

    # The slots' codes packed into uint32 [row capacity, word], or SparseBins. They are on the device for
    # the "arrays" back end, and otherwise NumPy's, in aligned memory.
    words: Any
    n_rows: int
    has_missing: bool
    feature_column: np.ndarray  # PADDING in the slots that fill a word
    n_numeric_features: int
    # The rest have an entry for each column of the user's table.
    n_categories: np.ndarray  # 0 for a numeric column
    n_bins: np.ndarray
    first_bin: np.ndarray  # into `upper`
    is_exact: np.ndarray
    is_float32: np.ndarray
    upper: np.ndarray  # the upper ends of all the columns' bins, in the table's float type
    thresholds_on_values: bool
    shards: tuple[Shard, ...] = ()  # with several devices; `words` is the first one's, and `n_rows` is of all

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.words, SparseBins)

    @property
    def bin_dtype(self) -> np.dtype:
        if self.is_sparse:
            return self.words.code.dtype
        return np.dtype(f"u{4 * self.words.shape[1] // len(self.feature_column)}")

    def thresholds(self, column: np.ndarray, low_code: np.ndarray, high_code: np.ndarray) -> np.ndarray:
        """The thresholds of cuts between codes that are neighbours in their nodes."""
        low, high = self.first_bin[column] + low_code - 1, self.first_bin[column] + high_code - 1
        below, above = self.upper[low].astype(np.float64), self.upper[high].astype(np.float64)
        thresholds = midpoints(below, above, self.is_float32[column])
        if self.thresholds_on_values:
            # The slack admits a value that is the midpoint in decimal, but a rounding above it in binary.
            slack = np.nan_to_num(2 * np.spacing(np.maximum(abs(below), abs(above))))
            thresholds[:] = self.upper[last_not_above(self.upper, low, high - 1, thresholds + slack)]
        binned = np.flatnonzero(~self.is_exact[column])
        if len(binned):
            thresholds[binned] = nearest_edges(self.upper, low[binned], high[binned])
        return thresholds


def bin_table(
    matrix: Any,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int | Literal["auto"] | None,
    runtime: Runtime,
    thresholds_on_values: bool = False,
) -> BinnedTable:
    """Bin a float matrix, where NaN is missing and a category its index. Rows of weight 0 shape no bin."""
    runtime = runtime.select_backend("fit", matrix.size * _NUMPY_SECONDS_PER_CELL, "binning")
    if matrix.size < _LEAST_CELLS_TO_SHARE:
        runtime = replace(runtime, n_threads=1)
    if sparse.issparse(matrix):
        if runtime.is_spread:
            raise ValueError(
                "Sparse X cannot be fitted on a list of devices. Pass one device, or a dense table."
            )
    elif not isinstance(matrix, StreamedMatrix) and (runtime.is_spread or runtime.backend != "arrays"):
        matrix = on_host(matrix)
    processes = Processes.of(runtime)
    n_rows = int(processes.sum(matrix.shape[0]))
    n_categories, is_float32 = np.asarray(n_categories), np.asarray(is_float32) | (matrix.dtype == np.float32)
    n_present = n_rows if weights is None else int(processes.sum(np.count_nonzero(weights)))
    limit = most_bins(max_bins, n_present)
    if processes.size > 1 and limit > MOST_ROWS_FOR_JOINT_EXACT_BINS:
        raise ValueError(
            f"Across processes, max_bins=None takes at most {MOST_ROWS_FOR_JOINT_EXACT_BINS:,} rows, since "
            f"each keeps every distinct value, and there are {n_present:,}. Set max_bins to an int or 'auto'."
        )
    shards: tuple[Shard, ...] = ()
    words: Array | SparseBins
    if sparse.issparse(matrix):
        bins, stored = bin_stored(matrix, is_float32, weights, limit, thresholds_on_values, runtime)
        slots, n_numeric_features = np.arange(matrix.shape[1], dtype=np.int32), matrix.shape[1]
        words, has_missing = stored, not stored.code.all()  # they grow on NumPy
    elif isinstance(matrix, StreamedMatrix):
        bins, is_varied = survey_stream(
            matrix, n_categories, is_float32, weights, limit, thresholds_on_values, runtime
        )
        slots, n_numeric_features = _lay_out_slots(is_varied, n_categories)
        words, has_missing, shards = encode_stream(matrix, slots, bins, weights, runtime)
    elif limit >= n_present == n_rows and not runtime.is_spread:
        bins, is_varied, codes_of = bin_exactly(on_host(matrix), n_categories, runtime)
        slots, n_numeric_features = _lay_out_slots(is_varied, n_categories)
        words, has_missing = packed(partial(write_by_columns, codes_of, slots), n_rows, slots, bins, runtime)
    else:
        find_bins = survey if processes.size == 1 else survey_jointly
        bins, is_varied = find_bins(
            matrix, n_categories, is_float32, weights, limit, thresholds_on_values, runtime
        )
        slots, n_numeric_features = _lay_out_slots(is_varied, n_categories)
        if runtime.is_spread:
            shards, has_missing = encode_shards(
                len(matrix), lambda rows, own: encode(matrix[rows], slots, bins, own), runtime
            )
            words = shards[0].words
        else:
            words, has_missing = encode(matrix, slots, bins, runtime)
    return BinnedTable(
        words=words,
        n_rows=n_rows,
        has_missing=has_missing,
        feature_column=slots,
        n_numeric_features=n_numeric_features,
        n_categories=n_categories,
        n_bins=bins.n_bins,
        first_bin=bins.first,
        is_exact=bins.is_exact,
        is_float32=is_float32,
        upper=bins.upper,
        thresholds_on_values=thresholds_on_values,
        shards=shards,
    )


def most_bins(max_bins: int | str | None, n_present: int) -> int:
    """What the parameter allows a column, in a table with so many rows of positive weight."""
    if max_bins == "auto":
        return n_present if n_present <= _MOST_ROWS_FOR_EXACT_BINS else _DEFAULT_BINS
    return n_present if max_bins is None else int(max_bins)


def _lay_out_slots(is_varied: np.ndarray, n_categories: np.ndarray) -> tuple[np.ndarray, int]:
    """The column of each slot, and how many of the slots are numeric."""
    if not is_varied.any():
        return np.full(_COLUMN_MULTIPLE, PADDING, np.int32), _COLUMN_MULTIPLE
    numeric = _padded(np.flatnonzero(is_varied & (n_categories == 0)))
    categorical = _padded(np.flatnonzero(is_varied & (n_categories > 0)))
    return np.concatenate([numeric, categorical]).astype(np.int32), len(numeric)


def _padded(columns: np.ndarray) -> np.ndarray:
    return np.append(columns, np.full(-len(columns) % _COLUMN_MULTIPLE, PADDING))

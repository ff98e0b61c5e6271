"""The binned table that trees grow on, and the choice of how to bin each kind of matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._data.binning.bins import PADDING, BinningParams, GivenThresholds, TableBins
from jaxtree._data.binning.encode import (
    bin_exactly,
    empty_indices,
    encode,
    pack,
    to_backend,
    write_by_columns,
)
from jaxtree._data.binning.sketch import find_dense_bins
from jaxtree._data.binning.sparse import SparseBins, bin_sparse
from jaxtree._data.binning.streamed import StreamedMatrix, encode_streamed, find_streamed_bins
from jaxtree._data.binning.thresholds import (
    nearest_edges,
    raise_to_decimals,
    short_thresholds,
    values_below_middles,
)
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.arrays import Array, on_host
from jaxtree._runtime.runtime import Runtime

MISSING = 0  # the bin index of a missing value
_DEFAULT_BINS = 255
_MAX_ROWS_FOR_EXACT_BINS = 10_000  # with max_bins="auto"
_MAX_ROWS_FOR_DISTRIBUTED_EXACT_BINS = 1_000_000  # every process keeps every distinct value
_FEATURE_MULTIPLE = 4  # bin indices are fetched in whole words
_MIN_VALUES_FOR_THREADS = 2**17  # fewer are done before a thread would wake


class Shard(NamedTuple):
    """The bin indices of one device's rows."""

    runtime: Runtime
    words: Any
    rows: slice  # among this process's rows
    first_row: int  # among the rows of all the processes


@dataclass(frozen=True)
class BinnedTable:
    """The bin indices of the features, which are the columns that vary: numeric first, then categorical."""

    # The bin indices packed into uint32 [row capacity, word], or SparseBins. They are on the device for
    # the "arrays" back end, and otherwise NumPy's, in aligned memory.
    words: Any
    n_rows: int
    has_missing: bool
    feature_column: np.ndarray  # the column of each feature; PADDING for those that only fill a word
    n_numeric_features: int
    # The rest have an item for each column of the user's table.
    n_categories: np.ndarray  # 0 for a numeric column
    n_bins: np.ndarray
    first_bin: np.ndarray  # into `upper`
    is_exact: np.ndarray
    upper: np.ndarray  # the upper ends of all the columns' bins, in the table's float type
    params: BinningParams
    shards: tuple[Shard, ...] = ()  # with several devices; `words` is the first one's, and `n_rows` is of all

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.words, SparseBins)

    @property
    def bin_dtype(self) -> np.dtype:
        if self.is_sparse:
            return self.words.bin_index.dtype
        return np.dtype(f"u{4 * self.words.shape[1] // len(self.feature_column)}")

    def thresholds(self, column: np.ndarray, low_code: np.ndarray, high_code: np.ndarray) -> np.ndarray:
        """Return the threshold of each split, from the nearest occupied bin indices on its two sides."""
        low, high = self.first_bin[column] + low_code - 1, self.first_bin[column] + high_code - 1
        params, thresholds = self.params, np.empty(len(column))
        exact, shared = np.flatnonzero(self.is_exact[column]), np.flatnonzero(~self.is_exact[column])
        if len(exact):
            below, above, is_float32 = low[exact], high[exact], params.is_float32[column[exact]]
            thresholds[exact] = (
                values_below_middles(self.upper, below, above, is_float32)
                if params.thresholds_on_values
                else short_thresholds(
                    self.upper[below], self.upper[above], is_float32, params.is_time[column[exact]]
                )
            )
        if len(shared):
            thresholds[shared] = nearest_edges(self.upper, low[shared], high[shared])
        if not params.thresholds_on_values and (is_narrow := params.is_float32[column]).any():
            thresholds[is_narrow] = raise_to_decimals(thresholds[is_narrow])
        for j, given in params.given.items():
            splits, edges = np.flatnonzero(column == j), given.as_edges(self.upper.dtype)
            first, end = (edges.searchsorted(self.upper[side[splits]]) for side in (low, high))
            holds = first < end
            thresholds[splits[holds]] = nearest_edges(given.values, first[holds], end[holds])
        return thresholds


def bin_table(
    matrix: Any,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int | str | None,
    runtime: Runtime,
    thresholds_on_values: bool = False,
    is_time: np.ndarray | None = None,
    given: Mapping[int, GivenThresholds] | None = None,
) -> BinnedTable:
    """Bin a float matrix, in which NaN is missing and a category is its code. Rows of weight 0 add no bin."""
    runtime = runtime.select_backend("fit", matrix.size, "binning")
    if matrix.size < _MIN_VALUES_FOR_THREADS:
        runtime = replace(runtime, n_threads=1)
    processes = Processes.from_runtime(runtime)
    n_rows = int(processes.sum(matrix.shape[0]))
    n_present = n_rows if weights is None else int(processes.sum(np.count_nonzero(weights)))
    params = BinningParams(
        n_categories=np.asarray(n_categories),
        is_float32=np.asarray(is_float32) | (matrix.dtype == np.float32),
        is_time=np.zeros(matrix.shape[1], bool) if is_time is None else is_time,
        max_bins=resolve_max_bins(max_bins, n_present),
        keeps_tails=max_bins == "auto",
        thresholds_on_values=thresholds_on_values,
        given=given or {},
    )
    if processes.size > 1 and params.max_bins > _MAX_ROWS_FOR_DISTRIBUTED_EXACT_BINS:
        raise ValueError(
            f"Across processes, max_bins=None takes at most {_MAX_ROWS_FOR_DISTRIBUTED_EXACT_BINS:,} rows, "
            f"since each keeps every distinct value, and there are {n_present:,}. "
            "Set max_bins to an int or 'auto'."
        )
    if sparse.issparse(matrix):
        bins, features, encoded = _bin_sparse(matrix, weights, params, runtime)
    elif isinstance(matrix, StreamedMatrix):
        bins, features, encoded = _bin_streamed(matrix, weights, params, runtime)
    elif params.max_bins >= n_present == n_rows and not (runtime.is_spread or params.columns_with_given_bins):
        bins, features, encoded = _bin_by_sorting(on_host(matrix), params, runtime)
    else:
        bins, features, encoded = _bin_dense(matrix, weights, params, runtime)
    return BinnedTable(
        words=encoded.words,
        n_rows=n_rows,
        has_missing=encoded.has_missing,
        feature_column=features.columns,
        n_numeric_features=features.n_numeric,
        n_categories=params.n_categories,
        n_bins=bins.n_bins,
        first_bin=bins.first,
        is_exact=bins.is_exact,
        upper=bins.upper,
        params=params,
        shards=encoded.shards,
    )


def resolve_max_bins(max_bins: int | str | None, n_present: int) -> int:
    """Return the most bins that the parameter allows a column, given the rows of positive weight."""
    if max_bins == "auto":
        return n_present if n_present <= _MAX_ROWS_FOR_EXACT_BINS else _DEFAULT_BINS
    return n_present if max_bins is None else int(max_bins)


class _Features(NamedTuple):
    columns: np.ndarray  # the column of each feature, or PADDING
    n_numeric: int


class _Encoded(NamedTuple):
    words: Array | SparseBins
    has_missing: bool
    shards: tuple[Shard, ...] = ()


_Binned = tuple[TableBins, _Features, _Encoded]


def _bin_dense(matrix: Array, weights: np.ndarray | None, params: BinningParams, runtime: Runtime) -> _Binned:
    if runtime.is_spread or runtime.backend != "arrays":
        matrix = on_host(matrix)
    bins, is_varied = find_dense_bins(matrix, weights, params, runtime)
    features = _lay_out_features(is_varied, params.n_categories)
    if not runtime.is_spread:
        return bins, features, _Encoded(*encode(matrix, features.columns, bins, runtime))

    def encode_shard(rows: slice, on_device: Runtime) -> tuple[Array, bool]:
        return encode(matrix[rows], features.columns, bins, on_device)

    return bins, features, _encode_shards(len(matrix), encode_shard, runtime)


def _bin_by_sorting(matrix: np.ndarray, params: BinningParams, runtime: Runtime) -> _Binned:
    """The fast path for a bin for every value, which needs no sketch and no search."""
    bins, is_varied, indices_of = bin_exactly(matrix, params.n_categories, runtime)
    features = _lay_out_features(is_varied, params.n_categories)
    write = partial(write_by_columns, indices_of, features.columns, runtime=runtime)
    return bins, features, _Encoded(*pack(write, len(matrix), features.columns, bins, runtime))


def _bin_sparse(
    matrix: sparse.csr_array, weights: np.ndarray | None, params: BinningParams, runtime: Runtime
) -> _Binned:
    if runtime.is_spread:
        raise ValueError("Sparse X cannot be fitted on a list of devices. Pass one device, or a dense table.")
    bins, indices = bin_sparse(matrix, weights, params, runtime)
    features = _Features(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape[1])
    return bins, features, _Encoded(indices, has_missing=not indices.bin_index.all())


def _bin_streamed(
    matrix: StreamedMatrix, weights: np.ndarray | None, params: BinningParams, runtime: Runtime
) -> _Binned:
    bins, is_varied = find_streamed_bins(matrix, weights, params, runtime)
    features = _lay_out_features(is_varied, params.n_categories)
    indices, has_missing = encode_streamed(matrix, features.columns, bins, weights, runtime)
    if not runtime.is_spread:
        return bins, features, _Encoded(to_backend(indices.view(np.uint32), runtime), has_missing)

    def copy_shard(rows: slice, on_device: Runtime) -> tuple[Array, bool]:
        shard = empty_indices(rows.stop - rows.start, features.columns, bins, on_device)
        shard[: rows.stop - rows.start] = indices[rows]
        return to_backend(shard.view(np.uint32), on_device), has_missing

    return bins, features, _encode_shards(matrix.shape[0], copy_shard, runtime)


def _lay_out_features(is_varied: np.ndarray, n_categories: np.ndarray) -> _Features:
    """Make a feature of each column that varies: numeric, then categorical, each padded to whole words."""

    def padded(columns: np.ndarray) -> np.ndarray:
        return np.append(columns, np.full(-len(columns) % _FEATURE_MULTIPLE, PADDING))

    if not is_varied.any():
        return _Features(np.full(_FEATURE_MULTIPLE, PADDING, np.int32), _FEATURE_MULTIPLE)
    numeric = padded(np.flatnonzero(is_varied & (n_categories == 0)))
    categorical = padded(np.flatnonzero(is_varied & (n_categories > 0)))
    return _Features(np.concatenate([numeric, categorical]).astype(np.int32), len(numeric))


def _encode_shards(
    n_rows: int, encode_rows: Callable[[slice, Runtime], tuple[Array, bool]], runtime: Runtime
) -> _Encoded:
    """Give each of this process's devices an equal part of its rows."""
    processes, runtimes = Processes.from_runtime(runtime), runtime.each_device()
    offset = processes.offset(n_rows)

    def encode_shard(index: int) -> tuple[Shard, bool]:
        rows = slice(n_rows * index // len(runtimes), n_rows * (index + 1) // len(runtimes))
        words, has_missing = encode_rows(rows, runtimes[index])
        return Shard(runtimes[index], words, rows, offset + rows.start), has_missing

    shards, has_missing = zip(*runtime.map_devices(encode_shard), strict=True)
    return _Encoded(shards[0].words, processes.any(any(has_missing)), shards)

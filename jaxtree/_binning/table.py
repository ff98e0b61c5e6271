"""The binned table that trees grow on."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from scipy import sparse

from .._processes import Processes
from .._runtime import Runtime
from .bins import last_not_above, midpoints, nearest_edges
from .encode import PADDING, encode
from .joint_survey import MOST_ROWS_FOR_JOINT_EXACT_BINS, survey_jointly
from .shards import Shard, encode_shards
from .stored import StoredCodes, bin_stored
from .survey import survey

MISSING = 0  # the code of a missing value; a known value's code is one more than its bin
_MOST_ROWS_FOR_EXACT_BINS = 10_000
_DEFAULT_BINS = 255
_COLUMN_MULTIPLE = 4  # codes are fetched in whole words


@dataclass(frozen=True)
class BinnedTable:
    """Codes for the columns that vary, in *slots*: the numeric ones, then the categorical ones."""

    words: Any  # on the device: the slots' codes packed into uint32 [row, word], or StoredCodes
    n_rows: int
    has_missing: bool
    column_of_slot: np.ndarray  # PADDING in the slots that fill a word
    n_numeric_slots: int
    # The rest have an entry for each column of the user's table.
    n_categories: np.ndarray  # 0 for a numeric column
    n_bins: np.ndarray
    first_bin: np.ndarray  # into `upper`
    is_exact: np.ndarray
    is_float32: np.ndarray
    upper: np.ndarray  # the upper ends of all the columns' bins
    thresholds_on_values: bool
    shards: tuple[Shard, ...] = ()  # with several devices; `words` is the first one's, and `n_rows` is of all

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.words, StoredCodes)

    @property
    def code_type(self) -> np.dtype:
        if self.is_sparse:
            return self.words.code.dtype
        return np.dtype(f"u{4 * self.words.shape[1] // len(self.column_of_slot)}")

    def thresholds(self, column: np.ndarray, low_code: np.ndarray, high_code: np.ndarray) -> np.ndarray:
        """The thresholds of cuts between codes that are neighbours in their nodes."""
        low, high = self.first_bin[column] + low_code - 1, self.first_bin[column] + high_code - 1
        thresholds = midpoints(self.upper[low], self.upper[high], self.is_float32[column])
        if self.thresholds_on_values:
            # The slack admits a value that is the midpoint in decimal, but a rounding above it in binary.
            slack = np.nan_to_num(2 * np.spacing(np.maximum(abs(self.upper[low]), abs(self.upper[high]))))
            thresholds = self.upper[last_not_above(self.upper, low, high - 1, thresholds + slack)]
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
    if is_sharded := len(runtime.devices) > 1:
        matrix = _to_deal_out(matrix)
    processes = Processes.of(runtime)
    n_rows = int(processes.sum(matrix.shape[0]))
    n_categories, is_float32 = np.asarray(n_categories), np.asarray(is_float32) | (matrix.dtype == np.float32)
    n_present = n_rows if weights is None else int(processes.sum(np.count_nonzero(weights)))
    if max_bins == "auto":
        max_bins = None if n_present <= _MOST_ROWS_FOR_EXACT_BINS else _DEFAULT_BINS
    limit = n_present if max_bins is None else int(max_bins)
    if processes.size > 1 and limit > MOST_ROWS_FOR_JOINT_EXACT_BINS:
        raise ValueError(
            f"Across processes, max_bins=None takes at most {MOST_ROWS_FOR_JOINT_EXACT_BINS:,} rows, since "
            f"each keeps every distinct value, and there are {n_present:,}. Set max_bins to an int or 'auto'."
        )
    shards: tuple[Shard, ...] = ()
    if sparse.issparse(matrix):
        bins, stored = bin_stored(matrix, is_float32, weights, limit, thresholds_on_values)
        numeric = column_of_slot = np.arange(matrix.shape[1], dtype=np.int32)
        words, has_missing = jax.device_put(stored, runtime.device), not stored.code.all()
    else:
        find_bins = survey if processes.size == 1 else survey_jointly
        bins, is_varied = find_bins(
            matrix, n_categories, is_float32, weights, limit, thresholds_on_values, runtime
        )

        numeric = _padded(np.flatnonzero(is_varied & (n_categories == 0)))
        categorical = _padded(np.flatnonzero(is_varied & (n_categories > 0)))
        if not is_varied.any():
            numeric = np.full(_COLUMN_MULTIPLE, PADDING)
        column_of_slot = np.concatenate([numeric, categorical]).astype(np.int32)
        if is_sharded:
            shards, has_missing = encode_shards(matrix, column_of_slot, bins, runtime)
            words = shards[0].words
        else:
            words, has_missing = encode(matrix, column_of_slot, bins, runtime)
    return BinnedTable(
        words=words,
        n_rows=n_rows,
        has_missing=has_missing,
        column_of_slot=column_of_slot,
        n_numeric_slots=len(numeric),
        n_categories=n_categories,
        n_bins=bins.n_bins,
        first_bin=bins.first,
        is_exact=bins.is_exact,
        is_float32=is_float32,
        upper=bins.upper,
        thresholds_on_values=thresholds_on_values,
        shards=shards,
    )


def _to_deal_out(matrix: Any) -> np.ndarray:
    if sparse.issparse(matrix):
        raise ValueError("Sparse X cannot be fitted on a list of devices. Pass one device, or a dense table.")
    return jax.device_get(matrix)


def _padded(columns: np.ndarray) -> np.ndarray:
    return np.append(columns, np.full(-len(columns) % _COLUMN_MULTIPLE, PADDING))

"""Binning in JAX, a chunk of rows at a time so that scratch memory stays small."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree._data.binning.bins import MAX_UNSAMPLED, PADDING, ValueCounts
from jaxtree._data.binning.lookup import Lookup, Scale, look_up
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.xla import native, put, stretch

CHUNK_VALUES = 2**25  # encoded in one call
SEARCH_ROWS = 2**22  # of one column, searched in one call
_FLAT_CHUNK = 2**18  # values in one call on "loops"
_LARGE_FLAT_CHUNK = 2**20  # for a table of 16 such or more, since each call holds the interpreter's lock
_TILE = 2**10  # values in one pass there, which stay in the first cache


# The quantile sketch of a matrix that is on a device.


def fetch_rows(matrix: Array, rows: np.ndarray | None, runtime: Runtime) -> np.ndarray:
    """Return the given rows, or all of them, on the host."""
    with runtime.scope():
        return jax.device_get(matrix if rows is None else take_rows(matrix, jax.device_put(rows)))


@kernel()
def take_rows(matrix: Array, rows: Array) -> Array:
    return matrix[rows]


def find_unsampled_on_device(
    matrix: Array, column: int, is_present: np.ndarray | None, sampled: np.ndarray, max_bins: int
) -> ValueCounts:
    """Return a column's lowest values that are not in its sample, and whether any is missing."""
    size = min(SEARCH_ROWS, len(matrix))
    padded = jax.device_put(np.append(sampled, np.full(max_bins + 1 - len(sampled), np.nan, sampled.dtype)))
    found = []
    for start in range(0, len(matrix), size):
        first = min(start, len(matrix) - size)  # the last chunk overlaps the one before, to keep its shape
        counted = None if is_present is None else is_present[first : first + size]
        found.append(unsampled_in_chunk(matrix, *jax.device_put((first, column, counted)), padded, size))
    unsampled, has_missing = zip(*jax.device_get(found), strict=True)
    distinct = np.unique(unsampled)
    return ValueCounts.once_each(distinct[~np.isnan(distinct)][:MAX_UNSAMPLED], any(has_missing))


@kernel("n_rows")
def unsampled_in_chunk(
    matrix: Array, first: Array, column: Array, counted: Array | None, sampled: Array, n_rows: int
) -> tuple[Array, Array]:
    """Return a chunk's lowest unsampled values, padded with NaN, and whether any is missing."""
    values = lax.dynamic_slice(matrix, (first, column), (n_rows, 1))[:, 0]
    values = jnp.where(jnp.abs(values) < jnp.finfo(values.dtype).tiny, 0, values)
    counted = jnp.ones(n_rows, bool) if counted is None else counted
    is_unsampled = counted & (sampled[jnp.searchsorted(sampled, values, method="scan_unrolled")] != values)
    unsampled = jnp.unique(jnp.where(is_unsampled, values, jnp.nan), size=MAX_UNSAMPLED, fill_value=jnp.nan)
    return unsampled, (counted & jnp.isnan(values)).any()


# Encoding on the "arrays" back end.


def rows_per_chunk(n_columns: int, capacity: int) -> int:
    """Return the rows to encode in one call: a power of two, so that the chunks tile the capacity."""
    return min(max(CHUNK_VALUES // round_up(n_columns), 1), capacity)


def encode_on_device(
    matrix: np.ndarray | Array,
    columns: np.ndarray,
    lookup: Lookup,
    bin_dtype: np.dtype,
    capacity: int,
    runtime: Runtime,
) -> tuple[Array, bool]:
    """Return the packed bin indices, and whether any is missing. A host table is sent in chunks."""
    size = rows_per_chunk(matrix.shape[1], capacity)
    with runtime.scope():
        columns, lookup = jax.device_put((columns, lookup), runtime.device)
        words, has_missing = zero_words(capacity, len(columns) * bin_dtype.itemsize // 4), False
        for first in range(0, len(matrix), size):
            bounds = jax.device_put(np.array([first, len(matrix)]), runtime.device)
            chunk = jax.device_put(_chunk_of(matrix, first, size), runtime.device)
            words, misses = encode_chunk(words, chunk, bounds, columns, lookup, bin_dtype)
            has_missing |= bool(jax.device_get(misses))
    return words, has_missing


def _chunk_of(matrix: np.ndarray | Array, first: int, size: int) -> np.ndarray | Array:
    if not isinstance(matrix, np.ndarray):
        return slice_rows(matrix, jax.device_put(first), size)
    rows = matrix[first : first + size]
    return rows if len(rows) == size else np.pad(rows, ((0, size - len(rows)), (0, 0)))


@kernel("n_rows")
def slice_rows(matrix: Array, first: Array, n_rows: int) -> Array:
    return matrix.at[first + jnp.arange(n_rows)].get(mode="clip", wrap_negative_indices=False)


@kernel("capacity", "n_words")
def zero_words(capacity: int, n_words: int) -> Array:
    return jnp.zeros((capacity, n_words), jnp.uint32)


@kernel("bin_dtype", donate_argnums=0)
def encode_chunk(
    words: Array, chunk: Array, bounds: Array, columns: Array, lookup: Lookup, bin_dtype: np.dtype
) -> tuple[Array, Array]:
    """Write a chunk's bin indices into `words`. `bounds` holds its first row and the table's length."""
    is_row = (bounds[0] + jnp.arange(len(chunk)) < bounds[1])[:, None]
    indices = look_up(JAX, lookup, jnp.where(columns == PADDING, 0, chunk[:, columns]))
    narrow = jnp.where(is_row, indices, 0).astype(bin_dtype)
    if bin_dtype != np.uint32:
        narrow = lax.bitcast_convert_type(narrow.reshape(len(chunk), words.shape[1], -1), jnp.uint32)
    return put(words, narrow, bounds[0]), (is_row & (indices == 0)).any()


# Encoding on the "loops" back end. Rows are flattened, so one kernel serves any number of features.


def chunk_encoder(
    lookup: Lookup, n_rows: int, bin_dtype: np.dtype, runtime: Runtime
) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """Return the number of values in a chunk, and a function from such a chunk to its bin indices."""
    n_features = len(lookup.scale.floor)
    with runtime.scope():
        tables = jax.device_put(
            (lookup.for_flat_rows(round_up(n_features + _TILE, 2 * _TILE, 8)), np.uint32(n_features))
        )
    is_large = n_rows * n_features >= 16 * _LARGE_FLAT_CHUNK
    n_values = round_up(n_features, _LARGE_FLAT_CHUNK if is_large else _FLAT_CHUNK)
    return n_values, lambda values: np.asarray(encode_flat_chunk(values, *tables, bin_dtype))


@kernel("bin_dtype")
def encode_flat_chunk(values: Array, lookup: Lookup, n_features: Array, bin_dtype: np.dtype) -> Array:
    def encode_tile(feature: Array, tile: Array) -> tuple[Array, Array]:
        scale = Scale(*(stretch(field, feature, _TILE) for field in lookup.scale))
        indices = look_up(JAX, lookup._replace(scale=scale), tile)
        return lax.rem(feature + _TILE, n_features), jnp.astype(indices, bin_dtype)

    return native(lambda: lax.scan(encode_tile, jnp.uint32(0), values.reshape(-1, _TILE))[1])().ravel()

"""Binning on the "arrays" back end, a chunk of rows at a time, so that scratch memory stays small."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree._data.binning.bins import PADDING
from jaxtree._data.binning.lookup import Lookup, look_up
from jaxtree._data.binning.survey import MOST_STRAYS
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.xla import put

CHUNK_CELLS = 2**25  # encoded in one call
STRAY_ROWS = 2**22  # of one column, searched in one call


def fetch_rows(matrix: Array, rows: np.ndarray | None, runtime: Runtime) -> np.ndarray:
    with runtime.scope():
        return jax.device_get(matrix if rows is None else take_rows(matrix, jax.device_put(rows)))


@kernel()
def take_rows(matrix: Array, rows: Array) -> Array:
    return matrix[rows]


def strays_on_device(
    matrix: Array, column: int, present: np.ndarray | None, known: np.ndarray, max_bins: int
) -> tuple[np.ndarray, bool]:
    """As `find_strays`."""
    size = min(STRAY_ROWS, len(matrix))
    padded = jax.device_put(np.append(known, np.full(max_bins + 1 - len(known), np.nan, known.dtype)))
    found = []
    for start in range(0, len(matrix), size):
        first = min(start, len(matrix) - size)  # the last chunk overlaps the one before, to keep its shape
        counted = None if present is None else present[first : first + size]
        found.append(strays_in_chunk(matrix, *jax.device_put((first, column, counted)), padded, size))
    strays, has_missing = zip(*jax.device_get(found), strict=True)
    distinct = np.unique(strays)
    return distinct[~np.isnan(distinct)][:MOST_STRAYS], any(has_missing)


@kernel("n_rows")
def strays_in_chunk(
    matrix: Array, first: Array, column: Array, counted: Array | None, known: Array, n_rows: int
) -> tuple[Array, Array]:
    """The lowest values that are not known, filled up with NaN, and whether any is missing."""
    cells = lax.dynamic_slice(matrix, (first, column), (n_rows, 1))[:, 0]
    cells = jnp.where(jnp.abs(cells) < jnp.finfo(cells.dtype).tiny, 0, cells)
    counted = jnp.ones(n_rows, bool) if counted is None else counted
    is_stray = counted & (known[jnp.searchsorted(known, cells, method="scan_unrolled")] != cells)
    strays = jnp.unique(jnp.where(is_stray, cells, jnp.nan), size=MOST_STRAYS, fill_value=jnp.nan)
    return strays, (counted & jnp.isnan(cells)).any()


def rows_per_chunk(n_columns: int, capacity: int) -> int:
    """A power of two, so that the chunks tile the capacity."""
    return min(max(CHUNK_CELLS // round_up(n_columns), 1), capacity)


def encode_on_device(
    matrix: np.ndarray | Array,
    columns: np.ndarray,
    lookup: Lookup,
    bin_dtype: np.dtype,
    capacity: int,
    runtime: Runtime,
) -> tuple[Array, bool]:
    """As `encode`. A table on the host goes to the device a chunk at a time."""
    size = rows_per_chunk(matrix.shape[1], capacity)
    with runtime.scope():
        columns, lookup = jax.device_put((columns, lookup), runtime.device)
        words, has_missing = no_words(capacity, len(columns) * bin_dtype.itemsize // 4), False
        for first in range(0, len(matrix), size):
            bounds = jax.device_put(np.array([first, len(matrix)]), runtime.device)
            chunk = jax.device_put(_chunk_of(matrix, first, size), runtime.device)
            words, misses = encode_chunk(words, chunk, bounds, columns, lookup, bin_dtype)
            has_missing |= bool(jax.device_get(misses))
    return words, has_missing


def _chunk_of(matrix: np.ndarray | Array, first: int, size: int) -> np.ndarray | Array:
    if not isinstance(matrix, np.ndarray):
        return cut_rows(matrix, jax.device_put(first), size)
    rows = matrix[first : first + size]
    return rows if len(rows) == size else np.pad(rows, ((0, size - len(rows)), (0, 0)))


@kernel("n_rows")
def cut_rows(matrix: Array, first: Array, n_rows: int) -> Array:
    return matrix.at[first + jnp.arange(n_rows)].get(mode="clip", wrap_negative_indices=False)


@kernel("capacity", "n_words")
def no_words(capacity: int, n_words: int) -> Array:
    return jnp.zeros((capacity, n_words), jnp.uint32)


@kernel("bin_dtype", donate_argnums=0)
def encode_chunk(
    words: Array, chunk: Array, bounds: Array, columns: Array, lookup: Lookup, bin_dtype: np.dtype
) -> tuple[Array, Array]:
    """`bounds` holds the chunk's first row, and the number of rows in the table."""
    is_row = (bounds[0] + jnp.arange(len(chunk)) < bounds[1])[:, None]
    codes = look_up(JAX, lookup, jnp.where(columns == PADDING, 0, chunk[:, columns]))
    own = jnp.where(is_row, codes, 0).astype(bin_dtype)
    if bin_dtype != np.uint32:
        own = lax.bitcast_convert_type(own.reshape(len(chunk), words.shape[1], -1), jnp.uint32)
    return put(words, own, bounds[0]), (is_row & (codes == 0)).any()

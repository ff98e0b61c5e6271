"""Replace each value by its code: 0 if it is missing, else one more than its bin."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._runtime import Runtime, aligned_empty, round_up
from .._xla import take
from .bins import Bins, without_subnormals

PADDING = -1  # in place of a column: codes that are all 1, so that no test is found
_CELLS_WORTH_A_COMPILE = 2**19
_CELLS_PER_CALL = 2**18


def encode(matrix: Any, columns: np.ndarray, bins: list[Bins], runtime: Runtime) -> tuple[Any, bool]:
    """The given columns' codes, packed into uint32 words [row, word], and whether any value is missing.

    Spare rows round the shape up, so that tables of about one size share their compiled kernels.
    """
    n_rows = matrix.shape[0]
    uppers = [np.zeros(1) if column == PADDING else bins[column].upper for column in columns]
    most_bins = max(map(len, uppers))
    code_type = np.min_scalar_type(most_bins)
    capacity = round_up(n_rows, 2**14, 4 if runtime.on_cpu else 2)
    by_search = n_rows * len(columns) < _CELLS_WORTH_A_COMPILE or most_bins > n_rows // 8
    if not by_search:
        edges = np.full((len(columns), round_up(most_bins, 16, 4)), np.inf, matrix.dtype)
        for row, upper in zip(edges, uppers, strict=True):
            row[: len(upper) - 1] = upper[:-1]
        if not runtime.on_cpu:
            with runtime.scope():
                placed = jax.device_put((matrix, columns, edges), runtime.device)
                words, has_missing = _encode_table(*placed, code_type, capacity)
                return words, bool(jax.device_get(has_missing))

    matrix = jax.device_get(matrix)  # on a CPU this is a view
    codes = aligned_empty((capacity, len(columns)), code_type)
    if by_search:
        has_missing = _encode_by_search(matrix, columns, uppers, codes[:n_rows], runtime)
    else:
        has_missing = _encode_in_chunks(matrix, columns, edges, codes[:n_rows], runtime)
    return jax.device_put(codes.view(np.uint32), runtime.device), has_missing


def _encode_by_search(
    matrix: np.ndarray, columns: np.ndarray, uppers: list[np.ndarray], codes: np.ndarray, runtime: Runtime
) -> bool:
    def encode_columns(first: int) -> bool:
        group = slice(first, first + step)
        cells = without_subnormals(matrix.T[columns[group]])
        found = np.ones(cells.shape, codes.dtype)
        for values, upper, out in zip(cells, uppers[group], found, strict=True):
            order = values.argsort()  # a search for values in order is several times faster
            out[order] = np.searchsorted(upper[:-1], values[order]) + 1
        is_missing = np.isnan(cells) & (columns[group] != PADDING)[:, None]
        found[is_missing] = 0
        codes[:, group] = found.T
        return bool(is_missing.any())

    step = min(32, -(-len(columns) // runtime.n_threads))
    return any(runtime.map(encode_columns, range(0, len(columns), step)))


def _encode_in_chunks(
    matrix: np.ndarray, columns: np.ndarray, edges: np.ndarray, codes: np.ndarray, runtime: Runtime
) -> bool:
    step = max(_CELLS_PER_CALL // len(columns), 1)
    with runtime.scope():
        placed = jax.device_put((columns, edges), runtime.device)

    def encode_rows(first: int) -> bool:
        rows = matrix[first : first + step]
        chunk = aligned_empty((step, matrix.shape[1]), matrix.dtype)
        chunk[: len(rows)] = rows
        found = np.asarray(_encode(chunk, *placed, codes.dtype))[: len(rows)]
        codes[first : first + step] = found
        return not found.min()

    return any(runtime.map(encode_rows, range(0, len(matrix), step)))


@partial(jax.jit, static_argnames="code_type")
def _encode(matrix: jax.Array, columns: jax.Array, edges: jax.Array, code_type: np.dtype) -> jax.Array:
    cells = take(matrix, (slice(None), jnp.maximum(columns, 0)))
    cells = jnp.where((jnp.abs(cells) < jnp.finfo(cells.dtype).tiny) | (columns == PADDING), 0, cells)
    width = edges.shape[1]
    first = jnp.arange(len(columns), dtype=jnp.int32) * width
    found = jnp.broadcast_to(first, cells.shape)
    while width := width // 2:  # a binary search, unrolled so that it fuses into one loop
        found += jnp.where(take(edges.ravel(), found + (width - 1)) < cells, jnp.int32(width), 0)
    return jnp.where(jnp.isnan(cells), 0, found - first + 1).astype(code_type)


@partial(jax.jit, static_argnames=("code_type", "capacity"))
def _encode_table(
    matrix: jax.Array, columns: jax.Array, edges: jax.Array, code_type: np.dtype, capacity: int
) -> tuple[jax.Array, jax.Array]:
    codes = _encode(matrix, columns, edges, code_type)
    padded = jnp.pad(codes, ((0, capacity - len(codes)), (0, 0)))
    if code_type != np.uint32:
        padded = lax.bitcast_convert_type(padded.reshape(capacity, -1, 4 // code_type.itemsize), jnp.uint32)
    return padded, (codes == 0).any()

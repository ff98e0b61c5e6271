"""Replace each value by its code: 0 if it is missing, else one more than its bin."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._runtime import Runtime, aligned_empty, round_up
from .._xla import native, take
from .bins import TableBins, without_subnormals

PADDING = -1  # in place of a column: codes that are all 1, so that no test is found
_CELLS_WORTH_A_COMPILE = 2**19
_CELLS_PER_CALL = 2**18
_ROWS_PER_STEP = 4
_COUNTED_EDGES = 32


def encode(matrix: Any, columns: np.ndarray, bins: TableBins, runtime: Runtime) -> tuple[Any, bool]:
    """The given columns' codes, packed into uint32 words [row, word], and whether any value is missing.

    Spare rows round the shape up, so that tables of about one size share their compiled kernels.
    """
    n_rows = matrix.shape[0]
    uppers = [np.zeros(1) if column == PADDING else bins.upper_of(column) for column in columns]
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
    n_columns = len(columns)
    step = max(_CELLS_PER_CALL // (n_columns * _ROWS_PER_STEP), 1) * _ROWS_PER_STEP
    in_order = np.array_equal(columns, np.arange(matrix.shape[1]))
    with runtime.scope():
        placed = jax.device_put((columns == PADDING, edges), runtime.device)

    def encode_rows(first: int) -> bool:
        rows = matrix[first : first + step]
        chunk = aligned_empty((step, n_columns), matrix.dtype)
        chunk[: len(rows)] = rows if in_order else rows[:, columns]
        found = np.asarray(_encode_chunk(chunk, *placed, codes.dtype))[: len(rows)]
        codes[first : first + step] = found
        return not found.min()

    return any(runtime.map(encode_rows, range(0, len(matrix), step)))


def _coder(
    is_padding: jax.Array, edges: jax.Array, n_rows: int, apart: Any
) -> Callable[[jax.Array], jax.Array]:
    """A function from the cells of `n_rows` rows, flat, to their codes.

    Gathers cost more than comparisons, so it counts every few edges, and only then searches by halves.
    """
    n_columns, n_edges = edges.shape
    flat_edges, span = edges.ravel(), max(n_edges // _COUNTED_EDGES, 1)
    counted, first, is_padding = apart(
        lambda: (
            jnp.tile(edges[:, span - 1 : -1 : span].T, n_rows),
            jnp.tile(jnp.arange(n_columns, dtype=jnp.int32) * n_edges, n_rows),
            jnp.tile(is_padding, n_rows),
        )
    )

    def count(cells: jax.Array) -> jax.Array:
        return first + span * sum((edge < cells).astype(jnp.int32) for edge in counted)

    def halve(cells: jax.Array, found: jax.Array, half: int) -> jax.Array:
        return found + jnp.where(take(flat_edges, found + (half - 1)) < cells, jnp.int32(half), 0)

    def code(given: jax.Array) -> jax.Array:
        cells = apart(
            lambda: jnp.where((jnp.abs(given) < jnp.finfo(given.dtype).tiny) | is_padding, 0, given)
        )
        found, half = apart(partial(count, cells)), span
        while half := half // 2:
            found = apart(partial(halve, cells, found, half))
        return jnp.where(jnp.isnan(cells), 0, found - first + 1)

    return code


@partial(jax.jit, static_argnames="code_type")
def _encode_chunk(
    chunk: jax.Array, is_padding: jax.Array, edges: jax.Array, code_type: np.dtype
) -> jax.Array:
    def encode_all() -> jax.Array:
        n_rows = _ROWS_PER_STEP if len(edges) <= 64 else 1
        code = _coder(is_padding, edges, n_rows, lambda compute: native(compute)())
        return lax.map(lambda cells: code(cells).astype(code_type), chunk.reshape(-1, n_rows * len(edges)))

    return native(encode_all)().reshape(chunk.shape)


@partial(jax.jit, static_argnames=("code_type", "capacity"))
def _encode_table(
    matrix: jax.Array, columns: jax.Array, edges: jax.Array, code_type: np.dtype, capacity: int
) -> tuple[jax.Array, jax.Array]:
    code = _coder(columns == PADDING, edges, 1, lambda compute: compute())
    codes = jax.vmap(code)(matrix[:, columns]).astype(code_type)
    padded = jnp.pad(codes, ((0, capacity - len(codes)), (0, 0)))
    if code_type != np.uint32:
        padded = lax.bitcast_convert_type(padded.reshape(capacity, -1, 4 // code_type.itemsize), jnp.uint32)
    return padded, (codes == 0).any()

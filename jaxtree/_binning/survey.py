"""Find each column's bins, from a fixed sample and, where that shows few values, from all rows."""

from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._runtime import Runtime
from .bins import Bins, TableBins, count_values, make_bins

SAMPLE_ROWS = 2**16
_MOST_STRAYS = 2**16
_COLUMNS_PER_TASK = 16  # a cache line of float32


def survey(
    matrix: Any,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    """Each column's bins, and whether it can part any rows."""
    n_rows, n_columns = matrix.shape
    present = None if weights is None or weights.all() else weights > 0
    rows = sample_rows(n_rows, weights, max_bins)
    is_whole = rows is None or max_bins >= len(rows)
    with runtime.scope():
        sample = _fetch_rows(matrix, rows)
    is_varied = np.empty(n_columns, bool)

    def survey_columns(columns: range) -> list[Bins]:
        found = []
        for column, drawn in zip(columns, sample[:, columns.start : columns.stop].T.copy(), strict=True):
            if n_categories[column]:
                is_varied[column] = n_categories[column] > 1 or not is_whole or np.isnan(drawn).any()
                found.append(Bins(np.arange(float(n_categories[column])), True))
                continue
            values, counts = count_values(drawn)
            strays, has_missing = values[:0], counts.sum() < len(drawn)
            if len(values) <= max_bins and not is_whole:
                strays, has_missing = _strays(matrix, column, present, values, max_bins)
            bins = bins_with_strays(values, counts, strays, max_bins, is_float32[column], on_values)
            is_varied[column] = len(bins.upper) + has_missing > 1
            found.append(bins)
        return found

    step = min(_COLUMNS_PER_TASK, -(-n_columns // runtime.n_threads))
    tasks = [range(first, min(first + step, n_columns)) for first in range(0, n_columns, step)]
    return TableBins(chain.from_iterable(runtime.stream(survey_columns, tasks))), is_varied


def bins_with_strays(
    values: np.ndarray,
    counts: np.ndarray,
    strays: np.ndarray,
    max_bins: int,
    is_float32: bool,
    on_values: bool,
) -> Bins:
    """`strays` are the values that the sample missed. Each counts as seen once."""
    if len(strays := strays[:_MOST_STRAYS]):
        order = np.argsort(merged := np.concatenate([values, strays]))
        values, counts = merged[order], np.append(counts, np.ones(len(strays), int))[order]
    return make_bins(values, counts, max_bins, is_float32, on_values)


def sample_rows(n_rows: int, weights: np.ndarray | None, max_bins: int) -> np.ndarray | None:
    """The rows that shape the bins; None for all."""
    size = max(SAMPLE_ROWS, 8 * max_bins)
    if weights is None and n_rows <= size:
        return None
    if weights is not None and np.count_nonzero(weights) <= max_bins:
        return np.flatnonzero(weights)
    return _sample_rows(n_rows, weights, size)


def _sample_rows(n_rows: int, weights: np.ndarray | None, size: int) -> np.ndarray:
    """One row from each of `size` equal stretches of the weight, the same on every run."""
    places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    if weights is None:
        return (places * n_rows).astype(np.int64)
    below = np.cumsum(weights / weights.max())
    return np.searchsorted(below, places * below[-1])


def _fetch_rows(matrix: Any, rows: np.ndarray | None) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        if rows is None:
            return matrix
        return matrix.T.take(rows, axis=1).T if matrix.flags.f_contiguous else matrix[rows]
    return jax.device_get(matrix if rows is None else _take_rows(matrix, jax.device_put(rows)))


@jax.jit
def _take_rows(matrix: jax.Array, rows: jax.Array) -> jax.Array:
    return matrix[rows]


def _strays(
    matrix: Any, column: int, present: np.ndarray | None, known: np.ndarray, max_bins: int
) -> tuple[np.ndarray, bool]:
    """The column's values that the sample missed, and whether any value is missing."""
    if isinstance(matrix, np.ndarray):
        cells = matrix[:, column] if present is None else matrix[:, column][present]
        values, counts = count_values(np.ascontiguousarray(cells))
        return np.setdiff1d(values, known, assume_unique=True)[:_MOST_STRAYS], counts.sum() < len(cells)
    padded = np.append(known, np.full(max_bins + 1 - len(known), np.nan, known.dtype))
    strays, has_missing = jax.device_get(_device_strays(matrix, *jax.device_put((column, present, padded))))
    return strays[~np.isnan(strays)], bool(has_missing)


@jax.jit
def _device_strays(
    matrix: jax.Array, column: jax.Array, present: jax.Array | None, known: jax.Array
) -> tuple[jax.Array, jax.Array]:
    cells = matrix[:, column]
    cells = jnp.where(jnp.abs(cells) < jnp.finfo(cells.dtype).tiny, 0, cells)
    counted = jnp.ones(len(cells), bool) if present is None else present
    is_stray = counted & (known[jnp.searchsorted(known, cells)] != cells)
    strays = jnp.unique(jnp.where(is_stray, cells, jnp.nan), size=_MOST_STRAYS, fill_value=jnp.nan)
    return strays, (counted & jnp.isnan(cells)).any()

"""Find each column's bins, from a fixed sample and, where that shows few values, from all rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from jaxtree._data.binning.bins import Bins, TableBins, category_bins, count_values, make_bins
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.runtime import Runtime

SAMPLE_ROWS = 2**16
MOST_STRAYS = 2**16
_COLUMNS_PER_TASK = 16  # a cache line of float32
_CELLS_PER_TURN = 2**16  # of the sample, which are transposed while they are in the cache

Strays = tuple[
    np.ndarray, bool
]  # a column's lowest values that the sample missed, and whether any is missing


def survey(
    matrix: Array,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    """Each column's bins, and whether it can part any rows."""
    present = None if weights is None or weights.all() else weights > 0
    rows = sample_rows(len(matrix), weights, max_bins)
    strays_of = None if is_whole(rows, max_bins) else partial(find_strays, matrix, present, max_bins)
    sample = sample_columns(matrix, rows, runtime)
    return bins_of_sample(sample, strays_of, n_categories, is_float32, max_bins, on_values, runtime)


def bins_of_sample(
    sample: np.ndarray,
    strays_of: Callable[[int, np.ndarray], Strays] | None,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    """`strays_of` takes a column and the values in its sample. It is None if the sample is every row."""
    n_columns = len(sample)
    is_varied = np.empty(n_columns, bool)

    def survey_columns(columns: range) -> list[Bins]:
        found = []
        for column, drawn in zip(
            columns, np.ascontiguousarray(sample[columns.start : columns.stop]), strict=True
        ):
            if n_categories[column]:
                is_varied[column] = n_categories[column] > 1 or bool(strays_of) or np.isnan(drawn).any()
                found.append(category_bins(n_categories[column]))
                continue
            values, counts = count_values(drawn)
            strays, has_missing = values[:0], counts.sum() < len(drawn)
            if len(values) <= max_bins and strays_of:
                strays, has_missing = strays_of(column, values)
            bins = bins_with_strays(values, counts, strays, max_bins, is_float32[column], on_values)
            is_varied[column] = len(bins.upper) + has_missing > 1
            found.append(bins)
        return found

    step = min(_COLUMNS_PER_TASK, -(-n_columns // runtime.n_threads))
    tasks = [range(first, min(first + step, n_columns)) for first in range(0, n_columns, step)]
    return TableBins.join(chain.from_iterable(runtime.stream(survey_columns, tasks)), sample.dtype), is_varied


def bins_with_strays(
    values: np.ndarray,
    counts: np.ndarray,
    strays: np.ndarray,
    max_bins: int,
    is_float32: bool,
    on_values: bool,
) -> Bins:
    """`strays` are the values that the sample missed. Each counts as seen once."""
    if len(strays := strays[:MOST_STRAYS]):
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
    return draw_rows(n_rows, weights, size)


def is_whole(rows: np.ndarray | None, max_bins: int) -> bool:
    """Whether such a sample is every row of positive weight."""
    return rows is None or max_bins >= len(rows)


def draw_rows(n_rows: int, weights: np.ndarray | None, size: int) -> np.ndarray:
    """One row from each of `size` equal stretches of the weight, the same on every run."""
    places = sample_places(size)
    if weights is None:
        return (places * n_rows).astype(np.int64)
    below = np.cumsum(weights / weights.max())
    return np.searchsorted(below, places * below[-1])


def sample_places(size: int) -> np.ndarray:
    return (np.arange(size) + np.random.default_rng(0).random(size)) / size


def sample_columns(matrix: Array, rows: np.ndarray | None, runtime: Runtime) -> np.ndarray:
    """The given rows on the host, as [column, row]."""
    if not isinstance(matrix, np.ndarray):
        from jaxtree._data.binning.device import fetch_rows

        return fetch_rows(matrix, rows, runtime).T
    if rows is None:
        return matrix.T
    if not matrix.flags.c_contiguous:
        return matrix.T.take(rows, axis=1) if matrix.flags.f_contiguous else matrix[rows].T
    sample = np.empty((matrix.shape[1], len(rows)), matrix.dtype)
    step = max(_CELLS_PER_TURN // len(sample), 64)

    def turn(first: int) -> None:
        sample[:, first : first + step] = matrix.take(rows[first : first + step], axis=0).T

    runtime.map(turn, range(0, len(rows), step))
    return sample


def find_strays(
    matrix: Array, present: np.ndarray | None, max_bins: int, column: int, known: np.ndarray
) -> Strays:
    if not isinstance(matrix, np.ndarray):
        from jaxtree._data.binning.device import strays_on_device

        return strays_on_device(matrix, column, present, known, max_bins)
    cells = matrix[:, column] if present is None else matrix[:, column][present]
    values, counts = count_values(np.ascontiguousarray(cells))
    return np.setdiff1d(values, known, assume_unique=True)[:MOST_STRAYS], counts.sum() < len(cells)

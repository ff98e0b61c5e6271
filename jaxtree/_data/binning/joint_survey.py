"""The bins that `survey` would find in several processes' rows, from their counts of each column's values."""

from typing import Any

import numpy as np

from jaxtree._data.binning.bins import Bins, TableBins, category_bins, count_values, make_bins
from jaxtree._data.binning.survey import (
    MOST_STRAYS,
    SAMPLE_ROWS,
    draw_rows,
    find_strays,
    sample_columns,
    sample_places,
)
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.runtime import Runtime

MOST_ROWS_FOR_JOINT_EXACT_BINS = 1_000_000  # every process keeps every distinct value
_VALUES_AT_ONCE = 2**21

Counted = tuple[np.ndarray, np.ndarray, bool]  # distinct values, their counts, and whether any is missing


def survey_jointly(
    matrix: np.ndarray,
    n_categories: np.ndarray,
    is_float32: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    on_values: bool,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    processes = Processes.of(runtime)
    present = None if weights is None else weights > 0
    rows, n_drawn, is_whole = _own_sample(len(matrix), weights, max_bins, processes)
    sample = sample_columns(matrix, rows, runtime)

    def in_sample(column: int) -> Counted:
        values, counts = count_values(sample[column])
        return values, counts, counts.sum() < sample.shape[1]

    def beyond_sample(column: int) -> Counted:
        strays, has_missing = find_strays(matrix, present, max_bins, column, found[column][0])
        return strays, np.ones(len(strays), np.int64), has_missing

    def bins_of(column: int) -> tuple[Bins, bool]:
        values, counts, has_missing = found[column]
        if n_categories[column]:
            is_varied = n_categories[column] > 1 or not is_whole or has_missing
            return category_bins(n_categories[column]), is_varied
        bins = make_bins(values, counts, max_bins, is_float32[column], on_values)
        return bins, len(values) + has_missing > 1

    results, step = [], max(_VALUES_AT_ONCE // n_drawn, 1)
    for first in range(0, matrix.shape[1], step):
        columns = range(first, min(first + step, matrix.shape[1]))
        found = dict(zip(columns, _merged(runtime.map(in_sample, columns), processes), strict=True))
        few = [column for column in columns if not n_categories[column] and len(found[column][0]) <= max_bins]
        if few and not is_whole:
            for column, (strays, _, has_missing) in zip(
                few, _merged(runtime.map(beyond_sample, few), processes), strict=True
            ):
                values, counts, _ = found[column]
                order = np.argsort(merged := np.concatenate([values, strays[:MOST_STRAYS]]))
                counts = np.append(counts, np.ones(len(merged) - len(values), np.int64))
                found[column] = merged[order], counts[order], has_missing
        results += runtime.map(bins_of, columns)
    bins, is_varied = zip(*results, strict=True)
    return TableBins.join(bins, matrix.dtype), np.array(is_varied)


def _own_sample(
    n_own: int, weights: np.ndarray | None, max_bins: int, processes: Processes
) -> tuple[np.ndarray | None, int, bool]:
    """This process's rows of the fixed sample, the whole sample's size, and whether that is every row."""
    size, sizes = max(SAMPLE_ROWS, 8 * max_bins), processes.each(n_own)
    n_present = int(sizes.sum() if weights is None else processes.sum(np.count_nonzero(weights)))
    if max_bins >= n_present or (weights is None and n_present <= size):
        return None if weights is None else np.flatnonzero(weights), n_present, True
    if weights is None:
        rows = draw_rows(n_present, None, size) - sizes[: processes.rank].sum()
        return rows[(rows >= 0) & (rows < n_own)], size, False
    present = np.flatnonzero(weights)
    below = np.cumsum(weights[present] / processes.max(weights.max(initial=0)))
    ends = np.append(0, processes.each(below.max(initial=0)).cumsum())
    places = sample_places(size) * ends[-1]
    start, stop = ends[processes.rank : processes.rank + 2]
    drawn = np.searchsorted(below, places[(places > start) & (places <= stop)] - start)
    return present[np.minimum(drawn, len(present) - 1)], size, False


def _merged(own: list[Counted], processes: Processes) -> list[Counted]:
    has_missing = processes.sum([int(has_missing) for _, _, has_missing in own])
    gathered: Any = processes.gather_arrays([array for counted in own for array in counted[:2]])
    merged = []
    for index in range(len(own)):
        values, counts = (np.concatenate([arrays[2 * index + k] for arrays in gathered]) for k in range(2))
        values, place = np.unique(values, return_inverse=True)
        merged.append((values, np.bincount(place, counts).astype(np.int64), bool(has_missing[index])))
    return merged

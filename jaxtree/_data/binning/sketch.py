"""Find each column's bins from a quantile sketch: the counts of its values in a fixed sample of the rows.

If the sample shows no more values than there are bins, the values that it missed are added, so that a rare
one still gets its own bin. Dense, sparse, batched and distributed tables all go through `find_bins`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from jaxtree._data.binning.bins import MAX_UNSAMPLED, BinningParams, Bins, TableBins, ValueCounts, make_bins
from jaxtree._distributed.processes import SINGLE_PROCESS, Processes
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.runtime import Runtime

SAMPLE_ROWS = 2**16
_COLUMNS_PER_TASK = 16  # a cache line of float32
_VALUES_PER_GROUP = 2**21  # bounds the memory of the sketches that are held, or sent, together
_VALUES_PER_TRANSPOSE = 2**16  # these stay in the cache

# From a column and the values in its sample, to the lowest other values in its rows of positive weight.
FindUnsampled = Callable[[int, np.ndarray], ValueCounts]


class RowSample(NamedTuple):
    """The rows that decide the bins."""

    rows: np.ndarray | None  # this process's, in order and perhaps repeated; None for all
    size: int  # over all the processes
    is_complete: bool  # it holds every row of positive weight


def find_bins(
    columns: Sequence[int],
    sample: RowSample,
    count_sampled: Callable[[int], ValueCounts],
    find_unsampled: FindUnsampled,
    params: BinningParams,
    runtime: Runtime,
) -> Iterator[tuple[Bins, bool]]:
    """Yield each column's bins, and whether it varies, from the sketches of all the processes."""
    processes = Processes.from_runtime(runtime)

    def sketch_all(sketch: Callable[[int], ValueCounts], group: Sequence[int]) -> dict[int, ValueCounts]:
        return dict(zip(group, _merge_processes(runtime.map(sketch, group), processes), strict=True))

    def is_varied(column: int, sketch: ValueCounts, bins: Bins) -> bool:
        # The rows of a categorical column that are outside the sample are not searched.
        may_be_missing = sketch.has_missing or (params.n_categories[column] and not sample.is_complete)
        return len(bins.upper) + bool(may_be_missing) > 1

    def bin_group(group: Sequence[int]) -> list[tuple[Bins, bool]]:
        sketches = sketch_all(count_sampled, group)
        few_valued = [
            j for j in group if not params.n_categories[j] and len(sketches[j].values) <= params.max_bins
        ]
        if few_valued and not sample.is_complete:
            for column, found in sketch_all(
                lambda j: find_unsampled(j, sketches[j].values), few_valued
            ).items():
                unsampled = ValueCounts.once_each(found.values[:MAX_UNSAMPLED], found.has_missing)
                sketches[column] = ValueCounts.merge([sketches[column], unsampled])
        binned = zip(group, make_bins(sketches, params), strict=True)
        return [(bins, is_varied(column, sketches[column], bins)) for column, bins in binned]

    step = max(_VALUES_PER_GROUP // sample.size, 1)
    if processes.size == 1:
        step = min(step, _COLUMNS_PER_TASK, -(-len(columns) // runtime.n_threads))
    groups = [columns[first : first + step] for first in range(0, len(columns), step)]
    # Several processes must send their groups in the same order, so their threads work within a group.
    return chain.from_iterable(
        runtime.stream(bin_group, groups) if processes.size == 1 else map(bin_group, groups)
    )


def find_dense_bins(
    matrix: Array, weights: np.ndarray | None, params: BinningParams, runtime: Runtime
) -> tuple[TableBins, np.ndarray]:
    """Return the bins of a matrix on the host or a device, and a mask of the columns that vary."""
    sample = sample_rows(len(matrix), weights, params.max_bins, Processes.from_runtime(runtime))
    is_present = None if weights is None or weights.all() else weights > 0
    find_unsampled = partial(_find_unsampled, matrix, is_present, params.max_bins)
    return bins_from_sample(
        _take_sample(matrix, sample.rows, runtime), sample, find_unsampled, params, runtime
    )


def bins_from_sample(
    sampled: np.ndarray,
    sample: RowSample,
    find_unsampled: FindUnsampled,
    params: BinningParams,
    runtime: Runtime,
) -> tuple[TableBins, np.ndarray]:
    """Return the bins for sampled values [column, row], and a mask of the columns that vary."""

    def count_sampled(column: int) -> ValueCounts:
        values = sampled[column]
        if params.n_categories[column]:  # its bins are known
            return ValueCounts.once_each(np.empty(0, values.dtype), bool(np.isnan(values).any()))
        return ValueCounts.from_values(values)

    found = find_bins(range(len(sampled)), sample, count_sampled, find_unsampled, params, runtime)
    return join_bins(found, sampled.dtype)


def join_bins(found: Iterable[tuple[Bins, bool]], dtype: np.dtype) -> tuple[TableBins, np.ndarray]:
    """Collect each column's bins and whether it varies, taking one column at a time."""
    varies = []

    def each_column() -> Iterator[Bins]:
        for bins, is_varied in found:
            varies.append(is_varied)
            yield bins

    return TableBins.join(each_column(), dtype), np.array(varies)


def _merge_processes(local: list[ValueCounts], processes: Processes) -> list[ValueCounts]:
    """Merge each column's sketches from all the processes."""
    if processes.size == 1:
        return local
    has_missing = (processes.sum([int(sketch.has_missing) for sketch in local]) > 0).tolist()
    gathered = processes.gather_arrays(
        [sketch.values for sketch in local] + [sketch.counts for sketch in local]
    )
    return [
        ValueCounts.merge(
            [ValueCounts(arrays[j], arrays[len(local) + j], has_missing[j]) for arrays in gathered]
        )
        for j in range(len(local))
    ]


def sample_rows(
    n_rows: int, weights: np.ndarray | None, max_bins: int, processes: Processes = SINGLE_PROCESS
) -> RowSample:
    """Draw one row from each of many equal intervals of the cumulative weight, the same on every run.

    The processes' rows are taken end to end, and each process keeps the draws that fall among its own.
    """
    size = max(SAMPLE_ROWS, 8 * max_bins)
    n_present = int(processes.sum(n_rows if weights is None else np.count_nonzero(weights)))
    if n_present <= (size if weights is None else max_bins):
        return RowSample(None if weights is None else np.flatnonzero(weights), n_present, True)
    quantiles = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    if weights is None:
        rows = (quantiles * n_present).astype(np.int64) - processes.offset(n_rows)
        return RowSample(rows[(rows >= 0) & (rows < n_rows)], size, False)
    cumulative = np.cumsum(weights / processes.max(weights.max(initial=0)))
    total = cumulative[-1] if n_rows else 0.0
    bounds = np.append(0, processes.each(total).cumsum())
    draws, (start, stop) = quantiles * bounds[-1], bounds[processes.rank : processes.rank + 2]
    local = draws[(draws > start) & (draws <= stop)] - start
    return RowSample(cumulative.searchsorted(np.minimum(local, total)), size, False)


def _take_sample(matrix: Array, rows: np.ndarray | None, runtime: Runtime) -> np.ndarray:
    """Return the given rows on the host, as [column, row]."""
    if not isinstance(matrix, np.ndarray):
        from jaxtree._data.binning.kernels import fetch_rows

        return fetch_rows(matrix, rows, runtime).T
    if rows is None:
        return matrix.T
    if not matrix.flags.c_contiguous:
        return matrix.T.take(rows, axis=1) if matrix.flags.f_contiguous else matrix[rows].T
    sampled = np.empty((matrix.shape[1], len(rows)), matrix.dtype)
    step = max(_VALUES_PER_TRANSPOSE // len(sampled), 64)

    def transpose(first: int) -> None:
        sampled[:, first : first + step] = matrix.take(rows[first : first + step], axis=0).T

    runtime.map(transpose, range(0, len(rows), step))
    return sampled


def _find_unsampled(
    matrix: Array, is_present: np.ndarray | None, max_bins: int, column: int, sampled: np.ndarray
) -> ValueCounts:
    if not isinstance(matrix, np.ndarray):
        from jaxtree._data.binning.kernels import find_unsampled_on_device

        return find_unsampled_on_device(matrix, column, is_present, sampled, max_bins)
    values = matrix[:, column] if is_present is None else matrix[:, column][is_present]
    found = ValueCounts.from_values(values)
    return unsampled_among(found.values, sampled, found.has_missing)


def unsampled_among(distinct: np.ndarray, sampled: np.ndarray, has_missing: bool) -> ValueCounts:
    """Return the lowest of a column's distinct values that are not in its sample."""
    return ValueCounts.once_each(
        np.setdiff1d(distinct, sampled, assume_unique=True)[:MAX_UNSAMPLED], has_missing
    )

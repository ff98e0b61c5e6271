"""A bin for every value. One sort of a column then gives both its bins and its codes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxtree._data.binning.bins import Bins, TableBins, category_bins, order_of, without_subnormals
from jaxtree._data.binning.encode import ColumnCodes
from jaxtree._runtime.runtime import Runtime

_CELLS_PER_TASK = 2**17


def bin_exactly(
    matrix: np.ndarray, n_categories: np.ndarray, runtime: Runtime
) -> tuple[TableBins, np.ndarray, ColumnCodes]:
    """Each column's bins, whether it can part any rows, and its codes. Every row must have a weight."""
    numeric, step = np.flatnonzero(n_categories == 0), max(_CELLS_PER_TASK // len(matrix), 1)
    groups = [numeric[first : first + step] for first in range(0, len(numeric), step)]
    ranked = (
        column for group in runtime.stream(lambda own: _rank(matrix.T[own]), groups) for column in group
    )
    codes: list[np.ndarray] = []
    is_varied: list[bool] = []

    def each_columns_bins() -> Iterator[Bins]:
        for column, count in enumerate(n_categories):
            bins, own, has_missing = _number_categories(matrix[:, column], count) if count else next(ranked)
            codes.append(own)
            is_varied.append(len(bins.upper) + has_missing > 1)
            yield bins

    bins = TableBins.join(each_columns_bins(), matrix.dtype)
    return bins, np.array(is_varied), lambda columns: np.array([codes[column] for column in columns])


def _number_categories(cells: np.ndarray, n_categories: int) -> tuple[Bins, np.ndarray, bool]:
    codes = np.fmax(cells + 1, 0).astype(np.min_scalar_type(n_categories))  # fmax turns NaN to 0
    return category_bins(n_categories), codes, not codes.all()


def _rank(cells: np.ndarray) -> list[tuple[Bins, np.ndarray, bool]]:
    """For cells [column, row]: each column's bins, its codes, and whether it misses a value."""
    is_known = cells == cells
    cells = without_subnormals(np.fmin(cells, np.inf, order="C"))  # NaN goes last
    order = order_of(cells)
    order += np.arange(0, cells.size, cells.shape[1])[:, None]
    ordered = cells.take(order)
    is_new = np.ones(cells.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
    ranks = is_new.cumsum(axis=1, dtype=np.min_scalar_type(cells.shape[1]))
    codes = np.empty(cells.shape, np.min_scalar_type(ranks[:, -1].max()))
    codes.ravel()[order] = ranks
    codes *= is_known
    n_bins, has_missing = codes.max(axis=1).tolist(), (~is_known.all(axis=1)).tolist()
    return [
        (Bins(ordered[column][is_new[column]][: n_bins[column]], True), codes[column], has_missing[column])
        for column in range(len(cells))
    ]

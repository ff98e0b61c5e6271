"""Choose a column's bins from the counts of its values, and place thresholds between bins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._runtime.arrays import ranges

MAX_BINS = 65_535
MAX_UNSAMPLED = 2**16  # of the values that a column's sample missed, the lowest so many are added to it
PADDING = -1  # in place of a column: a feature whose bin indices are all 1, so that it is never split


class BinningParams(NamedTuple):
    """What decides the bins, apart from the values."""

    n_categories: np.ndarray  # [column]: 0 for a numeric one
    is_float32: np.ndarray  # [column]: whether its edges are rounded to float32
    max_bins: int
    thresholds_on_values: bool  # edges are data values, as in J48, and not midpoints


class ValueCounts(NamedTuple):
    """A column's quantile sketch: the distinct known values of some rows, in order, with their counts."""

    values: np.ndarray
    counts: np.ndarray
    has_missing: bool

    @classmethod
    def from_values(cls, column: np.ndarray) -> ValueCounts:
        """Count the values. Subnormal ones count as zero."""
        values, tiny = np.sort(column[column == column]), np.finfo(column.dtype).tiny
        values[values.searchsorted(-tiny, "right") : values.searchsorted(tiny)] = 0
        is_bound = np.ones(len(values) + 1, bool)
        np.not_equal(values[1:], values[:-1], out=is_bound[1:-1])
        bounds = np.flatnonzero(is_bound)
        return cls(values.take(bounds[:-1]), bounds[1:] - bounds[:-1], len(values) < len(column))

    @classmethod
    def once_each(cls, values: np.ndarray, has_missing: bool) -> ValueCounts:
        """Give each of these sorted, distinct values a count of 1."""
        return cls(values, np.ones(len(values), np.int64), has_missing)

    @classmethod
    def merge(cls, parts: Sequence[ValueCounts]) -> ValueCounts:
        """Return the counts of all the parts' rows together."""
        values, position = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
        counts = np.bincount(position, np.concatenate([part.counts for part in parts])).astype(np.int64)
        return cls(values, counts, any(part.has_missing for part in parts))


class Bins(NamedTuple):
    """One column's bins. Bin i holds the values in (upper[i - 1], upper[i]]; the last has no upper end."""

    upper: np.ndarray
    is_exact: bool  # each bin holds one value, which is its `upper`


class TableBins(NamedTuple):
    """Every column's bins, end to end."""

    upper: np.ndarray  # of the table's own float type
    first: np.ndarray  # [column]: where its bins start in `upper`
    n_bins: np.ndarray
    is_exact: np.ndarray

    @classmethod
    def join(cls, columns: Iterable[Bins], dtype: np.dtype) -> TableBins:
        """Join the columns' bins as they come, so that exact bins, as large as the table, are held once."""
        memory, sizes, is_exact = bytearray(), [], []
        for bins in columns:
            memory += bins.upper.astype(dtype, copy=False).data
            sizes.append(len(bins.upper))
            is_exact.append(bins.is_exact)
        n_bins = np.array(sizes)
        return cls(np.frombuffer(memory, dtype), n_bins.cumsum() - n_bins, n_bins, np.array(is_exact))

    def upper_of(self, column: int) -> np.ndarray:
        return (
            self.upper[:0] if column == PADDING else self.upper[self.first[column] :][: self.n_bins[column]]
        )

    def max_n_bins(self, columns: np.ndarray) -> int:
        return int(self.n_bins[columns[columns != PADDING]].max(initial=1))

    def bin_dtype(self, columns: np.ndarray) -> np.dtype:
        """Return the smallest type that holds these columns' bin indices."""
        return np.min_scalar_type(self.max_n_bins(columns))


def make_bins(sketch: ValueCounts, column: int, params: BinningParams) -> Bins:
    """Return a column's bins: one for each category or value if they fit, else of equal frequency."""
    values = sketch.values
    if params.n_categories[column]:
        return category_bins(params.n_categories[column])
    if len(values) <= params.max_bins:
        return Bins(values, True)
    ends = _equal_frequency_ends(sketch.counts, params.max_bins)
    edges = values[ends]
    if not params.thresholds_on_values:
        edges = midpoints(edges, values[ends + 1], params.is_float32[column])
    return Bins(np.append(edges, np.inf), False)


def category_bins(n_categories: int) -> Bins:
    return Bins(np.arange(float(n_categories)), True)


def _equal_frequency_ends(counts: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the position of the last value in each bin but the last. A common value gets its own bin."""
    if counts.max() * n_bins <= (below := _cumulative_counts(counts))[-1]:  # no value is common
        return _even_ends(below, 0, len(counts), n_bins - 1)
    is_common = np.zeros(len(counts), bool)
    rest = counts
    while (more := rest * (n_bins - np.count_nonzero(is_common)) > rest.sum()).any():
        is_common |= more
        rest = np.where(is_common, 0, counts)
    forced = np.flatnonzero(is_common[:-1] | is_common[1:])
    n_free = n_bins - 1 - len(forced)
    if n_free <= 0:  # too few bins to set every common value apart: the rarest neighbours join them
        lighter = np.minimum(counts[forced], counts[forced + 1])
        return np.sort(forced[np.argsort(-lighter, kind="stable")[: n_bins - 1]])
    # The runs of other values share the edges that are left: each goes where the bins are fullest.
    below = _cumulative_counts(rest)
    start, stop = np.append(0, forced + 1), np.append(forced + 1, len(counts))
    room = np.minimum(stop - start - 1, n_free)
    run = np.arange(len(room)).repeat(room)
    fullness = (below[stop] - below[start])[run] / ranges(np.ones_like(room), room)
    n_edges = np.bincount(run[np.argsort(-fullness, kind="stable")[:n_free]], minlength=len(room))
    runs = zip(start[n_edges > 0], stop[n_edges > 0], n_edges[n_edges > 0], strict=True)
    return np.sort(np.concatenate([forced, *(_even_ends(below, *run) for run in runs)]))


def _cumulative_counts(counts: np.ndarray) -> np.ndarray:
    below = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=below[1:])
    return below


def _even_ends(below: np.ndarray, first: int, end: int, n_edges: int) -> np.ndarray:
    """Return distinct bin ends that divide the rows of the values first..end evenly."""
    order = np.arange(n_edges)
    wanted = below[first] + (order + 1) * (below[end] - below[first]) // (n_edges + 1)
    picked = np.maximum(below.searchsorted(wanted) - 1, first)
    return np.minimum(np.maximum.accumulate(picked - order), end - 1 - n_edges) + order


# Thresholds.


def midpoints(low: np.ndarray, high: np.ndarray, is_float32: np.ndarray | bool) -> np.ndarray:
    """Return the thresholds between values: halfway at the column's precision, or else `low` itself."""
    low, high = low.astype(np.float64), high.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        middle = low / 2 + high / 2
        middle = np.where(
            is_float32, without_subnormals(middle.astype(np.float32)), without_subnormals(middle)
        )
        return np.where((low <= middle) & (middle < high), middle, low)


def nearest_edges(upper: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return, of the edges between bins `low` and `high`, the one nearest the middle of the gap."""
    with np.errstate(invalid="ignore"):
        middle = upper[low].astype(np.float64) / 2 + upper[high - 1].astype(np.float64) / 2
        below = last_not_above(upper, low, high - 1, middle)
        above = np.minimum(below + 1, high - 1)
        return upper[np.where(upper[above] - middle < middle - upper[below], above, below)]


def last_not_above(ordered: np.ndarray, low: np.ndarray, high: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Return the last position in each range low..high of `ordered` that is within its limit, else `low`."""
    while (low < high).any():
        middle = (low + high + 1) // 2
        fits = ordered[middle] <= limit
        low, high = np.where(fits, middle, low), np.where(fits, high, np.maximum(middle - 1, low))
    return low


# Floats.


def without_subnormals(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)


def argsort_floats(values: np.ndarray) -> np.ndarray:
    """Argsort along the last axis, with NaN at either end. A radix sort of 16-bit digits is faster."""
    bits = np.ascontiguousarray(values).view(f"i{values.itemsize}")
    keys = bits ^ ((bits >> (8 * bits.itemsize - 1)) | np.iinfo(bits.dtype).min)
    return np.lexsort(np.moveaxis(keys[..., None].view(np.uint16), -1, 0))

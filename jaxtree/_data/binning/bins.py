"""One column's bins, and the threshold that a cut between two bins stands for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxtree._runtime.arrays import ranges

MAX_BINS = 65_535
PADDING = -1  # in place of a column: codes that are all 1, so that no test is found


class Bins(NamedTuple):
    """Bin i holds the values in (upper[i - 1], upper[i]], and the last bin has no upper end."""

    upper: np.ndarray
    is_exact: bool  # each bin holds one value, which is its `upper`


class TableBins(NamedTuple):
    """Every column's bins, end to end."""

    upper: np.ndarray  # of the table's own float type
    first: np.ndarray
    n_bins: np.ndarray
    is_exact: np.ndarray

    @classmethod
    def join(cls, columns: Iterable[Bins], dtype: np.dtype) -> "TableBins":
        """Exact bins are as large as the table, so they are taken as they come, and held once."""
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

    def most_bins(self, columns: np.ndarray) -> int:
        return int(self.n_bins[columns[columns != PADDING]].max(initial=1))

    def bin_dtype(self, columns: np.ndarray) -> np.dtype:
        return np.min_scalar_type(self.most_bins(columns))


def category_bins(n_categories: int) -> Bins:
    return Bins(np.arange(float(n_categories)), True)


def without_subnormals(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)


def order_of(cells: np.ndarray) -> np.ndarray:
    """Argsort along the last axis, with NaN at either end. NumPy sorts 16-bit digits faster, by radix."""
    bits = np.ascontiguousarray(cells).view(f"i{cells.itemsize}")
    keys = bits ^ ((bits >> (8 * bits.itemsize - 1)) | np.iinfo(bits.dtype).min)
    return np.lexsort(np.moveaxis(keys[..., None].view(np.uint16), -1, 0))


def count_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct known values in order, and how often each occurs."""
    values, tiny = np.sort(values[values == values]), np.finfo(values.dtype).tiny
    values[values.searchsorted(-tiny, "right") : values.searchsorted(tiny)] = 0
    is_bound = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_bound[1:-1])
    bounds = np.flatnonzero(is_bound)
    return values.take(bounds[:-1]), bounds[1:] - bounds[:-1]


def midpoints(low: np.ndarray, high: np.ndarray, is_float32: np.ndarray | bool) -> np.ndarray:
    """Halfway from low to high at the column's precision, or low where that would not part them."""
    low, high = low.astype(np.float64), high.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        middle = low / 2 + high / 2
        middle = np.where(
            is_float32, without_subnormals(middle.astype(np.float32)), without_subnormals(middle)
        )
        return np.where((low <= middle) & (middle < high), middle, low)


def make_bins(
    values: np.ndarray, counts: np.ndarray, max_bins: int, is_float32: bool, on_values: bool
) -> Bins:
    if len(values) <= max_bins:
        return Bins(values, True)
    cuts = _equal_frequency_cuts(counts, max_bins)
    edges = values[cuts] if on_values else midpoints(values[cuts], values[cuts + 1], is_float32)
    return Bins(np.append(edges, np.inf), False)


def _equal_frequency_cuts(counts: np.ndarray, n_bins: int) -> np.ndarray:
    """The n_bins - 1 values after which to cut."""
    if counts.max() * n_bins <= (below := _sums_below(counts))[-1]:  # no value is common
        return _even_cuts(below, 0, len(counts), n_bins - 1)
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
    # The runs of other values share the cuts that are left: each goes where the bins are fullest.
    below = _sums_below(rest)
    start, stop = np.append(0, forced + 1), np.append(forced + 1, len(counts))
    room = np.minimum(stop - start - 1, n_free)
    run = np.arange(len(room)).repeat(room)
    fullness = (below[stop] - below[start])[run] / ranges(np.ones_like(room), room)
    n_cuts = np.bincount(run[np.argsort(-fullness, kind="stable")[:n_free]], minlength=len(room))
    runs = zip(start[n_cuts > 0], stop[n_cuts > 0], n_cuts[n_cuts > 0], strict=True)
    return np.sort(np.concatenate([forced, *(_even_cuts(below, *run) for run in runs)]))


def _sums_below(counts: np.ndarray) -> np.ndarray:
    below = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=below[1:])
    return below


def _even_cuts(below: np.ndarray, first: int, end: int, n_cuts: int) -> np.ndarray:
    """Distinct cuts that divide the rows of the values first..end evenly."""
    order = np.arange(n_cuts)
    wanted = below[first] + (order + 1) * (below[end] - below[first]) // (n_cuts + 1)
    picked = np.maximum(below.searchsorted(wanted) - 1, first)
    return np.minimum(np.maximum.accumulate(picked - order), end - 1 - n_cuts) + order


def last_not_above(ordered: np.ndarray, low: np.ndarray, high: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """For each range low..high of `ordered`, the last position that is not above its limit, else low."""
    while (low < high).any():
        middle = (low + high + 1) // 2
        fits = ordered[middle] <= limit
        low, high = np.where(fits, middle, low), np.where(fits, high, np.maximum(middle - 1, low))
    return low


def nearest_edges(upper: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of the edges between bins low and high, the one nearest the middle of the gap."""
    with np.errstate(invalid="ignore"):
        middle = upper[low].astype(np.float64) / 2 + upper[high - 1].astype(np.float64) / 2
        below = last_not_above(upper, low, high - 1, middle)
        above = np.minimum(below + 1, high - 1)
        return upper[np.where(upper[above] - middle < middle - upper[below], above, below)]

"""One column's bins, and the threshold that a cut between two bins stands for."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._tree import ranges

MAX_BINS = 65_535


class Bins(NamedTuple):
    """Bin i holds the values in (upper[i - 1], upper[i]], and the last bin has no upper end."""

    upper: np.ndarray  # float64
    is_exact: bool  # each bin holds one value, which is its `upper`


class TableBins:
    """Every column's bins, end to end.

    With a bin for each value they are as large as the table, so they are taken as they come, and held once.
    """

    def __init__(self, columns: Iterable[Bins]):
        memory, n_bins, is_exact = bytearray(), [], []
        for bins in columns:
            memory += bins.upper.data
            n_bins.append(len(bins.upper))
            is_exact.append(bins.is_exact)
        self.upper, self.n_bins, self.is_exact = np.frombuffer(memory), np.array(n_bins), np.array(is_exact)
        self.first = self.n_bins.cumsum() - self.n_bins

    def upper_of(self, column: int) -> np.ndarray:
        return self.upper[self.first[column] :][: self.n_bins[column]]


def without_subnormals(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)


def count_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct known values in order, and how often each occurs."""
    values = np.sort(without_subnormals(values))
    values = values[: np.searchsorted(values, values.dtype.type(np.nan))]
    starts = np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1]]))
    return values[starts], np.diff(starts, append=len(values))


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
        return Bins(values.astype(np.float64), True)
    cuts = _equal_frequency_cuts(counts, max_bins)
    edges = values[cuts] if on_values else midpoints(values[cuts], values[cuts + 1], is_float32)
    return Bins(np.append(edges, np.inf).astype(np.float64), False)


def _equal_frequency_cuts(counts: np.ndarray, n_bins: int) -> np.ndarray:
    """The n_bins - 1 values after which to cut."""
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
    below = np.append(0, rest.cumsum())
    start, stop = np.append(0, forced + 1), np.append(forced + 1, len(counts))
    room = np.minimum(stop - start - 1, n_free)
    run = np.arange(len(room)).repeat(room)
    fullness = (below[stop] - below[start])[run] / ranges(np.ones_like(room), room)
    n_cuts = np.bincount(run[np.argsort(-fullness, kind="stable")[:n_free]], minlength=len(room))
    cuts = [forced]
    for first, end, n in zip(start[n_cuts > 0], stop[n_cuts > 0], n_cuts[n_cuts > 0], strict=True):
        order = np.arange(n)
        wanted = below[first] + (order + 1) * (below[end] - below[first]) // (n + 1)
        picked = np.maximum(np.searchsorted(below, wanted) - 1, first)
        cuts.append(np.minimum(np.maximum.accumulate(picked - order), end - 1 - n) + order)  # kept distinct
    return np.sort(np.concatenate(cuts))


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
        middle = upper[low] / 2 + upper[high - 1] / 2
        below = last_not_above(upper, low, high - 1, middle)
        above = np.minimum(below + 1, high - 1)
        return upper[np.where(upper[above] - middle < middle - upper[below], above, below)]

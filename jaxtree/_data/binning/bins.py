"""Choose a column's bins from the counts of its values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxtree._data.binning.thresholds import short_thresholds, without_subnormals
from jaxtree._runtime.arrays import ranges

MAX_BINS = 65_535
MAX_UNSAMPLED = 2**16  # of the values that a column's sample missed, the lowest so many are added to it
PADDING = -1  # in place of a column: a feature whose bin indices are all 1, so that it is never split
_TAIL_SHARE = 0.4  # of the "auto" bins: those that are spread evenly over the logit of the quantile


class GivenThresholds(NamedTuple):
    """The thresholds that the user chose for a numeric column. Each is a bin edge, and is stored exactly."""

    values: np.ndarray  # float64, finite, distinct and in order
    are_all: bool  # the column has no other edges

    @np.errstate(over="ignore")
    def as_edges(self, dtype: np.dtype) -> np.ndarray:
        """Return the thresholds as a table of this type meets them."""
        return without_subnormals(self.values.astype(dtype))


class BinningParams(NamedTuple):
    """What decides the bins, apart from the values."""

    n_categories: np.ndarray  # [column]: 0 for a numeric one
    is_float32: np.ndarray  # [column]: whether its edges are rounded to float32
    is_time: np.ndarray  # [column]: whether it holds dates or durations
    max_bins: int
    keeps_tails: bool  # bins narrow towards both ends, and are not of equal frequency
    thresholds_on_values: bool  # edges are data values, as in J48, and do not lie between them
    given: Mapping[int, GivenThresholds]  # by column

    @property
    def columns_with_given_bins(self) -> list[int]:
        return [column for column, given in self.given.items() if given.are_all]


class ValueCounts(NamedTuple):
    """A column's quantile sketch: the distinct known values of some rows, in order, with their counts."""

    values: np.ndarray
    counts: np.ndarray
    has_missing: bool

    @classmethod
    def from_values(cls, column: np.ndarray) -> ValueCounts:
        """Count the values. Subnormal ones count as zero."""
        values, tiny = np.sort(column), np.finfo(column.dtype).tiny
        values = values[: values.searchsorted(column.dtype.type(np.nan))]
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


def make_bins(sketches: Mapping[int, ValueCounts], params: BinningParams) -> list[Bins]:
    """Return some columns' bins: one for each category or value if they fit, and otherwise by quantiles."""
    fixed = params.columns_with_given_bins
    crowded = {
        column: sketch
        for column, sketch in sketches.items()
        if len(sketch.values) > params.max_bins and column not in fixed
    }
    quantiles = _quantile_edges(crowded, params) if crowded else {}

    def bins_of(column: int, values: np.ndarray) -> Bins:
        if params.n_categories[column]:
            return category_bins(params.n_categories[column])
        if column not in crowded and column not in fixed:
            return Bins(values, True)
        edges = quantiles.get(column, values[:0])
        if column in params.given:
            edges = np.union1d(edges, params.given[column].as_edges(values.dtype))
        return Bins(np.append(edges, np.inf), False)

    return [bins_of(column, sketch.values) for column, sketch in sketches.items()]


def _quantile_edges(sketches: Mapping[int, ValueCounts], params: BinningParams) -> dict[int, np.ndarray]:
    """Return each column's edges, leaving room for its given ones. All are placed in one call, for speed."""
    lows, highs = [], []
    for column, (values, counts, _) in sketches.items():
        n_given = len(params.given[column].values) if column in params.given else 0
        ends = _bin_ends(counts, max(params.max_bins - n_given, 2), params.keeps_tails)
        lows.append(values[ends])
        highs.append(values[ends + 1])
    if params.thresholds_on_values:
        return dict(zip(sketches, lows, strict=True))
    sizes = np.array([len(low) for low in lows])
    columns = np.repeat(list(sketches), sizes)
    edges = short_thresholds(
        np.concatenate(lows), np.concatenate(highs), params.is_float32[columns], params.is_time[columns]
    )
    return dict(zip(sketches, np.split(edges, sizes.cumsum()[:-1]), strict=True))


def category_bins(n_categories: int) -> Bins:
    return Bins(np.arange(float(n_categories)), True)


def _bin_ends(counts: np.ndarray, n_bins: int, keeps_tails: bool) -> np.ndarray:
    """Return the position of the last value in each bin but the last. A common value gets its own bin."""
    below = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=below[1:])
    scale = _rank_scale(int(below[-1]), keeps_tails)
    if counts.max() * n_bins <= below[-1]:  # no value is common
        return _even_ends(below, scale, 0, len(counts), n_bins - 1)
    is_common = np.zeros(len(counts), bool)
    rest = counts
    while (more := rest * (n_bins - np.count_nonzero(is_common)) > rest.sum()).any():
        is_common |= more
        rest = np.where(is_common, 0, counts)
    forced = np.flatnonzero(is_common[:-1] | is_common[1:])
    # With too few bins to set every common value apart, the rarest neighbours join them.
    max_forced = int(n_bins * (1 - _TAIL_SHARE / 2)) if keeps_tails else n_bins - 1
    lighter = np.minimum(counts[forced], counts[forced + 1])
    forced = np.sort(forced[np.argsort(-lighter, kind="stable")[:max_forced]])
    # The runs of other values share the edges that are left: each goes where the bins are fullest.
    n_free = n_bins - 1 - len(forced)
    start, stop = np.append(0, forced + 1), np.append(forced + 1, len(counts))
    room = np.minimum(stop - start - 1, n_free)
    run = np.arange(len(room)).repeat(room)
    size = np.interp(below[stop], *scale) - np.interp(below[start], *scale)
    fullness = size[run] / ranges(np.ones_like(room), room)
    n_edges = np.bincount(run[np.argsort(-fullness, kind="stable")[:n_free]], minlength=len(room))
    runs = zip(start[n_edges > 0], stop[n_edges > 0], n_edges[n_edges > 0], strict=True)
    return np.sort(np.concatenate([forced, *(_even_ends(below, scale, *run) for run in runs)]))


class _RankScale(NamedTuple):
    """A rising curve from a row's rank to its place on the scale that the bins divide evenly."""

    rank: np.ndarray
    place: np.ndarray


@lru_cache(64)
def _rank_scale(n_rows: int, keeps_tails: bool) -> _RankScale:
    """Return the ranks themselves, or their blend with their logit, which stretches both tails."""
    if not keeps_tails:
        return _RankScale(np.array([0.0, n_rows]), np.array([0.0, n_rows]))
    logit = np.linspace(-1, 1, 257)
    rank = (n_rows + 2) / (1 + (n_rows + 1.0) ** -logit) - 1  # from 0 to n_rows
    return _RankScale(rank, (1 - _TAIL_SHARE) * rank + _TAIL_SHARE * n_rows * (logit + 1) / 2)


def _even_ends(below: np.ndarray, scale: _RankScale, first: int, end: int, n_edges: int) -> np.ndarray:
    """Return distinct bin ends that divide the rows of the values first..end evenly on the scale."""
    order = np.arange(n_edges)
    start, stop = np.interp(below[[first, end]], scale.rank, scale.place)
    wanted = np.interp(start + (order + 1) * (stop - start) / (n_edges + 1), scale.place, scale.rank)
    picked = np.maximum(below.searchsorted(wanted.astype(np.int64)) - 1, first)
    return np.minimum(np.maximum.accumulate(picked - order), end - 1 - n_edges) + order


def argsort_floats(values: np.ndarray) -> np.ndarray:
    """Argsort along the last axis, with NaN at either end. A radix sort of 16-bit digits is faster."""
    bits = np.ascontiguousarray(values).view(f"i{values.itemsize}")
    keys = bits ^ ((bits >> (8 * bits.itemsize - 1)) | np.iinfo(bits.dtype).min)
    return np.lexsort(np.moveaxis(keys[..., None].view(np.uint16), -1, 0))

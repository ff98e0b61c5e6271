"""Find a value's bin index in two gathers or a few more, where a binary search takes eight.

A float's bits rise with its size, so their top few name a *bucket*. A table says how many of the column's
edges lie in lower buckets, and only the bucket's own edges are left to compare: as a rule one, or none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxtree._runtime.arrays import Array, aligned_empty, comparable, round_up
from jaxtree._runtime.namespace import NUMPY, Namespace

_BUCKETS_PER_BIN = 16
_MAX_BUCKETS = 2**20  # of all features together, unless they have more bins than that


class Scale(NamedTuple):
    """How the bits of each feature's values become buckets. Integers [feature], as wide as the floats."""

    floor: Array  # the bits of the smallest edge but zero; no buckets are spent on smaller sizes
    shift: Array
    lowest: Array
    highest: Array
    offset: Array  # to the feature's place in the table


class Lookup(NamedTuple):
    """The tables that take every feature's values to their bins."""

    scale: Scale
    first_edge: Array  # int32 [bucket]: the first of `edges` that is not in a lower bucket
    edges: Array  # float [feature × stride], filled up with +inf
    stride: Array  # int32: a power of two
    n_halvings: Array  # int32: enough for the fullest bucket

    @classmethod
    def from_bins(cls, uppers: list[np.ndarray], dtype: np.dtype) -> Lookup:
        """Build the tables from the upper ends of each feature's bins."""
        n_features, n_edges = len(uppers), np.array([max(len(upper) - 1, 0) for upper in uppers])
        width = round_up(int(n_edges.max()) + 1, 4)
        n_buckets = max(min(_BUCKETS_PER_BIN * width, _MAX_BUCKETS // round_up(n_features)), width)
        edges = _table(n_features * 2 * width, dtype)
        by_feature = edges[: n_features * 2 * width].reshape(n_features, -1)
        by_feature[:], is_edge = np.inf, np.arange(width) < n_edges[:, None]
        by_feature[:, :width][is_edge] = comparable(np.concatenate([upper[:-1] for upper in uppers]), dtype)

        scale = _fit_scale(by_feature[:, :width].T, n_buckets)
        buckets = _buckets(NUMPY, scale, by_feature[:, :width].T).T[is_edge]
        in_bucket = np.bincount(buckets, minlength=n_features * n_buckets).reshape(n_features, -1)
        first_edge = _table(in_bucket.size, np.dtype(np.int32))
        first_edge[: in_bucket.size] = (
            in_bucket.cumsum(axis=1) - in_bucket + 2 * width * np.arange(n_features)[:, None]
        ).ravel()
        n_halvings = int(in_bucket.max()).bit_length()
        return cls(scale, first_edge, edges, np.array(2 * width, np.int32), np.array(n_halvings, np.int32))

    def for_flat_rows(self, n_values: int) -> Lookup:
        """Repeat the scale for `n_values` values of flattened rows, which cycle through the features."""
        n_rows = -(-n_values // len(self.scale.floor))
        return self._replace(scale=Scale(*(np.tile(field, n_rows)[:n_values] for field in self.scale)))


def look_up(xp: Namespace, lookup: Lookup, values: Array) -> Array:
    """Return the values' bin indices, as int32. The scale must broadcast against the values."""

    def halve(step: Array, edge: Array) -> Array:
        half = 1 << (lookup.n_halvings - 1 - step)
        return edge + half * (xp.fetch(lookup.edges, edge + (half - 1)) < values)

    first = xp.fetch(lookup.first_edge, _buckets(xp, lookup.scale, values))
    edge = xp.loop(lookup.n_halvings, halve, first)
    return ((edge & (lookup.stride - 1)) + 1) * (values == values)


def _buckets(xp: Namespace, scale: Scale, values: Array) -> Array:
    """Return each value's bucket. A higher value never gets a lower one."""
    bits = values.view(scale.floor.dtype)
    size = xp.maximum(bits & np.iinfo(bits.dtype).max, scale.floor) - scale.floor
    signed = (size >> scale.shift) ^ (bits >> (8 * bits.dtype.itemsize - 1))
    return (xp.minimum(xp.maximum(signed, scale.lowest), scale.highest) + scale.offset).astype(np.int32)


def _fit_scale(edges: np.ndarray, n_buckets: int) -> Scale:
    """Return the finest scale on which each feature's finite edges [edge, feature] fit in `n_buckets`."""
    integer, limits, is_finite = f"i{edges.itemsize}", np.finfo(edges.dtype), np.isfinite(edges)
    floor = abs(edges).min(axis=0, where=abs(edges) >= limits.tiny, initial=limits.max).view(integer)
    bits = edges.view(integer)
    size = np.maximum(bits & np.iinfo(integer).max, floor) - floor
    signed = np.where(is_finite, np.where(bits < 0, ~size, size), 0)
    lowest, highest = signed.min(axis=0), signed.max(axis=0)
    spans = zip(lowest.tolist(), highest.tolist(), strict=True)
    shift = np.array([((high - low) // (n_buckets - 1)).bit_length() for low, high in spans], integer)
    lowest, highest = lowest >> shift, highest >> shift
    offset = (n_buckets * np.arange(len(floor)) - lowest).astype(integer)
    return Scale(floor, shift, lowest, highest, offset)


def _table(size: int, dtype: np.dtype) -> np.ndarray:
    """Allocate a table of one of a few lengths, so that most share one kernel. Its spare end is untouched."""
    return aligned_empty((round_up(size, 2**18, 4),), dtype)

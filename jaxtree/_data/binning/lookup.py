"""From a value to its code in two gathers or few more, where a binary search takes eight.

A float's bits rise with its size, so their top few name a *bucket*. A table says how many of the column's
edges lie in lower buckets, and only the bucket's own edges are left to compare: as a rule one, or none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxtree._runtime.arrays import Array, aligned_empty, comparable, round_up
from jaxtree._runtime.namespace import NUMPY, Namespace

_BUCKETS_PER_BIN = 16
_MOST_BUCKETS = 2**20  # of all slots together, unless they have more bins than that


class Scale(NamedTuple):
    """How the bits of each slot's values become buckets. Integers [slot], as wide as the floats."""

    floor: Array  # the bits of the smallest edge but zero; no buckets are spent on smaller sizes
    shift: Array
    lowest: Array
    highest: Array
    offset: Array  # to the slot's place in the table


class Lookup(NamedTuple):
    scale: Scale
    first_edge: Array  # int32 [bucket]: the first of `edges` that is not in a lower bucket
    edges: Array  # float [slot × room], filled up with +inf
    room: Array  # int32: a power of two
    n_halvings: Array  # int32: enough for the fullest bucket

    @classmethod
    def of(cls, uppers: list[np.ndarray], dtype: np.dtype) -> Lookup:
        """For slots whose bins have these upper ends."""
        n_slots, n_edges = len(uppers), np.array([max(len(upper) - 1, 0) for upper in uppers])
        width = round_up(int(n_edges.max()) + 1, 4)
        n_buckets = max(min(_BUCKETS_PER_BIN * width, _MOST_BUCKETS // round_up(n_slots)), width)
        edges = _table(n_slots * 2 * width, dtype)
        own = edges[: n_slots * 2 * width].reshape(n_slots, -1)
        own[:], is_edge = np.inf, np.arange(width) < n_edges[:, None]
        own[:, :width][is_edge] = comparable(np.concatenate([upper[:-1] for upper in uppers]), dtype)

        scale = _fit_scale(own[:, :width].T, n_buckets)
        buckets = _buckets(NUMPY, scale, own[:, :width].T).T[is_edge]
        in_bucket = np.bincount(buckets, minlength=n_slots * n_buckets).reshape(n_slots, -1)
        first_edge = _table(in_bucket.size, np.dtype(np.int32))
        first_edge[: in_bucket.size] = (
            in_bucket.cumsum(axis=1) - in_bucket + 2 * width * np.arange(n_slots)[:, None]
        ).ravel()
        n_halvings = int(in_bucket.max()).bit_length()
        return cls(scale, first_edge, edges, np.array(2 * width, np.int32), np.array(n_halvings, np.int32))

    def for_flat_rows(self, n_cells: int) -> Lookup:
        """With a scale for each of so many cells, which go through the slots again and again."""
        n_rows = -(-n_cells // len(self.scale.floor))
        return self._replace(scale=Scale(*(np.tile(field, n_rows)[:n_cells] for field in self.scale)))


def look_up(xp: Namespace, lookup: Lookup, cells: Array) -> Array:
    """The cells' codes, as int32. The scale must broadcast against the cells."""

    def halve(turn: Array, edge: Array) -> Array:
        half = 1 << (lookup.n_halvings - 1 - turn)
        return edge + half * (xp.fetch(lookup.edges, edge + (half - 1)) < cells)

    first = xp.fetch(lookup.first_edge, _buckets(xp, lookup.scale, cells))
    edge = xp.loop(lookup.n_halvings, halve, first)
    return ((edge & (lookup.room - 1)) + 1) * (cells == cells)


def _buckets(xp: Namespace, scale: Scale, cells: Array) -> Array:
    """A higher value never gets a lower bucket."""
    bits = cells.view(scale.floor.dtype)
    size = xp.maximum(bits & np.iinfo(bits.dtype).max, scale.floor) - scale.floor
    signed = (size >> scale.shift) ^ (bits >> (8 * bits.dtype.itemsize - 1))
    return (xp.minimum(xp.maximum(signed, scale.lowest), scale.highest) + scale.offset).astype(np.int32)


def _fit_scale(edges: np.ndarray, n_buckets: int) -> Scale:
    """The finest scale on which each slot's finite edges [edge, slot] take no more than `n_buckets`."""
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
    """Of one of a few lengths, so that most tables share one kernel. The spare end is never touched."""
    return aligned_empty((round_up(size, 2**18, 4),), dtype)

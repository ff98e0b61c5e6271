"""Trees in the form that the kernels read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree._runtime import aligned_empty, round_up
from jaxtree._tree.arrays import FRACTIONAL, Kind, Tree

# A row's place is a node's index, with flags above it once the row has stopped there.
DONE = 1 << 30
DIVIDES = 1 << 31  # it lacks the tested value, and goes down every branch
RECORD = THRESHOLD, FEATURE, FIRST_TARGET, MISSING_TARGET = range(4)


class Lists(NamedTuple):
    """The categories that each test lists, and the places that they lead to."""

    bounds: Any  # uint32 [node + 1]
    category: Any  # float [listed], ascending within a node
    target: Any  # uint32 [listed]


class Tables(NamedTuple):
    """The kernels take each array padded to a power of two."""

    # Unsigned [node × RECORD], as wide as the table's floats. One record is one cache line or less.
    # The threshold is negated. A row goes to FIRST_TARGET, or to the node after it when above the threshold.
    records: Any
    lists: Lists | None


class Nodes:
    """The nodes of one tree or a forest, end to end."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = trees = list(trees)
        self.roots = np.cumsum([0, *(tree.n_nodes for tree in trees[:-1])])
        self.n_nodes = sum(tree.n_nodes for tree in trees)
        if self.n_nodes >= DONE:
            raise ValueError(
                f"The trees have {self.n_nodes:,} nodes, and prediction takes fewer than {DONE:,}. "
                "Lower n_estimators or max_depth."
            )
        self.max_depth = max(tree.max_depth for tree in trees)
        self.n_columns_needed = 1 + max(int(tree.feature.max()) for tree in trees)
        tests_passed = sum(float(tree.n_samples @ ~tree.is_leaf) for tree in trees)
        n_rows = sum(float(tree.n_samples[0]) for tree in trees)
        self.usual_depth = min(math.ceil(tests_passed / max(n_rows, 1)), self.max_depth)

    def joined(self, name: str) -> np.ndarray:
        arrays = [getattr(tree, name) for tree in self.trees]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    @cached_property
    def first_child(self) -> np.ndarray:
        return np.concatenate([t.first_child + root for t, root in zip(self.trees, self.roots, strict=True)])

    @cached_property
    def n_children(self) -> np.ndarray:
        return self.joined("n_children")

    @cached_property
    def share(self) -> np.ndarray:
        return self.joined("share")

    @cached_property
    def value(self) -> np.ndarray:
        return self.joined("value")

    def tables(self, dtype: np.dtype) -> Tables:
        """For a table of float32 or float64 values."""
        kind, missing_branch, first_child = (
            self.joined("kind"),
            self.joined("missing_branch"),
            self.first_child,
        )
        stop = np.arange(self.n_nodes) | DONE
        missing_target = np.select(
            [kind == Kind.LEAF, missing_branch == FRACTIONAL],
            [stop, stop | DIVIDES],
            first_child + missing_branch,
        )
        # Nothing is above an infinite threshold, so this is also where an unlisted category goes.
        first_target = np.select(
            [kind == Kind.NUMERIC, kind == Kind.ONE_VS_REST, kind == Kind.SUBSET],
            [first_child, first_child + 1, missing_target],
            stop,
        )
        threshold = _comparable(np.where(kind == Kind.NUMERIC, self.joined("threshold"), np.inf), dtype)
        records = np.empty((self.n_nodes, len(RECORD)), f"u{dtype.itemsize}")
        records[:, THRESHOLD] = (-threshold).view(records.dtype)
        records[:, FEATURE] = np.maximum(self.joined("feature"), 0)
        records[:, FIRST_TARGET] = first_target
        records[:, MISSING_TARGET] = missing_target
        return Tables(records.ravel(), self._lists(dtype))

    def _lists(self, dtype: np.dtype) -> Lists | None:
        n_listed = self.joined("n_listed")
        if not n_listed.any():
            return None
        return Lists(
            bounds=np.r_[0, np.cumsum(n_listed)].astype(np.uint32),
            category=self.joined("listed_category").astype(dtype),
            target=(np.repeat(self.first_child, n_listed) + self.joined("listed_branch")).astype(np.uint32),
        )


def _comparable(threshold: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Thresholds of `dtype` that part its values as the given ones do, with subnormal values as zero."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = threshold.astype(dtype)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, dtype.type(-np.inf)), rounded)
        # At either end of the subnormals, it no longer matters whether the device flushes them to zero.
        tiny = np.finfo(dtype).tiny
        end = np.where(threshold < 0, -tiny, np.nextafter(tiny, dtype.type(0)))
    return np.where(np.abs(rounded) < tiny, end, rounded)


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """An aligned copy of that length. What follows the array's own values is never written."""
    result = aligned_empty((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


def room_for(size: int) -> int:
    """A power of two, in wide steps while the memory is small, since each step is a compile."""
    return round_up(size, 2**14, 16) if size <= 2**22 else round_up(size)

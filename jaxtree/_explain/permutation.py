"""Permutation importance: how much each tree's loss on its out-of-bag rows rises when a feature is shuffled.

Shuffling a feature can move a row only if a split on its path uses that feature, and only from the first
such split on. So only those (row, feature) pairs are walked, from there, and the table is never shuffled.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import FlatMatrix, Matrix, Reader, Rows, flat_matrix
from jaxtree._predict import HostTable, Nodes, Samples, router
from jaxtree._predict.router import Walk
from jaxtree._runtime.arrays import Array, aligned_empty, is_jax_array, on_host
from jaxtree._runtime.namespace import NUMPY, Namespace
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import stop_if_dismissed
from jaxtree._tree import FittedTree, SplitArrays, ends_of

_ROWS_AT_ONCE = 2**13  # of one tree, or of several small ones; their pairs then stay in the cache
_WALKS_AT_ONCE = 2**15
_MAX_CELLS_TO_COMPILE = 2**31  # kernels index with 32 bits


class Permuted(NamedTuple):
    """A view of a table, with a sample for each pair: a row, with one feature's value from another row."""

    cells: FlatMatrix
    row: Array  # [sample]
    feature: Array
    other_row: Array

    def reader(self, xp: Namespace, samples: Array) -> Reader:
        """Return a function that reads one column's value in each of these samples."""
        row, feature, other_row = (xp.fetch(array, samples) for array in self[1:])
        return lambda columns: self.cells.reader(xp, xp.where(columns == feature, other_row, row))(columns)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.row),)

    @property
    def dtype(self) -> None:
        """The walk takes it from the splits."""


def permutation_importances(
    trees: Sequence[FittedTree],
    out_of_bag: Callable[[int], tuple[np.ndarray, np.ndarray]],
    rows: Rows,
    runtime: Runtime,
) -> np.ndarray:
    """Return each feature's increase in loss, summed over the trees and weighted by `rows.weights`.

    `out_of_bag` gives the rows that a tree is judged on, and the same rows shuffled.
    """
    n_rows, n_features = rows.matrix.shape
    table, n_together = _Table(rows.matrix, runtime), max(2 * _ROWS_AT_ONCE // n_rows, 1)

    def increases(first_tree: int) -> np.ndarray:
        group = range(len(trees))[first_tree : first_tree + n_together]
        judge, judged = _Judge([trees[i] for i in group], table, rows), list(map(out_of_bag, group))
        row, other_row = map(np.concatenate, zip(*judged, strict=True))
        root, totals = judge.nodes.roots.repeat([len(own) for own, _ in judged]), np.zeros(n_features)
        for first in range(0, len(row), _ROWS_AT_ONCE):
            stop_if_dismissed()
            part = slice(first, first + _ROWS_AT_ONCE)
            totals += judge.increases(row[part], other_row[part], root[part])
        return totals

    return np.sum(runtime.map(increases, range(0, len(trees), n_together)), axis=0)


class _Table:
    """The training table, and the back end that walks it. Only a CPU's loops are compiled."""

    def __init__(self, matrix: Matrix, runtime: Runtime) -> None:
        matrix = on_host(matrix) if is_jax_array(matrix) else matrix
        self.dtype = matrix.dtype
        self.is_compiled = (
            runtime.backend == "loops"
            and isinstance(matrix, np.ndarray)
            and matrix.size <= _MAX_CELLS_TO_COMPILE
        )
        if not self.is_compiled:
            self.cells = flat_matrix(matrix)
            return
        from jaxtree._predict.compiled import Dense, room_for

        values = aligned_empty((room_for(matrix.size),), matrix.dtype)
        values[: matrix.size].reshape(matrix.shape)[...] = matrix  # by rows, so a walk reads one cache line
        self.cells = Dense(values, np.array([0, matrix.shape[1], 1], np.uint32))


class _Judge:
    """Compares the losses of some trees, with and without shuffling."""

    def __init__(self, trees: Sequence[FittedTree], table: _Table, rows: Rows) -> None:
        self.nodes, self._table, self._rows = Nodes(trees), table, rows
        self._outputs, self._feature = trees[0].outputs, self.nodes.joined("feature")
        self._predictions = self._decide(self.nodes.value)
        self._splits = SplitArrays.from_trees(trees, table.dtype)
        if table.is_compiled:
            from jaxtree._predict.compiled import for_kernels, room_for

            self._splits = for_kernels(self._splits, room_for)

    def increases(self, row: np.ndarray, other_row: np.ndarray, root: np.ndarray) -> np.ndarray:
        """Return each feature's total increase in weighted loss, for rows that each start at a root."""
        as_is = Permuted(self._table.cells, row, np.zeros_like(row), row)
        before, ended = self._losses(as_is, root)
        sample, start = self._first_splits_above(ended)
        feature, n_features = self._feature[start], self._rows.matrix.shape[1]
        if ended.size > len(row):  # a fractional sample has several paths, which are all walked again
            sample, feature = np.divmod(np.unique(sample * n_features + feature), n_features)
            start = root[sample]
        after, _ = self._losses(Permuted(self._table.cells, row[sample], feature, other_row[sample]), start)
        assert self._rows.weights is not None
        return np.bincount(feature, (after - before[sample]) * self._rows.weights[row][sample], n_features)

    def _losses(self, table: Permuted, starts: np.ndarray) -> tuple[np.ndarray, Samples]:
        """Return each sample's loss, and where it ends."""
        n_samples = len(starts)
        samples = Samples(np.arange(n_samples), starts, np.ones(n_samples))
        batches = [samples.take(slice(i, i + _WALKS_AT_ONCE)) for i in range(0, n_samples, _WALKS_AT_ONCE)]
        ended = Samples.concatenate(
            list(router.route_to_ends(self.nodes, self._walk(table), batches, _WALKS_AT_ONCE))
        )
        if ended.size == n_samples:
            predicted = self._predictions.take(ended.node, axis=0)
        else:
            sums = (
                np.bincount(ended.row, value[ended.node] * ended.fraction) for value in self.nodes.value.T
            )
            predicted = self._decide(np.column_stack(list(sums)))
        truth = self._rows.targets.take(table.row, axis=0).reshape(predicted.shape)
        if self._outputs.classes is None:
            losses = (predicted - truth) ** 2
        else:
            losses = (
                predicted != truth if self._outputs.costs is None else self._outputs.costs[truth, predicted]
            )
        return losses.mean(axis=1), ended

    def _decide(self, values: np.ndarray) -> np.ndarray:
        """Return [sample, output]: the values, or the indices of the predicted classes."""
        outputs = self._outputs
        if outputs.classes is None:
            return values
        return np.column_stack(list(map(outputs.choose, outputs.split(values))))

    def _walk(self, table: Permuted) -> Walk:
        if not self._table.is_compiled:
            host = HostTable(table)
            return lambda samples, starts: np.asarray(
                ends_of(NUMPY, host.walk(self._splits, samples, starts))
            )
        from jaxtree._predict.loops import STEPS_BETWEEN_CHECKS, find_ends

        def walk(samples: np.ndarray, starts: np.ndarray) -> np.ndarray:
            ends = np.empty(len(samples), np.intp)
            for first in range(0, len(samples), _WALKS_AT_ONCE):
                part = samples[first : first + _WALKS_AT_ONCE]
                arrays: Any = aligned_empty((5, _WALKS_AT_ONCE), np.uint32)
                own = *(array[part] for array in table[1:]), np.arange(len(part)), starts[first:][: len(part)]
                for padded, array in zip(arrays, own, strict=True):
                    padded[: len(part)], padded[len(part) :] = array, array[0]
                sizes = np.array([len(part), 0, STEPS_BETWEEN_CHECKS, self.nodes.max_depth], np.uint32)
                found = find_ends(self._splits, Permuted(table.cells, *arrays[:3]), *arrays[3:], sizes)
                ends[first:][: len(part)] = np.asarray(found)[: len(part)]
            return ends

        return walk

    def _first_splits_above(self, ended: Samples) -> tuple[np.ndarray, np.ndarray]:
        """Return (sample, node) for each feature on each path: the highest node that splits on it."""
        at_or_above, above = self._links
        sample, node, found = ended.row, at_or_above[ended.node], [(ended.row[:0], ended.node[:0])]
        while len(kept := np.flatnonzero(node >= 0)):
            found.append((sample := sample[kept], node := node[kept]))
            node = above[node]
        samples, nodes = zip(*found, strict=True)
        return np.concatenate(samples), np.concatenate(nodes)

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node, the nearest first split of a feature at or above it, and above it; or -1."""
        nodes, feature = self.nodes, self._feature
        parent = np.concatenate([t.parent + root for t, root in zip(nodes.trees, nodes.roots, strict=True)])
        parent[nodes.roots] = -1
        is_first = feature >= 0
        node = np.flatnonzero(is_first & (parent >= 0))
        ancestor = parent[node]
        while len(node):
            is_repeat, ancestor = feature[ancestor] == feature[node], parent[ancestor]
            is_first[node[is_repeat]] = False
            goes_on = np.flatnonzero(~is_repeat & (ancestor >= 0))
            node, ancestor = node[goes_on], ancestor[goes_on]
        link = np.append(np.where(is_first, np.arange(nodes.n_nodes), parent), -1)
        for _ in range(nodes.max_depth.bit_length()):
            link = link[link]
        return link, link[parent]

"""The router for fractional samples, which prediction and pruning share.

A sample that lacks a split's feature goes down every branch, as one fractional sample for each. A back
end walks a batch of samples until each ends or meets such a split, and the host makes the next batch from
the children of those that did. The host also multiplies the fractions, so no compiler fuses or reorders
that arithmetic. Batches are bounded in size and never separate the samples of one row, so the order in
which a row's samples end depends on that row alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._predict.walker import WALKS_AT_ONCE, HostTable, Nodes
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import NUMPY
from jaxtree._tree import SplitArrays, Tree, ends_of

Walk = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from rows and start nodes to ends, as `Chunk.walk`

BATCH_SIZE = 2**16  # samples at a time, unless a single row has more


class Samples(NamedTuple):
    """Rows of a table, or fractions of them, each at a node."""

    row: np.ndarray
    node: np.ndarray
    fraction: np.ndarray

    @classmethod
    def at_root(cls, n_rows: int, weights: np.ndarray | None = None) -> Samples:
        """Return the rows of positive weight, whole, at node 0."""
        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        return cls(rows, np.zeros(len(rows), np.intp), np.ones(len(rows)))

    @classmethod
    def concatenate(cls, parts: Sequence[Samples]) -> Samples:
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else cls.at_root(0)

    @property
    def size(self) -> int:
        return len(self.row)

    def take(self, which: np.ndarray | slice) -> Samples:
        """Return the samples that indices, a mask or a slice select."""
        if isinstance(which, np.ndarray) and which.dtype == bool:
            which = np.flatnonzero(which)
        return Samples(self.row[which], self.node[which], self.fraction[which])

    def renumber(self, new_node: np.ndarray) -> Samples:
        """Return the samples with each node replaced by `new_node[node]`."""
        return self._replace(node=new_node[self.node])

    def weights(self, row_weights: np.ndarray | None) -> np.ndarray:
        """Return each sample's weight: its fraction of its row's."""
        return self.fraction if row_weights is None else self.fraction * row_weights[self.row]

    def fan_out(self, first_child: np.ndarray, n_children: np.ndarray, share: np.ndarray) -> Samples:
        """Divide each sample among the children of its node. The arrays are indexed by node."""
        counts = n_children.take(self.node)
        parent = np.arange(self.size).repeat(counts)
        child = (first_child.take(self.node) - np.cumsum(counts) + counts).take(parent)
        child += np.arange(len(child))
        return Samples(self.row.take(parent), child, self.fraction.take(parent) * share.take(child))


def route(
    nodes: Nodes | Tree, walk: Walk, batches: Iterable[Samples], batch_size: int
) -> Iterator[tuple[Samples, np.ndarray]]:
    """Send samples down the trees. Yield each batch that is walked, at its start nodes, with its ends."""
    for samples in batches:
        waiting: list[Samples] = []  # at fractional splits; going depth first keeps this stack short
        while True:
            ends = walk(samples.row, samples.node)
            yield samples, ends
            if len(fractional := np.flatnonzero(ends < 0)):
                waiting.append(samples._replace(node=~ends).take(fractional))
            if not waiting:
                break
            parents = waiting.pop()
            if (n_taken := _n_for_one_batch(parents, nodes.n_children, batch_size)) < parents.size:
                waiting.append(parents.take(slice(n_taken, None)))
            samples = parents.take(slice(n_taken)).fan_out(nodes.first_child, nodes.n_children, nodes.share)


def route_to_ends(
    nodes: Nodes | Tree, walk: Walk, batches: Iterable[Samples], batch_size: int
) -> Iterator[Samples]:
    """Send samples down the trees, and yield them in batches at the nodes where they end."""
    for samples, ends in route(nodes, walk, batches, batch_size):
        has_ended = ends >= 0
        if has_ended.all():
            yield samples._replace(node=ends)
        elif has_ended.any():
            yield samples._replace(node=ends).take(has_ended)


def _n_for_one_batch(parents: Samples, n_children: np.ndarray, batch_size: int) -> int:
    """Return how many leading samples have at most a batch of children: whole rows, and at least one."""
    counts = n_children.take(parents.node)
    if counts.sum() <= batch_size:
        return parents.size
    n_fitting = np.searchsorted(np.cumsum(counts), batch_size, side="right")
    row_ends = np.append(np.flatnonzero(parents.row[1:] != parents.row[:-1]) + 1, parents.size)
    n_rows = int(np.searchsorted(row_ends, n_fitting, side="right"))
    return int(row_ends[max(n_rows - 1, 0)])


class HostRouter:
    """Routes samples through one tree with NumPy, for pruning."""

    def __init__(self, tree: Tree, table: HostTable) -> None:
        self._tree, self._splits = tree, SplitArrays.from_trees([tree], table.dtype)
        self._descend = table.walk if tree.max_depth > 1 else table.step  # one step ends any walk in a stump

    def ends(self, samples: Samples) -> Iterator[Samples]:
        """Yield the samples, in batches, at the nodes where they end."""
        size = min(BATCH_SIZE, WALKS_AT_ONCE)
        batches = (samples.take(slice(first, first + size)) for first in range(0, samples.size, size))
        return route_to_ends(self._tree, self._walk, batches, size)

    def _walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return np.asarray(ends_of(NUMPY, self._descend(self._splits, rows, starts)), np.intp)


# What prediction needs of fractional samples. The rows are ascending.


def batch_size_for(width: int) -> int:
    """Return how many samples or rows to take at a time, when each has `width` values."""
    return max(min(BATCH_SIZE, 16 * BATCH_SIZE // width), 1)


def weighted_sums(nodes: Nodes, walk: Walk, rows: np.ndarray) -> np.ndarray:
    """Return, for each row, the sum of fraction × value over the nodes where it ends in all the trees."""
    sums, index_of = np.zeros((len(rows), nodes.width)), np.empty(rows[-1] + 1, np.intp)
    index_of[rows] = np.arange(len(rows))
    size = batch_size_for(nodes.width)
    for ended in route_to_ends(nodes, walk, _from_roots(rows, nodes.roots, size), size):
        row_starts = np.flatnonzero(np.diff(ended.row, prepend=-1))
        terms = nodes.value.take(ended.node, axis=0) * ended.fraction[:, None]
        sums[index_of[ended.row[row_starts]]] += np.add.reduceat(terms, row_starts)
    return sums


def heaviest_ends(nodes: Nodes, walk: Walk, rows: np.ndarray, tree: int) -> np.ndarray:
    """Return the node of one tree where the largest fraction of each row ends; of near ties, the first."""

    def all_ends() -> Iterator[Samples]:
        return route_to_ends(nodes, walk, _from_roots(rows, nodes.roots[[tree]], BATCH_SIZE), BATCH_SIZE)

    largest, first = np.zeros(rows[-1] + 1), np.full(rows[-1] + 1, nodes.n_nodes, np.int32)
    # Two passes, because a row can have as many near ties as the tree has leaves.
    for ended in all_ends():
        np.maximum.at(largest, ended.row, ended.fraction)
    for ended in all_ends():
        tied = ended.take(ended.fraction >= largest[ended.row] * (1 - TOLERANCE))
        np.minimum.at(first, tied.row, tied.node)
    return first[rows]


def in_leaves(nodes: Nodes, walk: Walk, n_rows: int) -> Samples:
    """Return the rows in the leaves of all the trees. One that stops at a split goes to all below it."""
    batches, parts = _from_roots(np.arange(n_rows), nodes.roots, BATCH_SIZE), []
    for ended in route_to_ends(nodes, walk, batches, BATCH_SIZE):
        while (is_split := nodes.n_children[ended.node] > 0).any():
            parts.append(ended.take(~is_split))
            ended = ended.take(is_split).fan_out(nodes.first_child, nodes.n_children, nodes.share)
        parts.append(ended)
    return Samples.concatenate(parts)


def visited(nodes: Nodes, walk: Walk, n_rows: int, tree: int) -> Samples:
    """Return a sample, in no order, for every node of one tree that a row reaches, numbered in that tree."""
    root, parent = nodes.roots[tree], nodes.trees[tree].parent
    level_starts = np.array([level.start for level in nodes.trees[tree].levels])
    batches, parts = _from_roots(np.arange(n_rows), nodes.roots[[tree]], BATCH_SIZE), []
    for samples, ends in route(nodes, walk, batches, BATCH_SIZE):
        node = np.maximum(ends, ~ends) - root
        start_depth, end_depth = np.searchsorted(level_starts, [samples.node - root, node], side="right")
        lengths = end_depth - start_depth + 1
        # Each walk's path is filled in from its end upwards.
        path, index, n_left = np.empty(lengths.sum(), np.int32), np.cumsum(lengths) - 1, lengths
        while len(node):
            path[index] = node
            goes_on = n_left > 1
            node, index, n_left = parent[node[goes_on]], index[goes_on] - 1, n_left[goes_on] - 1
        parts.append(Samples(samples.row.repeat(lengths), path, samples.fraction.repeat(lengths)))
    return Samples.concatenate(parts)


def _from_roots(rows: np.ndarray, roots: np.ndarray, batch_size: int) -> Iterator[Samples]:
    """Yield batches that start each row at each root."""
    n_rows = max(batch_size // len(roots), 1)
    for first in range(0, len(rows), n_rows):
        part = rows[first : first + n_rows]
        yield Samples(part.repeat(len(roots)), np.tile(roots, len(part)), np.ones(len(part) * len(roots)))

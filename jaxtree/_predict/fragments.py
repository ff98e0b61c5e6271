"""Follow rows that divide at a missing value, in bounded memory.

A back end walks a batch of fragments until each ends or divides. The host makes the next batch from the
children of those that divided. It does the arithmetic on fractions too, where no compiler fuses or reorders
it. A batch is only ever cut between rows, so the order of a row's fragments depends on that row alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxtree._predict.nodes import Nodes
from jaxtree._runtime.arrays import TOLERANCE

Walk = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a chunk's `walk`

BATCH = 2**16  # fragments at a time, or a single row's if it has more


class Fragments(NamedTuple):
    row: np.ndarray  # ascending
    node: np.ndarray
    fraction: np.ndarray

    def select(self, which: np.ndarray | slice) -> Fragments:
        return Fragments(self.row[which], self.node[which], self.fraction[which])


def follow(
    nodes: Nodes, walk: Walk, rows: np.ndarray, roots: np.ndarray, batch: int
) -> Iterator[tuple[Fragments, np.ndarray]]:
    """Send the rows from each root. Yields fragments at their starts, and their ends (~node: divided)."""
    n_rows = max(batch // len(roots), 1)
    for first in range(0, len(rows), n_rows):
        some = rows[first : first + n_rows]
        fragments = Fragments(
            some.repeat(len(roots)), np.tile(roots, len(some)), np.ones(len(some) * len(roots))
        )
        waiting: list[Fragments] = []  # depth first, which keeps it short
        while True:
            ends = walk(fragments.row, fragments.node)
            yield fragments, ends
            if len(divided := np.flatnonzero(ends < 0)):
                waiting.append(Fragments(fragments.row[divided], ~ends[divided], fragments.fraction[divided]))
            if not waiting:
                break
            fragments = _next_children(nodes, waiting, batch)


def _next_children(nodes: Nodes, waiting: list[Fragments], batch: int) -> Fragments:
    """Take whole rows from the top of the stack, as many as have a batch of children."""
    parents = waiting.pop()
    n_children = nodes.n_children.take(parents.node)
    if n_children.sum() > batch:
        first_over = parents.row[np.searchsorted(np.cumsum(n_children), batch, side="right")]
        n_taken = np.searchsorted(parents.row, max(first_over, parents.row[0] + 1))
        if n_taken < len(n_children):
            waiting.append(parents.select(slice(n_taken, None)))
            parents, n_children = parents.select(slice(n_taken)), n_children[:n_taken]
    parent = np.arange(len(n_children)).repeat(n_children)
    child = (nodes.first_child.take(parents.node) - np.cumsum(n_children) + n_children).take(parent)
    child += np.arange(len(child))
    return Fragments(parents.row.take(parent), child, parents.fraction.take(parent) * nodes.share.take(child))


def _ended(nodes: Nodes, walk: Walk, rows: np.ndarray, roots: np.ndarray, batch: int) -> Iterator[Fragments]:
    for fragments, ends in follow(nodes, walk, rows, roots, batch):
        if len(ended := np.flatnonzero(ends >= 0)):
            yield fragments._replace(node=ends).select(ended)


def batch_for(width: int) -> int:
    """How many fragments or rows to take at a time, when each has so many class shares."""
    return max(min(BATCH, 16 * BATCH // width), 1)


def weighted_sums(nodes: Nodes, walk: Walk, rows: np.ndarray) -> np.ndarray:
    """For each of the rows, fraction × value summed over the nodes where it ends, in all trees."""
    width = nodes.value.shape[1]
    sums, position = np.zeros((len(rows), width)), np.empty(rows[-1] + 1, np.intp)
    position[rows] = np.arange(len(rows))
    for ended in _ended(nodes, walk, rows, nodes.roots, batch_for(width)):
        firsts = np.flatnonzero(np.diff(ended.row, prepend=-1))
        terms = nodes.value.take(ended.node, axis=0) * ended.fraction[:, None]
        sums[position[ended.row[firsts]]] += np.add.reduceat(terms, firsts)
    return sums


def heaviest_ends(nodes: Nodes, walk: Walk, rows: np.ndarray, tree: int) -> np.ndarray:
    """The node where the largest part of each row ends; of nearly equal ones, the first."""
    root = nodes.roots[tree : tree + 1]
    largest, first = np.zeros(rows[-1] + 1), np.full(rows[-1] + 1, nodes.n_nodes, np.int32)
    # Two passes, because a row can have as many near ties as the tree has leaves.
    for ended in _ended(nodes, walk, rows, root, BATCH):
        np.maximum.at(largest, ended.row, ended.fraction)
    for ended in _ended(nodes, walk, rows, root, BATCH):
        tied = ended.select(ended.fraction >= largest[ended.row] * (1 - TOLERANCE))
        np.minimum.at(first, tied.row, tied.node)
    return first[rows]


def visited(nodes: Nodes, walk: Walk, n_rows: int, tree: int) -> Fragments:
    """Every node that a part of a row reaches, numbered within its tree. The rows come in no order."""
    root, parent = nodes.roots[tree], nodes.trees[tree].parent
    levels = nodes.trees[tree].levels
    level_starts = np.array([level.start for level in levels])
    parts = []
    for fragments, ends in follow(nodes, walk, np.arange(n_rows), nodes.roots[tree : tree + 1], BATCH):
        node = np.maximum(ends, ~ends) - root
        depths = np.searchsorted(level_starts, [fragments.node - root, node], side="right")
        lengths = depths[1] - depths[0] + 1
        # Each walk's path is filled in from its end upwards.
        path, position, n_left = np.empty(lengths.sum(), np.int32), np.cumsum(lengths) - 1, lengths
        while len(node):
            path[position] = node
            go_on = n_left > 1
            node, position, n_left = parent[node[go_on]], position[go_on] - 1, n_left[go_on] - 1
        parts.append((fragments.row.repeat(lengths), path, fragments.fraction.repeat(lengths)))
    return Fragments(*map(np.concatenate, zip(*parts, strict=True)))

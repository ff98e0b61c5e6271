"""Sums over the nodes of a tree, which the pruning methods share."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxtree._tree import Tree


def levels_bottom_up(tree: Tree) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Yield, from the deepest level up, its split nodes, their children, and offsets for `reduceat`."""
    for level, children in zip(tree.levels[-2::-1], tree.levels[:0:-1], strict=True):
        parents = level.start + np.flatnonzero(tree.n_children[level])
        yield parents, children, tree.first_child[parents] - children.start


def sum_children(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the sum over its children; 0 for a leaf."""
    return sum_by(tree.parent[tree.n_roots :], values[tree.n_roots :], tree.n_nodes)


def sum_subtrees(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the sum over itself and its descendants."""
    totals = values.copy()
    for parents, children, offsets in levels_bottom_up(tree):
        totals[parents] += np.add.reduceat(totals[children], offsets)
    return totals


def sum_by(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the sum of each group's values, as float64."""
    # bincount gives integers when there is nothing to add.
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)


def all_but_largest(values: np.ndarray) -> np.ndarray:
    """Return each row's sum without its largest element. Subtracting that would lose a tiny remainder."""
    rest = values.copy()
    rest[np.arange(len(rest)), rest.argmax(axis=1)] = 0
    return rest.sum(axis=1)


def require_squares_in_range(tree: Tree, squares: np.ndarray) -> None:
    """Raise a ValueError if squared errors overflow or underflow.

    The grower rescales extreme targets, but costs and losses are in the user's own units.
    """
    has_vanished = not tree.is_leaf.all() and tree.impurity.max() < np.finfo(np.float64).tiny
    if not np.isfinite(squares).all() or has_vanished:
        raise ValueError(
            "Pruning needs weighted squared errors, and these lie outside the range of float64. "
            "Rescale y (and y_val), or the weights, towards 1."
        )

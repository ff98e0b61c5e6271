"""Sums over a tree's nodes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxtree._tree.arrays import Tree


def families(tree: Tree) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """From the deepest level up: the nodes with a test, their children, and `reduceat`'s offsets."""
    for level, children in zip(tree.levels[-2::-1], tree.levels[:0:-1], strict=True):
        parents = level.start + np.flatnonzero(tree.n_children[level])
        yield parents, children, tree.first_child[parents] - children.start


def sum_children(tree: Tree, amounts: np.ndarray) -> np.ndarray:
    """For each node, the sum over its children; 0 in a leaf."""
    return sum_by(tree.parent[tree.n_roots :], amounts[tree.n_roots :], tree.n_nodes)


def sum_subtrees(tree: Tree, amounts: np.ndarray) -> np.ndarray:
    """For each node, the sum over itself and all below it."""
    totals = amounts.copy()
    for parents, children, offsets in families(tree):
        totals[parents] += np.add.reduceat(totals[children], offsets)
    return totals


def sum_by(groups: np.ndarray, amounts: np.ndarray, n_groups: int) -> np.ndarray:
    # bincount gives integers when there is nothing to add.
    return np.bincount(groups, amounts, n_groups).astype(np.float64, copy=False)


def all_but_largest(amounts: np.ndarray) -> np.ndarray:
    """Each row's sum without its largest entry. Subtracting that would lose a tiny rest."""
    rest = amounts.copy()
    rest[np.arange(len(rest)), rest.argmax(axis=1)] = 0
    return rest.sum(axis=1)


def require_squares_in_range(tree: Tree, squares: np.ndarray) -> None:
    """The grower rescales extreme targets, but costs and losses are in the user's own units."""
    has_vanished = not tree.is_leaf.all() and tree.impurity.max() < np.finfo(np.float64).tiny
    if not np.isfinite(squares).all() or has_vanished:
        raise ValueError(
            "Pruning needs weighted squared errors, and these lie outside the range of float64. "
            "Rescale y (and y_val), or the weights, towards 1."
        )

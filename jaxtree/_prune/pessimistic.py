"""C4.5's pessimistic pruning, which needs only the training samples. Weights count as samples."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from jaxtree._prune.sums import all_but_largest, levels_bottom_up, sum_subtrees
from jaxtree._tree import Tree

COLLAPSE_MARGIN = 0.001  # training errors that a subtree must save
MARGIN = 0.1  # estimated errors that the larger of two trees must save


def collapse(tree: Tree, keep: np.ndarray | None = None) -> Tree:
    """Replace by a leaf each subtree that makes as many training errors as the leaf would."""
    errors = tree.weight * all_but_largest(tree.value)
    return tree.prune_at(sum_subtrees(tree, errors * tree.is_leaf) >= errors - COLLAPSE_MARGIN, keep)


def prune_pessimistically(tree: Tree, confidence: float, keep: np.ndarray | None = None) -> Tree:
    """Working bottom-up, replace a subtree by a leaf unless its estimated errors are clearly fewer."""
    errors, as_leaf = (
        estimated_errors(tree.value * tree.weight[:, None], confidence),
        np.zeros(tree.n_nodes, bool),
    )
    for parents, children, offsets in levels_bottom_up(tree):
        as_subtree = np.add.reduceat(errors[children], offsets)
        as_leaf[parents] = errors[parents] <= as_subtree + MARGIN
        errors[parents] = np.where(as_leaf[parents], errors[parents], as_subtree)
    return tree.prune_at(as_leaf, keep)


def estimated_errors(class_weights: np.ndarray, confidence: float) -> np.ndarray:
    """Return the estimated errors of leaves from their [leaf, class] weights; 0 for an empty leaf."""
    weight, errors = class_weights.sum(axis=1), all_but_largest(class_weights)
    is_empty = weight == 0
    return np.where(is_empty, 0, errors + added_errors(weight + is_empty, errors, confidence))


def added_errors(n: np.ndarray, errors: np.ndarray, confidence: float) -> np.ndarray:
    """Return how far the upper confidence limit on a leaf's errors lies above `errors`, at weight `n`."""
    z = -NormalDist().inv_cdf(confidence)
    e = np.maximum(errors, 1)
    c = np.minimum(e + 0.5, n)
    limit = (c + z * z / 2 + z * np.sqrt(c * (1 - c / n) + z * z / 4)) * (n / (n + z * z))
    from_one = np.where(c < n, limit - e, np.maximum(n - e, 0))
    at_zero = -n * np.expm1(np.log(confidence) / np.maximum(n, 1e-300))
    return np.where(errors < 1, at_zero + errors * (from_one - at_zero), from_one)

"""Hierarchical shrinkage (Agarwal, Tan, Ronen, Singh and Yu, 2022)."""

from __future__ import annotations

import numpy as np

from jaxtree._tree.arrays import Tree


def shrunk_values(tree: Tree, strength: float) -> np.ndarray:
    """Each step from a parent's value to its child's is divided by 1 + strength / the parent's rows."""
    kept = (tree.n_samples / (tree.n_samples + strength))[:, None]
    # A node's value is a weighted mean of those on its path. Written so, no share falls below 0.
    values, from_above, own_part = np.empty_like(tree.value), np.zeros_like(tree.value), np.ones_like(kept)
    values[: tree.n_roots] = tree.value[: tree.n_roots]
    for level in tree.levels[1:]:
        parent = tree.parent[level]
        own_part[level] = np.minimum(kept[parent], own_part[parent])
        from_above[level] = from_above[parent] + (own_part[parent] - own_part[level]) * tree.value[parent]
        values[level] = from_above[level] + own_part[level] * tree.value[level]
    return values.clip(tree.value.min(axis=0), tree.value.max(axis=0))

"""Rough times in seconds, from which `backend="auto"` chooses. They decide no result."""

from __future__ import annotations

import math

# Growing on NumPy
CELL = 50e-9  # one value, binned, or searched in one level of one tree
LEVEL = 0.5e-3
IMBALANCE = 1.3  # a row's depth, over its depth in a balanced tree


def numpy_fit_seconds(
    n_cells: int, share_drawn: float, n_leaves: float, max_depth: int | None, n_trees: int
) -> float:
    depth = min(IMBALANCE * math.log2(n_leaves), max_depth or math.inf)
    return CELL * n_cells * (1 + share_drawn * depth * n_trees) + LEVEL * depth

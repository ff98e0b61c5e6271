"""Monotonic constraints. A test on a constrained column shares out its node's range of values."""

from __future__ import annotations

import numpy as np

from jaxtree._grow.level import Level
from jaxtree._runtime.namespace import Ints

UNBOUNDED = np.array([[-np.inf], [np.inf]])


def constrain(above: Level, below: Level, direction: Ints) -> Level:
    """The children with bounds, and their values within them. `direction` is that of each one's parent."""
    bounds = (UNBOUNDED if above.bounds is None else above.bounds).take(below.parent, axis=1, mode="clip")
    value = below.summary.value.copy()
    level = value[:, -1].clip(*bounds)  # the mean, or the second class's share
    left = np.flatnonzero(direction)[::2]  # a constrained test has two branches
    middle = level[left] / 2 + level[left + 1] / 2
    is_rising = direction[left] > 0
    bounds[1, left + ~is_rising] = bounds[0, left + is_rising] = middle

    level = level.clip(*bounds)
    moved = np.flatnonzero(level != value[:, -1])
    value[moved, -1] = level[moved]
    value[moved, :-1] = 1 - value[moved, -1:]
    return below._replace(summary=below.summary._replace(value=value), bounds=bounds)

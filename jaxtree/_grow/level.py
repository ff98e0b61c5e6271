"""The nodes of one depth, of all the trees that grow together."""

from typing import NamedTuple

import numpy as np

from .groups import Groups
from .store import Family
from .summary import Summary


class Level(NamedTuple):
    groups: Groups
    summary: Summary
    family: Family
    tree: np.ndarray
    share: np.ndarray
    path: np.ndarray  # uint64: a hash of the tree's seed and the branches taken
    route: np.ndarray  # the same without the seed, so that only max_features depends on it
    tested: np.ndarray  # [node, depth]: the columns tested above, if they may not be reused

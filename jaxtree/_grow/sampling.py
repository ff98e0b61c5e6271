"""Feature subsampling (`max_features` and `reuse_features`), and the hashes behind every random choice.

A node's choices depend only on its tree's seed and its path from the root, and never on the order in which
nodes are grown. Its order of the columns is a Feistel network, so a few columns of that order, or one
column's position in it, cost the same however many columns there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import FeaturePaths, PackedStats, pack_columns
from jaxtree._runtime.namespace import NUMPY, Bools, Ints, Namespace

ABSENT = -1  # in place of a feature
DRAWS = 2**32  # a random draw is an integer below this
DRAW_STEP = 0x9E3779B1

_DRAWN_AT_ONCE = 2**15  # so that the temporaries stay in the cache
_FEISTEL_ROUNDS = 6


class FeatureSampler:
    """Decides which features each node may split on.

    A node draws `n_drawn` columns in a round, and goes on to the next round if none has a valid split.
    """

    def __init__(self, table: BinnedTable, params: GrowthParams) -> None:
        self.feature_column, self.n_columns = table.feature_column, len(table.n_bins)
        self.n_drawn = min(params.max_features or self.n_columns, self.n_columns)
        self.n_rounds = -(-self.n_columns // self.n_drawn)
        self.reuses_features = params.reuse_features
        self.takes_all = self.n_rounds == 1 and params.reuse_features
        self.feature_of_column = np.full(self.n_columns, ABSENT, np.int32)
        features = np.flatnonzero(table.feature_column >= 0)
        self.feature_of_column[table.feature_column[features]] = features
        self.packed_columns = None  # for searches that need to know each pair's column
        if params.splitter == "random" or params.monotonic_cst is not None:
            self.packed_columns = pack_columns(table.feature_column, params.monotonic_cst)

    def root_paths(self, seeds: Sequence[int]) -> FeaturePaths:
        """Return the paths of roots with these seeds."""
        needs_hash = self.n_rounds > 1 or self.packed_columns is not None
        return FeaturePaths(
            mix(np.array(seeds, np.uint64)) if needs_hash else None,
            None if self.reuses_features else np.empty((len(seeds), 0), np.int32),
        )

    def child_paths(self, paths: FeaturePaths, parent: Ints, feature: Ints, n_branches: Ints) -> FeaturePaths:
        """Return the next level's paths, given each child's parent and each split's feature and branches."""
        hashes, used = paths
        if hashes is not None:
            hashes = child_hashes(hashes, parent)
        if used is not None:
            used = np.column_stack([used[parent], self.feature_column[feature].repeat(n_branches)])
        return FeaturePaths(hashes, used)

    def features(self, paths: FeaturePaths, nodes: Ints, round_: int) -> Annotated[Ints, "node drawn"]:
        """Return the features that these nodes draw in a round."""
        step = max(_DRAWN_AT_ONCE // self.n_drawn, 1)
        chunks = (nodes[first : first + step] for first in range(0, len(nodes), step))
        return np.concatenate([self._draw(paths, chunk, round_) for chunk in chunks])

    def _draw(self, paths: FeaturePaths, nodes: Ints, round_: int) -> Ints:
        first = round_ * self.n_drawn
        positions = np.arange(first, min(first + self.n_drawn, self.n_columns))[:, None]
        if paths.hash is None or self.n_rounds == 1:
            columns = positions.repeat(len(nodes), axis=1)
        else:
            columns = shuffled_column(NUMPY, paths.hash[nodes], positions, self.n_columns)
        features = self.feature_of_column[columns]
        if paths.used_columns is not None:
            features[self.is_used(paths, nodes, columns)] = ABSENT
        return features.T

    def is_used(self, paths: FeaturePaths, nodes: Ints, columns: Ints) -> Bools:
        """Return whether each column is ruled out because an ancestor of its node split on it."""
        is_used = np.zeros(columns.shape, bool)
        for ancestor_column in () if paths.used_columns is None else paths.used_columns.T:
            is_used |= columns == ancestor_column[nodes]
        return is_used

    def round_of(self, paths: FeaturePaths, nodes: Ints, columns: Ints) -> Ints:
        """Return the round in which each node draws each column."""
        assert paths.hash is not None
        return shuffled_position(NUMPY, paths.hash[nodes], columns, self.n_columns) // self.n_drawn

    def with_columns(self, stats: PackedStats, features: Annotated[Ints, "block pair"]) -> PackedStats:
        """Add a row for each pair's column to the blocks' statistics, if the search needs it."""
        if self.packed_columns is None:
            return stats
        return np.vstack([stats, self.packed_columns.take(features.T, mode="clip")])


def mix(values: np.ndarray) -> np.ndarray:
    """Return SplitMix64's hash of uint64 values."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def draw(index: np.ndarray, salt: np.ndarray) -> np.ndarray:
    """Return a random draw for a row, a column or a category. It depends only on that and on the salt."""
    mixed = index.astype(np.uint32) * np.uint32(DRAW_STEP) + salt.astype(np.uint32)
    for multiplier in 0x85EBCA6B, 0xC2B2AE35:
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(multiplier)
    return (mixed ^ (mixed >> 16)).astype(np.int64)


def child_hashes(path_hash: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Return the hashes of the children's paths. Each parent's children must be contiguous."""
    branch = np.arange(len(parent)) - parent.searchsorted(parent)
    return mix(path_hash[parent] + branch.astype(np.uint64))


def shuffled_column(xp: Namespace, path_hash: Ints, position: Ints, n_columns: int) -> Ints:
    """Return the column at a position of a node's random order of the columns."""
    return _permute(xp, path_hash, position, n_columns, inverse=False)


def shuffled_position(xp: Namespace, path_hash: Ints, column: Ints, n_columns: int) -> Ints:
    """Return a column's position in a node's random order: the inverse of `shuffled_column`."""
    return _permute(xp, path_hash, column, n_columns, inverse=True)


def _permute(xp: Namespace, path_hash: Ints, values: Ints, size: int, inverse: bool) -> Ints:
    """Permute `range(size)`. The network's range is a little larger, so a value past the end goes again."""
    key = (path_hash >> np.uint64(32)).astype(np.uint32)
    values = _feistel(xp, key, values.astype(np.uint32), size, inverse)
    if xp.is_remote:

        def walk(values: Ints) -> Ints:
            return xp.where(values >= size, _feistel(xp, key, values, size, inverse), values)

        return xp.loop_while(lambda values: (values >= size).any(), walk, values)
    # NumPy can pick out the few that are past the end, which saves whole passes.
    while (is_past := values >= size).any():
        keys = np.broadcast_to(key, values.shape)[is_past]
        values[is_past] = _feistel(xp, keys, values[is_past], size, inverse)
    return values


def _feistel(xp: Namespace, key: Ints, values: Ints, size: int, inverse: bool) -> Ints:
    """Permute the points of a nearly square rectangle that has at least `size` of them."""
    side = math.isqrt(size - 1) + 1
    sides = np.uint32(side), np.uint32(-(-size // side))
    halves = [values - values // sides[0] * sides[0], values // sides[0]]
    for round_ in reversed(range(_FEISTEL_ROUNDS)) if inverse else range(_FEISTEL_ROUNDS):
        half = round_ % 2
        step = (halves[1 - half] * np.uint32(_FEISTEL_ROUNDS) + np.uint32(round_)) * np.uint32(
            DRAW_STEP
        ) + key
        for multiplier in 0x85EBCA6B, 0xC2B2AE35:
            step ^= step >> np.uint32(15)
            step *= np.uint32(multiplier)
        step = (step >> np.uint32(16)) * sides[half] >> np.uint32(16)
        moved = halves[half] + (sides[half] - step if inverse else step)
        halves[half] = xp.minimum(moved, moved - sides[half])  # modulo the side: the wrong one is larger
    return halves[0] + halves[1] * sides[0]

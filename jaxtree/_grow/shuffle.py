"""Each node's own order of the columns, which depends only on its path.

The order is a Feistel network, so a few of its columns, or a column's place in it, cost the same
however many columns there are.
"""

import math

import numpy as np

_ROUNDS = 6
DRAW_STEP = 0x9E3779B1
DRAWS = 2**32  # a draw is a whole number below this


def mix(values: np.ndarray) -> np.ndarray:
    """A hash of uint64 values (SplitMix64's)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def draw(index: np.ndarray, salt: np.ndarray) -> np.ndarray:
    """For a row, a column or a category. It depends only on that, and on the salt from a node's path."""
    mixed = index.astype(np.uint32) * np.uint32(DRAW_STEP) + salt.astype(np.uint32)
    for multiplier in 0x85EBCA6B, 0xC2B2AE35:
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(multiplier)
    return (mixed ^ (mixed >> 16)).astype(np.int64)


def descend_paths(path: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """The hashes of the children's paths. Each parent's children lie together."""
    branch = np.arange(len(parent)) - parent.searchsorted(parent)
    return mix(path[parent] + branch.astype(np.uint64))


def column_in_shuffle(path: np.ndarray, place: np.ndarray, n_columns: int) -> np.ndarray:
    return _permute(path, place, n_columns, backwards=False)


def place_in_shuffle(path: np.ndarray, column: np.ndarray, n_columns: int) -> np.ndarray:
    return _permute(path, column, n_columns, backwards=True)


def _permute(path: np.ndarray, values: np.ndarray, size: int, backwards: bool) -> np.ndarray:
    side = math.isqrt(size - 1) + 1
    sides = np.uint32(side), np.uint32(-(-size // side))
    key, values = (path >> np.uint64(32)).astype(np.uint32), values.astype(np.uint32)
    halves = [values - values // sides[0] * sides[0], values // sides[0]]
    for round_ in reversed(range(_ROUNDS)) if backwards else range(_ROUNDS):
        own = round_ % 2
        step = (halves[1 - own] * np.uint32(_ROUNDS) + np.uint32(round_)) * np.uint32(0x9E3779B1) + key
        for multiplier in 0x85EBCA6B, 0xC2B2AE35:
            step ^= step >> np.uint32(15)
            step *= np.uint32(multiplier)
        step = (step >> np.uint32(16)) * sides[own] >> np.uint32(16)
        moved = halves[own] + (sides[own] - step if backwards else step)
        halves[own] = np.minimum(moved, moved - sides[own])  # modulo the side: the wrong one is larger
    values = halves[0] + halves[1] * sides[0]
    if (is_past := values >= size).any():  # the rectangle is a little larger: go round again
        values[is_past] = _permute(
            np.broadcast_to(path, values.shape)[is_past], values[is_past], size, backwards
        )
    return values

"""Every sum is an integer, so that its order cannot change a tree. Each node has its own fixed point."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._runtime.namespace import Floats, Ints, Namespace

_BITS = 62
_LARGE_NODE, _COARSE_STEP = 2048, 4

# The highest weight; then, for each numeric target, the highest one and minus the lowest.
Extremes = Annotated[Floats, "bound node"]


class Scales(NamedTuple):
    """Powers of two that make the most of 62 bits."""

    weight: Floats
    rows: Floats
    centre: Floats  # taken off the targets
    deviation: Floats  # brings what is left within ±1

    def at(self, xp: Namespace, index: Ints) -> Scales:
        return Scales._make(xp.pick(scale, index) for scale in self)


def scales_of(xp: Namespace, is_coarse: bool, size: Ints, extremes: Extremes) -> Annotated[Floats, "4 node"]:
    """Coarse ones are rounded in large nodes, so that a parent's histogram often serves its children."""
    step = xp.where(size >= _LARGE_NODE, _COARSE_STEP, 1) if is_coarse else 1

    def bits_of(bound: Floats) -> Ints:
        return -(-xp.frexp(bound)[1] // step) * step

    def power(exponent: Ints, most: int) -> Floats:
        return (xp.minimum(exponent, most).astype(np.int64) + 1023 << 52).view(np.float64)

    room = _BITS - bits_of(size.astype(np.float64))
    weight, rows = power(room - xp.frexp(extremes[0])[1], 1000), power(room, _BITS)
    if len(extremes) == 1:
        return xp.asarray([weight, rows, xp.zeros(len(size)), xp.ones(len(size))])
    high, low = extremes[1::2].max(axis=0), -extremes[2::2].max(axis=0)
    deviation = power(-bits_of(high - low), 500)
    # On a grid, the centre leaves the deviations of round targets round, and so their sums exact.
    grid = deviation * xp.where(step > 1, 1, 2)
    centre = xp.where(high == low, high, xp.rint((high + low) / 2 * grid) / grid)
    return xp.asarray([weight, rows, centre, deviation])

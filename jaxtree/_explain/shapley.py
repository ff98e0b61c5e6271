"""Path-dependent TreeSHAP as array code, for NumPy and for kernels.

At one slot of a path, `taken` is how much of the row passes its tests, and `cover` how much of the training
weight did. With a set of columns known, the path counts for its value × the product over its slots of `taken`
where the column is known, and of `cover` where it is not. A slot's Shapley value in that game is

    value × (taken − cover) × ∫₀¹ ∏ over the other slots of (cover + t × (taken − cover)) dt

The product is a polynomial in t, so Gauss–Legendre quadrature with half as many points as slots is exact.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, reduce
from operator import add

import numpy as np
from scipy.special import roots_sh_legendre

from jaxtree._explain.paths import Bundle
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.namespace import Namespace, Value
from jaxtree._tree import DIVIDED, SplitArrays, step

Slot = Callable[
    [Array], tuple[Array, Array]
]  # from a slot's index to `taken` [..., row] and `cover` [..., 1]


@cache
def quadrature(n_points: int) -> np.ndarray:
    """[2, point]: the points in (0, 1), and their weights."""
    return np.array(roots_sh_legendre(n_points))


def taken_parts(xp: Namespace, tests: SplitArrays, bundle: Bundle, table: Array) -> Array:
    """[edge, row]: how much of a row takes the edge, and all before it that test the same column.

    `table` is [column, row], of the bundle's own columns.
    """
    values = xp.fetch(table, bundle.column)
    starts = (
        bundle.test[:, None] if tests.lists is None else xp.broadcast_to(bundle.test[:, None], values.shape)
    )
    places = step(xp, tests, lambda _: values, starts)
    is_whole = (places == bundle.place[:, None]) | (xp.arange(len(values)) == 0)[:, None]
    taken = xp.where(is_whole, 1.0, xp.where(places >= DIVIDED, bundle.share[:, None], 0.0))

    def double(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, earlier = state
        return taken * xp.fetch(taken, earlier), xp.fetch(earlier, earlier)

    return xp.loop(bundle.n_doublings, double, (taken, bundle.earlier))[0]


def credit_slots(
    xp: Namespace,
    slot: Slot,
    n_slots: int | Array,
    rule: Array,
    credit: Callable[[Array, Array, Value], Value],
    sums: Value,
) -> Value:
    """Call `credit(index, weights, sums)` for each slot, whose Shapley values are `weights` × the value."""
    shape = slot(np.zeros((), np.uint32))[0].shape
    points, weights = rule.reshape(2, -1, *(1,) * len(shape))

    def multiply(index: Array, products: Array) -> Array:
        taken, cover = slot(index)
        return products * (cover + points * (taken - cover))

    products = xp.loop(n_slots, multiply, xp.broadcast_to(weights, (len(points), *shape)))

    def leave_out(index: Array, sums: Value) -> Value:
        taken, cover = slot(index)
        gain = taken - cover
        integral = reduce(
            add, (product / (cover + t * gain) for product, t in zip(products, points, strict=True))
        )
        return credit(index, gain * integral, sums)

    return xp.loop(n_slots, leave_out, sums)


def all_paths_slot(xp: Namespace, bundle: Bundle, taken: Array) -> Slot:
    """One slot of every path of the bundle at once."""
    return lambda index: (xp.fetch(taken, bundle.last_edge[index]), bundle.cover[index][:, None])

"""Plain loops and arrays, for code that XLA compiles as one CPU routine. See `_xla.native`.

A turn of a loop costs about as much as several additions, since its state goes through memory. And only a
vector of at least `VECTOR` values is worked on with vector instructions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, TypeVar, cast

import jax
import numpy as np
from jax import lax
from numpy.typing import DTypeLike

from jaxtree._runtime.jax_namespace import JaxNamespace
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native, take

State = TypeVar("State")
Index = Array | int

VECTOR = 128
FAST_VECTORS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_enable_fast_min_max": True}
_UNROLLED = 4


def index(value: Index | bool) -> Array:
    """Unsigned, so that XLA has only one end to clamp."""
    return xp.asarray(value).astype(xp.uint32)


def fold(n_turns: Index, turn: Callable[[Array, State], State], state: State) -> State:
    return lax.fori_loop(index(0), index(n_turns), turn, state)


def repeat(n_turns: Index, turn: Callable[[Array], object]) -> None:
    """To skip work, give its own loop no turns: XLA hoists the body out of an enclosing one-turn loop."""
    fold(n_turns, lambda position, _: (turn(position), None)[1], None)


def repeat_unrolled(n_turns: Array, turn: Callable[[Array], object]) -> None:
    """For a turn so short that the loop's own cost shows."""
    n_whole = n_turns // _UNROLLED
    repeat(n_whole, lambda some: [turn(some * _UNROLLED + step) for step in range(_UNROLLED)])
    repeat(n_turns % _UNROLLED, lambda step: turn(n_whole * _UNROLLED + step))


def apart(compute: Callable[[], State]) -> State:
    """Keep XLA from fusing this into its users, where it would be repeated, or turn into scalar code."""
    return native(compute)()


def block_of(array: Array, start: tuple[Index, ...], shape: tuple[int, ...]) -> Array:
    return cast(
        Array, lax.dynamic_slice(array, tuple(map(index, start)), shape, allow_negative_indices=False)
    )


class Buffer:
    """An array that loops change in place. It begins as zeros.

    One that is added to must be flat. With more axes, XLA may copy all of it for each addition.
    """

    def __init__(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> None:
        self._ref = jax.new_ref(xp.zeros(shape, dtype))

    @property
    def value(self) -> Array:
        return self._ref[...]

    def __getitem__(self, position: Index | tuple[Index, ...]) -> Array:
        n_given = len(position) if isinstance(position, tuple) else 1
        shape = self._ref.shape[n_given:]
        return block_of(self.value, self._start(position), (1,) * n_given + shape).reshape(shape)

    def __setitem__(self, position: Index | tuple[Index, ...], values: Array) -> None:
        """The values may be a whole block, whose first corner is at that position."""
        start, values = self._start(position), xp.asarray(values, self._ref.dtype)
        values = values.reshape((1,) * (len(start) - values.ndim) + values.shape)
        self._ref[...] = lax.dynamic_update_slice(self.value, values, start, allow_negative_indices=False)

    def _start(self, position: Index | tuple[Index, ...]) -> tuple[Array, ...]:
        given = position if isinstance(position, tuple) else (position,)
        return tuple(map(index, given + (0,) * (self._ref.ndim - len(given))))


def in_each_lane(buffer: Buffer, position: Annotated[Array, "lane"]) -> Array:
    """From a buffer [position, lane]."""
    whole, lane = buffer.value, np.arange(len(position), dtype=np.uint32)
    return apart(lambda: take(whole.ravel(), position * len(lane) + lane))


class LoopNamespace(JaxNamespace):
    def sum_rows(self, term: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Row by row, each a vector. XLA's own sum would go down each column in turn."""

        def add(first: Index, count: int, total: np.ndarray) -> np.ndarray:
            return sum((term(at(rows, first + row)) for row in range(count)), total)

        n_turns, n_first = divmod(len(rows) - 1, _UNROLLED)
        total = add(1, n_first, term(rows[0]))
        if n_turns <= 2:
            return add(1 + n_first, n_turns * _UNROLLED, total)
        return fold(n_turns, lambda turn, total: add(1 + n_first + turn * _UNROLLED, _UNROLLED, total), total)


xp = LoopNamespace()  # jax.numpy, as kernels and the rules within them see it

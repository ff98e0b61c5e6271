"""What a rule needs beyond an array namespace, so that it is written once for every back end."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    import jax

Array: TypeAlias = "np.ndarray | jax.Array"
State = TypeVar("State")


class Ops(Protocol):
    """`NUMPY` is here, and the compiled back ends' are in `_traced_ops`."""

    xp: ModuleType

    def fetch(self, array: Array, index: Array) -> Array:
        """`array[index]`, and some other element where the index is out of range."""

    def repeat(self, count: int | Array, step: Callable[[Array, State], State], state: State) -> State:
        """`state = step(turn, state)` for each turn from 0."""

    def apart(self, compute: Callable[[], State]) -> State:
        """`compute()`, as a pass of its own where that is faster."""


class _NumPyOps:
    xp: ModuleType = np

    def fetch(self, array: Array, index: Array) -> Array:
        return array.take(index, axis=0, mode="clip")

    def repeat(self, count: int | Array, step: Callable[[Array, State], State], state: State) -> State:
        for turn in np.arange(int(count), dtype=np.asarray(count).dtype):
            state = step(turn, state)
        return state

    def apart(self, compute: Callable[[], State]) -> State:
        return compute()


NUMPY: Ops = _NumPyOps()

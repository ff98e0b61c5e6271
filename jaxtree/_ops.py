"""What a rule needs beyond an array namespace, so that it is written once for every back end."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar, cast

import numpy as np

if TYPE_CHECKING:
    import jax

Array: TypeAlias = "np.ndarray | jax.Array"
State = TypeVar("State")


class Ops(Protocol):
    """`NUMPY` and `SCALARS` are here, and `TRACED`, for kernels, is in `_traced_ops`."""

    xp: ModuleType

    def fetch(self, array: Array, index: Array) -> Array:
        """`array[index]`, and some other element where the index is out of range."""

    def repeat(self, count: int | Array, step: Callable[[Array, State], State], state: State) -> State:
        """`state = step(turn, state)` for each turn from 0."""

    def repeat_while(
        self, goes_on: Callable[[State], Array], step: Callable[[State], State], state: State
    ) -> State:
        """`state = step(state)` for as long as `goes_on(state)`."""

    def may_have(self, mask: Array) -> bool:
        """False only if nothing is marked, so that work can be skipped. A kernel cannot know."""


class _NumPyOps:
    xp: ModuleType = np

    def fetch(self, array: Array, index: Array) -> Array:
        return array.take(index, axis=0, mode="clip")

    def repeat(self, count: int | Array, step: Callable[[Array, State], State], state: State) -> State:
        for turn in np.arange(int(count), dtype=np.asarray(count).dtype):
            state = step(turn, state)
        return state

    def repeat_while(
        self, goes_on: Callable[[State], Array], step: Callable[[State], State], state: State
    ) -> State:
        while goes_on(state):
            state = step(state)
        return state

    def may_have(self, mask: Array) -> bool:
        return bool(np.count_nonzero(mask))


NUMPY: Ops = _NumPyOps()

# For one value at a time, as a Python number in place of each array: an array of one costs ten times as much.
SCALARS = cast(
    Ops,
    SimpleNamespace(
        xp=SimpleNamespace(
            where=lambda mask, one, other: one if mask else other,
            minimum=min,
            maximum=max,
            max=lambda one: one,
        ),
        fetch=np.ndarray.item,
        repeat_while=NUMPY.repeat_while,
        may_have=bool,
    ),
)


def on_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    import jax

    return jax.device_get(array)  # on a CPU this is a view

"""`Ops` inside a kernel."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

import jax.numpy as jnp
from jax import lax

from ._ops import Array, Ops, State
from ._xla import take


class _TracedOps:
    xp: ModuleType = jnp

    def fetch(self, array: Array, index: Array) -> Array:
        # The length is a power of two. A mask is cheaper than XLA's own clamp.
        assert len(array).bit_count() == 1
        return take(array, index.astype(jnp.uint32) & (len(array) - 1))

    def repeat(self, count: int | Array, step: Callable[[Array, State], State], state: State) -> State:
        return lax.fori_loop(jnp.zeros_like(count), count, step, state)

    def repeat_while(
        self, goes_on: Callable[[State], Array], step: Callable[[State], State], state: State
    ) -> State:
        return lax.while_loop(goes_on, step, state)

    def may_have(self, mask: Array) -> bool:
        return True


TRACED: Ops = _TracedOps()

"""Indexing without bounds checks, and loops that XLA's CPU back end compiles whole."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxtree._runtime.devices import kernel_settings
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.messages import warn

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}


def take(array: Any, index: Any) -> Any:
    return array.at[index].get(**IN_BOUNDS)


def at(array: Any, position: Any) -> Any:
    """`array[position]` for one traced position."""
    return lax.dynamic_index_in_dim(array, position, keepdims=False, allow_negative_indices=False)


def stretch(array: Any, first: Any, size: int) -> Any:
    return lax.dynamic_slice_in_dim(array, first, size, allow_negative_indices=False)


def put(array: Any, value: Any, position: Any) -> Any:
    """`array[position] = value`; a value of the array's rank fills several positions."""
    return lax.dynamic_update_index_in_dim(array, value, position, 0, allow_negative_indices=False)


def native(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` as one CPU routine. It may hold loops, but no scatter, sort or collective.

    XLA otherwise dispatches each operation of each iteration by itself. It marks its own small loops
    with this attribute; a version that ignored the mark would give the same results, more slowly.
    """

    def call(*args: Any) -> Any:
        traced, shapes = jax.make_jaxpr(lambda: function(*args), return_shape=True)()

        def routine(operands: list[Any]) -> Any:
            # XLA aborts on an operand that its own simplifications leave unread, so each is read once more.
            firsts = [lax.slice(operand, (0,) * operand.ndim, (1,) * operand.ndim) for operand in operands]
            return jax.core.eval_jaxpr(traced.jaxpr, operands), [first == 0 for first in firsts]

        results = jax.jit(routine)(list(traced.consts))
        marked = set_xla_metadata(results[1][:1] or results[0], **_MARK)
        return jax.tree.unflatten(
            jax.tree.structure(shapes), lax.optimization_barrier((results, marked))[0][0]
        )

    return call


@cache
def native_takes_effect(device: jax.Device) -> bool:
    """Whether this XLA keeps a marked loop whole, on a CPU. If not, it warns."""
    with kernel_settings(device):
        main = _probe.compiled_text(np.zeros(2**16, np.int32)).partition("ENTRY")[2]
    calls = [line for line in main.splitlines() if " call(" in line]
    if any(all(f'{name}="{value}"' in call for name, value in _MARK.items()) for call in calls):
        return True
    warn(
        f"jax {jax.__version__} does not compile jaxtree's loops whole, so backend='auto' takes the slower "
        "'arrays'. The results are the same. For full speed, install the jax that jaxtree asks for.",
    )
    return False


@kernel()
def _probe(array: jax.Array) -> jax.Array:
    return native(lambda: lax.fori_loop(0, array[0], lambda turn, array: array * turn + 1, array))()

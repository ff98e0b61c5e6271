"""Indexing without bounds checks, and loops that XLA's CPU back end compiles whole."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def kernel(*static: str, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator: `jax.jit`, compiled for each value of the arguments named in `static`."""
    return lambda function: jax.jit(function, static_argnames=static, **options)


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
        marked = set_xla_metadata(results[1][:1] or results[0], xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(
            jax.tree.structure(shapes), lax.optimization_barrier((results, marked))[0][0]
        )

    return call

"""The collectives that devices and processes take part in. JAX's runtime carries them."""

from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxtree._distributed.heartbeat import exchange_failed, meet
from jaxtree._runtime.runtime import is_local

_AXIS = "shard"
_ONE_AT_A_TIME = Lock()  # two threads' collectives could each take some devices, and wait for the rest


def add(part: jax.Array) -> jax.Array:
    return lax.psum(part, _AXIS)


def highest(part: jax.Array) -> jax.Array:
    return lax.pmax(part, _AXIS)


def swap(part: jax.Array) -> jax.Array:
    """Row i goes to device i, and comes from it."""
    return lax.all_to_all(part, _AXIS, 0, 0, tiled=True)


def run(devices: tuple[Any, ...], operation: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """Apply `operation` to a part from each of this process's devices, and give the first one's result."""
    sharding, compiled = _prepare(devices, operation)
    local = [device for device in devices if is_local(device)]
    with jax.enable_x64(True):
        placed = jax.block_until_ready(jax.device_put(list(parts), local))
        shape = (len(devices) * len(placed[0]), *placed[0].shape[1:])
        whole = jax.make_array_from_single_device_arrays(shape, sharding, placed)
        try:
            with _ONE_AT_A_TIME:
                if len(local) < len(devices):
                    _meet_once(devices)
                result = compiled(whole).block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # a kernel's later calls raise the second
            if len(local) == len(devices):
                raise
            raise exchange_failed(f"JAX says: {error}") from error
    return next(shard.data for shard in result.addressable_shards if shard.device == local[0])


@cache
def _meet_once(devices: tuple[Any, ...]) -> None:
    """Devices connect at their first collective, and give up after 30 s. Reading a shard can take longer."""
    meet(sorted({device.process_index for device in devices}))


@cache
def _prepare(
    devices: tuple[Any, ...], operation: Callable[..., Any]
) -> tuple[NamedSharding, Callable[..., Any]]:
    mesh, rows = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
    mapped = jax.shard_map(operation, mesh=mesh, in_specs=rows, out_specs=rows)
    return NamedSharding(mesh, rows), jax.jit(mapped)

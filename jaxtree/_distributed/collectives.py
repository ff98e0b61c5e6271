"""Collectives over the devices of one or several processes, carried by JAX's runtime."""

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
    """Sum over the devices."""
    return lax.psum(part, _AXIS)


def highest(part: jax.Array) -> jax.Array:
    """Take the maximum over the devices."""
    return lax.pmax(part, _AXIS)


def swap(part: jax.Array) -> jax.Array:
    """Send row i to device i, and receive row i from it."""
    return lax.all_to_all(part, _AXIS, 0, 0, tiled=True)


def run(devices: tuple[jax.Device, ...], operation: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """Run `operation` on a part from each of this process's devices, and return the first one's result."""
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
def _meet_once(devices: tuple[jax.Device, ...]) -> None:
    """Wait for the other processes before the first collective.

    Devices connect then, and give up after 30 s, but reading a shard can take longer.
    """
    meet(sorted({device.process_index for device in devices}))


@cache
def _prepare(
    devices: tuple[jax.Device, ...], operation: Callable[..., Any]
) -> tuple[NamedSharding, Callable[..., Any]]:
    mesh, rows = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
    mapped = jax.shard_map(operation, mesh=mesh, in_specs=rows, out_specs=rows)
    return NamedSharding(mesh, rows), jax.jit(mapped)

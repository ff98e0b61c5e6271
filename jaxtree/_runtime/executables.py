"""Compiled kernels in the cache folder. Unlike JAX's own cache, this one saves the tracing too."""

from __future__ import annotations

import io
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import jax
from jax._src.config import persistent_cache_min_compile_time_secs
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered
from jaxlib.xla_client import get_topology_for_devices, make_cpu_client

from jaxtree._runtime import cache_folder

Lower = Callable[[str, jax.Device], Lowered]  # takes a prefix for the kernel's name

# If it has threads to spare, a newer XLA runs a large `native` routine operation by operation, ten times
# more slowly. So a CPU's kernels are compiled for one thread, and then moved to the CPU that runs them.
_SPLITS_ROUTINES = jax.__version_info__ >= (0, 11)
_environment_lock = threading.Lock()

# The folder's names change with the code of these packages, and of no others.
_VERSIONED = (
    "jaxtree",
    "jax",
    "jaxlib",
    "numpy",
    "builtins",
    "copyreg",
    "functools",
    "operator",
    "_operator",
)


def make_key(description: object, device: jax.Device) -> bytes | None:
    """Return a key that is the same in every process, or None if the kernel cannot be cached."""
    if cache_folder.find_folder() is None:
        return None
    key = io.BytesIO()
    try:
        _Describer(key).dump((description, _describe_processor(device), os.environ.get("XLA_FLAGS")))
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        return None
    return key.getvalue()


def load(key: bytes, device: jax.Device) -> Compiled | None:
    contents = cache_folder.read(key)
    if contents is not None:
        with suppress(Exception):  # whatever is wrong with it, compiling will put right
            code, arguments, results = pickle.loads(contents)
            return deserialize_and_load(code, arguments, results, device.client, [device])
    return None


def compile_and_keep(key: bytes | None, lower: Lower, device: jax.Device) -> Compiled:
    """Compile a kernel for a device, and keep it in the cache folder if it has a key."""
    is_moved = _SPLITS_ROUTINES and device.platform == "cpu" and device.id == 0
    if key is None and not is_moved:
        return lower("jaxtree", device).compile()
    # What comes out of JAX's cache is saved again without its machine code, and fails when it is run.
    # So these kernels never go into it.
    with persistent_cache_min_compile_time_secs(float("inf")):
        compiled = lower("kept", _one_thread_cpu() if is_moved else device).compile()
    with suppress(Exception):  # JAX cannot save every kind of kernel
        code, arguments, results = saved = serialize(compiled)
        if key is not None:
            cache_folder.write(key, pickle.dumps(saved))
        if is_moved:
            return deserialize_and_load(code, arguments, results, device.client, [device])
    return lower("jaxtree", device).compile() if is_moved else compiled


@cache
def _one_thread_cpu() -> jax.Device:
    """Return a CPU for which XLA keeps every routine whole. XLA reads its threads from the environment."""
    with _environment_lock:
        before, os.environ["PJRT_NPROC"] = os.environ.get("PJRT_NPROC"), "1"
        try:
            client: Any = make_cpu_client(num_devices=1)
            return client.devices()[0]
        finally:
            del os.environ["PJRT_NPROC"]
            os.environ.update({} if before is None else {"PJRT_NPROC": before})


@cache
def _describe_processor(device: jax.Device) -> tuple[object, ...]:
    topology = get_topology_for_devices([device])  # of a CPU, it holds the instruction sets
    return device.id, device.device_kind, device.client.platform_version, topology.fingerprint()


class _Describer(pickle.Pickler):
    """Writes a value by its contents, and a function by its place in the source and what it closes over."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # or equal values would differ by which of their parts are one object

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            return _versioned(value.__name__)
        if isinstance(value, type):
            return _versioned(value.__module__), value.__qualname__, *getattr(value, "_fields", ())
        if isinstance(value, FunctionType):
            code, closure = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
            place = _versioned(value.__globals__["__name__"]), code.co_qualname, [*code.co_positions()][:16]
            return place, closure, value.__defaults__, value.__kwdefaults__
        return None


def _versioned(module: str) -> str:
    if module.partition(".")[0] not in _VERSIONED:
        raise pickle.PicklingError(f"{module} may have changed since a kernel was kept.")
    return module

"""Where the work runs: the device, the worker threads, and memory that NumPy and JAX share."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

import jax
import numpy as np

Task = TypeVar("Task")
Result = TypeVar("Result")
Backend = Literal["auto", "loops", "arrays", "numpy"]

ALIGNMENT = 64  # XLA's CPU back end reads a NumPy array in place if it starts on such a boundary


@dataclass(frozen=True)
class Runtime:
    devices: tuple[Any, ...]  # of every process that takes part, each one's together
    n_threads: int
    backend: Backend = "auto"

    @classmethod
    def of(cls, device: Any = None, n_jobs: int | None = None, backend: Backend = "auto") -> Runtime:
        """From an estimator's `device`, `n_jobs` and `backend`."""
        devices = _find_devices(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        n_threads = cores if n_jobs is None else n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
        return cls(devices, n_threads, backend)

    def settled(self, task: Literal["fit", "predict"], numpy_seconds: float) -> Runtime:
        """With a back end in place of "auto", for work that would take NumPy about that long."""
        if self.backend != "auto":
            return self
        return replace(self, backend="loops" if self.on_cpu else "arrays")

    @cached_property
    def device(self) -> Any:
        """This process's first."""
        return next(filter(is_local, self.devices))

    def each_device(self) -> list[Runtime]:
        """One for each of this process's devices. They share the worker threads."""
        return [replace(self, devices=(device,)) for device in self.devices if is_local(device)]

    def map_devices(self, work: Callable[[int], Result]) -> list[Result]:
        """Run `work(index)` side by side for this process's devices, each within its own scope."""
        runtimes = self.each_device()

        def scoped(index: int) -> Result:
            with runtimes[index].scope():
                return work(index)

        if len(runtimes) == 1:
            return [scoped(0)]
        # These threads wait for the workers, so they cannot be among them.
        return list(_pool(len(runtimes), os.getpid(), "jaxtree-device").map(scoped, range(len(runtimes))))

    @property
    def on_cpu(self) -> bool:
        return self.device.platform == "cpu"

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The settings that kernels need. They are local to the thread, so the caller's stay as they are."""
        with (
            jax.enable_x64(True),
            jax.default_device(self.device),
            jax.numpy_dtype_promotion("standard"),
            jax.numpy_rank_promotion("allow"),
        ):
            yield

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return list(self.stream(work, tasks))

    def stream(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Run the tasks side by side, each within `scope`, and give their results in order.

        Ctrl-C drops the tasks that have not begun.
        """

        def scoped(task: Task) -> Result:
            with self.scope():
                return work(task)

        if len(tasks) <= 1 or self.n_threads == 1:
            return map(scoped, tasks)
        return _pool(self.n_threads, os.getpid()).map(scoped, tasks)


@cache
def _pool(n_threads: int, process: int, name: str = "jaxtree") -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(n_threads, thread_name_prefix=name)


def is_local(device: Any) -> bool:
    return device.process_index == device.client.process_index()


def _find_devices(device: Any) -> tuple[Any, ...]:
    if device is None:
        device = jax.default_device.value or jax.local_devices()[0]
    if isinstance(device, jax.Device):
        device = [device]
    if isinstance(device, list | tuple) and device and all(isinstance(one, jax.Device) for one in device):
        return _check_devices(device)
    if isinstance(device, str) and device in ("cpu", "gpu"):
        try:
            return (jax.local_devices(backend=device)[0],)
        except RuntimeError as error:
            raise ValueError(
                f"device={device!r} was asked for, but JAX finds no such device. Install JAX for it "
                "(pip install 'jax[cuda13]' for an NVIDIA GPU), or pass device=None."
            ) from error
    raise ValueError(f"device must be None, 'cpu', 'gpu', a jax.Device or a list of devices, not {device!r}.")


def _check_devices(devices: Sequence[Any]) -> tuple[Any, ...]:
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) > 1:
        raise ValueError(f"device must list different devices of one kind, not {devices!r}.")
    if not any(map(is_local, devices)):
        raise ValueError("device holds no device of this process. Pass jax.devices() in every process.")
    return tuple(sorted(devices, key=lambda device: device.process_index))


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that a CPU kernel takes without a copy. Pages that are never touched cost nothing."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def round_up(size: int, least: int = 1, factor: int = 2) -> int:
    """The first of least, least × factor, … that holds `size`. Few shapes mean few compiles."""
    while least < size:
        least *= factor
    return least

"""JAX's devices, and the settings that kernels need on them. Importing this module imports JAX."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax

_WITH_64_BITS = ("cpu", "gpu", "cuda", "rocm")  # TPUs and Apple's GPUs lack the arithmetic


def find_devices(device: object) -> tuple[jax.Device, ...]:
    """Return the devices that an estimator's `device` names, grouped by process."""
    if device is None:
        default = jax.default_device.value or jax.local_devices()[0]
        platform = default if isinstance(default, str) else default.platform
        device = default if platform in _WITH_64_BITS else "cpu"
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


def _check_devices(devices: Sequence[jax.Device]) -> tuple[jax.Device, ...]:
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) > 1:
        raise ValueError(f"device must list different devices of one kind, not {devices!r}.")
    if devices[0].platform not in _WITH_64_BITS:
        raise ValueError(
            f"device={devices[0]!r} lacks the 64-bit arithmetic that jaxtree uses. Pass device='cpu'."
        )
    if not any(device.process_index == device.client.process_index() for device in devices):
        raise ValueError("device holds no device of this process. Pass jax.devices() in every process.")
    return tuple(sorted(devices, key=lambda device: device.process_index))


class _Scope(threading.local):
    device: jax.Device | None = None


in_scope = _Scope()


@contextmanager
def kernel_settings(device: jax.Device) -> Iterator[None]:
    """Apply the JAX settings that kernels need, over the caller's, in this thread and this block only."""
    outer = in_scope.device
    if outer is device:
        yield
        return
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.set_mesh(None),
        jax.disable_jit(False),
        jax.debug_nans(False),  # NaN is a missing value
        jax.debug_infs(False),
        jax.transfer_guard_host_to_device("allow"),
        jax.transfer_guard_device_to_device("allow"),
        jax.transfer_guard_device_to_host("allow"),
    ):
        in_scope.device = device
        try:
            yield
        finally:
            in_scope.device = outer

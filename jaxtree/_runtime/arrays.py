"""Small operations on NumPy arrays that several stages share."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import jax
    from numpy.typing import DTypeLike


TOLERANCE = 1e-10  # relative; scores, shares and weights this close are equal


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return `arange(start, start + size)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def first_largest(shares: np.ndarray) -> np.ndarray:
    """Return the argmax over the last axis, where the first of nearly equal values wins."""
    return (shares >= shares.max(axis=-1, keepdims=True) * (1 - TOLERANCE)).argmax(axis=-1)


def comparable(threshold: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return thresholds for values of `dtype`. Subnormals are zero.

    They are rounded to the nearest, as the values were, so that a value on a threshold stays on it.
    """
    with np.errstate(over="ignore", under="ignore"):
        finite = np.where(threshold == np.inf, threshold, np.minimum(threshold, np.finfo(dtype).max))
        rounded = finite.astype(dtype)
        # At either end of the subnormals, it no longer matters whether the device flushes them to zero.
        tiny = np.finfo(dtype).tiny
        end = np.where(threshold < 0, -tiny, np.nextafter(tiny, dtype.type(0)))
    return np.where(np.abs(rounded) < tiny, end, rounded)


def lower_to_rounding_bound(values: np.ndarray) -> None:
    """Replace float32 values, held as float64, by the lowest float64 that rounds to each, in place.

    They then meet a float64 threshold exactly as they would meet the `comparable` one in float32.
    """
    bits = values.view(np.int64)
    half_step = 2**28 - (bits >> 29 & 1)  # a tie rounds to the even float32
    bits -= np.where(bits < 0, -half_step, half_step) * (np.isfinite(values) & (values != 0))


ALIGNMENT = 64  # XLA's CPU back end reads a NumPy array in place if it starts on such a boundary


def is_jax_array(value: object) -> bool:
    return _is_of_jax_type(value, "Array")


def is_device(value: object) -> bool:
    return _is_of_jax_type(value, "Device")


def is_tracer(value: object) -> bool:
    """Return whether the value stands for an array inside `jax.jit`, `vmap` or `grad`."""
    return is_jax_array(value) and isinstance(value, sys.modules["jax"].core.Tracer)


def _is_of_jax_type(value: object, name: str) -> bool:
    """Check the type without importing JAX: until it is imported, no value is of its types."""
    return isinstance(value, getattr(sys.modules.get("jax"), name, ()))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array that a CPU kernel takes without a copy. Pages that are never touched cost nothing."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def round_up(size: int, least: int = 1, factor: int = 2) -> int:
    """Return the first of least, least × factor, … that holds `size`. Few shapes mean few compiles."""
    while least < size:
        least *= factor
    return least


Array: TypeAlias = "np.ndarray | jax.Array"


def on_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    import jax

    return jax.device_get(array)  # on a CPU this is a view

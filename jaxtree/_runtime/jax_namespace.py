"""The array namespace on JAX. Shapes are rounded up to a few capacities, so that few kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace, Value, lengthened
from jaxtree._runtime.xla import take

_lax: Any = jax.lax  # its arrays stand in for NumPy's
MIN_CAPACITY = 2**10
_MOST_COPIES = 32
_WORD = 2.0**30  # an int64 holds the sum of 2³¹ such numbers
_DROPPING: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


class JaxNamespace(Namespace):
    module: Any = jnp
    is_remote = True

    def __init__(self, min_capacity: int = MIN_CAPACITY) -> None:
        self.min_capacity = min_capacity

    def run(self, function: Callable[..., Value], settings: object, *arrays: object) -> Value:
        return array_pass(function, settings, *arrays)

    def capacity(self, length: int) -> int:
        return stepped(length, self.min_capacity, 2**18)

    def put(self, array: np.ndarray) -> np.ndarray:
        return jax.device_put(array)

    def padded(self, arrays: Value, axis: int = -1) -> Value:
        def pad(array: np.ndarray) -> np.ndarray:
            is_on_host = isinstance(array, np.ndarray)
            return lengthened(array, self.capacity(array.shape[axis]), axis) if is_on_host else array

        return jax.tree.map(pad, arrays)

    def read(self, arrays: Value) -> Value:
        leaves, structure = jax.tree.flatten(arrays, is_leaf=_stays_on_device)
        read = jax.device_get([None if _stays_on_device(leaf) else leaf for leaf in leaves])
        leaves = [old if new is None else new for old, new in zip(leaves, read, strict=True)]
        return jax.tree.unflatten(structure, leaves)

    def join(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        # Part by part, since one kernel for all would be compiled for each mix of their shapes.
        firsts = np.cumsum([0, *(jax.tree.leaves(part)[0].shape[-1] for part in parts)])
        whole = self.run(_paste_first, self.capacity(int(firsts[-1])), parts[0])
        for part, first in zip(parts[1:], firsts[1:], strict=False):
            whole = self.run(_paste, None, whole, part, first)
        return whole

    def owners(self, sizes: Ints, most: int) -> Ints:
        ends = self.add_at(self.zeros(most, np.int32), sizes.cumsum(), 1)
        return ends.cumsum(dtype=np.int32)

    def keep(self, is_kept: Bools, owner: Ints, n_owners: int, *arrays: np.ndarray) -> list[np.ndarray]:
        end = len(owner)
        place = self.where(is_kept, is_kept.cumsum(dtype=np.int32) - 1, end)
        index = self.set_at(self.full(end, end, np.int32), place, self.arange(end, dtype=np.int32))
        owner, *kept = (self.pick(array, index) for array in (owner, *arrays))
        return self.only(index < end, owner, n_owners, *kept)

    def only(self, is_kept: Bools, owner: Ints, n_owners: int, *arrays: np.ndarray) -> list[np.ndarray]:
        return [self.where(is_kept, owner, n_owners), *arrays]

    def length(self, exact: Ints, most: int) -> int:
        return most

    def pick(self, array: np.ndarray, index: Ints) -> np.ndarray:
        return self.take(array, index, axis=-1, mode="clip")

    def fetch(self, array: Any, index: Any) -> Any:
        # The length is a power of two. A mask is cheaper than XLA's own clamp.
        assert len(array).bit_count() == 1
        return take(array, index.astype(jnp.uint32) & (len(array) - 1))

    def unpack(
        self, words: Annotated[Ints, "row word"], bin_dtype: np.dtype, row: Ints, feature: Ints
    ) -> Ints:
        bit = feature.astype(np.uint32) * (8 * bin_dtype.itemsize)
        word = _at(words)[row, (bit >> 5).astype(row.dtype)].get(mode="clip", wrap_negative_indices=False)
        return (word >> (bit & 31)).astype(bin_dtype)

    def set_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        return _at(out)[..., index].set(values.astype(out.dtype), **_DROPPING)

    def add_at(self, out: np.ndarray, index: Ints, values: np.ndarray | int) -> np.ndarray:
        if out.dtype.kind == "f":
            return out + self._sum_in_fixed_point(len(out), index, self.asarray(values, np.float64))
        copies, cell = self._over_copies(self.zeros_like(out), index)
        return out + _at(copies)[cell].add(values, **_DROPPING).sum(axis=1, dtype=out.dtype)

    def _sum_in_fixed_point(self, n_sums: int, index: Ints, values: Floats) -> Floats:
        """Sum floats as integers, since a GPU adds in any order. A term that is not finite gives NaN.

        Each term is two words, which hold 60 bits below the largest term of its sum.
        """
        largest = self.max_at(self.full(n_sums, np.finfo(np.float64).tiny), index, abs(values))
        unit = (largest.view(np.int64) >> 52 << 52).view(np.float64)  # a power of two
        scaled = values / self.pick(unit, index) * _WORD
        words = self.stack([self.rint(scaled), self.rint((scaled - self.rint(scaled)) * _WORD)], axis=1)
        sums = _at(self.zeros((n_sums, 2), np.int64))[index].add(words.astype(np.int64), **_DROPPING)
        return self.where(self.isfinite(largest), (sums[:, 0] + sums[:, 1] / _WORD) / _WORD * unit, np.nan)

    def max_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        if out.dtype.kind == "f":  # a GPU has an atomic maximum only for integers
            bits = self.max_at(ordered(out.view(np.int64)), index, ordered(values.view(np.int64)))
            return ordered(bits).view(np.float64)
        copies, cell = self._over_copies(out, index)
        return _at(copies)[cell].max(values, **_DROPPING).max(axis=1)

    def min_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        return -self.max_at(-out, index, -values)

    def _over_copies(self, out: np.ndarray, index: Ints) -> tuple[np.ndarray, tuple[Ints, Ints | int]]:
        """Neighbours write to different copies of a small array, so that a GPU's atomics seldom collide."""
        n_copies = min(max(len(index) // (len(out) * _MOST_COPIES), 1), _MOST_COPIES)
        copy = self.arange(len(index), dtype=index.dtype) % n_copies if n_copies > 1 else 0
        return out[:, None].repeat(n_copies, axis=1), (index, copy)

    def running_max(self, values: Ints) -> Ints:
        return _lax.cummax(values)

    def searchsorted(self, ordered: Ints, values: Ints, side: str = "left") -> Ints:
        """On a GPU, each turn of a loop would be a launch and a pass through memory."""
        search = partial(jnp.searchsorted, ordered, values, side=side)
        return _lax.platform_dependent(cpu=search, default=partial(search, method="scan_unrolled"))

    def sort_keys(self, keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
        keys = self.minimum(keys, n_keys).astype(np.int32 if n_keys < 2**31 else np.int64)
        return _lax.sort_key_val(keys, self.arange(len(keys), dtype=np.int32))

    def number_keys(self, keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
        keys, source = self.sort_keys(keys, n_keys)
        place = (self.diff(keys, prepend=keys[:1]) > 0).cumsum(dtype=np.int32)
        distinct = self.set_at(self.full(min(len(keys), n_keys + 1), n_keys, keys.dtype), place, keys)
        return distinct, self.set_at(self.zeros_like(place), source, place)

    def order_within(self, owner: Ints, keys: Ints) -> Ints:
        return _lax.sort((owner, keys, self.arange(len(keys), dtype=np.int32)), num_keys=2)[2]

    def vmap(self, function: Callable[[Ints], np.ndarray], columns: Ints) -> np.ndarray:
        return jax.vmap(function, in_axes=1, out_axes=-1)(columns)

    def loop(self, n_turns: Any, turn: Callable[[Any, Value], Value], state: Value) -> Value:
        first = 0 if isinstance(n_turns, int) else jnp.zeros_like(n_turns)
        return _lax.fori_loop(first, n_turns, turn, state)

    def loop_while(
        self, goes_on: Callable[[Value], Any], turn: Callable[[Value], Value], state: Value
    ) -> Value:
        return _lax.while_loop(goes_on, turn, state)

    def may_have(self, mask: Any) -> bool:
        return True

    def log2_ratio(self, whole: Ints, part: Ints) -> Floats:
        """XLA does not vectorise float64 logarithms. So take out a power of two, and sum a series."""
        above, below = whole.astype(np.float64), part.astype(np.float64)
        bits = below.view(np.int64)
        power = (above.view(np.int64) - bits + 2**51) >> 52
        near = (bits + (power << 52)).view(np.float64)
        ratio = self.where(power == 0, (whole - part).astype(np.float64), above - near) / (above + near)
        series = 1 / 21
        for odd in range(19, 0, -2):
            series = series * (ratio * ratio) + 1 / odd
        return power.astype(np.int32).astype(np.float64) + ratio * series * (2 / np.log(2))


JAX = JaxNamespace()


@kernel("function", "settings")
def array_pass(function: Callable[..., Value], settings: object, *arrays: object) -> Value:
    return function(JAX, settings, *arrays)


def stepped(size: int, least: int, most: int) -> int:
    """Return a capacity for `size`. It rises 16-fold up to `most`, where padding costs, and then doubles."""
    return max(min(round_up(size, least, 16), most), round_up(size))


def _paste_first(xp: Namespace, length: int, part: Value) -> Value:
    whole = jax.tree.map(lambda own: xp.full((*own.shape[:-1], length), -1, own.dtype), part)
    return _paste(xp, None, whole, part, np.zeros((), int))


def _paste(xp: Namespace, _: None, whole: Value, part: Value, first: Ints) -> Value:
    def paste(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return _lax.dynamic_update_slice_in_dim(old, new.astype(old.dtype), first, -1)

    return jax.tree.map(paste, whole, part)


def _stays_on_device(value: object) -> bool:
    return getattr(value, "stays_on_device", False)


def _at(array: np.ndarray) -> Any:
    return jnp.asarray(array).at


def ordered(bits: Ints) -> Ints:
    """Turn floats' bits into integers that sort as the floats do, or back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)

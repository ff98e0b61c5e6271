"""The array namespace, `xp`, that the rules are written against. This one is NumPy's.

JAX's, in `jax_namespace.py`, needs shapes that do not depend on values. So where a length does,
the caller gives a bound, and JAX pads. A ragged array is flat, with each element's segment (its *owner*)
beside it. The owner of padding is past the end, where writes are dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar, cast

import numpy as np

# NumPy's arrays, or JAX's that stand in for them. Annotations add the axes.
Array = np.ndarray
Ints = np.ndarray
Floats = np.ndarray
Bools = np.ndarray
Value = TypeVar("Value")


class Namespace:
    """NumPy's functions, and a few more for ragged arrays, scatters and loops."""

    module: Any = np
    is_remote = False  # whether the host has to wait to read an array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = getattr(self.module, name)
        return vars(self)[name]

    # Between the host and the arrays

    def run(self, function: Callable[..., Value], settings: object, *arrays: object) -> Value:
        """Call `function(xp, settings, *arrays)`. JAX compiles it once for each value of `settings`."""
        return function(self, settings, *arrays)

    def capacity(self, length: int) -> int:
        """Return the padded length of an array with that many elements."""
        return length

    def put(self, array: np.ndarray) -> np.ndarray:
        """Move an array to where the back end keeps its arrays."""
        return array

    def padded(self, arrays: Value, axis: int = -1) -> Value:
        """Pad the host's arrays with zeros to their capacities."""
        return arrays

    def read(self, arrays: Value) -> Value:
        """Bring arrays to the host. A record whose `stays_on_device` is true is left where it is."""
        return arrays

    def join(self, parts: Sequence[Value]) -> Value:
        """Concatenate tuples of arrays along their last axes. JAX pads with -1."""
        if len(parts) == 1:
            return parts[0]
        return cast(Value, tuple(np.concatenate(own, axis=-1) for own in zip(*cast(Any, parts), strict=True)))

    # Lengths that depend on values

    def owners(self, sizes: Ints, most: int) -> Ints:
        """Return each element's owner: 0 as often as `sizes[0]`, then 1, and so on."""
        return np.arange(len(sizes)).repeat(sizes)

    def spread(self, sizes: Ints, most: int) -> tuple[Ints, Ints]:
        """Return each element's owner, and its position among that owner's elements."""
        owner = self.owners(sizes, most)
        return owner, self.arange(len(owner)) - self.pick(sizes.cumsum() - sizes, owner)

    def keep(self, is_kept: Bools, owner: Ints, n_owners: int, *arrays: np.ndarray) -> list[np.ndarray]:
        """Return the marked elements' owners and their parts of the arrays, with no gaps."""
        if is_kept.all():
            return [owner, *arrays]
        index = np.flatnonzero(is_kept)
        return [array.take(index, axis=-1) for array in (owner, *arrays)]

    def only(self, is_kept: Bools, owner: Ints, n_owners: int, *arrays: np.ndarray) -> list[np.ndarray]:
        """As `keep`, but JAX turns the other elements into padding where they are."""
        return self.keep(is_kept, owner, n_owners, *arrays)

    def length(self, exact: Ints, most: int) -> int:
        return int(exact)

    # Gathers, scatters and sorts

    def pick(self, array: np.ndarray, index: Ints) -> np.ndarray:
        """Gather along the last axis. An index past either end takes that end."""
        return array.take(index, axis=-1, mode="clip")

    def fetch(self, array: Any, index: Any) -> Any:
        """Return `array[index]`, with some other element where the index is out of range."""
        return array.take(index, axis=0, mode="clip")

    def unpack(
        self, words: Annotated[Ints, "row word"], bin_dtype: np.dtype, row: Ints, feature: Ints
    ) -> Ints:
        """Return bin indices from a table that packs several into each word."""
        bins = words.view(bin_dtype)
        return bins.ravel().take(row.astype(np.intp) * bins.shape[1] + feature)

    def set_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        """Scatter `values` into `out`. Like the next three, it may change `out` in place."""
        out[..., index] = values
        return out

    def add_at(self, out: np.ndarray, index: Ints, values: np.ndarray | int) -> np.ndarray:
        np.add.at(out, index, values if isinstance(values, np.ndarray) else out.dtype.type(values))
        return out

    def max_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        np.maximum.at(out, index, values)
        return out

    def min_at(self, out: np.ndarray, index: Ints, values: np.ndarray) -> np.ndarray:
        np.minimum.at(out, index, values)
        return out

    # Ragged arrays whose owners' sizes are known. NumPy is ten times as fast along long runs.

    def for_each(self, values: np.ndarray, owner: Ints, sizes: Ints) -> np.ndarray:
        """Return, for each element, the value of its owner."""
        return (
            values.repeat(sizes, axis=-1) if self._has_long_runs(owner, sizes) else self.pick(values, owner)
        )

    def sum_each(self, values: Ints, owner: Ints, sizes: Ints) -> Ints:
        if self._has_long_runs(owner, sizes):
            return np.add.reduceat(values, sizes.cumsum() - sizes)
        return self.add_at(self.zeros(len(sizes), values.dtype), owner, values)

    def max_each(self, values: Floats, owner: Ints, sizes: Ints) -> Floats:
        if self._has_long_runs(owner, sizes):
            return np.maximum.reduceat(values, sizes.cumsum() - sizes)
        return self.max_at(self.full(len(sizes), -np.inf), owner, values)

    def _has_long_runs(self, owner: Ints, sizes: Ints) -> bool:
        return not self.is_remote and len(owner) > 12 * len(sizes) and bool(sizes.all())

    def running_max(self, values: Ints) -> Ints:
        return np.maximum.accumulate(values)

    def sort_keys(self, keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
        """Sort keys below `n_keys` stably, and return where each came from too.

        NumPy sorts 16 bits by radix. Its sort of wider numbers is several times slower on some processors.
        """
        source = keys.astype(np.uint16).argsort(kind="stable")
        for shift in range(16, (n_keys - 1).bit_length(), 16):
            source = source.take((keys >> shift).astype(np.uint16).take(source).argsort(kind="stable"))
        return keys.take(source).astype(np.int64, copy=False), source

    def number_keys(self, keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
        """Return the sorted distinct keys, and each key's position among them. JAX pads with `n_keys`."""
        if n_keys <= 4 * len(keys):
            keys, is_present = keys.astype(np.intp, copy=False), np.zeros(n_keys, bool)
            is_present[keys] = True
            distinct, place_of = np.flatnonzero(is_present), np.empty(n_keys, np.intp)
            place_of[distinct] = np.arange(len(distinct))
            return distinct, place_of.take(keys)
        ordered, source = self.sort_keys(keys, n_keys)
        is_new, place = np.ones(len(keys), bool), np.empty(len(keys), np.intp)
        np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
        place[source] = is_new.cumsum() - 1
        return ordered.compress(is_new), place

    def order_within(self, owner: Ints, keys: Ints) -> Ints:
        """Return the order that sorts each owner's elements by their keys."""
        by_key = keys.argsort()
        return by_key.take(self.sort_keys(owner.take(by_key), int(owner[-1]) + 1)[1])

    # Loops

    def vmap(self, function: Callable[[Ints], np.ndarray], columns: Ints) -> np.ndarray:
        """Apply a function to each column, and stack the results on a new last axis."""
        return np.stack([function(column) for column in columns.T], axis=-1)

    def loop(self, n_turns: Any, turn: Callable[[Any, Value], Value], state: Value) -> Value:
        for index in range(n_turns):
            state = turn(index, state)
        return state

    def loop_while(
        self, goes_on: Callable[[Value], Any], turn: Callable[[Value], Value], state: Value
    ) -> Value:
        while goes_on(state):
            state = turn(state)
        return state

    def may_have(self, mask: Any) -> bool:
        """False only if nothing is marked, so that work can be skipped. A kernel cannot know."""
        return bool(np.count_nonzero(mask))

    def sum_rows(self, term: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Return the sum of an elementwise function of each row."""
        if len(rows) == 2:
            return term(rows[0]) + term(rows[1])
        terms = term(rows)
        if isinstance(terms, np.ndarray) and terms[0].size == 1:
            # NumPy would add a lone column in pairs, and so round it otherwise than one among many.
            return terms.cumsum(axis=0, dtype=terms.dtype)[-1]
        return terms.sum(axis=0, dtype=terms.dtype)

    def log2_ratio(self, whole: Ints, part: Ints) -> Floats:
        """Return log2(whole / part), accurate also where they are nearly equal."""
        return np.log1p((whole - part) / part) / np.log(2)


NUMPY = Namespace()

# For one value at a time, as a Python number in place of each array: an array of one costs ten times as much.
SCALARS = cast(
    Namespace,
    SimpleNamespace(
        where=lambda mask, one, other: one if mask else other,
        minimum=min,
        maximum=max,
        max=lambda one: one,
        fetch=np.ndarray.item,
        loop_while=NUMPY.loop_while,
        may_have=bool,
    ),
)


def lengthened(array: np.ndarray, length: int, axis: int = -1) -> np.ndarray:
    """Pad an array with zeros to `length`."""
    if array.shape[axis] == length:
        return array
    shape = list(array.shape)
    shape[axis] = length
    longer = np.zeros(shape, array.dtype)
    longer[tuple(map(slice, array.shape))] = array
    return longer

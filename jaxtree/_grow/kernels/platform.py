"""The one place where a CPU and a GPU differ: sizes, and how to go along an axis.

Kernels describe one position of an axis, for many *lanes* at once. A CPU loops over the positions, as
far as a length that is only a value, so one compile serves every node size and the lanes stay in
its cache. A GPU maps over all the positions at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._runtime import round_up
from ..._xla import at, native, put
from .codes import Block

if TYPE_CHECKING:
    from .channels import Channels

Item = Callable[[Array], Array]  # a position's values
_UNROLLED = 4
STRIDE = 32  # entries that a CPU takes together. LLVM would unroll a shorter loop into scalar code


@dataclass(frozen=True)
class Platform:
    is_cpu: bool
    entry_tile: int  # entries in one step of a kernel's loop
    entries_per_call: int
    nodes_per_call: int
    lanes: int  # (node, column) pairs that are scored together
    scratch_cells: int  # sums in one tile's runs
    histogram_bytes: int  # of one call
    copies: int  # of a small accumulator, so that atomic additions rarely collide

    @classmethod
    def choose(cls, is_cpu: bool, n_entries: int) -> "Platform":
        size = round_up(n_entries, 2**14, 4)
        if is_cpu:
            return cls(
                is_cpu=True,
                entry_tile=512,
                entries_per_call=min(size, 2**17),
                nodes_per_call=min(size // 32, 2**12),
                lanes=128,
                scratch_cells=2**20,
                histogram_bytes=min(size * 32, 2**21),
                copies=1,
            )
        return cls(
            is_cpu=False,
            entry_tile=min(size // 4, 2**21),
            entries_per_call=min(size, 2**24),
            nodes_per_call=min(size // 32, 2**13),
            lanes=min(size // 16, 2**15),
            scratch_cells=min(size * 64, 2**25),
            histogram_bytes=min(size * 128, 2**26),
            copies=32,
        )

    def nodes_per_tile(self, width: int, cells_per_lane: int) -> int:
        """Enough nodes to fill the lanes, unless their runs would take too much memory."""
        most = max(self.scratch_cells // (width * cells_per_lane), 1)
        return min(round_up(-(-self.lanes // width)), round_up(most + 1) // 2, self.nodes_per_call)

    def histogram_nodes(self, channels: "Channels", block: Block) -> tuple[int, int]:
        """How many nodes' histograms one call builds, and how many of those are scored together."""
        cells = block.n_codes * channels.size
        most = max(self.histogram_bytes // (cells * block.width * np.dtype(channels.dtype).itemsize), 1)
        n_nodes = min(round_up(most + 1) // 2, self.nodes_per_call)
        return n_nodes, min(self.nodes_per_tile(block.width, cells), n_nodes)

    def sorted_sizes(self, block: Block, n_codes: int, n_rows: int) -> tuple[int, list[int]]:
        """The largest node to sort, and the run lengths to compile for, ascending.

        A small node costs less to sort than its mostly empty histogram does to scan. Where one of the two
        ways will do for all nodes, the other need not be compiled.
        """
        if not self.is_cpu:
            limit, step, least = (block.n_codes // 8 if block.n_codes > 256 else 0), 8, 16
            capacities = [limit] if limit else []
        else:  # here a spare position costs only memory
            limit, step, least = max(min(n_codes // 2, 128), n_codes // 8), 16, 1024
            capacities = [max(block.n_codes // 8, 256 if n_rows <= 256 else min(block.n_codes // 2, 128))]
            if n_rows <= capacities[0]:
                limit = capacities[0]
            elif block.is_categorical and block.n_codes <= 32:
                limit, capacities = 0, []
        while capacities and capacities[0] > least:
            capacities.insert(0, capacities[0] // step)
        return limit, capacities

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return native(function) if self.is_cpu else function

    def apart(self, compute: Callable[[], Any]) -> Any:
        """Keep a CPU from fusing this into its users, where gathers would repeat and loops stay scalar."""
        return self.fused(compute)()

    def fill(self, out: Array, item: Item, length: Any) -> Array:
        """`out[p] = item(p)` below `length`. What lies past it means nothing."""
        if self.is_cpu:
            return loop(length, lambda position, out: put(out, item(position), position), out)
        return jax.vmap(item)(_positions(len(out)))

    def running_sum(self, out: Array, item: Item, length: Any) -> Array:
        if not self.is_cpu:
            return jnp.cumsum(self.fill(out, item, length), axis=0, dtype=out.dtype)

        def add(position: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            out, total = state
            total += item(position)
            return put(out, total, position), total

        return loop(length, add, (out, jnp.zeros(out.shape[1:], out.dtype)))[0]

    def reduce(self, combine: Any, start: Array, item: Item, length: Any, capacity: int) -> Array:
        """Fold the items below `length` with jnp.add, minimum or maximum, from its identity `start`."""
        if isinstance(length, int) and length <= _UNROLLED:
            for position in range(length):
                start = combine(start, item(np.int32(position)))  # type: ignore[arg-type]
            return start
        if self.is_cpu:
            return loop(length, lambda position, folded: combine(folded, item(position)), start)
        items = jax.vmap(lambda position: jnp.where(position < length, item(position), start))
        whole: Any = {jnp.add: jnp.sum, jnp.minimum: jnp.min, jnp.maximum: jnp.max}[combine]
        return whole(items(_positions(capacity)), axis=0).astype(start.dtype)

    def sort(self, keys: Array, length: Any) -> Array:
        """Sort each lane's first `length` keys. The last position must be spare."""
        if self.is_cpu:
            return _merge_exchange(keys, length)
        is_key = _positions(len(keys))[:, None] < length
        ordered = lax.sort(jnp.where(is_key, keys, jnp.iinfo(keys.dtype).max), dimension=0, is_stable=False)
        return jnp.where(is_key, ordered, keys)


def loop(length: Any, step: Callable[[Any, Any], Any], start: Any) -> Any:
    """`fori_loop` from 0, counting in int32."""
    return lax.while_loop(
        lambda state: state[0] < length, lambda state: (state[0] + 1, step(*state)), (np.int32(0), start)
    )[1]


def _positions(size: int) -> Array:
    return jnp.arange(size, dtype=jnp.int32)


def _merge_exchange(keys: Array, length: Any) -> Array:
    """Batcher's sorting network (Knuth's Algorithm 5.2.2M), which works for any length."""
    top = round_up(len(keys) - 1, 2) // 2
    stages = []
    for bit in (top >> shift for shift in range(top.bit_length())):
        stages.append((bit, 0, bit))
        stages += [(bit, bit, (top >> shift) - bit) for shift in range((top // bit).bit_length() - 1)]
    table = jnp.asarray(stages, jnp.int32)

    # Each exchange is written one step late. Done in one step, XLA would copy all the keys for it.
    def write(keys: Array, low: Array, high: Array, first: Array, second: Array) -> Array:
        return put(put(keys, low, first), high, second)

    def stage(index: Array, pending: tuple[Array, ...]) -> tuple[Array, ...]:
        bit, offset, distance = at(table, index)

        def exchange(state: tuple[Any, ...]) -> tuple[Any, ...]:
            first, keys = state[0], write(*state[1])
            one, other = at(keys, first), at(keys, first + distance)
            following = first + 1 + jnp.where((first + 1) & (bit - 1) == 0, bit, 0)
            return following, (
                keys,
                jnp.minimum(one, other),
                jnp.maximum(one, other),
                first,
                first + distance,
            )

        return lax.while_loop(lambda state: state[0] + distance < length, exchange, (offset, pending))[1]

    nothing, spare = jnp.zeros(keys.shape[1:], keys.dtype), jnp.int32(len(keys) - 1)
    return write(*loop(len(stages), stage, (keys, nothing, nothing, spare, spare)))

"""Runs: each lane's sums in code order, from a histogram or from the node's own entries, sorted."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._binning import MISSING
from ..._xla import at, take
from .channels import Scales
from .codes import Block
from .criteria import Method
from .entries import Entries, pick
from .platform import loop

Scratch = dict[
    str, Array
]  # buffers that pass from tile to tile, since clearing them would cost more than a tile


class Run(NamedTuple):
    sums: Array  # [position, channel, lane]: running, over the known values
    missing: Array | None  # [channel, lane]
    length: Array
    codes: Any  # gives a position's codes, or those of given lanes; None if the position is the code

    @property
    def known(self) -> Array:
        return at(self.sums, self.length - 1)

    def sums_at(self, position: Array, lane: Array) -> Array:
        """[channel, …] for a position in each of the given lanes."""
        return sums_at(self.sums, position, lane)

    def code_at(self, position: Array, lane: Array) -> Array:
        return position if self.codes is None else self.codes(position, lane)

    def ends_value(self, method: Method, position: Array) -> Array:
        """Whether the position is the last of a known value."""
        if self.codes is None:
            before = at(self.sums, jnp.maximum(position - 1, 0))
            return method.weight(at(self.sums, position) - before) > 0
        code = self.codes(position)
        return (code != MISSING) & (code < self.codes(position + 1))

    def next_code(self, method: Method, position: Array, lane: Array) -> Array:
        """The first code after the position that has any entry."""
        if self.codes is not None:
            return self.codes(position + 1, lane)
        weight = method.weight(self.sums_at(position, lane))
        n_steps = (len(self.sums) - 1).bit_length()

        def halve(step: Array, last: Array) -> Array:
            further = jnp.minimum(last + (jnp.int32(1) << (n_steps - 1 - step)), self.length - 1)
            return jnp.where(method.weight(self.sums_at(further, lane)) == weight, further, last)

        return loop(n_steps, halve, position) + 1


def sums_at(sums: Array, position: Array, lane: Array) -> Array:
    return take(sums, (position, slice(None), lane)).T


def histogram_run(method: Method, histograms: Array, tile: Array, length: Array, scratch: Scratch) -> Run:
    def of_code(code: Any) -> Array:
        start, size = (tile, jnp.int32(code), jnp.int32(0), jnp.int32(0)), (1, 1, *histograms.shape[2:])
        return lax.dynamic_slice(histograms, start, size, allow_negative_indices=False)[0, 0]

    def of_known(code: Array) -> Array:
        return jnp.where(code == MISSING, 0, of_code(code)) if method.has_missing else of_code(code)

    sums = scratch["sums"] = method.platform.running_sum(scratch["sums"], of_known, length)
    return Run(sums, of_code(MISSING) if method.has_missing else None, length, None)


class _Keys:
    """A sort key: an entry's code, its place in the node if it has amounts to look up, and its class."""

    def __init__(self, method: Method, block: Block, entries: Entries, capacity: int):
        channels = method.channels
        is_plain = channels.is_plain(entries)
        self.n_amounts = 0 if is_plain else channels.size - max(channels.n_classes - 1, 0)
        self.class_bits = max(channels.n_classes - 1, 0).bit_length()
        self.place_bits = 0 if is_plain else (capacity - 1).bit_length()
        self.shift = self.class_bits + self.place_bits
        self.dtype = np.min_scalar_type(max(block.n_codes << self.shift, 2**8))
        self.padding = self.dtype.type(block.n_codes << self.shift)


def sorted_scratch(method: Method, block: Block, entries: Entries, n_nodes: int, capacity: int) -> Scratch:
    keys, channels, n_lanes = _Keys(method, block, entries, capacity), method.channels, n_nodes * block.width
    n_words = block.width * block.code_type.itemsize // 4
    fetched = (block.width, block.code_type) if block.is_listed else (n_words, jnp.uint32)
    return {
        "fetched": jnp.zeros((capacity, n_nodes, fetched[0]), fetched[1]),
        "keys": jnp.zeros((capacity + 2, n_lanes), keys.dtype),
        "amounts": jnp.zeros((capacity, keys.n_amounts, n_nodes), channels.dtype),
        "sorted_amounts": jnp.zeros((capacity, keys.n_amounts, n_lanes), channels.dtype),
        "sums": jnp.zeros((capacity, channels.size, n_lanes), channels.dtype),
    }


def sorted_run(
    method: Method,
    block: Block,
    table: tuple[Array, Entries],
    nodes: tuple[Array, Array, Scales, Array],
    scratch: Scratch,
) -> Run:
    """`nodes` holds their first entries, sizes, scales and slots."""
    (words, entries), (start, size, scales, slots) = table, nodes
    platform, channels = method.platform, method.channels
    capacity, n_nodes = len(scratch["sums"]), len(size)
    layout, length = _Keys(method, block, entries, capacity), size.max()

    def entries_at(place: Array) -> Entries:
        return pick(entries, start + jnp.minimum(place, jnp.maximum(size - 1, 0)))

    def fetch(place: Array) -> Array:
        return block.fetch(words, entries_at(place).row, slots)

    def low_bits(place: Array) -> Array:
        bits = jnp.full(n_nodes, place << layout.class_bits if layout.place_bits else 0, layout.dtype)
        if channels.n_classes:
            bits |= entries_at(place).target.astype(layout.dtype)
        return jnp.where(place < size, bits, layout.padding)

    def key(place: Array) -> Array:
        low = platform.apart(lambda: low_bits(place))
        low, codes = platform.apart(
            lambda: (jnp.broadcast_to(low[:, None], (n_nodes, block.width)), block.decode(at(fetched, place)))
        )
        low, codes = low.ravel(), codes.ravel()
        return platform.apart(
            lambda: jnp.minimum(codes.astype(layout.dtype) << layout.shift | low, layout.padding)
        )

    fetched = scratch["fetched"] = platform.fill(scratch["fetched"], fetch, length)
    # One more key than entries, so that the last value is seen to end.
    keys = scratch["keys"] = platform.sort(platform.fill(scratch["keys"], key, length + 1), length)

    def codes(position: Array, lane: Array | None = None) -> Array:
        found = at(keys, position) if lane is None else take(keys, (position, lane))
        return found >> layout.shift

    if layout.n_amounts:
        node_of_lane = np.arange(n_nodes, dtype=np.int32).repeat(block.width)
        scratch["amounts"] = platform.fill(
            scratch["amounts"], lambda place: jnp.stack(channels.amounts(entries_at(place), scales)), length
        )
        amounts = scratch["amounts"].ravel()

        def in_order(position: Array) -> Array:
            place = (at(keys, position) >> layout.class_bits).astype(jnp.int32) & (2**layout.place_bits - 1)
            amount = jnp.arange(layout.n_amounts, dtype=jnp.int32)[:, None]
            return take(amounts, (place * layout.n_amounts + amount) * n_nodes + node_of_lane)

        scratch["sorted_amounts"] = platform.fill(scratch["sorted_amounts"], in_order, length)

    def part(position: Array, is_counted: Array) -> Array:
        channel = jnp.arange(channels.size, dtype=layout.dtype)[:, None]
        label = at(keys, position) & (2**layout.class_bits - 1)
        if not layout.n_amounts:
            return ((channel == label) & is_counted).astype(channels.dtype)
        amounts = at(scratch["sorted_amounts"], position)
        if channels.n_classes:
            rows = jnp.where(channel == channels.n_classes, amounts[-1], 0) if channels.counts_rows else 0
            amounts = jnp.where(channel == label, amounts[0], rows)
        return jnp.where(is_counted, amounts, 0)

    def of_known(position: Array) -> Array:
        return part(position, (codes(position) != MISSING) & (codes(position) < block.n_codes))

    sums = scratch["sums"] = platform.running_sum(scratch["sums"], of_known, length)
    missing = None
    if method.has_missing:
        none = jax.lax.full(sums.shape[1:], 0, sums.dtype)
        missing = platform.reduce(
            jnp.add, none, lambda position: part(position, codes(position) == MISSING), length, capacity
        )
    return Run(sums, missing, length, codes)

"""Search a sparse table. A lane is one node's stored values of one column, which come sorted."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._binning import MISSING
from ..._xla import at, stretch, take
from .channels import Scales
from .codes import Block
from .criteria import Method
from .entries import Entries, pick
from .runs import Run, Scratch
from .search import Searched, search_tiles

_PAST_END = np.int32(2**31 - 1)


class Zeros(NamedTuple):
    """A lane's zeros take one position of its run, and are the node's totals less the stored values."""

    position: Any  # past the lane's size if it has none
    code: Any
    node_totals: Any  # [lane, channel]


@partial(jax.jit, static_argnums=(0, 1, 2))
def search_stored(
    method: Method, tile: int, capacity: int, stored: Entries, packed: Array, zeros: Zeros
) -> Array:
    """As `search_entries`, with a lane for a node. `stored.row` holds the codes."""
    platform, channels = method.platform, method.channels
    channel = jnp.arange(channels.size, dtype=jnp.int32)[:, None]

    def make_run(index: Array, lanes: Searched, scales: Scales, _: Any, scratch: Scratch) -> Run:
        zero = jax.tree.map(lambda field: stretch(field, index * tile, tile), zeros)
        length = lanes.size.max()

        def value_at(position: Array) -> Entries:
            return pick(stored, lanes.start + position - (position > zero.position))

        def code(position: Array) -> Array:
            own = jnp.where(position == zero.position, zero.code, value_at(position).row)
            return jnp.where(position < lanes.size, own, _PAST_END)

        codes = scratch["codes"] = platform.fill(scratch["codes"], code, length + 1)

        def part(position: Array, of_missing: bool) -> Any:
            value = platform.apart(lambda: value_at(position))
            is_counted = (position < lanes.size) & (position != zero.position)
            is_counted &= (at(codes, position) == MISSING) == of_missing
            terms = zip(channels.places(value), channels.amounts(value, scales), strict=True)
            return sum(jnp.where(is_counted & (channel == place), amount, 0) for place, amount in terms)

        known = scratch["known"] = platform.running_sum(
            scratch["known"], partial(part, of_missing=False), length
        )
        rest, missing = zero.node_totals.T - at(known, length - 1), None
        if method.has_missing:
            missing = platform.reduce(
                jnp.add, jnp.zeros_like(rest), partial(part, of_missing=True), length, capacity
            )
            rest -= missing
        sums = scratch["sums"] = platform.fill(
            scratch["sums"],
            lambda position: at(known, position) + jnp.where(position >= zero.position, rest, 0),
            length,
        )

        def codes_at(position: Array, lane: Array | None = None) -> Array:
            return at(codes, position) if lane is None else take(codes, (position, lane))

        return Run(sums, missing, length, codes_at)

    def search() -> Array:
        sums = jnp.zeros((capacity, channels.size, tile), channels.dtype)
        scratch = {"codes": jnp.zeros((capacity + 1, tile), jnp.int32), "known": sums, "sums": sums}
        block = Block(1, capacity, np.dtype(np.uint32), is_categorical=False, is_listed=False)
        return search_tiles(method, block, tile, make_run, scratch, packed, jnp.int32(0))[0]

    return platform.fused(search)()

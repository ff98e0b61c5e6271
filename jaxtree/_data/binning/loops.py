"""Encoding on the "loops" back end. Cells are taken flat, so one kernel serves any number of columns."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree._data.binning.lookup import Lookup, Scale, look_up
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.xla import native, stretch

_CHUNK = 2**18  # cells in one call
_TILE = 2**10  # cells in one pass, which stay in the first cache


def chunk_encoder(
    lookup: Lookup, bin_dtype: np.dtype, runtime: Runtime
) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """The cells of a chunk, and a function from a chunk of flat rows to its codes."""
    n_slots = len(lookup.scale.floor)
    with runtime.scope():
        tables = jax.device_put(
            (lookup.for_flat_rows(round_up(n_slots + _TILE, 2 * _TILE, 8)), np.uint32(n_slots))
        )
    return round_up(n_slots, _CHUNK), lambda cells: np.asarray(encode_chunk(cells, *tables, bin_dtype))


@kernel("bin_dtype")
def encode_chunk(cells: Array, lookup: Lookup, n_slots: Array, bin_dtype: np.dtype) -> Array:
    def encode_tile(slot: Array, tile: Array) -> tuple[Array, Array]:
        scale = Scale(*(stretch(field, slot, _TILE) for field in lookup.scale))
        codes = look_up(JAX, lookup._replace(scale=scale), tile)
        return lax.rem(slot + _TILE, n_slots), jnp.astype(codes, bin_dtype)

    return native(lambda: lax.scan(encode_tile, jnp.uint32(0), cells.reshape(-1, _TILE))[1])().ravel()

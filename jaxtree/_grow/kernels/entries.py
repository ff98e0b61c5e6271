"""Entries, and how a kernel walks over the ones that a call is given."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from ..._xla import take
from .platform import Platform, loop

# A call's figures for each node cross to the device as one float64 array [field, node], laid out by a NamedTuple.
Whole = Annotated[Any, "int32"]
Real = Annotated[Any, "float64"]
Fields = TypeVar("Fields", bound=tuple)


class Entries(NamedTuple):
    """Rows or fragments of rows, each node's together. An entry weighs `weight` times `fraction`."""

    row: Any  # int32
    target: Any  # a class index, or float64
    weight: Any  # int32 or float64; None if all are 1
    fraction: Any  # float64; None if no row can be divided


class Pieces(NamedTuple):
    """Stretches of the entries, one for each node of a call, counted as if they lay end to end."""

    end: Whole
    shift: Whole  # from a position in that count to an index of the entries


class Tile(NamedTuple):
    entries: Entries
    piece: Array
    is_entry: Array  # false past the last piece's end


def unpack(packed: Array, *layouts: Any) -> list[Any]:
    rows = iter(packed)
    return [
        layout(*(next(rows).astype(kind.__metadata__[0]) for kind in layout.__annotations__.values()))
        for layout in layouts
    ]


def pick(fields: Fields, index: Array) -> Fields:
    return jax.tree.map(lambda field: take(field, index), fields)


def read_tile(platform: Platform, entries: Entries, pieces: Pieces, first: Array, size: int) -> Tile:
    piece = platform.locate(pieces.end, first, size)
    position = first + jnp.arange(size, dtype=jnp.int32)
    is_entry = position < pieces.end[-1]
    index = jnp.where(is_entry, position + take(pieces.shift, piece), 0)
    return Tile(pick(entries, index), piece, is_entry)


def fold_tiles(
    platform: Platform,
    pieces: Pieces,
    size: int,
    prepare: Callable[[Array], Any],
    apply: Callable[[Any, Any], Any],
    start: Any,
) -> Any:
    """`state = apply(state, prepare(first))` for each tile. Only `apply` may scatter."""

    def step(tile: Array, state: Any) -> Any:
        return apply(state, platform.fused(prepare)(tile * size))

    return loop((pieces.end[-1] + size - 1) // size, step, start)

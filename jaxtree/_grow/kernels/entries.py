"""Entries, and how a kernel walks over the ones that a call is given."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._xla import stretch, take
from .platform import loop

# A call's figures go to the device as one float64 array [field, node], laid out by a NamedTuple.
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


class Stride(NamedTuple):
    entries: Entries
    piece: Array  # one number
    is_entry: Array  # false past the piece's end
    position: Array
    fields: Any  # the piece's


def unpack(packed: Array, *layouts: Any) -> list[Any]:
    rows = iter(packed)
    return [
        layout(*(next(rows).astype(kind.__metadata__[0]) for kind in layout.__annotations__.values()))
        for layout in layouts
    ]


def pick(fields: Fields, index: Array) -> Fields:
    return jax.tree.map(lambda field: take(field, index), fields)


def piece_of(ends: Array, position: Array) -> Array:
    """The piece that each position is in; past the end, the last. A search by halves."""
    passed = jnp.zeros_like(position)
    for bit in reversed(range((len(ends) - 1).bit_length())):
        further = jnp.minimum(passed + 2**bit, len(ends) - 1)
        passed = jnp.where(take(ends, further - 1) <= position, further, passed)
    return passed


def read_tile(entries: Entries, pieces: Pieces, first: Array, size: int) -> Tile:
    """A GPU's way over the entries: many at once, each of which looks up its piece."""
    position = first + jnp.arange(size, dtype=jnp.int32)
    piece, is_entry = piece_of(pieces.end, position), position < pieces.end[-1]
    return Tile(pick(entries, jnp.where(is_entry, position + take(pieces.shift, piece), 0)), piece, is_entry)


def fold_tiles(pieces: Pieces, size: int, step: Callable[[Array, Any], Any], start: Any) -> Any:
    """`state = step(first, state)` for each tile's first position."""
    return loop((pieces.end[-1] + size - 1) // size, lambda tile, state: step(tile * size, state), start)


def fold_strides(
    entries: Entries,
    packed: Array,
    layout: Any,
    width: int,
    step: Callable[[Any, Stride], Any],
    start: Any,
    finish: Callable[[Any, Array], Any] = lambda state, piece: state,
) -> Any:
    """A CPU's way over the entries: `width` consecutive ones of one piece at a time, so nothing is gathered.

    `finish` ends each piece.
    """

    def fold_piece(state: Any) -> Any:
        piece, first, folded = state
        (end, shift), fields = unpack(
            lax.dynamic_index_in_dim(packed, piece, 1, keepdims=False), Pieces, layout
        )

        def fold_stride(index: Array, folded: Any) -> Any:
            position = first + index * width
            own = jax.tree.map(lambda field: stretch(field, position + shift, width), entries)
            is_entry = position + jnp.arange(width, dtype=jnp.int32) < end
            return step(folded, Stride(own, piece, is_entry, position, fields))

        return (
            piece + 1,
            end,
            finish(loop(lax.div(end - first + width - 1, np.int32(width)), fold_stride, folded), piece),
        )

    return lax.while_loop(
        lambda state: state[1] < packed[0, -1], fold_piece, (np.int32(0), np.int32(0), start)
    )[2]

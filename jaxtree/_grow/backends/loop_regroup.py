"""The kernel that sends entries down two-way tests."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..._xla import at, kernel, native, stretch, take
from ..entries import Entries
from ..routes import are_divided, branches, draws_for
from ..shuffle import draw
from .loop_sums import STRIDE, Call, Codes, codes_of, n_strides, rows_of_stride
from .loop_tools import IN_LOOPS, Buffer, apart, fold, index, repeat

MOST_ENTRIES = 2**16  # in a call
MOST_CODES = 2**16  # of a column of categories
_UNROLLED = 8


class Fork(NamedTuple):
    """A piece's figures. Those with defaults are for fragments."""

    slot: Array
    low_code: Array
    missing_branch: Array
    first_listed: Array
    n_listed: Array
    left_share: Array | float = 1.0
    right_share: Array | float = 1.0
    least_fraction: Array | float = 0.0
    salt: Array | float = 0.0


@kernel()
def regroup(
    codes: Codes, entries: Entries, call: Call, listed: Annotated[Array, "category"] | None
) -> tuple[list[Entries], Annotated[Array, "side piece"]]:
    """The entries that go left, and right, in order; and how many have by each piece's end.

    `listed` holds 2 × code + branch.
    """

    def send() -> tuple[list[Entries], Array]:
        sides = [entries.map(lambda field: Buffer(MOST_ENTRIES + STRIDE, field.dtype)) for _ in range(2)]
        ends, branch_of = Buffer((2, call.figures.shape[1]), jnp.uint32), Buffer(MOST_CODES, jnp.int8)

        def send_piece(piece: Array, filled: list[Array]) -> list[Array]:
            start, size, figures = call.piece(piece)
            fork = Fork(*figures)

            def note_category(place: Array) -> None:
                both = at(listed, index(fork.first_listed) + place)
                branch_of[both >> 1] = both & 1

            def send_stride(number: Array, filled: list[Array]) -> list[Array]:
                first, n_left = start + number * STRIDE, size - number * STRIDE
                rows = apart(lambda: rows_of_stride(entries, first, n_left))
                code = apart(lambda: codes_of(codes, rows, index(fork.slot)))
                table, own = branch_of.value, entries.map(lambda field: stretch(field, first, STRIDE))
                goes, fractions = apart(
                    lambda: _decide(fork, own, code, n_left, None if listed is None else table)
                )

                def place_some(turn: Array, filled: list[Array]) -> list[Array]:
                    # Every entry is written to both sides, and is kept where it counts: no branch to predict.
                    filled = list(filled)
                    for place in (turn * _UNROLLED + step for step in range(_UNROLLED)):
                        entry = entries.map(lambda field, place=place: at(field, first + place))
                        for side, (buffers, fraction) in enumerate(zip(sides, fractions, strict=True)):
                            moved = (
                                entry if fraction is None else entry._replace(fraction=at(fraction, place))
                            )
                            for buffer, value in zip(buffers.arrays(), moved.arrays(), strict=True):
                                buffer[filled[side]] = value
                            filled[side] += at(goes[side], place)
                    return filled

                return fold((jnp.minimum(n_left, STRIDE) + (_UNROLLED - 1)) // _UNROLLED, place_some, filled)

            if listed is not None:
                repeat(fork.n_listed, note_category)
            filled = fold(n_strides(size), send_stride, filled)
            ends[0, piece], ends[1, piece] = filled
            return filled

        fold(call.counts[0], send_piece, [index(0), index(0)])
        return [side.map(lambda buffer: buffer.value) for side in sides], ends.value

    return native(send)()


def _decide(
    fork: Fork, entries: Entries, code: Array, n_entries: Array, branch_of: Array | None
) -> tuple[list[Array], list[Array | None]]:
    """For each side, 1 for the entries that go there, and their fractions there."""
    code, is_entry = code.astype(jnp.int32), jnp.arange(STRIDE, dtype=jnp.uint32) < n_entries
    listed = (
        None
        if branch_of is None
        else jnp.where(fork.n_listed > 0, take(branch_of, index(code) % MOST_CODES), -1)
    )
    if_missing, is_divided, fractions = fork.missing_branch > 0, False, [None, None]
    if entries.fraction is not None:
        if_missing = draw(entries.row, jnp.int64(fork.salt)) >= draws_for(IN_LOOPS, fork.left_share)
        is_divided = are_divided(code, entries.fraction, fork.least_fraction)
        fractions = [
            entries.fraction * jnp.where(is_divided, share, 1)
            for share in (fork.left_share, fork.right_share)
        ]
    branch = branches(IN_LOOPS, code, fork.low_code.astype(jnp.int32), listed, if_missing.astype(jnp.int32))
    return [index(is_entry & (is_divided | (branch == side))) for side in range(2)], fractions

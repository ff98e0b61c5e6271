"""The kernel that says which way entries go at two-way tests."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.backends.loops.reader import STRIDE, Call, Codes, n_strides
from jaxtree._grow.backends.loops.tools import Buffer, apart, index, repeat, xp
from jaxtree._grow.routes import are_divided, branches, draws_for
from jaxtree._grow.shuffle import draw
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.namespace import Array
from jaxtree._runtime.xla import at, native, stretch, take

MOST_ENTRIES = 2**16  # in a call
MOST_CODES = 2**16  # of a column of categories


class Fork(NamedTuple):
    """A piece's figures. Those with defaults are for fragments."""

    slot: Array
    low_code: Array
    missing_branch: Array
    first_listed: Array
    n_listed: Array
    left_share: Array = np.ones(())
    right_share: Array = np.ones(())
    least_fraction: Array = np.zeros(())
    salt: Array = np.zeros(())


class Sides(NamedTuple):
    """For every entry from a call's first on."""

    goes: Annotated[Array, "side entry"]
    fraction: Annotated[Array, "side entry"] | None


@kernel()
def take_sides(
    codes: Codes,
    fragments: tuple[Annotated[Array, "entry"], Annotated[Array, "entry"]] | None,
    call: Call,
    listed: Annotated[Array, "category"] | None,
) -> Sides:
    """The pieces must be in the order of memory. `fragments` is the entries' rows and fractions, and
    `listed` holds 2 × code + branch.
    """

    def of_pieces() -> Sides:
        shape, origin = (2, MOST_ENTRIES + STRIDE), call.piece(index(0))[0]
        goes, fractions, branch_of = Buffer(shape, bool), Buffer(shape, xp.float64), Buffer(MOST_CODES, "i1")

        def of_piece(piece: Array) -> None:
            start, size, figures = call.piece(piece)
            fork = Fork(*figures)

            def note_category(place: Array) -> None:
                both = at(listed, index(fork.first_listed) + place)
                branch_of[both >> 1] = both & 1

            def of_stride(number: Array) -> None:
                first, n_entries = start + number * STRIDE, size - number * STRIDE
                code = apart(lambda: codes.in_slot(index(fork.slot), first, n_entries))
                own = fragments and [stretch(field, first, STRIDE) for field in fragments]
                table = None if listed is None else branch_of.value
                for side, (is_here, fraction) in enumerate(_decide(fork, code, n_entries, table, own)):
                    goes[side, first - origin] = is_here
                    if fraction is not None:
                        fractions[side, first - origin] = fraction

            if listed is not None:
                repeat(fork.n_listed, note_category)
            repeat(n_strides(size), of_stride)

        repeat(call.counts[0], of_piece)
        return Sides(goes.value, fragments and fractions.value)

    return native(of_pieces)()


def _decide(
    fork: Fork, code: Array, n_entries: Array, branch_of: Array | None, fragments: list[Array] | None
) -> list[tuple[Array, Array | None]]:
    """For each side, which of a stride's entries go there, and their fractions there."""
    code, listed = code.astype(xp.int32), None
    if branch_of is not None:
        listed = xp.where(fork.n_listed > 0, take(branch_of, index(code) % MOST_CODES), -1)
    if_missing, is_divided, fractions = fork.missing_branch > 0, np.zeros((), bool), [None, None]
    if fragments is not None:
        row, fraction = fragments
        if_missing = draw(row, xp.int64(fork.salt)) >= draws_for(xp, fork.left_share)
        is_divided = are_divided(code, fraction, fork.least_fraction)
        fractions = [fraction * xp.where(is_divided, own, 1) for own in (fork.left_share, fork.right_share)]
    branch = branches(xp, code, fork.low_code.astype(xp.int32), listed, if_missing.astype(xp.int32))
    is_entry = xp.arange(STRIDE, dtype=xp.uint32) < n_entries
    return [(is_entry & (is_divided | (branch == side)), fractions[side]) for side in range(2)]

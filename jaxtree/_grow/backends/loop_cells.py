"""The kernel that lists lanes' cells, one lane at a time. Its cost follows the entries, however many the codes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import jax.numpy as jnp
from jax import Array, lax

from ..._xla import kernel, native, stretch
from ..channels import Channels
from ..entries import Entries
from ..runs import Cells
from .loop_reader import Call, Codes, Slots, terms_at
from .loop_tools import Buffer, block_of, fold, index, repeat

_WORD = 64  # bits


class _CodeSet:
    """A bit for each code, and above those a bit for each word that has any."""

    def __init__(self, n_codes: int) -> None:
        self.words, self.groups = (Buffer(-(-n_codes // _WORD**level), jnp.uint64) for level in (1, 2))

    def add(self, code: Array) -> None:
        self.words[code // _WORD] |= jnp.uint64(1) << code % _WORD
        self.groups[code // _WORD**2] |= jnp.uint64(1) << code // _WORD % _WORD

    def clear_around(self, code: Array) -> None:
        self.words[code // _WORD] = self.groups[code // _WORD**2] = jnp.uint64(0)

    def fold(self, n_codes: Array, visit: Callable[[Array, Array], Array], state: Array) -> Array:
        """Over its codes, from the lowest."""

        def of_word(word: Array, state: Array) -> Array:
            return _fold_bits(self.words, word, visit, state)

        return fold(
            n_codes // _WORD**2 + 1, lambda group, own: _fold_bits(self.groups, group, of_word, own), state
        )


def _fold_bits(words: Buffer, word: Array, visit: Callable[[Array, Array], Array], state: Array) -> Array:
    def take_lowest(both: tuple[Array, Array]) -> tuple[Array, Array]:
        bits, state = both
        return bits & bits - 1, visit(word * _WORD + index(lax.population_count(~bits & bits - 1)), state)

    return lax.while_loop(lambda both: both[0] != 0, take_lowest, (words[word], state))[1]


@kernel("channels", "n_codes", "most_cells")
def list_cells(
    channels: Channels,
    n_codes: int,
    most_cells: int,
    codes: Codes,
    entries: Entries,
    call: Call,
    slots: Slots,
) -> tuple[Cells, Annotated[Array, ""]]:
    """The items' cells that are not empty, with sums [cell, channel], and how many there are."""
    width = slots.shape[1]

    def list_all() -> tuple[Cells, Array]:
        histogram, present = Buffer(n_codes * channels.size, channels.dtype), _CodeSet(n_codes)
        lanes, listed = Buffer(most_cells, jnp.int32), Buffer(most_cells, jnp.int32)
        sums = Buffer((most_cells, channels.size), channels.dtype)

        def list_lane(lane: Array, first_cell: Array) -> Array:
            start, size, figures = call.piece(lane // width)
            slot = block_of(slots, (lane // width, lane % width), (1, 1))[0, 0]

            def add(place: Array) -> None:
                code = index(codes.at(start + place, slot))
                present.add(code)
                for channel, amount in terms_at(channels, entries, start + place, figures):
                    histogram[code * channels.size + index(channel)] += amount

            def list_cell(code: Array, cell: Array) -> Array:
                lanes[cell], listed[cell] = lane, code
                sums[cell] = stretch(histogram.value, code * channels.size, channels.size)
                return cell + 1

            def clear(place: Array) -> None:
                code = index(listed[first_cell + place])
                histogram[code * channels.size] = jnp.zeros(channels.size)
                present.clear_around(code)

            repeat(size * (slot >= 0), add)
            n_cells = present.fold(call.counts[1] - 1, list_cell, first_cell)
            repeat(n_cells - first_cell, clear)
            return n_cells

        n_cells = fold(call.counts[0] * width, list_lane, index(0))
        return Cells(lanes.value, listed.value, sums.value), n_cells

    return native(list_all)()

"""Read codes from the packed table."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._xla import take


@dataclass(frozen=True)
class Block:
    """Slots of one kind that are searched together: a stretch of the table, or a list for each node."""

    width: int
    n_codes: int  # a capacity
    code_type: np.dtype
    is_categorical: bool
    is_listed: bool

    def fetch(self, words: Array, rows: Array, slots: Array) -> Array:
        """`slots` is [row, width] if listed, else the first slot. A stretch is fetched as words, which is faster."""
        if self.is_listed:
            return codes_at(words, rows[:, None], jnp.maximum(slots, 0), self.code_type)
        per_word = 4 // self.code_type.itemsize
        if self.width == words.shape[1] * per_word:
            return take(words, rows)

        def stretch(row: Array) -> Array:
            start, size = (row, slots // per_word), (1, self.width // per_word)
            return lax.dynamic_slice(words, start, size, allow_negative_indices=False)[0]

        return jax.vmap(stretch)(rows)

    def decode(self, fetched: Array) -> Array:
        """[row, width]"""
        if self.is_listed:
            return fetched
        return lax.bitcast_convert_type(fetched, self.code_type).reshape(len(fetched), self.width)


def codes_at(words: Array, rows: Array, slots: Array, code_type: np.dtype) -> Array:
    per_word = 4 // code_type.itemsize
    word = take(words, (rows, slots >> (per_word.bit_length() - 1)))
    return (word >> ((slots & (per_word - 1)) * 8 * code_type.itemsize).astype(jnp.uint32)).astype(code_type)

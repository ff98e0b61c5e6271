"""Read codes from the packed table."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..._binning import StoredCodes
from ..._xla import take


@dataclass(frozen=True)
class Block:
    """Slots of one kind that are searched together: a stretch of the table, or a list for each node."""

    width: int
    n_codes: int  # a capacity
    code_type: np.dtype
    is_categorical: bool
    is_listed: bool

    @property
    def per_word(self) -> int:
        """Codes in each element that `fetch` gives."""
        return 1 if self.is_listed else 4 // self.code_type.itemsize

    def code_in(self, fetched: Array, place: Array) -> Array:
        shift = (place * 8 * self.code_type.itemsize).astype(fetched.dtype)
        return (fetched >> shift) & np.iinfo(self.code_type).max if self.per_word > 1 else fetched

    def fetch(self, words: Array, rows: Array, slots: Array) -> Array:
        """`slots` is [row, width] if listed, else the first slot. Whole words are faster to fetch."""
        if self.is_listed:
            return listed_codes(words, rows[:, None], slots, self.code_type)
        per_word = self.per_word
        if self.width == words.shape[1] * per_word:
            return take(words, rows)

        def stretch(row: Array) -> Array:
            start, size = (row, slots // per_word), (1, self.width // per_word)
            return lax.dynamic_slice(words, start, size, allow_negative_indices=False)[0]

        return jax.vmap(stretch)(rows)

    def decode(self, fetched: Array) -> Array:
        """The codes in the order of their slots, with one more axis if there are several to a word."""
        return fetched if self.is_listed else lax.bitcast_convert_type(fetched, self.code_type)


def listed_codes(words: Array, rows: Array, slots: Array, code_type: np.dtype) -> Array:
    # An absent slot must not bring in another's codes, which may be past its block's capacity.
    return jnp.where(slots >= 0, codes_at(words, rows, jnp.maximum(slots, 0), code_type), 0)


def codes_at(words: Array | StoredCodes, rows: Array, slots: Array, code_type: np.dtype) -> Array:
    if isinstance(words, StoredCodes):
        return _stored_codes_at(words, rows, slots)
    per_word = 4 // code_type.itemsize
    word = take(words, (rows, slots >> (per_word.bit_length() - 1)))
    return (word >> ((slots & (per_word - 1)) * 8 * code_type.itemsize).astype(jnp.uint32)).astype(code_type)


def _stored_codes_at(stored: StoredCodes, rows: Array, columns: Array) -> Array:
    first, stop = take(stored.first, rows), take(stored.first, rows + 1)
    n_steps = len(stored.zero_code).bit_length()

    def halve(step: Array, passed: Array) -> Array:
        further = passed + (1 << (n_steps - 1 - step)).astype(jnp.int32)
        return jnp.where((further <= stop) & (take(stored.column, further - 1) < columns), further, passed)

    place = lax.fori_loop(0, n_steps, halve, first)
    is_stored = (place < stop) & (take(stored.column, place) == columns)
    return jnp.where(is_stored, take(stored.code, place), take(stored.zero_code, columns))

"""A JAX random key as plain data, so that it can be a `random_state`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxtree._runtime.arrays import is_jax_array

if TYPE_CHECKING:
    import jax


class Key(NamedTuple):
    """The contents of one key."""

    words: list[int]
    implementation: str | None  # None for a key from `jax.random.PRNGKey`, which is a plain array

    @classmethod
    def from_jax(cls, value: Any) -> Key | None:
        """Return the contents of a typed or legacy key, or None if the value is not one key."""
        if not is_jax_array(value):
            return None
        import jax

        if not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            is_key = value.dtype == np.uint32 and value.shape in ((2,), (4,))
            return cls(value.tolist(), None) if is_key else None
        if value.shape:
            return None
        return cls(jax.random.key_data(value).tolist(), str(jax.random.key_impl(value)))

    def to_jax(self) -> jax.Array:
        import jax

        words = jax.numpy.asarray(np.array(self.words, np.uint32))
        return jax.random.wrap_key_data(words, impl=self.implementation) if self.implementation else words

    @property
    def seed(self) -> int:
        """The integer `random_state` that the key stands for."""
        return int(np.random.SeedSequence(self.words).generate_state(1)[0])

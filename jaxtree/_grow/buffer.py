"""Room for a level's entries."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._runtime import aligned_empty, round_up
from .._xla import put
from .calls import Worker
from .kernels.entries import Entries
from .kernels.platform import STRIDE

MOST_ENTRIES = 10**9
_LARGEST_HALF = 2**30 - 2**10  # entries are indexed by int32


class EntryBuffer:
    """Two halves of at least `size` entries, and no smaller than `like`: a new shape costs a compile.

    On a CPU the fields are NumPy arrays, which the threads' results are copied into.
    """

    def __init__(self, worker: Worker, like: Entries, size: int):
        self.worker, platform = worker, worker.platform
        if size > MOST_ENTRIES:
            raise ValueError(
                f"A level holds {size:,} rows and fragments on one device, and the limit is "
                f"{MOST_ENTRIES:,}. Use more devices, or missing='learned', which makes no fragments."
            )
        if platform.is_cpu:
            capacity = max(2 * min(round_up(size + STRIDE, 2**16, 8), _LARGEST_HALF), len(like.row))
            self.entries = Entries(
                *(None if field is None else aligned_empty((capacity,), field.dtype) for field in like)
            )
        else:
            capacity = max(
                2 * min(round_up(size, 2**14) + platform.entries_per_call, _LARGEST_HALF), len(like.row)
            )
            # By name: a float64 dtype equals None, so jit would take one layout for another.
            dtypes = tuple(None if field is None else field.dtype.name for field in like)
            self.entries = jax.device_put(_ones(capacity, dtypes), worker.runtime.device)

    def write(self, piece: Entries, size: int, position: int) -> None:
        """On a GPU the rest of the piece is written too, so pieces must come in order."""
        if not self.worker.platform.is_cpu:
            self.entries = _paste(self.entries, piece, self.worker.send(np.int32(position)))
            return
        for field, values in zip(self.entries, piece, strict=True):
            if field is not None:
                field[position : position + size] = values[:size]

    def write_whole_rows(self, piece: Entries, position: int) -> None:
        """From the host. No rows means all of them, and no weights or fractions means ones."""
        size = len(piece.target)
        if not self.worker.platform.is_cpu:
            capacity = round_up(size, 2**14)
            self.write(
                self.worker.send(jax.tree.map(partial(_lengthened, size=capacity), piece)), size, position
            )
            return
        rows = np.arange(size, dtype=np.int32) if piece.row is None else piece.row
        for field, values in zip(self.entries, piece._replace(row=rows), strict=True):
            if field is not None:
                field[position : position + size] = 1 if values is None else values


def _lengthened(values: np.ndarray, size: int) -> np.ndarray:
    longer = np.zeros(size, values.dtype)
    longer[: len(values)] = values
    return longer


@partial(jax.jit, static_argnums=(0, 1))
def _ones(capacity: int, dtypes: tuple[Any, ...]) -> Entries:
    return Entries(*(None if dtype is None else jnp.ones(capacity, dtype) for dtype in dtypes))


@partial(jax.jit, donate_argnums=0)
def _paste(entries: Entries, piece: Entries, position: jax.Array) -> Entries:
    size = len(piece.target)
    if piece.row is None:
        piece = piece._replace(row=jnp.arange(size))
    return Entries(
        *(
            None
            if field is None
            else put(field, jnp.full(size, 1 if values is None else values, field.dtype), position)
            for field, values in zip(entries, piece, strict=True)
        )
    )

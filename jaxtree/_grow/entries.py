"""What a tree is grown from. A bootstrap count, a fold and a fragment of a row are all *entries*."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from .namespace import Floats, Ints, Namespace


class Entries(NamedTuple):
    """Rows, or fragments of rows. An entry weighs `weight` times `fraction`."""

    row: Annotated[Ints, "entry"]
    target: Annotated[Ints | Floats, "entry"]  # a class index, or a number
    weight: Annotated[Ints | Floats, "entry"] | None  # None if all are 1
    fraction: Annotated[Floats, "entry"] | None  # None if no row can be divided

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Entries:
        return Entries._make(None if field is None else change(field) for field in self)

    def at(self, xp: Namespace, index: Ints) -> Entries:
        return self.map(lambda field: xp.pick(field, index))

    def weights(self, xp: Namespace) -> Floats:
        weights = xp.ones(self.row.shape) if self.weight is None else self.weight.astype(np.float64)
        return weights if self.fraction is None else weights * self.fraction


class Groups(NamedTuple):
    """Some nodes' entries. Each node's lie together."""

    entries: Entries
    start: Annotated[Ints, "node"]
    size: Annotated[Ints, "node"]

    def take(self, nodes: Ints | slice) -> Groups:
        return Groups(self.entries, self.start[nodes], self.size[nodes])

    def unfold(self, xp: Namespace, most: int) -> tuple[Entries, Ints]:
        """The nodes' entries end to end, and each one's node."""
        node = xp.owners(self.size, most)
        shift = self.start - (self.size.cumsum() - self.size)
        return self.entries.at(xp, xp.arange(len(node)) + xp.pick(shift, node)), node

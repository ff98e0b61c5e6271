"""What a tree is grown from. A bootstrap count, a fold and a fragment of a row are all *entries*."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from jaxtree._runtime.namespace import Floats, Ints, Namespace

Target = Any  # [entry]: class indices or numbers; or a tuple of targets, where a criterion needs several


def _mapped(change: Callable[[np.ndarray], np.ndarray], field: Target | None) -> Target | None:
    if isinstance(field, tuple):
        return tuple(_mapped(change, own) for own in field)
    return None if field is None else change(field)


def arrays_in(field: Target | None) -> list[np.ndarray]:
    if isinstance(field, tuple):
        return [array for own in field for array in arrays_in(own)]
    return [] if field is None else [field]


class Entries(NamedTuple):
    """Rows, or fragments of rows. An entry weighs `weight` times `fraction`."""

    row: Annotated[Ints, "entry"]
    target: Target
    weight: Annotated[Ints | Floats, "entry"] | None  # None if all are 1
    fraction: Annotated[Floats, "entry"] | None  # None if no row can be divided

    stays_on_device = True  # type: ignore[misc]

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Entries:
        return Entries._make(_mapped(change, field) for field in self)

    def arrays(self) -> list[np.ndarray]:
        return arrays_in(self)

    def with_arrays(self, arrays: Iterable[np.ndarray]) -> Entries:
        """The reverse of `arrays`."""
        return self.map(partial(next, iter(arrays)))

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

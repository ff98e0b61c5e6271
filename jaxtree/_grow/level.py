"""The nodes of one depth, of all the trees that grow together."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from jaxtree._grow.entries import Groups
from jaxtree._grow.summary import Measures, Summary
from jaxtree._runtime.namespace import Floats, Ints


class Level(NamedTuple):
    measures: Measures
    summary: Summary
    tree: Annotated[Ints, "node"]
    parent: Annotated[Ints, "node"]  # in the level above
    share: Annotated[Floats, "node"]  # of the weight that the parent's test placed
    bounds: Annotated[Floats, "2 node"] | None = None  # on the values, under monotonic constraints

    @property
    def groups(self) -> Groups:
        return self.measures.groups

    def take(self, nodes: Ints) -> Level:
        parts = self.measures.take(nodes), self.summary.take(nodes)
        bounds = None if self.bounds is None else self.bounds[:, nodes]
        return Level(*parts, self.tree[nodes], self.parent[nodes], self.share[nodes], bounds)

"""Where the lanes come from. A source has a level's lanes searched, a batch of whole nodes at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Protocol

from jaxtree._data import BinnedTable
from jaxtree._grow.backends import Backend
from jaxtree._grow.choice import Lanes
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.lanes.dense import DenseLanes
from jaxtree._grow.lanes.sparse import SparseLanes
from jaxtree._grow.level import Level
from jaxtree._grow.scorer import Search
from jaxtree._runtime.namespace import Floats, Ints


class LaneSource(Protocol):
    n_rounds: int  # of drawing columns

    def batches(
        self, level: Level, nodes: Ints, facts: Annotated[Floats, "field node"], waiting: Ints, round_: int
    ) -> Iterator[list[Lanes]]:
        """The lanes of `nodes[waiting]`. They name their nodes by their places in `nodes`."""


def open_lanes(table: BinnedTable, backend: Backend, search: Search, draws: ColumnDraws) -> LaneSource:
    source: type[SparseLanes | DenseLanes] = SparseLanes if table.is_sparse else DenseLanes
    return source(table, backend, search, draws)

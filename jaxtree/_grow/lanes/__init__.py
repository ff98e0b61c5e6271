"""Where the lanes come from. A source has a level's lanes searched, a batch of whole nodes at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Protocol

from ..._binning import BinnedTable
from ..backends import Backend
from ..choice import Lanes
from ..draws import ColumnDraws
from ..level import Level
from ..namespace import Floats, Ints
from ..scorer import Search
from .dense import DenseLanes
from .sparse import SparseLanes


class LaneSource(Protocol):
    n_rounds: int  # of drawing columns

    def batches(
        self, level: Level, nodes: Ints, facts: Annotated[Floats, "field node"], waiting: Ints, round_: int
    ) -> Iterator[list[Lanes]]:
        """The lanes of `nodes[waiting]`. They name their nodes by their places in `nodes`."""


def open_lanes(table: BinnedTable, backend: Backend, search: Search, draws: ColumnDraws) -> LaneSource:
    source: type[SparseLanes | DenseLanes] = SparseLanes if table.is_sparse else DenseLanes
    return source(table, backend, search, draws)

"""A dense table's slots, in blocks of one kind and one width."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.interface import Backend, Block, Items
from jaxtree._grow.draws import ABSENT, ColumnDraws
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.namespace import Floats, Ints

_MOST_SUMS = 2**26  # of one column's histogram
_MOST_CELLS = 2**20  # of a block's


class SplitKind(NamedTuple):
    """The numeric slots, or the categorical ones."""

    slots: range
    n_codes: int  # in the column that has the most
    block: Block
    every_slot: Annotated[Ints, "block lane"]

    def items(
        self, nodes: Ints, facts: Annotated[Floats, "field node"], drawn: Annotated[Ints, "node drawn"] | None
    ) -> tuple[Items, Ints]:
        """The items for the slots that these nodes have drawn, or for all; and each item's node."""
        if drawn is None:
            node = nodes.repeat(len(self.every_slot))
            slots = self.every_slot[None].repeat(len(nodes), axis=0).reshape(len(node), -1)
        elif (
            drawn.shape[1] == self.block.width
            and self.slots.start <= drawn.min() <= drawn.max() < self.slots.stop
        ):
            node, slots = nodes, drawn
        else:
            own = np.where((drawn >= self.slots.start) & (drawn < self.slots.stop), drawn, ABSENT)
            own = np.sort(own, axis=1)[:, ::-1][:, : len(self.slots)]
            slots = _in_blocks(own, self.slots, self.block.width)
            has_any = slots[:, 0] >= 0
            node, slots = nodes.repeat(len(slots) // len(nodes))[has_any], slots[has_any]
        return Items(self.block, self.n_codes, slots, facts.take(node, axis=1)), node


def kinds_of(table: BinnedTable, backend: Backend, n_channels: int, draws: ColumnDraws) -> list[SplitKind]:
    kinds, column = [], table.feature_column
    for is_categorical, (first, stop) in enumerate(
        [(0, table.n_numeric_features), (table.n_numeric_features, None)]
    ):
        if not len(columns := column[first:stop][column[first:stop] >= 0]):
            continue
        slots, n_codes = range(first, first + len(columns)), int(table.n_bins[columns].max()) + 1
        if round_up(n_codes) * n_channels > _MOST_SUMS:
            raise ValueError(
                f"A column has {n_codes - 1:,} bins or categories, too many for {n_channels:,} sums in each: "
                f"the limit is {_MOST_SUMS:,} in all. Lower max_bins or max_categories."
            )
        capacity, n_lanes = backend.code_capacity(n_codes), min(len(slots), draws.n_drawn)
        widest = min(max(_MOST_CELLS // (capacity * n_channels), 1), backend.widest_block)
        width = -(-n_lanes // -(-n_lanes // widest))
        block = Block(width, capacity, bool(is_categorical), is_consecutive=draws.is_every_column)
        kinds.append(SplitKind(slots, n_codes, block, _consecutive_blocks(slots, width)))
    return kinds


def _consecutive_blocks(slots: range, width: int) -> Annotated[Ints, "block lane"]:
    """The last one ends with the last slot, and has no lanes where it overlaps the one before."""
    first = np.arange(slots.start, slots.stop, width, dtype=np.int32)[:, None]
    own = np.minimum(first, slots.stop - width) + np.arange(width, dtype=np.int32)
    return np.where(own < first, ~own, own)


def _in_blocks(slots: Annotated[Ints, "node slot"], kind: range, width: int) -> Annotated[Ints, "item lane"]:
    filled = np.full((len(slots), slots.shape[1] + -slots.shape[1] % width), ABSENT, np.int32)
    filled[:, : slots.shape[1]] = slots
    return np.where(filled == ABSENT, ~kind.start, filled).reshape(-1, width)

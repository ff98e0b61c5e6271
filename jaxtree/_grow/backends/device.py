"""The `arrays` back end: the array code, compiled by JAX for a GPU or any other device.

The host only launches kernels, and waits for none. Calls come in a few sizes, since each is a compile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.codes import PackedCodes
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.interface import Block, Histograms, Items
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.scorer import Search
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX, stepped
from jaxtree._runtime.namespace import Ints, Namespace, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result, Task, stop_if_dismissed

_FEWEST_ITEMS, _FEWEST_ENTRIES = 16, 2**15  # in a search: a GPU is no faster with fewer
_STORED_BYTES = 2**27  # of histograms that are kept for the next level
_SPARE_FRAGMENTS = 2**22


class DeviceBackend(ArraysBackend):
    xp = JAX
    widest_block = 64
    cells_at_once = 2**24
    cells_summed_at_once = 2**26

    def __init__(self, codes: PackedCodes, runtime: Runtime) -> None:
        super().__init__(codes._replace(like=self.xp.put(codes.like)), runtime)
        self.n_held = 0  # room for entries

    def hold(self, entries: Entries, size: Ints) -> Groups:
        groups, n_entries = super().hold(entries, size), len(entries.row)
        if entries.fraction is not None:
            n_entries = 2 * n_entries + min(2 * n_entries, _SPARE_FRAGMENTS)
        self.n_held = round_up(n_entries, 2**13)
        return groups._replace(entries=entries.map(lambda field: self.xp.put(lengthened(field, self.n_held))))

    def subtract(self, own: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        written = np.full(len(own), len(own))
        written[: rows.shape[1]] = first + np.arange(rows.shape[1])
        return self.xp.run(_subtract, None, own, above, np.vstack([written, lengthened(rows, len(own))]))

    def with_first_histograms(self, own: Histograms, first: Histograms) -> Histograms:
        return self.xp.concatenate([first, own[len(first) :]])

    def code_capacity(self, n_codes: int) -> int:
        return round_up(n_codes, 32, 8) if n_codes <= 256 else round_up(n_codes)

    def largest_small_node(self, search: Search, block: Block) -> int:
        return max(block.n_codes // 4, 256)

    def smallest_stored_node(self, search: Search, block: Block) -> int:
        each = block.n_codes * block.width * search.channels.size * search.channels.dtype.itemsize
        return max(super().smallest_stored_node(search, block), self.n_held * each // _STORED_BYTES)

    def histograms_at_once(self, search: Search, block: Block) -> int:
        return round_up(super().histograms_at_once(search, block) + 1) // 2

    def room_for(self, search: Search, block: Block, n_items: int) -> int:
        return stepped(n_items, _FEWEST_ITEMS, self.histograms_at_once(search, block))

    def cut_small_nodes(self, search: Search, items: Items, size: Ints) -> list[slice]:
        most = self._most_entries(search, items.block)
        return cut_by_load(np.maximum(size, _entries_per_item(search, items.block)) / most)

    def room_for_small_nodes(self, search: Search, block: Block, size: Ints) -> tuple[int, int]:
        each = _entries_per_item(search, block)
        needed = max(int(size.sum()), each * len(size))
        n_entries = stepped(needed, _FEWEST_ENTRIES, self._most_entries(search, block))
        return n_entries, n_entries // each

    def _most_entries(self, search: Search, block: Block) -> int:
        return min(round_up(self.cells_at_once // (block.width * search.channels.size)), self.n_held)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        stop_if_dismissed()
        return [work(task) for task in tasks]


def _entries_per_item(search: Search, block: Block) -> int:
    """The least room that an item takes. Trying every subset takes that many candidates in each lane."""
    return 128 if block.is_categorical and search.criterion.n_line_ups > 1 else 8


def _subtract(
    xp: Namespace, _: None, own: Histograms, above: Histograms, rows: Annotated[Ints, "3 item"]
) -> Histograms:
    written, parent, sibling = rows
    return xp.asarray(own).at[written].set(above[parent] - own[sibling], mode="drop")

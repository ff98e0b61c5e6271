"""The array code as a back end. As it stands here it is `numpy`; `device.py` makes it `arrays`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jaxtree._grow.backends import array_passes as passes
from jaxtree._grow.backends.codes import Codes
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.interface import Backend, Block, Histograms, Items
from jaxtree._grow.backends.narrowing import can_narrow, narrowed
from jaxtree._grow.channels import Channels
from jaxtree._grow.entries import Entries, Groups
from jaxtree._grow.fixed_point import Extremes
from jaxtree._grow.routes import Routes
from jaxtree._grow.scorer import Search
from jaxtree._grow.search import Found
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, lengthened
from jaxtree._runtime.runtime import Runtime
from jaxtree._runtime.threads import Result, Task

MOST_ENTRIES = 10**9


class ArraysBackend(Backend):
    xp = NUMPY
    widest_block = 256
    cells_at_once = 2**18  # of the table or of histograms, in one search
    cells_summed_at_once = 2**21

    def __init__(self, codes: Codes, runtime: Runtime) -> None:
        self.codes, self.runtime = codes, runtime

    def hold(self, entries: Entries, size: Ints) -> Groups:
        check_level_size(len(entries.row))
        return Groups(entries, size.cumsum() - size, size)

    def extremes(self, channels: Channels, groups: Groups) -> Extremes:
        return self.xp.run(passes.extremes, channels, self.xp.padded(groups))

    def totals(self, channels: Channels, groups: Groups, scales: Floats | None) -> Ints:
        return self.xp.run(passes.totals, channels, self.xp.padded(groups), scales)

    def histograms(self, search: Search, groups: Groups, items: Items, n_spare: int = 0) -> Histograms:
        """A window of entries at a time, which bounds the scratch memory."""
        block, n_entries = items.block, int(groups.size.sum())
        step = max(min(len(groups.entries.row), round_up(self.cells_summed_at_once // block.width)), 1)
        shape, room = (search.channels, block, step), self.room_for(search, block, len(groups.size) + n_spare)
        groups, slots, facts = _filled_up(groups, items, room)
        before = groups.size.cumsum() - groups.size

        def of_window(first: int) -> Histograms:
            low, high = (np.clip(bound - before, 0, groups.size) for bound in (first, first + step))
            window = Groups(groups.entries, groups.start + low, high - low)
            return self.xp.run(passes.histograms, shape, self.codes, window, slots, facts)

        total = of_window(0)
        for first in range(step, n_entries, step):
            total = self.xp.run(passes.add, None, total, of_window(first))
        return total

    def subtract(self, own: Histograms, first: int, above: Histograms, rows: Ints) -> Histograms:
        for row, (parent, sibling) in enumerate(rows.T.tolist(), first):
            np.subtract(above[parent], own[sibling], out=own[row])
        return own

    def with_first_histograms(self, own: Histograms, first: Histograms) -> Histograms:
        own = own if own.flags.writeable else own.copy()
        own[: len(first)] = np.asarray(first)[: len(own)]
        return own

    def search_histograms(self, search: Search, items: Items, held: Histograms, first: int = 0) -> Found:
        facts = lengthened(items.facts, self.room_for(search, items.block, len(items.slots)))
        return self.xp.run(passes.search_histograms, (search, items.block), held, np.int64(first), facts)

    def search_entries(self, search: Search, groups: Groups, items: Items) -> Found:
        if not self.xp.is_remote and can_narrow(search, items.block):
            search, groups = narrowed(search, groups)
        n_entries, n_items = self.room_for_small_nodes(search, items.block, groups.size)
        shape = search, items.block, n_entries
        return self.xp.run(passes.search_entries, shape, self.codes, *_filled_up(groups, items, n_items))

    def count_missing(self, groups: Groups, slot: Ints) -> Ints:
        counts = self.xp.run(passes.count_missing, None, self.codes, *self.xp.padded((groups, slot)))
        return self.xp.read(counts)[: len(slot)]

    def regroup(self, groups: Groups, routes: Routes) -> Groups:
        check_level_size(routes.most_entries)
        n_entries = max(round_up(routes.most_entries), len(groups.entries.row))
        arrays = self.xp.padded((groups, routes.tests, routes.division))
        bounds = self.xp.capacity(routes.most_children), n_entries
        return self.xp.run(passes.regroup, bounds, self.codes, *arrays)

    def fetch(self, groups: Groups, slots: Ints) -> tuple[Entries, Ints]:
        """To the host: the items' entries end to end, and their codes [lane, entry]."""
        xp, n_entries = self.xp, int(groups.size.sum())
        arrays = xp.padded(groups), xp.padded(slots, axis=0)
        entries, codes = xp.run(passes.fetch, xp.capacity(n_entries), self.codes, *arrays)
        *fields, codes = (array[..., :n_entries] for array in xp.read([*entries.arrays(), codes]))
        return entries.with_arrays(fields), codes

    # Sizes

    def code_capacity(self, n_codes: int) -> int:
        return round_up(n_codes)

    def largest_small_node(self, search: Search, block: Block) -> int:
        return max(block.n_codes, 2**13)

    def histograms_at_once(self, search: Search, block: Block) -> int:
        return max(self.cells_at_once // (block.n_codes * block.width * search.channels.size), 1)

    def room_for(self, search: Search, block: Block, n_items: int) -> int:
        """For histograms."""
        return n_items

    def cut_small_nodes(self, search: Search, items: Items, size: Ints) -> list[slice]:
        n_sums = np.minimum(search.channels.size, size if can_narrow(search, items.block) else np.inf)
        cells = size + np.minimum(size, items.n_codes) * n_sums / 4
        return cut_by_load(cells * (items.block.width / self.cells_at_once))

    def room_for_small_nodes(self, search: Search, block: Block, size: Ints) -> tuple[int, int]:
        """For entries, and for items."""
        return int(size.sum()), len(size)

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return self.runtime.map(work, tasks)


def _filled_up(groups: Groups, items: Items, n_items: int) -> tuple[Groups, Ints, Floats]:
    """With empty items: the groups, the slots and the facts."""
    groups = Groups(groups.entries, lengthened(groups.start, n_items), lengthened(groups.size, n_items))
    return groups, lengthened(items.slots, n_items, axis=0), lengthened(items.facts, n_items)


def check_level_size(n_entries: int) -> None:
    if n_entries > MOST_ENTRIES:
        raise ValueError(
            f"A level holds {n_entries:,} rows and fragments on one device, and the limit is "
            f"{MOST_ENTRIES:,}. Use more devices, or missing='learned', which makes no fragments."
        )

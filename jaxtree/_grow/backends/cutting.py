"""Cut a level's work into calls."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxtree._grow.entries import Groups
from jaxtree._runtime.namespace import Floats, Ints


def cut_by_load(load: Floats, start: int = 0) -> list[slice]:
    """Consecutive parts whose loads add up to at most 1, unless one alone is more. The first is `start`."""
    below, parts, first = load.cumsum(), [], 0
    while first < len(load):
        stop = max(int(below.searchsorted(below[first] - load[first] + 1, "right")), first + 1)
        parts.append(slice(start + first, start + stop))
        first = stop
    return parts


class Pieces(NamedTuple):
    """The entries of some consecutive nodes. The first and the last may have others in other calls."""

    nodes: slice
    start: Ints
    size: Ints
    continues: bool  # whether the first has


def cut_into_pieces(groups: Groups, most_entries: int, most_nodes: int) -> list[Pieces]:
    start, size, n_nodes = groups.start, groups.size, len(groups.size)
    end = size.cumsum()
    if end[-1] <= most_entries and n_nodes <= most_nodes:
        return [Pieces(slice(0, n_nodes), start, size, False)]
    calls, first, done = [], 0, 0
    while first < n_nodes:
        stop = min(int(end.searchsorted(done + most_entries)) + 1, first + most_nodes, n_nodes)
        own, until = slice(first, stop), min(done + most_entries, int(end[stop - 1]))
        before = end[own] - size[own]
        low = np.maximum(before, done)
        calls.append(
            Pieces(own, start[own] + low - before, np.minimum(end[own], until) - low, bool(done > before[0]))
        )
        first, done = stop - int(until < end[stop - 1]), until
    return calls


def entries_per_call(n_entries: int, n_threads: int, least: int, most: int) -> int:
    """So that each thread gets as many calls, unless they would be too short to be worth it."""
    n_calls = max(-(-n_entries // (n_threads * most)), 1) * n_threads
    return max(-(-n_entries // n_calls), least)

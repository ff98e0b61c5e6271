"""One device's entries, grouped by node, and the passes over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._tree import ranges
from .buffer import EntryBuffer
from .calls import Call, Worker, cut_into_calls, stack
from .kernels.channels import Channels, Scales
from .kernels.codes import Block
from .kernels.entries import Entries
from .kernels.histogram import histograms
from .kernels.regroup import Fork, regroup
from .kernels.totals import LOWEST, node_extremes, node_totals, ordered_bits

_TABLE_CELLS = 2**17  # of a call's table of nodes by classes or by categories


class RightCodes(NamedTuple):
    """The category codes that go right at each node: `codes[first : first + size]`."""

    codes: np.ndarray
    first: np.ndarray
    size: np.ndarray
    n_codes: int  # a capacity


@dataclass(frozen=True)
class Groups:
    worker: Worker
    words: Any
    code_type: np.dtype
    entries: Entries
    start: np.ndarray
    size: np.ndarray

    def __getitem__(self, nodes: Any) -> Groups:
        return Groups(
            self.worker, self.words, self.code_type, self.entries, self.start[nodes], self.size[nodes]
        )

    def totals(self, channels: Channels, scales: Scales) -> np.ndarray:
        """[channel, node]"""
        totals = np.zeros((channels.size, len(self.size)), np.int64)

        def add_up(packed: Any) -> Any:
            return node_totals(self.worker.platform, channels, self.entries, packed)

        return self._fold(np.add, totals, add_up, stack(scales, size=len(self.size)))

    def extremes(self, of_targets: bool) -> np.ndarray:
        """As `node_extremes`."""
        highest = np.full((3 if of_targets else 1, len(self.size)), LOWEST)

        def find(packed: Any) -> Any:
            return node_extremes(self.worker.platform, of_targets, self.entries, packed)

        highest = self._fold(np.maximum, highest, find, np.zeros((len(Scales._fields), len(self.size))))
        return ordered_bits(highest).view(np.float64)

    def histogram(self, channels: Channels, block: Block, packed: np.ndarray, slots: Any) -> Any:
        packed, slots = self.worker.send((packed, slots))
        return histograms(self.worker.platform, channels, block, self.words, self.entries, packed, slots)

    def fork(self, forks: Fork, right_codes: RightCodes | None) -> Groups:
        """Twice the nodes: every node's left side, and then every node's right side."""
        worker, n_nodes, n_entries = self.worker, len(self.size), int(self.size.sum())
        width = 1 if right_codes is None else right_codes.n_codes
        calls = self._calls(stack(forks, size=n_nodes), width)

        def send_on(call: Call) -> Any:
            goes_right = None
            if right_codes is not None:
                goes_right, count = (
                    np.zeros((call.packed.shape[1], width), bool),
                    right_codes.size[call.nodes],
                )
                listed = right_codes.codes[ranges(right_codes.first[call.nodes], count)]
                goes_right[np.arange(len(count)).repeat(count), listed] = True
            inputs = worker.send((call.packed, goes_right))
            results = regroup(worker.platform, self.code_type, self.words, self.entries, *inputs)
            return (
                worker.receive(results)
                if worker.platform.is_cpu
                else (*results[:2], worker.receive(results[2]))
            )

        # Each side has room for all the entries, so that a call's can be put away as soon as it ends.
        buffer = EntryBuffer(worker, self.entries, n_entries)
        firsts = np.array([0, len(buffer.entries.row) // 2])
        sizes, filled = np.zeros((2, n_nodes), np.int64), firsts.copy()
        for call, (*sides, counts) in zip(calls, worker.run(send_on, calls, 4 * n_entries), strict=True):
            counts = counts[:, : call.nodes.stop - call.nodes.start]
            sizes[:, call.nodes] += counts
            sizes[:, call.nodes.start + 1 : call.nodes.stop] -= counts[:, :-1]
            for side, entries in enumerate(sides):
                buffer.write(entries, counts[side, -1], filled[side])
            filled += counts[:, -1]
        starts = sizes.cumsum(axis=1) - sizes + firsts[:, None]
        return Groups(worker, self.words, self.code_type, buffer.entries, starts.ravel(), sizes.ravel())

    def _calls(self, fields: np.ndarray, width: int) -> list[Call]:
        platform = self.worker.platform
        most_entries = self.worker.share_of(int(self.size.sum()), platform.entries_per_call)
        most_nodes = min(platform.nodes_per_call, max(_TABLE_CELLS * platform.copies // width, 1))
        return cut_into_calls(self.start, self.size, fields, most_entries, most_nodes)

    def _fold(
        self, combine: np.ufunc, out: np.ndarray, kernel: Callable[[Any], Any], fields: np.ndarray
    ) -> Any:
        worker, calls = self.worker, self._calls(fields, len(out) * self.worker.platform.copies)
        parts = worker.run(
            lambda call: worker.receive(kernel(worker.send(call.packed))), calls, self.size.sum()
        )
        for call, part in zip(calls, parts, strict=True):
            own = out[:, call.nodes]
            combine(own, part[: own.shape[1]].T, out=own)
        return out

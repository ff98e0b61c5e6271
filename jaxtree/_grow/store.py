"""A CPU's histograms of large nodes: built by several threads, or by subtraction, and kept a level."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from .._runtime import aligned_empty
from .calls import Call, cut_into_calls
from .columns import Slots
from .groups import Groups
from .kernels.channels import Channels

NOT_STORED = -1


class Family(NamedTuple):
    """For each node of a level whose entries and its sibling's are just their parent's; else -1."""

    parent: np.ndarray
    sibling: np.ndarray


class HistogramStore:
    def __init__(
        self,
        groups: Groups,
        channels: Channels,
        stretches: list[Slots],
        scales: np.ndarray,
        is_open: np.ndarray,
        family: Family,
        previous: "HistogramStore | None",
    ):
        """`scales` is [field, node]."""
        self.scales, size = scales, groups.size
        # So large that the histograms take less memory than the nodes' rows of the table.
        least = (
            2
            * max(own.block.n_codes for own in stretches)
            * channels.size
            * np.dtype(channels.dtype).itemsize
        )
        large = np.flatnonzero(is_open & (size >= max(least, 2048)))
        self.place: np.ndarray = np.full(len(size), NOT_STORED)
        self.histograms: list[np.ndarray] = []
        if not len(large):
            return
        derived = sibling = parent = large[:0]
        if previous is not None:
            sibling, parent = family.sibling[large], family.parent[large]
            is_larger = (size[large] > size[sibling]) | ((size[large] == size[sibling]) & (large > sibling))
            shares_scales = (scales[:, large] == previous.scales[:, parent]).all(axis=0)
            is_derived = (parent >= 0) & is_larger & shares_scales & (previous.place[parent] != NOT_STORED)
            derived, sibling, parent = large[is_derived], sibling[is_derived], parent[is_derived]
        # A sibling on other scales is built twice: once on theirs for the subtraction, and once on its own.
        is_reused = (scales[:, sibling] == scales[:, derived]).all(axis=0)
        own = np.setdiff1d(large, np.concatenate([derived, sibling[is_reused]]), assume_unique=True)
        built, built_scales = np.concatenate([sibling, own]), scales[:, np.concatenate([derived, own])]
        self.place[sibling[is_reused]] = np.flatnonzero(is_reused)
        self.place[own] = len(sibling) + np.arange(len(own))
        self.place[derived] = len(built) + np.arange(len(derived))
        self.histograms = _build(groups[built], channels, stretches, built_scales, len(derived))
        if previous is not None and len(derived):
            for new, old in zip(self.histograms, previous.histograms, strict=True):
                np.subtract(old[previous.place[parent]], new[: len(derived)], out=new[len(built) :])

    def gather(self, stretch: int, nodes: np.ndarray, capacity: int, tile: int) -> np.ndarray:
        """Laid out as the kernels have them."""
        stored = self.histograms[stretch][self.place[nodes]]
        _, n_codes, n_channels, width = stored.shape
        gathered = aligned_empty((capacity // tile, n_codes, n_channels, tile * width), stored.dtype)
        gathered[: -(-len(nodes) // tile)] = 0
        _by_node(gathered, width)[np.divmod(np.arange(len(nodes)), tile)] = stored
        return gathered


def _by_node(histograms: np.ndarray, width: int) -> np.ndarray:
    """A view [tile, node, code, channel, slot]."""
    return histograms.reshape(*histograms.shape[:3], -1, width).transpose(0, 3, 1, 2, 4)


def _build(
    groups: Groups, channels: Channels, stretches: list[Slots], scales: np.ndarray, n_spare: int
) -> list[np.ndarray]:
    worker, n_entries, lock = groups.worker, int(groups.size.sum()), Lock()
    most_entries = worker.share_of(n_entries, worker.platform.entries_per_call)
    stores, tasks = [], []
    for own in stretches:
        shape = (len(groups.size) + n_spare, own.block.n_codes, channels.size, own.block.width)
        stores.append(np.zeros(shape, channels.dtype))
        most_nodes = worker.platform.histogram_nodes(channels, own.block)[0]
        calls = cut_into_calls(groups.start, groups.size, scales, most_entries, most_nodes)
        tasks += [(own, stores[-1], call) for call in calls]

    def add(task: tuple[Slots, np.ndarray, Call]) -> None:
        own, store, call = task
        part = np.asarray(groups.histogram(channels, own.block, call.packed, own.slots))
        part = _by_node(part, own.block.width)
        part = part[np.divmod(np.arange(call.nodes.stop - call.nodes.start), part.shape[1])]
        with lock:
            store[call.nodes] += part

    list(worker.run(add, tasks, n_entries * stretches[0].block.width))
    return stores

"""Bring each small item's entries and codes to one device, which searches it and tells the others."""

from __future__ import annotations

from itertools import accumulate, chain
from typing import Annotated, cast

import numpy as np

from jaxtree._data import placed
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import on_one_device
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.codes import PackedCodes
from jaxtree._grow.backends.interface import Items
from jaxtree._grow.entries import Entries
from jaxtree._grow.scorer import Candidates, Search
from jaxtree._grow.search import Found, Listing
from jaxtree._runtime.arrays import aligned_empty, round_up
from jaxtree._runtime.namespace import NUMPY, Ints
from jaxtree._runtime.runtime import Runtime

# One device's part of some items: the entries, their codes, and how many each item has.
Fetched = tuple[Entries, Annotated[Ints, "lane entry"], Annotated[Ints, "item"]]


def search_by_owners(
    runtime: Runtime, search: Search, items: Items, size: Ints, fetched: list[Fetched]
) -> Found:
    """Each device owns some consecutive items, with about as many entries as the others'."""
    processes, devices = Processes.of(runtime), runtime.devices
    share = -(-int(size.sum()) // len(devices))
    bounds = (size.cumsum() - size).searchsorted(np.arange(len(devices) + 1) * share)
    first_devices = [devices.index(leader) for leader in processes.leaders]
    records = _exchange(processes, [_records(*own) for own in fetched], bounds[first_devices[1:]])
    runtimes, bounds = runtime.each_device(), bounds[first_devices[processes.rank] :]
    firsts = records["item"].searchsorted(bounds)

    def search_own(index: int) -> list[Found]:
        own = slice(*bounds[index : index + 2])
        arrived = records[slice(*firsts[index : index + 2])]
        return _search(runtimes[index], search, items.take(own), size[own], arrived, like=fetched[0][0])

    found = _joined([_nothing(items), *chain.from_iterable(runtime.map_devices(search_own))])
    gathered = processes.gather_arrays([found.candidates, *(found.listing or ())])
    return _joined([Found(own, Listing(*listing) if listing else None) for own, *listing in gathered])


def on_host(backend: ArraysBackend, found: Found, items: Items) -> Found:
    """Without its padding."""
    candidates, listing = backend.xp.read(found)
    if listing is not None:
        listing = Listing._make(field[listing.lane < items.slots.size] for field in listing)
    return Found(candidates[:, : items.slots.size], listing)


def _records(entries: Entries, codes: Ints, size: Ints) -> np.ndarray:
    """Entries on their way, with their codes in place of their rows."""
    fields = {"item": NUMPY.owners(size, 0).astype(np.int32), "codes": codes.T}
    fields |= {str(number): field for number, field in enumerate(entries.arrays()[1:])}
    layout = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    records = np.empty(len(entries.row), layout)
    for name, field in fields.items():
        records[name] = field
    return records


def _exchange(processes: Processes, parts: list[np.ndarray], first_items: Ints) -> np.ndarray:
    """The records of this process's items, in order. `first_items` are those of the later processes."""
    dtype = parts[0].dtype
    if processes.size > 1:
        cuts = [np.split(part, part["item"].searchsorted(first_items)) for part in parts]
        messages = [b"".join(piece.tobytes() for piece in pieces) for pieces in zip(*cuts, strict=True)]
        parts = [np.frombuffer(message, dtype) for message in processes.exchange(messages)]
    order = np.concatenate([part["item"] for part in parts]).argsort(kind="stable")
    # As plain bytes, which NumPy moves far faster than fields.
    return np.concatenate([part.view(f"V{dtype.itemsize}") for part in parts])[order].view(dtype)


def _search(
    runtime: Runtime, search: Search, items: Items, size: Ints, records: np.ndarray, like: Entries
) -> list[Found]:
    """In a small table of their own, where an item's slots are its lanes."""
    if not len(size):
        return []
    codes, lanes = records["codes"], np.arange(items.block.width, dtype=np.int32)
    table = aligned_empty((round_up(len(codes), 2**14, 8), round_up(len(lanes), 4)), codes.dtype)
    table[: len(codes), : len(lanes)] = codes
    words = cast(Ints, placed(table.view(np.uint32), runtime))
    backend = on_one_device(PackedCodes.of(words, codes.dtype), runtime, len(codes), divides=False)
    fields = (records[name].copy() for name in records.dtype.names or () if name.isdigit())
    groups = backend.hold(like.with_arrays([np.arange(len(codes), dtype=np.int32), *fields]), size)
    items = items._replace(slots=np.where(items.slots < 0, ~lanes, lanes))

    def search_some(own: slice) -> Found:
        some = items.take(own)
        return on_host(backend, backend.search_entries(search, groups.take(own), some), some)

    return backend.map(search_some, backend.cut_small_nodes(search, items, size))


def _nothing(items: Items) -> Found:
    """A process that owns no item still sends as many arrays as the others."""
    listing = Listing._make(np.empty((len(Listing._fields), 0), np.int64))
    return Found(np.empty((len(Candidates._fields), 0)), listing if items.block.is_categorical else None)


def _joined(parts: list[Found]) -> Found:
    candidates = np.hstack([part.candidates for part in parts])
    firsts = accumulate((part.candidates.shape[1] for part in parts), initial=0)
    listings = [
        part.listing._replace(lane=part.listing.lane + first)
        for part, first in zip(parts, firsts, strict=False)
        if part.listing is not None
    ]
    if not listings:
        return Found(candidates)
    return Found(candidates, Listing._make(map(np.concatenate, zip(*listings, strict=True))))

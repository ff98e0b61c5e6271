"""Bring each small node's entries, with their rows' codes, to one device, in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from .._runtime import aligned_empty, round_up
from .._tree import ranges
from .._xla import take
from .buffer import EntryBuffer
from .groups import Groups
from .kernels.entries import Entries, pick
from .sharded_groups import ShardedGroups

_BATCH_BYTES = 2**26  # for each device


class Owned(NamedTuple):
    """Whole nodes, in a small table of their own."""

    nodes: np.ndarray
    groups: Groups


def record_bytes(groups: ShardedGroups) -> int:
    return _record_type(groups.shards[0]).itemsize


def batch_capacity(groups: ShardedGroups) -> int:
    """The most entries that a device is handed at once."""
    fitting = round_up(_BATCH_BYTES // record_bytes(groups) + 1, 128) // 2
    return min(groups.worker.platform.entries_per_call, fitting)


def hand_over(groups: ShardedGroups, nodes: np.ndarray) -> Iterator[list[Owned]]:
    """For each batch, what each of this process's devices owns. No node may be over half the capacity."""
    if not len(nodes):
        return
    devices, processes, capacity = groups.runtime.devices, groups.processes, batch_capacity(groups)
    size = groups.size[nodes]
    n_batches = -(-int(size.sum()) // (len(devices) * (capacity - int(size.max()))))
    n_owners = n_batches * len(devices)
    bounds = np.searchsorted(size.cumsum() - size, np.arange(n_owners + 1) * -(-int(size.sum()) // n_owners))
    first_devices = [devices.index(leader) for leader in processes.leaders]
    for batch in range(n_batches):
        own_bounds = bounds[batch * len(devices) : (batch + 1) * len(devices) + 1]
        yield _move(groups[nodes[own_bounds[0] : own_bounds[-1]]], nodes, own_bounds, first_devices)


def _move(
    batch: ShardedGroups, nodes: np.ndarray, bounds: np.ndarray, first_devices: list[int]
) -> list[Owned]:
    """Device i gets `nodes[bounds[i] : bounds[i + 1]]`."""
    processes, capacity = batch.processes, batch_capacity(batch)
    nodes, bounds = nodes[bounds[0] :], bounds - bounds[0]
    parts = batch.on_shards(lambda shard: _records(shard, capacity))
    if processes.size > 1:
        cuts = [np.split(part, part["node"].searchsorted(bounds[first_devices[1:]])) for part in parts]
        messages = [b"".join(piece.tobytes() for piece in pieces) for pieces in zip(*cuts, strict=True)]
        parts = [np.frombuffer(message, parts[0].dtype) for message in processes.exchange(messages)]
    # As plain bytes, which NumPy moves far faster than fields.
    plain = np.concatenate([part.view(f"V{part.itemsize}") for part in parts])
    node = np.concatenate([part["node"] for part in parts])
    order = node.argsort(kind="stable")
    own_bounds = bounds[first_devices[processes.rank] :]
    firsts = node[order].searchsorted(own_bounds)

    def settle(index: int) -> Owned:
        own, like = slice(*own_bounds[index : index + 2]), batch.shards[index]
        records = plain[order[firsts[index] : firsts[index + 1]]].view(parts[0].dtype)
        return Owned(nodes[own], _as_groups(records, batch.size[own], like, capacity))

    return batch.runtime.map_devices(settle)


def _record_type(shard: Groups) -> np.dtype:
    """An entry on its way: its codes in place of its row."""
    fields = [(name, field.dtype) for name, field in shard.entries._asdict().items() if field is not None]
    return np.dtype([("node", np.int32), ("words", np.uint32, shard.words.shape[1:]), *fields[1:]])


def _records(shard: Groups, step: int) -> np.ndarray:
    index, worker = ranges(shard.start, shard.size), shard.worker
    records = np.empty(len(index), _record_type(shard))
    records["node"] = np.arange(len(shard.size), dtype=np.int32).repeat(shard.size)
    for first in range(0, len(index), step):
        own, part = index[first : first + step], records[first : first + step]
        padded = np.full(min(round_up(len(own), 2**14, 8), step), own[0], np.int32)
        padded[: len(own)] = own
        words, entries = worker.receive(_fetch(shard.words, shard.entries, worker.send(padded)))
        for name, values in {**entries._replace(row=None)._asdict(), "words": words}.items():
            if values is not None:
                part[name] = values[: len(own)]
    return records


@jax.jit
def _fetch(words: jax.Array, entries: Entries, index: jax.Array) -> tuple[jax.Array, Entries]:
    entries = pick(entries, index)
    return take(words, entries.row), entries


def _as_groups(records: np.ndarray, size: np.ndarray, like: Groups, capacity: int) -> Groups:
    words = aligned_empty((capacity, like.words.shape[1]), np.uint32)
    words[: len(records)] = records["words"]
    layout = jax.tree.map(lambda field: np.empty(0, field.dtype), like.entries)
    buffer = EntryBuffer(like.worker, layout, capacity)
    fields = (records[name] if name in (records.dtype.names or ()) else None for name in Entries._fields)
    buffer.write_whole_rows(Entries(*fields), 0)
    placed = jax.device_put(words, like.worker.runtime.device)
    return replace(like, words=placed, entries=buffer.entries, start=size.cumsum() - size, size=size)

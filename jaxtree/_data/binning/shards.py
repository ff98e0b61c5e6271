"""Spread a table's rows over the devices."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from jaxtree._distributed.processes import Processes
from jaxtree._runtime.arrays import Array
from jaxtree._runtime.runtime import Runtime


class Shard(NamedTuple):
    """One device's rows."""

    runtime: Runtime
    words: Any
    rows: slice  # of this process's
    first_row: int  # among all the processes'


def encode_shards(
    n_rows: int, encode: Callable[[slice, Runtime], tuple[Array, bool]], runtime: Runtime
) -> tuple[tuple[Shard, ...], bool]:
    """A shard for each of this process's devices, and whether any process misses a value."""
    processes, runtimes = Processes.of(runtime), runtime.each_device()
    before = int(processes.each(n_rows)[: processes.rank].sum())
    bounds = [n_rows * index // len(runtimes) for index in range(len(runtimes) + 1)]
    stretches = [slice(*pair) for pair in pairwise(bounds)]

    def encode_shard(index: int) -> tuple[Shard, bool]:
        own, rows = runtimes[index], stretches[index]
        words, has_missing = encode(rows, own)
        return Shard(own, words, rows, before + rows.start), has_missing

    shards, has_missing = zip(*runtime.map_devices(encode_shard), strict=True)
    return shards, processes.any(any(has_missing))

"""Spread a table's rows over the devices."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._processes import Processes
from .._runtime import Runtime
from .bins import TableBins
from .encode import encode


class Shard(NamedTuple):
    """One device's rows."""

    runtime: Runtime
    words: Any
    rows: slice  # of this process's
    first_row: int  # among all the processes'


def encode_shards(
    matrix: Any, columns: np.ndarray, bins: TableBins, runtime: Runtime
) -> tuple[tuple[Shard, ...], bool]:
    """A shard for each of this process's devices, and whether any process misses a value."""
    processes, runtimes = Processes.of(runtime), runtime.each_device()
    before = int(processes.each(len(matrix))[: processes.rank].sum())
    bounds = [len(matrix) * index // len(runtimes) for index in range(len(runtimes) + 1)]
    stretches = [slice(*pair) for pair in pairwise(bounds)]

    def encode_shard(index: int) -> tuple[Shard, bool]:
        own, rows = runtimes[index], stretches[index]
        words, has_missing = encode(matrix[rows], columns, bins, own)
        return Shard(own, words, rows, before + rows.start), has_missing

    shards, has_missing = zip(*runtime.map_devices(encode_shard), strict=True)
    return shards, processes.any(any(has_missing))

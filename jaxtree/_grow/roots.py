"""The first level: an entry for each row of each tree's sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .._binning import BinnedTable
from .._processes import Processes
from .._runtime import Runtime
from .buffer import EntryBuffer
from .calls import Worker
from .groups import Groups
from .kernels.entries import Entries
from .kernels.platform import Platform

_BATCH_ENTRIES = 2**21  # trees grow together until they have this many rows between them


@dataclass(frozen=True)
class Sample:
    """One tree to grow."""

    weights: np.ndarray | None = None  # for each row; 0 leaves it out
    seed: int = 0  # for max_features


def are_whole(samples: list[Sample], n_rows: int, processes: Processes) -> bool:
    """Whether the weights can be summed as they are, in int32. `n_rows` counts this process's."""

    def total(weights: np.ndarray | None) -> float:
        if weights is None:
            return float(n_rows)
        return weights.sum() if (weights == np.floor(weights)).all() else 2.0**31

    return bool((processes.sum([total(sample.weights) for sample in samples]) < 2**31).all())


def batches(
    samples: Iterable[Sample], table: BinnedTable, divides: bool, n_classes: int
) -> Iterator[list[Sample]]:
    """Samples that fit in memory together. Fragments and many classes make a row dearer."""
    cost = table.n_rows * (16 if divides else 1) * max(n_classes // 16, 1)
    batch: list[Sample] = []
    for sample in samples:
        batch.append(sample)
        if (len(batch) + 1) * cost > _BATCH_ENTRIES:
            yield batch
            batch = []
    if batch:
        yield batch


def plant(
    table: BinnedTable,
    targets: np.ndarray,
    samples: list[Sample],
    is_whole: bool,
    divides: bool,
    runtime: Runtime,
    is_weighted: bool = False,
    n_rows_like: int = 0,
) -> Groups:
    """The last two arguments give a shard the other shards' layout and sizes."""
    rows = [None if sample.weights is None else np.flatnonzero(sample.weights) for sample in samples]
    weights = [
        None if sample.weights is None else sample.weights[own]
        for sample, own in zip(samples, rows, strict=True)
    ]
    size = np.array([table.n_rows if own is None else len(own) for own in rows])
    start, n_entries = size.cumsum() - size, int(size.sum())
    is_weighted |= any(own is not None and (own != 1).any() for own in weights)
    like = Entries(
        row=np.empty(0, np.int32),
        target=targets[:0],
        weight=np.empty(0, np.int32 if is_whole else np.float64) if is_weighted else None,
        fraction=np.empty(0) if divides else None,
    )
    # Sized by the table, not by the samples, so that folds and a forest's last trees compile nothing.
    expected = max(table.n_rows, n_rows_like) if len(samples) == 1 else max(n_entries, _BATCH_ENTRIES)
    worker = Worker(runtime, Platform.choose(runtime.on_cpu, expected))
    buffer = EntryBuffer(worker, like, expected)
    for first, own_rows, own_weights in zip(start, rows, weights, strict=True):
        own_targets = targets if own_rows is None else targets[own_rows]
        buffer.write_whole_rows(
            Entries(own_rows, own_targets, own_weights if is_weighted else None, None), first
        )
    return Groups(worker, table.words, table.code_type, buffer.entries, start, size)

"""The passes over entries. A back end knows no rule, and is the only part that knows a platform."""

from __future__ import annotations

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.codes import PackedCodes, SparseCodes
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.interface import Backend, Block, Histograms, Items
from jaxtree._runtime.runtime import Runtime

__all__ = [
    "Backend",
    "Block",
    "Histograms",
    "Items",
    "batch_entries",
    "cut_by_load",
    "open_backend",
    "side_by_side",
]


def open_backend(table: BinnedTable, runtime: Runtime, n_trees: int, divides: bool) -> Backend:
    """For at most `n_trees` that grow together. `divides` says that their rows may become fragments."""
    if table.is_sparse:
        return ArraysBackend(SparseCodes.of(table), runtime)
    if not table.shards:
        return on_one_device(
            PackedCodes.of(table.words, table.bin_dtype), runtime, n_trees * table.n_rows, divides
        )
    from jaxtree._grow.backends.sharded import ShardedBackend

    return ShardedBackend(table, runtime, n_trees, divides)


def on_one_device(codes: PackedCodes, runtime: Runtime, n_entries: int, divides: bool) -> ArraysBackend:
    if runtime.backend == "numpy":
        return ArraysBackend(codes, runtime)
    if runtime.backend == "arrays":
        from jaxtree._grow.backends.device import DeviceBackend

        return DeviceBackend(codes, runtime)
    from jaxtree._grow.backends.loops.backend import LoopsBackend

    return LoopsBackend(codes, runtime, n_entries, divides)


def side_by_side(runtime: Runtime) -> int:
    """How many batches of trees may grow at once."""
    return 1 if runtime.is_spread or runtime.backend == "arrays" else runtime.n_threads


def batch_entries(runtime: Runtime) -> int:
    """Trees grow together until they have this many rows between them."""
    return 2**23 if runtime.backend == "arrays" else 2**20

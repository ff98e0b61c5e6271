"""Compile the "arrays" kernels for an H100 at the shapes of 100M × 28, on a machine without a GPU.

    pip install --no-deps --target DIR jax-cuda13-plugin==V jax-cuda13-pjrt==V   # V is jax's version
    PYTHONPATH=DIR python -m benchmarks gpu_compile                              # with ptxas on the PATH

No kernel runs on a card. It prints what XLA makes of each kernel, and fails if one needs more
scratch memory than the budget. Without a card, XLA uses a fallback sort, whose launches and scratch memory
differ from a card's. To add kernels, write a function that yields their `Call`s, and list it in `STAGES`.

It also runs two whole fits on the CPU, and compiles the kernels that they used, to count and time them.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies
from numpy.typing import DTypeLike

import jaxtree
from benchmarks import tables
from benchmarks.gpu_growing import passes_of_levels
from benchmarks.race import seconds
from benchmarks.report import duration, print_header, print_row
from jaxtree._data.binning import kernels
from jaxtree._data.binning.lookup import Lookup
from jaxtree._data.binning.sketch import SAMPLE_ROWS
from jaxtree._data.matrix import Dense, Sparse
from jaxtree._predict import arrays
from jaxtree._predict import compiled as chunks
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import array_pass
from jaxtree._runtime.kernel import Kernel, forget_kernels, recording
from jaxtree._tree.traversal import CategoryLists, SplitArrays

N_ROWS, N_COLUMNS, N_BINS = 100_000_000, 28, 255
CAPACITY = round_up(N_ROWS)  # of the binned table
N_TREES, N_NODES, N_CLASSES = 100, 2**24, 2  # of the forest that predicts
SCRATCH_BUDGET = 2**30  # bytes, for any one kernel, beside its arguments and results
LEVEL_BUDGET = 48  # more bytes for each sample that a level has room for, in a pass over all of them

# What XLA's compiler asks of a card, for an H100 SXM with 80 GB.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  l2_cache_size: 52428800
  device_memory_size: 84978434048
  memory_bandwidth: 3352320000000
}
"""


class Call(NamedTuple):
    """An argument is an array, an `array(...)` that stands for one, a tuple of those, or a static value."""

    work: str
    kernel: Kernel
    arguments: tuple[object, ...]
    budget: int = SCRATCH_BUDGET

    @property
    def name(self) -> str:
        return (self.arguments[0] if self.kernel is array_pass else self.kernel).__name__


def array(dtype: DTypeLike, *shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype)


def binning() -> Iterator[Call]:
    table, index = array("f4", N_ROWS, N_COLUMNS), array("i8")
    yield Call("the sample", kernels.take_rows, (table, array("i8", SAMPLE_ROWS)))
    column = index, index, array(bool, kernels.SEARCH_ROWS), array("f4", N_BINS + 1), kernels.SEARCH_ROWS
    yield Call("values that the sample missed", kernels.unsampled_in_chunk, (table, *column))

    n_rows, n_words = kernels.rows_per_chunk(N_COLUMNS, CAPACITY), N_COLUMNS // 4
    lookup = Lookup.from_bins([np.arange(N_BINS)] * N_COLUMNS, np.dtype("f4"))
    chunk = array("f4", n_rows, N_COLUMNS), array("i8", 2), array("i4", N_COLUMNS), lookup, np.dtype("u1")
    yield Call("room for the codes", kernels.zero_words, (CAPACITY, n_words))
    yield Call(f"{n_rows:,} rows", kernels.slice_rows, (table, index, n_rows))
    yield Call(f"{n_rows:,} rows", kernels.encode_chunk, (array("u4", CAPACITY, n_words), *chunk))


def growing() -> Iterator[Call]:
    for work, arguments, n_samples in passes_of_levels(N_ROWS, N_COLUMNS):
        yield Call(work, array_pass, arguments, SCRATCH_BUDGET + LEVEL_BUDGET * n_samples)


def predicting() -> Iterator[Call]:
    def capacity_for(n_trees: int) -> chunks.Capacity:
        kind = arrays.ArrayChunk
        cells_per_row = kind.cells_per_row(n_trees, N_CLASSES)
        return chunks.fit_capacity(kind.capacities, cells_per_row, N_ROWS, N_ROWS * N_COLUMNS, N_COLUMNS)

    (n_cells, n_rows), n_in_forest = capacity_for(1), capacity_for(N_TREES).samples
    floats, indices = array("f4", N_NODES), array("u4", N_NODES)
    packed = SplitArrays(floats, indices, None, node_bits=array("u4"))
    with_lists = SplitArrays(floats, indices, indices, CategoryLists(indices, floats, indices))
    dense = Dense(array("f4", n_cells), array("u4", 3))
    stored = Sparse(array("f4", n_cells), array("u4", n_cells), array("u4", 2 * n_rows))
    roots, summands, entries = array("u4", N_TREES), array("f8", N_NODES, N_CLASSES), array("u4", 2**16)

    table = array("f4", N_ROWS, N_COLUMNS)
    yield Call(f"{n_rows:,} rows", chunks.slice_rows, (table, array("u4", 1), n_rows, n_cells))
    yield Call(f"{n_rows:,} rows, one tree", arrays.ends_in_trees, (packed, dense, array("u4", 1), n_rows))
    yield Call("fractional samples", arrays.find_ends, (packed, dense, entries, entries))
    forest = f"{n_in_forest:,} rows, {N_TREES} trees"
    yield Call(forest, arrays.ends_in_trees, (packed, dense, roots, n_in_forest))
    for kind, walked in (
        ("", (packed, dense)),
        (", categories", (with_lists, dense)),
        (", sparse", (packed, stored)),
    ):
        yield Call(forest + kind, arrays.sum_values, (*walked, roots, summands, n_in_forest))


STAGES = {"binning": binning, "growing": growing, "predicting": predicting}


class Compiled(NamedTuple):
    launches: int  # in its text, so a loop's body counts once
    loops: int
    scratch: int  # bytes


def compile_for(card: jax.Device, call: Call) -> Compiled:
    def on_card(leaf: object) -> object:
        if not isinstance(leaf, np.ndarray | jax.ShapeDtypeStruct):
            return leaf
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    def place(argument: object) -> object:
        """A static argument is passed as it is."""
        has_arrays = any(on_card(leaf) is not leaf for leaf in jax.tree.leaves(argument))
        return jax.tree.map(on_card, argument) if has_arrays else argument

    sharding = jax.sharding.SingleDeviceSharding(card)
    with jax.enable_x64(True), jax.set_mesh(jax.sharding.Mesh(np.array([card]), "card")):
        compiled = call.kernel.jitted.lower(*map(place, call.arguments)).compile()
    operations = re.findall(r" (fusion|sort|custom-call|while)\(", compiled.as_text())
    n_loops = operations.count("while")
    return Compiled(len(operations) - n_loops, n_loops, compiled.memory_analysis().temp_size_in_bytes)


def first_fits() -> Iterator[tuple[str, list[Call]]]:
    """Yield the name of each fit, and the kernels that it compiles in a new process."""
    for work, table, depth in [
        ("600,000 × 28, depth 10", tables.higgs_like(600_000), 10),
        ("50,000 rows with text and missing values, depth 14", tables.mixed(50_000), 14),
    ]:
        forget_kernels()
        with recording() as events:
            jaxtree.DecisionTreeClassifier(max_depth=depth, backend="arrays").fit(table.X, table.y)
        yield work, [Call(work, event.kernel, event.args) for event in events if event.what != "call"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks gpu_compile",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--only", choices=[*STAGES, "fits"], action="append", help="default: all")
    stages = parser.parse_args().only or [*STAGES, "fits"]
    jax.config.update("jax_platforms", "cpu")  # the plugin only compiles
    try:
        (card,) = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1").devices
    except NotImplementedError:
        parser.error("JAX's CUDA plugin is not on the PYTHONPATH. --help says how to install it.")

    if "fits" in stages:
        stages.remove("fits")
        print_header("First fit", "Kernels", "Time to compile them")
        for work, calls in first_fits():
            print_row(
                work, str(len(calls)), duration(sum(seconds(compile_for, card, call) for call in calls))
            )

    print_header("Stage", "Kernel", "Work", "Launches", "Loops", "Scratch, with a fallback sort", "Budget")
    is_over = False
    for stage in stages:
        for call in STAGES[stage]():
            launches, loops, scratch = compile_for(card, call)
            is_over |= scratch > call.budget
            memory = f"{scratch / 1e6:,.0f} MB" + ", **over**" * (scratch > call.budget)
            cells = (
                stage,
                f"`{call.name}`",
                call.work,
                launches,
                loops,
                memory,
                f"{call.budget / 1e6:,.0f} MB",
            )
            print_row(*map(str, cells))
    sys.exit(is_over)


if __name__ == "__main__":
    main()

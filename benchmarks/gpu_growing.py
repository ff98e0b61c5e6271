"""The grower's calls for `gpu_compile`. The real back end sizes them, with shapes in place of its arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from jaxtree._grow.backends.array_passes import DenseBinReader
from jaxtree._grow.backends.base import BlockSpec, FeatureBlocks
from jaxtree._grow.backends.device import DeviceBackend
from jaxtree._grow.criteria.base import FeatureInfo, Statistics
from jaxtree._grow.criteria.classification import Gini
from jaxtree._grow.criteria.regression import SquaredError
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.grower import sum_nodes
from jaxtree._grow.partition import PartitionPlan, share_missing
from jaxtree._grow.selection import PackedSplits, select_ragged, unpack_splits
from jaxtree._grow.state import N_SPLIT_FIELDS, CategoryLists, NodeStats, Samples, SearchedPairs
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX, JaxNamespace
from jaxtree._runtime.runtime import Runtime

N_NODES, N_BINS = 512, 256  # the last level of a tree of depth 10
N_STATS = len(NodeStats._fields) - len(NodeStats._field_defaults)
SEARCHES = {
    "two classes": SplitSearch(Statistics(Gini(2), True, False), "subset", None),
    "regression, categories, fractional": SplitSearch(
        Statistics(SquaredError(), False, True), "subset", "fractional"
    ),
}


class Rehearsal(JaxNamespace):
    """Notes each function's first call, and works out only its results' shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[object, tuple[object, ...]] = {}

    def run(self, function, settings, *arrays):
        self.calls.setdefault(function, (function, settings, *arrays))
        return jax.eval_shape(partial(function, JAX, settings), *arrays)

    def put(self, array):
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    def read(self, arrays):
        return jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), arrays)


class RehearsedBackend(DeviceBackend):
    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.xp, words = Rehearsal(), jax.ShapeDtypeStruct((round_up(n_rows), n_columns // 4), np.uint32)
        super().__init__(DenseBinReader.from_words(words, np.dtype("u1")), Runtime.from_params())


def passes_of_levels(n_rows: int, n_columns: int) -> Iterator[tuple[str, tuple[object, ...], int]]:
    """The work, the arguments of `array_pass`, and the samples that it passes over if it takes them all."""
    for work, search in SEARCHES.items():
        backend = RehearsedBackend(n_rows, n_columns)
        with jax.enable_x64(True):
            _split_a_level(backend, search, n_rows, n_columns)
        for function, arguments in backend.xp.calls.items():
            is_whole_level = function.__name__ in ("extremes", "totals", "count_missing", "partition_samples")
            yield work, arguments, backend.n_held * is_whole_level


def _split_a_level(backend: DeviceBackend, search: SplitSearch, n_rows: int, n_columns: int) -> None:
    xp, is_fractional, size = backend.xp, search.missing is not None, np.full(N_NODES, n_rows // N_NODES)
    numbers = np.zeros(n_rows)  # never written, so it takes no memory
    targets, fractions = (numbers, numbers) if is_fractional else (np.zeros(n_rows, np.uint8), None)
    partition = backend.load(Samples(np.zeros(n_rows, np.int32), targets, None, fractions), size)
    spec = BlockSpec(n_columns, N_BINS, is_categorical=is_fractional, is_consecutive=True)

    def blocks(count: int) -> FeatureBlocks:
        return FeatureBlocks(spec, N_BINS, np.zeros((count, n_columns), np.int32), np.zeros((N_STATS, count)))

    held = backend.histograms(search, partition, blocks(N_NODES))
    held = backend.subtract(held, 0, held, np.zeros((2, 1), int))
    found = [backend.search_histograms(search, blocks(backend.histograms_at_once(search, spec)), held)]
    small = partition._replace(start=np.zeros(2**10, int), size=np.full(2**10, 256))
    found.append(backend.search_samples(search, small, blocks(2**10)))
    backend.fetch(small, blocks(2**10).features)

    nodes, listed = np.zeros(N_NODES, int), np.zeros(N_NODES * N_BINS, int)
    lists = CategoryLists(listed, listed, listed * 1.0) if is_fractional else None
    selected = PackedSplits(np.zeros((N_SPLIT_FIELDS + 1, N_NODES)), nodes, lists)
    pairs = [SearchedPairs(*np.zeros((2, result.splits.shape[1]), int), result) for result in found]
    columns = FeatureInfo(*np.zeros((3, n_columns), int), np.array(0), np.array(0.0))
    selected, stats = xp.padded((selected, blocks(N_NODES).stats))
    selected = select_ragged(xp, search.criterion, selected, pairs, stats, columns, None)
    splits, shares = xp.run(unpack_splits, None, selected), None
    if is_fractional:
        backend.count_missing(partition, nodes)
        shares = xp.run(share_missing, (False, 2 * N_NODES), splits, *xp.padded((nodes * 1.0, nodes)))
    children = backend.partition_samples(
        partition, PartitionPlan(splits, shares, 2 * N_NODES, n_rows * (1 + is_fractional))
    )
    sum_nodes(backend, search.statistics, children)

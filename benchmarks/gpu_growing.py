"""The grower's calls for `gpu_compile`. The real back end sizes them, with shapes in place of its arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from jaxtree._grow import choice, routes
from jaxtree._grow.backends.codes import PackedCodes
from jaxtree._grow.backends.device import DeviceBackend
from jaxtree._grow.backends.interface import Block, Items
from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.classes import Gini
from jaxtree._grow.criteria.squared_error import SquaredError
from jaxtree._grow.entries import Entries
from jaxtree._grow.scorer import Candidates, Facts, Search
from jaxtree._grow.summary import measure
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.jax_namespace import JAX, JaxNamespace
from jaxtree._runtime.runtime import Runtime

N_NODES, N_CODES = 512, 256  # the last level of a tree of depth 10
N_FACTS = len(Facts._fields) - len(Facts._field_defaults)
SEARCHES = {
    "two classes": Search(Channels(Gini(2), True, False), "subset", None),
    "regression, categories, fragments": Search(
        Channels(SquaredError(), False, True), "subset", "fractional"
    ),
}


class Rehearsal(JaxNamespace):
    """Notes each function's first call, and works out only its results' shapes."""

    def __init__(self) -> None:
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
        super().__init__(PackedCodes.of(words, np.dtype("u1")), Runtime.of())


def passes_of_levels(n_rows: int, n_columns: int) -> Iterator[tuple[str, tuple[object, ...], int]]:
    """The work, the arguments of `array_pass`, and the entries that it passes over if it takes them all."""
    for work, search in SEARCHES.items():
        backend = RehearsedBackend(n_rows, n_columns)
        with jax.enable_x64(True):
            _split_a_level(backend, search, n_rows, n_columns)
        for function, arguments in backend.xp.calls.items():
            is_whole_level = function.__name__ in ("extremes", "totals", "count_missing", "regroup")
            yield work, arguments, backend.n_held * is_whole_level


def _split_a_level(backend: DeviceBackend, search: Search, n_rows: int, n_columns: int) -> None:
    xp, divides, size = backend.xp, search.missing is not None, np.full(N_NODES, n_rows // N_NODES)
    numbers = np.zeros(n_rows)  # never written, so it takes no memory
    targets, fractions = (numbers, numbers) if divides else (np.zeros(n_rows, np.uint8), None)
    groups = backend.hold(Entries(np.zeros(n_rows, np.int32), targets, None, fractions), size)
    block = Block(n_columns, N_CODES, is_categorical=divides, is_consecutive=True)

    def items(count: int) -> Items:
        return Items(block, N_CODES, np.zeros((count, n_columns), np.int32), np.zeros((N_FACTS, count)))

    held = backend.histograms(search, groups, items(N_NODES))
    held = backend.subtract(held, 0, held, np.zeros((2, 1), int))
    found = [backend.search_histograms(search, items(backend.histograms_at_once(search, block)), held)]
    small = groups._replace(start=np.zeros(2**10, int), size=np.full(2**10, 256))
    found.append(backend.search_entries(search, small, items(2**10)))
    backend.fetch(small, items(2**10).slots)

    nodes, listed = np.zeros(N_NODES, int), np.zeros(N_NODES * N_CODES, int)
    lists = choice.Lists(listed, listed, listed * 1.0) if divides else None
    chosen = choice.Chosen(np.zeros((len(Candidates._fields) + 1, N_NODES)), nodes, lists)
    lanes = [choice.Lanes(*np.zeros((2, own.candidates.shape[1]), int), own) for own in found]
    columns = choice.Columns(*np.zeros((3, n_columns), int), np.array(0), np.array(0.0))
    chosen, facts = xp.padded((chosen, items(N_NODES).facts))
    chosen = choice.choose(xp, search.criterion, chosen, lanes, facts, columns, None)
    tests, division = xp.run(routes.tests_of, None, chosen), None
    if divides:
        backend.count_missing(groups, nodes)
        division = xp.run(routes.divide, (False, 2 * N_NODES), tests, *xp.padded((nodes * 1.0, nodes)))
    children = backend.regroup(groups, routes.Routes(tests, division, 2 * N_NODES, n_rows * (1 + divides)))
    measure(backend, search.channels, children)

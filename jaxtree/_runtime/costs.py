"""What NumPy and the compiled back ends cost, roughly, in seconds. These figures decide no result."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from time import perf_counter
from typing import Literal, NamedTuple

Work = Literal["fit", "predict"]


class Kernels(NamedTuple):
    """A compiled back end's costs, for one kind of work."""

    compiling: float
    loading: float  # from the cache folder
    overhead: float  # of each fit or prediction, however small
    speed: float  # as a multiple of NumPy's


KERNELS: dict[Work, Kernels] = {
    "fit": Kernels(compiling=2.5, loading=0.3, overhead=0.06, speed=5),
    "predict": Kernels(compiling=0.5, loading=0.05, overhead=3e-4, speed=10),
}
IMPORTING_JAX = 0.6

# Growing on NumPy
CELL_IN_HISTOGRAM = 16e-9  # one value, binned, or searched in one level of one tree
CELL_IN_SMALL_NODE = 20e-9  # and a quarter more for each of its classes
LEAST_LARGE_NODE = 2**9
LEVEL = 0.5e-3
IMBALANCE = 1.3  # a row's depth, over its depth in a balanced tree


class FitSize(NamedTuple):
    n_rows: int
    n_features: int
    max_features: int  # drawn at each node
    n_classes: int
    n_trees: int
    n_leaves: float
    max_depth: int | None
    missing_fraction: float  # of the samples, which become fractional at each split
    max_samples: int  # in a level of one tree

    def numpy_seconds(self) -> float:
        seconds = CELL_IN_HISTOGRAM * self.n_rows * self.n_features
        for depth in range(min(round(IMBALANCE * math.log2(self.n_leaves)), self.max_depth or sys.maxsize)):
            n_samples = min(self.n_rows * (1 + self.missing_fraction) ** depth, self.max_samples)
            node_size = n_samples / 2 ** (depth / IMBALANCE)
            cell = CELL_IN_SMALL_NODE * (1 + min(self.n_classes, node_size) / 4)
            cell = CELL_IN_HISTOGRAM if node_size >= LEAST_LARGE_NODE else cell
            seconds += LEVEL + cell * n_samples * self.max_features * self.n_trees
        return seconds


def compiling_pays(work: Work, numpy_seconds: float, shape: Hashable) -> bool:
    """Whether kernels would by now have saved more time, on work of this shape, than they take to start.

    So no run of work, long or short, waits for them longer than it has lost for want of them.
    """
    kernels, account = KERNELS[work], _account(work, shape)
    saving = numpy_seconds * (1 - 1 / kernels.speed) - kernels.overhead
    if saving <= 0:
        return False
    if not account.has_kernels:
        account.savings += saving
        spare = account.savings - (0 if "jax" in sys.modules else IMPORTING_JAX)
        account.has_kernels = spare >= kernels.loading and _are_affordable(work, shape, spare)
    return account.has_kernels


def start_timing(work: Work, numpy_seconds: float, shape: Hashable) -> Callable[[], None]:
    """Return a function for the end of work on NumPy, which counts its real time in place of the estimate."""
    expected_end = perf_counter() + numpy_seconds

    def stop_timing() -> None:
        _account(work, shape).savings += (perf_counter() - expected_end) * (1 - 1 / KERNELS[work].speed)

    return stop_timing


def _are_affordable(work: Work, shape: Hashable, seconds: float) -> bool:
    """An empty file tells later processes that the kernels for this shape are in the cache folder."""
    from jaxtree._runtime import cache_folder

    note = repr((work, shape)).encode()
    if cache_folder.read(note) is not None:
        return True
    if seconds < KERNELS[work].compiling:
        return False
    cache_folder.write(note, b"")
    return True


@dataclass
class _Account:
    savings: float = 0.0
    has_kernels: bool = False


@lru_cache(maxsize=1024)
def _account(work: Work, shape: Hashable) -> _Account:
    return _Account()

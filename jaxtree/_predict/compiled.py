"""What the two compiled back ends share: the trees on the devices, and chunks of fixed shape."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import ClassVar, TypeVar

import jax
import numpy as np

from jaxtree._data import Matrix
from jaxtree._predict import fragments
from jaxtree._predict.chunks import Capacity, Link, Piece, cut, fit_capacity, padded
from jaxtree._predict.nodes import Nodes
from jaxtree._predict.walker import Chunk, Result
from jaxtree._runtime.arrays import Array, round_up
from jaxtree._runtime.runtime import Runtime, is_local
from jaxtree._tree.walk import SplitArrays

Placed = TypeVar("Placed")

LEAST_WALKS_TO_SHARE = 4096  # rows × trees; fewer are not worth waking another worker for
_MOST_FRAGMENTS = fragments.BATCH  # a larger call would only carry padding


class CompiledWalker:
    def __init__(self, nodes: Nodes, runtime: Runtime, chunk_type: type[CompiledChunk]) -> None:
        local = tuple(filter(is_local, runtime.devices))
        self.nodes, self._chunk_type = nodes, chunk_type
        self._links = [Link(device, chunk_type.on_host) for device in local]
        self._runtime = replace(runtime, place=local, n_threads=max(runtime.n_threads, len(local)))
        self._placed: dict[tuple[jax.Device, str], object] = {}
        self._lock = Lock()

    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        kind, n_trees = self._chunk_type, len(self.nodes.trees)
        capacity_for = partial(fit_capacity, kind.capacities, kind.cells_per_row(n_trees, sums_per_row))
        rows_each = max(-(-matrix.shape[0] // self._runtime.n_threads), LEAST_WALKS_TO_SHARE // n_trees, 128)
        with self._runtime.scope():
            pieces = cut(matrix, self._links, capacity_for, rows_each)
            return self._runtime.map(lambda piece: work(kind(self, piece)), pieces)

    def tests(self, link: Link, dtype: np.dtype) -> SplitArrays:
        return self.keep(
            link, dtype.char, lambda: for_kernels(SplitArrays.of(self.nodes.trees, dtype), room_for)
        )

    def summands(self, link: Link) -> Array:
        values = self.nodes.summands
        return self.keep(link, "summands", lambda: padded(values, room_for(values.size) // values.shape[1]))

    def keep(self, link: Link, name: str, build: Callable[[], Placed]) -> Placed:
        """What `build` gives, placed on the device once."""
        with self._lock:
            if (key := (link.device, name)) not in self._placed:
                self._placed[key] = jax.device_put(build(), link.device)
            return self._placed[key]  # type: ignore[return-value]


class CompiledChunk(ABC):
    capacities: ClassVar[tuple[Capacity, ...]]  # ascending
    on_host: ClassVar[bool]

    def __init__(self, walker: CompiledWalker, piece: Piece) -> None:
        self.walker, self.nodes = walker, walker.nodes
        self.rows, self.link, self.capacity, self.cells = piece.rows, piece.link, piece.capacity, piece.load()
        self.n_rows = self.rows.stop - self.rows.start
        self.tests = walker.tests(self.link, self.cells.values.dtype)

    @staticmethod
    @abstractmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        """The memory that the kernels need for each row, in cells."""

    @abstractmethod
    def ends(self) -> Iterable[np.ndarray]: ...

    @abstractmethod
    def sums(self) -> np.ndarray: ...

    @abstractmethod
    def walk_entries(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        """One call's part of `walk`. The entries past `count` are padding."""

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        size, ends = min(self.capacity.entries, _MOST_FRAGMENTS), np.empty(len(rows), np.int32)
        for first in range(0, len(rows), size):
            part, count = slice(first, first + size), min(size, len(rows) - first)
            ends[part] = self.walk_entries(*self.link.entries(rows[part], starts[part], size), count)[:count]
        return ends


def for_kernels(tests: SplitArrays, length_for: Callable[[int], int]) -> SplitArrays:
    """Packed, with uint32 indices, and each array as long as a power of two."""

    def convert(array: np.ndarray) -> np.ndarray:
        array = array if array.dtype.kind == "f" else array.astype(np.uint32)
        return padded(array, length_for(len(array))) if array.ndim else array

    return jax.tree.map(convert, tests.packed())


def room_for(size: int) -> int:
    """A power of two, in wide steps while the memory is small, since each step is a compile."""
    return round_up(size, 2**14, 16) if size <= 2**22 else round_up(size)

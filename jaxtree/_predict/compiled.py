"""What the two compiled back ends share: the trees on the devices, and the table in chunks of fixed shape."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxtree._data import Dense, FlatMatrix, Matrix, Sparse
from jaxtree._predict.router import BATCH_SIZE
from jaxtree._predict.walker import Chunk, Nodes, Result
from jaxtree._runtime.arrays import ALIGNMENT, Array, aligned_empty, round_up
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.runtime import Runtime, is_local
from jaxtree._runtime.xla import stretch
from jaxtree._tree import SplitArrays

Placed = TypeVar("Placed")

MIN_WALKS_PER_THREAD = 4096  # rows × trees; fewer are not worth waking another worker for


class Capacity(NamedTuple):
    """The shapes that a kernel is compiled for. Both are powers of two."""

    cells: int  # values of the table in one chunk
    samples: int  # rows, or fractional samples, in one call


class Link(NamedTuple):
    """A device, with the means to send arrays to it and to call kernels on it."""

    device: jax.Device
    on_host: bool  # kernels read NumPy's memory in place

    def send(self, array: np.ndarray) -> Array:
        return array if self.on_host else jax.device_put(array, self.device)

    def numbers(self, *values: int) -> Array:
        """Send a few integers as one uint32 array."""
        return self.send(np.array(values, np.uint32))

    def samples(self, rows: np.ndarray, starts: np.ndarray | int, n_samples: int) -> tuple[Array, Array]:
        """Send rows and their start nodes. The padding repeats the first, so it never walks further."""
        both = aligned_empty((2, n_samples), np.uint32)
        both[0, : len(rows)], both[1, : len(rows)] = rows, starts
        both[:, len(rows) :] = both[:, :1]
        return self.send(both[0]), self.send(both[1])

    def call(self, compiled: Callable[..., jax.Array], *arguments: object) -> np.ndarray:
        return np.asarray(compiled(*arguments))


class Piece(NamedTuple):
    """Rows of a table that are assigned to a device, but not yet loaded."""

    rows: slice
    link: Link
    capacity: Capacity
    load: Callable[[], FlatMatrix]


Sizer = Callable[[int, int, int], Capacity]  # from the rows, the cells, and the most cells in one row


class CompiledWalker:
    """A `Walker` whose chunks call kernels. It keeps the trees on each device."""

    def __init__(self, nodes: Nodes, runtime: Runtime, chunk_type: type[CompiledChunk]) -> None:
        local = tuple(filter(is_local, runtime.devices))
        self.nodes, self._chunk_type = nodes, chunk_type
        self._links = [Link(device, chunk_type.on_host) for device in local]
        self._runtime = replace(runtime, place=local, n_threads=max(runtime.n_threads, len(local)))
        self._placed: dict[tuple[jax.Device, str], object] = {}
        self._lock = Lock()

    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        chunk_type, n_trees = self._chunk_type, len(self.nodes.trees)
        capacity_for = partial(
            fit_capacity, chunk_type.capacities, chunk_type.cells_per_row(n_trees, sums_per_row)
        )
        rows_per_thread = max(
            -(-matrix.shape[0] // self._runtime.n_threads), MIN_WALKS_PER_THREAD // n_trees, 128
        )
        with self._runtime.scope():
            pieces = split_table(matrix, self._links, capacity_for, rows_per_thread)
            return self._runtime.map(lambda piece: work(chunk_type(self, piece)), pieces)

    def splits(self, link: Link, dtype: np.dtype) -> SplitArrays:
        return self.on_device(
            link, dtype.char, lambda: for_kernels(SplitArrays.from_trees(self.nodes.trees, dtype), room_for)
        )

    def summands(self, link: Link) -> Array:
        values = self.nodes.summands
        return self.on_device(
            link, "summands", lambda: padded(values, room_for(values.size) // values.shape[1])
        )

    def on_device(self, link: Link, name: str, build: Callable[[], Placed]) -> Placed:
        """Return the result of `build`, which is placed on the device once and cached by name."""
        with self._lock:
            if (key := (link.device, name)) not in self._placed:
                self._placed[key] = jax.device_put(build(), link.device)
            return self._placed[key]  # type: ignore[return-value]


class CompiledChunk(ABC):
    """A `Chunk` on a device. Each compiled back end supplies its kernels in a subclass."""

    capacities: ClassVar[tuple[Capacity, ...]]  # ascending
    on_host: ClassVar[bool]

    def __init__(self, walker: CompiledWalker, piece: Piece) -> None:
        self.walker, self.nodes = walker, walker.nodes
        self.rows, self.link, self.capacity, self.cells = piece.rows, piece.link, piece.capacity, piece.load()
        self.n_rows = self.rows.stop - self.rows.start
        self.splits = walker.splits(self.link, self.cells.values.dtype)

    @staticmethod
    @abstractmethod
    def cells_per_row(n_trees: int, sums_per_row: int) -> int:
        """Return the memory that the kernels need for each row, in cells."""

    @abstractmethod
    def ends(self) -> Iterable[np.ndarray]: ...

    @abstractmethod
    def sums(self) -> np.ndarray: ...

    @abstractmethod
    def walk_padded(self, rows: Array, starts: Array, count: int) -> np.ndarray:
        """Return the ends of one kernel call's samples. Those past `count` are padding."""

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        size, ends = min(self.capacity.samples, BATCH_SIZE), np.empty(len(rows), np.int32)
        for first in range(0, len(rows), size):
            part, count = slice(first, first + size), min(size, len(rows) - first)
            ends[part] = self.walk_padded(*self.link.samples(rows[part], starts[part], size), count)[:count]
        return ends


def for_kernels(splits: SplitArrays, length_for: Callable[[int], int]) -> SplitArrays:
    """Return the splits packed, with uint32 indices, and with each array padded to a power of two."""

    def convert(array: np.ndarray) -> np.ndarray:
        array = array if array.dtype.kind == "f" else array.astype(np.uint32)
        return padded(array, length_for(len(array))) if array.ndim else array

    return jax.tree.map(convert, splits.packed())


def room_for(size: int) -> int:
    """Return a power of two that holds `size`. Small sizes rise in wide steps, as each costs a compile."""
    return round_up(size, 2**14, 16) if size <= 2**22 else round_up(size)


def padded(array: Array, length: int) -> np.ndarray:
    """Return an aligned copy of the given length. The padding is left uninitialised."""
    result = aligned_empty((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


def fit_capacity(
    capacities: Sequence[Capacity], cells_per_row: int, n_rows: int, n_cells: int, max_row_cells: int
) -> Capacity:
    """Return the smallest capacity that holds the table, or else the largest.

    Its number of samples is reduced until their working memory is no larger than its cells.
    """
    n_cells = max(n_cells, n_rows * cells_per_row)
    holding = (size for size in capacities if n_rows <= size.samples and n_cells <= size.cells)
    cells, samples = next(holding, capacities[-1])
    samples = max(min(samples, cells // round_up(cells_per_row)), 16)
    return Capacity(round_up(max_row_cells + ALIGNMENT, cells), samples)


def split_table(matrix: Matrix, links: Sequence[Link], capacity_for: Sizer, max_rows: int) -> list[Piece]:
    """Return pieces that cover the rows. Those of a table on the host go to the devices in turn."""
    if isinstance(matrix, jax.Array):
        device = min(matrix.devices(), key=lambda device: device.id)
        if device.platform == links[0].device.platform and not links[0].on_host:
            return _split_on_devices(matrix, device, capacity_for)
        matrix = jax.device_get(matrix)  # a view, unless the model was told to use another platform

    n_rows, n_columns = matrix.shape
    load: Callable[..., FlatMatrix]
    if isinstance(matrix, np.ndarray):
        capacity, load = capacity_for(n_rows, matrix.size, n_columns), _load_dense
        bounds = _dense_bounds(matrix, min(max_rows, capacity.samples), capacity.cells, links[0])
    else:
        max_row_cells = int(np.diff(matrix.indptr).max(initial=0))
        capacity, load = capacity_for(n_rows, int(matrix.indptr[-1]), max_row_cells), _load_sparse
        bounds = _sparse_bounds(matrix.indptr, min(max_rows, capacity.samples), capacity.cells)
    pieces = []
    for index, (start, stop) in enumerate(pairwise(bounds)):
        rows, link = slice(start, stop), links[index % len(links)]
        pieces.append(Piece(rows, link, capacity, partial(load, matrix, rows, link, capacity)))
    return pieces


def _aligned_range(matrix: np.ndarray, n_cells: int, link: Link) -> range:
    """Return the offsets at which a kernel can read `n_cells` of the table's memory in place."""
    if matrix.size < n_cells or not (matrix.flags.c_contiguous and matrix.flags.aligned):
        return range(0)
    alignment = ALIGNMENT if link.on_host else matrix.itemsize
    first = -matrix.ctypes.data % alignment // matrix.itemsize
    return range(first, matrix.size - n_cells + 1, alignment // matrix.itemsize)


def _dense_bounds(matrix: np.ndarray, max_rows: int, n_cells: int, link: Link) -> list[int]:
    """Return the rows at which the pieces of a dense table start, and the number of rows."""
    n_rows, n_columns = matrix.shape
    max_rows = min(max_rows, (n_cells - ALIGNMENT) // n_columns)
    if not (starts := _aligned_range(matrix, n_cells, link)):
        return [*range(0, n_rows, max_rows), n_rows]
    # The few rows outside the aligned memory are pieces of their own, so that only they are copied.
    head, tail = -(-starts[0] // n_columns), (starts[-1] + n_cells) // n_columns
    return sorted({0, *range(head, tail, max_rows), tail, n_rows})


def _load_dense(matrix: np.ndarray, rows: slice, link: Link, capacity: Capacity) -> Dense:
    """Load a piece, as a view of the table where its layout allows that and otherwise as a copy."""
    n_columns = matrix.shape[1]
    first, last = rows.start * n_columns, rows.stop * n_columns
    if (starts := _aligned_range(matrix, capacity.cells, link)) and first >= starts[0]:
        start = min(first - (first - starts[0]) % starts.step, starts[-1])
        if last <= start + capacity.cells:
            cells = matrix.reshape(-1)[start : start + capacity.cells]
            return Dense(link.send(cells), link.numbers(first - start, n_columns, 1))

    block, cells = matrix[rows], aligned_empty((capacity.cells,), matrix.dtype)
    if abs(block.strides[0]) < abs(block.strides[1]):  # keep the order: transposing costs more than the walk
        block, strides = block.T, (1, len(block))
    else:
        strides = (n_columns, 1)
    cells[: block.size].reshape(block.shape)[...] = block
    return Dense(link.send(cells), link.numbers(0, *strides))


def _sparse_bounds(row_starts: np.ndarray, max_rows: int, n_cells: int) -> list[int]:
    """Return the rows at which the pieces of a sparse table start, and the number of rows."""
    bounds = [0]
    while (start := bounds[-1]) < len(row_starts) - 1:
        ahead = row_starts[start : start + max_rows + 1] - row_starts[start]
        bounds.append(start + int(np.searchsorted(ahead, n_cells, side="right")) - 1)
    return bounds


def _load_sparse(matrix: sparse.csr_array, rows: slice, link: Link, capacity: Capacity) -> Sparse:
    row_starts = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(row_starts[0], row_starts[-1])
    bounds = np.full(2 * capacity.samples, stored.stop - stored.start, np.uint32)  # spare rows are empty
    bounds[: len(row_starts)] = row_starts - stored.start
    columns = padded(matrix.indices[stored].astype(np.uint32), capacity.cells)
    return Sparse(*map(link.send, (padded(matrix.data[stored], capacity.cells), columns, bounds)))


def _split_on_devices(matrix: jax.Array, first_device: jax.Device, capacity_for: Sizer) -> list[Piece]:
    """Return the pieces of a JAX array, so that each device walks the rows that it holds."""
    n_columns = matrix.shape[1]
    if not len(matrix):
        return []
    if matrix.sharding.shard_shape(matrix.shape)[1] < n_columns:
        matrix = jax.device_put(matrix, first_device)
    pieces = []
    for shard in matrix.addressable_shards:
        if shard.replica_id:
            continue
        link, first_row, n_rows = Link(shard.device, False), shard.index[0].start or 0, len(shard.data)
        capacity = capacity_for(n_rows, shard.data.size, n_columns)
        size = min(capacity.samples, capacity.cells // n_columns, n_rows)
        for start in range(0, n_rows, size):
            rows = slice(first_row + start, first_row + min(start + size, n_rows))
            load = partial(_load_on_device, shard.data, start, size, link, capacity)
            pieces.append(Piece(rows, link, capacity, load))
    return pieces


def _load_on_device(matrix: jax.Array, start: int, size: int, link: Link, capacity: Capacity) -> Dense:
    n_rows, n_columns = matrix.shape
    first = min(start, n_rows - size)  # the last piece overlaps the one before, to keep its shape
    cells = slice_rows(matrix, link.numbers(first), n_rows=size, n_cells=capacity.cells)
    return Dense(cells, link.numbers((start - first) * n_columns, n_columns, 1))


@kernel("n_rows", "n_cells")
def slice_rows(matrix: jax.Array, first: jax.Array, n_rows: int, n_cells: int) -> jax.Array:
    """Return rows of a table on a device as flat cells, so that no walk is compiled for its shape."""
    cells = stretch(matrix, first[0], n_rows).ravel()
    return jnp.pad(cells, (0, n_cells - len(cells)))

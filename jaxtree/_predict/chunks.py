"""Cut a table into pieces of fixed shape, and hand them to the devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxtree._data import Cells, Dense, Matrix, Sparse
from jaxtree._runtime.arrays import ALIGNMENT, Array, aligned_empty, round_up
from jaxtree._runtime.kernel import kernel
from jaxtree._runtime.xla import stretch


class Capacity(NamedTuple):
    """The shapes that a kernel is compiled for. Both are powers of two."""

    cells: int  # values of the table in one chunk
    entries: int  # rows, or fragments of rows, in one call


class Link(NamedTuple):
    """The way to a device and back."""

    device: jax.Device
    on_host: bool  # kernels read NumPy's memory in place

    def send(self, array: np.ndarray) -> Array:
        return array if self.on_host else jax.device_put(array, self.device)

    def numbers(self, *numbers: int) -> Array:
        return self.send(np.array(numbers, np.uint32))

    def entries(self, rows: np.ndarray, starts: np.ndarray | int, n_entries: int) -> tuple[Array, Array]:
        """Rows and the nodes where they start, filled up with the first, so that no padding walks further."""
        both = aligned_empty((2, n_entries), np.uint32)
        both[0, : len(rows)], both[1, : len(rows)] = rows, starts
        both[:, len(rows) :] = both[:, :1]
        return self.send(both[0]), self.send(both[1])

    def call(self, compiled: Callable[..., jax.Array], *arguments: object) -> np.ndarray:
        return np.asarray(compiled(*arguments))


class Piece(NamedTuple):
    rows: slice
    link: Link
    capacity: Capacity
    load: Callable[[], Cells]


Sizer = Callable[[int, int, int], Capacity]  # from the rows, the cells, and the most cells in one row


def cut(matrix: Matrix, links: Sequence[Link], capacity_for: Sizer, most_rows: int) -> list[Piece]:
    """Pieces that cover the rows. Those of a table on the host are dealt out to the devices in turn."""
    if isinstance(matrix, jax.Array):
        device = min(matrix.devices(), key=lambda device: device.id)
        if device.platform == links[0].device.platform and not links[0].on_host:
            return _cut_on_devices(matrix, device, capacity_for)
        matrix = jax.device_get(matrix)  # a view, unless the model was told to use another platform

    n_rows, n_columns = matrix.shape
    load: Callable[..., Cells]
    if isinstance(matrix, np.ndarray):
        capacity, load = capacity_for(n_rows, matrix.size, n_columns), _load_dense
        bounds = _dense_bounds(matrix, min(most_rows, capacity.entries), capacity.cells, links[0])
    else:
        widest = int(np.diff(matrix.indptr).max(initial=0))
        capacity, load = capacity_for(n_rows, int(matrix.indptr[-1]), widest), _load_sparse
        bounds = _sparse_bounds(matrix.indptr, min(most_rows, capacity.entries), capacity.cells)
    pieces = []
    for index, (start, stop) in enumerate(pairwise(bounds)):
        rows, link = slice(start, stop), links[index % len(links)]
        pieces.append(Piece(rows, link, capacity, partial(load, matrix, rows, link, capacity)))
    return pieces


def fit_capacity(
    capacities: Sequence[Capacity], cells_per_entry: int, n_rows: int, n_cells: int, widest: int
) -> Capacity:
    """The first that holds the table, else the last. What the rows need must fit in the room of its cells."""
    n_cells = max(n_cells, n_rows * cells_per_entry)
    holding = (one for one in capacities if n_rows <= one.entries and n_cells <= one.cells)
    cells, entries = next(holding, capacities[-1])
    entries = max(min(entries, cells // round_up(cells_per_entry)), 16)
    return Capacity(round_up(widest + ALIGNMENT, cells), entries)


def _aligned_range(matrix: np.ndarray, n_cells: int, link: Link) -> range:
    """The cells at which a kernel can begin to read `n_cells` of the table's own memory."""
    if matrix.size < n_cells or not (matrix.flags.c_contiguous and matrix.flags.aligned):
        return range(0)
    alignment = ALIGNMENT if link.on_host else matrix.itemsize
    first = -matrix.ctypes.data % alignment // matrix.itemsize
    return range(first, matrix.size - n_cells + 1, alignment // matrix.itemsize)


def _dense_bounds(matrix: np.ndarray, most_rows: int, n_cells: int, link: Link) -> list[int]:
    n_rows, n_columns = matrix.shape
    most_rows = min(most_rows, (n_cells - ALIGNMENT) // n_columns)
    if not (starts := _aligned_range(matrix, n_cells, link)):
        return [*range(0, n_rows, most_rows), n_rows]
    # The few rows outside the aligned memory are pieces of their own, so that only they are copied.
    head, tail = -(-starts[0] // n_columns), (starts[-1] + n_cells) // n_columns
    return sorted({0, *range(head, tail, most_rows), tail, n_rows})


def _load_dense(matrix: np.ndarray, rows: slice, link: Link, capacity: Capacity) -> Dense:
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


def _sparse_bounds(row_starts: np.ndarray, most_rows: int, n_cells: int) -> list[int]:
    bounds = [0]
    while (start := bounds[-1]) < len(row_starts) - 1:
        ahead = row_starts[start : start + most_rows + 1] - row_starts[start]
        bounds.append(start + int(np.searchsorted(ahead, n_cells, side="right")) - 1)
    return bounds


def _load_sparse(matrix: sparse.csr_array, rows: slice, link: Link, capacity: Capacity) -> Sparse:
    row_starts = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(row_starts[0], row_starts[-1])
    bounds = np.full(2 * capacity.entries, stored.stop - stored.start, np.uint32)  # spare rows are empty
    bounds[: len(row_starts)] = row_starts - stored.start
    columns = padded(matrix.indices[stored].astype(np.uint32), capacity.cells)
    return Sparse(*map(link.send, (padded(matrix.data[stored], capacity.cells), columns, bounds)))


def _cut_on_devices(matrix: jax.Array, first_device: jax.Device, capacity_for: Sizer) -> list[Piece]:
    """Each device walks the rows that it holds."""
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
        size = min(capacity.entries, capacity.cells // n_columns, n_rows)
        for start in range(0, n_rows, size):
            rows = slice(first_row + start, first_row + min(start + size, n_rows))
            load = partial(_load_on_device, shard.data, start, size, link, capacity)
            pieces.append(Piece(rows, link, capacity, load))
    return pieces


def _load_on_device(matrix: jax.Array, start: int, size: int, link: Link, capacity: Capacity) -> Dense:
    n_rows, n_columns = matrix.shape
    first = min(start, n_rows - size)  # the last piece overlaps the one before, to keep its shape
    cells = cut_rows(matrix, link.numbers(first), n_rows=size, n_cells=capacity.cells)
    return Dense(cells, link.numbers((start - first) * n_columns, n_columns, 1))


@kernel("n_rows", "n_cells")
def cut_rows(matrix: jax.Array, first: jax.Array, n_rows: int, n_cells: int) -> jax.Array:
    """Rows of a table on a device, as flat cells, so that the walks need no compile for the table's shape."""
    cells = stretch(matrix, first[0], n_rows).ravel()
    return jnp.pad(cells, (0, n_cells - len(cells)))


def padded(array: Array, length: int) -> np.ndarray:
    """An aligned copy of that length. What follows the array's own values is never written."""
    result = aligned_empty((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result

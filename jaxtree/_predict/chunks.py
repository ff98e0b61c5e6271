"""Cut a table into chunks of fixed shape, and hand them to the devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from jaxtree._predict.kernels import Dense, Sparse, cut_rows
from jaxtree._predict.sizes import Capacity, Sizes, sizes_for
from jaxtree._predict.tables import padded
from jaxtree._runtime import ALIGNMENT, aligned_empty, round_up


class Link(NamedTuple):
    """The way to a device and back."""

    device: Any
    sizes: Sizes

    @classmethod
    def to(cls, device: Any) -> Link:
        return cls(device, sizes_for(device.platform))

    def send(self, array: np.ndarray) -> Any:
        return array if self.sizes.on_host else jax.device_put(array, self.device)

    def numbers(self, *numbers: int) -> Any:
        return self.send(np.array(numbers, np.uint32))

    def entries(self, rows: np.ndarray, starts: np.ndarray | int, n_entries: int) -> tuple[Any, Any]:
        """Rows and the nodes where they start, filled up with row 0 at node 0."""
        both = aligned_empty((2, n_entries), np.uint32)
        both[0, : len(rows)], both[1, : len(rows)], both[:, len(rows) :] = rows, starts, 0
        return self.send(both[0]), self.send(both[1])

    def call(self, kernel: Callable[..., jax.Array], *arguments: Any, **shapes: int) -> np.ndarray:
        if not self.sizes.on_host:
            return jax.device_get(kernel(*arguments, **shapes, on_host=False))
        # Nothing moves on a CPU, and device_put and device_get would cost more than walking a few rows does.
        with jax.transfer_guard_host_to_device("allow"), jax.transfer_guard_device_to_host("allow"):
            return np.asarray(kernel(*arguments, **shapes, on_host=True))


class Chunk(NamedTuple):
    rows: slice
    link: Link
    capacity: Capacity
    load: Callable[[], Dense | Sparse]  # called by the worker, so that only a few chunks exist at a time

    @property
    def n_rows(self) -> int:
        return self.rows.stop - self.rows.start


@lru_cache(maxsize=32)
def all_rows(link: Link, n_entries: int) -> tuple[Any, Any]:
    """The entries that send each row of a chunk from node 0."""
    return link.entries(np.arange(n_entries), 0, n_entries)


def cut(matrix: Any, links: Sequence[Link], most_rows: int, sums_per_row: int = 0) -> list[Chunk]:
    """Chunks that cover the rows. Those of a table on the host are dealt out to the devices in turn."""
    if isinstance(matrix, jax.Array):
        if not matrix.is_fully_addressable:
            raise ValueError("X is spread over several processes. Give each process its own rows to predict.")
        link = Link.to(min(matrix.devices(), key=lambda device: device.id))
        if link.device.platform == links[0].device.platform and not link.sizes.on_host:
            return _cut_on_devices(matrix, link, sums_per_row)
        matrix = jax.device_get(matrix)  # a view, unless the model was told to use another platform

    n_rows, n_columns = matrix.shape
    if is_sparse := sparse.issparse(matrix):
        n_cells, widest = int(matrix.indptr[-1]), int(np.diff(matrix.indptr).max(initial=0))
    else:
        n_cells, widest = matrix.size, n_columns
    capacity = _capacity(links[0].sizes, n_rows, n_cells, widest, sums_per_row)
    most_rows = min(most_rows, capacity.entries)
    load: Callable[[Any, slice, Link, Capacity], Dense | Sparse]
    if is_sparse:
        bounds, load = _sparse_bounds(matrix.indptr, most_rows, capacity.cells), _load_sparse
    else:
        bounds, load = _dense_bounds(matrix, most_rows, capacity.cells, links[0].sizes), _load_dense
    chunks = []
    for index, (start, stop) in enumerate(pairwise(bounds)):
        rows, link = slice(start, stop), links[index % len(links)]
        chunks.append(Chunk(rows, link, capacity, partial(load, matrix, rows, link, capacity)))
    return chunks


def _capacity(sizes: Sizes, n_rows: int, n_cells: int, widest: int, sums_per_row: int) -> Capacity:
    for capacity in sizes.capacities:
        if n_rows <= capacity.entries and n_cells <= capacity.cells:
            break
    cells, entries, tile = capacity
    if sums_per_row:  # a chunk's sums take no more room than its cells
        entries = max(min(entries, cells // round_up(2 * sums_per_row)), 16)
    return Capacity(round_up(widest + ALIGNMENT, cells), entries, min(tile, entries))


def _aligned_range(matrix: np.ndarray, n_cells: int, sizes: Sizes) -> range:
    """The cells at which a kernel can begin to read `n_cells` of the table's own memory."""
    if matrix.size < n_cells or not (matrix.flags.c_contiguous and matrix.flags.aligned):
        return range(0)
    alignment = ALIGNMENT if sizes.on_host else matrix.itemsize
    first = -matrix.ctypes.data % alignment // matrix.itemsize
    return range(first, matrix.size - n_cells + 1, alignment // matrix.itemsize)


def _dense_bounds(matrix: np.ndarray, most_rows: int, n_cells: int, sizes: Sizes) -> list[int]:
    n_rows, n_columns = matrix.shape
    most_rows = min(most_rows, (n_cells - ALIGNMENT) // n_columns)
    if not (starts := _aligned_range(matrix, n_cells, sizes)):
        return [*range(0, n_rows, most_rows), n_rows]
    # The few rows outside the aligned memory are chunks of their own, so that only they are copied.
    head, tail = -(-starts[0] // n_columns), (starts[-1] + n_cells) // n_columns
    return sorted({0, *range(head, tail, most_rows), tail, n_rows})


def _load_dense(matrix: np.ndarray, rows: slice, link: Link, capacity: Capacity) -> Dense:
    n_columns = matrix.shape[1]
    first, last = rows.start * n_columns, rows.stop * n_columns
    if (starts := _aligned_range(matrix, capacity.cells, link.sizes)) and first >= starts[0]:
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
    return Sparse(*map(link.send, (bounds, columns, padded(matrix.data[stored], capacity.cells))))


def _cut_on_devices(matrix: jax.Array, link: Link, sums_per_row: int) -> list[Chunk]:
    """Each device walks the rows that it holds."""
    n_columns = matrix.shape[1]
    if not len(matrix):
        return []
    if matrix.sharding.shard_shape(matrix.shape)[1] < n_columns:
        matrix = jax.device_put(matrix, link.device)
    chunks = []
    for shard in matrix.addressable_shards:
        if shard.replica_id:
            continue
        link, first_row, n_rows = Link.to(shard.device), shard.index[0].start or 0, len(shard.data)
        capacity = _capacity(link.sizes, n_rows, shard.data.size, n_columns, sums_per_row)
        size = min(capacity.entries, capacity.cells // n_columns, n_rows)
        for start in range(0, n_rows, size):
            rows = slice(first_row + start, first_row + min(start + size, n_rows))
            load = partial(_load_on_device, shard.data, start, size, link, capacity)
            chunks.append(Chunk(rows, link, capacity, load))
    return chunks


def _load_on_device(matrix: jax.Array, start: int, size: int, link: Link, capacity: Capacity) -> Dense:
    n_rows, n_columns = matrix.shape
    first = min(start, n_rows - size)  # the last chunk overlaps the one before, to keep its shape
    cells = cut_rows(matrix, link.numbers(first), n_rows=size, n_cells=capacity.cells)
    return Dense(cells, link.numbers((start - first) * n_columns, n_columns, 1))

"""Read single values of an encoded table, dense or sparse, on any back end."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, cast

from scipy import sparse

from jaxtree._runtime.arrays import Array, on_host
from jaxtree._runtime.namespace import Namespace

Matrix: TypeAlias = "Array | sparse.csr_array"
Reader = Callable[[Array], Array]  # from a column for each row to those rows' values


class Dense(NamedTuple):
    """A dense matrix as one flat array, in row-major or column-major order."""

    values: Array  # float [cell]
    layout: Array | tuple[int, int, int]  # where row 0 starts, and the steps to the next row and column

    def reader(self, xp: Namespace, rows: Array) -> Reader:
        """Return a function that reads one column's value in each of these rows."""
        first, row_step, column_step = self.layout
        starts = first + rows * row_step
        return lambda columns: xp.fetch(self.values, starts + columns * column_step)


class Sparse(NamedTuple):
    """A CSR matrix as its three arrays."""

    values: Array  # float [cell]
    columns: Array  # [cell], ascending within a row
    bounds: Array  # [row + 1]

    def reader(self, xp: Namespace, rows: Array) -> Reader:
        """Return a function that reads one column's value in each of these rows."""
        start, stop = xp.fetch(self.bounds, rows), xp.fetch(self.bounds, rows + 1)
        return partial(find, xp, self.columns, self.values, start, stop, default=0)


FlatMatrix = Dense | Sparse


def flat_matrix(matrix: Matrix) -> FlatMatrix:
    """Return a matrix in the form that NumPy reads. A contiguous one is not copied."""
    if hasattr(matrix, "reader"):  # a StreamedMatrix decodes its bin indices
        return cast(FlatMatrix, matrix)
    if isinstance(matrix, sparse.csr_array | sparse.csr_matrix):
        return Sparse(matrix.data, matrix.indices, matrix.indptr)
    n_rows, n_columns = matrix.shape
    if (table := on_host(matrix)).flags.f_contiguous:
        return Dense(table.ravel("F"), (0, 1, n_rows))
    return Dense(table.ravel(), (0, n_columns, 1))


def find(
    xp: Namespace, keys: Array, values: Array, start: Array, stop: Array, wanted: Array, default: Array | int
) -> Array:
    """Return the value of each wanted key, by binary search in `keys[start:stop]`, or the default."""
    has_keys = start < stop
    if not xp.may_have(has_keys):
        return xp.where(has_keys, 0, default)

    def halve(state: tuple[Array, Array]) -> tuple[Array, Array]:
        position, width = state
        probe = xp.minimum(position + (width >> 1), last)
        return position + (probe - position) * (xp.fetch(keys, probe) <= wanted), width - (width >> 1)

    last = stop - 1
    position, _ = xp.loop_while(lambda state: state[1] > 1, halve, (start, xp.max(stop - start)))
    return xp.where(has_keys & (xp.fetch(keys, position) == wanted), xp.fetch(values, position), default)

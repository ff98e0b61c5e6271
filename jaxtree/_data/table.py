"""Open any kind of table as named columns of NumPy or pandas arrays, and find its columns by name."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._runtime.arrays import is_jax_array, is_tracer, on_host
from jaxtree._runtime.messages import warn

# A column's name: text, its position if pandas numbered the columns, or None in an array.
Name = str | int | None

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # what pandas calls one in Arrow and Parquet
_DLPACK_CPU = 1


class Table(NamedTuple):
    """A user's table, whose columns are converted only when they are asked for."""

    names: Sequence[Name]
    n_rows: int
    n_columns: int
    column: Callable[[int], Any]  # from a position to a NumPy or pandas array
    block: Any = None  # the whole table, where it is one array of numbers: NumPy, JAX or CSR

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.block)

    def without_index(self) -> Table:
        """Return the table without the columns that an unnamed pandas index becomes in Arrow or Parquet."""
        if not isinstance(self.names[-1], str):
            return self
        kept = [j for j, name in enumerate(self.names) if not UNNAMED_INDEX.fullmatch(str(name))]
        if len(kept) in (0, self.n_columns):
            return self
        return Table([self.names[j] for j in kept], self.n_rows, len(kept), lambda j: self.column(kept[j]))

    def matrix(self) -> Any:
        """Return the block as contiguous floats, without a copy if it is that already."""
        block = self.block
        if is_jax_array(block) and block.dtype not in FLOATS:
            import jax

            with jax.enable_x64(True):
                return block.astype(float_type(block.dtype))
        if not isinstance(block, np.ndarray):
            return block
        if block.dtype in FLOATS and block.flags.forc:
            return block
        return block.astype(float_type(block.dtype), order="A")


def float_type(dtype: np.dtype) -> np.dtype:
    """Return float32 if it holds every value of this type and their midpoints, and otherwise float64."""
    return FLOATS[dtype.itemsize > (4 if dtype.kind == "f" else 2)]


def read_table(X: Any, label: str = "X", may_be_empty: bool = False) -> Table:
    """Open an array, a DataFrame, a sparse matrix or a list of rows. Errors call it `label`."""
    table = _open(X, label)
    if (table.n_rows == 0 and not may_be_empty) or table.n_columns == 0:
        lacking, unit = ("rows", "sample") if table.n_rows == 0 else ("columns", "feature")
        raise ValueError(
            f"{label} has no {lacking}: 0 {unit}(s) (shape=({table.n_rows}, {table.n_columns})) while a "
            "minimum of 1 is required. Check the step that selected them."
        )
    return table


def read_vector(values: Any) -> Any:
    """Return a target or weights as a NumPy or pandas array, without checking its shape."""
    if isinstance(values, pd.Series | pd.Index):
        return _from_pandas(values)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True, pass_through=True) if _is_arrow(values) else None
        if isinstance(series, nw.Series):
            return _from_narwhals(series)
        if hasattr(values, "__arrow_c_array__") and hasattr(values, "type"):
            return pd.arrays.ArrowExtensionArray(values)
    return _as_numpy(import_array(values))


def import_array(values: Any) -> Any:
    """Return another library's array, such as CuPy's or PyTorch's, as NumPy's or JAX's on its own device.

    Anything else is returned as it is.
    """
    if is_tracer(values):
        raise TypeError(
            "An estimator's methods need concrete values, so they cannot run inside jax.jit, vmap or grad. "
            "Fit outside, and call the function that model.to_jax() returns inside."
        )
    is_known = isinstance(values, np.ndarray) or is_jax_array(values) or hasattr(values, "__arrow_c_array__")
    if is_known or not hasattr(values, "__dlpack__"):
        return values
    if values.__dlpack_device__()[0] == _DLPACK_CPU:
        return np.from_dlpack(values)
    import jax

    with jax.enable_x64(True):  # or float64 would be rounded
        return jax.dlpack.from_dlpack(values)


def _is_arrow(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") and not hasattr(X, "columns")


def _open(X: Any, label: str) -> Table:
    if type(X) is np.ndarray and X.dtype.names is None:
        return _open_array(X, label)
    if isinstance(X, pd.DataFrame):
        return _open_pandas(X, label)
    X = import_array(X)
    if is_jax_array(X) and X.ndim == 2 and X.dtype.kind in "fiu":
        return _unnamed(X.shape, lambda j: on_host(X)[:, j], X)
    if sparse.issparse(X):
        return _open_sparse(X, label)
    if isinstance(X, np.ndarray) and X.dtype.names is not None and X.ndim == 1:
        fields = X.dtype.names
        return Table(fields, len(X), len(fields), lambda j: _as_numpy(X[fields[j]]))
    if hasattr(X, "column_names") and hasattr(X, "__arrow_c_stream__"):  # a table or a record batch
        names = read_names(X.column_names, label)
        return Table(names, X.num_rows, X.num_columns, lambda j: pd.arrays.ArrowExtensionArray(X.column(j)))
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _open_records(X, label)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{label} is a lazy table, whose rows are not computed yet. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        names = read_names(frame.columns, label)
        return Table(names, *frame.shape, lambda j: _from_narwhals(frame[:, j]))
    array = _as_numpy(X)
    if array.ndim == 0:
        raise ValueError(
            f"{label} must be a table, but its type is {type(X).__name__}. "
            "Pass an array, a DataFrame or a list of rows."
        )
    return _open_array(array, label)


def _unnamed(shape: tuple[int, ...], column: Callable[[int], Any], block: Any) -> Table:
    return Table([None] * shape[1], shape[0], shape[1], column, block)


def _as_numpy(values: Any) -> np.ndarray:
    """Convert to a NumPy array in which masked values are missing and each value keeps its type."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "fMm":
            missing = np.array("NaN" if values.dtype.kind == "f" else "NaT", values.dtype)
            return np.where(np.ma.getmaskarray(values), missing, values.data)
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if isinstance(values, list | tuple):
        if any(issubclass(kind, np.ndarray) for kind in set(map(type, values))):
            values = list(map(_as_plain_row, values))
        # Left to itself, NumPy turns numbers into text beside text, and booleans into numbers.
        objects = np.array(values, dtype=object)
        held = pd.api.types.infer_dtype(objects.ravel(), skipna=False)
        if held == "floating":
            return np.array(values)
        return narrow_integers(objects) if held == "integer" else objects
    array = np.asarray(on_host(values) if is_jax_array(values) else values)
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def _as_plain_row(row: Any) -> Any:
    """Unpack a row that is an array. As objects, it would lose its mask and its nanoseconds' type."""
    if not isinstance(row, np.ndarray):
        return row
    row = _as_numpy(row)
    return list(row) if row.ndim and row.dtype.kind in "Mm" else row[()]


def narrow_integers(objects: np.ndarray) -> np.ndarray:
    """Return Python integers as int64 if they fit. Floats would merge large neighbours."""
    try:
        return objects.astype(np.int64)
    except OverflowError:
        return objects


def _open_array(array: np.ndarray, label: str) -> Table:
    if array.ndim != 2:
        if array.ndim == 1 and len(array) and isinstance(array[0], list | tuple | np.ndarray):
            raise ValueError(f"The rows of {label} differ in length. Fill the short ones with None.")
        _refuse_shape(array.shape, label)
    block = array if array.dtype.kind in "fiu" else None
    return _unnamed(array.shape, lambda j: array[:, j], block)


def _refuse_shape(shape: tuple[int, ...], label: str) -> None:
    raise ValueError(
        f"{label} must be a table of rows and columns, but its shape is {shape}. Reshape your data with "
        "reshape(-1, 1) if it is one column or reshape(1, -1) if it is one row, or pass a DataFrame."
    )


def _open_sparse(X: Any, label: str) -> Table:
    if X.ndim != 2:
        _refuse_shape(X.shape, label)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} is complex. Pass its real part or its size.")
    csr = X.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()  # the user's arrays are never changed
        csr.sum_duplicates()
    csr = csr.astype(float_type(csr.dtype), copy=False)
    by_column = cache(csr.tocsc)
    return _unnamed(csr.shape, lambda j: by_column()[:, [j]].toarray()[:, 0], csr)


def _open_pandas(frame: pd.DataFrame, label: str) -> Table:
    names = read_names(frame.columns.tolist(), label)
    dtypes = set(frame.dtypes)
    is_block = len(dtypes) == 1 and any(dtype in dtypes for dtype in FLOATS)
    if is_block:
        block = frame.to_numpy()
        return Table(names, block.shape[0], block.shape[1], lambda j: block[:, j], block)
    return Table(names, frame.shape[0], frame.shape[1], lambda j: _from_pandas(frame.iloc[:, j]))


def _open_records(rows: Sequence[Mapping[Any, Any]], label: str) -> Table:
    """Open a list of dicts, one for each row. A key that a row lacks is a missing value."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError(f"Only some rows of {label} are dicts. Make them all dicts, or all lists.")
    keys = list(dict.fromkeys(key for row in rows for key in row))

    def column(j: int) -> np.ndarray:
        return np.fromiter((row.get(keys[j]) for row in rows), object, len(rows))

    return Table(read_names(keys, label), len(rows), len(keys), column)


def _from_pandas(series: pd.Series | pd.Index) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype | pd.SparseDtype) else series.array


def _from_narwhals(series: nw.Series[Any]) -> Any:
    """Convert a column of Polars or a similar library, without needing PyArrow."""
    dtype = series.dtype
    if series.implementation.is_pyarrow():
        return pd.arrays.ArrowExtensionArray(series.to_native())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String)
        values = (
            list(dtype.categories) if isinstance(dtype, nw.Enum) else text.drop_nulls().unique().to_list()
        )
        if not values:
            return np.full(len(series), None)
        filled = text.fill_null(values[0])
        codes = filled.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32).to_numpy()
        codes = np.where(text.is_null().to_numpy(), -1, codes)
        return pd.Categorical.from_codes(codes, pd.Index(values, dtype=object), ordered=dtype == nw.Enum)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).array
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        numbers = series.fill_null(0).to_numpy()
        return (
            pd.arrays.IntegerArray(numbers, series.is_null().to_numpy()) if series.null_count() else numbers
        )
    if dtype.is_float() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration):
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


# Column names.


def read_names(labels: Sequence[Hashable], table: str) -> Sequence[Name]:
    """Return the column labels as text, or as positions if they are pandas's default 0, 1, 2, ..."""
    names = [as_name(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{table} has duplicate column names: {repeated!r} is repeated. Rename or drop one.")
    is_numbered = all(not isinstance(label, str) and names[j] == str(j) for j, label in enumerate(labels))
    return range(len(names)) if is_numbered else names


def as_name(label: Hashable) -> str:
    """Return the text by which a column label is matched."""
    if isinstance(label, tuple):  # from a MultiIndex
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    return str(label)


def column_title(name: Name, index: int) -> str:
    """Return the words for a column in a message, such as "column 'age'" or "column 3"."""
    return f"column {index if name is None else repr(name)}"


def nearest_hint(name: str, names: Sequence[str]) -> str:
    """Return a sentence that suggests the most similar name, or "" if none is close."""
    nearest = difflib.get_close_matches(name, names, n=1)
    return f" The nearest name is {nearest[0]!r}." if nearest else ""


def position_of(key: Hashable, names: Sequence[Name], parameter: str) -> int:
    """Return the position of the column that a parameter gives by name or by index."""
    key = key.item() if isinstance(key, np.generic) else key
    if type(key) is int and 0 <= key < len(names):
        return key
    has_names = isinstance(names[0], str)
    if has_names and as_name(key) in names:
        return names.index(as_name(key))
    if not isinstance(key, str):
        raise ValueError(
            f"{parameter} holds {key!r}, which is not a column of X. "
            f"Give names, or indices from 0 to {len(names) - 1}."
        )
    if not has_names:
        raise ValueError(
            f"{parameter} names {key!r}, but X has no column names. Pass a DataFrame, or give indices."
        )
    raise ValueError(
        f"{parameter} names {key!r}, which is not a column of X."
        f"{nearest_hint(key, list(map(str, names)))} Correct or remove it."
    )


def find_columns(wanted: Sequence[Name], given: Sequence[Name], table: str, owner: str) -> list[int] | None:
    """Return the position of each wanted column among the given ones, or None if they are in place."""
    if wanted[0] is not None and given[0] is not None and wanted != given:
        names, position = list(map(str, wanted)), {str(name): j for j, name in enumerate(given)}
        absent = [name for name in names if name not in position]
        are_text = isinstance(wanted[0], str), isinstance(given[0], str)
        if not absent and any(are_text):
            return [position[name] for name in names]
        if all(are_text):
            listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if absent[5:] else "")
            extras = sorted(position.keys() - set(names))
            raise ValueError(
                f"The feature names should match those that were passed during fit: {table} lacks {listed}."
                f"{nearest_hint(absent[0], extras)} Add or rename them; a column may be all missing."
            )
        # The numbers that pandas gives by default may be names, or none.
        if moved := [name for j, name in enumerate(names) if position.get(name, j) != j]:
            warn(
                f"{table} lacks the column {absent[0]}, so its columns are matched by position, although "
                f"column {moved[0]} has moved. Give them the names that they had in fit.",
            )
    if len(given) != len(wanted):
        raise ValueError(
            f"{table} has {len(given)} features, but {owner} is expecting {len(wanted)} "
            "features as input. Without names, pass the columns that fit had, in the same order."
        )
    return None

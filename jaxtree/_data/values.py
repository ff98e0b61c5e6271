"""Read one column's values as numbers, dates, durations or category labels."""

from __future__ import annotations

import datetime
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxtree._data.table import float_type

ColumnKind = Literal["number", "category", "datetime", "duration"]
Category = bool | int | float | str
HOLDS = {"number": "numbers", "category": "categories", "datetime": "dates", "duration": "durations"}

# Before 3.1, pandas compares the strings of an all-text column only up to a NUL or a lone surrogate.
_PANDAS_TRUNCATES_TEXT = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_NUMBER = numbers.Real | Decimal
_BOOLEAN = bool | np.bool_
_DATE = datetime.date | np.datetime64
_DURATION = datetime.timedelta | np.timedelta64


class Numbers(NamedTuple):
    """A numeric column, with NaN for missing values. Dates (from 1970) and durations are in microseconds."""

    kind: ColumnKind
    values: np.ndarray  # floats, or integers where none is missing
    time_zone: str | None = None
    has_nanoseconds: bool = False

    @classmethod
    def blank(cls, n_rows: int) -> Numbers:
        """Return a column in which every value is missing."""
        return cls("number", np.full(n_rows, np.nan, np.float32))

    @property
    def is_blank(self) -> bool:
        """Whether every value is missing."""
        return bool(np.isnan(self.values[:64]).all() and np.isnan(self.values).all())


class Labels(NamedTuple):
    """A categorical column, as a code for each row and the values that the codes stand for."""

    codes: np.ndarray  # [row]: indices into `distinct`, or -1 for a missing value
    distinct: list[Category]  # in no order; it can hold repeats, and values that no row has

    @property
    def is_blank(self) -> bool:
        """Whether every value is missing."""
        return not (self.codes >= 0).any()

    def present(self) -> np.ndarray:
        """Return a mask of the `distinct` values that some row has, leaving out NaN."""
        counts = np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.distinct) + 1)
        return (counts[1:] > 0) & np.array([value == value for value in self.distinct], bool)


def read_values(array: Any, title: str, as_labels: bool = False) -> Numbers | Labels:
    """Read a NumPy or pandas array, as labels if `as_labels` is set or its type is not numeric.

    `title` names the column in errors.
    """
    dtype = array.dtype
    if dtype.kind == "c":
        raise _complex_error(title)
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind == "O" and hasattr(dtype.pyarrow_dtype, "index_type"):
        import pyarrow  # a dictionary array is Arrow's categorical

        chunks = [chunk.dictionary_decode() for chunk in array.__arrow_array__().chunks]
        values = pyarrow.chunked_array(chunks, dtype.pyarrow_dtype.value_type)
        return read_values(pd.arrays.ArrowExtensionArray(values), title, as_labels=True)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("extension<pandas."):
        # pandas's periods or intervals, stored in Arrow
        return read_values(array.__arrow_array__().to_pandas().array, title, as_labels)
    if isinstance(dtype, pd.PeriodDtype):
        return read_values(array.to_timestamp(), title, as_labels)
    if not as_labels and dtype.kind in "fiu":
        return Numbers("number", _as_numbers(array))
    if not as_labels and dtype.kind in "Mm":
        return _read_times(array)

    codes, distinct = factorize(array)
    values = distinct.tolist()
    if not as_labels and values and not isinstance(dtype, pd.CategoricalDtype):
        read = _read_objects(distinct, {type(value) for value in values}, title)
        if read is not None:
            return read._replace(values=np.append(read.values, read.values.dtype.type(np.nan))[codes])
    return Labels(codes, [value if type(value) is str else as_category(value, title) for value in values])


def factorize(array: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's code, which is -1 for a missing value, and the distinct values as objects."""
    if isinstance(array, pd.Categorical):
        return array.codes, array.categories.to_numpy(object)
    if isinstance(array, np.ndarray):
        if array.dtype.kind in "Mm":
            array = pd.array(_in_pandas_unit(array))
        elif array.dtype.kind in "USTV":
            array = array.astype(object)
        elif array.dtype.kind == "f":
            array = array.astype(np.float64, copy=False)
        elif not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder())
    n_rows = len(array)
    if _PANDAS_TRUNCATES_TEXT and (array.dtype == object or isinstance(array, pd.arrays.StringArray)):
        array = np.append(np.asarray(array, object), np.array(None))  # now it is not all text
    try:
        codes, distinct = pd.factorize(array)
    except (TypeError, NotImplementedError):  # lists, dicts and such have no hash
        items = array if isinstance(array, np.ndarray) else array.tolist()
        codes, distinct = pd.factorize(np.fromiter(map(_as_hashable, items), object, len(array)))
    return codes[:n_rows], np.asarray(distinct.astype(object))


def _as_hashable(item: object) -> object:
    if item is np.ma.masked:
        return None
    return item if pd.api.types.is_hashable(item) else str(item)


def as_category(value: Any, title: str) -> Category:
    """Return the plain Python value that stands for a category, so that 1 and 1.0 are the same one."""
    if isinstance(value, _BOOLEAN):
        return bool(value)
    if isinstance(value, _DURATION):  # before integers, which NumPy's durations claim to be
        return str(pd.Timedelta(value))
    if isinstance(value, _DATE):
        moment = pd.Timestamp(value)
        return str(moment if moment.tz is None else moment.tz_convert("UTC"))
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, _NUMBER):
        number = float(value)
        if math.isnan(number):  # Arrow and masked arrays tell NaN from null
            return math.nan
        return int(number) if number.is_integer() else number
    if isinstance(value, numbers.Complex):
        raise _complex_error(title)
    return str(value)


def _complex_error(title: str) -> ValueError:
    return ValueError(f"Complex data not supported: {title} is complex. Pass its real part or its size.")


def _as_numbers(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    return array.to_numpy(float_type(array.dtype.numpy_dtype), na_value=np.nan)


def _read_objects(distinct: np.ndarray, types: set[type], title: str) -> Numbers | None:
    """Convert the distinct objects to floats if all are numbers, all dates or all durations."""
    if all(issubclass(kind, _DURATION) for kind in types):
        return _read_times(_as_times(distinct, pd.to_timedelta, pd.Timedelta))
    if all(issubclass(kind, _DATE) for kind in types):
        zones = {getattr(value, "tzinfo", None) for value in distinct}
        if None in zones and len(zones) > 1:
            raise ValueError(f"{title} has dates with and without a time zone. Give a zone to all or none.")
        convert = partial(pd.to_datetime, utc=None not in zones)
        zone = None if None in zones else str(zones.pop()) if len(zones) == 1 else "UTC"
        return _read_times(_as_times(distinct, convert, pd.Timestamp))._replace(time_zone=zone)
    if all(issubclass(kind, _NUMBER) and not issubclass(kind, _BOOLEAN | _DURATION) for kind in types):
        try:
            return Numbers("number", distinct.astype(np.float32 if types == {np.float32} else np.float64))
        except OverflowError:
            raise ValueError(f"{title} has a number too large for float64. Rescale it.") from None
    return None


def _as_times(objects: np.ndarray, convert_all: Callable[..., Any], convert_one: Callable[..., Any]) -> Any:
    try:
        return convert_all(objects).array
    except (pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):  # too far for nanoseconds
        return np.array([convert_one(value).as_unit("us").asm8 for value in objects])


def microseconds(ticks: Any, unit: str) -> Any:
    """Convert ticks, an int or an array, to microseconds. A moment gives the same float in every unit."""
    if unit == "ns":
        return ticks // 1000 + ticks % 1000 / 1000
    return ticks * {"s": 1e6, "ms": 1e3, "us": 1.0}[unit]


def _in_pandas_unit(times: np.ndarray) -> np.ndarray:
    known = np.datetime_data(times.dtype) in (("s", 1), ("ms", 1), ("us", 1), ("ns", 1))
    return times if known else times.astype(f"{times.dtype.kind}8[us]")


def _read_times(array: Any) -> Numbers:
    zone = getattr(getattr(array.dtype, "pyarrow_dtype", array.dtype), "tz", None)
    if isinstance(array.dtype, pd.ArrowDtype):
        array = array.__arrow_array__().to_numpy()
    elif not isinstance(array, np.ndarray):
        array = np.asarray(array if zone is None else array.tz_convert(None))
    times = _in_pandas_unit(array)
    ticks, unit = times.astype(np.int64), np.datetime_data(times.dtype)[0]
    values, is_missing = microseconds(ticks, unit), np.isnat(times)
    values[is_missing] = np.nan
    kind: ColumnKind = "duration" if times.dtype.kind == "m" else "datetime"
    has_nanoseconds = unit == "ns" and bool(np.any(ticks % 1000, where=~is_missing))
    return Numbers(kind, values, None if zone is None else str(zone), has_nanoseconds)

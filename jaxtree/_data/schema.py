"""The schema: what a model remembers of its columns, and how it encodes a table as a float matrix."""

from __future__ import annotations

import contextlib
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import compress
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from jaxtree._data.table import Name, Table, column_title, find_columns, float_type, read_table
from jaxtree._data.values import HOLDS, Category, ColumnKind, Labels, Numbers, microseconds, read_values
from jaxtree._runtime.arrays import aligned_empty, lower_to_rounding_bound
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Runtime

Result = TypeVar("Result")
LeftOut = Literal["text", "number"]

MAX_CATEGORIES = 65_535  # the largest max_categories
UNSEEN = -1  # the code of a category that training never saw
THREADED_ROWS = 50_000  # with fewer, a column is read before a thread would wake
_CONVERTER = {"number": "to_numeric", "datetime": "to_datetime", "duration": "to_timedelta"}


_BOOLEANS = {"true": True, "false": False}
_INTERVAL = re.compile(r"([(\[])(-?[\d.]+|-inf), (-?[\d.]+|inf)([)\]])")


@dataclass(frozen=True, eq=False)
class Column:
    """One feature's name, type and categories.

    A split refers to a category by its code, which is its index in `categories` unless rare ones were pooled.
    """

    name: Name
    kind: ColumnKind = "number"
    is_float32: bool = False
    time_zone: str | None = None
    categories: np.ndarray | None = None  # objects: sorted, numbers before text; or in the given order
    is_rare: np.ndarray | None = None  # bool: the categories that share the last code
    has_nanoseconds: bool = False
    is_blank: bool = False  # a numeric column that had no known value in training
    is_ordered: bool = False  # if so, a value that is not among the categories is missing
    # A saved model lacks the categories that it does not need. Those in a column that it splits keep
    # their indices, by which `is_rare` and `is_left_out` go.
    left_out: LeftOut | None = None  # their type
    is_left_out: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def indices(self) -> np.ndarray:
        """The index of each of `categories` in `all_categories`."""
        if self.is_left_out is None:
            return np.arange(0 if self.categories is None else len(self.categories))
        return np.flatnonzero(~self.is_left_out)

    @cached_property
    def all_categories(self) -> np.ndarray | None:
        """The categories, with None in place of each that was left out."""
        if self.is_left_out is None:
            return self.categories
        categories = np.full(len(self.is_left_out), None)
        categories[self.indices] = self.categories
        return categories

    @cached_property
    def codes(self) -> np.ndarray:
        """The code of each of `categories`."""
        return self.all_codes[self.indices]

    @cached_property
    def all_codes(self) -> np.ndarray:
        """The code of each of `all_categories`."""
        if self.is_rare is None:
            return np.arange(0 if self.all_categories is None else len(self.all_categories))
        return np.where(self.is_rare, np.count_nonzero(~self.is_rare), np.cumsum(~self.is_rare) - 1)

    @cached_property
    def n_codes(self) -> int:
        """The number of category codes; 0 for a numeric column."""
        return int(self.all_codes.max(initial=-1)) + 1

    @property
    def is_ignored(self) -> bool:
        """Whether the model knows no value here. No split then uses the column, so any type is accepted."""
        return self.is_blank or (self.kind == "category" and not self.n_codes)

    @property
    def takes_numbers(self) -> bool:
        """Whether numbers are valid input, as they must be in a sparse matrix."""
        if self.is_ignored or self.kind == "number":
            return True
        return self.categories is not None and not isinstance(self.categories[0], str)

    @cached_property
    def _code_of(self) -> dict[Category, int]:
        assert self.categories is not None
        return dict(zip(self.categories.tolist(), self.codes.tolist(), strict=True))

    @cached_property
    def _values_of(self) -> list[tuple[Category, ...]]:
        groups: list[list[Category]] = [[] for _ in range(self.n_codes)]
        for value, code in self._code_of.items():
            groups[code].append(value)
        return [tuple(group) for group in groups]

    def codes_of(self, values: list[Category]) -> list[float]:
        """Return each value's code: NaN if it counts as missing, and `UNSEEN` if training never saw it."""
        code_of = self._code_of
        return [code_of[value] if value in code_of else self._code_of_unseen(value) for value in values]

    def _code_of_unseen(self, value: Category) -> float:
        if value != value:
            return math.nan
        codes = (self._code_of[other] for other in other_spellings(value) if other in self._code_of)
        return next(codes, math.nan if self.is_ordered else UNSEEN)

    def values_of(self, code: int) -> tuple[Category, ...]:
        """Return the categories that have a code: one, or all the pooled ones."""
        return self._values_of[code]

    def threshold_value(self, threshold: float) -> float | pd.Timestamp | pd.Timedelta:
        """Return a threshold as a number, date or duration that splits values as `predict` does."""
        if self.kind == "number" or not abs(threshold) < 2.0**62:
            return float(threshold)
        ticks, unit = self._last_tick(threshold)
        if self.kind == "duration":
            return pd.Timedelta(np.array(ticks, f"m8[{unit}]")[()])
        moment = pd.Timestamp(np.array(ticks, f"M8[{unit}]")[()])
        if self.time_zone is not None:
            moment = moment.tz_localize("UTC")
            with contextlib.suppress(KeyError, ValueError, OSError, NotImplementedError):
                moment = moment.tz_convert(self.time_zone)  # a zone that this machine lacks stays UTC
        return moment

    def _last_tick(self, threshold: float) -> tuple[int, str]:
        """Return the last time that rounds to a float no greater than the threshold, as ticks and a unit."""
        whole = math.floor(threshold)
        if threshold % 1e6 == 0 and not self.has_nanoseconds:
            return whole, "us"
        is_fine = (self.has_nanoseconds or whole != threshold) and abs(whole) < 2**63 // 1000 - 10
        first, unit = ((whole - 4) * 1000, "ns") if is_fine else (whole, "us")
        nearby = range(first, first + 10_000)
        return nearby[bisect_right(nearby, threshold, key=lambda ticks: microseconds(ticks, unit)) - 1], unit

    def threshold_label(self, threshold: float, decimals: int | None = None) -> str:
        """Return the shortest text that reads back as the threshold, rounded if `decimals` is given."""
        value = self.threshold_value(threshold)
        if isinstance(value, float):
            # 0.1 stands for 0.10000000149011612, since no float32 lies between them.
            others = _at_other_precision(value)[1:] if self.is_float32 else []
            number = min([value, *map(float, others)])
            return shortest(number if decimals is None else round(number, decimals))
        return re.sub(r"(\.\d*[1-9])0+\b", r"\1", str(value)).removesuffix(" 00:00:00")


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of the table that a model was fitted on."""

    columns: tuple[Column, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns}

    @cached_property
    def names(self) -> list[str] | None:
        """The feature names, or None if the table had none."""
        return [str(name) for name in self._labels] if isinstance(self._labels[0], str) else None

    @cached_property
    def names_array(self) -> np.ndarray | None:
        """The feature names as an array, which all the trees of a forest share."""
        return None if self.names is None else np.array(self.names, object)

    @cached_property
    def _labels(self) -> list[Name]:
        return [column.name for column in self.columns]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of category codes in each column; 0 for a numeric one."""
        return np.array([column.n_codes for column in self.columns], np.int64)

    @cached_property
    def is_ordered(self) -> np.ndarray:
        return np.array([column.is_ordered for column in self.columns], bool)

    @property
    def n_unordered(self) -> np.ndarray:
        """Like `n_categories`, but 0 for an ordered column, which is split like a numeric one."""
        return self.n_categories * ~self.is_ordered

    @cached_property
    def is_float32(self) -> np.ndarray:
        return np.array([column.is_float32 for column in self.columns], bool)

    @cached_property
    def is_time(self) -> np.ndarray:
        return np.array([column.kind in ("datetime", "duration") for column in self.columns], bool)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    @property
    def training_dtype(self) -> np.dtype:
        """The type of the training matrix: float32 if that loses nothing, and otherwise float64."""
        is_float32 = all(column.is_float32 or column.kind == "category" for column in self.columns)
        return np.dtype(np.float32 if is_float32 else np.float64)

    def encode(self, X: Any, runtime: Runtime | None = None, label: str = "X", owner: str = "jaxtree") -> Any:
        """Return a table as a float matrix [row, column], with codes for categories and NaN if missing.

        Errors call the table `label` and the model `owner`.
        """
        return self.encode_table(read_table(X, label), runtime, label, owner)

    def encode_table(self, table: Table, runtime: Runtime | None, label: str, owner: str) -> Any:
        """Encode a table that is already open. See `encode`."""
        positions = find_columns(self._labels, table.names, label, owner)
        if table.block is not None and self.all_numbers and positions is None:
            return table.matrix()
        if table.is_sparse and not all(column.takes_numbers for column in self.columns):
            raise ValueError(
                f"{label} is sparse, but the model has columns of categories or dates that no number can "
                "stand for. Pass a dense table."
            )

        def read(j: int) -> Numbers | Labels:
            column = self.columns[j]
            if column.is_ignored:
                return Numbers.blank(table.n_rows)
            title = f"{column_title(column.name, j)} of {label}"
            array = table.column(j if positions is None else positions[j])
            if column.kind in ("datetime", "duration") and isinstance(array, pd.Categorical):
                array = array.categories.array.take(array.codes, allow_fill=True)
            return _conform(read_values(array, title, column.kind == "category"), column, title)

        values = map_columns(read, table.n_rows, len(self.columns), runtime)
        types = {float_type(column.values.dtype) for column in values if isinstance(column, Numbers)}
        matrix = self.assemble(values, table.n_rows, np.result_type(np.float32, *types), runtime)
        if len(types) > 1:
            for j, column in enumerate(values):
                if isinstance(column, Numbers) and column.values.dtype == np.float32:
                    lower_to_rounding_bound(matrix[:, j])
        return matrix

    def assemble(
        self, values: Sequence[Numbers | Labels], n_rows: int, dtype: np.dtype, runtime: Runtime | None
    ) -> np.ndarray:
        """Write the columns' values side by side in a column-major matrix, with codes for categories."""
        matrix = aligned_empty((len(values), n_rows), dtype).T

        def write(j: int) -> None:
            read = values[j]
            if isinstance(read, Numbers):
                matrix[:, j] = read.values
            elif self.columns[j].kind != "category":  # a batch or a process with only missing values
                matrix[:, j] = np.nan
            else:
                codes = np.array([*self.columns[j].codes_of(read.distinct), np.nan], matrix.dtype)
                codes.take(read.codes, out=matrix[:, j], mode="wrap")

        map_columns(write, n_rows, len(values), runtime)
        return matrix


def map_columns(
    work: Callable[[int], Result], n_rows: int, n_columns: int, runtime: Runtime | None
) -> list[Result]:
    """Return `work(j)` for each column, on several threads if the table is long."""
    if runtime is None or n_rows < THREADED_ROWS:
        return [work(j) for j in range(n_columns)]
    return runtime.map(work, range(n_columns))


def _conform(read: Numbers | Labels, column: Column, title: str) -> Numbers | Labels:
    """Convert values to the kind that the column had in training, or raise if that is impossible."""
    if isinstance(read, Labels):
        if column.kind == "category":
            _warn_if_all_unseen(read, column, title)
            return read
        present = read.present()
        found = list(compress(read.distinct, present))
        unexpected = [value for value in found if column.kind != "number" or isinstance(value, str)]
        if not unexpected:  # nothing at all, or numbers held as booleans or in a categorical
            numbers = np.full(len(read.distinct) + 1, np.nan)
            numbers[:-1][present] = np.array(read.distinct, object)[present]
            return Numbers(column.kind, numbers[read.codes])
        holds = f"values such as {str(unexpected[0])[:40]!r}"
    elif _units(read) == _units(column) or read.is_blank:
        return read
    elif read.kind == column.kind:
        had, fix = ("no time zone", "None") if column.time_zone is None else ("a time zone", "zone")
        raise ValueError(
            f"The dates in {title} cannot be compared with those in training, which had {had}. "
            f"Convert them with .dt.tz_localize({fix})."
        )
    else:
        holds = HOLDS[read.kind]
    raise ValueError(
        f"In training the column held {HOLDS[column.kind]}, but {title} holds {holds}. "
        f"Convert it, for example with pandas.{_CONVERTER[column.kind]}."
    )


def _units(held: Numbers | Column) -> tuple[str, bool]:
    """Return what must be equal for values to be comparable. Any two time zones are, but not one and none."""
    return held.kind, held.time_zone is None


def _warn_if_all_unseen(read: Labels, column: Column, title: str) -> None:
    """Warn if no value is a known category, as when numbers are passed in place of text."""
    if len(read.codes) and read.codes[0] >= 0 and column.codes_of([read.distinct[read.codes[0]]])[0] >= 0:
        return  # the usual case, without a pass over the rows
    found = list(compress(read.distinct, read.present()))
    if not found or any(code >= 0 for code in column.codes_of(found)):
        return
    known = next(iter(column._code_of))
    now, then = ("text" if isinstance(value, str) else "numbers or booleans" for value in (found[0], known))
    if now == then and column.left_out:  # training may have seen them
        return
    cause = (
        f"it holds {now}, and held {then} then" if now != then else f"it held values such as {known!r:.40}"
    )
    warn(
        f"No value in {title} was seen in training: {cause}. "
        "Categories are matched by value, so give them the type and the spelling that they had.",
    )


def shortest(number: float) -> str:
    """Return the shortest text that reads back as the number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def other_spellings(value: Category) -> list[Category]:
    """Return the forms that a category may have had before a change of type or a trip through a file.

    They are looked up in order if training never saw the value itself.
    """
    if isinstance(value, bool):
        return [str(value), str(value).lower(), str(value).upper()]
    if isinstance(value, float):
        return _at_other_precision(value)
    if not isinstance(value, str):
        return []
    if value.lower() in _BOOLEANS:
        return [_BOOLEANS[value.lower()]]
    if value.endswith(" 00:00:00"):  # a date, which a file gives without a time
        return [value.removesuffix(" 00:00:00")]
    if interval := _INTERVAL.fullmatch(value):  # from pandas.cut, whose edges are all ints or all floats
        opening, *edges, closing = interval.groups()
        as_ints = [edge.removesuffix(".0") for edge in edges]
        as_floats = [edge + ".0" if edge.lstrip("-").isdigit() else edge for edge in edges]
        return [opening + ", ".join(both) + closing for both in (as_ints, as_floats)]
    return []


def _at_other_precision(value: float) -> list[Category]:
    """Return the float32 and the float64 that print alike, if the value is one of them."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = np.float32(value)
    both: list[Category] = [float(narrow), float(str(narrow))]
    return both if value in both else []

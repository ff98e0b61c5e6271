"""A model's columns, and the encoding of any later table by them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaxtree._data.column import Column
from jaxtree._data.names import Name, find_columns, title_of
from jaxtree._data.table import float_type, read_table
from jaxtree._data.values import HOLDS, Labels, Numbers, read_values
from jaxtree._runtime.arrays import aligned_empty
from jaxtree._runtime.runtime import Runtime

Result = TypeVar("Result")

THREADED_ROWS = 50_000  # with fewer, a column is read before a thread would wake
_CONVERTER = {"number": "to_numeric", "datetime": "to_datetime", "duration": "to_timedelta"}


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns}

    @cached_property
    def names(self) -> list[str] | None:
        """None unless the user named the columns."""
        return [str(name) for name in self._labels] if isinstance(self._labels[0], str) else None

    @cached_property
    def names_array(self) -> np.ndarray | None:
        """One for all of a forest's trees."""
        return None if self.names is None else np.array(self.names, object)

    @cached_property
    def _labels(self) -> list[Name]:
        return [column.name for column in self.columns]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """How many codes each column has; 0 for a numeric one."""
        return np.array([column.n_codes for column in self.columns], np.int64)

    @cached_property
    def is_ordered(self) -> np.ndarray:
        return np.array([column.is_ordered for column in self.columns], bool)

    @property
    def n_unordered(self) -> np.ndarray:
        """As `n_categories`, for growing, where an ordered column is the numbers of its ranks."""
        return self.n_categories * ~self.is_ordered

    @cached_property
    def is_float32(self) -> np.ndarray:
        return np.array([column.is_float32 for column in self.columns], bool)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def encode(self, X: Any, runtime: Runtime | None = None, label: str = "X", owner: str = "jaxtree") -> Any:
        """The matrix [row, column] of floats. Errors call the table `label` and the model `owner`."""
        table = read_table(X, label)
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
            title = f"{title_of(column.name, j)} of {label}"
            array = table.column(j if positions is None else positions[j])
            if column.kind in ("datetime", "duration") and isinstance(array, pd.Categorical):
                array = array.categories.array.take(array.codes, allow_fill=True)
            return _conform(read_values(array, title, column.kind == "category"), column, title)

        return self.assemble(
            map_columns(read, table.n_rows, len(self.columns), runtime), table.n_rows, runtime
        )

    def assemble(
        self, values: Sequence[Numbers | Labels], n_rows: int, runtime: Runtime | None
    ) -> np.ndarray:
        """Write columns of the right kinds side by side, in float32 if that loses nothing."""
        types = {float_type(read.values.dtype) for read in values if isinstance(read, Numbers)}
        matrix = aligned_empty((len(values), n_rows), np.result_type(np.float32, *types)).T

        def write(j: int) -> None:
            read = values[j]
            if isinstance(read, Numbers):
                matrix[:, j] = read.values
            else:
                codes = np.array([*self.columns[j].codes_of(read.distinct), np.nan], matrix.dtype)
                codes.take(read.codes, out=matrix[:, j], mode="wrap")

        map_columns(write, n_rows, len(values), runtime)
        return matrix


def map_columns(
    work: Callable[[int], Result], n_rows: int, n_columns: int, runtime: Runtime | None
) -> list[Result]:
    if runtime is None or n_rows < THREADED_ROWS:
        return [work(j) for j in range(n_columns)]
    return runtime.map(work, range(n_columns))


def _conform(read: Numbers | Labels, column: Column, title: str) -> Numbers | Labels:
    """The values as the kind that the column had in training, or an error."""
    if isinstance(read, Labels):
        if column.kind == "category":
            _warn_if_all_unseen(read, column, title)
            return read
        present = read.present()
        found = list(compress(read.distinct, present))
        odd = [value for value in found if column.kind != "number" or isinstance(value, str)]
        if not odd:  # nothing at all, or numbers held as booleans or in a categorical
            numbers = np.full(len(read.distinct) + 1, np.nan)
            numbers[:-1][present] = np.array(read.distinct, object)[present]
            return Numbers(column.kind, numbers[read.codes])
        holds = f"values such as {str(odd[0])[:40]!r}"
    elif _scale(read) == _scale(column) or read.is_blank:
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


def _scale(held: Numbers | Column) -> tuple[str, bool]:
    """Values compare if this is equal: any two time zones do, but not a zone and none."""
    return held.kind, held.time_zone is None


def _warn_if_all_unseen(read: Labels, column: Column, title: str) -> None:
    """Text for numbers, codes for text or another spelling would match nothing, and still predict."""
    if len(read.codes) and read.codes[0] >= 0 and column.codes_of([read.distinct[read.codes[0]]])[0] >= 0:
        return  # the usual case, without a pass over the rows
    found = list(compress(read.distinct, read.present()))
    if not found or any(code >= 0 for code in column.codes_of(found)):
        return
    known = column.values_of(0)[0]
    now, then = ("text" if isinstance(value, str) else "numbers or booleans" for value in (found[0], known))
    cause = (
        f"it holds {now}, and held {then} then" if now != then else f"it held values such as {known!r:.40}"
    )
    warnings.warn(
        f"No value in {title} was seen in training: {cause}. "
        "Categories are matched by value, so give them the type and the spelling that they had.",
        stacklevel=2,
    )

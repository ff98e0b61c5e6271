"""A model's columns, and the encoding of any later table by them."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from jaxtree._columns.column import Column, title_of
from jaxtree._columns.table import Table, float_type, read_table
from jaxtree._columns.values import Labels, Numbers, read_values
from jaxtree._runtime import Runtime, aligned_empty

Result = TypeVar("Result")

THREADED_ROWS = 50_000  # with fewer, a column is read before a thread would wake
_HOLDS = {"number": "numbers", "datetime": "dates", "duration": "durations"}
_CONVERTER = {"number": "to_numeric", "datetime": "to_datetime", "duration": "to_timedelta"}


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Column, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns}

    @cached_property
    def names(self) -> list[str] | None:
        return None if self.columns[0].name is None else [str(column.name) for column in self.columns]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """How many codes each column has; 0 for a numeric one."""
        return np.array([column.n_codes for column in self.columns], np.int64)

    @cached_property
    def is_float32(self) -> np.ndarray:
        return np.array([column.is_float32 for column in self.columns], bool)

    @cached_property
    def all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def encode(self, X: Any, runtime: Runtime | None = None, label: str = "X", owner: str = "jaxtree") -> Any:
        """The matrix [row, column] of floats. Errors call the table `label` and the model `owner`."""
        table = read_table(X, label)
        positions = self._find_columns(table, label, owner)
        if table.block is not None and self.all_numbers and positions is None:
            return table.matrix()
        if table.is_sparse:
            raise ValueError(
                f"{label} is sparse, but the model has columns of categories or dates. Pass a dense table."
            )

        def read(j: int) -> Numbers | Labels:
            column = self.columns[j]
            title = f"{title_of(column.name, j)} of {label}"
            array = table.column(j if positions is None else positions[j])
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

    def _find_columns(self, table: Table, label: str, owner: str) -> list[int] | None:
        """Where each of the model's columns is in the table; None if they are just the table's own."""
        if table.names is None or self.names is None:
            if table.n_columns != len(self.columns):
                raise ValueError(
                    f"{label} has {table.n_columns} features, but {owner} is expecting {len(self.columns)} "
                    "features as input. Without names, pass the columns that fit had, in the same order."
                )
            return None
        if table.names == self.names:
            return None
        position = {name: j for j, name in enumerate(table.names)}
        if absent := [name for name in self.names if name not in position]:
            listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if absent[5:] else "")
            extras = sorted(position.keys() - set(self.names))
            raise ValueError(
                f"The feature names should match those that were passed during fit: {label} lacks {listed}."
                f"{nearest_hint(absent[0], extras)} Add or rename them; a column may be all missing."
            )
        return [position[name] for name in self.names]


def nearest_hint(name: str, names: Sequence[str]) -> str:
    nearest = difflib.get_close_matches(name, names, n=1)
    return f" The nearest name is {nearest[0]!r}." if nearest else ""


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
            _warn_of_changed_type(read, column, title)
            return read
        present = np.bincount(read.codes.astype(np.intp) + 1, minlength=len(read.distinct) + 1)[1:] > 0
        found = [value for value, used in zip(read.distinct, present, strict=True) if used and value == value]
        odd = [value for value in found if column.kind != "number" or isinstance(value, str)]
        if not odd:  # nothing at all, or numbers held as booleans or in a categorical
            numbers = np.full(len(read.distinct) + 1, np.nan)
            numbers[:-1][present] = np.array(read.distinct, object)[present]
            return Numbers(column.kind, numbers[read.codes])
        holds = f"values such as {str(odd[0])[:40]!r}"
    elif _scale(read) == _scale(column) or np.isnan(read.values).all():
        return read
    elif read.kind == column.kind:
        had, fix = ("no time zone", "None") if column.time_zone is None else ("a time zone", "zone")
        raise ValueError(
            f"The dates in {title} cannot be compared with those in training, which had {had}. "
            f"Convert them with .dt.tz_localize({fix})."
        )
    else:
        holds = _HOLDS[read.kind]
    raise ValueError(
        f"In training the column held {_HOLDS[column.kind]}, but {title} holds {holds}. "
        f"Convert it, for example with pandas.{_CONVERTER[column.kind]}."
    )


def _scale(held: Numbers | Column) -> tuple[str, bool]:
    """Values compare if this is equal: any two time zones do, but not a zone and none."""
    return held.kind, held.time_zone is None


def _warn_of_changed_type(read: Labels, column: Column, title: str) -> None:
    """Text for numbers, or codes for text, would match nothing and still predict."""
    assert column.categories is not None
    given = {isinstance(value, str) for value in read.distinct if value == value}
    if column.n_codes and len(given) == 1:
        trained = {isinstance(column.categories[0], str), isinstance(column.categories[-1], str)}
        if given.isdisjoint(trained):
            now, then = ("text", "numbers or booleans") if True in given else ("numbers or booleans", "text")
            warnings.warn(
                f"No value in {title} was seen in training: it holds {now}, and held {then} then. "
                "Categories are matched by value, so convert it to the type it had.",
                stacklevel=2,
            )

"""What the first pass keeps of each column."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtree._data.batches.source import Batch
from jaxtree._data.names import Name
from jaxtree._data.table import float_type
from jaxtree._data.values import HOLDS, Category, Labels, Numbers, factorize, read_values


class ColumnReader:
    """Reads one column of each batch, and sees that it holds the same kind of value in all."""

    def __init__(self, name: Name, as_labels: bool = False) -> None:
        self.name, self._as_labels = name, as_labels
        self._first: tuple[str, str] | None = None  # what it held, in the first batch that had a value

    def read(self, array: Any, batch: Batch) -> Numbers | Labels:
        read = read_values(array, f"column {self.name!r} of {batch.label}", self._as_labels)
        if read.is_blank:
            return read
        holds = _describe(read)
        held, where = self._first = self._first or (holds, batch.label)
        if holds != held:
            raise ValueError(
                f"The columns differ between batches: column {self.name!r} holds {held} in {where}, but "
                f"{holds} in {batch.label}. Give it one type in every batch."
            )
        return read


def _describe(read: Numbers | Labels) -> str:
    if isinstance(read, Labels):
        return HOLDS["category"]
    return HOLDS[read.kind] + (" with a time zone" if read.time_zone is not None else "")


class Feature:
    """Of numbers only their type is kept, and of labels a small code for each row."""

    def __init__(self) -> None:
        self._numbers: Numbers | None = None  # a single value, which stands for all
        self._code_of: dict[Category, int] = {}
        self._codes: list[tuple[slice, np.ndarray]] = []
        self._next_count: float | None = None  # while its values are whole numbers in a row
        self.counts_rows = True

    def add(self, read: Numbers | Labels, rows: slice) -> None:
        self.counts_rows = self.counts_rows and self._goes_on_counting(read)
        if isinstance(read, Numbers):
            self._add_numbers(read)
        elif not read.is_blank:
            codes = [self._code_of.setdefault(value, len(self._code_of)) for value in read.distinct]
            self._codes.append((rows, np.array([*codes, -1], self._code_type)[read.codes]))

    def whole(self, n_rows: int) -> Numbers | Labels:
        """All that is needed to learn the column."""
        if self._numbers is not None and not self._codes:
            return self._numbers
        codes = np.full(n_rows, -1, self._code_type)
        for rows, own in self._codes:
            codes[rows] = own
        return Labels(codes, list(self._code_of))

    @property
    def _code_type(self) -> np.dtype:
        return np.min_scalar_type(-len(self._code_of) - 1)

    def _add_numbers(self, read: Numbers) -> None:
        own = read._replace(values=np.array([np.nan if read.is_blank else 0], float_type(read.values.dtype)))
        before = self._numbers or own
        first = own if before.is_blank and not own.is_blank else before
        self._numbers = first._replace(
            values=np.fmax(before.values, own.values),  # in the wider of their types
            has_nanoseconds=before.has_nanoseconds or own.has_nanoseconds,
        )

    def _goes_on_counting(self, read: Numbers | Labels) -> bool:
        if not isinstance(read, Numbers) or read.kind != "number":
            return False
        start = np.floor(float(read.values[0])) if self._next_count is None else self._next_count
        self._next_count = start + len(read.values)
        return np.array_equal(read.values, start + np.arange(len(read.values)))


class Outcome:
    """A target or the weights, kept whole in as few bytes as will be read alike."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray | pd.Categorical] = []

    def add(self, array: Any) -> None:
        kind = array.dtype.kind
        if isinstance(array, np.ndarray) and kind in "biuf":
            self._parts.append(array.copy())  # a view would keep its whole batch
        elif kind == "f":
            self._parts.append(array.to_numpy(np.float64, na_value=np.nan, copy=True))
        elif kind == "i" and not array.isna().any():
            self._parts.append(array.to_numpy(np.int64, copy=True))
        else:
            self._parts.append(_as_categorical(array))

    def whole(self) -> np.ndarray | pd.Categorical:
        parts, self._parts = self._parts, []
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        return union_categoricals(list(map(_as_categorical, parts)))


def _as_categorical(array: Any) -> pd.Categorical:
    codes, distinct = factorize(array)
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))

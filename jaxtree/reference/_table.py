"""A table as Python lists. A missing value is None."""

import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

Entries = list[tuple[int, float]]  # the rows in a node, each with the fraction of it that is there

SMALLEST_FLOAT32 = 2.0**-126


@dataclass
class Column:
    name: Any
    is_categorical: bool
    is_float32: bool

    def read(self, series: pd.Series) -> list[Any]:
        convert = _category if self.is_categorical else self.number
        return [None if hole else convert(x) for x, hole in zip(series, series.isna(), strict=True)]

    def number(self, x: Any) -> float:
        if isinstance(x, datetime | timedelta):
            x = x.timestamp() if isinstance(x, datetime) else x.total_seconds()
        is_subnormal = abs(x) < (SMALLEST_FLOAT32 if self.is_float32 else sys.float_info.min)
        return 0.0 if is_subnormal else float(x)


@dataclass
class Table:
    columns: list[Column]
    cells: list[list[Any]]  # [column][row]
    classes: list[Any]  # empty for regression
    targets: list[Any]  # class indices (-1 for a class that training never saw), or numbers
    weights: list[float]

    @cached_property
    def entries(self) -> Entries:
        return [(row, 1.0) for row, weight in enumerate(self.weights) if weight > 0]

    @cached_property
    def total_weight(self) -> float:
        return sum(self.weights)

    @cached_property
    def distinct(self) -> list[list[Any]]:
        """Each column's values, in order."""
        return [in_order({cells[row] for row, _ in self.entries} - {None}) for cells in self.cells]


def find_columns(X: Any, categorical_features: Any) -> list[Column]:
    frame = pd.DataFrame(X)
    if isinstance(categorical_features, str) or categorical_features is None:
        named = list(frame.columns) if categorical_features == "all" else []
    elif np.asarray(categorical_features).dtype == bool:
        named = list(frame.columns[categorical_features])
    else:
        named = [x if isinstance(x, str) else frame.columns[x] for x in categorical_features]

    def is_categorical(name: Any, series: pd.Series) -> bool:
        if name in named or (series.dtype == "category" and categorical_features == "from_dtype"):
            return True
        numbers = Real | datetime | timedelta
        return any(isinstance(x, bool) or not isinstance(x, numbers) for x in series.dropna())

    return [Column(name, is_categorical(name, x), x.dtype == np.float32) for name, x in frame.items()]


def read_cells(X: Any, columns: list[Column]) -> list[list[Any]]:
    """Columns are matched by name where both sides have names, and otherwise by position."""
    frame = pd.DataFrame(X)
    names = [column.name for column in columns]
    if all(list(side) != list(range(len(side))) for side in (frame.columns, names)):
        frame = frame[names]
    return [column.read(series) for column, (_, series) in zip(columns, frame.items(), strict=True)]


def in_order(values: Any) -> list[Any]:
    """Sorted, numbers before text."""
    return sorted(values, key=lambda x: (isinstance(x, str), x))


def _category(x: Any) -> Any:
    return x if isinstance(x, Real) else str(x)

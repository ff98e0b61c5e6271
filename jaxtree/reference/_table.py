"""A table as Python lists. A missing value is None."""

import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.reference._criteria import Criterion, slices
from jaxtree.reference._settings import first_largest, reaches

Entries = list[tuple[int, float]]  # the rows in a node, each with the fraction of it that is there

SMALLEST_FLOAT32 = 2.0**-126


@dataclass
class Column:
    name: Any
    is_categorical: bool
    is_float32: bool
    order: list[Any] | None = None  # of ordered categories, which are read as their ranks

    def read(self, series: pd.Series) -> list[Any]:
        if self.order is not None:
            rank = {value: float(place) for place, value in enumerate(self.order)}
            return [rank.get(x) for x in series]
        convert = _category if self.is_categorical else self.number
        return [None if hole else convert(x) for x, hole in zip(series, series.isna(), strict=True)]

    def number(self, x: Any) -> float:
        if isinstance(x, datetime | timedelta):
            x = x.timestamp() if isinstance(x, datetime) else x.total_seconds()
        is_subnormal = abs(x) < (SMALLEST_FLOAT32 if self.is_float32 else sys.float_info.min)
        return 0.0 if is_subnormal else float(x)


@dataclass
class Outputs:
    classes: list[list[Any]]  # of each output; empty for regression
    costs: list[list[float]] | None = None  # [true class][predicted class]

    def shares(self, value: list[float]) -> list[list[float]]:
        """Each output's."""
        return [value[part] for part in slices([len(own) for own in self.classes])]

    def expected_costs(self, shares: list[float]) -> list[float]:
        """Of predicting each class. Without a cost matrix, every error costs 1."""
        classes = range(len(shares))
        return [sum(shares[c] * self.cost(c, guess) for c in classes) for guess in classes]

    def cost(self, true: int, guess: int) -> float:
        """A class that training never saw (-1) costs as much as the dearest."""
        if self.costs is None:
            return true != guess
        return self.costs[true][guess] if true >= 0 else max(row[guess] for row in self.costs)

    def choose(self, shares: list[float]) -> int:
        if self.costs is None:
            return first_largest(shares)
        expected = self.expected_costs(shares)
        return next(guess for guess, cost in enumerate(expected) if reaches(min(expected), cost))

    def answers(self, value: list[float]) -> list[Any]:
        pairs = zip(self.classes, self.shares(value), strict=True)
        return [classes[self.choose(shares)] for classes, shares in pairs] or value


@dataclass
class Table:
    columns: list[Column]
    cells: list[list[Any]]  # [column][row]
    outputs: Outputs
    criterion: Criterion
    targets: list[Any]  # class indices (-1 for one that training never saw) or numbers; tuples for several
    weights: list[float]

    @cached_property
    def entries(self) -> Entries:
        return [(row, 1.0) for row, weight in enumerate(self.weights) if weight > 0]

    @cached_property
    def total_weight(self) -> float:
        return sum(self.weights)

    @cached_property
    def evenness(self) -> float:
        """1 if the weights are equal, and less if not."""
        return 1 / sum((weight / self.total_weight) ** 2 for weight in self.weights) / len(self.entries)

    @cached_property
    def distinct(self) -> list[list[Any]]:
        """Each column's values, in order."""
        return [in_order({cells[row] for row, _ in self.entries} - {None}) for cells in self.cells]


def find_columns(X: Any, categorical_features: Any, ordered_features: Any) -> list[Column]:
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

    def column(index: int, name: Any, series: pd.Series) -> Column:
        order = None
        if isinstance(ordered_features, dict):
            order = ordered_features.get(name, ordered_features.get(index))
        elif ordered_features and series.dtype == "category" and series.cat.ordered:
            order = series.cat.categories
        if order is not None:
            return Column(name, False, False, list(order))
        return Column(name, is_categorical(name, series), series.dtype == np.float32)

    return [column(index, name, series) for index, (name, series) in enumerate(frame.items())]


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

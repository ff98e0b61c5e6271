"""What a model remembers of one column."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._columns.values import Category, ColumnKind

MAX_CATEGORIES = 65_535  # the largest max_categories
UNSEEN = -1  # the code of a value that training never saw


@dataclass(frozen=True, eq=False)
class Column:
    """A tree tests a category by its code: its index in `categories`, unless rare values were pooled."""

    name: str | None
    kind: ColumnKind = "number"
    is_float32: bool = False
    time_zone: str | None = None
    categories: np.ndarray | None = None  # objects, sorted, numbers before text
    is_rare: np.ndarray | None = None  # bool: the categories that share the last code

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def codes(self) -> np.ndarray:
        """The code of each category."""
        if self.is_rare is None:
            return np.arange(0 if self.categories is None else len(self.categories))
        return np.where(self.is_rare, np.count_nonzero(~self.is_rare), np.cumsum(~self.is_rare) - 1)

    @cached_property
    def n_codes(self) -> int:
        """0 for a numeric column."""
        return int(self.codes.max(initial=-1)) + 1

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
        code_of = self._code_of
        return [code_of.get(value, UNSEEN) if value == value else math.nan for value in values]

    def values_of(self, code: int) -> tuple[Category, ...]:
        """One category, or all the rare ones."""
        return self._values_of[code]

    def label_of(self, code: int) -> str:
        values = self.values_of(code)
        return str(values[0]) if len(values) == 1 else f"({len(values):,} rare values)"

    def threshold_value(self, threshold: float) -> Any:
        """A threshold as a value that compares with the user's own."""
        if self.kind == "number":
            return np.float32(threshold) if self.is_float32 else float(threshold)
        if not abs(threshold) < 2.0**62:
            return float(threshold)
        whole = math.floor(threshold)
        nanoseconds = math.floor((threshold - whole) * 1000)
        ticks, unit = (whole * 1000 + nanoseconds, "ns") if nanoseconds else (whole, "us")
        if self.kind == "duration":
            return pd.Timedelta(np.array(ticks, f"m8[{unit}]")[()])
        moment = pd.Timestamp(np.array(ticks, f"M8[{unit}]")[()])
        if self.time_zone is not None:
            moment = moment.tz_localize("UTC")
            with contextlib.suppress(KeyError, ValueError, OSError, NotImplementedError):
                moment = moment.tz_convert(self.time_zone)  # a zone that this machine lacks stays UTC
        return moment

    def threshold_label(self, threshold: float, decimals: int | None = None) -> str:
        """Up to 15 significant digits, a float32 in its shortest form, or a date."""
        value = self.threshold_value(threshold)
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            return str(value).removesuffix(" 00:00:00")
        if decimals is not None:
            value = round(float(value), decimals)
        elif isinstance(value, np.float32):
            value = float(str(value))
        return f"{value + 0.0:.15g}"


def title_of(name: str | None, index: int) -> str:
    """How a message names a column."""
    return f"column {index if name is None else repr(name)}"

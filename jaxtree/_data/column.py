"""What a model remembers of one column."""

from __future__ import annotations

import contextlib
import math
import re
from bisect import bisect_right
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data.names import Name
from jaxtree._data.spellings import other_spellings
from jaxtree._data.values import Category, ColumnKind, microseconds

MAX_CATEGORIES = 65_535  # the largest max_categories
UNSEEN = -1  # the code of a value that training never saw


@dataclass(frozen=True, eq=False)
class Column:
    """A tree tests a category by its code: its index in `categories`, unless rare values were pooled."""

    name: Name
    kind: ColumnKind = "number"
    is_float32: bool = False
    time_zone: str | None = None
    categories: np.ndarray | None = None  # objects: sorted, numbers before text; or in their own order
    is_rare: np.ndarray | None = None  # bool: the categories that share the last code
    has_nanoseconds: bool = False
    is_blank: bool = False  # a numeric column that had no known value in training
    is_ordered: bool = False  # if so, a value that is not among the categories is missing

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

    @property
    def is_ignored(self) -> bool:
        """With no value in training, it is never tested, and its type was an accident."""
        return self.is_blank or (self.kind == "category" and not self.n_codes)

    @property
    def takes_numbers(self) -> bool:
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
        code_of = self._code_of
        return [code_of[value] if value in code_of else self._code_of_stranger(value) for value in values]

    def _code_of_stranger(self, value: Category) -> float:
        if value != value:
            return math.nan
        codes = (self._code_of[other] for other in other_spellings(value) if other in self._code_of)
        return next(codes, math.nan if self.is_ordered else UNSEEN)

    def values_of(self, code: int) -> tuple[Category, ...]:
        """One category, or all the rare ones."""
        return self._values_of[code]

    def threshold_value(self, threshold: float) -> float | pd.Timestamp | pd.Timedelta:
        """A threshold as a value that parts the user's own as `predict` does."""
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
        """Times are rounded to floats, so several may equal the threshold. The last of them, and its unit."""
        whole = math.floor(threshold)
        if threshold % 1e6 == 0 and not self.has_nanoseconds:
            return whole, "us"
        is_fine = (self.has_nanoseconds or whole != threshold) and abs(whole) < 2**63 // 1000 - 10
        first, unit = ((whole - 4) * 1000, "ns") if is_fine else (whole, "us")
        nearby = range(first, first + 10_000)
        return nearby[bisect_right(nearby, threshold, key=lambda ticks: microseconds(ticks, unit)) - 1], unit

    def threshold_label(self, threshold: float, decimals: int | None = None) -> str:
        """The shortest text that reads back as the threshold, unless that is to be rounded."""
        value = self.threshold_value(threshold)
        if isinstance(value, float):
            return shortest(value if decimals is None else round(value, decimals))
        return re.sub(r"(\.\d*[1-9])0+\b", r"\1", str(value)).removesuffix(" 00:00:00")


def shortest(number: float) -> str:
    """The fewest digits that read back as the number."""
    return repr(float(number) + 0.0).removesuffix(".0")

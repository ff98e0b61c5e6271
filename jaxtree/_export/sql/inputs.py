"""The table's columns, read as `predict` reads them, and the values that tests compare them with."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from jaxtree._data import Category
from jaxtree._export.scorer import Input, Scorer, unused
from jaxtree._export.sql.dialect import Dialect
from jaxtree._export.sql.layout import Step, select

# SQLite's dates are text. Its functions round to milliseconds, so the second's fraction is kept apart.
_SQLITE_SECOND = "SUBSTR({x}, 1, 19) || LTRIM(SUBSTR({x}, 20), '.0123456789')"
_SQLITE_DATE = (
    f"DATETIME({_SQLITE_SECOND}) || RTRIM(SUBSTR(PRINTF('%.9f', '0' || SUBSTR({{x}}, 20)), 2), '.0')"
)
_MICROSECONDS = {
    "duckdb": "EPOCH_US({x})",
    "postgres": "EXTRACT(EPOCH FROM {x}) * 1000000",
    "sqlite": "STRFTIME('%s', SUBSTR({x}, 1, 19)) * 1e6 + ROUND(('0' || SUBSTR({x}, 20)) * 1e9) / 1e3",
}
_DUCKDB_NANOSECONDS = "EPOCH_NS({x}) // 1000 + EPOCH_NS({x}) % 1000 / 1000"


class SqlColumn:
    """A column of numbers."""

    def __init__(self, given: Input, sql: Dialect, zero_below: float = 0) -> None:
        self.input, self.sql, self.name = given, sql, sql.identifier(given.name)
        self._zero_below = zero_below

    def read(self, raw: str) -> str:
        """From the table's own value to one that tests can compare, which is NULL if it is missing."""
        value = self.sql.cast(raw, "DOUBLE")
        if self.sql.name in ("duckdb", "postgres"):
            value = f"NULLIF({value}, 'NaN')"
        if self._zero_below:
            return f"CASE WHEN ABS({value}) < {self._zero_below!r} THEN 0 ELSE {value} END"
        return value

    def threshold(self, threshold: float) -> str:
        return self.sql.number(threshold)

    def as_number(self) -> str:
        """The value that was read, as `predict`'s matrix holds it."""
        return self.name


class TimeColumn(SqlColumn):
    """Dates or durations."""

    def read(self, raw: str) -> str:
        if self.sql.name != "sqlite":
            return raw
        if self.input.column.kind == "duration":
            raise ValueError(
                f"Column {self.input.name!r} holds durations, which SQLite has no type for. "
                "Convert it with .dt.total_seconds(), and fit again."
            )
        return _SQLITE_DATE.format(x=raw)

    def threshold(self, threshold: float) -> str:
        column, value = self.input.column, self.input.column.threshold_value(threshold)
        if isinstance(value, pd.Timedelta):
            microseconds = int(value.asm8.astype("m8[us]").astype(np.int64))
            return self.sql.cast(f"'{Decimal(microseconds).scaleb(-6).normalize():f} seconds'", "INTERVAL")
        assert isinstance(value, pd.Timestamp)
        is_fine = self._has_nanoseconds or self.sql.name == "sqlite"
        text = str(value.asm8 if is_fine else value.asm8.astype("M8[us]")).replace("T", " ")  # in UTC
        text = text.rstrip("0").rstrip(".")
        if self.sql.name == "sqlite":
            return f"'{text}'"
        kind, zone = ("TIMESTAMP", "") if column.time_zone is None else ("TIMESTAMPTZ", "+00:00")
        return f"CAST('{text}{zone}' AS {kind}_NS)" if is_fine else self.sql.cast(f"'{text}{zone}'", kind)

    def as_number(self) -> str:
        template = _DUCKDB_NANOSECONDS if self._has_nanoseconds else _MICROSECONDS[self.sql.name]
        return self.sql.cast(template.format(x=self.name), "DOUBLE")

    @property
    def _has_nanoseconds(self) -> bool:
        return self.input.column.has_nanoseconds and self.sql.name == "duckdb"


class CategoryColumn(SqlColumn):
    """Values that share a code, as rare ones do, are read as the first of them. So tests stay short."""

    @cached_property
    def _literals(self) -> list[list[str]]:
        """By code."""
        literals: list[list[str]] = [[] for _ in range(self.input.column.n_codes)]
        is_number = self.input.category_type() == "number"
        for value, code in self.input.spellings().items():
            literals[code].append(self.sql.literal(value + 0 if is_number else value))  # type: ignore[operator]
        return literals

    def read(self, raw: str) -> str:
        kind, value = self.input.category_type(), raw
        if kind == "text":
            value = self.sql.cast(raw, "TEXT")
        elif kind == "number" and not any(map(_is_too_long_for_a_double, self.input.spellings())):
            value = super().read(raw)
        arms = [
            f"WHEN {value} IN ({', '.join(same[1:])}) THEN {same[0]}" for same in self._literals if same[1:]
        ]
        return f"CASE {' '.join(arms)} ELSE {value} END" if arms else value

    def among(self, codes: list[int], negated: bool = False) -> str:
        values = ", ".join(self._literals[code][0] for code in sorted(codes))
        if len(codes) == 1:
            return f"{self.name} {'<>' if negated else '='} {values}"
        return f"{self.name} {'NOT IN' if negated else 'IN'} ({values})"

    def as_number(self) -> str:
        arms = " ".join(f"WHEN {self.among([code])} THEN {code}" for code in range(len(self._literals)))
        return f"CASE {arms} WHEN {self.name} IS NOT NULL THEN -1 END"


def _is_too_long_for_a_double(value: Category) -> bool:
    return isinstance(value, int) and 2**53 <= abs(value) < 2**64


_KINDS = {"number": SqlColumn, "category": CategoryColumn, "datetime": TimeColumn, "duration": TimeColumn}


class Source:
    """The query's first step, which reads the tested columns and passes on the kept ones."""

    def __init__(self, scorer: Scorer, sql: Dialect, table: str | Sequence[str], keep: list[str]) -> None:
        parts = table.split(".") if isinstance(table, str) else table
        if not isinstance(parts, Sequence) or not parts:
            raise TypeError(f"table must be a table's name, or its parts, not {type(table).__name__}.")
        tested = [scorer.inputs[j].name for j in scorer.tested]
        sql.check_distinct(tested, "the model")
        self.sql, self._taken = sql, {*parts, *tested, *keep}

        # `predict` counts subnormal numbers as zero, which matters only to a threshold among them.
        tiny, nodes = float(np.finfo(scorer.dtype).tiny), scorer.nodes
        near_zero = set(nodes.joined("feature")[abs(nodes.joined("threshold")) < tiny].tolist())
        self.columns = {
            j: _KINDS[scorer.inputs[j].column.kind](scorer.inputs[j], sql, tiny if j in near_zero else 0)
            for j in scorer.tested
        }
        # With "t." before it, a name that the table lacks is an error. SQLite would take it for text.
        reads = [f"{column.read(f't.{column.name}')} AS {column.name}" for column in self.columns.values()]
        self.kept = []  # as the later steps call them
        for name in keep:
            self.kept.append(sql.identifier(unused(name, tested)))
            reads.append(f"t.{sql.identifier(name)} AS {self.kept[-1]}")
            tested.append(unused(name, tested))
        self._taken.update(tested)
        origin = f"{'.'.join(map(sql.identifier, parts))} AS t"
        self.step = Step(self.fresh("inputs"), select([[read] for read in reads or ["1 AS one"]], origin))

    def fresh(self, name: str) -> str:
        """A name for the query's own use, which hides none of the user's."""
        self._taken.add(name := unused(name, self._taken))
        return name

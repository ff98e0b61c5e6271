"""The building blocks of a SQL export: names and literals, the input columns, and the layout of lines."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import sqlglot
from sqlglot import exp

from jaxtree._data import Category, shortest
from jaxtree._export.flat_model import FlatModel, Input, unique_name

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_EXACT_DIGITS = 15  # DuckDB reads a longer number as a decimal, and rounds twice on the way to a double
_POSTGRES_NAME_BYTES = 63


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


# SQL is built as lists of lines, so that indenting leaves a line break within a name or a value alone.
Lines = list[str]


class Dialect:
    """Writes names, values and types so that one engine reads back exactly what is meant."""

    def __init__(self, name: str) -> None:
        self.name = {"postgresql": "postgres"}.get(str(name).lower(), str(name).lower())
        if not self.name or sqlglot.Dialect.get(self.name) is None:
            raise ValueError(
                f"dialect must be 'duckdb', 'sqlite', 'postgres' or another of SQLGlot's, not {name!r}."
            )
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()

    def cast(self, value: str, duckdb_type: str) -> str:
        return self._write(exp.Cast(this=exp.var(value), to=exp.DataType.build(duckdb_type, "duckdb")))

    def identifier(self, name: str) -> str:
        if not name:
            raise ValueError("SQL has no empty names. Give a name to the table and to each column.")
        return self._write(exp.to_identifier(_writable(name), quoted=True))

    def check_distinct(self, names: Sequence[str], where: str, with_case: bool = False) -> None:
        """Raise if the engine would treat two of the names as the same."""
        seen: dict[bytes, str] = {}
        for name in names:
            key = _writable(name).encode()
            key = key[:_POSTGRES_NAME_BYTES] if self.name == "postgres" else key if with_case else key.lower()
            if key in seen:
                raise ValueError(
                    f"In {self.name}, the columns {seen[key]!r} and {name!r} of {where} would have the same "
                    "name. Rename one, or leave it out."
                )
            seen[key] = name

    def literal(self, value: object) -> str:
        if isinstance(value, float):
            return self.number(value)
        return self._write(exp.convert(value if isinstance(value, int) else _writable(str(value))))

    def number(self, number: float) -> str:
        """Return a literal to compare with a double."""
        if math.isinf(number):
            if self.name == "sqlite":
                return str(number).replace("inf", "9e999")
            return self.cast(f"'{Decimal(number)}'", "DOUBLE")
        text = shortest(number)
        if self.name == "sqlite" and abs(Decimal(text) - Decimal(number)) > 0.48 * math.ulp(number):
            text = f"{number:.18g}"  # SQLite can misread a number that is almost half way between two doubles
        is_long = sum(map(str.isdigit, text)) > _EXACT_DIGITS
        return _with_exponent(text) if is_long and self.name != "postgres" else text

    def double(self, number: float) -> str:
        """Return a literal to calculate with. Without an exponent it would be an integer or a decimal."""
        text = self.number(number)
        return text if self.name == "postgres" or math.isinf(number) else _with_exponent(text)

    def as_double(self, value: str) -> str:
        """Cast an expression of `double` literals where needed: PostgreSQL reads them as decimals."""
        return f"CAST({value} AS DOUBLE PRECISION)" if self.name == "postgres" else value

    def greatest(self, values: list[str]) -> str:
        """Return the expression for the largest of the values."""
        max_arguments = 100  # SQLite limits a function's arguments
        if len(values) > max_arguments:
            return self.greatest(
                [self.greatest(values[i : i + max_arguments]) for i in range(0, len(values), max_arguments)]
            )
        function = "MAX" if self.name == "sqlite" else "GREATEST"
        return values[0] if len(values) == 1 else f"{function}({', '.join(values)})"

    def _write(self, expression: exp.Expr) -> str:
        return self._generator.generate(expression)


def _with_exponent(number: str) -> str:
    return number if "e" in number else f"{number}e0"


def _writable(text: str) -> str:
    """Return the text, or raise if SQL cannot hold it."""
    if _UNWRITABLE.search(text):
        raise ValueError(
            f"SQL cannot hold {text!r:.60}, which has a NUL or half a character. "
            "Remove that from the table, and fit again."
        )
    return text


class SqlColumn:
    """Reads a numeric column as `predict` does, and writes its thresholds."""

    def __init__(self, feature: Input, sql: Dialect, zero_below: float = 0) -> None:
        self.input, self.sql, self.name = feature, sql, sql.identifier(feature.name)
        self._zero_below = zero_below

    def read(self, raw: str) -> str:
        """Return the expression for the value that splits compare, which is NULL if it is missing."""
        value = self.sql.cast(raw, "DOUBLE")
        if self.sql.name in ("duckdb", "postgres"):
            value = f"NULLIF({value}, 'NaN')"
        if self._zero_below:
            return f"CASE WHEN ABS({value}) < {self._zero_below!r} THEN 0 ELSE {value} END"
        return value

    def threshold(self, threshold: float) -> str:
        """Return a threshold as a literal of the column's type."""
        return self.sql.number(threshold)

    def as_number(self) -> str:
        """Return the expression for the value as `predict` encodes it."""
        return self.name


class TimeColumn(SqlColumn):
    """A column of dates or durations."""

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
    """A categorical column. Values that share a code are read as the first of them, to keep splits short."""

    @cached_property
    def _literals(self) -> list[list[str]]:
        """The literals of each category code."""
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
        """Return the condition that the value is one of these categories, or none of them."""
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


class InputStep:
    """The query's first step, which reads the used features and passes on the kept columns."""

    def __init__(self, model: FlatModel, sql: Dialect, table: str | Sequence[str], keep: list[str]) -> None:
        parts = table.split(".") if isinstance(table, str) else table
        if not isinstance(parts, Sequence) or not parts:
            raise TypeError(f"table must be a table's name, or its parts, not {type(table).__name__}.")
        columns = [model.inputs[j].name for j in model.used_features]
        sql.check_distinct(columns, "the model")
        self.sql, self._taken = sql, {*parts, *columns, *keep}

        # `predict` counts subnormal numbers as zero, which matters only to a threshold among them.
        tiny, nodes = float(np.finfo(model.dtype).tiny), model.nodes
        near_zero = set(nodes.joined("feature")[abs(nodes.joined("threshold")) < tiny].tolist())
        self.columns = {
            j: _KINDS[model.inputs[j].column.kind](model.inputs[j], sql, tiny if j in near_zero else 0)
            for j in model.used_features
        }
        # With "t." before it, a name that the table lacks is an error. SQLite would take it for text.
        reads = [f"{column.read(f't.{column.name}')} AS {column.name}" for column in self.columns.values()]
        self.kept = []  # their names in the later steps
        for name in keep:
            self.kept.append(sql.identifier(unique_name(name, columns)))
            reads.append(f"t.{sql.identifier(name)} AS {self.kept[-1]}")
            columns.append(unique_name(name, columns))
        self._taken.update(columns)
        origin = f"{'.'.join(map(sql.identifier, parts))} AS t"
        self.step = Step(self.new_name("inputs"), select([[read] for read in reads or ["1 AS one"]], origin))

    def new_name(self, name: str) -> str:
        """Reserve a name for the query's own use, which hides none of the user's."""
        self._taken.add(name := unique_name(name, self._taken))
        return name


class Step(NamedTuple):
    """A common table expression of the WITH clause."""

    name: str
    body: Lines
    columns: Sequence[str] = ()  # if the body does not name them
    is_materialized: bool = False  # or the engine may compute it again for each use


def indented(lines: Lines) -> Lines:
    return ["  " + line for line in lines]


def surround(before: str, lines: Lines, after: str = "") -> Lines:
    """Put text before the first line and after the last."""
    lines = [before + lines[0], *lines[1:]]
    return [*lines[:-1], lines[-1] + after]


def listed(items: Iterable[Lines]) -> Lines:
    """Join the items with commas, one below the other."""
    *first, last = items
    return [*(line for item in first for line in surround("", item, ",")), *last]


def select(columns: Iterable[Lines], source: str) -> Lines:
    return ["SELECT", *indented(listed(columns)), f"FROM {source}"]


def case(arms: list[tuple[str, Lines]], otherwise: Lines | None = None) -> Lines:
    """Return a CASE expression. A CASE in its ELSE is merged into it."""
    if not arms:
        return otherwise or ["NULL"]
    lines = [line for condition, result in arms for line in _arm(f"WHEN {condition} THEN", result)]
    if otherwise is not None and otherwise[0] == "CASE":
        return ["CASE", *indented(lines), *otherwise[1:]]
    return ["CASE", *indented(lines + ([] if otherwise is None else _arm("ELSE", otherwise))), "END"]


def _arm(head: str, result: Lines) -> Lines:
    return [f"{head} {result[0]}"] if len(result) == 1 else [head, *indented(result)]

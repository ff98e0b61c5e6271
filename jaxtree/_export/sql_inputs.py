"""The first step of a SQL export, which reads each feature as `predict` reads it.

A query cannot know how a column is stored. A file's numbers may have been loaded as text, and its yes and no
as booleans, so the query asks for the type. Text that it cannot read stops it, and is never guessed at.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data import Category, shortest
from jaxtree._export.flat_model import FlatModel, unique_name
from jaxtree._export.sql_syntax import Dialect, Lines, Step, case, select, surround
from jaxtree._runtime.arrays import comparable

Arms = list[tuple[str, Lines]]

_NULL = ["NULL"]
_LENIENT = ("sqlite", "mysql", "clickhouse")  # they cast text that is no number to 0 or NULL
_SPACES = " \u00a0\u202f"
# How engines print a boolean, and the words that they load as one.
_BOOLEANS = {True: ("true", "1"), False: ("false", "0")}
_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y", "on"), True),
    **dict.fromkeys(("false", "no", "f", "n", "off"), False),
}
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+([ T].*)?")
_PRINTED_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class SqlColumn:
    """Reads a numeric column, and writes its thresholds."""

    def __init__(self, model: FlatModel, feature: int, sql: Dialect) -> None:
        self._model, self._feature, self.input, self.sql = model, feature, model.inputs[feature], sql
        self.name = sql.identifier(self.input.name)
        # With "t." before it, a name that the table lacks is an error. SQLite would take it for text.
        self._raw = f"t.{self.name}"
        self._settings: dict[str, Any] = model.cli_settings or {}
        self._options: dict[str, Any] = self._settings.get("options", {})
        self._is_text = sql.call("is_text", self._raw)
        self._text = f"TRIM({sql.call('text', self._raw)})"
        # The other engines refuse text that is no number, unless the command line knew how to read it.
        self._reads_text = bool(self._settings) or sql.name in _LENIENT

    def read(self) -> Lines:
        """Return the expression for the value that splits compare, which is NULL if it is missing."""
        sql, arms = self.sql, self._float32_arms()
        if self._reads_text:
            arms.append((self._is_text, self._number_from_text()))
        value = case(arms, [sql.call("double", self._raw)])
        for marker in self._missing_numbers():
            value = surround("NULLIF(", value, f", {sql.number(marker)})")
        if sql.name in ("duckdb", "postgres"):
            value = surround("NULLIF(", value, ", 'NaN')")
        elif sql.name == "clickhouse":
            value = case([(f"NOT isNaN({_one_line(value)})", value)])
        # `predict` counts subnormal numbers as zero, which matters only to a threshold among them.
        if (abs(self._thresholds) < (tiny := float(np.finfo(self._model.dtype).tiny))).any():
            value = case([(f"ABS({_one_line(value)}) < {tiny!r}", ["0"])], value)
        return value

    def threshold(self, threshold: float) -> str:
        """Return a threshold as a literal of the column's type."""
        return self.sql.number(float(self.input.column.threshold_label(threshold)))

    def as_number(self) -> str:
        """Return the expression for the value as `predict` encodes it."""
        return self.name

    def as_encoded(self, threshold: float) -> float:
        """Return a threshold to compare with `as_number`."""
        return float(self.input.column.threshold_label(threshold))

    @cached_property
    def _thresholds(self) -> np.ndarray:
        nodes = self._model.nodes
        thresholds = nodes.joined("threshold")[nodes.joined("feature") == self._feature]
        return np.array([self.as_encoded(t) for t in np.unique(thresholds[np.isfinite(thresholds)]).tolist()])

    def _float32_arms(self) -> Arms:
        """Return the arms that keep a float32 value on a threshold, where rounding has lifted it above."""
        sql, was_float32, value = self.sql, self.input.column.is_float32, self.sql.call("double", self._raw)
        rounded = comparable(self._thresholds, np.dtype(np.float32))
        is_lifted = (rounded > self._thresholds) & (abs(rounded) >= np.finfo(np.float32).tiny)
        lifted = dict(
            zip(rounded[is_lifted][::-1].tolist(), self._thresholds[is_lifted][::-1].tolist(), strict=True)
        )
        if not lifted or (sql.name == "sqlite" and not was_float32):  # SQLite's REAL is a double
            return []
        arms = [(f"{value} = {sql.float32(lifted[x], x)}", [sql.number(lifted[x])]) for x in sorted(lifted)]
        # A feature that was float32 in training may be stored as such values in a double.
        condition = f"NOT {self._is_text}" if was_float32 else sql.call("is_float32", self._raw)
        return [(condition, case(arms, [value]))]

    def _markers(self) -> list[str]:
        """Return the texts that stand for a missing value."""
        return list(dict.fromkeys(["", *map(str, self._options.get("na", ()))]))

    def _missing_numbers(self) -> list[float]:
        numbers = pd.to_numeric(pd.Series(self._markers()).str.replace(",", "."), errors="coerce")
        return sorted(set(numbers.dropna().tolist()))

    def _is_marker(self) -> str:
        return self.sql.is_among(self.sql.call("exact", self._text), self._markers())

    def _stop(self, problem: str, typed: str = "NULL") -> Lines:
        return [self.sql.stop(f"Column {self.input.name} {problem}", self._raw, typed)]

    def _number_from_text(self) -> Lines:
        """Return the expression that parses text with the marks and symbols of the training file."""
        sql, text, arms = self.sql, self._text, [(self._is_marker(), _NULL)]
        amount = self._settings.get("amounts", {}).get(self.input.name)
        decimal, thousands = (amount or self._options).get("decimal") or ".", self._options.get("thousands")
        dropped = list(_SPACES if thousands == " " else thousands or "")
        if amount:
            dropped = [amount["symbol"], *"()-−+'’", *_SPACES, "," if decimal == "." else "."]
        for old, new in [*((mark, "") for mark in dropped if mark), *([(",", ".")] * (decimal == ","))]:
            text = f"REPLACE({text}, {sql.literal(old)}, '{new}')"
        sign = ""
        if amount:  # an accountant writes a negative amount in brackets, and zero as a dash
            text = sql.concat(["'0'", text, f"'e{int(amount.get('exponent', 0))}'"])
            is_negative = " OR ".join(f"{self._text} LIKE '%{mark}%'" for mark in "-−(")
            sign = f" * CASE WHEN {is_negative} THEN -1 ELSE 1 END"
        number = [sql.call("double", text) + sign]
        if sql.name not in _LENIENT:
            return case(arms, number)
        stop = self._stop("has text that is no number", "0e0")
        return case([*arms, (sql.call("is_number", text), number)], stop)


class TimeColumn(SqlColumn):
    """A column of dates or durations."""

    def read(self) -> Lines:
        sql, column = self.sql, self.input.column
        if column.kind == "duration":
            if sql.name not in ("duckdb", "postgres"):
                raise ValueError(
                    f"Column {self.input.name!r} holds durations or times of day, which the export reads "
                    "only in duckdb and postgres. Convert it with .dt.total_seconds(), and fit again."
                )
            interval = [f"CAST({self._text} AS INTERVAL)"]
            return case([(self._is_marker(), _NULL)], interval) if self._settings else [self._raw]
        if not self._reads_text:
            return [self._raw]
        arms = [(f"{self._raw} IS NULL", _NULL)]
        if sql.name == "mysql" and column.time_zone is not None:  # it shows a TIMESTAMP in the session's zone
            is_shifted = f"CONVERT_TZ({self._raw}, @@time_zone, '+00:00') <> CAST({self._raw} AS DATETIME(6))"
            arms.append((is_shifted, self._stop("is in UTC. First run SET time_zone = '+00:00'")))
        if sql.name != "sqlite":
            # A ClickHouse time always has a zone. One that had none in training is read from its clock.
            is_clock = sql.name == "clickhouse" and column.time_zone is None
            arms.append(
                (f"NOT {self._is_text}", [self._cast(f"toString({self._raw})" if is_clock else self._raw)])
            )
        typed = self._cast("0" if sql.name == "clickhouse" else "NULL")  # it would skip a plain NULL
        stop = self._stop("has a value that is no ISO date, such as 2024-01-31", typed)
        arms.append((self._is_marker(), _NULL))
        arms += [(fits, [sql.parse_date(iso, self._cast(iso), stop[0])]) for fits, iso in self._date_forms()]
        return case(arms, stop)

    def _date_forms(self) -> list[tuple[str, str]]:
        """Return the ways to write a date: for each a condition on the text, and that text as ISO 8601."""
        text, forms = self._text, [(f"{self._text} LIKE '____-__-__%'", self._text)]
        style = self._settings.get("date_styles", {}).get(self.input.name)
        given = re.sub("[-/.%]", "", self._options.get("date_format") or "")[:3]
        order = {"day first": "dmY", "month first": "mdY", "--date-format": given}.get(style)
        for sizes in product((1, 2), (1, 2), (4,)) if order in ("dmY", "mdY") else ():
            starts = np.cumsum([1, *(size + 1 for size in sizes)]).tolist()
            parts: dict[str, list[str]] = {
                part: [f"'{'' if part == 'Y' else '-0'[: 3 - size]}'", f"SUBSTR({text}, {start}, {size})"]
                for part, start, size in zip(order or "", starts, sizes, strict=False)
            }
            iso = [parts["Y"][1], *parts["m"], *parts["d"], f"SUBSTR({text}, {starts[-1] - 1})"]
            pattern = "/".join("_" * size for size in sizes)
            forms.append(
                (f"REPLACE(REPLACE({text}, '.', '/'), '-', '/') LIKE '{pattern}%'", self.sql.concat(iso))
            )
        return forms

    def _cast(self, value: str) -> str:
        if self.sql.name == "clickhouse":
            return f"toDateTime64({value}, {9 if self._has_nanoseconds else 6}, 'UTC')"
        kind = "TIMESTAMP" if self.input.column.time_zone is None else "TIMESTAMPTZ"
        kind = "DATETIME(6)" if self.sql.name == "mysql" else kind + "_NS" * self._has_nanoseconds
        return f"CAST({value} AS {kind})"

    def threshold(self, threshold: float) -> str:
        column, value = self.input.column, self.input.column.threshold_value(threshold)
        if isinstance(value, pd.Timedelta):
            microseconds = int(value.asm8.astype("m8[us]").astype(np.int64))
            return f"CAST('{Decimal(microseconds).scaleb(-6).normalize():f} seconds' AS INTERVAL)"
        assert isinstance(value, pd.Timestamp)
        is_fine = self._has_nanoseconds or self.sql.name == "sqlite"
        text = str(value.asm8 if is_fine else value.asm8.astype("M8[us]")).replace("T", " ")  # in UTC
        text = text.rstrip("0").rstrip(".")
        has_zone = column.time_zone is not None and self.sql.name in ("duckdb", "postgres")
        return f"'{text}'" if self.sql.name == "sqlite" else self._cast(f"'{text}{'+00:00' * has_zone}'")

    def as_number(self) -> str:
        return self.sql.call(
            "double", self.sql.call("nanoseconds" if self._has_nanoseconds else "microseconds", self.name)
        )

    def as_encoded(self, threshold: float) -> float:
        return threshold

    @property
    def _has_nanoseconds(self) -> bool:
        return self.input.column.has_nanoseconds and self.sql.name in ("duckdb", "clickhouse")


class CategoryColumn(SqlColumn):
    """A categorical column. Values that share a code are read as the first of them, to keep splits short."""

    @cached_property
    def _is_numeric(self) -> bool:
        """Whether the values are compared as doubles. Booleans and long integers are compared as text."""
        spellings = self.input.spellings()
        return self.input.category_type() == "number" and not any(map(_is_too_long_for_a_double, spellings))

    @cached_property
    def _code_of(self) -> dict[Category, int]:
        """The code of each value that the query names."""
        named = self._model.named_categories(self._feature)
        if self._is_numeric:
            return named
        code_of: dict[Category, int] = {_as_text(value): code for value, code in named.items()}
        known = set(map(_as_text, self.input.spellings()))
        for value, code in named.items():
            for other in _other_texts(value) if self._settings or isinstance(value, bool) else ():
                if other not in known:
                    code_of.setdefault(other, code)
        return code_of

    @cached_property
    def _literals(self) -> dict[int, list[str]]:
        """The literals of each category code."""
        literals: dict[int, list[str]] = {}
        for value, code in self._code_of.items():
            literals.setdefault(code, []).append(self.sql.literal(value))
        return literals

    def read(self) -> Lines:
        value, arms = (_one_line(super().read()), []) if self._is_numeric else self._read_text()
        arms += [
            (f"{value} IN ({', '.join(same[1:])})", same[:1]) for same in self._literals.values() if same[1:]
        ]
        return case(arms, [value])

    def _read_text(self) -> tuple[str, Arms]:
        """Return the column as text, and the arms for missing values and for a column that is not text."""
        sql, texts = self.sql, list(map(str, self._code_of))
        is_padded, value = any(text != text.strip(" ") for text in texts), sql.call("text", self._raw)
        if is_padded and sql.name == "postgres":  # a cast strips the padding of a CHAR column
            value = f"CASE WHEN {self._raw} IS NOT NULL THEN CONCAT({self._raw}) END"
        value = sql.call("exact", self._text if self._settings and not is_padded else value)
        arms: Arms = []
        if self._settings or self.input.category_type() != "text":
            known = self.input.spellings()
            if markers := [text for text in self._markers() if text not in known]:
                arms.append((sql.is_among(value, markers), _NULL))
        if self.input.category_type() != "text":
            return value, arms

        codes_of: dict[str, set[int]] = {}
        is_boolean = all(text.lower() in _BOOLEAN_WORDS for text in texts)
        for text, code in self.input.spellings().items():
            for printed in _printed_forms(str(text), is_boolean):
                codes_of.setdefault(printed, set()).add(code)
        codes_of = {printed: codes for printed, codes in codes_of.items() if codes & self._literals.keys()}
        not_text = f"NOT {self._is_text}"
        stop = self._stop("was text in training, and has lost its spelling. Load it as text", "''")
        if any(
            _DATE.fullmatch(text) and not _PRINTED_DATE.fullmatch(text.removesuffix(" 00:00:00"))
            for text in texts
        ):
            arms.append((f"{not_text} AND NOT ({sql.is_among(value, texts)})", stop))
        changed = [
            (sql.is_among(value, [printed]), stop if len(codes) > 1 else self._literals[min(codes)][:1])
            for printed, codes in codes_of.items()
            if codes != {self._code_of.get(printed)}
        ]
        return value, [*arms, *((f"{not_text} AND {condition}", result) for condition, result in changed)]

    def among(self, codes: list[int], negated: bool = False) -> str:
        """Return the condition that the value is one of these categories, or none of them."""
        values = ", ".join(self._literals[code][0] for code in sorted(codes))
        if len(codes) == 1:
            return f"{self.name} {'<>' if negated else '='} {values}"
        return f"{self.name} {'NOT IN' if negated else 'IN'} ({values})"

    def threshold(self, threshold: float) -> str:
        return shortest(threshold)

    def as_number(self) -> str:
        arms = [f"WHEN {self.among([code])} THEN {code}" for code in sorted(self._literals)]
        if not self._model.is_ranked(self._feature):
            arms.append(f"WHEN {self.name} IS NOT NULL THEN -1")
        return f"CASE {' '.join(arms)} END"

    def as_encoded(self, threshold: float) -> float:
        return threshold


def _one_line(lines: Lines) -> str:
    return " ".join(line.lstrip(" ") for line in lines)


def _is_too_long_for_a_double(value: Category) -> bool:
    return isinstance(value, int) and 2**53 <= abs(value) < 2**64


def _as_text(value: Category) -> str:
    return _BOOLEANS[value][0] if isinstance(value, bool) else str(value)


def _other_texts(value: Category) -> list[str]:
    """Return the other spellings that a file may have for a category."""
    text = _as_text(value)
    if text.lower() in ("true", "false"):
        digits = [str(int(value)), str(float(value))] if isinstance(value, bool) else []
        return [text.lower(), text.title(), text.upper(), *digits]
    return [unicodedata.normalize("NFD", text)]


def _printed_forms(text: str, is_boolean: bool) -> Sequence[str]:
    """Return what an engine prints for a text that it has loaded as a boolean, a time of day or a number."""
    if text.lower() in _BOOLEAN_WORDS and (is_boolean or text.lower() in ("true", "false", "yes", "no")):
        return _BOOLEANS[_BOOLEAN_WORDS[text.lower()]]
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
        return [":".join(part.zfill(2) for part in [*text.split(":"), "0"][:3])]
    with suppress(ValueError):
        if np.isfinite(number := float(text)):
            return [text] if text.isdigit() and text == str(int(text)) else [shortest(number), repr(number)]
    return []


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
        self.columns = {j: _KINDS[model.inputs[j].column.kind](model, j, sql) for j in model.used_features}
        reads = [surround("", sql.unjitted(c.read()), f" AS {c.name}") for c in self.columns.values()]
        # These engines would repeat a column's expression at each split.
        is_long = sql.name in ("sqlite", "postgres", "mysql") and any(len(read) > 1 for read in reads)
        self.kept = []  # their names in the later steps
        for name in keep:
            self.kept.append(sql.identifier(unique_name(name, columns)))
            reads.append([f"t.{sql.identifier(name)} AS {self.kept[-1]}"])
            columns.append(unique_name(name, columns))
        self._taken.update(columns)
        self.n_columns = len(reads)
        origin = f"{'.'.join(map(sql.identifier, parts))} AS t"
        self.step = Step(self.new_name("inputs"), select(reads or [["1 AS one"]], origin), (), is_long)

    def new_name(self, name: str) -> str:
        """Reserve a name for the query's own use, which hides none of the user's."""
        self._taken.add(name := unique_name(name, self._taken))
        return name

"""The building blocks of a SQL export: each engine's names, literals and functions, and the layout."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from jaxtree._data import shortest

# The tests run each of these on its engine.
DIALECTS = ("duckdb", "sqlite", "postgres", "mysql", "clickhouse")
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql"}

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_EXACT_DIGITS = 15  # DuckDB reads a longer number as a decimal, and rounds twice on the way to a double
_POSTGRES_NAME_BYTES = 63
JIT_LINES = 100  # PostgreSQL takes longer to compile more lines than to run them on most tables

# SQLite's dates are text. Its functions round to milliseconds, so the second's fraction is kept apart.
_SQLITE_DATE = (
    "DATETIME(SUBSTR({x}, 1, 19) || LTRIM(SUBSTR({x}, 20), '.0123456789'))"
    " || RTRIM(SUBSTR(PRINTF('%.9f', '0' || SUBSTR({x}, 20)), 2), '.0')"
)
_MYSQL_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+(Z|[+]00:00)?)?$"  # its cast drops what follows

# Each engine's expression for a function of x. "*" stands for the engines that are not named.
_FUNCTIONS = {
    "double": {
        "*": "CAST({x} AS DOUBLE)",
        "sqlite": "CAST({x} AS REAL)",
        "postgres": "CAST({x} AS DOUBLE PRECISION)",
        "clickhouse": "toFloat64({x})",
    },
    "text": {"*": "CAST({x} AS TEXT)", "mysql": "CONVERT({x} USING utf8mb4)", "clickhouse": "toString({x})"},
    # Text that equals only itself, whatever the column's collation.
    "exact": {
        "*": '{x} COLLATE "C"',
        "sqlite": "{x} COLLATE BINARY",
        "mysql": "CAST({x} AS BINARY)",
        "clickhouse": "{x}",
    },
    "is_text": {
        "duckdb": "TYPEOF({x}) LIKE 'VARCHAR%'",
        "sqlite": "TYPEOF({x}) = 'text'",
        "postgres": "PG_TYPEOF({x}) = ANY(CAST('{{text, varchar, bpchar}}' AS REGTYPE[]))",
        "mysql": "(CHARSET({x}) <> 'binary')",
        "clickhouse": "(toTypeName({x}) LIKE '%String%')",
    },
    "is_float32": {
        "duckdb": "TYPEOF({x}) = 'FLOAT'",
        "postgres": "PG_TYPEOF({x}) = CAST('real' AS REGTYPE)",
        # A FLOAT is printed with six digits, and any other number in full.
        "mysql": "CHARSET({x}) = 'binary' AND CAST(CAST({x} AS CHAR) AS DOUBLE) <> {x}",
        "clickhouse": "toTypeName({x}) LIKE '%Float32%'",
    },
    "float32": {"*": "CAST({x} AS REAL)", "mysql": "CAST({x} AS FLOAT)", "clickhouse": "toFloat32({x})"},
    "is_number": {
        "sqlite": "CAST({x} AS REAL) = {x}",  # beside a number, text is converted if all of it is one
        "mysql": "{x} REGEXP '^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$'",
        "clickhouse": "toFloat64OrNull({x}) IS NOT NULL",
    },
    "microseconds": {
        "duckdb": "EPOCH_US({x})",
        "sqlite": "STRFTIME('%s', SUBSTR({x}, 1, 19)) * 1e6 + ROUND(('0' || SUBSTR({x}, 20)) * 1e9) / 1e3",
        "postgres": "EXTRACT(EPOCH FROM {x}) * 1000000",
        "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {x})",
        "clickhouse": "toUnixTimestamp64Micro({x})",
    },
    "nanoseconds": {  # as microseconds
        "duckdb": "EPOCH_NS({x}) // 1000 + EPOCH_NS({x}) % 1000 / 1000",
        "clickhouse": "intDiv(toUnixTimestamp64Nano({x}), 1000) + toUnixTimestamp64Nano({x}) % 1000 / 1000",
    },
    # A condition that fails with an error that quotes the message. Only two engines have a function for that.
    "error": {
        "duckdb": "ERROR({message} || ': ' || CAST({x} AS TEXT))",
        "sqlite": "JSON_EXTRACT('{{}}', {message} || ': ' || {x})",
        "postgres": "CAST({message} || ': ' || CAST({x} AS TEXT) AS BOOLEAN)",
        "mysql": "EXP(710 + LENGTH(CONCAT({message}, {x}))) > 0",
        "clickhouse": "throwIf({x} IS NOT NULL, {message})",
    },
}

# SQL is built as lists of lines, so that indenting leaves a line break within a name or a value alone.
Lines = list[str]


class Dialect:
    """Writes names, values and types so that one engine reads back exactly what is meant."""

    def __init__(self, name: str) -> None:
        self.name = _OTHER_NAMES.get(str(name).lower(), str(name).lower())
        if self.name not in DIALECTS:
            raise ValueError(
                f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {name!r}. Other engines "
                "read text, dates and NULL in ways of their own, so use export_onnx for them."
            )
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()

    def call(self, function: str, x: str, **others: str) -> str:
        """Return the engine's expression for one of `_FUNCTIONS`."""
        forms = _FUNCTIONS[function]
        return (forms.get(self.name) or forms["*"]).format(x=x, **others)

    def stop(self, message: str, column: str, typed: str) -> str:
        """Return an expression that stops the query where the column is not NULL.

        `typed` is any value of the type that is expected.
        """
        return f"CASE WHEN {self.call('error', column, message=self.literal(message))} THEN {typed} END"

    def concat(self, texts: list[str]) -> str:
        return f"CONCAT({', '.join(texts)})" if self.name == "mysql" else f"({' || '.join(texts)})"

    def is_among(self, value: str, texts: Sequence[str]) -> str:
        literals = ", ".join(map(self.literal, texts))
        return f"{value} = {literals}" if len(texts) == 1 else f"{value} IN ({literals})"

    def parse_date(self, text: str, cast: str, otherwise: str) -> str:
        """Return the expression that reads ISO 8601 text, where a `cast` alone would not refuse the rest."""
        if self.name == "sqlite":
            return f"COALESCE({_SQLITE_DATE.format(x=text)}, {otherwise})"
        if self.name == "mysql":
            return f"COALESCE(CASE WHEN {text} REGEXP '{_MYSQL_DATE}' THEN {cast} END, {otherwise})"
        return cast

    def float32(self, number: float, rounded: float) -> str:
        """Return the expression for a number that is rounded to float32."""
        return self.number(rounded) if self.name == "sqlite" else self.call("float32", self.double(number))

    def unjitted(self, lines: Lines) -> Lines:
        """Return a long expression in a form that does not start PostgreSQL's JIT compiler.

        The planner starts it by the query's cost. Of a subquery with a LIMIT, it counts only the fraction
        of the rows that are fetched.
        """
        if self.name != "postgres" or sum(map(len, lines)) < 10 * JIT_LINES:
            return lines
        note = "-- Adds no row, and keeps the JIT compiler from starting."
        padding = "UNION ALL SELECT NULL FROM GENERATE_SERIES(1, 1000000) WHERE RANDOM() < 0 LIMIT 1"
        return ["(", *indented([*surround("SELECT ", lines), note, padding]), ")"]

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
        if self.name == "mysql" and isinstance(value, str) and "\\" in self._write(exp.convert(value)):
            return f"_utf8mb4 X'{_writable(value).encode().hex()}'"  # a server may or may not read escapes
        return self._write(exp.convert(value if isinstance(value, int) else _writable(str(value))))

    def number(self, number: float) -> str:
        """Return a literal to compare with a double."""
        if math.isinf(number):
            if self.name == "sqlite":
                return str(number).replace("inf", "9e999")
            if self.name == "mysql":  # which has no infinity
                return repr(math.copysign(sys.float_info.max, number))
            return self.call("double", f"'{Decimal(number)}'")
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

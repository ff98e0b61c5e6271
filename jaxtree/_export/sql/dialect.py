"""Names, values and types, spelt so that one engine reads back exactly what is meant."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import sqlglot
from sqlglot import exp

from jaxtree._data import shortest

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_EXACT_DIGITS = 15  # DuckDB reads a longer number as a decimal, and rounds twice on the way to a double
_POSTGRES_NAME_BYTES = 63


class Dialect:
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
        """Refuse two names that the engine takes for one."""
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
        """To compare with a double."""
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
        """To calculate with. Without an exponent it would be an integer or a decimal."""
        text = self.number(number)
        return text if self.name == "postgres" or math.isinf(number) else _with_exponent(text)

    def as_double(self, value: str) -> str:
        """Of an expression whose numbers came from `double`. To PostgreSQL, every literal is a decimal."""
        return f"CAST({value} AS DOUBLE PRECISION)" if self.name == "postgres" else value

    def greatest(self, values: list[str]) -> str:
        most = 100  # SQLite limits a function's arguments
        if len(values) > most:
            return self.greatest([self.greatest(values[i : i + most]) for i in range(0, len(values), most)])
        function = "MAX" if self.name == "sqlite" else "GREATEST"
        return values[0] if len(values) == 1 else f"{function}({', '.join(values)})"

    def _write(self, expression: exp.Expr) -> str:
        return self._generator.generate(expression)


def _with_exponent(number: str) -> str:
    return number if "e" in number else f"{number}e0"


def _writable(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise ValueError(
            f"SQL cannot hold {text!r:.60}, which has a NUL or half a character. "
            "Remove that from the table, and fit again."
        )
    return text

"""What a column holds, judged from all its rows, and the SQL that reads it so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jaxtree._cli.dates import GIVEN, ISO, LOOKS_LIKE_DATE, STYLES, date_sql
from jaxtree._cli.messages import UserError, note, quoted
from jaxtree._cli.table import Table, literal
from jaxtree._columns.values import ColumnKind

NEARLY_ALL = 0.8  # with this share of numbers or dates, the other values are taken for mistakes
FEW_VALUES = 10
COLUMNS_AT_ONCE = 50

_SPACES = " \u00a0\u202f"
_NUMBER_IN_ANY_STYLE = rf"[-+−]?(\d{{1,3}}([.,'{_SPACES}]\d{{2,3}})*[.,'{_SPACES}]\d{{3}}|\d+)([.,]\d+)?"
_NUMBER_WITH_UNIT = rf"[-+]?[$€£¥]?[{_SPACES}]?{_NUMBER_IN_ANY_STYLE}[{_SPACES}]?[^\d\s]{{0,6}}"
_PARQUET_KINDS: dict[ColumnKind, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)",
    "datetime": r"DATE|TIMESTAMP[\w ]*",
    "duration": "INTERVAL",
}


@dataclass(frozen=True)
class Reading:
    kind: ColumnKind
    sql: str
    date_style: str | None = None


def take_census(table: Table, indices: Sequence[int]) -> None:
    """Count what a text file's columns hold. In a wide table, a query for each would be slow.

    For each: its known values, its numbers, its values with a digit, and whether it has codes such as 007.
    """
    waiting = [index for index in indices if index not in table.census]
    for start in range(0, len(waiting), COLUMNS_AT_ONCE):
        batch = waiting[start : start + COLUMNS_AT_ONCE]
        texts = ", ".join(f"{table.text(i)} AS t{i}" for i in batch)
        numbers = ", ".join(f"{_number_sql(table, f't{i}')} AS n{i}" for i in batch)
        counts = ", ".join(
            f"""[count(t{i}), count(n{i}), count_if(n{i} IS NOT NULL OR regexp_matches(t{i}, '\\d'))::BIGINT,
                (bool_or(t{i} LIKE '0_%' AND regexp_full_match(t{i}, '0\\d+'))
                    AND bool_or(n{i} != floor(n{i})) IS NOT true)::BIGINT]"""
            for i in batch
        )
        found = table.one(f"SELECT {counts} FROM (SELECT *, {numbers} FROM (SELECT {texts} FROM data))")
        table.census.update(zip(batch, found, strict=True))


def infer(table: Table, index: int) -> Reading:
    """How to read a column for training."""
    if not table.is_text:
        return _as_stored(table, index)
    text, number = table.text(index), _number_sql(table, table.text(index))
    take_census(table, [index])
    n_known, n_numbers, n_with_digit, is_code = table.census[index]
    nearly_all = NEARLY_ALL * n_known
    if n_numbers == n_known and not is_code:
        return Reading("number", number)
    if n_with_digit < nearly_all:
        return Reading("category", text)

    given = date_sql("text", GIVEN, table.options.date_format) if table.options.date_format else "NULL"
    n_values, n_numeric, n_with_unit, n_dates = table.one(f"""
        SELECT count(*),
            sum(n * ({_number_sql(table, "text")} IS NOT NULL
                OR regexp_full_match(text, {literal(_NUMBER_IN_ANY_STYLE)}))::INT),
            sum(n * regexp_full_match(text, {literal(_NUMBER_WITH_UNIT)})::INT),
            sum(n * (regexp_matches(text, '{LOOKS_LIKE_DATE}') OR {given} IS NOT NULL)::INT)
        FROM {_distinct(table, index)}
    """)
    if n_dates >= nearly_all and (dates := _dates(table, index, None, required=False)):
        return dates
    if not is_code and n_numeric >= nearly_all:
        raise _not_a_number(table, index, "is nearly all numbers", can_be_text=True)
    if not is_code and n_with_unit >= nearly_all and n_values > FEW_VALUES:
        note(
            f"column {quoted(table.names[index])} looks like numbers with a unit, such as "
            f"{_first(table, index, f'{number} IS NULL')}. It is read as categories; "
            "take the unit out of the file to have numbers.",
            "Warning",
        )
    return Reading("category", text)


def as_category(table: Table, index: int) -> Reading:
    """For a column that the user calls categorical. Parquet's numbers keep their type."""
    if not table.is_text and (stored := _as_stored(table, index)).kind == "number":
        return Reading("category", stored.sql)
    return Reading("category", f"c{index}" if table.types[index] == "BOOLEAN" else table.text(index))


def conform(table: Table, index: int, kind: ColumnKind, date_style: str | None = None) -> Reading:
    """How to read a column whose kind is already settled. Categories come as text."""
    text = table.text(index)
    if kind == "category":
        return Reading(kind, text)
    if (stored := _as_stored(table, index)).kind == kind:
        return stored
    if kind == "datetime":
        dates = _dates(table, index, date_style, required=True)
        assert dates is not None
        return dates
    if kind == "duration":
        duration = f"try_cast({text} AS INTERVAL)"
        if odd := _first(table, index, f"{duration} IS NULL"):
            raise UserError(
                f"{_column(table, index)} must hold durations, such as '2 days 01:30:00', but has {odd}. "
                "If that marks a missing value, give it to --na."
            )
        return Reading(kind, duration)
    take_census(table, [index])
    n_known, n_numbers, _, _ = table.census[index]
    if n_numbers < n_known:
        raise _not_a_number(table, index, "must hold numbers", can_be_text=False)
    return Reading(kind, _number_sql(table, text))


def _as_stored(table: Table, index: int) -> Reading:
    stored, column = table.types[index], f"c{index}"
    kind: ColumnKind = next(
        (kind for kind, types in _PARQUET_KINDS.items() if re.fullmatch(types, stored)), "category"
    )
    if kind == "datetime":
        return Reading(kind, column if stored == "TIMESTAMP_NS" else f"{column}::TIMESTAMP")
    if kind == "category" and stored != "BOOLEAN":
        return Reading(kind, table.text(index))
    return Reading(kind, column)


def _number_sql(table: Table, text: str) -> str:
    """SQL for the number that `text` spells, or NULL."""
    decimal, thousands = table.options.decimal, table.options.thousands
    if thousands:
        # Only whole groups count, so that 12,5 is not read as 125.
        mark = f"[{_SPACES if thousands == ' ' else thousands}]"
        grouped = literal(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?")
        plain = f"regexp_replace({text}, {literal(mark)}, '', 'g')"
        text = f"(CASE WHEN regexp_full_match({text}, {grouped}) THEN {plain} ELSE {text} END)"
    if decimal == ",":
        text = f"replace(replace({text}, '.', '?'), ',', '.')"
    # DuckDB alone would take 1_2 and nan for numbers.
    return f"nullif(try_cast(replace({text}, '_', '?') AS DOUBLE), 'nan'::DOUBLE)"


def _not_a_number(table: Table, index: int, expected: str, can_be_text: bool) -> UserError:
    odd = _first(table, index, f"{_number_sql(table, table.text(index))} IS NULL")
    return UserError(
        f"{_column(table, index)} {expected}, but has {odd}. If that marks a missing value, give it to --na. "
        "If it is a number, give its marks with --decimal and --thousands, or correct it to plain digits."
        + (" If the column is text, name it with --categorical." if can_be_text else "")
    )


def _dates(table: Table, index: int, remembered: str | None, required: bool) -> Reading | None:
    """The one style that fits every value. None if the column is not dates after all."""
    given_format = table.options.date_format

    def reading(style: str) -> Reading:
        return Reading("datetime", date_sql(table.text(index), style, given_format), style)

    def share_read(style: str) -> float:
        is_read = f"({date_sql('text', style, given_format)} IS NOT NULL)::INT"
        return table.one(f"SELECT coalesce(sum(n * {is_read}) / sum(n), 1) FROM {_distinct(table, index)}")[0]

    # These leave no doubt, so the first that fits is taken.
    settled = [*([GIVEN] if given_format else []), ISO, *([remembered] if remembered in STYLES else [])]
    shares = {}
    for style in (*settled, *STYLES):
        shares[style] = share_read(style)
        if shares[style] == 1 and style in settled:
            return reading(style)

    best = max(shares, key=lambda style: shares[style])
    fitting = [style for style in shares if shares[style] == 1]
    if len(fitting) == 1:
        return reading(best)
    or_text = "" if required else " If the column is text, name it with --categorical."
    if fitting:
        example = _first(table, index, f"{reading(fitting[0]).sql} != {reading(fitting[1]).sql}")
        raise UserError(
            f"{_column(table, index)} has dates that could be {' or '.join(fitting)}, such as "
            f"{example or _first(table, index, 'true')}. Say which with --date-format: "
            f"'%d/%m/%Y' reads 31/01/2024, and '%m/%d/%Y' reads 01/31/2024.{or_text}"
        )
    if required or shares[best] >= NEARLY_ALL:
        raise UserError(
            f"{_column(table, index)} {'must hold' if required else 'is nearly all'} dates, but has "
            f"{_first(table, index, f'{reading(best).sql} IS NULL')}. If that marks a missing value, give "
            f"it to --na. If it is a date, give its form with --date-format, such as '%d/%m/%Y'.{or_text}"
        )
    return None


def _distinct(table: Table, index: int) -> str:
    return f"(SELECT {table.text(index)} AS text, count(*) AS n FROM data WHERE text IS NOT NULL GROUP BY 1)"


def _first(table: Table, index: int, condition: str) -> str | None:
    """The first known value for which the condition holds, and where it is."""
    text = table.text(index)
    where = f"WHERE {text} IS NOT NULL AND {condition} LIMIT 1"
    if not table.one(f"SELECT 1 FROM data {where}"):  # the usual case, and quicker without row numbers
        return None
    row, value = table.one(f"SELECT n, {text} FROM (SELECT row_number() OVER () AS n, * FROM data) {where}")
    return f"{quoted(value)} in data row {row:,}"


def _column(table: Table, index: int) -> str:
    return f"Column {quoted(table.names[index])} of {table.path}"

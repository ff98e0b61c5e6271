"""What a column holds, judged from all its rows, and the SQL that reads it so."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxtree._cli.messages import UserError, note, quoted
from jaxtree._cli.reading.amounts import Amounts, find_amounts
from jaxtree._cli.reading.dates import (
    ABBREVIATED_ZONE,
    GIVEN,
    HAS_NANOSECONDS,
    HAS_ZONE,
    ISO,
    LOOKS_LIKE_DATE,
    STYLES,
    date_sql,
    with_nanoseconds,
)
from jaxtree._cli.reading.sql import SPACES, is_code_sql, literal, number_sql
from jaxtree._cli.reading.table import Reading, Table
from jaxtree._data import HOLDS, ColumnKind, Labels, read_values, shortest

NEARLY_ALL = 0.8  # with this share of numbers or dates, the other values are taken for mistakes
FEW_VALUES = 10
MOST_UNITS = 4  # with more endings, the values are codes
COLUMNS_AT_ONCE = 50

_NUMBER_IN_ANY_STYLE = rf"[-+−]?(\d{{1,3}}([.,'{SPACES}]\d{{2,3}})*[.,'{SPACES}]\d{{3}}|\d+)([.,]\d+)?"
_AMOUNT = rf"^[-+]?[$€£¥]?[{SPACES}]?{_NUMBER_IN_ANY_STYLE}[{SPACES}]?"
_NUMBER_WITH_UNIT = rf"{_AMOUNT}([^-_#\d\s][^\d\s]{{0,5}})?"
_DURATION = r"-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?"  # as pandas writes them
_PARQUET_KINDS: dict[ColumnKind, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)",
    "datetime": r"DATE|TIMESTAMP[\w ]*",
    "duration": "INTERVAL",
}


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
                (bool_or({is_code_sql(f"t{i}")})
                    AND bool_or(n{i} != floor(n{i})) IS NOT true)::BIGINT]"""
            for i in batch
        )
        found = table.one(f"SELECT {counts} FROM (SELECT *, {numbers} FROM (SELECT {texts} FROM data))")
        table.census.update(zip(batch, found, strict=True))


def infer(table: Table, index: int) -> Reading:
    """How to read a column for training."""
    if not table.is_untyped(index):
        return _as_stored(table, index)
    text, number = table.text(index), _number_sql(table, table.text(index))
    take_census(table, [index])
    n_known, n_numbers, n_with_digit, is_code = table.census[index]
    nearly_all = NEARLY_ALL * n_known
    if n_numbers == n_known and not is_code:
        return Reading("number", number)
    if n_with_digit < nearly_all:
        return Reading("category", text)

    if amounts := find_amounts(table, index):
        return _amounts(table, index, amounts, is_news=True)

    given = date_sql("text", GIVEN, table.options.date_format) if table.options.date_format else "NULL"
    n_values, n_numeric, n_with_unit, n_units, n_durations, n_with_clock, n_dates = table.one(f"""
        SELECT count(*),
            sum(n * ({_number_sql(table, "text")} IS NOT NULL
                OR regexp_full_match(text, {literal(_NUMBER_IN_ANY_STYLE)}))::INT),
            sum(n * regexp_full_match(text, {literal(_NUMBER_WITH_UNIT)})::INT),
            count(DISTINCT regexp_replace(text, {literal(_AMOUNT)}, ''))
                FILTER (regexp_full_match(text, {literal(_NUMBER_WITH_UNIT)})),
            sum(n * regexp_full_match(text, '{_DURATION}')::INT),
            sum(n * (regexp_full_match(text, '{_DURATION}') AND contains(text, ':'))::INT),
            sum(n * (regexp_matches(text, '{LOOKS_LIKE_DATE}') OR {given} IS NOT NULL)::INT)
        FROM {table.distinct(index)}
    """)
    if n_durations == n_known or n_with_clock >= nearly_all:  # '30 days' beside 'never' is a category
        return _durations(table, index)
    if n_dates >= nearly_all and (dates := _dates(table, index, None, required=False)):
        return dates
    if not is_code and n_numeric >= nearly_all:
        raise _not_a_number(table, index, "is nearly all numbers", can_be_text=True)
    if not is_code and n_with_unit >= nearly_all and n_values > FEW_VALUES and n_units <= MOST_UNITS:
        example = table.first(index, f"{number} IS NULL")
        odd = table.first(index, f"NOT regexp_full_match({text}, {literal(_NUMBER_WITH_UNIT)})")
        note(
            f"column {quoted(table.names[index])} looks like numbers with a unit, such as {example}. It is "
            "read as categories; to have numbers, leave no unit but one sign of money or % throughout."
            + (f" It also has {odd}; if that marks a missing value, give it to --na." if odd else ""),
            "Warning",
        )
    return Reading("category", text)


def as_category(table: Table, index: int) -> Reading:
    """For a column that the user calls categorical. Numbers and booleans keep their type."""
    stored = _as_stored(table, index)
    if stored.kind == "number" or table.types[index] == "BOOLEAN":
        return replace(stored, kind="category")
    if table.is_untyped(index):  # only if nothing is lost, as it would be of 007 or 1.10
        text, number = table.text(index), _number_sql(table, table.text(index))
        is_plain = f"coalesce({number}::VARCHAR IN ({text}, {text} || '.0') AND abs({number}) < 1e15, false)"
        if not table.first(index, f"NOT {is_plain}"):
            has_fractions = table.first(index, f"{number} != floor({number})")
            return Reading("category", number if has_fractions else f"{number}::BIGINT")
    return as_text(table, index)


def as_text(table: Table, index: int, categories: Collection[object] = ()) -> Reading:
    """The `categories` of a model are never taken for missing, as NA would be."""
    stored = _as_stored(table, index)
    if stored.stored is not None or stored.kind == "duration":
        return replace(stored, kind="category", convert=_spell)
    return Reading("category", table.text(index, categories))


def conform(
    table: Table, index: int, kind: ColumnKind, date_style: str | None = None, amounts: Amounts | None = None
) -> Reading:
    """How to read a column whose kind is already settled, and perhaps its style. Categories come as text."""
    if kind == "category":
        return as_text(table, index)
    if (stored := _as_stored(table, index)).kind == kind:
        return _without_symbol(table, index, stored, amounts)
    if kind == "number" and table.types[index] == "BOOLEAN":
        return Reading(kind, f"{stored.sql}::DOUBLE")
    if stored.kind != "category" and (odd := table.first(index, "true")):
        raise UserError(
            f"{table.describe(index)} must hold {HOLDS[kind]}, but holds {HOLDS[stored.kind]}, "
            f"such as {odd}. Save it with the type that it had in training."
        )
    if kind == "datetime":
        dates = _dates(table, index, date_style, required=True)
        assert dates is not None
        return dates
    if kind == "duration":
        return _durations(table, index)
    take_census(table, [index])
    n_known, n_numbers, _, _ = table.census[index]
    if n_numbers == n_known:
        return _without_symbol(table, index, Reading(kind, _number_sql(table, table.text(index))), amounts)
    found = find_amounts(table, index, amounts)
    # Without its sign, 13% could have been 13 in training, or 0.13.
    if found and (found.symbol == amounts.symbol if amounts else not found.is_percent):
        return _amounts(table, index, found, is_news=amounts is None)
    if amounts:
        odd = table.first(index, f"{amounts.sql(table.text(index))} IS NULL")
        raise UserError(
            f"{table.describe(index)} must hold amounts in {amounts.symbol}, as in training, but has {odd}. "
            "Correct it, or if it marks a missing value, give it to --na."
        )
    raise _not_a_number(table, index, "must hold numbers", can_be_text=False)


def _amounts(table: Table, index: int, amounts: Amounts, is_news: bool) -> Reading:
    text = table.text(index)
    if is_news:
        example, number = table.one(f"""
            SELECT text, {amounts.sql("text")}
            FROM (SELECT {text} AS text FROM data WHERE text IS NOT NULL LIMIT 100)
            ORDER BY length(text) DESC, text LIMIT 1
        """)
        name = quoted(table.names[index])
        note(f"column {name} is read as numbers: {quoted(example)} is {shortest(number)}.")
    return Reading("number", amounts.sql(text), amounts=amounts)


def _without_symbol(table: Table, index: int, reading: Reading, amounts: Amounts | None) -> Reading:
    if amounts and amounts.is_percent and table.one(f"SELECT max(abs({reading.sql})) > 0 FROM data")[0]:
        note(
            f"column {quoted(table.names[index])} had % signs in training, and has none in {table.title}. "
            "13 is taken for 13%, but a spreadsheet stores that as 0.13.",
            "Warning",
        )
    return reading


def _as_stored(table: Table, index: int) -> Reading:
    if own_kind := table.own_kind(index):
        return Reading(
            own_kind, "NULL", stored=index, convert=_spell if own_kind == "category" else _as_times
        )
    stored, value = table.types[index], table.value(index)
    kind: ColumnKind = next(
        (kind for kind, types in _PARQUET_KINDS.items() if re.fullmatch(types, stored)), "category"
    )
    if kind == "datetime":
        return Reading(kind, f"{value}::TIMESTAMP")
    if stored.startswith("DECIMAL"):  # by way of text, it is rounded once
        return Reading(kind, f"{table.text(index)}::DOUBLE")
    if kind == "category" and stored != "BOOLEAN":
        return Reading(kind, table.text(index))
    return Reading(kind, value)


def _as_times(cells: pd.Series) -> pd.Series:
    return cells.dt.to_timestamp() if isinstance(cells.dtype, pd.PeriodDtype) else cells


def _spell(cells: pd.Series) -> pd.Series:
    """The text that the library has for each value as a category."""
    read = read_values(cells.array, "", as_labels=True)
    assert isinstance(read, Labels)
    return pd.Series(np.array([*read.distinct, None], object)[read.codes], dtype=object)


def _number_sql(table: Table, text: str) -> str:
    return number_sql(text, table.options)


def _durations(table: Table, index: int) -> Reading:
    # pandas would take a bare number for nanoseconds, and 1,5 for 15.
    odd = table.first(index, f"regexp_matches({table.text(index)}, '^[-+.\\d ]*$|\\d,\\d')")
    n_before = 0
    for chunk in () if odd else table.chunks([table.text(index)], 1):
        is_odd = (chunk[0].notna() & pd.to_timedelta(chunk[0], errors="coerce").isna()).to_numpy()
        if is_odd.any():
            odd = f"{quoted(chunk[0][is_odd.argmax()])} in data row {n_before + is_odd.argmax() + 1:,}"
            break
        n_before += len(chunk)
    if odd:
        raise UserError(
            f"{table.describe(index)} must hold durations, such as '2 days 01:30:00', but has {odd}. "
            "If that marks a missing value, give it to --na."
        )
    return Reading("duration", table.text(index), convert=pd.to_timedelta)


def _not_a_number(table: Table, index: int, expected: str, can_be_text: bool) -> UserError:
    odd = table.first(index, f"{_number_sql(table, table.text(index))} IS NULL")
    return UserError(
        f"{table.describe(index)} {expected}, but has {odd}. If that marks a missing value, give it to --na. "
        "If it is a number, give its marks with --decimal and --thousands, or correct it to plain digits."
        + (" If the column is text, name it with --categorical." if can_be_text else "")
    )


def _dates(table: Table, index: int, remembered: str | None, required: bool) -> Reading | None:
    """The one style that fits every value. None if the column is not dates after all."""
    given_format, text = table.options.date_format, table.text(index)
    letters = f"regexp_extract(text, '{ABBREVIATED_ZONE}', 1)"
    or_text = "" if required else " If the column is text, name it with --categorical."
    has_zones, has_nanoseconds, abbreviation = table.one(f"""
        SELECT bool_or(regexp_matches(text, '{HAS_ZONE}')),
            bool_or(regexp_matches(text, '{HAS_NANOSECONDS}')),
            min({letters}) FILTER (upper({letters}) NOT IN ('', 'AM', 'PM', 'UTC', 'GMT'))
        FROM {table.distinct(index)}
    """)
    if abbreviation and abbreviation not in (given_format or ""):
        raise UserError(
            f"{table.describe(index)} has times in the zone {abbreviation}, and such letters can stand for "
            f"several zones. Write an offset, such as +01:00, or a name, such as Europe/London.{or_text}"
        )

    def reading(style: str) -> Reading:
        sql = date_sql(text, style, given_format, has_zones)
        if has_nanoseconds and not table.first(index, f"year({sql}) NOT BETWEEN 1678 AND 2261"):
            sql = with_nanoseconds(text, sql)
        is_zoned = "%z" in (given_format or "").lower() if style == GIVEN else has_zones
        return Reading("datetime", sql, style, convert=_in_utc if is_zoned else None)

    def share_read(style: str) -> float:
        is_read = f"({date_sql('text', style, given_format, has_zones)} IS NOT NULL)::INT"
        return table.one(f"SELECT coalesce(sum(n * {is_read}) / sum(n), 1) FROM {table.distinct(index)}")[0]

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
    if fitting:
        example = table.first(index, f"{reading(fitting[0]).sql} != {reading(fitting[1]).sql}")
        raise UserError(
            f"{table.describe(index)} has dates that could be {' or '.join(fitting)}, such as "
            f"{example or table.first(index, 'true')}. Say which with --date-format: "
            f"'%d/%m/%Y' reads 31/01/2024, and '%m/%d/%Y' reads 01/31/2024.{or_text}"
        )
    if required or shares[best] >= NEARLY_ALL:
        raise UserError(
            f"{table.describe(index)} {'must hold' if required else 'is nearly all'} dates, but has "
            f"{table.first(index, f'{reading(best).sql} IS NULL')}. If that marks a missing value, give "
            f"it to --na. If it is a date, give its form with --date-format, such as '%d/%m/%Y'.{or_text}"
        )
    return None


def _in_utc(cells: pd.Series) -> pd.Series:
    return cells.dt.tz_localize("UTC")

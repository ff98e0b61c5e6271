"""Infer a column's type from all its rows, or check it against a known type, and build its reader."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxtree._data import HOLDS, ColumnKind, Labels, read_values, shortest
from jaxtree._io.messages import UserError, note, quoted, warn
from jaxtree._io.options import AmountFormat
from jaxtree._io.sql import (
    ABBREVIATED_ZONE,
    DATE_STYLES,
    GIVEN_STYLE,
    HAS_NANOSECONDS,
    HAS_ZONE,
    ISO_STYLE,
    LOOKS_LIKE_DATE,
    SPACES,
    amount_sql,
    date_sql,
    has_leading_zero_sql,
    number_sql,
    sql_literal,
    with_nanoseconds,
)
from jaxtree._io.table import ColumnReader, Table, ValueCounts

NEARLY_ALL = 0.8  # with this fraction of numbers or dates, the other values are taken for mistakes
FEW_VALUES = 10  # up to this many, numbers with a unit are ordinary categories
MAX_UNITS = 4  # with more different endings, the values are identifiers
COLUMNS_PER_QUERY = 50

_NUMBER_IN_ANY_STYLE = rf"[-+−]?(\d{{1,3}}([.,'{SPACES}]\d{{2,3}})*[.,'{SPACES}]\d{{3}}|\d+)([.,]\d+)?"
_AMOUNT = rf"^[-+]?[$€£¥]?[{SPACES}]?{_NUMBER_IN_ANY_STYLE}[{SPACES}]?"
_NUMBER_WITH_UNIT = rf"{_AMOUNT}([^-_#\d\s][^\d\s]{{0,5}})?"
_DURATION = r"-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?"  # as pandas writes them
_SYMBOL = r"(?:US|[ACR]|AU|CA|HK|NZ)?\p{Sc}|[%％元円]|USD|EUR|GBP|CHF|JPY|CNY|kr|zł|Kč"
_LEADING_WITH_POINT = ("$", "US$", "£", "¥", "￥", "₹")  # in $1,250 the comma is no decimal mark
_PARQUET_KINDS: dict[ColumnKind, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)",
    "datetime": r"DATE|TIMESTAMP[\w ]*",
    "duration": "INTERVAL",
}


def infer_reader(table: Table, index: int) -> ColumnReader:
    """Infer a column's type from all its rows, and return its reader."""
    if not table.is_untyped(index):
        return _stored_reader(table, index)
    count_values(table, [index])
    n_known, n_numbers, n_with_digit, has_leading_zeros = table.value_counts[index]
    nearly_all = NEARLY_ALL * n_known
    if n_numbers == n_known and not has_leading_zeros:
        return ColumnReader("number", table.number_sql(index))
    if n_with_digit < nearly_all:
        return ColumnReader("category", table.text_sql(index))

    if amounts := find_amount_format(table, index):
        return _amount_reader(table, index, amounts, add_note=True)

    given = date_sql("text", GIVEN_STYLE, table.options.date_format) if table.options.date_format else "NULL"
    n_values, n_numeric, n_with_unit, n_units, n_durations, n_with_clock, n_dates = table.fetch_one(f"""
        SELECT count(*),
            sum(n * ({number_sql("text", table.options)} IS NOT NULL
                OR regexp_full_match(text, {sql_literal(_NUMBER_IN_ANY_STYLE)}))::INT),
            sum(n * regexp_full_match(text, {sql_literal(_NUMBER_WITH_UNIT)})::INT),
            count(DISTINCT regexp_replace(text, {sql_literal(_AMOUNT)}, ''))
                FILTER (regexp_full_match(text, {sql_literal(_NUMBER_WITH_UNIT)})),
            sum(n * regexp_full_match(text, '{_DURATION}')::INT),
            sum(n * (regexp_full_match(text, '{_DURATION}') AND contains(text, ':'))::INT),
            sum(n * (regexp_matches(text, '{LOOKS_LIKE_DATE}') OR {given} IS NOT NULL)::INT)
        FROM {table.distinct_sql(index)}
    """)
    if n_durations == n_known or n_with_clock >= nearly_all:  # '30 days' beside 'never' is a category
        return _duration_reader(table, index)
    if n_dates >= nearly_all and (dates := _date_reader(table, index, None, required=False)):
        return dates
    if not has_leading_zeros and n_numeric >= nearly_all:
        raise _not_a_number(table, index, "is nearly all numbers", can_be_text=True)
    if not has_leading_zeros and n_with_unit >= nearly_all and n_values > FEW_VALUES and n_units <= MAX_UNITS:
        _warn_of_units(table, index)
    return ColumnReader("category", table.text_sql(index))


def read_as(
    table: Table,
    index: int,
    kind: ColumnKind,
    date_style: str | None = None,
    amounts: AmountFormat | None = None,
) -> ColumnReader:
    """Return a reader for a column that must be of a known kind. Categories are read as text.

    `date_style` and `amounts` say how the training file wrote the column.
    """
    if kind == "category":
        return as_text(table, index)
    if (stored := _stored_reader(table, index)).kind == kind:
        return _warn_if_percent_lost(table, index, stored, amounts)
    if kind == "number" and table.types[index] == "BOOLEAN":
        return ColumnReader(kind, f"{stored.sql}::DOUBLE")
    if stored.kind != "category" and (invalid := table.first_match(index, "true")):
        raise UserError(
            f"{table.describe(index)} must hold {HOLDS[kind]}, but holds {HOLDS[stored.kind]}, "
            f"such as {invalid}. Save it with the type that it had in training."
        )
    if kind == "datetime":
        dates = _date_reader(table, index, date_style, required=True)
        assert dates is not None
        return dates
    if kind == "duration":
        return _duration_reader(table, index)
    count_values(table, [index])
    if table.value_counts[index].n_numbers == table.value_counts[index].n_known:
        return _warn_if_percent_lost(table, index, ColumnReader(kind, table.number_sql(index)), amounts)
    found = find_amount_format(table, index, amounts)
    # Without its sign, 13% could have been 13 in training, or 0.13.
    if found and (found.symbol == amounts.symbol if amounts else not found.is_percent):
        return _amount_reader(table, index, found, add_note=amounts is None)
    if amounts:
        invalid = table.first_match(index, f"{amount_sql(table.text_sql(index), amounts)} IS NULL")
        raise UserError(
            f"{table.describe(index)} must hold amounts in {amounts.symbol}, as in training, but has "
            f"{invalid}. Correct it, or if it marks a missing value, give it to --na."
        )
    raise _not_a_number(table, index, "must hold numbers", can_be_text=False)


def as_category(table: Table, index: int) -> ColumnReader:
    """Return a reader for a column that the user declared categorical. Numbers and booleans stay so."""
    stored = _stored_reader(table, index)
    if stored.kind == "number" or table.types[index] == "BOOLEAN":
        return replace(stored, kind="category")
    if table.is_untyped(index):  # only if nothing is lost, as it would be of 007 or 1.10
        text, number = table.text_sql(index), table.number_sql(index)
        is_plain = f"coalesce({number}::VARCHAR IN ({text}, {text} || '.0') AND abs({number}) < 1e15, false)"
        if not table.first_match(index, f"NOT {is_plain}"):
            has_fractions = table.first_match(index, f"{number} != floor({number})")
            return ColumnReader("category", number if has_fractions else f"{number}::BIGINT")
    return as_text(table, index)


def as_text(table: Table, index: int, categories: Collection[object] = ()) -> ColumnReader:
    """Return a reader that gives a column as text. None of `categories` is read as missing, even NA."""
    stored = _stored_reader(table, index)
    if stored.arrow_index is not None or stored.kind == "duration":
        return replace(stored, kind="category", convert=_as_labels)
    return ColumnReader("category", table.text_sql(index, categories))


def count_values(table: Table, indices: Sequence[int]) -> None:
    """Fill `table.value_counts` for text columns. In a wide table, a query for each would be slow."""
    uncounted = [index for index in indices if index not in table.value_counts]
    for start in range(0, len(uncounted), COLUMNS_PER_QUERY):
        batch = uncounted[start : start + COLUMNS_PER_QUERY]
        texts = ", ".join(f"{table.text_sql(i)} AS t{i}" for i in batch)
        numbers = ", ".join(f"{number_sql(f't{i}', table.options)} AS n{i}" for i in batch)
        counts = ", ".join(
            f"""[count(t{i}), count(n{i}), count_if(n{i} IS NOT NULL OR regexp_matches(t{i}, '\\d'))::BIGINT,
                (bool_or({has_leading_zero_sql(f"t{i}")})
                    AND bool_or(n{i} != floor(n{i})) IS NOT true)::BIGINT]"""
            for i in batch
        )
        found = table.fetch_one(f"SELECT {counts} FROM (SELECT *, {numbers} FROM (SELECT {texts} FROM data))")
        table.value_counts.update(zip(batch, map(ValueCounts._make, found), strict=True))


def _stored_reader(table: Table, index: int) -> ColumnReader:
    """Return a reader for the type that the file stores."""
    if arrow_kind := table.arrow_kind(index):
        convert = _as_labels if arrow_kind == "category" else _as_times
        return ColumnReader(arrow_kind, "NULL", arrow_index=index, convert=convert)
    stored, value = table.types[index], table.value_sql(index)
    kind: ColumnKind = next(
        (kind for kind, types in _PARQUET_KINDS.items() if re.fullmatch(types, stored)), "category"
    )
    if kind == "datetime":
        return ColumnReader(kind, f"{value}::TIMESTAMP")
    if stored.startswith("DECIMAL"):  # by way of text, it is rounded once
        return ColumnReader(kind, f"{table.text_sql(index)}::DOUBLE")
    if kind == "category" and stored != "BOOLEAN":
        return ColumnReader(kind, table.text_sql(index))
    return ColumnReader(kind, value)


def _as_times(cells: pd.Series) -> pd.Series:
    return cells.dt.to_timestamp() if isinstance(cells.dtype, pd.PeriodDtype) else cells


def _as_labels(cells: pd.Series) -> pd.Series:
    """Return the values as the text that the library gives them as categories."""
    read = read_values(cells.array, "", as_labels=True)
    assert isinstance(read, Labels)
    return pd.Series(np.array([*read.distinct, None], object)[read.codes], dtype=object)


# Numbers and amounts


def _not_a_number(table: Table, index: int, expected: str, can_be_text: bool) -> UserError:
    invalid = table.first_match(index, f"{table.number_sql(index)} IS NULL")
    return UserError(
        f"{table.describe(index)} {expected}, but has {invalid}. "
        "If that marks a missing value, give it to --na. "
        "If it is a number, give its marks with --decimal and --thousands, or correct it to plain digits."
        + (" If the column is text, name it with --categorical." if can_be_text else "")
    )


def _warn_of_units(table: Table, index: int) -> None:
    example = table.first_match(index, f"{table.number_sql(index)} IS NULL")
    has_unit = f"regexp_full_match({table.text_sql(index)}, {sql_literal(_NUMBER_WITH_UNIT)})"
    other = table.first_match(index, f"NOT {has_unit}")
    warn(
        f"column {quoted(table.names[index])} looks like numbers with a unit, such as {example}. It is "
        "read as categories; to have numbers, leave no unit but one sign of money or % throughout."
        + (f" It also has {other}; if that marks a missing value, give it to --na." if other else "")
    )


def find_amount_format(table: Table, index: int, saved: AmountFormat | None = None) -> AmountFormat | None:
    """Return the format that parses every value of a column as money or a percentage, or None."""
    text = table.text_sql(index)
    found = table.fetch_one(f"""
        SELECT regexp_extract({text}, '{_SYMBOL}') AS symbol, starts_with(ltrim({text}, '-+−('), symbol)
        FROM data WHERE symbol != '' LIMIT 1
    """)
    if not found:
        return None
    symbol, is_leading = found
    styles = [AmountFormat(symbol, mark) for mark in ".,"]
    fitting = [
        style for style in styles if not table.first_match(index, f"{amount_sql(text, style)} IS NULL")
    ]
    if len(fitting) < 2:
        return next(iter(fitting), None)

    point, comma = styles
    ambiguous = table.first_match(index, f"{amount_sql(text, point)} != {amount_sql(text, comma)}")
    if saved or table.options.decimal or table.options.thousands == ",":
        return AmountFormat(symbol, saved.decimal if saved else table.options.decimal_mark)
    is_plain_percent = point.is_percent and not table.first_match(index, f"contains({text}, ',')")
    if not ambiguous or is_plain_percent or (is_leading and symbol in _LEADING_WITH_POINT):
        return point
    raise UserError(
        f"{table.describe(index)} has {ambiguous}, whose mark could stand before decimals or between "
        "thousands. Give the decimal mark with --decimal , or --decimal ."
    )


def _amount_reader(table: Table, index: int, amounts: AmountFormat, add_note: bool) -> ColumnReader:
    text = table.text_sql(index)
    if add_note:
        example, number = table.fetch_one(f"""
            SELECT text, {amount_sql("text", amounts)}
            FROM (SELECT {text} AS text FROM data WHERE text IS NOT NULL LIMIT 100)
            ORDER BY length(text) DESC, text LIMIT 1
        """)
        name = quoted(table.names[index])
        note(f"column {name} is read as numbers: {quoted(example)} is {shortest(number)}.")
    return ColumnReader("number", amount_sql(text, amounts), amounts=amounts)


def _warn_if_percent_lost(
    table: Table, index: int, reader: ColumnReader, amounts: AmountFormat | None
) -> ColumnReader:
    """Return `reader`, with a warning if the column had % signs in training."""
    if amounts and amounts.is_percent and table.fetch_one(f"SELECT max(abs({reader.sql})) > 0 FROM data")[0]:
        warn(
            f"column {quoted(table.names[index])} had % signs in training, and has none in {table.title}. "
            "13 is taken for 13%, but a spreadsheet stores that as 0.13."
        )
    return reader


# Dates and durations


def _date_reader(table: Table, index: int, saved: str | None, required: bool) -> ColumnReader | None:
    """Return a reader for the one date style that fits every value, or None if these are not dates."""
    given_format, text = table.options.date_format, table.text_sql(index)
    letters = f"regexp_extract(text, '{ABBREVIATED_ZONE}', 1)"
    or_text = "" if required else " If the column is text, name it with --categorical."
    has_zones, has_nanoseconds, abbreviation = table.fetch_one(f"""
        SELECT bool_or(regexp_matches(text, '{HAS_ZONE}')),
            bool_or(regexp_matches(text, '{HAS_NANOSECONDS}')),
            min({letters}) FILTER (upper({letters}) NOT IN ('', 'AM', 'PM', 'UTC', 'GMT'))
        FROM {table.distinct_sql(index)}
    """)
    if abbreviation and abbreviation not in (given_format or ""):
        raise UserError(
            f"{table.describe(index)} has times in the zone {abbreviation}, and such letters can stand for "
            f"several zones. Write an offset, such as +01:00, or a name, such as Europe/London.{or_text}"
        )

    def reader(style: str) -> ColumnReader:
        sql = date_sql(text, style, given_format, has_zones)
        if has_nanoseconds and not table.first_match(index, f"year({sql}) NOT BETWEEN 1678 AND 2261"):
            sql = with_nanoseconds(text, sql)
        is_zoned = "%z" in (given_format or "").lower() if style == GIVEN_STYLE else has_zones
        return ColumnReader("datetime", sql, style, convert=_in_utc if is_zoned else None)

    def fraction_parsed(style: str) -> float:
        is_read = f"({date_sql('text', style, given_format, has_zones)} IS NOT NULL)::INT"
        return table.fetch_one(
            f"SELECT coalesce(sum(n * {is_read}) / sum(n), 1) FROM {table.distinct_sql(index)}"
        )[0]

    # Of these, the first that fits is taken.
    preferred = [GIVEN_STYLE, ISO_STYLE] if given_format else [ISO_STYLE]
    if saved in DATE_STYLES:
        preferred.append(saved)
    parsed = {}
    for style in (*preferred, *DATE_STYLES):
        parsed[style] = fraction_parsed(style)
        if parsed[style] == 1 and style in preferred:
            return reader(style)

    best = max(parsed, key=lambda style: parsed[style])
    fitting = [style for style in parsed if parsed[style] == 1]
    if len(fitting) == 1:
        return reader(best)
    if fitting:
        example = table.first_match(index, f"{reader(fitting[0]).sql} != {reader(fitting[1]).sql}")
        raise UserError(
            f"{table.describe(index)} has dates that could be {' or '.join(fitting)}, such as "
            f"{example or table.first_match(index, 'true')}. Say which with --date-format: "
            f"'%d/%m/%Y' reads 31/01/2024, and '%m/%d/%Y' reads 01/31/2024.{or_text}"
        )
    if required or parsed[best] >= NEARLY_ALL:
        raise UserError(
            f"{table.describe(index)} {'must hold' if required else 'is nearly all'} dates, but has "
            f"{table.first_match(index, f'{reader(best).sql} IS NULL')}. If that marks a missing value, give "
            f"it to --na. If it is a date, give its form with --date-format, such as '%d/%m/%Y'.{or_text}"
        )
    return None


def _in_utc(cells: pd.Series) -> pd.Series:
    return cells.dt.tz_localize("UTC")


def _duration_reader(table: Table, index: int) -> ColumnReader:
    """Return a reader for durations, after checking that every value is one."""
    # pandas would take a bare number for nanoseconds, and 1,5 for 15.
    invalid = table.first_match(index, f"regexp_matches({table.text_sql(index)}, '^[-+.\\d ]*$|\\d,\\d')")
    n_before = 0
    for batch in () if invalid else table.batches([table.text_sql(index)], 1):
        is_invalid = (batch[0].notna() & pd.to_timedelta(batch[0], errors="coerce").isna()).to_numpy()
        if is_invalid.any():
            row = is_invalid.argmax()
            invalid = f"{quoted(batch[0][row])} in data row {n_before + row + 1:,}"
            break
        n_before += len(batch)
    if invalid:
        raise UserError(
            f"{table.describe(index)} must hold durations, such as '2 days 01:30:00', but has {invalid}. "
            "If that marks a missing value, give it to --na."
        )
    return ColumnReader("duration", table.text_sql(index), convert=pd.to_timedelta)

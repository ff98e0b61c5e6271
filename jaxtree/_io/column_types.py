"""Infer a column's type from all its rows, or check it against a known type, and build its reader."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxtree._data import HOLDS, ColumnKind, Labels, read_values, shortest
from jaxtree._io.messages import UserError, note, quoted, warn
from jaxtree._io.options import AmountFormat, InputSettings
from jaxtree._io.sql import (
    ABBREVIATED_ZONE,
    DATE_STYLES,
    GIVEN_STYLE,
    HAS_NANOSECONDS,
    HAS_ZONE,
    ISO_STYLE,
    LOOKS_LIKE_DATE,
    MONTH,
    SPACES,
    amount_sql,
    date_sql,
    duration_sql,
    has_leading_zero_sql,
    in_century,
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
_DURATION = (  # as pandas, Python, a clock or ISO writes one
    r"(-?\d+ days?,? \+?)?-?\d+:[0-5]\d(:\d\d)?(\.\d+)?(\PL?[AaPp][Mm])?|P(\d+D)?T([\d.]+[HMS])+|-?\d+ days"
)
_SYMBOL = r"(?:US|[ACRS]|AU|CA|HK|MX|NT|NZ)?\p{Sc}|[%％元円]|USD|EUR|GBP|CHF|JPY|CNY|kr|zł|Kč"
_LEADING_WITH_POINT = ("$", "US$", "£", "¥", "￥", "₹")  # in $1,250 the comma is no decimal mark
_NUMBER_WITH_UNIT = rf"{_NUMBER_IN_ANY_STYLE}[{SPACES}]?([^-_#\d\s][^\d\s]{{0,5}})?"
# What a person would take for an amount, a time or a date, in any language.
_NOT_A_LABEL = "|".join(
    [
        r"[^\d<>≤≥]{0,5}(\p{Sc}\D{0,3}[\d.,' ]+[^\d+]{0,5}|[\d.,' ]+\PL?[\p{Sc}%‰]\PL?)",
        r"[-(]?(\pL{1,3}\.? ?)?[\d.,' ]+[.,]\d\d ?(\)|-|\pL{2,3})",
        r"[-(]?\pL{2,3}\.? ?[\d,' ]+[.,]\d\d|\([\d.,]+\)",
        r"(.{0,30}[^\d:])?\d\d?:[0-5]\d(:\d\d)?([^:\d].{0,25})?|(\d+ ?[dhms][a-z]{0,6} ?){2,4}",
        r"(\D{0,12}\d\d?){0,2}\D{1,14}(19|20)\d\d\D{0,3}|(19|20)\d\d(\D{1,12}\d\d?){1,3}\D{0,3}",
        rf"(?i:\d\d?\W*({MONTH})|({MONTH})\W*\d\d?|\d\d?\W+\pL{{3,9}}\W+\d\d)",
    ]
)
_PARQUET_KINDS: dict[ColumnKind, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)",
    "datetime": r"DATE|TIMESTAMP[\w ]*",
    "duration": "INTERVAL",
}


def infer_reader(table: Table, index: int) -> ColumnReader:
    """Infer a column's type from all its rows, and return its reader."""
    reader = _text_reader(table, index) if table.is_untyped(index) else _stored_reader(table, index)
    if reader.kind == "category" and table.types[index] == "VARCHAR":
        _warn_unless_labels(table, index)
    return reader


def _text_reader(table: Table, index: int) -> ColumnReader:
    count_values(table, [index])
    n_known, n_numbers, n_with_digit, has_leading_zeros = table.value_counts[index]
    nearly_all = NEARLY_ALL * n_known
    if n_numbers == n_known and not has_leading_zeros:
        return ColumnReader("number", table.number_sql(index))
    if n_with_digit < nearly_all:
        return ColumnReader("category", table.text_sql(index))
    if amounts := _find_amount_format(table, index):
        return _amount_reader(table, index, amounts, add_note=True)

    given = date_sql("text", GIVEN_STYLE, table.options.date_format) if table.options.date_format else "NULL"
    n_numeric, n_durations, n_with_clock, n_dates = table.fetch_one(f"""
        SELECT sum(n * ({number_sql("text", table.options)} IS NOT NULL
                OR regexp_full_match(text, {sql_literal(_NUMBER_IN_ANY_STYLE)}))::INT),
            sum(n * regexp_full_match(text, '{_DURATION}')::INT),
            sum(n * (regexp_full_match(text, '{_DURATION}') AND contains(text, ':'))::INT),
            sum(n * (regexp_matches(text, '{LOOKS_LIKE_DATE}') OR {given} IS NOT NULL)::INT)
        FROM {table.distinct_sql(index)}
    """)
    may_be_dates = n_dates >= nearly_all and (table.options.date_format or n_numeric < nearly_all)
    if may_be_dates and (dates := _date_reader(table, index, required=False)):
        return dates
    if n_durations == n_known or n_with_clock >= nearly_all:  # '30 days' beside 'never' is a category
        return _duration_reader(table, index, required=False)
    if n_numeric >= nearly_all and not has_leading_zeros:
        raise _not_a_number(table, index, "is nearly all numbers", can_be_text=True)
    return ColumnReader("category", table.text_sql(index))


def _warn_unless_labels(table: Table, index: int) -> None:
    """Warn if nearly all the categories in the first rows look like quantities, which have an order."""
    counts, text = table.value_counts.get(index), table.text_sql(index)
    if counts and (counts.has_leading_zeros or not counts.n_with_digit):
        return
    is_plain, has_unit = (
        f"regexp_full_match(text, {sql_literal(x)})" for x in (_NOT_A_LABEL, _NUMBER_WITH_UNIT)
    )
    n_values, n_plain, n_alike, n_units, example, other = table.fetch_one(f"""
        SELECT count(*), count_if(is_plain), count_if(is_plain OR has_unit),
            count(DISTINCT regexp_replace(text, {sql_literal(_NUMBER_IN_ANY_STYLE)}, '')) FILTER (has_unit),
            max(text) FILTER (is_plain OR has_unit), min(text) FILTER (NOT (is_plain OR has_unit))
        FROM (SELECT text, {is_plain} AS is_plain,
                {has_unit} AND NOT {has_leading_zero_sql("text")} AS has_unit
            FROM (SELECT DISTINCT text FROM (SELECT {text} AS text FROM data WHERE text != '' LIMIT 2000)))
    """)
    # Numbers that a typed file stores as text are codes.
    has_units = n_values > FEW_VALUES and n_units <= MAX_UNITS and (table.is_untyped(index) or n_units > 1)
    if n_values > 1 and (n_alike if has_units else n_plain) >= NEARLY_ALL * n_values:
        fix = (
            "Write numbers with no unit but one sign of money or %, or give --date-format."
            if table.is_untyped(index)
            else "The file stores it as text; save it with its type."
        )
        warn(
            f"column {quoted(table.names[index])} looks like numbers with a unit, dates or times, such as "
            f"{quoted(example)}, but is read as categories, which have no order. {fix}"
            + (
                f" It also has {quoted(other)}; if that marks a missing value, give it to --na."
                if other
                else ""
            )
            + " If they are categories, name it with --categorical."
        )


def read_as(
    table: Table, index: int, kind: ColumnKind, settings: InputSettings | None = None, name: str = ""
) -> ColumnReader:
    """Return a reader for a column that must be of a known kind, as training read the column `name`."""
    settings = settings or InputSettings()
    amounts = settings.amounts.get(name)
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
        dates = _date_reader(
            table, index, True, settings.date_styles.get(name), settings.first_years.get(name)
        )
        assert dates is not None
        return dates
    if kind == "duration":
        return _duration_reader(table, index, required=True)
    count_values(table, [index])
    if table.value_counts[index].n_numbers == table.value_counts[index].n_known:
        return _warn_if_percent_lost(table, index, ColumnReader(kind, table.number_sql(index)), amounts)
    found = _find_amount_format(table, index, amounts)
    symbols = (amounts.symbol, amounts.symbol if amounts.is_percent else "") if amounts else ()
    if amounts and amounts.symbol and not (found and found.symbol in symbols):
        invalid = table.first_match(index, f"{amount_sql(table.text_sql(index), amounts)} IS NULL")
        raise UserError(
            f"{table.describe(index)} must hold amounts in {amounts.symbol}, as in training, but has "
            f"{invalid}. Correct it, or if it marks a missing value, give it to --na."
        )
    is_new = not (found and amounts and found.symbol == amounts.symbol)
    # Where training saw no sign, 13% could have been 13 there, or 0.13.
    if found is None or (found.is_percent and is_new and settings.is_delimited):
        raise _not_a_number(table, index, "must hold numbers", can_be_text=False)
    return _amount_reader(table, index, found, add_note=is_new)


def as_category(table: Table, index: int) -> ColumnReader:
    """Return a reader for a column that the user declared categorical. Numbers and booleans stay so."""
    stored = _stored_reader(table, index)
    if table.parquet and not table.is_untyped(index) and (ordered := table.parquet.ordered_dtype(index)):
        return replace(stored, convert=lambda cells: cells.astype(ordered))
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
    if stored.arrow_index is not None or table.types[index] == "INTERVAL":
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
            f"""[count(t{i}), count(n{i}),
                count_if(n{i} IS NOT NULL OR regexp_matches(t{i}, '[\\d\\p{{Sc}}]'))::BIGINT,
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
    if stored in ("TIME", "TIME_NS"):
        return ColumnReader("duration", table.text_sql(index), convert=pd.to_timedelta)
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


def _find_amount_format(table: Table, index: int, saved: AmountFormat | None = None) -> AmountFormat | None:
    """Return the format that parses every value of a column as money or a percentage, or None."""
    text = table.text_sql(index)
    symbol, is_leading = table.fetch_one(f"""
        SELECT regexp_extract({text}, '{_SYMBOL}') AS symbol, starts_with(ltrim({text}, '-+−('), symbol)
        FROM data WHERE symbol != '' LIMIT 1
    """) or ("", False)
    if not symbol and not saved and not table.first_match(index, f"regexp_matches({text}, '^[(−]|\\d-$')"):
        return None
    exponent = -2 * AmountFormat(symbol, ".").is_percent
    exponent = saved.exponent if saved and saved.symbol == symbol else exponent
    styles = [AmountFormat(symbol, mark, exponent) for mark in ".,"]
    fitting = [
        style for style in styles if not table.first_match(index, f"{amount_sql(text, style)} IS NULL")
    ]
    if len(fitting) < 2:
        return next(iter(fitting), None)

    point, comma = styles
    ambiguous = table.first_match(index, f"{amount_sql(text, point)} != {amount_sql(text, comma)}")
    if saved or table.options.decimal or table.options.thousands == ",":
        return replace(point, decimal=saved.decimal if saved else table.options.decimal_mark)
    is_plain = (point.is_percent or not symbol) and not table.first_match(index, f"contains({text}, ',')")
    if not ambiguous or is_plain or (is_leading and symbol in _LEADING_WITH_POINT):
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
    """Return `reader`, with a warning if the column had % signs in training, and may have lost its scale."""
    if amounts and amounts.is_percent:
        is_fraction = amounts.exponent != 0
        if table.fetch_one(f"SELECT max(abs({reader.sql})) > {int(is_fraction)} FROM data")[0]:
            warn(
                f"column {quoted(table.names[index])} had % signs in training, but none in {table.title}. "
                f"{0.13 if is_fraction else 13} is taken for 13%, and {13 if is_fraction else 0.13} is not."
            )
    return reader


# Dates and durations


def _date_reader(
    table: Table, index: int, required: bool, saved: str | None = None, first_year: int | None = None
) -> ColumnReader | None:
    """Return a reader for the one date style that fits every value, or None if these are not dates."""
    given_format, text = table.options.date_format, table.text_sql(index)
    letters = f"regexp_extract(text, '{ABBREVIATED_ZONE}', 2)"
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

    def parse(style: str, cell: str = text) -> str:
        return date_sql(cell, style, given_format, has_zones)

    def reader(style: str) -> ColumnReader:
        form = (given_format or "") if style == GIVEN_STYLE else " ".join(DATE_STYLES[style][1])
        sql, first = _with_centuries(table, index, parse(style), "%y" in form, first_year)
        if has_nanoseconds and not table.first_match(index, f"year({sql}) NOT BETWEEN 1678 AND 2261"):
            sql = with_nanoseconds(text, sql)
        is_zoned = "%z" in form.lower() if style == GIVEN_STYLE else has_zones
        return ColumnReader("datetime", sql, style, first, convert=_in_utc if is_zoned else None)

    def fraction_parsed(style: str) -> float:
        is_read = f"({parse(style, 'text')} IS NOT NULL)::INT"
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
        example = table.first_match(index, f"{parse(fitting[0])} != {parse(fitting[1])}")
        raise UserError(
            f"{table.describe(index)} has dates that could be {' or '.join(fitting)}, such as "
            f"{example or table.first_match(index, 'true')}. Say which with --date-format: "
            f"'%d/%m/%Y' reads 31/01/2024, and '%m/%d/%Y' reads 01/31/2024.{or_text}"
        )
    if required or parsed[best] >= NEARLY_ALL:
        raise UserError(
            f"{table.describe(index)} {'must hold' if required else 'is nearly all'} dates, but has "
            f"{table.first_match(index, f'{parse(best)} IS NULL')}. If that marks a missing value, give "
            f"it to --na. If it is a date, give its form with --date-format, such as '%d/%m/%Y'.{or_text}"
        )
    return None


def _with_centuries(
    table: Table, index: int, moment: str, are_short: bool, first_year: int | None
) -> tuple[str, int | None]:
    """Return SQL that completes years of two digits, and the first of the 100 years that they can mean.

    Unless training chose them, they are those that keep the column nearest to today, and rather in the past.
    """
    text, now = table.text_sql(index), datetime.date.today().year
    is_short = "true" if are_short else f"year(d) < 100 AND NOT regexp_matches({text}, '(^|[-/.])0001\\b')"
    short, median = table.fetch_one(f"""
        SELECT list(DISTINCT year(d) % 100) FILTER (d IS NOT NULL AND {is_short}),
            approx_quantile(year(d), 0.5)
        FROM (SELECT c{index}, {moment} AS d FROM (SELECT DISTINCT c{index} FROM data))
    """)
    if not short:
        return moment, median and median - 49
    if first_year is None:
        windows = ([first + (year - first) % 100 for year in short] for first in range(now - 99, now + 1))
        years = min(windows, key=lambda years: max(now - min(years), 0) + 3 * max(max(years) - now, 0))
        first_year = (min(years) + max(years) - 99) // 2
        name = quoted(table.names[index])
        note(f"column {name} has years of two digits, which are read as {min(years)} to {max(years)}.")
    return in_century(moment, is_short, first_year), first_year


def _in_utc(cells: pd.Series) -> pd.Series:
    return cells.dt.tz_localize("UTC")


def _duration_reader(table: Table, index: int, required: bool) -> ColumnReader:
    """Return a reader for durations or times of day, after checking that every value is one."""
    text = table.text_sql(index)
    sql = duration_sql(text, has_seconds=bool(table.first_match(index, f"{text} LIKE '%:%:%'")))
    # pandas would take a bare number for nanoseconds, and 1,5 for 15.
    for batch in table.batches([text, f"regexp_replace({sql}, '^[-+.\\d ]*$|\\d,\\d', '?')"], 2):
        for unread in batch[0][pd.to_timedelta(batch[1], errors="coerce").isna()].dropna():
            raise UserError(
                f"{table.describe(index)} must hold durations or times, such as '2 days' or '09:30:00', "
                f"but has {table.first_match(index, f'{text} = {sql_literal(unread)}')}. "
                "If that marks a missing value, give it to --na."
                + ("" if required else " If the column is text, name it with --categorical.")
            )
    return ColumnReader("duration", sql, convert=pd.to_timedelta)

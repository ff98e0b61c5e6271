"""DuckDB expressions that parse text as numbers, amounts and dates.

In each function `text` is itself an SQL expression. A value that does not parse gives NULL.
"""

from __future__ import annotations

import glob
from pathlib import Path

from jaxtree._io.options import AmountFormat, ReadOptions

SPACES = " \u00a0\u202f"

ISO_STYLE = "year first"
GIVEN_STYLE = "--date-format"
# %y comes before %Y, which would take "24" for the year 24.
DATE_STYLES = {
    "day first": ["%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%y", "%d-%m-%Y"],
    "month first": ["%m/%d/%y", "%m/%d/%Y", "%m.%d.%y", "%m.%d.%Y", "%m-%d-%y", "%m-%d-%Y"],
    "short year first": ["%y/%m/%d", "%y-%m-%d"],
    "month by name": ["%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"],
}

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Three parts, of which the first or the second may be a month's name.
LOOKS_LIKE_DATE = r"^(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})|[A-Za-z]{3,9} \d{1,2},?)[-/. ]\d{1,4}([ T].*)?$"
_CLOCK = r"(\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?)"
# The groups are the time's end, and the offset's sign, hours and minutes.
_OFFSET = rf"{_CLOCK} ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?)(?: \(?[A-Z]{{3,5}}\)?)?$"
HAS_ZONE = rf"{_OFFSET}|{_CLOCK} [A-Za-z]+/\S+$|:\d\d[-+]\d\d:\d\d:\d\d$"
ABBREVIATED_ZONE = r"\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?([A-Za-z]{2,5})(?: \d{4})?$"  # in group 1
HAS_NANOSECONDS = r":\d\d\.\d{6}0*[1-9]"


def sql_literal(text: object) -> str:
    """Return a value as an SQL string literal."""
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """Return a path as a literal that DuckDB reads as one local file, and not as a pattern or a URL."""
    return sql_literal(glob.escape(str(path.absolute())))


def number_sql(text: str, options: ReadOptions) -> str:
    """Return SQL that parses a number with the decimal and thousands marks of `options`."""
    decimal, thousands = options.decimal_mark, options.thousands
    if thousands:
        # Only whole groups count, so that 12,5 is not read as 125.
        mark = f"[{SPACES if thousands == ' ' else thousands}]"
        grouped = sql_literal(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?")
        plain = f"regexp_replace({text}, {sql_literal(mark)}, '', 'g')"
        text = f"(CASE WHEN regexp_full_match({text}, {grouped}) THEN {plain} ELSE {text} END)"
    if decimal == ",":
        text = f"replace(replace({text}, '.', '?'), ',', '.')"
    # DuckDB alone would take 1_2 and nan for numbers.
    return f"nullif(try_cast(replace({text}, '_', '?') AS DOUBLE), 'nan'::DOUBLE)"


def has_leading_zero_sql(text: str) -> str:
    """Return SQL for whether the text is digits with a leading zero, such as 007."""
    return f"({text} LIKE '0_%' AND regexp_full_match({text}, '0\\d+'))"


def amount_sql(text: str, style: AmountFormat) -> str:
    """Return SQL that parses money or a percentage. Accountants put a negative amount in brackets."""
    decimal, gap = style.decimal, f"[{SPACES}]*"
    thousands = f"[{'.' if decimal == ',' else ','}'’{SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    number = rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d+)?|[{decimal}]\d+)"
    symbol = style.symbol.replace("$", r"\$")
    bare = "0" if style.is_percent else number  # 0.13 among percentages could be 13% or 0.13%
    amount = f"(?:{symbol}{gap}{number}|{number}{gap}{symbol}|{bare})"
    signed = rf"[-+−]?{gap}{amount}|\({amount}\)|{symbol}{gap}(?:[-−]{number}|\({number}\))"
    digits = f"replace(regexp_replace({text}, '[^\\d{decimal}]', '', 'g'), ',', '.')"
    sign = f"(CASE WHEN regexp_matches({text}, '[-−(]') THEN '-' ELSE '' END)"
    return (
        f"(CASE WHEN regexp_full_match({text}, {sql_literal(signed)}) THEN ({sign} || {digits})::DOUBLE END)"
    )


def date_sql(text: str, style: str, given_format: str | None, has_zones: bool = False) -> str:
    """Return SQL that parses a date or time in one style. A time with an offset is converted to UTC."""
    if style == GIVEN_STYLE:
        return f"try_strptime({text}, {sql_literal(given_format)})::TIMESTAMP"
    if has_zones:
        sign, hours, minutes = (f"regexp_extract({text}, '{_OFFSET}', {group})" for group in (2, 3, 4))
        offset = f"({sign} || '1')::INT * (('0' || {hours})::INT * 60 + ('0' || {minutes})::INT)"
        local = f"regexp_replace({text}, '{_OFFSET}', '\\1')"
        return f"({date_sql(local, style, given_format)} - to_minutes({offset}))"
    if style == ISO_STYLE:
        parsed = f"try_cast(regexp_replace({text}, '^(\\d+)\\.(\\d+)\\.', '\\1-\\2-') AS TIMESTAMPTZ)"
        return f"(CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/.]') THEN {parsed}::TIMESTAMP END)"
    formats = ", ".join(sql_literal(date + time) for time in _TIMES for date in DATE_STYLES[style])
    # The last part needs two digits or four, which keeps version numbers such as 1.2.3 out.
    shape = r"^\w+\W+\w+\W+(\d\d|\d{4})( |$)"
    return f"(CASE WHEN regexp_matches({text}, '{shape}') THEN try_strptime({text}, [{formats}]) END)"


def with_nanoseconds(text: str, moment: str) -> str:
    """Return SQL that adds to the timestamp `moment` the nanoseconds that DuckDB dropped from `text`."""
    digits = f"rpad(regexp_extract({text}, ':\\d\\d\\.\\d{{6}}(\\d{{1,3}})', 1), 3, '0')::INT"
    return f"make_timestamp_ns(epoch_us({moment}) * 1000 + {digits})"

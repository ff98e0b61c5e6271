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
# A date is read from its numbers and its month's name, whatever stands between them. A style is their
# order: what the text must begin with, and the formats.
DATE_STYLES = {
    ISO_STYLE: (r"\d{4}", ["%Y %m %d", "%Y %b %d", "%Y %m", "%Y %b"]),
    "day first": ("", ["%d %m %Y"]),
    "month first": (r"\D*\d\d?\D", ["%m %d %Y", "%m %Y"]),
    "short year first": (r"\d\d[-/]", ["%y %m %d"]),
    "month by name": ("", ["%d %b %Y", "%b %d %Y", "%b %Y"]),
}
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p")

MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_SHORT_MONTH = "|".join(name[:3] for name in MONTH.split("|"))
_GAP = rf"(?:[-/.,年月日{SPACES}]+(?:of |at )?)"
_WEEKDAY = rf"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?{_GAP})"
_PART, _YEAR = rf"(?:{MONTH}|\d\d?(?:st|nd|rd|th)?)", r"(?:19|20)\d\d"
# A year at the end needs two digits or four, which keeps version numbers such as 1.2.3 out.
_DAY = (
    rf"{_WEEKDAY}?(?:\d{{4}}{_GAP}{_PART}{_GAP}{_PART}|{_YEAR}{_GAP}{_PART}|{_PART}{_GAP}{_YEAR}"
    rf"|(?:{_PART}{_GAP}{_PART}{_GAP}|\d\d?(?:{MONTH}))(?:\d\d){{1,2}}){_GAP}?"
)
_COMPACT = r"^([12]\d{3})(\d\d)(\d\d)(?:[T_ ]?(\d\d):?(\d\d):?(\d\d)?|$)"  # ISO's basic format
LOOKS_LIKE_DATE = rf"(?i)^(?:{_DAY}(?:[T:_ ].*)?|{_WEEKDAY}.*\d:\d\d.* \d{{4}})$|{_COMPACT}"
_CLOCK = rf"(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[{SPACES}]?[AaPp][Mm])?)"
# The groups are the time, the offset's sign, hours and minutes, and the year that Unix puts after them.
_OFFSET = rf"{_CLOCK} ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?)(?: [A-Z]{{3,5}}| \(.*\))?( \d{{4}})?$"
HAS_ZONE = rf"{_OFFSET}|{_CLOCK} [A-Za-z]+/\S+$|:\d\d[-+]\d\d:\d\d:\d\d$|T\d{{4,6}}(\.\d+)?[Z+-]"
ABBREVIATED_ZONE = rf"{_CLOCK} ?([A-Za-z]{{2,5}})(?: \d{{4}})?$"  # in group 2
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
    """Return SQL that parses money or a percentage.

    Accountants write a negative amount in brackets or with a minus behind it, and zero as a dash.
    """
    decimal, symbol, gap = style.decimal, sql_literal(style.symbol), f"[\t{SPACES}]*"
    thousands = f"[{'.' if decimal == ',' else ','}'’{SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    number = rf"{gap}(?:(?:{grouped}|\d+)(?:[{decimal}]\d+)?|[{decimal}]\d+){gap}"
    signed = sql_literal(rf"{gap}(?:[-+−]?{number}|\({number}\)|{number}-|[-–—]\s*){gap}")
    # A bare dash could be a missing value, and 0.13 among percentages could be 13% or 0.13%.
    bare = "0" if style.is_percent else r".*\d.*"
    is_valid = f"""regexp_full_match(replace({text}, {symbol}, '\t'), {signed})
        AND ({symbol} != '' AND contains({text}, {symbol}) OR regexp_full_match({text}, '{bare}'))"""
    digits = f"replace(regexp_replace({text}, '[^\\d{decimal}]', '', 'g'), ',', '.')"
    sign = f"(CASE WHEN regexp_matches({text}, '[-−(].*\\d|\\d.*-') THEN '-0' ELSE '0' END)"
    return f"(CASE WHEN {is_valid} THEN ({sign} || {digits} || 'e{style.exponent}')::DOUBLE END)"


def date_sql(text: str, style: str, given_format: str | None, has_zones: bool = False) -> str:
    """Return SQL that parses a date or time in one style. A time with an offset is converted to UTC."""
    if style == GIVEN_STYLE:
        return f"try_strptime({text}, {sql_literal(given_format)})::TIMESTAMP"
    start, days = DATE_STYLES[style]
    formats = ", ".join(f"'{day}|{time}'" for time in ("", *_TIMES) for day in days)
    day = f"regexp_replace(t, '[T:_]?{_CLOCK}', ' ')"
    parts = f"array_to_string(regexp_extract_all({day}, '(?i)\\d+|{_SHORT_MONTH}'), ' ')"
    parsed = f"""CASE WHEN regexp_full_match({day}, '(?i){_DAY}') AND regexp_matches(t, '^{start}')
        THEN try_strptime({parts} || '|' || {_clock_sql("t")}, [{formats}]) END"""
    if style == ISO_STYLE:  # DuckDB's cast is quicker, and knows the names of zones
        parsed = f"coalesce(if(t LIKE '____-%', try_cast(t AS TIMESTAMPTZ)::TIMESTAMP, NULL), {parsed})"
        extended = f"regexp_replace({text}, '{_COMPACT}', '\\1-\\2-\\3 \\4:\\5:\\6')"
        text = f"rtrim(regexp_replace({extended}, '^(\\d+)[./](\\d+)[./]', '\\1-\\2-'), ': ')"
    if has_zones:
        sign, hours, minutes = (f"regexp_extract(z, '{_OFFSET}', {group})" for group in (2, 3, 4))
        offset = f"({sign} || '1')::INT * (('0' || {hours})::INT * 60 + ('0' || {minutes})::INT)"
        local = _let("t", f"regexp_replace(z, '{_OFFSET}', '\\1\\5')", parsed)
        return _let("z", text, f"{local} - to_minutes({offset})")
    return _let("t", text, parsed)


def duration_sql(text: str, has_seconds: bool) -> str:
    """Return SQL that writes a time as pandas reads a duration. Beside 1:02:03, 59:30 stays unreadable."""
    on_24_hours = f"strftime(try_strptime({_clock_sql(text)}, {list(_TIMES)}), '%H:%M:%S.%f')"
    in_full = text if has_seconds else f"regexp_replace({text}, '^(-?\\d+:\\d\\d)$', '\\1:00')"
    in_full = f"regexp_replace({in_full}, '^(\\d+:\\d\\d\\.\\d+)$', '0:\\1')"  # a fraction follows seconds
    return (
        f"if(regexp_full_match({text}, '[\\d:.]+\\PL?[AaPp][Mm]'), coalesce({on_24_hours}, '?'), {in_full})"
    )


def _clock_sql(text: str) -> str:
    """Return SQL for the time of day in a text, as `_TIMES` write it, or ''."""
    clock = f"translate(regexp_extract({text}, '{_CLOCK}'), ',{SPACES}', '.')"
    return f"regexp_replace({clock}, '(\\.\\d{{6}})\\d+', '\\1')"


def _let(name: str, value: str, body: str) -> str:
    """Return SQL for `body`, in which `name` stands for a value that is computed once."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def in_century(moment: str, has_short_year: str, first_year: int) -> str:
    """Return SQL that moves the timestamp d to the 100 years from `first_year` on, if its year was short."""
    years = f"{first_year} + (year(d) + {10_000 - first_year}) % 100 - year(d)"
    return _let("d", moment, f"if({has_short_year}, d + to_years(({years})::INT), d)")


def with_nanoseconds(text: str, moment: str) -> str:
    """Return SQL that adds to the timestamp `moment` the nanoseconds that DuckDB dropped from `text`."""
    digits = f"rpad(regexp_extract({text}, ':\\d\\d\\.\\d{{6}}(\\d{{1,3}})', 1), 3, '0')::INT"
    return f"make_timestamp_ns(epoch_us({moment}) * 1000 + {digits})"

"""The ways in which dates are written, as SQL."""

from __future__ import annotations

from jaxtree._cli.reading.sql import literal

ISO = "year first"
GIVEN = "--date-format"

# Three parts, of which the first or the second may be a month's name.
LOOKS_LIKE_DATE = r"^(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})|[A-Za-z]{3,9} \d{1,2},?)[-/. ]\d{1,4}([ T].*)?$"

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CLOCK = r"(\d:\d\d(?:[.,]\d+)?(?: ?[AP]M)?)"
# The groups are the time's end, and the offset's sign, hours and minutes.
_OFFSET = rf"{_CLOCK} ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?)(?: \(?[A-Z]{{3,5}}\)?)?$"
HAS_ZONE = rf"{_OFFSET}|{_CLOCK} [A-Za-z]+/\S+$|:\d\d[-+]\d\d:\d\d:\d\d$"
ABBREVIATED_ZONE = r"\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?([A-Za-z]{2,5})(?: \d{4})?$"  # in group 1
HAS_NANOSECONDS = r":\d\d\.\d{6}0*[1-9]"
# %y comes before %Y, which would take "24" for the year 24.
STYLES = {
    "day first": ["%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%y", "%d-%m-%Y"],
    "month first": ["%m/%d/%y", "%m/%d/%Y", "%m.%d.%y", "%m.%d.%Y", "%m-%d-%y", "%m-%d-%Y"],
    "short year first": ["%y/%m/%d", "%y-%m-%d"],
    "month by name": ["%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"],
}


def date_sql(text: str, style: str, given_format: str | None, has_zones: bool = False) -> str:
    """SQL for the time that `text` spells in that style, or NULL. A time with an offset is moved to UTC."""
    if style == GIVEN:
        return f"try_strptime({text}, {literal(given_format)})::TIMESTAMP"
    if has_zones:
        sign, hours, minutes = (f"regexp_extract({text}, '{_OFFSET}', {group})" for group in (2, 3, 4))
        offset = f"({sign} || '1')::INT * (('0' || {hours})::INT * 60 + ('0' || {minutes})::INT)"
        local = f"regexp_replace({text}, '{_OFFSET}', '\\1')"
        return f"({date_sql(local, style, given_format)} - to_minutes({offset}))"
    if style == ISO:
        parsed = f"try_cast(regexp_replace({text}, '^(\\d+)\\.(\\d+)\\.', '\\1-\\2-') AS TIMESTAMPTZ)"
        return f"(CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/.]') THEN {parsed}::TIMESTAMP END)"
    formats = ", ".join(literal(date + time) for time in _TIMES for date in STYLES[style])
    # The last part needs two digits or four, which keeps version numbers such as 1.2.3 out.
    shape = r"^\w+\W+\w+\W+(\d\d|\d{4})( |$)"
    return f"(CASE WHEN regexp_matches({text}, '{shape}') THEN try_strptime({text}, [{formats}]) END)"


def with_nanoseconds(text: str, moment: str) -> str:
    """SQL that gives a time back the digits that DuckDB drops."""
    digits = f"rpad(regexp_extract({text}, ':\\d\\d\\.\\d{{6}}(\\d{{1,3}})', 1), 3, '0')::INT"
    return f"make_timestamp_ns(epoch_us({moment}) * 1000 + {digits})"

"""The ways in which dates are written, as SQL."""

from __future__ import annotations

from jaxtree._cli.table import literal

ISO = "year first"
GIVEN = "--date-format"

# Three parts, of which the first or the second may be a month's name.
LOOKS_LIKE_DATE = r"^(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})|[A-Za-z]{3,9} \d{1,2},?)[-/. ]\d{1,4}([ T].*)?$"

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# %y comes before %Y, which would take "24" for the year 24.
STYLES = {
    "day first": ["%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%y", "%d-%m-%Y"],
    "month first": ["%m/%d/%y", "%m/%d/%Y", "%m.%d.%y", "%m.%d.%Y", "%m-%d-%y", "%m-%d-%Y"],
    "short year first": ["%y/%m/%d", "%y-%m-%d"],
    "month by name": ["%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"],
}


def date_sql(text: str, style: str, given_format: str | None) -> str:
    """SQL for the time that `text` spells in that style, or NULL. A time with an offset is moved to UTC."""
    if style == GIVEN:
        return f"try_strptime({text}, {literal(given_format)})::TIMESTAMP"
    if style == ISO:
        parsed = f"try_cast(regexp_replace({text}, '^(\\d+)\\.(\\d+)\\.', '\\1-\\2-') AS TIMESTAMPTZ)"
        return f"(CASE WHEN regexp_matches({text}, '^\\d{{4}}[-/.]') THEN {parsed}::TIMESTAMP END)"
    formats = ", ".join(literal(date + time) for time in _TIMES for date in STYLES[style])
    # The last part needs two digits or four, which keeps version numbers such as 1.2.3 out.
    shape = r"^\w+\W+\w+\W+(\d\d|\d{4})( |$)"
    return f"(CASE WHEN regexp_matches({text}, '{shape}') THEN try_strptime({text}, [{formats}]) END)"

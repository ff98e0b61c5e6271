"""Text, paths and numbers, as SQL."""

from __future__ import annotations

import glob
from pathlib import Path

from jaxtree._cli.reading.options import ReadOptions

SPACES = " \u00a0\u202f"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, and not for a pattern or an address."""
    return literal(glob.escape(str(path.absolute())))


def number_sql(text: str, options: ReadOptions) -> str:
    """SQL for the number that `text` spells, or NULL."""
    decimal, thousands = options.decimal_mark, options.thousands
    if thousands:
        # Only whole groups count, so that 12,5 is not read as 125.
        mark = f"[{SPACES if thousands == ' ' else thousands}]"
        grouped = literal(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?")
        plain = f"regexp_replace({text}, {literal(mark)}, '', 'g')"
        text = f"(CASE WHEN regexp_full_match({text}, {grouped}) THEN {plain} ELSE {text} END)"
    if decimal == ",":
        text = f"replace(replace({text}, '.', '?'), ',', '.')"
    # DuckDB alone would take 1_2 and nan for numbers.
    return f"nullif(try_cast(replace({text}, '_', '?') AS DOUBLE), 'nan'::DOUBLE)"


def is_code_sql(text: str) -> str:
    """SQL for whether `text` is digits with a leading zero, such as 007."""
    return f"({text} LIKE '0_%' AND regexp_full_match({text}, '0\\d+'))"

"""CSV, TSV and columns aligned with spaces.

The text is parsed once, into a temporary Parquet file of trimmed cells. After that a question about one
column reads only that column, and nothing holds the whole file in memory.
"""

from __future__ import annotations

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from jaxtree._cli.messages import UserError, count, no_target, note, quoted
from jaxtree._cli.reading.header import Header, Wanted, find_header, not_text
from jaxtree._cli.reading.options import ALIGNED
from jaxtree._cli.reading.sql import literal, path_literal
from jaxtree._cli.reading.table import Source, Workspace, rows_at_once
from jaxtree._runtime.files import naming_failures

HEADER_WITHIN = 1_000  # lines
BLOCK = 512  # lines
MAX_LINE_BYTES = 4 << 20
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_ALIGNED_FIELD = re.compile(r'(?:"[^"]*")+|[^ \t\n]+')


def read_text(file: io.BufferedReader, wanted: Wanted, workspace: Workspace) -> Source:
    with decoded(file, workspace) as lines:
        if workspace.options.sep == ALIGNED:
            lines = (" ".join(_ALIGNED_FIELD.findall(line)) + "\n" for line in lines)
        return read_lines(lines, wanted, workspace)


@contextmanager
def decoded(file: io.BufferedReader, workspace: Workspace) -> Iterator[Iterator[str]]:
    """The file's lines, with plain line ends."""
    title, options = workspace.title, workspace.options
    if not options.is_utf8 and file.peek().startswith(codecs.BOM_UTF8):
        raise UserError(
            f"{title} is marked as UTF-8, but is to be read as {options.encoding}. Give --encoding utf-8."
        )
    try:
        with io.TextIOWrapper(file, options.encoding) as text:
            yield chain([text.readline().removeprefix("\ufeff")], text)
    except UnicodeError:
        raise not_text(title, options) from None


def read_lines(lines: Iterator[str], wanted: Wanted, workspace: Workspace) -> Source:
    if not wanted.names:
        raise no_target()
    head = list(islice(lines, HEADER_WITHIN))
    header = find_header(head, workspace.title, wanted, workspace.options)
    if header.lines_above:
        note(f"skipped {count(header.lines_above, 'line')} above the header of {workspace.title}.")
    rows, cells = workspace.scratch / "rows.csv", workspace.scratch / "cells.parquet"
    _write_rows(chain(head[header.last_line :], lines), header.sep, rows)
    n_rows = _parse(rows, header, cells, workspace)
    rows.unlink()
    query = f"FROM read_parquet({path_literal(cells)}, hive_partitioning=false)"
    if n_rows:
        _warn_of_totals(f"SELECT f0 {query} LIMIT 1 OFFSET {n_rows - 1}", workspace)
    return Source(query, header.names)


def _write_rows(lines: Iterator[str], sep: str, to: Path) -> None:
    empty_row = re.compile(rf"\n[ \t{re.escape(sep)}]+(?=\n|\Z)")  # emptied, not removed: line numbers hold
    with naming_failures(to), to.open("w", encoding="utf-8", newline="") as out:
        while block := "".join(islice(lines, BLOCK)):
            out.write(empty_row.sub("\n", "\n" + unicodedata.normalize("NFC", block))[1:])


def _parse(rows: Path, header: Header, cells: Path, workspace: Workspace) -> int:
    """Write the cells, and count their rows."""
    fields = [f"f{index}" for index in range(len(header.names))]
    trimmed = ", ".join(
        f"CASE WHEN contains({f}, '\t') THEN trim({f}, ' \t') ELSE trim({f}) END AS {f}" for f in fields
    )
    # Nothing is left for DuckDB to guess. With its usual null string, the empty one, it would
    # also let a row pass that has too many fields, if the last of them are empty.
    [(n_rows,)] = workspace.database.execute(f"""
        COPY (
            FROM (SELECT {trimmed} FROM read_csv(
                {path_literal(rows)}, columns={{{", ".join(f"{f}: 'VARCHAR'" for f in fields)}}},
                auto_detect=false, header=false, hive_partitioning=false, delim={literal(header.sep)},
                quote='"', escape='"', comment='', new_line='\\n', nullstr='\ufffe',
                max_line_size={MAX_LINE_BYTES}, buffer_size={2 * MAX_LINE_BYTES},
                store_rejects=true, rejects_limit=1
            )) WHERE concat({", ".join(fields)}) != ''
        ) TO {literal(cells)} (FORMAT parquet, ROW_GROUP_SIZE {rows_at_once(len(fields))})
    """).fetchall()
    rejects = "SELECT line_byte_position, error_type FROM reject_errors ORDER BY 1 LIMIT 1"
    for position, fault in workspace.database.execute(rejects).fetchall():
        first = "header" if header.last_line else "first row"
        expected = f"the {first}'s {len(fields)} (separated by {header.sep!r})"
        cause = {
            "MISSING COLUMNS": f"has fewer fields than {expected}. Mend or remove it, or give --sep",
            "TOO MANY COLUMNS": f"has more fields than {expected}. Quote values that hold the separator",
            "UNQUOTED VALUE": 'has a quote that is not closed. Within quotes, write " as ""',
        }.get(fault, f"cannot be read: {fault.lower()}")
        line = header.last_line + _line_at(rows, position - 1)
        raise UserError(f"Line {line:,} of {workspace.title} {cause}.")
    return n_rows


def _warn_of_totals(last_rows_first_cell: str, workspace: Workspace) -> None:
    [(cell,)] = workspace.database.execute(last_rows_first_cell).fetchall()
    if (cell or "").casefold().rstrip(":") in TOTALS:
        note(
            f"the last row of {workspace.title} begins with {quoted(cell)}, and is read like any other. "
            "If it holds totals, remove it.",
            "Warning",
        )


def _line_at(path: Path, position: int) -> int:
    """The line of the first text from a byte position on. DuckDB's own count is of records, not lines."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            position -= len(line)
            if position < 0 and line != b"\n":
                return number
    return number

"""Read CSV, TSV and columns aligned with spaces: decode the text, find the header, and parse the rows.

The text is parsed once, into a temporary Parquet file of trimmed cells. After that a query about one
column reads only that column, and nothing holds the whole file in memory.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from jaxtree._io.messages import (
    MissingTargetError,
    UserError,
    count,
    did_you_mean,
    listed,
    note,
    quoted,
    warn,
)
from jaxtree._io.options import ALIGNED, ReadOptions
from jaxtree._io.sql import path_literal, sql_literal
from jaxtree._io.table import Source, Workspace, batch_size, name_key, normalize_text
from jaxtree._runtime.files import naming_failures

SEPARATORS = ",;\t|"
OTHER_SEPARATORS = " :^~"  # suggested, but never taken unasked
LINES_COMPARED = 20  # to find the separator of a file without a header
HEADER_WITHIN = 1_000  # lines
BLOCK = 512  # lines
MAX_LINE_BYTES = 4 << 20
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_ALIGNED_FIELD = re.compile(r'(?:"[^"]*")+|[^ \t\n]+')


@dataclass(frozen=True)
class ExpectedColumns:
    """The column names by which a header line is recognised."""

    names: Sequence[str]
    optional: str | None = None  # a column that a file without a header may lack: the target, in predict

    def count_in(self, fields: Sequence[str]) -> int:
        """Return how many of the names are among `fields`."""
        return len(self._keys.intersection(map(name_key, fields)))

    @cached_property
    def _keys(self) -> set[str]:
        return set(map(name_key, self.names)) - {""}


@dataclass(frozen=True)
class Header:
    """A line split by one separator, as a candidate for the header."""

    names: list[str]
    sep: str
    lines_above: int
    last_line: int  # a quoted name can span lines


def read_text(file: io.BufferedReader, expected: ExpectedColumns, workspace: Workspace) -> Source:
    """Read a delimited text file."""
    with decoded(file, workspace) as lines:
        if workspace.options.sep == ALIGNED:
            lines = (" ".join(_ALIGNED_FIELD.findall(line)) + "\n" for line in lines)
        return replace(read_lines(lines, expected, workspace), is_delimited=True)


@contextmanager
def decoded(file: io.BufferedReader, workspace: Workspace) -> Iterator[Iterator[str]]:
    """Yield an iterator over the file's decoded lines, with plain line ends."""
    title, options = workspace.title, workspace.options
    if not options.is_utf8 and file.peek().startswith(codecs.BOM_UTF8):
        raise UserError(
            f"{title} is marked as UTF-8, but is to be read as {options.encoding}. Give --encoding utf-8."
        )
    try:
        with io.TextIOWrapper(file, options.encoding) as text:
            yield chain([text.readline().removeprefix("\ufeff")], text)
    except UnicodeError:
        raise _not_text(title, options) from None


def read_lines(lines: Iterator[str], expected: ExpectedColumns, workspace: Workspace) -> Source:
    """Find the header among the first lines, and parse the rows below it."""
    if not expected.names:
        raise MissingTargetError()
    head = list(islice(lines, HEADER_WITHIN))
    header = _find_header(head, workspace.title, expected, workspace.options)
    if header.lines_above:
        note(f"skipped {count(header.lines_above, 'line')} above the header of {workspace.title}.")
    rows, cells = workspace.scratch / "rows.csv", workspace.scratch / "cells.parquet"
    _write_rows(chain(head[header.last_line :], lines), header, rows, workspace.title)
    n_rows = _parse(rows, header, cells, workspace)
    rows.unlink()
    query = f"FROM read_parquet({path_literal(cells)}, hive_partitioning=false)"
    if n_rows:
        _warn_of_totals(f"SELECT f0 {query} LIMIT 1 OFFSET {n_rows - 1}", workspace)
    return Source(query, header.names)


def _find_header(head: list[str], title: str, expected: ExpectedColumns, options: ReadOptions) -> Header:
    if not any(line.strip() for line in head):
        raise UserError(f"{title} is empty.")
    separators = " " if options.sep == ALIGNED else options.sep or SEPARATORS
    return (_written_header if options.header else _supplied_header)(
        head, title, expected, separators, options
    )


def _written_header(
    head: list[str], title: str, expected: ExpectedColumns, separators: str, options: ReadOptions
) -> Header:
    """Return the first line with the most expected names, under the separator that gives most fields."""
    lines = list(_split(head, separators))

    def n_found(line: Header) -> int:
        return expected.count_in(line.names)

    best = max(lines, key=lambda line: (n_found(line), -line.lines_above, len(line.names)), default=None)
    if best is not None and n_found(best):
        return best
    if best is None or "\0" in head[0]:
        raise _not_text(title, options)
    widest = max(lines, key=lambda line: (sum(map(bool, line.names)), -line.lines_above))
    unsplit = {line.lines_above for line in lines} - {
        line.lines_above for line in lines if len(line.names) > 1
    }
    for line, below in pairwise(_split(head, SEPARATORS + OTHER_SEPARATORS)):
        is_table = below.sep == line.sep and len(list(filter(None, below.names))) > 1
        if n_found(line) and line.lines_above in unsplit and is_table:
            raise _wrong_separator(title, line)
    if len(widest.names) > 1 and (hint := did_you_mean(expected.names[0], widest.names)):
        raise UserError(f"{title} has no column {quoted(expected.names[0])}. {hint}{options.encoding_hint}")
    raise UserError(
        f"{title} has no header line with the column {quoted(expected.names[0])}. "
        f"Line {widest.lines_above + 1} has {listed(widest.names)}. If those are values, give --no-header or "
        f"--names. If they are split wrongly or garbled, give --sep or --encoding.{options.encoding_hint}"
    )


def _supplied_header(
    head: list[str], title: str, expected: ExpectedColumns, separators: str, options: ReadOptions
) -> Header:
    """Return the given names, or column1, column2, …, with the separator that splits rows evenly."""
    without_optional = [name for name in options.names if name != expected.optional]
    names_by_width = {len(names): list(names) for names in (without_optional, options.names) if names}

    def rank(rows: list[Header]) -> tuple[bool, bool, bool, int]:
        width = len(rows[0].names)
        is_even = width > 1 and all(len(row.names) == width for row in rows)
        return width in names_by_width, is_even, is_even and rows[0].sep != ",", width  # 1,5;2,5 has two

    filled = ((row for row in _split(head, sep) if any(row.names)) for sep in separators)
    tables = [rows for each in filled if (rows := list(islice(each, LINES_COMPARED)))]
    if not tables or "\0" in head[0]:
        raise _not_text(title, options)
    first = max(tables, key=rank)[0]
    if options.names and ExpectedColumns(options.names).count_in(first.names) == len(first.names):
        return first  # this file has a header after all
    width = len(first.names)
    if width == 1 and 1 not in names_by_width and len(first.names[0].split()) > 1:
        raise UserError(f"The columns of {title} seem to be separated by spaces. Give --sep space.")
    if options.names and width not in names_by_width:
        raise UserError(
            f"Line {first.lines_above + 1} of {title} has {count(width, 'field')}, but there are "
            f"{count(len(options.names), 'name')}: {listed(options.names, 5)}. "
            "Give --names with one for each field, or --sep, or --header if the file has one."
        )
    names = names_by_width.get(width) or [f"column{index + 1}" for index in range(width)]
    return replace(first, names=list(map(normalize_text, names)), lines_above=0, last_line=0)


def _split(head: list[str], separators: str) -> Iterator[Header]:
    """Yield every line as it is split by each separator in turn."""
    for sep in separators:
        reader = csv.reader(head, delimiter=sep, skipinitialspace=sep != " ")
        above = 0
        with suppress(csv.Error):  # under the wrong separator, a line can be one over-long field
            for fields in reader:
                yield Header([normalize_text(field) for field in fields], sep, above, reader.line_num)
                above = reader.line_num


def _not_text(title: str, options: ReadOptions) -> UserError:
    return UserError(
        f"{title} is not {options.encoding} text. Name its encoding with --encoding (such as gb18030, "
        "utf-16, cp1252 or utf-8). If it is an archive, unpack it first."
    )


def _wrong_separator(title: str, line: Header) -> UserError:
    name = {" ": "spaces", "\t": "tabs"}.get(line.sep, repr(line.sep))
    flag = {" ": ALIGNED, "\t": "tab"}.get(line.sep, repr(line.sep))
    return UserError(f"The columns of {title} seem to be separated by {name}. Give --sep {flag}.")


def _write_rows(lines: Iterator[str], header: Header, to: Path, title: str) -> None:
    """Copy the lines to a UTF-8 file, with composed accents and with rows of only separators blanked."""
    empty_row = re.compile(rf"\n[ \t{re.escape(header.sep)}]+(?=\n|\Z)")  # not removed, so line numbers hold
    n_above = header.last_line
    with naming_failures(to), to.open("w", encoding="utf-8", newline="") as out:
        while block := list(islice(lines, BLOCK)):
            # DuckDB would drop a line that is longer than its buffer, with no error.
            if len((longest := max(block, key=len)).encode()) > MAX_LINE_BYTES:
                raise UserError(
                    f"Line {n_above + block.index(longest) + 1:,} of {title} is longer than "
                    f"{MAX_LINE_BYTES >> 20} MB. Shorten or remove it."
                )
            n_above += len(block)
            out.write(empty_row.sub("\n", "\n" + unicodedata.normalize("NFC", "".join(block)))[1:])


def _parse(rows: Path, header: Header, cells: Path, workspace: Workspace) -> int:
    """Parse the CSV file `rows` into the Parquet file `cells`, and return the number of rows."""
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
                auto_detect=false, header=false, hive_partitioning=false, delim={sql_literal(header.sep)},
                quote='"', escape='"', comment='', new_line='\\n', nullstr='\ufffe',
                max_line_size={MAX_LINE_BYTES}, buffer_size={2 * MAX_LINE_BYTES},
                store_rejects=true, rejects_limit=1
            )) WHERE concat({", ".join(fields)}) != ''
        ) TO {sql_literal(cells)} (FORMAT parquet, ROW_GROUP_SIZE {batch_size(len(fields))})
    """).fetchall()
    rejects = "SELECT line_byte_position, error_type FROM reject_errors ORDER BY 1 LIMIT 1"
    for position, error_type in workspace.database.execute(rejects).fetchall():
        first = "header" if header.last_line else "first row"
        width = f"the {first}'s {len(fields)} (separated by {header.sep!r})"
        cause = {
            "MISSING COLUMNS": f"has fewer fields than {width}. Correct or remove it, or give --sep",
            "TOO MANY COLUMNS": f"has more fields than {width}. Quote values that hold the separator",
            "UNQUOTED VALUE": 'has a quote that is not closed. Within quotes, write " as ""',
        }.get(error_type, f"cannot be read: {error_type.lower()}")
        line = header.last_line + _line_at(rows, position - 1)
        raise UserError(f"Line {line:,} of {workspace.title} {cause}.")
    return n_rows


def _line_at(path: Path, position: int) -> int:
    """Return the number of the first line with text from a byte position on. DuckDB counts records."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            position -= len(line)
            if position < 0 and line != b"\n":
                return number
    return number


def _warn_of_totals(query: str, workspace: Workspace) -> None:
    """Warn if the first cell of the last row, which `query` selects, looks like a label for totals."""
    [(cell,)] = workspace.database.execute(query).fetchall()
    if (cell or "").casefold().rstrip(":") in TOTALS:
        warn(
            f"the last row of {workspace.title} begins with {quoted(cell)}, and is read like any other. "
            "If it holds totals, remove it."
        )

"""Open a file as a `Table`: detect its format, and read Parquet, workbooks and ARFF. See also `text`."""

from __future__ import annotations

import errno
import io
import os
import posixpath
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from itertools import islice, product, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

import duckdb
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._data import shortest
from jaxtree._io.messages import STDIN, UserError, column_title, listed, note, quoted
from jaxtree._io.options import ReadOptions
from jaxtree._io.sql import path_literal, sql_literal
from jaxtree._io.table import (
    ParquetFiles,
    Source,
    Table,
    Workspace,
    batch_size,
    bound_memory,
    name_key,
    normalize_text,
    require_same_columns,
)
from jaxtree._io.text import HEADER_WITHIN, ExpectedColumns, decoded, read_lines, read_text
from jaxtree._runtime.files import naming_failures

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# The first bytes of each format.
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET = b"PAR1"
ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
PEEK = 1 << 16  # bytes; ARFF can begin with pages of comments


@contextmanager
def open_table(
    path: Path, expected: ExpectedColumns, options: ReadOptions, low_memory: bool = False
) -> Iterator[Table]:
    """Open a file, a folder of Parquet files or standard input, and explain any error while it is open.

    The header of a text file or a sheet is the line that has the `expected` names. With `low_memory`, the
    memory in use does not grow with the file.
    """
    title = column_title(path)
    with TemporaryDirectory(prefix="jaxtree-") as scratch, _connect(scratch) as database:
        if low_memory:
            bound_memory(database)
        if options.date_format is not None:
            _check_date_format(database, options.date_format)
        workspace, rows_cursor = Workspace(title, options, database, Path(scratch)), database.cursor()
        try:
            with _interruptible(database, rows_cursor):
                yield Table(_read(path, expected, workspace), workspace, rows_cursor)
        except OSError as error:
            if str(error.filename).startswith(scratch):
                raise _no_room(title, scratch, error.strerror) from error
            raise
        except duckdb.Error as error:
            raise _translate_error(error, title, scratch) from error


def _read(path: Path, expected: ExpectedColumns, workspace: Workspace) -> Source:
    """Detect the format from the first bytes, or else from the suffix, and read it."""
    if path != STDIN and path.is_dir():
        _refuse_sheet(workspace)
        return _read_parquet_folder(path, workspace.title)
    with _open_bytes(path, workspace.title) as file:
        start, suffixes = file.peek(), [suffix.lower() for suffix in path.suffixes]
        if start.startswith(WORKBOOKS):
            return _read_workbook(file, expected, workspace)
        _refuse_sheet(workspace)
        if start.startswith(PARQUET) or suffixes[-1:] == [".parquet"]:
            if path == STDIN or not file.seekable():
                path = _copy_parquet(file, workspace.scratch)
            return _read_parquet(path, workspace.title)
        if ARFF.match(start) or (".arff" in suffixes[-2:] and suffixes[-1] in (".arff", ".gz", ".zst")):
            return _read_arff(file, workspace)
        return read_text(file, expected, workspace)


@contextmanager
def _open_bytes(path: Path, title: str) -> Iterator[io.BufferedReader[Any]]:
    """Open a file or standard input, and decompress it if it is compressed."""
    raw = io.FileIO(sys.stdin.fileno(), closefd=False) if path == STDIN else io.FileIO(os.fspath(path))
    with io.BufferedReader(raw, PEEK) as file:
        compression = COMPRESSIONS.get(file.peek()[:3])
        try:
            yield (
                file
                if compression is None
                else io.BufferedReader(pa.CompressedInputStream(file, compression), PEEK)
            )
        except OSError as error:
            if compression is None or error.errno is not None:
                raise
            raise UserError(f"{title} is not a whole {compression} file. Copy it again.") from None


def _refuse_sheet(workspace: Workspace) -> None:
    if workspace.options.sheet is not None:
        raise UserError(f"{workspace.title} is not a workbook, so it has no sheets. Leave --sheet out.")


def _connect(scratch: str) -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": scratch}
    # On a few thousand columns, these two would take minutes to plan a query.
    settings["disabled_optimizers"] = "in_clause,common_subexpressions"
    return duckdb.connect(config=settings).execute("""
        SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;
        SET parquet_metadata_cache = true; SET enable_external_file_cache = false
    """)


def _check_date_format(database: duckdb.DuckDBPyConnection, date_format: str) -> None:
    try:
        database.execute(f"SELECT try_strptime('', {sql_literal(date_format)})").fetchall()
    except duckdb.Error:
        raise UserError(
            f"--date-format {quoted(date_format)} is not a format. Write it like '%d/%m/%Y %H:%M'."
        ) from None


@contextmanager
def _interruptible(*connections: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Let Ctrl-C stop a running query. DuckDB would let its threads finish, and raise a RuntimeError."""
    handlers: dict[int, Any] = {}

    def stop(number: int, frame: Any) -> None:
        for connection in connections:
            connection.interrupt()
        handlers[number](number, frame)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, stop)
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise KeyboardInterrupt from None
    finally:
        for restored, handler in handlers.items():
            signal.signal(restored, handler)


def _translate_error(error: duckdb.Error, title: str, scratch: str) -> Exception:
    """Return the exception to raise in place of DuckDB's."""
    if isinstance(error, duckdb.OutOfMemoryException):
        return MemoryError()
    for cause in map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)):
        if isinstance(error, duckdb.IOException) and cause in str(error):
            return _no_room(title, scratch, cause)
    return UserError(f"While working on {title}: {str(error).splitlines()[0]}")


def _no_room(title: str, scratch: str, cause: str | None) -> UserError:
    return UserError(
        f"A working copy of {title} cannot be written in {Path(scratch).parent}: {cause}. "
        "Make room there, or set TMPDIR to another folder."
    )


# Parquet

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _read_parquet(path: Path, title: str) -> Source:
    files = ParquetFiles({path: title})
    query = f"FROM read_parquet({path_literal(path)}, hive_partitioning=false)"
    return Source(query, files.schema.names, files)


def _read_parquet_folder(folder: Path, title: str) -> Source:
    """Read a folder's files in the order of their paths. A subfolder such as year=2024 adds a column."""
    for place, (log, kind) in product((folder, *folder.resolve().parents), TABLE_LOGS.items()):
        if any(place.glob(log)):
            raise UserError(
                f"{title} belongs to a table of {kind}, whose folder also holds deleted and outdated rows. "
                "Export the table as Parquet, with a program that reads its log."
            )
    paths = sorted((path for path in folder.rglob("*") if _is_part(path, folder)), key=Path.as_posix)
    if not paths:
        raise UserError(f"The folder {title} has no .parquet files. Name a file in it.")
    files = ParquetFiles({path: str(path) for path in paths})
    partitions = [_partition_of(path.relative_to(folder)) for path in paths]
    require_same_columns(dict(zip(map(str, paths), map(list, partitions), strict=True)))
    keys = [key for key in partitions[0] if key not in files.schema.names]
    lists = (", ".join(sql_literal(partition[key]) for partition in partitions) for key in keys)
    columns = ["*", *(f"nullif([{values}][file_index::BIGINT + 1], '{NO_PARTITION}')" for values in lists)]
    source = (
        f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning=false, union_by_name=true)"
    )
    return Source(f"SELECT {', '.join(columns)} FROM {source}", [*files.schema.names, *keys], files)


def _is_part(path: Path, folder: Path) -> bool:
    """Return whether a file holds data. Spark's own files have names like _SUCCESS and .part-0.crc."""
    names = path.relative_to(folder).parts
    is_hidden = any(name.startswith((".", "_")) and "=" not in name for name in names)
    return path.suffix.lower() in PARQUET_SUFFIXES and not is_hidden and path.is_file()


def _partition_of(path: Path) -> dict[str, str]:
    """Return the values that a file's key=value folders give to its rows."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): unquote(value) for key, value in pairs}


def _copy_parquet(file: io.BufferedReader, scratch: Path) -> Path:
    """Copy a stream to a temporary file, since Parquet needs random access."""
    copy = scratch / "copy.parquet"
    with naming_failures(copy), copy.open("wb") as out:
        shutil.copyfileobj(file, out)
    return copy


# Excel and OpenDocument


def _read_workbook(file: io.BufferedReader, expected: ExpectedColumns, workspace: Workspace) -> Source:
    """Read one sheet, as the CSV that holds the same values."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        content = file.read()
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))

        def load(name: str) -> CalamineSheet:
            _check_size(_sheet_xml(content, name), f"The sheet {quoted(name)} of {workspace.title}")
            return book.get_sheet_by_name(name)

        name = _choose_sheet(book, load, expected, workspace)
        rows = _with_merged_cells(load(name), expected)
        _check_formulas(content, name, workspace.title)
    except CalamineError as error:
        raise UserError(
            f"{workspace.title} cannot be read as a workbook ({error}). If it is an archive, unpack it; "
            "if it has a password, save it without."
        ) from None
    decimal = workspace.options.decimal_mark
    lines = (",".join(_as_field(cell, decimal) for cell in row) + "\n" for row in rows)
    options = replace(workspace.options, sep=",", encoding="utf-8")
    return read_lines(lines, expected, replace(workspace, options=options))


def _choose_sheet(
    book: CalamineWorkbook,
    load: Callable[[str], CalamineSheet],
    expected: ExpectedColumns,
    workspace: Workspace,
) -> str:
    """Return the sheet that the options name or number, or the first with the most expected columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    if (asked := workspace.options.sheet) is not None:
        known = {str(number): name for number, name in enumerate(shown, 1)}
        known |= {name_key(name): name for name in names} | {name: name for name in names}
        if found := known.get(str(asked), known.get(name_key(str(asked)))):
            return found
        raise UserError(f"{workspace.title} has no sheet {quoted(asked)}. It has {listed(names)}.")
    if not shown:
        raise UserError(f"{workspace.title} has no sheet of cells.")
    if len(shown) == 1:
        return shown[0]

    def n_found(name: str) -> int:
        return max(_count_names(load(name).to_python(nrows=HEADER_WITHIN), expected), default=-1)

    chosen = max(shown, key=n_found)
    others = listed([name for name in shown if name != chosen], 5)
    note(f"read the sheet {quoted(chosen)} of {workspace.title}. It also has {others}; see --sheet.")
    return chosen


def _count_names(rows: list[list[Any]], expected: ExpectedColumns) -> list[int]:
    """Return how many of the expected names each row has."""
    return [expected.count_in([_as_text(cell, ".") for cell in row]) for row in rows]


def _with_merged_cells(sheet: CalamineSheet, expected: ExpectedColumns) -> list[list[Any]]:
    """Return a sheet's rows. Below the header, a merged cell fills each named column that it spans."""
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    found = _count_names(rows[:HEADER_WITHIN], expected)
    header, filled = found.index(max(found)) if found else 0, []
    for (first_row, first), (last_row, last) in sheet.merged_cell_ranges or ():
        if header < first_row - top < len(rows) and 0 <= first - left < len(rows[0]):
            value, span = rows[first_row - top][first - left], range(first - left, last - left + 1)
            for row in rows[first_row - top : last_row - top + 1]:
                if any(cell != "" for at, cell in enumerate(row) if at not in span):  # not a mere heading
                    filled += [
                        (row, at, value) for at in span[: len(row) - span[0]] if rows[header][at] != ""
                    ]
    for row, at, value in filled:
        row[at] = value
    return rows


def _sheet_xml(content: bytes, name: str) -> bytes:
    """Return the XML of a sheet of an .xlsx file, or nothing for another format."""
    with suppress(BadZipFile, KeyError), ZipFile(io.BytesIO(content)) as archive:
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = {x.get("name"): value for x in sheets for key, value in x.items() if key.endswith("}id")}
        parts = {
            x.get("Id"): x.get("Target", "") for x in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        }
        return archive.read(posixpath.join("/xl", parts[ids[name]])[1:])
    return b""


def _check_size(xml: bytes, title: str) -> None:
    """Refuse a sheet with a stray cell far out. Calamine would fill in all the cells up to it."""
    columns = re.findall(rb'<c r="([A-Z]+)\d+"[^>/]*>', xml)
    if last := re.match(rb'(?s).*<c r="[A-Z]+(\d+)"[^>/]*>', xml):
        letters, height = max(set(columns), key=lambda text: (len(text), text)), int(last[1])
        width = reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)
        if width * max(height, 2_000) > 5_000_000 + 50 * len(columns):
            raise UserError(
                f"{title} has only {len(columns):,} cells, but reaches column {letters.decode()} and row "
                f"{height:,}. Delete the stray cells there, which may hold just a space."
            )


def _check_formulas(content: bytes, name: str, title: str) -> None:
    """Refuse formulas that were never calculated. Scripts store no result, or 0 and a call to calculate."""
    formula = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*))?'
    results = dict(re.findall(formula, _sheet_xml(content, name)))
    are_zero = set(results.values()) == {b"0"}
    are_zero = are_zero and b"fullCalcOnLoad" in ZipFile(io.BytesIO(content)).read("xl/workbook.xml")
    for cell in (cell for cell, result in results.items() if are_zero or not result):
        raise UserError(
            f"Cell {cell.decode()} of {title} has a formula with no stored result, as scripts write them. "
            "Open the file in a spreadsheet program, and save it."
        )


def _as_field(cell: object, decimal: str) -> str:
    text = _as_text(cell, decimal)
    return text and '"' + text.replace('"', '""') + '"'


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return shortest(cell).replace(".", decimal)
    return normalize_text(str(pd.Timedelta(cell) if isinstance(cell, timedelta) else cell))


# ARFF

# As in Weka, commas and white space both separate tokens.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}'"]|[^\0- ,{}%'"]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Dates are declared in Java's codes. A run of one letter that is not listed means what the letter does.
_STRPTIME = dict(zip("yMdHhmsSaEDXZz", "YmdHIMSfpajzzZ", strict=True), yy="y", MMM="b", MMMM="B", EEEE="A")


class _Attribute(NamedTuple):
    field: pa.Field
    parse: Callable[[str], object]  # raises KeyError or ValueError
    zero: object  # the value that a sparse row leaves out
    expected: str = ""


def _read_arff(file: io.BufferedReader, workspace: Workspace) -> Source:
    """Read Weka's ARFF, by way of a temporary Parquet file of the declared types."""
    copy, number, line = workspace.scratch / "cells.parquet", 0, ""

    def tokenized(lines: Iterator[str]) -> Iterator[list[str]]:
        nonlocal number, line
        for number, line in enumerate(lines, 1):  # noqa: B007
            if tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]:
                yield tokens

    with decoded(file, workspace) as text, naming_failures(copy), copy.open("wb") as out:
        lines = tokenized(text)
        try:
            header = takewhile(lambda tokens: tokens[0].lower() != "@data", lines)
            attributes = [_attribute(tokens) for tokens in header if tokens[0].lower() != "@relation"]
            if not attributes:
                raise UserError("is not ARFF, which needs a line @attribute for each column")
            schema, rows = pa.schema(each.field for each in attributes), (_row(x, attributes) for x in lines)
            with parquet.ParquetWriter(out, schema) as writer:
                while batch := list(islice(rows, batch_size(len(schema)))):
                    writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))
        except UserError as error:
            raise UserError(
                f"Line {number:,} of {workspace.title}, {quoted(line.strip())}, {error}."
            ) from None
    return replace(_read_parquet(copy, workspace.title), is_declared=True)


def _attribute(tokens: list[str]) -> _Attribute:
    """Parse the declaration of a column."""
    if tokens[0].lower() != "@attribute" or len(tokens) < 3:
        raise UserError("is not ARFF. A column is declared as @attribute NAME TYPE, and rows follow @data")
    name, kind, *rest = map(_unquoted, tokens[1:])
    if kind == "{" and "}" in tokens:
        values = {value: value for value in rest[: tokens.index("}") - 3]}
        return _Attribute(pa.field(name, pa.string()), values.__getitem__, rest[0], "a declared value")
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(pa.field(name, pa.float64()), float, 0.0, "a number, or ? if it is missing")
    if kind.lower() == "string":
        return _Attribute(pa.field(name, pa.string()), str, "")
    if kind.lower() != "date":
        raise UserError("declares a type other than numeric, string, date or {a,b}. A space needs quotes")
    form = re.sub(r"'([^']*)'|([A-Za-z])\2*", _as_strptime, rest[0]) if rest else ""
    last_year = datetime.now().year + 20  # Java's rule for a year of two digits

    def parse(text: str) -> datetime:
        moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
        return moment.replace(moment.year - 100) if "%y" in form and moment.year > last_year else moment

    field = pa.field(name, pa.timestamp("us", "UTC" if "%z" in form else None))
    epoch = datetime(1900 if form and "%y" not in form.lower() else 1970, 1, 1)  # 1900 is strptime's default
    return _Attribute(field, parse, epoch, "a date in the declared form")


def _row(tokens: list[str], attributes: list[_Attribute]) -> list[object]:
    """Parse a row: a value for each attribute or, in braces, pairs of an index and a value."""
    if "{" in tokens[1:]:
        raise UserError("has a weight in braces. Put the weights in an attribute, and name it with --weight")
    cells: Iterable[tuple[int, str]] = enumerate(tokens)
    is_whole = len(tokens) == len(attributes)
    if tokens[0] == "{":
        indices = [int(token) if token.isdecimal() else len(attributes) for token in tokens[1:-1:2]]
        is_whole = tokens[-1] == "}" and len(tokens) % 2 == 0 and max(indices, default=0) < len(attributes)
        cells = zip(indices, tokens[2::2], strict=True)
    if not is_whole:
        raise UserError("does not have one value for each attribute. A value with spaces needs quotes")
    row = [attribute.zero for attribute in attributes]
    for index, token in cells:
        try:
            row[index] = None if token == "?" else attributes[index].parse(_unquoted(token))
        except (KeyError, ValueError):
            field, *_, expected = attributes[index]
            raise UserError(f"has {quoted(token)} where {quoted(field.name)} needs {expected}") from None
    return row


def _unquoted(token: str) -> str:
    is_quoted = token[0] in "'\""
    return (
        re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1]) if is_quoted else token
    )


def _as_strptime(code: re.Match[str]) -> str:
    """Translate one of Java's codes in a date format, or text in quotes."""
    return "%" + _STRPTIME.get(code[0], _STRPTIME.get(code[2], "?")) if code[2] else code[1]

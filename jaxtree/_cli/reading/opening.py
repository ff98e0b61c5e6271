"""Tell a file's format, open it as a table, and name what goes wrong while it is open."""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from jaxtree._cli.messages import STDIN, UserError, quoted, title_of
from jaxtree._cli.reading.arff_file import read_arff
from jaxtree._cli.reading.header import Wanted
from jaxtree._cli.reading.options import ReadOptions
from jaxtree._cli.reading.parquet_file import read_parquet, read_parquet_folder
from jaxtree._cli.reading.sql import literal
from jaxtree._cli.reading.table import Source, Table, Workspace, hold_memory_steady
from jaxtree._cli.reading.text_file import read_text
from jaxtree._cli.reading.workbook import read_workbook
from jaxtree._runtime.files import naming_failures

# How each kind of file begins.
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET = b"PAR1"
ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
PEEK = 1 << 16  # bytes; ARFF can begin with pages of comments


@contextmanager
def open_table(path: Path, wanted: Wanted, options: ReadOptions, steady: bool = False) -> Iterator[Table]:
    """A text file's header, or a workbook's, is the line that has the `wanted` names.

    With `steady`, the memory in use does not grow with the file.
    """
    title = title_of(path)
    with TemporaryDirectory(prefix="jaxtree-") as scratch, _connect(scratch) as database:
        if steady:
            hold_memory_steady(database)
        if options.date_format is not None:
            _check_date_format(database, options.date_format)
        workspace, rows_cursor = Workspace(title, options, database, Path(scratch)), database.cursor()
        try:
            with _interruptible(database, rows_cursor):
                yield Table(_read(path, wanted, workspace), workspace, rows_cursor)
        except OSError as error:
            if str(error.filename).startswith(scratch):
                raise _no_room(title, scratch, error.strerror) from error
            raise
        except duckdb.Error as error:
            raise _true_cause(error, title, scratch) from error


def _read(path: Path, wanted: Wanted, workspace: Workspace) -> Source:
    if path != STDIN and path.is_dir():
        _refuse_sheet(workspace)
        return read_parquet_folder(path, workspace.title)
    with _open_bytes(path, workspace.title) as file:
        start, suffixes = file.peek(), [suffix.lower() for suffix in path.suffixes]
        if start.startswith(WORKBOOKS):
            return read_workbook(file, wanted, workspace)
        _refuse_sheet(workspace)
        if start.startswith(PARQUET) or suffixes[-1:] == [".parquet"]:
            is_in_place = path != STDIN and file.seekable()
            return read_parquet(path if is_in_place else _copy(file, workspace.scratch), workspace.title)
        if ARFF.match(start) or (".arff" in suffixes[-2:] and suffixes[-1] in (".arff", ".gz", ".zst")):
            return read_arff(file, workspace)
        return read_text(file, wanted, workspace)


@contextmanager
def _open_bytes(path: Path, title: str) -> Iterator[io.BufferedReader[Any]]:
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


def _copy(file: io.BufferedReader, scratch: Path) -> Path:
    copy = scratch / "copy.parquet"
    with naming_failures(copy), copy.open("wb") as out:
        shutil.copyfileobj(file, out)
    return copy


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


def _true_cause(error: duckdb.Error, title: str, scratch: str) -> Exception:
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


@contextmanager
def _interruptible(*connections: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Left to itself, DuckDB lets its threads finish after Ctrl-C, and then raises a RuntimeError."""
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


def _check_date_format(database: duckdb.DuckDBPyConnection, date_format: str) -> None:
    try:
        database.execute(f"SELECT try_strptime('', {literal(date_format)})").fetchall()
    except duckdb.Error:
        raise UserError(
            f"--date-format {quoted(date_format)} is not a format. Write it like '%d/%m/%Y %H:%M'."
        ) from None

"""A data file, opened in DuckDB."""

from __future__ import annotations

import glob
import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd

from jaxtree._cli.messages import UserError, count, listed, nearest, note, quoted
from jaxtree._cli.read_options import ReadOptions
from jaxtree._cli.text_file import Header, decode_rows, line_at, name_key

CELLS_AT_ONCE = 1 << 20
VECTOR = 2048  # DuckDB hands over rows in multiples of this
MAX_LINE_BYTES = 4 << 20
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path that DuckDB takes for one local file, and not for a pattern or an address."""
    return literal(glob.escape(str(path.absolute())))


def rows_at_once(n_columns: int) -> int:
    return min(max(CELLS_AT_ONCE // n_columns // VECTOR, 1), 32) * VECTOR


class Table:
    """The file as the view `data`, with the columns c0, c1, … so that users' names never enter SQL.

    A text file is parsed once, into a temporary Parquet file of trimmed text. After that a question
    about one column reads only that column, and nothing holds the whole file in memory.
    """

    def __init__(self, path: Path, options: ReadOptions, database: Any, scratch: Path) -> None:
        self.path, self.options, self.database, self.scratch = path, options, database, scratch
        self.rows_cursor = database.cursor()  # so that other queries can run between chunks
        self.is_text = False
        self.names: list[str] = []
        self.types: list[str] = []  # DuckDB's
        self.n_rows = 0
        self.census: dict[int, list[int]] = {}  # by column; see take_census
        self._by_key: dict[str, list[int]] = defaultdict(list)

    def load(self, wanted: Sequence[str]) -> None:
        with self.path.open("rb") as file:
            self.is_text = file.peek(4)[:4] != b"PAR1" and self.path.suffix.lower() != ".parquet"
            if self.is_text:
                header = decode_rows(file, self.path, wanted, self.options, self.scratch / "rows.csv")
        if self.is_text:
            self._open_parquet(self._parse(header))
            self._name_columns(header.names)
        else:
            self.names = self._open_parquet(self.path)
        (self.n_rows,) = self.one("SELECT count(*) FROM data")
        if self.is_text and self.n_rows:
            self._warn_of_totals()
        for index, name in enumerate(self.names):
            self._by_key[name_key(name)].append(index)

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """A column's index. Letter case and underscores count only where they tell two columns apart."""
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            matches = [index for index in matches if self.names[index] == name]
        if len(matches) == 1:
            return matches[0]
        hint = nearest(name, self.names) or f"It has {listed([name for name in self.names if name])}."
        raise UserError(f"{self.path} has no column {quoted(name)}. {hint}")

    def text(self, index: int) -> str:
        """SQL for a column as text, NULL where it is missing."""
        if self.is_text:
            markers = ", ".join(map(literal, ("", *self.options.na)))
            return f"(CASE WHEN c{index} NOT IN ({markers}) THEN c{index} END)"
        if self.types[index] in ("FLOAT", "DOUBLE"):
            return f"(CASE WHEN NOT isnan(c{index}) THEN c{index}::VARCHAR END)"
        return f"c{index}::VARCHAR"

    def one(self, query: str) -> Any:
        """The only row of a query, or None."""
        return next(iter(self.database.execute(query).fetchall()), None)

    def frame(self, expressions: Sequence[str]) -> pd.DataFrame:
        """The expressions' values in all rows, as the columns 0, 1, …"""
        return self._select(expressions).df().set_axis(range(len(expressions)), axis=1)

    def chunks(self, expressions: Sequence[str], n_columns: int) -> Iterator[pd.DataFrame]:
        """`frame`, in order, in pieces that stay small when they grow to `n_columns`."""
        result = self._select(expressions)
        while len(chunk := result.fetch_df_chunk(rows_at_once(n_columns) // VECTOR)):
            yield chunk.set_axis(range(len(expressions)), axis=1)

    def _select(self, expressions: Sequence[str]) -> Any:
        columns = ", ".join(f"{expression} AS v{index}" for index, expression in enumerate(expressions))
        return self.rows_cursor.execute(f"SELECT {columns} FROM data")

    def _open_parquet(self, path: Path) -> list[str]:
        source = f"read_parquet({path_literal(path)}, hive_partitioning=false)"
        try:
            relation = self.database.sql(f"FROM {source}")
        except duckdb.Error:
            raise UserError(f"{self.path} is not a whole Parquet file. Export or copy it again.") from None
        self.types = [str(kind) for kind in relation.types]
        aliases = ", ".join(f"c{index}" for index in range(len(self.types)))
        self.database.execute(f"CREATE VIEW data AS FROM {source} AS file({aliases})")
        return relation.columns

    def _parse(self, header: Header) -> Path:
        if header.lines_above:
            note(f"skipped {count(header.lines_above, 'line')} above the header of {self.path}.")
        rows, cells = self.scratch / "rows.csv", self.scratch / "cells.parquet"
        fields = [f"f{index}" for index in range(len(header.names))]
        trimmed = ", ".join(
            f"CASE WHEN contains({f}, '\t') THEN trim({f}, ' \t') ELSE trim({f}) END AS {f}" for f in fields
        )
        # Nothing is left for DuckDB to guess. With its usual null string, the empty one, it would
        # also let a row pass that has too many fields, if the last of them are empty.
        self.database.execute(f"""
            COPY (
                FROM (SELECT {trimmed} FROM read_csv(
                    {path_literal(rows)}, columns={{{", ".join(f"{f}: 'VARCHAR'" for f in fields)}}},
                    auto_detect=false, header=false, hive_partitioning=false, delim={literal(header.sep)},
                    quote='"', escape='"', comment='', new_line='\\n', nullstr='\ufffe',
                    max_line_size={MAX_LINE_BYTES}, buffer_size={2 * MAX_LINE_BYTES},
                    store_rejects=true, rejects_limit=1
                )) WHERE concat({", ".join(fields)}) != ''
            ) TO {literal(cells)} (FORMAT parquet, ROW_GROUP_SIZE {rows_at_once(len(fields))})
        """)
        if reject := self.one("SELECT line_byte_position, error_type FROM reject_errors ORDER BY 1 LIMIT 1"):
            expected = f"the header's {len(fields)} (separated by {header.sep!r})"
            cause = {
                "MISSING COLUMNS": f"has fewer fields than {expected}. Mend or remove it, or give --sep",
                "TOO MANY COLUMNS": f"has more fields than {expected}. Quote values that hold the separator",
                "UNQUOTED VALUE": 'has a quote that is not closed. Within quotes, write " as ""',
            }.get(reject[1], f"cannot be read: {reject[1].lower()}")
            line = header.last_line + line_at(rows, reject[0] - 1)
            raise UserError(f"Line {line:,} of {self.path} {cause}.")
        rows.unlink()
        return cells

    def _warn_of_totals(self) -> None:
        (first_cell,) = self.one(f"SELECT c0 FROM data LIMIT 1 OFFSET {self.n_rows - 1}")
        if (first_cell or "").casefold().rstrip(":") in TOTALS:
            note(
                f"the last row of {self.path} begins with {quoted(first_cell)}, and is read like any other. "
                "If it holds totals, remove it.",
                "Warning",
            )

    def _name_columns(self, names: list[str]) -> None:
        """A column with values but no name is called by its position; one with neither keeps the name ''."""
        self.names = [
            name or (f"column{index + 1}" if self.one(f"FROM data WHERE c{index} != '' LIMIT 1") else "")
            for index, name in enumerate(names)
        ]
        if twice := [name for name, times in Counter(self.names).items() if name and times > 1]:
            raise UserError(f"{self.path} has several columns named {listed(twice)}. Rename all but one.")


@contextmanager
def open_table(
    path: Path, wanted: Sequence[str], options: ReadOptions, steady: bool = False
) -> Iterator[Table]:
    """Open CSV, TSV or Parquet. A text file's header is the line that has the `wanted` names.

    With `steady`, the memory in use does not grow with the file.
    """
    with TemporaryDirectory(prefix="jaxtree-") as scratch:
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": scratch}
        # On a few thousand columns, these two would take minutes to plan a query.
        settings["disabled_optimizers"] = "in_clause,common_subexpressions"
        if steady:  # threads that run ahead keep their rows in memory until it is their turn
            settings["threads"] = 1
        with duckdb.connect(config=settings) as database:
            database.execute("""
                SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;
                SET parquet_metadata_cache = true; SET enable_external_file_cache = false
            """)
            if options.date_format is not None:
                _check_date_format(database, options.date_format)
            table = Table(path, options, database, Path(scratch))
            try:
                with _interruptible(database, table.rows_cursor):
                    table.load(wanted)
                    yield table
            except duckdb.Error as error:
                raise UserError(f"While working on {path}: {str(error).splitlines()[0]}") from error


@contextmanager
def _interruptible(*connections: Any) -> Iterator[None]:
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


def _check_date_format(database: Any, date_format: str) -> None:
    try:
        database.execute(f"SELECT try_strptime('', {literal(date_format)})").fetchall()
    except duckdb.Error:
        raise UserError(
            f"--date-format {quoted(date_format)} is not a format. Write it like '%d/%m/%Y %H:%M'."
        ) from None

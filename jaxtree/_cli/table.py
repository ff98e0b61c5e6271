"""A data file, opened in DuckDB."""

from __future__ import annotations

import errno
import os
import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb
import pandas as pd

from jaxtree._cli.header import Header, name_key, tidy
from jaxtree._cli.messages import UserError, count, listed, nearest, note, quoted
from jaxtree._cli.read_options import MISSING, ReadOptions
from jaxtree._cli.sql import is_code_sql, literal, number_sql, path_literal
from jaxtree._cli.text_file import decode_rows, line_at
from jaxtree._columns.values import ColumnKind

if TYPE_CHECKING:
    from jaxtree._cli.parquet_file import ParquetFile

CELLS_AT_ONCE = 1 << 20
VECTOR = 2048  # DuckDB hands over rows in multiples of this
MAX_LINE_BYTES = 4 << 20
TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")


@dataclass(frozen=True)
class Reading:
    """How to get a column's values."""

    kind: ColumnKind
    sql: str
    date_style: str | None = None
    stored: int | None = None  # a column of a Parquet file that Arrow reads, in place of the SQL
    convert: Callable[[pd.Series], pd.Series] | None = None  # the last step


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
        self.parquet: ParquetFile | None = None
        self.names: list[str] = []
        self.types: list[str] = []  # DuckDB's
        self.n_rows = 0
        self.census: dict[int, list[int]] = {}  # by column; see take_census
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._missing_numbers = self._numbers_among(options.na)

    @property
    def is_text(self) -> bool:
        return self.parquet is None

    @property
    def encoding_hint(self) -> str:
        return self.options.encoding_hint if self.is_text else ""

    def load(self, wanted: Sequence[str]) -> None:
        with self.path.open("rb") as file:
            is_text = file.peek(4)[:4] != b"PAR1" and self.path.suffix.lower() != ".parquet"
            if is_text:
                header = decode_rows(file, self.path, wanted, self.options, self.scratch / "rows.csv")
        if is_text:
            self._create_view(self._parse(header))
            self._name_columns(header.names)
        else:
            self._open_parquet()
        if twice := [name for name, times in Counter(self.names).items() if name and times > 1]:
            is_value = is_text and not any(map(str.isalpha, twice[0]))
            fix = "It seems to have no header; add one" if is_value else "Rename all but one"
            raise UserError(f"{self.path} has several columns named {listed(twice)}. {fix}.")
        (self.n_rows,) = self.one("SELECT count(*) FROM data")
        if is_text and self.n_rows:
            self._warn_of_totals()
        for index, name in enumerate(self.names):
            self._by_key[name_key(name)].append(index)

    def close(self) -> None:
        if self.parquet is not None:
            self.parquet.close()

    def has(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """A column's index. Letter case and underscores count only where they tell two columns apart."""
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            matches = [i for i in matches if self.names[i] == (tidy(name) if self.is_text else name)]
        if matches:
            return matches[0]
        hint = nearest(name, self.names) or f"It has {listed([name for name in self.names if name])}."
        raise UserError(f"{self.path} has no column {quoted(name)}. {hint}{self.encoding_hint}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """As `find`, but one column never stands for two, such as t and T."""
        indices, name_of = list(map(self.find, names)), dict[int, str]()
        for index, name in zip(indices, names, strict=True):
            if (other := name_of.setdefault(index, name)) != name:
                raise UserError(
                    f"{self.path} needs both the columns {quoted(other)} and {quoted(name)}, "
                    f"but has only {quoted(self.names[index])}. Add the other."
                )
        return indices

    def value(self, index: int, categories: Collection[object] = ()) -> str:
        """SQL for a column, NULL where it is missing. A default marker gives way to one of `categories`."""
        column, stored = f"c{index}", self.types[index]
        markers = [
            marker for marker in self.options.na if self.options.na != MISSING or marker not in categories
        ]
        # Parquet has nulls, so there only the user's own markers count.
        markers = ["", *markers] if self.is_text else [marker for marker in markers if marker not in MISSING]
        tests = []
        if markers and stored == "VARCHAR":
            tests.append(f"{column} IN ({', '.join(map(literal, markers))})")
        if self._missing_numbers and stored != "BOOLEAN":
            options = self.options if stored == "VARCHAR" else ReadOptions()
            text = f"{column}::VARCHAR"
            tests.append(
                f"{number_sql(text, options)} IN ({self._missing_numbers}) AND NOT {is_code_sql(text)}"
            )
        if stored in ("FLOAT", "DOUBLE"):
            tests.append(f"isnan({column})")
        return f"(CASE WHEN {' OR '.join(tests)} THEN NULL ELSE {column} END)" if tests else column

    def text(self, index: int, categories: Collection[object] = ()) -> str:
        """As `value`, but always text."""
        return f"{self.value(index, categories)}::VARCHAR"

    def one(self, query: str) -> Any:
        """The only row of a query, or None."""
        return next(iter(self.database.execute(query).fetchall()), None)

    def frame(self, columns: Sequence[Reading | str]) -> pd.DataFrame:
        """The values of readings, or of SQL, in all rows, as the columns 0, 1, …"""
        return self._finisher(columns)(self._select(columns).df())

    def chunks(self, columns: Sequence[Reading | str], n_columns: int) -> Iterator[pd.DataFrame]:
        """`frame`, in order, in pieces that stay small when they grow to `n_columns`."""
        result, finish = self._select(columns), self._finisher(columns)
        while len(chunk := result.fetch_df_chunk(rows_at_once(n_columns) // VECTOR)):
            yield finish(chunk)

    def _select(self, columns: Sequence[Reading | str]) -> Any:
        sql = [column if isinstance(column, str) else column.sql for column in columns]
        return self.rows_cursor.execute(
            f"SELECT {', '.join(f'{x} AS v{i}' for i, x in enumerate(sql))} FROM data"
        )

    def _finisher(self, columns: Sequence[Reading | str]) -> Callable[[pd.DataFrame], pd.DataFrame]:
        """What is left to do after the SQL, for each piece of the rows in turn."""
        readings = {position: one for position, one in enumerate(columns) if isinstance(one, Reading)}
        stored = {position: one.stored for position, one in readings.items() if one.stored is not None}
        rows = self.parquet.rows(list(stored.values())) if self.parquet and stored else None

        def finish(fetched: pd.DataFrame) -> pd.DataFrame:
            fetched = fetched.set_axis(range(len(columns)), axis=1)
            if rows is not None:
                piece = rows.take(len(fetched))
                for position, index in stored.items():
                    fetched[position] = piece.column(self.names[index]).to_pandas()
            for position, reading in readings.items():
                if reading.convert is not None:
                    fetched[position] = reading.convert(fetched[position])
            return fetched

        return finish

    def _numbers_among(self, markers: Sequence[str]) -> str:
        """The markers that are numbers, as a list in SQL: -200 also marks -200.0, and -200,0."""
        numbers = []
        for marker in (literal(marker) for marker in markers if marker not in MISSING):
            spelt = f"coalesce({number_sql(marker, self.options)}, {number_sql(marker, ReadOptions())})"
            if found := self.one(f"SELECT {spelt} AS x WHERE x IS NOT NULL AND NOT {is_code_sql(marker)}"):
                numbers.append(f"'{found[0]!r}'::DOUBLE")
        return ", ".join(numbers)

    def _open_parquet(self) -> None:
        from jaxtree._cli.parquet_file import ParquetFile  # Arrow is slow to import

        try:
            self._create_view(self.path)
            self.parquet = ParquetFile(self.path)
        except (duckdb.Error, OSError, ValueError):
            raise UserError(f"{self.path} is not a whole Parquet file. Export or copy it again.") from None
        self.names = self.parquet.schema.names

    def _create_view(self, path: Path) -> None:
        source = f"read_parquet({path_literal(path)}, hive_partitioning=false)"
        self.types = [str(kind) for kind in self.database.sql(f"FROM {source}").types]
        aliases = ", ".join(f"c{index}" for index in range(len(self.types)))
        self.database.execute(f"CREATE VIEW data AS FROM {source} AS file({aliases})")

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
        if unnamed := [index for index, name in enumerate(names) if not name and self.names[index]]:
            self._by_key[""].append(unnamed[-1])  # pandas lets a column be named '', after any index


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
                with _interruptible(database, table.rows_cursor), closing(table):
                    table.load(wanted)
                    yield table
            except OSError as error:
                if str(error.filename).startswith(scratch):
                    raise _no_room(path, scratch, error.strerror) from error
                raise
            except duckdb.Error as error:
                raise _true_cause(error, path, scratch) from error


def _true_cause(error: duckdb.Error, path: Path, scratch: str) -> Exception:
    if isinstance(error, duckdb.OutOfMemoryException):
        return MemoryError()
    for cause in map(os.strerror, (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)):
        if isinstance(error, duckdb.IOException) and cause in str(error):
            return _no_room(path, scratch, cause)
    return UserError(f"While working on {path}: {str(error).splitlines()[0]}")


def _no_room(path: Path, scratch: str, cause: str | None) -> UserError:
    return UserError(
        f"A working copy of {path} cannot be written in {Path(scratch).parent}: {cause}. "
        "Make room there, or set TMPDIR to another folder."
    )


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

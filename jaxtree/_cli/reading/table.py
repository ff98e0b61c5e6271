"""A data file, opened in DuckDB."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxtree._cli.messages import UserError, listed, nearest, quoted
from jaxtree._cli.reading.header import name_key, tidy
from jaxtree._cli.reading.options import MISSING, ReadOptions
from jaxtree._cli.reading.sql import is_code_sql, literal, number_sql
from jaxtree._data import ColumnKind

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from jaxtree._cli.reading.amounts import Amounts
    from jaxtree._cli.reading.parquet_file import ParquetFiles

CELLS_AT_ONCE = 1 << 20
VECTOR = 2048  # DuckDB hands over rows in multiples of this


@dataclass(frozen=True)
class Reading:
    """How to get a column's values."""

    kind: ColumnKind
    sql: str
    date_style: str | None = None
    amounts: Amounts | None = None
    stored: int | None = None  # a column of a Parquet file that Arrow reads, in place of the SQL
    convert: Callable[[pd.Series], pd.Series] | None = None  # the last step


def rows_at_once(n_columns: int) -> int:
    return min(max(CELLS_AT_ONCE // n_columns // VECTOR, 1), 32) * VECTOR


def hold_memory_steady(database: DuckDBPyConnection) -> None:
    """Threads that run ahead keep their rows in memory until it is their turn."""
    database.execute("SET threads = 1")


@dataclass(frozen=True)
class Source:
    """What each format becomes: a query that gives its columns, and what DuckDB cannot know of them."""

    query: str
    names: list[str]  # '' for a column of a text file that has no name
    parquet: ParquetFiles | None = None  # None if all the cells are text, to be judged by how they look
    is_declared: bool = False  # as in ARFF: the last column is the target, and its type tells the task


@dataclass(frozen=True)
class Workspace:
    """What a format has to work with."""

    title: str  # how messages call the file
    options: ReadOptions
    database: DuckDBPyConnection
    scratch: Path


class Table:
    """The file as the view `data`, with the columns c0, c1, … so that users' names never enter SQL."""

    def __init__(self, source: Source, workspace: Workspace, rows_cursor: DuckDBPyConnection) -> None:
        self.title, self.options, self.scratch = workspace.title, workspace.options, workspace.scratch
        self.database = workspace.database
        self.rows_cursor = rows_cursor  # so that other queries can run between chunks
        self.parquet, self.is_declared = source.parquet, source.is_declared
        self.types = [str(kind) for kind in self.database.sql(source.query).types]  # DuckDB's
        aliases = ", ".join(f"c{index}" for index in range(len(self.types)))
        self.database.execute(f"CREATE VIEW data AS FROM ({source.query}) AS file({aliases})")
        (self.n_rows,) = self.one("SELECT count(*) FROM data")
        self.census: dict[int, list[int]] = {}  # by column; see take_census
        self._missing_numbers = self._numbers_among(self.options.na)
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._name_columns(source.names)

    @property
    def is_text(self) -> bool:
        return self.parquet is None

    def is_untyped(self, index: int) -> bool:
        """Whether a column is text that may spell anything, as the names of a folder's partitions are too."""
        return self.parquet is None or index >= len(self.parquet.schema)

    def own_kind(self, index: int) -> ColumnKind | None:
        """The kind of a column that only Arrow reads rightly; None for any other."""
        return None if self.parquet is None or self.is_untyped(index) else self.parquet.own_kind(index)

    @property
    def encoding_hint(self) -> str:
        return self.options.encoding_hint if self.is_text else ""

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
        raise UserError(f"{self.title} has no column {quoted(name)}. {hint}{self.encoding_hint}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """As `find`, but one column never stands for two, such as t and T."""
        indices, name_of = list(map(self.find, names)), dict[int, str]()
        for index, name in zip(indices, names, strict=True):
            if (other := name_of.setdefault(index, name)) != name:
                raise UserError(
                    f"{self.title} needs both the columns {quoted(other)} and {quoted(name)}, "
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
        markers = ["", *markers] if self.is_untyped(index) else [m for m in markers if m not in MISSING]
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

    def distinct(self, index: int) -> str:
        """SQL for a table of a column's known values, `text`, and their counts, `n`."""
        return (
            f"(SELECT {self.text(index)} AS text, count(*) AS n FROM data WHERE text IS NOT NULL GROUP BY 1)"
        )

    def first(self, index: int, condition: str) -> str | None:
        """The first known value for which the condition holds, and where it is."""
        text = self.text(index)
        where = f"WHERE {text} IS NOT NULL AND {condition} LIMIT 1"
        if not self.one(f"SELECT 1 FROM data {where}"):  # the usual case, and quicker without row numbers
            return None
        row, value = self.one(
            f"SELECT n, {text} FROM (SELECT row_number() OVER () AS n, * FROM data) {where}"
        )
        return f"{quoted(value)} in data row {row:,}"

    def describe(self, index: int) -> str:
        return f"Column {quoted(self.names[index])} of {self.title}"

    def frame(self, columns: Sequence[Reading | str]) -> pd.DataFrame:
        """The values of readings, or of SQL, in all rows, as the columns 0, 1, …"""
        return self._finisher(columns)(self._select(columns).df())

    def chunks(self, columns: Sequence[Reading | str], n_columns: int) -> Iterator[pd.DataFrame]:
        """`frame`, in order, in pieces that stay small when they grow to `n_columns`."""
        result, finish = self._select(columns), self._finisher(columns)
        while len(chunk := result.fetch_df_chunk(rows_at_once(n_columns) // VECTOR)):
            yield finish(chunk)

    def _select(self, columns: Sequence[Reading | str]) -> DuckDBPyConnection:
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

    def _name_columns(self, names: list[str]) -> None:
        """A column with values but no name is called by its position; one with neither keeps the name ''."""
        self.names = (
            names
            if not self.is_text
            else [
                name or (f"column{index + 1}" if self.one(f"FROM data WHERE c{index} != '' LIMIT 1") else "")
                for index, name in enumerate(names)
            ]
        )
        if unnamed := [index for index, name in enumerate(names) if not name and self.names[index]]:
            self._by_key[""].append(unnamed[-1])  # pandas lets a column be named '', after any index
        if twice := [name for name, times in Counter(self.names).items() if name and times > 1]:
            is_value = self.is_text and not any(map(str.isalpha, twice[0]))
            fix = "It seems to have no header; give --no-header" if is_value else "Rename all but one"
            raise UserError(f"{self.title} has several columns named {listed(twice)}. {fix}.")
        for index, name in enumerate(self.names):
            self._by_key[name_key(name)].append(index)

"""An open data file: one DuckDB view, whatever the format, whose columns are found by name and read in order.

DuckDB reads the values. For Parquet, Arrow reads what DuckDB drops: exact names, time units and zones, and
the metadata of pandas.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pyarrow import parquet

from jaxtree._data import ColumnKind
from jaxtree._io.messages import UserError, did_you_mean, listed, quoted
from jaxtree._io.options import MISSING_MARKERS, AmountFormat, ReadOptions
from jaxtree._io.sql import has_leading_zero_sql, number_sql, sql_literal

BATCH_VALUES = 1 << 20
VECTOR_SIZE = 2048  # DuckDB returns rows in multiples of this
ARROW_BATCH_SIZE = 1 << 14  # rows
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Source:
    """A file of any format as a query, with what DuckDB cannot know about its columns."""

    query: str
    names: list[str]  # '' for a column of a text file that has no name
    parquet: ParquetFiles | None = None  # None if every column is text, whose type must be inferred
    is_declared: bool = False  # as in ARFF: the last column is the target, and its type tells the task
    is_delimited: bool = False


@dataclass(frozen=True)
class Workspace:
    """What the reader of a format works with. `scratch` is a private temporary folder."""

    title: str  # how messages call the file
    options: ReadOptions
    database: DuckDBPyConnection
    scratch: Path


@dataclass(frozen=True)
class ColumnReader:
    """How to read one column: its kind, and the SQL that gives its values."""

    kind: ColumnKind
    sql: str
    date_style: str | None = None
    first_year: int | None = None  # of the 100 that a year of two digits can mean
    amounts: AmountFormat | None = None
    arrow_index: int | None = None  # a column of a Parquet file that Arrow reads, in place of the SQL
    convert: Callable[[pd.Series], pd.Series] | None = None  # applied to the fetched values


class ValueCounts(NamedTuple):
    """What a text column holds. See `column_types.count_values`."""

    n_known: int
    n_numbers: int
    n_with_digit: int
    has_leading_zeros: bool  # as 007 has, in a column without fractions


class Table:
    """A file as the view `data`. Its columns are c0, c1, …, so that users' names never enter SQL."""

    def __init__(self, source: Source, workspace: Workspace, rows_cursor: DuckDBPyConnection) -> None:
        self.title, self.options, self.scratch = workspace.title, workspace.options, workspace.scratch
        self.database = workspace.database
        self.rows_cursor = rows_cursor  # so that other queries can run between two batches
        self.parquet, self.is_declared = source.parquet, source.is_declared
        self.is_delimited = source.is_delimited
        self.types = [str(kind) for kind in self.database.sql(source.query).types]  # DuckDB's
        aliases = ", ".join(f"c{index}" for index in range(len(self.types)))
        self.database.execute(f"CREATE VIEW data AS FROM ({source.query}) AS file({aliases})")
        (self.n_rows,) = self.fetch_one("SELECT count(*) FROM data")
        self.value_counts: dict[int, ValueCounts] = {}  # a cache, by column
        self._missing_numbers = self._numbers_among(self.options.na)
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._name_columns(source.names)

    @property
    def is_text(self) -> bool:
        return self.parquet is None

    def is_untyped(self, index: int) -> bool:
        """Return whether a column's type must be inferred from text, as a partition's must too."""
        return self.parquet is None or index >= len(self.parquet.schema)

    def arrow_kind(self, index: int) -> ColumnKind | None:
        """Return the kind of a column that only Arrow reads correctly, or None for any other."""
        return None if self.parquet is None or self.is_untyped(index) else self.parquet.arrow_kind(index)

    @property
    def encoding_hint(self) -> str:
        return self.options.encoding_hint if self.is_text else ""

    def has(self, name: str) -> bool:
        """Return whether there is a column of this name."""
        return name_key(name) in self._by_key

    def find(self, name: str) -> int:
        """Return a column's index. Case and underscores matter only where they tell two columns apart."""
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            exact = normalize_text(name) if self.is_text else name
            matches = [index for index in matches if self.names[index] == exact]
        if matches:
            return matches[0]
        hint = did_you_mean(name, self.names) or f"It has {listed([name for name in self.names if name])}."
        raise UserError(f"{self.title} has no column {quoted(name)}. {hint}{self.encoding_hint}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """Return the columns' indices. One column never matches two names, such as t and T."""
        indices, name_of = list(map(self.find, names)), dict[int, str]()
        for index, name in zip(indices, names, strict=True):
            if (other := name_of.setdefault(index, name)) != name:
                raise UserError(
                    f"{self.title} needs both the columns {quoted(other)} and {quoted(name)}, "
                    f"but has only {quoted(self.names[index])}. Add the other."
                )
        return indices

    def value_sql(self, index: int, categories: Collection[object] = ()) -> str:
        """Return SQL for a column, with NULL for missing values.

        A default marker of missing values, such as NA, is an ordinary value if it is among `categories`.
        """
        column, stored = f"c{index}", self.types[index]
        markers = list(self.options.na)
        if self.options.has_default_markers:
            markers = [marker for marker in markers if marker not in categories]
        if self.is_untyped(index):
            markers = ["", *markers]
        else:  # Parquet has nulls, so there only the user's own markers count
            markers = [marker for marker in markers if marker not in MISSING_MARKERS]
        conditions = []
        if markers and stored == "VARCHAR":
            conditions.append(f"{column} IN ({', '.join(map(sql_literal, markers))})")
        if self._missing_numbers and stored != "BOOLEAN":
            options = self.options if stored == "VARCHAR" else ReadOptions()
            text = f"{column}::VARCHAR"
            is_marker = f"{number_sql(text, options)} IN ({self._missing_numbers})"
            conditions.append(f"{is_marker} AND NOT {has_leading_zero_sql(text)}")
        if stored in ("FLOAT", "DOUBLE"):
            conditions.append(f"isnan({column})")
        return f"(CASE WHEN {' OR '.join(conditions)} THEN NULL ELSE {column} END)" if conditions else column

    def text_sql(self, index: int, categories: Collection[object] = ()) -> str:
        """Return `value_sql`, cast to text."""
        value = self.value_sql(index, categories)
        if self.types[index] == "BLOB":  # Impala and older Hive do not mark their strings as text
            return f"coalesce(try(decode({value})), {value}::VARCHAR)"
        return f"{value}::VARCHAR"

    def number_sql(self, index: int) -> str:
        """Return `text_sql`, parsed as a number, with NULL where it is not one."""
        return number_sql(self.text_sql(index), self.options)

    def fetch_one(self, query: str) -> Any:
        """Return the first row of a query, or None."""
        return next(iter(self.database.execute(query).fetchall()), None)

    def distinct_sql(self, index: int) -> str:
        """Return SQL for a table of a column's distinct known values, `text`, and their counts, `n`."""
        text = self.text_sql(index)
        return f"(SELECT {text} AS text, count(*) AS n FROM data WHERE text IS NOT NULL GROUP BY 1)"

    def first_match(self, index: int, condition: str) -> str | None:
        """Return the first known value that meets an SQL condition, with its row, for a message."""
        text = self.text_sql(index)
        where = f"WHERE {text} IS NOT NULL AND {condition} LIMIT 1"
        if not self.fetch_one(f"SELECT 1 FROM data {where}"):  # the usual case, quicker without row numbers
            return None
        row, value = self.fetch_one(
            f"SELECT n, {text} FROM (SELECT row_number() OVER () AS n, * FROM data) {where}"
        )
        return f"{quoted(value)} in data row {row:,}"

    def describe(self, index: int) -> str:
        """Return a column's name and file, to begin a message."""
        return f"Column {quoted(self.names[index])} of {self.title}"

    def frame(self, columns: Sequence[ColumnReader | str]) -> pd.DataFrame:
        """Read all rows of some columns, given as readers or as SQL, into the columns 0, 1, …"""
        return self._postprocessor(columns)(self._select(columns).df())

    def batches(self, columns: Sequence[ColumnReader | str], n_columns: int) -> Iterator[pd.DataFrame]:
        """Yield `frame` in order, in batches that stay small when they are widened to `n_columns`."""
        result, finish = self._select(columns), self._postprocessor(columns)
        while len(batch := result.fetch_df_chunk(batch_size(n_columns) // VECTOR_SIZE)):
            yield finish(batch)

    def _select(self, columns: Sequence[ColumnReader | str]) -> DuckDBPyConnection:
        sql = [column if isinstance(column, str) else column.sql for column in columns]
        return self.rows_cursor.execute(
            f"SELECT {', '.join(f'{x} AS v{i}' for i, x in enumerate(sql))} FROM data"
        )

    def _postprocessor(self, columns: Sequence[ColumnReader | str]) -> Callable[[pd.DataFrame], pd.DataFrame]:
        """Return a function that adds Arrow's columns to each fetched batch in turn, and converts it."""
        readers = {i: column for i, column in enumerate(columns) if isinstance(column, ColumnReader)}
        in_arrow = {i: reader.arrow_index for i, reader in readers.items() if reader.arrow_index is not None}
        cursor = self.parquet.cursor(list(in_arrow.values())) if self.parquet and in_arrow else None

        def finish(fetched: pd.DataFrame) -> pd.DataFrame:
            fetched = fetched.set_axis(range(len(columns)), axis=1)
            if cursor is not None:
                arrow_columns = cursor.take(len(fetched))
                for position, index in in_arrow.items():
                    fetched[position] = arrow_columns.column(self.names[index]).to_pandas()
            for position, reader in readers.items():
                if reader.convert is not None:
                    fetched[position] = reader.convert(fetched[position])
            return fetched

        return finish

    def _numbers_among(self, markers: Sequence[str]) -> str:
        """Return the numeric markers as an SQL list, so that -200 also marks -200.0 and -200,0."""
        numbers = []
        for marker in (sql_literal(marker) for marker in markers if marker not in MISSING_MARKERS):
            parsed = f"coalesce({number_sql(marker, self.options)}, {number_sql(marker, ReadOptions())})"
            if found := self.fetch_one(
                f"SELECT {parsed} AS x WHERE x IS NOT NULL AND NOT {has_leading_zero_sql(marker)}"
            ):
                numbers.append(f"'{found[0]!r}'::DOUBLE")
        return ", ".join(numbers)

    def _name_columns(self, names: list[str]) -> None:
        """Set and index the names. An unnamed column is named by its position, unless it is empty."""
        self.names = list(names)
        for index, name in enumerate(names):
            if self.is_text and not name and self.fetch_one(f"FROM data WHERE c{index} != '' LIMIT 1"):
                self.names[index] = f"column{index + 1}"
        if unnamed := [index for index, name in enumerate(names) if not name and self.names[index]]:
            self._by_key[""].append(unnamed[-1])  # pandas lets a column be named '', after any index
        if duplicates := [name for name, times in Counter(self.names).items() if name and times > 1]:
            is_value = self.is_text and not any(map(str.isalpha, duplicates[0]))
            fix = "It seems to have no header; give --no-header" if is_value else "Rename all but one"
            raise UserError(f"{self.title} has several columns named {listed(duplicates)}. {fix}.")
        for index, name in enumerate(self.names):
            self._by_key[name_key(name)].append(index)


def batch_size(n_columns: int) -> int:
    """Return the number of rows to read at once from a table of this width."""
    return min(max(BATCH_VALUES // n_columns // VECTOR_SIZE, 1), 32) * VECTOR_SIZE


def bound_memory(database: DuckDBPyConnection) -> None:
    """Keep DuckDB's memory from growing with the file. Threads that run ahead buffer their rows."""
    database.execute("SET threads = 1")


def normalize_text(text: str) -> str:
    """Return text as it is after reading: trimmed, with plain line ends and composed accents."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def name_key(name: str) -> str:
    """Return the key by which column names are matched, so that bill_length equals Bill Length."""
    return normalize_text(name).casefold().replace("_", " ")


class ParquetFiles:
    """The Parquet files of one table, as Arrow sees them. A column has the widest of its types in them."""

    def __init__(self, titles: dict[Path, str]) -> None:
        pd.io.parquet.get_engine("pyarrow")  # teaches Arrow the periods and intervals of pandas
        self._paths = list(titles)
        schemas = {title: _read_schema(path, title) for path, title in titles.items()}
        require_same_columns({title: schema.names for title, schema in schemas.items()})
        self.schema, *_ = schemas.values()
        for title, schema in list(schemas.items())[1:]:
            try:
                self.schema = pa.unify_schemas([self.schema, schema], promote_options="permissive")
            except pa.ArrowException as error:
                raise UserError(f"{title} differs from the files before it. {error}.") from None
        metadata = self.schema.pandas_metadata or {}
        self.index_names = [name for name in metadata.get("index_columns", []) if isinstance(name, str)]
        self.index_names += filter(UNNAMED_INDEX.fullmatch, self.schema.names)
        self.categorical_names = [
            entry.get("field_name")
            for entry in metadata.get("columns", [])
            if entry["pandas_type"] == "categorical"
        ]

    def arrow_kind(self, index: int) -> ColumnKind | None:
        """Return the kind of a time, duration, period or interval column, or None for any other."""
        stored = self.schema.field(index).type
        if pa.types.is_timestamp(stored):
            return "datetime"
        if pa.types.is_duration(stored):
            return "duration"
        pandas_kinds: dict[str, ColumnKind] = {"pandas.period": "datetime", "pandas.interval": "category"}
        return pandas_kinds.get(getattr(stored, "extension_name", ""))

    def ordered_dtype(self, index: int) -> pd.CategoricalDtype | None:
        """Return the dtype of an ordered categorical column, or None for any other."""
        schema = pa.schema([self.schema.field(index)])
        if not getattr(schema.types[0], "ordered", False):
            return None
        return pa.Table.from_batches(self._batches(schema), schema).column(0).to_pandas().dtype

    def cursor(self, indices: Sequence[int]) -> ArrowCursor:
        """Return a cursor at the first row of some columns."""
        schema = pa.schema([self.schema.field(index) for index in dict.fromkeys(indices)])
        return ArrowCursor(schema, self._batches(schema))

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for path in self._paths:
            with pa.OSFile(str(path)) as source:
                file = _parquet_file(source)
                for batch in file.iter_batches(ARROW_BATCH_SIZE, columns=schema.names, use_threads=False):
                    yield batch.select(schema.names).cast(schema)


class ArrowCursor:
    """Reads some Parquet columns with Arrow, in step with the batches in which DuckDB reads the others."""

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches, self._buffered = batches, pa.Table.from_batches([], schema)

    def take(self, n_rows: int) -> pa.Table:
        """Return the next `n_rows` rows."""
        parts, n_buffered = self._buffered.to_batches(), len(self._buffered)
        while n_buffered < n_rows:
            parts.append(next(self._batches))
            n_buffered += len(parts[-1])
        rows = pa.Table.from_batches(parts, self._buffered.schema)
        self._buffered = rows.slice(n_rows)
        return rows.slice(0, n_rows)


def require_same_columns(names_by_file: dict[str, list[str]]) -> None:
    """Raise an error unless every file has the same columns, in any order."""
    (first, expected), *others = names_by_file.items()
    for title, names in others:
        if unshared := sorted(set(names) ^ set(expected)):
            having, lacking = (title, first) if unshared[0] in names else (first, title)
            raise UserError(
                f"{having} has the column {quoted(unshared[0])}, and {lacking} does not. "
                "The files of a folder must have the same columns."
            )


def _parquet_file(source: pa.NativeFile) -> parquet.ParquetFile:
    # In nanoseconds, Spark's INT96 times would wrap around outside the years 1678 to 2261.
    return parquet.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _read_schema(path: Path, title: str) -> pa.Schema:
    try:
        with pa.OSFile(str(path)) as source:
            return _parquet_file(source).schema_arrow
    except (OSError, ValueError):
        raise UserError(f"{title} is not a whole Parquet file. Export or copy it again.") from None

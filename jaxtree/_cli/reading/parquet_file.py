"""Parquet files, and folders of them.

DuckDB reads the values. Arrow reads what it and pandas put there besides: exact names, units, zones, roles.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._cli.messages import UserError, quoted
from jaxtree._cli.reading.sql import literal, path_literal
from jaxtree._cli.reading.table import Source
from jaxtree._data import ColumnKind

_BATCH = 1 << 14  # rows
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
SUFFIXES = (".parquet", ".parq", ".pq")
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, title: str) -> Source:
    files = ParquetFiles({path: title})
    return Source(
        f"FROM read_parquet({path_literal(path)}, hive_partitioning=false)", files.schema.names, files
    )


def read_parquet_folder(folder: Path, title: str) -> Source:
    """The files in the order of their paths. A folder such as year=2024 gives its rows that column."""
    paths = sorted((path for path in folder.rglob("*") if _is_part(path, folder)), key=Path.as_posix)
    if not paths:
        raise UserError(f"The folder {title} has no .parquet files. Name a file in it.")
    files = ParquetFiles({path: str(path) for path in paths})
    partitions = [_partition_of(path.relative_to(folder)) for path in paths]
    _require_same_columns(dict(zip(map(str, paths), map(list, partitions), strict=True)))
    keys = [key for key in partitions[0] if key not in files.schema.names]
    lists = (", ".join(literal(partition[key]) for partition in partitions) for key in keys)
    columns = ["*", *(f"nullif([{values}][file_index::BIGINT + 1], '{NO_PARTITION}')" for values in lists)]
    source = (
        f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning=false, union_by_name=true)"
    )
    return Source(f"SELECT {', '.join(columns)} FROM {source}", [*files.schema.names, *keys], files)


def _is_part(path: Path, folder: Path) -> bool:
    """Spark and others keep their own records under names such as _SUCCESS and .part-0.parquet.crc."""
    names = path.relative_to(folder).parts
    is_hidden = any(name.startswith((".", "_")) and "=" not in name for name in names)
    return path.suffix.lower() in SUFFIXES and not is_hidden and path.is_file()


def _partition_of(path: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(key): unquote(value) for key, value in pairs}


def _require_same_columns(names_by_file: dict[str, list[str]]) -> None:
    (first, expected), *others = names_by_file.items()
    for title, names in others:
        if odd := sorted(set(names) ^ set(expected)):
            having, lacking = (title, first) if odd[0] in names else (first, title)
            raise UserError(
                f"{having} has the column {quoted(odd[0])}, and {lacking} does not. "
                "The files of a folder must have the same columns."
            )


class ParquetFiles:
    """Files that make one table. A column has the widest of its types in them."""

    def __init__(self, titles: dict[Path, str]) -> None:
        pd.io.parquet.get_engine("pyarrow")  # teaches Arrow the periods and intervals of pandas
        self._paths = list(titles)
        schemas = {title: _read_schema(path, title) for path, title in titles.items()}
        _require_same_columns({title: schema.names for title, schema in schemas.items()})
        self.schema, *_ = schemas.values()
        for title, schema in list(schemas.items())[1:]:
            try:
                self.schema = pa.unify_schemas([self.schema, schema], promote_options="permissive")
            except pa.ArrowException as error:
                raise UserError(f"{title} differs from the files before it. {error}.") from None
        notes = self.schema.pandas_metadata or {}
        self.index_names = [name for name in notes.get("index_columns", []) if isinstance(name, str)]
        self.index_names += filter(UNNAMED_INDEX.fullmatch, self.schema.names)
        self.categorical_names = [
            entry.get("field_name")
            for entry in notes.get("columns", [])
            if entry["pandas_type"] == "categorical"
        ]

    def own_kind(self, index: int) -> ColumnKind | None:
        stored = self.schema.field(index).type
        if pa.types.is_timestamp(stored):
            return "datetime"
        if pa.types.is_duration(stored):
            return "duration"
        pandas_kinds: dict[str, ColumnKind] = {"pandas.period": "datetime", "pandas.interval": "category"}
        return pandas_kinds.get(getattr(stored, "extension_name", ""))

    def rows(self, indices: Sequence[int]) -> Rows:
        schema = pa.schema([self.schema.field(index) for index in dict.fromkeys(indices)])
        return Rows(schema, self._batches(schema))

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for path in self._paths:
            with pa.OSFile(str(path)) as source:
                file = parquet.ParquetFile(source, pre_buffer=False)
                for batch in file.iter_batches(_BATCH, columns=schema.names, use_threads=False):
                    yield batch.select(schema.names).cast(schema)


def _read_schema(path: Path, title: str) -> pa.Schema:
    try:
        with pa.OSFile(str(path)) as source:
            return parquet.ParquetFile(source).schema_arrow
    except (OSError, ValueError):
        raise UserError(f"{title} is not a whole Parquet file. Export or copy it again.") from None


class Rows:
    """Some columns of a file, handed out in whatever pieces DuckDB hands out the others."""

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches, self._waiting = batches, pa.Table.from_batches([], schema)

    def take(self, n_rows: int) -> pa.Table:
        parts, n_held = self._waiting.to_batches(), len(self._waiting)
        while n_held < n_rows:
            parts.append(next(self._batches))
            n_held += len(parts[-1])
        held = pa.Table.from_batches(parts, self._waiting.schema)
        self._waiting = held.slice(n_rows)
        return held.slice(0, n_rows)

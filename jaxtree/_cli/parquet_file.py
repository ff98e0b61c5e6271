"""What Arrow and pandas put in a Parquet file and DuckDB does not read: exact names, units, zones, roles."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._columns.values import ColumnKind

_BATCH = 1 << 14  # rows
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


class ParquetFile:
    def __init__(self, path: Path) -> None:
        pd.io.parquet.get_engine("pyarrow")  # teaches Arrow the periods and intervals of pandas
        self._file = parquet.ParquetFile(pa.OSFile(str(path)), pre_buffer=False)
        self.schema = self._file.schema_arrow
        notes = self.schema.pandas_metadata or {}
        self.index_names = [name for name in notes.get("index_columns", []) if isinstance(name, str)]
        self.index_names += filter(UNNAMED_INDEX.fullmatch, self.schema.names)
        self.categorical_names = [
            entry.get("field_name")
            for entry in notes.get("columns", [])
            if entry["pandas_type"] == "categorical"
        ]

    def close(self) -> None:
        self._file.close(force=True)

    def own_kind(self, index: int) -> ColumnKind | None:
        """The kind of a column that only Arrow reads rightly; None for any other."""
        stored = self.schema.types[index]
        if pa.types.is_timestamp(stored):
            return "datetime"
        if pa.types.is_duration(stored):
            return "duration"
        pandas_kinds: dict[str, ColumnKind] = {"pandas.period": "datetime", "pandas.interval": "category"}
        return pandas_kinds.get(getattr(stored, "extension_name", ""))

    def rows(self, indices: Sequence[int]) -> Rows:
        schema = pa.schema([self.schema.field(index) for index in dict.fromkeys(indices)])
        batches = self._file.iter_batches(_BATCH, columns=schema.names, use_threads=False)
        return Rows(schema, (batch.select(schema.names) for batch in batches))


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

"""Predictions as a Parquet file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._cli.reading.table import Table


def write_parquet(
    path: Path, table: Table, kept: Sequence[int], added: dict[str, np.dtype], chunks: Iterable[pd.DataFrame]
) -> None:
    """A chunk has a column for each kept one, then the added ones. Arrow copies what it can by itself."""
    names = [*(table.names[index] for index in kept), *added]
    types = [_kept_type(table, index) for index in kept] + [_added_type(dtype) for dtype in added.values()]
    schema = pa.schema(zip(names, types, strict=True))
    copied = [index for index in kept if _is_copied(table, index)]
    rows = table.parquet.rows(copied) if table.parquet and copied else None
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            own = pa.table({}) if rows is None else rows.take(len(chunk))
            columns = [
                own[name] if name in own.column_names else _as_arrow(chunk[position], types[position])
                for position, name in enumerate(names)
            ]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _is_copied(table: Table, index: int) -> bool:
    """Arrow takes Parquet's own type of interval for bytes."""
    return not table.is_untyped(index) and table.types[index] != "INTERVAL"


def _kept_type(table: Table, index: int) -> pa.DataType:
    if table.parquet is None or table.is_untyped(index):
        return pa.string()
    return table.parquet.schema.types[index] if _is_copied(table, index) else pa.duration("us")


def _added_type(dtype: np.dtype) -> pa.DataType:
    return {"b": pa.bool_(), "i": pa.int64(), "u": pa.uint64(), "f": pa.float64()}.get(
        dtype.kind, pa.string()
    )


def _as_arrow(cells: pd.Series, kind: pa.DataType) -> pa.Array:
    return pa.array(cells.astype("string") if kind == pa.string() else cells, kind)

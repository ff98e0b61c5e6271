"""Write predictions as CSV or Parquet, batch by batch, after the columns that are kept from the input."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._io.column_types import as_text
from jaxtree._io.messages import UserError, quoted
from jaxtree._io.model_input import ModelInput
from jaxtree._io.table import ColumnReader, Table
from jaxtree._runtime.files import replacing
from jaxtree._runtime.messages import printable

_FORMULA_START = r"[=+\-@\t\r]"
_HARMLESS = r"[=+\-@]|[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|-inf"  # a lone sign, or a number


class PredictionWriter:
    """Writes a row for each input row: the columns named in `keep`, and then those in `added`.

    `added` has the name and dtype of each column that `predict` returns for a batch of X.
    """

    def __init__(
        self,
        inputs: ModelInput,
        keep: Sequence[str],
        added: dict[str, np.dtype],
        predict: Callable[[pd.DataFrame], list[np.ndarray]],
    ) -> None:
        self._inputs, self._table, self._added, self._predict = inputs, inputs.table, added, predict
        self._kept = list(dict.fromkeys(map(self._table.find, keep)))
        self._names = [*(self._table.names[index] for index in self._kept), *added]
        name, times = Counter(self._names).most_common(1)[0]
        if times > 1:
            raise UserError(
                f"The output would have two columns named {quoted(name)}. Leave one out of --keep."
            )

    def save(self, path: Path) -> None:
        """Write Parquet or CSV, by the suffix. An existing file is replaced whole or not at all."""
        with replacing(path) as draft:
            if path.suffix.lower() == ".parquet":
                self._write_parquet(draft)
            else:
                with draft.open("w", encoding="utf-8", newline="") as file:
                    self.write_csv(file)

    def write_csv(self, file: TextIO, escape_controls: bool = False) -> None:
        """Write CSV in which no cell opens as a formula. A terminal also needs `escape_controls`."""

        def write(batch: pd.DataFrame) -> None:
            cells = pd.DataFrame({position: _escape_formulas(column) for position, column in batch.items()})
            text = cells.to_csv(header=False, index=False, lineterminator="\n")
            if "\r" in text:  # it ends a row for readers, but Python's writer does not quote it
                text = cells.to_csv(
                    header=False, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
                )
            file.write(printable(text, keep="\n\t") if escape_controls else text)

        write(pd.DataFrame([self._names]))
        for batch in self._batches(as_parquet=False):
            write(batch)

    def _write_parquet(self, path: Path) -> None:
        """Write Parquet. Arrow copies the columns that are kept from Parquet, so they keep their types."""
        table = self._table
        types = [*(_kept_type(table, index) for index in self._kept), *map(_added_type, self._added.values())]
        schema = pa.schema(zip(self._names, types, strict=True))
        indices = [index for index in self._kept if _is_copied(table, index)]
        cursor = table.parquet.cursor(indices) if table.parquet and indices else None
        with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
            for batch in self._batches(as_parquet=True):
                copied = pa.table({}) if cursor is None else cursor.take(len(batch))
                columns = [
                    copied[name]
                    if name in copied.column_names
                    else _as_arrow(batch[position], types[position])
                    for position, name in enumerate(self._names)
                ]
                writer.write_table(pa.Table.from_arrays(columns, schema=schema))

    def _batches(self, as_parquet: bool) -> Iterator[pd.DataFrame]:
        """Yield the output in batches, whose columns are 0, 1, …"""
        features = self._inputs.readers
        readers = [*features, *(_kept_reader(self._table, index, as_parquet) for index in self._kept)]
        for batch in self._table.batches(readers, len(readers) + len(self._added)):
            kept = [values for _, values in batch.iloc[:, len(features) :].items()]
            yield pd.DataFrame(dict(enumerate([*kept, *self._predict(self._inputs.to_X(batch))])))


def _kept_reader(table: Table, index: int, as_parquet: bool) -> ColumnReader | str:
    """Return how to read a kept column: as text, in which no marker counts as missing."""
    if as_parquet and table.types[index] == "INTERVAL":
        return f"c{index}"
    if table.arrow_kind(index) and "TIMESTAMP" not in table.types[index]:
        return as_text(table, index)  # DuckDB sees only the numbers that it is stored as
    return table.text_sql(index) if table.types[index] == "BLOB" else f"c{index}::VARCHAR"


def _escape_formulas(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype.kind in "biuf":
        return column
    text = column.astype("string").fillna("")
    is_formula = text.str.match(_FORMULA_START) & ~text.str.fullmatch(_HARMLESS)
    return text.mask(is_formula, "'" + text) if is_formula.any() else text


def _is_copied(table: Table, index: int) -> bool:
    """Return whether Arrow can copy a column. It would read Parquet's own interval type as bytes."""
    return not table.is_untyped(index) and table.types[index] != "INTERVAL"


def _kept_type(table: Table, index: int) -> pa.DataType:
    if table.parquet is None or table.is_untyped(index):
        return pa.string()
    return table.parquet.schema.types[index] if _is_copied(table, index) else pa.duration("us")


def _added_type(dtype: np.dtype) -> pa.DataType:
    types = {"b": pa.bool_(), "i": pa.int64(), "u": pa.uint64(), "f": pa.float64()}
    return types.get(dtype.kind, pa.string())


def _as_arrow(cells: pd.Series, kind: pa.DataType) -> pa.Array:
    return pa.array(cells.astype("string") if kind == pa.string() else cells, kind)

"""Files that the commands write. Each is replaced whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from jaxtree._cli.messages import UserError, quoted
from jaxtree._cli.table import Table, literal, path_literal, rows_at_once
from jaxtree._printable import printable

_FORMULA_START = r"[=+\-@\t\r]"
_HARMLESS = r"[=+\-@]|[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|-inf"  # a lone sign, or a number


def check_output(path: Path, inputs: Iterable[Path | None], suffixes: Sequence[str] = ()) -> None:
    """Refuse a bad path now, and not after the work."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"--output must end in one of {', '.join(suffixes)}, but is {quoted(path)}.")
    if path.is_dir():
        raise UserError(f"--output {path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} for --output. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"The folder {path.parent} cannot be written to. Choose another --output.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"--output {path} would overwrite an input. Choose another name.")


def write_csv(file: TextIO, names: Sequence[str], chunks: Iterable[pd.DataFrame]) -> None:
    """No cell opens as a formula, and on stdout none can steer a terminal."""

    def write(chunk: pd.DataFrame) -> None:
        cells = pd.DataFrame({position: _as_text_only(column) for position, column in chunk.items()})
        text = cells.to_csv(header=False, index=False, lineterminator="\n")
        file.write(printable(text, keep="\n\t") if file is sys.stdout else text)

    write(pd.DataFrame([names]))
    for chunk in chunks:
        write(chunk)


def write_parquet(path: Path, table: Table, columns: dict[str, str], chunks: Iterable[pd.DataFrame]) -> None:
    """`columns` gives each name its DuckDB type. DuckDB cannot append, so the chunks are joined last."""

    def select(sources: Iterable[Any]) -> str:
        return ", ".join(
            f'{source}::{kind} AS "{name.replace(chr(34), chr(34) * 2)}"'
            for source, (name, kind) in zip(sources, columns.items(), strict=True)
        )

    positions = [f"#{position + 1}" for position in range(len(columns))]
    parts = []
    for number, chunk in enumerate(chunks):
        parts.append(table.scratch / f"part{number}.parquet")
        table.database.register("chunk", chunk)
        table.database.execute(f"COPY (SELECT {select(positions)} FROM chunk) TO {literal(parts[-1])}")
        table.database.unregister("chunk")
    rows = f"SELECT {select(['NULL'] * len(columns))} LIMIT 0"
    if parts:
        rows = f"FROM read_parquet([{', '.join(map(path_literal, parts))}], hive_partitioning=false)"
    options = f"FORMAT parquet, USE_TMP_FILE false, ROW_GROUP_SIZE {rows_at_once(len(columns))}"
    table.database.execute(f"COPY ({rows}) TO {literal(path.absolute())} ({options})")


def _as_text_only(column: pd.Series) -> pd.Series:
    """An apostrophe in front tells a spreadsheet that a cell is text."""
    if column.dtype.kind in "biuf":
        return column
    text = column.astype("string").fillna("")
    is_formula = text.str.match(_FORMULA_START) & ~text.str.fullmatch(_HARMLESS)
    return text.mask(is_formula, "'" + text) if is_formula.any() else text

"""Files that the commands write. Each is replaced whole or not at all."""

from __future__ import annotations

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import pandas as pd

from jaxtree._cli.messages import UserError, quoted
from jaxtree._runtime.files import check_replaceable
from jaxtree._runtime.printable import printable

_FORMULA_START = r"[=+\-@\t\r]"
_HARMLESS = r"[=+\-@]|[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|-inf"  # a lone sign, or a number


def check_output(
    path: Path, inputs: Iterable[Path | None], suffixes: Sequence[str] = (), flag: str = "--output"
) -> None:
    """Refuse a bad path now, and not after the work."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"{flag} must end in one of {', '.join(suffixes)}, but is {quoted(path)}.")
    if path.is_dir():
        raise UserError(f"{flag} {path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} for {flag}. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"The folder {path.parent} cannot be written to. Choose another {flag}.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{flag} {path} would overwrite an input. Choose another name.")
    check_replaceable(path)


def write_csv(file: TextIO, names: Sequence[str], chunks: Iterable[pd.DataFrame]) -> None:
    """No cell opens as a formula, and on stdout none can steer a terminal."""

    def write(chunk: pd.DataFrame) -> None:
        cells = pd.DataFrame({position: _as_text_only(column) for position, column in chunk.items()})
        text = cells.to_csv(header=False, index=False, lineterminator="\n")
        if "\r" in text:  # it ends a row for readers, but Python's writer does not quote it
            text = cells.to_csv(header=False, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        file.write(printable(text, keep="\n\t") if file is sys.stdout else text)

    write(pd.DataFrame([names]))
    for chunk in chunks:
        write(chunk)


def _as_text_only(column: pd.Series) -> pd.Series:
    """An apostrophe in front tells a spreadsheet that a cell is text."""
    if column.dtype.kind in "biuf":
        return column
    text = column.astype("string").fillna("")
    is_formula = text.str.match(_FORMULA_START) & ~text.str.fullmatch(_HARMLESS)
    return text.mask(is_formula, "'" + text) if is_formula.any() else text

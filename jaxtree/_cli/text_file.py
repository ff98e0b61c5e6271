"""Prepare a CSV or TSV file for DuckDB: decode it, and find its header."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from jaxtree._cli.messages import UserError, listed, nearest, quoted
from jaxtree._cli.read_options import ReadOptions

SEPARATORS = ",;\t|"
HEADER_WITHIN = 1_000  # lines
BLOCK = 1 << 20  # characters


@dataclass(frozen=True)
class Header:
    names: list[str]
    sep: str
    lines_above: int
    last_line: int  # a quoted name can span lines


def tidy(text: str) -> str:
    """Text as it is after reading: trimmed, and with accents in their composed form."""
    return unicodedata.normalize("NFC", text).strip()


def name_key(name: str) -> str:
    """What a column's name keeps when it is restyled, as from bill_length to Bill Length."""
    return tidy(name).casefold().replace("_", " ")


def decode_rows(file: BinaryIO, path: Path, wanted: Sequence[str], options: ReadOptions, to: Path) -> Header:
    """Write the lines below the header to `to`, as UTF-8 with plain line ends."""
    try:
        with io.TextIOWrapper(file, options.encoding) as text, to.open("w", -1, "utf-8", newline="") as out:
            head = [text.readline().removeprefix("\ufeff"), *islice(text, HEADER_WITHIN - 1)]
            header = _find_header(head, path, wanted, options)
            # Emptied and not removed, so that line numbers hold.
            empty_row = re.compile(rf"\n[ \t{re.escape(header.sep)}]+(?=\n|\Z)")
            block = "".join(head[header.last_line :])
            while block := block + text.read(BLOCK) + text.readline():
                out.write(empty_row.sub("\n", "\n" + unicodedata.normalize("NFC", block))[1:])
                block = ""
    except UnicodeError:
        raise _not_text(path, options) from None
    return header


def line_at(path: Path, position: int) -> int:
    """The line of the first text from a byte position on. DuckDB's own count is of records, not lines."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            position -= len(line)
            if position < 0 and line != b"\n":
                return number
    return number


def _find_header(head: list[str], path: Path, wanted: Sequence[str], options: ReadOptions) -> Header:
    """The first line with the most of the wanted names, under the separator that gives it most fields."""
    if not any(line.strip() for line in head):
        raise UserError(f"{path} is empty.")
    keys = {name_key(name) for name in wanted}
    lines = list(_split(head, options.sep or SEPARATORS))

    def n_found(line: Header) -> int:
        return len(keys.intersection(map(name_key, line.names)))

    best = max(lines, key=lambda line: (n_found(line), -line.lines_above, len(line.names)), default=None)
    if best is not None and n_found(best):
        return best
    if best is None or "\0" in head[0]:
        raise _not_text(path, options)
    widest = max(lines, key=lambda line: (sum(map(bool, line.names)), -line.lines_above))
    if len(widest.names) > 1 and (hint := nearest(wanted[0], widest.names)):
        raise UserError(f"{path} has no column {quoted(wanted[0])}. {hint}")
    raise UserError(
        f"{path} has no header line with the column {quoted(wanted[0])}. Line {widest.lines_above + 1} has "
        f"{listed(widest.names)}. If those are split wrongly or garbled, give --sep or --encoding."
    )


def _split(head: list[str], separators: str) -> Iterator[Header]:
    for sep in separators:
        reader = csv.reader(head, delimiter=sep, skipinitialspace=sep != " ")
        above = 0
        with suppress(csv.Error):  # under the wrong separator, a line can be one over-long field
            for fields in reader:
                yield Header([tidy(field) for field in fields], sep, above, reader.line_num)
                above = reader.line_num


def _not_text(path: Path, options: ReadOptions) -> UserError:
    return UserError(
        f"{path} is not {options.encoding} text. Name its encoding with --encoding (such as gb18030, utf-16, "
        "cp1252 or utf-8). If it is a workbook or an archive, save it as CSV or Parquet first."
    )

"""Decode a CSV or TSV file for DuckDB."""

from __future__ import annotations

import codecs
import io
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from jaxtree._cli.header import Header, find_header, not_text
from jaxtree._cli.messages import UserError
from jaxtree._cli.read_options import ReadOptions
from jaxtree._files.atomic import naming_failures

HEADER_WITHIN = 1_000  # lines
BLOCK = 1 << 20  # characters


def decode_rows(
    file: io.BufferedReader, path: Path, wanted: Sequence[str], options: ReadOptions, to: Path
) -> Header:
    """Write the lines below the header to `to`, as UTF-8 with plain line ends."""
    if not options.is_utf8 and file.peek(3).startswith(codecs.BOM_UTF8):
        raise UserError(
            f"{path} is marked as UTF-8, but is to be read as {options.encoding}. Give --encoding utf-8."
        )
    try:
        with (
            naming_failures(to),
            io.TextIOWrapper(file, options.encoding) as text,
            to.open("w", -1, "utf-8", newline="") as out,
        ):
            head = [text.readline().removeprefix("\ufeff"), *islice(text, HEADER_WITHIN - 1)]
            header = find_header(head, path, wanted, options)
            # Emptied and not removed, so that line numbers hold.
            empty_row = re.compile(rf"\n[ \t{re.escape(header.sep)}]+(?=\n|\Z)")
            block = "".join(head[header.last_line :])
            while block := block + text.read(BLOCK) + text.readline():
                out.write(empty_row.sub("\n", "\n" + unicodedata.normalize("NFC", block))[1:])
                block = ""
    except UnicodeError:
        raise not_text(path, options) from None
    return header


def line_at(path: Path, position: int) -> int:
    """The line of the first text from a byte position on. DuckDB's own count is of records, not lines."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            position -= len(line)
            if position < 0 and line != b"\n":
                return number
    return number

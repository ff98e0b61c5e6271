"""Which of a text file's first lines is its header, or why none is."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from jaxtree._cli.messages import UserError, listed, nearest, quoted
from jaxtree._cli.read_options import ReadOptions

SEPARATORS = ",;\t|"
OTHER_SEPARATORS = " :^~"  # suggested, but never taken unasked


@dataclass(frozen=True)
class Header:
    names: list[str]
    sep: str
    lines_above: int
    last_line: int  # a quoted name can span lines


def tidy(text: str) -> str:
    """Text as it is after reading: trimmed, with plain line ends, and with accents in their composed form."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def name_key(name: str) -> str:
    """What a column's name keeps when it is restyled, as from bill_length to Bill Length."""
    return tidy(name).casefold().replace("_", " ")


def find_header(head: list[str], path: Path, wanted: Sequence[str], options: ReadOptions) -> Header:
    """The first line with the most of the wanted names, under the separator that gives it most fields."""
    if not any(line.strip() for line in head):
        raise UserError(f"{path} is empty.")
    keys = {name_key(name) for name in wanted} - {""}
    lines = list(_split(head, options.sep or SEPARATORS))

    def n_found(line: Header) -> int:
        return len(keys.intersection(map(name_key, line.names)))

    best = max(lines, key=lambda line: (n_found(line), -line.lines_above, len(line.names)), default=None)
    if best is not None and n_found(best):
        return best
    if best is None or "\0" in head[0]:
        raise not_text(path, options)
    widest = max(lines, key=lambda line: (sum(map(bool, line.names)), -line.lines_above))
    unsplit = {line.lines_above for line in lines} - {
        line.lines_above for line in lines if len(line.names) > 1
    }
    for line, below in pairwise(_split(head, SEPARATORS + OTHER_SEPARATORS)):
        is_table = below.sep == line.sep and len(list(filter(None, below.names))) > 1
        if n_found(line) and line.lines_above in unsplit and is_table:
            raise _other_separator(path, line)
    if len(widest.names) > 1 and (hint := nearest(wanted[0], widest.names)):
        raise UserError(f"{path} has no column {quoted(wanted[0])}. {hint}{options.encoding_hint}")
    raise UserError(
        f"{path} has no header line with the column {quoted(wanted[0])}. Line {widest.lines_above + 1} has "
        f"{listed(widest.names)}. If those are split wrongly or garbled, give --sep or --encoding."
        f"{options.encoding_hint}"
    )


def not_text(path: Path, options: ReadOptions) -> UserError:
    return UserError(
        f"{path} is not {options.encoding} text. Name its encoding with --encoding (such as gb18030, utf-16, "
        "cp1252 or utf-8). If it is a workbook or an archive, save it as CSV or Parquet first."
    )


def _other_separator(path: Path, line: Header) -> UserError:
    name = {" ": "spaces", "\t": "tabs"}.get(line.sep, repr(line.sep))
    flag = "tab" if line.sep == "\t" else repr(line.sep)
    is_padded = line.sep == " " and "" in line.names
    fix = "Save it with commas or tabs, since their number varies" if is_padded else f"Give --sep {flag}"
    return UserError(f"The columns of {path} seem to be separated by {name}. {fix}.")


def _split(head: list[str], separators: str) -> Iterator[Header]:
    for sep in separators:
        reader = csv.reader(head, delimiter=sep, skipinitialspace=sep != " ")
        above = 0
        with suppress(csv.Error):  # under the wrong separator, a line can be one over-long field
            for fields in reader:
                yield Header([tidy(field) for field in fields], sep, above, reader.line_num)
                above = reader.line_num

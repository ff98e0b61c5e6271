"""Which of a text file's first lines is its header, or why none is."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from jaxtree._cli.messages import UserError, count, listed, nearest, quoted
from jaxtree._cli.reading.options import ALIGNED, ReadOptions

SEPARATORS = ",;\t|"
OTHER_SEPARATORS = " :^~"  # suggested, but never taken unasked
LINES_COMPARED = 20  # to find the separator of a file without a header


@dataclass(frozen=True)
class Header:
    names: list[str]
    sep: str
    lines_above: int
    last_line: int  # a quoted name can span lines


@dataclass(frozen=True)
class Wanted:
    """The names by which a header is known."""

    names: Sequence[str]
    spare: str | None = None  # a column that a file without a header may lack: the target, in predict

    def count_in(self, fields: Sequence[str]) -> int:
        return len(self._keys.intersection(map(name_key, fields)))

    @cached_property
    def _keys(self) -> set[str]:
        return set(map(name_key, self.names)) - {""}


def tidy(text: str) -> str:
    """Text as it is after reading: trimmed, with plain line ends, and with accents in their composed form."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def name_key(name: str) -> str:
    """What a column's name keeps when it is restyled, as from bill_length to Bill Length."""
    return tidy(name).casefold().replace("_", " ")


def find_header(head: list[str], title: str, wanted: Wanted, options: ReadOptions) -> Header:
    if not any(line.strip() for line in head):
        raise UserError(f"{title} is empty.")
    separators = " " if options.sep == ALIGNED else options.sep or SEPARATORS
    return (_written_header if options.header else _supplied_header)(head, title, wanted, separators, options)


def _written_header(
    head: list[str], title: str, wanted: Wanted, separators: str, options: ReadOptions
) -> Header:
    """The first line with the most of the wanted names, under the separator that gives it most fields."""
    lines = list(_split(head, separators))

    def n_found(line: Header) -> int:
        return wanted.count_in(line.names)

    best = max(lines, key=lambda line: (n_found(line), -line.lines_above, len(line.names)), default=None)
    if best is not None and n_found(best):
        return best
    if best is None or "\0" in head[0]:
        raise not_text(title, options)
    widest = max(lines, key=lambda line: (sum(map(bool, line.names)), -line.lines_above))
    unsplit = {line.lines_above for line in lines} - {
        line.lines_above for line in lines if len(line.names) > 1
    }
    for line, below in pairwise(_split(head, SEPARATORS + OTHER_SEPARATORS)):
        is_table = below.sep == line.sep and len(list(filter(None, below.names))) > 1
        if n_found(line) and line.lines_above in unsplit and is_table:
            raise _other_separator(title, line)
    if len(widest.names) > 1 and (hint := nearest(wanted.names[0], widest.names)):
        raise UserError(f"{title} has no column {quoted(wanted.names[0])}. {hint}{options.encoding_hint}")
    raise UserError(
        f"{title} has no header line with the column {quoted(wanted.names[0])}. "
        f"Line {widest.lines_above + 1} has {listed(widest.names)}. If those are values, give --no-header or "
        f"--names. If they are split wrongly or garbled, give --sep or --encoding.{options.encoding_hint}"
    )


def _supplied_header(
    head: list[str], title: str, wanted: Wanted, separators: str, options: ReadOptions
) -> Header:
    """The names from the flags, or column1, column2, …, under the separator that parts the rows evenly."""
    without_spare = [name for name in options.names if name != wanted.spare]
    names_by_width = {len(names): list(names) for names in (without_spare, options.names) if names}

    def fitness(rows: list[Header]) -> tuple[bool, bool, bool, int]:
        width = len(rows[0].names)
        is_even = width > 1 and all(len(row.names) == width for row in rows)
        return width in names_by_width, is_even, is_even and rows[0].sep != ",", width  # 1,5;2,5 has two

    filled = ((row for row in _split(head, sep) if any(row.names)) for sep in separators)
    tables = [rows for each in filled if (rows := list(islice(each, LINES_COMPARED)))]
    if not tables or "\0" in head[0]:
        raise not_text(title, options)
    first = max(tables, key=fitness)[0]
    if options.names and Wanted(options.names).count_in(first.names) == len(first.names):
        return first  # this file has a header after all
    width = len(first.names)
    if width == 1 and 1 not in names_by_width and len(first.names[0].split()) > 1:
        raise UserError(f"The columns of {title} seem to be separated by spaces. Give --sep space.")
    if options.names and width not in names_by_width:
        raise UserError(
            f"Line {first.lines_above + 1} of {title} has {count(width, 'field')}, but there are "
            f"{count(len(options.names), 'name')}: {listed(options.names, 5)}. "
            "Give --names with one for each field, or --sep, or --header if the file has one."
        )
    names = names_by_width.get(width) or [f"column{index + 1}" for index in range(width)]
    return replace(first, names=list(map(tidy, names)), lines_above=0, last_line=0)


def not_text(title: str, options: ReadOptions) -> UserError:
    return UserError(
        f"{title} is not {options.encoding} text. Name its encoding with --encoding (such as gb18030, "
        "utf-16, cp1252 or utf-8). If it is an archive, unpack it first."
    )


def _other_separator(title: str, line: Header) -> UserError:
    name = {" ": "spaces", "\t": "tabs"}.get(line.sep, repr(line.sep))
    flag = {" ": ALIGNED, "\t": "tab"}.get(line.sep, repr(line.sep))
    return UserError(f"The columns of {title} seem to be separated by {name}. Give --sep {flag}.")


def _split(head: list[str], separators: str) -> Iterator[Header]:
    for sep in separators:
        reader = csv.reader(head, delimiter=sep, skipinitialspace=sep != " ")
        above = 0
        with suppress(csv.Error):  # under the wrong separator, a line can be one over-long field
            for fields in reader:
                yield Header([tidy(field) for field in fields], sep, above, reader.line_num)
                above = reader.line_num

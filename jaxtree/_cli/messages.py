"""What the commands say. Everything passes through `printable`, as it may hold text from a file."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from rich.cells import cell_len
from typer import BadParameter

from jaxtree._runtime.printable import printable

STDIN = Path("-")


class UserError(Exception):
    """A mistake that the user can put right. Its message names the cause and the fix."""


def no_target() -> BadParameter:
    return BadParameter("name the column to predict. Only ARFF has a default.", param_hint="--target")


@contextmanager
def writing_to(stream: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, ends the block and not the command."""
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.filename is not None or error.errno is None:
            raise
        with open(os.devnull, "w") as nowhere:  # or Python would try again as it exits
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None


def say(text: str = "") -> None:
    say_lines(printable(text))


def say_lines(*blocks: str) -> None:
    """Text that is printable but for its line ends, as from `aligned` and the exports."""
    with writing_to(sys.stdout):
        print(*blocks, sep="\n")


def note(text: object, label: str = "Note") -> None:
    with suppress(OSError), writing_to(sys.stderr):  # there is nowhere left to report that
        print(f"{label}: {printable(text)}", file=sys.stderr)


def aligned(rows: Sequence[Sequence[object]], sides: str) -> str:
    """Lines of a table. `sides` has < or > for each column: whether it is set to the left or the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return "\n".join("  ".join(map(pad, row, widths, sides)).rstrip() for row in cells)


def title_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(values: Sequence[object], most: int = 10) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence that suggests the nearest of the names; empty if none is near."""
    folded = {other.casefold(): other for other in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f"Did you mean {quoted(folded[matches[0]])}?" if matches else ""

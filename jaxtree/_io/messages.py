"""Errors, notes and progress for the user, and the helpers that word them."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from rich.cells import cell_len

from jaxtree._runtime.messages import printable

T = TypeVar("T")

STDIN = Path("-")


class UserError(Exception):
    """A mistake in a file or an option. The message names the cause and the fix."""


class MissingTargetError(UserError):
    """No target was named, and the file's format has no default."""

    def __init__(self) -> None:
        super().__init__("Name the column to predict with --target. Only ARFF has a default.")


class Note(NamedTuple):
    """A remark about the data or the fit. The text may quote a file, and is not escaped."""

    text: str
    is_warning: bool = False


_collector: ContextVar[Callable[[Note], None]] = ContextVar("collector")


@contextmanager
def collect_notes(collector: Callable[[Note], None]) -> Iterator[None]:
    """Pass each note made in the block to `collector`, as soon as it is made.

    Outside such a block a note becomes a Python warning, so that none is lost.
    """
    token = _collector.set(collector)
    try:
        yield
    finally:
        _collector.reset(token)


def note(text: str) -> None:
    """Tell the user about a choice that was made for them."""
    _collector.get(_as_python_warning)(Note(text))


def warn(text: str) -> None:
    """Tell the user about something that is probably wrong."""
    _collector.get(_as_python_warning)(Note(text, is_warning=True))


def _as_python_warning(uncollected: Note) -> None:
    warnings.warn(uncollected.text, stacklevel=3)


class Progress(Protocol):
    """A function that yields the items, and may show how many of `total` are done."""

    def __call__(self, items: Iterable[T], description: str, total: int) -> Iterable[T]: ...


def no_progress(items: Iterable[T], description: str, total: int) -> Iterable[T]:
    """Return the items, and show nothing."""
    return items


def column_title(path: Path) -> str:
    """Return what messages call a file."""
    return "standard input" if path == STDIN else str(path)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, as in "1 row" or "2,000 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    """Return a value in quotes, shortened if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(values: Sequence[object], most: int = 10) -> str:
    """Return the first `most` values in quotes, and the number of the others."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `names`, or "" if none is close."""
    folded = {other.casefold(): other for other in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f"Did you mean {quoted(folded[matches[0]])}?" if matches else ""


def format_table(rows: Sequence[Sequence[object]], sides: str) -> str:
    """Return rows as a printable table. `sides` aligns each column: < is left and > is right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return "\n".join("  ".join(map(pad, row, widths, sides)).rstrip() for row in cells)

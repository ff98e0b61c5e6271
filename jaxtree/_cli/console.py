"""Print results on stdout, and notes, errors and progress bars on stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO, TypeVar

from jaxtree._io.messages import Note
from jaxtree._runtime.messages import printable

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_records: list[list[Note]] = []


def print_result(text: str) -> None:
    """Print on stdout. The caller has already escaped any text from a file."""
    with writing_to(sys.stdout):
        print(text)


@contextmanager
def recording_notes() -> Iterator[list[Note]]:
    """Yield a list that gains each note and warning that is printed in the block, by any thread."""
    notes: list[Note] = []
    _records.append(notes)
    try:
        yield notes
    finally:
        _records.pop()


def print_note(note: Note) -> None:
    for notes in _records:
        notes.append(note)
    _print_message("Warning" if note.is_warning else "Note", note.text)


def print_error(error: object) -> None:
    _print_message("Error", error)


def _print_message(label: str, text: object) -> None:
    with suppress(OSError), writing_to(sys.stderr):  # there is nowhere left to report such an error
        print(f"{label}: {printable(text)}", file=sys.stderr)


@contextmanager
def writing_to(stream: TextIO) -> Iterator[None]:
    """Flush a stream after the block. A closed pipe, as after `head`, ends the block but not the command."""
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


def progress_bar(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items under a transient progress bar, if stderr is a terminal. Bars may be nested."""
    if not sys.stderr.isatty():
        yield from items
        return
    bars = _bars()
    task = bars.add_task(description, total=total)
    bars.start()
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@cache
def _bars() -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)

"""The bar that `verbose=True` shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool, description: str, total: float) -> Iterator[Callable[[float], None] | None]:
    """Give a function that takes how much of `total` is done. The bar goes to stderr."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = description, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = progress.add_task(description, total=total)

    def report(done: float) -> None:
        progress.start()  # only now, since reading the table may draw a bar of its own
        progress.update(task, completed=done)

    try:
        yield report
        report(total)
    finally:
        if progress.live.is_started:
            progress.stop()

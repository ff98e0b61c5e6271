"""Whether a table's codes fit in memory."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

BYTES_PER_ROW = 20  # its target, and its entries in two levels of the tree
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The bytes that this process may use: the machine's, its container's or those of `ulimit -v`."""
    if os.name != "posix":
        return math.inf
    import resource

    limits = [*_limits_of_the_machine(), resource.getrlimit(resource.RLIMIT_AS)[0]]
    return min(limit for limit in limits if limit > 0)


@cache
def _limits_of_the_machine() -> list[int]:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            limits.append(int(Path(path).read_text()))
    return limits


def bytes_needed(n_rows: int, n_columns: int, bytes_per_value: int = 1) -> int:
    return n_rows * (n_columns * bytes_per_value + BYTES_PER_ROW)


def require_room(n_rows: int, n_columns: int, bytes_per_value: int = 1, has_more: bool = False) -> None:
    needed, limit = bytes_needed(n_rows, n_columns, bytes_per_value), memory_limit()
    if needed <= limit:
        return
    over, fix = "over " if has_more else "", "Use fewer rows or columns"
    if bytes_per_value > 1:
        fix += ", or keep max_bins and max_categories within 255, so that a value takes one byte"
    raise MemoryError(
        f"A table of {over}{n_rows:,} rows and {n_columns:,} columns needs {over}{_in_words(needed)} of "
        f"memory for its codes and its rows, but this process may use {_in_words(limit)}. {fix}."
    )


def _in_words(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"

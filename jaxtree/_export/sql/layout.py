"""SQL as lines. Only they are indented, so a line break within a name or a value stays as it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Lines = list[str]


class Step(NamedTuple):
    """A part of the WITH clause."""

    name: str
    body: Lines
    columns: Sequence[str] = ()  # if the body does not name them
    is_materialized: bool = False  # or the engine may work it out again for each use


def indented(lines: Lines) -> Lines:
    return ["  " + line for line in lines]


def wrapped(before: str, lines: Lines, after: str = "") -> Lines:
    lines = [before + lines[0], *lines[1:]]
    return [*lines[:-1], lines[-1] + after]


def listed(items: Iterable[Lines]) -> Lines:
    """One below the other, with commas."""
    *first, last = items
    return [*(line for item in first for line in wrapped("", item, ",")), *last]


def select(columns: Iterable[Lines], source: str) -> Lines:
    return ["SELECT", *indented(listed(columns)), f"FROM {source}"]


def case(arms: list[tuple[str, Lines]], otherwise: Lines | None = None) -> Lines:
    """A CASE in the ELSE goes on as more arms of this one."""
    if not arms:
        return otherwise or ["NULL"]
    lines = [line for condition, result in arms for line in _arm(f"WHEN {condition} THEN", result)]
    if otherwise is not None and otherwise[0] == "CASE":
        return ["CASE", *indented(lines), *otherwise[1:]]
    return ["CASE", *indented(lines + ([] if otherwise is None else _arm("ELSE", otherwise))), "END"]


def _arm(head: str, result: Lines) -> Lines:
    return [f"{head} {result[0]}"] if len(result) == 1 else [head, *indented(result)]

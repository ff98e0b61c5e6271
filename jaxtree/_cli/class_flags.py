"""Flags that name classes, which may be numbers or booleans, and may hold any character."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jaxtree._cli.messages import UserError, listed, quoted
from jaxtree._cli.reading.header import tidy


def read_class(text: str, classes: Sequence[object], flag: str) -> object:
    if (index := _index_of(text, classes)) is None:
        raise UserError(f"{flag} names {quoted(text)}, which is not a class. They are {listed(classes)}.")
    return classes[index]


def read_class_weights(given: list[str], classes: Sequence[object]) -> str | dict[object, float]:
    if len(given) == 1 and given[0] in ("balanced", "balanced_subsample"):
        return given[0]
    usage = "--class-weight takes balanced, or CLASS=N with a number of 0 or more"
    pairs = (_part_number(text, usage) for text in given)
    return {read_class(name, classes, "--class-weight"): weight for name, weight in pairs}


def read_costs(given: list[str], classes: Sequence[object]) -> list[list[float]]:
    """A row for each true class. Errors that are not named cost 1."""
    costs, usage = 1 - np.eye(len(classes)), "--cost takes TRUE:PREDICTED=N with a number of 0 or more"
    for text in given:
        pair, cost = _part_number(text, usage)
        sides = ((pair[:at], pair[at + 1 :]) for at, mark in enumerate(pair) if mark == ":")
        cells = ((_index_of(true, classes), _index_of(predicted, classes)) for true, predicted in sides)
        true, predicted = next((cell for cell in cells if None not in cell), (None, None))
        if true == predicted:
            raise UserError(
                f"--cost takes two different classes, as TRUE:PREDICTED=N, not {quoted(text)}. "
                f"The classes are {listed(classes)}."
            )
        costs[true, predicted] = cost
    return costs.tolist()


def _part_number(text: str, usage: str) -> tuple[str, float]:
    name, equals, written = text.rpartition("=")
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not equals or not 0 <= number < math.inf:
        raise UserError(f"{usage}, not {quoted(text)}.")
    return name, number


def _index_of(text: str, classes: Sequence[object]) -> int | None:
    spellings = [str(label) for label in classes]
    if text in spellings:
        return spellings.index(text)
    folded = [tidy(spelling).casefold().removesuffix(".0") for spelling in spellings]
    key = tidy(text).casefold().removesuffix(".0")
    return folded.index(key) if folded.count(key) == 1 else None

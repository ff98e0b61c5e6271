"""Checks of the exports' arguments."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def takes_decision_tree(export: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Let `model` also be passed as `decision_tree`, which is scikit-learn's name for it."""

    @wraps(export)
    def renamed(*arguments: Any, **keywords: Any) -> Result:
        if "decision_tree" in keywords:
            arguments = (keywords.pop("decision_tree"), *arguments)
        return export(*arguments, **keywords)

    return renamed


def check_count(value: object, parameter: str) -> int | None:
    if value is None or (isinstance(value, numbers.Integral) and int(value) >= 0):
        return None if value is None else int(value)
    raise ValueError(f"{parameter} must be None or a whole number from 0 up, not {value!r}.")


def check_size(value: object, parameter: str) -> int:
    if isinstance(value, numbers.Integral) and int(value) >= 1:
        return int(value)
    raise ValueError(f"{parameter} must be a whole number from 1 up, not {value!r}.")


def check_flags(**flags: object) -> None:
    for parameter, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{parameter} must be True or False, not {value!r}.")


def check_names(given: Iterable[object] | None, own: Sequence[object], parameter: str) -> list[object]:
    if given is None:
        return list(own)
    if not isinstance(given, Iterable):
        raise ValueError(f"{parameter} must be a list of names, not {given!r}.")
    names: list[object] = [given] if isinstance(given, str) else list(given)
    if len(names) != len(own):
        what = "columns" if parameter == "feature_names" else "classes"
        raise ValueError(
            f"{parameter} has {len(names)} names, but the model has {len(own)} {what}. "
            "Give one for each, in the model's order."
        )
    return names


def decimals_of(decimals: int | None, precision: int | None) -> int | None:
    """`precision` is scikit-learn's name for `decimals`."""
    if check_count(precision, "precision") is None:
        return decimals
    if decimals not in (None, precision):
        raise ValueError("precision is another name for decimals. Give one of them.")
    return precision

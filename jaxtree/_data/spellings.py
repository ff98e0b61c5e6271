"""The other forms that a category takes on its way through another type or a file."""

from __future__ import annotations

import re

import numpy as np

from jaxtree._data.values import Category

_BOOLEANS = {"true": True, "false": False}
_INTERVAL = re.compile(r"([(\[])(-?[\d.]+|-inf), (-?[\d.]+|inf)([)\]])")


def other_spellings(value: Category) -> list[Category]:
    """What to look for, in order, if training never saw the value itself."""
    if isinstance(value, bool):
        return [str(value), str(value).lower(), str(value).upper()]
    if isinstance(value, float):
        return _at_other_precision(value)
    if not isinstance(value, str):
        return []
    if value.lower() in _BOOLEANS:
        return [_BOOLEANS[value.lower()]]
    if value.endswith(" 00:00:00"):  # a date, which a file gives without a time
        return [value.removesuffix(" 00:00:00")]
    if interval := _INTERVAL.fullmatch(value):  # from pandas.cut, whose edges are all ints or all floats
        opening, *edges, closing = interval.groups()
        as_ints = [edge.removesuffix(".0") for edge in edges]
        as_floats = [edge + ".0" if edge.lstrip("-").isdigit() else edge for edge in edges]
        return [opening + ", ".join(both) + closing for both in (as_ints, as_floats)]
    return []


def _at_other_precision(value: float) -> list[Category]:
    """The float32 and the float64 that are written alike, if the value is one of them."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = np.float32(value)
    both: list[Category] = [float(narrow), float(str(narrow))]
    return both if value in both else []

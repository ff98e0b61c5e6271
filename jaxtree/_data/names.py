"""Columns' names, and which of a later table's columns is which of a model's."""

from __future__ import annotations

import difflib
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

# Text; or a column's position, where pandas numbered the columns; or None in an array.
Name = str | int | None


def read_names(labels: Sequence[Hashable], table: str) -> Sequence[Name]:
    names = [as_name(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{table} has duplicate column names: {repeated!r} is repeated. Rename or drop one.")
    is_numbered = all(not isinstance(label, str) and names[j] == str(j) for j, label in enumerate(labels))
    return range(len(names)) if is_numbered else names


def as_name(label: Hashable) -> str:
    if isinstance(label, tuple):  # of several levels
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    return str(label)


def title_of(name: Name, index: int) -> str:
    """How a message names a column."""
    return f"column {index if name is None else repr(name)}"


def nearest_hint(name: str, names: Sequence[str]) -> str:
    nearest = difflib.get_close_matches(name, names, n=1)
    return f" The nearest name is {nearest[0]!r}." if nearest else ""


def position_of(key: Hashable, names: Sequence[Name], parameter: str) -> int:
    """Of the column that a parameter gives by its name or its index."""
    key = key.item() if isinstance(key, np.generic) else key
    if type(key) is int and 0 <= key < len(names):
        return key
    has_names = isinstance(names[0], str)
    if has_names and as_name(key) in names:
        return names.index(as_name(key))
    if not isinstance(key, str):
        raise ValueError(
            f"{parameter} holds {key!r}, which is not a column of X. "
            f"Give names, or indices from 0 to {len(names) - 1}."
        )
    if not has_names:
        raise ValueError(
            f"{parameter} names {key!r}, but X has no column names. Pass a DataFrame, or give indices."
        )
    raise ValueError(
        f"{parameter} names {key!r}, which is not a column of X."
        f"{nearest_hint(key, list(map(str, names)))} Correct or remove it."
    )


def find_columns(wanted: Sequence[Name], given: Sequence[Name], table: str, owner: str) -> list[int] | None:
    """Where each wanted column is among the given ones; None if they are just those."""
    if wanted[0] is not None and given[0] is not None and wanted != given:
        names, position = list(map(str, wanted)), {str(name): j for j, name in enumerate(given)}
        absent = [name for name in names if name not in position]
        are_text = isinstance(wanted[0], str), isinstance(given[0], str)
        if not absent and any(are_text):
            return [position[name] for name in names]
        if all(are_text):
            listed = ", ".join(map(repr, absent[:5])) + (f" and {len(absent) - 5} more" if absent[5:] else "")
            extras = sorted(position.keys() - set(names))
            raise ValueError(
                f"The feature names should match those that were passed during fit: {table} lacks {listed}."
                f"{nearest_hint(absent[0], extras)} Add or rename them; a column may be all missing."
            )
        # The numbers that pandas gives by default may be names, or none.
        if moved := [name for j, name in enumerate(names) if position.get(name, j) != j]:
            warnings.warn(
                f"{table} lacks the column {absent[0]}, so its columns are matched by position, although "
                f"column {moved[0]} has moved. Give them the names that they had in fit.",
                stacklevel=2,
            )
    if len(given) != len(wanted):
        raise ValueError(
            f"{table} has {len(given)} features, but {owner} is expecting {len(wanted)} "
            "features as input. Without names, pass the columns that fit had, in the same order."
        )
    return None

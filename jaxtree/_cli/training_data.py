"""From a file to the rows that a model is fitted on."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtree._cli.column_types import as_category, conform, infer, take_census
from jaxtree._cli.headless import check_header
from jaxtree._cli.memory import Memory
from jaxtree._cli.messages import UserError, listed, note, quoted
from jaxtree._cli.model_input import Labelled, read_quantities, read_row_weights, with_target
from jaxtree._cli.read_options import ReadOptions
from jaxtree._cli.table import Reading, Table, open_table
from jaxtree._columns import Column

MOST_NUMERIC_CLASSES = 20  # a target with more whole numbers is taken for a quantity
MOST_COMPARED = 100_000  # categories, in the search for two spellings of one


@dataclass(frozen=True)
class Roles:
    """The columns that the flags name."""

    target: str
    weight: str | None
    drop: list[str]
    categorical: list[str]


@dataclass(frozen=True)
class TrainingData:
    rows: Labelled
    columns: list[Column]
    classes: np.ndarray | None  # None for regression
    memory: Memory


def read_training_data(path: Path, roles: Roles, task: str | None, options: ReadOptions) -> TrainingData:
    with open_table(path, [roles.target], options) as table:
        target = table.find(roles.target)
        if table.is_text:
            check_header(table, target)
        weight = None if roles.weight is None else table.find(roles.weight)
        dropped, categorical = (
            {table.find(name) for name in names} for names in (roles.drop, roles.categorical)
        )
        if target == weight or target in dropped:
            raise UserError(f"{quoted(roles.target)} is the target, so it cannot go to --drop or --weight.")
        used = _features(table, {target, weight, *dropped}, categorical)
        if table.parquet is not None:
            categorical |= {index for index in used if table.names[index] in table.parquet.categorical_names}
        if table.is_text:
            take_census(table, [index for index in used if index not in categorical])
        readings = {table.names[i]: (as_category if i in categorical else infer)(table, i) for i in used}
        if not readings:
            raise UserError(
                f"{path} has no column to learn from, besides the target and any that were dropped."
            )
        answers, is_regression = _read_target(table, target, task, target in categorical)
        extras = [answers] if weight is None else [answers, conform(table, weight, "number")]
        fetched = table.frame([*readings.values(), *extras])

    name = table.names[target]
    fetched = with_target(fetched, len(readings), path, name)
    values, columns = {}, []
    for position, (title, reading) in enumerate(readings.items()):
        is_category = reading.kind == "category"
        values[title] = cells = fetched[position].astype("category") if is_category else fetched[position]
        categories = cells.cat.categories.to_numpy(object) if is_category else None
        zone = cells.dt.tz if reading.kind == "datetime" else None
        column = Column(
            title, reading.kind, False, zone and str(zone), categories, is_blank=not cells.count()
        )
        columns.append(column)

    y = fetched[len(readings)]
    y = read_quantities(y, path, name) if is_regression else _as_labels(y, answers)
    weights = None if weight is None else read_row_weights(fetched[len(readings) + 1], path)
    styles = {title: reading.date_style for title, reading in readings.items() if reading.date_style}
    memory = Memory(options, name, None if weight is None else table.names[weight], styles)
    classes = None if is_regression else pd.unique(y)
    for heading, categories in [(name, classes), *((str(one.name), one.categories) for one in columns)]:
        if categories is not None:
            _warn_of_respellings(heading, categories)
    return TrainingData(Labelled(pd.DataFrame(values), y, weights), columns, classes, memory)


def _features(table: Table, unused: set[int | None], asked_for: set[int]) -> list[int]:
    indices = [index for index in range(len(table.names)) if index not in unused]
    if table.parquet is None:
        return [index for index in indices if table.names[index]]  # a separator may end each line
    left_out = [i for i in indices if table.names[i] in table.parquet.index_names and i not in asked_for]
    if named := [table.names[index] for index in left_out if not table.names[index].startswith("__index")]:
        note(f"left out {listed(named)}, the index that pandas saved. To use it, save after reset_index().")
    return [index for index in indices if index not in left_out]


def _read_target(table: Table, index: int, task: str | None, is_categorical: bool) -> tuple[Reading, bool]:
    """How to read the target, and whether the task is regression."""
    name, as_text = quoted(table.names[index]), conform(table, index, "category")
    if task == "regress":
        if is_categorical:
            raise UserError(f"The target {name} cannot be --categorical with --task regress. Leave one out.")
        return conform(table, index, "number"), True
    if is_categorical:
        return as_text, False
    try:
        reading = infer(table, index)
    except UserError:
        if task is None:
            raise
        return as_text, False  # any values can be classes

    if reading.kind == "number":
        has_fractions, n_values = table.one(f"""
            SELECT bool_or(x != floor(x) OR abs(x) > 2 ** 53), count(DISTINCT x)
            FROM (SELECT ({reading.sql})::DOUBLE AS x FROM data) WHERE NOT isnan(x)
        """)
        if task is None and (has_fractions or n_values > MOST_NUMERIC_CLASSES):
            return reading, True
        return as_text if has_fractions else reading, False
    if reading.kind != "category" and task is None:
        raise UserError(
            f"The target {name} holds dates or durations. Turn it into a number, "
            "or give --task classify to have each value as a class."
        )
    return reading if reading.kind == "category" else as_text, False


def _warn_of_respellings(name: str | None, categories: np.ndarray) -> None:
    first_spelling: dict[str, str] = {}
    for value in map(str, categories[:MOST_COMPARED]):
        other = first_spelling.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if other != value:
            note(
                f"column {quoted(name)} has both {quoted(other)} and {quoted(value)}, which are kept apart. "
                "If they mean the same, spell them alike.",
                "Warning",
            )
            return


def _as_labels(cells: pd.Series, reading: Reading) -> np.ndarray:
    return cells.to_numpy(
        np.int64 if reading.kind == "number" else bool if cells.dtype.kind == "b" else object
    )

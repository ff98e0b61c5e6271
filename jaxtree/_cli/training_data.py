"""From a file to the rows that a model is fitted on."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxtree._cli.fetching import fetch_rows, is_large
from jaxtree._cli.memory import Memory
from jaxtree._cli.messages import UserError, listed, no_target, note, quoted
from jaxtree._cli.reading.amounts import find_amounts
from jaxtree._cli.reading.column_types import as_category, conform, infer, take_census
from jaxtree._cli.reading.headless import check_header
from jaxtree._cli.reading.table import Reading, Table
from jaxtree._cli.rows import Rows
from jaxtree._cli.survey import Tally, survey
from jaxtree._cli.suspects import find_suspects
from jaxtree._data import Column, require_room

MOST_NUMERIC_CLASSES = 20  # a target with more whole numbers is taken for a quantity
MOST_COMPARED = 100_000  # categories, in the search for two spellings of one


@dataclass(frozen=True)
class Roles:
    """The columns that the flags name."""

    target: str | None  # None for the last column, in a format that has that custom
    weight: str | None
    drop: list[str]
    categorical: list[str]


@dataclass(frozen=True)
class TrainingData:
    title: str
    rows: Rows
    tallies: list[Tally]
    columns: list[Column]
    memory: Memory
    warnings: list[str]  # of suspect columns


def read_training_data(table: Table, roles: Roles, task: str | None) -> TrainingData:
    """If the rows are large, they are read from the table again and again, so it must stay open."""
    target = _find_target(table, roles.target)
    weight = None if roles.weight is None else table.find(roles.weight)
    dropped, categorical = ({table.find(name) for name in names} for names in (roles.drop, roles.categorical))
    name = table.names[target]
    if target == weight or target in dropped:
        raise UserError(f"{quoted(name)} is the target, so it cannot go to --drop or --weight.")
    used = _features(table, {target, weight, *dropped}, categorical)
    if not used:
        raise UserError(
            f"{table.title} has no column to learn from, besides the target and any that were dropped."
        )
    require_room(table.n_rows, len(used))

    features = _read_features(table, used, categorical)
    answers, is_regression = _read_target(table, target, task, target in categorical)
    weights = None if weight is None else _read_quantity(table, weight)
    rows = fetch_rows(
        table,
        list(features.values()),
        lambda fetched: _frames(fetched, features),
        answers,
        weights,
        name=name,
        is_regression=is_regression,
        in_pieces=is_large(table, len(used)),
    )
    tallies, sample, sample_y = survey(rows, {title: reading.kind for title, reading in features.items()})
    columns = [tally.column() for tally in tallies]
    for heading, categories in [(name, rows.labels), *((str(one.name), one.categories) for one in columns)]:
        if categories is not None:
            _warn_of_respellings(heading, categories)
    warnings = list(find_suspects(tallies, sample, sample_y, name, is_regression))

    readings = {**features, name: answers}
    if weight is not None and weights is not None:
        readings[table.names[weight]] = weights
    return TrainingData(
        table.title, rows, tallies, columns, _remember(table, readings, target, weight), warnings
    )


def _find_target(table: Table, name: str | None) -> int:
    if name is None:
        if not table.is_declared:
            raise no_target()
        return len(table.names) - 1
    target = table.find(name)
    if table.is_text and table.options.header:
        check_header(table, target)
    return target


def _read_features(table: Table, used: list[int], categorical: set[int]) -> dict[str, Reading]:
    if table.parquet is None:
        take_census(table, [index for index in used if index not in categorical])
    else:
        categorical = categorical | {i for i in used if table.names[i] in table.parquet.categorical_names}
    return {table.names[i]: (as_category if i in categorical else infer)(table, i) for i in used}


def _frames(fetched: Iterable[pd.DataFrame], features: dict[str, Reading]) -> Iterator[pd.DataFrame]:
    types = {title: "category" for title, reading in features.items() if reading.kind == "category"}
    for piece in fetched:
        yield piece.set_axis(list(features), axis=1).astype(types)


def _remember(table: Table, readings: dict[str, Reading], target: int, weight: int | None) -> Memory:
    has_own_names = table.options.header or not table.is_text
    return Memory(
        replace(table.options, sheet=None, names=() if has_own_names else tuple(table.names)),
        table.names[target],
        None if weight is None else table.names[weight],
        {title: reading.date_style for title, reading in readings.items() if reading.date_style},
        {title: reading.amounts for title, reading in readings.items() if reading.amounts},
    )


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
        return _read_quantity(table, index), True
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
            SELECT bool_or(x != floor(x) OR abs(x) > 2 ** 53), count(*) FROM (
                SELECT DISTINCT ({reading.sql})::DOUBLE AS x FROM data WHERE NOT isnan(x)
            )
        """)
        if task is None and (
            has_fractions or n_values > MOST_NUMERIC_CLASSES or table.is_declared or reading.amounts
        ):
            return reading, True
        return as_text if has_fractions or reading.amounts else reading, False
    if reading.kind != "category" and task is None:
        raise UserError(
            f"The target {name} holds dates or durations. Turn it into a number, "
            "or give --task classify to have each value as a class."
        )
    return reading if reading.kind == "category" else as_text, False


def _read_quantity(table: Table, index: int) -> Reading:
    amounts = find_amounts(table, index) if table.is_untyped(index) else None
    return conform(table, index, "number", amounts=amounts)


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

"""Read a table for training: choose the features, infer their types and the task, and profile the columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data import Column, ColumnKind, require_room
from jaxtree._io.column_types import as_category, as_text, count_values, infer_reader, read_as
from jaxtree._io.dataset import Dataset, read_dataset
from jaxtree._io.formats import open_table
from jaxtree._io.messages import (
    MissingTargetError,
    Progress,
    UserError,
    listed,
    no_progress,
    note,
    quoted,
    warn,
)
from jaxtree._io.options import InputSettings, ReadOptions
from jaxtree._io.sql import LOOKS_LIKE_DATE, number_sql, sql_literal
from jaxtree._io.table import ColumnReader, Table
from jaxtree._io.text import ExpectedColumns

MAX_NUMERIC_CLASSES = 20  # a target with more distinct whole numbers means regression
MAX_CATEGORIES_COMPARED = 100_000  # in the search for two spellings of one category
MAX_HEADER_COLUMNS_COMPARED = 20  # in the check that the header is not a row
SUBSAMPLE_VALUES = 2_000_000
SUBSAMPLE_ROWS = (2_000, 50_000)  # the minimum and the maximum


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that the user names, and the task."""

    target: str | None  # None for the last column of an ARFF file
    weight: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    task: str | None = None  # "classify" or "regress"; None to infer it from the target


@dataclass
class ColumnProfile:
    """The counts, and the range or the categories, of a feature's values."""

    name: str
    kind: ColumnKind
    n_known: int = 0
    n_missing: int = 0
    time_zone: str | None = None
    categories: set[Any] = field(default_factory=set)
    bounds: tuple[Any, ...] = ()  # the minimum and the maximum, unless it is categorical

    def update(self, values: pd.Series) -> None:
        """Add one batch of values."""
        n_known = int(values.count())
        self.n_known += n_known
        self.n_missing += len(values) - n_known
        if self.kind == "datetime" and values.dt.tz is not None:
            self.time_zone = str(values.dt.tz)
        if self.kind == "category":
            self.categories.update(values.cat.categories.tolist())
        elif n_known:
            bounds = (*self.bounds, values.min(), values.max())
            self.bounds = min(bounds), max(bounds)

    def to_column(self) -> Column:
        """Return the column of a schema, by which validation and test files are read before the fit."""
        categories = np.array(sorted(self.categories), object) if self.kind == "category" else None
        return Column(self.name, self.kind, False, self.time_zone, categories, is_blank=not self.n_known)


@dataclass(frozen=True)
class TrainingData:
    """A training set, with what was learned about its file."""

    title: str  # what messages call the file
    dataset: Dataset
    settings: InputSettings
    profiles: list[ColumnProfile]  # one for each feature
    columns: list[Column]
    subsample: pd.DataFrame  # random rows of X, for the leakage checks
    subsample_y: np.ndarray


@contextmanager
def open_training_data(
    path: Path,
    roles: ColumnRoles,
    options: ReadOptions,
    progress: Progress = no_progress,
    in_memory: bool = False,
) -> Iterator[TrainingData]:
    """Read a file for training. A large dataset can be used only within the block, and any other after it."""
    with open_table(path, ExpectedColumns([] if roles.target is None else [roles.target]), options) as table:
        data = _read_training_data(table, roles, progress, in_memory)
        if data.dataset.is_large:
            yield data
            return
    yield data  # the table's memory and temporary files are already free


def _read_training_data(
    table: Table, roles: ColumnRoles, progress: Progress, in_memory: bool
) -> TrainingData:
    target = _find_target(table, roles.target)
    weight = None if roles.weight is None else table.find(roles.weight)
    dropped = {table.find(name) for name in roles.drop}
    categorical = {table.find(name) for name in roles.categorical}
    target_name = table.names[target]
    if target == weight or target in dropped:
        raise UserError(f"{quoted(target_name)} is the target, so it cannot go to --drop or --weight.")
    indices = _feature_indices(table, {target, weight, *dropped}, categorical)
    if not indices:
        raise UserError(
            f"{table.title} has no column to learn from, besides the target and any that were dropped."
        )
    require_room(table.n_rows, len(indices))

    features = _feature_readers(table, indices, categorical)
    target_reader, is_regression = _target_reader(table, target, roles.task, target in categorical)
    weight_reader = None if weight is None else read_as(table, weight, "number")
    dataset = read_dataset(
        table,
        list(features.values()),
        lambda batches: _to_X(batches, features),
        target_reader,
        weight_reader,
        target_name=target_name,
        is_regression=is_regression,
        in_memory=in_memory,
        progress=progress,
    )
    profiles, subsample, subsample_y = _profile(dataset, features)
    columns = [profile.to_column() for profile in profiles]
    _warn_of_two_spellings(target_name, dataset.classes)
    for column in columns:
        _warn_of_two_spellings(str(column.name), column.categories)

    readers = {**features, target_name: target_reader}
    if weight is not None and weight_reader is not None:
        readers[table.names[weight]] = weight_reader
    settings = _input_settings(table, readers, target, weight)
    return TrainingData(table.title, dataset, settings, profiles, columns, subsample, subsample_y)


def _find_target(table: Table, name: str | None) -> int:
    if name is None:
        if not table.is_declared:
            raise MissingTargetError()
        return len(table.names) - 1
    target = table.find(name)
    if table.is_text and table.options.header:
        _check_header(table, target)
    return target


def _check_header(table: Table, target: int) -> None:
    """Refuse, or warn of, a header that looks like a row.

    A file without a header seems to have one if the target's name is also one of its values.
    """
    others = [index for index, name in enumerate(table.names) if name and index != target]
    others = others[:MAX_HEADER_COLUMNS_COMPARED]
    names = [table.names[index] for index in others]
    if not others:
        return
    checks = ", ".join(_is_like_a_value(table, index) for index in (target, *others))
    is_label, *are_values = map(bool, table.fetch_one(f"SELECT {checks} FROM data"))
    is_numbered = names == [str(number) for number in range(len(names))]  # as pandas does by default
    cause = f"{table.title} seems to have no header: {listed(table.names, 5)} are like the values below them"
    if is_label and 2 * sum(are_values) >= len(are_values) and not (is_numbered and len(names) > 1):
        raise UserError(
            f"{cause}. Give --no-header or --names. "
            "If this is a header, remove the rows that repeat it, or rename the target."
        )
    if all(are_values) and (is_label or not is_numbered):
        warn(f"{cause}. If they are a row, give --no-header or --names.")


def _is_like_a_value(table: Table, index: int) -> str:
    """Return SQL for whether a column holds its own name, or numbers or dates like it."""
    name = sql_literal(table.names[index])
    named, numbers = number_sql(name, table.options), table.number_sql(index)
    if table.fetch_one(f"SELECT {named}")[0] is not None:
        return f"{named} BETWEEN 2 * min({numbers}) - max({numbers}) AND 2 * max({numbers}) - min({numbers})"
    if re.match(LOOKS_LIKE_DATE, table.names[index]):
        return f"bool_or(regexp_matches(c{index}, '{LOOKS_LIKE_DATE}'))"
    return f"bool_or(c{index} = {name})"


def _feature_indices(table: Table, unused: set[int | None], categorical: set[int]) -> list[int]:
    """Return the columns that are features. An index from pandas is one only if it is `categorical`."""
    indices = [index for index in range(len(table.names)) if index not in unused]
    if table.parquet is None:
        return [index for index in indices if table.names[index]]  # a separator may end each line
    left_out = [i for i in indices if table.names[i] in table.parquet.index_names and i not in categorical]
    if named := [table.names[index] for index in left_out if not table.names[index].startswith("__index")]:
        note(f"left out {listed(named)}, the index that pandas saved. To use it, save after reset_index().")
    return [index for index in indices if index not in left_out]


def _feature_readers(table: Table, indices: list[int], categorical: set[int]) -> dict[str, ColumnReader]:
    if table.parquet is None:
        count_values(table, [index for index in indices if index not in categorical])
    else:
        categorical = categorical | {i for i in indices if table.names[i] in table.parquet.categorical_names}
    return {table.names[i]: (as_category if i in categorical else infer_reader)(table, i) for i in indices}


def _target_reader(
    table: Table, index: int, task: str | None, is_categorical: bool
) -> tuple[ColumnReader, bool]:
    """Return the target's reader, and whether the task is regression."""
    name, text_reader = quoted(table.names[index]), as_text(table, index)
    if task not in (None, "classify", "regress"):
        raise UserError(f"--task takes 'classify' or 'regress', not {task!r}.")
    if task == "regress":
        if is_categorical:
            raise UserError(f"The target {name} cannot be --categorical with --task regress. Leave one out.")
        return read_as(table, index, "number"), True
    if is_categorical:
        return text_reader, False
    try:
        reader = infer_reader(table, index)
    except UserError:
        if task is None:
            raise
        return text_reader, False  # any values can be classes

    if reader.kind == "number":
        has_fractions, n_values = table.fetch_one(f"""
            SELECT bool_or(x != floor(x) OR abs(x) > 2 ** 53), count(*) FROM (
                SELECT DISTINCT ({reader.sql})::DOUBLE AS x FROM data WHERE NOT isnan(x)
            )
        """)
        if task is None and (
            has_fractions or n_values > MAX_NUMERIC_CLASSES or table.is_declared or reader.amounts
        ):
            return reader, True
        return text_reader if has_fractions or reader.amounts else reader, False
    if reader.kind != "category" and task is None:
        raise UserError(
            f"The target {name} holds dates or durations. Turn it into a number, "
            "or give --task classify to have each value as a class."
        )
    return reader if reader.kind == "category" else text_reader, False


def _to_X(batches: Iterable[pd.DataFrame], features: dict[str, ColumnReader]) -> Iterator[pd.DataFrame]:
    """Give each batch the features' names and categorical dtypes."""
    types = {name: "category" for name, reader in features.items() if reader.kind == "category"}
    for batch in batches:
        yield batch.set_axis(list(features), axis=1).astype(types)


def _profile(
    dataset: Dataset, features: dict[str, ColumnReader]
) -> tuple[list[ColumnProfile], pd.DataFrame, np.ndarray]:
    """Return the features' profiles and a random subsample of X and y, from one pass."""
    size = min(len(dataset), np.clip(SUBSAMPLE_VALUES // len(features), *SUBSAMPLE_ROWS))
    is_sampled = np.zeros(len(dataset), bool)
    is_sampled[np.random.default_rng(0).choice(len(dataset), size, replace=False)] = True
    profiles = [ColumnProfile(name, reader.kind) for name, reader in features.items()]
    as_objects = {profile.name: object for profile in profiles if profile.kind == "category"}
    parts = []
    for X, rows in dataset.iter_batches():
        for profile, (_, values) in zip(profiles, X.items(), strict=True):
            profile.update(values)
        parts.append(X[is_sampled[rows]].astype(as_objects))
    return profiles, pd.concat(parts, ignore_index=True), dataset.y[is_sampled]


def _warn_of_two_spellings(name: str, categories: np.ndarray | None) -> None:
    """Warn of the first two categories that differ only in case, character width or a final point."""
    if categories is None:
        return
    first_spelling: dict[str, str] = {}
    for value in map(str, categories[:MAX_CATEGORIES_COMPARED]):
        other = first_spelling.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if other != value:
            warn(
                f"column {quoted(name)} has both {quoted(other)} and {quoted(value)}, which are kept apart. "
                "If they mean the same, spell them alike."
            )
            return


def _input_settings(
    table: Table, readers: dict[str, ColumnReader], target: int, weight: int | None
) -> InputSettings:
    """Return what a model needs in order to read later files in the same way."""
    has_header = table.options.header or not table.is_text
    return InputSettings(
        replace(table.options, sheet=None, names=() if has_header else tuple(table.names)),
        table.names[target],
        None if weight is None else table.names[weight],
        {name: reader.date_style for name, reader in readers.items() if reader.date_style},
        {name: reader.amounts for name, reader in readers.items() if reader.amounts},
        {name: reader.first_year for name, reader in readers.items() if reader.first_year},
        table.is_delimited,
    )

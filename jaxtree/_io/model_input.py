"""Read a file by the columns that a model was trained on, for prediction or for scoring."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data import Column, other_spellings
from jaxtree._io.column_types import as_text, count_values, read_as
from jaxtree._io.dataset import Dataset, read_dataset
from jaxtree._io.formats import open_table
from jaxtree._io.messages import Progress, UserError, count, no_progress, quoted, warn
from jaxtree._io.options import InputSettings
from jaxtree._io.table import ColumnReader, Table, normalize_text
from jaxtree._io.text import ExpectedColumns


@contextmanager
def open_features(path: Path, columns: Sequence[Column], settings: InputSettings) -> Iterator[ModelInput]:
    """Open a file to predict on, in memory that does not grow with its length."""
    expected = ExpectedColumns(_header_names(columns), optional=settings.target)
    with open_table(path, expected, settings.options, low_memory=True) as table:
        yield ModelInput(table, columns, settings)


@contextmanager
def open_labelled(
    path: Path,
    columns: Sequence[Column],
    classes: np.ndarray | None,
    settings: InputSettings,
    *,
    in_memory: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Dataset]:
    """Read a validation or test set, with weights if the file has the column that training had.

    A large dataset can be used only within the block, and any other after it.
    """
    name = settings.target
    assert name is not None
    with open_table(path, ExpectedColumns([name, *_header_names(columns)]), settings.options) as table:
        inputs = ModelInput(table, columns, settings)
        target = table.find_all([*inputs.names, name])[-1]
        if classes is None:
            target_reader = read_as(table, target, "number", settings, name)
        else:
            target_reader = as_text(table, target, set(classes))
        weight_reader = None
        if settings.weight is not None and table.has(settings.weight):
            weight = table.find(settings.weight)
            if weight not in (target, *inputs.indices):
                weight_reader = read_as(table, weight, "number", settings, settings.weight)
        dataset = read_dataset(
            table,
            inputs.readers,
            inputs.batches_to_X,
            target_reader,
            weight_reader,
            target_name=name,
            is_regression=classes is None,
            in_memory=in_memory,
            progress=progress,
        )
        if classes is not None:
            dataset = _match_classes(dataset, classes, table, name)
        if dataset.is_large:
            yield dataset
            return
    yield dataset  # the table's memory and temporary files are already free


class ModelInput:
    """The readers for a model's columns in a table, and the conversion of their values to X."""

    def __init__(self, table: Table, columns: Sequence[Column], settings: InputSettings) -> None:
        self.table, self.columns = table, columns
        aliases = [_aliases(index, column) for index, column in enumerate(columns)]
        self.names = [next(filter(table.has, names), names[0]) for names in aliases]
        self.indices = table.find_all(self.names)
        pairs = list(zip(self.indices, columns, strict=True))
        if table.is_text:
            count_values(table, [index for index, column in pairs if column.kind == "number"])
        self.readers = [self._reader(index, column, settings) for index, column in pairs]
        self._matchers = {
            index: CategoryMatcher(column.categories, table)
            for index, column in enumerate(columns)
            if column.categories is not None and not column.is_ignored
        }
        self._zone_mismatches: set[str] = set()

    def _reader(self, index: int, column: Column, settings: InputSettings) -> ColumnReader:
        if column.is_ignored:
            return ColumnReader("number", "NULL::DOUBLE")
        if column.categories is not None:
            return as_text(self.table, index, set(column.categories))
        return read_as(self.table, index, column.kind, settings, str(column.name))

    def to_X(self, fetched: pd.DataFrame) -> pd.DataFrame:
        """Return X from a frame whose first columns are the values of `readers`."""
        values = {}
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            cells = fetched[position]
            if position in self._matchers:
                cells = pd.Series(self._matchers[position].match(cells), cells.index)
            elif column.kind == "datetime" and not column.is_ignored:
                cells = self._with_zone_of(column, name, cells)
            elif column.is_float32 and self.table.types[self.indices[position]] == "VARCHAR":
                with np.errstate(over="ignore"):  # or a training value could cross a threshold
                    cells = cells.astype(np.float32)
            values[name] = cells
        return pd.DataFrame(values)

    def batches_to_X(self, fetched: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield `to_X` of each batch, and then warn of differences from training."""
        yield from map(self.to_X, fetched)
        self.warn_of_differences()

    def _with_zone_of(self, column: Column, name: str, cells: pd.Series) -> pd.Series:
        """Return times with a zone if the model's column has one, and else without."""
        if (cells.dt.tz is None) == (column.time_zone is None):
            return cells
        if cells.count():
            self._zone_mismatches.add(name)
        return cells.dt.tz_localize("UTC") if cells.dt.tz is None else cells.dt.tz_convert(None)

    def warn_of_differences(self) -> None:
        """Warn of the unseen categories and mismatched time zones in the rows converted so far."""
        title = self.table.title
        for position, matcher in self._matchers.items():
            if not self.columns[position].left_out:  # or training may have seen the value
                matcher.warn_of_unseen(f"column {quoted(self.names[position])} of {title} has a value")
        for name in sorted(self._zone_mismatches):
            warn(
                f"column {quoted(name)} has a time zone in only one of {title} and the model. "
                "Times without a zone are taken to be in UTC."
            )


class CategoryMatcher:
    """Maps text to a model's categories, which may be numbers or booleans, and counts unseen values."""

    def __init__(self, categories: np.ndarray, table: Table) -> None:
        self.options, self.encoding_hint = table.options, table.encoding_hint
        values = [value.item() if isinstance(value, np.generic) else value for value in categories]
        texts = [value for value in values if isinstance(value, str)]
        self.by_text = {normalize_text(text): text for text in texts} | {text: text for text in texts}
        self.by_number = {value: value for value in values if not isinstance(value, str)}
        # Spreadsheets and pandas change 12 to 12.0 and true to TRUE, and back.
        self.by_canonical_spelling = {_canonical_spelling(str(value)): value for value in values}
        self.n_unseen, self.example = 0, ""

    def match(self, cells: pd.Series) -> pd.Categorical:
        """Return the category of each cell. An unseen value is kept, as a number if the model has numbers."""
        codes, texts = pd.factorize(cells)
        found = [self._find(text) for text in texts]
        if unseen := [code for code, (_, is_known) in enumerate(found) if not is_known]:
            self.n_unseen += int(np.isin(codes, unseen).sum())
            self.example = self.example or texts[unseen[0]]
        merged, values = pd.factorize(np.array([value for value, _ in found], object))
        return pd.Categorical.from_codes(
            np.append(merged, np.int64(-1))[codes], pd.Index(values, dtype=object)
        )

    def warn_of_unseen(self, subject: str) -> None:
        if self.n_unseen:
            rows = count(self.n_unseen, "row")
            hint = "" if self.example.isascii() else self.encoding_hint
            warn(f"{subject} that training never saw in {rows}, such as {quoted(self.example)}.{hint}")

    def _find(self, text: str) -> tuple[Any, bool]:
        """Return the value that the text stands for, and whether it is one of the categories."""
        if text in self.by_text:
            return self.by_text[text], True
        if (canonical := _canonical_spelling(text)) in self.by_canonical_spelling:
            return self.by_canonical_spelling[canonical], True
        value: str | float = text
        if self.by_number:
            with suppress(ValueError):
                value = float(
                    text.replace(self.options.thousands or "", "").replace(self.options.decimal_mark, ".")
                )
        for spelling in (value, *other_spellings(value)):
            if spelling in self.by_number or spelling in self.by_text:
                return self.by_number.get(spelling, spelling), True
        return value, False


def _canonical_spelling(text: str) -> str:
    """Return one spelling for a number, boolean or time that programs write in several ways."""
    text = re.sub(r"(:\d\d\.\d*[1-9])0+\b", r"\1", normalize_text(text))  # a time's last zeros
    text = re.sub(r"(?<=\d)(\+00(:00)?| 00:00:00(\+00(:00)?)?)$", "", text)  # UTC, and midnight
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)


def _match_classes(dataset: Dataset, classes: np.ndarray, table: Table, target: str) -> Dataset:
    """Return the dataset with its classes, which were read as text, matched to the model's."""
    matcher = CategoryMatcher(classes, table)
    labels = matcher.match(
        pd.Series(pd.Categorical.from_codes(dataset.y, pd.Index(dataset.classes, dtype=object)))
    )
    if not matcher.by_text and (texts := [label for label in labels.categories if isinstance(label, str)]):
        raise UserError(
            f"The classes are such as {quoted(classes[0])}, but {quoted(target)} in {table.title} has the "
            f"text {quoted(texts[0])}. Correct it, or give it to --na to leave those rows out."
        )
    matcher.warn_of_unseen(f"{table.title} has a class")
    return replace(dataset, y=labels.codes, classes=labels.categories.to_numpy(object))


def _header_names(columns: Sequence[Column]) -> list[str]:
    """Return every name that a header may have for the columns."""
    return [name for index, column in enumerate(columns) for name in _aliases(index, column)]


def _aliases(index: int, column: Column) -> list[str]:
    """Return a column's possible names. An unnamed one is x0, as in the exports, or 0, as in pandas."""
    if isinstance(column.name, str):
        return [column.name]
    return [f"x{index}"] if column.name is None else [f"x{index}", str(index)]

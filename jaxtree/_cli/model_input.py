"""Reading a file by the columns that a model was trained on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.fetching import fetch_rows, is_large
from jaxtree._cli.memory import Memory
from jaxtree._cli.messages import UserError, count, note, quoted
from jaxtree._cli.reading.column_types import as_text, conform, take_census
from jaxtree._cli.reading.header import Wanted, tidy
from jaxtree._cli.reading.opening import open_table
from jaxtree._cli.reading.table import Reading, Table
from jaxtree._cli.rows import Rows
from jaxtree._data import Column, other_spellings


class Matcher:
    """Finds the category that a cell's text stands for: it may be a number or a boolean in the model."""

    def __init__(self, categories: Any, table: Table) -> None:
        self.options, self.encoding_hint = table.options, table.encoding_hint
        values = [value.item() if isinstance(value, np.generic) else value for value in categories]
        texts = [value for value in values if isinstance(value, str)]
        self.by_text = {tidy(text): text for text in texts} | {text: text for text in texts}
        self.by_number = {value: value for value in values if not isinstance(value, str)}
        # Spreadsheets and pandas change 12 to 12.0 and true to TRUE, and back.
        self.by_respelling = {_respelt(str(value)): value for value in values}
        self.n_unseen, self.example = 0, ""

    def match(self, cells: pd.Series) -> pd.Categorical:
        """A value that matches nothing stays, as text or as a number, whichever the model has."""
        codes, texts = pd.factorize(cells)
        found = [self._find(text) for text in texts]
        if unseen := [code for code, (_, is_known) in enumerate(found) if not is_known]:
            self.n_unseen += int(np.isin(codes, unseen).sum())
            self.example = self.example or texts[unseen[0]]
        merged, values = pd.factorize(np.array([value for value, _ in found], object))
        return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(values, dtype=object))

    def warn(self, subject: str) -> None:
        if self.n_unseen:
            rows = count(self.n_unseen, "row")
            hint = "" if self.example.isascii() else self.encoding_hint
            note(
                f"{subject} that training never saw in {rows}, such as {quoted(self.example)}.{hint}",
                "Warning",
            )

    def _find(self, text: str) -> tuple[Any, bool]:
        if text in self.by_text:
            return self.by_text[text], True
        if (respelt := _respelt(text)) in self.by_respelling:
            return self.by_respelling[respelt], True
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


class ModelInput:
    """How to read a model's columns from a table, and the frame that the model takes."""

    def __init__(self, table: Table, columns: Sequence[Column], memory: Memory) -> None:
        self.table, self.columns = table, columns
        aliases = [_aliases(index, column) for index, column in enumerate(columns)]
        self.names = [next(filter(table.has, names), names[0]) for names in aliases]
        self.indices = table.find_all(self.names)
        pairs = list(zip(self.indices, columns, strict=True))
        if table.is_text:
            take_census(table, [index for index, column in pairs if column.kind == "number"])
        self.readings = [self._reading(index, column, memory) for index, column in pairs]
        self._matchers = {
            index: Matcher(column.categories, table)
            for index, column in enumerate(columns)
            if column.categories is not None and not column.is_ignored
        }
        self._differ_in_zone: set[str] = set()

    def _reading(self, index: int, column: Column, memory: Memory) -> Reading:
        if column.is_ignored:
            return Reading("number", "NULL::DOUBLE")
        if column.categories is not None:
            return as_text(self.table, index, set(column.categories))
        name = str(column.name)
        return conform(self.table, index, column.kind, memory.date_styles.get(name), memory.amounts.get(name))

    def frame(self, fetched: pd.DataFrame) -> pd.DataFrame:
        """From a frame whose first columns are the values of `readings`."""
        values = {}
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            cells = fetched[position]
            if position in self._matchers:
                cells = pd.Series(self._matchers[position].match(cells), cells.index)
            elif column.kind == "datetime" and not column.is_ignored:
                cells = self._with_zone_of(column, name, cells)
            elif column.is_float32 and self.table.types[self.indices[position]] == "VARCHAR":
                with np.errstate(over="ignore"):  # or a training value's text could fall on its other side
                    cells = cells.astype(np.float32)
            values[name] = cells
        return pd.DataFrame(values)

    def frames(self, fetched: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        yield from map(self.frame, fetched)
        self.warn_of_differences()

    def _with_zone_of(self, column: Column, name: str, cells: pd.Series) -> pd.Series:
        if (cells.dt.tz is None) == (column.time_zone is None):
            return cells
        if cells.count():
            self._differ_in_zone.add(name)
        return cells.dt.tz_localize("UTC") if cells.dt.tz is None else cells.dt.tz_convert(None)

    def warn_of_differences(self) -> None:
        path = self.table.title
        for position, matcher in self._matchers.items():
            matcher.warn(f"column {quoted(self.names[position])} of {path} has a value")
        for name in sorted(self._differ_in_zone):
            note(
                f"column {quoted(name)} has a time zone in only one of {path} and the model. "
                "Times without a zone are taken to be in UTC.",
                "Warning",
            )


def names_of(columns: Sequence[Column]) -> list[str]:
    """All that a header may call the columns."""
    return [name for index, column in enumerate(columns) for name in _aliases(index, column)]


def _aliases(index: int, column: Column) -> list[str]:
    """Columns without names are called as in the exports, or by the numbers that pandas gave them."""
    if isinstance(column.name, str):
        return [column.name]
    return [f"x{index}"] if column.name is None else [f"x{index}", str(index)]


@contextmanager
def open_labelled(
    path: Path, columns: Sequence[Column], classes: np.ndarray | None, memory: Memory, whole: bool = False
) -> Iterator[Rows]:
    """Validation or test rows. They are weighted if the file has the column of weights."""
    assert memory.target is not None
    with open_table(path, Wanted([memory.target, *names_of(columns)]), memory.options) as table:
        inputs = ModelInput(table, columns, memory)
        target = table.find_all([*inputs.names, memory.target])[-1]
        if classes is None:
            answers = conform(table, target, "number", amounts=memory.amounts.get(memory.target))
        else:
            answers = as_text(table, target, set(classes))
        weights = None
        if memory.weight is not None and table.has(memory.weight):
            weight = table.find(memory.weight)
            if weight not in (target, *inputs.indices):
                weights = conform(table, weight, "number", amounts=memory.amounts.get(memory.weight))
        rows = fetch_rows(
            table,
            inputs.readings,
            inputs.frames,
            answers,
            weights,
            name=memory.target,
            is_regression=classes is None,
            in_pieces=not whole and is_large(table, len(columns)),
        )
        yield rows if classes is None else _match_classes(rows, classes, table, memory.target)


def _match_classes(rows: Rows, classes: np.ndarray, table: Table, target: str) -> Rows:
    matcher = Matcher(classes, table)
    labels = matcher.match(pd.Series(pd.Categorical.from_codes(rows.y, pd.Index(rows.labels, dtype=object))))
    if not matcher.by_text and (texts := [label for label in labels.categories if isinstance(label, str)]):
        raise UserError(
            f"The classes are such as {quoted(classes[0])}, but {quoted(target)} in {table.title} has the "
            f"text {quoted(texts[0])}. Correct it, or give it to --na to leave those rows out."
        )
    matcher.warn(f"{table.title} has a class")
    return replace(rows, y=labels.codes, labels=labels.categories.to_numpy(object))


def _respelt(text: str) -> str:
    text = re.sub(r"(:\d\d\.\d*[1-9])0+\b", r"\1", tidy(text))  # a time's last zeros
    text = re.sub(r"(?<=\d)(\+00(:00)?| 00:00:00(\+00(:00)?)?)$", "", text)  # UTC, and midnight
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)

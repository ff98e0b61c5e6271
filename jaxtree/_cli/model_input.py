"""Reading a file by the columns that a model was trained on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtree._cli.column_types import conform, take_census
from jaxtree._cli.memory import Memory
from jaxtree._cli.messages import UserError, count, note, quoted
from jaxtree._cli.table import Table, open_table
from jaxtree._cli.text_file import tidy
from jaxtree._columns import Column


class Labelled(NamedTuple):
    """Rows whose answers are known."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> Labelled:
        return Labelled(self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows])


class Matcher:
    """Finds the category that a cell's text stands for: it may be a number or a boolean in the model."""

    def __init__(self, categories: Any, table: Table) -> None:
        self.options = table.options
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
            note(f"{subject} that training never saw in {rows}, such as {quoted(self.example)}.", "Warning")

    def _find(self, text: str) -> tuple[Any, bool]:
        if text in self.by_text:
            return self.by_text[text], True
        if (respelt := _respelt(text)) in self.by_respelling:
            return self.by_respelling[respelt], True
        if self.by_number:
            with suppress(ValueError):
                number = float(
                    text.replace(self.options.thousands or "", "").replace(self.options.decimal, ".")
                )
                return self.by_number.get(number, number), number in self.by_number
        return text, False


class ModelInput:
    """The SQL for a model's columns in a table, and the frame that the model takes."""

    def __init__(self, table: Table, columns: Sequence[Column], memory: Memory) -> None:
        self.table, self.columns = table, columns
        found = [(table.find(name), name, c.kind) for name, c in zip(names_of(columns), columns, strict=True)]
        if table.is_text:
            take_census(table, [index for index, _, kind in found if kind == "number"])
        self.expressions = [
            conform(table, index, kind, memory.date_styles.get(name)).sql for index, name, kind in found
        ]
        self._matchers = {
            index: Matcher(column.categories, table)
            for index, column in enumerate(columns)
            if column.categories is not None
        }

    def frame(self, fetched: pd.DataFrame) -> pd.DataFrame:
        """From a frame whose first columns are the values of `expressions`."""
        values = {}
        for index, (name, column) in enumerate(zip(names_of(self.columns), self.columns, strict=True)):
            cells = fetched[index]
            if index in self._matchers:
                cells = pd.Series(self._matchers[index].match(cells), cells.index)
            elif column.time_zone is not None:
                cells = cells.dt.tz_localize("UTC")
            elif column.is_float32:  # else the text of a training value could fall on the other side of it
                with np.errstate(over="ignore"):
                    cells = cells.astype(np.float32)
            values[name] = cells
        return pd.DataFrame(values)

    def warn_of_unseen(self) -> None:
        names = names_of(self.columns)
        for index, matcher in self._matchers.items():
            matcher.warn(f"column {quoted(names[index])} of {self.table.path} has a value")


def names_of(columns: Sequence[Column]) -> list[str]:
    """Columns without names are called as in the exports."""
    return [f"x{index}" if column.name is None else column.name for index, column in enumerate(columns)]


def read_labelled(path: Path, columns: Sequence[Column], classes: Any, memory: Memory) -> Labelled:
    """Read validation or test rows. They are weighted if the file has the column of weights."""
    assert memory.target is not None
    with open_table(path, [memory.target, *names_of(columns)], memory.options) as table:
        inputs = ModelInput(table, columns, memory)
        extras = [conform(table, table.find(memory.target), "number" if classes is None else "category").sql]
        if memory.weight is not None and table.has(memory.weight):
            extras.append(conform(table, table.find(memory.weight), "number").sql)
        fetched = with_target(table.frame([*inputs.expressions, *extras]), len(columns), path, memory.target)
    X, answers = inputs.frame(fetched), fetched[len(columns)]
    inputs.warn_of_unseen()
    weights = read_row_weights(fetched[len(columns) + 1], path) if len(extras) > 1 else None
    if classes is None:
        return Labelled(X, read_quantities(answers, path, memory.target), weights)
    matcher = Matcher(classes, table)
    labels = matcher.match(answers)
    if not matcher.by_text and (texts := [label for label in labels.categories if isinstance(label, str)]):
        raise UserError(
            f"The classes are such as {quoted(classes[0])}, but {quoted(memory.target)} in {path} has the "
            f"text {quoted(texts[0])}. Correct it, or give it to --na to leave those rows out."
        )
    matcher.warn(f"{path} has a class")
    return Labelled(X, np.asarray(labels, object), weights)


def with_target(fetched: pd.DataFrame, position: int, path: Path, name: str) -> pd.DataFrame:
    """The rows that have a target. They keep their index."""
    is_known = fetched[position].notna()
    if not is_known.any():
        raise UserError(
            f"{path} has no rows" + (f" with a value of {quoted(name)}." if len(fetched) else ".")
        )
    if is_known.all():
        return fetched
    note(f"dropped {count(int((~is_known).sum()), 'row')} of {path} with no {quoted(name)}.")
    return fetched[is_known]


def read_quantities(cells: pd.Series, path: Path, name: str) -> np.ndarray:
    values = cells.to_numpy(np.float64)
    if np.isinf(values).any():
        row = cells.index[np.isinf(values).argmax()] + 1
        raise UserError(
            f"The target {quoted(name)} is infinite in data row {row:,} of {path}. "
            "Correct it, or give that value to --na."
        )
    return values


def read_row_weights(cells: pd.Series, path: Path) -> np.ndarray:
    weights = cells.to_numpy(np.float64, na_value=np.nan)
    if (is_bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = is_bad.argmax()
        found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise UserError(
            f"The weight in data row {cells.index[row] + 1:,} of {path} is {found}. "
            "Weights must be finite and 0 or more; 0 leaves a row out."
        )
    if not weights.any():
        raise UserError(f"All weights in {path} are 0. Give some row a positive weight.")
    return weights


def _respelt(text: str) -> str:
    text = tidy(text)
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", text)

"""The rows' own values, in words."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._data import Schema, as_category, factorize, find_columns, read_table, shortest
from jaxtree._export.wording import could_be_a_list
from jaxtree._runtime.printable import told_apart


class Facts:
    """They come from the user's table, since the encoded one has lost the rare and the unseen categories."""

    def __init__(self, schema: Schema, X: object, matrix: np.ndarray | sparse.csr_array) -> None:
        self._schema, self._table, self._matrix = schema, read_table(X), matrix
        labels = [column.name for column in schema.columns]
        self._positions = find_columns(labels, self._table.names, "X", "the model") or range(len(labels))
        self._names = told_apart(schema.names or [f"x{j}" for j in range(len(labels))])
        self._reader = cache(self._make_reader)

    def encoded(self, row: int, column: int) -> float:
        return float(self._matrix[row, column])

    def text(self, row: int, column: int) -> str:
        """Such as `age = 44`, or `age is missing`."""
        value = self._reader(column)(row)
        return f"{self._names[column]} {'is missing' if value is None else '= ' + value}"

    def _make_reader(self, j: int) -> Callable[[int], str | None]:
        column = self._schema.columns[j]
        if column.kind == "number":
            return lambda row: _number(self.encoded(row, j), column.is_float32)
        codes, distinct = factorize(self._table.column(self._positions[j]))

        @cache
        def label(code: int) -> str | None:
            value = distinct[code] if code >= 0 else None
            if value is None or value is pd.NaT or value != value:
                return None
            if column.kind == "category":
                return told_apart([as_category(value, "X")], could_be_a_list)[0]
            return str(value).removesuffix(" 00:00:00")

        return lambda row: label(codes[row])


def _number(value: float, is_float32: bool) -> str | None:
    if value != value:
        return None
    if is_float32 and abs(value) < 1e38 and float(narrow := np.float32(value)) == value:
        return str(narrow).removesuffix(".0")
    return shortest(value)

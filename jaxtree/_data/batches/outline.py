"""The first pass, which finds the columns' types and categories, the targets and the weights."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data.batches.gathering import ColumnReader, Feature, Outcome
from jaxtree._data.batches.room import bytes_needed, memory_limit, require_room
from jaxtree._data.batches.source import Batch, Source
from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.inference import IDENTIFIER_ROWS, choose_categorical, learn_column, warn_of_column
from jaxtree._data.orders import find_orders
from jaxtree._data.schema import Schema, map_columns
from jaxtree._data.values import Category, Labels, Numbers
from jaxtree._runtime.runtime import Runtime

SECONDS_TO_COUNT = 3.0  # the rest of a table that is too large, so as to say what it needs


class Outline:
    def __init__(
        self, source: Source, categorical_features: Any, ordered_features: Any, runtime: Runtime
    ) -> None:
        self._source, self._runtime, self._ordered_features = source, runtime, ordered_features
        batches = iter(source)
        first = next(batches)
        self.n_rows, self.n_columns = 0, first.features.n_columns
        self._orders: dict[int, list[Category]] = dict(find_orders(ordered_features, first.features))
        is_chosen = choose_categorical(categorical_features, first.features)
        is_chosen[list(self._orders)] = True
        self._readers = list(map(ColumnReader, first.features.names, is_chosen))
        self._features = [Feature() for _ in self._readers]
        self._outcomes = [(ColumnReader(name), Outcome()) for name in first.outcomes.names]
        for batch in chain([first], batches):
            self.n_rows = batch.rows.stop
            if bytes_needed(self.n_rows, self.n_columns) > memory_limit():
                self._refuse(batches)
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        for j, order in find_orders(self._ordered_features, batch.features).items():
            if self._orders.setdefault(j, order) != order:
                raise ValueError(
                    f"The columns differ between batches: column {self._readers[j].name!r} has another "
                    f"order of categories in {batch.label}. Give ordered_features a dict that holds it."
                )
        for j, (reader, outcome) in enumerate(self._outcomes):
            reader.read(array := batch.outcomes.column(j), batch)
            outcome.add(array)
        for feature, read in zip(self._features, self._read(batch), strict=True):
            feature.add(read, batch.rows)

    def _read(self, batch: Batch) -> list[Numbers | Labels]:
        def read(j: int) -> Numbers | Labels:
            return self._readers[j].read(batch.features.column(j), batch)

        return map_columns(read, batch.features.n_rows, self.n_columns, self._runtime)

    def _refuse(self, rest: Iterator[Batch]) -> None:
        deadline = monotonic() + SECONDS_TO_COUNT
        for batch in rest:
            self.n_rows = batch.rows.stop
            if monotonic() > deadline:
                require_room(self.n_rows, self.n_columns, has_more=True)
        require_room(self.n_rows, self.n_columns)

    def take_outcomes(self) -> tuple[pd.Series | pd.DataFrame, pd.Series | None]:
        """The `y` and the `sample_weight` of the whole table. They are not kept."""
        columns = [
            pd.Series(outcome.whole(), name=reader.name, copy=False) for reader, outcome in self._outcomes
        ]
        weights = columns.pop() if self._source.has_weights else None
        return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1), weights

    def learn_schema(self, weights: np.ndarray | None, max_categories: int) -> tuple[Schema, StreamedMatrix]:
        """As for a whole table. Each pass over the matrix reads the batches again."""
        columns = []
        for j, reader in enumerate(self._readers):
            feature = self._features.pop(0)
            column, is_identifier = learn_column(
                reader.name, j, feature.whole(self.n_rows), weights, max_categories, self._orders.get(j)
            )
            counts_rows = (
                feature.counts_rows and isinstance(reader.name, str) and self.n_rows >= IDENTIFIER_ROWS
            )
            warn_of_column(column, j, is_identifier or counts_rows, max_categories)
            columns.append(column)
        schema = Schema(tuple(columns))
        is_float32 = all(column.is_float32 or column.kind == "category" for column in columns)
        dtype = np.dtype(np.float32 if is_float32 else np.float64)
        return schema, StreamedMatrix(
            partial(self._blocks, schema, dtype), (self.n_rows, self.n_columns), dtype
        )

    def _blocks(self, schema: Schema, dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray]]:
        for batch in self._source:
            n_rows = batch.features.n_rows
            known = [Numbers.blank(n_rows) if read.is_blank else read for read in self._read(batch)]
            yield batch.rows, schema.assemble(known, n_rows, self._runtime).astype(dtype, copy=False)

"""Read a table that arrives in batches.

The first pass merges the batches' column summaries, and keeps the targets, the weights and the category
codes. The later passes, which binning makes, encode one batch at a time.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.schema import Schema, map_columns
from jaxtree._data.summary import (
    ColumnSummary,
    MaxCategories,
    categorical_mask,
    category_counts,
    find_orders,
    make_schema,
    order_from_dtype,
)
from jaxtree._data.table import Name, Table, as_name, nearest_hint, read_names, read_table
from jaxtree._data.values import Category, Labels, Numbers, factorize, read_values
from jaxtree._runtime.runtime import Runtime

SECONDS_TO_COUNT = 3.0  # spent counting the rest of a table that is too large, so as to say what it needs
BYTES_PER_ROW = 20  # its target, and its sample in two levels of the tree
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_FRESH = "Pass a function that gives a fresh iterator, such as lambda: pd.read_csv(path, chunksize=100_000)."


class Batch(NamedTuple):
    """One batch, with its columns in the order of the first."""

    label: str  # how a message names it
    rows: slice  # its place in the whole table
    features: Table
    targets: Table  # the targets, and then the weights


class BatchSource:
    """The user's batches, checked to have the same columns, and the same rows on every pass."""

    def __init__(
        self, batches: Callable[[], Iterable[object]], targets: Sequence[Hashable], weight: Hashable | None
    ) -> None:
        if not callable(batches):
            raise TypeError(f"batches is a {type(batches).__name__}, but is read more than once. {_FRESH}")
        self._batches, self.has_weights = batches, weight is not None
        self._roles = [("target", name) for name in targets] + [("weight", weight)] * self.has_weights
        for role, name in self._roles:
            if not pd.api.types.is_hashable(name):
                raise TypeError(
                    f"{role} must be the name of a column of the batches, not a {type(name).__name__}."
                )
        self._target_names = [as_name(name) for _, name in self._roles]
        if not targets or len(set(self._target_names)) < len(self._target_names):
            raise ValueError(
                "target and weight must name different columns, with a target among them: "
                f"{self._target_names}."
            )
        self._first_label = ""
        self._features: Sequence[Name] = ()
        self._first_pass: tuple[int, int] | None = None  # its number of rows, and their checksum

    def __iter__(self) -> Iterator[Batch]:
        """Make one pass, skipping the batches that have no rows."""
        n_rows = checksum = 0
        for number, given in enumerate(self._open(), 1):
            if not hasattr(given, "shape"):
                raise TypeError(
                    f"Batch {number:,} is a {type(given).__name__}. Give DataFrames or Arrow batches, "
                    "with the target among their columns."
                )
            table = read_table(given, f"batch {number:,}", may_be_empty=True).without_index()
            if not table.n_rows:
                continue
            batch = self._split_columns(table, f"batch {number:,}", slice(n_rows, n_rows + table.n_rows))
            n_rows, checksum = batch.rows.stop, (checksum + _checksum(batch)) % 2**64
            if self._first_pass and n_rows > self._first_pass[0]:
                break
            yield batch
        self._compare_with_first_pass(n_rows, checksum)

    def _open(self) -> Iterable[object]:
        opened = self._batches()
        if not isinstance(opened, Iterable) or hasattr(opened, "shape"):
            raise TypeError(f"batches() gave a {type(opened).__name__}, and no iterator. {_FRESH}")
        return opened

    def _split_columns(self, table: Table, label: str, rows: slice) -> Batch:
        if table.names[0] is None:
            raise ValueError(f"The columns of {label} have no names. Give DataFrames or Arrow batches.")
        position = {str(name): j for j, name in enumerate(table.names)}
        if not self._features:
            self._name_features(table.names, label)
        expected = dict.fromkeys([*map(str, self._features), *self._target_names])
        if position.keys() != expected.keys():
            name = next(name for name in [*expected, *position] if (name in position) != (name in expected))
            has, lacks = (label, self._first_label) if name in position else (self._first_label, label)
            raise ValueError(
                f"The columns differ between batches: {has} has column {name!r}, and {lacks} does not. "
                "Give every batch the same columns."
            )

        def select(names: Sequence[Name]) -> Table:
            return Table(names, table.n_rows, len(names), lambda j: table.column(position[str(names[j])]))

        return Batch(label, rows, select(self._features), select(self._target_names))

    def _name_features(self, names: Sequence[Name], label: str) -> None:
        known = list(map(str, names))
        for (role, given), name in zip(self._roles, self._target_names, strict=True):
            if name not in known:
                raise ValueError(
                    f"{role}={given!r:.80} is not a column of {label}.{nearest_hint(name, known)} "
                    "Give the name of a column that every batch has."
                )
        features = [name for name in names if str(name) not in self._target_names]
        if not features:
            raise ValueError(f"The batches have no columns to learn from, but only {known}. Add some.")
        self._first_label, self._features = label, read_names(features, label)

    def _compare_with_first_pass(self, n_rows: int, checksum: int) -> None:
        if self._first_pass is None:
            if not n_rows:
                raise ValueError(f"batches() gave no rows. {_FRESH}")
            self._first_pass = n_rows, checksum
        elif n_rows != (before := self._first_pass[0]):
            now = "more" if n_rows > before else f"{n_rows:,}"
            raise ValueError(
                f"batches() gave {before:,} rows at first, but {now} when it was called again. {_FRESH}"
            )
        elif checksum != self._first_pass[1]:
            raise ValueError(
                "batches() gave other rows, or the same in another order, when it was called again. "
                "Do not shuffle or sample them anew, and give a query an ORDER BY."
            )


def _checksum(batch: Batch) -> int:
    """Hash the targets and weights with their row numbers. The sum is the same wherever batches end."""
    row_hashes, total = pd.util.hash_array(np.arange(batch.rows.start, batch.rows.stop)), 0
    for j, name in enumerate(batch.targets.names):
        read = read_values(batch.targets.column(j), f"column {name!r} of {batch.label}")
        if isinstance(read, Labels):
            hashes = np.array([*map(hash, read.distinct), 0]).view(np.uint64)[read.codes]
        else:
            hashes = pd.util.hash_array(read.values.astype(np.float64))
        total += int(hashes @ row_hashes)
    return total


class FirstPass:
    """The pass that finds the columns' types and categories, the targets and the weights."""

    def __init__(
        self, source: BatchSource, categorical_features: Any, ordered_features: Any, runtime: Runtime
    ) -> None:
        self._source, self._runtime, self._ordered_features = source, runtime, ordered_features
        batches = iter(source)
        first = next(batches)
        self.n_rows, self.n_columns = 0, first.features.n_columns
        self._orders = find_orders(ordered_features, first.features)
        is_categorical = categorical_mask(categorical_features, self._orders, first.features)
        self._features = list(map(_BatchedColumn, first.features.names, is_categorical))
        self._codes = [_CategoryCodes() for _ in self._features]
        self._targets = list(map(_TargetColumn, first.targets.names))
        for batch in chain([first], batches):
            self.n_rows = batch.rows.stop
            if _bytes_needed(self.n_rows, self.n_columns) > memory_limit():
                self._refuse(batches)
            self._add(batch)

    def take_targets(self) -> tuple[pd.Series | pd.DataFrame, pd.Series | None]:
        """Return the `y` and the `sample_weight` of the whole table, which are then no longer kept here."""
        columns = [pd.Series(target.take(), name=target.name, copy=False) for target in self._targets]
        weights = columns.pop() if self._source.has_weights else None
        return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1), weights

    def learn_schema(
        self, weights: np.ndarray | None, max_categories: MaxCategories, n_classes: int
    ) -> tuple[Schema, StreamedMatrix]:
        """Return the schema, and a matrix that reads the batches again for each pass over it."""

        def summarize(feature: _BatchedColumn, codes: _CategoryCodes) -> ColumnSummary:
            assert feature.summary is not None
            if feature.summary.kind != "category":
                return feature.summary
            return feature.summary.count_categories(codes.take(self.n_rows), counts)

        counts = category_counts(weights, max_categories)
        schema = make_schema(map(summarize, self._features, self._codes), max_categories, n_classes)
        blocks = partial(self._encode_batches, schema)
        return schema, StreamedMatrix(blocks, (self.n_rows, self.n_columns), schema.training_dtype)

    def _add(self, batch: Batch) -> None:
        def add_feature(j: int) -> None:
            array = batch.features.column(j)
            order = self._orders.get(j) or order_from_dtype(self._ordered_features, array)
            values = self._features[j].add(array, batch, order)
            if isinstance(values, Labels) and not values.is_blank:
                self._codes[j].add(values, batch.rows)

        for j, target in enumerate(self._targets):
            target.keep(batch.targets.column(j), batch)
        map_columns(add_feature, batch.features.n_rows, self.n_columns, self._runtime)

    def _encode_batches(self, schema: Schema) -> Iterator[tuple[slice, np.ndarray]]:
        def read(batch: Batch, j: int) -> Numbers | Labels:
            return self._features[j].read_again(batch.features.column(j), batch)

        def encode(batch: Batch) -> np.ndarray:
            n_rows = batch.features.n_rows
            values = map_columns(partial(read, batch), n_rows, self.n_columns, self._runtime)
            return schema.assemble(values, n_rows, schema.training_dtype, self._runtime)

        return ((batch.rows, encode(batch)) for batch in self._source)

    def _refuse(self, rest: Iterator[Batch]) -> None:
        """Raise a MemoryError, after counting the remaining rows for a few seconds."""
        deadline = monotonic() + SECONDS_TO_COUNT
        for batch in rest:
            self.n_rows = batch.rows.stop
            if monotonic() > deadline:
                require_room(self.n_rows, self.n_columns, has_more=True)
        require_room(self.n_rows, self.n_columns)


class _BatchedColumn:
    """Reads one column from each batch, and merges the summaries."""

    def __init__(self, name: Name, as_labels: bool = False) -> None:
        self.name, self._as_labels, self._title = name, as_labels, f"column {name!r}"
        self.summary: ColumnSummary | None = None

    def add(self, array: Any, batch: Batch, order: list[Category] | None = None) -> Numbers | Labels:
        """Read a batch's values in the first pass."""
        values, summary = self._read(array, batch, order)
        self.summary = summary if self.summary is None else self.summary.merge(summary, self._title)
        return values

    def read_again(self, array: Any, batch: Batch) -> Numbers | Labels:
        """Read a batch's values in a later pass, and check that their kind has not changed."""
        values, summary = self._read(array, batch)
        assert self.summary is not None
        self.summary.check_compatible(summary, self._title)
        return values

    def _read(
        self, array: Any, batch: Batch, order: list[Category] | None = None
    ) -> tuple[Numbers | Labels, ColumnSummary]:
        values = read_values(array, f"{self._title} of {batch.label}", self._as_labels)
        return values, ColumnSummary.from_values(self.name, values, batch.label, order)


class _TargetColumn(_BatchedColumn):
    """A target or the weights, kept whole in a compact type that is read as the original would be."""

    def __init__(self, name: Name) -> None:
        super().__init__(name)
        self._parts: list[np.ndarray | pd.Categorical] = []

    def keep(self, array: Any, batch: Batch) -> None:
        self.add(array, batch)
        kind = array.dtype.kind
        if isinstance(array, np.ndarray) and kind in "biuf":
            self._parts.append(array.copy())  # a view would keep its whole batch
        elif kind == "f":
            self._parts.append(array.to_numpy(np.float64, na_value=np.nan, copy=True))
        elif kind == "i" and not array.isna().any():
            self._parts.append(array.to_numpy(np.int64, copy=True))
        else:
            self._parts.append(_as_categorical(array))

    def take(self) -> np.ndarray | pd.Categorical:
        """Return the whole column, which is then no longer kept here."""
        parts, self._parts = self._parts, []
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        return union_categoricals(list(map(_as_categorical, parts)))


def _as_categorical(array: Any) -> pd.Categorical:
    codes, distinct = factorize(array)
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))


class _CategoryCodes:
    """A small code for each row of a categorical column.

    Categories are weighed after the first pass, when the class weights are known. One sum over all the rows
    also rounds as `fit` does, so that the same categories are pooled.
    """

    def __init__(self) -> None:
        self._code_of: dict[Category, int] = {}
        self._parts: list[tuple[slice, np.ndarray]] = []

    def add(self, labels: Labels, rows: slice) -> None:
        codes = [self._code_of.setdefault(value, len(self._code_of)) for value in labels.distinct]
        self._parts.append((rows, np.array([*codes, -1], self._dtype)[labels.codes]))

    def take(self, n_rows: int) -> Labels:
        """Return the whole column, which is then no longer kept here."""
        labels = Labels(np.full(n_rows, -1, self._dtype), list(self._code_of))
        for rows, codes in self._parts:
            labels.codes[rows] = codes
        self._code_of, self._parts = {}, []
        return labels

    @property
    def _dtype(self) -> np.dtype:
        return np.min_scalar_type(-len(self._code_of) - 1)


# Whether the binned table fits in memory.


def require_room(n_rows: int, n_columns: int, bytes_per_value: int = 1, has_more: bool = False) -> None:
    """Raise a MemoryError if a table of this size would not fit in memory once it is binned."""
    needed, limit = _bytes_needed(n_rows, n_columns, bytes_per_value), memory_limit()
    if needed <= limit:
        return
    over, fix = "over " if has_more else "", "Use fewer rows or columns"
    if bytes_per_value > 1:
        fix += ", or keep max_bins and max_categories within 255, so that a value takes one byte"
    raise MemoryError(
        f"A table of {over}{n_rows:,} rows and {n_columns:,} columns needs {over}{_format_bytes(needed)} of "
        f"memory once it is binned, but this process may use {_format_bytes(limit)}. {fix}."
    )


def _bytes_needed(n_rows: int, n_columns: int, bytes_per_value: int = 1) -> int:
    return n_rows * (n_columns * bytes_per_value + BYTES_PER_ROW)


def memory_limit() -> float:
    """Return the bytes that this process may use: the machine's, its container's or `ulimit -v`."""
    if os.name != "posix":
        return math.inf
    import resource

    limits = [*_limits_of_the_machine(), resource.getrlimit(resource.RLIMIT_AS)[0]]
    return min(limit for limit in limits if limit > 0)


@cache
def _limits_of_the_machine() -> list[int]:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it is "max"
            limits.append(int(Path(path).read_text()))
    return limits


def _format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"

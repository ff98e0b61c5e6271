"""Learn a schema from a summary of each column.

A table in memory has one summary for each column. Batches and processes each summarise their own rows, and
the summaries are merged, so the rules for types, categories and identifiers are the same for every source.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxtree._data.schema import MAX_CATEGORIES, Column, Schema, map_columns
from jaxtree._data.table import Name, Table, column_title, float_type, position_of
from jaxtree._data.values import HOLDS, Category, ColumnKind, Labels, Numbers, as_category, read_values
from jaxtree._distributed.processes import SINGLE_PROCESS, Processes
from jaxtree._runtime.arrays import is_jax_array, on_host
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Runtime

IDENTIFIER_ROWS = 15  # in a shorter table, values that all differ are no sign of anything
IDENTIFIER_FRACTION = 0.95  # the fraction of an identifier's values that are distinct, at least
_MAX_UNPOOLED = 255  # with max_categories="auto", so many categories are kept apart however rare they are
_MIN_ROWS_PER_CATEGORY = 3  # among more, one with fewer rows is rare
_MAX_HISTOGRAM_SIZE = 2**20  # and categories × classes stay within this

MaxCategories = int | Literal["auto"]
Orders = Mapping[int, list[Category]]  # from a column's position to its categories, lowest first


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """All that the schema needs to know about some rows of one column."""

    name: Name
    origin: str  # the rows that gave the column its kind, for messages: "batch 3" or "process 1"
    kind: ColumnKind
    is_blank: bool  # every value is missing, so the kind is an accident
    is_float32: bool = True  # no number needs float64
    time_zone: str | None = None
    has_nanoseconds: bool = False
    consecutive: range | None = None  # set if the values are these integers, each once
    order: list[Category] | None = None  # of an ordered categorical
    category_weights: Mapping[Category, float] = field(default_factory=dict)
    n_known: int = 0  # rows of positive weight that have a category

    @classmethod
    def from_values(
        cls, name: Name, values: Numbers | Labels, origin: str = "", order: list[Category] | None = None
    ) -> ColumnSummary:
        """Summarise the values' type. Categories are added by `count_categories`, which needs the weights."""
        if isinstance(values, Labels):
            return cls(name, origin, "category", values.is_blank, order=order)
        return cls(
            name,
            origin,
            values.kind,
            values.is_blank,
            is_float32=bool(float_type(values.values.dtype) == np.float32),
            time_zone=values.time_zone,
            has_nanoseconds=values.has_nanoseconds,
            consecutive=_consecutive_range(name, values.values) if values.kind == "number" else None,
        )

    def count_categories(self, labels: Labels, weights: np.ndarray | None) -> ColumnSummary:
        """Return the summary with each category's total weight. Rows of weight 0 add no category."""
        codes = labels.codes.astype(np.intp, copy=False) + 1  # so that missing is 0
        totals = np.bincount(codes, weights, len(labels.distinct) + 1)[1:]
        category_weights: dict[Category, float] = {}
        for value, total in zip(labels.distinct, totals.tolist(), strict=True):
            if total > 0 and value == value:
                category_weights[value] = category_weights.get(value, 0) + total
        n_known = int(np.count_nonzero(codes if weights is None else codes[weights > 0]))
        return replace(self, category_weights=category_weights, n_known=n_known)

    def merge(self, other: ColumnSummary, title: str) -> ColumnSummary:
        """Return the summary of these rows followed by the other's. Errors call the column `title`."""
        self.check_compatible(other, title)
        # The first part with a known value decides the kind; failing that, the first numeric one.
        typed = min(self, other, key=lambda part: (part.is_blank, part.kind == "category"))
        category_weights = Counter(self.category_weights)
        category_weights.update(other.category_weights)
        return replace(
            typed,
            is_float32=self.is_float32 and other.is_float32,
            has_nanoseconds=self.has_nanoseconds or other.has_nanoseconds,
            consecutive=_join_ranges(self.consecutive, other.consecutive),
            order=self.order or other.order,
            category_weights=category_weights,
            n_known=self.n_known + other.n_known,
        )

    def check_compatible(self, other: ColumnSummary, title: str) -> None:
        """Raise unless two batches or processes agree on the column's kind and its order of categories."""
        part = other.origin.partition(" ")[0]  # "batch" or "process"
        if self.order and other.order and self.order != other.order:
            raise ValueError(
                f"The columns differ between {part}es: {title} has another order of categories in "
                f"{other.origin}. Give ordered_features a dict that holds it."
            )
        if not self.is_blank and not other.is_blank and self._holds != other._holds:
            raise ValueError(
                f"The columns differ between {part}es: {title} holds {self._holds} in {self.origin}, but "
                f"{other._holds} in {other.origin}. Give it one type in every {part}."
            )

    @property
    def _holds(self) -> str:
        return HOLDS[self.kind] + (" with a time zone" if self.time_zone is not None else "")

    def to_plain(self) -> dict[str, Any]:
        """Return the summary as data that JSON keeps."""
        bounds = self.consecutive and [self.consecutive.start, self.consecutive.stop]
        return {**vars(self), "consecutive": bounds, "category_weights": list(self.category_weights.items())}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> ColumnSummary:
        """Rebuild a summary from `to_plain`."""
        fields = dict(plain)
        fields["consecutive"] = plain["consecutive"] and range(*plain["consecutive"])
        fields["category_weights"] = dict(plain["category_weights"])
        return cls(**fields)


def learn_schema(
    table: Table,
    weights: np.ndarray | None,
    categorical_features: Any,
    max_categories: MaxCategories,
    runtime: Runtime | None = None,
    ordered_features: Any = None,
    n_classes: int = 0,
) -> tuple[Schema, Any]:
    """Return the schema of all the processes' rows, and this process's table encoded by it."""
    processes = SINGLE_PROCESS if runtime is None else Processes.from_runtime(runtime)
    origin, weights = processes.name(processes.rank), category_counts(weights, max_categories)

    def summarize(j: int) -> tuple[Numbers | Labels, ColumnSummary]:
        name, array = table.names[j], table.column(j)
        values = read_values(array, f"{column_title(name, j)} of X", bool(is_categorical[j]))
        order = orders.get(j) or order_from_dtype(ordered_features, array)
        summary = ColumnSummary.from_values(name, values, origin, order)
        return values, summary.count_categories(values, weights) if isinstance(values, Labels) else summary

    _check_same_names(table.names, processes)
    with processes.failing_together():
        orders = find_orders(ordered_features, table)
        is_categorical = categorical_mask(categorical_features, orders, table)
        if table.block is not None and not is_categorical.any() and processes.size == 1:
            return _learn_numeric_schema(table)
        if table.is_sparse:
            raise ValueError(
                f"{'ordered' if orders else 'categorical'}_features cannot be used with sparse X, whose "
                "columns are all numeric. Leave it out, or pass a dense table."
            )
        values, summaries = zip(*map_columns(summarize, table.n_rows, table.n_columns, runtime), strict=True)
    schema = make_schema(_merge_processes(summaries, processes), max_categories, n_classes)
    if table.block is not None and schema.all_numbers:
        return schema, on_host(table.matrix()).astype(schema.training_dtype, copy=False)
    return schema, schema.assemble(values, table.n_rows, schema.training_dtype, runtime)


def _learn_numeric_schema(table: Table) -> tuple[Schema, Any]:
    """The fast path for one array of numbers, which may be sparse or on a device. It is not copied."""
    matrix = table.matrix()
    if is_jax_array(matrix) and hasattr(matrix.sharding, "mesh"):  # the kernels know nothing of a user's mesh
        matrix = on_host(matrix)
    is_float32 = bool(matrix.dtype == np.float32)
    by_name = {name: Column(name, "number", is_float32) for name in set(table.names)}  # one, if unnamed
    columns = [by_name[name] for name in table.names]
    if isinstance(matrix, np.ndarray):
        for j in np.flatnonzero(np.isnan(matrix[0])).tolist():
            columns[j] = replace(columns[j], is_blank=Numbers("number", matrix[:, j]).is_blank)
    if isinstance(table.names[0], str):
        for j, name in enumerate(table.names):
            if len(_consecutive_range(name, table.column(j)) or ()) >= IDENTIFIER_ROWS:
                _warn_of_identifier(column_title(name, j), "number")
    return Schema(tuple(columns)), matrix


def _check_same_names(names: Sequence[Name], processes: Processes) -> None:
    """Raise unless every process has the same columns in the same order."""
    if processes.size == 1:
        return
    first, *others = processes.gather([name if isinstance(name, str) else None for name in names])
    for rank, other in enumerate(others, 1):
        if other == first:
            continue
        here, there = processes.name(0), processes.name(rank)
        if len(other) != len(first):
            difference = f"X has {len(first):,} columns in {here}, but {len(other):,} in {there}"
        else:
            j = next(j for j, name in enumerate(other) if name != first[j])
            expected, found = ("unnamed" if name is None else repr(name) for name in (first[j], other[j]))
            difference = f"column {j} of X is {expected} in {here}, but {found} in {there}"
        raise ValueError(
            f"The columns differ between processes: {difference}. Pass the same columns, in the same order."
        )


def _merge_processes(local: Sequence[ColumnSummary], processes: Processes) -> Sequence[ColumnSummary]:
    """Merge each column's summaries from all the processes."""
    if processes.size == 1:
        return local
    merged = []
    for j, gathered in enumerate(zip(*processes.gather([one.to_plain() for one in local]), strict=True)):
        parts = list(map(ColumnSummary.from_plain, gathered))
        # A process that has no value, or no rows, has no say in the precision either.
        summary, *others = [part for part in parts if not part.is_blank] or parts[:1]
        for other in others:
            summary = summary.merge(other, f"{column_title(local[j].name, j)} of X")
        merged.append(replace(summary, name=local[j].name))
    return merged


# From summaries to columns.


def make_schema(summaries: Iterable[ColumnSummary], max_categories: MaxCategories, n_classes: int) -> Schema:
    """Return the schema that follows from the summaries, and warn of identifiers and of a low limit."""
    columns = []
    for j, summary in enumerate(summaries):
        title = column_title(summary.name, j)
        if _looks_like_identifier(summary):
            is_left_out = summary.kind == "category" and max_categories == "auto"
            _warn_of_identifier(title, summary.kind, is_left_out)
            if is_left_out:
                summary = replace(summary, category_weights={})
        columns.append(column := _make_column(summary, j, max_categories, n_classes))
        if column.is_rare is not None and max_categories != "auto":
            warn(
                f"In X, {title} has {len(column.is_rare):,} categories, more than "
                f"max_categories={max_categories}, so its {column.is_rare.sum():,} rarest share one.",
            )
    return Schema(tuple(columns))


def _make_column(summary: ColumnSummary, index: int, max_categories: MaxCategories, n_classes: int) -> Column:
    name, weights = summary.name, summary.category_weights
    if summary.kind != "category":
        return Column(
            name,
            summary.kind,
            summary.is_float32,
            summary.time_zone,
            has_nanoseconds=summary.has_nanoseconds,
            is_blank=summary.is_blank,
        )
    if summary.order is None:
        text = sorted(value for value in weights if isinstance(value, str))
        categories = [*sorted(value for value in weights if not isinstance(value, str)), *text]
        totals = np.array([weights[value] for value in categories])
        limit = _auto_limit(totals, n_classes) if max_categories == "auto" else max_categories
        is_rare = find_rare_categories(totals, limit)
        return Column(name, "category", categories=np.array(categories, object), is_rare=is_rare)
    column = Column(name, "category", categories=np.array(summary.order, object), is_ordered=True)
    for value, code in zip(weights, column.codes_of(list(weights)), strict=True):
        if np.isnan(code):
            raise ValueError(
                f"In X, {column_title(name, index)} holds {value!r:.40}, which its order in ordered_features "
                "lacks. Add it to the order, or make those values missing."
            )
    return column


def category_counts(weights: np.ndarray | None, max_categories: MaxCategories) -> np.ndarray | None:
    """Return what each row adds to its category: its weight, or for "auto" the rows that it stands for."""
    return np.ceil(weights) if max_categories == "auto" and weights is not None else weights


def _auto_limit(n_rows: np.ndarray, n_classes: int) -> int:
    """Return the limit that pools only the rare categories, from the number of rows in each."""
    # If most rows have a value of their own, most new rows will too, so such values teach nothing.
    is_mostly_unique = np.count_nonzero(n_rows == 1) >= max(IDENTIFIER_ROWS, n_rows.sum() / 2)
    if len(n_rows) <= _MAX_UNPOOLED and not is_mostly_unique:
        return _MAX_UNPOOLED
    affordable = max(_MAX_HISTOGRAM_SIZE // max(n_classes, 1) - 1, _MAX_UNPOOLED)
    return min(int(np.count_nonzero(n_rows >= _MIN_ROWS_PER_CATEGORY)) + 1, affordable, MAX_CATEGORIES)


def find_rare_categories(weights: np.ndarray, max_categories: int) -> np.ndarray | None:
    """Return a mask of the categories to pool into one, from their weights, or None if all are kept apart."""
    if len(weights) <= max_categories:
        return None
    commonest_first = np.argsort(-weights, kind="stable")
    is_rare = np.ones(len(weights), bool)
    is_rare[commonest_first[: max_categories - 1]] = False
    return is_rare


# Identifiers.


def is_identifier(n_distinct: int, n_known: int) -> bool:
    """Return whether so many distinct values, among so many known ones, suggest that they name the rows.

    Measurements all differ too, so count only values that could be names: text, or serial numbers.
    """
    return n_distinct >= max(IDENTIFIER_ROWS, IDENTIFIER_FRACTION * n_known)


def _looks_like_identifier(summary: ColumnSummary) -> bool:
    if summary.kind != "category":
        return len(summary.consecutive or ()) >= IDENTIFIER_ROWS
    if summary.order or not is_identifier(len(summary.category_weights), summary.n_known):
        return False
    return is_identifier(sum(isinstance(value, str) for value in summary.category_weights), summary.n_known)


def _warn_of_identifier(title: str, kind: ColumnKind, is_left_out: bool = False) -> None:
    sign = "its text is nearly all different" if kind == "category" else "it counts the rows"
    advice = "A tree can use it to memorise rows, so drop it unless it has a meaning."
    warn(f"In X, {title} looks like an identifier: {sign}. {'It is left out.' if is_left_out else advice}")


def _consecutive_range(name: Name, values: np.ndarray) -> range | None:
    """Return the range of integers that a named column holds, if it holds each one once, in any order."""
    n_rows = len(values)
    if not isinstance(name, str) or not n_rows or not float(values[0]).is_integer():
        return None
    probe = values[:: max(n_rows // 1024, 1)]  # a few values rule out most columns
    if len(np.unique(probe)) < len(probe):
        return None
    lowest = float(values.min())
    if float(values.max()) - lowest != n_rows - 1:
        return None
    offsets = values.astype(np.float64) - lowest
    is_seen = np.zeros(n_rows, bool)
    is_seen[offsets.astype(np.intp)] = True
    if not is_seen.all() or (offsets != np.floor(offsets)).any():
        return None
    return range(int(lowest), int(lowest) + n_rows)


def _join_ranges(one: range | None, other: range | None) -> range | None:
    """Return the union of two ranges if one starts where the other stops."""
    if one is None or other is None or (one.stop != other.start and other.stop != one.start):
        return None
    return range(min(one.start, other.start), max(one.stop, other.stop))


# The `categorical_features` and `ordered_features` parameters.


def categorical_mask(categorical_features: Any, orders: Orders, table: Table) -> np.ndarray:
    """Return a mask of the columns that the parameters make categorical, whatever their type."""
    mask = np.zeros(table.n_columns, bool)
    if categorical_features is None or isinstance(categorical_features, str):
        mask[:] = categorical_features == "all"
    else:
        items = [item.item() if hasattr(item, "item") else item for item in categorical_features]
        if not items or not all(isinstance(item, bool) for item in items):
            mask[[position_of(item, table.names, "categorical_features") for item in items]] = True
        elif len(items) == len(mask):
            mask[:] = items
        else:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, but X has {len(mask)} columns. "
                "Give one boolean for each column."
            )
    mask[list(orders)] = True
    return mask


def find_orders(ordered_features: Any, table: Table) -> Orders:
    """Return the orders that `ordered_features` gives as a dict."""
    orders = {}
    for key, values in ordered_features.items() if isinstance(ordered_features, Mapping) else ():
        j = position_of(key, table.names, "ordered_features")
        title = column_title(table.names[j], j)
        orders[j] = [as_category(value, title) for value in values]
        if not _is_order(orders[j]):
            raise ValueError(
                f"In ordered_features, the order of {title} must hold from 1 to {MAX_CATEGORIES:,} "
                "categories, each once and none missing. List them from the lowest to the highest."
            )
    return orders


def order_from_dtype(ordered_features: Any, array: Any) -> list[Category] | None:
    """Return the order of an ordered categorical type, if the parameter asks for it and it can be used."""
    if not isinstance(ordered_features, str):
        return None
    if isinstance(array.dtype, pd.ArrowDtype) and getattr(array.dtype.pyarrow_dtype, "ordered", False):
        values = array.__arrow_array__().combine_chunks().dictionary.drop_null().to_pandas().tolist()
    else:
        values = array.categories.tolist() if getattr(array, "ordered", False) else []
    order = [as_category(value, "a column") for value in values]
    return order if _is_order(order) else None


def _is_order(order: list[Category]) -> bool:
    return 0 < len(set(order)) == len(order) <= MAX_CATEGORIES and all(value == value for value in order)

"""One schema and one set of classes for several processes, each of which reads only its own rows."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import inference
from jaxtree._data.column import Column
from jaxtree._data.names import Name, title_of
from jaxtree._data.orders import find_orders, ordered_column
from jaxtree._data.schema import Schema, map_columns
from jaxtree._data.table import Table, float_type, on_host, read_table, read_vector
from jaxtree._data.targets import MAX_CLASSES, check_length, learn_classes
from jaxtree._data.values import HOLDS, Labels, Numbers, read_values
from jaxtree._data.weights import check_total, read_weights
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.arrays import is_jax_array
from jaxtree._runtime.runtime import Runtime


class Report(NamedTuple):
    """What one process found in one column."""

    kind: Any
    is_blank: bool  # with no known value, its type says nothing
    is_float32: bool = False
    time_zone: str | None = None
    categories: Any = ()  # pairs of a value and its weight
    n_known: int = 0
    has_nanoseconds: bool = False

    @property
    def holds(self) -> str:
        return HOLDS[self.kind] + (" with a time zone" if self.time_zone is not None else "")


def read_own_rows(X: Any, y: Any, weights: Any, suffix: str = "") -> tuple[Table, np.ndarray | None]:
    """A process's table and weights. It may have no rows, or none of any weight."""
    label = f"X{suffix}"
    if is_jax_array(X) and not X.is_fully_addressable:
        raise ValueError(f"{label} is spread over several processes. Give each process its own rows.")
    table = read_table(X, label, may_be_empty=True).without_index()
    if table.n_rows:
        return table, read_weights(weights, table.n_rows, f"sample_weight{suffix}", label, may_be_zero=True)
    for name, values in (("y", y), ("sample_weight", weights)):
        if values is not None and np.ndim(values):
            check_length(read_vector(values), 0, name + suffix, label)
    return table, None


def agree_on_weights(
    weights: np.ndarray | None, n_rows: int, label: str, processes: Processes
) -> np.ndarray | None:
    """None in all processes, or in none."""
    if not processes.any(weights is not None):
        return None
    weights = np.ones(n_rows) if weights is None else weights
    with np.errstate(over="ignore"):
        check_total(processes.sum(weights.sum()), label)
    return weights


def agree_on_classes(
    y: Any, n_rows: int, weights: np.ndarray | None, processes: Processes
) -> tuple[np.ndarray, np.ndarray]:
    """As `learn_classes`."""
    with processes.failing_together():
        own, indices = learn_classes(y, n_rows, weights) if n_rows else (np.empty(0), np.empty(0, np.int8))
    gathered = processes.gather([own.tolist(), own.dtype.str])
    found = {rank: np.array(*labels) for rank, labels in enumerate(gathered) if labels[0]}
    by_type = {isinstance(labels[0], str): rank for rank, labels in found.items()}
    if len(by_type) > 1:
        raise ValueError(
            f"y holds text in {processes.name(by_type[True])}, but numbers in "
            f"{processes.name(by_type[False])}. Give it one type in every process."
        )
    classes = np.unique(np.concatenate(list(found.values())))
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"Over all processes y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use a regressor; else merge the rare classes."
        )
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    places = np.array([index_of[label] for label in own.tolist()] or [0], np.int16)
    return classes, places[indices]


def agree_on_schema(
    table: Table,
    weights: np.ndarray | None,
    categorical_features: Any,
    max_categories: int,
    runtime: Runtime,
    ordered_features: Any = None,
) -> tuple[Schema, np.ndarray]:
    """As `learn_schema`."""
    processes = Processes.of(runtime)
    _require_same_names(table, processes)
    names = table.names

    def read(j: int) -> tuple[Numbers | Labels, Report]:
        values = read_values(table.column(j), f"{title_of(names[j], j)} of X", bool(is_chosen[j]))
        return values, _report(values, weights)

    with processes.failing_together():
        is_chosen = inference.choose_categorical(categorical_features, table)
        orders = find_orders(ordered_features, table)
        is_chosen[list(orders)] = True
        values, own_reports = zip(*map_columns(read, table.n_rows, table.n_columns, runtime), strict=True)
    first, *others = processes.gather(sorted(orders.items()))
    if any(other != first for other in others):
        raise ValueError("The orders of categories differ between processes. Give ordered_features a dict.")
    columns = []
    for j, gathered in enumerate(zip(*processes.gather(own_reports), strict=True)):
        reports = [Report(*one) for one in gathered]
        if j in orders:
            seen = (value for report in reports for value, _ in report.categories)
            column, is_identifier = ordered_column(names[j], j, orders[j], seen), False
        else:
            column, is_identifier = _merge(names[j], j, reports, max_categories, processes)
        inference.warn_of_column(column, j, is_identifier, max_categories)
        columns.append(column)

    schema = Schema(tuple(columns))
    if table.block is not None and schema.all_numbers:
        matrix = on_host(table.matrix())
    else:
        blank = Numbers.blank(table.n_rows)
        known = [blank if report.is_blank else own for own, report in zip(values, own_reports, strict=True)]
        matrix = schema.assemble(known, table.n_rows, runtime)
    is_float32 = all(column.is_float32 or column.kind == "category" for column in columns)
    return schema, matrix.astype(np.float32 if is_float32 else np.float64, copy=False)


def _require_same_names(table: Table, processes: Processes) -> None:
    first, *others = processes.gather([name if isinstance(name, str) else None for name in table.names])
    for rank, names in enumerate(others, 1):
        if names == first:
            continue
        one, other = processes.name(0), processes.name(rank)
        if len(names) != len(first):
            difference = f"X has {len(first):,} columns in {one}, but {len(names):,} in {other}"
        else:
            j = next(j for j, name in enumerate(names) if name != first[j])
            own, theirs = ("unnamed" if name is None else repr(name) for name in (first[j], names[j]))
            difference = f"column {j} of X is {own} in {one}, but {theirs} in {other}"
        raise ValueError(
            f"The columns differ between processes: {difference}. Pass the same columns, in the same order."
        )


def _report(read: Numbers | Labels, weights: np.ndarray | None) -> Report:
    if isinstance(read, Labels):
        weight_of, n_known = inference.weigh_categories(read, weights)
        return Report("category", read.is_blank, False, None, list(weight_of.items()), n_known)
    is_float32 = bool(float_type(read.values.dtype) == np.float32)
    return Report(read.kind, read.is_blank, is_float32, read.time_zone, has_nanoseconds=read.has_nanoseconds)


def _merge(
    name: Name, index: int, reports: list[Report], max_categories: int, processes: Processes
) -> tuple[Column, bool]:
    """The column, and whether it looks like an identifier."""
    telling = {rank: report for rank, report in enumerate(reports) if not report.is_blank} or {0: reports[0]}
    (first_rank, first), *others = telling.items()
    for rank, other in others:
        if other.holds != first.holds:
            raise ValueError(
                f"The columns differ between processes: {title_of(name, index)} of X holds {first.holds} in "
                f"{processes.name(first_rank)}, but {other.holds} in {processes.name(rank)}. "
                "Give it one type in every process."
            )
    if first.kind != "category":
        is_float32 = all(report.is_float32 for report in telling.values())
        column = Column(
            name,
            first.kind,
            is_float32,
            first.time_zone,
            has_nanoseconds=any(report.has_nanoseconds for report in reports),
            is_blank=first.is_blank,
        )
        return column, False
    weight_of: Any = Counter()
    for report in reports:
        weight_of.update(dict(report.categories))
    return inference.category_column(
        name, weight_of, sum(report.n_known for report in reports), max_categories
    )

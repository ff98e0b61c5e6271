"""Learning a schema from the training table."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxtree._data.column import Column
from jaxtree._data.names import Name, position_of, title_of
from jaxtree._data.orders import find_orders, ordered_column
from jaxtree._data.schema import Schema, map_columns
from jaxtree._data.table import Table, float_type, on_host
from jaxtree._data.values import Category, Labels, Numbers, read_values
from jaxtree._runtime.arrays import is_jax_array
from jaxtree._runtime.runtime import Runtime

IDENTIFIER_ROWS = 15  # in a shorter table, values that all differ are no sign of anything
IDENTIFIER_SHARE = 0.95  # of a text column's values, how many must differ


def learn_schema(
    table: Table,
    weights: np.ndarray | None,
    categorical_features: Any,
    max_categories: int,
    runtime: Runtime | None = None,
    ordered_features: Any = None,
) -> tuple[Schema, Any]:
    """The schema, and the table encoded by it. Rows of weight 0 add no categories."""
    is_chosen, orders = choose_categorical(categorical_features, table), find_orders(ordered_features, table)
    is_chosen[list(orders)] = True
    if table.block is not None and not is_chosen.any():
        return _learn_block(table)
    if table.is_sparse:
        raise ValueError(
            f"{'ordered' if orders else 'categorical'}_features cannot be used with sparse X, whose columns "
            "are all numeric. Leave it out, or pass a dense table."
        )
    names = table.names

    def learn(j: int) -> tuple[Numbers | Labels, Column, bool]:
        read = read_values(table.column(j), f"{title_of(names[j], j)} of X", bool(is_chosen[j]))
        return read, *learn_column(names[j], j, read, weights, max_categories, orders.get(j))

    learned = map_columns(learn, table.n_rows, table.n_columns, runtime)
    for j, (_, column, is_identifier) in enumerate(learned):
        warn_of_column(column, j, is_identifier, max_categories)
    schema = Schema(tuple(column for _, column, _ in learned))
    return schema, schema.assemble([read for read, _, _ in learned], table.n_rows, runtime)


def learn_column(
    name: Name,
    index: int,
    read: Numbers | Labels,
    weights: np.ndarray | None,
    max_categories: int,
    order: list[Category] | None = None,
) -> tuple[Column, bool]:
    """The column, and whether it looks like an identifier."""
    if isinstance(read, Labels):
        weight_of, n_known = weigh_categories(read, weights)
        if order is not None:
            return ordered_column(name, index, order, weight_of), False
        return category_column(name, weight_of, n_known, max_categories)
    column = Column(
        name,
        read.kind,
        float_type(read.values.dtype) == np.float32,
        read.time_zone,
        has_nanoseconds=read.has_nanoseconds,
        is_blank=read.is_blank,
    )
    return column, isinstance(name, str) and read.kind == "number" and _is_consecutive(read.values)


def warn_of_column(column: Column, j: int, is_identifier: bool, max_categories: int) -> None:
    if is_identifier:
        _warn_of_identifier(column, j)
    if column.is_rare is not None:
        warnings.warn(
            f"In X, {title_of(column.name, j)} has {len(column.is_rare):,} categories, more than "
            f"max_categories={max_categories}, so its {column.is_rare.sum():,} rarest share one. "
            "Raise max_categories to keep them apart.",
            stacklevel=2,
        )


def _learn_block(table: Table) -> tuple[Schema, Any]:
    matrix = table.matrix()
    if is_jax_array(matrix) and hasattr(matrix.sharding, "mesh"):  # the kernels know nothing of a user's mesh
        matrix = on_host(matrix)
    is_float32 = bool(matrix.dtype == np.float32)
    alike = {name: Column(name, "number", is_float32) for name in set(table.names)}
    columns = [alike[name] for name in table.names]
    if isinstance(matrix, np.ndarray):
        for j in np.flatnonzero(np.isnan(matrix[0])).tolist():
            columns[j] = replace(columns[j], is_blank=Numbers("number", matrix[:, j]).is_blank)
    if isinstance(table.names[0], str):
        for j, column in enumerate(columns):
            if _is_consecutive(table.column(j)):
                _warn_of_identifier(column, j)
    return Schema(tuple(columns)), matrix


def weigh_categories(read: Labels, weights: np.ndarray | None) -> tuple[dict[Category, float], int]:
    """The weight of each category that has any, and how many rows of positive weight have one."""
    slots = read.codes.astype(np.intp, copy=False) + 1
    totals = np.bincount(slots, weights, len(read.distinct) + 1)[1:]
    weight_of: dict[Category, float] = {}
    for value, total in zip(read.distinct, totals.tolist(), strict=True):
        if total > 0 and value == value:
            weight_of[value] = weight_of.get(value, 0) + total
    return weight_of, int(np.count_nonzero(slots if weights is None else slots[weights > 0]))


def category_column(
    name: Name, weight_of: dict[Category, float], n_known: int, max_categories: int
) -> tuple[Column, bool]:
    """The column, and whether it looks like an identifier."""
    text = sorted(value for value in weight_of if isinstance(value, str))
    categories = [*sorted(value for value in weight_of if not isinstance(value, str)), *text]

    is_rare = None
    if len(categories) > max_categories:
        commonest_first = np.argsort([-weight_of[value] for value in categories], kind="stable")
        is_rare = np.ones(len(categories), bool)
        is_rare[commonest_first[: max_categories - 1]] = False
    is_identifier = len(text) >= max(IDENTIFIER_ROWS, IDENTIFIER_SHARE * n_known)
    return Column(name, "category", categories=np.array(categories, object), is_rare=is_rare), is_identifier


def _is_consecutive(values: np.ndarray) -> bool:
    """Whether these are n whole numbers in a row, in any order. A few of them clear most columns."""
    n_rows = len(values)
    probe = values[:: max(n_rows // 1024, 1)].astype(np.float64)
    if n_rows < IDENTIFIER_ROWS or not np.isfinite(probe).all() or (probe != np.floor(probe)).any():
        return False
    if len(np.unique(probe)) < len(probe) or float(values.max()) - float(values.min()) != n_rows - 1:
        return False
    offsets = values.astype(np.float64) - float(values.min())
    seen = np.zeros(n_rows, bool)
    seen[offsets.astype(np.intp)] = True
    return bool(seen.all() and (offsets == np.floor(offsets)).all())


def _warn_of_identifier(column: Column, index: int) -> None:
    sign = "its text is nearly all different" if column.kind == "category" else "it counts the rows"
    warnings.warn(
        f"In X, {title_of(column.name, index)} looks like an identifier: {sign}. "
        "A tree can use it to memorise rows, so drop it unless it has a meaning.",
        stacklevel=2,
    )


def choose_categorical(chosen: Any, table: Table) -> np.ndarray:
    """The columns that `categorical_features` names, as a mask."""
    n_columns = table.n_columns
    if chosen is None or isinstance(chosen, str):
        return np.full(n_columns, chosen == "all")
    items = [item.item() if hasattr(item, "item") else item for item in chosen]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, but X has {n_columns} columns. "
                "Give one boolean for each column."
            )
        return np.array(items)
    mask = np.zeros(n_columns, bool)
    mask[[position_of(item, table.names, "categorical_features") for item in items]] = True
    return mask

"""Learning a schema from the training table."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxtree._columns.column import Column
from jaxtree._columns.names import Name, as_name, nearest_hint, title_of
from jaxtree._columns.schema import Schema, map_columns
from jaxtree._columns.table import Table, float_type, on_host
from jaxtree._columns.values import Category, Labels, Numbers, read_values
from jaxtree._runtime import Runtime, is_jax_array

IDENTIFIER_ROWS = 15  # in a shorter table, values that all differ are no sign of anything
IDENTIFIER_SHARE = 0.95  # of a text column's values, how many must differ


def learn_schema(
    table: Table,
    weights: np.ndarray | None,
    categorical_features: Any,
    max_categories: int,
    runtime: Runtime | None = None,
) -> tuple[Schema, Any]:
    """The schema, and the table encoded by it. Rows of weight 0 add no categories."""
    is_chosen = choose_categorical(categorical_features, table)
    if table.block is not None and not is_chosen.any():
        return _learn_block(table)
    if table.is_sparse:
        raise ValueError(
            "categorical_features cannot be used with sparse X, whose columns are all numeric. "
            "Leave it out, or pass a dense table."
        )
    names = table.names

    def learn(j: int) -> tuple[Column, Numbers | Labels, bool]:
        read = read_values(table.column(j), f"{title_of(names[j], j)} of X", bool(is_chosen[j]))
        if isinstance(read, Labels):
            column, is_identifier = category_column(
                names[j], *weigh_categories(read, weights), max_categories
            )
            return column, read, is_identifier
        column = Column(
            names[j],
            read.kind,
            float_type(read.values.dtype) == np.float32,
            read.time_zone,
            has_nanoseconds=read.has_nanoseconds,
            is_blank=read.is_blank,
        )
        return (
            column,
            read,
            isinstance(names[j], str) and read.kind == "number" and _is_consecutive(read.values),
        )

    learned = map_columns(learn, table.n_rows, table.n_columns, runtime)
    for j, (column, _, is_identifier) in enumerate(learned):
        warn_of_column(column, j, is_identifier, max_categories)
    schema = Schema(tuple(column for column, _, _ in learned))
    return schema, schema.assemble([read for _, read, _ in learned], table.n_rows, runtime)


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
    position = {name: j for j, name in enumerate(table.names) if isinstance(name, str)}
    for item in items:
        if type(item) is int and 0 <= item < n_columns:
            mask[item] = True
        elif as_name(item) in position:
            mask[position[as_name(item)]] = True
        elif isinstance(item, str) and not position:
            raise ValueError(
                f"categorical_features names {item!r}, but X has no column names. "
                "Pass a DataFrame, or give indices."
            )
        elif isinstance(item, str):
            raise ValueError(
                f"categorical_features names {item!r}, which is not a column of X."
                f"{nearest_hint(item, list(position))} Correct or remove it."
            )
        else:
            raise ValueError(
                f"categorical_features holds {item!r}, which is not a column of X. "
                f"Give names, indices from 0 to {n_columns - 1}, or one boolean for each column."
            )
    return mask

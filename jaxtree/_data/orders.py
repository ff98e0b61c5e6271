"""Ordered categories: the `ordered_features` parameter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data.column import MAX_CATEGORIES, Column
from jaxtree._data.names import Name, position_of, title_of
from jaxtree._data.table import Table
from jaxtree._data.values import Category, as_category

Orders = Mapping[int, list[Category]]  # by the column's index, each from its lowest category


def find_orders(ordered_features: Any, table: Table) -> Orders:
    if ordered_features is None:
        return {}
    if isinstance(ordered_features, Mapping):
        given = {
            position_of(key, table.names, "ordered_features"): own for key, own in ordered_features.items()
        }
    else:
        given = {j: _order_of(table.column(j)) for j in range(table.n_columns if table.block is None else 0)}
    return {j: _checked(own, title_of(table.names[j], j)) for j, own in given.items() if own is not None}


def _order_of(array: Any) -> list[Any] | None:
    if isinstance(array.dtype, pd.ArrowDtype) and getattr(array.dtype.pyarrow_dtype, "ordered", False):
        return array.__arrow_array__().combine_chunks().dictionary.to_pandas().tolist() or None
    return array.categories.tolist() or None if getattr(array, "ordered", False) else None


def _checked(values: Iterable[Any], title: str) -> list[Category]:
    order = [as_category(value, title) for value in values]
    if not 0 < len(set(order)) == len(order) <= MAX_CATEGORIES or any(value != value for value in order):
        raise ValueError(
            f"In ordered_features, the order of {title} must hold from 1 to {MAX_CATEGORIES:,} categories, "
            "each once and none missing. List them from the lowest to the highest."
        )
    return order


def ordered_column(name: Name, index: int, order: list[Category], seen: Iterable[Category]) -> Column:
    """`seen` are the values in training."""
    column = Column(name, "category", categories=np.array(order, object), is_ordered=True)
    for value in seen:
        if np.isnan(column.codes_of([value])[0]):
            raise ValueError(
                f"In X, {title_of(name, index)} holds {value!r:.40}, which its order in ordered_features "
                "lacks. Add it to the order, or make those values missing."
            )
    return column

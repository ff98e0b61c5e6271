"""When a column calls for `correct_for_chance`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jaxtree._data import Dataset, column_title
from jaxtree._runtime.messages import warn
from jaxtree._tree import Tree

_MANY_CATEGORIES, _FEW_ROWS_EACH = 20, 50


def has_few_rows_each(n_categories: int, n_rows: int) -> bool:
    """Whether a column without order is likely to win splits by luck."""
    return n_categories >= _MANY_CATEGORIES and n_rows <= _FEW_ROWS_EACH * n_categories


def can_be_corrected(settings: Mapping[str, Any]) -> bool:
    """Whether the correction is off, could be on, and has splits to correct that divide categories freely."""
    return (
        not settings.get("correct_for_chance", True)
        and isinstance(settings["criterion"], str)
        and settings.get("splitter", "best") == "best"
        and settings["categorical_split"] != "one_vs_rest"
    )


def warn_of_luck(trees: Sequence[Tree], settings: Mapping[str, Any], training: Dataset) -> None:
    if not can_be_corrected(settings) or training.targets.ndim > 1:
        return
    columns, counts, n_rows = training.schema.columns, training.schema.n_unordered, training.n_present
    lucky = [
        f"{column_title(columns[j].name, j)} ({counts[j]:,} categories)"
        for j in counts.nonzero()[0].tolist()
        if has_few_rows_each(counts[j], n_rows) and any(j in tree.feature for tree in trees)
    ]
    if lucky:
        warn(
            f"The model splits on {', '.join(lucky)}. With only {n_rows:,} rows, the best of so many splits "
            "can look good by luck, and then predicts badly. Set correct_for_chance=True.",
        )

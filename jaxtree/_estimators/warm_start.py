"""warm_start: which of a forest's trees a new fit keeps."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from jaxtree._data import Column, Outputs, Schema, title_of
from jaxtree._tree import FittedTree


def check_count(n_fitted: int, n_estimators: int) -> None:
    if n_estimators < n_fitted:
        raise ValueError(
            f"n_estimators={n_estimators} must be larger or equal to len(estimators_)={n_fitted} when "
            "warm_start==True. Raise it, or turn warm_start off to begin anew."
        )
    if n_estimators == n_fitted:
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4
        )


def shared_schema(kept: FittedTree, schema: Schema, outputs: Outputs) -> Schema:
    """One for the trees that are kept and the new ones, which must number categories and classes alike."""
    if len(kept.schema.columns) != len(schema.columns):
        raise _differs("the number of columns")
    pairs = list(zip(kept.schema.columns, schema.columns, strict=True))
    for j, (old, new) in enumerate(pairs):
        if _meaning(old) != _meaning(new):
            raise _differs(f"the name, type or categories of {title_of(old.name, j)}")
    if [own.tolist() for own in kept.outputs.each_classes] != [own.tolist() for own in outputs.each_classes]:
        raise _differs("the classes")
    if not np.array_equal(np.array(kept.costs), np.array(outputs.costs)):
        raise _differs("cost_matrix")
    return Schema(
        tuple(
            replace(
                old,
                is_float32=old.is_float32 and new.is_float32,
                is_blank=old.is_blank and new.is_blank,
                has_nanoseconds=old.has_nanoseconds or new.has_nanoseconds,
            )
            for old, new in pairs
        )
    )


def check_width(trees: list[FittedTree]) -> None:
    if len({tree.value.shape[1] for tree in trees}) > 1:
        raise _differs("the number of outputs")


def _meaning(column: Column) -> tuple[object, ...]:
    categories = None if column.categories is None else column.categories.tolist()
    return (
        column.name,
        column.kind,
        column.time_zone is None,
        categories,
        column.codes.tolist(),
        column.is_ordered,
    )


def _differs(what: str) -> ValueError:
    return ValueError(
        f"warm_start=True adds trees to those of the last fit, but this fit differs from it in {what}. "
        "Pass data of the same kind, or turn warm_start off to begin anew."
    )

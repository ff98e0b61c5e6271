"""Steering a tree: `forced_splits` and `split_points` read against the data, and the nodes that they fix."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data import MAX_BINS, Schema, column_title, position_of
from jaxtree._grow import ForcedSplit
from jaxtree._tree import FittedTree, SplitKind, Tree

# A feature; or a feature with a threshold, or with the categories of its first branch.
SplitSpec = Hashable | tuple[Hashable, Any]


def resolve_split_points(
    split_points: Mapping[Hashable, Sequence[Any]] | None, schema: Schema
) -> dict[int, np.ndarray]:
    """Return the allowed thresholds of each column that has some, sorted and as the matrix holds values."""
    resolved = {}
    for key, points in (split_points or {}).items():
        column = _find_column(key, schema, "split_points")
        if not 0 < len(points) < MAX_BINS:
            raise ValueError(
                f"split_points gives {len(points):,} thresholds for {_title(column, schema)}. Give from 1 to "
                f"{MAX_BINS - 1:,}, or drop the column from X."
            )
        resolved[column] = np.unique(_encode_thresholds(list(points), column, schema, "split_points"))
    return resolved


def resolve_forced_splits(
    specs: Sequence[SplitSpec] | None,
    schema: Schema,
    split_points: Mapping[int, np.ndarray],
    categorical_split: str,
    parameter: str = "forced_splits",
) -> tuple[ForcedSplit, ...]:
    """Return the forced splits by column position, with encoded thresholds and categories."""
    resolved = []
    for key, value in map(_as_pair, specs or ()):
        column = _find_column(key, schema, parameter)
        if value is None:
            resolved.append(ForcedSplit(column))
        elif pd.api.types.is_list_like(value) or schema.n_unordered[column]:
            values = list(value) if pd.api.types.is_list_like(value) else [value]
            resolved.append(_split_by_categories(values, column, schema, categorical_split, parameter))
        else:
            threshold = float(_encode_thresholds([value], column, schema, parameter)[0])
            if column in split_points and threshold not in split_points[column]:
                raise ValueError(
                    f"{parameter} splits {_title(column, schema)} at {value!r}, which split_points does not "
                    "allow. Add it there, or take one of those."
                )
            resolved.append(ForcedSplit(column, threshold))
    return tuple(resolved)


def forced_thresholds(forced: Sequence[ForcedSplit]) -> dict[int, list[float]]:
    """Return each column's forced thresholds, which must be among its bin edges."""
    thresholds: dict[int, list[float]] = {}
    for split in forced:
        if split.threshold is not None:
            thresholds.setdefault(split.column, []).append(split.threshold)
    return thresholds


def splits_to_keep(specs: Sequence[SplitSpec] | None, tree: FittedTree) -> tuple[ForcedSplit, ...]:
    """Return the forced splits as far as `is_forced` reads them. The tree may have forgotten categories."""
    names, resolved = [column.name for column in tree.schema.columns], []
    for key, value in map(_as_pair, specs or ()):
        column = position_of(key, names, "forced_splits")
        if value is None or tree.schema.n_categories[column] or column not in tree.feature:
            resolved.append(ForcedSplit(column))
        else:
            resolved.extend(resolve_forced_splits([(key, value)], tree.schema, {}, "subset"))
    return tuple(resolved)


def _as_pair(spec: SplitSpec) -> tuple[Any, Any]:
    return (spec[0], spec[1]) if isinstance(spec, tuple | list) else (spec, None)


def forced_nodes(tree: Tree, forced: Sequence[ForcedSplit]) -> np.ndarray | None:
    """Return a mask of the nodes that pruning must keep: the forced splits, and their ancestors."""
    if not forced:
        return None
    is_kept = np.zeros(tree.n_nodes, bool)
    for level, split in reversed(list(zip(tree.levels, forced, strict=False))):
        is_kept[level] |= is_forced(tree, split)[level]
        if level.start:
            is_kept[tree.parent[level][is_kept[level]]] = True
    return is_kept


def is_forced(tree: Tree, split: ForcedSplit) -> np.ndarray:
    """Return a mask of the nodes, at any depth, that have this split."""
    matches = tree.feature == split.column
    if split.threshold is None:
        return matches
    return matches & ((tree.threshold == split.threshold) | (tree.kind != SplitKind.NUMERIC))


def _split_by_categories(
    values: list[Any], column: int, schema: Schema, categorical_split: str, parameter: str
) -> ForcedSplit:
    title, n_categories = _title(column, schema), schema.n_categories[column]
    if not n_categories:
        raise ValueError(f"{parameter} lists categories of {title}, which is numeric. Give one threshold.")
    codes = np.unique(_encode_categories(values, column, schema, parameter))
    if not 0 < len(codes) < n_categories:
        raise ValueError(
            f"{parameter} sends {'all' if len(codes) else 'none'} of the categories of {title} down the "
            "first branch. List some, and leave the others for the second."
        )
    if schema.is_ordered[column]:
        if codes[-1] != len(codes) - 1 and codes[0] != n_categories - len(codes):
            raise ValueError(
                f"{parameter} lists categories of {title} that are not its lowest or its highest, and it is "
                "ordered. Give the last category of the first branch, or set ordered_features=None."
            )
        return ForcedSplit(column, float(codes[-1] if codes[0] == 0 else codes[0] - 1))
    if categorical_split != "subset":
        raise ValueError(
            f"{parameter} lists categories of {title}, which needs categorical_split='subset'. Give the "
            "feature's name alone."
        )
    return ForcedSplit(column, categories=tuple(map(int, codes)))


def _encode_categories(values: list[Any], column: int, schema: Schema, parameter: str) -> np.ndarray:
    """Return the categories' codes. Each must be a category of its own in the training data."""
    known = schema.columns[column]
    codes = known.codes_of([value.item() if isinstance(value, np.generic) else value for value in values])
    for value, code in zip(values, codes, strict=True):
        if not code >= 0:
            raise ValueError(
                f"{parameter} names {value!r}, which is not a category of {_title(column, schema)} in X. "
                "Correct or remove it."
            )
        if len(known.values_of(int(code))) > 1:
            raise ValueError(
                f"{parameter} names {value!r}, a category of {_title(column, schema)} that is pooled with "
                "other rare ones. Raise max_categories to keep it apart."
            )
    return np.array(codes, float)


def _encode_thresholds(values: list[Any], column: int, schema: Schema, parameter: str) -> np.ndarray:
    """Return thresholds as the matrix holds the column: numbers, microseconds or ranks."""
    known, title = schema.columns[column], _title(column, schema)
    if known.is_ordered:
        return _encode_categories(values, column, schema, parameter)
    if known.kind == "category":
        raise ValueError(
            f"{parameter} gives thresholds for {title}, whose categories have no order. Give them one in "
            "ordered_features."
        )
    try:
        if known.kind == "number":
            encoded = np.array(values, float)
        elif known.kind == "duration":
            encoded = np.array([pd.Timedelta(value) / pd.Timedelta(1, "us") for value in _as_times(values)])
        else:
            encoded = np.array(
                [_microseconds(pd.Timestamp(one), known.time_zone) for one in _as_times(values)]
            )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{parameter} gives {values!r:.60} for {title}, and its thresholds must be of its own kind, "
            f"{known.kind}. {error}"
        ) from error
    if encoded.ndim != 1 or not np.isfinite(encoded).all():
        raise ValueError(f"{parameter} gives {values!r:.60} for {title}. Give finite thresholds.")
    return encoded


def _as_times(values: list[Any]) -> list[Any]:
    if any(map(pd.api.types.is_number, values)):  # pandas would take 2024 as nanoseconds
        raise TypeError("A number has no unit.")
    return values


def _microseconds(moment: pd.Timestamp, time_zone: str | None) -> float:
    """Return the time since 1970. A time without a zone is in the column's."""
    if moment.tz is None:
        moment = moment.tz_localize(time_zone or "UTC")
    elif time_zone is None:
        raise ValueError("The column has no time zone.")
    return (moment - pd.Timestamp("1970", tz="UTC")) / pd.Timedelta(1, "us")


def _find_column(key: Hashable, schema: Schema, parameter: str) -> int:
    column = position_of(key, [column.name for column in schema.columns], parameter)
    if schema.columns[column].is_ignored:
        raise ValueError(
            f"{parameter} names {_title(column, schema)}, which no split can use: it has no values, or is an "
            "identifier. Remove it."
        )
    return column


def _title(column: int, schema: Schema) -> str:
    return column_title(schema.columns[column].name, column)

"""The parameters that can only be checked against the data: costs, monotonic constraints and criteria."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._data import Dataset, each_output, position_of, title_of


def costs_of(cost_matrix: Any, training: Dataset) -> tuple[tuple[float, ...], ...] | None:
    """[true class][predicted class], in the order of the classes."""
    if cost_matrix is None:
        return None
    if isinstance(training.classes, list):
        raise ValueError("cost_matrix is for one output, and y has several. Fit a model for each.")
    labels = training.classes.tolist()
    if isinstance(cost_matrix, pd.DataFrame):
        rows, columns = (
            _places(labels, axis, name)
            for axis, name in zip(cost_matrix.axes, ("row", "column"), strict=True)
        )
        cost_matrix = cost_matrix.iloc[rows, columns]
    costs = np.asarray(cost_matrix, np.float64)
    if costs.shape != (len(labels), len(labels)):
        raise ValueError(
            f"cost_matrix has the shape {costs.shape}, but y has {len(labels)} classes. Give a row and a "
            "column for each, in sorted order; or a DataFrame labelled by class, which may have more."
        )
    if len(wrong := np.flatnonzero(costs.diagonal())):
        raise ValueError(
            f"cost_matrix charges for rightly predicting the class {labels[wrong[0]]!r}. Make its diagonal "
            "0: taking a number off a whole row changes no decision."
        )
    if len(labels) > 1 and len(free := np.flatnonzero(~costs.any(axis=1))):
        raise ValueError(
            f"cost_matrix charges nothing for any error on the class {labels[free[0]]!r}. Give its row a "
            "positive cost, or leave the rows of that class out."
        )
    return tuple(map(tuple, costs.tolist()))


def _places(labels: list[Any], axis: pd.Index, name: str) -> list[int]:
    given = axis.tolist()
    for label in labels:
        if (count := given.count(label)) != 1:
            raise ValueError(
                f"cost_matrix has {count or 'no'} {name}s labelled {label!r}, which is a class of y. Label "
                "its rows (true) and its columns (predicted) with the classes, or pass an array."
            )
    return [given.index(label) for label in labels]


def directions_of(monotonic_cst: Any, criterion: object, training: Dataset) -> tuple[int, ...] | None:
    """For each column. None if none is constrained."""
    if monotonic_cst is None:
        return None
    has_several = training.targets.ndim > 1 and isinstance(criterion, str)  # a user's may make one of them
    if has_several or training.n_classes not in (0, 1, 2):
        what = "multiple outputs" if has_several else "multiclass classification"
        raise ValueError(
            f"Monotonicity constraints are not supported with {what}: monotonic_cst needs one number to "
            "keep in order. Leave it out, or predict one value or two classes."
        )
    columns = training.schema.columns
    if isinstance(monotonic_cst, Mapping | pd.Series):
        names, directions = [column.name for column in columns], [0] * len(columns)
        for key, direction in monotonic_cst.items():
            directions[position_of(key, names, "monotonic_cst")] = direction
    elif len(directions := list(monotonic_cst)) != len(columns):
        raise ValueError(
            f"monotonic_cst has shape {len(directions)} but the input data X has {len(columns)} features. "
            "Give a number for each column, or a dict by name."
        )
    for j in np.flatnonzero(training.schema.n_unordered * np.array(directions)).tolist():
        raise ValueError(
            f"monotonic_cst constrains {title_of(columns[j].name, j)}, whose categories have no order. "
            "Give them one in ordered_features, such as [False, True], or set its constraint to 0."
        )
    return tuple(map(int, directions)) if any(directions) else None


def check_counts(training: Dataset) -> None:
    """What criterion="poisson" asks of y."""
    present, processes = slice(None) if training.weights is None else training.weights > 0, training.processes
    for targets in each_output(training.targets[present]):
        if processes.any((targets < 0).any()):
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression. "
                "Use criterion='squared_error'."
            )
        if not processes.any(targets.any()):
            raise ValueError(
                "Sum of y is not positive which is necessary for Poisson regression. "
                "Check y, or use criterion='squared_error'."
            )


def check_own_criterion(cost_matrix: Any, training: Dataset) -> None:
    if cost_matrix is not None:
        raise ValueError(
            "cost_matrix cannot steer a criterion of your own. Weigh the classes in its impurity, or use "
            "criterion='gini'."
        )
    if isinstance(training.classes, list):
        raise ValueError(
            "With a criterion of your own, a classifier takes one output. Use a regressor, whose criterion "
            "is given all the columns of y."
        )

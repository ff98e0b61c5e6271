"""Sample weights and class weights."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtree._columns.table import read_vector
from jaxtree._columns.targets import check_length, read_floats


def read_weights(
    given: Any, n_rows: int, label: str = "sample_weight", table: str = "X", may_be_zero: bool = False
) -> np.ndarray | None:
    """float64 [row], which may be the user's own array. None when every row weighs 1."""
    if given is None:
        return None
    array = np.full(n_rows, given) if isinstance(given, numbers.Real) else read_vector(given)
    if array.ndim != 1:
        raise ValueError(f"{label} must be 1D, but its shape is {array.shape}. Give one weight for each row.")
    check_length(array, n_rows, label, table)
    weights = read_floats(array, label, "Convert it.")
    low, high = weights.min(), weights.max()
    if np.isnan(low):
        row = np.isnan(weights).argmax()
        raise ValueError(f"{label} contains NaN, first at row {row}. Give such rows 0 to leave them out.")
    if low < 0:
        raise ValueError(
            f"Negative values in data passed to {label}, first at row {(weights < 0).argmax()}. "
            "Weights must be 0 or more; 0 leaves a row out."
        )
    if high > 0 or not may_be_zero:
        check_total(weights, label)
    return None if low == high == 1 else weights


def weigh_classes(
    class_weight: Any, classes: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Each class's weight by the `class_weight` parameter."""
    if class_weight is None:
        return None
    if not isinstance(class_weight, Mapping):  # balanced: each class that has rows gets the same total
        totals = np.bincount(targets, weights, len(classes)).astype(np.float64)
        each = totals.sum() / np.count_nonzero(totals)
        return np.divide(each, totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    known = set(labels)
    unknown = [key for key in class_weight if key not in known]
    # A fold can lack a class that has a weight. But beside a class that has none, it is a misspelling.
    if unknown and (unweighted := [label for label in labels if label not in class_weight]):
        raise ValueError(
            f"class_weight names {unknown[0]!r}, which is not a class of y, and leaves out the class "
            f"{unweighted[0]!r}. Use the labels of y as its keys."
        )
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def weigh_rows(
    weights: np.ndarray | None, class_weights: np.ndarray | None, targets: np.ndarray
) -> np.ndarray | None:
    """Sample weight × class weight. A class that training never saw (-1) weighs 1."""
    if class_weights is None:
        return weights
    total = np.append(class_weights, 1.0)[targets]
    if weights is not None:
        with np.errstate(over="ignore"):
            total *= weights
    check_total(total, "class_weight × sample_weight")
    return total


def check_total(weights: np.ndarray, label: str) -> None:
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise ValueError(
            f"{label} is zero for every row, which leaves no data. Give some row a positive weight."
        )
    if not np.isfinite(total):
        raise ValueError(f"{label} contains infinity, or its sum is too large for float64. Scale it down.")

"""Sample weights and class weights."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data.outputs import (
    class_weight_of_each,
    each_output,
)
from jaxtree._data.table import read_vector
from jaxtree._data.targets import check_length, read_floats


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
    class_weight: Any,
    classes: np.ndarray | list[np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray | None,
    add_up: Callable[[np.ndarray], np.ndarray] = lambda totals: totals,
) -> np.ndarray | None:
    """By the `class_weight` parameter: [class], or [output, class]. `add_up` adds other processes' totals."""
    if class_weight is None:
        return None
    each = classes if isinstance(classes, list) else [classes]
    found = np.ones((len(each), max(map(len, each))))
    given = class_weight_of_each(class_weight, len(each))
    for row, own, labels, indices in zip(found, given, each, each_output(targets), strict=True):
        totals = add_up(np.bincount(indices, weights, len(labels)).astype(np.float64))
        row[: len(labels)] = _weigh_one_output(own, labels, totals)
    return found if isinstance(classes, list) else found[0]


def _weigh_one_output(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    if not isinstance(class_weight, Mapping):  # balanced: each class that has rows gets the same total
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
    if class_weights is None:
        return weights
    check_total(total := times_class_weights(weights, class_weights, targets), "class_weight × sample_weight")
    return total


@np.errstate(over="ignore")
def times_class_weights(
    weights: np.ndarray | None, class_weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Those of all the outputs. A class that training never saw (-1) weighs 1."""
    total = np.ones(len(targets)) if weights is None else weights.copy()
    for own, indices in zip(np.atleast_2d(class_weights), each_output(targets), strict=True):
        total *= np.append(own, 1.0)[indices]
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


class Rows(NamedTuple):
    """An encoded table with its targets and weights."""

    matrix: Any
    targets: np.ndarray  # float64, or class indices, where -1 is a class that training never saw
    weights: np.ndarray | None

    @property
    def total_weight(self) -> float:
        return len(self.targets) if self.weights is None else float(self.weights.sum())

    def counted(self, counts: np.ndarray) -> Rows:
        """The same table with each row counted so many times."""
        return self._replace(weights=counts * (1.0 if self.weights is None else self.weights))

"""Read sample weights, and multiply them by class weights."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtree._data.table import read_vector
from jaxtree._data.targets import check_length, each_output, read_floats
from jaxtree._distributed.processes import SINGLE_PROCESS, Processes


def read_weights(
    given: Any,
    n_rows: int,
    label: str = "sample_weight",
    table: str = "X",
    processes: Processes = SINGLE_PROCESS,
) -> np.ndarray | None:
    """Return sample weights as float64 [row], or None if every row of every process weighs 1.

    The result may be the user's array, so it must not be changed.
    """
    with processes.failing_together():
        weights = None if given is None else _read_local_weights(given, n_rows, label, table)
    if not processes.any(weights is not None):
        return None
    return _check_total(np.ones(n_rows) if weights is None else weights, label, processes)


def apply_class_weight(
    class_weight: Any, classes: Any, targets: np.ndarray, weights: np.ndarray | None, processes: Processes
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the class weights, as [class] or [output, class], and the sample weights multiplied by them."""
    if class_weight is None:
        return None, weights
    is_multi_output = isinstance(classes, list)
    classes_per_output = classes if is_multi_output else [classes]
    class_weights = np.ones((len(classes_per_output), max(map(len, classes_per_output))))
    for output, given in enumerate(_for_each_output(class_weight, len(classes_per_output))):
        labels, indices = classes_per_output[output], each_output(targets)[output]
        totals = processes.sum(np.bincount(indices, weights, len(labels)).astype(np.float64))
        class_weights[output, : len(labels)] = _weigh_classes(given, labels, totals)
    weights = weigh_rows(weights, class_weights, targets, processes)
    return class_weights if is_multi_output else class_weights[0], weights


def weigh_rows(
    weights: np.ndarray | None,
    class_weights: np.ndarray | None,
    targets: np.ndarray,
    processes: Processes = SINGLE_PROCESS,
) -> np.ndarray | None:
    """Multiply sample weights by each output's class weights. A class unseen in training (-1) weighs 1."""
    if class_weights is None:
        return weights
    product = np.ones(len(targets)) if weights is None else weights.copy()
    with np.errstate(over="ignore"):
        for of_class, indices in zip(np.atleast_2d(class_weights), each_output(targets), strict=True):
            product *= np.append(of_class, 1.0)[indices]
    return _check_total(product, "class_weight × sample_weight", processes)


def _read_local_weights(given: Any, n_rows: int, label: str, table: str) -> np.ndarray | None:
    """Return one process's weights, or None if they are all 1. They may all be 0."""
    array = np.full(n_rows, given) if isinstance(given, numbers.Real) else read_vector(given)
    if array.ndim != 1:
        raise ValueError(f"{label} must be 1D, but its shape is {array.shape}. Give one weight for each row.")
    check_length(array, n_rows, label, table)
    if not n_rows:
        return None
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
    return None if low == high == 1 else weights


def _check_total(weights: np.ndarray, label: str, processes: Processes) -> np.ndarray:
    """Return the weights, if their sum over all the processes is positive and finite."""
    with np.errstate(over="ignore"):
        total = processes.sum(weights.sum())
    if total == 0:
        raise ValueError(
            f"{label} is zero for every row, which leaves no data. Give some row a positive weight."
        )
    if not np.isfinite(total):
        raise ValueError(f"{label} contains infinity, or its sum is too large for float64. Scale it down.")
    return weights


def _for_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    """Return the `class_weight` parameter as a list with an item for each output."""
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    each = [class_weight] if isinstance(class_weight, Mapping) else list(class_weight)
    if len(each) != n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs: y has "
            f"{n_outputs}, and class_weight {len(each)}. Give a list with a dict for each output."
        )
    return each


def _weigh_classes(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return one output's class weights, from a dict or, for "balanced", from the classes' total weights."""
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

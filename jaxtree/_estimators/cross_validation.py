"""Validation splits and folds. Each side is the whole table with weights, where 0 leaves a row out."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from jaxtree._data import Rows
from jaxtree._estimators.config import RandomState


class Folds(NamedTuple):
    """Cross-validation folds. Each is made on demand, since together they would hold folds × rows weights."""

    size: int
    train: Callable[[int], Rows]
    test: Callable[[int], Rows]


def hold_out(rows: Rows, fraction: float, stratify: bool, random_state: RandomState) -> tuple[Rows, Rows]:
    """Split the rows into training and validation rows. Every class keeps a training row."""
    order = _shuffle(rows, stratify, random_state)
    n_held = min(math.ceil(fraction * len(order)), len(order) - 1)
    is_held = np.diff(np.arange(len(order) + 1) * n_held // len(order)).astype(bool)
    if stratify:
        starts = np.unique(rows.targets[order], return_index=True)[1]
        is_held[starts[np.logical_and.reduceat(is_held, starts)]] = False
    if not is_held.any():
        raise ValueError(
            f"There are too few rows (n_samples={len(order)}) to hold out validation_fraction={fraction} "
            "and keep every class in training. Pass X_val and y_val, or set pruning=None."
        )
    held = np.zeros(len(rows.targets), bool)
    held[order] = is_held
    return rows.counted(~held), rows.counted(held)


def make_folds(rows: Rows, cv: Any, stratify: bool, random_state: RandomState) -> Folds:
    """Return the folds for the `cv` parameter: a number of folds, a splitter or a list of splits."""
    if not isinstance(cv, Integral):
        return _given_folds(rows, cv)
    order, n_folds = _shuffle(rows, stratify, random_state), int(cv)
    if len(order) < n_folds:
        raise ValueError(
            f"cv={cv} needs at least {cv} rows of positive weight, but n_samples={len(order)}. "
            "Lower cv, or pass X_val and y_val."
        )
    fold_of = np.full(len(rows.targets), -1)
    fold_of[order] = np.arange(len(order)) % n_folds
    return Folds(n_folds, lambda i: rows.counted(fold_of != i), lambda i: rows.counted(fold_of == i))


def _shuffle(rows: Rows, stratify: bool, random_state: RandomState) -> np.ndarray:
    """Shuffle the rows of positive weight. To stratify, each class's rows are then put together."""
    present = np.arange(len(rows.targets)) if rows.weights is None else np.flatnonzero(rows.weights)
    order = check_random_state(random_state).permutation(present)
    return order[np.argsort(rows.targets[order], kind="stable")] if stratify else order


def _given_folds(rows: Rows, cv: Any) -> Folds:
    n_rows = len(rows.targets)
    try:
        splits = cv.split(rows.matrix, rows.targets) if hasattr(cv, "split") else cv
        pairs = [(_positions(train, n_rows), _positions(test, n_rows)) for train, test in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"cv must give (train, test) pairs of positions among the {n_rows:,} rows, but failed: {error} "
            "(For a splitter that needs groups, pass cv=list(splitter.split(X, y, groups)).)"
        ) from error
    if not pairs:
        raise ValueError("cv gave no splits. A generator is used up by one fit, so pass a list of splits.")
    for number, pair in enumerate(pairs):
        for name, positions in zip(("training", "test"), pair, strict=True):
            if not (len(positions) if rows.weights is None else rows.weights[positions].any()):
                raise ValueError(
                    f"Split {number} of cv has no {name} row of positive weight. Leave that split out."
                )

    def side(which: int) -> Callable[[int], Rows]:
        return lambda fold: rows.counted(np.bincount(pairs[fold][which], minlength=n_rows))

    return Folds(len(pairs), side(0), side(1))


def _positions(indices: Any, n_rows: int) -> np.ndarray:
    indices = np.asarray(indices)
    if indices.ndim != 1:
        raise ValueError("each side of a split must be one list of rows.")
    return np.arange(n_rows)[indices] if indices.size else np.empty(0, np.intp)

"""A target of one output or several. Several are held as [row, output], and their classes as a list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jaxtree._data.table import read_table
from jaxtree._runtime.arrays import TOLERANCE, first_largest


def split_outputs(y: Any, label: str = "y") -> list[Any]:
    """The user's target as its columns. Anything but a table of two or more is left as it is."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | np.ndarray):
        shape = (len(y), *np.shape(y[0]))
    elif not shape and hasattr(y, "__array__"):
        shape = np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2 or sparse.issparse(y):
        return [y]
    table = read_table(y, label, may_be_empty=True)
    return [table.column(j) for j in range(table.n_columns)]


def expect_outputs(y: Any, n_outputs: int, label: str = "y") -> list[Any]:
    if len(columns := split_outputs(y, label)) != n_outputs:
        raise ValueError(
            f"{label} has {len(columns)} column(s), but the model predicts {n_outputs}. Give one for each."
        )
    return columns


def each_output(targets: np.ndarray) -> list[np.ndarray]:
    return [targets] if targets.ndim == 1 else list(targets.T)


def side_by_side(targets: Sequence[np.ndarray]) -> np.ndarray:
    return targets[0] if len(targets) == 1 else np.column_stack(targets)


def join_classes(learned: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[Any, np.ndarray]:
    """From each output's classes and indices."""
    classes, targets = zip(*learned, strict=True)
    return classes[0] if len(classes) == 1 else list(classes), side_by_side(targets)


def class_weight_of_each(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    each = [class_weight] if isinstance(class_weight, Mapping) else list(class_weight)
    if len(each) != n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs: y has "
            f"{n_outputs}, and class_weight {len(each)}. Give a list with a dict for each output."
        )
    return each


Classes = np.ndarray | list[np.ndarray] | None  # of one output, of each of several, or None for regression


@dataclass(frozen=True, eq=False)
class Outputs:
    """The outputs lie side by side: a mean each, or each one's class shares."""

    classes: Classes = None
    costs: np.ndarray | None = None  # [true class, predicted class]

    @property
    def each_classes(self) -> list[np.ndarray]:
        """Empty for regression."""
        if self.classes is None:
            return []
        return self.classes if isinstance(self.classes, list) else [self.classes]

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.each_classes))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Each output's part of the last axis."""
        if self.classes is None:
            return np.split(values, values.shape[-1], axis=-1)
        return np.split(values, np.cumsum(self.n_classes[:-1], dtype=int), axis=-1)

    def choose(self, shares: np.ndarray) -> np.ndarray:
        """The index of the class to predict, from one output's shares on the last axis."""
        if self.costs is None:
            return first_largest(shares)
        expected = shares @ self.costs
        return (expected <= expected.min(axis=-1, keepdims=True) * (1 + TOLERANCE)).argmax(axis=-1)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """From values [row, ...] to what `predict` gives: [row], or [row, output] for several."""
        if self.classes is None:
            return values[:, 0] if values.shape[1] == 1 else values
        return self.labels([self.choose(shares) for shares in self.split(values)])

    def labels(self, indices: list[np.ndarray]) -> np.ndarray:
        """From each output's class indices."""
        labels = [classes[own] for classes, own in zip(self.each_classes, indices, strict=True)]
        if len({own.dtype.kind for own in labels}) > 1:  # NumPy would turn numbers into text
            labels = [own.astype(object) for own in labels]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

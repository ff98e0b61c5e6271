"""What the columns of a tree's values stand for, and which class they predict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxtree._tree.arrays import TOLERANCE, first_largest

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

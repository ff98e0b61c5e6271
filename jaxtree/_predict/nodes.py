"""The nodes of one tree or a forest, end to end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from jaxtree._tree.arrays import Tree
from jaxtree._tree.walk import STOPPED

_LEAST_SUMMAND = 2.0**-969  # sums of values no smaller are never subnormal


class Nodes:
    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = trees = list(trees)
        self.roots = np.cumsum([0, *(tree.n_nodes for tree in trees[:-1])])
        self.n_nodes = sum(tree.n_nodes for tree in trees)
        if self.n_nodes >= STOPPED:
            raise ValueError(
                f"The trees have {self.n_nodes:,} nodes, and prediction takes fewer than {STOPPED:,}. "
                "Lower n_estimators or max_depth."
            )
        self.width = trees[0].value.shape[1]
        self.max_depth = max(tree.max_depth for tree in trees)
        self.n_columns_needed = 1 + max(int(tree.feature.max()) for tree in trees)
        self.has_lists = any(len(tree.listed_category) for tree in trees)
        tests_passed = sum(float(tree.n_samples @ ~tree.is_leaf) for tree in trees)
        n_rows = sum(float(tree.n_samples[0]) for tree in trees)
        self.usual_depth = min(math.ceil(tests_passed / max(n_rows, 1)), self.max_depth)

    def joined(self, name: str) -> np.ndarray:
        arrays = [getattr(tree, name) for tree in self.trees]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    @cached_property
    def first_child(self) -> np.ndarray:
        return np.concatenate([t.first_child + root for t, root in zip(self.trees, self.roots, strict=True)])

    @cached_property
    def n_children(self) -> np.ndarray:
        return self.joined("n_children")

    @cached_property
    def share(self) -> np.ndarray:
        return self.joined("share")

    @cached_property
    def value(self) -> np.ndarray:
        return self.joined("value")

    @cached_property
    def summands(self) -> np.ndarray:
        """The values, for sums over trees. A NaN hands the row to `fragments`, which adds on the host.

        So it stands for values whose sums one device would flush to zero and another would not.
        """
        is_minute = ((abs(self.value) < _LEAST_SUMMAND) & (self.value != 0)).any(axis=1)
        return np.where(is_minute[:, None], np.nan, self.value) if is_minute.any() else self.value

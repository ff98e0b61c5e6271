"""An estimator's `tree_`: the root to walk from, and scikit-learn's arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from scipy import sparse

from jaxtree._predict import Predictor
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FRACTIONAL, FittedTree, Node, SplitKind

LEAF, UNDEFINED = -1, -2  # as scikit-learn marks a leaf's children, and its test


class NotDescribable(ValueError, AttributeError):
    """An array that cannot say what the tree does."""


def _array(compute: Callable[[TreeView], np.ndarray]) -> cached_property[np.ndarray]:
    """Read-only, since a change would not reach the predictions."""

    @wraps(compute)
    def read_only(self: TreeView) -> np.ndarray:
        array = compute(self).view()
        array.flags.writeable = False
        return array

    return cached_property(read_only)


class TreeView:
    """A fitted tree. The arrays have an entry for each node, by its `id`, with scikit-learn's conventions."""

    def __init__(self, fitted: FittedTree) -> None:
        self._fitted = fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeView, (self._fitted,)

    def __repr__(self) -> str:
        return repr(self._fitted)

    def __getattr__(self, name: str) -> Any:
        """The tree's own arrays, where scikit-learn has no such name."""
        if name.startswith("_") or hasattr(TreeView, name):
            return object.__getattribute__(self, name)
        return getattr(self._fitted, name)

    @property
    def root(self) -> Node:
        """The first node, from which the others can be walked."""
        return self._fitted.root

    @property
    def node_count(self) -> int:
        return self._fitted.n_nodes

    capacity = node_count

    @property
    def n_features(self) -> int:
        return len(self._fitted.schema.columns)

    @_array
    def n_classes(self) -> np.ndarray:
        """For each output; 1 in regression."""
        return np.array(self._fitted.outputs.n_classes or [1] * self._fitted.n_outputs, np.intp)

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @_array
    def children_left(self) -> np.ndarray:
        tree = self._of_thresholds("children_left")
        return np.where(tree.is_leaf, LEAF, tree.first_child).astype(np.intp)

    @_array
    def children_right(self) -> np.ndarray:
        tree = self._of_thresholds("children_right")
        return np.where(tree.is_leaf, LEAF, tree.first_child + 1).astype(np.intp)

    @_array
    def feature(self) -> np.ndarray:
        return np.where(self._fitted.is_leaf, UNDEFINED, self._fitted.feature).astype(np.intp)

    @_array
    def threshold(self) -> np.ndarray:
        tree = self._of_thresholds("threshold")
        return np.where(tree.is_leaf, UNDEFINED, tree.threshold)

    @_array
    def missing_go_to_left(self) -> np.ndarray:
        """Where training had no missing values, it marks the heavier child, as scikit-learn does."""
        tree = self._of_thresholds("missing_go_to_left")
        if self.n_node_samples.dtype.kind == "f":
            raise NotDescribable(
                "tree_.missing_go_to_left cannot describe this tree, which sends a row with a missing value "
                "down both branches. Use tree_.root and its branch_shares, or fit with missing='learned'."
            )
        is_heavier = tree.share.take(tree.first_child, mode="clip") >= 0.5 * (1 - TOLERANCE)
        goes_left = np.where(tree.missing_branch == FRACTIONAL, is_heavier, tree.missing_branch == 0)
        return (goes_left & ~tree.is_leaf).astype(np.uint8)

    @_array
    def value(self) -> np.ndarray:
        """[node, output, class]: class shares, or the mean."""
        value = np.zeros((self.node_count, len(self.n_classes), self.max_n_classes))
        for output, part in enumerate(self._fitted.outputs.split(self._fitted.value)):
            value[:, output, : part.shape[1]] = part
        return value

    @_array
    def impurity(self) -> np.ndarray:
        return self._fitted.impurity

    @_array
    def n_node_samples(self) -> np.ndarray:
        """Whole numbers, unless training divided rows."""
        counts = self._fitted.n_samples
        return counts.astype(np.intp) if (counts == np.rint(counts)).all() else counts

    @_array
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._fitted.weight

    def compute_node_depths(self) -> np.ndarray:
        """Give each node's depth, where the root's is 1."""
        levels = self._fitted.levels
        return np.arange(1, len(levels) + 1).repeat([level.stop - level.start for level in levels])

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Give each column's fall in weighted impurity, or its share of that."""
        tree, shares = self._fitted, self._fitted.importances()
        return shares if normalize else shares * (tree.weight / tree.weight[0] @ tree.fall_in_impurity())

    def apply(self, X: Any) -> np.ndarray:
        """As the estimator's."""
        return self._predictor.apply(self._fitted.schema.encode(X))[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """As the estimator's."""
        return as_marks(self._predictor.visits(self._fitted.schema.encode(X)))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor([self._fitted], Runtime.of())

    def _of_thresholds(self, name: str) -> FittedTree:
        if (self._fitted.kind > SplitKind.NUMERIC).any():
            raise NotDescribable(
                f"tree_.{name} cannot describe this tree, which has tests on categories. "
                "Use tree_.root, whose nodes have children and categories."
            )
        return self._fitted


def as_marks(visits: sparse.csr_matrix) -> sparse.csr_matrix:
    """A 1 for each stored fraction, in the type that scikit-learn's `decision_path` has."""
    return sparse.csr_matrix((np.ones(visits.nnz, np.intp), visits.indices, visits.indptr), visits.shape)

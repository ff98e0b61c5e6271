"""An estimator's `tree_` attribute: the root node, and scikit-learn's arrays."""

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

LEAF, UNDEFINED = -1, -2  # as scikit-learn marks a leaf's children, and its feature and threshold


class UnavailableArrayError(ValueError, AttributeError):
    """Raised for one of scikit-learn's arrays that cannot describe this tree."""


def _read_only_array(compute: Callable[[TreeView], np.ndarray]) -> cached_property[np.ndarray]:
    """Make a cached property whose array is read-only, since a change would not reach the predictions."""

    @wraps(compute)
    def read_only(self: TreeView) -> np.ndarray:
        array = compute(self).view()
        array.flags.writeable = False
        return array

    return cached_property(read_only)


class TreeView:
    """A fitted tree. Its arrays are indexed by node id, and follow scikit-learn's conventions."""

    def __init__(self, fitted: FittedTree) -> None:
        self._fitted = fitted

    def __reduce__(self) -> tuple[type[TreeView], tuple[FittedTree]]:
        return TreeView, (self._fitted,)

    def __repr__(self) -> str:
        return repr(self._fitted)

    def __getattr__(self, name: str) -> Any:
        """Look up names that scikit-learn does not have on the fitted tree itself."""
        if name.startswith("_") or hasattr(TreeView, name):
            return object.__getattribute__(self, name)
        return getattr(self._fitted, name)

    @property
    def root(self) -> Node:
        """The root node, from which the others can be reached."""
        return self._fitted.root

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return self._fitted.n_nodes

    capacity = node_count

    @property
    def n_features(self) -> int:
        """The number of features seen in training."""
        return len(self._fitted.schema.columns)

    @_read_only_array
    def n_classes(self) -> np.ndarray:
        """The number of classes of each output; 1 in regression."""
        return np.array(self._fitted.outputs.n_classes or [1] * self._fitted.n_outputs, np.intp)

    @property
    def max_n_classes(self) -> int:
        """The largest number of classes of any output."""
        return int(self.n_classes.max())

    @_read_only_array
    def children_left(self) -> np.ndarray:
        """Each node's left child; -1 in a leaf."""
        tree = self._require_numeric_splits("children_left")
        return np.where(tree.is_leaf, LEAF, tree.first_child).astype(np.intp)

    @_read_only_array
    def children_right(self) -> np.ndarray:
        """Each node's right child; -1 in a leaf."""
        tree = self._require_numeric_splits("children_right")
        return np.where(tree.is_leaf, LEAF, tree.first_child + 1).astype(np.intp)

    @_read_only_array
    def feature(self) -> np.ndarray:
        """The feature that each node splits on; -2 in a leaf."""
        return np.where(self._fitted.is_leaf, UNDEFINED, self._fitted.feature).astype(np.intp)

    @_read_only_array
    def threshold(self) -> np.ndarray:
        """Each node's threshold; -2 in a leaf."""
        tree = self._require_numeric_splits("threshold")
        return np.where(tree.is_leaf, UNDEFINED, tree.threshold)

    @_read_only_array
    def missing_go_to_left(self) -> np.ndarray:
        """1 where missing values go left. If training had none, they go to the heavier child."""
        tree = self._require_numeric_splits("missing_go_to_left")
        if self.n_node_samples.dtype.kind == "f":
            raise UnavailableArrayError(
                "tree_.missing_go_to_left cannot describe this tree, which sends a row with a missing value "
                "down both branches. Use tree_.root and its branch_shares, or fit with missing='learned'."
            )
        is_heavier = tree.share.take(tree.first_child, mode="clip") >= 0.5 * (1 - TOLERANCE)
        goes_left = np.where(tree.missing_branch == FRACTIONAL, is_heavier, tree.missing_branch == 0)
        return (goes_left & ~tree.is_leaf).astype(np.uint8)

    @_read_only_array
    def value(self) -> np.ndarray:
        """The class probabilities or the mean, of shape (n_nodes, n_outputs, max_n_classes)."""
        value = np.zeros((self.node_count, len(self.n_classes), self.max_n_classes))
        for output, part in enumerate(self._fitted.outputs.split(self._fitted.value)):
            value[:, output, : part.shape[1]] = part
        return value

    @_read_only_array
    def impurity(self) -> np.ndarray:
        """Each node's impurity."""
        return self._fitted.impurity

    @_read_only_array
    def n_node_samples(self) -> np.ndarray:
        """The number of training samples in each node: integers, unless some were fractional."""
        counts = self._fitted.n_samples
        return counts.astype(np.intp) if (counts == np.rint(counts)).all() else counts

    @_read_only_array
    def weighted_n_node_samples(self) -> np.ndarray:
        """The total weight of the training samples in each node."""
        return self._fitted.weight

    def compute_node_depths(self) -> np.ndarray:
        """Return the depth of each node, where the root's is 1."""
        levels = self._fitted.levels
        return np.arange(1, len(levels) + 1).repeat([level.stop - level.start for level in levels])

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Return each feature's decrease in weighted impurity, by default scaled to sum to 1."""
        tree, importances = self._fitted, self._fitted.importances()
        return (
            importances
            if normalize
            else importances * (tree.weight / tree.weight[0] @ tree.impurity_decrease())
        )

    def apply(self, X: object) -> np.ndarray:
        """Return the id of the leaf that each sample reaches."""
        return self._predictor.apply(self._fitted.schema.encode(X))[:, 0]

    def decision_path(self, X: object) -> sparse.csr_matrix:
        """Return a sparse indicator matrix of the nodes that each sample passes through."""
        return as_marks(self._predictor.visits(self._fitted.schema.encode(X)))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor([self._fitted], Runtime.from_params())

    def _require_numeric_splits(self, name: str) -> FittedTree:
        """Return the fitted tree, or raise if the array `name` would misdescribe a categorical split."""
        if (self._fitted.kind > SplitKind.NUMERIC).any():
            raise UnavailableArrayError(
                f"tree_.{name} cannot describe this tree, which has categorical splits. "
                "Use tree_.root, whose nodes have children and categories."
            )
        return self._fitted


def as_marks(visits: sparse.csr_matrix) -> sparse.csr_matrix:
    """Convert the samples' fractions at each node to the indicator matrix of `decision_path`."""
    return sparse.csr_matrix((np.ones(visits.nnz, np.intp), visits.indices, visits.indptr), visits.shape)

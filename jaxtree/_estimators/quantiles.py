"""Quantile regression forests (Meinshausen, 2006): keeping each leaf's targets, and predicting from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from jaxtree._data import Dataset, Matrix
from jaxtree._estimators.base import Regressor, TableLike
from jaxtree._estimators.out_of_bag import training_predictor
from jaxtree._predict import Predictor
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree, LeafTargets

_ENTRIES_AT_ONCE = 2**19  # targets of all the leaves that some rows reach
_TOLERANCE = 1e-9  # of a cumulative weight, so that rounding does not decide between two targets


class ForestRegressor(Regressor):
    """The methods of a forest that predicts numbers."""

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Predict quantiles of each sample's target. The forest must have been fitted with `quantiles=True`.

        Each training target is weighted by how often it shares a leaf with the sample (Meinshausen, 2006).
        A quantile is the least target at which the cumulative weight reaches that fraction.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position if they have no names.
        quantiles : float or array-like of floats, default=(0.05, 0.5, 0.95)
            Fractions from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            A single float for `quantiles` gives no last axis.

        See Also
        --------
        predict : Predict the mean.

        Examples
        --------
        >>> from jaxtree import RandomForestRegressor
        >>> X, y = [[0]] * 5 + [[1]] * 5, [1, 2, 3, 4, 5, 10, 20, 30, 40, 50]
        >>> forest = RandomForestRegressor(20, bootstrap=False, quantiles=True).fit(X, y)
        >>> forest.predict_quantiles([[0], [1]], [0.1, 0.5, 0.9])
        array([[ 1.,  3.,  5.],
               [10., 30., 50.]])
        """
        by_tree = [tree.targets for tree in self._trees if tree.targets]
        if len(by_tree) < len(self._trees):
            raise ValueError(
                "predict_quantiles needs the training targets, which this forest did not keep. "
                "Fit it with quantiles=True."
            )
        fractions, (predictor, matrix) = _read_fractions(quantiles), self._prepare(X)
        found = _predict(by_tree, predictor, matrix, fractions.ravel(), self._runtime())
        found = found.reshape(*found.shape[:2], *fractions.shape)
        return found[:, 0] if found.shape[1] == 1 else found


def _read_fractions(quantiles: ArrayLike) -> np.ndarray:
    fractions = np.asarray(quantiles)
    is_numbers = fractions.dtype.kind in "fiu" and fractions.ndim <= 1 and fractions.size
    if not is_numbers or not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(
            f"quantiles must be one or more numbers from 0 to 1, such as [0.05, 0.95], not {quantiles!r:.60}."
        )
    return fractions.astype(np.float64)


def with_leaf_targets(trees: Sequence[FittedTree], data: Dataset) -> list[FittedTree]:
    """Return the trees with the targets of all the rows in their leaves. Kept trees have theirs already."""
    n_rows = len(data.targets)
    present = np.arange(n_rows) if data.weights is None else np.flatnonzero(data.weights)
    weights = np.ones(n_rows) if data.weights is None else data.weights[present] / data.weights.max()
    own = data.targets[present].reshape(len(present), -1)
    earlier = trees[0].targets.values if trees[0].targets else own[:0]
    values, index = np.unique(np.concatenate([own, earlier]), axis=0, return_inverse=True)
    index = index.ravel()
    of_row = sparse.csr_array((weights, (present, index[: len(own)])), (n_rows, len(values)))

    def fill(tree: FittedTree) -> FittedTree:
        if tree.targets:
            return replace(tree, targets=tree.targets.among(values, index[len(own) :]))
        in_leaf = training_predictor(tree, data).leaves(data.matrix).T.tocsr() @ of_row
        in_leaf.sort_indices()
        in_leaf.data /= in_leaf.sum(axis=1).repeat(np.diff(in_leaf.indptr))
        return replace(tree, targets=LeafTargets(values, in_leaf))

    return data.runtime.map(fill, trees)


def _predict(
    by_tree: Sequence[LeafTargets],
    predictor: Predictor,
    matrix: Matrix,
    fractions: np.ndarray,
    runtime: Runtime,
) -> np.ndarray:
    """Return [row, output, quantile]."""
    values, in_leaf = by_tree[0].values, sparse.vstack([targets.weights for targets in by_tree], "csr")
    order = values.argsort(axis=0, kind="stable").T
    ranks, leaves = order.argsort(axis=1).astype(np.int32), predictor.leaves(matrix)
    n_entries = np.diff(in_leaf.indptr)[leaves.indices].cumsum()[leaves.indptr[1:] - 1]
    starts = np.flatnonzero(np.diff(n_entries // _ENTRIES_AT_ONCE, prepend=-1))

    def predict_rows(rows: slice) -> np.ndarray:
        weights, found = leaves[rows] @ in_leaf, []
        for output, rank in enumerate(ranks):
            by_rank = sparse.csr_array(
                (weights.data.copy(), rank[weights.indices], weights.indptr), weights.shape
            )
            found.append(values[order[output][_weighted_quantiles(by_rank, fractions)], output])
        return np.stack(found, axis=1)

    return np.concatenate(runtime.map(predict_rows, list(map(slice, starts, [*starts[1:], None]))))


def _weighted_quantiles(weights: sparse.csr_array, fractions: np.ndarray) -> np.ndarray:
    """Return [row, quantile]: the first column at which a row's cumulative weight reaches the fraction."""
    weights.sort_indices()
    cumulative, first, stop = np.append(0, weights.data.cumsum()), weights.indptr[:-1], weights.indptr[1:]
    before, total = cumulative[first, None], (cumulative[stop] - cumulative[first])[:, None]
    reached = cumulative[1:].searchsorted(before + total * (fractions - _TOLERANCE))
    return weights.indices[reached.clip(first[:, None], stop[:, None] - 1)]

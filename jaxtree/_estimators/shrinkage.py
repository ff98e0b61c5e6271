"""shrinkage="auto": choose the strength with the lowest loss on samples that the trees did not see."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jaxtree._data import Outputs, Rows
from jaxtree._estimators.bootstrap import Bootstrap
from jaxtree._estimators.cross_validation import Folds
from jaxtree._prune import shrinkage_predictions
from jaxtree._runtime.arrays import first_largest
from jaxtree._tree import Tree

STRENGTHS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000)
_MIN_PROBABILITY = 1e-9  # so that one sample's log loss is finite


def choose_by_folds(folds: Folds, grow: Callable[[Rows], Tree], outputs: Outputs) -> float:
    """Return the strength with the lowest cross-validated loss."""
    predictions, targets, weights = [], [], []
    for fold in range(folds.size):
        tree, test = grow(folds.train(fold)), folds.test(fold)
        assert test.weights is not None
        rows = np.flatnonzero(test.weights)
        predictions.append(shrinkage_predictions(tree, test.matrix, rows, test.targets, outputs, STRENGTHS))
        targets.append(test.targets[rows])
        weights.append(test.weights[rows])
    return _best_strength(np.hstack(predictions), np.concatenate(targets), np.concatenate(weights), outputs)


def choose_out_of_bag(
    trees: Sequence[Tree], seeds: Sequence[int], bootstrap: Bootstrap, outputs: Outputs
) -> float:
    """Return the strength with the lowest out-of-bag loss."""
    data, targets = bootstrap.data, bootstrap.data.targets
    weights = np.ones(len(targets)) if data.weights is None else data.weights
    totals, n_votes = np.zeros((len(STRENGTHS), len(targets), targets[0].size)), np.zeros(len(targets))
    for tree, seed in zip(trees, seeds, strict=True):
        rows = np.flatnonzero((bootstrap.sampler.counts(seed) == 0) & (weights > 0))
        totals[:, rows] += shrinkage_predictions(tree, data.matrix, rows, targets, outputs, STRENGTHS)
        n_votes[rows] += 1
    if not len(rows := np.flatnonzero(n_votes)):
        return 0.0
    return _best_strength(totals[:, rows] / n_votes[rows, None], targets[rows], weights[rows], outputs)


def _best_strength(
    predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, outputs: Outputs
) -> float:
    """Return the least strength with the lowest log loss or squared error.

    `predictions` is [strength, sample, output]: values, or the probabilities of the true classes.
    """
    if outputs.n_classes:
        losses = -np.log(predictions.clip(_MIN_PROBABILITY, 1))
    else:
        errors = predictions / 2 - targets.reshape(len(targets), -1) / 2
        losses = (errors / (abs(errors).max() or 1)) ** 2  # scaled, so that the squares stay in range
    totals = (losses.sum(axis=2) * (weights / weights.max())).sum(axis=1)
    return float(STRENGTHS[first_largest(totals.max() - totals)])

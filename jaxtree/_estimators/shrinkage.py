"""shrinkage="auto": the strength with the lowest loss on rows that the trees did not see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from jaxtree._data import Outputs, Rows
from jaxtree._estimators.bootstrap import Bootstrap
from jaxtree._estimators.cross_validation import Folds
from jaxtree._prune import routing
from jaxtree._runtime.arrays import first_largest
from jaxtree._tree import Tree, shrunk_values

STRENGTHS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000)
_LEAST_SHARE = 1e-9  # so that one row's log loss is finite

Answers = Annotated[np.ndarray, "strength row output"]  # means, or the shares of the true classes


def choose_by_folds(folds: Folds, grow: Callable[[Rows], Tree], outputs: Outputs) -> float:
    """Return the strength with the lowest cross-validated loss."""
    answers, targets, weights = [], [], []
    for fold in range(folds.size):
        test = folds.test(fold)
        assert test.weights is not None
        rows = np.flatnonzero(test.weights)
        answers.append(
            _answers(grow(folds.train(fold)), routing.Rows(test.matrix), rows, test.targets, outputs)
        )
        targets.append(test.targets[rows])
        weights.append(test.weights[rows])
    return _best(np.hstack(answers), np.concatenate(targets), np.concatenate(weights), outputs)


def choose_out_of_bag(
    trees: Sequence[Tree], seeds: Sequence[int], bootstrap: Bootstrap, outputs: Outputs
) -> float:
    """Return the strength with the lowest out-of-bag loss."""
    data = bootstrap.data
    table, targets = routing.Rows(data.matrix), data.targets
    weights = np.ones(len(targets)) if data.weights is None else data.weights
    totals, n_votes = np.zeros((len(STRENGTHS), len(targets), targets[0].size)), np.zeros(len(targets))
    for tree, seed in zip(trees, seeds, strict=True):
        rows = np.flatnonzero((bootstrap.sampler.counts(seed) == 0) & (weights > 0))
        totals[:, rows] += _answers(tree, table, rows, targets, outputs)
        n_votes[rows] += 1
    if not len(rows := np.flatnonzero(n_votes)):
        return 0.0
    return _best(totals[:, rows] / n_votes[rows, None], targets[rows], weights[rows], outputs)


def _answers(
    tree: Tree, table: routing.Rows, rows: np.ndarray, targets: np.ndarray, outputs: Outputs
) -> Answers:
    """For `rows`, in rising order. They go down the tree once for all the strengths."""
    at_root = routing.Entries(np.zeros(len(rows), np.intp), rows, np.ones(len(rows)))
    values = np.array([shrunk_values(tree, strength) for strength in STRENGTHS])
    answers = np.zeros((len(STRENGTHS), len(rows), targets[0].size))
    for node, row, fraction in routing.Router(tree, table).ends(at_root):
        column = np.arange(tree.value.shape[1])
        if outputs.n_classes:
            column = targets[row].reshape(len(row), -1) + np.cumsum([0, *outputs.n_classes[:-1]])
        place = rows.searchsorted(row)
        for own, value in zip(answers, values, strict=True):
            np.add.at(own, place, value[node[:, None], column] * fraction[:, None])
    return answers


def _best(answers: Answers, targets: np.ndarray, weights: np.ndarray, outputs: Outputs) -> float:
    """By log loss or squared error. Of tied strengths, the least."""
    if outputs.n_classes:
        losses = -np.log(answers.clip(_LEAST_SHARE, 1))
    else:
        errors = answers / 2 - targets.reshape(len(targets), -1) / 2
        losses = (errors / (abs(errors).max() or 1)) ** 2  # scaled, so that the squares stay in range
    totals = (losses.sum(axis=2) * (weights / weights.max())).sum(axis=1)
    return float(STRENGTHS[first_largest(totals.max() - totals)])

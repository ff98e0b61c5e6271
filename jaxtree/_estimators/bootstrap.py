"""Each tree's rows, as a vector of counts, and the score on the rows that it left out."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import Dataset, StreamedMatrix, apply_class_weight, each_output
from jaxtree._estimators import scoring
from jaxtree._grow import Bag
from jaxtree._predict import Predictor
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree

_DRAWS_AT_ONCE = 2**24
_MOST_TICKETS = 2**62


class _Tickets(NamedTuple):
    """Rows hold tickets in proportion to their weights, and every ticket has the same chance."""

    total: int
    own: range  # this process's
    ends: np.ndarray | None  # where each row's end among those; None if every row holds one


class Draws(NamedTuple):
    """All that a tree's counts follow from, apart from its seed."""

    n_rows: int
    present: Any  # an index of the rows that can be drawn
    n_draws: int
    tickets: _Tickets | None  # None without a bootstrap

    def counts(self, seed: int) -> np.ndarray:
        """Every process makes all the draws, and keeps those of its own rows."""
        if self.tickets is None:
            return np.ones(self.n_rows)
        total, own, ends = self.tickets
        random, counts = np.random.default_rng(seed), np.zeros(self.n_rows)
        step = max(len(counts), _DRAWS_AT_ONCE)
        for done in range(0, self.n_draws, step):
            draws = random.integers(total, size=min(step, self.n_draws - done))
            if len(own) < total:
                draws = draws[(draws >= own.start) & (draws < own.stop)] - own.start
            if ends is None:
                counts[self.present] += np.bincount(draws, minlength=len(own))
            else:
                counts[self.present] += np.diff(np.sort(draws).searchsorted(ends), prepend=0)
        return counts

    def rows(self, seed: int) -> np.ndarray:
        """Each as often as it was drawn."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.counts(seed).astype(np.intp))


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Counts come from a tree's seed whenever they are needed, so none are kept."""

    training: Dataset
    is_on: bool
    max_samples: float | None
    balance_each: bool  # class_weight="balanced_subsample"

    @cached_property
    def present(self) -> Any:
        """An index of the rows of positive weight. Only they are drawn."""
        weights = self.training.weights
        return slice(None) if weights is None else np.flatnonzero(weights)

    @cached_property
    def n_draws(self) -> int:
        n_rows = self.training.n_present
        if not isinstance(self.max_samples, Integral):
            return max(round(n_rows * (self.max_samples or 1.0)), 1)
        if self.max_samples > n_rows:
            raise ValueError(
                f"max_samples={self.max_samples} is more than the {n_rows:,} rows of positive weight. "
                "Lower it, or give a fraction."
            )
        return int(self.max_samples)

    @cached_property
    def tickets(self) -> _Tickets:
        """Whole numbers add up alike however the rows are divided among processes, and floats would not."""
        training, processes = self.training, self.training.processes
        held, ends = training.n_present_in_each, None
        if training.weights is not None:
            weights = training.weights[self.present]
            heaviest = processes.max(weights.max(initial=0.0))
            if processes.any((weights < heaviest).any()):
                each = np.ceil(weights / heaviest * (_MOST_TICKETS // training.n_present)).astype(np.int64)
                held, ends = processes.each(each.sum()), each.cumsum()
        first = int(held[: processes.rank].sum())
        return _Tickets(int(held.sum()), range(first, first + int(held[processes.rank])), ends)

    @cached_property
    def draws(self) -> Draws:
        n_rows = len(self.training.targets)
        return (
            Draws(n_rows, self.present, self.n_draws, self.tickets)
            if self.is_on
            else Draws(n_rows, None, 0, None)
        )

    def sample(self, seed: int) -> Bag:
        training = self.training
        if not self.is_on:
            return Bag(training.weights, seed)
        weights: Any = self.draws.counts(seed)
        if self.balance_each and training.classes is not None:
            labelled = training.classes, training.targets
            _, weights = apply_class_weight("balanced", *labelled, weights, training.processes)
        return Bag(weights=weights, seed=seed)

    def out_of_bag(
        self, trees: Sequence[FittedTree], seeds: Sequence[int], metric: Any, has_earlier_trees: bool
    ) -> dict[str, Any]:
        """The fitted attributes that `oob_score` asks for."""
        training, outputs = self.training, trees[0].outputs
        values = np.zeros((len(training.targets), trees[0].value.shape[1]))
        n_votes = np.zeros(len(values))
        for tree, seed in zip(trees, seeds, strict=True):
            # Predicting every row costs about what copying a third of the table would.
            left_out = self.draws.counts(seed) == 0
            np.add(values, _predict(tree, training, has_earlier_trees), out=values, where=left_out[:, None])
            n_votes += left_out
        with np.errstate(invalid="ignore"):
            values /= n_votes[:, None]

        rows = np.arange(len(values))[self.present]
        scored = rows[n_votes[rows] > 0]
        if len(scored) < len(rows):
            warnings.warn(
                f"Some inputs do not have OOB scores: {len(rows) - len(scored):,} rows were drawn for every "
                "tree, so they have no out-of-bag prediction and are left out of oob_score_. "
                "Raise n_estimators.",
                stacklevel=4,
            )
        results: dict[str, Any]
        truth, guess = training.targets[scored], outputs.predictions(values[scored])
        if training.classes is None:
            results, default = {"oob_prediction_": outputs.predictions(values)}, scoring.r_squared
        else:
            shares = values if truth.ndim == 1 else np.stack(outputs.split(values), axis=-1)
            results, default = {"oob_decision_function_": shares}, scoring.accuracy
            truth = outputs.labels(each_output(truth))
        if not len(scored):
            return {**results, "oob_score_": np.nan}
        score = metric(truth, guess) if callable(metric) else default(guess, truth, None)
        return {**results, "oob_score_": float(score)}


def _predict(tree: FittedTree, training: Dataset, has_earlier_trees: bool) -> np.ndarray:
    if not isinstance(training.matrix, StreamedMatrix):
        return Predictor([tree], training.runtime).values(training.matrix)
    predictor = Predictor([tree], Runtime("cpu", training.runtime.n_threads, "numpy"))  # no kernel reads bins
    if has_earlier_trees:  # they grew on other bins, so they need the real values
        return np.concatenate([predictor.values(block) for _, block in training.matrix.blocks()])
    return predictor.values(training.matrix)

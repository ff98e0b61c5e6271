"""Each tree's bootstrap sample, as a vector of counts, and the score on the samples that it left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import Dataset, StreamedMatrix, apply_class_weight, each_output
from jaxtree._estimators import scoring
from jaxtree._estimators.config import FitConfig
from jaxtree._grow import Bag
from jaxtree._predict import Predictor
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree

_DRAWS_AT_ONCE = 2**24
_MAX_TOTAL = 2**62


class _Distribution(NamedTuple):
    """The samples' weights as integers, end to end. A draw is an integer below their total."""

    total: int
    local: range  # the part that this process's samples cover
    cumulative: np.ndarray | None  # where each of them ends in that part; None if all weigh 1


class Sampler(NamedTuple):
    """Draws a bootstrap sample from a seed."""

    n_rows: int
    present: np.ndarray | slice  # the rows of positive weight
    n_draws: int
    distribution: _Distribution | None  # None with bootstrap=False

    @property
    def has_weights(self) -> bool:
        """Whether it holds an array that the rows' weights went into."""
        return not isinstance(self.present, slice)

    def counts(self, seed: int) -> np.ndarray:
        """Return how often each row is drawn. Every process makes all the draws, and keeps its own."""
        if self.distribution is None:
            return np.ones(self.n_rows)
        total, local, cumulative = self.distribution
        random, counts = np.random.default_rng(seed), np.zeros(self.n_rows)
        step = max(len(counts), _DRAWS_AT_ONCE)
        for done in range(0, self.n_draws, step):
            draws = random.integers(total, size=min(step, self.n_draws - done))
            if len(local) < total:
                draws = draws[(draws >= local.start) & (draws < local.stop)] - local.start
            if cumulative is None:
                counts[self.present] += np.bincount(draws, minlength=len(local))
            else:
                counts[self.present] += np.diff(np.sort(draws).searchsorted(cumulative), prepend=0)
        return counts


class TreeBootstrap(NamedTuple):
    """One tree's bootstrap sample. It is drawn again whenever it is needed, so no counts are kept."""

    sampler: Sampler | None  # None once a pickle has left it out
    seed: int

    def without_weights(self) -> TreeBootstrap:
        """Return the bootstrap, with no sampler if that holds the rows' weights, which can give away y."""
        return self._replace(sampler=None) if self.sampler and self.sampler.has_weights else self

    def indices(self) -> np.ndarray:
        assert self.sampler is not None
        counts = self.sampler.counts(self.seed).astype(np.intp)
        return np.arange(len(counts), dtype=np.int32).repeat(counts)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The bootstrap samples of one fit."""

    data: Dataset
    config: FitConfig

    @cached_property
    def present(self) -> np.ndarray | slice:
        """An index of the rows of positive weight. Only they are drawn."""
        return slice(None) if self.data.weights is None else np.flatnonzero(self.data.weights)

    @cached_property
    def sampler(self) -> Sampler:
        n_rows = len(self.data.targets)
        if not self.config.bootstrap:
            return Sampler(n_rows, slice(None), 0, None)
        return Sampler(n_rows, self.present, self._count_draws(), self._distribution())

    def _count_draws(self) -> int:
        n_rows, max_samples = self.data.n_present, self.config.max_samples
        if not isinstance(max_samples, Integral):
            return max(round(n_rows * (max_samples or 1.0)), 1)
        if max_samples > n_rows:
            raise ValueError(
                f"max_samples={max_samples} is more than the {n_rows:,} rows of positive weight. "
                "Lower it, or give a fraction."
            )
        return int(max_samples)

    def _distribution(self) -> _Distribution:
        # Integers add up alike however the rows are divided among processes, and floats would not.
        data, processes = self.data, self.data.processes
        totals, cumulative = data.n_present_in_each, None
        if data.weights is not None:
            weights = data.weights[self.present]
            heaviest = processes.max(weights.max(initial=0.0))
            if processes.any((weights < heaviest).any()):
                scaled = np.ceil(weights / heaviest * (_MAX_TOTAL // data.n_present)).astype(np.int64)
                totals, cumulative = processes.each(scaled.sum()), scaled.cumsum()
        first = int(totals[: processes.rank].sum())
        return _Distribution(int(totals.sum()), range(first, first + int(totals[processes.rank])), cumulative)

    def bag(self, seed: int) -> Bag:
        """Return the weights that the tree with this seed grows on."""
        data = self.data
        if not self.config.bootstrap:
            return Bag(data.weights, seed)
        weights: Any = self.sampler.counts(seed)
        if self.config.balances_each_bootstrap:
            _, weights = apply_class_weight("balanced", data.classes, data.targets, weights, data.processes)
        return Bag(weights, seed)

    def out_of_bag(
        self, trees: Sequence[FittedTree], seeds: Sequence[int], has_kept_trees: bool
    ) -> dict[str, Any]:
        """Return the fitted attributes that `oob_score` asks for."""
        data, outputs = self.data, trees[0].outputs
        values = np.zeros((len(data.targets), trees[0].value.shape[1]))
        n_votes = np.zeros(len(values))
        for tree, seed in zip(trees, seeds, strict=True):
            # Predicting every row costs about what copying a third of the table would.
            is_out = self.sampler.counts(seed) == 0
            np.add(values, self._predict(tree, has_kept_trees), out=values, where=is_out[:, None])
            n_votes += is_out
        with np.errstate(invalid="ignore"):
            values /= n_votes[:, None]
        rows = np.arange(len(values))[self.present]
        scored = rows[n_votes[rows] > 0]
        if len(scored) < len(rows):
            warn(
                f"Some inputs do not have OOB scores: {len(rows) - len(scored):,} rows were drawn for every "
                "tree, so they have no out-of-bag prediction and are left out of oob_score_. "
                "Raise n_estimators."
            )
        results: dict[str, Any]
        y_true, y_pred = data.targets[scored], outputs.predictions(values[scored])
        if data.classes is None:
            results, default_metric = {"oob_prediction_": outputs.predictions(values)}, scoring.r_squared
        else:
            proba = values if y_true.ndim == 1 else np.stack(outputs.split(values), axis=-1)
            results, default_metric = {"oob_decision_function_": proba}, scoring.accuracy
            y_true = outputs.labels(each_output(y_true))
        if not len(scored):
            return {**results, "oob_score_": np.nan}
        metric = self.config.oob_score
        score = metric(y_true, y_pred) if callable(metric) else default_metric(y_pred, y_true, None)
        return {**results, "oob_score_": float(score)}

    def _predict(self, tree: FittedTree, has_kept_trees: bool) -> np.ndarray:
        matrix, runtime = self.data.matrix, self.data.runtime
        if not isinstance(matrix, StreamedMatrix):
            return Predictor([tree], runtime).values(matrix)
        predictor = Predictor([tree], Runtime("cpu", runtime.n_threads, "numpy"))  # no kernel reads bins
        if has_kept_trees:  # they grew on other bins, so they need the real values
            return np.concatenate([predictor.values(block) for _, block in matrix.blocks()])
        return predictor.values(matrix)

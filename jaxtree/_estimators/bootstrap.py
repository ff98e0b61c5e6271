"""Each tree's bootstrap sample, as a vector of counts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import Dataset, apply_class_weight
from jaxtree._estimators.config import FitConfig
from jaxtree._grow import Bag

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

    def counts(self) -> np.ndarray:
        assert self.sampler is not None
        return self.sampler.counts(self.seed)

    def indices(self) -> np.ndarray:
        counts = self.counts().astype(np.intp)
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

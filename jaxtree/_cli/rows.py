"""Rows whose answers are known: how they are fitted on, and dealt into folds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

Pieces = Callable[[], Iterable[pd.DataFrame]]
NO_FOLD = -1


@dataclass(frozen=True)
class Rows:
    """The targets and weights are in memory. The other columns of a large file are read anew when needed."""

    pieces: Pieces  # of the other columns, in order; a single one unless the file is large
    is_large: bool
    y: np.ndarray  # quantities, or indices into `labels`
    labels: np.ndarray | None  # None for regression
    weights: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    def spans(self) -> Iterator[tuple[pd.DataFrame, slice]]:
        return with_spans(self.pieces())

    def take(self, is_kept: np.ndarray) -> Rows:
        weights = None if self.weights is None else self.weights[is_kept]
        return replace(
            self, pieces=lambda: kept_of(self.pieces(), is_kept), y=self.y[is_kept], weights=weights
        )

    def targets(self, span: slice = slice(None)) -> np.ndarray:
        return self.y[span] if self.labels is None else self.labels[self.y[span]]

    def whole(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None]:
        (X,) = self.pieces()
        return X, self.targets(), self.weights

    def fit(self, model: Model, validation: Rows | None) -> Model:
        names = ("X_val", "y_val", "sample_weight_val")
        given = {} if validation is None else dict(zip(names, validation.whole(), strict=True))
        if not self.is_large:
            return model.fit(*self.whole(), **given)

        target, weight = "\0target", "\0weight"  # no column of a file is called so

        def batches() -> Iterator[pd.DataFrame]:
            for X, span in self.spans():
                weights = {} if self.weights is None else {weight: self.weights[span]}
                yield X.assign(**{target: self.targets(span)}, **weights)

        return model.fit_batches(batches, target, None if self.weights is None else weight, **given)

    @property
    def n_counted(self) -> int:
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def deal(self, n_folds: int, seed: int) -> np.ndarray:
        """Each row's fold, at random, with an even share of each class.

        A row of weight 0 is in none. Nor is a class's only row, so that every fit knows every class.
        """
        order = np.arange(len(self)) if self.weights is None else np.flatnonzero(self.weights)
        np.random.default_rng(seed).shuffle(order)
        folds = np.full(len(self), NO_FOLD, np.min_scalar_type(-n_folds))
        if self.labels is not None:
            order = order[np.argsort(self.y[order], kind="stable")]
        for fold in range(n_folds):
            folds[order[fold::n_folds]] = fold
        if self.labels is not None:
            is_alone = np.bincount(self.y[order], minlength=len(self.labels)) == 1
            folds[is_alone[self.y]] = NO_FOLD
        return folds


def with_spans(pieces: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, slice]]:
    """Each piece, and its place among all the rows."""
    start = 0
    for piece in pieces:
        yield piece, slice(start, start := start + len(piece))


def kept_of(pieces: Iterable[pd.DataFrame], is_kept: np.ndarray) -> Iterator[pd.DataFrame]:
    for piece, span in with_spans(pieces):
        if is_kept[span].any():
            yield piece if is_kept[span].all() else piece[is_kept[span]]

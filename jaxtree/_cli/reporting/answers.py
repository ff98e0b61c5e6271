"""What a model answers on rows whose answers are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxtree._cli.rows import Rows

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model


@dataclass(frozen=True)
class Answers:
    """Classes are indices into `labels`: the model's classes, then any others that the rows have."""

    actual: np.ndarray
    predicted: np.ndarray
    shares: np.ndarray  # [row, the model's class]; without columns in regression
    weights: np.ndarray
    counts: np.ndarray  # how many rows each entry stands for
    labels: list[object] | None
    costs: np.ndarray | None

    @classmethod
    def of(cls, model: Model, rows: Rows) -> Answers:
        tree, labels, parts = model._trees[0], None, []
        if rows.labels is not None:
            labels = list(dict.fromkeys([*tree.classes.tolist(), *rows.labels.tolist()]))
            index_of = {label: index for index, label in enumerate(labels)}
            indices = np.array([index_of[label] for label in rows.labels.tolist()])
        for X, span in rows.spans():
            counts = np.ones(len(X), np.int32)
            weights = counts if rows.weights is None else rows.weights[span]
            if labels is None:
                parts.append(
                    cls(rows.y[span], model.predict(X), np.empty((len(X), 0)), weights, counts, None, None)
                )
            else:
                shares = model.predict_proba(X)
                part = cls(
                    indices[rows.y[span]], tree.choose(shares), shares, weights, counts, labels, tree.costs
                )
                parts.append(part._merged())
        return cls.join(parts)

    @classmethod
    def join(cls, parts: Sequence[Answers]) -> Answers:
        arrays = ("actual", "predicted", "shares", "weights", "counts")
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays
        }
        return replace(parts[0], **joined)

    def _merged(self) -> Answers:
        """A tree has few different answers, so millions of rows come down to a short list."""
        keys = pd.util.hash_pandas_object(pd.DataFrame(self.shares).assign(actual=self.actual), index=False)
        groups, distinct = pd.factorize(keys)
        one_of = np.empty(len(distinct), np.intp)
        one_of[groups] = np.arange(len(groups))
        weights, counts = np.bincount(groups, self.weights), np.bincount(groups)
        return Answers(
            self.actual[one_of],
            self.predicted[one_of],
            self.shares[one_of],
            weights,
            counts,
            self.labels,
            self.costs,
        )

    @property
    def n_classes(self) -> int:
        """Those that the model knows."""
        return self.shares.shape[1]

    def always(self, answer: float) -> Answers:
        return replace(self, predicted=np.full(len(self.actual), answer))

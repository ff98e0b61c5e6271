"""A fitted model as one value: all that a model file, an export or an explanation knows of an estimator."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jaxtree._data import Outputs, Schema
from jaxtree._tree.node import FittedTree


@dataclass(frozen=True, eq=False)
class FittedModel:
    """One or more trees over one schema, with the parameters that they were grown by."""

    estimator: str  # the name of its class
    parameters: dict[str, Any]  # of its constructor
    trees: list[FittedTree]
    class_weights: np.ndarray | None
    results: dict[str, Any]  # ccp_alpha_, pruning_path_ and oob_score_, which do not follow from the trees
    cli_settings: dict[str, Any] | None  # JSON that the command line keeps in a model file
    preset: Mapping[str, Any] = field(
        default_factory=dict
    )  # settings that the class fixes, as ID3's criterion

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, with those that the class fixes."""
        return {**self.parameters, **self.preset}

    @property
    def is_forest(self) -> bool:
        return "n_estimators" in self.parameters

    @property
    def schema(self) -> Schema:
        return self.trees[0].schema

    @property
    def outputs(self) -> Outputs:
        return self.trees[0].outputs

    @property
    def max_features(self) -> int:
        """The number of features that are drawn for each node."""
        n_features = len(self.schema.columns)
        return count_features(self.parameters.get("max_features"), n_features) or n_features

    def importances(self) -> np.ndarray:
        """Return each feature's share of the decrease in weighted impurity, averaged over the trees."""
        totals = reduce(np.add, (tree.importances() for tree in self.trees))
        return totals / (totals.sum() or 1.0)


@runtime_checkable
class HasFittedModel(Protocol):
    """A jaxtree estimator, as the packages below the estimators see it."""

    def __fitted_model__(self) -> FittedModel:
        """Raise NotFittedError before `fit`."""


def fitted_model(estimator: HasFittedModel) -> FittedModel:
    """Return what a fitted estimator has learned."""
    return estimator.__fitted_model__()


def count_features(max_features: float | str | None, n_features: int) -> int | None:
    """Return how many features `max_features` draws for a node, or None if that is all of them."""
    if max_features is None:
        return None
    if isinstance(max_features, str):
        count = math.isqrt(n_features) if max_features == "sqrt" else int(math.log2(n_features))
    else:
        count = int(max_features if isinstance(max_features, Integral) else max_features * n_features)
    return max(count, 1) if max(count, 1) < n_features else None

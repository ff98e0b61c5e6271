"""The jaxtree estimator inside scikit-learn's searches, threshold wrappers and pipelines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model


class Cutoff(NamedTuple):
    """A threshold wrapper's rule: of two classes, `positive` wins if its share is at least `threshold`."""

    positive: int  # an index into classes_
    threshold: float

    def choose(self, shares: np.ndarray) -> np.ndarray:
        """The index of the winning class, for shares [..., class]."""
        return np.where(shares[..., self.positive] >= self.threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class Unwrapped:
    model: Model  # fitted: a tree or a forest
    cutoff: Cutoff | None = None
    steps: tuple[tuple[str, BaseEstimator], ...] = ()  # a pipeline's named transformers, in their order

    @property
    def names(self) -> list[str]:
        """Of the columns that the model sees: its own, or those that the steps give, or x0, x1, …"""
        schema = self.model._trees[0].schema
        return schema.names or self._names_from_steps() or [f"x{j}" for j in range(len(schema.columns))]

    def _names_from_steps(self) -> list[str] | None:
        names = None
        for _, step in self.steps:
            if not hasattr(step, "get_feature_names_out"):
                return None
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # a part of the step cannot name its output
                return None
        return None if names is None else [str(name) for name in names]


def unwrap(given: object) -> Unwrapped:
    """Take off any number of wrappers, in any order."""
    if _is_ours(given):
        check_is_fitted(given)
        return Unwrapped(given)  # type: ignore[arg-type]

    # These take a while to import, and whoever holds one has imported them already.
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
    from sklearn.pipeline import Pipeline

    if isinstance(given, FrozenEstimator):
        return unwrap(given.estimator)
    if isinstance(given, Pipeline):
        inner = unwrap(given.steps[-1][1])
        steps = [(name, step) for name, step in given.steps[:-1] if hasattr(step, "transform")]
        return Unwrapped(inner.model, inner.cutoff, (*steps, *inner.steps))
    if isinstance(given, FixedThresholdClassifier):
        inner = unwrap(getattr(given, "estimator_", given.estimator))  # it may hold a fitted one
        return _with_cutoff(inner, given.pos_label, 0.5 if given.threshold == "auto" else given.threshold)
    if isinstance(given, TunedThresholdClassifierCV):
        check_is_fitted(given)
        positive = given._curve_scorer._get_pos_label()
        return _with_cutoff(unwrap(given.estimator_), positive, given.best_threshold_)
    if isinstance(given, BaseEstimator) and hasattr(given, "refit"):
        check_is_fitted(given)
        if not hasattr(given, "best_estimator_"):
            raise ValueError(f"This {type(given).__name__} kept no model. Fit it with refit=True.")
        return unwrap(given.best_estimator_)
    kind = type(given)
    raise TypeError(
        "model must be a fitted jaxtree estimator, or a search, threshold wrapper or pipeline that ends "
        f"in one, not a {kind.__module__}.{kind.__name__}."
    )


def _is_ours(given: object) -> bool:
    return hasattr(type(given), "_trees")


def _with_cutoff(inner: Unwrapped, label: object, threshold: float) -> Unwrapped:
    classes = list(getattr(inner.model, "classes_", ()))
    if len(classes) != 2:
        raise ValueError(f"A threshold needs a model of two classes, but this one has {len(classes)}.")
    positive = 1 if label is None else classes.index(label)
    return Unwrapped(inner.model, Cutoff(positive, float(threshold)), inner.steps)

"""The arguments of the public exports: finding the model inside its wrappers, and checking the options."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from jaxtree._tree import FittedModel, HasFittedModel, fitted_model

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Cutoff(NamedTuple):
    """A binary decision threshold: class `positive` is predicted where its probability reaches it."""

    positive: int  # an index into classes_
    threshold: float

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the predicted class, for probabilities [..., class]."""
        return np.where(probabilities[..., self.positive] >= self.threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class Unwrapped:
    """A fitted model, with what the wrappers around it add to its predictions."""

    model: FittedModel
    cutoff: Cutoff | None = None
    steps: tuple[tuple[str, BaseEstimator], ...] = ()  # a pipeline's named transformers, in their order

    @property
    def names(self) -> list[str]:
        """The feature names: the model's, else those from the pipeline's steps, else x0, x1, …"""
        schema = self.model.schema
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


def unwrap(estimator: object) -> Unwrapped:
    """Return the model inside any nesting of searches, threshold wrappers and pipelines."""
    if isinstance(estimator, HasFittedModel) and not isinstance(estimator, type):
        return Unwrapped(fitted_model(estimator))

    # These take a while to import, and whoever holds one has imported them already.
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        inner = unwrap(estimator.steps[-1][1])
        steps = [(name, step) for name, step in estimator.steps[:-1] if hasattr(step, "transform")]
        return Unwrapped(inner.model, inner.cutoff, (*steps, *inner.steps))
    if isinstance(estimator, FixedThresholdClassifier):
        inner = unwrap(getattr(estimator, "estimator_", estimator.estimator))  # it may hold a fitted one
        return _with_cutoff(
            inner, estimator.pos_label, 0.5 if estimator.threshold == "auto" else estimator.threshold
        )
    if isinstance(estimator, TunedThresholdClassifierCV):
        check_is_fitted(estimator)
        positive = estimator._curve_scorer._get_pos_label()
        return _with_cutoff(unwrap(estimator.estimator_), positive, estimator.best_threshold_)
    if isinstance(estimator, BaseEstimator) and hasattr(estimator, "refit"):
        check_is_fitted(estimator)
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError(f"This {type(estimator).__name__} kept no model. Fit it with refit=True.")
        return unwrap(estimator.best_estimator_)
    kind = type(estimator)
    raise TypeError(
        "model must be a fitted jaxtree estimator, or a search, threshold wrapper or pipeline that ends "
        f"in one, not a {kind.__module__}.{kind.__name__}."
    )


def _with_cutoff(inner: Unwrapped, label: object, threshold: float) -> Unwrapped:
    """Add a decision threshold for the class `label`, which by default is the second."""
    classes = [] if inner.model.outputs.classes is None else list(inner.model.outputs.classes)
    if len(classes) != 2:
        raise ValueError(f"A threshold needs a model of two classes, but this one has {len(classes)}.")
    positive = 1 if label is None else classes.index(label)
    return Unwrapped(inner.model, Cutoff(positive, float(threshold)), inner.steps)


def takes_decision_tree(export: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Let `model` also be passed as `decision_tree`, which is scikit-learn's name for it."""

    @wraps(export)
    def renamed(*arguments: Any, **keywords: Any) -> Result:
        if "decision_tree" in keywords:
            arguments = (keywords.pop("decision_tree"), *arguments)
        return export(*arguments, **keywords)

    return renamed


def check_count(value: object, parameter: str) -> int | None:
    """Return `value` as an integer from 0 up, or None."""
    if value is None or (isinstance(value, numbers.Integral) and int(value) >= 0):
        return None if value is None else int(value)
    raise ValueError(f"{parameter} must be None or a whole number from 0 up, not {value!r}.")


def check_size(value: object, parameter: str) -> int:
    """Return `value` as an integer from 1 up."""
    if isinstance(value, numbers.Integral) and int(value) >= 1:
        return int(value)
    raise ValueError(f"{parameter} must be a whole number from 1 up, not {value!r}.")


def check_flags(**flags: object) -> None:
    """Check that each keyword is a boolean."""
    for parameter, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{parameter} must be True or False, not {value!r}.")


def check_names(names: Iterable[object] | None, default: Sequence[object], parameter: str) -> list[object]:
    """Return the user's names, or `default` without any. Both must have the same length."""
    if names is None:
        return list(default)
    if not isinstance(names, Iterable):
        raise ValueError(f"{parameter} must be a list of names, not {names!r}.")
    given: list[object] = [names] if isinstance(names, str) else list(names)
    if len(given) != len(default):
        what = "columns" if parameter == "feature_names" else "classes"
        raise ValueError(
            f"{parameter} has {len(given)} names, but the model has {len(default)} {what}. "
            "Pass one for each, in the model's order."
        )
    return given


def resolve_decimals(decimals: int | None, precision: int | None) -> int | None:
    """Return the number of decimals, which scikit-learn calls `precision`."""
    if check_count(precision, "precision") is None:
        return decimals
    if decimals not in (None, precision):
        raise ValueError("precision is another name for decimals. Pass only one of them.")
    return precision

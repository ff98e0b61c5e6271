"""The values that each parameter accepts, and the checks of parameters against the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from jaxtree._data import MAX_BINS, MAX_CATEGORIES, Dataset, column_title, each_output, position_of
from jaxtree._runtime.keys import Key
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion

MAX_THREADS = 1_024


class Accepts(NamedTuple):
    """One kind of value that a parameter takes."""

    words: str
    matches: Callable[[Any], bool]


def one_of(*options: str) -> list[Accepts]:
    return [Accepts(repr(option), partial(_is_text, option)) for option in options]


def integer(low: int, high: float = math.inf) -> Accepts:
    words = f"an int of at least {low}" if high == math.inf else f"an int from {low} to {high:,}"
    return Accepts(words, lambda x: _is_integer(x) and low <= x <= high)


def _is_text(text: str, value: Any) -> bool:
    return isinstance(value, str) and value == text


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(_is_number(w) and 0 <= w < math.inf for w in value.values())


def _is_costs(value: Any) -> bool:
    try:
        costs = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        return False
    return costs.ndim == 2 and bool((np.isfinite(costs) & (costs >= 0)).all())


def _is_list(value: Any) -> bool:
    is_sized = isinstance(value, Collection) and getattr(value, "ndim", 1) == 1
    return is_sized and not isinstance(value, str | bytes | Mapping | Set)


def _are_directions(values: Any) -> bool:
    return all(isinstance(value, Real) and value in (-1, 0, 1) for value in values)


NONE = Accepts("None", lambda x: x is None)
BOOLEAN = Accepts("a bool", lambda x: isinstance(x, bool | np.bool_))
FRACTION = Accepts("a float in (0, 1]", lambda x: _is_number(x) and not _is_integer(x) and 0 < x <= 1)
NOT_NEGATIVE = Accepts("a number of at least 0", lambda x: _is_number(x) and x >= 0)
STRENGTH = Accepts("a finite number of at least 0", lambda x: _is_number(x) and 0 <= x < math.inf)
CLASS_WEIGHTS = Accepts("a dict from classes to finite weights of at least 0", _is_weights)
LISTED_WEIGHTS = Accepts(
    "a list of them, one for each output", lambda x: _is_list(x) and all(map(_is_weights, x))
)
SPLIT = Accepts(
    "a feature, (feature, threshold) or (feature, categories)",
    lambda x: len(x) == 2 if isinstance(x, tuple | list) else isinstance(x, str) or _is_integer(x),
)
CUSTOM_CRITERION = Accepts("an instance of jaxtree.Criterion", lambda x: isinstance(x, Criterion))

Accepted = Mapping[str, list[Accepts]]
ACCEPTED: Accepted = {
    "criterion": [*one_of("gini", "entropy", "log_loss", "gain_ratio"), CUSTOM_CRITERION],
    "categorical_split": one_of("subset", "one_vs_rest", "multiway"),
    "max_depth": [NONE, integer(1)],
    "min_samples_split": [integer(2), FRACTION],
    "min_samples_leaf": [
        integer(1),
        Accepts("a float in (0, 1)", lambda x: _is_number(x) and 0 < x < 1),
        *one_of("auto"),
    ],
    "min_weight_fraction_leaf": [
        Accepts("a number from 0 to 0.5", lambda x: _is_number(x) and 0 <= x <= 0.5)
    ],
    "min_impurity_decrease": [NOT_NEGATIVE],
    "max_leaf_nodes": [NONE, integer(2)],
    "max_features": [NONE, *one_of("sqrt", "log2"), integer(1), FRACTION],
    "class_weight": [NONE, *one_of("balanced"), CLASS_WEIGHTS, LISTED_WEIGHTS],
    "splitter": one_of("best", "random"),
    "cost_matrix": [NONE, Accepts("a table of finite costs of at least 0", _is_costs)],
    "monotonic_cst": [
        NONE,
        Accepts("an array-like of -1, 0 or 1", lambda x: _is_list(x) and _are_directions(x)),
        Accepts(
            "a dict of them by feature", lambda x: isinstance(x, Mapping) and _are_directions(x.values())
        ),
    ],
    "ordered_features": [
        NONE,
        *one_of("from_dtype"),
        Accepts(
            "a dict from columns to lists of their categories",
            lambda x: isinstance(x, Mapping) and all(map(_is_list, x.values())),
        ),
    ],
    "split_points": [
        NONE,
        Accepts(
            "a dict from features to lists of thresholds",
            lambda x: isinstance(x, Mapping) and all(map(_is_list, x.values())),
        ),
    ],
    "forced_splits": [
        NONE,
        Accepts(
            "a list with an item for each level: a feature, (feature, threshold) or (feature, categories)",
            lambda x: isinstance(x, list) and all(map(SPLIT.matches, x)),
        ),
    ],
    "lookahead": [integer(0)],
    "correct_for_chance": [*one_of("auto"), BOOLEAN],
    "shrinkage": [STRENGTH, *one_of("auto")],
    "warm_start": [BOOLEAN],
    "ccp_alpha": [NOT_NEGATIVE],
    "random_state": [
        NONE,
        integer(0, 2**32 - 1),
        Accepts("a numpy.random.RandomState", lambda x: isinstance(x, np.random.RandomState)),
        Accepts("one JAX key", lambda x: Key.from_jax(x) is not None),
    ],
    "categorical_features": [
        NONE,
        *one_of("from_dtype", "all"),
        Accepts(
            "a list of names, indices or booleans",
            lambda x: (
                (isinstance(x, Collection) or getattr(x, "ndim", 0) == 1) and not isinstance(x, str | Mapping)
            ),
        ),
    ],
    "max_bins": [NONE, *one_of("auto"), integer(2, MAX_BINS)],
    "max_categories": [*one_of("auto"), integer(2, MAX_CATEGORIES)],
    "missing": one_of("auto", "fractional", "learned"),
    "reuse_features": [BOOLEAN],
    "epsilon": [NOT_NEGATIVE],
    "min_objects": [Accepts("a positive number", lambda x: _is_number(x) and 0 < x < math.inf)],
    "pruning": [NONE, *one_of("pre", "reduced_error", "cost_complexity", "pessimistic")],
    "pruning_loss": one_of("auto", "error", "brier"),
    "validation_fraction": [Accepts("a float in (0, 1)", lambda x: isinstance(x, Real) and 0 < float(x) < 1)],
    "prune_ties": [BOOLEAN],
    "cv": [
        integer(2),
        Accepts("a splitter", lambda x: hasattr(x, "split") and not isinstance(x, str | bytes | type)),
        Accepts("a list of splits", lambda x: isinstance(x, Iterable) and not isinstance(x, str | bytes)),
    ],
    "one_se": [BOOLEAN],
    "ccp_cost": one_of("impurity", "error"),
    "confidence": [Accepts("a float in (0, 0.5]", lambda x: isinstance(x, Real) and 0 < float(x) <= 0.5)],
    "subtree_raising": [BOOLEAN],
    "n_estimators": [integer(1)],
    "bootstrap": [BOOLEAN],
    "max_samples": [NONE, integer(1), FRACTION],
    "oob_score": [BOOLEAN, Accepts("a function of (y_true, y_predicted)", callable)],
    "oob_importances": [BOOLEAN],
    "quantiles": [BOOLEAN],
    "backend": one_of(*get_args(Backend)),
    "n_jobs": [NONE, integer(1, MAX_THREADS), Accepts("a negative int", lambda x: _is_integer(x) and x < 0)],
    "verbose": [BOOLEAN, integer(0)],
}

# Where a class accepts other values than those above.
ACCEPTED_BY_REGRESSORS: Accepted = {
    "criterion": [*one_of("squared_error", "friedman_mse", "poisson"), CUSTOM_CRITERION],
    "pruning": [NONE, *one_of("pre", "reduced_error", "cost_complexity")],
}
ACCEPTED_BY_J48: Accepted = {"pruning": [*one_of("pessimistic"), NONE]}
ACCEPTED_BY_FOREST_CLASSIFIERS: Accepted = {
    "class_weight": [NONE, *one_of("balanced", "balanced_subsample"), CLASS_WEIGHTS, LISTED_WEIGHTS]
}


def check_parameters(owner: str, parameters: Mapping[str, Any], overrides: Accepted) -> None:
    """Raise a ValueError for the first parameter whose value is not accepted."""
    for name, value in parameters.items():
        kinds = overrides.get(name) or ACCEPTED.get(name)
        if kinds and not any(kind.matches(value) for kind in kinds):
            *others, last = (kind.words for kind in kinds)
            words = f"{', '.join(others)} or {last}" if others else last
            found = f"Got {value!r} instead.{_hint(name, value)}"
            raise ValueError(f"The {name!r} parameter of {owner} must be {words}. {found}")


def _hint(name: str, value: Any) -> str:
    if name == "criterion" and isinstance(value, str) and value == "absolute_error":
        return (
            " The absolute error needs each branch's median, which is not a sum over samples, and jaxtree "
            "grows trees from sums. Use 'squared_error'; if outliers sway it, clip or transform y."
        )
    return ""


def resolve_cost_matrix(cost_matrix: Any, data: Dataset) -> tuple[tuple[float, ...], ...] | None:
    """Return the costs as [true class][predicted class], in the order of the classes."""
    if cost_matrix is None:
        return None
    if isinstance(data.classes, list):
        raise ValueError("cost_matrix is for one output, and y has several. Fit a model for each.")
    labels = data.classes.tolist()
    if isinstance(cost_matrix, pd.DataFrame):
        rows, columns = (
            _find_labels(labels, axis, name)
            for axis, name in zip(cost_matrix.axes, ("row", "column"), strict=True)
        )
        cost_matrix = cost_matrix.iloc[rows, columns]
    costs = np.asarray(cost_matrix, np.float64)
    if costs.shape != (len(labels), len(labels)):
        raise ValueError(
            f"cost_matrix has the shape {costs.shape}, but y has {len(labels)} classes. Give a row and a "
            "column for each, in sorted order; or a DataFrame labelled by class, which may have more."
        )
    if len(wrong := np.flatnonzero(costs.diagonal())):
        raise ValueError(
            f"cost_matrix charges for rightly predicting the class {labels[wrong[0]]!r}. Make its diagonal "
            "0: taking a number off a whole row changes no decision."
        )
    if len(labels) > 1 and len(free := np.flatnonzero(~costs.any(axis=1))):
        raise ValueError(
            f"cost_matrix charges nothing for any error on the class {labels[free[0]]!r}. Give its row a "
            "positive cost, or leave the rows of that class out."
        )
    return tuple(map(tuple, costs.tolist()))


def _find_labels(labels: list[Any], axis: pd.Index, name: str) -> list[int]:
    given = axis.tolist()
    for label in labels:
        if (count := given.count(label)) != 1:
            raise ValueError(
                f"cost_matrix has {count or 'no'} {name}s labelled {label!r}, which is a class of y. Label "
                "its rows (true) and its columns (predicted) with the classes, or pass an array."
            )
    return [given.index(label) for label in labels]


def resolve_monotonic_cst(monotonic_cst: Any, criterion: object, data: Dataset) -> tuple[int, ...] | None:
    """Return each feature's direction, or None if no feature is constrained."""
    if monotonic_cst is None:
        return None
    # A custom criterion may turn several columns of y into one value.
    multi_output = data.targets.ndim > 1 and isinstance(criterion, str)
    if multi_output or data.n_classes not in (0, 1, 2):
        what = "multiple outputs" if multi_output else "multiclass classification"
        raise ValueError(
            f"Monotonicity constraints are not supported with {what}: monotonic_cst needs one number to "
            "keep in order. Leave it out, or predict one value or two classes."
        )
    columns = data.schema.columns
    if isinstance(monotonic_cst, Mapping | pd.Series):
        names, directions = [column.name for column in columns], [0] * len(columns)
        for key, direction in monotonic_cst.items():
            directions[position_of(key, names, "monotonic_cst")] = direction
    elif len(directions := list(monotonic_cst)) != len(columns):
        raise ValueError(
            f"monotonic_cst has shape {len(directions)} but the input data X has {len(columns)} features. "
            "Give a number for each column, or a dict by name."
        )
    for j in np.flatnonzero(data.schema.n_unordered * np.array(directions)).tolist():
        raise ValueError(
            f"monotonic_cst constrains {column_title(columns[j].name, j)}, whose categories have no order. "
            "Give them one in ordered_features, such as [False, True], or set its constraint to 0."
        )
    return tuple(map(int, directions)) if any(directions) else None


def check_poisson_targets(data: Dataset) -> None:
    """Check that y is not negative and not all zero, as criterion="poisson" needs."""
    present, processes = slice(None) if data.weights is None else data.weights > 0, data.processes
    for targets in each_output(data.targets[present]):
        if processes.any((targets < 0).any()):
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression. "
                "Use criterion='squared_error'."
            )
        if not processes.any(targets.any()):
            raise ValueError(
                "Sum of y is not positive which is necessary for Poisson regression. "
                "Check y, or use criterion='squared_error'."
            )

"""What each parameter accepts, and the grower's rules that follow from them.

The pruning parameters are checked in `pruning`, beside their use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import numpy as np

from jaxtree._data import MAX_BINS, MAX_CATEGORIES
from jaxtree._grow import GrowthParams
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion

MAX_THREADS = 1_024
_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}
UNREACHABLE = 2**31 - 1  # a limit above this acts as this does, and kernels take 32-bit integers


class Accepts(NamedTuple):
    """One kind of value that a parameter takes."""

    words: str
    test: Callable[[Any], bool]


def one_of(*options: str) -> list[Accepts]:
    return [Accepts(repr(option), lambda x, o=option: isinstance(x, str) and x == o) for option in options]  # type: ignore[misc]


def integer(low: int, high: float = math.inf) -> Accepts:
    words = f"an int of at least {low}" if high == math.inf else f"an int from {low} to {high:,}"
    return Accepts(words, lambda x: _is_integer(x) and low <= x <= high)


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
OWN_CRITERION = Accepts("an instance of jaxtree.Criterion", lambda x: isinstance(x, Criterion))

ACCEPTED: dict[str, list[Accepts]] = {
    "categorical_split": one_of("subset", "one_vs_rest", "multiway"),
    "max_depth": [NONE, integer(1)],
    "min_samples_split": [integer(2), FRACTION],
    "min_samples_leaf": [integer(1), Accepts("a float in (0, 1)", lambda x: _is_number(x) and 0 < x < 1)],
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
        Accepts("a dict of them by column", lambda x: isinstance(x, Mapping) and _are_directions(x.values())),
    ],
    "ordered_features": [
        NONE,
        *one_of("from_dtype"),
        Accepts(
            "a dict from columns to lists of their categories",
            lambda x: isinstance(x, Mapping) and all(map(_is_list, x.values())),
        ),
    ],
    "lookahead": [integer(0)],
    "correct_for_chance": [BOOLEAN],
    "shrinkage": [STRENGTH, *one_of("auto")],
    "warm_start": [BOOLEAN],
    "ccp_alpha": [NOT_NEGATIVE],
    "random_state": [
        NONE,
        integer(0, 2**32 - 1),
        Accepts("a numpy.random.RandomState", lambda x: isinstance(x, np.random.RandomState)),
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
    "max_categories": [integer(2, MAX_CATEGORIES)],
    "missing": one_of("fractional", "learned"),
    "reuse_features": [BOOLEAN],
    "epsilon": [NOT_NEGATIVE],
    "min_objects": [Accepts("a positive number", lambda x: _is_number(x) and 0 < x < math.inf)],
    "n_estimators": [integer(1)],
    "bootstrap": [BOOLEAN],
    "max_samples": [NONE, integer(1), FRACTION],
    "oob_score": [BOOLEAN, Accepts("a function of (y_true, y_predicted)", callable)],
    "backend": one_of(*get_args(Backend)),
    "n_jobs": [NONE, integer(1, MAX_THREADS), Accepts("a negative int", lambda x: _is_integer(x) and x < 0)],
    "verbose": [BOOLEAN, integer(0)],
}


def check_parameters(owner: str, parameters: Mapping[str, Any], own: Mapping[str, list[Accepts]]) -> None:
    """`own` holds the parameters that accept other values in this class than in the rest."""
    for name, value in parameters.items():
        kinds = own.get(name) or ACCEPTED.get(name)
        if kinds and not any(kind.test(value) for kind in kinds):
            *others, last = (kind.words for kind in kinds)
            words = f"{', '.join(others)} or {last}" if others else last
            found = f"Got {value!r} instead.{_hint(name, value)}"
            raise ValueError(f"The {name!r} parameter of {owner} must be {words}. {found}")


def _hint(name: str, value: Any) -> str:
    if name == "criterion" and isinstance(value, str) and value == "absolute_error":
        return (
            " The absolute error needs each branch's median, which is not a sum over rows, and jaxtree "
            "grows trees from sums. Use 'squared_error'; if outliers sway it, clip or transform y."
        )
    return ""


def make_rules(settings: Mapping[str, Any], n_rows: int, n_columns: int) -> GrowthParams:
    """From checked parameters, for a table with `n_rows` rows of positive weight."""
    rules = {field.name: settings[field.name] for field in fields(GrowthParams) if field.name in settings}
    if isinstance(name := rules["criterion"], str):
        rules["criterion"] = _SYNONYMS.get(name, name)
    for name, least in (("min_samples_split", 2), ("min_samples_leaf", 1)):
        if name in rules and not _is_integer(rules[name]):
            rules[name] = max(math.ceil(rules[name] * n_rows), least)
    rules["max_features"] = count_features(rules.get("max_features"), n_columns)
    for name in ("max_depth", "min_samples_split", "min_samples_leaf", "max_leaf_nodes", "lookahead"):
        if rules.get(name) is not None:
            rules[name] = min(int(rules[name]), UNREACHABLE)
    for name in rules.keys() & {
        "min_weight_fraction_leaf",
        "min_impurity_decrease",
        "epsilon",
        "min_objects",
    }:
        rules[name] = float(rules[name])
    return GrowthParams(**rules)


def count_features(max_features: Any, n_columns: int) -> int | None:
    """None when that is every column."""
    if max_features is None:
        return None
    if isinstance(max_features, str):
        count = math.isqrt(n_columns) if max_features == "sqrt" else int(math.log2(n_columns))
    else:
        count = int(max_features if _is_integer(max_features) else max_features * n_columns)
    return max(count, 1) if max(count, 1) < n_columns else None

"""The learner's inputs: its parameters, and the training table as Python lists. A missing value is None."""

import sys
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain
from math import floor, isfinite, log10
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.reference._criteria import Criterion, slices

TOLERANCE = 1e-10  # relative

REGRESSION_CRITERIA = ("squared_error", "friedman_mse", "poisson")
CHOICES = {
    "criterion": ("gini", "entropy", "log_loss", "gain_ratio", "j48", *REGRESSION_CRITERIA),
    "splitter": ("best", "random", "middle"),
    "categorical_split": ("subset", "one_vs_rest", "multiway"),
    "missing": ("auto", "fractional", "learned"),
    "pruning": (None, "pre", "reduced_error", "cost_complexity", "pessimistic"),
    "pruning_loss": ("auto", "error", "brier"),
    "ccp_cost": ("impurity", "error"),
}

Samples = list[tuple[int, float]]  # the rows at a node, each with the fraction of it that is there

SMALLEST_FLOAT32 = 2.0**-126
POOLED = object()  # the one category that stands for all the rare ones


@dataclass
class Parameters:
    """The parameters of a fit, under the estimators' names."""

    criterion: Any = "gini"
    is_regression: bool = False  # needed only with a user's criterion
    categorical_split: str = "subset"
    categorical_features: Any = "from_dtype"
    max_categories: Any = "auto"
    missing: str = "auto"
    class_weight: Any = None
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: Any = "auto"
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    reuse_features: bool = True
    epsilon: float = 0.0
    min_objects: float = 2
    collapse: bool = True
    pruning: str | None = None
    pruning_loss: str = "auto"
    prune_ties: bool = True
    ccp_alpha: float = 0.0
    ccp_cost: str = "impurity"
    confidence: float = 0.25
    subtree_raising: bool = True
    splitter: str = "best"
    monotonic_cst: Any = None
    cost_matrix: Any = None
    ordered_features: Any = "from_dtype"
    random_state: int | None = None
    lookahead: int = 0
    correct_for_chance: bool | str = "auto"
    shrinkage: float = 0.0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices and not hasattr(getattr(self, name), "sums"):
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.lookahead and self.max_depth is None:
            raise ValueError("lookahead needs max_depth.")
        self.is_regression |= self.criterion in REGRESSION_CRITERIA
        if self.criterion == "j48":
            self.categorical_split, self.missing = "multiway", "fractional"
            self.max_categories = 255 if self.max_categories == "auto" else self.max_categories
            self.correct_for_chance = False
        if self.pruning_loss == "auto":
            is_brier = self.pruning == "cost_complexity" and self.cost_matrix is None
            self.pruning_loss = "brier" if is_brier else "error"


def at_least(value: float, limit: float) -> bool:
    """Return whether `value >= limit`, allowing for rounding."""
    return value >= limit * (1 - TOLERANCE)


def first_largest(values: list[float]) -> int:
    """Return the index of the largest value; of near ties, the first."""
    return next(i for i, value in enumerate(values) if at_least(value, max(values)))


@dataclass
class Column:
    """One feature, and how its values are read."""

    name: Any
    is_categorical: bool
    is_float32: bool
    order: list[Any] | None = None  # of ordered categories, which are read as their ranks
    is_time: bool = False
    is_left_out: bool = False
    rare: frozenset[Any] = frozenset()

    def read(self, series: pd.Series) -> list[Any]:
        if self.order is not None:
            rank = {value: float(place) for place, value in enumerate(self.order)}
            return [rank.get(x) for x in series]
        convert = _category if self.is_categorical else self.number
        is_known = series.notna() & (not self.is_left_out)
        cells = [convert(x) if known else None for x, known in zip(series, is_known, strict=True)]
        return [POOLED if x in self.rare else x for x in cells]

    def pool(self, cells: list[Any], weights: list[float], max_categories: Any, n_classes: int) -> None:
        """Find the rare categories. For "auto", the weights count rows, and an identifier is left out."""
        known = [(x, weight) for x, weight in zip(cells, weights, strict=True) if x is not None and weight]
        totals: dict[Any, float] = defaultdict(float)
        for x, weight in known:
            totals[x] += weight
        if max_categories == "auto":
            counts = list(totals.values())
            self.is_left_out = sum(isinstance(x, str) for x in totals) >= max(15, 0.95 * len(known))
            max_categories = 255
            if len(counts) > 255 or counts.count(1) >= max(15, sum(counts) / 2):
                affordable = max(2**20 // max(n_classes, 16) - 1, 255)
                max_categories = min(sum(count >= 3 for count in counts) + 1, affordable)
        if len(totals) > max_categories:
            commonest_first = sorted(sort_values(totals), key=lambda x: -totals[x])
            self.rare = frozenset(commonest_first[max_categories - 1 :])

    def number(self, x: Any) -> float:
        """Return a value as a float. Times are in seconds, and subnormal numbers are zero."""
        if isinstance(x, datetime | timedelta):
            x = x.timestamp() if isinstance(x, datetime) else x.total_seconds()
        is_subnormal = abs(x) < (SMALLEST_FLOAT32 if self.is_float32 else sys.float_info.min)
        return 0.0 if is_subnormal else float(x)

    def rounded(self, x: float) -> float:
        """Return a number in the feature's precision."""
        return self.number(_float32(x) if self.is_float32 else x)

    def short_threshold(self, low: float, high: float) -> float:
        """Return the roundest number within 1% of the gap from its middle, or `low` if that will not do."""
        ticks = 1e6 if self.is_time else 1  # times are rounded as whole microseconds
        below, above = (round(x * ticks) if self.is_time else x for x in (low, high))
        middle, radius = below / 2 + above / 2, 0.02 * (above / 2 - below / 2)
        if not isfinite(middle):
            return self._as_printed(low)
        times = [round(middle / unit) * unit for unit in (86_400e6, 3600e6, 60e6, 1e6) if self.is_time]
        first = -floor(log10(max(abs(below), abs(above)))) - 1
        decimals = (_round(middle, digits) for digits in range(first, first + 20))
        short = next((x for x in chain(times, decimals) if abs(x - middle) <= radius), middle)
        short = self.rounded(short / ticks)
        # As float32, the threshold must not become the higher value, if float32 keeps the two apart.
        is_apart = 0 < _float32(high) - _float32(low) <= 2 * (high - low) and not self.is_time
        is_blurred = is_apart and _float32(short) == _float32(high)
        return self._as_printed(short if low <= short < high and not is_blurred else low)

    def _as_printed(self, x: float) -> float:
        """Return the decimal that a float32 threshold prints as, if that is the higher of the two."""
        return max(x, float(str(np.float32(x)))) if self.is_float32 else x


@np.errstate(over="ignore", under="ignore")
def _float32(x: float) -> float:
    return float(np.float32(x))


def _round(x: float, decimals: int) -> float:
    """Round as NumPy does, as far as a float holds the power of ten exactly."""
    if abs(decimals) > 22:
        return float(round(Decimal(x), decimals))
    return (
        round(x * 10**decimals) / 10**decimals if decimals > 0 else round(x / 10**-decimals) * 10.0**-decimals
    )


@dataclass
class Outputs:
    """The classes of each output, and the costs of confusing them."""

    classes: list[list[Any]]  # of each output; empty for regression
    costs: list[list[float]] | None = None  # [true class][predicted class]

    def probabilities(self, value: list[float]) -> list[list[float]]:
        """Split a node's value into the class probabilities of each output."""
        return [value[part] for part in slices([len(classes) for classes in self.classes])]

    def expected_costs(self, probabilities: list[float]) -> list[float]:
        """Return the expected cost of predicting each class."""
        classes = range(len(probabilities))
        return [sum(probabilities[c] * self.cost(c, predicted) for c in classes) for predicted in classes]

    def cost(self, true: int, predicted: int) -> float:
        """Return the cost of a prediction. Without a cost matrix, every error costs 1.

        A true class that training never saw (-1) costs as much as the most costly one.
        """
        if self.costs is None:
            return true != predicted
        return self.costs[true][predicted] if true >= 0 else max(row[predicted] for row in self.costs)

    def choose(self, probabilities: list[float]) -> int:
        """Return the index of the most probable class, or of the least costly one."""
        if self.costs is None:
            return first_largest(probabilities)
        expected = self.expected_costs(probabilities)
        return next(predicted for predicted, cost in enumerate(expected) if at_least(min(expected), cost))

    def predictions(self, value: list[float]) -> list[Any]:
        """Return the predicted class or mean of each output."""
        pairs = zip(self.classes, self.probabilities(value), strict=True)
        return [classes[self.choose(probabilities)] for classes, probabilities in pairs] or value


@dataclass
class Table:
    """Training or validation data."""

    columns: list[Column]
    cells: list[list[Any]]  # [column][row]
    outputs: Outputs
    criterion: Criterion
    targets: list[Any]  # class indices (-1 for one that training never saw) or numbers; tuples for several
    weights: list[float]

    @cached_property
    def samples(self) -> Samples:
        """The samples at the root: every row of positive weight, whole."""
        return [(row, 1.0) for row, weight in enumerate(self.weights) if weight > 0]

    @cached_property
    def total_weight(self) -> float:
        return sum(self.weights)

    @cached_property
    def evenness(self) -> float:
        """The effective sample size as a fraction of the samples: 1 for equal weights, and less otherwise."""
        return 1 / sum((weight / self.total_weight) ** 2 for weight in self.weights) / len(self.samples)

    @cached_property
    def has_even_weights(self) -> bool:
        """Whether the samples' weights are all equal, or with one output of classes equal within each."""
        groups = self.targets if len(self.outputs.classes) == 1 else [0] * len(self.targets)
        pairs = {(groups[row], self.weights[row]) for row, _ in self.samples}
        return len(pairs) == len(dict(pairs))

    @cached_property
    def distinct(self) -> list[list[Any]]:
        """The distinct known values of each feature, sorted."""
        return [sort_values({cells[row] for row, _ in self.samples} - {None}) for cells in self.cells]


def find_columns(X: Any, categorical_features: Any, ordered_features: Any) -> list[Column]:
    """Decide whether each column of X is numeric, categorical or ordered."""
    frame = pd.DataFrame(X)
    if isinstance(categorical_features, str) or categorical_features is None:
        named = list(frame.columns) if categorical_features == "all" else []
    elif np.asarray(categorical_features).dtype == bool:
        named = list(frame.columns[categorical_features])
    else:
        named = [x if isinstance(x, str) else frame.columns[x] for x in categorical_features]

    def is_categorical(name: Any, series: pd.Series) -> bool:
        if name in named or (series.dtype == "category" and categorical_features == "from_dtype"):
            return True
        numbers = Real | datetime | timedelta
        return any(isinstance(x, bool) or not isinstance(x, numbers) for x in series.dropna())

    def column(index: int, name: Any, series: pd.Series) -> Column:
        order = None
        if isinstance(ordered_features, dict):
            order = ordered_features.get(name, ordered_features.get(index))
        elif ordered_features and series.dtype == "category" and series.cat.ordered:
            order = series.cat.categories
        if order is not None:
            return Column(name, False, False, list(order))
        is_time = any(isinstance(x, datetime | timedelta) for x in series.dropna().head(1))
        return Column(name, is_categorical(name, series), series.dtype == np.float32, is_time=is_time)

    return [column(index, name, series) for index, (name, series) in enumerate(frame.items())]


def read_cells(X: Any, columns: list[Column]) -> list[list[Any]]:
    """Return X as [column][row]. Columns are matched by name if both sides have names, else by position."""
    frame = pd.DataFrame(X)
    names = [column.name for column in columns]
    if all(list(side) != list(range(len(side))) for side in (frame.columns, names)):
        frame = frame[names]
    return [column.read(series) for column, (_, series) in zip(columns, frame.items(), strict=True)]


def sort_values(values: Any) -> list[Any]:
    """Return the values sorted, with numbers before text, and the pooled category last."""
    return sorted(values, key=lambda x: (x is POOLED, isinstance(x, str), x))


def _category(x: Any) -> Any:
    return x if isinstance(x, Real) else str(x)

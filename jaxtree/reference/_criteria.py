"""The split criteria: what a sample adds to a few sums, and the impurity and value that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import fsum, isfinite, log, log1p, nan, sqrt
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

WeightedTargets = list[tuple[Any, float]]  # targets, each with its weight
SortKey = Callable[[float, list[float]], float]  # of a category, from its weight and sums


class NodeStats(NamedTuple):
    impurity: float
    value: list[float]
    is_pure: bool


class Criterion(Protocol):
    """What the learner asks of a criterion. Its sums may be centred on the node's value."""

    @property
    def n_sums(self) -> int: ...

    def terms(self, y: Any, value: list[float]) -> list[tuple[int, float]]:
        """Return (index, amount) for each sum that a sample of weight 1 adds to."""

    def cost(self, weight: float, sums: list[float]) -> float:
        """Return weight × impurity, up to a term that no split changes. NaN forbids the branch."""

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        """Return the impurity and value of a node with these samples."""

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        """Return the prediction of a branch with these sums."""

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        """Return sort keys for the categories. Every prefix of each order is tried as a subset."""


@dataclass
class ClassImpurity:
    """Gini impurity or entropy. The sums are the weights of the classes."""

    measure: Callable[[list[float]], float]
    factors: list[float]  # on each class's weight: all 1 without a cost matrix

    @property
    def n_sums(self) -> int:
        return len(self.factors)

    def terms(self, y: int, value: list[float]) -> list[tuple[int, float]]:
        return [(y, 1.0)]

    def cost(self, weight: float, sums: list[float]) -> float:
        counts = [count * factor for count, factor in zip(sums, self.factors, strict=True)]
        return sum(counts) * self.measure(counts)

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        counts, weight = [0.0] * self.n_sums, fsum(w for _, w in rows)
        for y, w in rows:
            counts[y] += w
        impurity = self.cost(weight, counts) / weight
        return NodeStats(impurity, self.value(weight, counts, []), impurity == 0)

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        return [count / weight for count in sums]

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        classes = range(self.n_sums) if self.n_sums > 2 else [self.n_sums - 1]
        return [partial(lambda c, weight, sums: sums[c] / weight, c) for c in classes]


class SquaredError:
    """The variance. The sums are those of the deviations from the node's mean, and of their squares."""

    n_sums = 2

    def terms(self, y: float, value: list[float]) -> list[tuple[int, float]]:
        return [(0, y - value[0]), (1, (y - value[0]) ** 2)]

    def cost(self, weight: float, sums: list[float]) -> float:
        return sums[1] - sums[0] * (sums[0] / weight)

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        # Measured from one of the targets, so that equal targets give their exact value and no variance.
        origin, weight = max(rows, key=lambda row: row[1])[0], fsum(w for _, w in rows)
        offset = fsum(w * (y - origin) for y, w in rows) / weight
        variance = fsum(w * (y - origin - offset) ** 2 for y, w in rows) / weight
        return NodeStats(variance, [origin + offset], variance == 0)

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        return [node_value[0] + sums[0] / weight]

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        return [lambda weight, sums: sums[0] / weight / sqrt(node.impurity)]


class Poisson:
    """Half the Poisson deviance. The sums are the observed total, and the total that the node predicts."""

    n_sums = 2

    def terms(self, y: float, value: list[float]) -> list[tuple[int, float]]:
        return [(0, y), (1, value[0])]

    def cost(self, weight: float, sums: list[float]) -> float:
        found, expected = sums
        return found - expected - found * log(found / expected) if found > 0 else nan

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        _, (mean,), is_pure = SquaredError().summarise(rows)
        deviance = fsum(w * y * log(y / mean) for y, w in rows if y) / fsum(w for _, w in rows)
        return NodeStats(deviance, [mean], is_pure)

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        return [sums[0] / weight]

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        return [lambda weight, sums: squash(sums[0] / weight, node.value[0])]


class MultiOutput:
    """The mean of one criterion for each output. Their sums are concatenated, and so are their values."""

    def __init__(self, per_output: list[Any]) -> None:
        self.n_sums = sum(criterion.n_sums for criterion in per_output)
        widths = [criterion.n_sums if isinstance(criterion, ClassImpurity) else 1 for criterion in per_output]
        self.parts = list(
            zip(
                per_output,
                slices([criterion.n_sums for criterion in per_output]),
                slices(widths),
                strict=True,
            )
        )

    def terms(self, y: tuple[Any, ...], value: list[float]) -> list[tuple[int, float]]:
        return [
            (sums.start + index, amount)
            for target, (criterion, sums, values) in zip(y, self.parts, strict=True)
            for index, amount in criterion.terms(target, value[values])
        ]

    def cost(self, weight: float, sums: list[float]) -> float:
        return fmean(criterion.cost(weight, sums[part]) for criterion, part, _ in self.parts)

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        stats = [
            criterion.summarise([(y[k], w) for y, w in rows])
            for k, (criterion, _, _) in enumerate(self.parts)
        ]
        value = [number for output in stats for number in output.value]
        return NodeStats(fmean(s.impurity for s in stats), value, all(s.is_pure for s in stats))

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        return [
            x
            for criterion, part, values in self.parts
            for x in criterion.value(weight, sums[part], node_value[values])
        ]

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        return [
            partial(lambda key, part, weight, sums: key(weight, sums[part]), key, part)
            for criterion, part, values in self.parts
            for key in criterion.category_orders(
                NodeStats(node.impurity * len(self.parts), node.value[values], False)
            )
        ]


@dataclass
class UserCriterion:
    """A user's `jaxtree.Criterion`, called for one set of samples at a time."""

    user: Any
    terms_of: dict[Any, list[float]]  # of a sample, by its target
    n_classes: int

    @classmethod
    def from_targets(cls, user: Any, targets: list[Any], n_classes: int) -> "UserCriterion":
        terms_of = np.array(user.sums(np.array(targets)), float).T.tolist()
        return cls(user, dict(zip(targets, terms_of, strict=True)), n_classes)

    @property
    def n_sums(self) -> int:
        return len(next(iter(self.terms_of.values())))

    def call(self, method: Any, sums: list[float]) -> list[float]:
        with np.errstate(all="ignore"):
            return np.ravel(method(np.array(sums)[:, None], np)).tolist()

    def terms(self, y: Any, value: list[float]) -> list[tuple[int, float]]:
        return list(enumerate(self.terms_of[y]))

    def cost(self, weight: float, sums: list[float]) -> float:
        (impurity,) = self.call(self.user.impurity, sums)
        return weight * impurity if isfinite(impurity) else nan

    def summarise(self, rows: WeightedTargets) -> NodeStats:
        sums = [fsum(w * self.terms_of[y][k] for y, w in rows) for k in range(self.n_sums)]
        impurity, has_one_target = (
            max(self.cost(1, sums), 0),
            len({tuple(self.terms_of[y]) for y, _ in rows}) == 1,
        )
        return NodeStats(impurity, self.call(self.user.value, sums), has_one_target or impurity == 0)

    def value(self, weight: float, sums: list[float], node_value: list[float]) -> list[float]:
        return self.call(self.user.value, sums)

    def category_orders(self, node: NodeStats) -> list[SortKey]:
        def key(index: int, weight: float, sums: list[float]) -> float:
            return squash(self.value(weight, sums, [])[index], node.value[index])

        return [partial(key, index) for index in ([1] if self.n_classes == 2 else range(len(node.value)))]


def slices(sizes: list[int]) -> list[slice]:
    """Return consecutive slices of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def squash(value: float, scale: float) -> float:
    """Map a value into (-1, 1), keeping the order."""
    return value / (abs(value) + (abs(scale) or 1)) if isfinite(value) else 0.0


# Neither impurity subtracts from 1: in a nearly pure node that rounding would reach the tie tolerance.


def gini(counts: list[float]) -> float:
    total, before, pairs = sum(counts), 0.0, 0.0
    for count in counts:
        pairs += before * (count / total)
        before += count / total
    return 2 * pairs


def entropy(counts: list[float]) -> float:
    *others, largest = sorted(counts)
    rest = sum(others)
    total = largest + rest
    nats = largest * log1p(rest / largest) + sum(count * log(total / count) for count in others if count)
    return nats / total / log(2)

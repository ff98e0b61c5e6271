"""The criteria: what a row adds to some sums, and what a node or a branch is worth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import fsum, isfinite, log, log1p, nan, sqrt
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

Weighted = list[tuple[Any, float]]  # targets, each with its weight
Key = Callable[[float, list[float]], float]  # of a weight and its sums


class Summary(NamedTuple):
    impurity: float
    value: list[float]
    is_pure: bool


class Criterion(Protocol):
    """Sums may be taken about a node's `value`."""

    @property
    def n_sums(self) -> int: ...

    def terms(self, y: Any, value: list[float]) -> list[tuple[int, float]]:
        """The sums that a row of weight 1 adds to, and how much."""

    def cost(self, weight: float, sums: list[float]) -> float:
        """Weight times impurity, give or take what no test changes. NaN where there may be no branch."""

    def summarise(self, rows: Weighted) -> Summary: ...

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]: ...

    def line_ups(self, node: Summary) -> list[Key]:
        """The orders of categories whose cuts are tried."""


@dataclass
class Classes:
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

    def summarise(self, rows: Weighted) -> Summary:
        counts, weight = [0.0] * self.n_sums, fsum(w for _, w in rows)
        for y, w in rows:
            counts[y] += w
        impurity = self.cost(weight, counts) / weight
        return Summary(impurity, self.value(weight, counts, []), impurity == 0)

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]:
        return [count / weight for count in sums]

    def line_ups(self, node: Summary) -> list[Key]:
        classes = range(self.n_sums) if self.n_sums > 2 else [self.n_sums - 1]
        return [partial(lambda c, weight, sums: sums[c] / weight, c) for c in classes]


class SquaredError:
    n_sums = 2

    def terms(self, y: float, value: list[float]) -> list[tuple[int, float]]:
        return [(0, y - value[0]), (1, (y - value[0]) ** 2)]

    def cost(self, weight: float, sums: list[float]) -> float:
        return sums[1] - sums[0] * (sums[0] / weight)

    def summarise(self, rows: Weighted) -> Summary:
        # Measured from one of the targets, so that equal targets give their exact value and no variance.
        origin, weight = max(rows, key=lambda row: row[1])[0], fsum(w for _, w in rows)
        offset = fsum(w * (y - origin) for y, w in rows) / weight
        variance = fsum(w * (y - origin - offset) ** 2 for y, w in rows) / weight
        return Summary(variance, [origin + offset], variance == 0)

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]:
        return [about[0] + sums[0] / weight]

    def line_ups(self, node: Summary) -> list[Key]:
        return [lambda weight, sums: sums[0] / weight / sqrt(node.impurity)]


class Poisson:
    n_sums = 2

    def terms(self, y: float, value: list[float]) -> list[tuple[int, float]]:
        return [(0, y), (1, value[0])]

    def cost(self, weight: float, sums: list[float]) -> float:
        found, expected = sums
        return found - expected - found * log(found / expected) if found > 0 else nan

    def summarise(self, rows: Weighted) -> Summary:
        _, (mean,), is_pure = SquaredError().summarise(rows)
        deviance = fsum(w * y * log(y / mean) for y, w in rows if y) / fsum(w for _, w in rows)
        return Summary(deviance, [mean], is_pure)

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]:
        return [sums[0] / weight]

    def line_ups(self, node: Summary) -> list[Key]:
        return [lambda weight, sums: squash(sums[0] / weight, node.value[0])]


class Several:
    """The mean of a criterion for each output. Their sums lie end to end, and so do their values."""

    def __init__(self, each: list[Any]) -> None:
        self.n_sums = sum(own.n_sums for own in each)
        widths = [own.n_sums if isinstance(own, Classes) else 1 for own in each]
        self.parts = list(zip(each, slices([own.n_sums for own in each]), slices(widths), strict=True))

    def terms(self, y: tuple[Any, ...], value: list[float]) -> list[tuple[int, float]]:
        return [
            (sums.start + index, amount)
            for own_y, (own, sums, values) in zip(y, self.parts, strict=True)
            for index, amount in own.terms(own_y, value[values])
        ]

    def cost(self, weight: float, sums: list[float]) -> float:
        return fmean(own.cost(weight, sums[part]) for own, part, _ in self.parts)

    def summarise(self, rows: Weighted) -> Summary:
        each = [own.summarise([(y[k], w) for y, w in rows]) for k, (own, _, _) in enumerate(self.parts)]
        value = [number for own in each for number in own.value]
        return Summary(fmean(own.impurity for own in each), value, all(own.is_pure for own in each))

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]:
        return [x for own, part, values in self.parts for x in own.value(weight, sums[part], about[values])]

    def line_ups(self, node: Summary) -> list[Key]:
        return [
            partial(lambda key, part, weight, sums: key(weight, sums[part]), key, part)
            for own, part, values in self.parts
            for key in own.line_ups(Summary(node.impurity * len(self.parts), node.value[values], False))
        ]


@dataclass
class UsersOwn:
    """A `jaxtree.Criterion`, asked about one set of rows at a time."""

    user: Any
    amounts: dict[Any, list[float]]  # of a row, by its target
    n_classes: int

    @classmethod
    def of(cls, user: Any, targets: list[Any], n_classes: int) -> "UsersOwn":
        amounts = np.array(user.sums(np.array(targets)), float).T.tolist()
        return cls(user, dict(zip(targets, amounts, strict=True)), n_classes)

    @property
    def n_sums(self) -> int:
        return len(next(iter(self.amounts.values())))

    def ask(self, method: Any, sums: list[float]) -> list[float]:
        with np.errstate(all="ignore"):
            return np.ravel(method(np.array(sums)[:, None], np)).tolist()

    def terms(self, y: Any, value: list[float]) -> list[tuple[int, float]]:
        return list(enumerate(self.amounts[y]))

    def cost(self, weight: float, sums: list[float]) -> float:
        (impurity,) = self.ask(self.user.impurity, sums)
        return weight * impurity if isfinite(impurity) else nan

    def summarise(self, rows: Weighted) -> Summary:
        sums = [fsum(w * self.amounts[y][k] for y, w in rows) for k in range(self.n_sums)]
        impurity, are_alike = max(self.cost(1, sums), 0), len({tuple(self.amounts[y]) for y, _ in rows}) == 1
        return Summary(impurity, self.ask(self.user.value, sums), are_alike or impurity == 0)

    def value(self, weight: float, sums: list[float], about: list[float]) -> list[float]:
        return self.ask(self.user.value, sums)

    def line_ups(self, node: Summary) -> list[Key]:
        def key(index: int, weight: float, sums: list[float]) -> float:
            return squash(self.value(weight, sums, [])[index], node.value[index])

        return [partial(key, index) for index in ([1] if self.n_classes == 2 else range(len(node.value)))]


def slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def squash(value: float, usual: float) -> float:
    """It rises with the value, within ±1."""
    return value / (abs(value) + (abs(usual) or 1)) if isfinite(value) else 0.0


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

"""The criteria, each written once. A *part* is the sums [channel, …lanes] of some of a node's entries."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..._tree import TOLERANCE
from ..._xla import at
from ..rules import CategoricalSplit, Criterion
from .channels import Channels
from .entries import Real
from .platform import Platform

NO_TEST = -1.0  # in place of a gain


@dataclass(frozen=True)
class Method:
    """All that a search is compiled for."""

    platform: Platform
    channels: Channels
    criterion: Criterion
    categorical_split: CategoricalSplit
    has_missing: bool
    learns_missing: bool  # implies has_missing

    @property
    def uses_entropy(self) -> bool:
        return self.criterion in ("entropy", "gain_ratio", "j48")

    @property
    def uses_ratio(self) -> bool:
        return self.criterion in ("gain_ratio", "j48")

    def over_classes(self, term: Any, shape: tuple[int, ...], dtype: Any) -> Array:
        n_classes = self.channels.n_classes
        return self.platform.reduce(jnp.add, jnp.zeros(shape, dtype), term, n_classes, n_classes)

    def weight(self, part: Array) -> Array:
        if not self.channels.n_classes:
            return part[0]
        return self.over_classes(lambda label: at(part, label), part.shape[1:], part.dtype)


class Limits(NamedTuple):
    """A node's limits, in its fixed point."""

    impurity: Real
    least_weight: Real  # of a child; for J48, of a branch's known rows
    least_rows: Real
    unit_weight: Real


class Scorer:
    """Scores the ways to divide each lane's entries. A score is the gain times the node's weight."""

    def __init__(self, method: Method, known: Array, missing: Any, limits: Limits, is_numeric: bool):
        self.method, self.known, self.missing, self.limits = method, known, missing, limits
        self.known_weight = method.weight(known)
        self.missing_weight = jnp.zeros_like(self.known_weight) if missing is None else method.weight(missing)
        self.node_weight = real(self.known_weight + self.missing_weight)
        self.tolerance = TOLERANCE * limits.impurity * self.node_weight
        # What the test places in its branches: with "learned", the missing rows too.
        self.whole = known + missing if method.learns_missing and missing is not None else known
        self.whole_weight = self.known_weight + (self.missing_weight if method.learns_missing else 0)
        if method.uses_entropy:
            self.whole_entropy = self._entropy(self.whole, self.whole_weight)

        if method.criterion != "j48":  # a branch's share of the missing rows counts too
            least = limits.least_weight * (real(self.whole_weight) / self.node_weight)
        elif is_numeric:
            tenth = 0.1 * real(self.known_weight) / method.channels.n_classes
            least = jnp.minimum(tenth, 25 * limits.unit_weight)
            least = jnp.where(tenth <= limits.least_weight, limits.least_weight, least)
        else:
            least = limits.least_weight
        self.least_weight = jnp.maximum(jnp.ceil(least * (1 - TOLERANCE)), 1).astype(known.dtype)

    def is_large_enough(self, part: Array, weight: Array) -> Array:
        enough = weight >= self.least_weight
        if not self.method.channels.counts_rows:
            return enough
        rows = real(part[-1])
        if self.missing is not None and not self.method.learns_missing:
            rows += real(self.missing[-1]) * real(weight) / real(self.known_weight)
        return enough & (rows >= self.limits.least_rows * (1 - TOLERANCE))

    def binary(self, left: Array) -> Array:
        """The score of `left` against the rest, or NO_TEST."""
        right = self.whole - left
        left_weight = self.method.weight(left)
        right_weight = self.whole_weight - left_weight
        if self.method.uses_entropy:
            remaining = self._entropy(left, left_weight) + self._entropy(right, right_weight)
            score = jnp.maximum(self.whole_entropy - remaining, 0)
        else:
            weights = real(left_weight) * real(right_weight) * real(self.whole_weight)
            score = self._contrast(left, left_weight) / weights
        is_test = self.is_large_enough(left, left_weight) & self.is_large_enough(right, right_weight)
        return jnp.where(is_test, score, NO_TEST)

    def branch(self, part: Array, weight: Array) -> Array:
        """One branch's term in a multiway test's score."""
        if self.method.uses_entropy:
            return self.whole_entropy * (real(weight) / real(self.whole_weight)) - self._entropy(part, weight)
        return self._contrast(part, weight) / (real(jnp.maximum(weight, 1)) * real(self.whole_weight) ** 2)

    def information(self, weight: Array) -> Array:
        """One branch's term in the intrinsic value times the node's weight."""
        return surprise(weight, self.whole_weight)

    def _entropy(self, part: Array, weight: Array) -> Array:
        return self.method.over_classes(lambda label: surprise(at(part, label), weight), weight.shape, float)

    def _contrast(self, part: Array, weight: Array) -> Array:
        """Σ (weight × whole weight × the difference of their means)², for Gini and for squared error.

        Gini impurity is the variance of the class indicators, so they share this.
        """
        if not self.method.channels.n_classes:
            rest, rest_weight = self.whole[1] - part[1], self.whole_weight - weight
            return (real(part[1]) * real(rest_weight) - real(rest) * real(weight)) ** 2

        def of_class(label: Any) -> Array:
            # Against the other classes, not the total: in a nearly pure node that would cancel.
            own, whole = at(part, label), at(self.whole, label)
            return (real(own) * real(self.whole_weight - whole) - real(whole) * real(weight - own)) ** 2

        if self.method.channels.n_classes == 2:
            return 2 * of_class(0)
        return self.method.over_classes(of_class, weight.shape, float)


def real(sums: Array) -> Array:
    return sums.astype(jnp.float64)


def surprise(count: Array, total: Array) -> Array:
    """count × log2(total / count), accurate also where they are nearly equal.

    XLA's float64 logarithm is not vectorised on a CPU. This takes out a power of two, and sums the
    series of artanh for the rest.
    """
    part, whole = real(jnp.maximum(count, 1)), real(total)
    bits = lax.bitcast_convert_type(part, jnp.int64)
    power = (lax.bitcast_convert_type(whole, jnp.int64) - bits + 2**51) >> 52
    near = lax.bitcast_convert_type(bits + (power << 52), jnp.float64)
    ratio = jnp.where(power == 0, real(total - count), whole - near) / (whole + near)
    series: Any = 1 / 21
    for odd in range(19, 0, -2):
        series = series * (ratio * ratio) + 1 / odd
    logarithm = real(power.astype(jnp.int32)) + ratio * series * 2.8853900817779268  # 2 / ln 2
    return jnp.where(count > 0, part * logarithm, 0)

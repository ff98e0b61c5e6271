"""What is summed over entries. All sums are integers, so their order cannot change a tree."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from .entries import Entries, Real


class Scales(NamedTuple):
    """A node's fixed point: powers of two that make the most of 62 bits."""

    weight: Real
    rows: Real
    centre: Real  # taken off the targets
    deviation: Real  # brings what is left within ±1


@dataclass(frozen=True)
class Channels:
    """The weight of each class, or the weight and the weighted deviation; then the rows, if needed."""

    n_classes: int  # 0 for regression
    is_whole: bool  # weights are whole and small, so the sums are plain int32
    counts_rows: bool
    sums_squares: bool = False

    @property
    def size(self) -> int:
        return (self.n_classes or 2 + self.sums_squares) + self.counts_rows

    @property
    def dtype(self) -> Any:
        return np.int32 if self.is_whole else np.int64

    def is_plain(self, entries: Entries) -> bool:
        """Whether every entry adds just 1 to its class."""
        return self.is_whole and entries.weight is None

    def amounts(self, entries: Entries, scales: Scales) -> list[Array]:
        """What each entry adds: first its weight, which a class label places, then the other channels'."""
        if self.is_whole:
            ones = jnp.ones(entries.row.shape, jnp.int32)
            return [ones if entries.weight is None else entries.weight] + [ones] * self.counts_rows

        # At least 1, so that a class or a bin with any entry in it never looks empty.
        weight = jnp.maximum(jnp.rint(entry_weights(entries) * scales.weight), 1)
        amounts = [weight]
        if not self.n_classes:
            deviation = (entries.target - scales.centre) * scales.deviation
            amounts.append(jnp.rint(weight * deviation))
            if self.sums_squares:
                amounts.append(jnp.rint(weight * deviation * deviation))
        if self.counts_rows:
            fraction = jnp.ones(weight.shape) if entries.fraction is None else entries.fraction
            amounts.append(jnp.rint(scales.rows * fraction))
        return [amount.astype(jnp.int64) for amount in amounts]

    def places(self, entries: Entries) -> list[Any]:
        """The channel of each of `amounts`."""
        if self.n_classes:
            return [entries.target.astype(jnp.int32), *range(self.n_classes, self.size)]
        return list(range(self.size))


def entry_weights(entries: Entries) -> Array:
    weights = jnp.ones(entries.row.shape) if entries.weight is None else entries.weight.astype(jnp.float64)
    return weights if entries.fraction is None else weights * entries.fraction

"""The first level: an entry for each row of each tree's sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from .backends import Backend
from .criteria import Criterion
from .entries import Entries, Groups
from .namespace import Floats, Ints


@dataclass(frozen=True)
class Sample:
    """One tree to grow."""

    weights: Floats | None = None  # for each row; 0 leaves it out
    seed: int = 0  # for max_features


class Roots(NamedTuple):
    groups: Groups
    is_whole: bool  # the weights can be summed as they are, in int32
    is_weighted: bool
    target_unit: Annotated[Floats, "tree"]  # a power of two that keeps the targets' squares finite


def make_roots(
    backend: Backend, criterion: Criterion, targets: Ints | Floats, samples: list[Sample], divides: bool
) -> Roots:
    parts = [_entries_of(sample, targets) for sample in samples]
    weights = [np.ones(0) if part.weight is None else part.weight for part in parts]
    has_weights, has_fractions = backend.sum_over_shards(
        np.array(
            [any((own != 1).any() for own in weights), any((own != np.floor(own)).any() for own in weights)]
        )
    )
    totals = backend.sum_over_shards(
        np.array([own.sum() or len(part.row) for own, part in zip(weights, parts, strict=True)], float)
    )
    is_whole = not (criterion.sums_targets or divides or has_fractions or totals.max() >= 2**31)

    size, unit = np.array([len(part.row) for part in parts]), np.ones(len(parts))
    row, target = (_joined([part[field] for part in parts]) for field in range(2))
    if criterion.sums_targets:
        highest = [max(part.target.max(initial=0), -part.target.min(initial=0)) for part in parts]
        exponent = np.frexp(backend.max_over_shards(np.array(highest)))[1]
        unit = np.where(abs(exponent) < 100, 1, np.ldexp(1.0, exponent - 1))
        target = target if (unit == 1).all() else target / unit.repeat(size)
    weight = None
    if has_weights:
        weight = _joined([own if len(own) else np.ones(n) for own, n in zip(weights, size, strict=True)])
        weight = weight.astype(np.int32 if is_whole else np.float64, copy=False)
    entries = Entries(row, target, weight, np.ones(len(row)) if divides else None)
    return Roots(backend.hold(entries, size), is_whole, bool(has_weights), unit)


def _entries_of(sample: Sample, targets: Ints | Floats) -> Entries:
    if sample.weights is None or sample.weights.all():
        return Entries(np.arange(len(targets), dtype=np.int32), targets, sample.weights, None)
    rows = np.flatnonzero(sample.weights > 0)
    return Entries(rows.astype(np.int32), targets[rows], sample.weights[rows], None)


def _joined(arrays: list) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

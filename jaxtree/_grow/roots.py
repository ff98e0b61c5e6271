"""The first level: an entry for each row of each tree's sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.criteria.base import Criterion
from jaxtree._grow.entries import Entries, Groups, Target, arrays_in
from jaxtree._runtime.namespace import NUMPY, Floats


@dataclass(frozen=True)
class Bag:
    """One tree to grow."""

    weights: Floats | None = None  # for each row; 0 leaves it out
    seed: int = 0  # for max_features and random cuts
    fractions: Floats | None = None  # of each row, for a root that stands for a node further down


class Roots(NamedTuple):
    groups: Groups
    is_whole: bool  # the weights can be summed as they are, in int32
    is_weighted: bool
    target_unit: Annotated[Floats, "tree"]  # a power of two that keeps the targets' squares finite


def make_roots(
    backend: Backend, criterion: Criterion, targets: Target, samples: list[Bag], divides: bool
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
    bare = [part._replace(weight=None, fraction=None) for part in parts]
    row, *arrays = map(_joined, zip(*(part.arrays() for part in bare), strict=True))
    if criterion.squares_targets:
        highest = [
            max(max(own.max(initial=0), -own.min(initial=0)) for own in arrays_in(part.target))
            for part in parts
        ]
        exponent = np.frexp(backend.max_over_shards(np.array(highest)))[1]
        unit = np.where(abs(exponent) < 100, 1, np.ldexp(1.0, exponent - 1))
        arrays = arrays if (unit == 1).all() else [own / unit.repeat(size) for own in arrays]
    weight = None
    if has_weights:
        weight = _joined([own if len(own) else np.ones(n) for own, n in zip(weights, size, strict=True)])
        weight = weight.astype(np.int32 if is_whole else np.float64, copy=False)
    fraction = None
    if divides:
        fraction = _joined([np.ones(len(own.row)) if own.fraction is None else own.fraction for own in parts])
    entries = Entries(row, bare[0].with_arrays([row, *arrays]).target, weight, fraction)
    return Roots(backend.hold(entries, size), is_whole, bool(has_weights), unit)


def _entries_of(sample: Bag, targets: Target) -> Entries:
    rows = np.arange(len(arrays_in(targets)[0]), dtype=np.int32)
    entries = Entries(rows, targets, sample.weights, sample.fractions)
    if sample.weights is None or sample.weights.all():
        return entries
    return entries.at(NUMPY, np.flatnonzero(sample.weights > 0))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

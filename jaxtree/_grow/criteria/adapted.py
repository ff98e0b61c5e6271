"""A user's criterion, as the grower sees it."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from jaxtree._distributed.processes import Processes
from jaxtree._grow.criteria.base import Criterion, Description, Part, Term, Totals, real
from jaxtree._grow.entries import Target
from jaxtree._grow.fixed_point import Scales
from jaxtree._runtime.namespace import NUMPY, Floats, Ints, Namespace
from jaxtree._tree import user_criterion as user

_MOST_SUMS = 4_096
_ROUNDING = 1e-9  # how far a user's formula may miss 0 or 1


@dataclass(frozen=True)
class Adapted(Criterion):
    """The sums are the user's, each divided by a power of two, and then the weight.

    If every row adds 1 to just one sum, as in counting classes, an entry carries only that sum's number.
    """

    may_refuse = needs_scale = True

    user: user.Criterion = field(compare=False)
    identity: Hashable  # equal for equal criteria, so that they share kernels
    n_classes: int
    n_values: int
    n_own: int
    sizes: tuple[float, ...] | None  # the powers of two; None when counting

    @property
    def sums_targets(self) -> bool:  # type: ignore[override]
        return self.sizes is not None

    @property
    def n_sums(self) -> int:
        return self.n_own + self.sums_targets

    def numbers(self, target: Target) -> list[Floats]:
        return list(target) if self.sums_targets else []

    def unit(self, scales: Scales) -> Floats:
        return scales.deviation**0

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        if self.sizes is None:
            return [Term(target, weight)]
        return [
            *(Term(channel, weight * own) for channel, own in enumerate(target)),
            Term(self.n_own, weight),
        ]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return sums[self.n_own] if self.sums_targets else xp.sum_rows(lambda own: own, sums[: self.n_own])

    def _own_sums(self, sums: Ints, scale: Floats | float | None) -> Floats:
        own = real(sums[: self.n_own]) / scale
        return own if self.sizes is None else own * np.array(self.sizes)[:, None]

    @np.errstate(all="ignore")
    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        cost = real(part.weight) * self.user.impurity(self._own_sums(part.sums, whole.scale), xp.module)
        return xp.where(xp.isfinite(cost), cost, np.nan)

    def level(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return _values(self.user, self._own_sums(part.sums, scales.weight), xp)[-1]

    @property
    def n_line_ups(self) -> int:
        return 1 if self.n_classes == 2 else self.n_values

    @np.errstate(all="ignore")
    def line_up(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        value, usual = (
            _values(self.user, self._own_sums(own.sums, node.scale), xp)[1 if self.n_classes == 2 else index]
            for own in (part, node)
        )
        key = value / (abs(value) + xp.where(usual == 0, 1, abs(usual)))
        return xp.where(xp.isfinite(key), key, 0)

    @np.errstate(all="ignore")
    def describe(self, totals: Totals) -> Description:
        scale = 1.0 if totals.scales is None else totals.scales.weight
        sums, weight = self._own_sums(totals.sums, scale), self.weight(NUMPY, totals.sums) / scale
        impurity, value = np.asarray(self.user.impurity(sums, np), float), _values(self.user, sums, NUMPY).T
        name = type(self.user).__name__
        if impurity.shape != weight.shape or value.shape != (len(weight), self.n_values):
            raise ValueError(
                f"The criterion {name} is given the sums of many nodes at once, and must answer for each. "
                "Work along the first axis only, as in sums.sum(axis=0)."
            )
        if not (np.isfinite(impurity).all() and np.isfinite(value).all()):
            raise ValueError(
                f"The criterion {name} gave a node an impurity or a value that is not finite. Where the "
                "value is undefined, make the impurity NaN too: no test then makes such a branch."
            )
        if (impurity < -_ROUNDING * abs(sums).max(axis=0) / weight).any():
            raise ValueError(
                f"The criterion {name} gave the impurity {impurity.min():g}, and it must be at least 0. "
                "Add a constant, which changes no gain."
            )
        if self.n_classes and not ((value >= 0).all() and (abs(value.sum(axis=1) - 1) < _ROUNDING).all()):
            raise ValueError(
                f"In a classifier, the value of the criterion {name} must be class shares that add up to 1. "
                "For other values, use a regressor."
            )
        if self.sizes is None:
            are_alike = np.count_nonzero(sums, axis=0) == 1
        else:
            assert totals.extremes is not None
            are_alike = (totals.extremes[1::2] == -totals.extremes[2::2]).all(axis=0)
        return Description(impurity.clip(0), value, are_alike | (impurity <= 0))


def adapt(
    user: user.Criterion, targets: Ints | Floats, n_classes: int, processes: Processes
) -> tuple[Adapted, Target]:
    """The criterion, and what the entries carry."""
    with processes.failing_together():
        amounts = _amounts(user, targets.astype(np.intp) if n_classes else targets.copy())
    if len(set(processes.gather(len(amounts)))) > 1:
        raise ValueError(
            f"The criterion {type(user).__name__} gave more sums in some processes than in others. "
            "Make their number independent of which rows a process has."
        )
    is_counting = ((amounts == 0) | (amounts == 1)).all() and (amounts.sum(axis=0) == 1).all()
    if processes.any(not is_counting):
        largest = processes.max(abs(amounts.astype(np.float64)).max(axis=1, initial=0))
        sizes = tuple(np.ldexp(1.0, np.frexp(largest)[1]).tolist())
        target = tuple(own.astype(np.float64) / size for own, size in zip(amounts, sizes, strict=True))
    else:
        sizes, target = None, amounts.argmax(axis=0).astype(np.int8 if len(amounts) < 128 else np.int16)
    n_values = len(_values(user, amounts.sum(axis=1, keepdims=True, dtype=np.float64), NUMPY))
    if n_classes and n_values != n_classes:
        raise ValueError(
            f"In a classifier, the value of the criterion {type(user).__name__} must be a share for each of "
            f"the {n_classes} classes, but it has {n_values} numbers. For other values, use a regressor."
        )
    return Adapted(user, _identity(user), n_classes, n_values, len(amounts), sizes), target


def _amounts(user: user.Criterion, y: Ints | Floats) -> np.ndarray:
    """[sum, row]"""
    parts, name = user.sums(y), type(user).__name__
    if not 0 < len(parts) <= _MOST_SUMS or any(np.shape(own) != (len(y),) for own in parts):
        raise ValueError(
            f"The sums of the criterion {name} must be a list of 1 to {_MOST_SUMS:,} arrays, each with a "
            f"number for every one of the {len(y):,} rows. If yours has a row for each row, transpose it."
        )
    amounts = np.asarray(parts)
    if amounts.dtype.kind not in "biuf" or not np.isfinite(amounts).all():
        raise ValueError(f"The sums of the criterion {name} must be finite numbers. Check them for this y.")
    return amounts


@np.errstate(all="ignore")
def _values(user: user.Criterion, sums: Floats, xp: Namespace) -> Floats:
    """[value, set of rows]"""
    return xp.atleast_2d(xp.asarray(user.value(sums, xp.module), np.float64))


def _identity(user: user.Criterion) -> Hashable:
    try:
        return type(user), pickle.dumps(vars(user))
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()

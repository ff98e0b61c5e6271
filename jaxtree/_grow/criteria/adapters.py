"""Criteria that wrap others: the mean over several outputs, and a user's own criterion."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise

import numpy as np

from jaxtree._distributed.processes import Processes
from jaxtree._grow.criteria.base import (
    BaseCriterion,
    Candidates,
    Description,
    Part,
    TargetNoise,
    Term,
    Totals,
    real,
)
from jaxtree._grow.state import Extremes, Scales, Target, fixed_point_scales
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints, Namespace
from jaxtree._tree import Criterion

# An output whose range is smaller still, beside that of all, is described on its own scale.
_MAX_FINER = 2**4


_MAX_SUMS = 4_096
_ROUNDING = 1e-9  # how far a user's formula may miss 0 or 1


@dataclass(frozen=True)
class MultiOutput(BaseCriterion):
    """The mean of one criterion for each output. Their statistics lie end to end, on one fixed point."""

    outputs: tuple[BaseCriterion, ...]

    def __post_init__(self) -> None:
        for flag in ("sums_targets", "squares_targets", "uses_ratio", "may_refuse"):
            object.__setattr__(self, flag, getattr(self.outputs[0], flag))

    @cached_property
    def _spans(self) -> list[slice]:
        return [
            slice(*ends)
            for ends in pairwise(accumulate((output.n_sums for output in self.outputs), initial=0))
        ]

    def _by_output(self, *parts: Part) -> Iterator[tuple[BaseCriterion, list[Part]]]:
        for output, span in zip(self.outputs, self._spans, strict=True):
            yield output, [part._replace(sums=part.sums[span]) for part in parts]

    @property
    def n_sums(self) -> int:
        return self._spans[-1].stop

    def for_totals(self) -> MultiOutput:
        return MultiOutput(tuple(output.for_totals() for output in self.outputs))

    def encode(self, targets: Ints | Floats) -> Target:
        return tuple(
            output.encode(column.copy()) for output, column in zip(self.outputs, targets.T, strict=True)
        )

    def numbers(self, target: Target) -> list[Floats]:
        return [
            array
            for output, column in zip(self.outputs, target, strict=True)
            for array in output.numbers(column)
        ]

    def unit(self, scales: Scales) -> Floats:
        return self.outputs[0].unit(scales)

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        return [
            Term(
                (statistic if isinstance(statistic, int) else statistic.astype(np.int32)) + span.start, amount
            )
            for index, (output, span) in enumerate(zip(self.outputs, self._spans, strict=True))
            for statistic, amount in output.terms(target[index], weight, scales and scales.of_output(index))
        ]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return self.outputs[0].weight(xp, sums)

    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        first, *others = (output.cost(xp, *parts) for output, parts in self._by_output(part, whole))
        return sum(others, first) / len(self.outputs)

    def describe(self, xp: Namespace, totals: Totals) -> Description:
        described = (
            output.describe(xp, own)
            for output, own in zip(self.outputs, self._totals_by_output(xp, totals), strict=True)
        )
        impurity, value, is_pure = zip(*described, strict=True)
        return Description(
            reduce(xp.add, impurity) / len(self.outputs), xp.hstack(value), xp.stack(is_pure).all(axis=0)
        )

    def _totals_by_output(self, xp: Namespace, totals: Totals) -> list[Totals]:
        """Return each output's totals. Where several need new sums, one pass serves them all."""
        if not self.sums_targets:
            return [totals._replace(sums=totals.sums[span]) for span in self._spans]
        assert totals.scales is not None and totals.extremes is not None
        extremes = [totals.extremes[np.array([0, row, row + 1])] for row in range(1, len(totals.extremes), 2)]
        scales = [_finer_where_narrow(xp, totals.scales, own) for own in extremes]
        is_finer = xp.stack([own.deviation != totals.scales.deviation for own in scales]).any(axis=0)
        sums = totals.sums
        if xp.may_have(is_finer):
            sums = xp.where(is_finer, totals.sum_again(is_finer, Scales.of_outputs(scales)), sums)
        each = [
            Totals(sums[span], own_scales, own_extremes, totals.sum_again)
            for span, own_scales, own_extremes in zip(self._spans, scales, extremes, strict=True)
        ]

        # An output may ask for its sums once more. A trial collects what each would ask.
        wanted: list[Bools] = []

        def note(index: int, is_wanted: Bools, other_scales: Scales) -> Ints:
            wanted.append(is_wanted)
            scales[index] = other_scales
            return each[index].sums

        for index, output in enumerate(self.outputs):
            output.describe(xp, each[index]._replace(sum_again=partial(note, index)))
        again = totals.sum_again(xp.stack(wanted).any(axis=0), Scales.of_outputs(scales)) if wanted else sums
        return [
            own._replace(sum_again=lambda *_, span=span: again[span])
            for own, span in zip(each, self._spans, strict=True)
        ]

    @property
    def n_category_orders(self) -> int:
        return sum(output.n_category_orders for output in self.outputs)

    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        keys = [
            output.order_key(xp, number, parts[0], parts[1], impurity * len(self.outputs))
            for output, parts in self._by_output(part, node)
            for number in range(output.n_category_orders)
        ]
        return xp.stack(keys)[index]

    def noise(self, xp: Namespace, sums: Ints, scales: Scales | None, impurity: Floats) -> TargetNoise:
        # The outputs may all stray together, so they count as one direction.
        spans = self.for_totals()._spans
        sizes = [
            output.noise(xp, sums[span], scales, impurity).size
            for output, span in zip(self.outputs, spans, strict=True)
        ]
        return TargetNoise(
            reduce(xp.add, sizes) / len(sizes), xp.ones(impurity.shape), xp.ones(impurity.shape)
        )

    def threshold_penalty(self, xp: Namespace, n_thresholds: Ints, weight: Floats) -> Floats | float:
        return self.outputs[0].threshold_penalty(xp, n_thresholds, weight)

    def rank(self, xp: Namespace, candidates: Candidates, gain: Floats) -> tuple[Floats, Bools]:
        return self.outputs[0].rank(xp, candidates, gain)


def _finer_where_narrow(xp: Namespace, shared: Scales, extremes: Extremes) -> Scales:
    """Return one output's scales, given its own extremes."""
    finer = Scales(*fixed_point_scales(xp, False, xp.ones(extremes.shape[1]), extremes))
    is_narrow = (finer.deviation > _MAX_FINER * shared.deviation) & (extremes[1] > -extremes[2])
    return shared._replace(
        centre=xp.where(is_narrow, finer.centre, shared.centre),
        deviation=xp.where(is_narrow, finer.deviation, shared.deviation),
    )


@dataclass(frozen=True)
class UserCriterion(BaseCriterion):
    """A user's `Criterion`, adapted to the grower.

    The statistics are the user's sums, each divided by a power of two, and then the weight. If every row
    adds 1 to just one sum, as in counting classes, a sample carries only that sum's index.
    """

    may_refuse = needs_scale = True

    user: Criterion = field(compare=False)
    identity: Hashable  # equal for equal criteria, so that they share kernels
    n_classes: int
    n_values: int
    n_user_sums: int
    sizes: tuple[float, ...] | None  # the powers of two; None when counting

    @property
    def sums_targets(self) -> bool:  # type: ignore[override]
        return self.sizes is not None

    @property
    def n_sums(self) -> int:
        return self.n_user_sums + self.sums_targets

    def numbers(self, target: Target) -> list[Floats]:
        return list(target) if self.sums_targets else []

    def unit(self, scales: Scales) -> Floats:
        return scales.deviation**0

    def terms(self, target: Target, weight: Ints | Floats | int, scales: Scales | None) -> list[Term]:
        if self.sizes is None:
            return [Term(target, weight)]
        return [
            *(Term(statistic, weight * values) for statistic, values in enumerate(target)),
            Term(self.n_user_sums, weight),
        ]

    def weight(self, xp: Namespace, sums: Ints) -> Ints:
        return (
            sums[self.n_user_sums]
            if self.sums_targets
            else xp.sum_rows(lambda values: values, sums[: self.n_user_sums])
        )

    def _user_sums(self, sums: Ints, scale: Floats | float | None) -> Floats:
        values = real(sums[: self.n_user_sums]) / scale
        return values if self.sizes is None else values * np.array(self.sizes)[:, None]

    @np.errstate(all="ignore")
    def cost(self, xp: Namespace, part: Part, whole: Part) -> Floats:
        cost = real(part.weight) * self.user.impurity(self._user_sums(part.sums, whole.scale), xp.module)
        return xp.where(xp.isfinite(cost), cost, np.nan)

    def monotonic_value(self, xp: Namespace, part: Part, scales: Scales) -> Floats:
        return _values(self.user, self._user_sums(part.sums, scales.weight), xp)[-1]

    @property
    def n_category_orders(self) -> int:
        return 1 if self.n_classes == 2 else self.n_values

    @np.errstate(all="ignore")
    def order_key(self, xp: Namespace, index: Ints | int, part: Part, node: Part, impurity: Floats) -> Floats:
        value, usual = (
            _values(self.user, self._user_sums(side.sums, node.scale), xp)[
                1 if self.n_classes == 2 else index
            ]
            for side in (part, node)
        )
        key = value / (abs(value) + xp.where(usual == 0, 1, abs(usual)))
        return xp.where(xp.isfinite(key), key, 0)

    @np.errstate(all="ignore")
    def describe(self, xp: Namespace, totals: Totals) -> Description:
        scale = 1.0 if totals.scales is None else totals.scales.weight
        sums, weight = self._user_sums(totals.sums, scale), self.weight(xp, totals.sums) / scale
        impurity = xp.asarray(self.user.impurity(sums, xp.module), float)
        value = _values(self.user, sums, xp).T
        if not xp.is_remote:  # a traced array has no values to check
            self._check(sums, weight, impurity, value)
        if self.sizes is None:
            are_alike = xp.count_nonzero(sums, axis=0) == 1
        else:
            assert totals.extremes is not None
            are_alike = (totals.extremes[1::2] == -totals.extremes[2::2]).all(axis=0)
        return Description(impurity.clip(0), value, are_alike | (impurity <= 0))

    def _check(self, sums: Floats, weight: Floats, impurity: Floats, value: Floats) -> None:
        """Raise a ValueError unless the user's answers for some nodes can be used."""
        name = type(self.user).__name__
        if impurity.shape != weight.shape or value.shape != (len(weight), self.n_values):
            raise ValueError(
                f"The criterion {name} is given the sums of many nodes at once, and must answer for each. "
                "Work along the first axis only, as in sums.sum(axis=0)."
            )
        if not (np.isfinite(impurity).all() and np.isfinite(value).all()):
            raise ValueError(
                f"The criterion {name} gave a node an impurity or a value that is not finite. Where the "
                "value is undefined, make the impurity NaN too: no split then makes such a branch."
            )
        if (impurity < -_ROUNDING * abs(sums).max(axis=0) / weight).any():
            raise ValueError(
                f"The criterion {name} gave the impurity {impurity.min():g}, and it must be at least 0. "
                "Add a constant, which changes no gain."
            )
        if self.n_classes and not ((value >= 0).all() and (abs(value.sum(axis=1) - 1) < _ROUNDING).all()):
            raise ValueError(
                f"In a classifier, the value of the criterion {name} must be probabilities that add up to 1. "
                "For other values, use a regressor."
            )


def adapt_criterion(
    user: Criterion, targets: Ints | Floats, n_classes: int, processes: Processes
) -> tuple[UserCriterion, Target]:
    """Check a user's criterion on these targets.

    Return its adapter, and the targets that the samples carry.
    """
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
        target = tuple(values.astype(np.float64) / size for values, size in zip(amounts, sizes, strict=True))
    else:
        sizes, target = None, amounts.argmax(axis=0).astype(np.int8 if len(amounts) < 128 else np.int16)
    n_values = len(_values(user, amounts.sum(axis=1, keepdims=True, dtype=np.float64), NUMPY))
    if n_classes and n_values != n_classes:
        raise ValueError(
            f"In a classifier, the value of the criterion {type(user).__name__} must be a probability for "
            f"each of the {n_classes} classes, but it has {n_values} numbers. "
            "For other values, use a regressor."
        )
    return UserCriterion(user, _identity(user), n_classes, n_values, len(amounts), sizes), target


def _amounts(user: Criterion, y: Ints | Floats) -> np.ndarray:
    """Return what each row adds to each of the user's sums, as [sum, row]."""
    parts, name = user.sums(y), type(user).__name__
    if not 0 < len(parts) <= _MAX_SUMS or any(np.shape(values) != (len(y),) for values in parts):
        raise ValueError(
            f"The sums of the criterion {name} must be a list of 1 to {_MAX_SUMS:,} arrays, each with a "
            f"number for every one of the {len(y):,} rows. If yours has a row for each row, transpose it."
        )
    amounts = np.asarray(parts)
    if amounts.dtype.kind not in "biuf" or not np.isfinite(amounts).all():
        raise ValueError(f"The sums of the criterion {name} must be finite numbers. Check them for this y.")
    return amounts


@np.errstate(all="ignore")
def _values(user: Criterion, sums: Floats, xp: Namespace) -> Floats:
    """Return the user's values of some sets of rows, as [value, set]."""
    return xp.atleast_2d(xp.asarray(user.value(sums, xp.module), np.float64))


def _identity(user: Criterion) -> Hashable:
    """Return a key that is equal for equal criteria."""
    try:
        return type(user), pickle.dumps(vars(user))
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()

"""From the rules and the targets to a criterion."""

from __future__ import annotations

from collections.abc import Callable

from jaxtree._distributed.processes import Processes
from jaxtree._grow.criteria.adapted import adapt
from jaxtree._grow.criteria.base import Criterion
from jaxtree._grow.criteria.classes import J48, ClassCriterion, Entropy, GainRatio, Gini
from jaxtree._grow.criteria.costs import Costly
from jaxtree._grow.criteria.poisson import Poisson
from jaxtree._grow.criteria.several import Several
from jaxtree._grow.criteria.squared_error import SquaredError
from jaxtree._grow.entries import Target
from jaxtree._grow.rules import GrowthParams
from jaxtree._runtime.namespace import Floats, Ints

ClassCounts = int | tuple[int, ...]  # 0 for regression; a tuple for several outputs

_OF_NUMBERS: dict[str, Criterion] = {"squared_error": SquaredError(), "poisson": Poisson()}
_OF_CLASSES: dict[str, Callable[[int], ClassCriterion]] = {
    "gini": Gini,
    "entropy": Entropy,
    "gain_ratio": GainRatio,
    "j48": J48,
}


def criterion_for(
    rules: GrowthParams, targets: Ints | Floats, n_classes: ClassCounts, processes: Processes
) -> tuple[Criterion, Target]:
    """The criterion, and what the entries carry. `targets` is [row], or [row, output]."""
    counts = n_classes if isinstance(n_classes, tuple) else (n_classes,)
    if not isinstance(name := rules.criterion, str):
        adapted, target = adapt(name, targets, counts[0], processes)
        if rules.monotonic_cst is not None and adapted.n_values > 1 and not counts[0]:
            raise ValueError(
                f"monotonic_cst needs one number to keep in order, but the criterion {type(name).__name__} "
                f"gives {adapted.n_values} values. Leave it out, or give one."
            )
        return adapted, target
    each: list[Criterion]
    if name in _OF_NUMBERS:
        each = [_OF_NUMBERS[name]] * (1 if targets.ndim == 1 else targets.shape[1])
    elif rules.cost_matrix is not None and counts[0] > 1:
        each = [Costly.of(_OF_CLASSES[name](counts[0]), rules.cost_matrix)]
    else:
        each = [_OF_CLASSES[name](count) for count in counts]
    criterion = each[0] if len(each) == 1 else Several(tuple(each))
    return criterion, criterion.encode(targets)

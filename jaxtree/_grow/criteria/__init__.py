"""The split criteria. Each says what a sample adds to a node's statistics, and what those are worth."""

from __future__ import annotations

from collections.abc import Callable

from jaxtree._distributed.processes import Processes
from jaxtree._grow.criteria.adapters import MultiOutput, adapt_criterion
from jaxtree._grow.criteria.base import BaseCriterion
from jaxtree._grow.criteria.classification import J48, ClassCriterion, CostSensitive, Entropy, GainRatio, Gini
from jaxtree._grow.criteria.regression import Poisson, SquaredError
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import Target
from jaxtree._runtime.namespace import Floats, Ints

ClassCounts = int | tuple[int, ...]  # 0 for regression; a tuple for several outputs

_FOR_REGRESSION: dict[str, BaseCriterion] = {"squared_error": SquaredError(), "poisson": Poisson()}
_FOR_CLASSIFICATION: dict[str, Callable[[int], ClassCriterion]] = {
    "gini": Gini,
    "entropy": Entropy,
    "gain_ratio": GainRatio,
    "j48": J48,
}


def make_criterion(
    params: GrowthParams, targets: Ints | Floats, n_classes: ClassCounts, processes: Processes
) -> tuple[BaseCriterion, Target]:
    """Return the criterion that the parameters name, and the targets in the form that it sums.

    `targets` is [row] or [row, output].
    """
    counts = n_classes if isinstance(n_classes, tuple) else (n_classes,)
    if not isinstance(name := params.criterion, str):
        adapted, target = adapt_criterion(name, targets, counts[0], processes)
        if params.monotonic_cst is not None and adapted.n_values > 1 and not counts[0]:
            raise ValueError(
                f"monotonic_cst needs one number to keep in order, but the criterion {type(name).__name__} "
                f"gives {adapted.n_values} values. Leave it out, or give one."
            )
        return adapted, target
    each: list[BaseCriterion]
    if name in _FOR_REGRESSION:
        each = [_FOR_REGRESSION[name]] * (1 if targets.ndim == 1 else targets.shape[1])
    elif params.cost_matrix is not None and counts[0] > 1:
        each = [CostSensitive.from_matrix(_FOR_CLASSIFICATION[name](counts[0]), params.cost_matrix)]
    else:
        each = [_FOR_CLASSIFICATION[name](count) for count in counts]
    criterion = each[0] if len(each) == 1 else MultiOutput(tuple(each))
    return criterion, criterion.encode(targets)

"""What a tree's nodes say of a target, as numbers and in words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxtree._data import shortest
from jaxtree._export.arguments import check_names
from jaxtree._export.unwrap import Unwrapped
from jaxtree._runtime.printable import told_apart
from jaxtree._tree import FittedTree

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

IMPURITY_NAMES = {
    "gini": "gini",
    "poisson": "poisson",
    **dict.fromkeys(["entropy", "log_loss", "gain_ratio"], "entropy"),
    **dict.fromkeys(["squared_error", "friedman_mse"], "variance"),
}


@dataclass(frozen=True)
class Classes:
    names: list[object]
    shares: np.ndarray  # [node, class]
    chosen: np.ndarray  # [node]: the predicted class
    target: int | None = None  # the class whose rate every node shows

    @cached_property
    def labels(self) -> list[str]:
        return told_apart(self.names)

    @cached_property
    def nouns(self) -> list[str]:
        """The labels as they stand after a share, where a bare number would be a riddle."""
        return [f"class {label}" if re.fullmatch(r"-?[\d.]+", label) else label for label in self.labels]

    @cached_property
    def rates(self) -> np.ndarray:
        """Each node's share of the target class, or else of the class that it predicts."""
        return self.shares[np.arange(len(self.chosen)), self.chosen if self.target is None else self.target]

    def prediction(self, node: int) -> str:
        return self.labels[self.chosen[node]]

    def summary(self, node: int) -> str:
        """For a node that does not show its prediction."""
        noun = self.nouns[self.chosen[node] if self.target is None else self.target]
        return f"{percent(self.rates[node], 1)} {noun}"

    def spread(self, node: int) -> str:
        """For a node that does."""
        return percent(self.rates[node], 1) if self.target is None else self.summary(node)


@dataclass(frozen=True)
class Numbers:
    means: np.ndarray  # [node]
    deviations: np.ndarray | None  # known only where the impurity is this one output's variance
    decimals: int | None
    noun: str = "mean"

    def prediction(self, node: int) -> str:
        return self.quantity(self.means[node])

    def summary(self, node: int) -> str:
        return f"{self.noun} {self.prediction(node)}"

    def spread(self, node: int) -> str:
        return "" if self.deviations is None else f"std {self.quantity(self.deviations[node])}"

    @cached_property
    def unit(self) -> float:
        """A difference this small must still show."""
        scale = np.ptp(self.means / 4) if self.deviations is None else self.deviations[0]
        return min(float(scale) / 100, 1.0)

    def quantity(self, value: float) -> str:
        """Four digits, or as many as tell the leaves apart when the target is far from zero."""
        if self.decimals is not None:
            return shortest(round(float(value), self.decimals))
        digits = 15
        if self.unit and value and math.isfinite(value):
            needed = math.floor(math.log10(abs(value))) - math.floor(math.log10(self.unit)) + 1
            digits = min(max(needed, 4), 15)
        return f"{float(f'{value:.{digits}g}') + 0.0:.15g}"


Outcome = Classes | Numbers


def outcomes_of(
    source: Unwrapped, class_names: Iterable[object] | bool | None, target_class: object, decimals: int | None
) -> list[Outcome]:
    """One for each output."""
    trees = source.model._trees[0].each_output()
    if isinstance(class_names, bool):  # scikit-learn's way to ask for labels, which are always shown here
        class_names = None
    if len(trees) > 1 or trees[0].classes is None:
        reason = "is a regressor" if trees[0].classes is None else "has several outputs"
        for parameter, value in {"class_names": class_names, "target_class": target_class}.items():
            if value is not None:
                raise ValueError(f"{parameter} was given, but the model {reason}. Leave it out.")

    def outcome(tree: FittedTree) -> Outcome:
        if tree.classes is None:
            impurity = impurity_name(source.model)
            deviations = (
                np.sqrt(tree.impurity.clip(0)) if impurity == "variance" and len(trees) == 1 else None
            )
            return Numbers(
                tree.value[:, 0], deviations, decimals, "value" if impurity == "impurity" else "mean"
            )
        own = tree.classes.tolist()
        names = check_names(class_names, own, "class_names")
        chosen = (source.cutoff or tree).choose(tree.value)
        return Classes(names, tree.value, chosen, _find_class(target_class, own, names))

    return [outcome(tree) for tree in trees]


def impurity_name(model: Model) -> str:
    criterion = getattr(model, "criterion", "entropy")
    is_plain = isinstance(criterion, str) and model._trees[0].costs is None
    return IMPURITY_NAMES.get(criterion, "impurity") if is_plain else "impurity"


def _find_class(wanted: object, own: list[object], names: list[object]) -> int | None:
    if wanted is None:
        return None
    for labels in (own, names):
        if np.ndim(wanted) == 0 and wanted in labels:  # type: ignore[arg-type]
            return labels.index(wanted)
    choices = ", ".join(map(repr, own[:10])) + (f" and {len(own) - 10:,} more" if len(own) > 10 else "")
    raise ValueError(f"target_class is {wanted!r}, which is not a class of the model. Give one of {choices}.")


def percent(share: float, decimals: int) -> str:
    """Only all is 100%, and only none is 0%."""
    step = 10.0**-decimals
    rounded = round(100 * float(share), decimals)
    if rounded == 100 and share < 1 - 1e-12:
        return f">{100 - step:g}%"
    return f"<{step:g}%" if rounded == 0 and share > 0 else f"{rounded:g}%"

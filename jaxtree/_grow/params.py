"""What the grower is asked to do: the growth parameters, and each tree's sample of the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxtree._runtime.namespace import Floats
from jaxtree._tree import Criterion

CriterionName = Literal["gini", "entropy", "gain_ratio", "j48", "squared_error", "poisson"]
Missing = Literal["auto", "fractional", "learned"]
CategoricalSplit = Literal["subset", "one_vs_rest", "multiway"]


class ForcedSplit(NamedTuple):
    """A split that the user asks for. With neither a threshold nor categories, it is the column's best."""

    column: int
    threshold: float | None = None
    categories: tuple[int, ...] | None = None  # the codes that take the first branch


@dataclass(frozen=True)
class ChanceRule:
    """Which features the correction for chance applies to, and how strictly."""

    min_categories: int = 0  # a feature with fewer keeps its whole gain; a numeric one has none
    multiple: float = 1.0  # of the gain on noise, in the penalty
    doubled_above: int | None = None  # categories, above which a feature's penalty is doubled
    may_refuse: bool = False  # if so, a node can stay a leaf although a corrected feature splits it


@dataclass(frozen=True)
class GrowthParams:
    """An estimator's growth parameters, validated, with fractions of the table turned into counts."""

    criterion: CriterionName | Criterion = "gini"
    categorical_split: CategoricalSplit = "subset"
    missing: Missing = "fractional"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    reuse_features: bool = True
    epsilon: float = 0.0  # a leaf when the gain (for "gain_ratio", the ratio) is below it
    min_objects: float = 2.0  # for "j48", in place of the min_* limits
    splitter: Literal["best", "random"] = "best"
    monotonic_cst: tuple[int, ...] | None = None  # for each column: 1 rising, -1 falling, 0 free
    cost_matrix: tuple[tuple[float, ...], ...] | None = None  # [true class][predicted class]
    forced_splits: tuple[ForcedSplit, ...] = ()  # one for each of the first levels
    lookahead: int = 0  # the splits that a node tries out; above 1, it needs `max_depth`
    correct_for_chance: ChanceRule | None = None

    @property
    def is_fractional(self) -> bool:
        """Whether a sample that lacks a split's value may go down every branch."""
        return self.missing != "learned"


@dataclass(frozen=True)
class Bag:
    """The rows that one tree is grown from, and its seed."""

    weights: Floats | None = None  # for each row; 0 leaves it out
    seed: int = 0  # for max_features and random thresholds
    fractions: Floats | None = None  # of each row, for a root that stands for a node further down

"""What the grower is asked to do."""

from dataclasses import dataclass
from typing import Literal

from jaxtree._tree import Criterion

CriterionName = Literal["gini", "entropy", "gain_ratio", "j48", "squared_error", "poisson"]
CategoricalSplit = Literal["subset", "one_vs_rest", "multiway"]


@dataclass(frozen=True)
class GrowthParams:
    """An estimator's parameters, checked, and with fractions of the table turned into counts."""

    criterion: CriterionName | Criterion = "gini"
    categorical_split: CategoricalSplit = "subset"
    missing: Literal["fractional", "learned"] = "fractional"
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
    lookahead: int = 0  # the tests that a node tries out; above 1, it needs `max_depth`
    correct_for_chance: bool = False

    @property
    def is_steered(self) -> bool:
        """Whether a search needs to know each lane's column."""
        return self.splitter == "random" or self.monotonic_cst is not None

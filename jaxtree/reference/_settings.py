"""The parameters, under the estimators' names."""

from dataclasses import dataclass
from typing import Any

TOLERANCE = 1e-10  # relative

OF_NUMBERS = ("squared_error", "friedman_mse", "poisson")
CHOICES = {
    "criterion": ("gini", "entropy", "log_loss", "gain_ratio", "j48", *OF_NUMBERS),
    "splitter": ("best", "random", "middle"),
    "categorical_split": ("subset", "one_vs_rest", "multiway"),
    "missing": ("fractional", "learned"),
    "pruning": (None, "pre", "reduced_error", "cost_complexity", "pessimistic"),
    "pruning_loss": ("error", "brier"),
    "ccp_cost": ("impurity", "error"),
}


@dataclass
class Settings:
    criterion: Any = "gini"
    is_regression: bool = False  # needed only with a user's criterion
    categorical_split: str = "subset"
    categorical_features: Any = "from_dtype"
    missing: str = "fractional"
    class_weight: Any = None
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    reuse_features: bool = True
    epsilon: float = 0.0
    min_objects: float = 2
    collapse: bool = True
    pruning: str | None = None
    pruning_loss: str = "error"
    prune_ties: bool = True
    ccp_alpha: float = 0.0
    ccp_cost: str = "impurity"
    confidence: float = 0.25
    subtree_raising: bool = True
    splitter: str = "best"
    monotonic_cst: Any = None
    cost_matrix: Any = None
    ordered_features: Any = None
    random_state: int | None = None
    lookahead: int = 0
    correct_for_chance: bool = False
    shrinkage: float = 0.0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices and not hasattr(getattr(self, name), "sums"):
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if self.lookahead and self.max_depth is None:
            raise ValueError("lookahead needs max_depth.")
        self.is_regression |= self.criterion in OF_NUMBERS
        if self.criterion == "j48":
            self.categorical_split, self.missing = "multiway", "fractional"


def reaches(amount: float, limit: float) -> bool:
    """`amount >= limit`, forgiving rounding."""
    return amount >= limit * (1 - TOLERANCE)


def first_largest(amounts: list[float]) -> int:
    return next(i for i, amount in enumerate(amounts) if reaches(amount, max(amounts)))

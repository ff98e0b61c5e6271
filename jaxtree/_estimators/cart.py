"""CART trees."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

from jaxtree._estimators.base import Classifier, Regressor
from jaxtree._estimators.docstrings import documented
from jaxtree._estimators.parameters import OWN_CRITERION, one_of
from jaxtree._estimators.single_tree import SingleTree
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion

CLASS_CRITERIA = [*one_of("gini", "entropy", "log_loss", "gain_ratio"), OWN_CRITERION]
CLASS_CRITERION_TEXT = (
    '{"gini", "entropy", "log_loss", "gain_ratio"} or Criterion',
    'Scores a test. "log_loss" is "entropy".',
)
VALUE_CRITERIA = [*one_of("squared_error", "friedman_mse", "poisson"), OWN_CRITERION]
VALUE_CRITERION_TEXT = (
    '{"squared_error", "friedman_mse", "poisson"} or Criterion',
    'Scores a test. "friedman_mse" is a deprecated name for "squared_error".',
)


@documented(criterion=CLASS_CRITERION_TEXT)
class DecisionTreeClassifier(Classifier, SingleTree):
    """A CART classification tree (Breiman, Friedman, Olshen and Stone, 1984).

    It takes text, dates and missing values as they come.
    """

    _accepted = MappingProxyType({"criterion": CLASS_CRITERIA})

    def __init__(
        self,
        *,
        criterion: str | Criterion = "gini",
        splitter: str = "best",
        categorical_split: str = "subset",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: float | str | None = None,
        class_weight: Any = None,
        cost_matrix: Any = None,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        missing: str = "fractional",
        reuse_features: bool = True,
        monotonic_cst: Any = None,
        lookahead: int = 0,
        correct_for_chance: bool = False,
        shrinkage: float | str = 0.0,
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        prune_ties: bool = True,
        cv: Any = 5,
        one_se: bool = False,
        pruning_loss: str = "error",
        ccp_cost: str = "impurity",
        confidence: float = 0.25,
        random_state: Any = None,
        backend: Backend = "auto",
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())


@documented(criterion=VALUE_CRITERION_TEXT)
class DecisionTreeRegressor(Regressor, SingleTree):
    """A CART regression tree (Breiman, Friedman, Olshen and Stone, 1984).

    It takes text, dates and missing values as they come.
    """

    _accepted = MappingProxyType({"criterion": VALUE_CRITERIA})

    def __init__(
        self,
        *,
        criterion: str | Criterion = "squared_error",
        splitter: str = "best",
        categorical_split: str = "subset",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: float | str | None = None,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        missing: str = "fractional",
        reuse_features: bool = True,
        monotonic_cst: Any = None,
        lookahead: int = 0,
        correct_for_chance: bool = False,
        shrinkage: float | str = 0.0,
        ccp_alpha: float = 0.0,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        prune_ties: bool = True,
        cv: Any = 5,
        one_se: bool = False,
        random_state: Any = None,
        backend: Backend = "auto",
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

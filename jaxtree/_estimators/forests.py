"""Random forests of CART trees."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

from jaxtree._estimators import cart
from jaxtree._estimators.base import Classifier, Regressor
from jaxtree._estimators.docstrings import documented
from jaxtree._estimators.many_trees import Forest
from jaxtree._estimators.parameters import CLASS_WEIGHTS, LISTED_WEIGHTS, NONE, one_of
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion


@documented(criterion=cart.CLASS_CRITERION_TEXT)
class RandomForestClassifier(Classifier, Forest):
    """A random forest (Breiman, 2001), which averages its trees' class shares.

    It takes text, dates and missing values as they come.
    """

    _member = cart.DecisionTreeClassifier
    _accepted = MappingProxyType(
        {
            "criterion": cart.CLASS_CRITERIA,
            "class_weight": [NONE, *one_of("balanced", "balanced_subsample"), CLASS_WEIGHTS, LISTED_WEIGHTS],
        }
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "gini",
        categorical_split: str = "subset",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: float | str | None = "sqrt",
        class_weight: Any = None,
        cost_matrix: Any = None,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        missing: str = "learned",
        reuse_features: bool = True,
        monotonic_cst: Any = None,
        correct_for_chance: bool = False,
        shrinkage: float | str = 0.0,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        backend: Backend = "auto",
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())


@documented(criterion=cart.VALUE_CRITERION_TEXT)
class RandomForestRegressor(Regressor, Forest):
    """A random forest (Breiman, 2001), which averages its trees' values.

    It takes text, dates and missing values as they come.
    """

    _member = cart.DecisionTreeRegressor
    _accepted = MappingProxyType({"criterion": cart.VALUE_CRITERIA})

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str | Criterion = "squared_error",
        categorical_split: str = "subset",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: float | str | None = 1.0,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        missing: str = "learned",
        reuse_features: bool = True,
        monotonic_cst: Any = None,
        correct_for_chance: bool = False,
        shrinkage: float | str = 0.0,
        ccp_alpha: float = 0.0,
        random_state: Any = None,
        backend: Backend = "auto",
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

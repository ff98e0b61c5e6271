"""Quinlan's trees, which give each category a branch."""

from __future__ import annotations

import warnings
from types import MappingProxyType
from typing import Any

from jaxtree._data import Dataset
from jaxtree._estimators.base import Classifier
from jaxtree._estimators.docstrings import documented
from jaxtree._estimators.parameters import NONE, one_of
from jaxtree._estimators.single_tree import SingleTree
from jaxtree._runtime.runtime import Backend


class _TextbookClassifier(Classifier, SingleTree):
    """ID3 and C4.5 differ only in their criterion."""

    _takes_several = False

    def __init__(
        self,
        *,
        epsilon: float = 1e-6,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        max_features: float | str | None = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        missing: str = "fractional",
        reuse_features: bool = True,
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


@documented()
class ID3Classifier(_TextbookClassifier):
    """ID3 (Quinlan, 1986): information gain, and a branch for each category.

    Numeric columns and missing values are treated as in C4.5.
    """

    _fixed = MappingProxyType({"criterion": "entropy", "categorical_split": "multiway"})


@documented()
class C45Classifier(_TextbookClassifier):
    """C4.5 as in chapter 4 of Zhou Zhihua's *Machine Learning*: gain ratio, and a branch for each category.

    Of the columns whose gain is above the mean, the highest ratio wins. For Quinlan's own program,
    with its pruning, use `J48Classifier`.
    """

    _fixed = MappingProxyType({"criterion": "gain_ratio", "categorical_split": "multiway"})


@documented(pruning=('"pessimistic" or None', "None is Weka's `-U`."))
class J48Classifier(Classifier, SingleTree):
    """C4.5 release 8 (Quinlan, 1996), as Weka's J48 runs it.

    Weights count as rows. Above 10,000 rows, trying every cut as Weka does needs `max_bins=None`.
    """

    _fixed = MappingProxyType({"criterion": "j48", "categorical_split": "multiway"})
    _takes_several = False
    _accepted = MappingProxyType({"pruning": [*one_of("pessimistic"), NONE]})

    def __init__(
        self,
        *,
        min_objects: float = 2,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        pruning: str | None = "pessimistic",
        max_depth: int | None = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        ordered_features: Any = None,
        max_categories: int = 255,
        max_bins: int | str | None = "auto",
        backend: Backend = "auto",
        device: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _settle(self, training: Dataset) -> Dataset:
        training = super()._settle(training)
        rules = self._rules(training)
        own = len(training.targets) if training.weights is None else training.weights.sum()
        total = float(training.processes.sum(float(own)))
        if total < 2 * rules.min_objects:
            warnings.warn(
                f"J48 counts weights as rows, and their total of {total:g} is under 2 × min_objects = "
                f"{2 * rules.min_objects:g}, so the tree is one leaf. "
                "Scale sample_weight up, or lower min_objects.",
                stacklevel=4,
            )
        return training

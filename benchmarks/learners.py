"""jaxtree and its peers behind one interface, all with the same depth and threads, and nothing regularised.

A learner imports its library when it is made. Whatever `fit` and `predict` do is timed, which includes
binning, encoding text and transfers.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tables import Table


@dataclass(frozen=True)
class Settings:
    is_regression: bool
    max_depth: int | None
    n_trees: int | None  # None: one tree on all rows and columns
    n_threads: int
    options: dict[str, Any] = field(default_factory=dict)  # further parameters for jaxtree

    def estimator(self, trees: Any, forests: Any, **parameters: Any) -> Any:
        """Return the tree or forest for this task, from modules that use scikit-learn's names."""
        task = "Regressor" if self.is_regression else "Classifier"
        if self.n_trees is None:
            return getattr(trees, f"DecisionTree{task}")(
                max_depth=self.max_depth, random_state=0, **parameters
            )
        parameters |= {"n_estimators": self.n_trees, "n_jobs": self.n_threads, "random_state": 0}
        return getattr(forests, f"RandomForest{task}")(max_depth=self.max_depth, **parameters)


class Learner:
    """A learner with scikit-learn's interface. A DataFrame's text is encoded as integers for it."""

    module: str  # the learner is skipped where this is not installed
    model: Any
    missing_as: float = np.nan

    def fit(self, table: Table) -> None:
        self.model.fit(self.encode(table.X, is_training=True), table.y, sample_weight=table.weights)

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(self.encode(X))

    def n_leaves(self) -> int:
        return sum(tree.get_n_leaves() for tree in getattr(self.model, "estimators_", [self.model]))

    def encode(self, X: Any, is_training: bool = False) -> Any:
        if not isinstance(X, pd.DataFrame):
            return X
        X = self.with_categories(X, is_training)
        codes = {name: X[name].cat.codes for name in self.categories}
        return X.assign(**codes).to_numpy(np.float32, na_value=self.missing_as)

    def with_categories(self, X: Any, is_training: bool = False) -> Any:
        if not isinstance(X, pd.DataFrame):
            return X
        if is_training:
            texts = {name: X[name].astype("category") for name in X.select_dtypes(exclude="number")}
            self.categories = {name: column.cat.categories for name, column in texts.items()}
            return X.assign(**texts)
        return X.assign(
            **{
                name: pd.Categorical.from_codes(known.get_indexer(X[name]), known)
                for name, known in self.categories.items()
            }
        )


class Jaxtree(Learner):
    module = "jaxtree"

    def __init__(self, settings: Settings) -> None:
        import jaxtree

        self.model = settings.estimator(jaxtree, jaxtree, n_jobs=settings.n_threads, **settings.options)

    def encode(self, X: Any, is_training: bool = False) -> Any:
        return X


class Reference(Learner):
    module = "jaxtree"

    def __init__(self, settings: Settings) -> None:
        from jaxtree import reference

        self.reference, self.max_depth = reference, settings.max_depth

    def fit(self, table: Table) -> None:
        self.model = self.reference.fit(table.X, table.y, max_depth=self.max_depth)

    def n_leaves(self) -> int:
        nodes = [self.model.root]
        for node in nodes:  # the list grows as it is read
            nodes += node.children
        return sum(not node.children for node in nodes)


class ScikitLearn(Learner):
    module = "sklearn"

    def __init__(self, settings: Settings) -> None:
        from joblib import effective_n_jobs
        from sklearn import ensemble, tree

        if effective_n_jobs(settings.n_threads) < settings.n_threads:
            raise RuntimeError("scikit-learn would get fewer threads than the others")
        self.model = settings.estimator(tree, ensemble)


class OneDAL(Learner):
    """Intel's oneDAL. A single tree is a forest of one, which it grows mostly on one core."""

    module = "sklearnex"
    missing_as = -1e9  # it takes no NaN

    def __init__(self, settings: Settings) -> None:
        import sklearnex
        from sklearnex import ensemble

        sklearnex.set_config(allow_sklearn_after_onedal=False)
        one_tree = {} if settings.n_trees else {"bootstrap": False, "max_features": None}
        as_forest = Settings(
            settings.is_regression, settings.max_depth, settings.n_trees or 1, settings.n_threads
        )
        self.model = as_forest.estimator(None, ensemble, max_bins=256, min_bin_size=1, **one_tree)

    def fit(self, table: Table) -> None:
        super().fit(table)
        if not hasattr(self.model, "_onedal_estimator"):
            raise RuntimeError("oneDAL handed this table to scikit-learn")


class Booster(Learner):
    """One round at full rate on squared error. On a 0/1 target that is a Gini tree, and its fastest form."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def answers(self, means: np.ndarray) -> np.ndarray:
        return means if self.settings.is_regression else means > 0.5


class LightGBM(Booster):
    module = "lightgbm"
    MOST_LEAVES = 2**17  # its own limit

    def __init__(self, settings: Settings) -> None:
        import lightgbm

        super().__init__(settings)
        self.lightgbm = lightgbm

    def fit(self, table: Table) -> None:
        depth = self.settings.max_depth
        parameters = {
            "objective": "regression",
            "learning_rate": 1,
            "boost_from_average": False,
            "max_depth": depth or -1,
            "num_leaves": min(2 ** (depth or 17), self.MOST_LEAVES, len(table.y)),
            "min_data_in_leaf": 0,
            "min_sum_hessian_in_leaf": 1e-3,  # below any one row's; at 0 it makes empty leaves and fails
            "min_data_in_bin": 1,
            "min_data_per_group": 1,
            "cat_l2": 0,
            "cat_smooth": 0,
            "max_cat_threshold": 255,
            "bin_construct_sample_cnt": 65_536,  # as many rows as jaxtree takes its bins from
            "force_row_wise": True,  # or it would first time both of its layouts
            "histogram_pool_size": 1024,  # MB; it would otherwise set aside 15 GB for a fully grown tree
            "num_threads": self.settings.n_threads,
            "verbose": -1,
        }
        data = self.lightgbm.Dataset(
            self.with_categories(table.X, is_training=True), table.y, weight=table.weights
        )
        self.model = self.lightgbm.train(parameters, data, num_boost_round=1, keep_training_booster=True)

    def predict(self, X: Any) -> np.ndarray:
        return self.answers(self.model.predict(self.with_categories(X), num_threads=self.settings.n_threads))

    def n_leaves(self) -> int:
        return int(self.model.model_to_string().partition("num_leaves=")[2].partition("\n")[0])


class XGBoost(Booster):
    module = "xgboost"

    def __init__(self, settings: Settings) -> None:
        import xgboost

        super().__init__(settings)
        self.xgboost = xgboost

    def fit(self, table: Table) -> None:
        parameters = {
            "objective": "reg:squarederror",
            "tree_method": "hist",
            "eta": 1,
            "base_score": 0.5,
            "max_depth": self.settings.max_depth or 0,
            "lambda": 0,
            "min_child_weight": 0,
            "max_cat_threshold": 255,
            "nthread": self.settings.n_threads,
        }
        data = self.xgboost.QuantileDMatrix(
            self.with_categories(table.X, is_training=True),
            table.y,
            weight=table.weights,
            enable_categorical=True,
            nthread=self.settings.n_threads,
        )
        self.model = self.xgboost.train(parameters, data, num_boost_round=1)

    def predict(self, X: Any) -> np.ndarray:
        return self.answers(self.model.inplace_predict(self.with_categories(X)))

    def n_leaves(self) -> int:
        return self.model.get_dump()[0].count("leaf=")


LEARNERS: dict[str, Any] = {
    "jaxtree": Jaxtree,
    "reference": Reference,
    "LightGBM": LightGBM,
    "XGBoost": XGBoost,
    "oneDAL": OneDAL,
    "scikit-learn": ScikitLearn,
}

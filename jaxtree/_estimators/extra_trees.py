"""Extremely randomised trees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from jaxtree._estimators.base import Classifier
from jaxtree._estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree._estimators.config import (
    EXTRA_TREES,
    CategoricalSplit,
    ClassWeight,
    Missing,
    OrderedFeatures,
    RandomState,
    SplitPoints,
)
from jaxtree._estimators.forest import BaseForest
from jaxtree._estimators.quantiles import ForestRegressor
from jaxtree._estimators.validation import ACCEPTED_BY_FOREST_CLASSIFIERS
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(Classifier, BaseForest):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for classification.

    Each drawn feature offers one random split, and the best of those is taken.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"} or Criterion, default="gini"
        The measure of a split's quality. "log_loss" is "entropy".
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        How a categorical feature is split: into the best two groups, by `x == c`, or a branch for each value.
    bootstrap : bool, default=False
        Whether each tree's samples are drawn with replacement. If not, each tree has them all.
    max_samples : int or float, default=None
        Number or fraction of the samples drawn for each tree. None draws as many as there are.
    oob_score : bool or callable, default=False
        Whether to score the out-of-bag predictions: by accuracy, by R², or by `metric(y_true, y_pred)`.
    oob_importances : bool, default=False
        Whether to measure each feature's permutation importance on the out-of-bag samples.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees, and adds more up to `n_estimators`.
    max_depth : int, default=None
        Maximum depth of the tree.
    min_samples_split : int or float, default=2
        Minimum number of samples to split a node. A float is a fraction of the samples.
    min_samples_leaf : int or float, default=1
        Minimum number of samples in a leaf. A float is a fraction of the samples.
    min_weight_fraction_leaf : float, default=0.0
        Minimum fraction of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        Minimum gain of a split, times the node's fraction of the total weight.
    max_leaf_nodes : int, default=None
        Maximum number of leaves. The best splits are taken first.
    max_features : int, float, "sqrt" or "log2", default="sqrt"
        Number or fraction of the features drawn for each node. More are drawn if none can be split.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        Multiplies the weight of each class's samples.
    cost_matrix : array-like or DataFrame of shape (n_classes, n_classes), default=None
        Cost of each error, with a row for each true class. It steers splits, pruning and `predict`.
    categorical_features : "from_dtype", "all", None, names, indices or a mask, default="from_dtype"
        Features to read as categories. Text, booleans and categoricals always are.
    ordered_features : "from_dtype", None, or dict from features to lists of categories, default="from_dtype"
        Categorical features that have an order. They are split only between neighbours.
    max_categories : int or "auto", default="auto"
        Maximum number of categories of a feature; the rarest share one. "auto" pools only rare values.
    max_bins : int, "auto" or None, default="auto"
        Bins of a numeric feature. None is one for each value, and so is "auto" up to 10,000 samples.
    split_points : dict from features to lists of thresholds, default=None
        The only thresholds at which those features may be split.
    missing : {"auto", "fractional", "learned"}, default="learned"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
    monotonic_cst : array-like of shape (n_features,), or dict by feature, default=None
        1 where the prediction may only rise with the feature, -1 where it may only fall, and 0 elsewhere.
    shrinkage : float or "auto", default=0.0
        Strength of hierarchical shrinkage, which pulls values towards their ancestors'. "auto" tunes it.
    ccp_alpha : float, default=0.0
        Prune by cost-complexity at this alpha, before any other pruning.
    random_state : int, RandomState or JAX key, default=None
        Seeds feature subsampling, random splits, bootstraps and validation splits.
    backend : {"auto", "loops", "arrays", "numpy"}, default="auto"
        The code that fits and predicts. All give the same results.
    device : "cpu", "gpu", jax.Device or a list of devices, default=None
        Where to fit and predict. None is JAX's default device.
    n_jobs : int, default=None
        Number of threads. None is one for each core that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.

    Attributes
    ----------
    estimators_ : list
        The fitted trees.
    estimators_samples_ : list of ndarray
        The indices of the samples that each tree drew.
    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions in `oob_decision_function_`.
    oob_importances_ : ndarray of shape (n_features,)
        With `oob_importances`, the rise in a tree's error rate, or cost, when the feature is shuffled.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes of the samples of positive weight.
    categories_ : list
        The sorted categories of each feature, or None for a numeric feature.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in weighted impurity.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of features, and their names if they had any.
    shrinkage_ : float
        The strength of the shrinkage, given or chosen.
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    RandomForestClassifier : A forest that searches for each feature's best split.

    Examples
    --------
    >>> from jaxtree import ExtraTreesClassifier
    >>> from jaxtree.datasets import load_watermelon
    >>> X, y = load_watermelon()
    >>> forest = ExtraTreesClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> forest.predict_proba(X).shape
    (17, 2)
    """

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str | Criterion = "gini"
    categorical_split: CategoricalSplit = "subset"
    bootstrap: bool = False
    max_samples: float | None = None
    oob_score: bool | Callable[..., float] = False
    oob_importances: bool = False
    warm_start: bool = False
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = "sqrt"
    class_weight: ClassWeight = None
    cost_matrix: ArrayLike | None = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = "from_dtype"
    max_categories: int | Literal["auto"] = "auto"
    max_bins: int | Literal["auto"] | None = "auto"
    split_points: SplitPoints = None
    missing: Missing = "learned"
    reuse_features: bool = True
    monotonic_cst: Any = None
    shrinkage: float | Literal["auto"] = 0.0
    ccp_alpha: float = 0.0
    random_state: RandomState = None
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _tree_class = DecisionTreeClassifier
    _accepted = ACCEPTED_BY_FOREST_CLASSIFIERS
    _preset = EXTRA_TREES


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(ForestRegressor, BaseForest):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), for regression.

    Each drawn feature offers one random split, and the best of those is taken.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "friedman_mse", "poisson"} or Criterion, default="squared_error"
        The measure of a split's quality. "friedman_mse" is a deprecated name for "squared_error".
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        How a categorical feature is split: into the best two groups, by `x == c`, or a branch for each value.
    bootstrap : bool, default=False
        Whether each tree's samples are drawn with replacement. If not, each tree has them all.
    max_samples : int or float, default=None
        Number or fraction of the samples drawn for each tree. None draws as many as there are.
    oob_score : bool or callable, default=False
        Whether to score the out-of-bag predictions: by accuracy, by R², or by `metric(y_true, y_pred)`.
    oob_importances : bool, default=False
        Whether to measure each feature's permutation importance on the out-of-bag samples.
    quantiles : bool, default=False
        Whether to keep the training targets of each leaf, for `predict_quantiles`.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees, and adds more up to `n_estimators`.
    max_depth : int, default=None
        Maximum depth of the tree.
    min_samples_split : int or float, default=2
        Minimum number of samples to split a node. A float is a fraction of the samples.
    min_samples_leaf : int or float, default=1
        Minimum number of samples in a leaf. A float is a fraction of the samples.
    min_weight_fraction_leaf : float, default=0.0
        Minimum fraction of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        Minimum gain of a split, times the node's fraction of the total weight.
    max_leaf_nodes : int, default=None
        Maximum number of leaves. The best splits are taken first.
    max_features : int, float, "sqrt" or "log2", default=1.0
        Number or fraction of the features drawn for each node. More are drawn if none can be split.
    categorical_features : "from_dtype", "all", None, names, indices or a mask, default="from_dtype"
        Features to read as categories. Text, booleans and categoricals always are.
    ordered_features : "from_dtype", None, or dict from features to lists of categories, default="from_dtype"
        Categorical features that have an order. They are split only between neighbours.
    max_categories : int or "auto", default="auto"
        Maximum number of categories of a feature; the rarest share one. "auto" pools only rare values.
    max_bins : int, "auto" or None, default="auto"
        Bins of a numeric feature. None is one for each value, and so is "auto" up to 10,000 samples.
    split_points : dict from features to lists of thresholds, default=None
        The only thresholds at which those features may be split.
    missing : {"auto", "fractional", "learned"}, default="learned"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
    monotonic_cst : array-like of shape (n_features,), or dict by feature, default=None
        1 where the prediction may only rise with the feature, -1 where it may only fall, and 0 elsewhere.
    shrinkage : float or "auto", default=0.0
        Strength of hierarchical shrinkage, which pulls values towards their ancestors'. "auto" tunes it.
    ccp_alpha : float, default=0.0
        Prune by cost-complexity at this alpha, before any other pruning.
    random_state : int, RandomState or JAX key, default=None
        Seeds feature subsampling, random splits, bootstraps and validation splits.
    backend : {"auto", "loops", "arrays", "numpy"}, default="auto"
        The code that fits and predicts. All give the same results.
    device : "cpu", "gpu", jax.Device or a list of devices, default=None
        Where to fit and predict. None is JAX's default device.
    n_jobs : int, default=None
        Number of threads. None is one for each core that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.

    Attributes
    ----------
    estimators_ : list
        The fitted trees.
    estimators_samples_ : list of ndarray
        The indices of the samples that each tree drew.
    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions in `oob_prediction_`.
    oob_importances_ : ndarray of shape (n_features,)
        With `oob_importances`, the rise in a tree's mean squared error when the feature is shuffled.
    categories_ : list
        The sorted categories of each feature, or None for a numeric feature.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in weighted impurity.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of features, and their names if they had any.
    shrinkage_ : float
        The strength of the shrinkage, given or chosen.
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    RandomForestRegressor : A forest that searches for each feature's best split.

    Examples
    --------
    >>> from jaxtree import ExtraTreesRegressor
    >>> import pandas as pd
    >>> X = pd.DataFrame({"town": ["Ely", "Ely", "Rye", "Rye"], "rooms": [2, 4, 2, None]})
    >>> forest = ExtraTreesRegressor(n_estimators=20, random_state=0).fit(X, [100, 120, 300, 320])
    >>> len(forest.estimators_)
    20
    """

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str | Criterion = "squared_error"
    categorical_split: CategoricalSplit = "subset"
    bootstrap: bool = False
    max_samples: float | None = None
    oob_score: bool | Callable[..., float] = False
    oob_importances: bool = False
    quantiles: bool = False
    warm_start: bool = False
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = 1.0
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = "from_dtype"
    max_categories: int | Literal["auto"] = "auto"
    max_bins: int | Literal["auto"] | None = "auto"
    split_points: SplitPoints = None
    missing: Missing = "learned"
    reuse_features: bool = True
    monotonic_cst: Any = None
    shrinkage: float | Literal["auto"] = 0.0
    ccp_alpha: float = 0.0
    random_state: RandomState = None
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _tree_class = DecisionTreeRegressor
    _preset = EXTRA_TREES

"""CART trees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from jaxtree._estimators.base import Classifier, Regressor
from jaxtree._estimators.config import (
    CategoricalSplit,
    ClassWeight,
    ForcedSplits,
    Missing,
    OrderedFeatures,
    RandomState,
    SplitPoints,
)
from jaxtree._estimators.tree import BaseDecisionTree
from jaxtree._runtime.runtime import Backend
from jaxtree._tree import Criterion


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """A CART classification tree (Breiman, Friedman, Olshen and Stone, 1984).

    It takes text, dates and missing values as they come.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"} or Criterion, default="gini"
        The measure of a split's quality. "log_loss" is "entropy".
    splitter : {"best", "random"}, default="best"
        Whether each feature offers its best split or a random one.
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        How a categorical feature is split: into the best two groups, by `x == c`, or a branch for each value.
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
    max_features : int, float, "sqrt" or "log2", default=None
        Number or fraction of the features drawn for each node. More are drawn if none can be split.
    class_weight : dict, list of dicts or "balanced", default=None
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
    missing : {"auto", "fractional", "learned"}, default="auto"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
    monotonic_cst : array-like of shape (n_features,), or dict by feature, default=None
        1 where the prediction may only rise with the feature, -1 where it may only fall, and 0 elsewhere.
    forced_splits : list, default=None
        The splits of the first levels: the k-th item splits every node at depth k that it can. An item is a
        feature, `(feature, threshold)` or `(feature, categories)`. Pruning keeps these splits.
    lookahead : int, default=0
        Number of splits that each node tries out, by growing a subtree under each. It needs `max_depth`.
    correct_for_chance : bool or "auto", default="auto"
        Whether each feature's gain is reduced by what noise would gain there, before features compete.
        "auto" does that for the features with many categories.
    shrinkage : float or "auto", default=0.0
        Strength of hierarchical shrinkage, which pulls values towards their ancestors'. "auto" tunes it.
    ccp_alpha : float, default=0.0
        Prune by cost-complexity at this alpha, before any other pruning.
    pruning : {"pre", "reduced_error", "cost_complexity", "pessimistic"}, default=None
        The pruning method. None leaves the tree as it was grown.
    validation_fraction : float, default=0.25
        Fraction of the samples that "pre" and "reduced_error" hold out when there is no `X_val`.
    prune_ties : bool, default=True
        Whether reduced-error pruning removes a subtree that makes no difference.
    cv : int, splitter or iterable of splits, default=5
        The folds for cross-validation.
    one_se : bool, default=False
        Whether "cost_complexity" takes the smallest tree within one standard error of the best.
    pruning_loss : {"auto", "error", "brier"}, default="auto"
        The loss on validation data. "brier" judges probabilities, which suits a rare class. "auto" is "brier"
        for cost-complexity pruning without `cost_matrix`, and "error" otherwise.
    ccp_cost : {"impurity", "error"}, default="impurity"
        The cost of a node in cost-complexity pruning.
    confidence : float, default=0.25
        Confidence level of pessimistic pruning, Weka's `-C`. Lower prunes more.
    random_state : int or RandomState, default=None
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
    tree_ : tree
        The fitted tree. `tree_.root` is its first node, and it also has scikit-learn's arrays.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes of the samples of positive weight.
    categories_ : list
        The sorted categories of each feature, or None for a numeric feature.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in weighted impurity.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of features, and their names if they had any.
    ccp_alpha_, pruning_path_ : float, DataFrame
        With `pruning="cost_complexity"`, the chosen alpha and the candidate trees.
    shrinkage_ : float
        The strength of the shrinkage, given or chosen.
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    DecisionTreeRegressor : A CART tree that predicts numbers.
    RandomForestClassifier : A forest of these trees.
    export_text : The fitted tree as text.

    Examples
    --------
    >>> from jaxtree import DecisionTreeClassifier
    >>> from jaxtree.datasets import load_watermelon
    >>> X, y = load_watermelon()
    >>> model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    >>> model.tree_.root.feature
    'texture'
    """

    criterion: str | Criterion = "gini"
    splitter: Literal["best", "random"] = "best"
    categorical_split: CategoricalSplit = "subset"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    class_weight: ClassWeight = None
    cost_matrix: ArrayLike | None = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = "from_dtype"
    max_categories: int | Literal["auto"] = "auto"
    max_bins: int | Literal["auto"] | None = "auto"
    split_points: SplitPoints = None
    missing: Missing = "auto"
    reuse_features: bool = True
    monotonic_cst: Any = None
    forced_splits: ForcedSplits = None
    lookahead: int = 0
    correct_for_chance: bool | Literal["auto"] = "auto"
    shrinkage: float | Literal["auto"] = 0.0
    ccp_alpha: float = 0.0
    pruning: str | None = None
    validation_fraction: float = 0.25
    prune_ties: bool = True
    cv: Any = 5
    one_se: bool = False
    pruning_loss: str = "auto"
    ccp_cost: str = "impurity"
    confidence: float = 0.25
    random_state: RandomState = None
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """A CART regression tree (Breiman, Friedman, Olshen and Stone, 1984).

    It takes text, dates and missing values as they come.

    Parameters
    ----------
    criterion : {"squared_error", "friedman_mse", "poisson"} or Criterion, default="squared_error"
        The measure of a split's quality. "friedman_mse" is a deprecated name for "squared_error".
    splitter : {"best", "random"}, default="best"
        Whether each feature offers its best split or a random one.
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        How a categorical feature is split: into the best two groups, by `x == c`, or a branch for each value.
    max_depth : int, default=None
        Maximum depth of the tree.
    min_samples_split : int or float, default=2
        Minimum number of samples to split a node. A float is a fraction of the samples.
    min_samples_leaf : int, float or "auto", default="auto"
        Minimum number of samples in a leaf. A float is a fraction of the samples. "auto" is 1, but with
        `pruning="cost_complexity"` it is up to 7, so that a few outliers do not get a leaf of their own.
    min_weight_fraction_leaf : float, default=0.0
        Minimum fraction of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        Minimum gain of a split, times the node's fraction of the total weight.
    max_leaf_nodes : int, default=None
        Maximum number of leaves. The best splits are taken first.
    max_features : int, float, "sqrt" or "log2", default=None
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
    missing : {"auto", "fractional", "learned"}, default="auto"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
    monotonic_cst : array-like of shape (n_features,), or dict by feature, default=None
        1 where the prediction may only rise with the feature, -1 where it may only fall, and 0 elsewhere.
    forced_splits : list, default=None
        The splits of the first levels: the k-th item splits every node at depth k that it can. An item is a
        feature, `(feature, threshold)` or `(feature, categories)`. Pruning keeps these splits.
    lookahead : int, default=0
        Number of splits that each node tries out, by growing a subtree under each. It needs `max_depth`.
    correct_for_chance : bool or "auto", default="auto"
        Whether each feature's gain is reduced by what noise would gain there, before features compete.
        "auto" does that for the features with many categories.
    shrinkage : float or "auto", default=0.0
        Strength of hierarchical shrinkage, which pulls values towards their ancestors'. "auto" tunes it.
    ccp_alpha : float, default=0.0
        Prune by cost-complexity at this alpha, before any other pruning.
    pruning : {"pre", "reduced_error", "cost_complexity"}, default=None
        The pruning method. None leaves the tree as it was grown.
    validation_fraction : float, default=0.25
        Fraction of the samples that "pre" and "reduced_error" hold out when there is no `X_val`.
    prune_ties : bool, default=True
        Whether reduced-error pruning removes a subtree that makes no difference.
    cv : int, splitter or iterable of splits, default=5
        The folds for cross-validation.
    one_se : bool, default=False
        Whether "cost_complexity" takes the smallest tree within one standard error of the best.
    random_state : int or RandomState, default=None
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
    tree_ : tree
        The fitted tree. `tree_.root` is its first node, and it also has scikit-learn's arrays.
    categories_ : list
        The sorted categories of each feature, or None for a numeric feature.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in weighted impurity.
    n_features_in_, feature_names_in_ : int, ndarray
        The number of features, and their names if they had any.
    ccp_alpha_, pruning_path_ : float, DataFrame
        With `pruning="cost_complexity"`, the chosen alpha and the candidate trees.
    shrinkage_ : float
        The strength of the shrinkage, given or chosen.
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    DecisionTreeClassifier : A CART tree that predicts classes.
    RandomForestRegressor : A forest of these trees.
    export_text : The fitted tree as text.

    Examples
    --------
    >>> from jaxtree import DecisionTreeRegressor
    >>> import pandas as pd
    >>> X = pd.DataFrame({"town": ["Ely", "Ely", "Rye", "Rye"], "rooms": [2, 4, 2, None]})
    >>> DecisionTreeRegressor(max_depth=1).fit(X, [100, 120, 300, 320]).predict(X)
    array([110., 110., 310., 310.])
    """

    criterion: str | Criterion = "squared_error"
    splitter: Literal["best", "random"] = "best"
    categorical_split: CategoricalSplit = "subset"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | Literal["auto"] = "auto"
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = "from_dtype"
    max_categories: int | Literal["auto"] = "auto"
    max_bins: int | Literal["auto"] | None = "auto"
    split_points: SplitPoints = None
    missing: Missing = "auto"
    reuse_features: bool = True
    monotonic_cst: Any = None
    forced_splits: ForcedSplits = None
    lookahead: int = 0
    correct_for_chance: bool | Literal["auto"] = "auto"
    shrinkage: float | Literal["auto"] = 0.0
    ccp_alpha: float = 0.0
    pruning: str | None = None
    validation_fraction: float = 0.25
    prune_ties: bool = True
    cv: Any = 5
    one_se: bool = False
    random_state: RandomState = None
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False

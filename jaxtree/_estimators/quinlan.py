"""Quinlan's trees, which give each category a branch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from jaxtree._estimators.base import Classifier
from jaxtree._estimators.config import (
    C45,
    ID3,
    J48,
    ClassWeight,
    Missing,
    OrderedFeatures,
    RandomState,
)
from jaxtree._estimators.tree import BaseDecisionTree
from jaxtree._estimators.validation import ACCEPTED_BY_J48
from jaxtree._runtime.runtime import Backend


@dataclass(kw_only=True, eq=False, repr=False)
class _TextbookClassifier(Classifier, BaseDecisionTree):
    """The parameters of ID3 and C4.5, which differ only in their criterion."""

    epsilon: float = 1e-6
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    class_weight: ClassWeight = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = None
    max_categories: int = 255
    max_bins: int | Literal["auto"] | None = "auto"
    missing: Missing = "fractional"
    reuse_features: bool = True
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

    _multi_output = False


class ID3Classifier(_TextbookClassifier):
    """ID3 (Quinlan, 1986): information gain, and a branch for each category.

    Numeric features and missing values are treated as in C4.5.

    Parameters
    ----------
    epsilon : float, default=1e-6
        A node is a leaf when its best score, the gain or the gain ratio, is below this.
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
    categorical_features : "from_dtype", "all", None, names, indices or a mask, default="from_dtype"
        Features to read as categories. Text, booleans and categoricals always are.
    ordered_features : "from_dtype", None, or dict from features to lists of categories, default=None
        Categorical features that have an order. They are split only between neighbours.
    max_categories : int, default=255
        Maximum number of categories of a feature. Past it, the rarest values share one.
    max_bins : int, "auto" or None, default="auto"
        Bins of a numeric feature. None is one for each value, and so is "auto" up to 10,000 samples.
    missing : {"auto", "fractional", "learned"}, default="fractional"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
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
        for cost-complexity pruning, and "error" otherwise.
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
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    C45Classifier : The same tree, split by gain ratio.
    split_scores : Each feature's gain at a node.

    Examples
    --------
    >>> from jaxtree import ID3Classifier
    >>> from jaxtree.datasets import load_play_tennis
    >>> X, y = load_play_tennis()
    >>> ID3Classifier().fit(X, y).get_n_leaves()
    5
    """

    _preset = ID3


class C45Classifier(_TextbookClassifier):
    """C4.5 as in chapter 4 of Zhou Zhihua's *Machine Learning*: gain ratio, and a branch for each category.

    Of the features whose gain is above the mean, the one with the highest ratio is split.

    Parameters
    ----------
    epsilon : float, default=1e-6
        A node is a leaf when its best score, the gain or the gain ratio, is below this.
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
    categorical_features : "from_dtype", "all", None, names, indices or a mask, default="from_dtype"
        Features to read as categories. Text, booleans and categoricals always are.
    ordered_features : "from_dtype", None, or dict from features to lists of categories, default=None
        Categorical features that have an order. They are split only between neighbours.
    max_categories : int, default=255
        Maximum number of categories of a feature. Past it, the rarest values share one.
    max_bins : int, "auto" or None, default="auto"
        Bins of a numeric feature. None is one for each value, and so is "auto" up to 10,000 samples.
    missing : {"auto", "fractional", "learned"}, default="fractional"
        Whether a sample with a missing value goes down every branch in fractions, or down the best one.
        "auto" is "fractional", and may also split the missing values from the known.
    reuse_features : bool, default=True
        Whether a feature may be split more than once on a path.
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
        for cost-complexity pruning, and "error" otherwise.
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
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    J48Classifier : Quinlan's own program, with its pruning.
    split_scores : Each feature's gain and gain ratio at a node.

    Examples
    --------
    >>> from jaxtree import C45Classifier
    >>> from jaxtree.datasets import load_watermelon
    >>> X, y = load_watermelon()
    >>> C45Classifier().fit(X, y).score(X, y)
    1.0
    """

    _preset = C45


@dataclass(kw_only=True, eq=False, repr=False)
class J48Classifier(Classifier, BaseDecisionTree):
    """C4.5 release 8 (Quinlan, 1996), as Weka's J48 runs it.

    Weights count as samples. Above 10,000 samples, trying every threshold as Weka does needs
    `max_bins=None`.

    Parameters
    ----------
    min_objects : float, default=2
        Minimum weight in two branches of a split, Weka's `-M`.
    confidence : float, default=0.25
        Confidence level of pessimistic pruning, Weka's `-C`. Lower prunes more.
    subtree_raising : bool, default=True
        Whether pruning may replace a node by the subtree of its heaviest child.
    pruning : "pessimistic" or None, default="pessimistic"
        The pruning method. None is Weka's `-U`.
    max_depth : int, default=None
        Maximum depth of the tree.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the weight of each class's samples.
    categorical_features : "from_dtype", "all", None, names, indices or a mask, default="from_dtype"
        Features to read as categories. Text, booleans and categoricals always are.
    ordered_features : "from_dtype", None, or dict from features to lists of categories, default=None
        Categorical features that have an order. They are split only between neighbours.
    max_categories : int, default=255
        Maximum number of categories of a feature. Past it, the rarest values share one.
    max_bins : int, "auto" or None, default="auto"
        Bins of a numeric feature. None is one for each value, and so is "auto" up to 10,000 samples.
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
    backend_ : str
        The back end that `fit` used.

    See Also
    --------
    C45Classifier : The textbook's simpler C4.5.

    Examples
    --------
    >>> from jaxtree import J48Classifier
    >>> from jaxtree.datasets import load_play_tennis
    >>> X, y = load_play_tennis()
    >>> J48Classifier().fit(X, y).get_depth()
    2
    """

    min_objects: float = 2
    confidence: float = 0.25
    subtree_raising: bool = True
    pruning: str | None = "pessimistic"
    max_depth: int | None = None
    class_weight: ClassWeight = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = None
    max_categories: int = 255
    max_bins: int | Literal["auto"] | None = "auto"
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    _preset = J48
    _accepted = ACCEPTED_BY_J48
    _multi_output = False

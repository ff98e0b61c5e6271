"""The text for each parameter and fitted attribute, written once for all the classes that have it."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=type)

# name: (type, meaning)
PARAMETERS = {
    "categorical_split": (
        '{"subset", "one_vs_rest", "multiway"}',
        "The test on a categorical column: the best two groups, `x == c`, or a branch for each category.",
    ),
    "splitter": ('{"best", "random"}', "Whether each column offers its best test, or one at random."),
    "cost_matrix": (
        "array-like or DataFrame of shape (n_classes, n_classes)",
        "The cost of predicting the column's class when the row's is true. It steers splits, `predict` and "
        "pruning, while `predict_proba` stays the real shares.",
    ),
    "monotonic_cst": (
        "array-like of shape (n_features,), or dict by column",
        "1 where the prediction (or the second class's share) may only rise with the column, -1 where it "
        "may only fall, and 0 elsewhere.",
    ),
    "ordered_features": (
        'None, "from_dtype", or dict from columns to lists of categories',
        "Columns whose categories have an order, from the lowest. They are cut only between neighbours.",
    ),
    "lookahead": (
        "int",
        "How many tests each node tries out, by growing the greedy subtree under each. It needs `max_depth`.",
    ),
    "correct_for_chance": (
        "bool",
        "Whether each column's gain is charged what noise would gain there, before columns compete.",
    ),
    "shrinkage": (
        'float or "auto"',
        "Each step from a parent's value to its child's is divided by 1 + shrinkage / the parent's rows. "
        '"auto" picks it by cross-validation, or out of bag in a forest.',
    ),
    "warm_start": ("bool", "Whether `fit` keeps the fitted trees, and adds more up to `n_estimators`."),
    "epsilon": ("float", "A node is a leaf when its best score (the gain, or the gain ratio) is below this."),
    "min_objects": ("float", "The weight that two branches of a test must have. Weka's `-M`."),
    "subtree_raising": ("bool", "Whether pruning may replace a node by its heaviest child's subtree."),
    "n_estimators": ("int", "The number of trees."),
    "bootstrap": ("bool", "Whether each tree's rows are drawn with replacement. If not, it has them all."),
    "max_samples": (
        "int or float",
        "The draws for each bootstrap, or their share of the rows. None: as many.",
    ),
    "oob_score": (
        "bool or callable",
        "Score each row by the trees that did not draw it: accuracy, R², or `metric(y_true, y_predicted)`.",
    ),
    "max_depth": ("int", "The most tests on a path."),
    "min_samples_split": ("int or float", "The rows that a node needs to be split, or their share."),
    "min_samples_leaf": (
        "int or float",
        "The rows, or their share, that both children need; at a multiway test, at least two children.",
    ),
    "min_weight_fraction_leaf": ("float", "As `min_samples_leaf`, for a share of the total weight."),
    "min_impurity_decrease": ("float", "The least gain, times the node's share of the weight, for a split."),
    "max_leaf_nodes": ("int", "The most leaves. The best splits are taken first."),
    "max_features": (
        'int, float, "sqrt" or "log2"',
        "The columns drawn for each node, or their share. More are drawn if none of them has a test.",
    ),
    "class_weight": (
        'dict, list of dicts or "balanced"',
        'Multiplies the weight of each class\'s rows. Forests also take "balanced_subsample".',
    ),
    "ccp_alpha": ("float", "Cut the tree by cost-complexity at this alpha, before any other pruning."),
    "random_state": ("int or RandomState", "Draws columns, random cuts, bootstraps and validation splits."),
    "categorical_features": (
        '"from_dtype", "all", None, or a list of names, indices or booleans',
        "Columns to read as categories, on top of text, booleans and categoricals, which always are.",
    ),
    "max_categories": ("int", "Past this many, a column's rarest values share one category."),
    "max_bins": (
        'int, "auto" or None',
        'The bins of a numeric column. None: one for each value. "auto": None up to 10,000 rows, then 255.',
    ),
    "missing": (
        '{"fractional", "learned"}',
        "A row without the tested value goes down every branch in parts, or down the best one.",
    ),
    "reuse_features": ("bool", "If False, a column is tested at most once on a path."),
    "pruning": (
        'None, "pre", "reduced_error", "cost_complexity" or "pessimistic"',
        'How to prune. "pessimistic" is for classifiers, and needs no validation data.',
    ),
    "pruning_loss": ('{"error", "brier"}', 'The validation loss. With a rare class, use "brier".'),
    "validation_fraction": ("float", 'The rows that "pre" and "reduced_error" hold out, without `X_val`.'),
    "prune_ties": ("bool", "Whether reduced-error pruning cuts a subtree that makes no difference."),
    "cv": (
        "int, splitter or iterable of splits",
        'The folds for "cost_complexity" without `X_val`, and for `shrinkage="auto"`.',
    ),
    "one_se": ("bool", "Take the smallest tree within one standard error of the best."),
    "ccp_cost": ('{"impurity", "error"}', "A node's cost in cost-complexity pruning."),
    "confidence": ("float", "The confidence level of pessimistic pruning. Lower prunes more. Weka's `-C`."),
    "backend": (
        '{"auto", "loops", "arrays", "numpy"}',
        'The code that fits and predicts. All give the same results. "auto" compiles only when that pays.',
    ),
    "device": (
        '"cpu", "gpu", jax.Device or a list of devices',
        "Where to fit and predict. None: JAX's default device. An absent device is an error.",
    ),
    "n_jobs": ("int", "Worker threads. None: one for each core that the process may use."),
    "verbose": ("bool", "Show a progress bar on stderr."),
}

ATTRIBUTES = """\
backend_ : str
    The back end that `fit` used. A model file does not keep it.
categories_ : list
    For each column, its categories in sorted order, or None if it is numeric.
feature_importances_ : ndarray of shape (n_features,)
    Each column's share of the fall in weighted impurity.
max_features_ : int
    The columns that are drawn for each node.
n_outputs_ : int
    The number of outputs.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    The columns' names, if they had any.
"""
CLASSES = """\
classes_ : ndarray of shape (n_classes,)
    The sorted classes of the rows of positive weight. Several outputs give a list.
n_classes_ : int
    The number of classes; with several outputs, of each.
"""
TREE = """\
tree_ : tree
    `tree_.root` is a node that can be walked. It also has scikit-learn's arrays.
"""
PATH = """\
ccp_alpha_ : float
    With `pruning="cost_complexity"`, the alpha that was chosen.
pruning_path_ : DataFrame
    With `pruning="cost_complexity"`, each candidate tree's size, cost and validation loss.
"""
SHRINKAGE = """\
shrinkage_ : float
    The strength of the shrinkage, given or chosen.
"""
FOREST = """\
estimators_ : list
    The fitted trees.
estimators_samples_ : list
    For each tree, the indices of the rows that it drew.
oob_score_ : float
    With `oob_score`, the out-of-bag score. The rows' own results are in `oob_decision_function_`
    (classifier) or `oob_prediction_` (regressor).
"""


def documented(**own: tuple[str, str]) -> Callable[[Documented], Documented]:
    """Add numpydoc's Parameters and Attributes to a class. `own` has the text that is only this class's."""

    def document(cls: Documented) -> Documented:
        parameters = inspect.signature(cls).parameters
        lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
        for name, parameter in parameters.items():
            kind, meaning = own.get(name) or PARAMETERS[name]
            lines.append(f"{name} : {kind}, default={parameter.default!r}")
            lines.append(textwrap.fill(meaning, 88, initial_indent="    ", subsequent_indent="    "))
        attributes = FOREST if "n_estimators" in parameters else TREE + PATH * ("cv" in parameters)
        attributes += SHRINKAGE * ("shrinkage" in parameters)
        attributes += CLASSES * ("class_weight" in parameters) + ATTRIBUTES
        cls.__doc__ = "\n".join([*lines, "", "Attributes", "----------", attributes])
        return cls

    return document

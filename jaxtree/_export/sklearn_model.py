"""A model as scikit-learn's own estimator, for the libraries that read those."""

from __future__ import annotations

import operator
import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn import ensemble
from sklearn import tree as sklearn_trees
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, Tree

from jaxtree._data import HOLDS, title_of
from jaxtree._export.tree_view import TreeView
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree import FRACTIONAL, FittedTree

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

# Those that mean the same there. They only describe the estimator, unless it is fitted again.
_SHARED_PARAMETERS = {
    *("max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
    *("min_impurity_decrease", "ccp_alpha", "class_weight"),
    *("max_features", "splitter", "bootstrap", "max_samples"),
}
_NODE_FIELDS = {"left_child": "children_left", "right_child": "children_right"}
_WHOLE_IN_FLOAT32 = 2**24


def to_sklearn(model: Model) -> BaseEstimator:
    trees = model._trees
    _check_expressible(trees)
    task = "Regressor" if trees[0].classes is None else "Classifier"
    if not hasattr(model, "estimators_"):
        return _single(getattr(sklearn_trees, f"DecisionTree{task}"), model, trees[0])
    is_extra = model._fixed.get("splitter") == "random"
    forest = _described(getattr(ensemble, ("ExtraTrees" if is_extra else "RandomForest") + task), model)
    forest.n_estimators, forest.estimator_ = len(trees), forest.estimator
    forest.estimators_ = [
        _single(type(forest.estimator), member, tree)
        for member, tree in zip(model.estimators_, trees, strict=True)
    ]
    for member in forest.estimators_:
        vars(member).pop("feature_names_in_", None)  # the forest hands them plain arrays
    return forest


def _check_expressible(trees: list[FittedTree]) -> None:
    elsewhere = "or use export_onnx, export_sql or shap_values, which take the model as it is"
    for j, column in enumerate(trees[0].schema.columns):
        if column.kind != "number":
            raise ValueError(
                f"scikit-learn's trees take only numbers, but {title_of(column.name, j)} holds "
                f"{HOLDS[column.kind]}. Encode it as numbers and fit again, {elsewhere}."
            )
    if trees[0].costs is not None:
        raise ValueError(
            "scikit-learn's trees predict the likeliest class, and know no cost_matrix. "
            f"Fit with class_weight in its place, {elsewhere}."
        )
    if any((tree.n_samples != np.rint(tree.n_samples)).any() for tree in trees):
        raise ValueError(
            "The model divides rows with missing values among its branches, which scikit-learn cannot. "
            f"Fit a CART tree or a forest with missing='learned', {elsewhere}."
        )
    for j in np.unique(np.concatenate([_too_fine(tree) for tree in trees])).tolist():
        warnings.warn(
            f"scikit-learn rounds its input to float32, which merges neighbouring whole numbers in "
            f"{title_of(trees[0].schema.columns[j].name, j)}, so rows near a threshold may change sides. "
            "Subtract an offset from the column, or convert it to float32, and fit again.",
            stacklevel=4,
        )


def _too_fine(tree: FittedTree) -> np.ndarray:
    is_large = np.isfinite(tree.threshold) & (abs(tree.threshold) >= _WHOLE_IN_FLOAT32)
    return tree.feature[is_large & ~tree.schema.is_float32[tree.feature]]


def _described(kind: type[BaseEstimator], model: Model) -> BaseEstimator:
    """With the model's parameters and fitted attributes, but no tree yet."""
    estimator, own, tree = kind(), vars(model), model._trees[0]
    shared = own.keys() & estimator.get_params(deep=False).keys() & _SHARED_PARAMETERS
    estimator.set_params(**{name: own[name] for name in shared})
    criterion = model._fixed.get("criterion") or own["criterion"]
    if isinstance(criterion, str):
        estimator.criterion = "entropy" if criterion in ("gain_ratio", "j48") else criterion
    estimator.n_features_in_, estimator.n_outputs_ = len(tree.schema.columns), tree.n_outputs
    if tree.schema.names is not None:
        estimator.feature_names_in_ = np.array(tree.schema.names, object)
    if tree.classes is not None:
        estimator.classes_, estimator.n_classes_ = tree.classes, model.n_classes_  # type: ignore[attr-defined]
    return estimator


def _single(kind: type[BaseEstimator], model: Model, tree: FittedTree) -> BaseEstimator:
    view, nodes = TreeView(tree), np.zeros(tree.n_nodes, NODE_DTYPE)
    for field in NODE_DTYPE.names:
        nodes[field] = getattr(view, _NODE_FIELDS.get(field, field))
    nodes["threshold"] = _for_float32(view.threshold)
    values = view.value.copy()
    if tree.classes is not None:  # its argmax has no tolerance, so ties are made exact
        highest = values.max(axis=-1, keepdims=True)
        values = np.where(values >= highest * (1 - TOLERANCE), highest, values)

    estimator = _described(kind, model)
    estimator.max_features_ = model.max_features_  # type: ignore[attr-defined]
    estimator.tree_ = Tree(view.n_features, view.n_classes.copy(), tree.n_outputs)
    estimator.tree_.__setstate__(
        {"max_depth": tree.max_depth, "node_count": tree.n_nodes, "nodes": nodes, "values": values}
    )
    if (tree.missing_branch[~tree.is_leaf] == FRACTIONAL).any():
        # It cannot divide a row, so it has to refuse NaN. This callable pickles without jaxtree.
        estimator._support_missing_values = partial(operator.is_, None)
    return estimator


@np.errstate(over="ignore", invalid="ignore")
def _for_float32(threshold: np.ndarray) -> np.ndarray:
    """Rounded as scikit-learn rounds its input, so that a value on the threshold stays on it.

    It goes down where a likely value lies just above it: the next float32, if it is half way to that; or
    a short decimal, such as 0.15 above the 0.14999999999999997 that is half way between two others.
    """
    nearest = threshold.astype(np.float32)
    below = np.nextafter(nearest, np.float32(-np.inf))
    to_decimal = nearest.astype(str).astype(np.float64) - threshold
    is_under_decimal = (to_decimal > 0) & (to_decimal < TOLERANCE * abs(threshold))
    return np.where((nearest - threshold == threshold - below) | is_under_decimal, below, nearest)

"""A model as a scikit-learn estimator, for the libraries that read only those."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as sklearn_trees
from sklearn.base import BaseEstimator

from jaxtree._data import HOLDS, column_title
from jaxtree._export.tree_view import TreeView
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.messages import warn
from jaxtree._tree import FRACTIONAL, FittedModel, FittedTree, count_features

# Parameters that mean the same in scikit-learn. They matter only if the estimator is fitted again.
_SHARED_PARAMETERS = {
    *("max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
    *("min_impurity_decrease", "ccp_alpha", "class_weight"),
    *("max_features", "splitter", "bootstrap", "max_samples"),
}
_NEAREST_CRITERION = {"gain_ratio": "entropy", "j48": "entropy"}  # for those that scikit-learn lacks
_NODE_FIELDS = {
    **{"left_child": "children_left", "right_child": "children_right"},
    **{name: name for name in ("feature", "impurity", "missing_go_to_left")},
    **{name: name for name in ("n_node_samples", "weighted_n_node_samples")},
}
_MAX_FLOAT32_INTEGER = 2**24


def to_sklearn(model: FittedModel) -> BaseEstimator:
    """Return the model as a fitted scikit-learn tree or forest."""
    trees, settings = model.trees, model.settings
    _check_expressible(trees)
    task = "Regressor" if model.outputs.classes is None else "Classifier"
    if model.is_forest:
        family = "ExtraTrees" if settings.get("splitter") == "random" else "RandomForest"
        estimator = _described(getattr(ensemble, family + task)(), settings, trees[0])
        estimator.n_estimators, estimator.estimator_ = len(trees), estimator.estimator
        kind, settings = type(estimator.estimator), {**settings, "class_weight": None}  # the forest's job
    else:
        kind = getattr(sklearn_trees, f"DecisionTree{task}")

    # A tree fitted on one row has every private attribute that this version of scikit-learn needs.
    blank = kind().fit(np.zeros((1, len(model.schema.columns))), [0])
    members = [_convert_tree(blank, settings, tree) for tree in trees]
    if any((tree.missing_branch[~tree.is_leaf] == FRACTIONAL).any() for tree in trees):
        for member in members:
            # With no fractional samples, scikit-learn must refuse NaN. This callable pickles without jaxtree.
            member._support_missing_values = partial(operator.is_, None)
    if not model.is_forest:
        return members[0]
    for member in members:
        vars(member).pop("feature_names_in_", None)  # the forest hands them plain arrays
    estimator.estimators_ = members
    return estimator


def _check_expressible(trees: list[FittedTree]) -> None:
    """Raise if scikit-learn cannot represent the trees, and warn if float32 may change a prediction."""
    elsewhere = "or use export_onnx, export_sql or shap_values, which take the model as it is"
    for j, column in enumerate(trees[0].schema.columns):
        if column.kind != "number":
            raise ValueError(
                f"scikit-learn's trees take only numbers, but {column_title(column.name, j)} holds "
                f"{HOLDS[column.kind]}. Encode it as numbers and fit again, {elsewhere}."
            )
    if trees[0].costs is not None:
        raise ValueError(
            "scikit-learn's trees predict the likeliest class, and know no cost_matrix. "
            f"Fit with class_weight in its place, {elsewhere}."
        )
    if any((tree.n_samples != np.rint(tree.n_samples)).any() for tree in trees):
        raise ValueError(
            "The model sends rows with missing values down every branch, which scikit-learn cannot. "
            f"Fit a CART tree or a forest with missing='learned', {elsewhere}."
        )
    for j in _features_beyond_float32(trees):
        warn(
            f"scikit-learn rounds its input to float32, which merges neighbouring values in "
            f"{column_title(trees[0].schema.columns[j].name, j)}, so rows near a threshold may change sides. "
            "Subtract an offset from the column, or convert it to float32, and fit again.",
        )


@np.errstate(over="ignore", invalid="ignore")
def _features_beyond_float32(trees: list[FittedTree]) -> Iterator[int]:
    """Yield each float64 feature with a split whose two sides float32 may not tell apart."""
    feature = np.concatenate([tree.feature for tree in trees])
    threshold = np.concatenate([tree.threshold for tree in trees])
    for j in np.flatnonzero(~trees[0].schema.is_float32).tolist():
        own = np.unique(threshold[(feature == j) & np.isfinite(threshold)])
        step = np.spacing(abs(own).astype(np.float32))
        # A threshold has only the digits that its gap needs, so the gap is under 500 of its last digit.
        # One with all of a double's digits is a training value, and tells nothing of the gap.
        decimals = (Decimal(repr(value)).normalize().as_tuple() for value in own.tolist())
        unit = np.array([10.0 ** int(d.exponent) if len(d.digits) <= 14 else np.inf for d in decimals])
        fine = own[own % 0.5 != 0]  # the others lie between whole numbers, which float32 keeps apart
        n_merged = len(fine) - len(np.unique(fine.astype(np.float32)))
        if (abs(own) >= _MAX_FLOAT32_INTEGER).any() or (100 * unit < step).any() or n_merged > len(own) / 10:
            yield j


def _described(estimator: BaseEstimator, settings: dict[str, Any], tree: FittedTree) -> BaseEstimator:
    """Give the estimator the model's parameters and fitted attributes, but no tree yet."""
    shared = settings.keys() & estimator.get_params(deep=False).keys() & _SHARED_PARAMETERS
    estimator.set_params(**{name: settings[name] for name in shared if settings[name] != "auto"})
    if isinstance(criterion := settings["criterion"], str):
        estimator.criterion = _NEAREST_CRITERION.get(criterion, criterion)
    estimator.n_features_in_, estimator.n_outputs_ = len(tree.schema.columns), tree.n_outputs
    if tree.schema.names is not None:
        estimator.feature_names_in_ = np.array(tree.schema.names, object)
    if tree.classes is not None:
        counts = tree.outputs.n_classes
        estimator.classes_ = tree.classes
        estimator.n_classes_ = counts[0] if len(counts) == 1 else np.array(counts, np.intp)
    return estimator


def _convert_tree(blank: BaseEstimator, settings: dict[str, Any], tree: FittedTree) -> BaseEstimator:
    """Return a copy of the fitted estimator `blank` that holds the tree."""
    tree_class, (_, _, _, *later_arguments), state = blank.tree_.__reduce__()
    view, nodes = TreeView(tree), np.zeros(tree.n_nodes, state["nodes"].dtype)
    nodes[tree.is_leaf] = state["nodes"][0]  # in the fields that later versions add, a numeric split is zero
    for field, name in _NODE_FIELDS.items():
        nodes[field] = getattr(view, name)
    nodes["threshold"] = _float32_thresholds(view.threshold)
    values = view.value.copy()
    if tree.classes is not None:  # its argmax has no tolerance, so ties are made exact
        highest = values.max(axis=-1, keepdims=True)
        values = np.where(values >= highest * (1 - TOLERANCE), highest, values)

    estimator = _described(copy.copy(blank), settings, tree)
    estimator.max_features_ = count_features(settings.get("max_features"), view.n_features) or view.n_features
    estimator.tree_ = tree_class(view.n_features, view.n_classes.copy(), tree.n_outputs, *later_arguments)
    estimator.tree_.__setstate__(
        {"max_depth": tree.max_depth, "node_count": tree.n_nodes, "nodes": nodes, "values": values}
    )
    return estimator


@np.errstate(over="ignore", invalid="ignore")
def _float32_thresholds(threshold: np.ndarray) -> np.ndarray:
    """Round thresholds as scikit-learn rounds its input, so that a value on a threshold stays on it.

    A threshold is rounded down where a likely value lies just above it: the next float32, if it is half way
    to that; or a short decimal, such as 0.15 above the midpoint 0.14999999999999997.
    """
    nearest = threshold.astype(np.float32)
    below = np.nextafter(nearest, np.float32(-np.inf))
    to_decimal = nearest.astype(str).astype(np.float64) - threshold
    is_under_decimal = (to_decimal > 0) & (to_decimal < TOLERANCE * abs(threshold))
    return np.where((nearest - threshold == threshold - below) | is_under_decimal, below, nearest)

"""The score of each feature's best split: at the root, as in the textbook, or at a node of a fitted tree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from jaxtree._data import (
    MAX_CATEGORIES,
    Column,
    DataOptions,
    Dataset,
    Schema,
)
from jaxtree._estimators.base import TableLike
from jaxtree._estimators.editing import index_of, params_at_node, read_labelled
from jaxtree._estimators.fitting import FitTask, select_backend
from jaxtree._estimators.tree import BaseDecisionTree
from jaxtree._estimators.validation import check_parameters
from jaxtree._grow import Bag, FeatureScores, GrowthParams
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import Node

_DENSE_COLUMNS = 64
SCORES = ["gain", "intrinsic_value", "gain_ratio", "gini_index", "threshold"]


def split_scores(
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    categorical_features: Any = "from_dtype",
    model: BaseDecisionTree | None = None,
    node: Node | int | None = None,
) -> pd.DataFrame:
    """Score each feature's best split, at the root of a classification tree or at a node of a fitted tree.

    Without a model, a categorical feature gets a branch for each category, and a numeric one is split at the
    threshold of best gain, among all its distinct values. With a model, its own criterion and limits apply.

    Parameters
    ----------
    X, y, sample_weight
        As for `fit`. With a model, pass all the samples: those that reach the node are scored.
    categorical_features : "from_dtype", "all", None, or a list of names, indices or booleans
        Features to read as categories. Text, booleans and categoricals always are.
    model : fitted tree, optional
        A classifier or a regressor, which also decides how the columns are read.
    node : node or int, optional
        One of the model's nodes, or its `id`. By default, the root.

    Returns
    -------
    DataFrame
        A row for each feature: `gain` (in bits), `intrinsic_value`, `gain_ratio`, `gini_index` (over the
        samples whose value is known) and `threshold`. They are NaN where the feature has no split. With a
        model: `gain`, `threshold`, `is_chosen`, and the ratio and its denominator if the criterion uses them.

    See Also
    --------
    ID3Classifier : The tree that splits on the highest gain.
    C45Classifier : The tree that splits on the highest gain ratio.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_watermelon()
    >>> print(jaxtree.split_scores(X, y).loc["texture", "gain"].round(3))
    0.381
    """
    if model is not None:
        if not (isinstance(categorical_features, str) and categorical_features == "from_dtype"):
            raise ValueError("With a model, its own columns are used. Leave categorical_features out.")
        return _scores_at_node(X, y, sample_weight, model, node)
    if node is not None:
        raise ValueError("node needs the fitted tree that it belongs to. Pass that as model.")
    check_parameters("split_scores", {"categorical_features": categorical_features}, {})
    options = DataOptions(categorical_features=categorical_features, max_categories=MAX_CATEGORIES)
    data = Dataset.read(X, y, sample_weight, options, Runtime.from_params())
    if sparse.issparse(data.matrix):  # columns are scored apart, so only a few need be dense at a time
        matrix, step = data.matrix.tocsc(), _DENSE_COLUMNS
        parts = (matrix[:, first : first + step].toarray() for first in range(0, matrix.shape[1], step))
        return pd.concat([split_scores(part, y, sample_weight) for part in parts], ignore_index=True)
    data = replace(data, runtime=select_backend(data, GrowthParams("entropy", max_depth=1), n_trees=1))
    binned = data.bin(data.weights, max_bins=None)
    params, bag = GrowthParams("gain_ratio", "multiway"), Bag(data.weights)
    scores = FeatureScores(binned, data.targets, data.n_classes, params, bag, data.runtime)
    return _as_table(scores, SCORES, data.schema)


def _scores_at_node(
    X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, model: Any, node: Node | int | None
) -> pd.DataFrame:
    if not isinstance(model, BaseDecisionTree):
        raise ValueError(
            f"model must be a fitted jaxtree tree, but its type is {type(model).__name__}. "
            "For a forest, pass one of its estimators_; for a pipeline, its last step and that step's input."
        )
    (tree,), (predictor, matrix) = model._trees, model._prepare(X)
    index = index_of(0 if node is None else node, tree)
    data = read_labelled(tree, matrix, y, sample_weight, model._class_weights, model._runtime())
    fractions = predictor.visits(matrix)[:, index].toarray()[:, 0]
    weights = (fractions > 0) * (1.0 if data.weights is None else data.weights)

    config = replace(model._config(), max_depth=1, max_features=None, splitter="best", forced_splits=None)
    task = FitTask.prepare(config, data, n_trees=1)
    params = params_at_node(task.params, data, fractions, index)
    data, binned = task.data, task.bin(data.weights)
    bag = Bag(weights, fractions=fractions)
    scores = FeatureScores(binned, data.targets, data.n_classes, params, bag, data.runtime)
    names = ["gain", "intrinsic_value", "gain_ratio"] if config.ranks_by_gain_ratio else ["gain"]
    table = _as_table(scores, [*names, "threshold"], tree.schema)
    return table.assign(is_chosen=np.arange(len(table)) == tree.feature[index])


def _as_table(scores: FeatureScores, names: list[str], schema: Schema) -> pd.DataFrame:
    table = pd.DataFrame({name: getattr(scores, name)() for name in names}, index=schema.names)
    if any(column.is_ordered or column.kind in ("datetime", "duration") for column in schema.columns):
        table["threshold"] = np.array(list(map(_shown, schema.columns, table["threshold"])), object)
    return table


def _shown(column: Column, threshold: float) -> object:
    if not np.isfinite(threshold):
        return threshold
    return column.values_of(int(threshold))[0] if column.is_ordered else column.threshold_value(threshold)

"""How each column would do as a test: at the root, as in the textbook, or at a node of a fitted tree."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._data import (
    MAX_CATEGORIES,
    UNSEEN,
    Column,
    DataOptions,
    Dataset,
    Schema,
    match_targets,
    read_weights,
    weigh_rows,
)
from jaxtree._estimators.parameters import NONE, check_parameters, integer
from jaxtree._estimators.quinlan import J48Classifier
from jaxtree._estimators.settling import settle_fit
from jaxtree._estimators.single_tree import SingleTree
from jaxtree._grow import Bag, FeatureScores, GrowthParams
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree, Node

_DENSE_COLUMNS = 64
SCORES = ["gain", "intrinsic_value", "gain_ratio", "gini_index", "threshold"]


def split_scores(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    categorical_features: Any = "from_dtype",
    model: SingleTree | None = None,
    node: Node | int | None = None,
) -> pd.DataFrame:
    """Score each column as the test at the root of a classification tree, or at a node of a fitted tree.

    Without a model, a categorical column gets a branch for each category, and a numeric one is cut at the
    threshold of best gain, among all its distinct values. With one, its own criterion and limits apply.

    Parameters
    ----------
    X, y, sample_weight
        As for `fit`. With a model, pass all the rows: those that reach the node are scored.
    categorical_features : "from_dtype", "all", None, or a list of names, indices or booleans
        Columns to read as categories, on top of text, booleans and categoricals.
    model : fitted tree, optional
        A classifier or a regressor, which also decides how the columns are read.
    node : node or int, optional
        One of the model's nodes, or its `id`. By default, the root.

    Returns
    -------
    DataFrame
        A row for each column: `gain` (in bits), `intrinsic_value`, `gain_ratio`, `gini_index` (over the
        rows where the column is known) and `threshold`. NaN where the column has no test. With a model:
        `gain` and `threshold`, the ratio and its denominator if the criterion uses them, and `is_chosen`.
    """
    if model is not None:
        if not (isinstance(categorical_features, str) and categorical_features == "from_dtype"):
            raise ValueError("With a model, its own columns are used. Leave categorical_features out.")
        return _scores_at_node(X, y, sample_weight, model, node)
    if node is not None:
        raise ValueError("node needs the fitted tree that it belongs to. Pass that as model.")
    check_parameters("split_scores", {"categorical_features": categorical_features}, {})
    options = DataOptions(categorical_features=categorical_features, max_categories=MAX_CATEGORIES)
    training = Dataset.read(X, y, sample_weight, options, Runtime.of())
    if sparse.issparse(training.matrix):  # columns are scored apart, so only a few need be dense at a time
        matrix, step = training.matrix.tocsc(), _DENSE_COLUMNS
        parts = (matrix[:, first : first + step].toarray() for first in range(0, matrix.shape[1], step))
        return pd.concat([split_scores(part, y, sample_weight) for part in parts], ignore_index=True)
    training = replace(
        training, runtime=settle_fit(training, GrowthParams("entropy", max_depth=1), n_trees=1)
    )
    binned = training.bin(training.weights, max_bins=None)
    rules, sample = GrowthParams("gain_ratio", "multiway"), Bag(training.weights)
    scores = FeatureScores(binned, training.targets, training.n_classes, rules, sample, training.runtime)
    return _as_table(scores, SCORES, training.schema)


def _scores_at_node(X: Any, y: Any, sample_weight: Any, model: Any, node: Node | int | None) -> pd.DataFrame:
    if not isinstance(model, SingleTree):
        raise ValueError(
            f"model must be a fitted jaxtree tree, but its type is {type(model).__name__}. "
            "For a forest, pass one of its estimators_; for a pipeline, its last step and that step's input."
        )
    (tree,), (predictor, matrix) = model._trees, model._prepare(X)
    index = _index_of(node, tree)
    training = _as_training(model, matrix, y, sample_weight)
    fractions = predictor.visits(matrix)[:, index].toarray()[:, 0]
    weights = (fractions > 0) * (1.0 if training.weights is None else training.weights)
    if not weights.any():
        raise ValueError(f"No row of X reaches node {index}. Pass the rows that the model was fitted on.")

    searcher = copy.copy(model)._set_own(max_depth=1, max_features=None, splitter="best", pruning=None)
    searcher._check_parameters()
    training = searcher._settle(training)
    rules = searcher._rules(training)
    binned = training.bin(training.weights, model.max_bins, isinstance(model, J48Classifier))
    total = len(weights) if training.weights is None else training.weights.sum()
    rules = replace(
        rules, min_weight_fraction_leaf=rules.min_weight_fraction_leaf * total / (weights @ fractions)
    )
    sample = Bag(weights, fractions=fractions)
    scores = FeatureScores(binned, training.targets, training.n_classes, rules, sample, training.runtime)
    names = (
        ["gain", "intrinsic_value", "gain_ratio"] if rules.criterion in ("gain_ratio", "j48") else ["gain"]
    )
    table = _as_table(scores, [*names, "threshold"], tree.schema)
    return table.assign(is_chosen=np.arange(len(table)) == tree.feature[index])


def _index_of(node: Node | int | None, tree: FittedTree) -> int:
    if isinstance(node, Node) and node._tree is not tree:
        raise ValueError(
            "node belongs to another tree than model's. Take it from model.tree_.root, or give its id."
        )
    index = node.id if isinstance(node, Node) else node
    check_parameters("split_scores", {"node": index}, {"node": [NONE, integer(0, tree.n_nodes - 1)]})
    return int(index or 0)


def _as_training(model: SingleTree, matrix: Any, y: Any, sample_weight: Any) -> Dataset:
    """In the model's own categories and classes. A category that it never saw counts as missing."""
    (tree,), n_rows = model._trees, matrix.shape[0]
    targets = match_targets(y, n_rows, tree.outputs.each_classes, "y", "X")
    weights = read_weights(sample_weight, n_rows)
    if tree.classes is not None:
        is_strange = (targets < 0).reshape(n_rows, -1).any(axis=1)
        if (is_strange & (True if weights is None else weights > 0)).any():
            raise ValueError("y holds a class that the model never saw. Leave those rows out.")
        targets = targets.clip(0)
    if tree.schema.n_categories.any():
        matrix = np.where((matrix == UNSEEN) & (tree.schema.n_categories > 0), np.nan, matrix)
    weights = weigh_rows(weights, model._class_weights, targets)
    return Dataset(
        tree.schema, matrix, targets, weights, tree.classes, model._class_weights, model._runtime()
    )


def _as_table(scores: FeatureScores, names: list[str], schema: Schema) -> pd.DataFrame:
    table = pd.DataFrame({name: getattr(scores, name)() for name in names}, index=schema.names)
    if any(column.is_ordered or column.kind in ("datetime", "duration") for column in schema.columns):
        table["threshold"] = np.array(list(map(_shown, schema.columns, table["threshold"])), object)
    return table


def _shown(column: Column, threshold: float) -> object:
    if not np.isfinite(threshold):
        return threshold
    return column.values_of(int(threshold))[0] if column.is_ordered else column.threshold_value(threshold)

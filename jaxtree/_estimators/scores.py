"""The textbook's table of scores for the first split."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._columns import MAX_CATEGORIES
from jaxtree._estimators.parameters import check_parameters
from jaxtree._estimators.settling import settle_fit
from jaxtree._estimators.training import Training
from jaxtree._grow import Rules, score_columns
from jaxtree._runtime import Runtime

_DENSE_COLUMNS = 64
SCORES = ["gain", "intrinsic_value", "gain_ratio", "gini_index", "threshold"]


def split_scores(
    X: Any, y: Any, sample_weight: Any = None, *, categorical_features: Any = "from_dtype"
) -> pd.DataFrame:
    """Score each column as the test at the root of a classification tree.

    A categorical column gets a branch for each category. A numeric one is cut at the threshold of
    best gain, among all its distinct values.

    Parameters
    ----------
    X, y, sample_weight
        As for a classifier's `fit`.
    categorical_features : "from_dtype", "all", None, or a list of names, indices or booleans
        Columns to read as categories, on top of text, booleans and categoricals.

    Returns
    -------
    DataFrame
        A row for each column: `gain` (in bits), `intrinsic_value`, `gain_ratio`, `gini_index` (over the
        rows where the column is known) and `threshold`. NaN where the column has no test.
    """
    check_parameters("split_scores", {"categorical_features": categorical_features}, {})
    training = Training.read(
        X,
        y,
        sample_weight,
        Runtime.of(),
        has_classes=True,
        class_weight=None,
        categorical_features=categorical_features,
        max_categories=MAX_CATEGORIES,
    )
    if sparse.issparse(training.matrix):  # columns are scored apart, so only a few need be dense at a time
        matrix, step = training.matrix.tocsc(), _DENSE_COLUMNS
        parts = (matrix[:, first : first + step].toarray() for first in range(0, matrix.shape[1], step))
        return pd.concat([split_scores(part, y, sample_weight) for part in parts], ignore_index=True)
    training = replace(training, runtime=settle_fit(training, Rules("entropy", max_depth=1), n_trees=1))
    binned = training.bin(training.weights, max_bins=None)
    scores = score_columns(binned, training.targets, training.n_classes, training.weights, training.runtime)
    table = pd.DataFrame({name: scores[name] for name in SCORES}, index=training.schema.names)
    columns = training.schema.columns
    if any(column.kind in ("datetime", "duration") for column in columns):
        table["threshold"] = np.array(
            [
                t if np.isnan(t) else c.threshold_value(t)
                for c, t in zip(columns, scores["threshold"], strict=True)
            ],
            object,
        )
    return table

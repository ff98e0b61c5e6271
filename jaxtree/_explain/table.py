"""The table that `explain` gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._explain.facts import Facts
from jaxtree._explain.forest_reasons import ForestReasons
from jaxtree._explain.tree_reasons import TreeReasons
from jaxtree._runtime.arrays import on_host

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

_ROWS_AT_ONCE, _SUMS_AT_ONCE = 2048, 2**22


def explain(model: Model, X: object) -> pd.DataFrame:
    predictor, matrix = model._prepare(X)
    matrix = matrix if sparse.issparse(matrix) else on_host(matrix)
    values, first_tree = predictor.values(matrix), model._trees[0]
    outputs, columns = first_tree.each_output(), {}
    for i, (tree, own) in enumerate(zip(outputs, first_tree.outputs.split(values), strict=True)):
        suffix = f"_{i}" if len(outputs) > 1 else ""
        columns[f"prediction{suffix}"] = tree.outputs.predictions(own)
        if tree.classes is not None:
            columns[f"probability{suffix}"] = own[np.arange(len(own)), tree.choose(own)]

    facts = Facts(first_tree.schema, X, matrix)
    reasons = (
        ForestReasons(model, facts, values) if hasattr(model, "estimators_") else TreeReasons(model, facts)
    )
    size, texts = min(_ROWS_AT_ONCE, _SUMS_AT_ONCE // matrix.shape[1] + 1), []
    for first in range(0, len(values), size):
        rows = matrix[first : first + size]
        texts += reasons.of(first, (predictor.visits(rows, tree) for tree in range(len(model._trees))))
    return pd.DataFrame({**columns, "reason": texts}, X.index if isinstance(X, pd.DataFrame) else None)

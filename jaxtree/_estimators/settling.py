"""The size of a fit, known before it begins, from which its back end is chosen."""

from __future__ import annotations

import math

from scipy import sparse

from jaxtree._costs import numpy_fit_seconds
from jaxtree._estimators.training import Training
from jaxtree._grow import Rules
from jaxtree._runtime import Runtime, round_up


def settle_fit(training: Training, rules: Rules, n_trees: int) -> Runtime:
    """The runtime for all of a fit: binning, growing, pruning and out-of-bag scores."""
    matrix, n_columns = training.matrix, len(training.schema.columns)
    n_rows, is_sparse = len(training.targets), sparse.issparse(matrix)
    n_cells = matrix.nnz if is_sparse else n_rows * n_columns
    n_leaves = min(max(n_rows / rules.min_samples_leaf, 2), rules.max_leaf_nodes or math.inf)
    seconds = numpy_fit_seconds(
        n_cells, (rules.max_features or n_columns) / n_columns, n_leaves, rules.max_depth, n_trees
    )
    is_weighted = training.weights is not None
    shape = (
        round_up(n_rows),
        n_columns,
        is_sparse,
        is_weighted,
        training.n_classes,
        rules.criterion,
        n_trees > 1,
    )
    return training.runtime.settled("fit", seconds, shape)

"""The size of a fit, known before it begins, from which its back end is chosen."""

from __future__ import annotations

import math
import os

from scipy import sparse

from jaxtree._costs import numpy_fit_seconds
from jaxtree._estimators.training import Training
from jaxtree._grow import Rules
from jaxtree._runtime import Runtime, round_up

_MOST_OUTPUTS_TO_COMPILE = 16  # a kernel has code for each


def settle_fit(training: Training, rules: Rules, n_trees: int) -> Runtime:
    """The runtime for all of a fit: binning, growing, pruning and out-of-bag scores."""
    if sparse.issparse(training.matrix) and not training.runtime.is_spread:
        return Runtime("cpu", training.runtime.n_threads, "numpy")  # its time goes into NumPy's sort
    n_rows, n_columns = len(training.targets), len(training.schema.columns)
    n_outputs = math.prod(training.targets.shape[1:])
    if (
        n_outputs > _MOST_OUTPUTS_TO_COMPILE
        and training.runtime.backend == "auto"
        and not training.runtime.is_spread
    ):
        return Runtime("cpu", training.runtime.n_threads, "numpy")
    n_leaves = min(max(n_rows / rules.min_samples_leaf, 2), rules.max_leaf_nodes or math.inf)
    if rules.lookahead > 1 and rules.max_depth:  # about what its trials cost
        n_trees *= rules.lookahead * (rules.max_depth + 4) // 2
    seconds = numpy_fit_seconds(
        n_rows * n_columns, (rules.max_features or n_columns) / n_columns, n_leaves, rules.max_depth, n_trees
    )
    is_weighted = training.weights is not None
    shape = (
        round_up(n_rows),
        n_columns,
        is_weighted,
        training.n_classes,
        # Kernels for a user's criterion are not kept between processes.
        rules.criterion
        if isinstance(rules.criterion, str)
        else (type(rules.criterion).__name__, os.getpid()),
        n_trees > 1,
        (n_outputs, rules.splitter, rules.monotonic_cst is None, rules.cost_matrix),
    )
    return training.runtime.settled("fit", seconds, shape)

"""The size of a fit, known before it begins, from which its back end is chosen."""

from __future__ import annotations

import math
import os

import numpy as np
from scipy import sparse

from jaxtree._data import Dataset
from jaxtree._grow import GrowthParams
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.costs import FitSize
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import sample_budget

_MOST_OUTPUTS_TO_COMPILE = 16  # a kernel has code for each
_MOST_CLASSES_TO_COMPILE = 2**9  # a kernel goes through them all, and NumPy only through a node's own
_SAMPLED_CELLS = 2**12


def settle_fit(training: Dataset, rules: GrowthParams, n_trees: int) -> Runtime:
    """The runtime for all of a fit: binning, growing, pruning and out-of-bag scores."""
    runtime, n_outputs = training.runtime, math.prod(training.targets.shape[1:])
    is_too_broad = (
        n_outputs > _MOST_OUTPUTS_TO_COMPILE or np.sum(training.n_classes) > _MOST_CLASSES_TO_COMPILE
    )
    is_free = runtime.backend == "auto" and not isinstance(runtime.place, tuple)
    # A sparse table's time goes into NumPy's sort.
    if (sparse.issparse(training.matrix) and not runtime.is_spread) or (is_free and is_too_broad):
        return Runtime("cpu", runtime.n_threads, "numpy")
    size, criterion = _size_of(training, rules, n_trees), rules.criterion
    shape = (
        (round_up(size.n_rows), size.n_columns, training.n_classes, n_outputs, size.n_trees > 1),
        (training.weights is None, size.share_divided > 0),
        (rules.splitter, rules.monotonic_cst is None, rules.cost_matrix),
        # Kernels for a user's criterion are not kept between processes.
        criterion if isinstance(criterion, str) else (type(criterion).__name__, os.getpid()),
    )
    return runtime.select_backend("fit", size.numpy_seconds(), shape)


def _size_of(training: Dataset, rules: GrowthParams, n_trees: int) -> FitSize:
    n_rows, n_columns = len(training.targets), len(training.schema.columns)
    if rules.lookahead > 1 and rules.max_depth:  # about what its trials cost
        n_trees *= rules.lookahead * (rules.max_depth + 4) // 2
    share_divided = 0.0
    if rules.missing == "fractional" and isinstance(training.matrix, np.ndarray) and n_rows:
        share_divided = float(np.isnan(training.matrix[:: n_rows * n_columns // _SAMPLED_CELLS + 1]).mean())
    return FitSize(
        n_rows,
        n_columns,
        n_drawn=rules.max_features or n_columns,
        n_classes=int(np.sum(training.n_classes)),
        n_trees=n_trees,
        n_leaves=min(max(n_rows / rules.min_samples_leaf, 2), rules.max_leaf_nodes or math.inf),
        max_depth=rules.max_depth,
        share_divided=share_divided,
        most_entries=sample_budget(n_rows),
    )

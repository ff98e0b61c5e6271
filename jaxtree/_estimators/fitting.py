"""One fit: its configuration resolved against its data, on the back end that suits its size."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from jaxtree._data import BinnedTable, Dataset, Outputs, Rows
from jaxtree._estimators.config import FitConfig
from jaxtree._estimators.steering import forced_thresholds, resolve_split_points
from jaxtree._estimators.validation import check_poisson_targets
from jaxtree._grow import Bag, GrowthParams, grow
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import Tree, sample_budget

OnProgress = Callable[[float], None]

_MAX_OUTPUTS_TO_COMPILE = 16  # a kernel has code for each
_MAX_CLASSES_TO_COMPILE = 2**9  # a kernel goes through them all, and NumPy only through a node's own
_SAMPLED_CELLS = 2**12


@dataclass(frozen=True, eq=False)
class FitTask:
    """All that a fit works from, once its arguments have been read and checked."""

    config: FitConfig
    data: Dataset
    params: GrowthParams
    outputs: Outputs
    fractions: np.ndarray | None = None  # of each row, if the root stands for a node of a larger tree

    @classmethod
    def prepare(cls, config: FitConfig, data: Dataset, n_trees: int) -> FitTask:
        """Check the configuration against the data, and select the back end for growing `n_trees`."""
        if config.criterion == "poisson":
            check_poisson_targets(data)
        config.check_targets(data)
        params = config.growth_params(data)
        costs = None if params.cost_matrix is None else np.array(params.cost_matrix)
        data = data.with_thresholds(
            only=resolve_split_points(config.split_points, data.schema),
            included=forced_thresholds(params.forced_splits),
        )
        data = replace(data, runtime=select_backend(data, params, n_trees))
        return cls(config, data, params, Outputs(data.classes, costs))

    @property
    def rows(self) -> Rows:
        """The rows at the root."""
        rows = Rows(self.data.matrix, self.data.targets, self.data.weights)
        return rows if self.fractions is None else rows.counted(self.fractions)

    def bin(self, weights: np.ndarray | None) -> BinnedTable:
        """Bin the table. Rows of weight 0 shape no bin."""
        return self.data.bin(weights, self.config.max_bins, self.config.thresholds_on_values)

    def grow(
        self,
        weights: np.ndarray | None,
        bags: Sequence[Callable[[], Bag]],
        on_progress: OnProgress | None = None,
        accept: Callable[[Tree], np.ndarray] | None = None,
    ) -> list[Tree]:
        """Bin the table once, by `weights`, and grow a tree on each bag."""
        data = self.data
        table = self.bin(weights if self.fractions is None else data.weights)  # as for the larger tree
        if self.fractions is not None and table.has_missing and self.params.is_fractional:
            bags = [partial(_with_fractions, bag, self.fractions) for bag in bags]
        return grow(
            table,
            data.targets,
            data.n_classes,
            self.params,
            bags,
            data.runtime,
            accept=accept,
            on_progress=on_progress,
        )


def _with_fractions(make_bag: Callable[[], Bag], fractions: np.ndarray) -> Bag:
    """Return the bag with the fractions apart from its weights, so that the limits count them."""
    bag = make_bag()
    assert bag.weights is not None
    return replace(bag, weights=bag.weights / np.where(fractions, fractions, 1), fractions=fractions)


def select_backend(data: Dataset, params: GrowthParams, n_trees: int) -> Runtime:
    """Return the runtime for all of a fit: binning, growing, pruning and out-of-bag scores."""
    runtime, n_outputs = data.runtime, math.prod(data.targets.shape[1:])
    is_too_wide = n_outputs > _MAX_OUTPUTS_TO_COMPILE or np.sum(data.n_classes) > _MAX_CLASSES_TO_COMPILE
    is_sparse = sparse.issparse(data.matrix) and not runtime.is_spread  # its time goes into NumPy's sort
    if is_sparse or (is_too_wide and runtime.may_choose):
        return Runtime("cpu", runtime.n_threads, "numpy")
    missing_fraction, criterion = _missing_fraction(data, params), params.criterion
    kind = (
        (round_up(len(data.targets)), len(data.schema.columns), data.n_classes, n_outputs, n_trees > 1),
        (data.weights is None, missing_fraction > 0),
        (params.splitter, params.monotonic_cst is None, params.cost_matrix),
        # Kernels for a custom criterion are not kept between processes.
        criterion if isinstance(criterion, str) else (type(criterion).__name__, os.getpid()),
    )
    return runtime.select_backend("fit", _count_steps(data, params, n_trees, missing_fraction), kind)


def _count_steps(data: Dataset, params: GrowthParams, n_trees: int, missing_fraction: float) -> float:
    """Return the size of a fit: samples × features × levels × trees, for balanced trees."""
    n_rows = len(data.targets)
    n_leaves = min(max(n_rows / params.min_samples_leaf, 2), params.max_leaf_nodes or math.inf)
    n_levels = min(math.ceil(math.log2(n_leaves)), params.max_depth or math.inf)
    if params.lookahead > 1:  # about what its trial subtrees cost
        n_trees *= params.lookahead * (int(n_levels) + 4) // 2
    samples = np.minimum(n_rows * (1 + missing_fraction) ** np.arange(n_levels), sample_budget(n_rows))
    return float(samples.sum()) * (params.max_features or len(data.schema.columns)) * n_trees


def _missing_fraction(data: Dataset, params: GrowthParams) -> float:
    """Estimate the fraction of the samples that a split sends down every branch."""
    if not params.is_fractional or not isinstance(data.matrix, np.ndarray) or not data.matrix.size:
        return 0.0
    return float(np.isnan(data.matrix[:: data.matrix.size // _SAMPLED_CELLS + 1]).mean())


@contextmanager
def progress_bar(shown: bool, description: str, total: float) -> Iterator[OnProgress | None]:
    """Show a bar on stderr, and yield a function that takes how much of `total` is done."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = description, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = progress.add_task(description, total=total)

    def report(done: float) -> None:
        progress.start()  # only now, since reading the table may draw a bar of its own
        progress.update(task, completed=done)

    try:
        yield report
        report(total)
    finally:
        if progress.live.is_started:
            progress.stop()

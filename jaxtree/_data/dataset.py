"""Read and check the arguments of `fit` and `fit_batches`.

With several processes, each reads its own rows and all agree on the schema and the classes. An error in one
is raised in all. A single process runs the same code, and sends nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxtree._data.batches import BatchSource, FirstPass, require_room
from jaxtree._data.binning.bins import GivenThresholds
from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.binning.table import BinnedTable, bin_table, resolve_max_bins
from jaxtree._data.schema import Schema
from jaxtree._data.summary import MaxCategories, learn_schema
from jaxtree._data.table import Table, read_table
from jaxtree._data.targets import (
    Classes,
    Outputs,
    learn_classes,
    match_targets,
    read_numeric_target,
    split_outputs,
    stack_outputs,
)
from jaxtree._data.weights import apply_class_weight, read_weights, weigh_rows
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.arrays import is_jax_array
from jaxtree._runtime.runtime import Runtime


@dataclass(frozen=True)
class DataOptions:
    """The estimator's parameters that say how a table and its target are read."""

    is_classifier: bool = True
    multi_output: bool = False  # whether y may have several columns
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    ordered_features: Any = None
    max_categories: MaxCategories = 255
    max_bins: int | str | None = "auto"


@dataclass(frozen=True, eq=False)
class Dataset:
    """This process's training data, encoded, with the schema and the classes of all the processes."""

    schema: Schema
    matrix: Any  # floats [row, column]: a NumPy, JAX or CSR array, or a StreamedMatrix
    targets: np.ndarray  # class indices, or float64; [row], or [row, output]
    weights: np.ndarray | None  # sample weight × class weight
    classes: Any  # an array; a list of them for several outputs; None for regression
    class_weights: np.ndarray | None
    runtime: Runtime
    given_thresholds: Mapping[int, GivenThresholds] = field(default_factory=dict)  # by column

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, options: DataOptions, runtime: Runtime) -> Dataset:
        """Read the arguments of `fit`."""
        processes = Processes.from_runtime(runtime)
        with processes.failing_together():
            table = _read_local_table(X, "X", processes).without_index()
            if table.is_sparse and processes.size > 1:
                raise ValueError(
                    "Sparse X cannot be fitted across processes. Pass one device, or a dense table."
                )
        _check_any_rows(table, "X", processes)
        weights = read_weights(sample_weight, table.n_rows, processes=processes)
        targets = _read_targets(y, weights, table.n_rows, options, processes)
        # The table's values are read last, so that a wrong target is refused at once.
        schema, matrix = learn_schema(
            table,
            _weights_of_categories(weights, targets.weights, options),
            options.categorical_features,
            options.max_categories,
            runtime,
            options.ordered_features,
            targets.n_classes,
        )
        return cls(schema, matrix, *targets, runtime)

    @classmethod
    def read_batches(
        cls,
        batches: Callable[[], Iterable[object]],
        target: Hashable | list[Hashable],
        weight: Hashable | None,
        options: DataOptions,
        runtime: Runtime,
    ) -> Dataset:
        """Read the arguments of `fit_batches`. The matrix is then a `StreamedMatrix`."""
        if Processes.from_runtime(runtime).size > 1:
            raise ValueError(
                "fit_batches runs in one process, but device lists those of several. "
                "Pass jax.local_devices(), or call fit with each process's own rows."
            )
        source = BatchSource(batches, target if isinstance(target, list) else [target], weight)
        first_pass = FirstPass(source, options.categorical_features, options.ordered_features, runtime)
        y, sample_weight = first_pass.take_targets()
        weights = read_weights(sample_weight, first_pass.n_rows, f"the weight column {weight!r}")
        targets = _read_targets(y, weights, first_pass.n_rows, options, Processes.from_runtime(runtime))
        schema, matrix = first_pass.learn_schema(
            _weights_of_categories(weights, targets.weights, options),
            options.max_categories,
            targets.n_classes,
        )
        dataset = cls(schema, matrix, *targets, runtime)
        n_bins = max(resolve_max_bins(options.max_bins, dataset.n_present), schema.n_unordered.max())
        require_room(*matrix.shape, np.min_scalar_type(n_bins).itemsize)
        return dataset

    @property
    def n_classes(self) -> int | tuple[int, ...]:
        """The number of classes: 0 for regression, and a tuple for several outputs."""
        counts = Outputs(self.classes).n_classes
        return counts if len(counts) > 1 else sum(counts)

    @property
    def processes(self) -> Processes:
        return Processes.from_runtime(self.runtime)

    @cached_property
    def n_present_in_each(self) -> np.ndarray:
        """The number of rows of positive weight in each process."""
        return self.processes.each(
            len(self.targets) if self.weights is None else np.count_nonzero(self.weights)
        )

    @property
    def n_present(self) -> int:
        """The number of rows of positive weight in all the processes."""
        return int(self.n_present_in_each.sum())

    def with_thresholds(self, only: Mapping[int, ArrayLike], included: Mapping[int, ArrayLike]) -> Dataset:
        """Return the data set with thresholds that `bin` makes bin edges, and that splits store exactly.

        Both map numeric columns' positions to finite thresholds, in the matrix's units. A column in `only`
        has no other edges, apart from its `included` ones.
        """
        given = {
            j: GivenThresholds(np.union1d(only.get(j, []), included.get(j, [])).astype(float), j in only)
            for j in sorted({*only, *included})
        }
        matrix = self.matrix
        narrow = {j: given[j] for j in given if self.schema.is_float32[j] and matrix.dtype == np.float64}
        if narrow and isinstance(matrix, StreamedMatrix):
            blocks = matrix.blocks
            matrix = replace(matrix, blocks=lambda: ((rows, _snap(part, narrow)) for rows, part in blocks()))
        elif narrow:
            matrix = _snap(matrix.copy("K"), narrow)
        return replace(self, matrix=matrix, given_thresholds=given)

    def bin(
        self, weights: np.ndarray | None, max_bins: int | str | None, thresholds_on_values: bool = False
    ) -> BinnedTable:
        """Bin the matrix, with bin edges from the rows as weighted by `weights`."""
        return bin_table(
            self.matrix,
            self.schema.n_unordered,
            self.schema.is_float32,
            weights,
            max_bins,
            self.runtime,
            thresholds_on_values=thresholds_on_values,
            is_time=self.schema.is_time,
            given=self.given_thresholds,
        )


def _snap(matrix: np.ndarray, given: Mapping[int, GivenThresholds]) -> np.ndarray:
    """Move float32 values in a float64 matrix onto the thresholds that round up to them, as 0.1 does."""
    for j, thresholds in given.items():
        for exact, rounded in zip(thresholds.values, thresholds.as_edges(np.dtype("f4")), strict=True):
            matrix[matrix[:, j] == rounded, j] = min(exact, rounded)
    return matrix


class Rows(NamedTuple):
    """An encoded table with its targets and weights."""

    matrix: Any
    targets: np.ndarray  # float64, or class indices, where -1 is a class that training never saw
    weights: np.ndarray | None

    @property
    def total_weight(self) -> float:
        return len(self.targets) if self.weights is None else float(self.weights.sum())

    def counted(self, counts: np.ndarray) -> Rows:
        """Return the same rows, each with its weight multiplied by its count."""
        return self._replace(weights=counts * (1.0 if self.weights is None else self.weights))


def read_validation(
    X_val: Any,
    y_val: Any,
    sample_weight_val: Any,
    schema: Schema,
    outputs: Outputs,
    class_weights: np.ndarray | None,
    runtime: Runtime,
    owner: str,
) -> Rows | None:
    """Read validation rows by a model's schema and classes. Return None if none were given."""
    if X_val is None and y_val is None and sample_weight_val is None:
        return None
    processes = Processes.from_runtime(runtime)
    with processes.failing_together():
        if X_val is None or y_val is None:
            absent = "X_val" if X_val is None else "y_val"
            raise ValueError(f"Validation data needs both X_val and y_val, but {absent} is None. Pass both.")
        table = _read_local_table(X_val, "X_val", processes)
        if table.n_rows:
            matrix = schema.encode_table(table, runtime, "X_val", owner)
        else:
            matrix = np.empty((0, len(schema.columns)))
    _check_any_rows(table, "X_val", processes)
    weights = read_weights(sample_weight_val, table.n_rows, "sample_weight_val", "X_val", processes)
    with processes.failing_together():
        targets = match_targets(y_val, table.n_rows, outputs.classes_per_output)
    return Rows(matrix, targets, weigh_rows(weights, class_weights, targets, processes))


def _read_local_table(X: Any, label: str, processes: Processes) -> Table:
    """Open this process's table. One of several processes may have no rows."""
    is_distributed = processes.size > 1
    if is_distributed and is_jax_array(X) and not X.is_fully_addressable:
        raise ValueError(f"{label} is spread over several processes. Give each process its own rows.")
    return read_table(X, label, may_be_empty=is_distributed)


def _check_any_rows(table: Table, label: str, processes: Processes) -> None:
    if not processes.any(table.n_rows):
        raise ValueError(f"{label} has no rows in any process. Check the step that selected them.")


def _weights_of_categories(
    sample_weight: np.ndarray | None, weights: np.ndarray | None, options: DataOptions
) -> np.ndarray | None:
    """Return the weights that tell how rare a category is. For "auto", a class's weight counts only if 0."""
    if options.max_categories != "auto" or weights is None:
        return weights
    return (weights > 0) * (1.0 if sample_weight is None else sample_weight)


class _Targets(NamedTuple):
    """The fields of `Dataset` that follow from `y` and the weights."""

    targets: np.ndarray
    weights: np.ndarray | None
    classes: Classes
    class_weights: np.ndarray | None

    @property
    def n_classes(self) -> int:
        return sum(Outputs(self.classes).n_classes)


def _read_targets(
    y: Any, weights: np.ndarray | None, n_rows: int, options: DataOptions, processes: Processes
) -> _Targets:
    """Read the training target, and apply `class_weight` to the sample weights."""
    with processes.failing_together():
        columns = split_outputs(y) if options.multi_output else [y]
        numbers = [] if options.is_classifier else [read_numeric_target(column, n_rows) for column in columns]
    if len(set(processes.gather(len(columns)))) > 1:
        raise ValueError("y has more columns in some processes than in others. Give each the same outputs.")
    if not options.is_classifier:
        return _Targets(stack_outputs(numbers), weights, None, None)
    classes_per_output, indices = zip(
        *(learn_classes(column, n_rows, weights, processes) for column in columns), strict=True
    )
    classes, targets = (
        classes_per_output[0] if len(columns) == 1 else list(classes_per_output),
        stack_outputs(indices),
    )
    class_weights, weights = apply_class_weight(options.class_weight, classes, targets, weights, processes)
    return _Targets(targets, weights, classes, class_weights)

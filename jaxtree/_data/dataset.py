"""The arguments of `fit`, read and checked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree._data import joint_targets as joint
from jaxtree._data.batches.outline import Outline
from jaxtree._data.batches.room import require_room
from jaxtree._data.batches.source import Source
from jaxtree._data.binning.table import bin_table, most_bins
from jaxtree._data.inference import learn_schema
from jaxtree._data.joint import agree_on_schema
from jaxtree._data.outputs import Outputs, join_classes, side_by_side, split_outputs
from jaxtree._data.schema import Schema
from jaxtree._data.table import read_table
from jaxtree._data.targets import learn_classes, match_targets, read_numeric_target
from jaxtree._data.weights import Rows, read_weights, weigh_classes, weigh_rows
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.runtime import Runtime


@dataclass(frozen=True)
class DataOptions:
    """The estimator's parameters that say how a table and its target are read."""

    is_classifier: bool = True
    multi_output: bool = False  # whether y may have several columns
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    ordered_features: Any = None
    max_categories: int = 255
    max_bins: int | str | None = "auto"


class Targets(NamedTuple):
    """As in `Dataset`."""

    targets: np.ndarray
    weights: np.ndarray | None
    classes: Any
    class_weights: np.ndarray | None


def read_targets(
    y: Any, sample_weight: Any, n_rows: int, has_classes: bool, class_weight: Any, takes_several: bool = False
) -> Targets:
    weights, columns = read_weights(sample_weight, n_rows), split_outputs(y) if takes_several else [y]
    if not has_classes:
        return Targets(
            side_by_side([read_numeric_target(own, n_rows) for own in columns]), weights, None, None
        )
    classes, targets = join_classes([learn_classes(own, n_rows, weights) for own in columns])
    class_weights = weigh_classes(class_weight, classes, targets, weights)
    return Targets(targets, weigh_rows(weights, class_weights, targets), classes, class_weights)


@dataclass(frozen=True, eq=False)
class Dataset:
    schema: Schema
    matrix: Any
    targets: np.ndarray  # class indices, or float64; [row], or [row, output]
    weights: np.ndarray | None  # sample weight × class weight
    classes: Any  # an array; a list of them for several outputs; None for regression
    class_weights: np.ndarray | None
    runtime: Runtime

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, options: DataOptions, runtime: Runtime) -> Dataset:
        of_targets = options.is_classifier, options.class_weight, options.multi_output
        of_columns = options.categorical_features, options.max_categories, runtime, options.ordered_features
        if Processes.of(runtime).size > 1:
            table, *targets = joint.read_targets(X, y, sample_weight, Processes.of(runtime), *of_targets)
            return cls(*agree_on_schema(table, targets[1], *of_columns), *targets, runtime)  # type: ignore[call-arg]
        # The table's values are read last, so that a wrong target is refused at once.
        table = read_table(X).without_index()
        read = read_targets(y, sample_weight, table.n_rows, *of_targets)
        return cls(*learn_schema(table, read.weights, *of_columns), *read, runtime)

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
        if Processes.of(runtime).size > 1:
            raise ValueError(
                "fit_batches runs in one process, but device lists those of several. "
                "Pass jax.local_devices(), or call fit with each process's own rows."
            )
        source = Source(batches, target if isinstance(target, list) else [target], weight)
        outline = Outline(source, options.categorical_features, options.ordered_features, runtime)
        n_rows, (y, weights) = outline.n_rows, outline.take_outcomes()
        weights = read_weights(weights, n_rows, f"the weight column {weight!r}")
        read = read_targets(
            y, weights, n_rows, options.is_classifier, options.class_weight, options.multi_output
        )
        schema, matrix = outline.learn_schema(read.weights, options.max_categories)
        dataset = cls(schema, matrix, *read, runtime)
        n_codes = max(most_bins(options.max_bins, dataset.n_present), schema.n_unordered.max())
        require_room(n_rows, outline.n_columns, np.min_scalar_type(n_codes).itemsize)
        return dataset

    @property
    def n_classes(self) -> int | tuple[int, ...]:
        """0 for regression; a tuple for several outputs."""
        counts = Outputs(self.classes).n_classes
        return counts if len(counts) > 1 else sum(counts)

    @property
    def processes(self) -> Processes:
        return Processes.of(self.runtime)

    @cached_property
    def n_present_in_each(self) -> np.ndarray:
        """Each process's rows of positive weight."""
        return self.processes.each(
            len(self.targets) if self.weights is None else np.count_nonzero(self.weights)
        )

    @property
    def n_present(self) -> int:
        return int(self.n_present_in_each.sum())

    def bin(self, weights: np.ndarray | None, max_bins: Any, thresholds_on_values: bool = False) -> Any:
        return bin_table(
            self.matrix,
            self.schema.n_unordered,
            self.schema.is_float32,
            weights,
            max_bins,
            self.runtime,
            thresholds_on_values=thresholds_on_values,
        )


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
    if Processes.of(runtime).size > 1:
        return joint.read_validation(X_val, y_val, sample_weight_val, schema, outputs, class_weights, runtime)
    if X_val is None or y_val is None:
        absent = "X_val" if X_val is None else "y_val"
        raise ValueError(f"Validation data needs both X_val and y_val, but {absent} is None. Pass both.")
    matrix = schema.encode(X_val, runtime, "X_val", owner)
    n_rows = matrix.shape[0]
    weights = read_weights(sample_weight_val, n_rows, "sample_weight_val", "X_val")
    targets = match_targets(y_val, n_rows, outputs.each_classes)
    return Rows(matrix, targets, weigh_rows(weights, class_weights, targets))

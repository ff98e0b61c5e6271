"""The arguments of `fit`, read and checked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxtree._binning import bin_table
from jaxtree._columns import (
    Schema,
    learn_classes,
    learn_schema,
    read_numeric_target,
    read_table,
    read_weights,
    weigh_classes,
    weigh_rows,
)
from jaxtree._columns.joint import agree_on_schema
from jaxtree._columns.outputs import join_classes, side_by_side, split_outputs
from jaxtree._estimators import joint
from jaxtree._predict import Predictor
from jaxtree._processes import Processes
from jaxtree._runtime import Runtime
from jaxtree._tree import Outputs, Tree


class Targets(NamedTuple):
    """As in `Training`."""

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
class Training:
    schema: Schema
    matrix: Any
    targets: np.ndarray  # class indices, or float64; [row], or [row, output]
    weights: np.ndarray | None  # sample weight × class weight
    classes: Any  # an array; a list of them for several outputs; None for regression
    class_weights: np.ndarray | None
    runtime: Runtime

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        runtime: Runtime,
        *,
        has_classes: bool,
        class_weight: Any,
        categorical_features: Any,
        max_categories: int,
        ordered_features: Any = None,
        takes_several: bool = False,
    ) -> Training:
        of_targets = has_classes, class_weight, takes_several
        of_columns = categorical_features, max_categories, runtime, ordered_features
        if Processes.of(runtime).size > 1:
            table, *targets = joint.read_targets(X, y, sample_weight, Processes.of(runtime), *of_targets)
            return cls(*agree_on_schema(table, targets[1], *of_columns), *targets, runtime)  # type: ignore[call-arg]
        # The table's values are read last, so that a wrong target is refused at once.
        table = read_table(X).without_index()
        read = read_targets(y, sample_weight, table.n_rows, *of_targets)
        return cls(*learn_schema(table, read.weights, *of_columns), *read, runtime)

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

    def predict(self, tree: Tree) -> np.ndarray:
        """[row, value]"""
        return Predictor([tree], self.runtime).values(self.matrix)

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

"""The arguments of `fit`, read and checked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
from jaxtree._estimators import joint
from jaxtree._processes import Processes
from jaxtree._runtime import Runtime


@dataclass(frozen=True, eq=False)
class Training:
    schema: Schema
    matrix: Any
    targets: np.ndarray  # class indices, or float64
    weights: np.ndarray | None  # sample weight × class weight
    classes: np.ndarray | None  # None for regression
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
    ) -> Training:
        if Processes.of(runtime).size > 1:
            settings = has_classes, class_weight, categorical_features, max_categories
            return cls(*joint.read_training(X, y, sample_weight, runtime, *settings))
        # The table's values are read last, so that a wrong target is refused at once.
        table = read_table(X)
        weights = read_weights(sample_weight, table.n_rows)
        if has_classes:
            classes, targets = learn_classes(y, table.n_rows, weights)
            class_weights = weigh_classes(class_weight, classes, targets, weights)
            weights = weigh_rows(weights, class_weights, targets)
        else:
            classes, class_weights, targets = None, None, read_numeric_target(y, table.n_rows)
        schema, matrix = learn_schema(table, weights, categorical_features, max_categories, runtime)
        return cls(schema, matrix, targets, weights, classes, class_weights, runtime)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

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

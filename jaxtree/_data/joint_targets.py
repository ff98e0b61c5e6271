"""Fitting in several processes at once: what must be the same in all, and what cannot be done."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxtree._data.joint import agree_on_classes, agree_on_weights, read_own_rows
from jaxtree._data.outputs import Outputs, join_classes, side_by_side, split_outputs
from jaxtree._data.schema import Schema
from jaxtree._data.targets import match_targets, read_numeric_target
from jaxtree._data.weights import Rows, times_class_weights, weigh_classes
from jaxtree._distributed.processes import Processes
from jaxtree._runtime.runtime import Runtime


def read_targets(
    X: Any,
    y: Any,
    sample_weight: Any,
    processes: Processes,
    has_classes: bool,
    class_weight: Any,
    takes_several: bool,
) -> tuple[Any, ...]:
    """This process's table, and the fields of its `Targets`."""
    classes = class_weights = None
    with processes.failing_together():
        table, weights = read_own_rows(X, y, sample_weight)
        if table.is_sparse:
            raise ValueError("Sparse X cannot be fitted across processes. Pass one device, or a dense table.")
        columns, n_rows = split_outputs(y) if takes_several else [y], table.n_rows
        targets = side_by_side(
            [
                read_numeric_target(own, n_rows) if n_rows and not has_classes else np.empty(0)
                for own in columns
            ]
        )
    if not processes.any(n_rows):
        raise ValueError("X has no rows in any process. Check the step that selected them.")
    if len(set(processes.gather(len(columns)))) > 1:
        raise ValueError("y has more columns in some processes than in others. Give each the same outputs.")
    weights = agree_on_weights(weights, n_rows, "sample_weight", processes)
    if has_classes:
        classes, targets = join_classes(
            [agree_on_classes(own, n_rows, weights, processes) for own in columns]
        )
        class_weights, weights = apply_class_weight(class_weight, classes, targets, weights, processes)
    return table, targets, weights, classes, class_weights


def apply_class_weight(
    class_weight: Any, classes: Any, targets: np.ndarray, weights: Any, processes: Processes
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each class's weight, and each row's."""
    class_weights = weigh_classes(class_weight, classes, targets, weights, processes.sum)
    return class_weights, _weigh_rows(weights, class_weights, targets, processes)


def read_validation(
    X: Any, y: Any, sample_weight: Any, schema: Schema, outputs: Outputs, class_weights: Any, runtime: Runtime
) -> Rows:
    """This process's validation rows, if only none."""
    processes = Processes.of(runtime)
    with processes.failing_together():
        if X is None or y is None:
            raise ValueError("Validation data needs both X_val and y_val, in every process. Pass both.")
        table, weights = read_own_rows(X, y, sample_weight, "_val")
        if table.n_rows:
            matrix = schema.encode(X, runtime, "X_val")
            targets = match_targets(y, table.n_rows, outputs.each_classes)
        else:
            matrix = np.empty((0, len(schema.columns)))
            targets = side_by_side([np.empty(0, np.int16) for _ in split_outputs(y)])
    if not processes.any(table.n_rows):
        raise ValueError("X_val has no rows in any process. Check the step that selected them.")
    weights = agree_on_weights(weights, table.n_rows, "sample_weight_val", processes)
    return Rows(matrix, targets, _weigh_rows(weights, class_weights, targets, processes))


def _weigh_rows(weights: Any, class_weights: Any, targets: np.ndarray, processes: Processes) -> Any:
    if class_weights is None:
        return weights
    total = times_class_weights(weights, class_weights, targets)
    return agree_on_weights(total, len(total), "class_weight × sample_weight", processes)

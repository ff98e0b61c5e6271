"""Fitting a table that arrives in batches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxtree._binning import most_bins
from jaxtree._columns import read_weights
from jaxtree._estimators.training import Training, read_targets
from jaxtree._predict import Predictor
from jaxtree._processes import Processes
from jaxtree._runtime import Runtime
from jaxtree._tree import Outputs, Tree

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

Estimator = TypeVar("Estimator", bound="Model")


class FitsBatches:
    def fit_batches(  # type: ignore[misc]
        self: Estimator,
        batches: Callable[[], Iterable[object]],
        target: Hashable | list[Hashable],
        weight: Hashable | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Estimator:
        """Give the model that `fit` gives on the whole table, keeping about a byte for each value in memory.

        Parameters
        ----------
        batches : callable
            Gives a fresh iterator of DataFrames or Arrow batches. It is called three times, and must give
            the same rows in the same order.
        target : column name, or a list of them
            The column to predict. Every column but this and `weight` is learned from.
        weight : column name, optional
            The column that holds `sample_weight`.
        X_val, y_val, sample_weight_val : optional
            For a single tree, as in `fit`. They are whole tables, not batches.

        Returns
        -------
        self
            If it fails, an earlier fitted model stays as it was.
        """
        validation = X_val, y_val, sample_weight_val
        has_validation = any(part is not None for part in validation)
        read_validation = getattr(self, "_read_validation", None)
        if has_validation and read_validation is None:
            raise ValueError(
                f"{type(self).__name__} does not use X_val. Leave it out, or set oob_score=True."
            )
        self._begin_fit(has_validation)
        training = _read_batches(self, batches, target, weight)
        if read_validation is None:
            return self._learn(training)
        rows = read_validation(
            *validation, training.schema, Outputs(training.classes), training.class_weights
        )
        return self._learn(training, rows)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class _StreamedTraining(Training):
    has_earlier_trees: bool  # by warm_start. They grew on other bins, so they need the real values

    def predict(self, tree: Tree) -> np.ndarray:
        # No kernel reads codes.
        predictor = Predictor([tree], Runtime("cpu", self.runtime.n_threads, "numpy"))
        if self.has_earlier_trees:
            return np.concatenate([predictor.values(block) for _, block in self.matrix.blocks()])
        return predictor.values(self.matrix)


def _read_batches(
    model: Model,
    batches: Callable[[], Iterable[object]],
    target: Hashable | list[Hashable],
    weight: Hashable | None,
) -> Training:
    from jaxtree._batches import Outline, Source, require_room

    runtime = model._runtime()
    if Processes.of(runtime).size > 1:
        raise ValueError(
            "fit_batches runs in one process, but device lists those of several. "
            "Pass jax.local_devices(), or call fit with each process's own rows."
        )
    source = Source(batches, target if isinstance(target, list) else [target], weight)
    outline = Outline(source, model.categorical_features, vars(model).get("ordered_features"), runtime)
    n_rows, (y, weights) = outline.n_rows, outline.take_outcomes()
    weights = read_weights(weights, n_rows, f"the weight column {weight!r}")
    read = read_targets(
        y, weights, n_rows, model._has_classes, model._class_weight_of_table(), model._takes_several
    )
    schema, matrix = outline.learn_schema(read.weights, model.max_categories)
    training = _StreamedTraining(schema, matrix, *read, runtime, bool(getattr(model, "_kept_trees", None)))
    n_codes = max(most_bins(model.max_bins, training.n_present), schema.n_unordered.max())
    require_room(n_rows, outline.n_columns, np.min_scalar_type(n_codes).itemsize)
    return model._settle(training)

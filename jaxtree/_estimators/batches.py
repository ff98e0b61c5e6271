"""Fitting a table that arrives in batches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxtree._binning import most_bins
from jaxtree._columns import learn_classes, read_numeric_target, read_weights, weigh_classes, weigh_rows
from jaxtree._estimators.settling import settle_fit
from jaxtree._estimators.training import Training
from jaxtree._predict import Predictor
from jaxtree._processes import Processes
from jaxtree._runtime import Runtime
from jaxtree._tree import Tree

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
        has_validation, read_validation = (
            any(part is not None for part in validation),
            getattr(self, "_read_validation", None),
        )
        if has_validation and read_validation is None:
            raise ValueError(
                f"{type(self).__name__} does not use X_val. Leave it out, or set oob_score=True."
            )
        self._begin_fit(has_validation)
        training = _read_batches(self, batches, target, weight)
        if read_validation is None:
            return self._learn(training)
        rows = read_validation(*validation, training.schema, training.classes, training.class_weights)
        return self._learn(training, rows)  # type: ignore[call-arg]


class _StreamedTraining(Training):
    def predict(self, tree: Tree) -> np.ndarray:
        """Only NumPy reads a table's codes as its values."""
        return Predictor([tree], Runtime("cpu", self.runtime.n_threads, "numpy")).values(self.matrix)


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
    if model._has_classes:
        classes, targets = learn_classes(y, n_rows, weights)
        class_weights = weigh_classes(model._class_weight_of_table(), classes, targets, weights)
        weights = weigh_rows(weights, class_weights, targets)
    else:
        classes, class_weights, targets = None, None, read_numeric_target(y, n_rows)
    schema, matrix = outline.learn_schema(weights, model.max_categories)
    training = _StreamedTraining(schema, matrix, targets, weights, classes, class_weights, runtime)
    n_codes = max(most_bins(model.max_bins, training.n_present), schema.n_categories.max())
    require_room(n_rows, outline.n_columns, np.min_scalar_type(n_codes).itemsize)
    return replace(training, runtime=settle_fit(training, model._rules(training), model._count_trees()))

"""Fitting a table that arrives in batches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from jaxtree._data import Dataset, Outputs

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
        training = self._settle(
            Dataset.read_batches(batches, target, weight, self._data_options(), self._runtime())
        )
        if read_validation is None:
            return self._learn(training)
        rows = read_validation(
            *validation, training.schema, Outputs(training.classes), training.class_weights
        )
        return self._learn(training, rows)  # type: ignore[call-arg]

"""The methods that explain a fitted model, or hand it to another library."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator

    from jaxtree._estimators.base import Model


class Explains:
    def explain(self, X: object) -> pd.DataFrame:
        """Say why each row gets its prediction.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        DataFrame
            A row for each of X's, with its index: `prediction`, a classifier's `probability` of that
            class, and `reason`. A tree's reason lists the tests that the row met, with the row's own
            values. A forest's names the columns that moved the prediction most.
        """
        from jaxtree._explain.table import explain

        return explain(cast("Model", self), X)

    def shap_values(self, X: object) -> np.ndarray | list[np.ndarray]:
        """Give each column's exact Shapley value in each row's prediction, by path-dependent TreeSHAP.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features, n_classes), or (n_samples, n_features) for a regressor
            Summed over the columns, with `expected_value_`, it gives `predict_proba` or `predict`. With
            several outputs, a regressor's last axis holds them, and a classifier gives a list.
        """
        from jaxtree._explain.shap_values import shap_values

        model = cast("Model", self)
        trees, runtime = model._trees, model._runtime()
        matrix = trees[0].schema.encode(X, runtime, owner=type(self).__name__)
        return self._by_output(shap_values(trees, matrix, runtime))

    @property
    def expected_value_(self) -> float | np.ndarray | list[np.ndarray]:
        """The class shares or the value from which `shap_values` count: the leaves' mean, by their weight."""
        from jaxtree._explain.paths import expected_value

        value = self._by_output(expected_value(cast("Model", self)._trees))
        return value if isinstance(value, list) or value.ndim else float(value)

    def to_sklearn(self) -> BaseEstimator:
        """Give the model as a fitted scikit-learn tree or forest, which shap, dtreeviz and Treelite take.

        Returns
        -------
        estimator
            All columns must be numbers, and training must have divided no row. scikit-learn compares
            in float32. Unless `missing="learned"`, the estimator refuses missing values.
        """
        from jaxtree._export.sklearn_model import to_sklearn

        return to_sklearn(cast("Model", self))

    def _by_output(self, values: np.ndarray) -> np.ndarray | list[np.ndarray]:
        tree = cast("Model", self)._trees[0]
        if tree.classes is None:
            return values[..., 0] if tree.n_outputs == 1 else values
        return values if tree.n_outputs == 1 else tree.outputs.split(values)

"""The methods that explain a fitted model, or hand it to another library."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np

from jaxtree import _explain
from jaxtree._predict import Predictor
from jaxtree._tree.model import fitted_model

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator

    from jaxtree._estimators.base import Model


class Explains:
    def explain(self, X: object) -> pd.DataFrame:
        """Return the reason for each sample's prediction.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        DataFrame
            A row for each of X's, with its index: `prediction`, a classifier's `probability` of that
            class, and `reason`. A tree's reason lists the splits on the sample's path, with its own
            values. A forest's names the features that moved the prediction most.
        """
        estimator = cast("Model", self)
        model, runtime = fitted_model(estimator), estimator._runtime()
        return _explain.explain(model, X, Predictor(model.trees, runtime, model.trees[0].choose), runtime)

    def shap_values(self, X: object) -> np.ndarray | list[np.ndarray]:
        """Return each feature's exact SHAP value for each sample, by path-dependent TreeSHAP.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features, n_classes), or (n_samples, n_features) for a regressor
            Summed over the features, with `expected_value_`, it gives `predict_proba` or `predict`. With
            several outputs, a regressor's last axis holds them, and a classifier gives a list.
        """
        estimator = cast("Model", self)
        return _explain.shap_values(fitted_model(estimator), X, estimator._runtime())

    @property
    def expected_value_(self) -> float | np.ndarray | list[np.ndarray]:
        """The base value of `shap_values`: the weighted mean of the leaves' probabilities or values."""
        return _explain.expected_value(fitted_model(cast("Model", self)))

    def to_sklearn(self) -> BaseEstimator:
        """Return the model as a fitted scikit-learn tree or forest, which shap, dtreeviz and Treelite take.

        Returns
        -------
        estimator
            All features must be numeric, and no training sample fractional. scikit-learn compares
            in float32. Unless `missing="learned"`, the estimator refuses missing values.
        """
        from jaxtree._export.to_sklearn import to_sklearn

        return to_sklearn(fitted_model(cast("Model", self)))

"""Explanations of a model: reasons in words, SHAP values, permutation importance and partial dependence."""

from jaxtree._explain.dependence import partial_dependence, plot_partial_dependence
from jaxtree._explain.permutation import permutation_importances
from jaxtree._explain.reasons import explain
from jaxtree._explain.shap import expected_value, shap_values

__all__ = [
    "expected_value",
    "explain",
    "partial_dependence",
    "permutation_importances",
    "plot_partial_dependence",
    "shap_values",
]

"""Explanations of a model's predictions: reasons in words, and SHAP values."""

from jaxtree._explain.reasons import explain
from jaxtree._explain.shap import expected_value, shap_values

__all__ = ["expected_value", "explain", "shap_values"]

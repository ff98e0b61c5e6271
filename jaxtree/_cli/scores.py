"""Scores, and the words for them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.model_input import Labelled


def describe_score(rows: Labelled, predicted: np.ndarray, is_regression: bool) -> str:
    if not is_regression:
        is_right = rows.y.astype(object) == predicted.astype(object)
        return f"accuracy {np.average(is_right, weights=rows.weights):.4f}"
    error = np.average((rows.y - predicted) ** 2, weights=rows.weights)
    variance = np.average((rows.y - np.average(rows.y, weights=rows.weights)) ** 2, weights=rows.weights)
    explained = f"{round(1 - error / variance, 4) + 0.0:.4f}" if variance else "undefined"
    return f"R² {explained}, RMSE {np.sqrt(error):.6g}"


def blind_guess(rows: Labelled, is_regression: bool) -> Any:
    """The mean, or the commonest class."""
    if is_regression:
        return np.average(rows.y, weights=rows.weights)
    codes, classes = pd.factorize(rows.y, sort=True)
    return classes[np.bincount(codes, rows.weights).argmax()]

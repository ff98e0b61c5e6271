"""`score`, for every kind of target and weights that `fit` takes."""

from __future__ import annotations

import numpy as np

from jaxtree._columns import read_numeric_target, read_weights
from jaxtree._columns.targets import same_labels


def accuracy(predicted: np.ndarray, y: object, sample_weight: object) -> float:
    return float(np.average(same_labels(y, predicted), weights=read_weights(sample_weight, len(predicted))))


def r_squared(predicted: np.ndarray, y: object, sample_weight: object) -> float:
    from sklearn.metrics import r2_score  # slow to import

    truth, weights = read_numeric_target(y, len(predicted)), read_weights(sample_weight, len(predicted))
    return float(r2_score(truth, predicted, sample_weight=weights))

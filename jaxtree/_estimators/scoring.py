"""`score`, for every kind of target and weights that `fit` takes."""

from __future__ import annotations

import numpy as np

from jaxtree._data import (
    each_output,
    expect_outputs,
    read_numeric_target,
    read_weights,
    same_labels,
    stack_outputs,
)


def accuracy(predicted: np.ndarray, y: object, sample_weight: object) -> float:
    """Return the weighted fraction of the samples whose outputs are all predicted rightly."""
    guesses = each_output(predicted)
    is_right = np.all(list(map(same_labels, expect_outputs(y, len(guesses)), guesses)), axis=0)
    return float(np.average(is_right, weights=read_weights(sample_weight, len(predicted))))


def r_squared(predicted: np.ndarray, y: object, sample_weight: object) -> float:
    from sklearn.metrics import r2_score  # slow to import

    columns = expect_outputs(y, len(each_output(predicted)))
    truth = stack_outputs([read_numeric_target(own, len(predicted)) for own in columns])
    return float(r2_score(truth, predicted, sample_weight=read_weights(sample_weight, len(predicted))))

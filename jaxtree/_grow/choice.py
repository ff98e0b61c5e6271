"""Choose each node's test from its columns' best. Arrays are [node, candidate]."""

import numpy as np

from .._tree import TOLERANCE
from .rules import Rules

NO_CHOICE = -1
_J48_MARGIN = 1e-3
_J48_LEAST_RATIO = 1e-6


def by_gain(gain: np.ndarray, column: np.ndarray, impurity: np.ndarray, rules: Rules) -> np.ndarray:
    return _first_best(gain, gain >= 0, column, impurity, rules.epsilon)


def by_gain_ratio(
    gain: np.ndarray, information: np.ndarray, column: np.ndarray, impurity: np.ndarray, rules: Rules
) -> np.ndarray:
    has_test = gain >= 0
    gain = np.where(gain > TOLERANCE * impurity[:, None], gain, 0)
    is_above = gain > _mean(gain, has_test) * (1 + TOLERANCE)
    is_eligible = np.where(is_above.any(axis=1, keepdims=True), is_above, has_test)
    return _first_best(_ratio(gain, information), is_eligible, column, impurity, rules.epsilon)


def as_j48(
    gain: np.ndarray,
    information: np.ndarray,
    penalty: np.ndarray,
    is_numeric: np.ndarray,
    is_in_mean: np.ndarray,
    column: np.ndarray,
    impurity: np.ndarray,
) -> np.ndarray:
    gain = gain - penalty
    has_test = np.where(is_numeric, gain > TOLERANCE * impurity[:, None], gain >= 0)
    counted = has_test & is_in_mean
    is_eligible = has_test & counted.any(axis=1, keepdims=True) & (gain >= _mean(gain, counted) - _J48_MARGIN)
    return _first_best(_ratio(gain, information), is_eligible, column, impurity, _J48_LEAST_RATIO)


def _mean(gain: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return gain.sum(axis=1, where=counted, keepdims=True) / np.maximum(counted.sum(axis=1, keepdims=True), 1)


def _ratio(gain: np.ndarray, information: np.ndarray) -> np.ndarray:
    return np.divide(gain, information, out=np.zeros_like(gain), where=information > 0)


def _first_best(
    score: np.ndarray, is_eligible: np.ndarray, column: np.ndarray, impurity: np.ndarray, least: float
) -> np.ndarray:
    if score.shape[1] == 1:
        return np.where(is_eligible[:, 0] & (score[:, 0] >= least * (1 - TOLERANCE)), 0, NO_CHOICE)
    best = score.max(axis=1, where=is_eligible, initial=-np.inf)
    is_tied = is_eligible & (score >= (best - TOLERANCE * impurity)[:, None])
    first = np.where(is_tied, column, np.iinfo(np.int32).max).argmin(axis=1)
    return np.where(best >= least * (1 - TOLERANCE), first, NO_CHOICE)

"""Leakage checks: find identifiers, and features that predict the target perfectly by themselves."""

from __future__ import annotations

import math
import re
import shlex

import numpy as np
import pandas as pd

from jaxtree._data import is_identifier
from jaxtree._io.messages import quoted
from jaxtree._io.training import ColumnProfile, TrainingData

MAX_P_VALUE = 1e-6  # a perfect feature is reported if noise would be perfect less often than this
_KEY_NAME = re.compile(
    r"(?i:(\b|_)(id|no|nr|num|number|key|code|index)\W*$|^id(\b|_)|#|编号)|[a-z](Id|ID|No|Number)$"
)


def check_leakage(data: TrainingData) -> list[str]:
    """Return a warning for each feature that would make the model look better than it is."""
    y, is_regression = data.subsample_y, data.dataset.classes is None
    where = "" if len(y) == len(data.dataset) else f" in a sample of {len(y):,} rows"
    warnings = []
    for profile, (_, values) in zip(data.profiles, data.subsample.items(), strict=True):
        is_ordered = profile.kind != "category"
        codes, distinct = pd.factorize(values, sort=is_ordered)
        missingness = codes.clip(max=0)
        name, flag = quoted(profile.name), f"--drop {shlex.quote(profile.name)}"
        if reason := _identifier_reason(profile, distinct, int(values.count())):
            warnings.append(
                f"column {name} looks like an identifier: {reason}. A tree can use it to memorise rows. "
                f"Leave it out with {flag}"
            )
        elif _is_perfect(codes, y, is_ordered, is_regression) or _is_perfect(
            missingness, y, False, is_regression
        ):
            warnings.append(
                f"column {name} predicts {quoted(data.settings.target)} perfectly by itself{where}. "
                f"If it is known only once the target is, leave it out with {flag}"
            )
    return warnings


def _identifier_reason(profile: ColumnProfile, values: pd.Index, n_known: int) -> str | None:
    """Return why a feature with these distinct values looks like an identifier, or None."""
    if not is_identifier(len(values), n_known):
        return None
    if profile.kind == "category":
        return "its values are nearly all different"
    if profile.kind != "number" or np.modf(values.to_numpy(np.float64))[0].any():
        return None
    # Prices and populations can all differ too, but they are spread more widely.
    low, high = map(float, profile.bounds)
    is_serial = high - low < 2 * profile.n_known or 0 < 20 * (high - low) < low < 1e9
    if _KEY_NAME.search(profile.name) or (is_serial and len(values) == n_known):
        return "nearly every row has a different whole number"
    return None


def _is_perfect(codes: np.ndarray, y: np.ndarray, is_ordered: bool, is_regression: bool) -> bool:
    """Return whether the value determines the target, and not just because values seldom repeat.

    `codes` numbers the distinct values, by rank if `is_ordered`.
    """
    target_of = np.empty(codes.max() + 2, y.dtype)  # the last is for a missing value, whose code is -1
    target_of[codes] = y
    if (target_of[codes] != y).any():
        return False
    n_repeats = len(codes) - len(np.unique(codes))
    chance_of_match = np.square(np.unique(y, return_counts=True)[1] / len(y)).sum()
    if 2 * n_repeats >= len(codes) and chance_of_match**n_repeats < MAX_P_VALUE:
        return True
    return is_ordered and _is_monotonic(target_of[:-1], y[codes >= 0], is_regression)


def _is_monotonic(target_by_rank: np.ndarray, y: np.ndarray, is_regression: bool) -> bool:
    """Return whether each class has its own range of values, or a numeric target only rises or falls."""
    steps, sizes = np.diff(target_by_rank), np.unique(y, return_counts=True)[1]
    log_chance = sum(map(math.lgamma, sizes + 1)) - math.lgamma(len(y) + 1)  # of one order of the targets
    if is_regression:
        return bool((steps >= 0).all() or (steps <= 0).all()) and log_chance < math.log(MAX_P_VALUE)
    log_chance += math.lgamma(len(sizes) + 1)  # the classes may come in any order
    return int(np.count_nonzero(steps)) == len(sizes) - 1 and log_chance < math.log(MAX_P_VALUE)

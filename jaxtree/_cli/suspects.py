"""Columns that would make a model look better than it is: those that name rows, or give the answer away."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxtree._cli.messages import quoted
from jaxtree._cli.survey import Tally
from jaxtree._data import IDENTIFIER_ROWS, IDENTIFIER_SHARE

BY_LUCK = 1e-6  # a perfect column is reported if noise would be perfect less often than this
_NAMES_A_KEY = re.compile(
    r"(?i:(\b|_)(id|no|nr|num|number|key|code|index)\W*$|^id(\b|_)|#|编号)|[a-z](Id|ID|No|Number)$"
)


def find_suspects(
    tallies: list[Tally], sample: pd.DataFrame, y: np.ndarray, target: str, is_regression: bool
) -> Iterator[str]:
    """A warning for each."""
    for tally, (_, cells) in zip(tallies, sample.items(), strict=True):
        codes, values = pd.factorize(cells, sort=tally.kind != "category")
        name, flag = quoted(tally.name), f"--drop {shlex.quote(tally.name)}"
        if sign := _sign_of_identifier(tally, values, int(cells.count())):
            yield (
                f"column {name} looks like an identifier: {sign}. A tree can use it to memorise rows. "
                f"Leave it out with {flag}"
            )
        elif _is_perfect(codes, y, tally.kind != "category", is_regression) or _is_perfect(
            codes.clip(max=0),
            y,
            False,
            is_regression,  # by whether it is missing
        ):
            where = (
                ""
                if len(cells) == tally.n_known + tally.n_missing
                else f" in a sample of {len(cells):,} rows"
            )
            yield (
                f"column {name} predicts {quoted(target)} perfectly by itself{where}. If it is known only "
                f"once the answer is, leave it out with {flag}"
            )


def _sign_of_identifier(tally: Tally, values: pd.Index, n_known: int) -> str | None:
    if len(values) < max(IDENTIFIER_ROWS, IDENTIFIER_SHARE * n_known):
        return None
    if tally.kind == "category":
        return "its values are nearly all different"
    if tally.kind != "number" or np.modf(values.to_numpy(np.float64))[0].any():
        return None
    # Prices and populations can all differ too, but they are spread more widely.
    least, greatest = map(float, tally.ends)
    is_serial = greatest - least < 2 * tally.n_known or 0 < 20 * (greatest - least) < least < 1e9
    if _NAMES_A_KEY.search(tally.name) or (is_serial and len(values) == n_known):
        return "nearly every row has a different whole number"
    return None


def _is_perfect(codes: np.ndarray, y: np.ndarray, are_ranks: bool, is_regression: bool) -> bool:
    """Whether rows with one value always have one target, and not just because the values seldom repeat."""
    target_of = np.empty(codes.max() + 2, y.dtype)  # the last is for a missing value, whose code is -1
    target_of[codes] = y
    if (target_of[codes] != y).any():
        return False
    n_repeats = len(codes) - len(np.unique(codes))
    chance_of_match = np.square(np.unique(y, return_counts=True)[1] / len(y)).sum()
    if 2 * n_repeats >= len(codes) and chance_of_match**n_repeats < BY_LUCK:
        return True
    return are_ranks and _is_in_order(target_of[:-1], y[codes >= 0], is_regression)


def _is_in_order(target_by_rank: np.ndarray, y: np.ndarray, is_regression: bool) -> bool:
    """Whether each class has a range of values to itself, or the quantity only rises or falls with them."""
    steps, sizes = np.diff(target_by_rank), np.unique(y, return_counts=True)[1]
    log_chance = sum(map(math.lgamma, sizes + 1)) - math.lgamma(len(y) + 1)  # of one order of the targets
    if is_regression:
        return bool((steps >= 0).all() or (steps <= 0).all()) and log_chance < math.log(BY_LUCK)
    log_chance += math.lgamma(len(sizes) + 1)  # the classes may come in any order
    return int(np.count_nonzero(steps)) == len(sizes) - 1 and log_chance < math.log(BY_LUCK)

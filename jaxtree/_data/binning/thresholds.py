"""Place a threshold in the gap between two values, or between two bins."""

from __future__ import annotations

from decimal import Decimal

import numpy as np

_RADIUS = 0.01  # how far a threshold may lie from the middle of its gap, as a fraction of the gap
_TIME_UNITS = (1e6, 60e6, 3600e6, 86_400e6)  # a second, a minute, an hour and a day, in microseconds
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # all that a float holds exactly


@np.errstate(all="ignore")
def short_thresholds(
    low: np.ndarray, high: np.ndarray, is_float32: np.ndarray | bool, is_time: np.ndarray | bool = False
) -> np.ndarray:
    """Return the shortest decimal, or the roundest time, near the middle of each gap.

    It is rounded to the feature's precision. Where it would not part the two values, `low` takes its place.
    """
    low, high = low.astype(np.float64), high.astype(np.float64)
    middle, half_gap = low / 2 + high / 2, high / 2 - low / 2
    radius = 2 * _RADIUS * half_gap
    short = _shortest_decimals(middle, radius)
    if np.any(is_time):
        for unit in _TIME_UNITS:
            whole = np.rint(middle / unit) * unit
            short = np.where(is_time & (abs(whole - middle) <= radius), whole, short)
    narrow, narrow_high = short.astype(np.float32), high.astype(np.float32)
    short = np.where(is_float32, without_subnormals(narrow), without_subnormals(short))
    # A float32 table meets the threshold as float32, which must not round it up to the higher value.
    # Values much closer than float32's own step differ there only by luck.
    narrow_gap = narrow_high - low.astype(np.float32)
    is_blurred = (narrow == narrow_high) & (narrow_gap > 0) & (4 * half_gap >= narrow_gap)
    return np.where((low <= short) & (short < high) & (is_time | ~is_blurred), short, low)


@np.errstate(all="ignore")
def raise_to_decimals(thresholds: np.ndarray) -> np.ndarray:
    """Raise each float32 threshold to the decimal that it prints as, if that is higher, as 0.7 is.

    No float32 changes sides, and the decimal itself takes the first branch when it is given as float64.
    """
    narrow = thresholds.astype(np.float32)
    decimals = _shortest_decimals(thresholds, np.spacing(abs(narrow)).astype(np.float64) / 2)
    return np.where((decimals > thresholds) & (decimals.astype(np.float32) == narrow), decimals, thresholds)


def _shortest_decimals(middle: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return the number with the fewest digits within the radius of each middle.

    Two roundings suffice. The interval holds a multiple of the largest power of ten that is within its
    width, and at most one multiple of the next power, which is then that of any higher power too.
    """
    exponent = np.floor(np.log10(2 * radius))
    decimals = -np.where(np.isfinite(exponent), exponent, 0).astype(np.intp)
    short = middle
    for rounded in _round(middle, decimals), _round(middle, decimals - 1):
        short = np.where(abs(rounded - middle) <= radius, rounded, short)
    return short


def _round(values: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """Like `np.round`, with a number of decimals for each value."""
    up, down = _POWERS_OF_TEN.take(decimals, mode="clip"), _POWERS_OF_TEN.take(-decimals, mode="clip")
    rounded = np.rint(values * up / down) / up * down
    for i in np.flatnonzero((abs(decimals) >= len(_POWERS_OF_TEN)) & (values != 0)).tolist():
        rounded[i] = round(Decimal(values[i]), int(decimals[i]))
    return rounded


@np.errstate(invalid="ignore", over="ignore")
def values_below_middles(
    upper: np.ndarray, low: np.ndarray, high: np.ndarray, is_float32: np.ndarray
) -> np.ndarray:
    """Return J48's thresholds: the last value from position `low` that is not above the gap's middle."""
    below, above = upper[low].astype(np.float64), upper[high].astype(np.float64)
    middle = below / 2 + above / 2
    middle = np.where(is_float32, middle.astype(np.float32), middle)
    # The slack admits a value that is the midpoint in decimal, but a rounding above it in binary.
    slack = np.nan_to_num(2 * np.spacing(np.maximum(abs(below), abs(above))))
    return upper[_last_not_above(upper, low, high - 1, np.where(middle < above, middle, below) + slack)]


@np.errstate(invalid="ignore")
def nearest_edges(edges: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return, of the edges between bins `low` and `high`, the one nearest the middle of the gap."""
    middle = edges[low].astype(np.float64) / 2 + edges[high - 1].astype(np.float64) / 2
    below = _last_not_above(edges, low, high - 1, middle)
    above = np.minimum(below + 1, high - 1)
    return edges[np.where(edges[above] - middle < middle - edges[below], above, below)]


def _last_not_above(ordered: np.ndarray, low: np.ndarray, high: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Return the last position in each range low..high of `ordered` that is within its limit, else `low`."""
    while (low < high).any():
        middle = (low + high + 1) // 2
        fits = ordered[middle] <= limit
        low, high = np.where(fits, middle, low), np.where(fits, high, np.maximum(middle - 1, low))
    return low


def without_subnormals(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)

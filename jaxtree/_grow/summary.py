"""What each node holds: its rows, weight, impurity and value."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .groups import Groups
from .kernels.channels import Channels, Scales

_BITS = 62
_LARGE_NODE = 2048
_COARSE_STEP = 4


class Summary(NamedTuple):
    size: np.ndarray  # entries
    n_samples: np.ndarray
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray
    is_pure: np.ndarray
    extremes: np.ndarray  # [node, 0, 1 or 3]: the highest weight, the highest target, minus the lowest

    def take(self, nodes: np.ndarray) -> "Summary":
        return Summary(*(field[nodes] for field in self))

    def search_scales(self) -> Scales:
        """Rounded in large nodes, so that parents and children often share them and can be subtracted."""
        return _scales(self.size, self.extremes, np.where(self.size >= _LARGE_NODE, _COARSE_STEP, 1))


def summarise(groups: Groups, channels: Channels, uses_entropy: bool) -> Summary:
    size, n_classes = groups.size, channels.n_classes
    extremes = np.empty((len(size), 0)) if channels.is_whole else groups.extremes(not n_classes).T
    scales = _scales(size, extremes, 1)
    channels = replace(channels, counts_rows=groups.entries.fraction is not None, sums_squares=not n_classes)
    totals = groups.totals(channels, scales)
    n_samples = totals[-1] / scales.rows if channels.counts_rows else size.astype(np.float64)
    if not n_classes:
        mean, variance = _moments(groups, channels, scales, totals, extremes)
        is_pure = extremes[:, 1] == -extremes[:, 2]
        return Summary(size, n_samples, totals[0] / scales.weight, variance, mean[:, None], is_pure, extremes)

    counts = totals[:n_classes]
    total = counts.sum(axis=0)
    shares, others = counts / total, total - counts
    if uses_entropy:
        impurity = (shares * np.log1p(others / np.maximum(counts, 1))).sum(axis=0) / np.log(2)
    else:
        impurity = (shares * others).sum(axis=0) / total
    return Summary(size, n_samples, total / scales.weight, impurity, shares.T, impurity == 0, extremes)


def _moments(
    groups: Groups, channels: Channels, scales: Scales, totals: np.ndarray, extremes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    offset, square = totals[1:3] / totals[0]
    centre, deviation = scales.centre.copy(), scales.deviation.copy()
    # Where the mean is far from the middle of the range, the variance would cancel: sum again about the mean.
    far = np.flatnonzero(offset**2 > 0.999 * square)
    if len(far):
        centre[far] += offset[far] / deviation[far]
        deviation[far] /= 2
        again = groups[far].totals(
            channels, Scales(scales.weight[far], scales.rows[far], centre[far], deviation[far])
        )
        offset[far], square[far] = again[1:3] / again[0]
    mean = np.clip(centre + offset / deviation, -extremes[:, 2], extremes[:, 1])
    return mean, np.maximum(square - offset**2, 0) / deviation**2


def _scales(size: np.ndarray, extremes: np.ndarray, step: np.ndarray | int) -> Scales:
    ones = np.ones(len(size))
    if not extremes.shape[1]:
        return Scales(ones, ones, 0 * ones, ones)

    def bits_of(bound: np.ndarray) -> np.ndarray:
        return -(-np.frexp(bound)[1] // step) * step

    def power(exponent: np.ndarray, most: int) -> np.ndarray:
        return np.ldexp(1.0, np.minimum(exponent, most).astype(np.int32))

    room = _BITS - bits_of(size)
    weight, rows = power(room - np.frexp(extremes[:, 0])[1], 1000), power(room, _BITS)
    if extremes.shape[1] == 1:
        return Scales(weight, rows, 0 * ones, ones)
    high, low = extremes[:, 1], -extremes[:, 2]
    deviation = power(-bits_of(high - low), 500)
    # On a grid, the centre leaves the deviations of round targets round, and so their sums exact.
    grid = deviation * np.where(np.asarray(step) > 1, 1, 2)
    centre = np.where(high == low, high, np.rint((high + low) / 2 * grid) / grid)
    return Scales(weight, rows, centre, deviation)

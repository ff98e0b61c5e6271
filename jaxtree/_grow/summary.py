"""What each node holds: its rows, weight, impurity and value."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.base import Totals
from jaxtree._grow.entries import Groups
from jaxtree._grow.fixed_point import Extremes, Scales, scales_of
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints


class Measures(NamedTuple):
    """What the passes over some nodes' entries give. Whole weights need no extremes or scales."""

    groups: Groups
    extremes: Extremes | None
    scales: Annotated[Floats, "4 node"] | None
    sums: Annotated[Ints, "channel node"]

    def take(self, nodes: Ints) -> Measures:
        arrays = (None if array is None else array.take(nodes, axis=1) for array in self[1:])
        return Measures._make([self.groups.take(nodes), *arrays])


class Summary(NamedTuple):
    n_samples: Annotated[Floats, "node"]
    weight: Annotated[Floats, "node"]
    impurity: Annotated[Floats, "node"]
    value: Annotated[Floats, "node output"]
    is_pure: Annotated[Bools, "node"]

    def take(self, nodes: Ints) -> Summary:
        return Summary._make(field[nodes] for field in self)


def measure(backend: Backend, channels: Channels, groups: Groups) -> Measures:
    """It waits for no result."""
    xp, extremes, scales = backend.xp, None, None
    if not channels.is_whole:
        extremes = backend.extremes(channels, groups)
        scales = xp.run(scales_of, False, xp.padded(groups.size), extremes)
    return Measures(groups, extremes, scales, backend.totals(channels, groups, scales))


def summarise(backend: Backend, channels: Channels, measures: Measures) -> Summary:
    """From measures that are on the host."""
    xp, (groups, extremes, stacked, sums) = backend.xp, measures

    def sum_again(nodes: Ints, scales: Scales) -> Ints:
        again = backend.totals(channels, groups.take(nodes), xp.padded(np.array(scales)))
        return xp.read(again)[:, : len(nodes)]

    scales = None if stacked is None else Scales(*stacked)
    weight = channels.criterion.weight(NUMPY, sums) / (1.0 if scales is None else scales.weight)
    n_samples = sums[-1] / scales.rows if scales and channels.counts_rows else groups.size.astype(np.float64)
    return Summary(n_samples, weight, *channels.criterion.describe(Totals(sums, scales, extremes, sum_again)))

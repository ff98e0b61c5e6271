"""The values of a tree whose splits are fixed, from any samples that have been sent down it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import array_passes
from jaxtree._grow.criteria import ClassCounts, make_criterion
from jaxtree._grow.criteria.base import Description, Statistics, Totals
from jaxtree._grow.grower import bound_values
from jaxtree._grow.params import GrowthParams
from jaxtree._grow.state import UNBOUNDED, Partition, Samples, Scales, arrays_in, fixed_point_scales
from jaxtree._runtime.namespace import NUMPY, Floats, Ints
from jaxtree._tree import Tree


def refit(
    tree: Tree,
    visits: sparse.csr_matrix,
    targets: Ints | Floats,
    weights: Floats | None,
    n_classes: ClassCounts,
    params: GrowthParams,
    processes: Processes,
) -> Tree:
    """Return the tree with each node's counts, impurity and value from the rows that reach it.

    `visits` is [row, node]: the fraction of each row at each node. A node that no row reaches takes its
    parent's impurity and value.
    """
    criterion, target = make_criterion(params, targets, n_classes, processes)
    statistics = Statistics(criterion.for_totals(), is_integer=False, counts_rows=False)
    rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
    all_samples, by_node = Samples(np.arange(len(targets)), target, weights, None), visits[rows].tocsc()
    by_node.eliminate_zeros()

    impurity, value = np.empty_like(tree.impurity), np.empty_like(tree.value)
    for level in tree.levels:  # one at a time, which bounds the memory
        if level.start:
            impurity[level], value[level] = impurity[tree.parent[level]], value[tree.parent[level]]
        part = by_node[:, level]
        size = np.diff(part.indptr).astype(np.intp)
        if len(reached := np.flatnonzero(size)):
            samples = all_samples.at(NUMPY, rows[part.indices])._replace(fraction=part.data)
            nodes = _describe(statistics, Partition(samples, size.cumsum() - size, size).take(reached))
            impurity[level][reached], value[level][reached] = nodes.impurity, nodes.value

    n_samples = np.ones(len(rows)) @ by_node
    tree = replace(
        tree,
        n_samples=n_samples,
        weight=n_samples if weights is None else weights[rows] @ by_node,
        impurity=impurity,
        value=value,
    )
    return replace(tree, value=keep_monotonic(tree, params)[0], gain=tree.impurity_decrease())


def _describe(statistics: Statistics, partition: Partition) -> Description:
    extremes = array_passes.extremes(NUMPY, statistics, partition)
    scales = Scales(*fixed_point_scales(NUMPY, False, partition.size, extremes))

    def sum_nodes(_: object, scales: Scales) -> Ints:
        return array_passes.totals(NUMPY, statistics, partition, np.array(arrays_in(scales)))

    return statistics.criterion.describe(NUMPY, Totals(sum_nodes(None, scales), scales, extremes, sum_nodes))


def keep_monotonic(tree: Tree, params: GrowthParams) -> tuple[Floats, Floats]:
    """Return the nodes' values clipped to any monotonic constraints, and their bounds [2, node]."""
    value, bounds = tree.value.copy(), UNBOUNDED.repeat(tree.n_nodes, axis=1)
    if params.monotonic_cst is not None:
        direction = np.array(params.monotonic_cst)[tree.feature]
        for level in tree.levels[1:]:
            parent = tree.parent[level]
            value[level], bounds[:, level] = bound_values(value[level], bounds[:, parent], direction[parent])
    return value, bounds

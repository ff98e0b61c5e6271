"""The level-wise grower. A step builds a level's histograms, evaluates its splits and partitions it.

Trees that grow together are one level with many roots.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.base import Backend
from jaxtree._grow.chance import weight_evenness
from jaxtree._grow.criteria.base import BaseCriterion, Statistics, Totals, real
from jaxtree._grow.evaluator import SplitSearch
from jaxtree._grow.histograms import KeptHistograms, OpenNodes
from jaxtree._grow.params import Bag, GrowthParams
from jaxtree._grow.partition import FractionalBudget, PartitionPlan
from jaxtree._grow.sampling import FeatureSampler
from jaxtree._grow.splitter import Splitter
from jaxtree._grow.state import (
    ALL_KNOWN,
    UNBOUNDED,
    Level,
    NodeSummary,
    NodeSums,
    Partition,
    Samples,
    Scales,
    SplitInfo,
    Target,
    arrays_in,
    fixed_point_scales,
)
from jaxtree._grow.tree_builder import BestFirstQueue, GrownNodes, TreeBuilder, priorities
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints, Namespace
from jaxtree._tree import Tree

Accept = Callable[[Tree], Bools]


class GrowerState(NamedTuple):
    """All that changes from one level to the next."""

    level: Level
    depth: int = 0
    histograms: KeptHistograms | None = None  # of the level above
    budget: FractionalBudget | None = None  # if there can be fractional samples
    queue: BestFirstQueue | None = None  # under `max_leaf_nodes`
    partitions_ahead: bool = False  # see `Backend.partitions_ahead`
    finished: GrownNodes | None = None  # the level that the last step split, or found to be all leaves
    is_done: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether every sample with a missing value has gone down all the branches that it should."""
        return self.budget is None or not self.budget.min_fraction.any()


class Children(NamedTuple):
    """The children of some splits, as the back end returns them."""

    sums: NodeSums
    share: Floats | None  # of the parent's known weight, if there can be fractional samples

    def take(self, nodes: Ints) -> Children:
        return Children(self.sums.take(nodes), None if self.share is None else self.share[nodes])


@dataclass(frozen=True)
class TreeGrower:
    """Grows trees a level at a time. It holds only constants: `step` takes a state and returns the next.

    A back end may reuse the memory of a level's samples, so only the latest state can be stepped.
    """

    params: GrowthParams
    splitter: Splitter
    totals: Statistics  # those that summarise a node
    roots: NodeSummary
    target_unit: Annotated[Floats, "tree"]  # see `Roots`

    @property
    def backend(self) -> Backend:
        return self.splitter.backend

    def step(
        self, state: GrowerState, accept: Accept | None = None, nodes: Ints | None = None
    ) -> GrowerState:
        """Split the state's level, and return the state of the next.

        `accept` is described in `grow`. If some open `nodes` are given, the others are left as leaves.
        """
        nodes = self.open_nodes(state) if nodes is None else nodes
        if not len(nodes):
            return _all_leaves(state)
        open_nodes = self.splitter.build_histograms(state.level, nodes, state.histograms)
        state = state._replace(histograms=open_nodes.histograms)
        if state.partitions_ahead and _has_room_for_any_splits(state, nodes):
            return self._evaluate_and_partition(state, open_nodes, accept)
        splits = self.evaluate_splits(state, open_nodes)
        return self.partition(state, nodes, splits, accept)

    def open_nodes(self, state: GrowerState) -> Ints:
        """Return the nodes that are not pure, too small or too deep."""
        params, summary = self.params, state.level.summary
        if state.depth == params.max_depth or state.depth + 1 == params.max_leaf_nodes:
            return np.arange(0)
        is_large = self.splitter.search.criterion.is_worth_searching(
            params, summary.n_samples, summary.weight
        )
        return (is_large & ~summary.is_pure).nonzero()[0]

    def evaluate_splits(self, state: GrowerState, open_nodes: OpenNodes) -> SplitInfo:
        """Return the split of each open node, on the host."""
        return self.backend.xp.read(self.splitter.best_splits(open_nodes))

    def partition(
        self,
        state: GrowerState,
        nodes: Ints,
        splits: SplitInfo,
        accept: Accept | None = None,
        ahead: Children | None = None,
    ) -> GrowerState:
        """Apply those of the nodes' splits that the limits allow, and return the state of their children.

        `ahead` has the children of all the splits, if the back end has made them already.
        """
        level, kept = state.level, self.allowed_splits(state.level, nodes, splits)
        if state.queue is not None and accept is None:  # a split that may be refused is ahead of no other
            queue, is_admitted = self._admit(state.queue, level, nodes[kept], splits.take(kept))
            state, kept = state._replace(queue=queue), kept[is_admitted]
        if not len(kept):
            return _all_leaves(state)
        children = None if ahead is None else ahead.take(_children_of(splits, kept))
        nodes, splits = nodes[kept], splits.take(kept)
        if children is None:
            state, children = self._partition_on_host(state, nodes, splits)
        below = self._child_level(level, nodes, splits, children)

        if accept is not None:
            kept = np.flatnonzero(accept(self._stumps(level, nodes, splits, below))[nodes])
            if not len(kept):
                return _all_leaves(state)
            nodes, splits, below = nodes[kept], splits.take(kept), below.take(_children_of(splits, kept))
        return state._replace(
            level=below,
            depth=state.depth + 1,
            budget=None if state.budget is None else state.budget.for_children(below.parent),
            finished=GrownNodes(level.tree, level.share, level.summary, nodes, splits),
        )

    # The limits on a whole tree

    def allowed_splits(self, level: Level, nodes: Ints, splits: SplitInfo) -> Ints:
        """Return the positions of the splits that have branches and reach `min_impurity_decrease`."""
        kept = splits.n_branches[: len(nodes)].nonzero()[0]
        if not self.params.min_impurity_decrease:
            return kept
        decrease = self._impurity_decrease(level, nodes[kept], splits.gain[kept])
        return kept[decrease >= self.min_decrease[level.tree[nodes[kept]]]]

    @cached_property
    def min_decrease(self) -> Annotated[Floats, "tree"]:
        """The lowest weighted decrease of the impurity that a split may have."""
        return self.params.min_impurity_decrease / self.target_unit / self.target_unit * (1 - TOLERANCE)

    def _admit(
        self, queue: BestFirstQueue, level: Level, nodes: Ints, splits: SplitInfo
    ) -> tuple[BestFirstQueue, Bools]:
        tree, decrease = level.tree[nodes], self._impurity_decrease(level, nodes, splits.gain)
        return queue.admit(nodes, tree, priorities(decrease, self.roots.impurity[tree]), splits.n_branches)

    def _impurity_decrease(self, level: Level, nodes: Ints, gain: Floats) -> Floats:
        return gain * (level.summary.weight[nodes] / self.roots.weight[level.tree[nodes]])

    def _stumps(self, level: Level, nodes: Ints, splits: SplitInfo, below: Level) -> Tree:
        """Return a level's nodes as roots, with their children as leaves."""
        builder = self.tree_builder()
        builder.add(GrownNodes(level.tree, level.share, level.summary, nodes, splits))
        builder.add(GrownNodes(below.tree, below.share, below.summary))
        return builder.as_one_tree()[0]

    # Making the children

    def _partition_on_host(
        self, state: GrowerState, nodes: Ints, splits: SplitInfo
    ) -> tuple[GrowerState, Children]:
        """Return the state with its budget enforced, and the children of splits that are on the host."""
        xp, partition = self.backend.xp, state.level.partition.take(nodes)
        n_children, n_samples = int(splits.n_branches.sum()), int(partition.size.sum())
        if state.budget is not None:
            count_missing = partial(self.backend.count_missing, partition, splits.feature)
            budget, n_samples = state.budget.enforce(
                state.level.tree[nodes], partition.size, splits, count_missing
            )
            state = state._replace(budget=budget)
        children = self._make_children(NUMPY, state, nodes, splits, n_children, n_samples)
        return state, xp.read(children).take(np.arange(n_children)) if xp.is_remote else children

    def _evaluate_and_partition(
        self, state: GrowerState, open_nodes: OpenNodes, accept: Accept | None
    ) -> GrowerState:
        """Finish a step with one wait: the device partitions by every split before the host has seen any."""
        xp, splitter, nodes = self.backend.xp, self.splitter, open_nodes.nodes
        size = state.level.partition.size[nodes]
        max_children = np.minimum(size, splitter.max_categories + 1 if splitter.is_multiway else 2).sum()
        max_samples = size.sum() * (1 if state.budget is None else 2)
        splits = splitter.best_splits(open_nodes, may_wait=False)
        children = self._make_children(xp, state, nodes, splits, int(max_children), int(max_samples))
        splits, children = xp.read((splits, children))
        if splitter.would_draw_again(splits.gain[: len(nodes)]):
            state = state._replace(partitions_ahead=False)
            return self.partition(state, nodes, self.evaluate_splits(state, open_nodes), accept)
        return self.partition(state, nodes, splits, accept, children)

    def _make_children(
        self,
        xp: Namespace,
        state: GrowerState,
        nodes: Ints,
        splits: SplitInfo,
        max_children: int,
        max_samples: int,
    ) -> Children:
        """Have the back end partition the nodes and sum their children. `xp` is that of the splits."""
        shares = None
        if state.budget is not None:
            shares = state.budget.shares(
                xp, nodes, state.level.tree[nodes], splits, self.splitter.is_multiway
            )
        plan = PartitionPlan(splits, shares, max_children, max_samples, self.splitter.is_multiway)
        partition = self.backend.partition_samples(state.level.partition.take(nodes), plan)
        return Children(
            sum_nodes(self.backend, self.totals, partition), None if shares is None else shares.share
        )

    def _child_level(self, level: Level, nodes: Ints, splits: SplitInfo, children: Children) -> Level:
        parent = nodes.repeat(splits.n_branches)
        summary = _summarise(self.backend, self.totals, children.sums)
        share = summary.weight / level.summary.weight[parent]
        if children.share is not None:
            share = np.where((splits.low_bin == ALL_KNOWN).repeat(splits.n_branches), share, children.share)
        paths = self.splitter.sampler.child_paths(level.paths, parent, splits.feature, splits.n_branches)
        below = Level(children.sums, summary, level.tree[parent], parent, share, paths)
        if not self.params.monotonic_cst:
            return below
        bounds = (UNBOUNDED if level.bounds is None else level.bounds).take(parent, axis=1, mode="clip")
        value, bounds = bound_values(
            summary.value, bounds, self._directions[splits.feature].repeat(splits.n_branches)
        )
        return below._replace(summary=summary._replace(value=value), bounds=bounds)

    @cached_property
    def _directions(self) -> Annotated[Ints, "feature"]:
        return np.array(self.params.monotonic_cst)[self.splitter.table.feature_column]

    # Results

    def tree_builder(self) -> TreeBuilder:
        """Return an empty builder, to which each step's `finished` nodes are to be added."""
        return TreeBuilder(self.splitter.table, self.params, self.target_unit)

    def progress(self, state: GrowerState) -> float:
        """Estimate how much of the trees has been grown, from 0 to 1."""
        if state.is_done:
            return 1.0
        in_leaves = 1 - state.level.summary.n_samples.sum() / self.roots.n_samples.sum()
        expected_depth = self.params.max_depth or state.depth + np.log2(state.level.partition.size.max() + 1)
        return float(max(in_leaves, state.depth / (expected_depth + 1)))


def _all_leaves(state: GrowerState) -> GrowerState:
    level = state.level
    return state._replace(
        finished=GrownNodes(level.tree, level.share, level.summary), histograms=None, is_done=True
    )


def _has_room_for_any_splits(state: GrowerState, nodes: Ints) -> bool:
    """Return whether the budget holds even if binary splits send every sample both ways."""
    level, budget = state.level, state.budget
    return budget is None or not budget.would_exceed(level.tree[nodes], 2 * level.partition.size[nodes]).any()


def _children_of(splits: SplitInfo, positions: Ints) -> Ints:
    return ranges((splits.n_branches.cumsum() - splits.n_branches)[positions], splits.n_branches[positions])


def bound_values(value: Floats, bounds: Floats, direction: Ints) -> tuple[Floats, Floats]:
    """Return some children's values clipped to their bounds, and those bounds [2, child].

    `bounds` and `direction` are those of each child's parent. A split on a constrained feature divides its
    node's range.
    """
    value, bounds = value.copy(), bounds.copy()
    mean = value[:, -1].clip(*bounds)  # the mean, or the second class's probability
    left = np.flatnonzero(direction)[::2]  # a constrained split has two branches
    middle = mean[left] / 2 + mean[left + 1] / 2
    is_rising = direction[left] > 0
    bounds[1, left + ~is_rising] = bounds[0, left + is_rising] = middle

    mean = mean.clip(*bounds)
    moved = np.flatnonzero(mean != value[:, -1])
    value[moved, -1] = mean[moved]
    value[moved, :-1] = 1 - value[moved, -1:]
    return value, bounds


# Node totals


def sum_nodes(backend: Backend, statistics: Statistics, partition: Partition) -> NodeSums:
    """Have the back end sum each node's samples. The result stays on the device."""
    xp, extremes, scales = backend.xp, None, None
    if not statistics.is_integer:
        extremes = backend.extremes(statistics, partition)
        scales = xp.run(fixed_point_scales, False, xp.padded(partition.size), extremes)
    return NodeSums(partition, extremes, scales, backend.totals(statistics, partition, scales))


def _summarise(backend: Backend, statistics: Statistics, node_sums: NodeSums) -> NodeSummary:
    """Return the nodes' summary, from sums that are on the host."""
    xp, (partition, extremes, packed_scales, sums) = backend.xp, node_sums

    def sum_again(is_wanted: Bools, scales: Scales) -> Ints:
        nodes, new_sums = np.flatnonzero(is_wanted), sums.copy()
        again = backend.totals(
            statistics, partition.take(nodes), xp.padded(np.array(arrays_in(scales))[:, nodes])
        )
        new_sums[:, nodes] = xp.read(again)[:, : len(nodes)]
        return new_sums

    scales = None if packed_scales is None else Scales(*packed_scales)
    return summarise(NUMPY, statistics, partition.size, Totals(sums, scales, extremes, sum_again))


def summarise(xp: Namespace, statistics: Statistics, size: Ints, totals: Totals) -> NodeSummary:
    """Return the summary of nodes with so many samples and these totals."""
    sums, scales = totals.sums, totals.scales
    weight = real(statistics.criterion.weight(xp, sums)) / (1.0 if scales is None else scales.weight)
    n_samples = sums[-1] / scales.rows if scales and statistics.counts_rows else real(size)
    return NodeSummary(n_samples, weight, *statistics.criterion.describe(xp, totals))


# The roots


def start_growing(
    table: BinnedTable,
    backend: Backend,
    criterion: BaseCriterion,
    params: GrowthParams,
    targets: Target,
    bags: list[Bag],
) -> tuple[TreeGrower, GrowerState]:
    """Return a grower for one tree for each bag, and the state whose level is their roots."""
    missing, limits = params.missing if table.has_missing else None, criterion.limits(params)
    is_fractional, trees = table.has_missing and params.is_fractional, np.arange(len(bags))
    roots = _load_roots(backend, criterion, targets, bags, is_fractional)
    backend.expect_nodes(len(bags) * 2.0 ** min(params.max_depth or 64, 64))
    totals = Statistics(criterion.for_totals(), roots.is_integer, counts_rows=is_fractional)
    sums = backend.xp.read(sum_nodes(backend, totals, roots.partition)).take(trees)
    summary = _summarise(backend, totals, sums)

    if not roots.is_weighted:  # then weights count rows
        limits = limits._replace(weight=max(limits.weight, limits.rows), rows=0)
    search = SplitSearch(
        Statistics(criterion, roots.is_integer, counts_rows=limits.rows > (0 if is_fractional else 1)),
        params.categorical_split,
        missing,
        is_random=params.splitter == "random",
        is_monotonic=params.monotonic_cst is not None,
    )
    evenness = (
        np.array([weight_evenness(bag, backend) for bag in bags]) if params.correct_for_chance else None
    )
    sampler = FeatureSampler(table, params)
    splitter = Splitter(table, backend, search, limits, sampler, summary.weight, evenness)

    paths = sampler.root_paths([bag.seed for bag in bags])
    state = GrowerState(
        Level(sums, summary, trees, parent=trees, share=np.ones(len(trees)), paths=paths),
        budget=FractionalBudget.for_roots(sums.partition.size) if is_fractional else None,
        queue=BestFirstQueue.for_roots(len(bags), params.max_leaf_nodes) if params.max_leaf_nodes else None,
        # Multiway splits can make any number of fractional samples, so the host has to count them first.
        partitions_ahead=backend.partitions_ahead and not (is_fractional and splitter.is_multiway),
    )
    return TreeGrower(params, splitter, totals, summary, roots.target_unit), state


class Roots(NamedTuple):
    """The roots' samples, loaded into the back end."""

    partition: Partition
    is_integer: bool  # the weights can be summed as they are, in int32
    is_weighted: bool
    target_unit: Annotated[Floats, "tree"]  # a power of two that keeps the targets' squares finite


def _load_roots(
    backend: Backend, criterion: BaseCriterion, targets: Target, bags: list[Bag], is_fractional: bool
) -> Roots:
    """Load a sample for each row of each bag, and decide how their weights are summed."""
    parts = [_samples_in(bag, targets) for bag in bags]
    weights = [np.ones(0) if part.weight is None else part.weight for part in parts]
    is_weighted = any((weight != 1).any() for weight in weights)
    is_real = any((weight != np.floor(weight)).any() for weight in weights)
    is_weighted, is_real = backend.sum_over_shards(np.array([is_weighted, is_real]))
    totals = [weight.sum() or len(part.row) for weight, part in zip(weights, parts, strict=True)]
    is_too_heavy = backend.sum_over_shards(np.array(totals, float)).max() >= 2**31
    is_integer = not (criterion.sums_targets or is_fractional or is_real or is_too_heavy)

    size = np.array([len(part.row) for part in parts])
    bare = [part._replace(weight=None, fraction=None) for part in parts]
    row, *target_arrays = map(_joined, zip(*(part.arrays() for part in bare), strict=True))
    unit = _target_units(backend, parts) if criterion.squares_targets else np.ones(len(parts))
    if (unit != 1).any():
        target_arrays = [array / unit.repeat(size) for array in target_arrays]
    samples = bare[0].with_arrays([row, *target_arrays])
    if is_weighted:
        weight = _joined([np.ones(len(part.row)) if part.weight is None else part.weight for part in parts])
        samples = samples._replace(weight=weight.astype(np.int32 if is_integer else np.float64, copy=False))
    if is_fractional:
        fractions = [np.ones(len(part.row)) if part.fraction is None else part.fraction for part in parts]
        samples = samples._replace(fraction=_joined(fractions))
    return Roots(backend.load(samples, size), is_integer, bool(is_weighted), unit)


def _target_units(backend: Backend, roots: list[Samples]) -> Annotated[Floats, "tree"]:
    """Return 1 for each root, or a power of two near its largest target if that is extreme."""
    largest = [
        max(max(array.max(initial=0), -array.min(initial=0)) for array in arrays_in(root.target))
        for root in roots
    ]
    exponent = np.frexp(backend.max_over_shards(np.array(largest)))[1]
    return np.where(abs(exponent) < 100, 1, np.ldexp(1.0, exponent - 1))


def _samples_in(bag: Bag, targets: Target) -> Samples:
    """Return the samples of a bag's rows that have a positive weight."""
    rows = np.arange(len(arrays_in(targets)[0]), dtype=np.int32)
    samples = Samples(rows, targets, bag.weights, bag.fractions)
    if bag.weights is None or bag.weights.all():
        return samples
    return samples.at(NUMPY, np.flatnonzero(bag.weights > 0))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

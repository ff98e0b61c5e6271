"""Grow trees one level at a time."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jax
import numpy as np

from .._binning import BinnedTable
from .._processes import Processes
from .._runtime import Runtime
from .._tree import TOLERANCE, Tree, ranges
from .assemble import Record
from .best_first import Contenders, keep_best_splits, priorities
from .finder import Finder
from .kernels.channels import Channels
from .kernels.criteria import Method
from .level import Level
from .roots import Sample, are_whole, batches, plant
from .route import Router
from .rules import Rules
from .sharded_groups import plant_shards
from .shuffle import mix
from .sparse_finder import SparseFinder
from .splits import Splits
from .store import Family
from .summary import summarise

Accept = Callable[[Tree], np.ndarray]
_COMPILED: set[tuple[object, ...]] = set()


def grow(
    table: BinnedTable,
    targets: np.ndarray,
    n_classes: int,
    rules: Rules,
    samples: Iterable[Sample],
    runtime: Runtime,
    accept: Accept | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Tree]:
    """A tree for each sample. `n_classes` is 0 for regression.

    `accept` is shown each level of a single tree, as roots with their children as leaves, and says which
    of the roots may keep their tests. `on_progress` is told how many trees' worth has been grown.
    """
    trees: list[Tree] = []
    is_exact = True
    with runtime.scope():
        for batch in batches(samples, table, table.has_missing and rules.missing == "fractional", n_classes):
            growth = Growth(table, targets, n_classes, rules, batch, runtime)
            growth.compile_side_by_side()
            while growth.step(accept):
                if on_progress is not None:
                    on_progress(len(trees) + len(batch) * growth.progress)
            trees += growth.trees()
            is_exact &= growth.router.is_exact
            if on_progress is not None:
                on_progress(len(trees))
    if not is_exact:
        warnings.warn(
            "Missing values divided the rows into more fragments than a level may hold, so in deep levels "
            "the smallest fragments each took one branch, drawn by the branches' shares. To keep training "
            "exact, set max_depth or min_samples_leaf, or use missing='learned'.",
            stacklevel=2,
        )
    return trees


class Growth:
    """Trees that grow together, as one level with many roots."""

    def __init__(
        self,
        table: BinnedTable,
        targets: np.ndarray,
        n_classes: int,
        rules: Rules,
        samples: list[Sample],
        runtime: Runtime,
    ):
        self.table, self.rules, self.depth, self.progress = table, rules, 0, 0.0
        divides = table.has_missing and rules.missing == "fractional"
        processes = Processes.of(runtime)
        is_whole = n_classes > 0 and not divides and are_whole(samples, len(targets), processes)
        targets, target_unit = _prepare_targets(targets, n_classes, processes)
        groups: Any = (plant_shards if table.shards else plant)(
            table, targets, samples, is_whole, divides, runtime
        )
        limits_rows = rules.criterion != "j48" and (divides or rules.min_samples_leaf > 1)
        self.method = Method(
            platform=groups.worker.platform,
            channels=Channels(
                n_classes, is_whole, counts_rows=limits_rows and groups.entries.weight is not None
            ),
            criterion=rules.criterion,
            categorical_split=rules.categorical_split,
            has_missing=table.has_missing,
            learns_missing=table.has_missing and not divides,
        )
        self.roots = summarise(groups, self.method.channels, self.method.uses_entropy)
        none = np.full(len(samples), -1)
        self.level = Level(
            groups=groups,
            summary=self.roots,
            family=Family(none, none),
            tree=np.arange(len(samples)),
            share=np.ones(len(samples)),
            path=mix(np.array([sample.seed for sample in samples], np.uint64)),
            route=np.zeros(len(samples), np.uint64),
            tested=np.empty((len(samples), 0), np.int32),
        )
        self.finder = (SparseFinder if table.is_sparse else Finder)(
            table, rules, self.method, self.roots.weight
        )
        self.router = Router(self.roots.size, self.method.learns_missing, self.finder.plan.n_category_codes)
        self.record = Record(table, rules.missing, self.method.learns_missing, target_unit)
        self.contenders = (
            None if rules.max_leaf_nodes is None else Contenders(len(samples), rules.max_leaf_nodes)
        )
        self.tree_of_node: list[np.ndarray] = []

    def compile_side_by_side(self) -> None:
        """Left to the levels, each kernel would be compiled when first needed, one after another."""
        if self.table.shards:  # they compile side by side as it is
            return
        groups, runtime = self.level.groups, self.level.groups.worker.runtime
        fields = [None if field is None else (field.shape, field.dtype) for field in groups.entries]
        shapes = (
            self.method,
            self.finder.plan.shapes,
            *map(np.shape, jax.tree.leaves(groups.words)),
            *fields,
            runtime.device,
        )
        if shapes not in _COMPILED and runtime.n_threads > 1 and self._open_nodes()[0]:
            _COMPILED.add(shapes)
            tasks: list[Any] = [
                partial(self.router.rehearse, groups[:1]),
                *self.finder.rehearsals(self.level),
            ]
            runtime.map(lambda task: task(), tasks[::-1])

    def step(self, accept: Accept | None) -> bool:
        """Split the level. False if it was the last."""
        level, is_open = self.level, self._open_nodes()
        splits = children = None
        if is_open.any():
            splits = self._worthwhile(self.finder.find(level, is_open), is_final=accept is None)
        if splits is not None and len(splits.node):
            children = self._children(splits)
            if accept is not None:
                splits, children = self._accepted(splits, children, accept)
        self.record.add(level.summary, level.share, splits)
        self.tree_of_node.append(level.tree)
        if children is None or not len(children.tree):
            return False
        self.level, self.depth = children, self.depth + 1
        finished = 1 - children.summary.n_samples.sum() / self.roots.n_samples.sum()
        expected_depth = self.rules.max_depth or self.depth + np.log2(children.summary.size.max() + 1)
        self.progress = max(self.progress, finished, self.depth / (expected_depth + 1))
        return True

    def trees(self) -> list[Tree]:
        whole, tree_of_node = self.record.trees(), np.concatenate(self.tree_of_node)
        if len(self.roots.size) == 1:
            nodes, trees = [np.arange(whole.n_nodes)], [whole]
        else:
            order = np.argsort(tree_of_node.astype(np.min_scalar_type(len(self.roots.size))), kind="stable")
            nodes = np.split(order, np.bincount(tree_of_node).cumsum()[:-1])
            trees = [whole.take(own, np.zeros(len(own), bool)) for own in nodes]
        if self.rules.max_leaf_nodes is None:
            return trees
        priority = np.zeros(whole.n_nodes)
        for splits in self.record.splits:
            priority[splits.node] = self._priorities(
                splits.gain, whole.weight[splits.node], tree_of_node[splits.node]
            )
        return [
            keep_best_splits(tree, priority[own], self.rules.max_leaf_nodes)
            for tree, own in zip(trees, nodes, strict=True)
        ]

    def _open_nodes(self) -> np.ndarray:
        rules, summary = self.rules, self.level.summary
        if self.depth == rules.max_depth or self.depth + 1 == rules.max_leaf_nodes:
            return np.zeros(len(summary.size), bool)
        if rules.criterion == "j48":
            return ~summary.is_pure & (summary.weight >= 2 * rules.min_objects * (1 - TOLERANCE))
        least_rows = max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        return ~summary.is_pure & (summary.n_samples >= least_rows * (1 - TOLERANCE))

    def _worthwhile(self, splits: Splits, is_final: bool) -> Splits:
        level = self.level
        if self.rules.min_impurity_decrease:
            share = level.summary.weight[splits.node] / self.roots.weight[level.tree[splits.node]]
            least = self.rules.min_impurity_decrease / self.record.target_unit / self.record.target_unit
            splits = splits.take(np.flatnonzero(share * splits.gain >= least * (1 - TOLERANCE)))
        if self.contenders is not None and is_final:  # a split that may be refused is ahead of none
            tree = level.tree[splits.node]
            priority = self._priorities(splits.gain, level.summary.weight[splits.node], tree)
            n_branches = splits.n_branches(self.method.learns_missing)
            admitted = np.flatnonzero(self.contenders.admit(splits.node, tree, priority, n_branches))
            self.contenders.descend(admitted.repeat(n_branches[admitted]))
            splits = splits.take(admitted)
        return splits

    def _priorities(self, gain: np.ndarray, weight: np.ndarray, tree: np.ndarray) -> np.ndarray:
        return priorities(gain * (weight / self.roots.weight[tree]), self.roots.impurity[tree])

    def _children(self, splits: Splits) -> Level:
        level, count = self.level, splits.n_branches(self.method.learns_missing)
        groups = self.router.route(level, splits)
        summary = summarise(groups, self.method.channels, self.method.uses_entropy)
        parent, child = splits.node.repeat(count), np.arange(len(summary.size))
        branch = child - (count.cumsum() - count).repeat(count)
        sibling = np.where((count == 2).repeat(count), child + 1 - 2 * branch, child)
        is_partition = (sibling != child) & (
            summary.size + summary.size[sibling] == level.summary.size[parent]
        )
        divides = groups.entries.fraction is not None
        tested = level.tested[parent]
        if not self.rules.reuse_features:
            tested = np.column_stack([tested, self.table.column_of_slot[splits.slot].repeat(count)])
        return Level(
            groups=groups,
            summary=summary,
            family=Family(np.where(is_partition, parent, -1), sibling),
            tree=level.tree[parent],
            share=splits.known_shares() if divides else summary.weight / level.summary.weight[parent],
            path=mix(level.path[parent] + branch.astype(np.uint64))
            if self.finder.is_listed
            else parent.view(np.uint64),
            route=mix(level.route[parent] + branch.astype(np.uint64)) if divides else parent.view(np.uint64),
            tested=tested,
        )

    def _accepted(self, splits: Splits, children: Level, accept: Accept) -> tuple[Splits, Level]:
        stumps = self.record.empty()
        stumps.add(self.level.summary, self.level.share, splits)
        stumps.add(children.summary, children.share, None)
        accepted = np.flatnonzero(accept(stumps.trees())[splits.node])
        count = splits.n_branches(self.method.learns_missing)
        kept = ranges((count.cumsum() - count)[accepted], count[accepted])
        parent, sibling = children.family
        family = Family(parent[kept], sibling[kept] - kept + np.arange(len(kept)))
        rest = (field[kept] for field in children[3:])
        return splits.take(accepted), Level(children.groups[kept], children.summary.take(kept), family, *rest)


def _prepare_targets(targets: np.ndarray, n_classes: int, processes: Processes) -> tuple[np.ndarray, float]:
    """Class indices in the smallest type; or numbers, in a power of two that keeps squares finite."""
    if n_classes:
        return targets.astype(np.min_scalar_type(n_classes - 1), copy=False), 1.0
    exponent = np.frexp(processes.max(max(targets.max(initial=0), -targets.min(initial=0))))[1]
    unit = 1.0 if abs(exponent) < 100 else float(np.ldexp(1.0, exponent - 1))
    return (targets if unit == 1 else targets / unit).astype(np.float64, copy=False), unit

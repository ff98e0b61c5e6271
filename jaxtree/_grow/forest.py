"""Grow any number of trees, a batch at a time. Threads take a batch each, if there are enough."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._distributed.processes import Processes
from jaxtree._grow.backends import batch_entries, open_backend, side_by_side
from jaxtree._grow.criteria.catalogue import ClassCounts, criterion_for
from jaxtree._grow.driver import Accept, Growth
from jaxtree._grow.lookahead import LookingAhead
from jaxtree._grow.roots import Bag
from jaxtree._grow.rules import GrowthParams
from jaxtree._runtime.namespace import Floats, Ints
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import PER_ROW, Tree

_MOST_FOR_A_PAIR = 2**20  # entries of one tree; past it, trees grow alone
_TRIAL_BATCHES = 8  # in a batch of trees: then a small table's trials share its own kernels


def grow(
    table: BinnedTable,
    targets: Ints | Floats,
    n_classes: ClassCounts,
    rules: GrowthParams,
    samples: Sequence[Callable[[], Bag]],
    runtime: Runtime,
    accept: Accept | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Tree]:
    """A tree for each sample, which is made when it is needed. `n_classes` is 0 for regression.

    `accept` is shown each level of a single tree, as roots with their children as leaves, and says which
    of the roots may keep their tests. `on_progress` is told how many trees' worth has been grown.
    """
    criterion, target = criterion_for(rules, targets, n_classes, Processes.of(runtime))
    n_teams = side_by_side(runtime)
    # Fragments and many classes make a row dearer.
    divides = table.has_missing and rules.missing == "fractional"
    cost = table.n_rows * (PER_ROW if divides else 1) * max(criterion.n_sums // 16, 1)
    batches = _batches(len(samples), cost, batch_entries(runtime), n_teams)
    progress = np.zeros(len(batches))

    def grow_batch(index: int) -> tuple[list[Tree], bool]:
        backend = open_backend(table, runtime, n_trees=len(batches[0]), divides=divides)
        arguments = table, backend, criterion, rules, target, [samples[tree]() for tree in batches[index]]
        if rules.lookahead > 1:
            n_trials = max(batch_entries(runtime) // _TRIAL_BATCHES // table.n_rows, len(batches[0]))
            trial_backend = open_backend(table, runtime, n_trees=n_trials, divides=divides)
            growth: Growth = LookingAhead(*arguments, trial_backend, n_trials * table.n_rows)
        else:
            growth = Growth(*arguments)
        is_growing = True
        while is_growing:
            is_growing = growth.step(accept)
            if on_progress is not None:
                progress[index] = max(
                    progress[index], len(batches[index]) * (growth.progress if is_growing else 1)
                )
                on_progress(float(progress.sum()))
        return growth.trees(), growth.is_exact

    with runtime.scope():
        is_shared = len(batches) >= n_teams > 1 and cost <= _MOST_FOR_A_PAIR
        grown = list((runtime.map if is_shared else map)(grow_batch, range(len(batches))))
    if not all(is_exact for _, is_exact in grown):
        warnings.warn(
            "Missing values divided the rows into more fragments than a level may hold, so in deep levels "
            "the smallest fragments each took one branch, drawn by the branches' shares. To keep training "
            "exact, set max_depth or min_samples_leaf, or use missing='learned'.",
            stacklevel=2,
        )
    return [tree for trees, _ in grown for tree in trees]


def _batches(n_trees: int, cost: int, entries_each: int, n_teams: int) -> list[list[int]]:
    """Equal batches, as many for each team. The rounding of a lone root's sums must not depend on them."""
    n_batches = n_trees
    if cost <= _MOST_FOR_A_PAIR:
        n_batches = min(-(-n_trees * cost // (entries_each * n_teams)) * n_teams, max(n_trees // 2, 1))
    return [batch.tolist() for batch in np.array_split(np.arange(n_trees), n_batches)]

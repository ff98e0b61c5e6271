"""The budget for the fragments that missing values divide rows into."""

from __future__ import annotations

import numpy as np

from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.entries import Groups
from jaxtree._grow.routes import Division, Tests, divide
from jaxtree._grow.scorer import NONE_MISSING
from jaxtree._grow.shuffle import descend_paths
from jaxtree._runtime.namespace import Ints, Namespace
from jaxtree._tree import sample_budget


class Fragments:
    """Once a tree's level would pass its budget, its smallest fragments no longer divide."""

    def __init__(self, n_rows: Ints) -> None:
        self.n_rows, self.budget = n_rows, np.array([sample_budget(own) for own in n_rows.tolist()])
        self.least_part = np.zeros(len(n_rows))  # of a row, in each tree
        # Unseeded, so that only max_features depends on the seed.
        self.path = np.zeros(len(n_rows), np.uint64)

    @property
    def is_exact(self) -> bool:
        return not self.least_part.any()

    def descend(self, parent: Ints) -> None:
        self.path = descend_paths(self.path, parent)

    def would_pass(self, tree: Ints, n_entries: Ints) -> Ints:
        """The trees that these many entries at their nodes would take past their budgets."""
        is_over = np.bincount(tree, n_entries, len(self.budget)) > self.budget
        return np.flatnonzero(is_over & (self.least_part == 0))

    def make_room(self, backend: Backend, groups: Groups, tree: Ints, tests: Tests) -> int:
        """Hold the trees to their budgets under these tests. Gives a bound on the children's entries."""
        n_missing = groups.size * (tests.missing_branch != NONE_MISSING)
        if len(self.would_pass(tree, groups.size + n_missing * (tests.n_branches - 1))):
            n_missing = backend.count_missing(groups, tests.slot)
        n_entries = groups.size + n_missing * (tests.n_branches - 1)
        over = self.would_pass(tree, n_entries)
        self.least_part[over] = self.n_rows[over] / self.budget[over]
        return int(np.minimum(np.bincount(tree, n_entries, len(self.budget)), 2 * self.budget).sum())

    def division(self, xp: Namespace, nodes: Ints, tree: Ints, tests: Tests, is_multiway: bool) -> Division:
        least_part, salt = xp.padded(
            (self.least_part[tree], (self.path[nodes] >> np.uint64(33)).astype(np.int64))
        )
        return xp.run(divide, (is_multiway, xp.capacity(2 * len(nodes))), tests, least_part, salt)

"""lookahead: a node tries some tests, grows the greedy subtree under each, and keeps the best one's test."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.backends.cutting import cut_by_load
from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.criteria.base import Criterion
from jaxtree._grow.driver import Growth
from jaxtree._grow.entries import Entries, Groups, Target
from jaxtree._grow.fragments import Fragments
from jaxtree._grow.level import Level
from jaxtree._grow.offers import Offers, find_offers, places_by_score
from jaxtree._grow.record import Record
from jaxtree._grow.roots import Bag
from jaxtree._grow.routes import Tests
from jaxtree._grow.rules import GrowthParams
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import Floats, Ints

_SCREENED_LEVELS = 2


class LookingAhead(Growth):
    """A back end holds one level, so the trials grow on a second one, `room` entries at a time."""

    def __init__(
        self,
        table: BinnedTable,
        backend: Backend,
        criterion: Criterion,
        rules: GrowthParams,
        targets: Target,
        samples: list[Bag],
        trial_backend: Backend,
        room: int,
    ) -> None:
        super().__init__(table, backend, criterion, rules, targets, samples)
        self.table, self.trial_backend, self.room, self.sends_ahead = table, trial_backend, room, False

    def _find(self, nodes: Ints) -> Tests:
        assert self.rules.max_depth is not None
        n_levels = self.rules.max_depth - self.depth
        if n_levels == 1:
            return super()._find(nodes)
        offers = self._allowed(nodes, find_offers(self.table, self.finder, self.rules, self.level, nodes))
        if not len(offers.node):
            return offers.tests
        groups, summary = self._on_host(nodes), self.level.summary
        tolerance = TOLERANCE * summary.weight[nodes] * summary.impurity[nodes]
        if n_levels > _SCREENED_LEVELS:
            score = self._try(nodes, groups, offers, _SCREENED_LEVELS)
            score[_firsts(offers.node)] = np.inf  # the greedy test always goes on
            place = places_by_score(offers.node, score, tolerance, self.rules.lookahead)
            offers = offers.take(np.flatnonzero(place < self.rules.lookahead))
        score = self._try(nodes, groups, offers, n_levels)
        winners = offers.take(np.flatnonzero(places_by_score(offers.node, score, tolerance, 1) == 0))
        tests = winners.tests.take(
            winners.node.searchsorted(np.arange(len(nodes))).clip(max=len(winners.node) - 1)
        )
        return tests._replace(n_branches=tests.n_branches * np.isin(np.arange(len(nodes)), winners.node))

    def _allowed(self, nodes: Ints, offers: Offers) -> Offers:
        """By the limits on the whole tree. Where they refuse the greedy test, the node is a leaf."""
        kept = self._worthwhile(nodes[offers.node], offers.tests, is_final=False)
        is_open = np.isin(offers.node[kept], offers.node[np.intersect1d(kept, _firsts(offers.node))])
        return offers.take(kept[is_open])

    def _on_host(self, nodes: Ints) -> Groups:
        assert isinstance(self.backend, ArraysBackend)
        groups = self.level.groups.take(nodes)
        entries, _ = self.backend.fetch(groups, np.zeros((len(nodes), 1), np.int32))
        return Groups(entries, groups.size.cumsum() - groups.size, groups.size)

    def _try(self, nodes: Ints, groups: Groups, offers: Offers, n_levels: int) -> Annotated[Floats, "offer"]:
        """How far each offer lowers the weighted impurity, with greedy tests below it."""
        scores = []
        for batch in cut_by_load(groups.size[offers.node] / self.room):
            node = offers.node[batch]
            held = self.trial_backend.hold(_copies(groups.take(node)), groups.size[node])
            trials = _Trials(self, nodes[node], held, offers.tests.take(batch), n_levels)
            while trials.step(None):
                pass
            scores.append(trials.saving)
        return np.concatenate(scores)


class _Trials(Growth):
    """Subtrees whose roots are copies of some of a level's nodes, and whose first tests are given."""

    def __init__(self, above: LookingAhead, nodes: Ints, groups: Groups, tests: Tests, n_levels: int) -> None:
        level, trials = above.level.take(nodes), np.arange(len(nodes))
        self.backend, self.criterion, self.totalled = above.trial_backend, above.criterion, above.totalled
        self.rules, self.depth = replace(above.rules, max_depth=n_levels, max_leaf_nodes=None), 0
        self.level = level._replace(
            measures=level.measures._replace(groups=groups), tree=trials, parent=trials
        )
        self.roots = above.roots.take(level.tree)  # the limits are those of the whole trees
        self.direction, self.draws = above.direction, above.draws.take(nodes)
        self.finder = above.finder.like(above.table, self.backend, self.draws, trees=level.tree)
        self.fragments = None if above.fragments is None else Fragments(groups.size)
        self.record = Record(above.table, self.rules, above.record.target_unit[level.tree])
        self.contenders, self.is_multiway, self.sends_ahead = None, above.is_multiway, False
        self.first_tests, self.saving = tests, np.zeros(len(nodes))

    def _open_nodes(self) -> Ints:
        return super()._open_nodes() if self.depth else self.level.tree

    def _find(self, nodes: Ints) -> Tests:
        return super()._find(nodes) if self.depth else self.first_tests

    def _split(self, nodes: Ints, is_final: bool) -> tuple[Ints, Tests, Level | None]:
        nodes, tests, below = super()._split(nodes, is_final)
        if below is not None:
            above = self.level.summary
            left = above.impurity[nodes] - self.finder.charges(self.level, nodes, tests)
            np.add.at(self.saving, self.level.tree[nodes], above.weight[nodes] * left)
            np.subtract.at(self.saving, below.tree, below.summary.weight * below.summary.impurity)
        return nodes, tests, below


def _firsts(node: Ints) -> Ints:
    return np.flatnonzero(np.diff(node, prepend=-1))


def _copies(groups: Groups) -> Entries:
    """The nodes' entries end to end. Slices are copied far faster than single entries."""
    parts = list(map(slice, groups.start.tolist(), (groups.start + groups.size).tolist()))
    return groups.entries.map(lambda field: np.concatenate([field[part] for part in parts]))

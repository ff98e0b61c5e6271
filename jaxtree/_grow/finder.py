"""Find the best test for each open node of a level."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.chance import Correction
from jaxtree._grow.choice import Chosen, Columns, Lists, Noise, Ranking, choose
from jaxtree._grow.criteria.base import Limits
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.fixed_point import Scales, scales_of
from jaxtree._grow.lanes import open_lanes
from jaxtree._grow.level import Level
from jaxtree._grow.monotony import UNBOUNDED
from jaxtree._grow.routes import Tests, tests_of
from jaxtree._grow.scorer import NO_TEST, Candidates, Facts, Search
from jaxtree._runtime.namespace import NUMPY, Floats, Ints

_WHOLE = Scales._make([1.0, 1.0, 0.0, 1.0])


class Finder:
    def __init__(
        self,
        table: BinnedTable,
        backend: Backend,
        search: Search,
        limits: Limits,
        draws: ColumnDraws,
        root_weight: Floats,
        evenness: Floats | None,
    ) -> None:
        """The last two are of each tree. With its weights' `evenness`, gains are corrected for chance."""
        self.backend, self.evenness = backend, evenness
        self.correction = Correction(search.criterion, search.categorical_split)
        self.ranking: Ranking = search.criterion if evenness is None else self.correction
        self.xp, self.search, self.limits, self.root_weight = backend.xp, search, limits, root_weight
        self.lanes, self.draws = open_lanes(table, backend, search, draws), draws
        self.least_weight = np.maximum(limits.weight, limits.share_of_root * root_weight)
        n_categories = table.n_categories[table.feature_column] * (table.feature_column >= 0)
        by_slot = table.feature_column, n_categories, table.n_bins[table.feature_column]
        self.host_columns = Columns(
            *by_slot, np.array(table.n_categories.min()), np.array(limits.score, float)
        )
        self.columns = Columns._make(map(self.xp.put, self.host_columns))
        self.most_categories = int(n_categories.max())

    def like(
        self,
        table: BinnedTable,
        backend: Backend,
        draws: ColumnDraws,
        search: Search | None = None,
        trees: Ints | slice = slice(None),
    ) -> Finder:
        """One with the same limits, whose trees stand for those `trees` of this one."""
        evenness = None if self.evenness is None else self.evenness[trees]
        return Finder(
            table, backend, search or self.search, self.limits, draws, self.root_weight[trees], evenness
        )

    def find(self, level: Level, nodes: Ints, may_wait: bool) -> Tests:
        """The tests stay with the back end. Unless it may wait for them, no node draws columns twice."""
        xp, facts, waiting = self.xp, self.facts(level, nodes), np.arange(len(nodes))
        chosen, padded_facts = self._none_chosen(level.groups.size[nodes]), xp.padded(facts)
        noise = xp.padded(self.noise(level, nodes))
        for round_ in range(self.lanes.n_rounds if may_wait else 1):
            if round_:
                gain = Candidates(*xp.read(chosen.fields)[:-1]).gain
                if not len(waiting := np.flatnonzero(gain[: len(nodes)] == NO_TEST)):
                    break
            for parts in self.lanes.batches(level, nodes, facts, waiting, round_):
                chosen = choose(xp, self.ranking, chosen, parts, padded_facts, self.columns, noise)
        return xp.run(tests_of, None, chosen)

    def noise(self, level: Level, nodes: Ints) -> Noise | None:
        return None if self.evenness is None else self.correction.noise(level, nodes, self.evenness)

    def charges(self, level: Level, nodes: Ints, tests: Tests) -> Floats | float:
        """What the correction for chance takes off the gains of tests on the host."""
        if (noise := self.noise(level, nodes)) is None:
            return 0.0
        return self.correction.charge(
            NUMPY, noise, self.host_columns, tests.slot, tests.n_listed, tests.n_branches
        )

    def could_draw_again(self, tests: Tests) -> bool:
        return self.lanes.n_rounds > 1 and bool((tests.gain == NO_TEST).any())

    def facts(self, level: Level, nodes: Ints) -> Annotated[Floats, "field node"]:
        scales, extremes, tree = _WHOLE, level.measures.extremes, level.tree[nodes]
        if extremes is not None:
            scales = Scales(*scales_of(NUMPY, True, level.groups.size[nodes], extremes.take(nodes, axis=1)))
        facts = Facts(
            *scales,
            impurity=level.summary.impurity[nodes],
            weight=level.summary.weight[nodes],
            root_weight=self.root_weight[tree],
            least_weight=self.least_weight[tree],
            least_rows=np.asarray(self.limits.rows),
        )
        if self.draws.tags is not None and self.draws.path is not None:
            lower, upper = UNBOUNDED if level.bounds is None else level.bounds.take(nodes, axis=1)
            facts = facts._replace(salt=self.draws.path[nodes] >> np.uint64(32), lower=lower, upper=upper)
        given = [field for field in facts if field is not None]
        stacked = np.empty((len(given), len(nodes)))
        for row, field in enumerate(given):
            stacked[row] = field
        return stacked

    def _none_chosen(self, size: Ints) -> Chosen:
        fields = np.zeros((len(Candidates._fields) + 1, len(size)))
        Candidates(*fields[:-1]).gain[:] = NO_TEST
        if not self.most_categories:
            return self.xp.padded(Chosen(fields, np.zeros(len(size), np.int64), None))
        room = np.minimum(size, self.most_categories)
        end = room.cumsum()
        lists = Lists(np.zeros(end[-1], np.int64), np.zeros(end[-1], np.int64), np.zeros(end[-1]))
        return self.xp.padded(Chosen(fields, end - room, lists))

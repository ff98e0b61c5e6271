"""The tests among which a node that looks ahead chooses: its leading columns' best tests, and middle cuts."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.choice import Chosen, Contest, Lanes, Lists, list_key
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.finder import Finder
from jaxtree._grow.level import Level
from jaxtree._grow.routes import Tests, tests_of
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scorer import ALL_KNOWN, NO_TEST, Candidates, Facts
from jaxtree._grow.search import Listing
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import NUMPY, Floats, Ints

_COLUMNS_PER_TRIAL, _LEAST_COLUMNS = 2, 32
_MIDDLE = -(2.0**31)  # as a salt


class Offers(NamedTuple):
    """Some tests, on the host. Each node's lie together."""

    node: Annotated[Ints, "offer"]  # its place among the open nodes
    tests: Tests

    def take(self, offers: Ints) -> Offers:
        return Offers(self.node[offers], self.tests.take(offers))


class _Best(NamedTuple):
    """Some lanes' best tests, on the host."""

    node: Annotated[Ints, "lane"]
    slot: Annotated[Ints, "lane"]
    fields: Annotated[Floats, "field lane"]  # of `Candidates`
    listed: Annotated[Ints, "3 category"]  # the lanes' codes, branches and weights, end to end

    @property
    def candidates(self) -> Candidates:
        return Candidates(*self.fields)

    @classmethod
    def of(cls, part: Lanes) -> _Best:
        """The lanes that have a test."""
        node, slot, (fields, listing) = part
        lanes = np.flatnonzero((Candidates(*fields).gain != NO_TEST) & (slot >= 0))
        listing = listing or Listing._make([lanes[:0]] * len(Listing._fields))
        listed = np.array([listing.code, listing.branch, listing.weight], np.int64)
        return cls(node[lanes], slot[lanes], fields[:, lanes], listed[:, np.isin(listing.lane, lanes)])

    @classmethod
    def join(cls, parts: list[_Best]) -> _Best:
        none = cls(np.arange(0), np.arange(0), np.empty((len(Candidates._fields), 0)), np.empty((3, 0), int))
        return cls._make(np.concatenate(own, axis=-1) for own in zip(none, *parts, strict=True))

    def take(self, lanes: Ints) -> _Best:
        size = self.candidates.n_listed.astype(np.int64)
        listed = self.listed[:, ranges((size.cumsum() - size)[lanes], size[lanes])]
        return _Best(self.node[lanes], self.slot[lanes], self.fields[:, lanes], listed)

    def as_offers(self, has_categories: bool) -> Offers:
        size, (code, branch, weight) = self.candidates.n_listed.astype(np.int64), self.listed
        first = size.cumsum() - size
        lists = None
        if has_categories:  # with one item to spare, since a list is read even where no test has one
            keys = list_key(np.append(first.repeat(size), len(code)), np.append(code, 0))
            lists = Lists(keys, np.append(branch, 0), np.append(weight, 0.0))
        return Offers(
            self.node, tests_of(NUMPY, None, Chosen(np.vstack([self.fields, self.slot]), first, lists))
        )


def find_offers(table: BinnedTable, finder: Finder, rules: GrowthParams, level: Level, nodes: Ints) -> Offers:
    """A node's come in the order of its columns' scores, so that the first is the greedy test."""
    facts, n_columns = finder.facts(level, nodes), max(_COLUMNS_PER_TRIAL * rules.lookahead, _LEAST_COLUMNS)
    batches = finder.lanes.batches(level, nodes, facts, np.arange(len(nodes)), 0)
    best = _Best.join(
        [_leading(finder, level, nodes, facts, _read(finder, parts), n_columns) for parts in batches]
    )
    middles, column_of_middle = _middle_cuts(table, finder, rules, level, nodes, best)
    both = _Best.join([best, middles])
    order = np.lexsort([np.append(np.arange(len(best.node)), column_of_middle), both.node])
    return both.take(order).as_offers(finder.most_categories > 0)


def places_by_score(node: Ints, score: Floats, tolerance: Annotated[Floats, "node"], most: int) -> Ints:
    """Each item's place in its node, up to `most`. The first that ties with the best leads."""
    place, left = np.full(len(node), most), np.arange(len(node))
    for number in range(min(most, np.bincount(node).max(initial=0))):
        best = NUMPY.max_at(np.full(len(tolerance), -np.inf), node[left], score[left])
        tied = left[score[left] >= (best - tolerance)[node[left]]]
        place[tied[np.unique(node[tied], return_index=True)[1]]] = number
        left = left[place[left] == most]
    return place


def _read(finder: Finder, parts: list[Lanes]) -> _Best:
    return _Best.join([_Best.of(part) for part in finder.xp.read(parts)])


def _leading(finder: Finder, level: Level, nodes: Ints, facts: Floats, lanes: _Best, most: int) -> _Best:
    """Each node's best columns, in order."""
    lanes = lanes.take(finder.host_columns.column[lanes.slot].argsort(kind="stable"))
    contest = Contest(
        NUMPY,
        lanes.candidates,
        lanes.node,
        lanes.slot,
        Facts(*facts),
        finder.host_columns,
        finder.noise(level, nodes),
    )
    score, may_win = finder.ranking.rank(NUMPY, contest)
    tolerance = TOLERANCE * contest.facts.impurity
    place = places_by_score(lanes.node, np.where(may_win, score, NO_TEST), tolerance, most)
    return lanes.take(place.argsort(kind="stable")[: np.count_nonzero(place < most)])


def _middle_cuts(
    table: BinnedTable, finder: Finder, rules: GrowthParams, level: Level, nodes: Ints, best: _Best
) -> tuple[_Best, Ints]:
    """Those on the columns of `best` that differ from its tests, and the lanes of `best` that they go with.

    Where a column helps only together with another, as in XOR, its best cut alone is noise.
    """
    if not table.n_numeric_features or not len(best.node):
        return _Best.join([]), np.arange(0)
    draws = ColumnDraws(table, replace(rules, splitter="random"), [0] * len(level.tree))
    draws.tested = finder.draws.tested
    cutter = finder.like(table, finder.backend, draws, search=replace(finder.search, is_random=True))
    facts = cutter.facts(level, nodes)
    facts[Facts._fields.index("salt")] = _MIDDLE
    keys = best.node * len(table.feature_column) + best.slot
    order, found, partners = keys.argsort(), [], [np.arange(0)]
    for parts in cutter.lanes.batches(level, nodes, facts, np.arange(len(nodes)), 0):
        cuts = _read(cutter, parts)
        own = cuts.node * len(table.feature_column) + cuts.slot
        partner = order.take(keys.searchsorted(own, sorter=order), mode="clip")
        code = cuts.candidates.low_code
        is_same = (best.candidates.low_code[partner] <= code) & (code < best.candidates.high_code[partner])
        is_cut = (cuts.slot < table.n_numeric_features) & (code != ALL_KNOWN)
        kept = np.flatnonzero((keys[partner] == own) & is_cut & ~is_same)
        found.append(cuts.take(kept))
        partners.append(partner[kept])
    return _Best.join(found), np.concatenate(partners)

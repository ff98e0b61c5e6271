"""Grow trees one level at a time: find the open nodes' tests, send their entries on, sum up the children."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.backends.interface import Backend
from jaxtree._grow.best_first import Contenders, keep_best_splits, priorities
from jaxtree._grow.chance import evenness_of
from jaxtree._grow.channels import Channels
from jaxtree._grow.criteria.base import Criterion
from jaxtree._grow.draws import ColumnDraws
from jaxtree._grow.entries import Target
from jaxtree._grow.finder import Finder
from jaxtree._grow.fragments import Fragments
from jaxtree._grow.level import Level
from jaxtree._grow.monotony import constrain
from jaxtree._grow.record import Record
from jaxtree._grow.roots import Bag, make_roots
from jaxtree._grow.routes import Routes, Tests
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scorer import Search
from jaxtree._grow.summary import Measures, measure, summarise
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import NUMPY, Bools, Floats, Ints, Namespace
from jaxtree._tree import Tree

Accept = Callable[[Tree], Bools]


class Children(NamedTuple):
    measures: Measures
    share: Floats | None  # of the known weight, where rows are divided

    def take(self, nodes: Ints) -> Children:
        return Children(self.measures.take(nodes), None if self.share is None else self.share[nodes])


class Growth:
    """Trees that grow together, as one level with many roots."""

    def __init__(
        self,
        table: BinnedTable,
        backend: Backend,
        criterion: Criterion,
        rules: GrowthParams,
        targets: Target,
        samples: list[Bag],
    ) -> None:
        self.backend, self.criterion, self.rules, self.depth = backend, criterion, rules, 0
        missing, limits = rules.missing if table.has_missing else None, criterion.limits(rules)
        divides, trees = missing == "fractional", np.arange(len(samples))
        roots = make_roots(backend, criterion, targets, samples, divides)
        self.totalled = Channels(criterion.for_totals(), roots.is_whole, counts_rows=divides)
        measures = backend.xp.read(measure(backend, self.totalled, roots.groups)).take(trees)
        self.roots = summarise(backend, self.totalled, measures)
        self.level = Level(measures, self.roots, trees, parent=trees, share=np.ones(len(trees)))

        if not roots.is_weighted:  # then weights count rows
            limits = limits._replace(weight=max(limits.weight, limits.rows), rows=0)
        counts_rows = limits.rows > (0 if divides else 1)
        steering = rules.splitter == "random", rules.monotonic_cst is not None
        search = Search(
            Channels(criterion, roots.is_whole, counts_rows), rules.categorical_split, missing, *steering
        )
        self.direction = np.array(rules.monotonic_cst)[table.feature_column] if rules.monotonic_cst else None
        self.draws = ColumnDraws(table, rules, [sample.seed for sample in samples])
        evenness = (
            np.array([evenness_of(own, backend) for own in samples]) if rules.correct_for_chance else None
        )
        self.finder = Finder(table, backend, search, limits, self.draws, self.roots.weight, evenness)
        self.fragments = Fragments(measures.groups.size) if divides else None
        self.contenders = Contenders(len(samples), rules.max_leaf_nodes) if rules.max_leaf_nodes else None
        self.record = Record(table, rules, roots.target_unit)
        self.is_multiway = rules.categorical_split == "multiway" and self.finder.most_categories > 0
        # Fragments of multiway tests may be any number, so the host has to count them first.
        self.sends_ahead = backend.xp.is_remote and not (divides and self.is_multiway)

    def step(self, accept: Accept | None) -> bool:
        """Split the level. False if it was the last."""
        nodes = self._open_nodes()
        if len(nodes):
            nodes, tests, below = self._split(nodes, is_final=accept is None)
            if below is not None and accept is not None:
                nodes, tests, below = self._accepted(nodes, tests, below, accept)
            if below is not None and len(nodes):
                self.record.add(self.level, nodes, tests)
                self._descend(below, tests)
                return True
        self.record.add(self.level)
        return False

    def _open_nodes(self) -> Ints:
        rules, summary = self.rules, self.level.summary
        if self.depth == rules.max_depth or self.depth + 1 == rules.max_leaf_nodes:
            return np.arange(0)
        is_large = self.criterion.is_worth_searching(rules, summary.n_samples, summary.weight)
        return (is_large & ~summary.is_pure).nonzero()[0]

    def _split(self, nodes: Ints, is_final: bool) -> tuple[Ints, Tests, Level | None]:
        """Those of the open nodes that get a test, their tests, and their children."""
        tests, ahead = self._find_and_send_ahead(nodes) if self.sends_ahead else (None, None)
        if tests is None:
            tests = self._find(nodes)
        kept = self._worthwhile(nodes, tests, is_final)
        if not len(kept):
            return kept, tests, None
        children = None if ahead is None else ahead.take(_children_of(tests, kept))
        nodes, tests = nodes[kept], tests.take(kept)
        if children is None:
            children = self._send(nodes, tests)
        parent = nodes.repeat(tests.n_branches)
        summary = summarise(self.backend, self.totalled, children.measures)
        share = (
            summary.weight / self.level.summary.weight[parent] if children.share is None else children.share
        )
        below = Level(children.measures, summary, self.level.tree[parent], parent, share)
        if self.direction is not None:
            below = constrain(self.level, below, self.direction[tests.slot].repeat(tests.n_branches))
        return nodes, tests, below

    def _find(self, nodes: Ints) -> Tests:
        return self.backend.xp.read(self.finder.find(self.level, nodes, may_wait=True))

    def _send(self, nodes: Ints, tests: Tests) -> Children:
        """Down tests that are on the host."""
        xp, groups, n_children = self.backend.xp, self.level.groups.take(nodes), int(tests.n_branches.sum())
        n_entries = int(groups.size.sum())
        if self.fragments is not None:
            n_entries = self.fragments.make_room(self.backend, groups, self.level.tree[nodes], tests)
        children = self._regroup(NUMPY, nodes, tests, n_children, n_entries)
        return xp.read(children).take(np.arange(n_children)) if xp.is_remote else children

    def _find_and_send_ahead(self, nodes: Ints) -> tuple[Tests | None, Children | None]:
        """A device sends the entries down every test before the host has seen any, so that it waits once."""
        xp, size = self.backend.xp, self.level.groups.size[nodes]
        most_entries = size if self.fragments is None else 2 * size
        if self.fragments is not None and len(
            self.fragments.would_pass(self.level.tree[nodes], most_entries)
        ):
            return None, None
        most_branches = np.minimum(size, self.finder.most_categories + 1 if self.is_multiway else 2)
        tests = self.finder.find(self.level, nodes, may_wait=False)
        children = self._regroup(xp, nodes, tests, int(most_branches.sum()), int(most_entries.sum()))
        tests, children = xp.read((tests, children))
        if self.finder.could_draw_again(tests.take(slice(len(nodes)))):
            self.sends_ahead = False
            return None, None
        return tests, children

    def _regroup(
        self, xp: Namespace, nodes: Ints, tests: Tests, most_children: int, most_entries: int
    ) -> Children:
        division = None
        if self.fragments is not None:
            division = self.fragments.division(xp, nodes, self.level.tree[nodes], tests, self.is_multiway)
        groups = self.backend.regroup(
            self.level.groups.take(nodes), Routes(tests, division, most_children, most_entries)
        )
        return Children(
            measure(self.backend, self.totalled, groups), None if division is None else division.share
        )

    def _worthwhile(self, nodes: Ints, tests: Tests, is_final: bool) -> Ints:
        """The places of the tests that the limits on the whole tree allow."""
        kept = tests.n_branches[: len(nodes)].nonzero()[0]
        if self.rules.min_impurity_decrease:
            unit = self.record.target_unit[self.level.tree[nodes[kept]]]
            least = self.rules.min_impurity_decrease / unit / unit
            kept = kept[self._decreases(nodes[kept], tests.gain[kept]) >= least * (1 - TOLERANCE)]
        if self.contenders is not None and is_final:  # a split that may be refused is ahead of none
            tree, n_branches = self.level.tree[nodes[kept]], tests.n_branches[kept]
            priority = priorities(self._decreases(nodes[kept], tests.gain[kept]), self.roots.impurity[tree])
            kept = kept[self.contenders.admit(nodes[kept], tree, priority, n_branches)]
        return kept

    def _decreases(self, nodes: Ints, gain: Floats) -> Floats:
        return gain * (self.level.summary.weight[nodes] / self.roots.weight[self.level.tree[nodes]])

    def _accepted(self, nodes: Ints, tests: Tests, below: Level, accept: Accept) -> tuple[Ints, Tests, Level]:
        stumps = self.record.empty()
        stumps.add(self.level, nodes, tests)
        stumps.add(below)
        kept = np.flatnonzero(accept(stumps.trees()[0])[nodes])
        return nodes[kept], tests.take(kept), below.take(_children_of(tests, kept))

    def _descend(self, below: Level, tests: Tests) -> None:
        if not self.draws.is_every_column or self.rules.is_steered:
            self.draws.descend(below.parent, tests.slot.repeat(tests.n_branches))
        if self.fragments is not None:
            self.fragments.descend(below.parent)
        self.level, self.depth = below, self.depth + 1

    @property
    def is_exact(self) -> bool:
        return self.fragments is None or self.fragments.is_exact

    @property
    def progress(self) -> float:
        """A guess, from 0 to 1."""
        finished = 1 - self.level.summary.n_samples.sum() / self.roots.n_samples.sum()
        expected_depth = self.rules.max_depth or self.depth + np.log2(self.level.groups.size.max() + 1)
        return float(max(finished, self.depth / (expected_depth + 1)))

    def trees(self) -> list[Tree]:
        whole, tree_of_node, gain = self.record.trees()
        nodes, trees = [np.arange(whole.n_nodes)], [whole]
        if (n_trees := len(self.roots.weight)) > 1:
            order = np.argsort(tree_of_node.astype(np.min_scalar_type(n_trees)), kind="stable")
            nodes = np.split(order, np.bincount(tree_of_node).cumsum()[:-1])
            trees = [whole.take(own, np.zeros(len(own), bool)) for own in nodes]
        if self.rules.max_leaf_nodes is None:
            return trees
        return [
            keep_best_splits(tree, gain[own], impurity, self.rules.max_leaf_nodes)
            for tree, own, impurity in zip(trees, nodes, self.roots.impurity, strict=True)
        ]


def _children_of(tests: Tests, places: Ints) -> Ints:
    return ranges((tests.n_branches.cumsum() - tests.n_branches)[places], tests.n_branches[places])

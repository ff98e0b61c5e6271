"""Turn levels and their tests into trees."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxtree._data import BinnedTable
from jaxtree._grow.level import Level
from jaxtree._grow.routes import Tests
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scorer import ALL_KNOWN, NONE_MISSING
from jaxtree._runtime.arrays import TOLERANCE, ranges
from jaxtree._runtime.namespace import Floats, Ints
from jaxtree._tree import FRACTIONAL, SplitKind, Tree

_KINDS = {"multiway": SplitKind.MULTIWAY, "one_vs_rest": SplitKind.ONE_VS_REST, "subset": SplitKind.SUBSET}
_GAIN_BITS = 36


class Record:
    """What is kept of the levels. Nodes are numbered through all of them."""

    def __init__(self, table: BinnedTable, rules: GrowthParams, target_unit: Floats) -> None:
        self.table, self.rules, self.target_unit, self.n_nodes = table, rules, target_unit, 0
        self._nodes: list[tuple[np.ndarray, ...]] = []
        self._tests: list[tuple[np.ndarray, ...]] = []
        self._lists: list[tuple[Ints, Ints]] = []
        self._values = bytearray()  # with many classes they are most of a fit's memory, so they are held once

    def empty(self) -> Record:
        return Record(self.table, self.rules, self.target_unit)

    def add(self, level: Level, nodes: Ints | None = None, tests: Tests | None = None) -> None:
        """A level, and the tests of those of its nodes that have one."""
        summary = level.summary
        self._nodes.append((level.tree, level.share, summary.n_samples, summary.weight, summary.impurity))
        self._values += np.ascontiguousarray(summary.value).data
        if nodes is not None and tests is not None:
            self._tests.append((nodes + self.n_nodes, *tests[:-1]))  # type: ignore[arg-type]
            if tests.lists is not None:
                listed = tests.lists.take(ranges(tests.first_listed, tests.n_listed))
                self._lists.append((listed.code - 1, listed.branch))
        self.n_nodes += len(level.tree)

    def trees(self) -> tuple[Tree, Ints, Floats]:
        """All the trees as one with many roots; and each node's tree and gain."""
        tree_of_node, share, n_samples, weight, impurity = map(np.concatenate, zip(*self._nodes, strict=True))
        value, gain = np.frombuffer(self._values).reshape(self.n_nodes, -1), np.zeros(self.n_nodes)
        if (self.target_unit != 1).any():
            with np.errstate(over="ignore"):
                unit = self.target_unit[tree_of_node]
                impurity, value = impurity * unit * unit, value * unit[:, None]
        tree = Tree(
            kind=np.zeros(self.n_nodes, np.uint8),
            feature=np.full(self.n_nodes, -1, np.int32),
            threshold=np.full(self.n_nodes, np.nan),
            n_children=np.zeros(self.n_nodes, np.int32),
            missing_branch=np.full(self.n_nodes, FRACTIONAL, np.int32),
            share=share,
            n_samples=n_samples,
            weight=weight,
            impurity=impurity,
            value=value,
            n_listed=np.zeros(self.n_nodes, np.int32),
            listed_category=np.empty(0, np.int32),
            listed_branch=np.empty(0, np.int32),
            gain=np.zeros(self.n_nodes),
            saw_missing=np.zeros(self.n_nodes, np.uint8),
        )
        if self._tests:
            node, *fields = map(np.concatenate, zip(*self._tests, strict=True))
            tests = Tests._make([*fields, None])
            gain[node] = tests.gain
            self._write_tests(tree, node, tests)
            self._write_gains(tree, gain, self.target_unit[tree_of_node])
        if self._lists:
            category, branch = (
                np.concatenate(field).astype(np.int32) for field in zip(*self._lists, strict=True)
            )
            tree = replace(tree, listed_category=category, listed_branch=branch)
        return tree, tree_of_node, gain

    @np.errstate(over="ignore")
    def _write_gains(self, tree: Tree, searched: Floats, unit: Floats) -> None:
        """A search's last bits depend on its back end. So it is used only where rows divided, rounded."""
        tree.gain[:] = tree.fall_in_impurity()
        if self.rules.missing == "fractional":
            node = np.flatnonzero(tree.saw_missing)
            exponent = np.frexp(tree.impurity[node])[1] - _GAIN_BITS
            gain = searched[node] * unit[node] * unit[node]
            tree.gain[node] = np.ldexp(np.rint(np.ldexp(gain, -exponent)), exponent)

    def _write_tests(self, tree: Tree, node: Ints, tests: Tests) -> None:
        column = self.table.feature_column[tests.slot]
        is_numeric, is_apart = tests.n_listed == 0, tests.low_code == ALL_KNOWN
        tree.kind[node] = np.select(
            [is_numeric, is_apart],
            [SplitKind.NUMERIC, SplitKind.SUBSET],
            _KINDS[self.rules.categorical_split],
        )
        tree.feature[node], tree.n_children[node] = column, tests.n_branches
        tree.n_listed[node] = tests.n_listed
        tree.saw_missing[node] = tests.missing_branch != NONE_MISSING
        is_cut = is_numeric & ~is_apart
        tree.threshold[node[is_numeric]] = np.inf
        tree.threshold[node[is_cut]] = self.table.thresholds(
            column[is_cut], tests.low_code[is_cut], tests.high_code[is_cut]
        )
        if self.rules.missing == "learned" and len(node):
            heaviest = _heaviest_branches(
                tree.share[tree.n_nodes - tests.n_branches.sum() :], tests.n_branches
            )
            tree.missing_branch[node] = np.where(
                tests.missing_branch == NONE_MISSING, heaviest, tests.missing_branch
            )


def _heaviest_branches(share: Floats, n_branches: Ints) -> Ints:
    first = n_branches.cumsum() - n_branches
    is_heaviest = share >= np.maximum.reduceat(share, first).repeat(n_branches) * (1 - TOLERANCE)
    return np.minimum.reduceat(np.where(is_heaviest, np.arange(len(share)), len(share)), first) - first

"""Why one tree gives a row its prediction: the tests on the row's way, or on the way of each of its parts."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxtree._explain.facts import Facts
from jaxtree._export.outcomes import Classes, percent
from jaxtree._export.wording import Condition, Wording

MOST_PARTS, _MOST_LISTED = 8, 6


class Way(NamedTuple):
    """What the tests on the way to a node ask of one column."""

    column: int
    condition: Condition
    words: str


class TreeReasons:
    def __init__(self, model: object, facts: Facts) -> None:
        self._wording, self._facts = Wording(model), facts
        self._tree = self._wording.tree
        self._ways = cache(self._ways_to)
        self._way = cache(self._worded)
        self._branch = cache(self._wording.branch)

    def of(self, first: int, visits: Iterator[sparse.csr_matrix]) -> list[str]:
        """For the rows from `first` on, whose fractions at each node are given."""
        reached = next(visits).tocoo()
        keys = reached.row.astype(np.int64) * self._tree.n_nodes + reached.col
        parent_keys = (keys - reached.col + self._tree.parent[reached.col])[reached.col > 0]
        ends = np.flatnonzero(~np.isin(keys, parent_keys))
        ends = ends[np.lexsort((-reached.data[ends], reached.row[ends]))]  # a row's largest part first
        each_row = np.split(ends, np.flatnonzero(np.diff(reached.row[ends])) + 1)
        return [
            self._reason(first + row, reached.col[own[:MOST_PARTS]].tolist(), reached.data[own])
            for row, own in enumerate(each_row)
        ]

    def _reason(self, row: int, nodes: list[int], fractions: np.ndarray) -> str:
        if len(fractions) == 1:
            return " and ".join(self._clauses(row, nodes[0])) or "the tree has no test, so all rows are alike"
        parts = [self._clauses(row, node) for node in nodes]
        # What the parts that are shown have in common need not hold for the others.
        shared = [
            clause for clause in parts[0] if len(nodes) == len(fractions) and all(clause in p for p in parts)
        ]
        texts = []
        for node, part, fraction in zip(nodes, parts, fractions, strict=False):
            own = " and ".join(clause for clause in part if clause not in shared)
            texts.append(f"{percent(fraction, 1)} where {own or 'no more is tested'} → {self._verdict(node)}")
        if n_more := len(fractions) - len(nodes):
            texts.append(f"{percent(fractions[len(nodes) :].sum(), 1)} in {n_more:,} more")
        head = f"the row is divided into {len(fractions):,} parts: {'; '.join(texts)}"
        return f"{' and '.join(shared)}; {head}" if shared else head

    def _verdict(self, node: int) -> str:
        return " / ".join(
            outcome.prediction(node) + (f" ({outcome.spread(node)})" if isinstance(outcome, Classes) else "")
            for outcome in self._wording.outcomes
        )

    def _clauses(self, row: int, node: int) -> list[str]:
        clauses = [self._clause(row, way) for way in self._ways(node)]
        if not self._tree.is_leaf[node]:
            clauses.append(f"{self._facts.text(row, self._tree.feature[node])} (which has no branch here)")
        return clauses

    def _clause(self, row: int, way: Way) -> str:
        """It never claims of the row's value what is not true of it."""
        fact, value = self._facts.text(row, way.column), self._facts.encoded(row, way.column)
        if not _meets(value, way.condition):
            is_lacking = fact.endswith(" is missing") and math.isnan(value)
            return f"{fact} ({'' if is_lacking else 'not seen here, '}taken as {way.words})"
        return fact if fact.endswith((f" = {way.words}", " is missing")) else f"{fact} ({way.words})"

    def _ways_to(self, node: int) -> list[Way]:
        """In the order in which the columns are first tested."""
        path = []
        while node:
            path.append(self._branch(node))
            node = int(self._tree.parent[node])
        merged: dict[int, Condition] = {}
        for column, condition in reversed(path):
            merged[column] = merged[column] & condition if column in merged else condition
        return [self._way(*pair) for pair in merged.items()]

    def _worded(self, column: int, condition: Condition) -> Way:
        words = self._wording.comparison(column, condition, _MOST_LISTED)
        if condition.takes_known and condition.above is not None and condition.at_most is not None:
            words = f"> {self._wording.threshold(column, condition.above)}, {words}"
        words = re.sub(r"^= \((\S+ rare values)\)$", r"one of \1", words)
        return Way(column, condition, words.removeprefix("is ").removeprefix("= "))


def _meets(value: float, condition: Condition) -> bool:
    if math.isnan(value) or not condition.takes_known:
        return math.isnan(value) and not condition.takes_known
    return condition.among is None or value in condition.among

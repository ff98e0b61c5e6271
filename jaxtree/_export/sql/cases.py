"""Trees written out as nested CASEs, as a person would write them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jaxtree._export.scorer import Fork, Scorer, divides, stops
from jaxtree._export.sql.dialect import Dialect
from jaxtree._export.sql.inputs import CategoryColumn, Source, SqlColumn
from jaxtree._export.sql.layout import Lines, case, indented, wrapped

# Past these, an engine's parser gives up, or planning takes longer than `walk` does.
_MOST_DEPTH, _MOST_DEPTH_IN_SQLITE, _MOST_TREES, _MOST_VALUES = 40, 12, 200, 4_000

DIVIDED_NOTE = "-- A row that lacks a tested value goes down every branch, in parts."


def can_be_written_out(scorer: Scorer, sql: Dialect, values_per_node: int) -> bool:
    nodes = scorer.nodes
    return not scorer.forks or (
        nodes.max_depth <= (_MOST_DEPTH_IN_SQLITE if sql.name == "sqlite" else _MOST_DEPTH)
        and len(nodes.trees) <= _MOST_TREES
        and nodes.n_nodes * values_per_node <= _MOST_VALUES
    )


class Cases:
    def __init__(self, scorer: Scorer, source: Source) -> None:
        self._scorer, self._sql = scorer, source.sql
        self._conditions = {
            node: _conditions(fork, source.columns[fork.column], scorer.children(node)[0])
            for node, fork in scorer.forks.items()
        }
        self.may_divide = any(divides(place) for places in self._conditions.values() for place in places)

    def whole(self, node: int, answers: Sequence[str]) -> Lines:
        """The answer of the node where a row ends; NULL if it divides on the way, unless all parts agree."""
        if node not in self._conditions:
            return [answers[node]]
        conditions = self._conditions[node]
        arms = [
            (condition, [answers[node]] if stops(place) else self.whole(place, answers))
            for place, condition in conditions.items()
            if not divides(place)
        ]
        last = arms[-1][1]
        if len(last) == 1 and all(result == last for _, result in arms):
            return last
        return case(arms) if len(arms) < len(conditions) else case(arms[:-1], last)

    def mean(self, values: np.ndarray) -> Lines:
        """Over the trees, of the values where a row ends. They are added in `predict`'s order."""
        texts = list(map(self._sql.double, values.tolist()))
        terms = [self._doubled(self.whole(root, texts)) for root in self._scorer.nodes.roots.tolist()]
        whole = self._averaged(terms)
        return or_else(whole, self.mean_of_parts(values)) if self.may_divide else whole

    def mean_of_parts(self, values: np.ndarray) -> Lines:
        """As `mean`, also for a row that divides. It is slower, since it looks at every test."""
        texts = list(map(self._sql.double, values.tolist()))
        roots = self._scorer.nodes.roots.tolist()
        return self._averaged([self._doubled(_bracketed(self._parts(root, texts))) for root in roots])

    def _parts(self, node: int, values: Sequence[str]) -> Lines:
        """Each branch's value times its part of the row. In that order, SQLite's parser goes deeper."""
        if node not in self._conditions:
            return [values[node]]
        conditions, terms = self._conditions[node], []
        for child in self._scorer.children(node):
            share = self._sql.as_double(self._sql.double(float(self._scorer.nodes.share[child])))
            terms.append((self._parts(child, values), _part(conditions, child, share)))
        terms += [([values[node]], _part(conditions, place, "0")) for place in conditions if stops(place)]
        zero = self._sql.double(0)
        products = [wrapped("", _bracketed(value), f" * {part}") for value, part in terms if value != [zero]]
        return _sum(products) if products else [zero]

    def _doubled(self, lines: Lines) -> Lines:
        before, after = self._sql.as_double("\n").split("\n")
        return wrapped(before, lines, after)

    def _averaged(self, terms: list[Lines]) -> Lines:
        return terms[0] if len(terms) == 1 else wrapped("", _bracketed(_sum(terms)), f" / {len(terms)}")


def or_else(whole: Lines, divided: Lines) -> Lines:
    return ["COALESCE(", *indented([*wrapped("", whole, ","), DIVIDED_NOTE, *divided]), ")"]


def _part(conditions: dict[int, str], place: int, share: str) -> str:
    """How much of a row goes to the place: all, none, or its share if the row divides."""
    parts = {other: "1" if other == place else share if divides(other) else "0" for other in conditions}
    otherwise = parts[max(parts)] if len(parts) <= 3 else "0"  # with many branches, few arms are left
    arms = [f"WHEN {conditions[other]} THEN {part}" for other, part in parts.items() if part != otherwise]
    return f"CASE {' '.join(arms)} ELSE {otherwise} END" if arms else otherwise


def _sum(terms: list[Lines]) -> Lines:
    if len(terms) > _MOST_TREES:  # an engine counts each + as a level
        return _sum([_bracketed(_sum(terms[i : i + 50])) for i in range(0, len(terms), 50)])
    return [*terms[0], *(line for term in terms[1:] for line in wrapped("+ ", term))]


def _bracketed(lines: Lines) -> Lines:
    return lines if len(lines) == 1 else ["(", *indented(lines), ")"]


def _conditions(fork: Fork, column: SqlColumn, first_child: int) -> dict[int, str]:
    """For each place that the test can send a row to. Exactly one of them holds."""
    name = column.name
    if fork.listed:
        assert isinstance(column, CategoryColumn)
        known = {place: column.among(codes) for place, codes in fork.listed.items()}
        known[fork.rest] = column.among([code for codes in fork.listed.values() for code in codes], True)
    elif fork.threshold is None or fork.threshold == math.inf:
        known = {fork.rest if fork.threshold is None else first_child: f"{name} IS NOT NULL"}
    else:
        threshold = column.threshold(fork.threshold)
        known = {first_child: f"{name} <= {threshold}", fork.rest: f"{name} > {threshold}"}
    alone = f"{name} IS NULL"
    return {**known, fork.missing: f"{known[fork.missing]} OR {alone}" if fork.missing in known else alone}

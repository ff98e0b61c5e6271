"""Trees as a table of branches that a recursive query follows. No size or depth is too much for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jaxtree._export.scorer import Fork, Scorer, divides, stops
from jaxtree._export.sql.dialect import Dialect
from jaxtree._export.sql.inputs import Source
from jaxtree._export.sql.layout import Lines, Step, indented, listed, select

DIALECTS = ("duckdb", "sqlite", "postgres")
_ENDED = -1  # in place of a column

# `walk` has each part of an input row at each node that it reaches, with the value x that is tested there.
_WALK = """\
SELECT r.id, t.target, {one}, {asked}
FROM {numbered} AS r CROSS JOIN {roots} AS t
UNION ALL
SELECT w.id, t.target, w.part * CASE WHEN w.x IS NULL THEN t.if_missing ELSE t.if_known END, {asked}
FROM {walk} AS w
JOIN {branches} AS t ON t.node = w.node AND CASE
  WHEN w.x IS NULL THEN t.if_missing > 0
  ELSE t.if_known > 0 AND (t.above IS NULL OR w.x > t.above) AND (t.at_most IS NULL OR w.x <= t.at_most)
END
JOIN {numbered} AS r ON r.id = w.id"""
_SCORES = """\
SELECT r.id AS {row}, {kept}{names}
FROM (
  SELECT w.id, {means}
  FROM {walk} AS w JOIN {ends} AS e ON e.node = w.node
  GROUP BY w.id
) AS s
JOIN {numbered} AS r ON r.id = s.id"""


class Arrival(NamedTuple):
    target: int  # a node; or ~node, to end there
    asks: int  # the column that the target tests


class Branch(NamedTuple):
    """Which part of a row goes on, if its value is in (above, at_most] or if it is missing."""

    node: int
    above: float | None
    at_most: float | None
    if_known: float
    if_missing: float
    target: int
    asks: int


def walk_steps(scorer: Scorer, source: Source, values: dict[str, np.ndarray], row: str) -> list[Step]:
    """The last step has the row's number, the kept columns, and its mean of each of the nodes' values."""
    sql = source.sql
    branches = [branch for node, fork in scorer.forks.items() for branch in _branches(scorer, node, fork)]
    roots = [_arrival(scorer, root) for root in scorer.nodes.roots.tolist()]
    ends = np.unique([target for *_, target, asks in [*branches, *roots] if asks == _ENDED])
    numbered = [
        ["ROW_NUMBER() OVER () AS id"],
        *([f"{name} AS k{i}"] for i, name in enumerate(source.kept)),
        *([f"{column.as_number()} AS c{j}"] for j, column in source.columns.items()),
    ]
    names = {name: source.fresh(name) for name in ("numbered", "roots", "branches", "ends", "walk", "scores")}
    blanks = {
        **names,
        "row": row,
        "one": sql.cast("1", "DOUBLE"),
        "asked": f"CASE t.asks {' '.join(f'WHEN {j} THEN r.c{j}' for j in source.columns)} END",
        "kept": "".join(f"r.k{i} AS {name}, " for i, name in enumerate(source.kept)),
        "names": ", ".join(values),
        "means": ", ".join(f"SUM(w.part * e.{name}) / {len(roots)} AS {name}" for name in values),
    }
    at_ends = zip(ends.tolist(), *(value[~ends].tolist() for value in values.values()), strict=True)
    return [
        Step(names["numbered"], select(numbered, source.step.name), is_materialized=True),
        _table(names["roots"], Arrival._fields, roots, sql),
        _table(names["branches"], Branch._fields, branches, sql),
        _table(names["ends"], ["node", *values], list(at_ends), sql),
        Step(names["walk"], _filled(_WALK, blanks), ("id", "node", "part", "x")),
        Step(names["scores"], _filled(_SCORES, blanks)),
    ]


def _filled(template: str, blanks: dict[str, str]) -> Lines:
    return [line.format_map(blanks) for line in template.splitlines()]


def _table(name: str, columns: Sequence[str], rows: Sequence[Sequence[float | None]], sql: Dialect) -> Step:
    double = cache(sql.double)

    def cell(value: float | None, is_first: bool) -> str:
        if isinstance(value, int):
            return str(value)
        text = "NULL" if value is None else double(value)
        return sql.cast(text, "DOUBLE") if is_first else text  # which gives the column its type

    lines = ([f"({', '.join(cell(value, i == 0) for value in row)})"] for i, row in enumerate(rows))
    return Step(name, ["VALUES", *indented(listed(lines))], columns, is_materialized=True)


def _arrival(scorer: Scorer, node: int) -> Arrival:
    return Arrival(node, scorer.forks[node].column) if node in scorer.forks else Arrival(~node, _ENDED)


def _branches(scorer: Scorer, node: int, fork: Fork) -> Iterator[Branch]:
    def parts(place: int) -> dict[Arrival, float]:
        if divides(place):
            return {_arrival(scorer, c): float(scorer.nodes.share[c]) for c in scorer.children(node)}
        return {Arrival(~node, _ENDED) if stops(place) else _arrival(scorer, place): 1.0}

    if_missing = parts(fork.missing)
    for above, at_most, place in _ranges(scorer, node, fork):
        for arrival, part in parts(place).items():
            yield Branch(node, above, at_most, part, if_missing.pop(arrival, 0.0), *arrival)
    for arrival, part in if_missing.items():
        yield Branch(node, None, None, 0.0, part, *arrival)


def _ranges(scorer: Scorer, node: int, fork: Fork) -> list[tuple[float | None, float | None, int]]:
    """All numbers or codes, in ranges (above, at_most] that each lead to one place."""
    if fork.listed is None:
        return [(None, fork.threshold, scorer.children(node)[0]), (fork.threshold, None, fork.rest)]
    place_of = {code: place for place, codes in fork.listed.items() for code in codes}
    last_codes = sorted({*place_of, *(code - 1 for code in place_of)})
    runs = groupby(last_codes, lambda code: place_of.get(code, fork.rest))
    tops = [(float(max(codes)), place) for place, codes in runs]
    bottoms = [None, *(top for top, _ in tops)]
    return [(above, *top) for above, top in zip(bottoms, [*tops, (None, fork.rest)], strict=True)]

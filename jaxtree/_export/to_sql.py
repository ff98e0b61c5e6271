"""A model as one SQL query.

A small model is written as nested CASE expressions, as a person would write it. A large or deep one is
written as a table of branches, which a recursive query follows.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from jaxtree._export.flat_model import FlatModel, Output, Split, is_fractional, is_stopped
from jaxtree._export.sql_inputs import CategoryColumn, InputStep, SqlColumn
from jaxtree._export.sql_syntax import (
    JIT_LINES,
    Dialect,
    Lines,
    Step,
    case,
    indented,
    listed,
    select,
    surround,
)
from jaxtree._runtime.arrays import TOLERANCE

Mean = Callable[[np.ndarray], Lines]  # from a value for each node to a sample's mean of it over the trees

_MAX_COLUMNS = {"postgres": 1_600, "sqlite": 2_000, "mysql": 1_000}
_MAX_DEPTH_IN_MYSQL = 998  # MariaDB ends a recursion after 1,000 turns, with no error
_MAX_BYTES_IN_CLICKHOUSE = 2**18

# Past these, an engine's parser gives up, or planning takes longer than for the recursive query.
_MAX_DEPTH, _MAX_DEPTH_IN_SQLITE, _MAX_TREES, _MAX_VALUES = 40, 12, 200, 4_000

_FRACTIONAL_NOTE = "-- At a missing value, a row goes down every branch with fractional weights."
_JIT_NOTE = "-- If this is slow to start, first run: SET jit = off;"
_ALL_ROWS = f"LIMIT {2**63 - 1}"

_ENDED = -1  # in place of a feature

# `walk` has a row for each sample at each node that it reaches, with its fraction and the split's value x.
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
  FROM {ended} AS w JOIN {ends} AS e ON e.node = w.node
  GROUP BY w.id
) AS s
JOIN {numbered} AS r ON r.id = s.id"""
# For `leaf`: of the nodes where a sample ends, the first that has its largest fraction.
_WITH_LARGEST = (
    "(SELECT id, node, part, MAX(part) OVER (PARTITION BY id) AS largest FROM {walk} WHERE node < 0)"
)
_HEAVIEST_END = f"MIN(CASE WHEN w.part >= w.largest * {1 - TOLERANCE!r} THEN -1 - w.node END)"


def write_query(
    model: FlatModel,
    table: str | Sequence[str],
    dialect: str,
    proba: bool,
    leaf: bool,
    keep: str | Sequence[str],
) -> str:
    """Return the SELECT statement. The arguments are those of `export_sql`."""
    sql, keep = Dialect(dialect), [keep] if isinstance(keep, str) else list(map(str, keep))
    if leaf and len(model.trees) > 1:
        raise ValueError(
            f"leaf=True needs a single tree, but in this forest a row has {len(model.trees):,} leaves. "
            "Export one of its estimators_, or leave it out."
        )
    query = _Query(model, InputStep(model, sql, table, keep), proba, leaf)
    results = [(name, [kept]) for name, kept in zip(keep, query.source.kept, strict=True)]
    results += [(f"prediction{output.suffix}", query.prediction(output)) for output in model.outputs]
    for output in model.outputs if proba else ():
        if output.classes is None:
            raise ValueError("proba=True needs a classifier, but the model is a regressor. Leave it out.")
        for label, column in zip(output.classes.tolist(), output.columns, strict=True):
            results.append((f"p{output.suffix}_{label}", query.mean(model.nodes.value[:, column])))
    if leaf:
        results.append(("leaf", query.leaf()))
    sql.check_distinct([name for name, _ in results], "the result", with_case=sql.name != "mysql")
    return query.text(results)


class _Query:
    """Builds the query, adding steps to its WITH clause as the result's columns need them."""

    def __init__(self, model: FlatModel, source: InputStep, proba: bool, leaf: bool) -> None:
        self._model, self.source, self._sql = model, source, source.sql
        width = sum(len(o.columns) if proba or len(o.columns) > 2 else 1 for o in model.outputs)
        if 2 * width + source.n_columns + 2 > _MAX_COLUMNS.get(self._sql.name, np.inf):
            raise ValueError(
                f"The model has too many classes and columns for {self._sql.name}, whose queries hold "
                f"{_MAX_COLUMNS[self._sql.name]:,} columns. Take dialect='duckdb', or use export_onnx."
            )
        width += model.nodes.max_depth if leaf and model.has_fractional_splits else leaf
        self._cases = NestedCases(model, source) if _fits_nested_cases(model, self._sql, width) else None
        if self._cases is None and self._sql.name == "clickhouse":
            raise _too_large(self._sql)
        if self._sql.name == "mysql" and model.nodes.max_depth > _MAX_DEPTH_IN_MYSQL:
            raise _too_large(self._sql)
        self._leaf: str | None = None  # its column in the recursive query
        self._scores: list[Lines] = []
        self._named: dict[bytes, str] = {}
        self._values: dict[str, np.ndarray] = {}
        self._winning_scores: list[Lines] = []

    def mean(self, values: np.ndarray) -> Lines:
        """Return the expression for the value of a sample's leaves, averaged over the trees."""
        if self._cases is None or values.tobytes() in self._named:
            return [self._name(values)]
        return self._cases.mean(values)

    def prediction(self, output: Output) -> Lines:
        """Return the expression for one output's prediction."""
        values, cases = self._model.nodes.value[:, output.columns], self._cases
        if output.classes is None:
            return self.mean(values[:, 0])
        labels = list(map(self._sql.literal, output.classes.tolist()))
        if cases is None or len(self._model.trees) > 1:
            return self._predicted_class(output, labels, self.mean)
        single_path = cases.single_path(0, [labels[index] for index in output.choose(values)])
        if not self._model.has_fractional_splits or len(single_path) == 1:
            return single_path
        return _coalesce(single_path, self._predicted_class(output, labels, cases.fractional_mean))

    def leaf(self) -> Lines:
        """Return the expression for the node where a sample, or the largest fraction of it, ends."""
        if self._cases is None:
            self._leaf = self.source.new_name("end_node")
            return [self._leaf]
        single_path = self._cases.single_path(0, list(map(str, range(self._model.nodes.n_nodes))))
        if not self._model.has_fractional_splits:
            return single_path
        fractions, largest = self._cases.end_fractions(), self.source.new_name("largest_fraction")
        if_divided = [f") IS NULL THEN {self._sql.greatest(list(fractions.values()))} END"]
        lines = self._sql.unjitted(["CASE WHEN (", *indented(single_path), *if_divided])
        self._scores.append(surround("", lines, f" AS {largest}"))
        arms = [(f"{part} >= {largest} * {1 - TOLERANCE!r}", [str(node)]) for node, part in fractions.items()]
        return _coalesce(single_path, case(arms))

    def _predicted_class(self, output: Output, labels: list[str], mean: Mean) -> Lines:
        """Return the expression that picks a class from the mean probabilities."""
        probabilities, costs = self._model.nodes.value[:, output.columns], output.tree.costs
        if len(labels) == 1:
            return labels
        if output.cutoff or (len(labels) == 2 and costs is None):
            positive, threshold = output.cutoff or (1, 1 / (1 + output.tie_factor))
            branches = f"THEN {labels[positive]} ELSE {labels[1 - positive]} END"
            return surround(
                "CASE WHEN ",
                mean(probabilities[:, positive]),
                f" >= {self._sql.number(threshold)} {branches}",
            )
        scores = probabilities if costs is None else -probabilities @ costs
        names, winning_score = [self._name(score) for score in scores.T], self.source.new_name("least_to_win")
        self._winning_scores.append(
            [f"{self._sql.greatest(names)} * {output.tie_factor!r} AS {winning_score}"]
        )
        return case(
            [(f"{name} >= {winning_score}", [label]) for name, label in zip(names, labels, strict=True)]
        )

    def _name(self, values: np.ndarray) -> str:
        """Return the name of the column in which an earlier step computes the mean of `values`."""
        if (key := values.tobytes()) not in self._named:
            self._named[key] = self.source.new_name(f"mean_{len(self._named)}")
            self._values[self._named[key]] = values
        return self._named[key]

    def text(self, results: list[tuple[str, Lines]]) -> str:
        """Return the whole query, given the name and expression of each result column."""
        steps, new_name, order = [self.source.step], self.source.new_name, []
        if self._cases is not None:
            unjitted = self._sql.unjitted
            means = [surround("", unjitted(self._cases.mean(v)), f" AS {n}") for n, v in self._values.items()]
            for name, columns in (("ranks", self._cases.ranks), ("scores", [*means, *self._scores])):
                if columns:
                    steps.append(Step(new_name(name), select([["*"], *columns], steps[-1].name), (), True))
        elif self._values or self._leaf:
            row = new_name("row_id")
            steps += _recursive_steps(self._model, self.source, self._values, row, self._leaf)
            order = [f"ORDER BY {row}"]
        if self._winning_scores:
            steps.append(Step(new_name("ranked"), select([["*"], *self._winning_scores], steps[-1].name)))
        columns = [self._aliased(lines, name) for name, lines in results]
        head = surround("WITH RECURSIVE " if order else "WITH ", listed(map(self._step, steps)))
        lines = [*head, *select(columns, steps[-1].name), *order]
        if self._sql.name == "postgres" and len(lines) > JIT_LINES:
            lines.insert(0, _JIT_NOTE)
        if self._sql.name == "clickhouse" and len("\n".join(lines).encode()) > _MAX_BYTES_IN_CLICKHOUSE:
            raise _too_large(self._sql)
        return "\n".join(lines)

    def _aliased(self, lines: Lines, name: str) -> Lines:
        quoted = self._sql.identifier(name)
        return lines if lines == [quoted] else surround("", self._sql.unjitted(lines), f" AS {quoted}")

    def _step(self, step: Step) -> Lines:
        columns = f"({', '.join(step.columns)})" if step.columns else ""
        hint = " MATERIALIZED" * (step.is_materialized and self._sql.name not in ("mysql", "clickhouse"))
        limit = [_ALL_ROWS] * (step.is_materialized and self._sql.name == "mysql")  # which has no such hint
        return [f"{step.name}{columns} AS{hint} (", *indented([*step.body, *limit]), ")"]


def _too_large(sql: Dialect) -> ValueError:
    return ValueError(
        f"The model is too large for a query in {sql.name}. Prune it or take fewer trees; or take "
        "dialect='duckdb', 'sqlite' or 'postgres'; or use export_onnx."
    )


def _fits_nested_cases(model: FlatModel, sql: Dialect, values_per_node: int) -> bool:
    """Return whether the model is small enough to be written as nested CASE expressions."""
    nodes = model.nodes
    return not model.splits or (
        nodes.max_depth <= (_MAX_DEPTH_IN_SQLITE if sql.name == "sqlite" else _MAX_DEPTH)
        and len(nodes.trees) <= _MAX_TREES
        and nodes.n_nodes * values_per_node <= _MAX_VALUES
    )


class NestedCases:
    """Writes trees as nested CASE expressions."""

    def __init__(self, model: FlatModel, source: InputStep) -> None:
        self._model, self._sql = model, source.sql
        rank_of = {j: source.new_name(f"rank_{j}") for j in source.columns if model.is_ranked(j)}
        self.ranks = [
            surround("", self._sql.unjitted([source.columns[j].as_number()]), f" AS {name}")
            for j, name in rank_of.items()
        ]
        self._conditions = {
            node: _conditions(
                split, source.columns[split.feature], model.children(node)[0], rank_of.get(split.feature)
            )
            for node, split in model.splits.items()
        }

    def single_path(self, node: int, values: Sequence[str]) -> Lines:
        """Return the expression for the value of the node where a sample ends.

        It is NULL for a sample that goes down several branches, unless they all have the same value.
        """
        if node not in self._conditions:
            return [values[node]]
        conditions = self._conditions[node]
        arms = [
            (condition, [values[node]] if is_stopped(destination) else self.single_path(destination, values))
            for destination, condition in conditions.items()
            if not is_fractional(destination)
        ]
        last = arms[-1][1]
        if len(last) == 1 and all(result == last for _, result in arms):
            return last
        return case(arms) if len(arms) < len(conditions) else case(arms[:-1], last)

    def mean(self, values: np.ndarray) -> Lines:
        """Return the expression for the mean over the trees, added up in `predict`'s order."""
        texts = list(map(self._sql.double, values.tolist()))
        terms = [self._as_double(self.single_path(root, texts)) for root in self._model.nodes.roots.tolist()]
        single_path = self._averaged(terms)
        return (
            _coalesce(single_path, self.fractional_mean(values))
            if self._model.has_fractional_splits
            else single_path
        )

    def fractional_mean(self, values: np.ndarray) -> Lines:
        """Return the mean in a form that holds for fractional samples too, but evaluates every split."""
        texts = list(map(self._sql.double, values.tolist()))
        roots = self._model.nodes.roots.tolist()
        return self._averaged(
            [self._as_double(_bracketed(self._weighted_sum(root, texts))) for root in roots]
        )

    def end_fractions(self) -> dict[int, str]:
        """Return the expression for the fraction of a sample that ends at each node of a single tree."""
        factors: dict[int, list[str]] = {0: []}
        ends = {}
        for node in range(self._model.nodes.n_nodes):
            if (conditions := self._conditions.get(node)) is None:
                ends[node] = factors[node]
                continue
            for destination in filter(is_stopped, conditions):
                ends[node] = [*factors[node], _fraction(conditions, destination, "0")]
            for child in self._model.children(node):
                factors[child] = [*factors[node], self._branch_fraction(node, child)]
        return {node: " * ".join(path) for node, path in ends.items()}

    def _branch_fraction(self, node: int, child: int) -> str:
        share = self._sql.as_double(self._sql.double(float(self._model.nodes.share[child])))
        return _fraction(self._conditions[node], child, share)

    def _weighted_sum(self, node: int, values: Sequence[str]) -> Lines:
        """Return the sum of each branch's value times its fraction.

        With the value first, SQLite's parser can nest more deeply.
        """
        if node not in self._conditions:
            return [values[node]]
        conditions, children = self._conditions[node], self._model.children(node)
        terms = [
            (self._weighted_sum(child, values), self._branch_fraction(node, child)) for child in children
        ]
        terms += [
            ([values[node]], _fraction(conditions, destination, "0"))
            for destination in conditions
            if is_stopped(destination)
        ]
        zero = self._sql.double(0)
        products = [
            surround("", _bracketed(value), f" * {fraction}") for value, fraction in terms if value != [zero]
        ]
        return _sum(products) if products else [zero]

    def _as_double(self, lines: Lines) -> Lines:
        before, after = self._sql.as_double("\n").split("\n")
        return surround(before, lines, after)

    def _averaged(self, terms: list[Lines]) -> Lines:
        return terms[0] if len(terms) == 1 else surround("", _bracketed(_sum(terms)), f" / {len(terms)}")


def _coalesce(single_path: Lines, fractional: Lines) -> Lines:
    """Return the single-path expression, falling back to the fractional one where it is NULL."""
    return ["COALESCE(", *indented([*surround("", single_path, ","), _FRACTIONAL_NOTE, *fractional]), ")"]


def _fraction(conditions: dict[int, str], destination: int, branch_fraction: str) -> str:
    """Return the SQL for the fraction of a sample that goes to the destination: 1, 0 or the branch's."""
    fractions = {
        other: "1" if other == destination else branch_fraction if is_fractional(other) else "0"
        for other in conditions
    }
    otherwise = fractions[max(fractions)] if len(fractions) <= 3 else "0"  # leaves the fewest arms
    arms = [
        f"WHEN {conditions[other]} THEN {fraction}"
        for other, fraction in fractions.items()
        if fraction != otherwise
    ]
    return f"CASE {' '.join(arms)} ELSE {otherwise} END" if arms else otherwise


def _sum(terms: list[Lines]) -> Lines:
    if len(terms) > _MAX_TREES:  # an engine counts each + as a level
        return _sum([_bracketed(_sum(terms[i : i + 50])) for i in range(0, len(terms), 50)])
    return [*terms[0], *(line for term in terms[1:] for line in surround("+ ", term))]


def _bracketed(lines: Lines) -> Lines:
    return lines if len(lines) == 1 else ["(", *indented(lines), ")"]


def _conditions(split: Split, column: SqlColumn, first_child: int, rank: str | None) -> dict[int, str]:
    """Return the SQL condition for each destination of a split. Exactly one holds for any sample."""
    name = rank or column.name
    if split.listed:
        assert isinstance(column, CategoryColumn)
        known = {destination: column.among(codes) for destination, codes in split.listed.items()}
        known[split.default] = column.among([code for codes in split.listed.values() for code in codes], True)
    elif split.threshold is None or split.threshold == math.inf:
        known = {split.default if split.threshold is None else first_child: f"{name} IS NOT NULL"}
    else:
        threshold = column.threshold(split.threshold)
        known = {first_child: f"{name} <= {threshold}", split.default: f"{name} > {threshold}"}
    is_null = f"{name} IS NULL"
    return {
        **known,
        split.if_missing: f"{known[split.if_missing]} OR {is_null}" if split.if_missing in known else is_null,
    }


class Arrival(NamedTuple):
    """A row of the table of roots, and the last columns of the table of branches."""

    target: int  # a node; or ~node, to end there
    asks: int  # the feature that the target splits on


class Branch(NamedTuple):
    """A row of the table of branches.

    It holds the fraction of a sample that follows the branch if its value is in (above, at_most], and if it
    is missing.
    """

    node: int
    above: float | None
    at_most: float | None
    if_known: float
    if_missing: float
    target: int
    asks: int


def _recursive_steps(
    model: FlatModel, source: InputStep, values: dict[str, np.ndarray], row: str, leaf: str | None
) -> list[Step]:
    """Return the steps of the recursive query.

    The last one has each sample's row number, its kept columns, its mean of each of `values`, and its `leaf`.
    """
    sql = source.sql
    branches = [
        branch
        for node, split in model.splits.items()
        for branch in _branches(model, node, split, source.columns[split.feature])
    ]
    roots = [_arrival(model, root) for root in model.nodes.roots.tolist()]
    ends = np.unique([target for *_, target, asks in [*branches, *roots] if asks == _ENDED])
    in_order = "ORDER BY UUID_SHORT()" if sql.name == "mysql" else ""  # a counter, without which it shuffles
    numbered = [
        [f"ROW_NUMBER() OVER ({in_order}) AS id"],
        *([f"{name} AS k{i}"] for i, name in enumerate(source.kept)),
        *([f"{sql.call('double', column.as_number())} AS c{j}"] for j, column in source.columns.items()),
    ]
    names = {
        name: source.new_name(name) for name in ("numbered", "roots", "branches", "ends", "walk", "scores")
    }
    means = {name: f"SUM(w.part * e.{name}) / {len(roots)}" for name in values}
    means |= {leaf: _HEAVIEST_END} if leaf else {}
    placeholders = {
        **names,
        "row": row,
        "one": sql.call("double", "1"),
        "ended": _WITH_LARGEST.format_map(names) if leaf else names["walk"],
        "asked": f"CASE t.asks {' '.join(f'WHEN {j} THEN r.c{j}' for j in source.columns)} END",
        "kept": "".join(f"r.k{i} AS {name}, " for i, name in enumerate(source.kept)),
        "names": ", ".join(means),
        "means": ", ".join(f"{mean} AS {name}" for name, mean in means.items()),
    }
    at_ends = zip(ends.tolist(), *(value[~ends].tolist() for value in values.values()), strict=True)
    return [
        Step(names["numbered"], select(numbered, source.step.name), is_materialized=True),
        _values_step(names["roots"], Arrival._fields, roots, sql),
        _values_step(names["branches"], Branch._fields, branches, sql),
        _values_step(names["ends"], ["node", *values], list(at_ends), sql),
        Step(names["walk"], _fill(_WALK, placeholders), ("id", "node", "part", "x")),
        Step(names["scores"], _fill(_SCORES, placeholders)),
    ]


def _fill(template: str, placeholders: dict[str, str]) -> Lines:
    return [line.format_map(placeholders) for line in template.splitlines()]


def _values_step(
    name: str, columns: Sequence[str], rows: Sequence[Sequence[float | None]], sql: Dialect
) -> Step:
    """Return a step that holds constant rows."""
    if sql.name == "mysql":  # MySQL and MariaDB spell VALUES differently, and both read JSON
        kinds = ["INT" if isinstance(value, int) else "DOUBLE" for value in rows[0]]
        paths = ", ".join(f"c{i} {kind} PATH '$[{i}]'" for i, kind in enumerate(kinds))
        limit = sys.float_info.max  # they have no infinity
        data = listed([json.dumps([v and max(-limit, min(v, limit)) for v in row])] for row in rows)
        body = ["SELECT * FROM JSON_TABLE('[", *indented(data), f"]', '$[*]' COLUMNS ({paths})) AS j"]
        return Step(name, body, columns, is_materialized=True)
    double = cache(sql.double)

    def literal(value: float | None, is_first: bool) -> str:
        if isinstance(value, int):
            return str(value)
        text = "NULL" if value is None else double(value)
        return sql.call("double", text) if is_first else text  # which gives the column its type

    lines = ([f"({', '.join(literal(value, i == 0) for value in row)})"] for i, row in enumerate(rows))
    body = ["VALUES", *indented(listed(lines))]
    if sql.name == "sqlite":  # it misjudges the length of a long list, and then builds no index on it
        body = ["SELECT * FROM (", *indented(body), f") LIMIT {len(rows)}"]
    return Step(name, body, columns, is_materialized=True)


def _arrival(model: FlatModel, node: int) -> Arrival:
    return Arrival(node, model.splits[node].feature) if node in model.splits else Arrival(~node, _ENDED)


def _branches(model: FlatModel, node: int, split: Split, column: SqlColumn) -> Iterator[Branch]:
    """Yield the rows of the table of branches for one split."""

    def fractions(destination: int) -> dict[Arrival, float]:
        if is_fractional(destination):
            return {_arrival(model, c): float(model.nodes.share[c]) for c in model.children(node)}
        return {Arrival(~node, _ENDED) if is_stopped(destination) else _arrival(model, destination): 1.0}

    if_missing = fractions(split.if_missing)
    if split.threshold is not None:
        split = split._replace(threshold=column.as_encoded(split.threshold))
    for above, at_most, destination in _ranges(model, node, split):
        for arrival, fraction in fractions(destination).items():
            yield Branch(node, above, at_most, fraction, if_missing.pop(arrival, 0.0), *arrival)
    for arrival, fraction in if_missing.items():
        yield Branch(node, None, None, 0.0, fraction, *arrival)


def _ranges(model: FlatModel, node: int, split: Split) -> list[tuple[float | None, float | None, int]]:
    """Partition all numbers or category codes into ranges (above, at_most], each with its destination."""
    if split.listed is None:
        return [(None, split.threshold, model.children(node)[0]), (split.threshold, None, split.default)]
    destination_of = {code: destination for destination, codes in split.listed.items() for code in codes}
    last_codes = sorted({*destination_of, *(code - 1 for code in destination_of)})
    groups = groupby(last_codes, lambda code: destination_of.get(code, split.default))
    tops = [(float(max(codes)), destination) for destination, codes in groups]
    bottoms = [None, *(top for top, _ in tops)]
    return [(above, *top) for above, top in zip(bottoms, [*tops, (None, split.default)], strict=True)]

"""A model as one SQL query.

A small model is written as nested CASE expressions, as a person would write it. A large or deep one is
written as a table of branches, which a recursive query follows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from jaxtree._export.flat_model import FlatModel, Output, Split, is_fractional, is_stopped
from jaxtree._export.sql_syntax import (
    CategoryColumn,
    Dialect,
    InputStep,
    Lines,
    SqlColumn,
    Step,
    case,
    indented,
    listed,
    select,
    surround,
)

Mean = Callable[[np.ndarray], Lines]  # from a value for each node to a sample's mean of it over the trees

_MAX_COLUMNS = {"postgres": 1_600, "sqlite": 2_000}


# Past these, an engine's parser gives up, or planning takes longer than for the recursive query.
_MAX_DEPTH, _MAX_DEPTH_IN_SQLITE, _MAX_TREES, _MAX_VALUES = 40, 12, 200, 4_000

_FRACTIONAL_NOTE = "-- At a missing value, a row goes down every branch with fractional weights."


_RECURSIVE_DIALECTS = ("duckdb", "sqlite", "postgres")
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
  FROM {walk} AS w JOIN {ends} AS e ON e.node = w.node
  GROUP BY w.id
) AS s
JOIN {numbered} AS r ON r.id = s.id"""


def write_query(
    model: FlatModel, table: str | Sequence[str], dialect: str, proba: bool, keep: str | Sequence[str]
) -> str:
    """Return the SELECT statement. The arguments are those of `export_sql`."""
    sql, keep = Dialect(dialect), [keep] if isinstance(keep, str) else list(map(str, keep))
    query = _Query(model, InputStep(model, sql, table, keep), proba)
    results = [(name, [kept]) for name, kept in zip(keep, query.source.kept, strict=True)]
    results += [(f"prediction{output.suffix}", query.prediction(output)) for output in model.outputs]
    for output in model.outputs if proba else ():
        if output.classes is None:
            raise ValueError("proba=True needs a classifier, but the model is a regressor. Leave it out.")
        for label, column in zip(output.classes.tolist(), output.columns, strict=True):
            results.append((f"p{output.suffix}_{label}", query.mean(model.nodes.value[:, column])))
    sql.check_distinct([name for name, _ in results], "the result", with_case=True)
    return query.text(results)


class _Query:
    """Builds the query, adding steps to its WITH clause as the result's columns need them."""

    def __init__(self, model: FlatModel, source: InputStep, proba: bool) -> None:
        self._model, self.source, self._sql = model, source, source.sql
        width = sum(len(o.columns) if proba or len(o.columns) > 2 else 1 for o in model.outputs)
        if 2 * width + len(source.step.body) > _MAX_COLUMNS.get(self._sql.name, np.inf):
            raise ValueError(
                f"The model has too many classes and columns for {self._sql.name}, whose queries hold "
                f"{_MAX_COLUMNS[self._sql.name]:,} columns. Take dialect='duckdb', or use export_onnx."
            )
        self._cases = NestedCases(model, source) if _fits_nested_cases(model, self._sql, width) else None
        if self._cases is None and self._sql.name not in _RECURSIVE_DIALECTS:
            raise ValueError(
                f"The model is too large for nested CASEs, the only form for dialect={self._sql.name!r}. "
                "Prune it, take 'duckdb', 'sqlite' or 'postgres', or use export_onnx."
            )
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
        if not cases.has_fractional_splits or len(single_path) == 1:
            return single_path
        return _coalesce(single_path, self._predicted_class(output, labels, cases.fractional_mean))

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
        if self._cases is None and self._values:
            row = new_name("row_id")
            steps += _recursive_steps(self._model, self.source, self._values, row)
            order = [f"ORDER BY {row}"]
        elif self._cases is not None and self._values:
            means = [surround("", self._cases.mean(v), f" AS {name}") for name, v in self._values.items()]
            steps.append(
                Step(new_name("scores"), select([["*"], *means], steps[-1].name), is_materialized=True)
            )
        if self._winning_scores:
            steps.append(Step(new_name("ranked"), select([["*"], *self._winning_scores], steps[-1].name)))
        columns = [self._aliased(lines, name) for name, lines in results]
        head = surround("WITH RECURSIVE " if order else "WITH ", listed(map(self._step, steps)))
        return "\n".join([*head, *select(columns, steps[-1].name), *order])

    def _aliased(self, lines: Lines, name: str) -> Lines:
        quoted = self._sql.identifier(name)
        return lines if lines == [quoted] else surround("", lines, f" AS {quoted}")

    def _step(self, step: Step) -> Lines:
        columns = f"({', '.join(step.columns)})" if step.columns else ""
        hint = " MATERIALIZED" if step.is_materialized and self._sql.name in _RECURSIVE_DIALECTS else ""
        return [f"{step.name}{columns} AS{hint} (", *indented(step.body), ")"]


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
        self._conditions = {
            node: _conditions(split, source.columns[split.feature], model.children(node)[0])
            for node, split in model.splits.items()
        }
        self.has_fractional_splits = any(map(is_fractional, chain.from_iterable(self._conditions.values())))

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
            if self.has_fractional_splits
            else single_path
        )

    def fractional_mean(self, values: np.ndarray) -> Lines:
        """Return the mean in a form that holds for fractional samples too, but evaluates every split."""
        texts = list(map(self._sql.double, values.tolist()))
        roots = self._model.nodes.roots.tolist()
        return self._averaged(
            [self._as_double(_bracketed(self._weighted_sum(root, texts))) for root in roots]
        )

    def _weighted_sum(self, node: int, values: Sequence[str]) -> Lines:
        """Return the sum of each branch's value times its fraction.

        With the value first, SQLite's parser can nest more deeply.
        """
        if node not in self._conditions:
            return [values[node]]
        conditions, terms = self._conditions[node], []
        for child in self._model.children(node):
            branch_fraction = self._sql.as_double(self._sql.double(float(self._model.nodes.share[child])))
            terms.append((self._weighted_sum(child, values), _fraction(conditions, child, branch_fraction)))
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


def _conditions(split: Split, column: SqlColumn, first_child: int) -> dict[int, str]:
    """Return the SQL condition for each destination of a split. Exactly one holds for any sample."""
    name = column.name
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
    model: FlatModel, source: InputStep, values: dict[str, np.ndarray], row: str
) -> list[Step]:
    """Return the steps of the recursive query.

    The last one has each sample's row number, its kept columns, and its mean of each of `values`.
    """
    sql = source.sql
    branches = [branch for node, split in model.splits.items() for branch in _branches(model, node, split)]
    roots = [_arrival(model, root) for root in model.nodes.roots.tolist()]
    ends = np.unique([target for *_, target, asks in [*branches, *roots] if asks == _ENDED])
    numbered = [
        ["ROW_NUMBER() OVER () AS id"],
        *([f"{name} AS k{i}"] for i, name in enumerate(source.kept)),
        *([f"{column.as_number()} AS c{j}"] for j, column in source.columns.items()),
    ]
    names = {
        name: source.new_name(name) for name in ("numbered", "roots", "branches", "ends", "walk", "scores")
    }
    placeholders = {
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
    double = cache(sql.double)

    def literal(value: float | None, is_first: bool) -> str:
        if isinstance(value, int):
            return str(value)
        text = "NULL" if value is None else double(value)
        return sql.cast(text, "DOUBLE") if is_first else text  # which gives the column its type

    lines = ([f"({', '.join(literal(value, i == 0) for value in row)})"] for i, row in enumerate(rows))
    return Step(name, ["VALUES", *indented(listed(lines))], columns, is_materialized=True)


def _arrival(model: FlatModel, node: int) -> Arrival:
    return Arrival(node, model.splits[node].feature) if node in model.splits else Arrival(~node, _ENDED)


def _branches(model: FlatModel, node: int, split: Split) -> Iterator[Branch]:
    """Yield the rows of the table of branches for one split."""

    def fractions(destination: int) -> dict[Arrival, float]:
        if is_fractional(destination):
            return {_arrival(model, c): float(model.nodes.share[c]) for c in model.children(node)}
        return {Arrival(~node, _ENDED) if is_stopped(destination) else _arrival(model, destination): 1.0}

    if_missing = fractions(split.if_missing)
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

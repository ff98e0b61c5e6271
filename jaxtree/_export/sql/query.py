"""The whole SELECT: from a row's class shares or mean to the columns of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jaxtree._export.scorer import Output, Scorer
from jaxtree._export.sql import walk
from jaxtree._export.sql.cases import Cases, can_be_written_out, or_else
from jaxtree._export.sql.dialect import Dialect
from jaxtree._export.sql.inputs import Source
from jaxtree._export.sql.layout import Lines, Step, case, indented, listed, select, wrapped

Mean = Callable[[np.ndarray], Lines]  # from a value for each node to a row's mean of it

_MOST_COLUMNS = {"postgres": 1_600, "sqlite": 2_000}


def write_query(
    scorer: Scorer, table: str | Sequence[str], dialect: str, proba: bool, keep: str | Sequence[str]
) -> str:
    sql, keep = Dialect(dialect), [keep] if isinstance(keep, str) else list(map(str, keep))
    query = _Query(scorer, Source(scorer, sql, table, keep), proba)
    results = [(name, [kept]) for name, kept in zip(keep, query.source.kept, strict=True)]
    results += [(f"prediction{output.suffix}", query.prediction(output)) for output in scorer.outputs]
    for output in scorer.outputs if proba else ():
        if output.classes is None:
            raise ValueError("proba=True asks for class shares, but the model is a regressor. Leave it out.")
        for label, column in zip(output.classes.tolist(), output.columns, strict=True):
            results.append((f"p{output.suffix}_{label}", query.mean(scorer.nodes.value[:, column])))
    sql.check_distinct([name for name, _ in results], "the result", with_case=True)
    return query.text(results)


class _Query:
    """Gathers the steps of the WITH clause, as the columns of the result come to need them."""

    def __init__(self, scorer: Scorer, source: Source, proba: bool) -> None:
        self._scorer, self.source, self._sql = scorer, source, source.sql
        width = sum(len(o.columns) if proba or len(o.columns) > 2 else 1 for o in scorer.outputs)
        if 2 * width + len(source.step.body) > _MOST_COLUMNS.get(self._sql.name, np.inf):
            raise ValueError(
                f"The model has too many classes and columns for {self._sql.name}, whose queries hold "
                f"{_MOST_COLUMNS[self._sql.name]:,} columns. Take dialect='duckdb', or use export_onnx."
            )
        self._cases = Cases(scorer, source) if can_be_written_out(scorer, self._sql, width) else None
        if self._cases is None and self._sql.name not in walk.DIALECTS:
            raise ValueError(
                f"The model is too large for nested CASEs, the only form for dialect={self._sql.name!r}. "
                "Prune it, take 'duckdb', 'sqlite' or 'postgres', or use export_onnx."
            )
        self._named: dict[bytes, str] = {}
        self._values: dict[str, np.ndarray] = {}
        self._least_to_win: list[Lines] = []

    def mean(self, values: np.ndarray) -> Lines:
        """A row's mean of the nodes' values."""
        if self._cases is None or values.tobytes() in self._named:
            return [self._name(values)]
        return self._cases.mean(values)

    def prediction(self, output: Output) -> Lines:
        values, cases = self._scorer.nodes.value[:, output.columns], self._cases
        if output.classes is None:
            return self.mean(values[:, 0])
        labels = list(map(self._sql.literal, output.classes.tolist()))
        if cases is None or len(self._scorer.trees) > 1:
            return self._winner(output, labels, self.mean)
        whole = cases.whole(0, [labels[index] for index in output.choose(values)])
        if not cases.may_divide or len(whole) == 1:
            return whole
        return or_else(whole, self._winner(output, labels, cases.mean_of_parts))

    def _winner(self, output: Output, labels: list[str], mean: Mean) -> Lines:
        shares, costs = self._scorer.nodes.value[:, output.columns], output.tree.costs
        if len(labels) == 1:
            return labels
        if output.cutoff or (len(labels) == 2 and costs is None):
            positive, least = output.cutoff or (1, 1 / (1 + output.slack))
            verdict = f"THEN {labels[positive]} ELSE {labels[1 - positive]} END"
            return wrapped(
                "CASE WHEN ", mean(shares[:, positive]), f" >= {self._sql.number(least)} {verdict}"
            )
        merits = shares if costs is None else -shares @ costs
        names, enough = [self._name(merit) for merit in merits.T], self.source.fresh("least_to_win")
        self._least_to_win.append([f"{self._sql.greatest(names)} * {output.slack!r} AS {enough}"])
        return case([(f"{name} >= {enough}", [label]) for name, label in zip(names, labels, strict=True)])

    def _name(self, values: np.ndarray) -> str:
        """Of the column in which an earlier step gives a row's mean of the values."""
        if (key := values.tobytes()) not in self._named:
            self._named[key] = self.source.fresh(f"mean_{len(self._named)}")
            self._values[self._named[key]] = values
        return self._named[key]

    def text(self, results: list[tuple[str, Lines]]) -> str:
        steps, fresh, order = [self.source.step], self.source.fresh, []
        if self._cases is None and self._values:
            row = fresh("row_id")
            steps += walk.walk_steps(self._scorer, self.source, self._values, row)
            order = [f"ORDER BY {row}"]
        elif self._cases is not None and self._values:
            means = [wrapped("", self._cases.mean(v), f" AS {name}") for name, v in self._values.items()]
            steps.append(Step(fresh("scores"), select([["*"], *means], steps[-1].name), is_materialized=True))
        if self._least_to_win:
            steps.append(Step(fresh("ranked"), select([["*"], *self._least_to_win], steps[-1].name)))
        columns = [self._aliased(lines, name) for name, lines in results]
        head = wrapped("WITH RECURSIVE " if order else "WITH ", listed(map(self._step, steps)))
        return "\n".join([*head, *select(columns, steps[-1].name), *order])

    def _aliased(self, lines: Lines, name: str) -> Lines:
        quoted = self._sql.identifier(name)
        return lines if lines == [quoted] else wrapped("", lines, f" AS {quoted}")

    def _step(self, step: Step) -> Lines:
        columns = f"({', '.join(step.columns)})" if step.columns else ""
        hint = " MATERIALIZED" if step.is_materialized and self._sql.name in walk.DIALECTS else ""
        return [f"{step.name}{columns} AS{hint} (", *indented(step.body), ")"]

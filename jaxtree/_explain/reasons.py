"""The reason for each sample's prediction, in words."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxtree._data import (
    Numbers,
    Schema,
    as_category,
    factorize,
    find_columns,
    read_table,
    read_values,
    shortest,
)
from jaxtree._export.arguments import Unwrapped
from jaxtree._export.wording import ClassOutcome, Condition, Wording, make_outcomes, needs_quotes, percent
from jaxtree._predict import Predictor
from jaxtree._runtime.arrays import on_host
from jaxtree._runtime.messages import told_apart
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedModel, FittedTree

_MAX_CHUNK_SAMPLES, _MAX_CHUNK_VALUES = 2048, 2**22
_MAX_LEAVES = 8  # listed for a fractional sample
_MAX_LISTED = 6  # categories in a condition
_MAX_FEATURES = 5  # named in a forest's reason


def explain(
    model: FittedModel, X: object, target_class: object, predictor: Predictor, runtime: Runtime
) -> pd.DataFrame:
    """Return a table of each sample's prediction, its probability, and the reason for it."""
    target = find_target_class(Unwrapped(model), target_class)
    matrix = model.schema.encode(X, runtime, owner=model.estimator)
    matrix = matrix if isinstance(matrix, sparse.csr_array | sparse.csr_matrix) else on_host(matrix)
    values = predictor.values(matrix)
    samples = SampleValues(model.schema, X, matrix)
    explainer = (
        ForestReasons(model, samples, values, target)
        if model.is_forest
        else TreeReasons(model, samples, target_class)
    )

    chunk_size, reasons = min(_MAX_CHUNK_SAMPLES, _MAX_CHUNK_VALUES // matrix.shape[1] + 1), []
    for first in range(0, len(values), chunk_size):
        chunk = matrix[first : first + chunk_size]
        visits = (predictor.visits(chunk, tree) for tree in range(len(model.trees)))
        reasons += explainer.reasons(first, visits)
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame({**_prediction_columns(model, values, target), "reason": reasons}, index)


def find_target_class(source: Unwrapped, target_class: object) -> int | None:
    """Return the index of `target_class` among the classes, or None if none was given."""
    if target_class is None:
        return None
    (outcome,) = make_outcomes(source, None, target_class, None)
    assert isinstance(outcome, ClassOutcome)
    return outcome.target


def _prediction_columns(model: FittedModel, values: np.ndarray, target: int | None) -> dict[str, np.ndarray]:
    """Return each output's predictions and, for a classifier, the probabilities of those or of `target`."""
    trees, columns = model.trees[0].each_output(), {}
    for i, (tree, output) in enumerate(zip(trees, model.outputs.split(values), strict=True)):
        suffix = f"_{i}" if len(trees) > 1 else ""
        columns[f"prediction{suffix}"] = tree.outputs.predictions(output)
        if tree.classes is not None:
            columns[f"probability{suffix}"] = output[
                np.arange(len(output)), tree.choose(output) if target is None else target
            ]
    return columns


class PathCondition(NamedTuple):
    """The merged conditions on one feature along the path to a node."""

    feature: int
    condition: Condition
    text: str


class TreeReasons:
    """Explains a tree's predictions by each sample's decision path, or paths if it is fractional."""

    def __init__(self, model: FittedModel, samples: SampleValues, target_class: object) -> None:
        self._wording, self._samples = Wording(Unwrapped(model), target_class=target_class), samples
        self._tree = self._wording.tree
        self._conditions = cache(self._conditions_to)
        self._describe = cache(self._describe_condition)
        self._branch = cache(self._wording.branch)

    def reasons(self, first: int, visits: Iterator[sparse.csr_matrix]) -> list[str]:
        """Return the reasons for a chunk of samples that starts at `first`.

        `visits` yields the tree's matrix of each sample's fraction at each node.
        """
        reached = next(visits).tocoo()
        keys = reached.row.astype(np.int64) * self._tree.n_nodes + reached.col
        parent_keys = (keys - reached.col + self._tree.parent[reached.col])[reached.col > 0]
        ends = np.flatnonzero(~np.isin(keys, parent_keys))  # the nodes from which a sample goes no further
        ends = ends[np.lexsort((-reached.data[ends], reached.row[ends]))]  # largest fraction first
        by_sample = np.split(ends, np.flatnonzero(np.diff(reached.row[ends])) + 1)
        return [
            self._reason(first + sample, reached.col[its_ends[:_MAX_LEAVES]].tolist(), reached.data[its_ends])
            for sample, its_ends in enumerate(by_sample)
        ]

    def _reason(self, sample: int, nodes: list[int], fractions: np.ndarray) -> str:
        """Return one sample's reason, given the nodes where it ends and its fractions there."""
        if len(fractions) == 1:
            return (
                " and ".join(self._clauses(sample, nodes[0]))
                or "the tree has no split, so all rows are alike"
            )
        paths = [self._clauses(sample, node) for node in nodes]
        # A clause is stated once only if it holds on every path, so all of them must be shown.
        shared = [
            clause for clause in paths[0] if len(nodes) == len(fractions) and all(clause in p for p in paths)
        ]
        texts = []
        for node, path, fraction in zip(nodes, paths, fractions, strict=False):
            rest = (
                " and ".join(clause for clause in path if clause not in shared) or "there is no further split"
            )
            texts.append(f"{percent(fraction, 1)} where {rest} → {self._prediction(node)}")
        if n_more := len(fractions) - len(nodes):
            texts.append(f"{percent(fractions[len(nodes) :].sum(), 1)} in {n_more:,} more")
        head = f"the row is divided into {len(fractions):,} parts: {'; '.join(texts)}"
        return f"{' and '.join(shared)}; {head}" if shared else head

    def _prediction(self, node: int) -> str:
        return " / ".join(
            outcome.prediction(node)
            + (f" ({outcome.spread(node)})" if isinstance(outcome, ClassOutcome) else "")
            for outcome in self._wording.outcomes
        )

    def _clauses(self, sample: int, node: int) -> list[str]:
        """Return a clause for each feature on the sample's path to the node."""
        clauses = [self._clause(sample, step) for step in self._conditions(node)]
        if not self._tree.is_leaf[node]:
            clauses.append(
                f"{self._samples.text(sample, self._tree.feature[node])} (which has no branch here)"
            )
        return clauses

    def _clause(self, sample: int, step: PathCondition) -> str:
        """Return the sample's value beside a condition, saying so if it took the branch by default."""
        observed = self._samples.text(sample, step.feature)
        value = self._samples.encoded(sample, step.feature)
        if not _satisfies(value, step.condition):
            is_missing = observed.endswith(" is missing") and math.isnan(value)
            return f"{observed} ({'' if is_missing else 'not seen here, '}taken as {step.text})"
        is_redundant = observed.endswith((f" = {step.text}", " is missing"))
        return observed if is_redundant else f"{observed} ({step.text})"

    def _conditions_to(self, node: int) -> list[PathCondition]:
        """Return the conditions on the path to a node, in the order in which their features first appear."""
        path = []
        while node:
            path.append(self._branch(node))
            node = int(self._tree.parent[node])
        merged: dict[int, Condition] = {}
        for feature, condition in reversed(path):
            merged[feature] = merged[feature] & condition if feature in merged else condition
        return [self._describe(*pair) for pair in merged.items()]

    def _describe_condition(self, feature: int, condition: Condition) -> PathCondition:
        text = self._wording.comparison(feature, condition, _MAX_LISTED)
        if condition.takes_known and condition.above is not None and condition.at_most is not None:
            text = f"> {self._wording.threshold(feature, condition.above)}, {text}"
        text = re.sub(r"^= \((\S+ rare values)\)$", r"one of \1", text)
        return PathCondition(feature, condition, text.removeprefix("is ").removeprefix("= "))


def _satisfies(value: float, condition: Condition) -> bool:
    """Return whether a value that took a branch meets its condition, and did not go there by default."""
    if math.isnan(value) or not condition.takes_known:
        return math.isnan(value) and not condition.takes_known
    return condition.among is None or value in condition.among


class ForestReasons:
    """Explains a forest's predictions by each feature's contribution along the decision paths.

    This is Saabas's method. SHAP values visit every leaf for every sample, which is too slow for a large
    forest.
    """

    def __init__(
        self, model: FittedModel, samples: SampleValues, values: np.ndarray, target: int | None
    ) -> None:
        self._trees, self._samples, self._values = model.trees, samples, values
        self._baseline = np.mean([tree.value[0] for tree in self._trees], axis=0)
        first = self._trees[0]
        self._labels = [
            label for classes in first.outputs.classes_per_output for label in told_apart(classes.tolist())
        ]
        # [output, sample]: which of the values is the prediction, or the predicted class's probability.
        value_indices = first.outputs.split(np.arange(values.shape[1]))
        self._value_index = np.array([output[first.choose(values[:, output])] for output in value_indices])
        if target is not None:
            self._value_index[:] = target

    def reasons(self, first: int, visits: Iterator[sparse.csr_matrix]) -> list[str]:
        """Return the reasons for a chunk of samples that starts at `first`.

        `visits` yields, for each tree, the matrix of each sample's fraction at each node.
        """
        by_tree = map(self._contributions, self._trees, visits, repeat(first))
        contributions = sum(by_tree) / len(self._trees)
        assert isinstance(contributions, np.ndarray)
        return [
            " / ".join(map(self._reason, [sample] * len(output), self._value_index[:, sample], output))
            for sample, output in enumerate(contributions.swapaxes(0, 1), first)
        ]

    def _contributions(self, tree: FittedTree, visits: sparse.csr_matrix, first: int) -> np.ndarray:
        """Return the change in value from parent to child, summed by [output, sample, feature]."""
        reached, shape = visits[:, 1:].tocoo(), (visits.shape[0], len(tree.schema.columns))
        node, parent = reached.col + 1, tree.parent[reached.col + 1]
        value_index = self._value_index[:, first + reached.row]
        steps = (tree.value[node, value_index] - tree.value[parent, value_index]) * reached.data
        flat_index = np.ravel_multi_index((reached.row, tree.feature[parent]), shape)
        return np.array(
            [np.bincount(flat_index, output, np.prod(shape)).reshape(shape) for output in steps], float
        )

    def _reason(self, sample: int, value_index: int, contributions: np.ndarray) -> str:
        """Return the reason for one output of one sample, with the largest contributions first."""
        start, end = self._baseline[value_index], self._values[sample, value_index]
        if self._labels:
            label = self._labels[value_index]
            head = f"the probability of {label} moves from {percent(start, 1)} to {percent(end, 1)}"
        else:
            head = f"the value moves from {start:,.6g} to {end:,.6g}"
        moved = np.flatnonzero(contributions)
        moved = moved[np.argsort(-abs(contributions[moved]), kind="stable")]
        clauses = [
            f"{self._samples.text(sample, j)} ({self._signed(contributions[j])})"
            for j in moved[:_MAX_FEATURES].tolist()
        ]
        if len(others := moved[_MAX_FEATURES:]):
            clauses.append(f"{len(others):,} more ({self._signed(contributions[others].sum())})")
        return f"over the trees, {head}: {', '.join(clauses) or 'no split changes it'}"

    def _signed(self, contribution: float) -> str:
        return f"{100 * contribution:+.1f} points" if self._labels else f"{float(f'{contribution:.3g}'):+,g}"


class SampleValues:
    """Formats the samples' feature values.

    It reads the user's table, since the encoded matrix has lost the rare and the unseen categories.
    """

    def __init__(self, schema: Schema, X: object, matrix: np.ndarray | sparse.csr_array) -> None:
        self._schema, self._table, self._matrix = schema, read_table(X), matrix
        labels = [column.name for column in schema.columns]
        self._positions = find_columns(labels, self._table.names, "X", "the model") or range(len(labels))
        self._names = told_apart(schema.names or [f"x{j}" for j in range(len(labels))])
        self._reader = cache(self._make_reader)

    def encoded(self, sample: int, feature: int) -> float:
        """Return the value as the splits compare it."""
        return float(self._matrix[sample, feature])

    def text(self, sample: int, feature: int) -> str:
        """Return text such as `age = 44` or `age is missing`."""
        value = self._reader(feature)(sample)
        return f"{self._names[feature]} {'is missing' if value is None else '= ' + value}"

    def _make_reader(self, j: int) -> Callable[[int], str | None]:
        """Return a function from a sample's index to its formatted value of feature `j`, or None."""
        column = self._schema.columns[j]
        if column.kind == "number":
            if self._table.block is None:  # beside float64 columns, a float32 value is encoded a little lower
                given = read_values(self._table.column(self._positions[j]), "X")
                if isinstance(given, Numbers) and given.values.dtype == np.float32:
                    return lambda sample: _format_number(float(given.values[sample]), is_float32=True)
            return lambda sample: _format_number(self.encoded(sample, j), column.is_float32)
        codes, distinct = factorize(self._table.column(self._positions[j]))

        @cache
        def label(code: int) -> str | None:
            value = distinct[code] if code >= 0 else None
            if value is None or value is pd.NaT or value != value:
                return None
            if column.kind == "category":
                return told_apart([as_category(value, "X")], needs_quotes)[0]
            return str(value).removesuffix(" 00:00:00")

        return lambda sample: label(codes[sample])


def _format_number(value: float, is_float32: bool) -> str | None:
    """Return the shortest text that reads back as the value, or None for NaN."""
    if value != value:
        return None
    if is_float32 and abs(value) < 1e38 and float(narrow := np.float32(value)) == value:
        return str(narrow).removesuffix(".0")
    return shortest(value)

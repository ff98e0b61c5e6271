"""Why a forest gives a row its prediction: the columns whose tests moved it most, on the row's own ways."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from jaxtree._explain.facts import Facts
from jaxtree._export.outcomes import percent
from jaxtree._runtime.printable import told_apart
from jaxtree._tree import FittedTree

if TYPE_CHECKING:
    from jaxtree._estimators.base import Model

MOST_COLUMNS = 5


class ForestReasons:
    """Shapley values would look at every leaf for every row, which a large forest cannot afford."""

    def __init__(self, model: Model, facts: Facts, values: np.ndarray) -> None:
        self._trees, self._facts, self._values = model._trees, facts, values
        self._start = np.mean([tree.value[0] for tree in self._trees], axis=0)
        first = self._trees[0]
        self._labels = [label for own in first.outputs.each_classes for label in told_apart(own.tolist())]
        # [output, row]: which of the values is the row's prediction, or that class's share.
        places = first.outputs.split(np.arange(values.shape[1]))
        self._explained = np.array([own[first.choose(values[:, own])] for own in places])

    def of(self, first: int, visits: Iterator[sparse.csr_matrix]) -> list[str]:
        """For the rows from `first` on, whose fractions at each node are given for each tree."""
        moves = sum(map(self._moves, self._trees, visits, [first] * len(self._trees))) / len(self._trees)
        assert isinstance(moves, np.ndarray)
        return [
            " / ".join(map(self._reason, [row] * len(own), self._explained[:, row], own))
            for row, own in enumerate(moves.swapaxes(0, 1), first)
        ]

    def _moves(self, tree: FittedTree, visits: sparse.csr_matrix, first: int) -> np.ndarray:
        """[output, row, column]: the change in value from each test's node to the next."""
        reached, shape = visits[:, 1:].tocoo(), (visits.shape[0], len(tree.schema.columns))
        node, parent = reached.col + 1, tree.parent[reached.col + 1]
        explained = self._explained[:, first + reached.row]
        steps = (tree.value[node, explained] - tree.value[parent, explained]) * reached.data
        cells = np.ravel_multi_index((reached.row, tree.feature[parent]), shape)
        return np.array([np.bincount(cells, own, np.prod(shape)).reshape(shape) for own in steps], float)

    def _reason(self, row: int, explained: int, moves: np.ndarray) -> str:
        start, end = self._start[explained], self._values[row, explained]
        if self._labels:
            head = (
                f"the share of {self._labels[explained]} moves from {percent(start, 1)} to {percent(end, 1)}"
            )
        else:
            head = f"the value moves from {start:,.6g} to {end:,.6g}"
        moved = np.flatnonzero(moves)
        moved = moved[np.argsort(-abs(moves[moved]), kind="stable")]
        clauses = [
            f"{self._facts.text(row, j)} ({self._signed(moves[j])})" for j in moved[:MOST_COLUMNS].tolist()
        ]
        if len(others := moved[MOST_COLUMNS:]):
            clauses.append(f"{len(others):,} more ({self._signed(moves[others].sum())})")
        return f"over the trees, {head}: {', '.join(clauses) or 'no test changes it'}"

    def _signed(self, move: float) -> str:
        return f"{100 * move:+.1f} points" if self._labels else f"{float(f'{move:.3g}'):+,g}"

"""A tree of linked nodes, and how rows go through it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import fsum, inf
from typing import Any

from jaxtree.reference._table import Column, Entries, Outputs, Table, read_cells


@dataclass
class Test:
    kind: str  # "numeric", "multiway", "one_vs_rest" or "subset"
    column: int
    shares: list[float]  # each branch's part of the weight that the test placed
    threshold: float | None = None
    branch_of: dict[Any, int] = field(default_factory=dict)  # for the categories that the node saw
    missing_branch: int | None = None  # None: a missing value goes down every branch

    def branches(self, x: Any) -> list[tuple[int, float]]:
        """Where a value goes, and what fraction of it. Nowhere, if it stops at the node."""
        if x is None or (self.kind == "subset" and x not in self.branch_of):
            return list(enumerate(self.shares)) if self.missing_branch is None else [(self.missing_branch, 1)]
        if self.kind == "numeric":
            return [(0 if x <= self.threshold else 1, 1)]
        if x in self.branch_of:
            return [(self.branch_of[x], 1)]
        return [(1, 1)] if self.kind == "one_vs_rest" else []

    def divide(self, table: Table, entries: Entries) -> tuple[list[Entries], Entries]:
        """The entries of each branch, and those that stop."""
        parts: list[Entries] = [[] for _ in self.shares]
        stopped = []
        for row, fraction in entries:
            branches = self.branches(table.cells[self.column][row])
            for branch, share in branches:
                parts[branch].append((row, fraction * share))
            if not branches:
                stopped.append((row, fraction))
        return parts, stopped


@dataclass(eq=False)
class Node:
    n_samples: float
    weight: float
    impurity: float
    value: list[float]  # class shares, or the mean alone
    test: Test | None = None
    children: list[Node] = field(default_factory=list)
    gain: float = 0.0  # of the test, when it was chosen
    is_pure: bool = False
    bounds: tuple[float, float] = (-inf, inf)  # on the last of its values, under monotonic constraints
    path: int = 0  # a hash, for random cuts

    def make_leaf(self) -> None:
        self.test, self.children = None, []

    def nodes(self) -> list[Node]:
        """This node and those below it, in level order."""
        found = [self]
        for node in found:
            found.extend(node.children)
        return found

    def leaves(self) -> list[Node]:
        return [node for node in self.nodes() if not node.children]

    def ends(self, row: tuple[Any, ...], fraction: float = 1.0) -> Iterator[tuple[Node, float]]:
        """The nodes where the parts of a row end."""
        branches = self.test.branches(row[self.test.column]) if self.test else []
        if not branches:
            yield self, fraction
        for branch, share in branches:
            yield from self.children[branch].ends(row, fraction * share)


@dataclass
class Tree:
    """A fitted reference tree. `root` can be walked; `classes` is empty for regression."""

    root: Node
    columns: list[Column]
    outputs: Outputs

    @property
    def classes(self) -> list[Any]:
        each = self.outputs.classes
        return each[0] if len(each) == 1 else each

    def predict_proba(self, X: Any) -> list[list[float]]:
        """Each row's class shares; for regression, its mean alone. Several outputs' lie side by side."""
        values = []
        for row in zip(*read_cells(X, self.columns), strict=True):
            parts = [[fraction * v for v in node.value] for node, fraction in self.root.ends(row)]
            values.append([sum(part) for part in zip(*parts, strict=True)])
        return values

    def predict(self, X: Any) -> list[Any]:
        """Each row's class or mean; with several outputs, a list of them."""
        answers = map(self.outputs.answers, self.predict_proba(X))
        return [own[0] if len(own) == 1 else own for own in answers]


def make_leaf(table: Table, entries: Entries) -> Node:
    rows = [(table.targets[row], fraction * table.weights[row]) for row, fraction in entries]
    impurity, value, is_pure = table.criterion.summarise(rows)
    return Node(fsum(f for _, f in entries), fsum(w for _, w in rows), impurity, value, is_pure=is_pure)

"""A tree of linked nodes, and how samples go down it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import fsum, inf
from typing import Any

from jaxtree.reference._data import Column, Outputs, Samples, Table, read_cells


@dataclass
class SplitRule:
    """The split of a node: the rule that sends each value of one feature to a branch."""

    kind: str  # "numeric", "multiway", "one_vs_rest" or "subset"
    column: int
    fractions: list[float]  # each branch's fraction of the weight that the split assigned to a branch
    threshold: float | None = None
    branch_of: dict[Any, int] = field(default_factory=dict)  # for the categories that the node saw
    missing_branch: int | None = None  # None: a missing value goes down every branch

    def branches(self, x: Any) -> list[tuple[int, float]]:
        """Return (branch, fraction) for each branch that a value takes; none if it stops at the node."""
        if x is None or (self.kind == "subset" and x not in self.branch_of):
            return (
                list(enumerate(self.fractions)) if self.missing_branch is None else [(self.missing_branch, 1)]
            )
        if self.kind == "numeric":
            return [(0 if x <= self.threshold else 1, 1)]
        if x in self.branch_of:
            return [(self.branch_of[x], 1)]
        return [(1, 1)] if self.kind == "one_vs_rest" else []

    def partition_samples(self, table: Table, samples: Samples) -> tuple[list[Samples], Samples]:
        """Return the samples of each branch, and those that stop at the node."""
        parts: list[Samples] = [[] for _ in self.fractions]
        stopped = []
        for row, fraction in samples:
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
    value: list[float]  # the class probabilities, or the mean alone
    rule: SplitRule | None = None  # None in a leaf
    children: list[Node] = field(default_factory=list)
    gain: float = 0.0  # of the split, when it was chosen
    is_pure: bool = False
    bounds: tuple[float, float] = (-inf, inf)  # on the last of its values, under monotonic constraints
    path_hash: int = 0  # of the seed and the branches that lead here, for random splits

    def make_leaf(self) -> None:
        self.rule, self.children = None, []

    def nodes(self) -> list[Node]:
        """Return this node and its descendants, in breadth-first order."""
        found = [self]
        for node in found:
            found.extend(node.children)
        return found

    def leaves(self) -> list[Node]:
        return [node for node in self.nodes() if not node.children]

    def ends(self, row: tuple[Any, ...], fraction: float = 1.0) -> Iterator[tuple[Node, float]]:
        """Yield each node where a fraction of the row ends, with that fraction."""
        branches = self.rule.branches(row[self.rule.column]) if self.rule else []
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
        classes = self.outputs.classes
        return classes[0] if len(classes) == 1 else classes

    def predict_proba(self, X: Any) -> list[list[float]]:
        """Return each row's class probabilities, or its mean alone. Several outputs are concatenated."""
        values = []
        for row in zip(*read_cells(X, self.columns), strict=True):
            parts = [[fraction * v for v in node.value] for node, fraction in self.root.ends(row)]
            values.append([sum(part) for part in zip(*parts, strict=True)])
        return values

    def predict(self, X: Any) -> list[Any]:
        """Return each row's class or mean; a list of them for several outputs."""
        rows = map(self.outputs.predictions, self.predict_proba(X))
        return [row[0] if len(row) == 1 else row for row in rows]


def make_leaf(table: Table, samples: Samples) -> Node:
    """Return a leaf with the statistics of these samples."""
    rows = [(table.targets[row], fraction * table.weights[row]) for row, fraction in samples]
    impurity, value, is_pure = table.criterion.summarise(rows)
    return Node(fsum(f for _, f in samples), fsum(w for _, w in rows), impurity, value, is_pure=is_pure)

"""A fitted tree, and its nodes as objects that a user can walk."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree._tree.arrays import Kind, Tree, first_largest

if TYPE_CHECKING:
    from jaxtree._columns import Schema


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """An estimator's `tree_`: the arrays, with what it takes to show them in the user's terms."""

    schema: Schema
    classes: np.ndarray | None  # None for regression

    @classmethod
    def of(cls, tree: Tree, schema: Schema, classes: np.ndarray | None) -> FittedTree:
        return cls(**tree.arrays(), schema=schema, classes=classes)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.arrays(), "schema": self.schema, "classes": self.classes}

    def __repr__(self) -> str:
        return f"<tree of {self.n_leaves:,} leaves and depth {self.max_depth}>"

    @property
    def root(self) -> Node:
        return Node(self, 0)

    def importances(self) -> np.ndarray:
        """Each column's share of the fall in weighted impurity; zeros if there is none."""
        share, parent = self.weight / self.weight[0], self.parent[1:]
        if self.classes is None:
            # The fall in variance is the variance of the children's means. Scaled, it cannot overflow.
            step = self.value[1:, 0] / 2 - self.value[parent, 0] / 2
            step /= np.abs(step).max(initial=0) or 1.0
            fall = np.bincount(parent, share[1:] * step**2, self.n_nodes)
        else:
            cost = share * self.impurity
            fall = cost - np.bincount(parent, cost[1:], self.n_nodes)
        tested = ~self.is_leaf
        totals = np.bincount(self.feature[tested], fall[tested].clip(0), len(self.schema.columns))
        return totals / (totals.sum() or 1.0)


@dataclass(frozen=True, repr=False)
class Node:
    """One node of a fitted tree.

    Attributes
    ----------
    id : int
        The node's number, as `apply` and `decision_path` give it.
    """

    _tree: FittedTree
    id: int

    def __repr__(self) -> str:
        detail = f"predicts {self.prediction!r}" if self.is_leaf else f"tests {self.feature!r}"
        return f"<node {self.id}: {detail}>"

    @property
    def is_leaf(self) -> bool:
        """Whether the node has no test."""
        return bool(self._tree.is_leaf[self.id])

    @property
    def feature(self) -> str | int | None:
        """The tested column's name, or its index without names. None in a leaf."""
        if self.is_leaf:
            return None
        index = int(self._tree.feature[self.id])
        name = self._tree.schema.columns[index].name
        return index if name is None else name

    @property
    def threshold(self) -> Any:
        """Rows with `x <= threshold` take the first child. None unless the test is numeric."""
        tree = self._tree
        if tree.kind[self.id] != Kind.NUMERIC:
            return None
        return tree.schema.columns[tree.feature[self.id]].threshold_value(float(tree.threshold[self.id]))

    @property
    def categories(self) -> tuple[tuple[Any, ...], ...] | None:
        """For each child, the values that training sent to it. None unless the test is categorical."""
        tree = self._tree
        if tree.kind[self.id] in (Kind.LEAF, Kind.NUMERIC):
            return None
        column = tree.schema.columns[tree.feature[self.id]]
        listed = slice(tree.first_listed[self.id], tree.first_listed[self.id] + tree.n_listed[self.id])
        groups: list[list[Any]] = [[] for _ in self._child_ids]
        for code, branch in zip(tree.listed_category[listed], tree.listed_branch[listed], strict=True):
            groups[branch].extend(column.values_of(code))
        return tuple(tuple(group) for group in groups)

    @property
    def children(self) -> tuple[Node, ...]:
        """A node for each branch; empty in a leaf."""
        return tuple(Node(self._tree, child) for child in self._child_ids)

    @property
    def branch_shares(self) -> tuple[float, ...]:
        """Each child's share of the training weight that the test placed."""
        return tuple(float(self._tree.share[child]) for child in self._child_ids)

    @property
    def n_samples(self) -> int | float:
        """Training rows, unweighted. Part of a row with a missing value counts as its fraction."""
        count = float(self._tree.n_samples[self.id])
        return int(count) if count.is_integer() else count

    @property
    def weight(self) -> float:
        """The training weight that reached the node."""
        return float(self._tree.weight[self.id])

    @property
    def impurity(self) -> float:
        """Gini impurity, entropy in bits, or variance."""
        return float(self._tree.impurity[self.id])

    @property
    def value(self) -> np.ndarray | float:
        """Class shares in the order of `classes_`, or the mean."""
        value = self._tree.value[self.id]
        return float(value[0]) if self._tree.classes is None else value.copy()

    @property
    def prediction(self) -> Any:
        """The class with the largest share, or the mean."""
        if self._tree.classes is None:
            return self.value
        return self._tree.classes.item(int(first_largest(self._tree.value[self.id])))

    @property
    def _child_ids(self) -> range:
        first = int(self._tree.first_child[self.id])
        return range(first, first + int(self._tree.n_children[self.id]))

"""A fitted tree, and its nodes as objects that a user can walk."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree._data import Classes, Outputs
from jaxtree._runtime.arrays import ranges
from jaxtree._tree.arrays import SplitKind, Tree
from jaxtree._tree.shrinkage import shrunk_values

if TYPE_CHECKING:
    from jaxtree._data import Category, Schema

_LEAST_SAFE_IMPURITY = 1e-280


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """The arrays, with what it takes to show them in the user's terms."""

    schema: Schema
    classes: Any  # an array; a list of them for several outputs; None for regression
    costs: np.ndarray | None = None  # [true class, predicted class]
    shrinkage: float = 0.0
    grown_value: np.ndarray | None = None  # what `value` was before shrinkage, if there is any

    @classmethod
    def of(cls, tree: Tree, schema: Schema, classes: Classes, costs: np.ndarray | None = None) -> FittedTree:
        arrays: dict[str, Any] = _list_ordered(tree, schema).arrays()
        return cls(**arrays, schema=schema, classes=classes, costs=costs)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "gain" not in state:  # an older pickle
            arrays = {name: state[name] for name in state.keys() - {"schema", "classes"}}
            vars(self).update(Tree.without_gains(**arrays).arrays())

    def __repr__(self) -> str:
        return f"<tree of {self.n_leaves:,} leaves and depth {self.max_depth}>"

    @property
    def root(self) -> Node:
        return Node(self, 0)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.classes, self.costs)

    @property
    def n_outputs(self) -> int:
        return len(self.outputs.each_classes) or self.value.shape[1]

    def shrunk(self, strength: float) -> FittedTree:
        """With this shrinkage in place of its own. At 0, it has the values that it was grown with."""
        if strength == self.shrinkage:
            return self
        grown = self if self.grown_value is None else replace(self, value=self.grown_value)
        if not strength:
            return replace(grown, shrinkage=0.0, grown_value=None)
        return replace(
            grown, value=shrunk_values(grown, strength), shrinkage=strength, grown_value=grown.value
        )

    def each_output(self) -> list[FittedTree]:
        """For each output, a tree that has only its values."""
        if self.n_outputs == 1:
            return [self]
        parts = zip(self.outputs.split(self.value), self.classes or [None] * self.n_outputs, strict=True)
        return [replace(self, value=value.copy(), classes=classes) for value, classes in parts]

    def choose(self, shares: np.ndarray) -> np.ndarray:
        """The index of the class to predict, from one output's shares on the last axis."""
        return self.outputs.choose(shares)

    def last_category(self, node: int) -> Category | None:
        """The highest that takes the first branch, if the node cuts an ordered column."""
        if self.is_leaf[node] or not (column := self.schema.columns[self.feature[node]]).is_ordered:
            return None
        n_right = int(self.listed_branch[self.first_listed[node] :][: self.n_listed[node]].sum())
        return column.values_of(column.n_codes - n_right - 1)[0] if n_right else None

    def importances(self) -> np.ndarray:
        """Each column's share of the fall in weighted impurity; zeros if there is none."""
        share, parent = self.weight / self.weight[0], self.parent[1:]
        if self.classes is None and not _LEAST_SAFE_IMPURITY < self.impurity.max() < np.inf:
            # The fall in variance is the variance of the children's means. Scaled, it cannot overflow.
            value = self.shrunk(0).value
            step = value[1:] / 2 - value[parent] / 2
            step /= np.abs(step).max(initial=0) or 1.0
            fall = np.bincount(parent, share[1:] * (step**2).sum(axis=1), self.n_nodes)
        else:
            cost = share * self.impurity
            fall = cost - np.bincount(parent, cost[1:], self.n_nodes)
        tested = ~self.is_leaf
        totals = np.bincount(self.feature[tested], fall[tested].clip(0), len(self.schema.columns))
        return totals / (totals.sum() or 1.0)


def _list_ordered(tree: Tree, schema: Schema) -> Tree:
    """Ordered categories are grown as their ranks. Here each cut becomes a subset test on all of them."""
    if not schema.is_ordered.any():
        return tree
    is_cut = (tree.kind == SplitKind.NUMERIC) & schema.is_ordered[tree.feature]
    n_listed = np.where(is_cut, schema.n_categories[tree.feature], tree.n_listed).astype(np.int32)
    category = ranges(np.zeros_like(n_listed), n_listed).astype(np.int32)
    branch = (category > tree.threshold.repeat(n_listed)).astype(np.int32)
    was_listed = ~is_cut.repeat(n_listed)
    category[was_listed], branch[was_listed] = tree.listed_category, tree.listed_branch
    return replace(
        tree,
        kind=np.where(is_cut, np.uint8(SplitKind.SUBSET), tree.kind),
        threshold=np.where(is_cut, np.nan, tree.threshold),
        n_listed=n_listed,
        listed_category=category,
        listed_branch=branch,
    )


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
        if tree.kind[self.id] != SplitKind.NUMERIC:
            return None
        return tree.schema.columns[tree.feature[self.id]].threshold_value(float(tree.threshold[self.id]))

    @property
    def categories(self) -> tuple[tuple[Any, ...], ...] | None:
        """For each child, the values that training sent to it. None unless the test is categorical."""
        tree = self._tree
        if tree.kind[self.id] in (SplitKind.LEAF, SplitKind.NUMERIC):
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
        """By the model's criterion: Gini impurity, entropy in bits, variance and so on."""
        return float(self._tree.impurity[self.id])

    @property
    def gain(self) -> float | None:
        """By how much the test lowers the impurity. None in a leaf."""
        return None if self.is_leaf else float(self._tree.gain[self.id])

    @property
    def value(self) -> Any:
        """Class shares in the order of `classes_`, or the mean. Several outputs give one each."""
        tree, value = self._tree, self._tree.value[self.id].copy()
        if tree.classes is None:
            return float(value[0]) if len(value) == 1 else value
        return value if tree.n_outputs == 1 else tree.outputs.split(value)

    @property
    def prediction(self) -> Any:
        """The class with the largest share or the least cost, or the mean. Several outputs give a list."""
        return self._tree.outputs.predictions(self._tree.value[[self.id]]).tolist()[0]

    @property
    def _child_ids(self) -> range:
        first = int(self._tree.first_child[self.id])
        return range(first, first + int(self._tree.n_children[self.id]))

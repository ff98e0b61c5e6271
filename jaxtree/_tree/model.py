"""A fitted model, its trees, and their nodes as objects that a user can walk."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jaxtree._data import Category, Classes, Outputs, Schema
from jaxtree._runtime.arrays import ranges
from jaxtree._tree.leaf_targets import LeafTargets
from jaxtree._tree.tree import SplitKind, Tree, shrunk_values

_MIN_SAFE_IMPURITY = 1e-280


@dataclass(frozen=True, eq=False)
class ModelSchema(Schema):
    """The features that a model was fitted on, and the names of its targets."""

    target_names: list[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "target_names": self.target_names}


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted estimator as one value: all that a model file, an export or an explanation knows of it."""

    estimator: str  # the name of its class
    parameters: dict[str, Any]  # of its constructor
    trees: list[FittedTree]
    class_weights: np.ndarray | None
    results: dict[str, Any]  # attributes such as oob_score_, which do not follow from the trees
    cli_settings: dict[str, Any] | None  # JSON that the command line keeps in a model file
    preset: Mapping[str, Any] = field(default_factory=dict)  # fixed by the class, like ID3's criterion

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, with those that the class fixes."""
        return {**self.parameters, **self.preset}

    @property
    def is_forest(self) -> bool:
        return "n_estimators" in self.parameters

    @property
    def schema(self) -> Schema:
        return self.trees[0].schema

    @property
    def target_names(self) -> list[str] | None:
        """The name of each output, or None if y had no names."""
        names = self.schema.target_names if isinstance(self.schema, ModelSchema) else None
        # A custom criterion may turn several columns of y into one value.
        return names if names and len(names) == self.trees[0].n_outputs else None

    @property
    def outputs(self) -> Outputs:
        return self.trees[0].outputs

    @property
    def max_features(self) -> int:
        """The number of features that are drawn for each node."""
        n_features = len(self.schema.columns)
        return count_features(self.parameters.get("max_features"), n_features) or n_features

    def importances(self) -> np.ndarray:
        """Return the impurity-based feature importances, averaged over the trees."""
        totals = reduce(np.add, (tree.importances() for tree in self.trees))
        return totals / (totals.sum() or 1.0)


@runtime_checkable
class HasFittedModel(Protocol):
    """A jaxtree estimator, as the packages below the estimators see it."""

    def __fitted_model__(self) -> FittedModel:
        """Return the fitted model, or raise NotFittedError."""


def fitted_model(estimator: HasFittedModel) -> FittedModel:
    """Return what a fitted estimator has learned."""
    return estimator.__fitted_model__()


def count_features(max_features: float | str | None, n_features: int) -> int | None:
    """Return how many features `max_features` draws for a node, or None if that is all of them."""
    if max_features is None:
        return None
    if isinstance(max_features, str):
        count = math.isqrt(n_features) if max_features == "sqrt" else int(math.log2(n_features))
    else:
        count = int(max_features if isinstance(max_features, Integral) else max_features * n_features)
    return max(count, 1) if max(count, 1) < n_features else None


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree(Tree):
    """A tree with the schema and classes that give its indices their meaning."""

    schema: Schema
    classes: Any  # an array; a list of them for several outputs; None for regression
    costs: np.ndarray | None = None  # [true class, predicted class]
    shrinkage: float = 0.0
    grown_value: np.ndarray | None = None  # what `value` was before shrinkage, if there is any
    targets: LeafTargets | None = None  # in a forest that predicts quantiles

    @classmethod
    def from_tree(
        cls, tree: Tree, schema: Schema, classes: Classes, costs: np.ndarray | None = None
    ) -> FittedTree:
        """Attach the schema and classes to a grown tree."""
        arrays: dict[str, Any] = _ordered_splits_as_subsets(tree, schema).arrays()
        return cls(**arrays, schema=schema, classes=classes, costs=costs)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
        return len(self.outputs.classes_per_output) or self.value.shape[1]

    def shrunk(self, strength: float) -> FittedTree:
        """Return the tree with its shrinkage set to `strength`. 0 restores the values as grown."""
        if strength == self.shrinkage:
            return self
        grown = self if self.grown_value is None else replace(self, value=self.grown_value)
        if not strength:
            return replace(grown, shrinkage=0.0, grown_value=None)
        return replace(
            grown, value=shrunk_values(grown, strength), shrinkage=strength, grown_value=grown.value
        )

    def each_output(self) -> list[FittedTree]:
        """Return a single-output tree for each output."""
        if self.n_outputs == 1:
            return [self]
        parts = zip(self.outputs.split(self.value), self.classes or [None] * self.n_outputs, strict=True)
        return [replace(self, value=value.copy(), classes=classes) for value, classes in parts]

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the class to predict, from one output's probabilities on the last axis."""
        return self.outputs.choose(probabilities)

    def last_category(self, node: int) -> Category | None:
        """Return the highest category of the first branch, if the node splits on an ordered feature."""
        if self.is_leaf[node] or not (column := self.schema.columns[self.feature[node]]).is_ordered:
            return None
        n_right = int(self.listed_branch[self.first_listed[node] :][: self.n_listed[node]].sum())
        return column.values_of(column.n_codes - n_right - 1)[0] if n_right else None

    def importances(self) -> np.ndarray:
        """Return each feature's fraction of the decrease in weighted impurity; zeros if there is none."""
        weight, parent = self.weight / self.weight[0], self.parent[1:]
        if self.classes is None and not _MIN_SAFE_IMPURITY < self.impurity.max() < np.inf:
            # The decrease in variance is the variance of the children's means. Scaled, it cannot overflow.
            value = self.shrunk(0).value
            step = value[1:] / 2 - value[parent] / 2
            step /= np.abs(step).max(initial=0) or 1.0
            decrease = np.bincount(parent, weight[1:] * (step**2).sum(axis=1), self.n_nodes)
        else:
            cost = weight * self.impurity
            decrease = cost - np.bincount(parent, cost[1:], self.n_nodes)
        is_split = ~self.is_leaf
        totals = np.bincount(self.feature[is_split], decrease[is_split].clip(0), len(self.schema.columns))
        return totals / (totals.sum() or 1.0)


def _ordered_splits_as_subsets(tree: Tree, schema: Schema) -> Tree:
    """Turn each threshold on an ordered feature's ranks into a subset split that lists every category."""
    if not schema.is_ordered.any():
        return tree
    is_ordered = (tree.kind == SplitKind.NUMERIC) & schema.is_ordered[tree.feature]
    n_listed = np.where(is_ordered, schema.n_categories[tree.feature], tree.n_listed).astype(np.int32)
    category = ranges(np.zeros_like(n_listed), n_listed).astype(np.int32)
    branch = (category > tree.threshold.repeat(n_listed)).astype(np.int32)
    was_listed = ~is_ordered.repeat(n_listed)
    category[was_listed], branch[was_listed] = tree.listed_category, tree.listed_branch
    return replace(
        tree,
        kind=np.where(is_ordered, np.uint8(SplitKind.SUBSET), tree.kind),
        threshold=np.where(is_ordered, np.nan, tree.threshold),
        n_listed=n_listed,
        listed_category=category,
        listed_branch=branch,
    )


@dataclass(frozen=True, repr=False)
class Node:
    """One node of a fitted tree.

    Start at ``model.tree_.root`` and follow `children`. A node is a read-only view, and reports features,
    thresholds and categories as they were in the training table.

    Attributes
    ----------
    id : int
        The index of the node, as `apply` and `decision_path` report it.
    is_leaf : bool
        Whether the node has no split.
    children : tuple of Node
        One node for each branch. Empty in a leaf.
    feature : str, int or None
        The name of the feature that the node splits on, or its index if the features have no names.
    threshold : float, Timestamp, Timedelta or None
        At a numeric split, samples with ``x <= threshold`` go to the first child. Infinity separates
        known values from missing ones.
    categories : tuple of tuples or None
        At a categorical split, the categories that training sent to each child.
    gain : float or None
        The decrease in impurity that the split gives.
    branch_shares : tuple of float
        Each child's fraction of the training weight that the split assigned to a branch.
    n_samples : int or float
        The number of training samples. A fractional sample counts as its fraction.
    weight : float
        The total weight of the training samples.
    impurity : float
        The impurity under the model's criterion.
    value : ndarray, float or list of ndarray
        The class probabilities, in the order of `classes_`, or the mean target.
    prediction : label, float or list
        The predicted class or mean; a list of them for several outputs.

    See Also
    --------
    export_text : Print the whole tree.
    DecisionTreeClassifier.apply : Return the node where each sample ends.

    Examples
    --------
    >>> from jaxtree import ID3Classifier
    >>> from jaxtree.datasets import load_play_tennis
    >>> root = ID3Classifier().fit(*load_play_tennis()).tree_.root
    >>> root.feature, root.n_samples
    ('outlook', 14)
    >>> root.categories
    (('overcast',), ('rain',), ('sunny',))
    >>> overcast = root.children[0]
    >>> overcast.is_leaf, overcast.prediction
    (True, 'yes')
    """

    _tree: FittedTree
    id: int

    def __repr__(self) -> str:
        detail = f"predicts {self.prediction!r}" if self.is_leaf else f"splits on {self.feature!r}"
        return f"<node {self.id}: {detail}>"

    @property
    def is_leaf(self) -> bool:
        """Whether the node has no split."""
        return bool(self._tree.is_leaf[self.id])

    @property
    def feature(self) -> str | int | None:
        """The name of the split's feature, or its index if there are no names. None in a leaf."""
        if self.is_leaf:
            return None
        index = int(self._tree.feature[self.id])
        name = self._tree.schema.columns[index].name
        return index if name is None else name

    @property
    def threshold(self) -> Any:
        """Samples with `x <= threshold` go to the first child. None unless the split is numeric."""
        tree = self._tree
        if tree.kind[self.id] != SplitKind.NUMERIC:
            return None
        return tree.schema.columns[tree.feature[self.id]].threshold_value(float(tree.threshold[self.id]))

    @property
    def categories(self) -> tuple[tuple[Any, ...], ...] | None:
        """The categories that training sent to each child. None unless the split is categorical."""
        tree = self._tree
        if tree.kind[self.id] in (SplitKind.LEAF, SplitKind.NUMERIC):
            return None
        column = tree.schema.columns[tree.feature[self.id]]
        listed = slice(tree.first_listed[self.id], tree.first_listed[self.id] + tree.n_listed[self.id])
        groups: list[list[Any]] = [[] for _ in self._child_ids]
        for category, branch in zip(tree.listed_category[listed], tree.listed_branch[listed], strict=True):
            groups[branch].extend(column.values_of(category))
        return tuple(tuple(group) for group in groups)

    @property
    def children(self) -> tuple[Node, ...]:
        """One node for each branch. Empty in a leaf."""
        return tuple(Node(self._tree, child) for child in self._child_ids)

    @property
    def branch_shares(self) -> tuple[float, ...]:
        """Each child's fraction of the training weight that the split assigned to a branch."""
        return tuple(float(self._tree.share[child]) for child in self._child_ids)

    @property
    def n_samples(self) -> int | float:
        """The number of training samples, unweighted. A fractional sample counts as its fraction."""
        count = float(self._tree.n_samples[self.id])
        return int(count) if count.is_integer() else count

    @property
    def weight(self) -> float:
        """The total weight of the training samples."""
        return float(self._tree.weight[self.id])

    @property
    def impurity(self) -> float:
        """The impurity under the model's criterion: Gini impurity, entropy in bits, variance and so on."""
        return float(self._tree.impurity[self.id])

    @property
    def gain(self) -> float | None:
        """The decrease in impurity that the split gives. None in a leaf."""
        return None if self.is_leaf else float(self._tree.gain[self.id])

    @property
    def value(self) -> Any:
        """The class probabilities in the order of `classes_`, or the mean; one for each output."""
        tree, value = self._tree, self._tree.value[self.id].copy()
        if tree.classes is None:
            return float(value[0]) if len(value) == 1 else value
        return value if tree.n_outputs == 1 else tree.outputs.split(value)

    @property
    def prediction(self) -> Any:
        """The most probable or least costly class, or the mean; a list of them for several outputs."""
        return self._tree.outputs.predictions(self._tree.value[[self.id]]).tolist()[0]

    @property
    def _child_ids(self) -> range:
        first = int(self._tree.first_child[self.id])
        return range(first, first + int(self._tree.n_children[self.id]))

"""A decision tree as flat arrays."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from jaxtree._runtime.arrays import TOLERANCE, ranges

FRACTIONAL = -1  # as a missing_branch: the sample goes down every branch, as fractional samples


class SplitKind(IntEnum):
    """The kind of split at a node. Model files store these numbers."""

    LEAF = 0
    NUMERIC = 1  # x <= threshold takes branch 0; +inf separates known values from missing ones
    MULTIWAY = 2  # an unlisted category stops at the node
    ONE_VS_REST = 3  # an unlisted category takes branch 1
    SUBSET = 4  # an unlisted category counts as missing


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree as parallel arrays, with the nodes in breadth-first order.

    Siblings are adjacent, so child indices follow from `n_children`. There may be several roots: that is
    how the grower passes around one level and its children.
    """

    kind: np.ndarray  # uint8, a SplitKind
    feature: np.ndarray  # int32; -1 in a leaf
    threshold: np.ndarray  # float64; NaN unless NUMERIC
    n_children: np.ndarray  # int32
    missing_branch: np.ndarray  # int32: a branch, or FRACTIONAL (also in a leaf)
    share: np.ndarray  # float64: the fraction of a sample with a missing value that it gets; 1 in a root
    n_samples: np.ndarray  # float64: unweighted; a fractional sample counts as its fraction
    weight: np.ndarray  # float64
    impurity: np.ndarray  # float64
    value: np.ndarray  # float64 [node, class] probabilities, or [node, output] means
    n_listed: np.ndarray  # int32: how many categories the split lists (those seen in training)
    listed_category: np.ndarray  # int32: the lists concatenated, each in ascending order
    listed_branch: np.ndarray  # int32: the branch that each listed category takes
    gain: np.ndarray  # float64: of the split; 0 in a leaf
    saw_missing: np.ndarray  # uint8: 1 where training samples may have lacked the split's feature

    @staticmethod
    def without_gains(**arrays: np.ndarray) -> Tree:
        """Build a tree from all arrays but `gain` and `saw_missing`.

        The gains are derived from the impurities, which is exact where there were no fractional samples.
        """
        is_split = (arrays["n_children"] > 0).astype(np.uint8)
        tree = Tree(**arrays, gain=np.zeros(len(is_split)), saw_missing=is_split)
        return replace(tree, gain=tree.impurity_decrease())

    def __getstate__(self) -> dict[str, Any]:
        return self.arrays()

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by name."""
        return {field.name: getattr(self, field.name) for field in fields(Tree)}

    @property
    def n_nodes(self) -> int:
        return len(self.kind)

    @cached_property
    def n_roots(self) -> int:
        return self.n_nodes - int(self.n_children.sum())

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return self.n_children == 0

    @property
    def n_leaves(self) -> int:
        return int(self.is_leaf.sum())

    @cached_property
    def first_child(self) -> np.ndarray:
        """The index of each node's first child; for a leaf, where its children would be."""
        return self.n_roots + np.cumsum(self.n_children) - self.n_children

    @cached_property
    def first_listed(self) -> np.ndarray:
        """Where each node's categories start in `listed_category`."""
        return np.cumsum(self.n_listed) - self.n_listed

    @cached_property
    def parent(self) -> np.ndarray:
        """The index of each node's parent; -1 for a root."""
        return np.r_[np.full(self.n_roots, -1), np.repeat(np.arange(self.n_nodes), self.n_children)]

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth."""
        levels = [slice(0, self.n_roots)]
        while (start := levels[-1].stop) < self.n_nodes:
            levels.append(slice(start, start + int(self.n_children[levels[-1]].sum())))
        return levels

    @property
    def max_depth(self) -> int:
        return len(self.levels) - 1

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def impurity_decrease(self) -> np.ndarray:
        """Return each node's impurity minus the weighted mean of its children's; 0 for a leaf."""
        children, parent = slice(self.n_roots, None), self.parent[self.n_roots :]
        remaining = self.weight[children] / self.weight[parent] * self.impurity[children]
        decrease = self.impurity - np.bincount(parent, remaining, self.n_nodes)
        return np.where(~self.is_leaf & (decrease > TOLERANCE * self.impurity), decrease, 0)

    def take(self, nodes: np.ndarray, as_leaf: np.ndarray) -> Tree:
        """Return a tree of the given nodes, in breadth-first order. `as_leaf` marks the new leaves."""

        def of_splits(array: np.ndarray, leaf_value: float) -> np.ndarray:
            return np.where(as_leaf, array.dtype.type(leaf_value), array[nodes])

        n_listed = of_splits(self.n_listed, 0)
        listed = ranges(self.first_listed[nodes], n_listed)
        return Tree(
            kind=of_splits(self.kind, SplitKind.LEAF),
            feature=of_splits(self.feature, -1),
            threshold=of_splits(self.threshold, np.nan),
            n_children=of_splits(self.n_children, 0),
            missing_branch=of_splits(self.missing_branch, FRACTIONAL),
            share=self.share[nodes],
            n_samples=self.n_samples[nodes],
            weight=self.weight[nodes],
            impurity=self.impurity[nodes],
            value=self.value[nodes],
            n_listed=n_listed,
            listed_category=self.listed_category[listed],
            listed_branch=self.listed_branch[listed],
            gain=of_splits(self.gain, 0),
            saw_missing=of_splits(self.saw_missing, 0),
        )

    def prune_at(self, as_leaf: np.ndarray, keep: np.ndarray | None = None) -> Tree:
        """Return a copy in which the marked nodes are leaves, apart from the splits marked in `keep`."""
        if keep is not None:
            as_leaf = as_leaf & ~keep
        remains = np.ones(self.n_nodes, bool)
        for level in self.levels[1:]:
            parents = self.parent[level]
            remains[level] = remains[parents] & ~as_leaf[parents]
        return self.take(np.flatnonzero(remains), as_leaf[remains])


def shrunk_values(tree: Tree, strength: float) -> np.ndarray:
    """Return the node values under hierarchical shrinkage (Agarwal, Tan, Ronen, Singh and Yu, 2022).

    Each step from a parent's value to its child's is divided by 1 + strength / the parent's `n_samples`.
    """
    damping = (tree.n_samples / (tree.n_samples + strength))[:, None]
    # A node's value is a weighted mean of those on its path. In this form, no probability is negative.
    values, from_ancestors, node_weight = (
        np.empty_like(tree.value),
        np.zeros_like(tree.value),
        np.ones_like(damping),
    )
    values[: tree.n_roots] = tree.value[: tree.n_roots]
    for level in tree.levels[1:]:
        parent = tree.parent[level]
        node_weight[level] = np.minimum(damping[parent], node_weight[parent])
        from_ancestors[level] = (
            from_ancestors[parent] + (node_weight[parent] - node_weight[level]) * tree.value[parent]
        )
        values[level] = from_ancestors[level] + node_weight[level] * tree.value[level]
    return values.clip(tree.value.min(axis=0), tree.value.max(axis=0))

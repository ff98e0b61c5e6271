"""A tree as flat arrays."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from jaxtree._runtime.arrays import TOLERANCE, ranges

FRACTIONAL = -1  # a missing_branch: the row goes down every branch


class SplitKind(IntEnum):
    """A node's test. Model files hold these numbers."""

    LEAF = 0
    NUMERIC = 1  # x <= threshold takes branch 0; at +inf it parts the known rows from the missing
    MULTIWAY = 2  # an unlisted category stops at the node
    ONE_VS_REST = 3  # an unlisted category takes branch 1
    SUBSET = 4  # an unlisted category counts as missing


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in level order: the root, then each node's children together, in their parents' order.

    Child indices follow from `n_children`, so the arrays cannot hold a cycle. They can hold several
    roots, which is how one level and its children are passed around.
    """

    kind: np.ndarray  # uint8, a SplitKind
    feature: np.ndarray  # int32; -1 in a leaf
    threshold: np.ndarray  # float64; NaN unless NUMERIC
    n_children: np.ndarray  # int32
    missing_branch: np.ndarray  # int32: a branch, or FRACTIONAL (also in a leaf)
    share: np.ndarray  # float64: the node's part of the weight that its parent's test placed; 1 in a root
    n_samples: np.ndarray  # float64: unweighted rows, a fragment counting as its fraction
    weight: np.ndarray  # float64
    impurity: np.ndarray  # float64
    value: np.ndarray  # float64 [node, class] shares, or [node, 1] means
    n_listed: np.ndarray  # int32: how many categories the node's test lists (those that the node saw)
    listed_category: np.ndarray  # int32: the lists end to end, each in ascending order
    listed_branch: np.ndarray  # int32: the branch that each listed category takes
    gain: np.ndarray  # float64: of the node's test; 0 in a leaf
    saw_missing: np.ndarray  # uint8: 1 where rows without the tested value may have come in training

    @staticmethod
    def without_gains(**arrays: np.ndarray) -> Tree:
        """From all but the last two arrays. Gains follow from impurities, exactly where no row divided."""
        has_test = (arrays["n_children"] > 0).astype(np.uint8)
        tree = Tree(**arrays, gain=np.zeros(len(has_test)), saw_missing=has_test)
        return replace(tree, gain=tree.fall_in_impurity())

    def __getstate__(self) -> dict[str, Any]:
        return self.arrays()

    def arrays(self) -> dict[str, np.ndarray]:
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
        """In a leaf, where its children would be."""
        return self.n_roots + np.cumsum(self.n_children) - self.n_children

    @cached_property
    def first_listed(self) -> np.ndarray:
        return np.cumsum(self.n_listed) - self.n_listed

    @cached_property
    def parent(self) -> np.ndarray:
        """-1 for a root."""
        return np.r_[np.full(self.n_roots, -1), np.repeat(np.arange(self.n_nodes), self.n_children)]

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes of each depth."""
        levels = [slice(0, self.n_roots)]
        while (start := levels[-1].stop) < self.n_nodes:
            levels.append(slice(start, start + int(self.n_children[levels[-1]].sum())))
        return levels

    @property
    def max_depth(self) -> int:
        return len(self.levels) - 1

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def fall_in_impurity(self) -> np.ndarray:
        """From each node to its children, by their weights; 0 in a leaf."""
        children, parent = slice(self.n_roots, None), self.parent[self.n_roots :]
        left = self.weight[children] / self.weight[parent] * self.impurity[children]
        fall = self.impurity - np.bincount(parent, left, self.n_nodes)
        return np.where(~self.is_leaf & (fall > TOLERANCE * self.impurity), fall, 0)

    def take(self, nodes: np.ndarray, as_leaf: np.ndarray) -> Tree:
        """The given nodes, which must be in level order; `as_leaf` marks those that lose their test."""

        def test(array: np.ndarray, in_leaf: float) -> np.ndarray:
            return np.where(as_leaf, array.dtype.type(in_leaf), array[nodes])

        n_listed = test(self.n_listed, 0)
        listed = ranges(self.first_listed[nodes], n_listed)
        return Tree(
            kind=test(self.kind, SplitKind.LEAF),
            feature=test(self.feature, -1),
            threshold=test(self.threshold, np.nan),
            n_children=test(self.n_children, 0),
            missing_branch=test(self.missing_branch, FRACTIONAL),
            share=self.share[nodes],
            n_samples=self.n_samples[nodes],
            weight=self.weight[nodes],
            impurity=self.impurity[nodes],
            value=self.value[nodes],
            n_listed=n_listed,
            listed_category=self.listed_category[listed],
            listed_branch=self.listed_branch[listed],
            gain=test(self.gain, 0),
            saw_missing=test(self.saw_missing, 0),
        )

    def cut(self, as_leaf: np.ndarray) -> Tree:
        """A new tree in which the marked nodes are leaves, and what was below them is gone."""
        kept = np.ones(self.n_nodes, bool)
        for level in self.levels[1:]:
            parents = self.parent[level]
            kept[level] = kept[parents] & ~as_leaf[parents]
        return self.take(np.flatnonzero(kept), as_leaf[kept])

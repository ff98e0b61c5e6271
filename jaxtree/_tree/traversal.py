"""One step down a tree: the rule that prediction, pruning, explanations and exports share.

A sample's *position* is the index of its node, with flags in the top bits once it has stopped there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._data import Reader, find
from jaxtree._runtime.arrays import Array, comparable
from jaxtree._runtime.namespace import Namespace
from jaxtree._tree.tree import FRACTIONAL, SplitKind, Tree

STOPPED = 1 << 30
DIVIDED = np.uint32(3 << 30)  # stopped at a missing value, to go down every branch
NODE = STOPPED - 1  # masks the flags

# Where a numeric split sends a missing value: the two low bits of a `feature_key`.
TO_TARGET, TO_NEXT, TO_ALL = range(3)
_UNSEEN, _MISSING = -1, -2  # as categories


MIN_BUDGET = 2**22  # samples in one level
PER_ROW = 16  # samples in one level for each row of a large table


class CategoryLists(NamedTuple):
    """The categories that each split lists, and the positions that they lead to."""

    bounds: Array  # [node + 1]
    category: Array  # float [listed], ascending within a node
    target: Array  # [listed]


class SplitArrays(NamedTuple):
    """The splits of one or more trees, laid out for `step`.

    A sample goes to its node's target, or to the node after it if its value is above the threshold.
    """

    threshold: Array  # float [node], of the table's type; +inf unless the split is numeric
    target: Array  # [node]: a position. A leaf leads to itself, stopped
    feature_key: Array | None  # [node]; None once it is packed into the targets
    lists: CategoryLists | None = None
    node_bits: Array | None = None  # of a packed target; the feature key lies between them and the flags

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], dtype: np.dtype) -> SplitArrays:
        """Concatenate the splits of the trees, for a table of float32 or float64 values."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        kind, missing_branch, sizes = joined("kind"), joined("missing_branch"), [t.n_nodes for t in trees]
        first_child = joined("first_child") + (np.cumsum(sizes) - sizes).repeat(sizes)
        node = np.arange(len(kind))
        is_numeric, is_fractional = kind == SplitKind.NUMERIC, missing_branch == FRACTIONAL
        if_missing = np.where(is_fractional, node | DIVIDED, first_child + missing_branch)
        # At a categorical split, this is where an unlisted category goes.
        target = np.select(
            [is_numeric, kind == SplitKind.ONE_VS_REST, kind == SplitKind.SUBSET],
            [first_child, first_child + 1, if_missing],
            node | STOPPED,
        )
        missing_rule = np.where(is_fractional, TO_ALL, missing_branch) * is_numeric
        splits = cls(
            threshold=comparable(np.where(is_numeric, joined("threshold"), np.inf), dtype),
            target=target,
            feature_key=feature_key(np.maximum(joined("feature"), 0), missing_rule),
        )
        if not (is_categorical := ~is_numeric & (kind != SplitKind.LEAF)).any():
            return splits
        # A missing value can take any branch here, so it heads the list as one more category.
        n_listed = joined("n_listed")
        heads = (n_listed.cumsum() - n_listed)[is_categorical]
        listed_target = first_child.repeat(n_listed) + joined("listed_branch")
        return splits._replace(
            lists=CategoryLists(
                bounds=np.append(0, (n_listed + is_categorical).cumsum()),
                category=np.insert(joined("listed_category"), heads, _MISSING).astype(dtype),
                target=np.insert(listed_target, heads, if_missing[is_categorical]),
            )
        )

    def packed(self) -> SplitArrays:
        """Move each feature key into its target, if 32 bits hold both. This saves one gather in four."""
        node_bits = len(self.target).bit_length()
        if self.feature_key is None or int(self.feature_key.max()) << node_bits > NODE:
            return self
        target = self.target | self.feature_key << node_bits
        return self._replace(target=target, feature_key=None, node_bits=np.array(node_bits))


def feature_key(feature: np.ndarray, missing_rule: np.ndarray | int) -> np.ndarray:
    """Pack a feature index with its rule for missing values: TO_TARGET, TO_NEXT or TO_ALL."""
    return feature.astype(np.intp) << 2 | missing_rule


def step(xp: Namespace, splits: SplitArrays, read: Reader, positions: Array) -> Array:
    """Apply one split to each sample, and return the new positions. A stopped sample stays where it is."""
    nodes = positions & NODE
    target = xp.fetch(splits.target, nodes)
    if splits.feature_key is None:
        assert splits.node_bits is not None
        key = (target & NODE) >> splits.node_bits
        target ^= key << splits.node_bits
    else:
        key = xp.fetch(splits.feature_key, nodes)

    # XLA fuses a gather into its one user only. With the negation as that user, a step is a single loop.
    negated = -read(key >> 2)
    moved = target + (negated < -xp.fetch(splits.threshold, nodes))
    if xp.may_have(is_missing := negated != negated):
        if_missing = xp.where(key & TO_ALL > 0, positions | DIVIDED, target + (key & TO_NEXT))
        moved = xp.where(is_missing, if_missing, moved)
    if (lists := splits.lists) is None:
        return moved
    category = xp.where(is_missing, _MISSING, xp.maximum(-negated, _UNSEEN))
    start, stop = xp.fetch(lists.bounds, nodes), xp.fetch(lists.bounds, nodes + 1)
    return find(xp, lists.category, lists.target, start, stop, category, default=moved)


def ends_of(xp: Namespace, positions: Array) -> Array:
    """Return each sample's node as int32, or ~node if it goes down every branch there."""
    nodes = (positions & NODE).astype(np.int32)
    return xp.where(positions >= DIVIDED, ~nodes, nodes)


def sample_budget(n_rows: int) -> int:
    """Return the most samples, fractional ones included, that one level of a tree may hold."""
    return max(MIN_BUDGET, PER_ROW * n_rows)

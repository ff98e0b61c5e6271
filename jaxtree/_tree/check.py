"""The invariants of a tree's arrays. Traversing a tree that has them never reads out of bounds."""

from __future__ import annotations

import numpy as np

from jaxtree._data import Outputs
from jaxtree._tree.tree import FRACTIONAL, SplitKind, Tree

DTYPES = {
    "kind": np.uint8,
    "feature": np.int32,
    "threshold": np.float64,
    "n_children": np.int32,
    "missing_branch": np.int32,
    "share": np.float64,
    "n_samples": np.float64,
    "weight": np.float64,
    "impurity": np.float64,
    "value": np.float64,
    "n_listed": np.int32,
    "listed_category": np.int32,
    "listed_branch": np.int32,
    "gain": np.float64,
    "saw_missing": np.uint8,
}
LISTED = ("listed_category", "listed_branch")  # the arrays that are not indexed by node
SUM_TOLERANCE = 1e-6  # for fractions that add up to 1


def check_tree(tree: Tree, n_categories: np.ndarray, outputs: Outputs) -> None:
    """Raise a ValueError that names the first broken invariant. A numeric feature has 0 categories."""
    _check_shapes(tree, outputs)
    _check_links(tree)
    _check_splits(tree, n_categories)
    _check_statistics(tree, outputs)


def check_ordered(tree: Tree, n_categories: np.ndarray, is_ordered: np.ndarray) -> None:
    """Check the splits on ordered features, in a tree that has passed `check_tree`."""
    is_ordered_split = ~tree.is_leaf & is_ordered[tree.feature]
    lists_all = (tree.kind == SplitKind.SUBSET) & (tree.n_listed == n_categories[tree.feature])
    is_inside = is_ordered_split.repeat(tree.n_listed) & (tree.listed_category > 0)
    require(lists_all[is_ordered_split], "a split does not suit its ordered feature")
    require(np.diff(tree.listed_branch, prepend=0)[is_inside] >= 0, "a split breaks its feature's order")
    require(
        tree.listed_branch[tree.first_listed[is_ordered_split]] == 0, "a split breaks its feature's order"
    )


def require(condition: object, fault: str) -> None:
    """Raise a ValueError unless the condition holds; for an array, in every element."""
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise ValueError(fault)


def _check_shapes(tree: Tree, outputs: Outputs) -> None:
    require(tree.n_nodes > 0, "the tree has no nodes")
    shapes: dict[str, tuple[int, ...]] = {name: (int(tree.n_listed.sum()),) for name in LISTED}
    shapes["value"] = (tree.n_nodes, sum(outputs.n_classes) or max(tree.value.shape[-1], 1))
    for name, array in tree.arrays().items():
        require(array.dtype == DTYPES[name], f"{name} has the wrong type")
        require(array.shape == shapes.get(name, (tree.n_nodes,)), f"{name} has the wrong shape")


def _check_links(tree: Tree) -> None:
    require((tree.n_children >= 0) & (tree.n_listed >= 0), "a node has a negative count")
    require(tree.n_roots == 1, "the numbers of children do not add up to the nodes")
    require(tree.is_leaf | (tree.first_child > np.arange(tree.n_nodes)), "a node is its own ancestor")


def _check_splits(tree: Tree, n_categories: np.ndarray) -> None:
    kind, is_leaf = tree.kind, tree.is_leaf
    require(kind <= max(SplitKind), "a node has an unknown kind of split")
    require(is_leaf == (kind == SplitKind.LEAF), "a leaf has children, or a split has none")
    require(
        is_leaf | (kind == SplitKind.MULTIWAY) | (tree.n_children == 2), "a binary split lacks two children"
    )
    in_table = (tree.feature >= 0) & (tree.feature < len(n_categories))
    require(np.where(is_leaf, tree.feature == -1, in_table), "a node splits on a feature that is not there")
    is_numeric = kind == SplitKind.NUMERIC
    require(is_leaf | (is_numeric == (n_categories[tree.feature] == 0)), "a split does not suit its feature")
    require(np.isnan(tree.threshold) != is_numeric, "a threshold is absent or out of place")
    to_a_child = (tree.missing_branch >= FRACTIONAL) & (tree.missing_branch < tree.n_children)
    require(to_a_child, "missing values take a branch that is not there")

    require((tree.n_listed == 0) == (is_leaf | is_numeric), "a list of categories is absent or out of place")
    node = np.repeat(np.arange(tree.n_nodes), tree.n_listed)
    category, branch = tree.listed_category, tree.listed_branch
    require(
        (category >= 0) & (category < n_categories[tree.feature[node]]), "a split lists an unknown category"
    )
    require((np.diff(category) > 0) | (np.diff(node) > 0), "a split's categories are out of order")
    require((branch >= 0) & (branch < tree.n_children[node]), "a category takes a branch that is not there")
    taken = np.bincount(tree.first_child[node] + branch, minlength=tree.n_nodes)
    require(
        taken[tree.first_child[kind == SplitKind.ONE_VS_REST]] == 1,
        "a one-vs-rest split lacks its one category",
    )
    has_missing = tree.missing_branch != FRACTIONAL
    taken[tree.first_child[has_missing] + tree.missing_branch[has_missing]] += 1
    require(
        taken[1:][kind[tree.parent[1:]] == SplitKind.MULTIWAY] > 0, "no value takes one of a split's branches"
    )


def _check_statistics(tree: Tree, outputs: Outputs) -> None:
    for name in ("share", "n_samples", "weight"):
        array = getattr(tree, name)
        require(np.isfinite(array) & (array >= 0), f"a node's {name} is negative or not finite")
    require(tree.weight[0] > 0, "the root has no weight")
    require(tree.impurity >= 0, "a node's impurity is negative or not a number")  # a variance can overflow
    require(tree.gain >= 0, "a split's gain is negative or not a number")
    require(np.isfinite(tree.value), "a node's value is not finite")
    require(tree.share <= 1 + SUM_TOLERANCE, "a branch's share is above 1")
    totals = np.bincount(tree.parent[1:], tree.share[1:], tree.n_nodes)
    require(tree.is_leaf | (abs(totals - 1) <= SUM_TOLERANCE), "a split's branch shares do not add up to 1")
    if outputs.classes is not None:
        require(
            (tree.value >= 0) & (tree.value <= 1 + SUM_TOLERANCE),
            "a class probability is not between 0 and 1",
        )
        for probabilities in outputs.split(tree.value):
            require(
                abs(probabilities.sum(axis=1) - 1) <= SUM_TOLERANCE,
                "a node's class probabilities do not add up to 1",
            )

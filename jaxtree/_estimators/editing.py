"""Editing a fitted tree: turn nodes into leaves, grow a subtree again, and refit the values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from jaxtree._data import (
    UNSEEN,
    Column,
    Dataset,
    Schema,
    find_columns,
    learn_schema,
    match_targets,
    read_table,
    read_weights,
    weigh_rows,
)
from jaxtree._estimators.config import FitConfig
from jaxtree._estimators.fitting import FitTask
from jaxtree._estimators.pruning import grow_and_prune
from jaxtree._estimators.steering import SplitSpec, is_forced, resolve_forced_splits, resolve_split_points
from jaxtree._grow import GrowthParams, keep_monotonic
from jaxtree._runtime.arrays import ranges
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree, Node, Tree, with_categories_restored


def index_of(node: object, tree: FittedTree, parameter: str = "node") -> int:
    """Return the index of a node that the user gave as a node of the tree, or by its `id`."""
    if isinstance(node, Node):
        if node._tree is not tree:
            raise ValueError(
                f"{parameter} belongs to another tree than the model's. Take it from model.tree_.root, or "
                "give its id."
            )
        return node.id
    if isinstance(node, bool) or not isinstance(node, int | np.integer) or not 0 <= node < tree.n_nodes:
        raise ValueError(
            f"{parameter} gives {node!r:.40}, which is no node of this tree. Give a node's id, from 0 to "
            f"{tree.n_nodes - 1:,}, as apply and export_rules show it."
        )
    return int(node)


def mark_nodes(nodes: Iterable[object], tree: FittedTree) -> np.ndarray:
    """Return a mask of the nodes that the user listed."""
    return np.isin(np.arange(tree.n_nodes), [index_of(node, tree, "nodes") for node in nodes])


def fitted_like(tree: Tree, other: FittedTree) -> FittedTree:
    """Return a tree with the schema, classes and costs of another."""
    return FittedTree.from_tree(tree, other.schema, other.classes, other.costs)


def depths(tree: Tree) -> np.ndarray:
    """Return the depth of each node."""
    return np.arange(len(tree.levels)).repeat([level.stop - level.start for level in tree.levels])


def read_labelled(
    tree: FittedTree,
    matrix: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    class_weights: np.ndarray | None,
    runtime: Runtime,
) -> Dataset:
    """Read the targets of an encoded table by the tree's classes. An unseen category counts as missing."""
    n_rows = matrix.shape[0]
    targets = match_targets(y, n_rows, tree.outputs.classes_per_output, "y", "X")
    weights = read_weights(sample_weight, n_rows)
    if tree.classes is not None:
        is_unknown = (targets < 0).reshape(n_rows, -1).any(axis=1)
        if len(rows := np.flatnonzero(is_unknown & (True if weights is None else weights > 0))):
            raise ValueError(
                f"y holds a class that the model never saw, first at position {rows[0]:,}. Leave those rows "
                "out, or fit a new model."
            )
        targets = targets.clip(0)
    if tree.schema.n_categories.any() and not sparse.issparse(matrix):
        matrix = np.where((matrix == UNSEEN) & (tree.schema.n_categories > 0), np.nan, matrix)
    weights = weigh_rows(weights, class_weights, targets)
    return Dataset(tree.schema, matrix, targets, weights, tree.classes, class_weights, runtime)


def params_at_node(params: GrowthParams, data: Dataset, fractions: np.ndarray, node: int) -> GrowthParams:
    """Restate the limits that are relative to the root's weight, for a root that stands for `node`."""
    scale = 1 / _fraction_of_weight(data, fractions, node)
    return replace(
        params,
        min_weight_fraction_leaf=params.min_weight_fraction_leaf * scale,
        min_impurity_decrease=params.min_impurity_decrease * scale,
    )


def _fraction_of_weight(data: Dataset, fractions: np.ndarray, node: int) -> float:
    if not (fraction := float(np.average(fractions, weights=data.weights))):
        raise ValueError(f"No row of X reaches node {node}. Pass the rows that the model was fitted on.")
    return fraction


# Growing a subtree again


def relearn_schema(
    X: Any, sample_weight: ArrayLike | None, schema: Schema, config: FitConfig, runtime: Runtime
) -> Schema:
    """Return the schema that a new fit would learn from the same columns of X."""
    table, names = read_table(X), [column.name for column in schema.columns]
    if (positions := find_columns(names, table.names, "X", "the model")) is not None:
        column = table.column
        table = table._replace(n_columns=len(names), column=lambda j: column(positions[j]), block=None)
    weights, options = read_weights(sample_weight, table.n_rows), config.data_options()
    return learn_schema(
        table._replace(names=names),
        weights,
        options.categorical_features,
        options.max_categories,
        runtime,
        options.ordered_features,
    )[0]


def with_new_categories(tree: FittedTree, fresh: Schema) -> FittedTree:
    """Return the tree with a schema that also has the categories of other data. It predicts as before.

    A saved model keeps only the categories that its splits need, and new splits may need the others.
    """
    node, category, columns = np.arange(tree.n_nodes).repeat(tree.n_listed), tree.listed_category.copy(), []
    feature, used = tree.feature[node], set(np.unique(tree.feature).tolist())
    restored = with_categories_restored(tree.schema, fresh)
    for j, (old, new) in enumerate(zip(restored.columns, fresh.columns, strict=True)):
        if j not in used and not old.is_ordered:
            column = new
        elif old.kind != "category" or old.is_ordered:
            column = replace(old, is_float32=old.is_float32 and new.is_float32)
        else:
            column = _merge_categories(old, np.unique(category[feature == j]), new)
            new_code = np.full(old.n_codes, UNSEEN)  # stays so if all its categories were left out
            new_code[old.codes] = column.codes_of(_categories(old).tolist())
            category[feature == j] = new_code[category[feature == j]]
        columns.append(column)
    is_listed = category != UNSEEN
    return replace(
        tree,
        schema=replace(tree.schema, columns=tuple(columns)),
        n_listed=np.bincount(node[is_listed], minlength=tree.n_nodes).astype(np.int32),
        listed_category=category[is_listed],
        listed_branch=tree.listed_branch[is_listed],
    )


def _merge_categories(old: Column, listed: np.ndarray, new: Column) -> Column:
    """Return a column with the listed categories of `old`, which keep their pool, and those of `new`."""
    is_listed = np.isin(old.codes, listed)
    is_rare = dict(zip(_categories(old)[is_listed], _is_pooled(old)[is_listed], strict=True))
    may_pool = not any(is_rare.values())  # a split that names the pool has fixed its members
    is_new = ~np.isin(old.codes_of(_categories(new).tolist()), listed)
    is_rare |= dict(zip(_categories(new)[is_new], _is_pooled(new)[is_new] & may_pool, strict=True))
    categories = sorted(is_rare, key=lambda value: (isinstance(value, str), value))
    pool = np.array([is_rare[value] for value in categories])
    return Column(
        old.name, "category", categories=np.array(categories, object), is_rare=pool if pool.any() else None
    )


def _categories(column: Column) -> np.ndarray:
    return np.empty(0, object) if column.categories is None else column.categories


def _is_pooled(column: Column) -> np.ndarray:
    return np.bincount(column.all_codes)[column.codes] > 1


def regrow(
    tree: FittedTree,
    node: int,
    split: SplitSpec | None,
    config: FitConfig,
    data: Dataset,
    fractions: np.ndarray,
    draw_seed: Callable[[FitTask], int],
) -> FittedTree:
    """Return the tree with a subtree grown at `node`, one of its leaves, from those fractions of the rows."""
    depth, schema = int(depths(tree)[node]), tree.schema
    forced = list(config.forced_splits or ())[depth:]
    if split is not None:
        points = resolve_split_points(config.split_points, schema)
        (given,) = resolve_forced_splits([split], schema, points, config.categorical_split, "split")
        forced[:1] = [split]
    # The split that the user asks for is made even if the tree is already at its limits.
    max_depth = config.max_depth and max(config.max_depth - depth, split is not None)
    max_leaves = config.max_leaf_nodes and max(config.max_leaf_nodes - tree.n_leaves + 1, 1 + bool(forced))
    ccp_alpha = config.ccp_alpha / _fraction_of_weight(data, fractions, node)
    if max_depth == 0 or max_leaves == 1:
        return tree
    config = replace(
        config,
        forced_splits=forced,
        max_depth=max_depth,
        max_leaf_nodes=max_leaves,
        ccp_alpha=ccp_alpha,
        subtree_raising=config.subtree_raising and split is None,  # it could replace that split
    )
    if not config.reuse_features:
        data = replace(data, matrix=_with_constant_columns(data.matrix, _features_above(tree, node)))
    task = FitTask.prepare(config, data, config.n_trees_grown)
    task = replace(task, params=params_at_node(task.params, data, fractions, node), fractions=fractions)
    grown = grow_and_prune(task, task.rows, None, draw_seed(task)).tree
    if split is not None and not is_forced(grown, given)[0]:
        raise ValueError(
            f"Node {node} cannot be split by {split!r}. Either its rows would all take one branch or have "
            "one target, or the split breaks a limit of the model, such as min_samples_leaf or "
            "monotonic_cst. Choose another split, or another node."
        )
    low, high = keep_monotonic(tree, task.params)[1][:, node]
    return fitted_like(_graft(tree, node, fitted_like(_clipped(grown, low, high), tree)), tree)


def _features_above(tree: Tree, node: int) -> list[int]:
    features = []
    while (node := tree.parent[node]) >= 0:
        features.append(int(tree.feature[node]))
    return features


def _with_constant_columns(matrix: Any, columns: list[int]) -> Any:
    """Return a copy of the matrix in which no split can use these columns."""
    if not sparse.issparse(matrix):
        return np.where(np.isin(np.arange(matrix.shape[1]), columns), 0, matrix)
    matrix = matrix.copy()
    matrix.data[np.isin(matrix.indices, columns)] = 0
    return matrix


def _clipped(tree: Tree, low: float, high: float) -> Tree:
    """Return the tree with its means, or its probabilities of the second class, within bounds."""
    value = tree.value.copy()
    is_outside = (value[:, -1] < low) | (value[:, -1] > high)
    value[is_outside, -1] = value[is_outside, -1].clip(low, high)
    value[is_outside, :-1] = 1 - value[is_outside, -1:]
    return replace(tree, value=value)


def _graft(tree: Tree, leaf: int, subtree: Tree) -> Tree:
    """Return the tree with the subtree in the place of a leaf."""
    root = tree.n_nodes  # of the subtree, once the arrays are joined
    arrays = {name: np.concatenate([old, getattr(subtree, name)]) for name, old in tree.arrays().items()}
    arrays["share"][root] = tree.share[leaf]
    # Importances and Shapley values need weights on one scale, and X may not be the training rows.
    arrays["weight"][root:] *= tree.weight[leaf] / subtree.weight[0]
    first_child = np.append(tree.first_child, subtree.first_child + root)
    levels = [np.zeros(1, np.intp)]
    while len(level := levels[-1]):
        level[level == leaf] = root
        levels.append(ranges(first_child[level], arrays["n_children"][level]))
    order = np.concatenate(levels)
    return Tree(**arrays).take(order, np.zeros(len(order), bool))

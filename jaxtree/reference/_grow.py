"""Growing a tree: choose a node's best split, partition its samples, and do the same in each child."""

from dataclasses import replace
from math import inf
from statistics import fmean
from typing import NamedTuple

from numpy.random import RandomState

from jaxtree.reference._chance import chance_gain, without_refused
from jaxtree.reference._data import TOLERANCE, Parameters, Samples, Table, at_least
from jaxtree.reference._prune import loss
from jaxtree.reference._split import Candidate, FeatureSplitter, splitmix64
from jaxtree.reference._tree import Node, make_leaf


class OpenNode(NamedTuple):
    """A node that has yet to be split."""

    node: Node
    samples: Samples
    columns: list[int]  # the features that it may split on
    depth: int


def grow(table: Table, params: Parameters, validation: Table) -> Node:
    """Grow a tree depth first, and return its root."""

    def extend(current: OpenNode, validation_samples: Samples) -> None:
        node, ranked = current.node, ranked_splits(current, table, params)
        if not ranked:
            return
        split = look_ahead(current, ranked, table, params) if params.lookahead > 1 else ranked[0]
        opened = open_children(current, split, table, params)
        children = [child.node for child in opened]
        validation_parts, stopped = split.rule.partition_samples(validation, validation_samples)
        if params.pruning == "pre":  # the split must lower the validation loss
            ends = zip([node, *children], [stopped, *validation_parts], strict=True)
            after = sum(loss(end, validation, part, params) for end, part in ends)
            if at_least(after, loss(node, validation, validation_samples, params)):
                return
        node.rule, node.gain, node.children = split.rule, split.gain, children
        for child, validation_part in zip(opened, validation_parts, strict=True):
            extend(child, validation_part)

    root = make_leaf(table, table.samples)
    seed = 0 if params.random_state is None else int(RandomState(params.random_state).randint(2**31))
    root.path_hash = splitmix64(seed)
    extend(OpenNode(root, table.samples, list(range(len(table.columns))), 0), validation.samples)
    if params.max_leaf_nodes is not None:
        keep_best_splits(root, params.max_leaf_nodes)
    return root


def open_children(current: OpenNode, split: Candidate, table: Table, params: Parameters) -> list[OpenNode]:
    """Return the children that a split would give a node."""
    parts, _ = split.rule.partition_samples(table, current.samples)
    children = [make_leaf(table, part) for part in parts]
    if params.monotonic_cst is not None:
        apply_bounds(current.node, children, params.monotonic_cst[split.rule.column])
    for branch, child in enumerate(children):
        child.path_hash = splitmix64(current.node.path_hash + branch)
    columns = [column for column in current.columns if params.reuse_features or column != split.rule.column]
    depth = current.depth + 1
    return [OpenNode(child, part, columns, depth) for child, part in zip(children, parts, strict=True)]


def best_split_on(current: OpenNode, column: int, table: Table, params: Parameters) -> Candidate | None:
    """Return a node's best split on one feature, with its penalty for chance."""
    split = FeatureSplitter(table, params, current.node, current.samples, column).best()
    if split is None:
        return None
    return split._replace(penalty=chance_gain(split.rule, current.node, current.samples, table, params))


def ranked_splits(current: OpenNode, table: Table, params: Parameters) -> list[Candidate]:
    """Return the best split on each feature, best first. The list is empty if the node must be a leaf."""
    node = current.node
    if current.depth == params.max_depth or node.is_pure or is_too_small(node, params):
        return []
    splits = [split for column in current.columns if (split := best_split_on(current, column, table, params))]
    splits = without_refused(splits, node, table, params)
    scores = scores_of(splits, node, table, params) if splits else []
    if not at_least(max(scores, default=-inf), 1e-6 if params.criterion == "j48" else params.epsilon):
        return []
    ranked = [splits[i] for i in rank_scores(scores, TOLERANCE * node.impurity)]
    return ranked if is_worthwhile(ranked[0], node, table, params) else []


def rank_scores(scores: list[float], tolerance: float) -> list[int]:
    """Return the indices of the scores from the highest down. Near ties keep their order."""
    left, order = list(range(len(scores))), []
    while left:
        top = max(scores[i] for i in left)
        order.append(next(i for i in left if scores[i] >= top - tolerance))
        left.remove(order[-1])
    return order


def is_worthwhile(split: Candidate, node: Node, table: Table, params: Parameters) -> bool:
    """Return whether a split meets `min_impurity_decrease`."""
    return at_least(node.weight / table.total_weight * split.gain, params.min_impurity_decrease)


def look_ahead(current: OpenNode, ranked: list[Candidate], table: Table, params: Parameters) -> Candidate:
    """Return the candidate whose greedy subtree has the lowest cost.

    Where more than two levels remain, the candidates are first narrowed down by their two-level subtrees.
    """
    node, max_depth = current.node, params.max_depth or 0
    if current.depth + 1 == max_depth:
        return ranked[0]
    candidates, tolerance = [], TOLERANCE * node.weight * node.impurity
    for best in ranked[: max(2 * params.lookahead, 32)]:
        candidates += [best, *middle_split(current, best, table, params)]
    candidates = [split for split in candidates if is_worthwhile(split, node, table, params)]
    if current.depth + 2 < max_depth:
        two_levels = replace(params, max_depth=current.depth + 2)
        scores = [inf] + [-cost_with(current, split, table, two_levels) for split in candidates[1:]]
        candidates = [candidates[i] for i in sorted(rank_scores(scores, tolerance)[: params.lookahead])]
    scores = [-cost_with(current, split, table, params) for split in candidates]
    return candidates[rank_scores(scores, tolerance)[0]]


def middle_split(current: OpenNode, best: Candidate, table: Table, params: Parameters) -> list[Candidate]:
    """Return the split at the middle of `best`'s feature, if it partitions the known values differently."""
    if best.rule.kind != "numeric":
        return []
    middle = best_split_on(current, best.rule.column, table, replace(params, splitter="middle"))
    if middle is None or middle.rule.threshold == inf:
        return []
    known = {table.cells[best.rule.column][row] for row, _ in current.samples} - {None}
    return [middle] if any(middle.rule.branches(x) != best.rule.branches(x) for x in known) else []


def cost_with(current: OpenNode, split: Candidate, table: Table, params: Parameters) -> float:
    """Return the weighted impurity of the leaves, plus the penalties, if all the splits below are greedy."""
    cost = current.node.weight * split.penalty
    for child in open_children(current, split, table, params):
        if ranked := ranked_splits(child, table, params):
            cost += cost_with(child, ranked[0], table, params)
        else:
            cost += child.node.weight * child.node.impurity
    return cost


def apply_bounds(node: Node, children: list[Node], direction: int) -> None:
    """Give the children their monotonic bounds, and clip their values to them."""
    low, high = node.bounds
    bounds = [node.bounds] * len(children)
    if direction:
        middle = fmean(min(max(child.value[-1], low), high) for child in children)
        bounds = [(low, middle), (middle, high)][:: int(direction)]
    for child, (low, high) in zip(children, bounds, strict=True):
        value = min(max(child.value[-1], low), high)
        child.bounds = low, high
        if value != child.value[-1]:
            child.value = [1 - value, value] if len(child.value) == 2 else [value]


def is_too_small(node: Node, params: Parameters) -> bool:
    if params.criterion == "j48":
        return not at_least(node.weight, 2 * params.min_objects)
    return not at_least(node.n_samples, params.min_samples_split)


def scores_of(splits: list[Candidate], node: Node, table: Table, params: Parameters) -> list[float]:
    """Return the score by which each feature competes: gain or gain ratio; -inf if it is not eligible."""
    if any(split.penalty for split in splits):
        if all(split.gain - split.penalty <= TOLERANCE * node.impurity for split in splits):
            return [split.gain - split.penalty + node.impurity for split in splits]
        splits = [split.penalized() for split in splits]
    eligible = splits
    if params.criterion == "j48":
        eligible = eligible_for_j48(splits, table)
    elif params.criterion == "gain_ratio":
        mean = fmean(split.gain for split in splits)
        eligible = [split for split in splits if split.gain > mean * (1 + TOLERANCE)] or splits
    by_ratio = params.criterion in ("gain_ratio", "j48")
    return [-inf if split not in eligible else split.ratio if by_ratio else split.gain for split in splits]


def eligible_for_j48(splits: list[Candidate], table: Table) -> list[Candidate]:
    """Return the splits of at least average gain. Features with many categories stay out of the average."""
    has_many_categories = [
        column.is_categorical and at_least(len(values), 0.3 * table.total_weight)
        for column, values in zip(table.columns, table.distinct, strict=True)
    ]
    gains = [s.gain for s in splits if all(has_many_categories) or not has_many_categories[s.rule.column]]
    return [split for split in splits if gains and split.gain >= fmean(gains) - 0.001]


def keep_best_splits(root: Node, max_leaves: int) -> None:
    """Prune the tree back to what best-first growth with `max_leaves` would have given."""
    level_order = {node: index for index, node in enumerate(root.nodes())}
    tolerance = TOLERANCE * root.weight * root.impurity
    waiting, n_leaves = [root], 1
    while waiting := [node for node in waiting if node.children]:
        top = max(node.weight * node.gain for node in waiting)
        tied = [node for node in waiting if node.weight * node.gain >= top - tolerance]
        best = min(tied, key=level_order.__getitem__)
        waiting.remove(best)
        if n_leaves + len(best.children) - 1 > max_leaves:
            best.make_leaf()
        else:
            n_leaves += len(best.children) - 1
            waiting += best.children

"""Growing: choose a column's test, divide the rows, and do the same in each branch."""

from statistics import fmean

from numpy.random import RandomState

from jaxtree.reference._chance import mix
from jaxtree.reference._prune import loss
from jaxtree.reference._settings import TOLERANCE, Settings, reaches
from jaxtree.reference._split import ColumnSearch, Split
from jaxtree.reference._table import Entries, Table
from jaxtree.reference._tree import Node, make_leaf


def grow(table: Table, settings: Settings, validation: Table) -> Node:
    def extend(node: Node, entries: Entries, held_out: Entries, columns: list[int], depth: int) -> None:
        if depth == settings.max_depth or node.is_pure or is_too_small(node, settings):
            return
        splits = [ColumnSearch(table, settings, node, entries, column).best() for column in columns]
        split = choose([split for split in splits if split], node, table, settings)
        if split is None:
            return
        parts, _ = split.test.divide(table, entries)
        children = [make_leaf(table, part) for part in parts]
        if settings.monotonic_cst is not None:
            constrain(node, children, settings.monotonic_cst[split.test.column])
        for branch, child in enumerate(children):
            child.path = mix(node.path + branch)
        held_parts, stopped = split.test.divide(validation, held_out)
        if settings.pruning == "pre":
            ends = zip([node, *children], [stopped, *held_parts], strict=True)
            after = sum(loss(end, validation, part, settings) for end, part in ends)
            if reaches(after, loss(node, validation, held_out, settings)):
                return
        node.test, node.gain, node.children = split.test, split.gain, children
        columns = [column for column in columns if settings.reuse_features or column != split.test.column]
        for child, part, held_part in zip(children, parts, held_parts, strict=True):
            extend(child, part, held_part, columns, depth + 1)

    root = make_leaf(table, table.entries)
    root.path = mix(
        0 if settings.random_state is None else int(RandomState(settings.random_state).randint(2**31))
    )
    extend(root, table.entries, validation.entries, list(range(len(table.columns))), 0)
    if settings.max_leaf_nodes is not None:
        keep_best_splits(root, settings.max_leaf_nodes)
    return root


def constrain(node: Node, children: list[Node], direction: int) -> None:
    """Give the children their bounds, and bring their values within them."""
    low, high = node.bounds
    bounds = [node.bounds] * len(children)
    if direction:
        middle = fmean(min(max(child.value[-1], low), high) for child in children)
        bounds = [(low, middle), (middle, high)][:: int(direction)]
    for child, (low, high) in zip(children, bounds, strict=True):
        level = min(max(child.value[-1], low), high)
        child.bounds = low, high
        if level != child.value[-1]:
            child.value = [1 - level, level] if len(child.value) == 2 else [level]


def is_too_small(node: Node, settings: Settings) -> bool:
    if settings.criterion == "j48":
        return not reaches(node.weight, 2 * settings.min_objects)
    return not reaches(node.n_samples, settings.min_samples_split)


def choose(splits: list[Split], node: Node, table: Table, settings: Settings) -> Split | None:
    """The winner among the columns' tests, unless it is too weak."""
    if not splits:
        return None
    if settings.criterion == "j48":
        splits = eligible_for_j48(splits, table)
    elif settings.criterion == "gain_ratio":
        mean = fmean(split.gain for split in splits)
        splits = [split for split in splits if split.gain > mean * (1 + TOLERANCE)] or splits
    scores = [split.ratio if settings.criterion in ("gain_ratio", "j48") else split.gain for split in splits]
    top = max(scores, default=0.0)
    if not reaches(top, 1e-6 if settings.criterion == "j48" else settings.epsilon):
        return None
    best = next(splits[i] for i, score in enumerate(scores) if score >= top - TOLERANCE * node.impurity)
    decrease = node.weight / table.total_weight * best.gain
    return best if reaches(decrease, settings.min_impurity_decrease) else None


def eligible_for_j48(splits: list[Split], table: Table) -> list[Split]:
    has_many_categories = [
        column.is_categorical and reaches(len(values), 0.3 * table.total_weight)
        for column, values in zip(table.columns, table.distinct, strict=True)
    ]
    gains = [s.gain for s in splits if all(has_many_categories) or not has_many_categories[s.test.column]]
    return [split for split in splits if gains and split.gain >= fmean(gains) - 0.001]


def keep_best_splits(root: Node, max_leaves: int) -> None:
    """Cut the tree back to what taking the best split first would have grown."""
    level_order = {node: place for place, node in enumerate(root.nodes())}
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

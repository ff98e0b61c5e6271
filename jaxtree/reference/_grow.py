"""Growing: choose a column's test, divide the rows, and do the same in each branch."""

from dataclasses import replace
from math import inf
from statistics import fmean
from typing import NamedTuple

from numpy.random import RandomState

from jaxtree.reference._chance import mix
from jaxtree.reference._correction import charge
from jaxtree.reference._prune import loss
from jaxtree.reference._settings import TOLERANCE, Settings, reaches
from jaxtree.reference._split import ColumnSearch, Split
from jaxtree.reference._table import Entries, Table
from jaxtree.reference._tree import Node, make_leaf


class Place(NamedTuple):
    """A node that has yet to be split."""

    node: Node
    entries: Entries
    columns: list[int]  # that it may test
    depth: int


def grow(table: Table, settings: Settings, validation: Table) -> Node:
    def extend(place: Place, held_out: Entries) -> None:
        node, ranked = place.node, ranked_splits(place, table, settings)
        if not ranked:
            return
        split = look_ahead(place, ranked, table, settings) if settings.lookahead > 1 else ranked[0]
        below = places_below(place, split, table, settings)
        children = [own.node for own in below]
        held_parts, stopped = split.test.divide(validation, held_out)
        if settings.pruning == "pre":
            ends = zip([node, *children], [stopped, *held_parts], strict=True)
            after = sum(loss(end, validation, part, settings) for end, part in ends)
            if reaches(after, loss(node, validation, held_out, settings)):
                return
        node.test, node.gain, node.children = split.test, split.gain, children
        for own, held_part in zip(below, held_parts, strict=True):
            extend(own, held_part)

    root = make_leaf(table, table.entries)
    root.path = mix(
        0 if settings.random_state is None else int(RandomState(settings.random_state).randint(2**31))
    )
    extend(Place(root, table.entries, list(range(len(table.columns))), 0), validation.entries)
    if settings.max_leaf_nodes is not None:
        keep_best_splits(root, settings.max_leaf_nodes)
    return root


def places_below(place: Place, split: Split, table: Table, settings: Settings) -> list[Place]:
    parts, _ = split.test.divide(table, place.entries)
    children = [make_leaf(table, part) for part in parts]
    if settings.monotonic_cst is not None:
        constrain(place.node, children, settings.monotonic_cst[split.test.column])
    for branch, child in enumerate(children):
        child.path = mix(place.node.path + branch)
    columns = [column for column in place.columns if settings.reuse_features or column != split.test.column]
    return [Place(child, part, columns, place.depth + 1) for child, part in zip(children, parts, strict=True)]


def search(place: Place, column: int, table: Table, settings: Settings) -> Split | None:
    split = ColumnSearch(table, settings, place.node, place.entries, column).best()
    return split and split._replace(charge=charge(split.test, place.node, place.entries, table, settings))


def ranked_splits(place: Place, table: Table, settings: Settings) -> list[Split]:
    """The columns' tests, from the greedy one down. None if the node is a leaf."""
    node = place.node
    if place.depth == settings.max_depth or node.is_pure or is_too_small(node, settings):
        return []
    splits = [split for column in place.columns if (split := search(place, column, table, settings))]
    scores = scores_of(splits, node, table, settings) if splits else []
    if not reaches(max(scores, default=-inf), 1e-6 if settings.criterion == "j48" else settings.epsilon):
        return []
    ranked = [splits[i] for i in by_score(scores, TOLERANCE * node.impurity)]
    return ranked if is_worthwhile(ranked[0], node, table, settings) else []


def by_score(scores: list[float], tolerance: float) -> list[int]:
    """Their indices. The first that ties with the best of the rest is next."""
    left, order = list(range(len(scores))), []
    while left:
        top = max(scores[i] for i in left)
        order.append(next(i for i in left if scores[i] >= top - tolerance))
        left.remove(order[-1])
    return order


def is_worthwhile(split: Split, node: Node, table: Table, settings: Settings) -> bool:
    return reaches(node.weight / table.total_weight * split.gain, settings.min_impurity_decrease)


def look_ahead(place: Place, ranked: list[Split], table: Table, settings: Settings) -> Split:
    node, max_depth = place.node, settings.max_depth or 0
    if place.depth + 1 == max_depth:
        return ranked[0]
    offers, tolerance = [], TOLERANCE * node.weight * node.impurity
    for best in ranked[: max(2 * settings.lookahead, 32)]:
        offers += [best, *middle_cut(place, best, table, settings)]
    offers = [split for split in offers if is_worthwhile(split, node, table, settings)]
    if place.depth + 2 < max_depth:
        two_levels = replace(settings, max_depth=place.depth + 2)
        scores = [inf] + [-cost_with(place, split, table, two_levels) for split in offers[1:]]
        offers = [offers[i] for i in sorted(by_score(scores, tolerance)[: settings.lookahead])]
    return offers[by_score([-cost_with(place, split, table, settings) for split in offers], tolerance)[0]]


def middle_cut(place: Place, best: Split, table: Table, settings: Settings) -> list[Split]:
    """On the column of `best`, if it has one that parts the known values in another way."""
    if best.test.kind != "numeric":
        return []
    middle = search(place, best.test.column, table, replace(settings, splitter="middle"))
    if middle is None or middle.test.threshold == inf:
        return []
    known = {table.cells[best.test.column][row] for row, _ in place.entries} - {None}
    return [middle] if any(middle.test.branches(x) != best.test.branches(x) for x in known) else []


def cost_with(place: Place, split: Split, table: Table, settings: Settings) -> float:
    """The weighted impurity of the leaves, and the tests' charges, if all the tests below are greedy."""
    cost = place.node.weight * split.charge
    for own in places_below(place, split, table, settings):
        ranked = ranked_splits(own, table, settings)
        cost += cost_with(own, ranked[0], table, settings) if ranked else own.node.weight * own.node.impurity
    return cost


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


def scores_of(splits: list[Split], node: Node, table: Table, settings: Settings) -> list[float]:
    """By which the columns compete. One that may not win has -inf."""
    if settings.correct_for_chance:
        if all(split.gain - split.charge <= TOLERANCE * node.impurity for split in splits):
            return [split.gain - split.charge + node.impurity for split in splits]
        splits = [split.after_charge() for split in splits]
    eligible = splits
    if settings.criterion == "j48":
        eligible = eligible_for_j48(splits, table)
    elif settings.criterion == "gain_ratio":
        mean = fmean(split.gain for split in splits)
        eligible = [split for split in splits if split.gain > mean * (1 + TOLERANCE)] or splits
    by_ratio = settings.criterion in ("gain_ratio", "j48")
    return [-inf if split not in eligible else split.ratio if by_ratio else split.gain for split in splits]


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

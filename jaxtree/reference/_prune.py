"""The pruning rules, each written as it is stated."""

from copy import deepcopy
from math import inf, sqrt
from statistics import NormalDist, fmean
from typing import Any

from jaxtree.reference._settings import TOLERANCE, Settings, first_largest, reaches
from jaxtree.reference._table import Entries, Outputs, Table, in_order
from jaxtree.reference._tree import Node, Test, make_leaf


def loss(node: Node, table: Table, entries: Entries, settings: Settings) -> float:
    """The loss of the entries if they end at this node."""

    outputs = table.outputs

    def of_output(y: Any, value: list[float]) -> float:
        if not outputs.classes:
            return (y - value[0]) ** 2
        if settings.pruning_loss == "brier":
            return sum((share - (c == y)) ** 2 for c, share in enumerate(value)) + (y == -1)
        return outputs.cost(y, outputs.choose(value))

    def of_row(y: Any) -> float:
        values = outputs.shares(node.value) or [[mean] for mean in node.value]
        return fmean(map(of_output, y if isinstance(y, tuple) else [y], values))

    return sum(fraction * table.weights[row] * of_row(table.targets[row]) for row, fraction in entries)


def subtree_loss(node: Node, table: Table, entries: Entries, settings: Settings) -> float:
    parts, stopped = node.test.divide(table, entries) if node.test else ([], entries)
    below = [subtree_loss(c, table, part, settings) for c, part in zip(node.children, parts, strict=True)]
    return loss(node, table, stopped, settings) + sum(below)


def reduce_error(node: Node, table: Table, entries: Entries, settings: Settings) -> None:
    if node.test is None:
        return
    for child, part in zip(node.children, node.test.divide(table, entries)[0], strict=True):
        reduce_error(child, table, part, settings)
    as_leaf, as_subtree = loss(node, table, entries, settings), subtree_loss(node, table, entries, settings)
    if reaches(as_subtree, as_leaf) if settings.prune_ties else not reaches(as_leaf, as_subtree):
        node.make_leaf()


def errors(node: Node) -> float:
    return node.weight * sum(sorted(node.value)[:-1])


def weakest_link_sequence(
    root: Node, ccp_cost: str, outputs: Outputs | None = None
) -> list[tuple[float, Node]]:
    """Each alpha with its tree, from 0 until the root is a leaf."""

    def cost(node: Node) -> float:
        if ccp_cost == "impurity":
            return node.impurity * node.weight / root.weight
        if outputs is None:
            return errors(node) / root.weight
        rate = fmean(min(outputs.expected_costs(shares)) for shares in outputs.shares(node.value))
        return rate * node.weight / root.weight

    def strength(node: Node) -> float:
        return (cost(node) - sum(map(cost, node.leaves()))) / (len(node.leaves()) - 1)

    tree, alpha, sequence = deepcopy(root), 0.0, []
    while True:
        for node in [n for n in tree.nodes() if n.children and strength(n) <= alpha + TOLERANCE * cost(root)]:
            node.make_leaf()
        sequence.append((alpha, deepcopy(tree)))
        if not tree.children:
            return sequence
        alpha = min(strength(node) for node in tree.nodes() if node.children)


def cut_at_alpha(root: Node, outputs: Outputs, settings: Settings) -> Node:
    sequence = weakest_link_sequence(root, settings.ccp_cost, outputs)
    return [tree for alpha, tree in sequence if reaches(settings.ccp_alpha, alpha)][-1]


def best_of_sequence(root: Node, table: Table, settings: Settings) -> Node:
    trees = [tree for _, tree in weakest_link_sequence(root, settings.ccp_cost, table.outputs)]
    losses = [subtree_loss(tree, table, table.entries, settings) for tree in trees]
    return [tree for tree, value in zip(trees, losses, strict=True) if reaches(min(losses), value)][-1]


def collapse(node: Node) -> None:
    if sum(map(errors, node.leaves())) >= errors(node) - 0.001:
        node.make_leaf()
    for child in node.children:
        collapse(child)


def added_errors(n: float, e: float, confidence: float) -> float:
    """How many more errors than `e` a leaf of weight `n` is suspected of."""
    if e < 1:
        at_zero = n * (1 - confidence ** (1 / n))
        return at_zero + e * (added_errors(n, 1, confidence) - at_zero)
    if e + 0.5 >= n:
        return max(n - e, 0)
    c, z = e + 0.5, NormalDist().inv_cdf(1 - confidence)
    return n * (c + z * z / 2 + z * sqrt(c * (1 - c / n) + z * z / 4)) / (n + z * z) - e


def prune_pessimistically(node: Node, table: Table, entries: Entries, settings: Settings) -> Node:
    def charge(leaves: list[Node]) -> float:
        return sum(errors(x) + added_errors(x.weight, errors(x), settings.confidence) for x in leaves)

    if node.test is None:
        return node
    pairs = zip(node.children, node.test.divide(table, entries)[0], strict=True)
    node.children = [prune_pessimistically(child, table, part, settings) for child, part in pairs]
    as_leaf, as_subtree, as_raised = charge([node]), charge(node.leaves()), inf
    if settings.criterion == "j48" and settings.subtree_raising:
        last_first = node.children[::-1]
        raised = spread(last_first[first_largest([child.weight for child in last_first])], table, entries)
        as_raised = charge(raised.leaves())
    if as_leaf <= as_subtree + 0.1 and as_leaf <= as_raised + 0.1:
        node.make_leaf()
    elif as_raised <= as_subtree + 0.1:
        return prune_pessimistically(raised, table, entries, settings)
    return node


def spread(model: Node, table: Table, entries: Entries) -> Node:
    """A subtree with the tests of `model`, and all else computed anew from the entries."""
    node = make_leaf(table, entries)
    if (old := model.test) is None:
        return node
    cells = table.cells[old.column]
    known = [(row, fraction) for row, fraction in entries if cells[row] is not None]
    if old.kind == "numeric":
        models, branch_of = model.children, {}
    else:  # a category that is new here fills its empty branch, which is a leaf
        branch_of = {x: branch for branch, x in enumerate(in_order({cells[row] for row, _ in known}))}
        empty = Node(0, 0, 0, [])
        models = [model.children[old.branch_of[x]] if x in old.branch_of else empty for x in branch_of]
    test = Test(old.kind, old.column, [0.0] * len(models), old.threshold, branch_of)
    weights = [sum(f * table.weights[row] for row, f in part) for part in test.divide(table, known)[0]]
    test.shares = [weight / sum(weights) for weight in weights]
    pairs = zip(models, test.divide(table, entries)[0], strict=True)
    node.test, node.children = test, [spread(child, table, part) for child, part in pairs]
    return node


def shrink(node: Node, shrunk: list[float], strength: float) -> None:
    """Give the node its shrunk value, and those below it theirs."""
    for child in node.children:
        steps = [
            (new - old) / (1 + strength / node.n_samples)
            for old, new in zip(node.value, child.value, strict=True)
        ]
        shrink(child, [value + step for value, step in zip(shrunk, steps, strict=True)], strength)
    node.value = shrunk

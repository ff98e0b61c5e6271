"""The pruning methods and shrinkage, each written as it is defined."""

from copy import deepcopy
from math import inf, sqrt
from statistics import NormalDist, fmean
from typing import Any

from jaxtree.reference._data import (
    TOLERANCE,
    Outputs,
    Parameters,
    Samples,
    Table,
    at_least,
    first_largest,
    sort_values,
)
from jaxtree.reference._tree import Node, SplitRule, make_leaf


def loss(node: Node, table: Table, samples: Samples, params: Parameters) -> float:
    """Return the loss of the samples, if they end at this node."""
    outputs = table.outputs

    def of_output(y: Any, value: list[float]) -> float:
        if not outputs.classes:
            return (y - value[0]) ** 2
        if params.pruning_loss == "brier":
            return sum((p - (c == y)) ** 2 for c, p in enumerate(value)) + (y == -1)
        return outputs.cost(y, outputs.choose(value))

    def of_row(y: Any) -> float:
        values = outputs.probabilities(node.value) or [[mean] for mean in node.value]
        return fmean(map(of_output, y if isinstance(y, tuple) else [y], values))

    return sum(fraction * table.weights[row] * of_row(table.targets[row]) for row, fraction in samples)


def subtree_loss(node: Node, table: Table, samples: Samples, params: Parameters) -> float:
    """Return the loss of the samples, if they go down this node's subtree."""
    parts, stopped = node.rule.partition_samples(table, samples) if node.rule else ([], samples)
    below = [subtree_loss(c, table, part, params) for c, part in zip(node.children, parts, strict=True)]
    return loss(node, table, stopped, params) + sum(below)


def reduce_error(node: Node, table: Table, samples: Samples, params: Parameters) -> None:
    """Reduced-error pruning: bottom-up, replace a subtree by a leaf if that lowers the validation loss."""
    if node.rule is None:
        return
    for child, part in zip(node.children, node.rule.partition_samples(table, samples)[0], strict=True):
        reduce_error(child, table, part, params)
    as_leaf, as_subtree = loss(node, table, samples, params), subtree_loss(node, table, samples, params)
    if at_least(as_subtree, as_leaf) if params.prune_ties else not at_least(as_leaf, as_subtree):
        node.make_leaf()


def errors(node: Node) -> float:
    """Return the training weight that a node misclassifies."""
    return node.weight * sum(sorted(node.value)[:-1])


def weakest_link_sequence(
    root: Node, ccp_cost: str, outputs: Outputs | None = None
) -> list[tuple[float, Node]]:
    """Return each alpha with its tree, pruning the weakest link until the root is a leaf."""

    def cost(node: Node) -> float:
        if ccp_cost == "impurity":
            return node.impurity * node.weight / root.weight
        if outputs is None:
            return errors(node) / root.weight
        rate = fmean(
            min(outputs.expected_costs(probabilities)) for probabilities in outputs.probabilities(node.value)
        )
        return rate * node.weight / root.weight

    def link_strength(node: Node) -> float:
        return (cost(node) - sum(map(cost, node.leaves()))) / (len(node.leaves()) - 1)

    tree, alpha, sequence = deepcopy(root), 0.0, []
    while True:
        for node in [
            n for n in tree.nodes() if n.children and link_strength(n) <= alpha + TOLERANCE * cost(root)
        ]:
            node.make_leaf()
        sequence.append((alpha, deepcopy(tree)))
        if not tree.children:
            return sequence
        alpha = min(link_strength(node) for node in tree.nodes() if node.children)


def cut_at_alpha(root: Node, outputs: Outputs, params: Parameters) -> Node:
    """Return the tree of the weakest-link sequence for `ccp_alpha`."""
    sequence = weakest_link_sequence(root, params.ccp_cost, outputs)
    return [tree for alpha, tree in sequence if at_least(params.ccp_alpha, alpha)][-1]


def best_of_sequence(root: Node, table: Table, params: Parameters) -> Node:
    """Return the smallest tree of the weakest-link sequence with the lowest validation loss."""
    trees = [tree for _, tree in weakest_link_sequence(root, params.ccp_cost, table.outputs)]
    losses = [subtree_loss(tree, table, table.samples, params) for tree in trees]
    return [tree for tree, value in zip(trees, losses, strict=True) if at_least(min(losses), value)][-1]


def collapse(node: Node) -> None:
    """Replace by a leaf each subtree that makes as many training errors as the leaf would."""
    if sum(map(errors, node.leaves())) >= errors(node) - 0.001:
        node.make_leaf()
    for child in node.children:
        collapse(child)


def added_errors(n: float, e: float, confidence: float) -> float:
    """Return how far the upper confidence limit on the errors of a leaf of weight `n` lies above `e`."""
    if e < 1:
        at_zero = n * (1 - confidence ** (1 / n))
        return at_zero + e * (added_errors(n, 1, confidence) - at_zero)
    if e + 0.5 >= n:
        return max(n - e, 0)
    c, z = e + 0.5, NormalDist().inv_cdf(1 - confidence)
    return n * (c + z * z / 2 + z * sqrt(c * (1 - c / n) + z * z / 4)) / (n + z * z) - e


def prune_pessimistically(node: Node, table: Table, samples: Samples, params: Parameters) -> Node:
    """C4.5's pruning: bottom-up, keep a subtree, make it a leaf, or raise its heaviest child."""

    def estimated_errors(leaves: list[Node]) -> float:
        return sum(errors(x) + added_errors(x.weight, errors(x), params.confidence) for x in leaves)

    if node.rule is None:
        return node
    pairs = zip(node.children, node.rule.partition_samples(table, samples)[0], strict=True)
    node.children = [prune_pessimistically(child, table, part, params) for child, part in pairs]
    as_leaf, as_subtree, as_raised = estimated_errors([node]), estimated_errors(node.leaves()), inf
    if params.criterion == "j48" and params.subtree_raising:
        last_first = node.children[::-1]
        raised = redistribute(
            last_first[first_largest([child.weight for child in last_first])], table, samples
        )
        as_raised = estimated_errors(raised.leaves())
    if as_leaf <= as_subtree + 0.1 and as_leaf <= as_raised + 0.1:
        node.make_leaf()
    elif as_raised <= as_subtree + 0.1:
        return prune_pessimistically(raised, table, samples, params)
    return node


def redistribute(template: Node, table: Table, samples: Samples) -> Node:
    """Return a subtree with the splits of `template`, and with statistics recomputed from the samples."""
    node = make_leaf(table, samples)
    if (old := template.rule) is None:
        return node
    cells = table.cells[old.column]
    known = [(row, fraction) for row, fraction in samples if cells[row] is not None]
    if old.kind == "numeric":
        templates, branch_of = template.children, {}
    else:  # a category that is new here fills its empty branch, which is a leaf
        branch_of = {x: branch for branch, x in enumerate(sort_values({cells[row] for row, _ in known}))}
        empty = Node(0, 0, 0, [])
        templates = [template.children[old.branch_of[x]] if x in old.branch_of else empty for x in branch_of]
    rule = SplitRule(old.kind, old.column, [0.0] * len(templates), old.threshold, branch_of)
    weights = [
        sum(f * table.weights[row] for row, f in part) for part in rule.partition_samples(table, known)[0]
    ]
    rule.fractions = [weight / sum(weights) for weight in weights]
    pairs = zip(templates, rule.partition_samples(table, samples)[0], strict=True)
    node.rule, node.children = rule, [redistribute(child, table, part) for child, part in pairs]
    return node


def shrink(node: Node, shrunk: list[float], strength: float) -> None:
    """Hierarchical shrinkage: give the node its shrunk value, and its descendants theirs."""
    for child in node.children:
        steps = [
            (new - old) / (1 + strength / node.n_samples)
            for old, new in zip(node.value, child.value, strict=True)
        ]
        shrink(child, [value + step for value, step in zip(shrunk, steps, strict=True)], strength)
    node.value = shrunk

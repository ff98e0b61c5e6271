"""Comparing a tree's arrays with the reference learner's tree.

The reference must have been fitted on the encoded matrix, so that its categories are indices.
"""

import numpy as np

from jaxtree._tree import FRACTIONAL, SplitKind, Tree

EXACT = ("kind", "feature", "threshold", "n_children", "missing_branch")
CLOSE = ("share", "n_samples", "weight", "impurity", "value")


def as_arrays(reference_tree) -> Tree:
    """The reference's tree in the form that the grower gives."""
    nodes = reference_tree.root.nodes()
    rules = [node.rule for node in nodes]
    listed = [sorted(rule.branch_of.items()) if rule else [] for rule in rules]

    def of_rules(read, in_leaf, dtype):
        values = [read(rule) if rule else None for rule in rules]
        return np.array([in_leaf if value is None else value for value in values], dtype)

    return Tree.without_gains(
        kind=of_rules(lambda rule: SplitKind[rule.kind.upper()], SplitKind.LEAF, np.uint8),
        feature=of_rules(lambda rule: rule.column, -1, np.int32),
        threshold=of_rules(lambda rule: rule.threshold, np.nan, np.float64),
        n_children=np.array([len(node.children) for node in nodes], np.int32),
        missing_branch=of_rules(lambda rule: rule.missing_branch, FRACTIONAL, np.int32),
        share=np.array([1.0] + [share for rule in rules if rule for share in rule.fractions]),
        n_samples=np.array([node.n_samples for node in nodes]),
        weight=np.array([node.weight for node in nodes]),
        impurity=np.array([node.impurity for node in nodes]),
        value=np.array([node.value for node in nodes]),
        n_listed=np.array([len(pairs) for pairs in listed], np.int32),
        listed_category=np.array([category for pairs in listed for category, _ in pairs], np.int32),
        listed_branch=np.array([branch for pairs in listed for _, branch in pairs], np.int32),
    )


def assert_same_tree(tree: Tree, reference_tree, rtol: float = 1e-9) -> None:
    """Splits must be identical, and sums equal within `rtol`. A failure shows the first node that differs.

    `reference_tree` may also be a second `Tree`.
    """
    expected = reference_tree if isinstance(reference_tree, Tree) else as_arrays(reference_tree)
    # A mean near zero is only as exact as the targets around it are large.
    floors = {"value": rtol * np.sqrt(expected.impurity[0]), "impurity": rtol**2 * expected.impurity[0]}
    for node in range(min(tree.n_nodes, expected.n_nodes)):
        found, wanted = _describe(tree, node), _describe(expected, node)
        wrong = [name for name in (*EXACT, "listed") if not _identical(found[name], wanted[name])]
        wrong += [
            name
            for name in CLOSE
            if not np.allclose(found[name], wanted[name], rtol=rtol, atol=floors.get(name, 0))
        ]
        if wrong:
            raise AssertionError(
                f"node {node} (parent {tree.parent[node]}) differs in {', '.join(wrong)}:\n"
                f"  found    {found}\n  expected {wanted}"
            )
    assert tree.n_nodes == expected.n_nodes


def _describe(tree: Tree, node: int) -> dict:
    listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
    pairs = zip(tree.listed_category[listed].tolist(), tree.listed_branch[listed].tolist(), strict=True)
    return {name: getattr(tree, name)[node].tolist() for name in EXACT + CLOSE} | {"listed": list(pairs)}


def _identical(a, b) -> bool:
    return a == b or (a != a and b != b)

"""Random trees with every kind of split, tables to send through them, and a plain walker as the oracle."""

import numpy as np

from jaxtree._runtime.arrays import first_largest
from jaxtree._tree import FRACTIONAL, SplitKind, Tree

N_CATEGORIES = (0, 0, 0, 5, 40)  # 0: a numeric column


def build_tree(nodes):
    """Build a tree from a dict for each node, breadth first. `listed` maps categories to branches."""

    def column(name, default, dtype):
        return np.array([node.get(name, default) for node in nodes], dtype)

    listed = [pair for node in nodes for pair in sorted(node.get("listed", {}).items())]
    return Tree.without_gains(
        kind=column("kind", SplitKind.LEAF, np.uint8),
        feature=column("feature", -1, np.int32),
        threshold=column("threshold", np.nan, np.float64),
        n_children=column("n_children", 0, np.int32),
        missing_branch=column("missing_branch", FRACTIONAL, np.int32),
        share=column("share", 1, np.float64),
        n_samples=column("n_samples", 1, np.float64),
        weight=column("n_samples", 1, np.float64),
        impurity=np.zeros(len(nodes)),
        value=column("value", [0], np.float64),
        n_listed=np.array([len(node.get("listed", ())) for node in nodes], np.int32),
        listed_category=np.array([category for category, _ in listed], np.int32),
        listed_branch=np.array([branch for _, branch in listed], np.int32),
    )


def random_tree(rng, max_depth=6, n_categories=N_CATEGORIES, learned=0.3, width=3):
    """Return a random tree. `learned` is the chance that a split sends missing values down one branch."""
    nodes = [{"depth": 0, "n_samples": 1000}]
    for node in nodes:  # the list grows as it is read
        node["value"] = rng.dirichlet(np.ones(width)) if width > 1 else rng.normal(size=1)
        if node["depth"] == max_depth or (node["depth"] > 1 and rng.random() < 0.2):
            continue
        node.update(_random_split(rng, n_categories))
        if rng.random() < learned:
            node["missing_branch"] = rng.integers(node["n_children"])
        for share in rng.dirichlet(np.ones(node["n_children"])):
            nodes.append({"depth": node["depth"] + 1, "share": share, "n_samples": node["n_samples"] * share})
    return build_tree(nodes)


def _random_split(rng, n_categories):
    feature = rng.integers(len(n_categories))
    if not n_categories[feature]:
        threshold = np.inf if rng.random() < 0.03 else rng.integers(-15, 15) / 10
        return {"kind": SplitKind.NUMERIC, "feature": feature, "threshold": threshold, "n_children": 2}
    kind = rng.choice([SplitKind.MULTIWAY, SplitKind.ONE_VS_REST, SplitKind.SUBSET])
    n_listed = rng.integers(2, 5 if kind == SplitKind.MULTIWAY else n_categories[feature] + 1)
    branches = {
        SplitKind.MULTIWAY: np.arange(n_listed),
        SplitKind.ONE_VS_REST: np.minimum(np.arange(n_listed), 1),
        SplitKind.SUBSET: np.r_[0, 1, rng.integers(2, size=n_listed - 2)],
    }[kind]
    listed = dict(zip(rng.permutation(n_categories[feature])[:n_listed], branches, strict=True))
    return {"kind": kind, "feature": feature, "listed": listed, "n_children": branches.max() + 1}


def random_table(rng, n_rows, n_categories=N_CATEGORIES, missing=0.15, dtype=np.float64):
    """Return an encoded table whose numbers often fall on a threshold, with some unseen categories."""
    columns = [rng.integers(-1, n, n_rows) if n else rng.normal(size=n_rows).round(1) for n in n_categories]
    table = np.column_stack(columns).astype(dtype)
    table[rng.random(table.shape) < missing] = np.nan
    return table


def walk_row(tree, row):
    """Return the fraction of the row that reaches each node, and the fraction that ends in each."""
    reached, ended = np.zeros(tree.n_nodes), np.zeros(tree.n_nodes)
    waiting = [(0, 1.0)]
    while waiting:
        node, fraction = waiting.pop()
        reached[node] = fraction
        branch, first = _branch(tree, node, row), tree.first_child[node]
        if branch is None:
            ended[node] = fraction
        elif branch == FRACTIONAL:
            waiting += [(c, fraction * tree.share[c]) for c in range(first, first + tree.n_children[node])]
        else:
            waiting.append((first + branch, fraction))
    return reached, ended


def _branch(tree, node, row):
    kind = tree.kind[node]
    if kind == SplitKind.LEAF:
        return None
    value = row[tree.feature[node]]
    if np.isnan(value):
        return tree.missing_branch[node]
    if kind == SplitKind.NUMERIC:
        value = 0.0 if abs(value) < np.finfo(row.dtype).tiny else float(value)
        threshold, limits = float(tree.threshold[node]), np.finfo(row.dtype)
        if float(limits.tiny) <= abs(threshold) <= float(limits.max):
            threshold = float(row.dtype.type(threshold))  # it is rounded as the row was
        return 0 if value <= threshold else 1
    listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
    branches = tree.listed_branch[listed][tree.listed_category[listed] == value]
    if len(branches):
        return branches[0]
    if kind == SplitKind.SUBSET:
        return tree.missing_branch[node]
    return 1 if kind == SplitKind.ONE_VS_REST else None


def walk_table(trees, table):
    """Return mean values [row, class], heaviest ends [row, tree], and each tree's visits [row, node]."""
    values, ends, visits = 0, [], []
    for tree in trees:
        reached, ended = map(np.array, zip(*(walk_row(tree, row) for row in table), strict=True))
        values = values + ended @ tree.value / len(trees)
        ends.append(first_largest(ended))
        visits.append(reached)
    return values, np.column_stack(ends), visits

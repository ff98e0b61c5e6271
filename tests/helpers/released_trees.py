"""Models whose trees must never change, and digests of them as version 0.1 grew them.

To write the digests, with that version installed: python tests/helpers/released_trees.py
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

import jaxtree

DIGESTS = Path(__file__).with_suffix(".json")
_SPLIT = ("kind", "feature", "threshold", "n_children", "missing_branch", "listed_category", "listed_branch")


def tables(n_rows, missing):
    """X, and targets by name. `RandomState` gives the same numbers in every version of NumPy."""
    random = np.random.RandomState(n_rows)
    numbers, labels = random.uniform(-1, 1, (n_rows, 5)), random.randint(0, [3, 12], (n_rows, 2))
    value = 3 * numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + (labels % 3 == 1).sum(axis=1)
    value += random.uniform(-1, 1, n_rows)
    X = pd.DataFrame(numbers.round(3), columns=list("abcde"))
    X["few"], X["many"] = (pd.Series(own).map("c{}".format) for own in labels.T)
    targets = {"two": value > 0.6, "three": np.digitize(value, [0, 1.2]), "number": value}
    return X.mask(random.uniform(size=X.shape) < missing), targets, random.randint(0, 8, n_rows) / 4


def fits():
    """By name: an estimator, and the arguments of `fit`."""
    (X, y, weights), (large, large_y, _) = tables(900, missing=0.05), tables(30_000, missing=0)
    tree, forest = jaxtree.DecisionTreeClassifier, jaxtree.RandomForestClassifier
    return {
        "gini": (tree(), (X, y["three"], weights)),
        "best first": (tree(max_leaf_nodes=40), (X, y["three"], weights)),
        "drawn columns": (tree(max_features=3, random_state=5), (X, y["three"], weights)),
        "learned": (tree(criterion="entropy", missing="learned"), (X, y["two"])),
        "regression": (jaxtree.DecisionTreeRegressor(min_samples_leaf=2), (X, y["number"])),
        "c4.5": (jaxtree.C45Classifier(), (X, y["three"])),
        "j48": (jaxtree.J48Classifier(), (X, y["three"])),
        "forest": (forest(n_estimators=5, random_state=1), (X, y["three"])),
        "forest of regressors": (
            jaxtree.RandomForestRegressor(n_estimators=4, max_features=3, random_state=2),
            (X, y["number"]),
        ),
        "binned": (tree(), (large, large_y["two"])),
        "binned regression": (jaxtree.DecisionTreeRegressor(max_depth=9), (large, large_y["number"])),
        "binned forest": (forest(n_estimators=3, max_depth=12, random_state=3), (large, large_y["two"])),
    }


def digests(model):
    """Return a digest of each tree's splits and row counts."""

    def of_tree(tree):
        arrays = [*(getattr(tree, name) for name in _SPLIT), tree.n_samples.round(6)]
        text = json.dumps([array.tolist() for array in arrays])
        return f"{tree.n_nodes} nodes, {hashlib.sha256(text.encode()).hexdigest()[:16]}"

    return [of_tree(tree) for tree in model._trees]


if __name__ == "__main__":
    found = {name: digests(model.fit(*arguments)) for name, (model, arguments) in fits().items()}
    DIGESTS.write_text(json.dumps(found, indent=2) + "\n")

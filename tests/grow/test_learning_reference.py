"""Every way of learning gives the reference learner's tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxtree import reference
from jaxtree._tree import FittedTree
from tests.helpers.learning_cases import CASES, OF_CLASSES, estimator, table
from tests.helpers.oracle import as_arrays, assert_same_tree

# The share of missing values, whether rows are weighted, and more parameters.
SETTINGS = [
    (0.0, False, {}),
    (0.1, True, {"max_depth": 5}),
    (0.1, False, {"missing": "learned", "max_leaf_nodes": 14}),
    (0.1, True, {"missing": "learned", "categorical_split": "multiway", "min_samples_leaf": 4}),
    (0.1, False, {"categorical_split": "one_vs_rest", "max_depth": 4, "min_samples_leaf": 3}),
    (0.0, True, {"reuse_features": False, "ccp_alpha": 0.003}),
]


def check(name, seed, missing, is_weighted, more, validates=False, **sizes):
    model, kind = estimator(name, **more)
    X, targets = table(seed, missing=missing, **sizes)
    weights = np.random.default_rng(seed).choice([0.3, 1, 2.7], len(X)) if is_weighted else None
    X_val, held_out = table(seed + 100, missing=missing, **sizes)
    validation = {"X_val": X_val, "y_val": held_out[kind]} if validates else {}
    (tree,) = model.fit(X, targets[kind], weights, **validation)._trees

    parameters = {**CASES[name][1], **more, "ordered_features": "from_dtype"}
    expected = reference.fit(
        X, targets[kind], weights, **validation, **parameters, is_regression=kind not in OF_CLASSES
    )
    assert_allclose_or_equal(model.predict(X_val), np.array(expected.predict(X_val)))
    nodes = expected.root.nodes()
    for rule in (node.rule for node in nodes if node.rule):
        column = tree.schema.columns[rule.column]
        rule.branch_of = {column.codes_of([value])[0]: branch for value, branch in rule.branch_of.items()}
    assert_same_tree(tree, FittedTree.from_tree(as_arrays(expected), tree.schema, tree.classes), rtol=1e-7)
    gains = [node.gain if node.rule else 0 for node in nodes]
    assert_allclose(tree.gain, gains, atol=1e-9 * tree.impurity.max())


def assert_allclose_or_equal(found, expected):
    if found.dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-9)
    else:
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("name", CASES)
def test_growing(name):
    for seed, setting in enumerate(SETTINGS):
        check(name, seed, *setting)


@pytest.mark.parametrize("pruning", ["pre", "reduced_error", "cost_complexity"])
@pytest.mark.parametrize(
    "name", ["several numbers", "several classes", "monotonic classes", "costs of three"]
)
def test_pruning(name, pruning):
    more = {"pruning": pruning, "max_depth": 4}
    if CASES[name][0] in OF_CLASSES:
        more["ccp_cost"] = "error"
    check(name, 7, 0.1, True, more, validates=True)

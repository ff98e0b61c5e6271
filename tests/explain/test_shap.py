"""`shap_values`, against the definition and against shap."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import jaxtree
from jaxtree._explain.shap import base_value, tree_shap
from jaxtree._runtime.kernel import recording
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FRACTIONAL
from tests.helpers.export_cases import MODELS, answers, chain, fitted, sparse_fitted
from tests.helpers.lowering import assert_lower_for_cuda
from tests.helpers.random_trees import _branch, random_table, random_tree


def knowing(tree, row, known, node=0):
    """The prediction when a split on any other feature follows the training weights."""
    if tree.is_leaf[node]:
        return tree.value[node]
    children = np.arange(tree.n_children[node]) + tree.first_child[node]
    if tree.feature[node] not in known:
        parts = tree.weight[children] / tree.weight[node]
    elif (branch := _branch(tree, node, row)) is None:
        return tree.value[node]
    else:
        parts = tree.share[children] if branch == FRACTIONAL else children == children[branch]
    return sum(
        part * knowing(tree, row, known, child) for child, part in zip(children, parts, strict=True) if part
    )


def by_definition(trees, row):
    n = len(row)
    subsets = [frozenset(s) for size in range(n + 1) for s in itertools.combinations(range(n), size)]
    worth = {s: np.mean([knowing(tree, row, s) for tree in trees], axis=0) for s in subsets}
    return [
        sum((worth[s | {j}] - worth[s]) / n / math.comb(n - 1, len(s)) for s in subsets if j not in s)
        for j in range(n)
    ], worth[frozenset()]


@pytest.mark.parametrize(
    ("seed", "backend"), [*((seed, "numpy") for seed in range(6)), (6, "loops"), (7, "arrays")]
)
def test_the_values_are_shapleys(seed, backend):
    random = np.random.default_rng(seed)
    trees = [random_tree(random, max_depth=5) for _ in range(1 + seed % 2)]
    table = random_table(random, 8)
    found = tree_shap(trees, table, Runtime.from_params(backend=backend))
    for row, values in zip(table, found, strict=True):
        expected, start = by_definition(trees, row)
        np.testing.assert_allclose(values, expected, rtol=0, atol=1e-13)
    np.testing.assert_allclose(base_value(trees), start)


@pytest.mark.parametrize("backend", ["loops", "arrays"])
def test_kernels_agree_with_numpy_over_many_batches_and_chunks(backend):
    random = np.random.default_rng(0)
    trees, table = [random_tree(random, max_depth=7) for _ in range(6)], random_table(random, 300)
    assert sum(tree.n_leaves for tree in trees) > 500
    found, expected = (
        tree_shap(trees, table, Runtime.from_params(backend=one)) for one in (backend, "numpy")
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13)


def test_the_array_kernel_lowers_for_a_gpu():
    random = np.random.default_rng(7)
    with recording() as events:
        tree_shap(
            [random_tree(random, max_depth=5)], random_table(random, 8), Runtime.from_params(backend="arrays")
        )
    assert_lower_for_cuda(events)


@pytest.mark.parametrize("name", MODELS)
def test_they_add_up_to_the_prediction(name):
    model, X = fitted(name)
    values, start = model.shap_values(X), model.expected_value_
    if name == "two labels":
        totals = [own.sum(axis=1) + base for own, base in zip(values, start, strict=True)]
    else:
        assert values.shape[:2] == X.shape and values.ndim == 2 + np.ndim(start)
        totals = (values.sum(axis=1) + start).T if name == "two means" else [values.sum(axis=1) + start]
    for total, (_, predicted, classes, probabilities) in zip(totals, answers(model, X), strict=True):
        np.testing.assert_allclose(total, predicted if classes is None else probabilities, rtol=0, atol=1e-12)


def test_a_deep_tree_and_a_sparse_table():
    model, X = chain(300)
    np.testing.assert_allclose(
        model.shap_values(X[:9])[:, 0] + model.expected_value_, model.predict_proba(X[:9]), atol=1e-12
    )
    model, X, _ = sparse_fitted()
    np.testing.assert_array_equal(model.shap_values(X), model.shap_values(X.toarray()))


def test_a_path_through_many_columns_loses_no_precision():
    X = np.eye(80)
    model = jaxtree.DecisionTreeRegressor().fit(X, np.arange(80) % 2)
    assert model.get_depth() == 40
    np.testing.assert_allclose(
        model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X), atol=1e-13
    )


@pytest.mark.parametrize(
    "model",
    [
        jaxtree.DecisionTreeClassifier(max_depth=10, missing="learned"),
        jaxtree.DecisionTreeRegressor(missing="learned"),
        jaxtree.RandomForestClassifier(n_estimators=4, class_weight="balanced", random_state=0),
        jaxtree.ExtraTreesRegressor(n_estimators=3, max_depth=6, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_they_equal_shaps(model):
    shap, random = pytest.importorskip("shap"), np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 12)).astype(np.float32)).add_prefix("c")
    y = np.digitize(X["c0"] * X["c1"] + X["c2"] + random.normal(size=300), [-1, 0.5])
    X = X.mask(random.random(X.shape) < 0.05)
    peer = shap.TreeExplainer(model.fit(X, y).to_sklearn())
    np.testing.assert_allclose(model.shap_values(X), peer.shap_values(X), rtol=0, atol=1e-9, strict=True)
    np.testing.assert_allclose(model.expected_value_, peer.expected_value, rtol=0, atol=1e-9)


def test_an_unfitted_model_says_so():
    model = jaxtree.J48Classifier()
    assert not hasattr(model, "expected_value_")
    for method in (model.shap_values, model.explain, lambda _: model.to_sklearn()):
        with pytest.raises(NotFittedError):
            method([[1]])


def test_small_work_does_not_import_jax():
    program = """
import sys, jaxtree
X, y = jaxtree.datasets.load_watermelon(missing=True)
model = jaxtree.C45Classifier().fit(X, y)
model.shap_values(X), model.explain(X), jaxtree.export_sql(model), jaxtree.export_onnx(model)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_values_follow_the_columns_given():
    X = pd.DataFrame({"debt": [0, 0, 1, 1], "shoe": [40, 41, 40, 41]})
    model = jaxtree.DecisionTreeRegressor().fit(X, [0, 0, 2, 2])
    found = model.shap_values(X.assign(extra="a")[["shoe", "extra", "debt"]])
    np.testing.assert_allclose(found, [[0, 0, -1], [0, 0, -1], [0, 0, 1], [0, 0, 1]])

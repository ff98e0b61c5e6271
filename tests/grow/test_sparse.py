"""A sparse table gives the tree that its dense twin does."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import jaxtree
from jaxtree._grow import GrowthParams
from tests.helpers.tables import assert_identical, grown, noisy_table, random_table


def mostly_zeros(table, seed):
    rng, matrix = np.random.default_rng(seed), table.matrix - table.matrix.dtype.type(0.3)
    matrix[rng.random(matrix.shape) < rng.choice([0, 0.5, 0.8, 0.95, 1], matrix.shape[1])] = 0
    return table._replace(matrix=matrix)


def assert_same_as_dense(table, rules, max_bins=None):
    stored = table._replace(matrix=sparse.csr_array(table.matrix))
    assert_identical(grown(stored, rules, max_bins), grown(table, rules, max_bins))


@pytest.mark.parametrize(
    ("n_classes", "weights", "missing", "rules"),
    [
        (2, None, False, GrowthParams()),
        (2, None, False, GrowthParams(max_features=2, reuse_features=False)),
        (3, "real", True, GrowthParams("gain_ratio", missing="learned", min_samples_leaf=2)),
        (0, "real", True, GrowthParams("squared_error")),
        (2, None, True, GrowthParams("j48", "multiway")),
    ],
)
def test_random_tables(n_classes, weights, missing, rules):
    for seed in range(12):
        table = random_table(seed, n_classes, weights, missing, categories=(), levels=(2, 4, 9, 30, 6, 6, 6))
        assert_same_as_dense(mostly_zeros(table, seed), rules, max_bins=[None, 5][seed % 2])


def test_a_table_whose_bins_come_from_a_sample():
    assert_same_as_dense(mostly_zeros(noisy_table(70_000, 2), 1), GrowthParams(max_depth=5), "auto")


@pytest.mark.parametrize("backend", ["loops", "arrays"])
def test_other_back_ends(backend):
    table = mostly_zeros(random_table(0, 2, categories=(), levels=(2, 4, 9, 30, 6, 6, 6)), 3)
    stored = table._replace(matrix=sparse.csr_array(table.matrix))
    assert_identical(grown(stored, GrowthParams(), backend=backend), grown(table, GrowthParams()))


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array])
def test_stored_zeros_duplicates_and_unsorted_indices(layout):
    data, indices = [2.0, 0, -1, 3, 1, np.nan, -4, 4, 5], [1, 0, 1, 2, 0, 3, 2, 2, 1]
    X, y = layout((data, indices, [0, 3, 5, 6, 9]), shape=(4, 4)), [0, 1, 2, 3]
    model, dense = jaxtree.DecisionTreeClassifier(missing="learned").fit(X, y), X.toarray()
    assert X.indices.tolist() == indices
    assert_identical(*model._trees, *clone(model).fit(dense, y)._trees)
    assert model.predict(X).tolist() == y


def test_split_scores():
    X, y = sparse.random_array((60, 70), density=0.2, rng=0), np.arange(60) % 2
    assert jaxtree.split_scores(X.tocsr(), y).equals(jaxtree.split_scores(X.toarray(), y))


def test_nothing_stored():
    assert jaxtree.DecisionTreeClassifier().fit(sparse.csr_array((6, 3)), [0, 1] * 3).get_n_leaves() == 1


def test_the_table_is_never_dense():
    X = sparse.random_array((20_000, 100_000), density=2e-5, format="csr", rng=0)  # 16 GB if dense
    y = X[:, :500].sum(axis=1) > 0
    tracemalloc.start()
    model = jaxtree.DecisionTreeClassifier(max_depth=3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28
    assert 0 <= model._trees[0].feature[0] < 500

"""The rules trace under `jit` with no scatter or sort, and give NumPy's results."""

import chex
import jax
import numpy as np
import pytest

from jaxtree._distributed.processes import Processes
from jaxtree._grow import GrowthParams
from jaxtree._grow.criteria import make_criterion
from jaxtree._grow.criteria.base import Candidates, FeatureInfo, Statistics, Totals
from jaxtree._grow.criteria.classification import J48, GainRatio, Gini
from jaxtree._grow.sampling import mix, shuffled_column, shuffled_position
from jaxtree._grow.selection import PackedSplits, select_dense, select_ragged, unpack_splits
from jaxtree._grow.state import (
    N_SPLIT_FIELDS,
    NO_SPLIT,
    NodeStats,
    Samples,
    Scales,
    SearchedPairs,
    SearchResult,
    SplitInfo,
    fixed_point_scales,
    pack_columns,
    stats_by_pair,
)
from jaxtree._runtime.jax_namespace import JAX
from jaxtree._runtime.namespace import NUMPY
from jaxtree._runtime.runtime import Runtime
from tests.helpers import own_criteria

N_NODES, N_FEATURES, NODE_SIZE = 40, 6, 30


@pytest.fixture(autouse=True)
def in_64_bits():
    chex.clear_trace_counter()
    with jax.enable_x64(True):
        yield


def compare_with_numpy(rule, cases, rtol=0.0):
    """Run `rule(xp, *case)` on each case with both namespaces, and return NumPy's results."""
    traced = jax.jit(chex.assert_max_traces(lambda *arrays: rule(JAX, *arrays), n=1))
    results = [rule(NUMPY, *case) for case in cases]
    for case, expected in zip(cases, results, strict=True):
        found = traced(*case)
        chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
        chex.assert_trees_all_close(found, expected, rtol=rtol)
    text = traced.lower(*cases[0]).as_text()
    assert "stablehlo.scatter" not in text and "stablehlo.sort" not in text
    return results


@pytest.mark.parametrize("size", [1, 7, 28])
def test_the_feature_shuffle(size):
    def there_and_back(xp, path_hash, position):
        column = shuffled_column(xp, path_hash, position, size)
        return column, shuffled_position(xp, path_hash, column, size)

    position = np.arange(size)[:, None]
    cases = [(mix(np.arange(first, first + 50, dtype=np.uint64)), position) for first in (0, 50)]
    for column, back in compare_with_numpy(there_and_back, cases):
        chex.assert_shape(column, (size, 50))
        assert (back == position).all()


def random_candidates(seed):
    """Return splits [node, feature] with ties, padding and a node with none, and the nodes' statistics."""
    rng, shape = np.random.default_rng(seed), (N_NODES, N_FEATURES)
    rows = rng.integers(1, 5, (N_SPLIT_FIELDS, *shape)).astype(float)
    splits = SplitInfo.view(rows)
    splits.gain[:] = rng.choice([NO_SPLIT, 0, 0.25, 0.5], shape)
    splits.gain[0] = NO_SPLIT
    feature = rng.permuted(np.tile(np.arange(N_FEATURES), (N_NODES, 1)), axis=1)
    feature[rng.random(shape) < 0.2] = -1
    one = np.ones(N_NODES)
    return splits._replace(feature=feature), NodeStats(
        one, one, 0 * one, one, one, 20 * one, 90 * one, one, one
    )


@pytest.mark.parametrize("criterion", [Gini(2), GainRatio(2), J48(2)])
def test_the_dense_selection_is_the_ragged_one(criterion):
    n_categories = np.array([0, 0, 0, 3, 40, 5])
    features = FeatureInfo(
        np.array([4, 0, 2, 5, 1, 3]), n_categories, n_categories, np.array(0), np.array(0.2)
    )

    def select(xp, splits, stats, features):
        return select_dense(criterion, Candidates(xp, splits, stats, features, None))

    cases = [(*random_candidates(seed), features) for seed in range(3)]
    for (splits, stats, _), dense in zip(cases, compare_with_numpy(select, cases), strict=True):
        result = SearchResult(splits.pack(NUMPY).reshape(N_SPLIT_FIELDS, -1))
        pairs = SearchedPairs(np.arange(N_NODES).repeat(N_FEATURES), splits.feature.ravel(), result)
        none = PackedSplits.empty(np.full(N_NODES, 20), 0)
        packed = select_ragged(NUMPY, criterion, none, [pairs], stats.pack(), features, None)
        ragged = unpack_splits(NUMPY, None, packed)
        np.testing.assert_array_equal(dense.gain, ragged.gain)
        np.testing.assert_array_equal(dense.n_branches, ragged.n_branches)
        has_split = ragged.n_branches > 0
        assert 0 < has_split.sum() < N_NODES
        for name in SplitInfo._fields[: N_SPLIT_FIELDS + 1]:
            np.testing.assert_array_equal(getattr(dense, name)[has_split], getattr(ragged, name)[has_split])


def classes(rng, size):
    return np.append(np.zeros(NODE_SIZE, int), rng.integers(0, 3, size - NODE_SIZE))  # the first node is pure


def counts(rng, size):
    return 1.0 + rng.poisson(3, size)


def two_ranges(rng, size):
    return rng.normal(size=(size, 2)) * [1, 1e-3]  # the second is summed again on a finer scale


CRITERIA = {
    "gini": (GrowthParams("gini"), 3, classes),
    "entropy": (GrowthParams("entropy"), 3, classes),
    "costs": (GrowthParams(cost_matrix=((0, 1, 2), (1, 0, 1), (5, 5, 0))), 3, classes),
    "squared error": (GrowthParams("squared_error"), 0, counts),
    "poisson": (GrowthParams("poisson"), 0, counts),
    "two outputs": (GrowthParams("squared_error"), 0, two_ranges),
    "a user's": (GrowthParams(own_criteria.Gini()), 3, classes),
}


@pytest.mark.parametrize("name", CRITERIA)
def test_a_criterion_describes_nodes(name):
    params, n_classes, make_targets = CRITERIA[name]
    size, cases = N_NODES * NODE_SIZE, []
    for seed in range(2):
        targets = make_targets(np.random.default_rng(seed), size)
        criterion, target = make_criterion(
            params, targets, n_classes, Processes.from_runtime(Runtime.from_params())
        )
        weight = np.ones(size)
        weight[-1] = 1e6  # so that the last node's mean is far from the middle of its range
        samples = Samples(np.arange(size), target, weight, None)
        cases.append((samples.map(lambda field: field.reshape(N_NODES, NODE_SIZE).T),))
    statistics = Statistics(criterion.for_totals(), is_integer=False, counts_rows=False)

    def describe(xp, samples):
        def sum_on(_, scales):
            terms = statistics.terms(xp, samples, scales)
            by_statistic = (
                sum(xp.where(term.statistic == index, term.amount, 0) for term in terms)
                for index in range(statistics.size)
            )
            return xp.stack([amounts.sum(axis=0) for amounts in by_statistic])

        extremes = xp.stack([values.max(axis=0) for values in statistics.bounds(xp, samples)])
        scales = Scales(*fixed_point_scales(xp, False, xp.full(N_NODES, NODE_SIZE), extremes))
        return statistics.criterion.describe(xp, Totals(sum_on(None, scales), scales, extremes, sum_on))

    for description in compare_with_numpy(describe, cases, rtol=1e-7):
        chex.assert_shape([description.impurity, description.is_pure], (N_NODES,))
        assert description.is_pure.sum() == (1 if n_classes else 0)


def test_node_statistics_survive_packing():
    stats = NodeStats(*np.random.default_rng(0).random((12, 3)))
    column, directions = np.array([[2, 0], [1, 2], [0, 1]]), (1, -1, 0)
    blocks = np.vstack([stats.pack(), pack_columns(column.T, directions)])
    (pairs,) = compare_with_numpy(lambda xp, rows: NodeStats.unpack(stats_by_pair(xp, rows, 2)), [(blocks,)])
    np.testing.assert_array_equal(pairs.salt, stats.salt.repeat(2))
    np.testing.assert_array_equal(pairs.column, column.ravel())
    np.testing.assert_array_equal(pairs.direction, np.take(directions, column.ravel()))

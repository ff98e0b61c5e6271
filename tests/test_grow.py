"""What the reference cannot check: peers, threads, batches, sampled columns and the fragment budget."""

import chex
import jax
import numpy as np
import pytest
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxtree
from jaxtree._grow import Rules, Sample, buffer, candidates, groups, route
from jaxtree._grow.kernels.criteria import surprise
from jaxtree._grow.kernels.platform import Platform
from jaxtree._runtime import Runtime
from tests.tables import assert_identical, grown, noisy_table, random_table

KERNELS = [
    (groups, "histograms"),
    (groups, "regroup"),
    (groups, "node_totals"),
    (candidates, "search_histograms"),
    (candidates, "search_entries"),
]


@pytest.mark.parametrize(("n_classes", "criterion"), [(2, "gini"), (2, "entropy"), (0, "squared_error")])
def test_same_tree_as_scikit_learn(n_classes, criterion):
    table = noisy_table(2000, n_classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, 2000)  # so that nothing ties
    tree = grown(table._replace(weights=weights), Rules(criterion, max_depth=7, min_samples_leaf=15))
    peer = sklearn_tree.DecisionTreeClassifier if n_classes else sklearn_tree.DecisionTreeRegressor
    peer = peer(criterion=criterion, max_depth=7, min_samples_leaf=15, random_state=0)
    peer = peer.fit(table.matrix, table.targets, weights).tree_
    order = [0]
    for node in order:
        order += [peer.children_left[node], peer.children_right[node]] if peer.feature[node] >= 0 else []
    np.testing.assert_array_equal(tree.feature, np.maximum(peer.feature[order], -1))
    np.testing.assert_array_equal(tree.n_samples, peer.n_node_samples[order])
    np.testing.assert_allclose(tree.threshold[~tree.is_leaf], peer.threshold[order][~tree.is_leaf], rtol=1e-6)
    np.testing.assert_allclose(tree.value, peer.value[order, :, 0] if not n_classes else peer.value[order, 0])
    np.testing.assert_allclose(tree.impurity, peer.impurity[order], atol=1e-9)


def test_digits_accuracy_is_scikit_learns():
    X, y = load_digits(return_X_y=True)
    differences = []
    for seed in range(10):
        X_fit, X_test, y_fit, y_test = train_test_split(X, y, random_state=seed)
        ours = jaxtree.DecisionTreeClassifier(max_depth=10).fit(X_fit, y_fit)
        theirs = sklearn_tree.DecisionTreeClassifier(max_depth=10, random_state=seed).fit(X_fit, y_fit)
        differences.append(ours.score(X_test, y_test) - theirs.score(X_test, y_test))
    assert abs(np.mean(differences)) <= 0.02


def test_threads_and_row_order_change_no_bit():
    table = random_table(0, 0, None, True, n_rows=20_000)
    rules = Rules("squared_error", max_depth=9)
    tree = grown(table, rules, runtime=Runtime.of(n_jobs=1))
    assert_identical(tree, grown(table, rules, runtime=Runtime.of(n_jobs=5)))
    order = np.random.default_rng(0).permutation(20_000)
    assert_identical(
        tree, grown(table._replace(matrix=table.matrix[order], targets=table.targets[order]), rules)
    )


def test_trees_grown_together_equal_trees_grown_alone():
    table, rng = random_table(3, 2, n_rows=200), np.random.default_rng(0)
    samples = [Sample(rng.poisson(1, 200).astype(float), seed) for seed in range(5)]
    rules = Rules(max_features=2, max_leaf_nodes=20)
    for sample, tree in zip(samples, grown(table, rules, samples=samples), strict=True):
        assert_identical(tree, *grown(table, rules, samples=[sample]))


def test_columns_are_drawn_evenly_and_until_one_has_a_test():
    table = noisy_table(200, 2)
    samples = [Sample(seed=seed) for seed in range(1600)]
    roots = [tree.feature[0] for tree in grown(table, Rules(max_features=1, max_depth=1), samples=samples)]
    assert np.abs(np.bincount(roots) - 200).max() < 55  # four deviations
    table.matrix[:, :3] = 1
    for tree in grown(table, Rules(max_features=1), samples=samples[:5]):
        assert not tree.impurity[tree.is_leaf].any()


@pytest.mark.parametrize("split", ["subset", "multiway"])
def test_fragments_stay_within_twice_the_budget(split, monkeypatch):
    table, sizes = random_table(2, 2, n_rows=250), []
    table.matrix[np.random.default_rng(0).random(table.matrix.shape) < 0.6] = np.nan
    monkeypatch.setattr(route, "LEAST_BUDGET", 0)
    monkeypatch.setattr(route, "BUDGET_PER_ROW", 2)
    real_route = route.Router.route

    def measured(*args):
        children = real_route(*args)
        sizes.append(children.size.sum())
        return children

    monkeypatch.setattr(route.Router, "route", measured)
    with pytest.warns(UserWarning, match="fragments") as caught:
        tree = grown(table, Rules(categorical_split=split))
    assert len(caught) == 1
    assert 250 < max(sizes) <= 2 * 500
    below = np.bincount(tree.parent[1:], tree.weight[1:], tree.n_nodes)
    np.testing.assert_allclose(below[~tree.is_leaf], tree.weight[~tree.is_leaf])


def test_each_kernel_is_traced_once_for_any_depth_or_similar_table(monkeypatch):
    chex.clear_trace_counter()
    for module, name in KERNELS:
        kernel = getattr(module, name)
        n_static = 4 if name == "search_entries" else 3 if "histograms" in name else 2
        capped = chex.assert_max_traces(kernel.__wrapped__, n=1)
        monkeypatch.setattr(module, name, jax.jit(capped, static_argnums=tuple(range(n_static))))
    leaves = [
        grown(noisy_table(n_rows, 2, seed=n_rows), Rules(max_depth=depth, min_samples_leaf=least)).n_leaves
        for n_rows, depth, least in [(5000, 3, 1), (4400, None, 1), (5600, 12, 7)]
    ]
    assert leaves[0] == 8 < leaves[2] < leaves[1]


def test_a_histogram_has_its_shape_and_counts_every_cell(monkeypatch):
    seen = []

    def checked(platform, channels, block, words, entries, packed, slots):
        sums = kernel(platform, channels, block, words, entries, packed, slots)
        n_nodes, tile = platform.histogram_nodes(channels, block)
        chex.assert_shape(sums, (n_nodes // tile, block.n_codes, 2, tile * 8))
        chex.assert_type(sums, np.int32)
        seen.append(np.asarray(sums).sum() == np.asarray(packed)[0, -1] * 8)
        return sums

    kernel = groups.histograms
    monkeypatch.setattr(groups, "histograms", checked)
    grown(noisy_table(5000, 2), Rules(max_depth=3))
    assert len(seen) >= 3 and all(seen)


@pytest.mark.parametrize("is_cpu", [True, False])
def test_sort_handles_every_length(is_cpu):
    keys = np.random.default_rng(0).integers(0, 50, (71, 5), dtype=np.int32)
    sort = jax.jit(Platform.choose(is_cpu, 1).sort)
    for length in range(71):
        np.testing.assert_array_equal(sort(keys, length)[:length], np.sort(keys[:length], axis=0))


def test_logarithm_is_accurate_also_near_one():
    rng = np.random.default_rng(0)
    count, rest = (2 ** rng.uniform(0, 61, (2, 5000))).astype(np.int64)
    with jax.enable_x64(True):
        found = jax.jit(surprise)(count, count + rest)
    np.testing.assert_allclose(found, count * np.log1p(rest / count) / np.log(2), rtol=1e-14)


def test_a_level_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ENTRIES", 100)
    with pytest.raises(ValueError, match=r"200 rows and fragments .* limit is 100"):
        grown(noisy_table(200, 2), Rules())


def test_too_many_bins_for_the_classes_are_refused():
    table = noisy_table(20_000, 4096, n_columns=3)
    with pytest.raises(ValueError, match="Lower max_bins"):
        grown(table, Rules())

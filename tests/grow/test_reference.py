"""On NumPy, the grower's trees equal the reference learner's."""

from dataclasses import replace

import numpy as np
import pytest

from jaxtree._grow import Bag, GrowthParams
from jaxtree._grow.backends.arrays import ArraysBackend
from jaxtree._grow.sampling import FeatureSampler
from jaxtree._tree import FRACTIONAL
from tests.helpers.oracle import as_arrays, assert_same_tree
from tests.helpers.tables import binned, by_reference, grown, noisy_table, random_table

# Together they pair every criterion with every kind of test.
VARIANTS = {
    "gini-subset": (2, None, False, GrowthParams()),
    "gini-subset-classes-fractional": (3, "real", True, GrowthParams()),
    "gini-one-learned": (3, "whole", True, GrowthParams("gini", "one_vs_rest", "learned")),
    "gini-multiway-learned": (5, None, True, GrowthParams("gini", "multiway", "learned")),
    "entropy-subset-learned": (3, "real", True, GrowthParams("entropy", "subset", "learned")),
    "entropy-one-fractional": (2, None, True, GrowthParams("entropy", "one_vs_rest")),
    "entropy-multiway": (2, None, False, GrowthParams("entropy", "multiway", epsilon=1e-6)),
    "ratio-subset-learned": (2, None, True, GrowthParams("gain_ratio", "subset", "learned")),
    "ratio-one": (3, "whole", False, GrowthParams("gain_ratio", "one_vs_rest")),
    "ratio-multiway-fractional": (3, "whole", True, GrowthParams("gain_ratio", "multiway", epsilon=1e-6)),
    "squares-subset-fractional": (0, None, True, GrowthParams("squared_error")),
    "squares-one-learned": (0, "real", True, GrowthParams("squared_error", "one_vs_rest", "learned")),
    "squares-multiway-fractional": (0, "real", True, GrowthParams("squared_error", "multiway")),
    "gini-subset-auto": (3, "real", True, GrowthParams(missing="auto")),
    "ratio-multiway-auto": (2, None, True, GrowthParams("gain_ratio", "multiway", "auto")),
    "squares-one-auto": (0, "whole", True, GrowthParams("squared_error", "one_vs_rest", "auto")),
    "j48": (3, "whole", True, GrowthParams("j48", "multiway")),
}
LIMITS = [
    {},
    {"max_depth": 3},
    {"min_samples_split": 9},
    {"min_samples_leaf": 4},
    {"min_weight_fraction_leaf": 0.06},
    {"min_impurity_decrease": 0.0131},
    {"max_leaf_nodes": 9},
    {"epsilon": 0.171},
]


def check(name, seeds, limits=LIMITS, **table_options):
    n_classes, weights, missing, rules = VARIANTS[name]
    for seed in seeds:
        table = random_table(seed, n_classes, weights, missing, **table_options)
        limited = replace(rules, **limits[seed // 2 % len(limits)])
        if rules.criterion == "j48":
            limited = replace(rules, min_objects=1 + seed % 3)
        try:
            assert_same_tree(grown(table, limited), by_reference(table, limited))
        except AssertionError as error:
            error.add_note(f"seed {seed}, {limited}")
            raise


@pytest.mark.parametrize("name", VARIANTS)
def test_from_sorted_samples(name):
    check(name, range(2 * len(LIMITS)))


@pytest.mark.parametrize(
    "name",
    [
        "gini-subset",
        "entropy-subset-learned",
        "squares-subset-fractional",
        "ratio-multiway-fractional",
        "j48",
    ],
)
def test_from_histograms(name, monkeypatch):
    monkeypatch.setattr(ArraysBackend, "largest_small_node", lambda *_: 0)
    check(name, range(40, 52), [{}])


@pytest.mark.parametrize("name", ["gini-subset-classes-fractional", "squares-multiway-fractional"])
def test_each_column_once_on_a_path(name):
    check(name, range(8), [{"reuse_features": False}])


@pytest.mark.parametrize("name", ["gini-subset", "squares-subset-fractional"])
def test_large_nodes_with_subtracted_histograms(name):
    check(name, [0, 1], [{"max_depth": 4}], n_rows=20_000)


def test_each_column_once_among_few_categories_and_many_values():
    check(
        "gini-subset", range(3), [{"reuse_features": False}], n_rows=600, categories=(2, 4), levels=(500, 900)
    )


def test_more_values_and_categories_than_a_byte_holds():
    check("gini-subset", [0], [{"min_samples_leaf": 2}], n_rows=2500, categories=(400,), levels=(10**6, 4))


def test_gain_ratio_over_columns_in_several_blocks():
    check("ratio-one", range(3), [{"max_depth": 3}], levels=(5,) * 70, categories=(3,))


def test_weights_of_very_different_sizes():
    for seed in range(6):
        table = random_table(seed, 3, "real", True)
        scale = 10.0 ** np.random.default_rng(seed).integers(-2, 3, len(table.weights)) * 1e-200
        table = table._replace(weights=table.weights * scale)
        assert_same_tree(grown(table, GrowthParams()), by_reference(table, GrowthParams()))


@pytest.mark.parametrize(
    ("n_classes", "rules"), [(3, GrowthParams()), (0, GrowthParams("squared_error", missing="learned"))]
)
def test_a_binned_tree_is_the_references_tree_of_the_bins(n_classes, rules):
    table = noisy_table(600, n_classes, n_columns=4, missing=0.05)
    bins, tree = binned(table, rules, max_bins=16), grown(table, rules, max_bins=16)
    assert not bins.is_exact.any()
    codes = bins.words.view(bins.bin_dtype)[:600]
    in_bins = table._replace(matrix=np.where(codes == 0, np.nan, codes))
    expected = as_arrays(by_reference(in_bins, rules))
    assert_same_tree(replace(tree, threshold=expected.threshold), expected)
    for rows, node in rows_of_nodes(tree, table.matrix):  # the thresholds part a node's rows alike
        if not tree.is_leaf[node]:
            values, own_bins = (own.matrix[rows, tree.feature[node]] for own in (table, in_bins))
            assert ((values <= tree.threshold[node]) == (own_bins <= expected.threshold[node])).all()


@pytest.mark.parametrize(("n_classes", "criterion"), [(3, "gini"), (2, "gain_ratio"), (0, "squared_error")])
def test_with_max_features_each_split_is_the_references_among_the_drawn_columns(n_classes, criterion):
    table, n_later_rounds = random_table(1, n_classes, n_rows=150, categories=(), levels=(2, 2, 3, 9, 30)), 0
    rules = GrowthParams(criterion, max_features=2)
    (tree,) = grown(table, rules, samples=[Bag(seed=7)])
    sampler, rows_of = FeatureSampler(binned(table, rules), rules), rows_of_nodes(tree, table.matrix)
    paths = sampler.root_paths([7])
    for depth, level in enumerate(tree.levels):
        if depth:
            parent = tree.parent[level]
            paths = sampler.child_paths(paths, parent - tree.levels[depth - 1].start, tree.feature[parent], 1)
        for rows, node in rows_of[level]:
            for round_ in range(sampler.n_rounds):
                is_drawn = np.isin(
                    np.arange(5), sampler.features(paths, np.array([node - level.start]), round_)
                )
                own = table._replace(matrix=table.matrix[rows] * is_drawn, targets=table.targets[rows])
                stump = as_arrays(by_reference(own, replace(rules, max_depth=1)))
                if stump.n_nodes > 1:
                    n_later_rounds += round_ > 0
                    break
            np.testing.assert_equal(
                (tree.feature[node], tree.threshold[node]), (stump.feature[0], stump.threshold[0])
            )
    assert n_later_rounds and tree.n_leaves > 30


def rows_of_nodes(tree, matrix):
    """For a tree of numeric splits: the rows that reach each node, wholly or in part, and its number."""
    rows_of = [np.arange(len(matrix))]
    for node in np.flatnonzero(~tree.is_leaf):
        rows, threshold = rows_of[node], tree.threshold[node]
        values = matrix[rows, tree.feature[node]]
        for branch, goes in enumerate([values <= threshold, values > threshold]):
            takes_missing = tree.missing_branch[node] in (branch, FRACTIONAL)
            rows_of.append(rows[goes | np.isnan(values) & takes_missing])
    return [(rows, node) for node, rows in enumerate(rows_of)]


@pytest.mark.parametrize(
    "rules",
    [
        GrowthParams(min_samples_leaf=2),
        GrowthParams("gain_ratio", missing="learned"),
        GrowthParams("j48", "multiway"),
    ],
)
def test_many_classes_of_which_a_node_has_few(rules):
    table = random_table(0, 30, "whole", True, n_rows=200)
    rules = replace(rules, max_depth=5)
    assert_same_tree(grown(table, rules), by_reference(table, rules))


@pytest.mark.parametrize(("n_classes", "weights"), [(16, None), (17, "real"), (40, None)])
def test_many_categories_are_ordered_by_the_heaviest_classes(n_classes, weights):
    table = random_table(n_classes, n_classes, weights, True, n_rows=250, categories=(14, 25), levels=(3,))
    rules = GrowthParams(missing="learned", max_depth=6)
    assert_same_tree(grown(table, rules), by_reference(table, rules))

"""Small inputs on which tree libraries go wrong."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier


def column(*values):
    return [[value] for value in values]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1700000001, 1700000002, 1700000003, 1700000004], [0, 0, 1, 1]),
        ([1e-9, 2e-9, 3e-9, 4e-9], [0, 0, 1, 1]),
        ([1 + 2**-52, 1 + 2**-51], [0, 1]),
        ([1.2e308, 1.6e308], [0, 1]),
        ([-1.6e308, 1.6e308], [0, 1]),
        ([-np.inf, 0, 1, np.inf], [0, 1, 1, 0]),
        (np.float32([1, 1 + 2**-23]), [0, 1]),
    ],
)
def test_close_and_extreme_values_are_told_apart(x, y):
    X = np.array(x)[:, None]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_subnormal_numbers_count_as_zero():
    assert DecisionTreeClassifier().fit(column(-1e-310, 0.0, 1e-310), [0, 1, 0]).get_n_leaves() == 1


def test_a_printed_threshold_routes_as_predict_does():
    X = np.arange(1700000001, 1700000005)[:, None]
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    printed = float(re.search(r"17\d{8}[.\d]*", jaxtree.export_text(model))[0])
    assert printed == model.tree_.root.threshold == 1700000002.5
    assert_array_equal(X[:, 0] > printed, model.predict(X))


@pytest.mark.parametrize("y", [[1e-10, 1e-10, 5e-10, 5e-10], [1e9, 1e9, 1e9 + 1, 1e9 + 1]])
def test_tiny_and_offset_targets_give_two_exact_leaves(y):
    model = DecisionTreeRegressor().fit(column(0, 1, 2, 3), y)
    assert model.get_n_leaves() == 2 and model.predict(column(0, 1, 2, 3)).tolist() == y


def test_a_heavy_row_does_not_hide_light_ones():
    model = DecisionTreeClassifier().fit(column(0, 1, 2), [0, 1, 0], [2**25, 1, 1])
    assert model.predict(column(0, 1, 2)).tolist() == [0, 1, 0]
    assert model.tree_.root.weight == 33_554_434


def test_rows_of_weight_zero_do_not_move_the_threshold():
    model = DecisionTreeClassifier().fit(column(0, 1, 9, 10), [0, 1, 0, 1], [1, 0, 0, 1])
    assert model.predict(column(4, 6)).tolist() == [0, 1]


def test_categories_are_matched_by_value():
    model = DecisionTreeClassifier().fit(
        pd.DataFrame({"tree": pd.Categorical(["ash", "elm", "oak"])}), [0, 0, 1]
    )
    assert model.predict(pd.DataFrame({"tree": pd.Categorical(["oak"])})).tolist() == [1]


def test_an_unseen_category_at_a_subset_test_counts_as_missing():
    model = DecisionTreeClassifier().fit(column(*"aaab"), [0, 0, 0, 1])
    assert_allclose(model.predict_proba([["z"]]), [[0.75, 0.25]])


def test_a_category_that_a_multiway_node_never_saw_stops_there():
    model = ID3Classifier().fit(
        [list(row) for row in ("pa", "pb", "pb", "qa", "qb", "qc")], [0, 1, 1, 2, 2, 2]
    )
    assert_allclose(model.predict_proba([["p", "c"]]), [[1 / 3, 2 / 3, 0]])


def test_columns_are_matched_by_name():
    X = pd.DataFrame({"u": [0, 1], "v": [1, 0]})
    assert DecisionTreeClassifier().fit(X, X["u"]).predict(X[["v", "u"]]).tolist() == [0, 1]


def test_only_the_textbooks_way_does_not_split_on_being_missing():
    X, y = column(7, 7, np.nan, np.nan), [0, 0, 1, 1]
    assert DecisionTreeClassifier(missing="fractional").fit(X, y).get_n_leaves() == 1
    for missing in ("auto", "learned"):
        assert DecisionTreeClassifier(missing=missing).fit(X, y).predict(X).tolist() == y


def test_a_nearly_empty_column_does_not_win():
    y = np.arange(100) % 2
    sparse = np.where(np.arange(100) < 2, y, np.nan)
    full = np.where(np.arange(100) < 90, y, 1 - y)
    assert DecisionTreeClassifier().fit(np.c_[sparse, full], y).tree_.root.feature == 1


def test_a_tree_of_depth_1199_needs_no_recursion(tmp_path):
    X, y = np.arange(1200)[:, None], np.arange(1200) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 1199
    model.save(tmp_path / "deep")
    for copy in (model, pickle.loads(pickle.dumps(model)), jaxtree.load(tmp_path / "deep")):
        assert_array_equal(copy.predict(X), y)
    assert model.prune(X_val=X, y_val=y).get_n_leaves() == 1200
    assert model.prune(max_leaf_nodes=10).get_n_leaves() <= 10
    assert jaxtree.export_text(model).count("\n") >= 1200
    assert len(jaxtree.export_rules(model)) == 1200


@pytest.mark.parametrize("seed", range(3))
def test_of_two_identical_columns_the_first_wins(seed):
    x = np.random.default_rng(0).random(50)
    model = DecisionTreeClassifier(random_state=seed).fit(np.c_[x, x], np.arange(50) % 2)
    assert model.feature_importances_.tolist() == [1, 0]


def test_a_single_one_among_a_million_zeros():
    x = np.zeros(1_000_001)
    x[123_457] = 1
    assert_array_equal(DecisionTreeClassifier().fit(x[:, None], x).predict(x[:, None]), x)


def test_cart_learns_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y
    assert ID3Classifier().fit(X, y).get_n_leaves() == 1


@pytest.mark.parametrize("X", [column(1, 1), column(np.nan, np.nan), column(None, None), column("a", "a")])
def test_a_table_with_nothing_to_test_gives_one_leaf(X):
    model = DecisionTreeClassifier().fit(X, ["b", "a"])
    assert model.get_depth() == 0 and model.predict(X).tolist() == ["a", "a"]
    assert model.feature_importances_.tolist() == [0]

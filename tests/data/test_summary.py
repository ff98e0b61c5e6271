"""The schema follows from column summaries, which merge to the summary of the whole table."""

import json
import warnings
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from jaxtree._data.summary import ColumnSummary, is_identifier
from jaxtree._data.targets import learn_classes
from jaxtree._data.values import Labels, read_values
from tests.helpers.columns import NAN, describe, learn, objects, one_column
from tests.helpers.mixed_table import mixed_frame


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True, False], np.array([1]), pd.Index(["b"])])
def test_chosen_columns_come_on_top_of_text(chosen):
    schema, _ = learn(pd.DataFrame({"a": [1], "b": [2.0], "c": ["x"]}), categorical_features=chosen)
    assert describe(schema) == [("number", None), ("category", [2]), ("category", ["x"])]


def test_categorical_features_takes_all_and_none():
    X = [[1.5, "x"], [NAN, "y"]]
    assert describe(learn(X, categorical_features="all")[0])[0] == ("category", [1.5])
    assert [c.kind for c in learn(X, categorical_features=None)[0].columns] == ["number", "category"]


def test_the_rarest_values_by_weight_share_a_code():
    with pytest.warns(UserWarning, match="'x' has 4 categories.*max_categories=3.*2 rarest"):
        column, codes = one_column(list("abbcd"), weights=np.array([1.0, 1, 1, 1, 3]), max_categories=3)
    assert column.categories.tolist() == list("abcd") and codes.tolist() == [2, 0, 0, 2, 1]
    assert (column.values_of(2), column.values_of(1)) == (("a", "c"), ("d",))


def test_rows_of_weight_zero_add_no_category_and_no_class():
    weights = np.array([1.0, 0, 1])
    assert one_column(list("abc"), weights=weights)[0].categories.tolist() == ["a", "c"]
    classes, indices = learn_classes(list("abc"), 3, weights)
    assert classes.tolist() == ["a", "c"] and indices[[0, 2]].tolist() == [0, 1]


@pytest.mark.parametrize(
    "values",
    [[f"id{i}" for i in range(50)], np.arange(50) + 7, np.random.default_rng(0).permutation(5000) * 1.0],
)
def test_identifiers_draw_a_warning(values):
    with pytest.warns(UserWarning, match="column 'x' looks like an identifier"):
        one_column(values)


def test_other_columns_draw_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for values in (
            np.arange(50) * 2,
            np.arange(50) % 25,
            np.arange(50) + 0.5,
            np.r_[:49, NAN],
            ["a"] * 50,
        ):
            assert one_column(values)[1].shape == (50,)
        assert learn(np.arange(50)[:, None])[0].names is None


@pytest.mark.parametrize("names", [[2023, 2024], [("a", 1), ("a", 2)]])
def test_categorical_features_takes_names_of_any_type(names):
    schema, _ = learn(pd.DataFrame([[1, 2]], columns=pd.Index(names)), categorical_features=names[1:])
    assert describe(schema) == [("number", None), ("category", [2])]


def summarize(values, weights=None, origin="batch 1"):
    read = read_values(pd.Series(values).to_numpy(), "x")
    summary = ColumnSummary.from_values("x", read, origin)
    return summary.count_categories(read, weights) if isinstance(read, Labels) else summary


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["row", *mixed_frame()[0]])
def test_summaries_sent_as_json_merge_to_the_summary_of_the_whole_column(name, seed):
    random = np.random.default_rng(seed)
    column = mixed_frame(seed=seed)[0].assign(row=np.arange(200)[::-1])[name]
    column = column.iloc[np.argsort(column.notna().to_numpy(), kind="stable")]  # the first part is blank
    weights = random.choice([0, 0.5, 2], len(column))
    bounds = [0, 1, *np.sort(random.choice(np.arange(2, 200), 3, replace=False)), 200]
    parts = [summarize(column.iloc[start:stop], weights[start:stop]) for start, stop in pairwise(bounds)]
    received = [ColumnSummary.from_plain(json.loads(json.dumps(part.to_plain()))) for part in parts]
    merged = reduce(lambda one, other: one.merge(other, "x"), received)
    assert vars(merged) == vars(summarize(column, weights))
    assert (merged.consecutive == range(200)) == (name == "row")


@pytest.mark.parametrize("second", [[3, 4], [1, 2], [2.5, 3.5], [2, NAN]])
def test_parts_with_a_gap_or_an_overlap_are_not_consecutive(second):
    assert summarize([1, 0]).merge(summarize([2, 3]), "x").consecutive == range(4)
    assert summarize([1, 0]).merge(summarize(second), "x").consecutive is None


def test_a_change_of_kind_names_the_first_part_that_had_a_value():
    known = summarize(objects(None), origin="process 0").merge(summarize([1.5], origin="process 1"), "x")
    with pytest.raises(
        ValueError, match="processes: x holds numbers in process 1, but categories in process 2"
    ):
        known.merge(summarize(["a"], origin="process 2"), "x")


@pytest.mark.parametrize(
    ("n_distinct", "n_known", "expected"),
    [(14, 14, False), (15, 15, True), (94, 100, False), (95, 100, True)],
)
def test_an_identifier_has_enough_values_and_nearly_all_differ(n_distinct, n_known, expected):
    assert is_identifier(n_distinct, n_known) == expected

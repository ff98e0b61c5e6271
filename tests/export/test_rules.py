"""`export_rules`."""

import re

import numpy as np
import pandas as pd
import pytest

from jaxtree import (
    DecisionTreeClassifier,
    export_rules,
    export_text,
)
from tests.helpers.export_cases import conditions, fit_one_feature


def test_decimals():
    assert conditions(fit_one_feature([0.12, 0.125], [0, 1]), decimals=2) == ["x <= 0.12", "x > 0.12"]


def test_rules_merge_the_splits_on_a_feature():
    assert conditions(fit_one_feature([1, 2, 3], [0, 1, 0])) == ["x <= 1.5", "1.5 < x <= 2.5", "x > 2.5"]
    x, y = list("aaabbcd"), [0, 0, 0, 1, 1, 2, 2]
    assert set(conditions(fit_one_feature(x, y))) == {"x = a", "x = b", "x in {c, d}"}
    assert conditions(fit_one_feature(x, [0] * 5 + [1, 1], categorical_split="one_vs_rest")) == [
        "x = c", "x = d", "x not in {c, d}"
    ]  # fmt: skip


def test_learned_missing_values_are_part_of_the_condition():
    model = fit_one_feature([1, 2, 3, np.nan], [0, 1, 1, 0], missing="learned")
    assert export_text(model) == "x <= 1.5 [or missing] -> 0 (2 rows, 100%)\nx > 1.5 -> 1 (2 rows, 100%)\n"
    assert conditions(model) == ["(x <= 1.5 or missing)", "x > 1.5"]
    assert conditions(fit_one_feature([7, 7, np.nan], [0, 0, 1], missing="learned")) == [
        "x is not missing",
        "x is missing",
    ]
    model = fit_one_feature(["a", "b", None], [0, 0, 1], missing="learned", categorical_split="multiway")
    assert conditions(model) == ["x = a", "x = b", "x is missing"]


@pytest.mark.parametrize("categorical_split", ["subset", "one_vs_rest", "multiway"])
def test_each_rule_picks_the_rows_of_its_leaf(categorical_split):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(0, 9, 150) / 4, "c": rng.choice(list("pqrst"), 150)})
    X = X.mask(rng.random(X.shape) < 0.15)
    model = DecisionTreeClassifier(missing="learned", categorical_split=categorical_split)
    leaves = model.fit(X, rng.integers(0, 2, 150)).apply(X)

    def holds(phrase):
        cells = X["n" if re.search(r"(^|\(|< )n ", phrase) else "c"]
        if phrase.startswith("("):
            return holds(phrase[1:].removesuffix(" or missing)")) | cells.isna()
        if phrase.endswith("missing"):
            return cells.notna() if " not " in phrase else cells.isna()
        if cells.name == "n":
            return X.eval(phrase)
        return cells.notna() & (
            cells.isin(re.findall(r"\b[p-t]\b", phrase)) != ("!=" in phrase or "not" in phrase)
        )

    rules = export_rules(model)
    assert len(rules) == model.get_n_leaves() > 20
    for leaf, rule in zip(rules["leaf"], rules["conditions"], strict=True):
        assert list(np.all([holds(phrase) for phrase in rule.split(" and ")], axis=0)) == list(
            leaves == leaf
        ), rule


def test_a_category_cannot_pass_for_two():
    assert set(conditions(fit_one_feature(["a, b", "", "c"], [0, 0, 1]))) == {'x in {"", "a, b"}', "x = c"}


def test_values_that_would_print_alike_are_told_apart():
    values = pd.Series([1, "1", "a\nb", "a\\nb", '"1"', "2"], dtype=object)
    assert conditions(fit_one_feature(values, range(6), categorical_split="multiway")) == [
        "x = 1", r'x = "\"1\""', 'x = "1"', "x = 2", r'x = "a\nb"', r'x = "a\\nb"'
    ]  # fmt: skip
    assert re.findall(r"-> (\S+)", export_text(fit_one_feature([1, 2], values[2:4]))) == [
        r'"a\nb"',
        r'"a\\nb"',
    ]


@pytest.mark.parametrize("known", [[1, 2], ["a", "b"], pd.Categorical(["a", "b"], ordered=True)])
def test_a_split_of_missing_against_known_values_is_worded_plainly(known):
    x = pd.Series(known).repeat(4).reset_index(drop=True).reindex(range(16))
    model = fit_one_feature(x, [0] * 4 + [1] * 4 + [2] * 8)
    lines = export_text(model, legend=False).splitlines()
    assert lines[0].startswith("x is not missing (") and lines[3].startswith("x is missing -> 2")
    assert "[" not in "".join(lines)  # no missing value reaches the split below
    assert "if_missing" not in export_rules(model) and conditions(model)[2] == "x is missing"
    assert model.explain(x.to_frame("x"))["reason"].iloc[-1] == "x is missing"

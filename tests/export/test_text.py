"""Text, rules and DOT."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from jaxtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    export_graphviz,
    export_rules,
    export_text,
)
from jaxtree.datasets import load_play_tennis

NAN = np.nan


@pytest.fixture(scope="module")
def tennis():
    return ID3Classifier().fit(*load_play_tennis())


def fit(x, y, **parameters):
    return DecisionTreeClassifier(**parameters).fit(pd.DataFrame({"x": x}), y)


def conditions(model, **options):
    return list(export_rules(model, **options)["conditions"])


def test_text(tennis):
    assert export_text(tennis) == (
        "outlook = overcast -> yes (4 rows, 100%)\n"
        "outlook = rain (5 rows, 60% yes)\n"
        "|   wind = strong -> no (2 rows, 100%)\n"
        "|   wind = weak -> yes (3 rows, 100%)\n"
        "outlook = sunny (5 rows, 60% no)\n"
        "|   humidity = high -> no (3 rows, 100%)\n"
        "|   humidity = normal -> yes (2 rows, 100%)\n"
    )


def test_names_and_a_marked_cut(tennis):
    text = export_text(tennis, feature_names=list("abcd"), class_names=["stay", "go"], max_depth=1)
    assert text.splitlines()[1] == "a = rain -> go (5 rows, 60%) ... 2 leaves below"
    assert export_text(tennis, max_depth=0) == "all rows -> yes (14 rows, 64.3%) ... 5 leaves below\n"
    rules = export_rules(tennis, class_names=["stay", "go"], max_depth=1)
    assert list(rules) == ["leaf", "conditions", "n_samples", "prediction", "rate"]
    assert list(rules.iloc[2]) == [3, "outlook = sunny", 5, "stay", pytest.approx(0.6)]


def test_a_regressors_leaves_can_be_told_apart():
    model = DecisionTreeRegressor(max_depth=1).fit([[0], [1], [2], [3]], 1e9 + np.array([0, 0.5, 4, 4]))
    assert export_text(model) == (
        "x0 <= 1.5 -> 1000000000.25 (2 rows, std 0.25)\nx0 > 1.5 -> 1000000004 (2 rows, std 0)\n"
    )
    assert list(export_rules(model)["std"]) == pytest.approx([0.25, 0])


@pytest.mark.parametrize(
    ("x", "threshold"),
    [
        ([1700000002, 1700000003], "1700000002.5"),
        ([2e-9, 3e-9], "2.5e-09"),
        ([0.1, 0.2], "0.15000000000000002"),
        (np.float32([0.25, 0.35]), "0.30000001192092896"),
        ([1.2, 1.4], "1.2999999999999998"),
        ([1700000000000001, 1700000000000003], "1700000000000002"),
        (pd.to_timedelta([-2, -1], unit="s"), "-1 days +23:59:58.5"),
        (pd.to_datetime(["2024-01-01", "2024-01-03"]), "2024-01-02"),
    ],
)
def test_thresholds_print_in_full_and_no_longer(x, threshold):
    assert export_text(fit(x, [0, 1])).startswith(f"x <= {threshold} ->")


def test_decimals():
    assert conditions(fit([0.12, 0.125], [0, 1]), decimals=2) == ["x <= 0.12", "x > 0.12"]


def test_rules_merge_the_tests_of_a_column():
    assert conditions(fit([1, 2, 3], [0, 1, 0])) == ["x <= 1.5", "1.5 < x <= 2.5", "x > 2.5"]
    x, y = list("aaabbcd"), [0, 0, 0, 1, 1, 2, 2]
    assert set(conditions(fit(x, y))) == {"x = a", "x = b", "x in {c, d}"}
    assert conditions(fit(x, [0] * 5 + [1, 1], categorical_split="one_vs_rest")) == [
        "x = c", "x = d", "x not in {c, d}"
    ]  # fmt: skip


def test_learned_missing_values_are_part_of_the_condition():
    model = fit([1, 2, 3, NAN], [0, 1, 1, 0], missing="learned")
    assert export_text(model) == "x <= 1.5 [or missing] -> 0 (2 rows, 100%)\nx > 1.5 -> 1 (2 rows, 100%)\n"
    assert conditions(model) == ["(x <= 1.5 or missing)", "x > 1.5"]
    assert conditions(fit([7, 7, NAN], [0, 0, 1], missing="learned")) == ["x is not missing", "x is missing"]
    model = fit(["a", "b", None], [0, 0, 1], missing="learned", categorical_split="multiway")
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


def test_a_very_deep_tree():
    model = fit(np.arange(1200) / 2, np.arange(1200) % 2)
    assert export_text(model).count("->") == len(export_rules(model)) == 1200
    assert export_graphviz(model, max_depth=1199).count("->") == 2398
    assert "dashed" in export_graphviz(model)


def test_a_category_cannot_pass_for_two():
    assert set(conditions(fit(["a, b", "", "c"], [0, 0, 1]))) == {'x in {"", "a, b"}', "x = c"}


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")
def test_text_stays_text_in_dot():
    labels = ['"];x[', "<b>x</b>", "&lt;", "\\N\\", "{a|b}", "$x$", "[red]", "\x1b[31m", "a\nb", "纹理"]
    model = ID3Classifier().fit(pd.DataFrame({'say "hi"': labels}), np.arange(10) % 2)
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=export_graphviz(model).encode(), capture_output=True, check=True
    )
    svg = ElementTree.fromstring(drawn.stdout)
    texts = {element.text.strip() for element in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert {'say "hi"', *labels[:4], '"{a|b}"', *labels[5:7], "\\x1b[31m", "a\\nb", "纹理"} <= texts
    assert sum(element.get("class") == "node" for element in svg.iter()) == 11


@pytest.mark.parametrize("export", [export_text, export_rules, export_graphviz])
def test_bad_arguments(tennis, export):
    with pytest.raises(NotFittedError):
        export(ID3Classifier())
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        export(RandomForestClassifier(n_estimators=1).fit(*load_play_tennis()))
    for name, value in {
        "feature_names": ["a"],
        "class_names": "ab",
        "max_depth": -1,
        "decimals": 0.5,
    }.items():
        with pytest.raises(ValueError, match=name):
            export(tennis, **{name: value})


def test_values_that_would_print_alike_are_told_apart():
    values = pd.Series([1, "1", "a\nb", "a\\nb", '"1"', "2"], dtype=object)
    assert conditions(fit(values, range(6), categorical_split="multiway")) == [
        "x = 1", r'x = "\"1\""', 'x = "1"', "x = 2", r'x = "a\nb"', r'x = "a\\nb"'
    ]  # fmt: skip
    assert re.findall(r"-> (\S+)", export_text(fit([1, 2], values[2:4]))) == [r'"a\nb"', r'"a\\nb"']


def test_a_share_of_weight_is_not_passed_off_as_one_of_rows():
    x, y = [0] * 100 + [1] * 900, [1] * 10 + [0] * 990
    for model in (
        fit(x, y, class_weight="balanced"),
        fit(x, y).fit(pd.DataFrame({"x": x}), y, 1 + 98 * np.array(y)),
    ):
        assert "(100 rows, 91.7% by weight)" in export_text(model)
        assert "91.7% by weight" in export_graphviz(model)
        assert list(export_rules(model))[-2:] == ["rate", "weight"]
    assert "(100 rows, 90%)" in export_text(fit(x, y))
    assert "(10 rows, 50% by weight)" in export_text(fit([0] * 10, [1] + [0] * 9, class_weight="balanced"))

"""`export_text`, and what it has in common with the rules and DOT."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from jaxtree import (
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    export_graphviz,
    export_rules,
    export_text,
)
from jaxtree.datasets import load_play_tennis
from tests.helpers.export_cases import fit_one_feature


@pytest.fixture(scope="module")
def tennis():
    return ID3Classifier().fit(*load_play_tennis())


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


def test_names_and_a_truncated_branch(tennis):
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
        ([0.1, 0.2], "0.15"),
        (np.float32([0.25, 0.35]), "0.3"),
        ([1.2, 1.4], "1.3"),
        ([1700000000000001, 1700000000000003], "1700000000000002"),
        (pd.to_timedelta([-2, -1], unit="s"), "-1 days +23:59:58.5"),
        (pd.to_datetime(["2024-01-01", "2024-01-03"]), "2024-01-02"),
    ],
)
def test_thresholds_print_in_full_and_no_longer(x, threshold):
    assert export_text(fit_one_feature(x, [0, 1])).startswith(f"x <= {threshold} ->")


def test_a_very_deep_tree():
    model = fit_one_feature(np.arange(1200) / 2, np.arange(1200) % 2)
    assert export_text(model).count("->") == len(export_rules(model)) == 1200
    assert export_graphviz(model, max_depth=1199).count("->") == 2398
    assert "dashed" in export_graphviz(model)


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


def test_a_weighted_probability_is_marked_as_weighted():
    x, y = [0] * 100 + [1] * 900, [1] * 10 + [0] * 990
    for model in (
        fit_one_feature(x, y, class_weight="balanced"),
        fit_one_feature(x, y).fit(pd.DataFrame({"x": x}), y, 1 + 98 * np.array(y)),
    ):
        assert "(100 rows, 91.7% by weight)" in export_text(model)
        assert "91.7% by weight" in export_graphviz(model)
        assert list(export_rules(model))[-2:] == ["rate", "weight"]
    assert "(100 rows, 90%)" in export_text(fit_one_feature(x, y))
    assert "(10 rows, 50% by weight)" in export_text(
        fit_one_feature([0] * 10, [1] + [0] * 9, class_weight="balanced")
    )

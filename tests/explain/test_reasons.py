"""`explain`."""

import re

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.export_cases import MODELS, answers, chain, fitted, sparse_fitted
from tests.helpers.mixed_table import MIXED_FORMS, mixed_frame

X = pd.DataFrame({"age": [20, 30, 40, 50, 60, 70, 25, 35], "town": ["Oslo", "Lima"] * 3 + ["Pune"] * 2})
Y = ["yes", "no", "yes", "no", "no", "no", "yes", "yes"]


def reason(model, **row):
    return model.explain(pd.DataFrame([row, X.iloc[0].to_dict()]))["reason"][0]


@pytest.mark.parametrize("name", MODELS)
def test_the_answers_are_predicts(name):
    model, rows = fitted(name)
    rows = rows[::3]
    table = model.explain(rows)
    assert table.index.equals(rows.index)
    for suffix, predicted, classes, probabilities in answers(model, rows):
        assert table.pop(f"prediction{suffix}").tolist() == predicted.tolist()
        if classes is not None:
            assert (
                table.pop(f"probability{suffix}").tolist()
                == probabilities[predicted[:, None] == classes].tolist()
            )
    assert list(table) == ["reason"]
    assert all(text and text.isprintable() for text in table["reason"])


def test_a_reason_gives_the_rows_own_values():
    model = jaxtree.DecisionTreeClassifier().fit(X, Y)
    assert reason(model, age=33, town="Oslo") == "age = 33 (<= 45) and town = Oslo (in {Oslo, Pune})"
    assert reason(model, age=33, town="Lima") == "age = 33 (<= 45) and town = Lima"


def test_a_fractional_sample_shows_its_paths():
    model = jaxtree.DecisionTreeClassifier().fit(X, Y)
    assert reason(model, age=None, town="Oslo") == (
        "the row is divided into 2 parts: "
        "62.5% where age is missing (taken as <= 45) and town = Oslo (in {Oslo, Pune}) → yes (100%); "
        "37.5% where age is missing (taken as > 45) → no (100%)"
    )
    assert reason(model, age=33, town="Kyiv") == (
        "age = 33 (<= 45); the row is divided into 2 parts: "
        "80% where town = Kyiv (not seen here, taken as in {Oslo, Pune}) → yes (100%); "
        "20% where town = Kyiv (not seen here, taken as Lima) → no (100%)"
    )


def test_a_value_that_takes_a_branch_by_default_is_not_said_to_meet_its_condition():
    model = jaxtree.DecisionTreeClassifier(missing="learned").fit(X, Y)
    assert reason(model, age=None, town="Kyiv") == (
        "age is missing (taken as <= 45) and town = Kyiv (not seen here, taken as in {Oslo, Pune})"
    )
    model = jaxtree.ID3Classifier().fit(X, Y)
    assert reason(model, age=33, town="Kyiv") == "town = Kyiv (which has no branch here)"


def test_an_ordered_column_and_a_rare_value():
    model = jaxtree.DecisionTreeClassifier(ordered_features={"town": ["Lima", "Oslo", "Pune"]}).fit(X, Y)
    assert reason(model, age=33, town="Pune") == "age = 33 (<= 45) and town = Pune (> Lima)"
    with pytest.warns(UserWarning, match="rarest"):
        model = jaxtree.DecisionTreeClassifier(max_categories=2).fit(X, Y)
    assert reason(model, age=33, town="Pune") == "age = 33 (<= 45) and town = Pune (one of 2 rare values)"


@pytest.mark.parametrize("name", ["subsets", "regression", "J48"])
def test_the_fractions_of_a_sample_add_up(name):
    model, rows = fitted(name)
    rows = pd.concat([rows, rows[:1].mask(np.ones((1, rows.shape[1]), bool))])
    paths = model.decision_path(rows)
    n_fractional = 0
    for text, path in zip(model.explain(rows)["reason"], paths, strict=True):
        n_ends = len(np.setdiff1d(path.indices, model._trees[0].parent[path.indices]))
        assert (f"divided into {n_ends} parts" in text) == (n_ends > 1)
        if n_ends > 1:
            n_fractional += 1
            assert sum(map(float, re.findall(r"([\d.]+)% (?:where|in) ", text))) == pytest.approx(
                100, abs=0.9
            )
    assert n_fractional > 10


def test_a_forests_contributions_add_up_to_its_prediction():
    model = jaxtree.RandomForestClassifier(10, random_state=0).fit(X, Y)
    text = reason(model, age=33, town="Lima")
    found = re.fullmatch(r"over the trees, the probability of no moves from (.*)% to (.*)%: (.*)", text)
    moves = re.findall(r"(town = Lima|age = 33) \((.*?) points\)", found[3])
    assert len(moves) == 2
    assert float(found[1]) + sum(float(move) for _, move in moves) == pytest.approx(float(found[2]), abs=0.2)


@pytest.mark.parametrize("form", ["nullable", "categorical", "arrow", "polars", "lists"])
def test_every_kind_of_table_gets_the_same_reasons(form):
    frame, labels, _ = mixed_frame(80)
    model = jaxtree.DecisionTreeClassifier().fit(frame, labels)
    assert (
        model.explain(MIXED_FORMS[form](frame))["reason"].tolist() == model.explain(frame)["reason"].tolist()
    )


def test_sparse_tables_deep_trees_and_several_chunks(monkeypatch):
    model, rows, _ = sparse_fitted()
    whole = model.explain(rows.toarray())
    monkeypatch.setattr("jaxtree._explain.reasons._MAX_CHUNK_SAMPLES", 50)
    pd.testing.assert_frame_equal(model.explain(rows), whole)
    model, rows = chain(300)
    assert model.explain(rows[3:4])["reason"][3].endswith(" in 293 more")


def test_a_target_class_is_explained_whichever_is_predicted():
    X, y = pd.DataFrame({"x": [0, 0, 0, 1]}), ["good", "good", "good", "bad"]
    rows = pd.DataFrame({"x": [0, None]})
    forest = jaxtree.RandomForestClassifier(1, bootstrap=False).fit(X, y)
    assert forest.explain(rows, target_class="bad").iloc[0].tolist() == [
        "good",
        0,
        "over the trees, the probability of bad moves from 25% to 0%: x = 0 (-25.0 points)",
    ]
    found = jaxtree.DecisionTreeClassifier().fit(X, y).explain(rows, target_class="bad")
    assert found["probability"].tolist() == [0, 0.25] and "→ good (0% bad)" in found["reason"][1]
    with pytest.raises(ValueError, match="target_class is 'ugly', which is not a class"):
        forest.explain(rows, target_class="ugly")
    with pytest.raises(ValueError, match="target_class was given, but the model is a regressor"):
        jaxtree.DecisionTreeRegressor().fit(X, [0, 0, 0, 1]).explain(rows, target_class=1)

"""missing="auto": fractional weights, and a split of the missing values from the known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtree
from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree.datasets import load_watermelon


def table(kind, n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["x", "a", "b"])
    if kind == "text":
        X["x"] = rng.choice(list("pqrs"), n_rows)
    is_missing = rng.random(n_rows) < 0.3
    return X.assign(x=X["x"].mask(is_missing), a=X["a"].mask(rng.random(n_rows) < 0.2)), is_missing


@pytest.mark.parametrize("split", ["subset", "one_vs_rest", "multiway"])
@pytest.mark.parametrize("kind", ["number", "text"])
def test_being_missing_is_learned_by_default(kind, split):
    model = DecisionTreeClassifier(categorical_split=split).fit(*table(kind))
    assert model.get_n_leaves() == 2
    assert model.score(*table(kind, seed=1)) == 1


def test_the_textbooks_rule_never_splits_on_being_missing():
    X, y = table("number")
    assert DecisionTreeClassifier(missing="fractional", max_depth=3).fit(X, y).score(X, y) < 0.9


def test_other_splits_keep_fractional_weights(tmp_path):
    X, is_missing = table("number")
    y = 10 * is_missing + (X["a"] > 0).mask(X["a"].isna(), X["b"] > 0).to_numpy(float)
    model = DecisionTreeRegressor(max_depth=2).fit(X, y)
    root = model.tree_.root
    assert (root.feature, root.threshold) == ("x", np.inf)
    assert_allclose(root.branch_shares, [1 - is_missing.mean(), is_missing.mean()])
    assert [child.n_samples for child in root.children] == [(~is_missing).sum(), is_missing.sum()]
    below = root.children[1]
    mix = np.dot(below.branch_shares, [child.value for child in below.children])
    assert below.feature == "a"
    assert_allclose(model.predict(X[is_missing & X["a"].isna()]), mix)
    model.save(tmp_path / "model")
    assert_array_equal(jaxtree.load(tmp_path / "model").predict(X), model.predict(X))


def test_the_watermelon_exercise_keeps_its_answer():
    X, y = load_watermelon(missing=True)
    auto, textbook = (DecisionTreeClassifier(max_depth=1, missing=way) for way in ("auto", "fractional"))
    assert jaxtree.export_text(auto.fit(X, y)) == jaxtree.export_text(textbook.fit(X, y))

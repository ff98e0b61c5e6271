"""Exports of a tree inside a search, a threshold wrapper or a pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from jaxtree import DecisionTreeClassifier, export_graphviz, export_rules, export_text

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(200, 2)), columns=["age", "bill"])
Y = np.where(X["age"] + X["bill"] + RANDOM.normal(size=200) > 1, "left", "stayed")


def tree():
    return DecisionTreeClassifier(max_depth=3, min_samples_leaf=15)


@pytest.mark.parametrize("export", [export_text, export_graphviz])
def test_a_search_stands_for_its_best_tree(export):
    search = GridSearchCV(tree(), {"max_depth": [1, 2]}, cv=2).fit(X, Y)
    assert export(search) == export(FrozenEstimator(search)) == export(search.best_estimator_)


@pytest.mark.parametrize(
    "wrapper",
    [
        FixedThresholdClassifier(tree(), threshold=0.9),
        FixedThresholdClassifier(tree(), threshold=0.1, pos_label="left"),
        TunedThresholdClassifierCV(tree(), scoring=make_scorer(f1_score, pos_label="left"), cv=2),
    ],
)
def test_leaves_predict_what_a_threshold_wrapper_does(wrapper):
    inner = wrapper.fit(X, Y).estimator_
    printed = export_rules(wrapper).set_index("leaf").loc[inner.apply(X), "prediction"]
    assert list(printed) == list(wrapper.predict(X)) != list(inner.predict(X))


def test_a_pipeline_names_the_columns():
    steps = make_column_transformer((StandardScaler(), ["bill"]), remainder="passthrough")
    inner = make_pipeline(StandardScaler(), GridSearchCV(tree(), {"max_depth": [2]}, cv=2))
    text = export_text(make_pipeline(steps, "passthrough", inner).fit(X, Y))
    assert "standardscaler__bill <=" in text and "remainder__age <=" in text
    nameless = make_pipeline(FunctionTransformer(np.asarray), tree()).fit(X, Y)
    assert export_text(nameless).startswith(("x0 <=", "x1 <="))


def test_wrappers_without_a_fitted_tree():
    for unfitted in (make_pipeline(tree()), GridSearchCV(tree(), {}), FixedThresholdClassifier(tree())):
        with pytest.raises(NotFittedError):
            export_text(unfitted)
    with pytest.raises(ValueError, match="refit=True"):
        export_text(GridSearchCV(tree(), {}, cv=2, refit=False).fit(X, Y))
    with pytest.raises(TypeError, match="LogisticRegression"):
        export_text(make_pipeline(LogisticRegression()).fit(X, Y))

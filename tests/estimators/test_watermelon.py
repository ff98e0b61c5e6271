"""The worked values of chapter 4 of Zhou's Machine Learning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxtree import C45Classifier, ID3Classifier, split_scores
from jaxtree.datasets import load_watermelon

CATEGORICAL = ["色泽", "根蒂", "敲声", "纹理", "脐部", "触感"]


def outline(node):
    if node.is_leaf:
        return node.prediction
    branches = zip(node.categories, node.children, strict=True)
    return node.feature, {value: outline(child) for (value,), child in branches}


def test_scores_of_the_categorical_columns():
    scores = split_scores(*load_watermelon(language="zh")).loc[CATEGORICAL]
    assert list(scores) == ["gain", "intrinsic_value", "gain_ratio", "gini_index", "threshold"]
    assert_allclose(scores["gain"], [0.108, 0.143, 0.141, 0.381, 0.289, 0.006], atol=5e-4)
    assert_allclose(scores["intrinsic_value"], [1.580, 1.402, 1.333, 1.447, 1.549, 0.874], atol=5e-4)
    assert_allclose(scores["gini_index"], [0.427, 0.422, 0.424, 0.277, 0.345, 0.494], atol=5e-4)
    assert_allclose(scores["gain_ratio"], scores["gain"] / scores["intrinsic_value"])
    assert scores["threshold"].isna().all()


def test_scores_of_the_numeric_columns():
    scores = split_scores(*load_watermelon(language="zh")).loc[["密度", "含糖率"]]
    assert_allclose(scores["gain"], [0.262, 0.349], atol=5e-4)
    assert_allclose(scores["threshold"], [0.3815, 0.126])


def test_scores_and_shares_with_missing_values():
    X, y = load_watermelon(missing=True, language="zh")
    gains = split_scores(X, y).loc[CATEGORICAL, "gain"]
    assert_allclose(gains, [0.252, 0.171, 0.145, 0.424, 0.289, 0.006], atol=5e-4)
    root = ID3Classifier().fit(X, y).tree_.root
    shares = dict(zip(root.categories, root.branch_shares, strict=True))
    assert shares == pytest.approx({("清晰",): 7 / 15, ("稍糊",): 5 / 15, ("模糊",): 3 / 15})


def test_the_id3_tree():
    X, y = load_watermelon(language="zh")
    model = ID3Classifier().fit(X[CATEGORICAL], y)
    assert model.get_n_leaves() == 8
    assert model.tree_.root.impurity == pytest.approx(0.998, abs=5e-4)
    colour = ("色泽", {"青绿": "是", "乌黑": ("触感", {"硬滑": "是", "软粘": "否"})})
    clear = ("根蒂", {"蜷缩": "是", "硬挺": "否", "稍蜷": colour})
    blurred = ("触感", {"硬滑": "否", "软粘": "是"})
    assert outline(model.tree_.root) == ("纹理", {"清晰": clear, "稍糊": blurred, "模糊": "否"})


def test_c45_takes_the_best_ratio_among_gains_above_the_mean():
    X, y = load_watermelon(language="zh")
    scores = split_scores(X, y)
    best = scores["gain_ratio"][scores["gain"] > scores["gain"].mean()].idxmax()
    assert C45Classifier().fit(X, y).tree_.root.feature == best == "含糖率"


def test_scores_with_weights_dates_and_a_column_that_has_no_test():
    X = pd.DataFrame({"same": 1.0, "day": pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-09"])})
    scores = split_scores(X, [0, 1, 1], [2, 1, 1])
    assert scores.loc["same"].isna().all()
    assert scores.loc["day"].tolist()[:4] == pytest.approx([1, 1, 1, 0])
    assert scores.loc["day", "threshold"] == pd.Timestamp("2024-01-02")
    assert split_scores(np.eye(2), [0, 1]).index.tolist() == [0, 1]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_pruning_example_as_it_is_loaded(language):
    train = load_watermelon(subset="train", language=language)
    X_val, y_val = load_watermelon(subset="validation", language=language)
    assert train[0].index.tolist() == [1, 2, 3, 6, 7, 10, 14, 15, 16, 17]
    models = [
        ID3Classifier().fit(*train),
        ID3Classifier(pruning="pre").fit(*train, X_val=X_val, y_val=y_val),
        ID3Classifier(pruning="reduced_error", prune_ties=False).fit(*train, X_val=X_val, y_val=y_val),
    ]
    assert [(m.get_n_leaves(), round(7 * m.score(X_val, y_val))) for m in models] == [(8, 3), (3, 5), (5, 5)]

"""Metrics, held-out samples and cross-validation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxtree
from tests.helpers.commands import noisy, words

pytest_plugins = ["tests.helpers.commands"]


def test_weights_count_in_the_fit_and_the_score(cli):
    Path("a.csv").write_text("x,w,y\n1,1,a\n1,1,a\n1,6,b\n")
    assert "weighted the model accuracy 0.7500 always 'b'" in words(
        cli("fit a.csv --target y --weight w").out
    )
    Path("a.csv").write_text("x,w,y\n1,1,\n1,1,a\n1,-6,b\n")
    assert "data row 3 of a.csv is -6" in cli("fit a.csv --target y --weight w", status=1).err


def test_a_class_of_one_row_is_never_held_out(cli):
    pd.DataFrame({"x": np.arange(105) % 2, "y": [*"ab" * 52, "c"]}).to_csv("a.csv", index=False)
    out = cli("""fit a.csv --target y --set "class_weight={'c':5}" --output m""").out
    assert "on 20 held-out rows" in out and "'c' is so rare that no scored row has it" in out
    result = cli("fit a.csv --target y --algorithm forest --set n_estimators=2 --set max_samples=105")
    assert "max_samples=105" in result.err and "on the training rows" in result.out


@pytest.mark.parametrize("classes", [{"a": 0.7, "b": 0.3}, {1: 0.4, 2: 0.4, 10: 0.2}])
def test_the_metrics_are_scikit_learns(cli, classes):
    test = noisy(200, classes, seed=1).assign(w=np.arange(200) % 3)
    noisy(200, classes).assign(w=1).to_csv("a.csv", index=False)
    test.to_csv("b.csv", index=False)
    report = json.loads(
        cli("fit a.csv --target y --weight w --max-depth 3 --test b.csv --json --output m").out
    )
    score, model = report["score"], jaxtree.load("m")
    y, predicted, probabilities = test["y"], model.predict(test), model.predict_proba(test)
    weighted = {"sample_weight": test["w"]}
    areas = [
        metrics.roc_auc_score(y == one, probabilities[:, i], **weighted) for i, one in enumerate(classes)
    ]
    assert [score[name] for name in ("accuracy", "kappa", "roc_auc", "log_loss")] == pytest.approx(
        [
            metrics.accuracy_score(y, predicted, **weighted),
            metrics.cohen_kappa_score(y, predicted, **weighted),
            np.mean(areas),
            metrics.log_loss(y, probabilities, **weighted),
        ]
    )
    by_class = pd.DataFrame(score["classes"]).set_index("class")
    rates = metrics.precision_recall_fscore_support(y, predicted, **weighted, zero_division=np.nan)[:3]
    assert (
        pytest.approx(np.array(rates), nan_ok=True)
        == by_class[["precision", "recall", "f1"]].to_numpy(float).T
    )
    assert score["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    assert list(by_class.index) == list(classes)
    assert report["model"]["importances"]["x"] == model.feature_importances_[0]
    assert json.loads(cli("evaluate m b.csv --json").out)["score"]["classes"] == score["classes"]


def test_cross_validation_is_stratified_and_gives_the_standard_deviation(cli):
    pd.DataFrame({"x": 1, "y": [*"a" * 90, *"b" * 10]}).to_csv("a.csv", index=False)
    score = json.loads(cli("fit a.csv --target y --cv 5 --json").out)["score"]
    assert [fold["accuracy"] for fold in score["folds"]] == [0.9] * 5

    noisy(90, {"a": 0.5, "b": 0.5}).to_csv("a.csv", index=False)
    score = json.loads(cli("fit a.csv --target y --cv 3 --json").out)["score"]
    each = [fold["accuracy"] for fold in score["folds"]]
    assert (score["n_rows"], score["accuracy"]) == (90, pytest.approx(np.mean(each)))
    assert max(each) < 0.85  # a full tree would be nearly perfect on rows that it had seen
    assert (
        f"accuracy {np.mean(each):.4f} ± {np.std(each, ddof=1):.4f}" in cli("fit a.csv --target y --cv 3").out
    )


def test_a_metric_that_some_fold_lacks_is_taken_over_all_folds(cli):
    pd.DataFrame({"x": [0, 0, 1, 1], "y": [0.5, 0.5, 2, 2]}).to_csv("a.csv", index=False)
    assert "the model R² 1.0000, RMSE 0 ± 0, MAE 0 ± 0" in words(cli("fit a.csv --target y --cv 4").out)


@pytest.mark.parametrize(
    ("flags", "always"),
    [
        ("", "no"),
        ("--class-weight yes=50", "no"),
        ("--cost yes:no=200", "yes"),
        ("--algorithm forest --set n_estimators=3 --class-weight balanced", "no"),
        ("--algorithm forest --set n_estimators=3 --class-weight balanced_subsample", "no"),
    ],
)
def test_the_baseline_is_the_best_constant_in_training(cli, flags, always):
    noisy(200, {"yes": 0.2, "no": 0.8}).to_csv("a.csv", index=False)
    noisy(50, {"lost": 0.6, "yes": 0.3, "no": 0.1}).to_csv("b.csv", index=False)
    fit = f"fit a.csv --target y --max-depth 2 --pruning none --test b.csv --output m {flags}"
    first, second = (json.loads(cli(f"{each} --json").out)["score"] for each in (fit, "evaluate m b.csv"))
    assert first == second and first["baseline"]["always"] == always

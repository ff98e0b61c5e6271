"""The scores of fit and evaluate, as text and as JSON."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxtree
from tests.helpers.commands import orders, words

pytest_plugins = ["tests.helpers.commands"]


def test_weights_count_in_the_fit_and_the_score(cli):
    Path("a.csv").write_text("x,w,y\n1,1,a\n1,1,a\n1,6,b\n")
    assert "weighted the model accuracy 0.7500 always 'b'" in words(
        cli("fit a.csv --target y --weight w").out
    )
    Path("a.csv").write_text("x,w,y\n1,1,\n1,1,a\n1,-6,b\n")
    assert "data row 3 of a.csv is -6" in cli("fit a.csv --target y --weight w", status=1).err


def test_evaluate_a_classifier(cli, fitted):
    Path("a.csv").write_text(
        "zip,kg,noise,late\n007,1,1,yes\n007,1,1,no\n012,1,1,no\n012,1,1,lost\n012,1,1,\n"
    )
    result = cli("evaluate m a.csv")
    assert words(result.out).startswith(
        "accuracy 0.5000 on 4 rows actual \\ predicted no yes no 1 1 yes 0 1 lost 1 0 class precision "
        "recall F1 rows no 0.5000 0.5000 0.5000 2 yes 0.5000 1.0000 0.6667 1 lost - 0.0000 0.0000 1 "
        "kappa 0.2000"
    )
    assert "'lost'" in result.err


def test_evaluate_a_regressor(cli, fitted):
    assert "regression of 'days'" in cli("fit train.csv --target days --drop late --output m").out
    Path("a.csv").write_text("zip,kg,noise,days\n007,1,1,7.5\n012,1,1,1.5\n")
    assert cli("evaluate m a.csv").out == "R² 0.8889, RMSE 1, MAE 1 on 2 rows\n"
    assert "needs a classifier" in cli("predict m a.csv --proba", status=1).err


def test_weighted_figures_beside_counts_say_so(cli):
    Path("a.csv").write_text("x,w,y\n1,1,a\n1,1,a\n1,6,b\n1,0,b\n")
    out = cli("fit a.csv --target y --weight w --output m").out
    assert "1 of them weigh 0" in out and "(3 rows, 75% by weight)" in out
    assert "rate by weight" in cli("show m --format rules").out
    assert "they are not weighted" in cli("evaluate m a.csv").out


def test_a_class_of_one_row_is_never_held_out(cli):
    pd.DataFrame({"x": np.arange(105) % 2, "y": [*"ab" * 52, "c"]}).to_csv("a.csv", index=False)
    out = cli("""fit a.csv --target y --set "class_weight={'c':5}" --output m""").out
    assert "on 20 held-out rows" in out and "'c' is so rare that no scored row has it" in out
    result = cli("fit a.csv --target y --algorithm forest --set n_estimators=2 --set max_samples=105")
    assert "max_samples=105" in result.err and "on the training rows" in result.out


def noisy(n_rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(classes), n_rows, p=np.array(list(classes.values())))
    x = (y + rng.normal(size=n_rows)).round(1)
    return pd.DataFrame({"x": x, "z": rng.integers(0, 3, n_rows), "y": np.array(list(classes))[y]})


@pytest.mark.parametrize("classes", [{"a": 0.7, "b": 0.3}, {1: 0.4, 2: 0.4, 10: 0.2}])
def test_the_measures_are_scikit_learns(cli, classes):
    test = noisy(200, classes, seed=1).assign(w=np.arange(200) % 3)
    noisy(200, classes).assign(w=1).to_csv("a.csv", index=False)
    test.to_csv("b.csv", index=False)
    report = json.loads(
        cli("fit a.csv --target y --weight w --max-depth 3 --test b.csv --json --output m").out
    )
    score, model = report["score"], jaxtree.load("m")
    y, predicted, shares = test["y"], model.predict(test), model.predict_proba(test)
    weighted = {"sample_weight": test["w"]}
    areas = [metrics.roc_auc_score(y == one, shares[:, i], **weighted) for i, one in enumerate(classes)]
    assert [score[name] for name in ("accuracy", "kappa", "roc_auc", "log_loss")] == pytest.approx(
        [
            metrics.accuracy_score(y, predicted, **weighted),
            metrics.cohen_kappa_score(y, predicted, **weighted),
            np.mean(areas),
            metrics.log_loss(y, shares, **weighted),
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


def test_cross_validation_is_stratified_and_gives_the_spread(cli):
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


def test_a_measure_that_some_fold_lacks_is_taken_over_all_folds(cli):
    pd.DataFrame({"x": [0, 0, 1, 1], "y": [0.5, 0.5, 2, 2]}).to_csv("a.csv", index=False)
    assert "the model R² 1.0000, RMSE 0 ± 0, MAE 0 ± 0" in words(cli("fit a.csv --target y --cv 4").out)


def test_a_rare_class_brings_advice_that_works(cli):
    noisy(600, {"no": 0.94, "a: yes": 0.06}).to_csv("a.csv", index=False)
    command = "fit a.csv --target y --max-depth 2 --pruning none"
    out = words(cli(command).out)
    assert "'a: yes' is rare" in out and "always answering 'no' scores 0.9" in out
    assert re.search(r"always 'no' accuracy (\S+) .* always answering 'no' scores \1", out)
    remedies = re.findall(r"--class-weight balanced|--cost 'a: yes:no=\d+'", out)

    def recall(flags):
        return json.loads(cli(f"{command} {flags} --json --output m").out)["score"]["classes"][0]["recall"]

    before = recall("")
    assert [recall(flags) > before for flags in remedies] == [True, True]
    assert "mean cost" in cli("evaluate m a.csv").out
    expected = list(jaxtree.load("m").predict(pd.read_csv("a.csv")))
    assert list(cli("predict m a.csv --proba").frame()["prediction"]) == expected


def test_flags_name_classes_that_are_numbers(cli):
    noisy(60, {0: 0.5, 1: 0.5}).to_csv("a.csv", index=False)
    assert "is rare" not in cli("fit a.csv --target y --class-weight 1=2.5 --cost 0:1=3 --output m").out
    model = jaxtree.load("m")
    assert (model.class_weight, model._trees[0].costs.tolist()) == ({1: 2.5}, [[0, 3], [1, 0]])


@pytest.mark.parametrize("algorithm", ["cart --pruning none", "id3"])
def test_the_default_output_fits_a_screen(cli, algorithm):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.integers(0, 60, (300, 30))).add_prefix("a rather long name for column ").astype(str)
    )
    frame = ("category number " + frame).assign(y=rng.geometric(0.3, 300).clip(max=9))
    frame.to_csv("a.csv", index=False)
    lines = cli(f"fit a.csv --target y --algorithm {algorithm} --output m").out.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 110
    assert "23 more: 23 as category" in lines[8]
    assert "column 29 category" in words(cli("fit a.csv --target y --max-depth 1 --full").out)


def test_the_page_holds_the_report_and_shows_names_as_text(cli, tmp_path):
    hostile = "</title><img src=x onerror=document.title=1>"
    frame = noisy(200, {"no": 0.9, "<b>yes": 0.1}).rename(columns={"x": hostile, "y": hostile + "y"})
    frame.to_csv("a.csv", index=False)
    report = json.loads(cli(f"fit a.csv --target '{hostile}y' --json --report r.html").out)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        text = page.inner_text("body")
        assert (page.title(), len(requests)) == (f"Predicting {hostile}y", 1)
        assert (page.locator("img, b").count(), page.locator("svg").count()) == (0, 2)
        page.locator("iframe").scroll_into_view_if_needed()
        page.frame_locator("iframe").get_by_text("200 rows").first.wait_for(state="attached")
    for part in ("'<b>yes' is rare", "Confusion matrix", "ROC curve", "Pruning curve", f"{hostile}\tnumber"):
        assert part in text
    assert f"{report['score']['kappa']:.4f}" in text


def test_pages_of_a_regressor_a_forest_and_a_single_class(cli, fitted):
    cli("fit train.csv --target days --algorithm forest --set n_estimators=2 --output m --report a.html")
    cli("evaluate m new.csv --report b.html")
    for page in (Path("a.html").read_text("utf-8"), Path("b.html").read_text("utf-8")):
        assert "MAE" in page and "first of the forest" in page and "ROC" not in page
    orders(100).assign(late="no").to_csv("a.csv", index=False)
    assert "kappa undefined, ROC AUC undefined" in cli("fit a.csv --target late --report a.html").out

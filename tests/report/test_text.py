"""The report as text."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import noisy, words

pytest_plugins = ["tests.helpers.commands"]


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


def test_weighted_metrics_beside_counts_say_so(cli):
    Path("a.csv").write_text("x,w,y\n1,1,a\n1,1,a\n1,6,b\n1,0,b\n")
    out = cli("fit a.csv --target y --weight w --output m").out
    assert "1 of them weigh 0" in out and "(3 rows, 75% by weight)" in out
    assert "rate by weight" in cli("show m --format rules").out
    assert "they are not weighted" in cli("evaluate m a.csv").out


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

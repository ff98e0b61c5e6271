"""Reading a file by the columns of a fitted model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import words

pytest_plugins = ["tests.helpers.commands"]


def test_predict_reads_by_the_models_columns(cli, fitted):
    Path("a.csv").write_text("zip,kg,noise\n345,1,\n345.0,4,\n999,1,\n")
    result = cli("predict m a.csv")
    assert list(result.frame()["prediction"][:2]) == ["no", "yes"]
    assert "never saw in 1 row, such as '999'" in result.err


def test_a_model_from_python_reads_its_own_types_from_text(cli):
    X = pd.DataFrame(
        {
            "flag": [True, False] * 8,
            "grade": pd.Categorical([1, 1, 2, 2] * 4),
            "when": pd.to_datetime((["2024-01-01 10:00"] * 4 + ["2024-01-01 11:00"] * 4) * 2).tz_localize(
                "CET"
            ),
            "wait": pd.to_timedelta([1] * 8 + [30] * 8, unit="h"),
        }
    )
    y = np.array([0] * 15 + [1])
    jaxtree.DecisionTreeClassifier().fit(X, y).save("m")
    X.assign(y=y).to_csv("a.csv", index=False)
    result = cli("predict m a.csv")
    assert (list(result.frame()["prediction"]), result.err) == (list(y), "")
    assert "--target" in cli("evaluate m a.csv", status=1).err
    assert cli("evaluate m a.csv --target y").out.startswith("accuracy 1.0000 on 16 rows")
    X.assign(y="late").to_csv("a.csv", index=False)
    assert "has the text 'late'" in cli("evaluate m a.csv --target y", status=1).err


def test_one_column_never_stands_for_two(cli):
    jaxtree.DecisionTreeClassifier().fit(pd.DataFrame({"t": [0, 1], "T": [1, 0]}), [0, 1]).save("m")
    Path("a.csv").write_text("t\n1\n")
    assert "needs both the columns 't' and 'T'" in cli("predict m a.csv", status=1).err


@pytest.mark.parametrize("names", [[0, 1], [2023, 2024]])
def test_columns_that_are_named_by_numbers(cli, names):
    X = pd.DataFrame([[0, 1], [1, 0]], columns=names)
    jaxtree.DecisionTreeClassifier().fit(X, [0, 1]).save("m")
    X.iloc[:, ::-1].to_csv("a.csv", index=False)
    assert cli("predict m a.csv").out == "prediction\n0\n1\n"


def test_a_column_with_no_value_in_training_may_hold_text_later(cli):
    Path("a.csv").write_text("x,note,y\n1,,a\n2,,b\n")
    Path("b.csv").write_text("x,note,y\n2,hello,b\n")
    cli("fit a.csv --target y --test b.csv --output m")
    assert cli("predict m b.csv") == ("prediction\nb\n", "")


@pytest.mark.parametrize("cell", ["3600", "soon"])
def test_a_duration_needs_its_unit(cli, cell):
    Path("a.csv").write_text("x,y\n0 days 01:00:00,a\n2 days,b\n")
    assert "x duration" in words(cli("fit a.csv --target y --output m").out)
    Path("a.csv").write_text(f"x\n3 hours\n{cell}\n")
    result = cli("predict m a.csv", status=1)
    assert f"has '{cell}' in data row 2" in result.err and not result.out

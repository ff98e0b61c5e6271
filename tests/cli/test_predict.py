"""jaxtree predict"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from jaxtree._cli.reading import table
from tests.helpers.commands import orders, words

pytest_plugins = ["tests.helpers.commands"]


def test_predict_keeps_the_order_across_chunks(cli, fitted, monkeypatch):
    monkeypatch.setattr(table, "CELLS_AT_ONCE", 1)
    new = orders(5_000, seed=2).rename_axis("id").reset_index()
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    result = cli("predict m new.csv --proba --keep id --keep zip").frame(dtype={"ZIP": str})
    assert list(result) == ["ID", "ZIP", "prediction", "p_no", "p_yes"]
    assert result.to_numpy()[:, :3].tolist() == new[["id", "zip", "late"]].to_numpy().tolist()
    assert list(result["p_yes"]) == list(1.0 * (new["late"] == "yes"))
    cli("predict m new.csv --keep id --output p.parquet")
    assert pd.read_parquet("p.parquet").to_numpy().tolist() == [
        [str(i), y] for i, y in enumerate(new["late"])
    ]


def test_predict_reads_by_the_models_columns(cli, fitted):
    Path("a.csv").write_text("zip,kg,noise\n345,1,\n345.0,4,\n999,1,\n")
    result = cli("predict m a.csv")
    assert list(result.frame()["prediction"][:2]) == ["no", "yes"]
    assert "never saw in 1 row, such as '999'" in result.err


def test_predict_on_no_rows(cli, fitted):
    Path("a.csv").write_text("zip,kg,noise\n")
    assert cli("predict m a.csv").out == "prediction\n"
    cli("predict m a.csv --proba --output p.parquet")
    assert pd.read_parquet("p.parquet").shape == (0, 3)


def test_the_model_remembers_how_to_read(cli):
    Path("a.csv").write_text("größe;tag;y\n1,5;31/01/2024;a\n1,5;15/02/2024;b\n-;02/01/2024;a\n", "cp1252")
    cli("fit a.csv --target y --encoding cp1252 --decimal , --na - --output m")
    Path("b.csv").write_text("größe;tag\n-;03/01/2024\n2,5;01/03/2024\n", "cp1252")
    assert cli("predict m b.csv").out == "prediction\na\nb\n"
    Path("b.csv").write_text("größe,tag\n2.5,2024-03-01\n", "utf-8")
    assert cli("predict m b.csv --encoding utf-8 --decimal .").out == "prediction\nb\n"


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


def test_parquet_keeps_its_types(cli):
    frame = pd.DataFrame({"id": pd.array([2**62 + 1, None, 3, 4]), "code": [1, 2, 3, 2], "text": ["NA"] * 4})
    frame.assign(y=[True, False, True, False]).to_parquet("a.parquet")
    out = cli("fit a.parquet --target y --drop id --categorical code --output m").out
    assert "text category 0 'NA'" in words(out)
    assert list(jaxtree.load("m").categories_[0]) == [1, 2, 3]
    cli("predict m a.parquet --keep id --output p.parquet")
    written = pd.read_parquet("p.parquet", dtype_backend="numpy_nullable")
    assert written["id"].equals(frame["id"])
    assert list(written["prediction"]) == [True, False, True, False]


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


@pytest.mark.parametrize(
    ("roles", "added"), [("late --drop days", ["probability"]), ("days --drop late", [])]
)
def test_predict_explains(cli, fitted, roles, added):
    cli(f"fit train.csv --output m --target {roles}")
    expected = jaxtree.load("m").explain(orders(50, seed=1))
    cli("predict m new.csv --explain --keep kg --output p.parquet")
    for written in (cli("predict m new.csv --explain --keep kg").frame(), pd.read_parquet("p.parquet")):
        assert list(written) == ["kg", "prediction", *added, "reason"]
        assert written.iloc[:, 1:].to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_model_of_several_targets_is_shown_but_not_applied(cli, fitted):
    frame = orders(20)
    jaxtree.DecisionTreeRegressor().fit(frame[["zip"]], frame[["kg", "days"]]).save("m")
    assert "prediction_1" in cli("show m --format rules").out
    assert "predicts 2 targets" in cli("predict m new.csv", status=1).err

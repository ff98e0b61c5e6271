"""Prediction files, as CSV and Parquet."""

from pathlib import Path

import pandas as pd

import jaxtree
from jaxtree._io import table
from tests.helpers.commands import orders, words

pytest_plugins = ["tests.helpers.commands"]


def test_predict_keeps_the_order_across_batches(cli, fitted, monkeypatch):
    monkeypatch.setattr(table, "BATCH_VALUES", 1)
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


def test_predict_on_no_rows(cli, fitted):
    Path("a.csv").write_text("zip,kg,noise\n")
    assert cli("predict m a.csv").out == "prediction\n"
    cli("predict m a.csv --proba --output p.parquet")
    assert pd.read_parquet("p.parquet").shape == (0, 3)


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


def test_written_text_is_never_a_formula(cli):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-1.5", "+2e3", "-", "+", "a=b"]
    pd.DataFrame({"=x": cells, "y": ["=yes"] * 4 + ["-no"] * 5}).to_csv("a.csv", index=False)
    cli("fit a.csv --target y --output m")
    cli("predict m a.csv --keep =x --output p.csv")
    assert pd.read_csv("p.csv", dtype=str).to_dict("list") == {
        "'=x": [f"'{cell}" for cell in cells[:4]] + cells[4:],
        "prediction": ["'=yes"] * 4 + ["'-no"] * 5,
    }
    cli("predict m a.csv --keep =x --output p.parquet")
    assert list(pd.read_parquet("p.parquet")["=x"]) == cells


def test_a_carriage_return_stays_in_its_cell(cli, fitted):
    orders(2).assign(note=["hi\r=1+1", "a"]).to_parquet("a.parquet")
    cli("predict m a.parquet --keep note --output p.csv")
    assert list(pd.read_csv("p.csv")["note"]) == ["hi\r=1+1", "a"]

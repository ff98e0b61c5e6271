"""jaxtree show"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import orders

pytest_plugins = ["tests.helpers.commands"]


def test_show(cli, fitted):
    model = jaxtree.load("m")
    assert cli("show m --max-depth 1").out == jaxtree.export_text(model, max_depth=1)
    assert cli("show m --format dot").out == jaxtree.export_graphviz(model)
    rules = cli("show m --format rules").out.splitlines()[1:]
    assert all(map(str.endswith, rules, jaxtree.export_rules(model)["conditions"]))
    assert len(rules) == model.get_n_leaves()
    pytest.importorskip("matplotlib")
    for suffix, start in {
        "txt": b"kg <=",
        "dot": b"digraph",
        "svg": b"<?xml",
        "png": b"\x89PNG",
        "pdf": b"%PDF",
    }.items():
        cli(f"show m --output tree.{suffix}")
        assert Path(f"tree.{suffix}").read_bytes().startswith(start)


def test_a_picture_without_matplotlib_names_it(cli, fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in cli("show m --output a.png", status=1).err


def test_a_target_class_and_a_page(cli, fitted):
    model = jaxtree.load("m")
    assert cli("show m --target-class yes").out == jaxtree.export_text(model, target_class="yes")
    assert "rate of yes" in cli("show m --format rules --target-class yes").out
    cli("show m --target-class yes --output tree.html")
    assert Path("tree.html").read_text("utf-8") == jaxtree.export_html(model, target_class="yes")


def test_a_rule_says_what_fraction_it_takes_of_a_sample_with_a_missing_value(cli):
    Path("a.csv").write_text("x,y\n1,0\n2,1\n2,1\n2,1\n,1\n")
    cli("fit a.csv --target y --output m")
    assert "x <= 1.5 [only 25% of a row without x]" in cli("show m --format rules --target-class 1").out


@pytest.mark.parametrize("flags", ["", "--algorithm forest --set n_estimators=3"])
def test_sql_and_onnx_hold_the_whole_model(cli, fitted, flags):
    cli(f"fit train.csv --target late --drop days --output m {flags}")
    model, new = jaxtree.load("m"), orders(50, seed=1)
    query = cli("show m --format sql --dialect sqlite --table new --keep zip --proba").out
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("new", database)
        result = pd.read_sql(query, database)
    assert list(result) == ["zip", "prediction", "p_no", "p_yes"]
    assert result[["p_no", "p_yes"]].to_numpy(float) == pytest.approx(model.predict_proba(new))
    assert cli("show m --output m.sql").err == cli("show m --output m.onnx").err == ""
    assert Path("m.sql").read_text() == jaxtree.export_sql(model) + "\n"
    assert Path("m.onnx").read_bytes() == jaxtree.export_onnx(model).SerializeToString()

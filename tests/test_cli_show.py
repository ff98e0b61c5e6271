"""jaxtree show"""

import sys
from pathlib import Path

import pytest

import jaxtree

pytest_plugins = ["tests.commands"]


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


def test_a_rule_says_how_much_it_takes_of_a_row_with_a_hole(cli):
    Path("a.csv").write_text("x,y\n1,0\n2,1\n2,1\n2,1\n,1\n")
    cli("fit a.csv --target y --output m")
    assert "x <= 1.5 [only 25% of a row without x]" in cli("show m --format rules --target-class 1").out

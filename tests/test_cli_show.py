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

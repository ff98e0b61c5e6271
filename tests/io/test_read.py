"""`read_table` gives Python what the command line reads."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import orders

pytest_plugins = ["tests.helpers.commands"]


def test_the_same_values_give_the_commands_tree(cli, fitted):
    X, y = jaxtree.read_table("train.csv", target="late", drop="days")
    assert (list(X), y.name, set(X["zip"])) == (["zip", "kg", "noise"], "late", {"007", "012", "345"})
    model = jaxtree.DecisionTreeClassifier().fit(X, y)
    assert jaxtree.export_text(model) == jaxtree.export_text(jaxtree.load("m"))


def test_options_weights_and_notes(cli):
    Path("a.csv").write_text("1,5;7;2;0\n-;8;1;\n2,5;9;3;1\n", "utf-16")
    options = {"encoding": "utf-16", "decimal": ",", "na": "-", "names": list("xcwy")}
    with pytest.warns(UserWarning, match="dropped 1 row") as caught:
        X, y, weights = jaxtree.read_table("a.csv", "y", weight="w", categorical=["c"], **options)
    assert caught[0].filename == __file__
    assert X.to_dict() == {"x": {0: 1.5, 2: 2.5}, "c": {0: 7, 2: 9}} and X["c"].dtype == "category"
    assert (y.to_dict(), y.dtype, weights.to_dict()) == ({0: 0, 2: 1}, np.int64, {0: 2, 2: 3})


def test_a_table_that_the_command_reads_in_batches_is_read_whole(cli, monkeypatch):
    monkeypatch.setattr("jaxtree._io.dataset.MAX_VALUES_IN_MEMORY", 10)
    orders(30).to_csv("a.csv", index=False)
    assert jaxtree.read_table("a.csv", "days")[0].shape == (30, 4)


def test_a_later_file_is_read_as_predict_and_evaluate_read_it(cli):
    Path("a.csv").write_text("code;day;y\n007;31/01/2024;0\n007;15/03/2024;1\n12;15/01/2024;1\n")
    Path("b.csv").write_text("Day,Code,y\n01/02/2024,007,\n01/04/2024,007,1\n01/01/2024,12,1\n")
    cli("fit a.csv --target y --output m")
    model = jaxtree.load("m")
    X, y = jaxtree.read_table("b.csv", model=model)
    assert y is None and X["day"][0] == pd.Timestamp("2024-02-01")
    assert list(model.predict(X)) == list(cli("predict m b.csv").frame()["prediction"]) == [0, 1, 1]
    with pytest.warns(UserWarning, match="dropped 1 row"):
        assert model.score(*jaxtree.read_table("b.csv", "y", model=model)) == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x y\n1 a\n", {}, "Give sep='space'."),
        ("x:y\n1:a\n", {}, "Give sep=':'."),
        ("1,2\n3,4\n", {}, "give header=False or `names`"),
        ("x,y\n01/02/2024,a\n", {}, "Say which with `date_format`: '%d/%m/%Y'"),
        ("x,y\n1.250 €,a\n", {}, "with decimal=',' or decimal='.'"),
        ("x,y\n" + "1,a\n" * 9 + "a --na,b\n", {}, "has 'a --na' in data row 10. If that marks"),
        ("x,y\n1,a\n", {"target": None}, "with `target`"),
        ("x,y\n1,a\n", {"task": "rank"}, "`task` takes"),
        ("x,y\n1,a\n", {"sep": "ab"}, "`sep` takes"),
    ],
)
def test_errors_name_parameters(cli, text, options, message):
    Path("a.csv").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=re.escape(message)):
        jaxtree.read_table("a.csv", **{"target": "y", **options})


def test_a_model_leaves_no_columns_to_choose(cli, fitted):
    with pytest.raises(ValueError, match="Leave out `drop`"):
        jaxtree.read_table("new.csv", model=jaxtree.load("m"), drop="kg")
    with pytest.raises(ValueError, match="no column 'w' for `weight`"):
        jaxtree.read_table("new.csv", "late", model=jaxtree.load("m"), weight="w")

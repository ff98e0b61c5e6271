"""Reading for training: the features, the task and the check of the header."""

from pathlib import Path

import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import orders, words

pytest_plugins = ["tests.helpers.commands"]


@pytest.mark.parametrize(
    ("values", "flags", "classes"),
    [
        (range(20), "", list(range(20))),
        (range(21), "", None),
        ([0.5, 1], "", None),
        ([0, 1], "--task regress", None),
        (["0", "1.0", "1"], "", [0, 1]),
        (["0.5", "1"], "--task classify", ["0.5", "1"]),
        ([*"11112", "2+"], "--task classify", ["1", "2", "2+"]),
        (["01", "02"], "", ["01", "02"]),
    ],
)
def test_the_task_follows_the_target(cli, values, flags, classes):
    pd.DataFrame({"x": 1, "y": values}).to_csv("a.csv", index=False)
    cli(f"fit a.csv --target y --output m {flags}")
    model = jaxtree.load("m")
    assert (list(model.classes_) if hasattr(model, "classes_") else None) == classes


def test_signs_of_an_untidy_file_draw_warnings(cli):
    Path("a.csv").write_text("Home Town,y\nOslo,a\noslo.,a\nRome,b\nTotal,b\n")
    err = cli("fit a.csv --target y --output m").err
    assert "both 'Oslo' and 'oslo.'" in err
    assert "begins with 'Total'" in err
    Path("a.csv").write_text("home_town\nRome\n")
    assert cli("predict m a.csv") == ("prediction\nb\n", "")


@pytest.mark.parametrize("header", ["a,b,y", "2023,2024,y"])
def test_a_target_may_have_its_own_name_as_a_class(cli, header):
    Path("a.csv").write_text(f"{header}\n1.5,3,y\n2.5,4,n\n")
    assert cli("fit a.csv --target y --output m").err == ""


@pytest.mark.parametrize(
    "rows", ["1.5,3,y\n2.5,4,n\n2,3,y\n", "1,1,y\n0,1,n\n", "Ann,30,n\nBo,41,y\nCy,35,y\nDi,50,n\n"]
)
def test_a_file_without_a_header_is_refused(cli, rows):
    Path("a.csv").write_text(rows)
    assert "seems to have no header" in cli("fit a.csv --target y", status=1).err


@pytest.mark.parametrize("names", [[None, None], ["shop", None]])
def test_an_index_is_no_feature(cli, names):
    frame = orders(20).set_index(pd.MultiIndex.from_product([range(4), range(5)], names=names))
    frame.assign(kg=frame["kg"].astype("category")).to_parquet("a.parquet")
    result = cli("fit a.parquet --target late --drop days --output m")
    assert list(jaxtree.load("m").feature_names_in_) == ["zip", "kg", "noise"]
    assert ("left out 'shop'" in result.err) == ("shop" in names)
    assert "kg category" in words(result.out)


@pytest.mark.parametrize(
    ("cells", "categories"),
    [(["10", "2.0", ""], [2, 10]), (["0.5", "1", "1"], [0.5, 1]), (["1.10", "1.1", ""], ["1.1", "1.10"])],
)
def test_categories_that_are_plain_numbers_stay_numbers(cli, cells, categories):
    pd.DataFrame({"x": cells, "y": ["a", "b", "b"]}).to_csv("a.csv", index=False)
    assert cli("fit a.csv --target y --categorical x --test a.csv --output m").err == ""
    assert list(jaxtree.load("m").categories_[0]) == categories

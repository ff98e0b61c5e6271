"""Money and percentages, and columns that draw a warning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import words

pytest_plugins = ["tests.helpers.commands"]


def write(*cells, name="a.csv"):
    pd.DataFrame({"x": cells, "y": np.resize(["a", "b"], len(cells))}).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["$1,889.50", "$7", "NA"], "", "7 to 1889.5 ($)"),
        (["1.889,50 €", "-3\u00a0€"], "", "-3 to 1889.5 (€)"),
        (["13%", "0", "0.125 %"], "", "0 to 13 (%)"),
        (["12,5%", "+3%"], "", "3 to 12.5 (%)"),
        (["($1,200)", "-$3", "$-4", "$ (5)", "8"], "", "-1200 to 8 ($)"),
        (["CHF 1'250.05", "CHF .5"], "", "0.5 to 1250.05 (CHF)"),
        (["R$ 1.000.000", "R$ 2"], "", "2 to 1000000 (R$)"),
        (["1.250 €", "2 €"], "--decimal ,", "2 to 1250 (€)"),
        (["1.250 €", "2 €"], "--decimal .", "1.25 to 2 (€)"),
    ],
)
def test_amounts_are_numbers_with_a_note(cli, cells, flags, values):
    write(*cells)
    result = cli(f"fit a.csv --target y {flags}")
    assert f"x number {cells.count('NA')} {values}" in words(result.out)
    assert "column 'x' is read as numbers" in result.err


@pytest.mark.parametrize(
    "cells", [["$5", "€5"], ["13%", "0.2"], ["$5", "$5-$9"], ["$1,23,4", "$2"], ["$", "$$"]]
)
def test_what_is_not_plainly_an_amount_stays_a_category(cli, cells):
    write(*cells)
    assert "x category" in words(cli("fit a.csv --target y").out)


@pytest.mark.parametrize("cell", ["1.250 €", "1,250%"])
def test_a_doubtful_mark_is_not_guessed(cli, cell):
    write(cell, cell)
    assert "--decimal" in cli("fit a.csv --target y", status=1).err


def test_a_stray_word_among_amounts_is_named(cli):
    write(*(f"${n}" for n in range(12)), "free")
    assert "It also has 'free' in data row 13" in cli("fit a.csv --target y").err
    assert "x number 1 0 to 11" in words(cli("fit a.csv --target y --na free").out)


def test_the_model_remembers_the_symbol_and_the_mark(cli):
    write("900,50 €", "1.889,50 €")
    cli("fit a.csv --target y --output m")
    for cells in (["1.500 €", "1,5 €"], [1500, 1.5]):
        write(*cells)
        assert cli("predict m a.csv") == ("prediction\nb\na\n", "")
    write("$5")
    assert "must hold amounts in €" in cli("predict m a.csv", status=1).err


def test_percentages_and_plain_numbers_are_not_mixed_silently(cli):
    write("13%", "50%", name="signs.csv")
    write(0.13, 0.5, name="plain.csv")
    cli("fit signs.csv --target y --output m")
    assert "had % signs in training" in cli("predict m plain.csv").err
    cli("fit plain.csv --target y --output m")
    assert "must hold numbers" in cli("predict m signs.csv", status=1).err


def test_amounts_that_were_categories_stay_categories(cli):
    write("$5", "$9", "$7")
    cli("fit a.csv --target y --categorical x --output m")
    model = jaxtree.load("m")
    assert list(model.categories_[0]) == ["$5", "$7", "$9"]
    model._cli_settings = {"options": {"decimal": "."}, "target": "y", "weight": None, "date_styles": {}}
    model.save("m")  # as the first release did
    assert cli("predict m a.csv") == ("prediction\na\nb\na\n", "")


def test_amounts_as_the_target_and_the_weight(cli):
    Path("a.csv").write_text("x,share,price\n1,75%,$10\n1,25%,$30\n")
    assert "-> 15 " in cli("fit a.csv --target price --weight share --output m").out
    assert "MAE 7.5 on 2 rows, weighted" in cli("evaluate m a.csv").out
    cli("fit a.csv --target price --task classify --output m")
    assert "accuracy 1.0000" in cli("evaluate m a.csv").out


def warned(cli, frame, kind):
    frame.to_csv("a.csv", index=False)
    lines = cli("fit a.csv --target y --max-depth 1 --pruning none --output m").err.splitlines()
    return [line.split("--drop ")[1] for line in lines if kind in line]


def test_identifiers_draw_a_warning_with_the_flag(cli):
    rng = np.random.default_rng(0)
    spread = rng.choice(900_000, 200, replace=False)
    frame = pd.DataFrame(
        {
            "row": range(200),
            "Customer No": spread,
            "account": 15_600_000 + spread // 2,
            "key": [f"{n}-VHAEG" for n in spread],
            "income": spread,
            "ratio": rng.random(200),
            "shop_id": spread % 20,
            "y": rng.integers(0, 2, 200),
        }
    )
    assert warned(cli, frame, "identifier") == ["row", "'Customer No'", "account", "key"]


def test_a_column_that_gives_the_class_away(cli):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200)
    frame = pd.DataFrame(
        {
            "status": np.where(y, rng.choice(["gone", "left"], 200), "here"),
            "refund": y + rng.random(200),
            "left_on": pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(range(200), "D")).where(y == 1),
            "nearly": np.where(np.arange(200) == 7, 1 - y, y),
            "noise": rng.random(200),
            "y": y,
        }
    )
    assert warned(cli, frame, "perfectly") == ["status", "refund", "left_on"]
    assert warned(cli, frame[:8], "perfectly") == []  # that could be luck


def test_a_column_that_gives_the_quantity_away(cli):
    y = np.random.default_rng(0).random(100)
    frame = pd.DataFrame({"log": -np.log(y), "rough": y.round(1), "noise": y[::-1], "y": y})
    assert warned(cli, frame, "perfectly") == ["log"]

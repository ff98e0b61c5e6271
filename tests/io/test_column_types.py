"""Type inference: numbers, dates, durations, money and percentages."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from jaxtree._io.column_types import read_as
from jaxtree._io.formats import open_table
from jaxtree._io.messages import UserError
from jaxtree._io.options import InputSettings, ReadOptions
from jaxtree._io.text import ExpectedColumns
from jaxtree._tree import write_model
from jaxtree._tree.model import fitted_model
from tests.helpers.commands import words

pytest_plugins = ["tests.helpers.commands", "tests.helpers.reading"]


def test_a_type_comes_from_all_rows(column):
    assert column(*[1] * 30_000, 2.5)[-1] == 2.5
    with pytest.raises(
        UserError, match=r"'oops' in data row 30,001.*--na.*--decimal.*--thousands.*--categorical"
    ):
        column(*[1] * 30_000, "oops")


def test_what_is_a_number(column):
    assert column("1e3", "-inf", "+.5", "0") == [1000, -math.inf, 0.5, 0]
    for texts in (["007", "12"], ["1_2", "3_4"], ["1.2.3", "1.2.4"], ["10.0.0.1"], ["true", "false"]):
        assert column(*texts) == texts


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1234,5", {"decimal": ","}),
        ("1,234.5", {"thousands": ","}),
        ("1.234,5", {"decimal": ",", "thousands": "."}),
        ("1\u00a0234,5", {"decimal": ",", "thousands": " "}),
        ("1'234.5", {"thousands": "'"}),
    ],
)
def test_other_number_marks_need_their_flags(column, cell, options):
    with pytest.raises(UserError, match="--decimal and --thousands"):
        column(cell, 7)
    assert column(cell, 7, **options) == [1234.5, 7]


@pytest.mark.parametrize(("cell", "options"), [("12,5", {"thousands": ","}), ("1.234", {"decimal": ","})])
def test_a_mark_in_the_wrong_place_is_not_ignored(column, cell, options):
    with pytest.raises(UserError, match=cell):
        column(cell, 7, **options)


def test_numbers_with_units_draw_a_warning(column, notes):
    column(*[f"{n} kg" for n in range(20)])
    (note,) = notes
    assert "numbers with a unit" in note.text and note.is_warning


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/01/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31 Jan 2024",
        "2024-01-31T02:00:00+02:00",
    ],
)
def test_dates(column, cell):
    assert column(cell, "") == [pd.Timestamp("2024-01-31"), None]


def test_dates_that_could_be_either_need_a_format(column):
    with pytest.raises(UserError, match=r"day first or month first.*'01/02/2024'.*--date-format"):
        column("01/01/2024", "01/02/2024")
    assert column("01/02/2024", date_format="%d/%m/%Y") == [pd.Timestamp("2024-02-01")]
    assert column("01/02/2024", date_format="%m/%d/%Y") == [pd.Timestamp("2024-01-02")]
    with pytest.raises(UserError, match="--date-format"):
        column("01/02/2024", date_format="%Q")


def test_an_invalid_value_among_dates_is_shown(column):
    with pytest.raises(UserError, match=r"'2024-02-30'.*--na"):
        column(*["2024-01-31"] * 9, "2024-02-30")


def test_a_known_kind_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text("code,size,day,y\n12,007,01/02/2024,big\n")
    with open_table(tmp_path / "a.csv", ExpectedColumns(["y"]), ReadOptions()) as table:
        readers = [read_as(table, 0, "category"), read_as(table, 1, "number")]
        readers.append(read_as(table, 2, "datetime", InputSettings(date_styles={"day": "day first"}), "day"))
        assert list(table.frame([each.sql for each in readers]).iloc[0]) == [
            "12",
            7,
            pd.Timestamp("2024-02-01"),
        ]
        with pytest.raises(UserError, match="must hold numbers, but has 'big'"):
            read_as(table, 3, "number")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-06-01 14:00:00 +0200",
        "2024-06-01 14:00+02",
        "2024-06-01 14:00:00 +0200 CEST",
        "2024-06-01 06:30:00 -05:30",
        "2024-06-01T12:00:00.000Z",
        "2024-06-01 12:00:00 GMT",
        "2024-06-01 14:00:00 UTC+2",
        "2024-06-01 13:00:00 Europe/London",
        "1 Jun 2024 2:00 PM +0200",
    ],
)
def test_times_with_a_zone(column, cell):
    assert column(cell, "") == [pd.Timestamp("2024-06-01 12:00"), None]


@pytest.mark.parametrize("zone", ["BST", "CET", "ET"])
@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_an_abbreviated_zone_is_refused_by_name(column, zone, date_format):
    with pytest.raises(UserError, match=f"in the zone {zone}"):
        column(f"2024-06-01 13:00:00 {zone}", date_format=date_format)


def test_identifiers_are_not_numbers_with_a_unit(column, notes):
    column(*[f"{7000 + n}-VHAE{chr(65 + n)}" for n in range(20)])
    column(*[f"{n + 1}{chr(65 + n % 6)}" for n in range(20)])
    assert notes == []


def test_an_invalid_value_among_durations_is_shown(column):
    with pytest.raises(UserError, match="'soon' in data row 10"):
        column(*["0 days 01:00:00"] * 9, "soon")
    assert column(*["30 days"] * 9, "never")[-2:] == ["30 days", "never"]


def write(*cells, name="a.csv"):
    pd.DataFrame({"x": cells, "y": np.resize(["a", "b"], len(cells))}).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["$1,889.50", "$7", "NA"], "", "7 to 1889.5 ($)"),
        (["1.889,50 €", "-3\u00a0€"], "", "-3 to 1889.5 (€)"),
        (["13%", "0", "0.125 %"], "", "0 to 0.13 (%)"),
        (["12,5%", "+3%"], "", "0.03 to 0.125 (%)"),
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
def test_an_ambiguous_mark_is_not_guessed(cli, cell):
    write(cell, cell)
    assert "--decimal" in cli("fit a.csv --target y", status=1).err


def test_a_stray_word_among_amounts_is_named(cli):
    write(*(f"${n}" for n in range(12)), "free")
    assert "It also has 'free'; if that marks" in cli("fit a.csv --target y").err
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
    assert cli("predict m plain.csv") == cli("predict m signs.csv")
    write(13, 50, name="whole.csv")
    assert "had % signs in training" in cli("predict m whole.csv").err
    cli("fit plain.csv --target y --output m")
    assert "must hold numbers" in cli("predict m signs.csv", status=1).err


def test_amounts_that_were_categories_stay_categories(cli):
    write("$5", "$9", "$7")
    cli("fit a.csv --target y --categorical x --output m")
    model = jaxtree.load("m")
    assert list(model.categories_[0]) == ["$5", "$7", "$9"]
    settings = {"options": {"decimal": "."}, "target": "y", "weight": None, "date_styles": {}}
    write_model("m", replace(fitted_model(model), cli_settings=settings))  # as the first release did
    assert cli("predict m a.csv") == ("prediction\na\nb\na\n", "")


def test_amounts_as_the_target_and_the_weight(cli):
    Path("a.csv").write_text("x,share,price\n1,75%,$10\n1,25%,$30\n")
    assert "-> 15 " in cli("fit a.csv --target price --weight share --output m").out
    assert "MAE 7.5 on 2 rows, weighted" in cli("evaluate m a.csv").out
    cli("fit a.csv --target price --task classify --output m")
    assert "accuracy 1.0000" in cli("evaluate m a.csv").out

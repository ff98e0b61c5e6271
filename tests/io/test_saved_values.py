"""A value means what the person who saved the file saw, or the message names the cause."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import jaxtree

pytest_plugins = ["tests.helpers.commands"]
pytestmark = [pytest.mark.usefixtures("cli"), pytest.mark.filterwarnings("ignore:column .* read as")]


def write(cells, path="a.csv"):
    pd.DataFrame({"x": cells, "y": np.resize(["a", "b"], len(cells))}).to_csv(path, index=False)
    return path


def read(path, **options):
    return list(jaxtree.read_table(path, "y", **options)[0]["x"])


def workbook(cells, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in [("x", "y"), *((cell, "ab"[i % 2]) for i, cell in enumerate(cells))]:
        book.active.append(row)
    change(book.active)
    book.save("a.xlsx")
    return "a.xlsx"


def dates(*texts):
    return list(map(pd.Timestamp, texts))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["20141013T000000", "20150225T101500"], dates("2014-10-13", "2015-02-25 10:15")),
        (["13/03/45", "24/03/99", "30/06/72"], dates("1945-03-13", "1999-03-24", "1972-06-30")),
        (["Mon, 20 Nov 2023", "3rd March 2021"], dates("2023-11-20", "2021-03-03")),
        (["2023年11月20日", "2021年3月3日"], dates("2023-11-20", "2021-03-03")),
        (["Nov 2023", "Jan 2021"], dates("2023-11-01", "2021-01-01")),
        (["9:30 PM", "12:05 AM"], list(map(pd.Timedelta, ["21:30:00", "00:05:00"]))),
        (["09:30", "17:45"], list(map(pd.Timedelta, ["09:30:00", "17:45:00"]))),
        ([" $1,200.00 ", " $-   ", " $(3.50)"], [1200, 0, -3.5]),
        (["(500.00)", "75.00"], [-500, 75]),
        (["500.00-", "75.00"], [-500, 75]),
        (["40%", "7.5%"], [0.4, 0.075]),
        (["1.5", "#DIV/0!", "#VALUE!"], [1.5, np.nan, np.nan]),
    ],
)
def test_text_is_read_as_what_it_shows(cells, expected):
    assert pd.Series(read(write(cells))).equals(pd.Series(expected, dtype=pd.Series(read("a.csv")).dtype))


@pytest.mark.parametrize(
    "cells",
    [
        ["20 novembre 2023", "3 février 2021", "14 juillet 2022"],
        ["1h 30m", "2h 15m", "3h 05m"],
        ["$1.2M", "$350K", "$4.5M"],
        ["$12.00", "€15.00", "£9.00"],
        ["Q1 2023", "Q2 2023", "Q1 2024"],
    ],
)
def test_quantities_never_become_categories_without_a_word(cells):
    with pytest.warns(UserWarning, match="looks like numbers with a unit, dates or times"):
        assert read(write(cells)) == cells


def test_a_short_year_is_read_near_the_years_of_training(cli):
    cli(f"fit {write(['2023-01-05', '2023-12-01'])} --target y --output m")
    assert read(write(["20 Nov 23"]), model=jaxtree.load("m")) == dates("2023-11-20")


def test_a_percentage_is_the_same_in_text_and_in_a_cell(cli):
    def format_cells(sheet):
        for (cell,) in sheet["A2:A3"]:
            cell.number_format = "0%"

    cli(f"fit {write(['10%', '40%'])} --target y --output m")
    assert list(cli(f"predict m {workbook([0.1, 0.4], format_cells)}").frame()["prediction"]) == ["a", "b"]


def test_the_times_of_a_workbook_are_ordered():
    cells = [datetime.time(9, 30), datetime.time(17, 45, 10)]
    assert read(workbook(cells)) == list(map(pd.Timedelta, ["09:30:00", "17:45:10"]))


def test_a_merged_cell_has_its_value_in_each_row():
    path = workbook(["north", *[None] * 5, "south"], lambda sheet: sheet.merge_cells("A2:A7"))
    assert read(path) == ["north"] * 6 + ["south"]


def test_a_formula_without_a_result_is_refused():
    with pytest.raises(ValueError, match=r"Cell A3 .* formula with no stored result"):
        read(workbook([1, "=A2+1"]))


def test_a_far_cell_is_refused():
    with pytest.raises(ValueError, match="XFD"):
        read(workbook(range(60), lambda sheet: sheet.__setitem__("XFD2000", " ")))


@pytest.mark.parametrize("megabytes", [7, 9, 20])
def test_an_overlong_row_is_refused_with_its_line(megabytes):
    with pytest.raises(ValueError, match="Line 52 "):
        read(write(["a"] * 50 + ["b" * (megabytes << 20)] + ["c"] * 50))


def test_parquet_as_spark_and_impala_write_it():
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(2020, 1, 2)]
    parquet.write_table(pa.table({"x": days, "y": [0, 1]}), "a.parquet", use_deprecated_int96_timestamps=True)
    assert read("a.parquet") == days
    parquet.write_table(pa.table({"x": ["Köln".encode(), b"Bonn"], "y": [0, 1]}), "a.parquet")
    assert read("a.parquet") == ["Köln", "Bonn"]


def test_a_delta_lake_folder_is_refused():
    Path("table/_delta_log").mkdir(parents=True)
    parquet.write_table(pa.table({"x": [1, 2], "y": [0, 1]}), "table/part-0.parquet")
    with pytest.raises(ValueError, match=r"Delta Lake.*deleted"):
        read("table")

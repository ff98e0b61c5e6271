"""A large file is read in batches, and gives what it would give whole."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import jaxtree
from jaxtree._io import dataset, table
from tests.helpers.commands import orders

pytest_plugins = ["tests.helpers.commands"]


@pytest.fixture
def in_batches(monkeypatch):
    def start():
        monkeypatch.setattr(dataset, "MAX_VALUES_IN_MEMORY", 0)
        monkeypatch.setattr(table, "BATCH_VALUES", 1)
        monkeypatch.setattr(jaxtree.DecisionTreeClassifier, "fit", None)
        monkeypatch.setattr(jaxtree.DecisionTreeRegressor, "fit", None)

    return start


def write_orders(name):
    """The first batch has no value in some columns, and the last has a category and a class of its own."""
    frame, rng, row = orders(4_500), np.random.default_rng(1), np.arange(4_500)
    frame["late"] = frame["late"].mask(rng.random(4_500) < 0.1, "no").mask(row > 4_480, "lost").mask(row < 9)
    frame["days"] += rng.integers(0, 3, 4_500)
    frame["shop"] = pd.Series(np.where(row > 4_400, "new", "old")).where(row > 2_100)
    frame["sent"] = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(row % 9, "D")).where(row > 2_100)
    frame["w"] = rng.integers(0, 3, 4_500)
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=False)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("a.csv", "--target late --drop days --weight w --set cv=2"),
        ("a.parquet", "--target days --drop late --cv 2 --pruning none"),
        ("a.parquet", "--target late --drop days --validation a.parquet --test a.parquet --cost lost:no=5"),
    ],
)
def test_batches_give_the_same_model_and_report(cli, in_batches, name, flags):
    def outcome():
        report = json.loads(cli(f"fit {name} {flags} --max-depth 4 --json --output m").out)
        evaluation = json.loads(cli(f"evaluate m {name} --json").out)
        rounded = json.dumps([{**report, "seconds": 0}, evaluation])
        return json.loads(rounded, parse_float=lambda text: round(float(text), 9)), cli("show m").out

    write_orders(name)
    whole = outcome()
    in_batches()
    assert outcome() == whole


def test_a_terminal_shows_the_progress(cli, in_batches, monkeypatch):
    orders(200).to_parquet("a.parquet")
    in_batches()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    err = cli("fit a.parquet --target late --drop days").err
    assert all(title in err for title in ("Reading", "Growing", "Scoring"))


def test_a_table_whose_bins_cannot_fit_is_refused_with_its_size(cli, monkeypatch):
    orders(200).to_parquet("a.parquet")
    monkeypatch.setattr("jaxtree._data.batches.memory_limit", lambda: 1_000)
    result = cli("fit a.parquet --target late", status=1)
    assert "200 rows and 4 columns needs" in result.err and not result.out

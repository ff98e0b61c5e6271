"""Identifiers, and features that predict the target perfectly."""

import numpy as np
import pandas as pd

pytest_plugins = ["tests.helpers.commands"]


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


def test_a_column_that_leaks_the_class(cli):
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


def test_a_column_that_leaks_a_numeric_target(cli):
    y = np.random.default_rng(0).random(100)
    frame = pd.DataFrame({"log": -np.log(y), "rough": y.round(1), "noise": y[::-1], "y": y})
    assert warned(cli, frame, "perfectly") == ["log"]

"""An open table: missing-value markers, and interruption."""

import _thread
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

from jaxtree._io.formats import open_table
from jaxtree._io.options import ReadOptions
from jaxtree._io.text import ExpectedColumns
from tests.helpers.commands import words
from tests.helpers.reading import PLAIN

pytest_plugins = ["tests.helpers.commands", "tests.helpers.reading"]


def test_missing_markers(column):
    assert column(1, "", "NA", "N/A", "n/a", "?", "NaN", "#N/A", "NULL") == [1.0] + [None] * 8
    assert column("NA", "-", "", na=["-"]) == ["NA", None, None]


def test_a_marker_that_is_a_number_is_compared_as_one(column):
    assert column("-200,0", "-200", "-2e2", "1,5", na=["-200"], decimal=",") == [None, None, None, 1.5]
    assert column("-9,90", "1", na=["-9.9"], decimal=",") == [None, 1]
    assert column("007", "7", "7.0", "a", na=["7"]) == ["007", None, None, "a"]


def test_what_programs_write_for_a_missing_value(column):
    assert column("Nan", "nan", "NaN", "<NA>", "NaT", "null") == ["Nan"] + [None] * 5


def test_the_users_own_markers_count_in_parquet(cli):
    pd.DataFrame({"n": np.float32([-9.9, 1]), "t": ["-", "NA"], "y": [0, 1]}).to_parquet("a.parquet")
    assert "n number 1 1 to 1 t category 1 'NA'" in words(
        cli("fit a.parquet --target y --na -9.9 --na -").out
    )


def test_ctrl_c_stops_a_running_query(tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    (tmp_path / "a.csv").write_text(PLAIN)
    with (
        pytest.raises(KeyboardInterrupt),
        open_table(tmp_path / "a.csv", ExpectedColumns(["y"]), ReadOptions()) as table,
    ):
        threading.Timer(0.3, _thread.interrupt_main).start()
        start = time.monotonic()
        table.fetch_one("SELECT max(hash(range)) FROM range(10_000_000_000)")
    assert time.monotonic() - start < 2.3

"""What only a real process shows: its imports, its cache, its memory, and signals."""

import io
import os
import signal
import subprocess
import sys
import time

import duckdb
import numpy as np
import pandas as pd
import pytest

import jaxtree
from jaxtree._cli import main

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
JAXTREE = [sys.executable, "-m", "jaxtree"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource figures")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    (tmp_path / "temp").mkdir()
    environment.update(XDG_CACHE_HOME=str(tmp_path / "cache"), TMPDIR=str(tmp_path / "temp"))
    monkeypatch.setattr(os, "environ", environment)


def start(*arguments):
    return subprocess.Popen(
        arguments, env=os.environ, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    )


def imported(log):
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def write_rows(path, n_rows):
    duckdb.sql(f"""
        COPY (SELECT hash(range) % 1000 AS a, hash(range, 1) % 1000 AS b, md5(range::VARCHAR) AS id,
            hash(range, 2) % 2 AS y FROM range({n_rows})) TO '{path}'
    """)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--help", "evaluate"),
        ("--version", f"jaxtree {jaxtree.__version__}\n"),
        ("fit absent.csv --target y", "absent.csv: No such file"),
    ],
)
def test_help_version_and_an_absent_file_import_no_heavy_library(command, expected):
    out, err = start(sys.executable, "-X", "importtime", "-m", "jaxtree", *command.split()).communicate()
    assert expected in out + err
    assert "typer" in imported(err)
    assert imported(err).isdisjoint({"jax", "numpy", "pandas", "sklearn", "duckdb", "pyarrow"})


def test_a_small_fit_from_a_pipe_needs_no_jax_and_no_locale():
    os.environ.update(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    command = [sys.executable, "-X", "importtime", "-m", "jaxtree", "fit", "-", "--target", "y"]
    ended = subprocess.run(
        command, input="色泽,y\n青绿,是\n乌黑,否\n", env=os.environ, capture_output=True, encoding="utf-8"
    )
    assert "色泽 = 青绿" in ended.stdout
    assert imported(ended.stderr).isdisjoint({"jax", "matplotlib", "python_calamine", "arff"})


@pytest.mark.parametrize(("own", "expected"), [({}, "false"), ({PREALLOCATE: "true"}, "true")])
def test_a_gpu_is_not_reserved_unless_the_user_asks(own, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(own))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["jaxtree", "--help"])
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with pytest.raises(SystemExit):
        main()
    assert os.environ == {PREALLOCATE: expected}  # and the cache is left to the library's rules


INTERRUPTED_WHILE_COLLECTING = """
import gc, signal, time
from jaxtree import _cli

def app(*_, **__):
    gc.callbacks.append(lambda *_: (gc.callbacks.clear(), signal.raise_signal(signal.SIGINT)))
    try:
        gc.collect()
        for _ in range(500):
            time.sleep(0.01)
    finally:
        print("cleared up", flush=True)

_cli.app = app
_cli.main()
"""


def test_ctrl_c_within_a_callback_of_the_garbage_collector_is_not_lost():
    with start(sys.executable, "-c", INTERRUPTED_WHILE_COLLECTING) as process:
        assert (*process.communicate(), process.returncode) == ("cleared up\n", "", 130)


@posix_only
def test_ctrl_c_ends_a_long_fit_at_once(tmp_path):
    write_rows("a.csv", 200_000)
    flags = "--target y --drop id --algorithm forest --set n_estimators=5000 --output m"
    os.environ["PYTHONUNBUFFERED"] = "1"
    with start(*JAXTREE, "fit", "a.csv", *flags.split()) as process:
        try:
            assert any(line.startswith("Task:") for line in process.stdout)
            time.sleep(3)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=2) == 130
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert {path.name for path in tmp_path.iterdir()} - {"cache"} == {"a.csv", "temp"}
    assert not list((tmp_path / "temp").iterdir())


@posix_only
def test_predict_holds_its_memory_steady():
    X = pd.DataFrame({"a": [1.0, 900.0], "b": [1.0, 2.0]})
    jaxtree.DecisionTreeClassifier().fit(X, np.array([0, 1])).save("m")
    # A child's peak starts at its parent's size, so a small process in between takes the measure.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peaks = []
    for n_rows in (300_000, 1_500_000):
        write_rows("a.csv", n_rows)
        command = [*JAXTREE, "predict", "m", "a.csv", "--keep", "id", "--output", "p.parquet"]
        out, err = start(sys.executable, "-c", measure, *command).communicate()
        assert f"wrote {n_rows:,} rows" in err
        peaks.append(int(out))
    assert peaks[1] < 1.15 * peaks[0]

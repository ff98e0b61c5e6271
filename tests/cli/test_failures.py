"""Mistakes, interruptions and hostile text: one plain message, and nothing lost."""

import errno
import os
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxtree
from jaxtree._cli import run
from tests.helpers.commands import orders

pytest_plugins = ["tests.helpers.commands"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv --target lat", "Did you mean 'late'?"),
        ("fit train.csv --target late --drop nois", "Did you mean 'noise'?"),
        ("fit train.csv --target late --drop late", "is the target"),
        ("fit absent.csv --target late", "absent.csv: No such file"),
        ("fit train.csv --target late --set max_dept=3", "Did you mean 'max_depth'?"),
        ("fit train.csv --target late --set max_depth=deep", "max_depth"),
        ("fit train.csv --target late --set max_depth", "NAME=VALUE"),
        ("fit train.csv --target late --pruning hard", "--pruning takes"),
        ("fit train.csv --target late --algorithm forest --pruning pre", "no --pruning"),
        ("fit train.csv --target late --algorithm id3 --validation new.csv", "--test"),
        ("fit train.csv --target days --algorithm j48", "--task classify"),
        ("fit train.csv --target late --task regress", "must hold numbers"),
        ("fit train.csv --target late --output train.csv", "overwrite an input"),
        ("fit train.csv --target late --output no/m", "no folder"),
        ("fit train.csv --target late --output new/", "name of a folder"),
        ("fit train.csv --target late --output new.csv", "is not a model"),
        ("predict m new.csv --output p.csv/", "name of a folder"),
        ("predict train.csv new.csv", "train.csv"),
        ("predict m new.csv --output p.xlsx", ".csv, .parquet"),
        ("predict m new.csv --keep zp", "Did you mean 'zip'?"),
        ("show m --format rules --output a.png", "Leave --format out"),
        ("show m --format onnx", "Give --output"),
        ("show m --dialect sqlite", "--dialect is for --format sql"),
        ("show m --format sql --max-depth 2", "--max-depth is for"),
        ("show m --target-class maybe", "They are 'no', 'yes'"),
        ("fit train.csv --target late --cv 81", "more folds than the 80 rows"),
        ("fit train.csv --target late --cv 2 --test new.csv", "two ways to score"),
        ("fit train.csv --target late --report r.pdf", "--report must end in"),
        ("fit train.csv --target late --report a.html --output a.html", "a name of its own"),
        ("fit train.csv --target late --drop days --cost yes=3", "TRUE:PREDICTED=N"),
        ("fit train.csv --target late --drop days --cost yes:yes=3", "two different classes"),
        ("fit train.csv --target late --drop days --cost yes:no=-1", "0 or more"),
        ("fit train.csv --target late --drop days --cost yes:no=2 --algorithm j48", "needs --algorithm cart"),
        ("fit train.csv --target late --drop days --class-weight Late=2", "not a class"),
        ("fit train.csv --target days --drop late --class-weight balanced", "are for classes"),
    ],
)
def test_a_mistake_gives_one_plain_message(shared_files, monkeypatch, capsys, command, message):
    monkeypatch.chdir(shared_files)
    capsys.readouterr()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(shlex.split(command)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.fixture(scope="module")
def shared_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("train.csv", "new.csv"):
        orders(80).to_csv(folder / name, index=False)
    assert (
        run(["fit", f"{folder}/train.csv", "--target", "late", "--drop", "days", "--output", f"{folder}/m"])
        == 0
    )
    return folder


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_an_interrupted_predict_leaves_the_old_output(cli, fitted, monkeypatch, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path(name).write_text("old")
    before = set(Path().iterdir())
    monkeypatch.setattr(jaxtree.DecisionTreeClassifier, "predict", interrupt)
    cli(f"predict m new.csv --output {name}", status=130)
    assert (Path(name).read_text(), set(Path().iterdir())) == ("old", before)


def test_text_from_a_file_cannot_steer_the_terminal(cli):
    pd.DataFrame({"[red]\x1b[2J": ["<b>\x1b[31m", "a\nb"], "y": ["\x1b]0;t\x07", "$x$"]}).to_csv(
        "a.csv", index=False
    )
    commands = ["fit a.csv --target y --output m", "evaluate m a.csv", "predict m a.csv --proba"]
    results = [cli(command) for command in [*commands, "show m", "show m --format rules"]]
    for result in [*results, cli("fit a.csv --target y --drop absent", status=1)]:
        text = result.out + result.err
        assert "\\x1b" in text
        assert text.replace("\n", "").isprintable()
    assert "[red]\\x1b[2J = a\\nb" in results[0].out


def test_a_finished_model_is_saved_though_jax_then_runs_out_of_memory(cli, monkeypatch):
    def fail(*_):
        raise pytest.importorskip("jax").errors.JaxRuntimeError(
            "RESOURCE_EXHAUSTED: Out of memory allocating"
        )

    orders(20).to_csv("a.csv", index=False)
    monkeypatch.setattr(jaxtree.DecisionTreeClassifier, "predict_proba", fail)
    result = cli("fit a.csv --target late --output m", status=1)
    assert "not enough memory" in result.err and "Saved to m" in result.out
    assert jaxtree.load("m").tree_.root.n_samples == 20


def test_a_model_is_saved_though_nobody_reads_the_report(cli, monkeypatch):
    orders(20).to_csv("a.csv", index=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        cli("fit a.csv --target late --output m")
    assert jaxtree.load("m").tree_.root.n_samples == 20


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("fit a.parquet --target late --output m", "m: "),
        ("predict m a.parquet --proba --output p.csv", "p.csv: "),
        ("predict m a.parquet --proba --output p.parquet", "p.parquet: "),
        ("predict m new.csv", "working copy of new.csv"),
        ("predict m short.csv", "working copy of short.csv"),
    ],
)
def test_a_failed_write_names_the_file_and_the_cause(cli, fitted, command, named):
    resource = pytest.importorskip("resource")
    orders(50).to_parquet("a.parquet")
    orders(1).to_csv("short.csv", index=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        error = cli(command, status=1).err.splitlines()[-1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert named in error and os.strerror(errno.EFBIG) in error

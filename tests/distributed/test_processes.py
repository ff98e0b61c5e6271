"""Two real processes on the loopback address. A pair runs `process_cases`; the tests read what it left."""

import fcntl
import json
import os
import re
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import jaxtree
from jaxtree._tree.categories import without_unneeded_categories
from jaxtree._tree.header import write_schema
from tests.helpers import ROOT
from tests.helpers.process_cases import HEARTBEAT_SECONDS, fits, mistakes
from tests.helpers.tables import assert_identical, noisy_table

FITS, MISTAKES = fits(), mistakes(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*rarest share one")


def run_pair(command, folder, cwd):
    """Run `command(address, rank)` in two processes, and return their exit codes. Logs go in `folder`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    pair = []
    try:
        for rank in range(2):
            with (folder / f"log {rank}").open("w") as log:
                arguments = [sys.executable, *map(str, command(address, rank))]
                pair.append(subprocess.Popen(arguments, cwd=cwd, stdout=log, stderr=log))
        return [process.wait(900) for process in pair]
    finally:
        for process in pair:
            process.kill()


def logs(folder):
    return "\n".join((folder / f"log {rank}").read_text() for rank in range(2))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The pair runs once, however many of pytest's workers ask for it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "processes"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ended").exists():
            codes = run_pair(
                lambda *place: ["-m", "tests.helpers.process_cases", *place, folder], folder, ROOT
            )
            (folder / "ended").write_text(json.dumps({"at": time.time(), "codes": codes}))
    assert (folder / "killed at").exists(), logs(folder)
    return folder


def shared_model(folder, name):
    first, second = (folder / f"{name} {rank}.jaxtree" for rank in range(2))
    assert first.read_bytes() == second.read_bytes()
    return jaxtree.load(first)


@pytest.mark.parametrize("name", [name for name in FITS if name != "binned by weight"])
def test_two_processes_grow_the_model_of_one(name, folder):
    estimator, arguments, _ = FITS[name]
    model, expected = shared_model(folder, name), estimator.set_params(backend="numpy").fit(**arguments)
    saved = without_unneeded_categories(expected._trees)
    assert write_schema(model._schema) == write_schema(saved[0].schema)
    for tree, wanted in zip(model._trees, saved, strict=True):
        assert tree.n_leaves > 2
        assert_identical(tree, wanted)
    for rank in range(2):
        predicted = np.load(folder / f"{name} {rank}.npy")
        np.testing.assert_array_equal(predicted, expected.predict(arguments["X"][:500]))


@pytest.mark.parametrize("name", ["binned", "binned by weight"])
def test_with_binning_the_accuracy_is_that_of_one_process(name, folder):
    (estimator, arguments, _), held_out = FITS[name], noisy_table(50_000, 2, n_columns=4, seed=1)
    held_out.matrix[:, 3] = held_out.matrix[:, 3] > 0
    scores = [
        model.score(held_out.matrix, held_out.targets)
        for model in (shared_model(folder, name), estimator.fit(**arguments))
    ]
    assert min(scores) > 0.65 and abs(scores[0] - scores[1]) <= 0.005


def test_without_a_seed_the_processes_still_grow_one_forest(folder):
    assert len(shared_model(folder, "unseeded")) == 3


def test_j48_warns_of_one_leaf_by_the_weight_in_all_the_processes(folder):
    for rank in range(2):
        assert json.loads((folder / f"warned {rank}.json").read_text()) == [True, False]


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_an_error_in_every_process(name, folder):
    for rank in range(2):
        assert MISTAKES[name][2] in json.loads((folder / f"errors {rank}.json").read_text())[name]


def test_an_error_names_the_process_that_had_it(folder):
    assert "error in process 1" in json.loads((folder / "errors 0.json").read_text())["missing target"]


def test_when_one_is_killed_the_other_ends_with_an_error_and_no_file(folder):
    ended = json.loads((folder / "ended").read_text())
    assert 0 not in ended["codes"]
    assert ended["at"] - float((folder / "killed at").read_text()) < HEARTBEAT_SECONDS + 20
    assert "one of them has ended" in (folder / "log 0").read_text()
    assert not [*folder.glob("never*"), *folder.glob(".jaxtree*")]


def test_the_manuals_script_runs_as_it_stands(tmp_path):
    page = (ROOT / "docs/devices.md").read_text("utf-8")
    (tmp_path / "train.py").write_text(re.search(r"```python\n(# train\.py.*?)```", page, re.DOTALL)[1])
    codes = run_pair(lambda address, rank: ["train.py", address, 2, rank], tmp_path, tmp_path)
    assert codes == [0, 0], logs(tmp_path)
    assert jaxtree.load(tmp_path / "model.jaxtree")._trees[0].n_samples[0] == 100_000


LATE_AND_GONE = """
import os, signal, sys, time
import jax, jaxtree

address, rank, ending = sys.argv[1], int(sys.argv[2]), sys.argv[3]
os.environ["XLA_FLAGS"] = "--xla_cpu_collective_timeout_seconds=5"
jax.config.update("jax_platforms", "cpu")
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address, heartbeat_timeout_seconds=15)
model = jaxtree.DecisionTreeClassifier(device=jax.devices())
if ending == "killed":
    for delay in (0, 7):
        time.sleep(delay * rank)
        try:
            model.fit([[0.0]], [None])  # refused after the first exchanges, so no grower is compiled
        except ValueError:
            print("met", flush=True)
if rank:
    os.kill(os.getpid(), signal.SIGKILL) if ending == "killed" else open("absent.csv")
model.fit([[0.0]], [0])
"""


@pytest.mark.parametrize(("ending", "n_meetings"), [("killed", 2), ("raises", 0)])
def test_a_late_process_is_awaited_and_one_that_has_ended_is_not(ending, n_meetings, tmp_path):
    codes = run_pair(lambda address, rank: ["-c", LATE_AND_GONE, address, rank, ending], tmp_path, ROOT)
    log = (tmp_path / "log 0").read_text()
    assert 0 not in codes and log.splitlines().count("met") == n_meetings, logs(tmp_path)
    assert "RuntimeError: An exchange with the other processes failed" in log

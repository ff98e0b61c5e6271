"""The commands, called in this process, and a small table for them. PYTEST_DONT_REWRITE"""

import io
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from jaxtree._cli import run


class Result(NamedTuple):
    out: str
    err: str

    def frame(self, **options):
        return pd.read_csv(io.StringIO(self.out), **options)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def cli(command, status=0):
        ended = run(shlex.split(command))
        result = Result(*capsys.readouterr())
        assert ended == status, result.err
        return result

    return cli


def orders(n_rows, seed=0):
    """An order is late if its zip is 007 or it is heavy. The days follow the same rule."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"zip": rng.choice(["007", "012", "345"], n_rows), "kg": rng.integers(1, 9, n_rows) / 2}
    )
    is_late = (frame["zip"] == "007") | (frame["kg"] > 3)
    frame["noise"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(0, 5, n_rows))
    return frame.assign(late=np.where(is_late, "yes", "no"), days=2.5 + 4 * is_late)


@pytest.fixture
def fitted(cli):
    orders(80).to_csv("train.csv", index=False)
    orders(50, seed=1).to_csv("new.csv", index=False)
    return cli("fit train.csv --target late --drop days --output m")


def noisy(n_rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(classes), n_rows, p=np.array(list(classes.values())))
    x = (y + rng.normal(size=n_rows)).round(1)
    return pd.DataFrame({"x": x, "z": rng.integers(0, 3, n_rows), "y": np.array(list(classes))[y]})


def words(text):
    return " ".join(text.split())

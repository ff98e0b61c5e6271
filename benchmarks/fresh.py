"""Time whole programs, each run in a fresh process. They take turns, as the learners of a race do."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]  # Python's
    cache: str | None = None  # a folder of kernels that its runs share; without one, each has an empty cache
    status: int = 0  # with which it should exit

    @classmethod
    def named(cls, *arguments: object, cache: str | None = None) -> Program:
        """One of `benchmarks.programs`."""
        return cls(["-m", "benchmarks.programs", *map(str, arguments)], cache)


@dataclass
class Runs:
    name: str
    process: list[float] = field(default_factory=list)  # seconds
    fit: list[float] = field(default_factory=list)  # as the program timed it, if it did
    note: str = ""
    has_failed: bool = False


def run_in_turns(programs: Mapping[str, Program], folder: Path, n_turns: int) -> dict[str, Runs]:
    results = {name: Runs(name) for name in programs}
    for _ in range(n_turns):
        for name, program in programs.items():
            if not results[name].has_failed:
                _run(program, folder, results[name])
    return results


def _run(program: Program, folder: Path, runs: Runs) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment["JAXTREE_CACHE_DIR"] = program.cache or mkdtemp(dir=folder)
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *program.arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    taken = time.perf_counter() - start
    if done.returncode != program.status:
        last_line = done.stderr.strip().rpartition("\n")[2]
        runs.note, runs.has_failed = f"failed with status {done.returncode}: {last_line}", True
        return
    runs.process.append(taken)
    if "benchmarks.programs" in program.arguments and done.stdout:
        runs.fit.append(float(done.stdout))

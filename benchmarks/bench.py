"""The tools of a timing suite: races of learners, whole programs in fresh processes, and their targets."""

from __future__ import annotations

import operator
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks import report
from benchmarks.race import Case, Entrant, Race

QUICK_DIVISOR = 50
WARM_UP_SECONDS = 8
FRESH_RUNS = 3
SCORE_MARGIN = 0.005
RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, ">": operator.gt, "=": operator.eq}


@dataclass
class Bench:
    """One run of the suites: its options, and the results so far."""

    device: str
    quick: bool
    complete: bool
    cases: list[dict[str, Any]] = field(default_factory=list)
    _targets: list[dict[str, Any]] = field(default_factory=list)

    def scaled(self, size: int) -> int:
        return max(size // QUICK_DIVISOR, min(size, 500)) if self.quick else size

    def jaxtree(self, variant: str = "", **options: Any) -> Entrant:
        return Entrant("jaxtree", variant, {"device": self.device, **options})

    @contextmanager
    def race(
        self,
        case: Case,
        entrants: Sequence[Entrant | str],
        *,
        slow: Sequence[Entrant | str] = (),
        repeat: bool = True,
        predict: bool = False,
    ) -> Iterator[Race]:
        """Run a case, and report it with the targets stated in the block. `slow` peers need --complete."""
        named = [Entrant(entrant) if isinstance(entrant, str) else entrant for entrant in [*entrants, *slow]]
        race, left_out = Race(named), [] if self.complete else [one.name for one in named[len(entrants) :]]
        for name in left_out:
            race.results[name].note = "left out for time; --complete runs it"
        self._targets = []
        with race.started(case, [entrant for entrant in named if entrant.name not in left_out]):
            race.time_fits(repeat, not self.complete, 0 if self.quick else WARM_UP_SECONDS)
            if predict:
                race.time_predictions()
            race.summarise()
            yield race
        results = [asdict(result) for result in race.results.values()]
        self.cases.append({"title": case.title, "results": results, "targets": self._targets})
        print(report.case_text(self.cases[-1]), flush=True)

    @contextmanager
    def fresh(self, title: str, programs: Mapping[str, Program], folder: Path) -> Iterator[dict[str, Runs]]:
        """Run programs in `folder`, and report them with the targets stated in the block."""
        self._targets = []
        runs = run_in_turns(programs, folder, 1 if self.quick else FRESH_RUNS)
        yield runs
        self.cases.append(
            {"title": title, "results": [*map(asdict, runs.values())], "targets": self._targets}
        )
        print(report.programs_text(self.cases[-1]), flush=True)

    def target(self, what: str, reached: float | None, relation: str, goal: float, unit: str = "") -> None:
        """Record a target. `reached` is None where a learner that it needs has no figures."""
        is_met = None if reached is None else bool(RELATIONS[relation](reached, goal))
        self._targets.append(
            {
                "what": what,
                "reached": reached,
                "relation": relation,
                "goal": goal,
                "unit": unit,
                "met": is_met,
            }
        )

    def speed_target(
        self, race: Race, step: str, goal: float, ours: str = "jaxtree", against: str | None = None
    ) -> None:
        """Record a speed-up in "fit" or "predict", by default over the fastest peer."""
        if against is None:
            peers = race.finished_peers
            against = min(peers, key=lambda peer: min(getattr(peer, step))).name if peers else ""
            rival = f"the fastest peer ({against or 'none ran'})"
        else:
            rival = against
        speed = ratio(best(race, against, step), best(race, ours, step))
        self.target(f"{step} speed of {ours} over {rival}", speed, "≥", goal, "×")

    def time_target(
        self, runs: Mapping[str, Runs], step: str, ours: str, relation: str, goal: float, against: str
    ) -> None:
        """Record the ratio of two programs' best times, for "process" or "fit"."""
        times = (min(getattr(runs[name], step), default=None) for name in (ours, against))
        self.target(f"{step} time of {ours} over {against}", ratio(*times), relation, goal, "×")

    def score_target(self, race: Race, ours: str = "jaxtree") -> None:
        score, scores = race.results[ours].score, [peer.score or 0 for peer in race.finished_peers]
        lead = score - max(scores) if scores and score is not None else None
        self.target(f"held-out score of {ours} less the best peer's", lead, "≥", -SCORE_MARGIN)

    def memory_target(
        self, race: Race, gigabytes: float, above_input: bool = False, ours: str = "jaxtree"
    ) -> None:
        result = race.results[ours]
        used = result.peak_bytes and (result.peak_bytes - above_input * (result.input_bytes or 0)) / 1e9
        self.target(
            "peak memory above the input" if above_input else "peak memory", used, "<", gigabytes, " GB"
        )

    def on_cores(self, n_cores: int) -> Entrant:
        variant = "1 core" if n_cores == 1 else f"{n_cores} cores"
        return replace(self.jaxtree(variant, device="cpu"), n_cores=n_cores)


def best(race: Race, name: str, step: str = "fit") -> float | None:
    return min(getattr(race.results[name], step), default=None) if name in race.results else None


def ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or below is None else above / below


@dataclass(frozen=True)
class Program:
    """A Python command line, to be timed in a fresh process."""

    arguments: Sequence[str]  # Python's
    cache: str | None = None  # a folder of kernels that its runs share; without one, each has an empty cache
    status: int = 0  # with which it should exit

    @classmethod
    def named(cls, *arguments: object, cache: str | None = None) -> Program:
        """Return one of the programs in `benchmarks.programs`."""
        return cls(["-m", "benchmarks.programs", *map(str, arguments)], cache)


@dataclass
class Runs:
    """The times of one program's runs."""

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

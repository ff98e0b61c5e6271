"""Time several learners on one case. They take turns, so a change in the machine's speed hits them all."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from benchmarks.learners import LEARNERS
from benchmarks.worker import Case, Entrant, Worker, WorkerError

PEERS = ("oneDAL", "LightGBM", "XGBoost", "scikit-learn")  # in the order in which they run
BOOSTERS = ("LightGBM", "XGBoost")  # these take minutes over a deep tree
BOOSTER_SECONDS, BOOSTER_LAG = 15, 1.5  # one is stopped when past this time and this far behind another peer
FIT_RUNS, FIT_SECONDS = 5, 6  # a fit is repeated until it reaches either
PREDICT_RUNS, PREDICT_SECONDS = 10, 1.5
PAUSE = 0.03  # for the last learner's threads to stop spinning


@dataclass
class Result:
    name: str
    is_peer: bool
    fit: list[float] = field(default_factory=list)  # seconds; the first run is cold
    predict: list[float] = field(default_factory=list)
    score: float | None = None
    peak_bytes: int | None = None
    input_bytes: int | None = None
    n_leaves: int | None = None
    backend: str | None = None  # of jaxtree's last fit
    note: str = ""  # why it has no figures
    has_failed: bool = False


class Race:
    """The workers of one case, and what they have measured so far."""

    def __init__(self, entrants: Sequence[Entrant]) -> None:
        self.results = {entrant.name: Result(entrant.name, entrant.learner in PEERS) for entrant in entrants}
        self.workers: dict[str, Worker] = {}

    @contextmanager
    def started(self, case: Case, entrants: Sequence[Entrant]) -> Iterator[Race]:
        with ExitStack() as stack:
            for entrant in entrants:
                if entrant.absence:
                    self.results[entrant.name].note = entrant.absence
                elif find_spec(module := LEARNERS[entrant.learner].module):
                    self.workers[entrant.name] = worker = Worker(case, entrant)
                    stack.callback(worker.close)
                else:
                    self.results[entrant.name].note = f"skipped: {module} is not installed"
            for name, worker in list(self.workers.items()):
                self._guarded(name, worker.answer)
            yield self

    def ask(self, name: str, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """The worker's answer, or None if it is out of the race."""
        if name not in self.workers:
            return None
        time.sleep(PAUSE)
        return self._guarded(
            name, lambda: self.workers[name].ask(method, *arguments, timeout=timeout), timeout
        )

    def time_fits(self, repeat: bool, stop_boosters: bool, warm_up_seconds: float) -> None:
        for turn in range(FIT_RUNS if repeat else 1):
            for name in list(self.workers):
                result = self.results[name]
                compiles = name.startswith("jaxtree")  # so it always gets a warm run
                if compiles and turn == 1:
                    self.ask(name, "warm_up", warm_up_seconds)
                if sum(result.fit[compiles:]) < FIT_SECONDS:
                    timeout = (
                        self._booster_limit() if stop_boosters and name in BOOSTERS and not turn else None
                    )
                    if (taken := self.ask(name, "fit", timeout=timeout)) is not None:
                        result.fit.append(taken)

    def time_predictions(self) -> None:
        for _ in range(PREDICT_RUNS):
            for name in list(self.workers):
                times = self.results[name].predict
                if sum(times[1:]) < PREDICT_SECONDS and (taken := self.ask(name, "predict")) is not None:
                    times.append(taken)

    def summarise(self) -> None:
        for name in list(self.workers):
            vars(self.results[name]).update(self.ask(name, "summary") or {})

    @property
    def finished_peers(self) -> list[Result]:
        return [
            result for result in self.results.values() if result.is_peer and result.fit and not result.note
        ]

    def _booster_limit(self) -> float | None:
        times = [min(result.fit) for result in self.finished_peers]
        return max(BOOSTER_SECONDS, BOOSTER_LAG * min(times)) if times else None

    def _guarded(self, name: str, call: Callable[[], Any], timeout: float | None = None) -> Any:
        """One learner's failure must not cost the whole run."""
        result = self.results[name]
        try:
            return call()
        except TimeoutError:
            result.note = f"stopped after {timeout:.0f} s, behind another peer; --complete waits for it"
        except WorkerError as error:
            result.note, result.has_failed = f"failed: {error}", True
        self.workers.pop(name).close()
        return None

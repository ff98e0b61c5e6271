"""Time several learners on one case.

Each learner has a process of its own, so that first-call times and peak memory are its own. They take turns,
so that a change in the machine's speed affects them all.
"""

from __future__ import annotations

import os
import resource
import statistics
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.learners import LEARNERS, Jaxtree, Settings
from benchmarks.tables import Table

PEERS = ("oneDAL", "LightGBM", "XGBoost", "scikit-learn")  # in the order in which they run
BOOSTERS = ("LightGBM", "XGBoost")  # these take minutes over a deep tree
BOOSTER_SECONDS, BOOSTER_LAG = 15, 1.5  # one is stopped when past this time and this far behind another peer
FIT_RUNS, FIT_SECONDS = 5, 6  # a fit is repeated until it reaches either
PREDICT_RUNS, PREDICT_SECONDS = 10, 1.5
PAUSE = 0.03  # for the last learner's threads to stop spinning


@dataclass(frozen=True)
class Case:
    """A table, and the size of the model to fit on it."""

    title: str
    table: Callable[[], Table]
    max_depth: int | None = None
    n_trees: int | None = None


@dataclass(frozen=True)
class Entrant:
    """A learner in a race, with its settings."""

    learner: str
    variant: str = ""
    options: dict[str, Any] = field(default_factory=dict)  # jaxtree's parameters
    n_cores: int | None = None  # pinned to this many, as by taskset

    @property
    def name(self) -> str:
        return f"{self.learner}, {self.variant}" if self.variant else self.learner


@dataclass
class Result:
    """What was measured for one entrant."""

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
                if find_spec(module := LEARNERS[entrant.learner].module):
                    self.workers[entrant.name] = worker = Worker(case, entrant)
                    stack.callback(worker.close)
                else:
                    self.results[entrant.name].note = f"skipped: {module} is not installed"
            for name, worker in list(self.workers.items()):
                self._guarded(name, worker.answer)
            yield self

    def ask(self, name: str, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Return the worker's answer, or None if it is out of the race."""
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
        """Return the call's result. A learner that fails or times out leaves the race."""
        result = self.results[name]
        try:
            return call()
        except TimeoutError:
            result.note = f"stopped after {timeout:.0f} s, behind another peer; --complete waits for it"
        except WorkerError as error:
            result.note, result.has_failed = f"failed: {error}", True
        self.workers.pop(name).close()
        return None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """Return the time that one call takes."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def warm_seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    """Return the best time of `repeats` calls, after one that is not timed."""
    work(*arguments)
    return min(seconds(work, *arguments) for _ in range(repeats))


def count_compiles(work: Callable[[], object]) -> int:
    import jax

    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    work()
    return sum(event.endswith("backend_compile_duration") for event in events)


class Job:
    """One learner on one table: the measurements that a worker process can be asked for."""

    def __init__(self, case: Case, entrant: Entrant) -> None:
        if entrant.n_cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: entrant.n_cores])
        self.table = case.table()
        if LEARNERS[entrant.learner] is Jaxtree:
            self._prepare_jax()
        settings = Settings(
            self.table.is_regression, case.max_depth, case.n_trees, usable_cores(), entrant.options
        )
        self.learner = LEARNERS[entrant.learner](settings)

    def _prepare_jax(self) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several workers may share a GPU
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # so that a cold run compiles

    def fit(self) -> float:
        taken = seconds(self.learner.fit, self.table)
        warnings.simplefilter("ignore")  # a later fit would only repeat them
        return taken

    def warm_up(self, most_seconds: float) -> None:
        """Fit again until backend="auto" finds that compiling pays, if it does so soon."""
        while self._backend() == "numpy" and most_seconds > 0:
            most_seconds -= self.fit()

    def _backend(self) -> str | None:
        return getattr(self.learner.model, "backend_", None)

    def predict(self) -> float:
        return seconds(self.learner.predict, self.table.X)

    def predict_one_row(self) -> float:
        rows = [self.table.X[index : index + 1] for index in range(100)]
        return statistics.median(seconds(self.learner.predict, row) for row in rows)

    def compiles_for_batches(self, sizes: list[int]) -> int:
        return count_compiles(lambda: [self.learner.predict(self.table.X[:size]) for size in sizes])

    def compiles_for_table(self, make_table: Callable[[], Table]) -> int:
        table = make_table()
        return count_compiles(lambda: (self.learner.fit(table), self.learner.predict(table.X)))

    def summary(self) -> dict[str, Any]:
        X, score = self.table.X, r2_score if self.table.is_regression else accuracy_score
        held_out_score = float(score(self.table.y_held_out, self.learner.predict(self.table.X_held_out)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {
            "score": held_out_score,
            "peak_bytes": peak,
            "input_bytes": int(X.data.nbytes if sparse.issparse(X) else getattr(X, "nbytes", 0)),
            "n_leaves": int(self.learner.n_leaves()),
            "backend": self._backend(),
        }


def _serve(connection: Connection, case: Case, entrant: Entrant) -> None:
    try:
        job = Job(case, entrant)
        connection.send(None)
        while True:
            method, arguments = connection.recv()
            connection.send(getattr(job, method)(*arguments))
    except (EOFError, KeyboardInterrupt):
        return  # the parent is ending too
    except Exception as error:
        traceback.print_exc()
        connection.send(WorkerError(f"{type(error).__name__}: {error}"))


class WorkerError(Exception):
    pass


class Worker:
    """The parent's handle on a `Job`. Wait for `answer` once before asking anything."""

    def __init__(self, case: Case, entrant: Entrant) -> None:
        # Forked from a server that has imported this module, but has started none of the learners.
        context = get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self.connection, far_end = context.Pipe()
        # Not a daemon, in which scikit-learn's forests would use one thread.
        self.process = context.Process(target=_serve, args=(far_end, case, entrant))
        self.process.start()
        far_end.close()

    def ask(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        self.connection.send((method, arguments))
        if not self.connection.poll(timeout):
            raise TimeoutError
        return self.answer()

    def answer(self) -> Any:
        try:
            answer = self.connection.recv()
        except EOFError:
            raise WorkerError("its process died, perhaps for want of memory") from None
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

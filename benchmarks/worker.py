"""One learner on one table, in a process of its own, so that cold times and peak memory are its own."""

from __future__ import annotations

import hashlib
import os
import resource
import statistics
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.learners import LEARNERS, Jaxtree, Settings
from benchmarks.tables import Table


@dataclass(frozen=True)
class Case:
    title: str
    table: Callable[[], Table]
    max_depth: int | None = None
    n_trees: int | None = None


@dataclass(frozen=True)
class Entrant:
    learner: str
    variant: str = ""
    options: dict[str, Any] = field(default_factory=dict)  # jaxtree's parameters
    n_cores: int | None = None  # pinned to this many, as by taskset
    from_device: bool = False  # the table is a jax.Array before the clock starts
    source: str | None = None  # a folder from which jaxtree is imported, in place of this version
    absence: str = ""  # why it cannot take part

    @property
    def name(self) -> str:
        return f"{self.learner}, {self.variant}" if self.variant else self.learner


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def count_compiles(work: Callable[[], object]) -> int:
    import jax

    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    work()
    return sum(event.endswith("backend_compile_duration") for event in events)


class Job:
    """What a worker can be asked to do."""

    def __init__(self, case: Case, entrant: Entrant) -> None:
        if entrant.n_cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: entrant.n_cores])
        if entrant.source:
            sys.path.insert(0, entrant.source)
        self.table = case.table()
        if LEARNERS[entrant.learner] is Jaxtree:
            self._prepare_jax(entrant)
        settings = Settings(
            self.table.is_regression, case.max_depth, case.n_trees, usable_cores(), entrant.options
        )
        self.learner = LEARNERS[entrant.learner](settings)
        assert not entrant.source or sys.modules["jaxtree"].__path__[0].startswith(entrant.source)

    def _prepare_jax(self, entrant: Entrant) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several workers may share a GPU
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # so that a cold run compiles
        if entrant.from_device:
            import jax

            X = jax.device_put(self.table.X, jax.devices(entrant.options["device"])[0])
            self.table = self.table._replace(X=X.block_until_ready())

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

    def tree_digest(self) -> str:
        arrays = self.learner.model.tree_.arrays().values()
        return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()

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

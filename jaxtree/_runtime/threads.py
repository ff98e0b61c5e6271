"""Worker threads. NumPy and compiled kernels let go of the interpreter, so they do run side by side."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
Scope = Callable[[], AbstractContextManager[object]]


class _Team:
    """The threads that work on one call's tasks."""

    is_dismissed = False


class _Membership(threading.local):
    team: _Team | None = None


_this_thread = _Membership()


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib gives each of its workers a share of the cores
    if limit.isdecimal():
        cores = min(cores, int(limit))
    return max(cores + 1 + (n_jobs or -1), 1)


def share(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int, scope: Scope
) -> list[Result]:
    """Run tasks on threads, the caller's included. Return their results, or raise the first error."""
    if _stays_in_this_thread(tasks, n_threads):
        with scope():
            return [work(task) for task in tasks]

    team, waiting = _Team(), iter(range(len(tasks)))
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def take_tasks() -> None:
        with _joining(team), scope():
            for index in waiting:
                try:
                    results[index] = work(tasks[index])
                except Exception as error:
                    errors[index] = error
                    deque(waiting, maxlen=0)

    try:
        helpers = [pool(n_threads).submit(take_tasks) for _ in range(min(n_threads, len(tasks)) - 1)]
        take_tasks()
        for helper in helpers:
            if not helper.cancel():  # one that has not woken yet is not waited for
                helper.result()
    finally:  # after Ctrl-C
        team.is_dismissed = True
        deque(waiting, maxlen=0)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(tasks))]


def stream(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int, scope: Scope
) -> Iterator[Result]:
    """Yield each task's result, in order, as soon as it is ready."""
    team = _Team()

    def alone(task: Task) -> Result:
        with scope():
            return work(task)

    def in_team(task: Task) -> Result:
        with _joining(team):
            return alone(task)

    if _stays_in_this_thread(tasks, n_threads):
        yield from map(alone, tasks)
        return
    try:
        yield from pool(n_threads).map(in_team, tasks)
    finally:
        team.is_dismissed = True


def work_through(
    take: Callable[[], Task | None], work: Callable[[Task], object], n_threads: int, scope: Scope
) -> None:
    """Run tasks that may make more. `take` returns the next one, or None if there is none for now."""
    changed, n_busy, has_failed = threading.Condition(), 0, False

    def take_tasks(_: int) -> None:
        nonlocal n_busy, has_failed
        while True:
            with changed:
                while (task := None if has_failed else take()) is None and n_busy and not has_failed:
                    changed.wait()
                if task is None:
                    return
                n_busy += 1
            try:
                stop_if_dismissed()
                work(task)
            except BaseException:
                has_failed = True
                raise
            finally:
                with changed:
                    n_busy -= 1
                    changed.notify_all()

    share(take_tasks, range(n_threads), n_threads, scope)


def usable_threads(n_threads: int) -> int:
    """Return how many threads this one's tasks would be shared among."""
    return n_threads if _this_thread.team is None else 1


def stop_if_dismissed() -> None:
    """Raise if the call was interrupted. Ctrl-C reaches only the main thread, so workers ask here."""
    if _this_thread.team is not None and _this_thread.team.is_dismissed:
        raise CancelledError


@cache
def pool(n_threads: int, name: str = "jaxtree") -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix=name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child inherits the pools without their threads


def _stays_in_this_thread(tasks: Sequence[object], n_threads: int) -> bool:
    """A task's own tasks are not handed on: the other threads are busy, and may be waiting likewise."""
    stop_if_dismissed()
    return len(tasks) <= 1 or usable_threads(n_threads) == 1


@contextmanager
def _joining(team: _Team) -> Iterator[None]:
    _this_thread.team = team
    try:
        yield
    finally:
        _this_thread.team = None

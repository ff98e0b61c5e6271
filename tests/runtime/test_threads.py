import threading
from concurrent.futures import CancelledError

import pytest

from jaxtree._runtime.runtime import Runtime

TWO = Runtime.from_params(n_jobs=2, backend="numpy")


@pytest.mark.parametrize("run", [TWO.map, TWO.stream])
def test_tasks_run_side_by_side_and_their_own_tasks_in_turn(run):
    both = threading.Barrier(2, timeout=30)

    def outer(task):
        both.wait()
        return task, set(TWO.map(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}

    assert list(run(outer, range(6))) == [(task, True) for task in range(6)]


def test_the_first_tasks_error_is_raised_even_if_it_comes_last():
    second_has_failed, begun = threading.Event(), []

    def fail(task):
        begun.append(task)
        if task == 0:
            second_has_failed.wait(30)
        second_has_failed.set()
        raise ValueError(f"task {task}")

    with pytest.raises(ValueError, match="task 0"):
        TWO.map(fail, range(100))
    assert sorted(begun) == [0, 1]


def test_ctrl_c_waits_for_no_worker_and_ends_its_task():
    caller, both = threading.get_ident(), threading.Barrier(2, timeout=30)
    has_returned, has_stopped = threading.Event(), threading.Event()

    def long_task(_):
        both.wait()
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        assert has_returned.wait(30)
        with pytest.raises(CancelledError):
            TWO.map(print, ["the next level"])
        has_stopped.set()

    with pytest.raises(KeyboardInterrupt):
        TWO.map(long_task, range(10))
    has_returned.set()
    assert has_stopped.wait(30)


@pytest.mark.parametrize(
    ("limit", "n_jobs", "expected"),
    [("", None, 8), ("", -2, 7), ("", -20, 1), ("3", None, 3), ("3", -1, 3), ("3", 5, 5), ("99", None, 8)],
)
def test_threads_keep_to_the_cores_and_to_joblibs_limit(monkeypatch, limit, n_jobs, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert Runtime.from_params(n_jobs=n_jobs).n_threads == expected

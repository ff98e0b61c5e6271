"""Waiting for the other processes, and noticing when one has ended.

A collective gives up on a late process, and a barrier does not notice a dead one. So processes meet in the
key-value store of JAX's distributed runtime, where each also shows a pulse and says when it leaves.
"""

from __future__ import annotations

import atexit
import itertools
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax._src.distributed import State
    from jaxlib._jax import DistributedRuntimeClient

_PATIENCE = 24 * 3600  # seconds, like the next two
_PULSE = 0.5
_SILENCE = 4.0
_LEFT = "left"

_n_meetings: Counter[str] = Counter()  # by who meets
_is_leaving = threading.Event()


def meet(process_indices: Sequence[int]) -> None:
    """Return once these processes have all come here, or when the next collective will find one dead."""
    _start_pulse()
    state, party = _state(), ",".join(map(str, process_indices))
    assert state is not None
    place, number = f"jaxtree/meeting/{party}", _n_meetings[party]
    _n_meetings[party] += 1
    with _reaching_store() as store:
        store.key_value_set(f"{place}/{number}/{state.process_id}", "here")
        if number >= 2:  # everyone is past that one
            store.key_value_delete(f"{place}/{number - 2}/{state.process_id}")
    for other in process_indices:
        if other != state.process_id:
            _wait_for(other, f"{place}/{number}/{other}")


def exchange_failed(evidence: str) -> RuntimeError:
    return RuntimeError(
        "An exchange with the other processes failed, most likely because one of them has ended. "
        f"Look in their logs, and start them all again. {evidence}"
    )


def _wait_for(process: int, key: str) -> None:
    pulse = None
    began = last_beat = time.monotonic()
    while _read(key, _PULSE) is None:
        latest, now = _read(f"jaxtree/pulse/{process}", _PULSE / 10), time.monotonic()
        if latest == _LEFT and _read(key, _PULSE / 10) is None:
            raise exchange_failed(f"Process {process} is exiting.")
        if latest != pulse:
            pulse, last_beat = latest, now
        if pulse is not None and now - last_beat > _SILENCE:
            return  # a collective tells a dead process, whose connection is closed, from a stalled one
        if now - began > _PATIENCE:
            raise exchange_failed(f"Process {process} did not come within a day.")


def _read(key: str, seconds: float) -> str | None:
    with _reaching_store() as store:
        try:
            return store.blocking_key_value_get(key, int(1000 * seconds))
        except RuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
            return None


@contextmanager
def _reaching_store() -> Iterator[DistributedRuntimeClient]:
    state = _state()
    assert state is not None and state.client is not None
    try:
        yield state.client
    except RuntimeError as error:  # the store is in the first process
        raise exchange_failed(f"JAX says: {error}") from error


@cache
def _start_pulse() -> None:
    def beat() -> None:
        for number in itertools.count():
            _show(str(number))
            if _is_leaving.wait(_PULSE):
                return

    def stop() -> None:
        _is_leaving.set()
        thread.join()
        say_goodbye()

    thread = threading.Thread(target=beat, name="jaxtree-pulse", daemon=True)
    thread.start()
    atexit.register(stop)


@atexit.register
def say_goodbye() -> None:
    """At its exit, JAX waits for the other processes, which may be waiting for this one."""
    _show(_LEFT)


def _show(pulse: str) -> None:
    state = _state()
    if state is not None and (client := state.client) is not None:
        with suppress(RuntimeError):  # the store has gone with its process
            client.key_value_set(f"jaxtree/pulse/{state.process_id}", pulse, allow_overwrite=True)


def _state() -> State | None:
    """JAX has no public way to its store."""
    return getattr(sys.modules.get("jax._src.distributed"), "global_state", None)

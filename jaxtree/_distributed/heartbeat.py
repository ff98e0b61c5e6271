"""Wait for the other processes, and notice when one has ended.

A collective gives up on a late process, and a barrier does not notice a dead one. So processes meet in the
key-value store of JAX's distributed runtime, where each also posts a heartbeat and says when it leaves.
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

_MAX_WAIT = 24 * 3600  # seconds, like the next two
_BEAT_INTERVAL = 0.5
_MAX_SILENCE = 4.0
_LEFT = "left"

_n_meetings: Counter[str] = Counter()  # by who meets
_is_leaving = threading.Event()


def meet(process_indices: Sequence[int]) -> None:
    """Wait until these processes have all come here, or until one's heartbeat has stopped."""
    _start_heartbeat()
    state, members = _state(), ",".join(map(str, process_indices))
    assert state is not None
    prefix, number = f"jaxtree/meeting/{members}", _n_meetings[members]
    _n_meetings[members] += 1
    with _reaching_store() as store:
        store.key_value_set(f"{prefix}/{number}/{state.process_id}", "here")
        if number >= 2:  # everyone is past that one
            store.key_value_delete(f"{prefix}/{number - 2}/{state.process_id}")
    for other in process_indices:
        if other != state.process_id:
            _wait_for(other, f"{prefix}/{number}/{other}")


def exchange_failed(evidence: str) -> RuntimeError:
    """Return the error for a process that has gone, with the evidence."""
    return RuntimeError(
        "An exchange with the other processes failed, most likely because one of them has ended. "
        f"Look in their logs, and start them all again. {evidence}"
    )


def _wait_for(process: int, key: str) -> None:
    heartbeat = None
    began = last_beat = time.monotonic()
    while _read(key, _BEAT_INTERVAL) is None:
        latest, now = _read(f"jaxtree/heartbeat/{process}", _BEAT_INTERVAL / 10), time.monotonic()
        if latest == _LEFT and _read(key, _BEAT_INTERVAL / 10) is None:
            raise exchange_failed(f"Process {process} is exiting.")
        if latest != heartbeat:
            heartbeat, last_beat = latest, now
        if heartbeat is not None and now - last_beat > _MAX_SILENCE:
            return  # a collective tells a dead process, whose connection is closed, from a stalled one
        if now - began > _MAX_WAIT:
            raise exchange_failed(f"Process {process} did not come within a day.")


def _read(key: str, seconds: float) -> str | None:
    """Return a key's value from the store, or None if it is not set within so many seconds."""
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
def _start_heartbeat() -> None:
    def beat() -> None:
        for number in itertools.count():
            _post_heartbeat(str(number))
            if _is_leaving.wait(_BEAT_INTERVAL):
                return

    def stop() -> None:
        _is_leaving.set()
        thread.join()
        say_goodbye()

    thread = threading.Thread(target=beat, name="jaxtree-heartbeat", daemon=True)
    thread.start()
    atexit.register(stop)


@atexit.register
def say_goodbye() -> None:
    """Tell the others that this process is exiting. JAX waits for them then, and they may wait for it."""
    _post_heartbeat(_LEFT)


def _post_heartbeat(heartbeat: str) -> None:
    state = _state()
    if state is not None and (client := state.client) is not None:
        with suppress(RuntimeError):  # the store has gone with its process
            client.key_value_set(f"jaxtree/heartbeat/{state.process_id}", heartbeat, allow_overwrite=True)


def _state() -> State | None:
    """Return the state of JAX's distributed runtime, which has no public accessor."""
    return getattr(sys.modules.get("jax._src.distributed"), "global_state", None)

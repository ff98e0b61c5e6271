"""The processes that fit one model together, and what their hosts tell each other.

Every process must make the same calls in the same order. For a process alone, nothing is sent.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jaxtree._distributed.heartbeat import meet
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.runtime import Runtime

# Messages are padded to a few sizes, and longer ones go in pieces.
_LEAST_NUMBERS, _MOST_NUMBERS = 2**7, 2**17
_LEAST_BYTES, _MOST_BYTES = 2**10, 2**20


@dataclass(frozen=True)
class Processes:
    leaders: tuple[Any, ...]  # each one's first device; none are named for a single device
    rank: int  # this one's place among them

    @classmethod
    def of(cls, runtime: Runtime) -> Processes:
        if not runtime.is_spread:
            return cls((), 0)
        first = {device.process_index: device for device in runtime.devices[::-1]}
        leaders = tuple(first[index] for index in sorted(first))
        return cls(leaders, leaders.index(runtime.device))

    @property
    def size(self) -> int:
        return max(len(self.leaders), 1)

    def name(self, rank: int) -> str:
        return f"process {self.leaders[rank].process_index}"

    def sum(self, values: Any) -> np.ndarray:
        return self._reduce("add", values)

    def max(self, values: Any) -> np.ndarray:
        return self._reduce("highest", values)

    def any(self, flag: Any) -> bool:
        return bool(self.sum(int(flag)))

    def each(self, number: Any) -> np.ndarray:
        """Every process's number, in order."""
        return self.sum(np.where(np.arange(self.size) == self.rank, number, 0))

    def gather(self, plain: Any) -> list[Any]:
        """Every process's plain data, as JSON gives it back."""
        if self.size == 1:
            return [plain]
        return [json.loads(text) for text in self.exchange([json.dumps(plain).encode()] * self.size)]

    def gather_arrays(self, arrays: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        if self.size == 1:
            return [list(arrays)]
        out = io.BytesIO()
        for array in arrays:
            np.save(out, array, allow_pickle=False)
        files = map(io.BytesIO, self.exchange([out.getvalue()] * self.size))
        return [[np.load(file, allow_pickle=False) for _ in arrays] for file in files]

    def exchange(self, messages: Sequence[bytes]) -> list[bytes]:
        """Send message i to process i, and give the message from each."""
        outgoing = [b"" if rank == self.rank else message for rank, message in enumerate(messages)]
        # The first piece gives its message's length, and its sender's longest: all take the same steps.
        longest = max(map(len, outgoing))
        outgoing = [np.array([len(message), longest], "<i8").tobytes() + message for message in outgoing]
        pieces = [self._swap(outgoing, 0, _LEAST_BYTES)]
        lengths = pieces[0][:, :16].copy().view("<i8") + 16
        done, end = _LEAST_BYTES, int(lengths.max())
        while done < end:
            size = min(round_up(end - done, _LEAST_BYTES, 4), _MOST_BYTES)
            pieces.append(self._swap(outgoing, done, size))
            done += size
        incoming = np.concatenate(pieces, axis=1)
        return [
            messages[rank] if rank == self.rank else incoming[rank, 16 : lengths[rank, 0]].tobytes()
            for rank in range(self.size)
        ]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If the block fails in one process, all raise, so none is left waiting. It must send nothing."""
        try:
            yield
        except Exception as error:
            self._meet_and_gather(f"{type(error).__name__}: {error}")
            raise
        for rank, failure in enumerate(self._meet_and_gather(None)):
            if failure is not None:
                raise ValueError(f"fit stopped because of an error in {self.name(rank)}. {failure}")

    def _meet_and_gather(self, failure: str | None) -> list[str | None]:
        """One process may come hours after another, as at the start of each fit."""
        if self.size > 1:
            meet([leader.process_index for leader in self.leaders])
        return self.gather(failure)

    def _swap(self, messages: list[bytes], first: int, size: int) -> np.ndarray:
        pieces = np.zeros((self.size, size), np.uint8)
        for piece, message in zip(pieces, messages, strict=True):
            part = message[first : first + size]
            piece[: len(part)] = np.frombuffer(part, np.uint8)
        return self._run("swap", pieces)

    def _run(self, operation: Literal["add", "highest", "swap"], part: np.ndarray) -> np.ndarray:
        import jax

        from jaxtree._distributed import collectives

        return jax.device_get(collectives.run(self.leaders, getattr(collectives, operation), [part]))

    def _reduce(self, operation: Literal["add", "highest"], values: Any) -> np.ndarray:
        values = np.asarray(values)
        if self.size == 1:
            return values
        flat = values.astype(np.float64 if values.dtype.kind == "f" else np.int64).ravel()
        for first in range(0, len(flat), _MOST_NUMBERS):
            part = flat[first : first + _MOST_NUMBERS]
            padded = np.zeros(round_up(len(part), _LEAST_NUMBERS, 4), flat.dtype)
            padded[: len(part)] = part
            part[:] = self._run(operation, padded)[: len(part)]
        return flat.reshape(values.shape)

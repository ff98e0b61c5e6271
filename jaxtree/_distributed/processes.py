"""The processes that fit one model together, and the host-side collectives between them.

Every process must make the same calls in the same order. A single process sends nothing.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxtree._distributed.heartbeat import meet
from jaxtree._runtime.arrays import round_up
from jaxtree._runtime.runtime import Runtime

if TYPE_CHECKING:
    from jax import Device
    from numpy.typing import ArrayLike

# Messages are padded to a few sizes, and longer ones go in pieces.
_LEAST_NUMBERS, _MOST_NUMBERS = 2**7, 2**17
_LEAST_BYTES, _MOST_BYTES = 2**10, 2**20


@dataclass(frozen=True)
class Processes:
    """The processes that take part in a fit, as seen from one of them."""

    leaders: tuple[Device, ...]  # each process's first device; empty for a fit on one device
    rank: int  # this process's index among them

    @classmethod
    def from_runtime(cls, runtime: Runtime) -> Processes:
        """Return the processes that own the runtime's devices."""
        if not runtime.is_spread:
            return SINGLE_PROCESS
        first = {device.process_index: device for device in runtime.devices[::-1]}
        leaders = tuple(first[index] for index in sorted(first))
        return cls(leaders, leaders.index(runtime.device))

    @property
    def size(self) -> int:
        return max(len(self.leaders), 1)

    def name(self, rank: int) -> str:
        """Return the words for a process in a message, such as "process 1"."""
        return f"process {self.leaders[rank].process_index if self.leaders else 0}"

    def sum(self, values: ArrayLike) -> np.ndarray:
        """Return the element-wise sum over the processes."""
        return self._reduce("add", values)

    def max(self, values: ArrayLike) -> np.ndarray:
        """Return the element-wise maximum over the processes."""
        return self._reduce("highest", values)

    def any(self, flag: Any) -> bool:
        """Return whether the flag is set in any process."""
        return bool(flag if self.size == 1 else self.sum(int(flag)))

    def each(self, number: ArrayLike) -> np.ndarray:
        """Return every process's number, in order of rank."""
        return self.sum(np.where(np.arange(self.size) == self.rank, number, 0))

    def offset(self, number: int) -> int:
        """Return the sum of the earlier processes' numbers: where this one's rows start among all."""
        return int(self.each(number)[: self.rank].sum())

    def gather(self, plain: Any) -> list[Any]:
        """Return every process's plain data, in order of rank. It travels as JSON."""
        if self.size == 1:
            return [plain]
        return [json.loads(text) for text in self.exchange([json.dumps(plain).encode()] * self.size)]

    def gather_arrays(self, arrays: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Return every process's arrays, in order of rank. Each must pass the same number of them."""
        if self.size == 1:
            return [list(arrays)]
        out = io.BytesIO()
        for array in arrays:
            np.save(out, array, allow_pickle=False)
        files = map(io.BytesIO, self.exchange([out.getvalue()] * self.size))
        return [[np.load(file, allow_pickle=False) for _ in arrays] for file in files]

    def exchange(self, messages: Sequence[bytes]) -> list[bytes]:
        """Send message i to process i, and return the message from each process."""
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
        """Raise in every process if the block fails in one, so that none is left waiting.

        The block itself must send nothing.
        """
        try:
            yield
        except Exception as error:
            self._meet_and_gather(f"{type(error).__name__}: {error}")
            raise
        for rank, failure in enumerate(self._meet_and_gather(None)):
            if failure is not None:
                raise ValueError(f"fit stopped because of an error in {self.name(rank)}. {failure}")

    def _meet_and_gather(self, failure: str | None) -> list[str | None]:
        """Wait for all the processes, which may be hours apart, and return each one's error or None."""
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

    def _reduce(self, operation: Literal["add", "highest"], values: ArrayLike) -> np.ndarray:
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


SINGLE_PROCESS = Processes((), 0)

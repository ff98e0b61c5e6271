"""Cut a level's work into kernel calls, and move their small inputs and outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from .._runtime import Runtime
from .kernels.platform import Platform

_CELLS_WORTH_A_THREAD = 2**17


class Call(NamedTuple):
    """Some consecutive nodes; the first and the last may be shared with other calls."""

    nodes: slice
    packed: np.ndarray  # `Pieces`, and then the nodes' own fields


@dataclass(frozen=True)
class Worker:
    """A device and its threads."""

    runtime: Runtime
    platform: Platform

    def send(self, arrays: Any) -> Any:
        # A CPU kernel takes NumPy arrays as they are, which is quicker.
        return arrays if self.platform.is_cpu else jax.device_put(arrays, self.runtime.device)

    def receive(self, arrays: Any) -> Any:
        return jax.tree.map(np.asarray, arrays) if self.platform.is_cpu else jax.device_get(arrays)

    def run(self, work: Callable[[Any], Any], tasks: Sequence[Any], n_cells: int) -> Iterator[Any]:
        if self.platform.is_cpu and n_cells >= _CELLS_WORTH_A_THREAD:
            return self.runtime.stream(work, tasks)
        return map(work, tasks)

    def share_of(self, n_entries: int, most: int) -> int:
        """A call size that gives each thread the same number of calls."""
        n_threads = self.runtime.n_threads if self.platform.is_cpu and n_entries >= 2**14 else 1
        return max(-(-n_entries // (n_threads * -(-n_entries // (n_threads * most)) or 1)), 1)


def stack(*layouts: Sequence[Any], size: int) -> np.ndarray:
    """The fields of the given NamedTuples, each a number or an array, as [field, node]."""
    fields = [field for layout in layouts for field in layout]
    stacked = np.empty((len(fields), size))
    for row, field in zip(stacked, fields, strict=True):
        row[:] = field
    return stacked


def padded(fields: np.ndarray, size: int) -> np.ndarray:
    packed = np.zeros((len(fields), size))
    packed[:, : fields.shape[1]] = fields
    return packed


def cut_into_calls(
    start: np.ndarray, size: np.ndarray, fields: np.ndarray, most_entries: int, most_nodes: int
) -> list[Call]:
    end = size.cumsum()
    shift = start - (end - size)
    calls, first, done = [], 0, 0
    while first < len(size):
        stop = min(done + most_entries, end[min(first + most_nodes, len(end)) - 1])
        last = min(int(end.searchsorted(stop)) + 1 if stop < end[-1] else len(end), first + most_nodes)
        last = max(last, first + 1)
        packed = np.zeros((2 + len(fields), most_nodes))
        packed[0] = stop - done
        packed[0, : last - first - 1] = end[first : last - 1] - done
        packed[1, : last - first] = shift[first:last] + done
        packed[2:, : last - first] = fields[:, first:last]
        calls.append(Call(slice(first, last), packed))
        first, done = last - (end[last - 1] > stop), stop
    return calls


def divide(nodes: np.ndarray, cost: np.ndarray, most_nodes: int, most_cost: float) -> list[np.ndarray]:
    """Consecutive parts, each of which ends once it has that many nodes or that cost."""
    spent, parts, first = cost.cumsum(), [], 0
    while first < len(nodes):
        stop = min(int(spent.searchsorted(spent[first] - cost[first] + most_cost)) + 1, first + most_nodes)
        parts.append(nodes[first:stop])
        first = stop
    return parts

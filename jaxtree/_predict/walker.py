"""What prediction asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy as np

from jaxtree._data import Matrix

Result = TypeVar("Result")


class Chunk(Protocol):
    """Some of a table's rows, ready to be walked. An *end* is a node, or ~node if the row divides there."""

    rows: slice

    def ends(self) -> Iterable[np.ndarray]:
        """For each tree, the end of each row."""

    def walk(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The ends of any number of fragments: rows of the chunk, each from a node of its own."""

    def sums(self) -> np.ndarray:
        """[row, class or 1]: the ends' summands, or NaN if the row divides in any tree.

        They are added tree after tree, from zero, so every back end gives the same bits.
        """


class Walker(Protocol):
    def map(self, work: Callable[[Chunk], Result], matrix: Matrix, sums_per_row: int) -> list[Result]:
        """Cut the table into chunks, and work on them side by side. Only a few exist at a time."""

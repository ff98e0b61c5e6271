"""The tests chosen for some of a level's nodes."""

from typing import NamedTuple

import numpy as np

from .._tree import Kind, ranges
from .kernels.search import MISSING_APART, Found

_LISTS = ("listed_code", "listed_branch", "listed_weight")


class Splits(NamedTuple):
    node: np.ndarray  # in the level
    kind: np.ndarray
    slot: np.ndarray
    gain: np.ndarray
    low_code: np.ndarray
    high_code: np.ndarray
    missing_side: np.ndarray
    left_weight: np.ndarray  # known, in the node's fixed point
    right_weight: np.ndarray
    n_listed: np.ndarray
    # The categorical tests' lists, end to end.
    listed_code: np.ndarray
    listed_branch: np.ndarray
    listed_weight: np.ndarray  # in multiway tests

    @classmethod
    def of(
        cls, node: np.ndarray, kind: np.ndarray, slot: np.ndarray, found: Found, *lists: np.ndarray
    ) -> "Splits":
        codes = found.low_code.astype(np.int64), found.high_code.astype(np.int64)
        return cls(
            node,
            kind,
            slot,
            found.gain,
            *codes,
            found.missing_side,
            found.left_weight,
            found.right_weight,
            *lists,
        )

    @property
    def first_listed(self) -> np.ndarray:
        return self.n_listed.cumsum() - self.n_listed

    def take(self, index: np.ndarray) -> "Splits":
        listed = (
            ranges(self.first_listed[index], self.n_listed[index]) if len(self.listed_code) else index[:0]
        )
        return Splits(*(field[listed if name in _LISTS else index] for name, field in self._asdict().items()))

    def n_branches(self, learns_missing: bool) -> np.ndarray:
        own_branch = learns_missing & (self.missing_side == MISSING_APART)
        return np.where(self.kind == Kind.MULTIWAY, self.n_listed + own_branch, 2)

    def known_shares(self) -> np.ndarray:
        """Each branch's part of its node's known weight, where missing values are fractional."""
        count, is_multiway = self.n_branches(False), self.kind == Kind.MULTIWAY
        first = count.cumsum() - count
        weight = np.empty(count.sum())
        weight[first], weight[first + 1] = self.left_weight, self.right_weight
        if is_multiway.any():
            weight[is_multiway.repeat(count)] = self.listed_weight[is_multiway.repeat(self.n_listed)]
        return weight / np.add.reduceat(weight, first).repeat(count)


def join(parts: list[Splits]) -> Splits:
    if len(parts) == 1:
        return parts[0]
    joined = Splits(*(np.concatenate(fields) for fields in zip(*parts, strict=True)))
    return joined.take(joined.node.argsort())

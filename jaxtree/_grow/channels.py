"""A *channel* is one of the sums that are kept of some entries: the criterion's, and perhaps the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jaxtree._grow.criteria.base import Criterion, Term
from jaxtree._grow.entries import Entries
from jaxtree._grow.fixed_point import Scales
from jaxtree._runtime.namespace import Floats, Ints, Namespace


@dataclass(frozen=True)
class Channels:
    criterion: Criterion
    is_whole: bool  # weights are whole and small, so the sums are plain int32, with no scales
    counts_rows: bool  # in a last channel

    @property
    def size(self) -> int:
        return self.criterion.n_sums + self.counts_rows

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32 if self.is_whole else np.int64)

    def terms(self, xp: Namespace, entries: Entries, scales: Scales | None) -> list[Term]:
        """What each entry adds, and to which channels."""
        rows: Floats | int = 1
        if scales is None or self.is_whole:
            weight = 1 if entries.weight is None else entries.weight
        else:
            # At least 1, so that a class or a bin with any entry in it never looks empty.
            weight = xp.maximum(xp.rint(entries.weights(xp) * scales.weight), 1)
            rows = scales.rows if entries.fraction is None else scales.rows * entries.fraction
        terms = self.criterion.terms(entries.target, weight, scales)
        if self.counts_rows:
            terms.append(Term(self.size - 1, rows))
        if self.is_whole:
            return terms
        return [Term(channel, xp.rint(amount).astype(np.int64)) for channel, amount in terms]

    def add_up(self, xp: Namespace, terms: list[Term], owner: Ints, n_owners: int) -> Ints:
        """[channel, owner]. `owner` has the entries on its last axis, and may have one more."""
        sums = xp.zeros(self.size * n_owners, self.dtype)
        for channel, amount in terms:
            cell = xp.where(owner < n_owners, owner, len(sums)) if xp.is_remote else owner
            cell = cell + xp.asarray(channel, owner.dtype) * n_owners
            if owner.ndim > 1 and not isinstance(amount, int):
                amount = xp.tile(amount, len(owner))
            sums = xp.add_at(sums, cell.ravel(), amount)
        return sums.reshape(self.size, n_owners)

    def bounds(self, xp: Namespace, entries: Entries) -> list[Floats]:
        """The values whose highest in a node are its `Extremes`."""
        numbers = self.criterion.numbers(entries.target)
        return [entries.weights(xp), *(bound for own in numbers for bound in (own, -own))]

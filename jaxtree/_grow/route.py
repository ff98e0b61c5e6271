"""Send a level's entries down its splits."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._tree import Kind
from .groups import Groups, RightCodes
from .kernels.regroup import BY_CATEGORY, Fork
from .kernels.search import MISSING_APART
from .level import Level
from .splits import Splits

LEAST_BUDGET = 2**22
BUDGET_PER_ROW = 16
_ALL_LEFT = 2**31 - 1


class Router:
    """A multiway test is taken as several two-way passes, each of which halves the branches."""

    def __init__(self, n_rows: np.ndarray, learns_missing: bool, n_category_codes: int):
        self.n_rows, self.learns_missing, self.n_category_codes = n_rows, learns_missing, n_category_codes
        self.budget = np.maximum(LEAST_BUDGET, BUDGET_PER_ROW * n_rows)
        self.least_part = np.zeros(len(n_rows))  # of a row, once a tree has passed its budget

    def route(self, level: Level, splits: Splits) -> Groups:
        """The children's entries, in the order of the splits and their branches."""
        while (children := self._try(level, splits)) is None:
            pass
        return children

    def rehearse(self, root: Groups) -> None:
        none = np.zeros(1, int)
        codes = RightCodes(none, none, none, self.n_category_codes) if self.n_category_codes else None
        replace(root, size=none + 1).fork(Fork(0, _ALL_LEFT, 1, 0, 0, 2, 0), codes)

    @property
    def is_exact(self) -> bool:
        return not self.least_part.any()

    def _try(self, level: Level, splits: Splits) -> Groups | None:
        """None if a tree has just passed its budget."""
        groups, count = level.groups[splits.node], splits.n_branches(self.learns_missing)
        tree, divides = level.tree[splits.node], groups.entries.fraction is not None
        missing = _Fractions(splits, self.least_part[tree], level.route[splits.node]) if divides else None
        # Each group of entries is on its way to the branches low..high of one split.
        split, low, high = np.arange(len(count)), np.zeros_like(count), count
        while (is_divided := high - low > 1).any():
            middle = (low + high + 1) // 2
            is_numeric = splits.kind[split] == Kind.NUMERIC
            last_code = np.where(
                splits.missing_side[split] == MISSING_APART, _ALL_LEFT, splits.low_code[split]
            )
            last_code = np.where(is_divided, np.where(is_numeric, last_code, BY_CATEGORY), _ALL_LEFT)
            if missing is None:
                goes_right = is_divided & (missing_branches(splits, count)[split] >= middle)
                rule: tuple[Any, ...] = (~goes_right, goes_right, 0, 0, 0)
            else:
                rule = missing.rule(split, low, middle, high)
            groups = groups.fork(
                Fork(splits.slot[split], last_code, *rule), self._right_codes(splits, split, middle, high)
            )
            # The two sides of each group are put next to each other, and the empty ones dropped.
            kept = np.arange(2 * len(split)).reshape(2, -1).T.ravel()
            low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
            kept = kept[(high > low)[kept]]
            groups, split, low, high = groups[kept], np.tile(split, 2)[kept], low[kept], high[kept]
            if divides:
                is_over = (np.bincount(tree[split], groups.size, len(self.budget)) > self.budget) & (
                    self.least_part == 0
                )
                if is_over.any():
                    self.least_part[is_over] = (self.n_rows / self.budget)[is_over]
                    return None
        return groups

    def _right_codes(
        self, splits: Splits, split: np.ndarray, middle: np.ndarray, high: np.ndarray
    ) -> RightCodes | None:
        if not self.n_category_codes:
            return None
        if (splits.kind == Kind.MULTIWAY).any():  # a category's branch is its place in the list
            count = np.maximum(np.minimum(high, splits.n_listed[split]) - middle, 0)
            return RightCodes(
                splits.listed_code, splits.first_listed[split] + middle, count, self.n_category_codes
            )
        before = np.append(0, splits.listed_branch.cumsum())
        first = before[splits.first_listed]
        count = before[splits.first_listed + splits.n_listed] - first
        return RightCodes(splits.listed_code[splits.listed_branch == 1], first, count, self.n_category_codes)


class _Fractions:
    """How each pass treats the rows that miss the tested column."""

    def __init__(self, splits: Splits, least_part: np.ndarray, route: np.ndarray):
        count = splits.n_branches(False)
        self.first, self.share = count.cumsum() - count, np.append(splits.known_shares(), 0)
        self.least_fraction = least_part / np.minimum.reduceat(self.share[:-1], self.first)
        self.salt = route >> np.uint64(33)
        # In whole numbers, so that a node's boundaries do not depend on the nodes before it.
        self.below = np.append(0, np.rint(self.share * 2**32).astype(np.int64).cumsum())

    def rule(
        self, split: np.ndarray, low: np.ndarray, middle: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The rest of a `Fork`. A fraction is multiplied once, in the pass that brings it to its branch."""
        first, is_divided = self.first[split], high - low > 1
        left_part = np.where(is_divided & (middle - low == 1), self.share[first + low], 1)
        right_part = np.where(high - middle == 1, self.share[first + middle], is_divided)
        right_from = np.where(is_divided, (self.below[first + middle] - self.below[first]) / 2**32, 2)
        return left_part, right_part, self.least_fraction[split], right_from, self.salt[split]


def missing_branches(splits: Splits, n_branches: np.ndarray) -> np.ndarray:
    """Where "learned" sends the missing rows; NONE_MISSING if the node had none."""
    return np.where(splits.missing_side == MISSING_APART, n_branches - 1, splits.missing_side).astype(
        np.int32
    )

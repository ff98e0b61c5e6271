"""The rules by which samples go down a split's branches. The back ends apply them.

Unless `missing="learned"`, a sample that lacks the split's value goes down every branch as a fractional
sample, weighted by the branch's share. A budget bounds how many of those a level may hold.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.sampling import DRAW_STEP, DRAWS, child_hashes
from jaxtree._grow.state import ALL_KNOWN, NONE_MISSING, SplitInfo
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace
from jaxtree._tree import sample_budget


class PartitionPlan(NamedTuple):
    """What a back end needs to partition some nodes' samples."""

    splits: SplitInfo
    shares: MissingShares | None  # None if there can be no fractional samples
    max_children: int  # bounds, for back ends that must know them beforehand
    max_samples: int
    is_multiway: bool = True  # False only if no split has more than two branches


class MissingShares(NamedTuple):
    """How some splits share out the samples that lack their values."""

    share: Annotated[Floats, "child"]  # of its node's known weight
    min_fraction: Annotated[Floats, "node"]  # a smaller sample takes one random branch
    salt: Annotated[Ints, "node"]


def branch_taken(
    xp: Namespace, bin_index: Ints, low_bin: Ints, listed: Ints | None, if_missing: Ints
) -> Ints:
    """Return each sample's branch. `listed` is that of its category, or negative at a numeric split."""
    branch = (bin_index > low_bin).astype(if_missing.dtype)
    if listed is not None:
        branch = xp.where(listed < 0, branch, listed)
    return xp.where(bin_index == MISSING, if_missing, branch)


def goes_down_all(bin_index: Ints, fraction: Floats, min_fraction: Floats) -> Bools:
    """Return which samples go down every branch, as fractional samples."""
    return (bin_index == MISSING) & (fraction >= min_fraction)


def share_missing(
    xp: Namespace, settings: tuple[bool, int], splits: SplitInfo, min_part: Floats, salt: Ints
) -> MissingShares:
    """Return each child's share of its parent's known weight. `min_part` is the smallest fraction to make."""
    is_multiway, max_children = settings
    node, branch = xp.spread(splits.n_branches, max_children)
    weight = xp.where(branch == 0, xp.pick(splits.left_weight, node), xp.pick(splits.right_weight, node))
    if is_multiway and splits.lists is not None:
        listed = xp.pick(splits.lists.weight, xp.pick(splits.first_listed, node) + branch)
        weight = xp.where(
            xp.pick((splits.n_listed > 0) & (splits.low_bin != ALL_KNOWN), node), listed, weight
        )
    known = xp.add_at(xp.zeros(len(salt), np.int64), node, weight.astype(np.int64))  # they are in fixed point
    share = weight / xp.pick(known, node).astype(np.float64)
    min_fraction = min_part / xp.min_at(xp.ones(len(salt)), node, share)
    # A split of known against missing divides no sample: the second branch has all of the missing.
    separates = splits.low_bin == ALL_KNOWN
    share = xp.where(xp.pick(separates, node), branch, share)
    return MissingShares(share, xp.where(separates, np.inf, min_fraction), salt)


def draws_for(xp: Namespace, share: Floats) -> Ints:
    """Return how many of the possible draws lead to a branch with this share."""
    return xp.rint(share * DRAWS).astype(np.int64)


def salt_from_row(salt: Ints, first_row: int) -> Ints:
    """Return the salt with which rows numbered from `first_row` draw as they would in the whole table."""
    return (salt + first_row * DRAW_STEP) % DRAWS


class FractionalBudget(NamedTuple):
    """The limit on each tree's samples in one level.

    Once a tree would pass it, its smallest fractional samples each take one random branch.
    """

    n_rows: Annotated[Ints, "tree"]
    limit: Annotated[Ints, "tree"]
    min_fraction: Annotated[Floats, "tree"]  # of a row, that a split may make; 0 until the limit is reached
    path_hash: Annotated[Ints, "node"]  # unseeded, so that a default tree does not depend on the seed

    @classmethod
    def for_roots(cls, n_rows: Ints) -> FractionalBudget:
        limit = np.array([sample_budget(count) for count in n_rows.tolist()])
        return cls(n_rows, limit, np.zeros(len(n_rows)), np.zeros(len(n_rows), np.uint64))

    def for_children(self, parent: Ints) -> FractionalBudget:
        return self._replace(path_hash=child_hashes(self.path_hash, parent))

    def would_exceed(self, tree: Ints, n_samples: Ints) -> Annotated[Bools, "tree"]:
        """Return which trees would pass their limit for the first time, with nodes of these sizes."""
        return (np.bincount(tree, n_samples, len(self.limit)) > self.limit) & (self.min_fraction == 0)

    def enforce(
        self, tree: Ints, size: Ints, splits: SplitInfo, count_missing: Callable[[], Ints]
    ) -> tuple[FractionalBudget, int]:
        """Return the budget under which these splits are applied, and a bound on the children's samples."""
        n_copies = (splits.n_branches - 1) * (splits.low_bin != ALL_KNOWN)
        n_samples = size + size * (splits.missing_branch != NONE_MISSING) * n_copies
        budget = self
        if self.would_exceed(tree, n_samples).any():  # only then is an exact count worth its pass
            n_samples = size + count_missing() * n_copies
            is_over = self.would_exceed(tree, n_samples)
            budget = self._replace(
                min_fraction=np.where(is_over, self.n_rows / self.limit, self.min_fraction)
            )
        return budget, int(np.minimum(np.bincount(tree, n_samples, len(self.limit)), 2 * self.limit).sum())

    def shares(
        self, xp: Namespace, nodes: Ints, tree: Ints, splits: SplitInfo, is_multiway: bool
    ) -> MissingShares:
        """Return how the splits of these nodes share out their samples with missing values."""
        salt = (self.path_hash[nodes] >> np.uint64(33)).astype(np.int64)
        min_fraction, salt = xp.padded((self.min_fraction[tree], salt))
        return xp.run(share_missing, (is_multiway, xp.capacity(2 * len(nodes))), splits, min_fraction, salt)

"""The nodes' tests, and the rule by which an entry takes a branch."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from jaxtree._data import MISSING
from jaxtree._grow.choice import Chosen, Lists
from jaxtree._grow.scorer import Candidates
from jaxtree._grow.shuffle import DRAW_STEP, DRAWS
from jaxtree._runtime.namespace import Bools, Floats, Ints, Namespace


class Tests(NamedTuple):
    """One for each of some nodes. The fields are those of `Candidates`; a leaf has no branches."""

    slot: Annotated[Ints, "node"]
    n_branches: Annotated[Ints, "node"]
    missing_branch: Annotated[Ints, "node"]
    low_code: Annotated[Ints, "node"]
    high_code: Annotated[Ints, "node"]
    n_listed: Annotated[Ints, "node"]
    first_listed: Annotated[Ints, "node"]
    gain: Annotated[Floats, "node"]
    left_weight: Annotated[Floats, "node"]
    right_weight: Annotated[Floats, "node"]
    lists: Lists | None

    def take(self, nodes: Ints | slice) -> Tests:
        return Tests._make(
            [*(field[nodes] for field in self[:-1] if isinstance(field, np.ndarray)), self.lists]
        )


def tests_of(xp: Namespace, _: None, chosen: Chosen) -> Tests:
    *fields, slot = xp.minimum(chosen.fields, 2.0**62).astype(np.int64)
    whole, real = Candidates(*fields), Candidates(*chosen.fields[:-1])
    codes = whole.low_code, whole.high_code, whole.n_listed, chosen.first_listed
    weights = real.left_weight, real.right_weight
    return Tests(slot, whole.n_branches, whole.missing_branch, *codes, real.gain, *weights, chosen.lists)


class Division(NamedTuple):
    """How the tests divide the rows that lack their values."""

    share: Annotated[Floats, "child"]  # of its node's known weight
    least_fraction: Annotated[Floats, "node"]  # a smaller fragment takes one branch, drawn by the shares
    salt: Annotated[Ints, "node"]


class Routes(NamedTuple):
    tests: Tests
    division: Division | None  # None if no row can be divided
    most_children: int  # bounds, for back ends that must know them beforehand
    most_entries: int


def divide(
    xp: Namespace, settings: tuple[bool, int], tests: Tests, least_part: Floats, salt: Ints
) -> Division:
    """`least_part` is the smallest part of a row that a division may make."""
    is_multiway, most_children = settings
    node, branch = xp.spread(tests.n_branches, most_children)
    weight = xp.where(branch == 0, xp.pick(tests.left_weight, node), xp.pick(tests.right_weight, node))
    if is_multiway and tests.lists is not None:
        listed = xp.pick(tests.lists.weight, xp.pick(tests.first_listed, node) + branch)
        weight = xp.where(xp.pick(tests.n_listed, node) > 0, listed, weight)
    share = weight / xp.pick(xp.sum_each(weight, node, tests.n_branches), node)
    return Division(share, least_part / xp.min_at(xp.ones(len(salt)), node, share), salt)


def branches(xp: Namespace, code: Ints, low_code: Ints, listed: Ints | None, if_missing: Ints) -> Ints:
    """Each entry's branch. `listed` is that of its category, or negative at a numeric test."""
    branch = (code > low_code).astype(if_missing.dtype)
    if listed is not None:
        branch = xp.where(listed < 0, branch, listed)
    return xp.where(code == MISSING, if_missing, branch)


def are_divided(code: Ints, fraction: Floats, least_fraction: Floats) -> Bools:
    """Which entries go down every branch instead."""
    return (code == MISSING) & (fraction >= least_fraction)


def draws_for(xp: Namespace, share: Floats) -> Ints:
    """How many of the draws lead to a branch."""
    return xp.rint(share * DRAWS).astype(np.int64)


def salt_from_row(salt: Ints, first_row: int) -> Ints:
    """The salt with which rows that are numbered from `first_row` draw as they would in the whole table."""
    return (salt + first_row * DRAW_STEP) % DRAWS

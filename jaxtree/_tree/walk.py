"""One step down a tree: the rule that prediction, `to_jax` and pruning share, on every back end.

A row's *place* is the index of its node, with flags above it once the row has stopped there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtree._data import Reader, find
from jaxtree._runtime.arrays import Array, comparable
from jaxtree._runtime.namespace import Namespace
from jaxtree._tree.arrays import FRACTIONAL, SplitKind, Tree

STOPPED = 1 << 30
DIVIDED = np.uint32(3 << 30)  # stopped, for want of the value, to go down every branch
NODE = STOPPED - 1

# A *question* is a column's index, above two bits that say where a row goes if it lacks the value.
TO_TARGET, TO_NEXT, TO_ALL = range(3)
_UNSEEN, _MISSING = -1, -2  # as categories


class Lists(NamedTuple):
    """The categories that each test lists, and the places that they lead to."""

    bounds: Array  # [node + 1]
    category: Array  # float [listed], ascending within a node
    target: Array  # [listed]


class SplitArrays(NamedTuple):
    """A row goes to its node's target, or to the node after that if it is above the threshold."""

    threshold: Array  # float [node], of the table's type; +inf unless the test is numeric
    target: Array  # [node]: a place. A leaf leads to itself, stopped
    question: Array | None  # [node]; None once it is packed into the targets
    lists: Lists | None = None
    node_bits: Array | None = None  # of a packed target. The question lies between them and the flags

    @classmethod
    def of(cls, trees: Sequence[Tree], dtype: np.dtype) -> SplitArrays:
        """The trees' nodes end to end, for a table of float32 or float64 values."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        kind, missing_branch, sizes = joined("kind"), joined("missing_branch"), [t.n_nodes for t in trees]
        first_child = joined("first_child") + (np.cumsum(sizes) - sizes).repeat(sizes)
        node, is_numeric, divides = (
            np.arange(len(kind)),
            kind == SplitKind.NUMERIC,
            missing_branch == FRACTIONAL,
        )
        if_missing = np.where(divides, node | DIVIDED, first_child + missing_branch)
        # For a categorical test, this is where an unlisted category goes.
        target = np.select(
            [is_numeric, kind == SplitKind.ONE_VS_REST, kind == SplitKind.SUBSET],
            [first_child, first_child + 1, if_missing],
            node | STOPPED,
        )
        way = np.where(divides, TO_ALL, missing_branch) * is_numeric
        tests = cls(
            threshold=comparable(np.where(is_numeric, joined("threshold"), np.inf), dtype),
            target=target,
            question=question(np.maximum(joined("feature"), 0), way),
        )
        if not (is_categorical := ~is_numeric & (kind != SplitKind.LEAF)).any():
            return tests
        # A missing value can take any branch here, so it heads the list as one more category.
        n_listed = joined("n_listed")
        heads = (n_listed.cumsum() - n_listed)[is_categorical]
        listed_target = first_child.repeat(n_listed) + joined("listed_branch")
        return tests._replace(
            lists=Lists(
                bounds=np.append(0, (n_listed + is_categorical).cumsum()),
                category=np.insert(joined("listed_category"), heads, _MISSING).astype(dtype),
                target=np.insert(listed_target, heads, if_missing[is_categorical]),
            )
        )

    def packed(self) -> SplitArrays:
        """With each question inside its target, where 32 bits hold both. That saves a gather in four."""
        node_bits = len(self.target).bit_length()
        if self.question is None or int(self.question.max()) << node_bits > NODE:
            return self
        target = self.target | self.question << node_bits
        return self._replace(target=target, question=None, node_bits=np.array(node_bits))


def question(column: np.ndarray, if_missing: np.ndarray | int) -> np.ndarray:
    return column.astype(np.intp) << 2 | if_missing


def step(xp: Namespace, tests: SplitArrays, read: Reader, places: Array) -> Array:
    """Apply one test to each row. A row that has stopped stays where it is."""
    nodes = places & NODE
    target = xp.fetch(tests.target, nodes)
    if tests.question is None:
        assert tests.node_bits is not None
        asked = (target & NODE) >> tests.node_bits
        target ^= asked << tests.node_bits
    else:
        asked = xp.fetch(tests.question, nodes)

    # XLA fuses a gather into its one user only. With the negation as that user, a step is a single loop.
    negated = -read(asked >> 2)
    moved = target + (negated < -xp.fetch(tests.threshold, nodes))
    if xp.may_have(is_missing := negated != negated):
        if_missing = xp.where(asked & TO_ALL > 0, places | DIVIDED, target + (asked & TO_NEXT))
        moved = xp.where(is_missing, if_missing, moved)
    if (lists := tests.lists) is None:
        return moved
    category = xp.where(is_missing, _MISSING, xp.maximum(-negated, _UNSEEN))
    start, stop = xp.fetch(lists.bounds, nodes), xp.fetch(lists.bounds, nodes + 1)
    return find(xp, lists.category, lists.target, start, stop, category, default=moved)


def ends_of(xp: Namespace, places: Array) -> Array:
    """As int32: each row's node, or ~node if it divides there."""
    nodes = (places & NODE).astype(np.int32)
    return xp.where(places >= DIVIDED, ~nodes, nodes)

"""Pre-pruning and reduced-error pruning: a test must earn its place on validation rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxtree._data import Outputs
from jaxtree._prune.losses import PLAIN, Loss, NodeLosses, Tally
from jaxtree._prune.routing import Entries, Router, Rows
from jaxtree._prune.sums import families, sum_children
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree.arrays import Tree
from jaxtree._tree.budget import sample_budget


def is_lower(loss: np.ndarray, other: np.ndarray) -> np.ndarray:
    return loss < other * (1 - TOLERANCE)


def reduce_error(tree: Tree, losses: NodeLosses, prune_ties: bool) -> Tree:
    """Children first, a subtree becomes a leaf if that lowers the loss, or ties and `prune_ties` is set."""
    best, cut = losses.as_leaf.copy(), np.zeros(tree.n_nodes, bool)
    for parents, children, offsets in families(tree):
        as_leaf = losses.as_leaf[parents]
        as_subtree = losses.ending[parents] + np.add.reduceat(best[children], offsets)
        cut[parents] = ~is_lower(as_subtree, as_leaf) if prune_ties else is_lower(as_leaf, as_subtree)
        best[parents] = np.where(cut[parents], as_leaf, as_subtree)
    return tree.cut(cut)


class PrePruner:
    """The grower's `accept`: it keeps the tests whose children, as leaves, lower the validation loss.

    The validation rows follow the tree down as it grows. While their fragments are too many to hold,
    they stay at the last level where they fitted, and are sent on from there in pieces.
    `add_up` is given a way to these rows' losses, and adds those of any other process's rows.
    """

    def __init__(
        self,
        matrix: Any,
        targets: np.ndarray,
        weights: np.ndarray | None,
        loss: Loss,
        add_up: Callable[[Callable[[], NodeLosses]], NodeLosses] = lambda own: own(),
        outputs: Outputs = PLAIN,
    ) -> None:
        self.add_up, self.outputs = add_up, outputs
        self.rows, self.targets, self.weights, self.loss = Rows(matrix), targets, weights, loss
        self.held = Entries.at_root(self.rows.n_rows, weights)
        self.budget = sample_budget(self.held.size)
        self.passed: list[tuple[Router, np.ndarray]] = []  # the levels since then, each with its `places`
        self.has_refused = False

    def __call__(self, stumps: Tree) -> np.ndarray:
        router = Router(stumps, self.rows)
        tally = Tally(stumps, self.targets, self.weights, self.loss, self.outputs)
        onward, n_onward = [], 0
        for entries in self._arrivals(router):
            moved, ended = router.step(entries)
            for part in (moved, ended):
                tally.add(part)
            if (n_onward := n_onward + moved.size) <= self.budget:
                onward.append(moved)

        losses = self.add_up(tally.losses)
        as_split = losses.ending + sum_children(stumps, losses.as_leaf)
        accepted = (is_lower(as_split, losses.as_leaf) & ~stumps.is_leaf)[: stumps.n_roots]
        self.has_refused |= bool((~accepted & ~stumps.is_leaf[: stumps.n_roots]).any())

        # Each child's place among the next level's roots, or -1.
        survives = (stumps.parent >= 0) & accepted[stumps.parent]
        places = np.where(survives, np.cumsum(survives) - 1, -1)
        if n_onward <= self.budget:
            self.held, self.passed = _survivors(Entries.join(onward), places), []
        else:
            self.passed.append((router, places))
        return accepted

    def _arrivals(self, newest: Router) -> Iterator[Entries]:
        """The entries at the newest level's roots, in pieces."""
        chunk = min([newest.chunk, *(router.chunk for router, _ in self.passed)])
        waiting = [(0, part) for part in self.held.chunks(chunk)]
        while waiting:
            depth, entries = waiting.pop()
            if depth == len(self.passed):
                yield entries
            else:
                router, places = self.passed[depth]
                waiting += [
                    (depth + 1, part) for part in _survivors(router.step(entries)[0], places).chunks(chunk)
                ]


def _survivors(entries: Entries, places: np.ndarray) -> Entries:
    entries = entries.renumber(places)
    return entries.take(entries.node >= 0)

"""J48's pessimistic pruning with subtree raising.

The rule is recursive: judge a node after its children, and after raising a child, prune it again.
Here every node whose children are finished is judged in the same round. Two facts save most of the
work. Whole rows that are already in the heaviest child stay where they are, so only the other rows and
the fragments are sent through it. And after a raise, a subtree that none of them reached would be
pruned as before, so it stays finished.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from jaxtree._prune.linked_tree import LinkedTree
from jaxtree._prune.pessimistic import MARGIN, leaf_charges
from jaxtree._prune.routing import Entries, Rows
from jaxtree._prune.sums import sum_by
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree.arrays import SplitKind, Tree


def prune_with_raising(
    tree: Tree, matrix: Any, targets: np.ndarray, weights: np.ndarray | None, confidence: float
) -> Tree:
    """Prune a tree of numeric and multiway tests, given the rows that it was grown on."""
    if tree.n_nodes == 1:
        return tree
    pruner = _Pruner(tree, Rows(matrix), targets, weights, confidence)
    grower_has_warned = pruner.tree.is_past_budget
    while len(pruner.pending):
        pruner.judge_ready_nodes()
    if pruner.tree.is_past_budget and not grower_has_warned:
        warnings.warn(
            f"Subtree raising divided the rows with missing values into over {pruner.tree.budget:,} "
            "fragments, so the smallest went whole down one branch. subtree_raising=False avoids this.",
            stacklevel=2,
        )
    pruned = pruner.tree.to_tree()
    saw_missing = np.isin(pruned.feature, tree.feature[tree.saw_missing > 0])
    return replace(pruned, saw_missing=saw_missing.astype(np.uint8))


class _Pruner:
    def __init__(
        self, tree: Tree, rows: Rows, targets: np.ndarray, weights: np.ndarray | None, confidence: float
    ) -> None:
        self.targets, self.weights, self.confidence = targets, weights, confidence
        entries = Entries.at_root(rows.n_rows, weights)
        self.tree = LinkedTree(tree, rows, weights, entries.size)
        self.pending = np.empty(0, np.intp)  # the tests still to be judged
        # Where the training rows end. An entry stays at its leaf when a node above becomes one.
        self.ends = self._spread(np.array([0]), entries)
        # For each node, the highest finished node on the way up from it; itself, if its parent is pending.
        self.top = np.arange(self.tree.n_nodes)
        self._find_tops(np.arange(self.tree.n_nodes))

    def judge_ready_nodes(self) -> None:
        tree = self.tree
        waits = np.zeros(tree.n_nodes, bool)
        waits[tree.parent[self.pending]] = True
        nodes, self.pending = self.pending[~waits[self.pending]], self.pending[waits[self.pending]]

        children, counts = tree.children(nodes)
        first = counts.cumsum() - counts
        tree.whole[nodes] = np.add.reduceat(tree.whole[children], first)
        tree.fragments[nodes] = np.add.reduceat(tree.fragments[children], first)
        weights = tree.sums(children)[:, :-1].sum(axis=1)
        is_heaviest = weights >= np.maximum.reduceat(weights, first).repeat(counts) * (1 - TOLERANCE)
        heaviest = children[np.maximum.reduceat(is_heaviest * np.arange(len(children)), first)]

        # For each node of the tree, the place in `nodes` of the one that it lies below, or -1.
        place = np.full(tree.n_nodes, -1)
        place[children] = np.arange(len(nodes)).repeat(counts)
        below = place[self.top]
        movers = self._movers(below, heaviest)
        entries = _merge_fragments(self.ends.take(movers).renumber(below))

        as_leaf = leaf_charges(tree.sums(nodes)[:, :-1], self.confidence)
        as_subtree = np.add.reduceat(tree.charge[children], first)
        as_raised = self._charge_if_sent(heaviest, entries)
        is_cut = (as_leaf <= as_subtree + MARGIN) & (as_leaf <= as_raised + MARGIN)
        # Past the fragment budget all but one branch can run dry, and such a test must not stay.
        is_raised = ~is_cut & ((as_raised <= as_subtree + MARGIN) | (np.add.reduceat(weights > 0, first) < 2))

        tree.kind[nodes[is_cut]] = SplitKind.LEAF
        tree.charge[nodes] = np.where(is_cut, as_leaf, as_subtree)
        members = np.flatnonzero(below >= 0)
        self.top[members] = nodes[below[members]]
        if is_raised.any():
            tree.replace(nodes[is_raised], heaviest[is_raised])
            entries = entries.take(is_raised[entries.node]).renumber(is_raised.cumsum() - 1)
            moved = movers[is_raised[below[self.ends.node[movers]]]]
            self._replace_ends(moved, self._spread(heaviest[is_raised], entries))
            self._find_tops(np.r_[members[is_raised[below[members]]], len(below) : tree.n_nodes])
        elif tree.n_nodes > len(below):
            self._find_tops(np.arange(len(below), tree.n_nodes))

    def _movers(self, below: np.ndarray, heaviest: np.ndarray) -> np.ndarray:
        """The places in `ends` of the entries that raising would move."""
        found = np.flatnonzero((below >= 0)[self.ends.node])
        leaves = self.ends.node[found]
        is_elsewhere = self.top[leaves] != heaviest[below[leaves]]
        return found[is_elsewhere | (self.ends.fraction[found] < 1)]

    def _charge_if_sent(self, subtrees: np.ndarray, entries: Entries) -> np.ndarray:
        tree = self.tree
        leaves, owners, added = [], [], []
        for arrival in tree.send(subtrees, entries):
            leaves.append(arrival.leaves)
            owners.append(arrival.subtree)
            added.append(self._sum_entries(arrival.entries, len(arrival.leaves)))
        reached = np.concatenate(leaves)
        charges = leaf_charges((tree.whole[reached] + np.concatenate(added))[:, :-1], self.confidence)
        change = sum_by(np.concatenate(owners), charges - tree.charge[reached], len(subtrees))
        return tree.charge[subtrees] + change

    def _spread(self, subtrees: np.ndarray, entries: Entries) -> Entries:
        """Send the entries for good, and return them at their leaves. The tests they pass are reopened."""
        tree, ends, reached, passed = self.tree, [], [], [self.pending]
        for tests, leaves, _, arrived in tree.send(subtrees, entries):
            is_whole = arrived.fraction >= 1
            tree.whole[leaves] += self._sum_entries(arrived.take(is_whole), len(leaves))
            tree.fragments[leaves] = self._sum_entries(arrived.take(~is_whole), len(leaves))
            ends.append(arrived.renumber(leaves))
            reached.append(leaves)
            passed.append(tests)
        leaves = np.concatenate(reached)
        tree.charge[leaves] = leaf_charges(tree.sums(leaves)[:, :-1], self.confidence)
        self.pending = np.concatenate(passed)
        return Entries.join(ends)

    def _sum_entries(self, entries: Entries, n_leaves: int) -> np.ndarray:
        width = self.tree.whole.shape[1]
        slots = entries.node * width + self.targets[entries.row]
        sums = sum_by(slots, entries.weigh(self.weights), n_leaves * width).reshape(n_leaves, width)
        sums[:, -1] = sum_by(entries.node, entries.fraction, n_leaves)
        return sums

    def _replace_ends(self, places: np.ndarray, new: Entries) -> None:
        if len(places) == new.size:  # as always without missing values
            for array, values in zip(self.ends, new, strict=True):
                array[places] = values
        else:
            self.ends = Entries.join([Entries(*(np.delete(array, places) for array in self.ends)), new])

    def _find_tops(self, nodes: np.ndarray) -> None:
        """Set `top` anew for these nodes, doubling the distance covered in each pass."""
        tree = self.tree
        self.top = np.r_[self.top, len(self.top) : tree.n_nodes]
        is_open = np.zeros(tree.n_nodes, bool)
        is_open[self.pending] = is_open[tree.holder] = True
        self.top[nodes] = np.where(is_open[tree.parent[nodes]], nodes, tree.parent[nodes])
        while ((higher := self.top[self.top[nodes]]) != self.top[nodes]).any():
            self.top[nodes] = higher


def _merge_fragments(entries: Entries) -> Entries:
    """One entry for each row at each node."""
    is_whole = entries.fraction >= 1
    if is_whole.all():
        return entries
    parts = entries.take(~is_whole)
    keys, which = np.unique((parts.node << 32) + parts.row, return_inverse=True)
    merged = Entries(keys >> 32, keys & 0xFFFFFFFF, sum_by(which, parts.fraction, len(keys)))
    return Entries.join([entries.take(is_whole), merged])

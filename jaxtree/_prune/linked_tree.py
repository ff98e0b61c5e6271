"""A J48 tree whose links can be changed, and through which training rows can be sent again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from jaxtree._prune.routing import Entries, Rows
from jaxtree._prune.sums import sum_by
from jaxtree._runtime.arrays import comparable, ranges
from jaxtree._tree.arrays import FRACTIONAL, SplitKind, Tree
from jaxtree._tree.budget import sample_budget
from jaxtree._tree.walk import DIVIDED, STOPPED, TO_ALL, Lists, SplitArrays, question

NODE_ARRAYS = ("kind", "feature", "threshold", "limit", "parent", "code", "whole", "fragments", "charge")


class Arrival(NamedTuple):
    """What reaches one level of the subtrees that rows are sent through."""

    tests: np.ndarray
    leaves: np.ndarray
    subtree: np.ndarray  # [leaf]: which of the subtrees it is in
    entries: Entries  # those at the leaves, with `node` as a place in `leaves`


class LinkedTree:
    """Nodes keep their numbers, and a sorted list of (parent, code) keys leads to their children.

    A child's code is its branch in a numeric test, and its category in a multiway one. An empty branch
    gets its leaf when a row first asks for it. The root hangs from an extra node, `holder`.
    """

    def __init__(self, tree: Tree, rows: Rows, weights: np.ndarray | None, n_rows: int) -> None:
        self.rows, self.weights = rows, weights
        self.holder, self.n_nodes = tree.n_nodes, tree.n_nodes + 1
        self.kind = np.append(tree.kind, np.uint8(SplitKind.LEAF))
        self.feature = np.append(tree.feature, -1)
        self.threshold = np.append(tree.threshold, np.nan)
        self.limit = comparable(np.where(self.kind == SplitKind.NUMERIC, self.threshold, np.inf), rows.dtype)
        self.parent = np.r_[self.holder, tree.parent[1:], self.holder]
        self.code = np.r_[0, np.arange(1, tree.n_nodes) - tree.first_child[tree.parent[1:]], 0]
        self.code[tree.first_child.repeat(tree.n_listed) + tree.listed_branch] = tree.listed_category
        # [node, class + 1]: each class's weight and then the rows, of whole rows and of fragments.
        self.whole = np.zeros((self.n_nodes, tree.value.shape[1] + 1))
        self.fragments = np.zeros_like(self.whole)
        self.charge = np.zeros(self.n_nodes)  # the estimated errors of the node's subtree

        keys = pair_keys(self.parent[:-1], self.code[:-1])
        self.linked = np.argsort(keys)
        self.keys = keys[self.linked]

        self.budget = sample_budget(n_rows)
        self.smallest_part = n_rows / self.budget  # once past the budget
        self.is_past_budget = False

    def children(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The children of nodes that have a test, end to end, and how many each has."""
        first = np.searchsorted(self.keys, nodes << 32)
        counts = np.searchsorted(self.keys, (nodes + 1) << 32) - first
        return self.linked[ranges(first, counts)], counts

    def sums(self, nodes: np.ndarray) -> np.ndarray:
        return self.whole[nodes] + self.fragments[nodes]

    def replace(self, nodes: np.ndarray, substitutes: np.ndarray) -> None:
        self.linked[np.searchsorted(self.keys, pair_keys(self.parent[nodes], self.code[nodes]))] = substitutes
        self.parent[substitutes], self.code[substitutes] = self.parent[nodes], self.code[nodes]

    def send(self, nodes: np.ndarray, entries: Entries) -> Iterator[Arrival]:
        """Send entries through subtrees, to join their whole rows and take the place of their fragments.

        `entries.node` is a place in `nodes`. Only the nodes that this can change are visited.
        """
        subtree = np.arange(len(nodes))
        while True:
            is_leaf = self.kind[nodes] == SplitKind.LEAF
            place = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
            at_leaf, entries = is_leaf[entries.node], entries.renumber(place)
            tests = nodes[~is_leaf]
            yield Arrival(tests, nodes[is_leaf], subtree[is_leaf], entries.take(at_leaf))
            if not len(tests):
                return
            children, counts, entries = self._descend(tests, entries.take(~at_leaf))
            visited = self.fragments[children, -1] > 0
            visited[entries.node] = True
            nodes, subtree = children[visited], subtree[~is_leaf].repeat(counts)[visited]
            entries = entries.renumber(visited.cumsum() - 1)

    def _descend(self, tests: np.ndarray, entries: Entries) -> tuple[np.ndarray, np.ndarray, Entries]:
        """The tests' children, how many each has, and the entries at their places among the children."""
        children, counts, places = self._step(tests, entries)
        if len(unlisted := np.flatnonzero((places >= STOPPED) & (places < DIVIDED))):
            parents = tests[entries.node[unlisted]]
            self._add_leaves(pair_keys(parents, self.rows.read(entries.row[unlisted], self.feature[parents])))
            children, counts, places = self._step(tests, entries)

        first, given, entries = counts.cumsum() - counts, entries, entries._replace(node=places)
        if (is_missing := places >= DIVIDED).any():
            missing, entries = given.take(is_missing), entries.take(~is_missing)
            known = self.whole[children, :-1].sum(axis=1)
            known += sum_by(entries.node, entries.weigh(self.weights), len(children))
            # Only past the budget can a test be left without a known row.
            known += (np.add.reduceat(known, first) == 0).repeat(counts)
            share = known / np.add.reduceat(known, first).repeat(counts)
            entries = Entries.join([entries, self._divide(missing, tests, share, first, entries.size)])
        return children, counts, entries

    def _step(self, tests: np.ndarray, entries: Entries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_descend`, with the entries' places. One stops if its category has no child yet."""
        children, counts = self.children(tests)
        first, lists = counts.cumsum() - counts, None
        if (is_multiway := self.kind[tests] == SplitKind.MULTIWAY).any():
            listed = np.flatnonzero(is_multiway.repeat(counts))
            lists = Lists(np.append(0, (counts * is_multiway).cumsum()), self.code[children[listed]], listed)
        target = np.where(is_multiway, STOPPED, first)
        level = SplitArrays(self.limit[tests], target, question(self.feature[tests], TO_ALL), lists)
        return children, counts, self.rows.step(level, entries)

    def _divide(
        self, missing: Entries, tests: np.ndarray, share: np.ndarray, first: np.ndarray, n_known: int
    ) -> Entries:
        """Fragments for the branches that have a share. Past the budget, small ones go whole down one."""
        filled = np.flatnonzero(share)
        first, share = np.searchsorted(filled, first), share[filled]
        counts = np.diff(first, append=len(filled))
        self.is_past_budget |= bool(n_known + counts[missing.node].sum() > self.budget)
        if not self.is_past_budget:
            return missing.fan_out(first, counts, share).renumber(filled)
        divides = missing.fraction * np.minimum.reduceat(share, first)[missing.node] >= self.smallest_part
        small = missing.take(~divides)
        # Each test's shares add up to 1, so those of test i cover [i, i + 1) of the running sum.
        drawn = np.searchsorted(share.cumsum(), small.node + _uniform_hash(tests[small.node], small.row))
        small = small._replace(node=drawn.clip(first[small.node], (first + counts - 1)[small.node]))
        return Entries.join([missing.take(divides).fan_out(first, counts, share), small]).renumber(filled)

    def _add_leaves(self, keys: np.ndarray) -> None:
        """Empty ones, for keys that are not in the list yet."""
        new = np.unique(keys)
        leaves = self.n_nodes + np.arange(len(new))
        self.n_nodes += len(new)
        if self.n_nodes > len(self.kind):
            for name in NODE_ARRAYS:
                array = getattr(self, name)
                spare = np.zeros((self.n_nodes, *array.shape[1:]), array.dtype)  # a kind of 0 is a leaf
                setattr(self, name, np.concatenate([array, spare]))
        self.parent[leaves], self.code[leaves] = np.divmod(new, 1 << 32)
        places = np.searchsorted(self.keys, new)
        self.keys, self.linked = np.insert(self.keys, places, new), np.insert(self.linked, places, leaves)

    def to_tree(self) -> Tree:
        """In level order, without the empty branches."""
        levels, n_children = [self.children(np.array([self.holder]))[0]], []
        while len(level := levels[-1]):
            tests = np.flatnonzero(self.kind[level] != SplitKind.LEAF)
            children, counts = self.children(level[tests])
            is_filled = self.sums(children)[:, :-1].any(axis=1)
            n_children.append(np.bincount(tests.repeat(counts)[is_filled], minlength=len(level)))
            levels.append(children[is_filled])
        nodes, counts = np.concatenate(levels), np.concatenate(n_children).astype(np.int32)

        kind, sums = self.kind[nodes], self.sums(nodes)
        weight = sums[:, :-1].sum(axis=1)
        value = sums[:, :-1] / weight[:, None]
        n_listed = counts * (kind == SplitKind.MULTIWAY)
        return Tree.without_gains(
            kind=kind,
            feature=np.where(kind == SplitKind.LEAF, -1, self.feature[nodes]).astype(np.int32),
            threshold=np.where(kind == SplitKind.NUMERIC, self.threshold[nodes], np.nan),
            n_children=counts,
            missing_branch=np.full(len(nodes), FRACTIONAL, np.int32),
            share=np.r_[1.0, weight[1:] / weight.repeat(counts)].clip(max=1),
            n_samples=sums[:, -1].copy(),
            weight=weight,
            impurity=entr(value).sum(axis=1) / np.log(2) + 0.0,  # not -0.0
            value=value,
            n_listed=n_listed,
            listed_category=self.code[nodes[1:][kind.repeat(counts) == SplitKind.MULTIWAY]].astype(np.int32),
            listed_branch=ranges(np.zeros_like(n_listed), n_listed).astype(np.int32),
        )


def pair_keys(nodes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One sortable number for a node and a category, which may be -1."""
    return (nodes.astype(np.int64) << 32) + codes.astype(np.int64)


def _uniform_hash(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A fixed number in [0, 1) for each pair, by SplitMix64's mixing steps."""
    bits = pair_keys(nodes, rows).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return (bits >> 11) / 2.0**53

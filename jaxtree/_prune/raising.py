"""J48's pessimistic pruning with subtree raising.

The rule is recursive: judge a node after its children, and after raising a child, prune it again. Here
every node whose children are finished is judged in the same round. Two facts save most of the work. Whole
samples that are already in the heaviest child stay where they are, so only the other samples and the
fractional ones are sent through it. And after a raise, a subtree that none of them reached would be pruned
as before, so it stays finished.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from jaxtree._data import Matrix
from jaxtree._predict import HostTable, Samples
from jaxtree._prune.pessimistic import MARGIN, estimated_errors
from jaxtree._prune.sums import sum_by
from jaxtree._runtime.arrays import TOLERANCE, comparable, ranges
from jaxtree._runtime.messages import warn
from jaxtree._tree import (
    DIVIDED,
    FRACTIONAL,
    STOPPED,
    TO_ALL,
    CategoryLists,
    SplitArrays,
    SplitKind,
    Tree,
    feature_key,
    sample_budget,
)

_NODE_ARRAYS = ("kind", "feature", "threshold", "cutoff", "parent", "label", "whole", "fractional", "errors")


def prune_with_raising(
    tree: Tree, matrix: Matrix, targets: np.ndarray, weights: np.ndarray | None, confidence: float
) -> Tree:
    """Prune a tree of numeric and multiway splits, given the samples that it was grown on."""
    if tree.n_nodes == 1:
        return tree
    pruner = _Pruner(tree, HostTable(matrix), targets, weights, confidence)
    grower_has_warned = pruner.tree.is_past_budget
    while len(pruner.pending):
        pruner.judge_ready_nodes()
    if pruner.tree.is_past_budget and not grower_has_warned:
        warn(
            f"Subtree raising divided the samples with missing values into over {pruner.tree.budget:,} "
            "fractions, so the smallest went whole down one branch. subtree_raising=False avoids this.",
        )
    pruned = pruner.tree.to_tree()
    saw_missing = np.isin(pruned.feature, tree.feature[tree.saw_missing > 0])
    return replace(pruned, saw_missing=saw_missing.astype(np.uint8))


class _Pruner:
    """The state of the pruning: the tree, where its samples are, and which nodes remain to be judged."""

    def __init__(
        self, tree: Tree, table: HostTable, targets: np.ndarray, weights: np.ndarray | None, confidence: float
    ) -> None:
        self.targets, self.weights, self.confidence = targets, weights, confidence
        samples = Samples.at_root(table.n_rows, weights)
        self.tree = LinkedTree(tree, table, weights, samples.size)
        self.pending = np.empty(0, np.intp)  # the split nodes still to be judged
        # The training samples at their leaves. A sample stays there when an ancestor becomes a leaf.
        self.ends = self._redistribute(np.array([0]), samples)
        # For each node, the highest finished node on the way up from it; itself, if its parent is pending.
        self.top = np.arange(self.tree.n_nodes)
        self._find_tops(np.arange(self.tree.n_nodes))

    def judge_ready_nodes(self) -> None:
        """Keep, prune or replace by its heaviest child each node whose children are all finished."""
        tree = self.tree
        is_waiting = np.zeros(tree.n_nodes, bool)
        is_waiting[tree.parent[self.pending]] = True
        nodes, self.pending = self.pending[~is_waiting[self.pending]], self.pending[is_waiting[self.pending]]

        children, counts = tree.children(nodes)
        first = counts.cumsum() - counts
        tree.whole[nodes] = np.add.reduceat(tree.whole[children], first)
        tree.fractional[nodes] = np.add.reduceat(tree.fractional[children], first)
        weights = tree.sums(children)[:, :-1].sum(axis=1)
        is_heaviest = weights >= np.maximum.reduceat(weights, first).repeat(counts) * (1 - TOLERANCE)
        heaviest = children[np.maximum.reduceat(is_heaviest * np.arange(len(children)), first)]

        # For each node of the tree, the index in `nodes` of its ancestor, or -1.
        index = np.full(tree.n_nodes, -1)
        index[children] = np.arange(len(nodes)).repeat(counts)
        below = index[self.top]
        to_move = self._samples_to_move(below, heaviest)
        samples = _merge_fractions(self.ends.take(to_move).renumber(below))

        as_leaf = estimated_errors(tree.sums(nodes)[:, :-1], self.confidence)
        as_subtree = np.add.reduceat(tree.errors[children], first)
        as_raised = self._errors_if_raised(heaviest, samples)
        is_pruned = (as_leaf <= as_subtree + MARGIN) & (as_leaf <= as_raised + MARGIN)
        # Past the sample budget, all but one branch can be left empty. Such a split must not stay.
        has_one_branch = np.add.reduceat(weights > 0, first) < 2
        is_raised = ~is_pruned & ((as_raised <= as_subtree + MARGIN) | has_one_branch)

        tree.kind[nodes[is_pruned]] = SplitKind.LEAF
        tree.errors[nodes] = np.where(is_pruned, as_leaf, as_subtree)
        members = np.flatnonzero(below >= 0)
        self.top[members] = nodes[below[members]]
        if is_raised.any():
            tree.replace(nodes[is_raised], heaviest[is_raised])
            samples = samples.take(is_raised[samples.node]).renumber(is_raised.cumsum() - 1)
            moved = to_move[is_raised[below[self.ends.node[to_move]]]]
            self._replace_ends(moved, self._redistribute(heaviest[is_raised], samples))
            self._find_tops(np.r_[members[is_raised[below[members]]], len(below) : tree.n_nodes])
        elif tree.n_nodes > len(below):
            self._find_tops(np.arange(len(below), tree.n_nodes))

    def _samples_to_move(self, below: np.ndarray, heaviest: np.ndarray) -> np.ndarray:
        """Return the indices in `ends` of the samples that raising would move."""
        found = np.flatnonzero((below >= 0)[self.ends.node])
        leaves = self.ends.node[found]
        is_elsewhere = self.top[leaves] != heaviest[below[leaves]]
        return found[is_elsewhere | (self.ends.fraction[found] < 1)]

    def _errors_if_raised(self, subtrees: np.ndarray, samples: Samples) -> np.ndarray:
        """Return the estimated errors that the subtrees would have with these samples sent through them."""
        tree = self.tree
        leaves, owners, added = [], [], []
        for arrival in tree.send(subtrees, samples):
            leaves.append(arrival.leaves)
            owners.append(arrival.subtree)
            added.append(self._sum_samples(arrival.samples, len(arrival.leaves)))
        reached = np.concatenate(leaves)
        errors = estimated_errors((tree.whole[reached] + np.concatenate(added))[:, :-1], self.confidence)
        change = sum_by(np.concatenate(owners), errors - tree.errors[reached], len(subtrees))
        return tree.errors[subtrees] + change

    def _redistribute(self, subtrees: np.ndarray, samples: Samples) -> Samples:
        """Move the samples into the subtrees, and return them at their leaves.

        The splits that they pass must be judged again.
        """
        tree, ends, reached, passed = self.tree, [], [], [self.pending]
        for splits, leaves, _, arrived in tree.send(subtrees, samples):
            is_whole = arrived.fraction >= 1
            tree.whole[leaves] += self._sum_samples(arrived.take(is_whole), len(leaves))
            tree.fractional[leaves] = self._sum_samples(arrived.take(~is_whole), len(leaves))
            ends.append(arrived.renumber(leaves))
            reached.append(leaves)
            passed.append(splits)
        leaves = np.concatenate(reached)
        tree.errors[leaves] = estimated_errors(tree.sums(leaves)[:, :-1], self.confidence)
        self.pending = np.concatenate(passed)
        return Samples.concatenate(ends)

    def _sum_samples(self, samples: Samples, n_leaves: int) -> np.ndarray:
        """Return [leaf, class + 1]: the weight of each class, and then the number of samples."""
        width = self.tree.whole.shape[1]
        cells = samples.node * width + self.targets[samples.row]
        sums = sum_by(cells, samples.weights(self.weights), n_leaves * width).reshape(n_leaves, width)
        sums[:, -1] = sum_by(samples.node, samples.fraction, n_leaves)
        return sums

    def _replace_ends(self, indices: np.ndarray, new: Samples) -> None:
        if len(indices) == new.size:  # as always without missing values
            for array, values in zip(self.ends, new, strict=True):
                array[indices] = values
        else:
            unmoved = Samples(*(np.delete(array, indices) for array in self.ends))
            self.ends = Samples.concatenate([unmoved, new])

    def _find_tops(self, nodes: np.ndarray) -> None:
        """Recompute `top` for these nodes, by pointer doubling."""
        tree = self.tree
        self.top = np.r_[self.top, len(self.top) : tree.n_nodes]
        is_open = np.zeros(tree.n_nodes, bool)
        is_open[self.pending] = is_open[tree.sentinel] = True
        self.top[nodes] = np.where(is_open[tree.parent[nodes]], nodes, tree.parent[nodes])
        while ((higher := self.top[self.top[nodes]]) != self.top[nodes]).any():
            self.top[nodes] = higher


def _merge_fractions(samples: Samples) -> Samples:
    """Merge the fractions of a row that are at the same node into one sample."""
    is_whole = samples.fraction >= 1
    if is_whole.all():
        return samples
    parts = samples.take(~is_whole)
    keys, which = np.unique((parts.node << 32) + parts.row, return_inverse=True)
    merged = Samples(keys & 0xFFFFFFFF, keys >> 32, sum_by(which, parts.fraction, len(keys)))
    return Samples.concatenate([samples.take(is_whole), merged])


class _Arrival(NamedTuple):
    """What reaches one level of the subtrees that samples are sent through."""

    splits: np.ndarray
    leaves: np.ndarray
    subtree: np.ndarray  # [leaf]: which of the subtrees it is in
    samples: Samples  # those at the leaves, with `node` as an index into `leaves`


class LinkedTree:
    """A J48 tree whose links can be changed, and through which training samples can be sent again.

    Nodes keep their numbers, and a sorted list of (parent, label) keys leads to their children. A child's
    label is its branch at a numeric split, and its category at a multiway one. An empty branch gets its leaf
    when a sample first takes it. The root is the child of an extra node, `sentinel`.
    """

    def __init__(self, tree: Tree, table: HostTable, weights: np.ndarray | None, n_rows: int) -> None:
        self.table, self.weights = table, weights
        self.sentinel, self.n_nodes = tree.n_nodes, tree.n_nodes + 1
        self.kind = np.append(tree.kind, np.uint8(SplitKind.LEAF))
        self.feature = np.append(tree.feature, np.int64(-1))
        self.threshold = np.append(tree.threshold, np.nan)
        is_numeric = self.kind == SplitKind.NUMERIC
        self.cutoff = comparable(np.where(is_numeric, self.threshold, np.inf), table.dtype)  # for `step`
        self.parent = np.r_[self.sentinel, tree.parent[1:], self.sentinel]
        self.label = np.r_[0, np.arange(1, tree.n_nodes) - tree.first_child[tree.parent[1:]], 0]
        self.label[tree.first_child.repeat(tree.n_listed) + tree.listed_branch] = tree.listed_category
        # [node, class + 1]: each class's weight and then the count, of whole and of fractional samples.
        self.whole = np.zeros((self.n_nodes, tree.value.shape[1] + 1))
        self.fractional = np.zeros_like(self.whole)
        self.errors = np.zeros(self.n_nodes)  # the estimated errors of the node's subtree

        keys = _pair_keys(self.parent[:-1], self.label[:-1])
        self.key_nodes = np.argsort(keys)
        self.keys = keys[self.key_nodes]

        self.budget = sample_budget(n_rows)
        self.min_fraction = n_rows / self.budget  # once past the budget
        self.is_past_budget = False

    def children(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the children of split nodes, concatenated, and how many each node has."""
        first = np.searchsorted(self.keys, nodes << 32)
        counts = np.searchsorted(self.keys, (nodes + 1) << 32) - first
        return self.key_nodes[ranges(first, counts)], counts

    def sums(self, nodes: np.ndarray) -> np.ndarray:
        return self.whole[nodes] + self.fractional[nodes]

    def replace(self, nodes: np.ndarray, substitutes: np.ndarray) -> None:
        """Put each substitute in the place of its node."""
        keys = _pair_keys(self.parent[nodes], self.label[nodes])
        self.key_nodes[np.searchsorted(self.keys, keys)] = substitutes
        self.parent[substitutes], self.label[substitutes] = self.parent[nodes], self.label[nodes]

    def send(self, nodes: np.ndarray, samples: Samples) -> Iterator[_Arrival]:
        """Send samples through the subtrees of `nodes`, which `samples.node` indexes.

        They join a subtree's whole samples and replace its fractional ones, and only the nodes that this can
        change are visited. They go a level at a time, since they themselves set each split's branch shares.
        """
        subtree = np.arange(len(nodes))
        while True:
            is_leaf = self.kind[nodes] == SplitKind.LEAF
            index = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
            at_leaf, samples = is_leaf[samples.node], samples.renumber(index)
            splits = nodes[~is_leaf]
            yield _Arrival(splits, nodes[is_leaf], subtree[is_leaf], samples.take(at_leaf))
            if not len(splits):
                return
            children, counts, samples = self._descend(splits, samples.take(~at_leaf))
            visited = self.fractional[children, -1] > 0
            visited[samples.node] = True
            nodes, subtree = children[visited], subtree[~is_leaf].repeat(counts)[visited]
            samples = samples.renumber(visited.cumsum() - 1)

    def _descend(self, splits: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray, Samples]:
        """Return the splits' children, how many each has, and the samples, indexed into those children."""
        children, counts, positions = self._step(splits, samples)
        if len(unlisted := np.flatnonzero((positions >= STOPPED) & (positions < DIVIDED))):
            parents = splits[samples.node[unlisted]]
            categories = self.table.read(samples.row[unlisted], self.feature[parents])
            self._add_leaves(_pair_keys(parents, categories))
            children, counts, positions = self._step(splits, samples)

        first, at_splits, samples = counts.cumsum() - counts, samples, samples._replace(node=positions)
        if (is_missing := positions >= DIVIDED).any():
            missing, samples = at_splits.take(is_missing), samples.take(~is_missing)
            known = self.whole[children, :-1].sum(axis=1)
            known += sum_by(samples.node, samples.weights(self.weights), len(children))
            # Only past the budget can a split be left without a known value.
            known += (np.add.reduceat(known, first) == 0).repeat(counts)
            share = known / np.add.reduceat(known, first).repeat(counts)
            divided = self._divide(missing, splits, share, first, samples.size)
            samples = Samples.concatenate([samples, divided])
        return children, counts, samples

    def _step(self, splits: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_descend`, but return the samples' positions. One stops if its category has no child yet."""
        children, counts = self.children(splits)
        first, lists = counts.cumsum() - counts, None
        if (is_multiway := self.kind[splits] == SplitKind.MULTIWAY).any():
            listed = np.flatnonzero(is_multiway.repeat(counts))
            bounds = np.append(0, (counts * is_multiway).cumsum())
            lists = CategoryLists(bounds, self.label[children[listed]], listed)
        target = np.where(is_multiway, STOPPED, first)
        level = SplitArrays(self.cutoff[splits], target, feature_key(self.feature[splits], TO_ALL), lists)
        return children, counts, self.table.step(level, samples.row, samples.node)

    def _divide(
        self, missing: Samples, splits: np.ndarray, share: np.ndarray, first: np.ndarray, n_known: int
    ) -> Samples:
        """Divide samples among the branches that have a share.

        Past the budget, a small sample goes whole down one branch, drawn by the shares.
        """
        filled = np.flatnonzero(share)
        first, share = np.searchsorted(filled, first), share[filled]
        counts = np.diff(first, append=len(filled))
        self.is_past_budget |= bool(n_known + counts[missing.node].sum() > self.budget)
        if not self.is_past_budget:
            return missing.fan_out(first, counts, share).renumber(filled)
        divides = missing.fraction * np.minimum.reduceat(share, first)[missing.node] >= self.min_fraction
        small = missing.take(~divides)
        # Each split's shares add up to 1, so those of split i cover [i, i + 1) of the running sum.
        drawn = np.searchsorted(share.cumsum(), small.node + _uniform_hash(splits[small.node], small.row))
        small = small._replace(node=drawn.clip(first[small.node], (first + counts - 1)[small.node]))
        divided = missing.take(divides).fan_out(first, counts, share)
        return Samples.concatenate([divided, small]).renumber(filled)

    def _add_leaves(self, keys: np.ndarray) -> None:
        """Add empty leaves for keys that are not in the list yet."""
        new = np.unique(keys)
        leaves = self.n_nodes + np.arange(len(new))
        self.n_nodes += len(new)
        if self.n_nodes > len(self.kind):
            for name in _NODE_ARRAYS:
                array = getattr(self, name)
                spare = np.zeros((self.n_nodes, *array.shape[1:]), array.dtype)  # a kind of 0 is a leaf
                setattr(self, name, np.concatenate([array, spare]))
        self.parent[leaves], self.label[leaves] = np.divmod(new, 1 << 32)
        indices = np.searchsorted(self.keys, new)
        self.keys = np.insert(self.keys, indices, new)
        self.key_nodes = np.insert(self.key_nodes, indices, leaves)

    def to_tree(self) -> Tree:
        """Return the tree as flat arrays, without the empty branches."""
        levels, n_children = [self.children(np.array([self.sentinel]))[0]], []
        while len(level := levels[-1]):
            splits = np.flatnonzero(self.kind[level] != SplitKind.LEAF)
            children, counts = self.children(level[splits])
            is_filled = self.sums(children)[:, :-1].any(axis=1)
            n_children.append(np.bincount(splits.repeat(counts)[is_filled], minlength=len(level)))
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
            listed_category=self.label[nodes[1:][kind.repeat(counts) == SplitKind.MULTIWAY]].astype(np.int32),
            listed_branch=ranges(np.zeros_like(n_listed), n_listed).astype(np.int32),
        )


def _pair_keys(nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return one sortable integer for each node and label. A label may be -1."""
    return (nodes.astype(np.int64) << 32) + labels.astype(np.int64)


def _uniform_hash(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a fixed number in [0, 1) for each pair, by SplitMix64's mixing steps."""
    bits = _pair_keys(nodes, rows).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return (bits >> 11) / 2.0**53

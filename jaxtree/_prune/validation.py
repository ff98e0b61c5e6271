"""Judging a tree on validation samples: node losses, reduced-error pruning, pre-pruning and shrinkage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from jaxtree._data import Matrix, Outputs
from jaxtree._predict import HostRouter, HostTable, Samples
from jaxtree._prune.sums import levels_bottom_up, require_squares_in_range, sum_children, sum_subtrees
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree import Tree, sample_budget, shrunk_values

Loss = Literal["error", "brier", "squared_error"]
PLAIN = Outputs()  # stands for any single output without costs


class NodeLosses(NamedTuple):
    """The weighted validation loss at each node."""

    as_leaf: np.ndarray  # of all the samples that reach the node, if it were a leaf
    ending: np.ndarray  # of the samples that end there: in a leaf, or unlisted at a multiway split


def node_losses(
    tree: Tree,
    matrix: Matrix,
    targets: np.ndarray,
    weights: np.ndarray | None,
    loss: Loss,
    outputs: Outputs = PLAIN,
) -> NodeLosses:
    """Compute the validation loss at every node, from one pass of the samples through the tree.

    A target of -1 is a class that the tree does not know. Samples of weight 0 are not routed.
    """
    table, accumulator = HostTable(matrix), _LossAccumulator(tree, targets, weights, loss, outputs)
    for ended in HostRouter(tree, table).ends(Samples.at_root(table.n_rows, weights)):
        accumulator.add(ended)
    return accumulator.losses()


def reduce_error(tree: Tree, losses: NodeLosses, prune_ties: bool, keep: np.ndarray | None = None) -> Tree:
    """Working bottom-up, replace a subtree by a leaf if that lowers the loss, or ties and `prune_ties`."""
    best, is_pruned = losses.as_leaf.copy(), np.zeros(tree.n_nodes, bool)
    for parents, children, offsets in levels_bottom_up(tree):
        as_leaf = losses.as_leaf[parents]
        as_subtree = losses.ending[parents] + np.add.reduceat(best[children], offsets)
        is_pruned[parents] = ~_is_lower(as_subtree, as_leaf) if prune_ties else _is_lower(as_leaf, as_subtree)
        best[parents] = np.where(is_pruned[parents], as_leaf, as_subtree)
    return tree.prune_at(is_pruned, keep)


def shrinkage_predictions(
    tree: Tree,
    matrix: Matrix,
    rows: np.ndarray,
    targets: np.ndarray,
    outputs: Outputs,
    strengths: Sequence[float],
) -> np.ndarray:
    """Return [strength, row, output]: the predicted means, or the probabilities of the true classes.

    `rows` are ascending indices into `matrix` and `targets`. They are routed once for all the strengths.
    """
    values = [shrunk_values(tree, strength) for strength in strengths]
    predictions = np.zeros((len(strengths), len(rows), targets[0].size))
    at_root = Samples.at_root(len(rows))._replace(row=rows)
    for row, node, fraction in HostRouter(tree, HostTable(matrix)).ends(at_root):
        column = np.arange(tree.value.shape[1])
        if outputs.n_classes:
            column = targets[row].reshape(len(row), -1) + np.cumsum([0, *outputs.n_classes[:-1]])
        index = rows.searchsorted(row)
        for total, value in zip(predictions, values, strict=True):
            np.add.at(total, index, value[node[:, None], column] * fraction[:, None])
    return predictions


class PrePruner:
    """The grower's `accept` callback: it keeps a split if its children, as leaves, lower the validation loss.

    The validation samples follow the tree down as it grows. While there are too many fractional samples to
    hold, they stay at the last level where they fitted, and are routed on from there in batches.
    `add_up` calls its argument for the losses of this process, and adds those of any other processes.
    `keep` has a function for each of the first levels, which marks the splits that stay whatever the loss.
    """

    def __init__(
        self,
        matrix: Matrix,
        targets: np.ndarray,
        weights: np.ndarray | None,
        loss: Loss,
        add_up: Callable[[Callable[[], NodeLosses]], NodeLosses] = lambda local_losses: local_losses(),
        outputs: Outputs = PLAIN,
        keep: Iterable[Callable[[Tree], np.ndarray]] = (),
    ) -> None:
        self.add_up, self.outputs, self.keep = add_up, outputs, iter(keep)
        self.table, self.targets, self.weights, self.loss = HostTable(matrix), targets, weights, loss
        self.held = Samples.at_root(self.table.n_rows, weights)
        self.budget = sample_budget(self.held.size)
        self.passed: list[tuple[HostRouter, np.ndarray]] = []  # each level below `held`, with `next_root`
        self.has_refused = False

    def __call__(self, stumps: Tree) -> np.ndarray:
        """Return which splits to keep, given one level's nodes as roots with their proposed children."""
        router = HostRouter(stumps, self.table)
        accumulator = _LossAccumulator(stumps, self.targets, self.weights, self.loss, self.outputs)
        routed, n_in_children = [], 0
        for samples in self._arrivals():
            for ended in router.ends(samples):
                accumulator.add(ended)
                n_in_children += int(np.count_nonzero(ended.node >= stumps.n_roots))
                if n_in_children <= self.budget:
                    routed.append(ended)

        losses = self.add_up(accumulator.losses)
        as_split = losses.ending + sum_children(stumps, losses.as_leaf)
        is_split = ~stumps.is_leaf[: stumps.n_roots]
        accepted = is_split & _is_lower(as_split, losses.as_leaf)[: stumps.n_roots]
        if (keep := next(self.keep, None)) is not None:
            accepted |= keep(stumps)[: stumps.n_roots]
        self.has_refused |= bool((is_split & ~accepted).any())

        survives = (stumps.parent >= 0) & accepted[stumps.parent]
        next_root = np.where(survives, np.cumsum(survives) - 1, -1)
        if n_in_children <= self.budget:
            self.held, self.passed = _to_next_level(next_root, Samples.concatenate(routed)), []
        else:
            self.passed.append((router, next_root))
        return accepted

    def _arrivals(self) -> Iterator[Samples]:
        """Yield the samples at the roots of the newest level, going depth first to bound the memory."""
        stack: list[Iterator[Samples]] = [iter([self.held])]
        while stack:
            if (samples := next(stack[-1], None)) is None:
                stack.pop()
            elif len(stack) > len(self.passed):
                yield samples
            else:
                router, next_root = self.passed[len(stack) - 1]
                stack.append(map(partial(_to_next_level, next_root), router.ends(samples)))


def _to_next_level(next_root: np.ndarray, samples: Samples) -> Samples:
    """Renumber the samples by their node's index among the next level's roots, and drop those with -1."""
    samples = samples.renumber(next_root)
    return samples.take(samples.node >= 0)


def _is_lower(loss: np.ndarray, other: np.ndarray) -> np.ndarray:
    return loss < other * (1 - TOLERANCE)


class _LossAccumulator:
    """Adds up node losses from batches of routed samples, and averages them over the outputs."""

    def __init__(
        self, tree: Tree, targets: np.ndarray, weights: np.ndarray | None, loss: Loss, outputs: Outputs
    ) -> None:
        columns = np.atleast_2d(targets.T)
        values = outputs.split(tree.value) if targets.ndim > 1 or loss == "squared_error" else [tree.value]
        if len(values) != len(columns):
            raise ValueError(
                f"Pruning compares the tree's {len(values)} value(s) with the {len(columns)} column(s) of "
                "the validation target. Pass a column for each value, or prune by ccp_alpha."
            )
        trees = [tree] if len(values) == 1 else [replace(tree, value=value) for value in values]
        pairs = zip(trees, columns, strict=True)
        self.per_output = [_OutputAccumulator(*pair, weights, loss, outputs) for pair in pairs]

    def add(self, ended: Samples) -> None:
        for output in self.per_output:
            output.add(ended)

    def losses(self) -> NodeLosses:
        return NodeLosses(*np.mean([output.losses() for output in self.per_output], axis=0))


class _OutputAccumulator:
    """Sums, for one output, over the samples that end at each node. The ancestors' sums follow from them."""

    def __init__(
        self, tree: Tree, targets: np.ndarray, weights: np.ndarray | None, loss: Loss, outputs: Outputs
    ) -> None:
        self.tree, self.targets, self.weights, self.loss, self.outputs = tree, targets, weights, loss, outputs
        # Regression: the sums of w, w·d and w·d², where d is y minus the node's value.
        # Classification: the weight of the unknown class, then that of each class.
        self.sums = np.zeros((tree.n_nodes, 3 if loss == "squared_error" else 1 + tree.value.shape[1]))

    def add(self, ended: Samples) -> None:
        weights, targets = ended.weights(self.weights), self.targets[ended.row]
        flat, start = self.sums.ravel(), ended.node * self.sums.shape[1]
        if self.loss == "squared_error":
            deviations = targets - self.tree.value[ended.node, 0]
            with np.errstate(over="ignore", invalid="ignore"):  # refused in `losses`
                for power in range(3):
                    np.add.at(flat, start + power, weights * deviations**power)
        else:
            np.add.at(flat, start + 1 + targets, weights)

    def losses(self) -> NodeLosses:
        if self.loss == "squared_error":
            squares = self._squares_reaching()
            require_squares_in_range(self.tree, squares)
            return NodeLosses(squares, self.sums[:, 2])
        class_losses = self._class_losses()
        reaching = sum_subtrees(self.tree, self.sums)
        return NodeLosses(np.vecdot(reaching, class_losses), np.vecdot(self.sums, class_losses))

    def _class_losses(self) -> np.ndarray:
        """Return [node, 1 + class]: the loss of one sample of each class, the unknown class first."""
        probabilities = self.tree.value
        if self.loss == "error":
            predicted, costs = self.outputs.choose(probabilities), self.outputs.costs
            if costs is None:
                return np.arange(-1, probabilities.shape[1]) != predicted[:, None]
            return np.vstack([costs.max(axis=0), costs]).T[predicted]
        squares = (probabilities**2).sum(axis=1, keepdims=True)
        return np.hstack([1 + squares, (1 - probabilities) ** 2 + (squares - probabilities**2)])

    @np.errstate(over="ignore", invalid="ignore")
    def _squares_reaching(self) -> np.ndarray:
        """Return the squared error, about each node's value, of all the samples that reach it."""
        tree, sums = self.tree, self.sums.copy()
        for parents, children, offsets in levels_bottom_up(tree):
            shift = tree.value[children, 0] - tree.value[tree.parent[children], 0]
            weight, first, second = sums[children].T
            shifted = [weight, first + shift * weight, second + shift * (2 * first + shift * weight)]
            sums[parents] += np.add.reduceat(np.column_stack(shifted), offsets)
        return sums[:, 2].clip(0)

"""The figures of a segment table: a tree's leaves on other samples, beside their training figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtree._data import match_targets, read_weights
from jaxtree._export.wording import ClassOutcome, Outcome, Wording, sum_over_subtrees
from jaxtree._predict import HostRouter, HostTable, Samples
from jaxtree._runtime.messages import warn
from jaxtree._tree import FittedModel, FittedTree

CONFIDENCE = 0.95
EMPTY_LEAF_ROWS = 0.5  # what the stability index counts in a leaf without samples, whose logarithm is -inf


class NodeSums(NamedTuple):
    """Sums over the samples that end at each node. A fractional sample counts as its fraction."""

    n_samples: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray
    # [node, class]: the weight of each class. In regression, [node, 2]: the weighted sums of the target's
    # difference from the root's value, and of its square. Without targets, [node, 0].
    target: np.ndarray

    def plus(self, other: NodeSums) -> NodeSums:
        """Return the sums over both sets of samples."""
        return NodeSums(*map(np.add, self, other))


def sum_by_node(wording: Wording, X: object, y: object = None, sample_weight: object = None) -> NodeSums:
    """Send a user's samples down the tree, through a pipeline's steps if there are any, and sum them."""
    tree, model = wording.tree, wording.source.model
    if tree.n_outputs > 1:
        raise ValueError(
            f"X was given, but the model has {tree.n_outputs} outputs, and a segment table is of one. "
            "Leave X out, or fit a tree for each target."
        )
    for _, step in wording.source.steps:
        X = step.transform(X)
    matrix = tree.schema.encode(X, owner=model.estimator)
    n_rows = matrix.shape[0]
    weights = read_weights(sample_weight, n_rows)
    targets = None if y is None else _read_targets(wording, y, n_rows)
    return sum_encoded(wording, matrix, targets, weights)


def _read_targets(wording: Wording, y: object, n_rows: int) -> np.ndarray:
    """Return the numbers to predict, or each sample's class index: -1 for one that training never saw."""
    classes = wording.tree.outputs.classes_per_output
    targets = match_targets(y, n_rows, classes, "y", "X")
    if targets.ndim > 1:
        raise ValueError(f"y has {targets.shape[1]} columns, but the model predicts one. Give that one.")
    if classes and (n_unseen := np.count_nonzero(targets < 0)):
        warn(
            f"y has a class that training never saw in {n_unseen:,} of {n_rows:,} rows, first at row "
            f"{(targets < 0).argmax()}. They count as rows of their leaves, but towards no class's rate."
        )
    return targets


def sum_encoded(
    wording: Wording, matrix: Any, targets: np.ndarray | None, weights: np.ndarray | None
) -> NodeSums:
    """Send an encoded table down the tree, and sum its samples at the nodes where they end."""
    tree = wording.tree
    width = 0 if targets is None else 2 if tree.classes is None else len(tree.classes)
    sums = NodeSums._make([*np.zeros((3, tree.n_nodes)), np.zeros((tree.n_nodes, width))])
    for ended in HostRouter(tree, HostTable(matrix)).ends(Samples.at_root(matrix.shape[0], weights)):
        weight = ended.weights(weights)
        for total, terms in zip(sums, (ended.fraction, weight, weight**2), strict=False):
            np.add.at(total, ended.node, terms)
        if targets is None:
            continue
        target = targets[ended.row]
        if tree.classes is None:
            powers = (target - tree.value[0, 0])[:, None] ** [1, 2]
            np.add.at(sums.target, ended.node, weight[:, None] * powers)
        else:
            np.add.at(sums.target, (ended.node, target), weight * (target >= 0))
    return sums


@np.errstate(divide="ignore", invalid="ignore")  # a figure of no samples is NaN
def segment_figures(wording: Wording, nodes: Sequence[int], sums: NodeSums, by_weight: bool) -> pd.DataFrame:
    """Return the figures of each segment, indexed by node, with the highest prediction first.

    A segment is a shown leaf, with all that `max_depth` hides below it, or a split at which samples stop.
    """
    tree, outcome, index = wording.tree, wording.outcomes[0], np.array(nodes)
    is_leaf = np.array([not wording.children(node) for node in nodes])
    n_samples, weight, squared_weight, target = (
        np.where(is_leaf, sum_over_subtrees(tree, each)[index].T, each[index].T).T for each in sums
    )
    train_weight, train_value = _observed_in_training(wording)
    train_n_samples = tree.n_samples[index] * is_leaf
    train_size = train_weight[index] * is_leaf if by_weight else train_n_samples
    share, train_share = weight / weight.sum(), train_size / train_size.sum()

    name, target_class = ("rate", outcome.target) if isinstance(outcome, ClassOutcome) else ("mean", None)
    order, column = ranked(outcome, index, target_class)

    figures = {"n_samples": n_samples, **({"weight": weight} if by_weight else {}), "share": share}
    if target.shape[1]:
        n_effective = weight**2 / squared_weight  # Kish's effective sample size
        if isinstance(outcome, ClassOutcome):
            found, total = target[np.arange(len(index)), column], target.sum(axis=0)[column]
            value = (found / weight).clip(0, 1)
            low, high = _wilson_interval(value, n_effective)
        else:
            offset, square = target.T / weight
            value, margin = outcome.means[0] + offset, _t_margin(square - offset**2, n_effective)
            low, high = value - margin, value + margin
            found = np.nan_to_num(value * weight)
            total = found.sum()
        figures |= {name: value, f"{name}_low": low, f"{name}_high": high}
        figures |= {"lift": value / (total / weight.sum()), "cumulative_capture": found / total}
    figures |= {
        "train_n_samples": train_n_samples,
        "train_share": train_share,
        f"train_{name}": np.where(train_n_samples > 0, train_value[index, column], np.nan),
        "psi": _stability_terms(share, n_samples.sum(), train_share, train_n_samples.sum()),
    }
    table = pd.DataFrame(figures, index).iloc[order].copy()
    if "cumulative_capture" in table:
        table["cumulative_capture"] = table["cumulative_capture"].groupby(column[order]).cumsum()
    return table


def _observed_in_training(wording: Wording) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's training weight and its rates or mean, without shrinkage and class weights."""
    tree, outcome = wording.tree.shrunk(0), wording.outcomes[0]
    if not isinstance(outcome, ClassOutcome):  # the value of a custom criterion need not be a mean
        return tree.weight, tree.value if outcome.noun == "mean" else np.full_like(tree.value, np.nan)
    by_class = class_totals(wording.source.model, tree)
    return by_class.sum(axis=1), by_class / by_class.sum(axis=1, keepdims=True)


def class_totals(model: FittedModel, tree: FittedTree) -> np.ndarray:
    """Return [node, class]: each class's training weight in one of the model's trees, less class weights."""
    by_class = tree.shrunk(0).value * tree.weight[:, None]
    if (class_weights := model.class_weights) is not None:
        return by_class / np.where(class_weights > 0, class_weights, 1)
    if model.settings.get("class_weight") == "balanced_subsample":
        # A tree does not keep its own class weights. They are those that give its leaves' counts of samples.
        from scipy.optimize import nnls

        return by_class * nnls(by_class[tree.is_leaf], tree.n_samples[tree.is_leaf])[0]
    return by_class


def ranked(outcome: Outcome, nodes: np.ndarray, target: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the nodes, with the highest prediction first, and the class of each one's rate.

    Without a target class, the nodes are grouped by the class that they predict.
    """
    if not isinstance(outcome, ClassOutcome):
        return np.argsort(-outcome.means[nodes], kind="stable"), np.zeros(len(nodes), np.intp)
    column = outcome.predicted[nodes] if target is None else np.full(len(nodes), target)
    return np.lexsort((-outcome.probabilities[nodes, column], column)), column


def rarer_class(model: FittedModel) -> int | None:
    """Return the class that was the rarer of two in training, which is usually the one of interest."""
    if model.outputs.n_classes != (2,):
        return None
    first, second = class_totals(model, model.trees[0])[0]
    return int(second <= first)


def _wilson_interval(rate: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's score interval, which holds for small leaves and for rates of 0 and 1."""
    from scipy.special import ndtri

    z = ndtri((1 + CONFIDENCE) / 2)
    centre, margin = rate + z**2 / (2 * n), z * np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2))
    low, high = (centre - margin) / (1 + z**2 / n), (centre + margin) / (1 + z**2 / n)
    return low.clip(0, rate), high.clip(rate, 1)


def _t_margin(variance: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Return half the width of Student's interval for a mean; NaN with fewer than two samples."""
    from scipy.special import stdtrit

    freedom = np.where(n > 2 - 1e-9, n - 1, np.nan)
    return stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance.clip(0) / freedom)


def _stability_terms(share: np.ndarray, n_rows: float, train_share: np.ndarray, n_train: float) -> np.ndarray:
    """Return each segment's term of the population stability index."""
    later = np.where(share > 0, share, np.minimum(EMPTY_LEAF_ROWS / n_rows, train_share))
    earlier = np.where(train_share > 0, train_share, np.minimum(EMPTY_LEAF_ROWS / n_train, share))
    return np.nan_to_num((later - earlier) * np.log(later / earlier))

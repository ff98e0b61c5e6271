"""Grow one tree and prune it as the configuration says. The pruning rules themselves are in `_prune`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtree import _prune
from jaxtree._data import Outputs, Rows
from jaxtree._distributed.processes import Processes
from jaxtree._estimators.config import VALIDATED_PRUNING, FitConfig
from jaxtree._estimators.cross_validation import Folds, hold_out, make_folds
from jaxtree._estimators.fitting import FitTask, OnProgress
from jaxtree._estimators.steering import forced_nodes, is_forced
from jaxtree._grow import Bag, ForcedSplit
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import Tree

_LIGHT = 1 / 4  # a mean weight below this is warned of where weights count as rows
_RARE = 2 / 3  # a class is rare below this fraction of the commonest one's weight


class PrunedTree(NamedTuple):
    tree: Tree
    ccp_alpha: float | None = None  # these two, if cost-complexity pruning chose the tree
    path: pd.DataFrame | None = None


def grow_and_prune(
    task: FitTask, train: Rows, validation: Rows | None, seed: int, on_progress: OnProgress | None = None
) -> PrunedTree:
    """Fit one tree. The table is binned once, and the trees of all the folds grow together."""
    config, forced = task.config, task.params.forced_splits
    pruner = Pruner(config, task.outputs, task.data.runtime, forced)
    train, validation, folds = _set_rows_aside(train, validation, config, len(task.outputs.n_classes) == 1)
    pre_pruner = None
    if validation is not None and config.pruning == "pre":
        keep = [partial(is_forced, split=split) for split in forced]
        pre_pruner = _prune.PrePruner(
            *validation, config.validation_loss, pruner.total_losses, task.outputs, keep
        )
    n_trees = 1 + (folds.size if folds else 0)

    def bag(tree: int) -> Bag:
        return Bag((folds.train(tree - 1) if folds and tree else train).weights, seed)

    grown, *fold_trees = task.grow(
        train.weights,
        [partial(bag, tree) for tree in range(n_trees)],
        on_progress=(lambda done: on_progress(done / n_trees)) if on_progress else None,
        accept=pre_pruner,
    )
    tree = pruner.prune_at_alpha(grown, config.ccp_alpha)
    if config.pruning == "pessimistic" or config.collapse:
        pruned = PrunedTree(pruner.prune_as_c45(tree, train))
        _warn_of_small_weights(pruned.tree, config)
        return pruned
    if config.pruning == "cost_complexity":
        pruned = pruner.choose_alpha(tree, validation, folds, fold_trees)
    elif config.pruning == "reduced_error" and validation is not None:
        pruned = PrunedTree(pruner.reduce_error(tree, validation))
    else:
        pruned = PrunedTree(tree)
    if tree.n_nodes > 1 or (pre_pruner is not None and pre_pruner.has_refused):
        pruner.warn_of_rare_class(pruned.tree)
    return pruned


def _warn_of_small_weights(tree: Tree, config: FitConfig) -> None:
    """Warn if C4.5's rules, which count weights as rows, had much less weight than there are rows."""
    total, n_samples, minimum = tree.weight[0], tree.n_samples[0], 2 * config.min_objects
    if total < minimum:
        warn(
            f"J48 counts weights as rows, and their total of {total:g} is under 2 × min_objects = "
            f"{minimum:g}, so the tree is one leaf. Scale sample_weight up, or lower min_objects."
        )
    elif total < _LIGHT * n_samples and (config.pruning or config.min_objects > _LIGHT) and tree.impurity[0]:
        warn(
            f"{'J48' if config.collapse else 'Pessimistic pruning'} counts weights as rows, so the "
            f"{n_samples:,.0f} rows count as {total:g}, and the tree is only as large as so few would allow. "
            "Scale sample_weight to a mean of 1."
        )


def _set_rows_aside(
    train: Rows, validation: Rows | None, config: FitConfig, stratify: bool
) -> tuple[Rows, Rows | None, Folds | None]:
    """Return the rows to grow on, and the validation rows or folds that the pruning method needs."""
    method, folds = config.pruning, None
    if validation is not None:
        if method not in VALIDATED_PRUNING:
            raise ValueError(
                f"X_val was given, but pruning={method!r} does not use validation data. Leave X_val out, "
                "call prune(X_val=..., y_val=...) after fit, or, except in J48Classifier, set pruning to "
                "'pre', 'reduced_error' or 'cost_complexity'."
            )
    elif method == "cost_complexity":
        folds = make_folds(train, config.cv, stratify, config.random_state)
    elif method in VALIDATED_PRUNING:
        train, validation = hold_out(train, float(config.validation_fraction), stratify, config.random_state)
    if method == "cost_complexity" and config.one_se and (folds is None or folds.size < 2):
        raise ValueError(
            "one_se=True needs a standard error, which X_val or a single split cannot give. "
            "Set one_se=False, or cross-validate with two folds or more."
        )
    return train, validation, folds


@dataclass(frozen=True)
class Pruner:
    """The pruning methods, with one model's settings."""

    config: FitConfig
    outputs: Outputs
    runtime: Runtime
    forced: tuple[ForcedSplit, ...] = ()  # no method removes these

    def path(self, tree: Tree) -> _prune.Path:
        """Return the cost-complexity sequence of subtrees."""
        return _prune.weakest_link_path(tree, self.config.ccp_cost, self.outputs, self._kept(tree))

    def prune_at_alpha(self, tree: Tree, alpha: float) -> Tree:
        return _prune.prune_at_alpha(tree, float(alpha), self.config.ccp_cost, self.outputs, self._kept(tree))

    def prune_to_size(self, tree: Tree, max_leaf_nodes: int) -> Tree:
        """Return the largest tree of the cost-complexity sequence with at most that many leaves."""
        if tree.n_leaves <= max_leaf_nodes:
            return tree
        path = self.path(tree)
        if path.n_leaves[-1] > max_leaf_nodes:
            raise ValueError(
                f"max_leaf_nodes={max_leaf_nodes} is too few: pruning keeps forced_splits, which make "
                f"{path.n_leaves[-1]} leaves. Allow that many, or remove some with prune(nodes=...)."
            )
        return path.subtree(int(np.argmax(path.n_leaves <= max_leaf_nodes)))

    def reduce_error(self, tree: Tree, validation: Rows) -> Tree:
        losses = self._node_losses(tree, validation)
        return _prune.reduce_error(tree, losses, self.config.prune_ties, self._kept(tree))

    def choose_alpha(
        self, tree: Tree, validation: Rows | None, folds: Folds | None, fold_trees: list[Tree]
    ) -> PrunedTree:
        """Choose from the cost-complexity sequence by the loss on the folds, or on the validation rows."""
        path = self.path(tree)
        if folds is not None:

            def fold_losses(fold: int) -> np.ndarray:
                fold_path = self.path(fold_trees[fold])
                losses = self._mean_losses(fold_path, folds.test(fold))
                return losses[fold_path.steps_at(path.typical_alphas())]

            losses = np.array(self.runtime.map(fold_losses, range(folds.size)))
        else:
            assert validation is not None
            losses = self._mean_losses(path, validation)[None]
        mean, n = losses.mean(axis=0), len(losses)
        # hypot, because the square of a squared error can overflow.
        errors = (
            np.hypot.reduce(losses - mean) / np.sqrt(n * (n - 1)) if n > 1 else np.full_like(mean, np.nan)
        )
        step = _prune.choose_step(mean, errors if self.config.one_se else None)
        table = {
            "alpha": path.alphas,
            "n_leaves": path.n_leaves,
            "train_cost": path.costs,
            "validation_loss": mean,
            "validation_se": errors,
        }
        return PrunedTree(path.subtree(step), float(path.alphas[step]), pd.DataFrame(table))

    def prune_as_c45(self, grown: Tree, train: Rows) -> Tree:
        """Collapse the tree, and then prune it pessimistically unless `pruning` is None."""
        tree, config = _prune.collapse(grown, self._kept(grown)), self.config
        if config.pruning is None:
            return tree
        if config.subtree_raising:
            return _prune.prune_with_raising(tree, *train, float(config.confidence))
        return _prune.prune_pessimistically(tree, float(config.confidence), self._kept(tree))

    def warn_of_rare_class(self, pruned: Tree) -> None:
        proba, outputs = pruned.value[0], self.outputs
        counts_errors = self.config.validation_loss == "error" and len(outputs.n_classes) == 1
        if (
            counts_errors
            and outputs.costs is None
            and pruned.n_nodes == 1
            and proba.min() < _RARE * proba.max()
        ):
            warn(
                f"Pruning left one leaf: always answering the commonest class ({proba.max():.1%} of the "
                "weight) makes no more errors than the tree does. With a rare class, set "
                'pruning_loss="brier", which judges probabilities, or class_weight="balanced".'
            )

    def total_losses(self, local_losses: Callable[[], _prune.NodeLosses]) -> _prune.NodeLosses:
        """Sum the losses of every process's validation rows."""
        processes = Processes.from_runtime(self.runtime)
        with processes.failing_together():
            losses = local_losses()
        return _prune.NodeLosses(*map(processes.sum, losses))

    def _kept(self, tree: Tree) -> np.ndarray | None:
        return forced_nodes(tree, self.forced)

    def _node_losses(self, tree: Tree, rows: Rows) -> _prune.NodeLosses:
        loss = self.config.validation_loss
        return self.total_losses(partial(_prune.node_losses, tree, *rows, loss, self.outputs))

    def _mean_losses(self, path: _prune.Path, rows: Rows) -> np.ndarray:
        weight = Processes.from_runtime(self.runtime).sum(float(rows.total_weight))
        return path.losses(self._node_losses(path.tree, rows)) / weight

"""From an estimator's pruning parameters to a grown and pruned tree."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import Bunch

from jaxtree import _prune
from jaxtree._data import Outputs, Rows
from jaxtree._distributed.processes import Processes
from jaxtree._estimators.held_out import Folds, hold_out, make_folds
from jaxtree._estimators.parameters import (
    BOOLEAN,
    NONE,
    NOT_NEGATIVE,
    Accepts,
    check_parameters,
    integer,
    one_of,
)
from jaxtree._grow import Bag, GrowthParams, grow
from jaxtree._prune import NodeLosses
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import Tree

VALIDATED = ("pre", "reduced_error", "cost_complexity")
RARE = 2 / 3  # a class is rare below this fraction of the commonest one's weight

ACCEPTED = {
    "pruning": [NONE, *one_of(*VALIDATED, "pessimistic")],
    "pruning_loss": one_of("error", "brier"),
    "validation_fraction": [Accepts("a float in (0, 1)", lambda x: isinstance(x, Real) and 0 < float(x) < 1)],
    "prune_ties": [BOOLEAN],
    "cv": [
        integer(2),
        Accepts("a splitter", lambda x: hasattr(x, "split") and not isinstance(x, str | bytes | type)),
        Accepts("a list of splits", lambda x: isinstance(x, Iterable) and not isinstance(x, str | bytes)),
    ],
    "one_se": [BOOLEAN],
    "ccp_cost": one_of("impurity", "error"),
    "confidence": [Accepts("a float in (0, 0.5]", lambda x: isinstance(x, Real) and 0 < float(x) <= 0.5)],
    "subtree_raising": [BOOLEAN],
}
ACCEPTED_IN_REGRESSION = {**ACCEPTED, "pruning": [NONE, *one_of(*VALIDATED)]}


@dataclass(frozen=True)
class Pruning:
    """An estimator's pruning parameters. Those that its class lacks keep these values."""

    pruning: str | None = None
    pruning_loss: Any = "error"
    validation_fraction: float = 0.25
    prune_ties: bool = True
    cv: Any = 5
    one_se: bool = False
    ccp_cost: Any = "impurity"
    ccp_alpha: float = 0.0
    confidence: float = 0.25
    subtree_raising: bool = False
    random_state: Any = None
    outputs: Outputs = _prune.PLAIN

    @classmethod
    def of(cls, estimator: Any, outputs: Outputs = _prune.PLAIN) -> Pruning:
        names = [field.name for field in fields(cls)[:-1] if hasattr(estimator, field.name)]
        given = {name: getattr(estimator, name) for name in names}
        accepted = ACCEPTED_IN_REGRESSION if is_regressor(estimator) else ACCEPTED
        check_parameters(type(estimator).__name__, given, accepted)
        self = cls(**given, outputs=outputs)
        has_costs = getattr(estimator, "cost_matrix", None) is not None
        if self.pruning == "pessimistic" and (has_costs or len(outputs.n_classes) > 1):
            raise ValueError(
                "pruning='pessimistic' counts the errors of one output, so it cannot be used with "
                f"{'cost_matrix' if has_costs else 'several'}. Use pruning='cost_complexity'."
            )
        if self.pruning == "cost_complexity" and self.ccp_alpha > 0:
            raise ValueError(
                f"pruning='cost_complexity' chooses alpha itself, so ccp_alpha={self.ccp_alpha!r} cannot be "
                "set too. Pass pruning=None to use that alpha, or ccp_alpha=0 to have one chosen."
            )
        return self

    @property
    def expected_folds(self) -> int:
        """A guess for a splitter, since counting its splits may use them up."""
        if self.pruning != "cost_complexity":
            return 0
        return int(self.cv) if isinstance(self.cv, Integral) else Pruning.cv

    def loss(self, n_classes: int | tuple[int, ...]) -> _prune.Loss:
        return self.pruning_loss if n_classes else "squared_error"


class Fitted(NamedTuple):
    tree: Tree
    ccp_alpha: float | None = None
    path: pd.DataFrame | None = None


def grow_pruned(
    train: Rows,
    validation: Rows | None,
    bin_rows: Callable[[np.ndarray | None], Any],
    n_classes: int | tuple[int, ...],
    rules: GrowthParams,
    pruning: Pruning,
    runtime: Runtime,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> Fitted:
    """One tree, pruned or not. The table is binned once, and all the folds' trees grow together."""
    method, loss = pruning.pruning, pruning.loss(n_classes)
    train, validation, folds = _set_rows_aside(
        train, validation, len(pruning.outputs.n_classes) == 1, pruning
    )
    pre_pruner = None
    if validation is not None and method == "pre":
        pre_pruner = _prune.PrePruner(
            *validation, loss, partial(total_losses, Processes.of(runtime)), pruning.outputs
        )

    n_folds = folds.size if folds else 0

    def sample(part: int) -> Bag:
        return Bag((folds.train(part - 1) if folds and part else train).weights, seed)

    grown, *fold_trees = grow(
        bin_rows(train.weights),
        train.targets,
        n_classes,
        rules,
        [partial(sample, part) for part in range(1 + n_folds)],
        runtime,
        accept=pre_pruner,
        on_progress=(lambda done: on_progress(done / (1 + n_folds))) if on_progress else None,
    )

    tree = _prune.cut_at_alpha(grown, float(pruning.ccp_alpha), pruning.ccp_cost, pruning.outputs)
    had_tests = tree.n_nodes > 1 or (pre_pruner is not None and pre_pruner.has_refused)
    if method == "pessimistic" or rules.criterion == "j48":
        return Fitted(_prune_as_c45(tree, train, rules, pruning))
    if method == "cost_complexity":
        fitted = _choose_alpha(tree, validation, folds, fold_trees, loss, pruning, runtime)
    elif method == "reduced_error" and validation is not None:
        fitted = Fitted(_reduce_error(tree, validation, loss, pruning, runtime))
    else:
        fitted = Fitted(tree)
    if had_tests:
        _warn_of_rare_class(fitted.tree, pruning, stacklevel=5)
    return fitted


def prune_fitted(
    tree: Tree,
    pruning: Pruning,
    n_classes: int,
    runtime: Runtime,
    *,
    ccp_alpha: float | None = None,
    max_leaf_nodes: int | None = None,
    validation: Rows | None = None,
) -> Tree:
    """The tree of `model.prune(...)`."""
    limits = {"ccp_alpha": ccp_alpha, "max_leaf_nodes": max_leaf_nodes}
    given = [name for name, value in {**limits, "X_val": validation}.items() if value is not None]
    if len(given) != 1:
        raise ValueError(
            "prune takes exactly one of ccp_alpha, max_leaf_nodes, and X_val with y_val, "
            f"but got {' and '.join(given) or 'none'}. To combine them, chain the calls."
        )
    accepted = {"ccp_alpha": [NONE, NOT_NEGATIVE], "max_leaf_nodes": [NONE, integer(1)]}
    check_parameters("prune", limits, accepted)
    if ccp_alpha is not None:
        return _prune.cut_at_alpha(tree, float(ccp_alpha), pruning.ccp_cost, pruning.outputs)
    if validation is not None:
        pruned = _reduce_error(tree, validation, pruning.loss(n_classes), pruning, runtime)
        if tree.n_nodes > 1:
            _warn_of_rare_class(pruned, pruning, stacklevel=4)
        return pruned
    if max_leaf_nodes is None or tree.n_leaves <= max_leaf_nodes:
        return tree
    path = _prune.weakest_link_path(tree, pruning.ccp_cost, pruning.outputs)
    return path.subtree(int(np.argmax(path.n_leaves <= max_leaf_nodes)))


def cost_complexity_path(tree: Tree, pruning: Pruning) -> Bunch:
    path = _prune.weakest_link_path(tree, pruning.ccp_cost, pruning.outputs)
    return Bunch(ccp_alphas=path.alphas, impurities=path.costs)


def _set_rows_aside(
    train: Rows, validation: Rows | None, stratify: bool, pruning: Pruning
) -> tuple[Rows, Rows | None, Folds | None]:
    """The rows to grow on, and the validation rows or folds that the method needs."""
    method, folds = pruning.pruning, None
    if validation is not None:
        if method not in VALIDATED:
            raise ValueError(
                f"X_val was given, but pruning={method!r} does not use validation data. Leave X_val out, "
                "call prune(X_val=..., y_val=...) after fit, or, except in J48Classifier, set pruning to "
                "'pre', 'reduced_error' or 'cost_complexity'."
            )
    elif method == "cost_complexity":
        folds = make_folds(train, pruning.cv, stratify, pruning.random_state)
    elif method in VALIDATED:
        train, validation = hold_out(
            train, float(pruning.validation_fraction), stratify, pruning.random_state
        )
    if method == "cost_complexity" and pruning.one_se and (folds is None or folds.size < 2):
        raise ValueError(
            "one_se=True needs a standard error, which X_val or a single split cannot give. "
            "Set one_se=False, or cross-validate with two folds or more."
        )
    return train, validation, folds


def _node_losses(
    tree: Tree, rows: Rows, loss: _prune.Loss, pruning: Pruning, runtime: Runtime
) -> _prune.NodeLosses:
    return total_losses(
        Processes.of(runtime), partial(_prune.node_losses, tree, *rows, loss, pruning.outputs)
    )


def _reduce_error(
    tree: Tree, validation: Rows, loss: _prune.Loss, pruning: Pruning, runtime: Runtime
) -> Tree:
    return _prune.reduce_error(
        tree, _node_losses(tree, validation, loss, pruning, runtime), pruning.prune_ties
    )


def _choose_alpha(
    tree: Tree,
    validation: Rows | None,
    folds: Folds | None,
    fold_trees: list[Tree],
    loss: _prune.Loss,
    pruning: Pruning,
    runtime: Runtime,
) -> Fitted:
    path = _prune.weakest_link_path(tree, pruning.ccp_cost, pruning.outputs)

    def mean_losses(path: _prune.Path, rows: Rows) -> np.ndarray:
        weight = Processes.of(runtime).sum(float(rows.total_weight))
        return path.losses(_node_losses(path.tree, rows, loss, pruning, runtime)) / weight

    if folds is not None:

        def judge(fold: int) -> np.ndarray:
            own = _prune.weakest_link_path(fold_trees[fold], pruning.ccp_cost, pruning.outputs)
            return mean_losses(own, folds.test(fold))[own.steps_at(path.typical_alphas())]

        losses = np.array(runtime.map(judge, range(folds.size)))
    else:
        assert validation is not None
        losses = mean_losses(path, validation)[None]
    mean, n = losses.mean(axis=0), len(losses)
    # hypot, because the square of a squared error can overflow.
    errors = np.hypot.reduce(losses - mean) / np.sqrt(n * (n - 1)) if n > 1 else np.full_like(mean, np.nan)
    step = _prune.choose_step(mean, errors if pruning.one_se else None)
    table = {
        "alpha": path.alphas,
        "n_leaves": path.n_leaves,
        "train_cost": path.costs,
        "validation_loss": mean,
        "validation_se": errors,
    }
    return Fitted(path.subtree(step), float(path.alphas[step]), pd.DataFrame(table))


def _prune_as_c45(grown: Tree, train: Rows, rules: GrowthParams, pruning: Pruning) -> Tree:
    tree, confidence = _prune.collapse(grown), float(pruning.confidence)
    if pruning.pruning is None:
        return tree
    if pruning.subtree_raising:
        return _prune.prune_with_raising(tree, *train, confidence)
    tree = _prune.prune_pessimistically(tree, confidence)
    # J48 has its own warning for this.
    if (
        rules.criterion != "j48"
        and tree.n_nodes == 1 < grown.n_nodes
        and tree.weight[0] < 4 <= tree.n_samples[0]
    ):
        warnings.warn(
            f"Pessimistic pruning counts weights as rows, and their total of {tree.weight[0]:g} left one "
            "leaf. Scale sample_weight to a mean of 1.",
            stacklevel=5,
        )
    return tree


def _warn_of_rare_class(pruned: Tree, pruning: Pruning, stacklevel: int) -> None:
    shares, outputs = pruned.value[0], pruning.outputs
    counts_errors = pruning.pruning_loss == "error" and len(outputs.n_classes) == 1 and outputs.costs is None
    if counts_errors and pruned.n_nodes == 1 and shares.min() < RARE * shares.max():
        warnings.warn(
            f"Pruning left one leaf: always answering the commonest class ({shares.max():.1%} of the "
            "weight) makes no more errors than the tree does. With a rare class, set "
            'pruning_loss="brier", which judges probabilities, or class_weight="balanced".',
            stacklevel=stacklevel,
        )


def total_losses(processes: Processes, own: Callable[[], NodeLosses]) -> NodeLosses:
    with processes.failing_together():
        losses = own()
    return NodeLosses(*map(processes.sum, losses))

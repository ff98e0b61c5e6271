"""Pruning, on a tree's arrays and a level at a time. It knows nothing of the grower or the estimators."""

from jaxtree._prune.cost_complexity import Path, choose_step, prune_at_alpha, weakest_link_path
from jaxtree._prune.pessimistic import collapse, prune_pessimistically
from jaxtree._prune.raising import prune_with_raising
from jaxtree._prune.validation import (
    Loss,
    NodeLosses,
    PrePruner,
    node_losses,
    reduce_error,
    shrinkage_predictions,
)

__all__ = [
    "Loss",
    "NodeLosses",
    "Path",
    "PrePruner",
    "choose_step",
    "collapse",
    "node_losses",
    "prune_at_alpha",
    "prune_pessimistically",
    "prune_with_raising",
    "reduce_error",
    "shrinkage_predictions",
    "weakest_link_path",
]

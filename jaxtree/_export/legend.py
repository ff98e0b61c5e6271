"""The sentences that tell a newcomer how to read a tree."""

from __future__ import annotations

from collections.abc import Sequence

from jaxtree._export.outcomes import Classes
from jaxtree._export.wording import Wording
from jaxtree._runtime.printable import printable
from jaxtree._tree import FRACTIONAL


def measure_shown(wording: Wording) -> str:
    """What stands beside a node's rows."""
    outcome = wording.outcomes[0]
    if not isinstance(outcome, Classes):
        return f"their {outcome.noun}" + " or standard deviation (std)" * (outcome.deviations is not None)
    if outcome.target is None:
        return "the predicted class's share of them"
    return f"the share of them that are {outcome.nouns[outcome.target]}"


def how_to_read_boxes(wording: Wording) -> str:
    return (
        "A box with a light edge tests a column, and one with a dark edge predicts. "
        f"Each gives its training rows, and {measure_shown(wording)}."
    )


def caveats(wording: Wording, tests: Sequence[int]) -> list[str]:
    """What the reader of these nodes' tests could not guess."""
    tree, source, notes = wording.tree, wording.source, []
    if any(
        tree.missing_branch[node] == FRACTIONAL and wording.notes_missing(tree.feature[node])
        for node in tests
    ):
        notes.append(
            "% of missing: a row that lacks the value goes down every branch in these shares. "
            "Its prediction is the mix of the leaves that it reaches, and can differ from any one of them."
        )
    if source.cutoff is not None and isinstance(outcome := wording.outcomes[0], Classes):
        noun, threshold = outcome.nouns[source.cutoff.positive], 100 * source.cutoff.threshold
        notes.append(f"The prediction is {noun} where its share is {threshold:.6g}% or more.")
    elif tree.costs is not None:
        notes.append("The prediction is the class of least expected cost, which need not be the commonest.")
    if getattr(source.model, "monotonic_cst", None) is not None:
        notes.append("Shares and means are clipped where that keeps the predictions monotonic.")
    if tree.n_outputs > 1:
        notes.append(f"The {tree.n_outputs} outputs are given in their order.")
    if source.steps:
        steps = printable(", ".join(name for name, _ in source.steps))
        notes.append(f"Columns and values are those that come out of the pipeline's steps: {steps}.")
    return notes

"""A tree as indented text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxtree._export.wording import Wording


def export_text(
    model: Any,
    *,
    feature_names: Iterable[Any] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
) -> str:
    """Write a tree as text, a line for each branch.

    Each branch says what it takes of the rows that lack the tested column. Each leaf gives its
    prediction, its training rows, and the predicted class's share or the target's deviation.

    Parameters
    ----------
    model : fitted tree estimator
        Of a forest, pass one of its `estimators_`.
    feature_names : sequence of str, optional
        One for each column. By default the model's own, or x0, x1, …
    class_names : sequence of str, optional
        In the order of `classes_`.
    max_depth : int, optional
        Deeper nodes are left out, and each cut is marked.
    decimals : int, optional
        Round thresholds and means to this many places. By default a threshold has the digits that
        it takes to send every value the way `predict` does.

    Returns
    -------
    str
    """
    wording = Wording(model, feature_names, class_names, max_depth, decimals)
    lines = []
    for node, depth in wording.walk():
        if node == 0 and wording.children(node):
            continue
        line = "|   " * (depth - 1) + (_branch(wording, node) if node else "all rows")
        if not wording.children(node):
            line += f" -> {wording.prediction(node)} ({', '.join(wording.support(node))})"
            if not wording.tree.is_leaf[node]:
                line += f" ... {wording.leaves_below[node]:,} leaves below"
        lines.append(line + "\n")
    return "".join(lines)


def _branch(wording: Wording, node: int) -> str:
    feature, condition = wording.branch(node)
    missing = wording.missing(node, condition)
    return f"{wording.names[feature]} {wording.comparison(feature, condition)}" + (
        missing and f" [{missing}]"
    )

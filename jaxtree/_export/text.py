"""A tree as indented text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from jaxtree._data import shortest
from jaxtree._export.arguments import check_flags, check_size, takes_decision_tree
from jaxtree._export.legend import caveats, measure_shown
from jaxtree._export.outcomes import Classes
from jaxtree._export.wording import Wording, count_of_rows

LEGEND_WIDTH = 100


@takes_decision_tree
def export_text(
    model: object,
    *,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
    node_ids: bool = False,
    legend: bool | None = None,
    spacing: int = 3,
    show_weights: bool = False,
) -> str:
    """Write a tree as text: a line for each branch, with its training rows and their rate or mean.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. Of a forest, one of its `estimators_`.
    feature_names : sequence of str, optional
        One for each column. By default the model's own, or x0, x1, …
    class_names : sequence of str, optional
        In the order of `classes_`.
    max_depth : int, optional
        Deeper nodes are left out, and each cut is marked.
    decimals : int, optional
        Round thresholds and means to this many places. By default a threshold has the digits that
        it takes to send every value the way `predict` does.
    target_class : optional
        Every node shows this class's rate, and not that of the class that it predicts.
    missing_notes : bool
        Say where a missing value goes at every test, even if the column had none in training.
    node_ids : bool
        Show each node's id, as `apply` gives it.
    legend : bool, optional
        End with a few lines on how to read the tree. By default only if it has something to explain.
    spacing : int
        The spaces in each level's indent.
    show_weights : bool
        Show each leaf's training weight, class by class.

    Returns
    -------
    str
    """
    check_flags(node_ids=node_ids, show_weights=show_weights, legend=legend is None or legend)
    indent = "|" + " " * check_size(spacing, "spacing")
    wording = Wording(
        model,
        feature_names,
        class_names,
        max_depth,
        decimals,
        target_class=target_class,
        missing_notes=missing_notes,
    )
    lines, tests = [], []
    for node, depth in wording.walk():
        line = indent * (depth - 1) + (_branch(wording, node) if node else "all rows")
        node_id = f"node {node}" if node_ids else ""
        rows, spread = wording.support(node)
        if wording.children(node):
            tests.append(node)
            if node:
                lines.append(f"{line} {_in_brackets(node_id, rows, wording.summary(node))}")
            continue
        weights = _weights(wording, node) if show_weights else ""
        line += f" -> {wording.prediction(node)} {_in_brackets(node_id, rows, spread, weights)}"
        if not wording.tree.is_leaf[node]:
            line += f" ... {wording.leaves_below[node]:,} leaves below"
        lines.append(line)

    notes = caveats(wording, tests)
    if legend or (legend is None and (notes or target_class is not None)):
        notes = [_how_to_read(wording), *notes]
        lines += ["", *(textwrap.fill(note, LEGEND_WIDTH, subsequent_indent="  ") for note in notes)]
    return "".join(line + "\n" for line in lines)


def _branch(wording: Wording, node: int) -> str:
    feature, condition = wording.branch(node)
    missing = wording.missing(node, condition)
    return f"{wording.names[feature]} {wording.comparison(feature, condition)}" + (
        missing and f" [{missing}]"
    )


def _in_brackets(*facts: str) -> str:
    return f"({', '.join(filter(None, facts))})"


def _weights(wording: Wording, node: int) -> str:
    def rounded(weight: float) -> str:
        if wording.decimals is not None:
            return shortest(round(weight, wording.decimals))
        return shortest(round(weight, 2)) if weight >= 1 else f"{weight:.3g}"

    total = float(wording.tree.weight[node])
    by_class = [
        f"[{', '.join(map(rounded, (outcome.shares[node] * total).tolist()))}]"
        for outcome in wording.outcomes
        if isinstance(outcome, Classes)
    ]
    return f"weights {' / '.join(by_class)}" if by_class else f"weight {rounded(total)}"


def _how_to_read(wording: Wording) -> str:
    return (
        f"In brackets: the training rows, and {measure_shown(wording)}. After an arrow: the prediction. "
        f"In all: {count_of_rows(wording.tree.n_samples[0])}, {wording.summary(0)}."
    )

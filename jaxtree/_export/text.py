"""A tree as indented text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from jaxtree._data import shortest
from jaxtree._export.arguments import check_flags, check_size, takes_decision_tree, unwrap
from jaxtree._export.wording import ClassOutcome, Wording, caveats, describe_measure, format_row_count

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
    """Return a tree as indented text, with a line for each branch.

    Each line has the node's number of training samples, and its class probability or mean.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    feature_names : sequence of str, optional
        The name of each feature. By default the names seen in `fit`, or x0, x1, …
    class_names : sequence of str, optional
        The name of each class, in the order of `classes_`.
    max_depth : int, optional
        Leave out deeper nodes. A truncated branch says how many leaves are below it.
    decimals : int, optional
        Round thresholds and means to this many decimals. By default a threshold has as many digits as
        are needed to send every value the same way as `predict`.
    target_class : class label, optional
        Show the probability of this class at every node, instead of that of the predicted class.
    missing_notes : bool, default=False
        Say where missing values go at every split, even on features that had none in training.
    node_ids : bool, default=False
        Show each node's id, as `apply` returns it.
    legend : bool, optional
        End with a few lines on how to read the tree. By default, only if something needs explaining.
    spacing : int, default=3
        The number of spaces in each level's indent.
    show_weights : bool, default=False
        Show each leaf's training weight, by class for a classifier.

    Returns
    -------
    str
        The text, which ends with a line break.

    See Also
    --------
    export_rules : List a tree's leaves as rules.
    plot_tree : Draw a tree with matplotlib.
    export_html : Write an interactive page.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> print(jaxtree.export_text(model), end="")
    outlook = overcast -> yes (4 rows, 100%)
    outlook = rain (5 rows, 60% yes)
    |   wind = strong -> no (2 rows, 100%)
    |   wind = weak -> yes (3 rows, 100%)
    outlook = sunny (5 rows, 60% no)
    |   humidity = high -> no (3 rows, 100%)
    |   humidity = normal -> yes (2 rows, 100%)
    """
    check_flags(node_ids=node_ids, show_weights=show_weights, legend=legend is None or legend)
    indent = "|" + " " * check_size(spacing, "spacing")
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
    )
    lines, splits = [], []
    for node, depth in wording.walk():
        line = indent * (depth - 1) + (wording.describe_branch(node) if node else "all rows")
        node_id = f"node {node}" if node_ids else ""
        rows, spread = wording.support(node)
        if wording.children(node):
            splits.append(node)
            if node:
                lines.append(f"{line} {_in_brackets(node_id, rows, wording.summary(node))}")
            continue
        weights = _weights(wording, node) if show_weights else ""
        line += f" -> {wording.prediction(node)} {_in_brackets(node_id, rows, spread, weights)}"
        if not wording.tree.is_leaf[node]:
            line += f" ... {wording.leaves_below[node]:,} leaves below"
        lines.append(line)

    notes = caveats(wording, splits)
    if legend or (legend is None and (notes or target_class is not None)):
        notes = [_how_to_read(wording), *notes]
        lines += ["", *(textwrap.fill(note, LEGEND_WIDTH, subsequent_indent="  ") for note in notes)]
    return "".join(line + "\n" for line in lines)


def _in_brackets(*items: str) -> str:
    return f"({', '.join(filter(None, items))})"


def _weights(wording: Wording, node: int) -> str:
    """Return the node's training weight, by class for a classifier."""

    def rounded(weight: float) -> str:
        if wording.decimals is not None:
            return shortest(round(weight, wording.decimals))
        return shortest(round(weight, 2)) if weight >= 1 else f"{weight:.3g}"

    total = float(wording.tree.weight[node])
    by_class = [
        f"[{', '.join(map(rounded, (outcome.probabilities[node] * total).tolist()))}]"
        for outcome in wording.outcomes
        if isinstance(outcome, ClassOutcome)
    ]
    return f"weights {' / '.join(by_class)}" if by_class else f"weight {rounded(total)}"


def _how_to_read(wording: Wording) -> str:
    """Return the first paragraph of the legend."""
    return (
        f"In brackets: the training rows, and {describe_measure(wording)}. After an arrow: the prediction. "
        f"In all: {format_row_count(wording.tree.n_samples[0])}, {wording.summary(0)}."
    )

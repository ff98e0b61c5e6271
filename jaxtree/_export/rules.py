"""A tree as a table of rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._export.wording import Condition, Wording


def export_rules(
    model: Any,
    *,
    feature_names: Iterable[Any] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
) -> pd.DataFrame:
    """List a tree's leaves, each with the conditions that lead to it.

    Parameters
    ----------
    model, feature_names, class_names, decimals
        As in `export_text`.
    max_depth : int, optional
        Nodes at this depth are listed as if they were leaves.

    Returns
    -------
    DataFrame
        A row for each leaf, in the order of `export_text`: `leaf` (as `apply` gives it), `conditions`
        (one for each tested column), `n_samples`, `prediction`, and `rate` (the predicted class's
        share) or `std`. If those are shares of a weight, and not of the rows, `weight` follows.
    """
    wording = Wording(model, feature_names, class_names, max_depth, decimals)
    leaves, conditions = [], []
    paths: list[dict[int, tuple[Condition, str]]] = []  # for each depth down to the node, by column
    for node, depth in wording.walk():
        path = dict(paths[depth - 1]) if node else {}
        if node:
            feature, condition = wording.branch(node)
            if feature in path:
                condition = path[feature][0] & condition
            path[feature] = condition, _phrase(wording, feature, condition)
        paths[depth:] = [path]
        if not wording.children(node):
            leaves.append(node)
            conditions.append(" and ".join(phrase for _, phrase in path.values()) or "all rows")

    tree = wording.tree
    rules = pd.DataFrame({"leaf": leaves, "conditions": conditions, "n_samples": tree.n_samples[leaves]})
    values = tree.value[leaves]
    if wording.classes is None:
        rules["prediction"], rules["std"] = values[:, 0], np.sqrt(tree.impurity[leaves].clip(0))
    else:
        chosen = [wording.class_index(leaf) for leaf in leaves]
        rules["prediction"] = [wording.classes[index] for index in chosen]
        rules["rate"] = values[np.arange(len(leaves)), chosen]
    if wording.is_weighted:
        rules["weight"] = tree.weight[leaves]
    if decimals is not None:
        measured = rules.columns[2:] if wording.classes is None else rules.columns[2:].drop("prediction")
        rules[measured] = rules[measured].round(decimals)
    return rules


def _phrase(wording: Wording, feature: int, condition: Condition) -> str:
    phrase = f"{wording.names[feature]} {wording.comparison(feature, condition)}"
    if not condition.takes_known:
        return phrase
    if condition.above is not None and condition.at_most is not None:
        phrase = f"{wording.threshold(feature, condition.above)} < {phrase}"
    return f"({phrase} or missing)" if condition.takes_missing else phrase

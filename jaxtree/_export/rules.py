"""A tree as a table of rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from jaxtree._export.outcomes import Classes, Outcome, percent
from jaxtree._export.wording import Condition, Wording


class _Clause(NamedTuple):
    """All that a path asks of one column."""

    condition: Condition
    phrase: str
    missing_share: float  # of a row that lacks the column, where tests divide it


def export_rules(
    model: object,
    *,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
) -> pd.DataFrame:
    """List a tree's leaves, each with the conditions that lead to it.

    A missing value meets a condition only if that says so. A row that is divided among leaves meets no
    rule, and its prediction is their mix: `model.explain` gives its parts.

    Parameters
    ----------
    model, feature_names, class_names, decimals, target_class, missing_notes
        As in `export_text`.
    max_depth : int, optional
        Nodes at this depth are listed as if they were leaves.

    Returns
    -------
    DataFrame
        A row for each leaf, in the order of `export_text`: `leaf` (as `apply` gives it), `conditions`
        (one for each tested column), `n_samples`, `prediction`, and `rate` (the share of the predicted
        class, or of `target_class`) or `std`. If those are shares of a weight, and not of the rows,
        `weight` follows. If rows are divided, `if_missing` says how much of one each leaf takes.
        Several outputs give `prediction_0`, `rate_0`, `prediction_1` and so on.
    """
    wording = Wording(
        model,
        feature_names,
        class_names,
        max_depth,
        decimals,
        target_class=target_class,
        missing_notes=missing_notes,
    )
    tree, paths = wording.tree, _paths(wording)
    leaves = list(paths)
    conditions = [" and ".join(clause.phrase for clause in path.values()) for path in paths.values()]
    rules = pd.DataFrame(
        {
            "leaf": leaves,
            "conditions": [condition or "all rows" for condition in conditions],
            "n_samples": tree.n_samples[leaves],
            **{
                name + f"_{output}" * (len(wording.outcomes) > 1): values
                for output, outcome in enumerate(wording.outcomes)
                for name, values in _outcome_columns(outcome, leaves).items()
            },
        }
    )
    if wording.is_weighted:
        rules["weight"] = tree.weight[leaves]
    if any(parts := [_parts_taken(wording, path) for path in paths.values()]):
        rules["if_missing"] = parts
    if decimals is None:
        return rules
    labels = [name for name in rules if wording.classes is not None and name.startswith("prediction")]
    return rules.round(dict.fromkeys(rules.columns.drop(labels), decimals))


def _paths(wording: Wording) -> dict[int, dict[int, _Clause]]:
    """For each leaf, the clauses by column."""
    of_leaf = {}
    at_depth: list[dict[int, _Clause]] = []  # down to the node
    for node, depth in wording.walk():
        path = dict(at_depth[depth - 1]) if node else {}
        if node:
            feature, condition = wording.branch(node)
            share = float(wording.tree.share[node])
            if (earlier := path.get(feature)) is not None:
                condition, share = earlier.condition & condition, earlier.missing_share * share
            path[feature] = _Clause(condition, _phrase(wording, feature, condition), share)
        at_depth[depth:] = [path]
        if not wording.children(node):
            of_leaf[node] = path
    return of_leaf


def _outcome_columns(outcome: Outcome, leaves: list[int]) -> dict[str, Iterable[object]]:
    if isinstance(outcome, Classes):
        predictions = [outcome.names[index] for index in outcome.chosen[leaves]]
        return {"prediction": predictions, "rate": outcome.rates[leaves]}
    spread = {} if outcome.deviations is None else {"std": outcome.deviations[leaves]}
    return {"prediction": outcome.means[leaves], **spread}


def _parts_taken(wording: Wording, path: dict[int, _Clause]) -> str:
    parts = [
        f"{percent(clause.missing_share, 0)} of a row without {wording.names[feature]}"
        for feature, clause in path.items()
        if clause.condition.takes_missing is None and wording.notes_missing(feature)
    ]
    return "only " + ", ".join(parts) if parts else ""


def _phrase(wording: Wording, feature: int, condition: Condition) -> str:
    phrase = f"{wording.names[feature]} {wording.comparison(feature, condition)}"
    if not condition.takes_known:
        return phrase
    if condition.above is not None and condition.at_most is not None:
        phrase = f"{wording.threshold(feature, condition.above)} < {phrase}"
    return f"({phrase} or missing)" if condition.takes_missing and wording.notes_missing(feature) else phrase

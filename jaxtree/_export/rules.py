"""A tree as a table of rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from jaxtree._export.arguments import unwrap
from jaxtree._export.wording import ClassOutcome, Condition, Outcome, Wording, percent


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
    """Return a table of a tree's leaves, each with the conditions that lead to it.

    A missing value meets a condition only if the condition says so. A sample that goes down several
    branches meets no single rule: its prediction is a weighted mean of leaves, which `model.explain` lists.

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
        List the nodes at this depth as if they were leaves.
    decimals : int, optional
        Round thresholds and means to this many decimals. By default a threshold has as many digits as
        are needed to send every value the same way as `predict`.
    target_class : class label, optional
        Show the probability of this class at every node, instead of that of the predicted class.
    missing_notes : bool, default=False
        Say where missing values go at every split, even on features that had none in training.

    Returns
    -------
    DataFrame
        A row for each leaf, in the order of `export_text`, with these columns:

        - `leaf`: its id, as `apply` returns it.
        - `conditions`: one for each feature on its path.
        - `n_samples` and `prediction`.
        - `rate`, the probability of the predicted class or of `target_class`; or in regression, `std`.
        - `weight`, if training used sample or class weights.
        - `if_missing`, if samples can be fractional: how much of such a sample reaches the leaf.

        With several outputs there are `prediction_0`, `rate_0`, `prediction_1` and so on.

    See Also
    --------
    export_text : Show a tree as indented text.
    export_sql : Write a model as a SQL query.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> jaxtree.export_rules(model, max_depth=1)
       leaf          conditions  n_samples prediction  rate
    0     1  outlook = overcast        4.0        yes   1.0
    1     2      outlook = rain        5.0        yes   0.6
    2     3     outlook = sunny        5.0         no   0.6
    """
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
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
    if any(notes := [_missing_note(wording, path) for path in paths.values()]):
        rules["if_missing"] = notes
    if decimals is None:
        return rules
    labels = [name for name in rules if wording.classes is not None and name.startswith("prediction")]
    return rules.round(dict.fromkeys(rules.columns.drop(labels), decimals))


class _Clause(NamedTuple):
    """The merged conditions of one path on one feature."""

    condition: Condition
    phrase: str
    missing_fraction: float  # the weight with which a sample that lacks the feature follows the path


def _paths(wording: Wording) -> dict[int, dict[int, _Clause]]:
    """Return each leaf's clauses, by feature."""
    paths = {}
    at_depth: list[dict[int, _Clause]] = []  # the paths of the node's ancestors
    for node, depth in wording.walk():
        path = dict(at_depth[depth - 1]) if node else {}
        if node:
            feature, condition = wording.branch(node)
            fraction = float(wording.tree.share[node])
            if (earlier := path.get(feature)) is not None:
                condition, fraction = earlier.condition & condition, earlier.missing_fraction * fraction
            path[feature] = _Clause(condition, _phrase(wording, feature, condition), fraction)
        at_depth[depth:] = [path]
        if not wording.children(node):
            paths[node] = path
    return paths


def _outcome_columns(outcome: Outcome, leaves: list[int]) -> dict[str, Iterable[object]]:
    """Return the table's columns for one output."""
    if isinstance(outcome, ClassOutcome):
        predictions = [outcome.names[index] for index in outcome.predicted[leaves]]
        return {"prediction": predictions, "rate": outcome.rates[leaves]}
    spread = {} if outcome.deviations is None else {"std": outcome.deviations[leaves]}
    return {"prediction": outcome.means[leaves], **spread}


def _missing_note(wording: Wording, path: dict[int, _Clause]) -> str:
    """Return the `if_missing` text: the fraction of a sample with missing values that reaches the leaf."""
    notes = [
        f"{percent(clause.missing_fraction, 0)} of a row without {wording.names[feature]}"
        for feature, clause in path.items()
        if clause.condition.takes_missing is None and wording.notes_missing(feature)
    ]
    return "only " + ", ".join(notes) if notes else ""


def _phrase(wording: Wording, feature: int, condition: Condition) -> str:
    """Return a merged condition as text, such as `2 < x <= 5`."""
    phrase = f"{wording.names[feature]} {wording.comparison(feature, condition)}"
    if not condition.takes_known:
        return phrase
    if condition.above is not None and condition.at_most is not None:
        phrase = f"{wording.threshold(feature, condition.above)} < {phrase}"
    return f"({phrase} or missing)" if condition.takes_missing and wording.notes_missing(feature) else phrase

"""A tree as a table of rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtree._export.arguments import unwrap
from jaxtree._export.segments import NodeSums, segment_figures, sum_by_node
from jaxtree._export.wording import ClassOutcome, Condition, Outcome, Wording, percent


def export_rules(
    model: object,
    *,
    X: object = None,
    y: object = None,
    sample_weight: object = None,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
) -> pd.DataFrame:
    """Return a table of a tree's leaves, each with the conditions that lead to it.

    With `X` and `y` it is a segment table, which checks each leaf on those samples.

    A missing value meets a condition only if the condition says so. A sample that goes down several
    branches meets no single rule: its prediction is a weighted mean of leaves, which `model.explain` lists.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    X : table of shape (n_samples, n_features), optional
        Samples on which to check the leaves, such as those of a later period.
    y : array-like of shape (n_samples,), optional
        Their targets. Without them, the segment table compares only the leaves' sizes.
    sample_weight : array-like of shape (n_samples,), optional
        Their weights.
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

        With `X`, the leaves are ranked by their prediction, and these follow `conditions` and `prediction`:

        - `n_samples` and `share`: how much of `X` the leaf takes. A fractional sample counts as its fraction.
        - `rate`, `rate_low` and `rate_high`: the rate in `y` of `target_class`, or else of the predicted
          class, with its 95% interval. In regression, `mean`, `mean_low` and `mean_high`.
        - `lift`: that rate or mean, divided by the one of all the samples.
        - `cumulative_capture`: the fraction of the class, or of the sum of `y`, in the leaves so far.
        - `train_n_samples`, `train_share`, and `train_rate` or `train_mean`: the same in training.
        - `psi`: the leaf's term of the population stability index, which is the sum of the column.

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

    Check the leaves on some samples:

    >>> segments = jaxtree.export_rules(model, X=X[4:], y=y[4:], target_class="no", max_depth=1)
    >>> segments[["conditions", "share", "rate", "lift", "train_rate"]].round(2)
               conditions  share  rate  lift  train_rate
    0     outlook = sunny    0.3  0.33  1.11         0.6
    1      outlook = rain    0.4  0.50  1.67         0.4
    2  outlook = overcast    0.3  0.00  0.00         0.0
    """
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
    )
    if X is not None:
        rules = segment_table(wording, sum_by_node(wording, X, y, sample_weight), sample_weight is not None)
    elif y is None and sample_weight is None:
        rules = _rule_table(wording)
    else:
        raise ValueError(f"{'sample_weight' if y is None else 'y'} was given without X. Pass X too.")
    if decimals is None:
        return rules
    labels = [name for name in rules if wording.classes is not None and name.startswith("prediction")]
    return rules.round(dict.fromkeys(rules.columns.drop(labels), decimals))


def _rule_table(wording: Wording) -> pd.DataFrame:
    """Return the leaves with their training figures."""
    tree, paths = wording.tree, _paths(wording)
    leaves = list(paths)
    rules = pd.DataFrame(
        {
            "leaf": leaves,
            "conditions": list(map(_conditions, paths.values())),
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
    return _with_missing_notes(wording, rules, paths)


def segment_table(wording: Wording, sums: NodeSums, by_weight: bool) -> pd.DataFrame:
    """Return the leaves with the figures of other samples, and with their stability index in `attrs`."""
    paths = _paths(wording, stops=sums.n_samples > 0)
    figures = segment_figures(wording, list(paths), sums, by_weight)
    leaves = figures.index.tolist()
    named = {
        "leaf": leaves,
        "conditions": [_conditions(paths[leaf]) for leaf in leaves],
        "prediction": _outcome_columns(wording.outcomes[0], leaves)["prediction"],
    }
    segments = pd.concat([pd.DataFrame(named), figures.reset_index(drop=True)], axis=1)
    segments.attrs["psi"] = float(figures["psi"].sum())
    return _with_missing_notes(wording, segments, paths)


class _Clause(NamedTuple):
    """The merged conditions of one path on one feature."""

    condition: Condition
    phrase: str
    missing_fraction: float  # the weight with which a sample that lacks the feature follows the path


Path = dict[int, _Clause]  # by feature


def _paths(wording: Wording, stops: np.ndarray | None = None) -> dict[int, Path]:
    """Return the path to each leaf, and to each split that `stops` marks: samples had no branch there."""

    def extended(path: Path, feature: int, condition: Condition, share: float) -> Path:
        fraction = share if condition.takes_missing is None else 1.0
        if (earlier := path.get(feature)) is not None:
            condition, fraction = earlier.condition & condition, earlier.missing_fraction * fraction
        return {**path, feature: _Clause(condition, _phrase(wording, feature, condition), fraction)}

    tree, paths = wording.tree, {}
    at_depth: list[Path] = []  # the paths of the node's ancestors
    for node, depth in wording.walk():
        path = extended(at_depth[depth - 1], *wording.branch(node), tree.share[node]) if node else {}
        at_depth[depth:] = [path]
        if not wording.children(node):
            paths[node] = path
        elif stops is not None and stops[node]:
            listed = tree.listed_category[tree.first_listed[node] :][: tree.n_listed[node]]
            others = Condition(excluded=frozenset(listed.tolist()), takes_missing=False)
            paths[node] = extended(path, int(tree.feature[node]), others, 0)
    return paths


def _conditions(path: Path) -> str:
    return " and ".join(clause.phrase for clause in path.values()) or "all rows"


def _with_missing_notes(wording: Wording, rules: pd.DataFrame, paths: dict[int, Path]) -> pd.DataFrame:
    """Add the column `if_missing`, if any leaf has such a note."""
    if any(notes := [_missing_note(wording, paths[leaf]) for leaf in rules["leaf"]]):
        rules["if_missing"] = notes
    return rules


def _outcome_columns(outcome: Outcome, leaves: list[int]) -> dict[str, Iterable[object]]:
    """Return the table's columns for one output."""
    if isinstance(outcome, ClassOutcome):
        predictions = [outcome.names[index] for index in outcome.predicted[leaves]]
        return {"prediction": predictions, "rate": outcome.rates[leaves]}
    spread = {} if outcome.deviations is None else {"std": outcome.deviations[leaves]}
    return {"prediction": outcome.means[leaves], **spread}


def _missing_note(wording: Wording, path: Path) -> str:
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

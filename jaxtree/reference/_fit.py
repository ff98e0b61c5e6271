"""From a table and parameters to a grown and pruned tree."""

from collections import defaultdict
from math import ceil
from typing import Any

import pandas as pd

from jaxtree.reference import _prune
from jaxtree.reference._grow import grow
from jaxtree.reference._settings import Settings
from jaxtree.reference._table import Table, find_columns, in_order, read_cells
from jaxtree.reference._tree import Tree


def fit(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    **parameters: Any,
) -> Tree:
    """Grow and prune a tree in plain Python.

    Parameters
    ----------
    X : pandas DataFrame, array or list of rows
    y : sequence of classes or numbers
    sample_weight : sequence of float, optional
    X_val, y_val, sample_weight_val : optional
        Validation data, which ``"pre"``, ``"reduced_error"`` and ``"cost_complexity"`` need:
        the reference draws nothing at random.
    **parameters
        The estimators' parameters, with `DecisionTreeClassifier`'s defaults, apart from those for
        bins, devices and random draws. ``criterion="squared_error"`` is regression.
        ``criterion="j48", pruning="pessimistic"`` is J48, and ``collapse=False`` leaves out its collapse.

    Returns
    -------
    tree
        It has `predict`, `predict_proba`, `classes`, and a `root` that can be walked.
    """
    settings = Settings(**parameters)
    if (settings.pruning in ("pre", "reduced_error", "cost_complexity")) != (X_val is not None):
        need = "needs" if X_val is None else "takes no"
        raise ValueError(f"pruning={settings.pruning!r} {need} X_val and y_val.")
    columns = find_columns(X, settings.categorical_features)
    is_regression = settings.criterion == "squared_error"
    class_weights = {} if is_regression else _class_weights(*_lists(y, sample_weight), settings.class_weight)
    classes = list(class_weights)

    def read(X: Any, y: Any, sample_weight: Any) -> Table:
        labels, weights = _lists(y, sample_weight)
        cells = read_cells(X, columns)
        if any(len(values) != len(labels) for values in [weights, *cells]):
            raise ValueError("X, y and the weights must have the same number of rows.")
        if is_regression:
            return Table(columns, cells, [], [float(label) for label in labels], weights)
        weights = [w * class_weights.get(label, 1.0) for label, w in zip(labels, weights, strict=True)]
        targets = [classes.index(label) if label in class_weights else -1 for label in labels]
        return Table(columns, cells, classes, targets, weights)

    table = read(X, y, sample_weight)
    validation = Table(columns, [], [], [], []) if X_val is None else read(X_val, y_val, sample_weight_val)
    for name in ("min_samples_split", "min_samples_leaf"):
        if isinstance(limit := getattr(settings, name), float):
            setattr(settings, name, ceil(limit * len(table.entries)))

    root = grow(table, settings, validation)
    if settings.ccp_alpha > 0:
        root = _prune.cut_at_alpha(root, settings)
    if settings.collapse and (settings.criterion == "j48" or settings.pruning == "pessimistic"):
        _prune.collapse(root)
    if settings.pruning == "reduced_error":
        _prune.reduce_error(root, validation, validation.entries, settings)
    elif settings.pruning == "cost_complexity":
        root = _prune.best_of_sequence(root, validation, settings)
    elif settings.pruning == "pessimistic":
        root = _prune.prune_pessimistically(root, table, table.entries, settings)
    return Tree(root, columns, classes)


def _lists(y: Any, sample_weight: Any) -> tuple[list[Any], list[float]]:
    labels = pd.Series(y).tolist()
    return labels, [1.0] * len(labels) if sample_weight is None else [float(w) for w in sample_weight]


def _class_weights(labels: list[Any], weights: list[float], class_weight: Any) -> dict[Any, float]:
    """For the classes that have weight, in order."""
    totals: dict[Any, float] = defaultdict(float)
    for label, weight in zip(labels, weights, strict=True):
        totals[label] += weight
    classes = in_order(label for label, total in totals.items() if total > 0)
    if not classes:
        raise ValueError("There is no row of positive weight to fit on.")
    if class_weight == "balanced":
        return {label: sum(weights) / (len(classes) * totals[label]) for label in classes}
    return {label: (class_weight or {}).get(label, 1.0) for label in classes}

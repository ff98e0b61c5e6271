"""From a table and parameters to a grown and pruned tree."""

from collections import defaultdict
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.reference import _prune
from jaxtree.reference._criteria import (
    Classes,
    Criterion,
    Poisson,
    Several,
    SquaredError,
    UsersOwn,
    entropy,
    gini,
)
from jaxtree.reference._grow import grow
from jaxtree.reference._settings import Settings
from jaxtree.reference._table import Outputs, Table, find_columns, in_order, read_cells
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
    y : sequence of classes or numbers, or a table with a column for each output
    sample_weight : sequence of float, optional
    X_val, y_val, sample_weight_val : optional
        Validation data, which ``"pre"``, ``"reduced_error"`` and ``"cost_complexity"`` need:
        the reference holds out no rows.
    **parameters
        The estimators' parameters, with `DecisionTreeClassifier`'s defaults, apart from those for
        bins, devices, `max_features` and ``shrinkage="auto"``.
        ``criterion="squared_error"`` or ``"poisson"`` is regression,
        and so is a `jaxtree.Criterion` with ``is_regression=True``.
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
    columns = find_columns(X, settings.categorical_features, settings.ordered_features)
    class_weights = [] if settings.is_regression else _weigh_outputs(*_lists(y, sample_weight), settings)
    outputs = Outputs([list(own) for own in class_weights])
    if settings.cost_matrix is not None:
        costs, classes = settings.cost_matrix, outputs.classes[0]
        costs = costs.loc[classes, :].reindex(columns=classes) if isinstance(costs, pd.DataFrame) else costs
        outputs.costs = np.array(costs, float).tolist()
    if isinstance(named := settings.monotonic_cst, dict):
        settings.monotonic_cst = [named.get(own.name, named.get(j, 0)) for j, own in enumerate(columns)]

    def read(X: Any, y: Any, sample_weight: Any) -> Table:
        labels, weights = _lists(y, sample_weight)
        cells = read_cells(X, columns)
        if any(len(values) != len(labels[0]) for values in [weights, *cells]):
            raise ValueError("X, y and the weights must have the same number of rows.")
        each: list[list[Any]] = [] if class_weights else [list(map(float, own)) for own in labels]
        for own, weight_of in zip(labels, class_weights, strict=False):
            weights = [w * weight_of.get(label, 1.0) for label, w in zip(own, weights, strict=True)]
            index_of = {label: index for index, label in enumerate(weight_of)}
            each.append([index_of.get(label, -1) for label in own])
        targets = each[0] if len(each) == 1 else list(zip(*each, strict=True))
        return Table(columns, cells, outputs, _criterion(settings, outputs, targets), targets, weights)

    table = read(X, y, sample_weight)
    validation = (
        replace(table, targets=[], weights=[]) if X_val is None else read(X_val, y_val, sample_weight_val)
    )
    for name in ("min_samples_split", "min_samples_leaf"):
        if isinstance(limit := getattr(settings, name), float):
            setattr(settings, name, ceil(limit * len(table.entries)))

    root = grow(table, settings, validation)
    if settings.ccp_alpha > 0:
        root = _prune.cut_at_alpha(root, outputs, settings)
    if settings.collapse and (settings.criterion == "j48" or settings.pruning == "pessimistic"):
        _prune.collapse(root)
    if settings.pruning == "reduced_error":
        _prune.reduce_error(root, validation, validation.entries, settings)
    elif settings.pruning == "cost_complexity":
        root = _prune.best_of_sequence(root, validation, settings)
    elif settings.pruning == "pessimistic":
        root = _prune.prune_pessimistically(root, table, table.entries, settings)
    if settings.shrinkage:
        _prune.shrink(root, root.value, settings.shrinkage)
    return Tree(root, columns, outputs)


def _criterion(settings: Settings, outputs: Outputs, targets: list[Any]) -> Criterion:
    if not isinstance(settings.criterion, str):
        return UsersOwn.of(settings.criterion, targets, sum(map(len, outputs.classes)))
    measure = gini if settings.criterion == "gini" else entropy
    each: list[Any] = [Classes(measure, [1.0] * len(own)) for own in outputs.classes]
    if outputs.costs is not None:
        totals = [sum(row) for row in outputs.costs]
        each = [Classes(measure, [total / min(totals) for total in totals])]
    elif settings.is_regression:
        each = [Poisson() if settings.criterion == "poisson" else SquaredError()] * np.size(targets[0])
    return each[0] if len(each) == 1 else Several(each)


def _lists(y: Any, sample_weight: Any) -> tuple[list[list[Any]], list[float]]:
    """Each output's labels, and the weights."""
    labels = [own.tolist() for _, own in pd.DataFrame(y).items()]
    return labels, [1.0] * len(labels[0]) if sample_weight is None else [float(w) for w in sample_weight]


def _weigh_outputs(
    labels: list[list[Any]], weights: list[float], settings: Settings
) -> list[dict[Any, float]]:
    given = settings.class_weight
    each = given if isinstance(given, list) else [given] * len(labels)
    return [
        _class_weights(own, weights, class_weight) for own, class_weight in zip(labels, each, strict=True)
    ]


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

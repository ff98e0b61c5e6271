"""The entry point: read the table and the parameters, then grow and prune a tree."""

from collections import defaultdict
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from jaxtree.reference import _prune
from jaxtree.reference._criteria import (
    ClassImpurity,
    Criterion,
    MultiOutput,
    Poisson,
    SquaredError,
    UserCriterion,
    entropy,
    gini,
)
from jaxtree.reference._data import Outputs, Parameters, Table, find_columns, read_cells, sort_values
from jaxtree.reference._grow import grow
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
    """Grow and prune a decision tree in plain Python.

    This is the recursive algorithm of the textbooks. It tries every distinct value as a threshold, and is far
    slower than the estimators, whose trees it reproduces.

    Parameters
    ----------
    X : DataFrame, array or list of rows, of shape (n_samples, n_features)
        The training samples. None and NaN are missing values.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The class labels or target values.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each sample. None gives equal weights.
    X_val, y_val, sample_weight_val : array-like, default=None
        Validation data. Pruning by ``"pre"``, ``"reduced_error"`` or ``"cost_complexity"`` needs it, since
        the reference learner holds out no samples itself.
    **parameters : dict
        The estimators' parameters, with the defaults of `DecisionTreeClassifier`. Those for bins and devices,
        `max_features` and ``shrinkage="auto"`` are not supported. ``criterion="squared_error"`` or
        ``"poisson"`` selects regression, as does a `jaxtree.Criterion` with ``is_regression=True``.
        ``criterion="j48", pruning="pessimistic"`` is J48, and ``collapse=False`` skips its collapsing step.

    Returns
    -------
    Tree
        The fitted tree. It has `predict`, `predict_proba`, `classes`, and a `root` that can be walked.

    See Also
    --------
    jaxtree.DecisionTreeClassifier : The fast classifier with the same rules.
    jaxtree.DecisionTreeRegressor : The fast regressor with the same rules.

    Examples
    --------
    >>> from jaxtree import reference
    >>> from jaxtree.datasets import load_play_tennis
    >>> X, y = load_play_tennis()
    >>> tree = reference.fit(X, y, criterion="entropy", categorical_split="multiway")
    >>> len(tree.root.leaves())
    5
    >>> tree.predict(X.head(3))
    ['no', 'no', 'yes']
    """
    params = Parameters(**parameters)
    if (params.pruning in ("pre", "reduced_error", "cost_complexity")) != (X_val is not None):
        need = "needs" if X_val is None else "takes no"
        raise ValueError(f"pruning={params.pruning!r} {need} X_val and y_val.")
    columns = find_columns(X, params.categorical_features, params.ordered_features)
    class_weights = []
    if not params.is_regression:
        class_weights = _class_weights_by_output(*_labels_and_weights(y, sample_weight), params)
    outputs = Outputs([list(output) for output in class_weights])
    if params.cost_matrix is not None:
        costs, classes = params.cost_matrix, outputs.classes[0]
        costs = costs.loc[classes, :].reindex(columns=classes) if isinstance(costs, pd.DataFrame) else costs
        outputs.costs = np.array(costs, float).tolist()
    if isinstance(named := params.monotonic_cst, dict):
        params.monotonic_cst = [named.get(col.name, named.get(j, 0)) for j, col in enumerate(columns)]

    def read(X: Any, y: Any, sample_weight: Any) -> Table:
        labels, weights = _labels_and_weights(y, sample_weight)
        cells = read_cells(X, columns)
        if any(len(values) != len(labels[0]) for values in [weights, *cells]):
            raise ValueError("X, y and the weights must have the same number of rows.")
        per_output: list[list[Any]] = [] if class_weights else [list(map(float, output)) for output in labels]
        for output, weight_of in zip(labels, class_weights, strict=False):
            weights = [w * weight_of.get(label, 1.0) for label, w in zip(output, weights, strict=True)]
            index_of = {label: index for index, label in enumerate(weight_of)}
            per_output.append([index_of.get(label, -1) for label in output])
        targets = per_output[0] if len(per_output) == 1 else list(zip(*per_output, strict=True))
        return Table(columns, cells, outputs, _criterion(params, outputs, targets), targets, weights)

    table = read(X, y, sample_weight)
    counts, given = table.weights, _labels_and_weights(y, sample_weight)[1]
    if params.max_categories == "auto":
        counts = [ceil(weight) * (count > 0) for weight, count in zip(given, counts, strict=True)]
    for column, cells in zip(columns, table.cells, strict=True):
        if column.is_categorical:
            column.pool(cells, counts, params.max_categories, sum(map(len, outputs.classes)))
    if any(column.rare or column.is_left_out for column in columns):
        table.cells = read_cells(X, columns)
    validation = (
        replace(table, targets=[], weights=[]) if X_val is None else read(X_val, y_val, sample_weight_val)
    )
    if params.min_samples_leaf == "auto":
        is_guarded = params.is_regression and params.pruning == "cost_complexity"
        params.min_samples_leaf = min(max(len(table.samples) // 50, 1), 7) if is_guarded else 1
    for name in ("min_samples_split", "min_samples_leaf"):
        if isinstance(limit := getattr(params, name), float):
            setattr(params, name, ceil(limit * len(table.samples)))

    root = grow(table, params, validation)
    if params.ccp_alpha > 0:
        root = _prune.cut_at_alpha(root, outputs, params)
    if params.collapse and (params.criterion == "j48" or params.pruning == "pessimistic"):
        _prune.collapse(root)
    if params.pruning == "reduced_error":
        _prune.reduce_error(root, validation, validation.samples, params)
    elif params.pruning == "cost_complexity":
        root = _prune.best_of_sequence(root, validation, params)
    elif params.pruning == "pessimistic":
        root = _prune.prune_pessimistically(root, table, table.samples, params)
    if params.shrinkage:
        _prune.shrink(root, root.value, params.shrinkage)
    return Tree(root, columns, outputs)


def _criterion(params: Parameters, outputs: Outputs, targets: list[Any]) -> Criterion:
    if not isinstance(params.criterion, str):
        return UserCriterion.from_targets(params.criterion, targets, sum(map(len, outputs.classes)))
    measure = gini if params.criterion == "gini" else entropy
    per_output: list[Any] = [ClassImpurity(measure, [1.0] * len(output)) for output in outputs.classes]
    if outputs.costs is not None:
        totals = [sum(row) for row in outputs.costs]
        per_output = [ClassImpurity(measure, [total / min(totals) for total in totals])]
    elif params.is_regression:
        per_output = [Poisson() if params.criterion == "poisson" else SquaredError()] * np.size(targets[0])
    return per_output[0] if len(per_output) == 1 else MultiOutput(per_output)


def _labels_and_weights(y: Any, sample_weight: Any) -> tuple[list[list[Any]], list[float]]:
    """Return the labels of each output, and the sample weights, as lists."""
    labels = [output.tolist() for _, output in pd.DataFrame(y).items()]
    return labels, [1.0] * len(labels[0]) if sample_weight is None else [float(w) for w in sample_weight]


def _class_weights_by_output(
    labels: list[list[Any]], weights: list[float], params: Parameters
) -> list[dict[Any, float]]:
    given = params.class_weight
    by_output = given if isinstance(given, list) else [given] * len(labels)
    return [
        _class_weights(output, weights, class_weight)
        for output, class_weight in zip(labels, by_output, strict=True)
    ]


def _class_weights(labels: list[Any], weights: list[float], class_weight: Any) -> dict[Any, float]:
    """Return the weight of each class that has training weight, in sorted order."""
    totals: dict[Any, float] = defaultdict(float)
    for label, weight in zip(labels, weights, strict=True):
        totals[label] += weight
    classes = sort_values(label for label, total in totals.items() if total > 0)
    if not classes:
        raise ValueError("There is no row of positive weight to fit on.")
    if class_weight == "balanced":
        return {label: sum(weights) / (len(classes) * totals[label]) for label in classes}
    return {label: (class_weight or {}).get(label, 1.0) for label in classes}

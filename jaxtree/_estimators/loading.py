"""From a model file to a fitted estimator."""

from __future__ import annotations

import os
from typing import Any

from jaxtree._estimators.base import Model
from jaxtree._estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from jaxtree._estimators.forests import RandomForestClassifier, RandomForestRegressor
from jaxtree._estimators.many_trees import Forest
from jaxtree._estimators.pruning import Pruning
from jaxtree._estimators.quinlan import C45Classifier, ID3Classifier, J48Classifier
from jaxtree._tree import read_model, refusing_damage, require

ESTIMATORS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ID3Classifier,
        C45Classifier,
        J48Classifier,
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. The file is checked, and nothing in it is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        A fitted estimator that gives the predictions that the saved one gave.

    Raises
    ------
    ValueError
        If the file is damaged, is of a newer format, or is not a model file.
    """
    saved = read_model(path)
    with refusing_damage(path):
        require(saved.estimator in ESTIMATORS, f"it holds an unknown estimator, {saved.estimator!r:.60}")
        model = ESTIMATORS[saved.estimator]()
        unknown = saved.parameters.keys() - model.get_params()
        require(not unknown, f"it holds unknown parameters: {sorted(unknown)!r:.60}")
        model.set_params(**saved.parameters)._check_parameters()
        require(
            (saved.trees[0].classes is not None) == model._has_classes, "its classes do not fit its estimator"
        )
        require(model._takes_several or saved.trees[0].n_outputs == 1, "its estimator has only one output")
        if not isinstance(model, Forest):
            require(len(saved.trees) == 1, "it holds several trees for an estimator that has one")
            Pruning.of(model)
    model._set_fitted(saved.trees, saved.class_weights, **saved.results)
    if saved.cli_settings is not None:
        model._cli_settings = saved.cli_settings
    return model

"""From a model file to a fitted estimator."""

from __future__ import annotations

import os
from typing import Any

from jaxtree._estimators.base import Model
from jaxtree._estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree._estimators.config import FitConfig
from jaxtree._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from jaxtree._estimators.forest import BaseForest
from jaxtree._estimators.quinlan import C45Classifier, ID3Classifier, J48Classifier
from jaxtree._estimators.random_forest import RandomForestClassifier, RandomForestRegressor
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

    See Also
    --------
    DecisionTreeClassifier.save : Write a model file.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_watermelon()
    >>> jaxtree.ID3Classifier().fit(X, y).save("melons.jaxtree")
    >>> jaxtree.load("melons.jaxtree")
    ID3Classifier()
    """
    saved = read_model(path)
    with refusing_damage(path):
        require(saved.estimator in ESTIMATORS, f"it holds an unknown estimator, {saved.estimator!r:.60}")
        model = ESTIMATORS[saved.estimator]()
        unknown = saved.parameters.keys() - model.get_params()
        require(not unknown, f"it holds unknown parameters: {sorted(unknown)!r:.60}")
        # A file lacks the parameters that came after it. They were off then, whatever their defaults are.
        absent = {
            name: getattr(FitConfig, name) for name in model.get_params().keys() - saved.parameters.keys()
        }
        model.set_params(**saved.parameters, **absent)._check_parameters()
        is_classifier = saved.outputs.classes is not None
        require(is_classifier == model._is_classifier, "its classes do not fit its estimator")
        require(model._multi_output or saved.trees[0].n_outputs == 1, "its estimator has only one output")
        is_forest = isinstance(model, BaseForest)
        require(is_forest or len(saved.trees) == 1, "it holds several trees for an estimator that has one")
    return model._set_fitted(
        saved.trees, saved.class_weights, _cli_settings=saved.cli_settings, **saved.results
    )

"""The scikit-learn estimators: they validate their parameters, and run the stages below them."""

from jaxtree._estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jaxtree._estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from jaxtree._estimators.feature_scores import split_scores
from jaxtree._estimators.loading import load
from jaxtree._estimators.quinlan import C45Classifier, ID3Classifier, J48Classifier
from jaxtree._estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from jaxtree._tree import Criterion

__all__ = [
    "C45Classifier",
    "Criterion",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "J48Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "load",
    "split_scores",
]

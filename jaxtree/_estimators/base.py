"""What trees and forests share: reading the input, the fitted state, prediction, copying and saving."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from jaxtree import _explain
from jaxtree._data import Dataset, Matrix, Outputs, Schema, as_name
from jaxtree._distributed.processes import Processes
from jaxtree._estimators import scoring
from jaxtree._estimators.config import FitConfig, Preset, check_processes_agree
from jaxtree._estimators.fitting import FitTask
from jaxtree._estimators.validation import ACCEPTED_BY_REGRESSORS, STRENGTH, Accepted, check_parameters
from jaxtree._predict import Predictor
from jaxtree._runtime.arrays import is_device
from jaxtree._runtime.keys import Key
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Backend, Runtime
from jaxtree._tree import FittedModel, FittedTree, fitted_model, without_unneeded_categories, write_model
from jaxtree._tree.model import ModelSchema

if TYPE_CHECKING:
    import jax
    from sklearn.utils import Tags

TableLike: TypeAlias = Any  # a pandas, Polars or Arrow table, an array, nested lists or a sparse matrix
Batches: TypeAlias = Callable[[], Iterable[TableLike]]

_SAVED_RESULTS = ("ccp_alpha_", "pruning_path_", "oob_score_", "oob_importances_")
# What one fit may set and the next may not.
_OPTIONAL_STATE = (
    "feature_names_in_",
    "ccp_alpha_",
    "pruning_path_",
    "oob_score_",
    "oob_importances_",
    "oob_decision_function_",
    "oob_prediction_",
    "_cli_settings",
    "_bootstrap",
)


class Model(BaseEstimator):
    """Base class of the estimators: one or more trees over one schema.

    Each public estimator is a dataclass whose fields are its parameters.
    """

    _preset: ClassVar[Preset] = {}
    _accepted: ClassVar[Accepted] = {}  # where the class accepts other values than most do
    _is_classifier: ClassVar[bool]
    _multi_output: ClassVar[bool] = True

    backend: Backend
    device: Any
    n_jobs: int | None
    _class_weights: np.ndarray | None  # as training resolved them, for later validation rows
    _predictors: dict[tuple[object, ...], Predictor]  # the latest one, by its runtime and trees
    _cli_settings: dict[str, Any] | None = None  # JSON that the command line keeps in a model file

    def __post_init__(self) -> None:
        if isinstance(criterion := getattr(self, "criterion", None), str) and criterion == "friedman_mse":
            warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn, and gives the same '
                'trees as `"squared_error"`. Use that name.',
                FutureWarning,
            )

    # Parameters

    @classmethod
    def _library_class(cls) -> Any:
        """The jaxtree estimator that this class is, or that a user's subclass extends."""
        return next(base for base in cls.__mro__ if base.__module__.startswith("jaxtree."))

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self._library_class())}

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self._parameters(), self._accepted)

    def _config(self) -> FitConfig:
        """Validate the parameters, and return them with the class's preset."""
        self._check_parameters()
        settings = {**self._parameters(), **self._preset}
        if key := Key.from_jax(settings.get("random_state")):
            settings["random_state"] = key.seed
        return FitConfig(is_classifier=self._is_classifier, multi_output=self._multi_output, **settings)

    def _runtime(self) -> Runtime:
        return Runtime.from_params(self.device, self.n_jobs, self.backend)

    # Fitting

    def _begin_fit(self, has_validation: bool = False) -> FitConfig:
        """Validate the parameters for a fit. If they are wrong in one process, all processes raise."""
        runtime = Runtime.from_params(self.device)
        processes = Processes.from_runtime(runtime)
        with processes.failing_together():
            config = self._config()
        if processes.size > 1:
            check_processes_agree(type(self).__name__, self._parameters(), has_validation, runtime)
        config.check_devices(runtime, has_validation)
        return config

    def _read(
        self, config: FitConfig, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> FitTask:
        data = Dataset.read(X, y, sample_weight, config.data_options(), self._runtime())
        return self._prepare_fit(config, data, _column_labels(y))

    def _read_batches(
        self, config: FitConfig, batches: Batches, target: Hashable | list[Hashable], weight: Hashable | None
    ) -> FitTask:
        data = Dataset.read_batches(batches, target, weight, config.data_options(), self._runtime())
        return self._prepare_fit(config, data, target if isinstance(target, list) else [target])

    def _prepare_fit(self, config: FitConfig, data: Dataset, targets: list[Hashable]) -> FitTask:
        # The numbers that pandas gives by default, and Polars's empty name, are no names.
        are_named = targets and all(isinstance(label, str | tuple) and label for label in targets)
        names = list(map(as_name, targets)) if are_named else None
        data = replace(data, schema=ModelSchema(data.schema.columns, names))
        return FitTask.prepare(config, data, self._n_trees_to_grow(config))

    def _n_trees_to_grow(self, config: FitConfig) -> int:
        return config.n_trees_grown

    def _set_fitted(self, trees: list[FittedTree], class_weights: np.ndarray | None, **results: Any) -> Self:
        """Replace all the fitted state in one step, so that a fit that fails earlier changes nothing."""
        fitted = {
            "_predictors": {},
            "n_features_in_": len(trees[0].schema.columns),
            "feature_names_in_": trees[0].schema.names_array,
            "classes_": trees[0].classes,
            **self._tree_attributes(trees),
            **results,
        }
        state = {name: value for name, value in self.__dict__.items() if name not in _OPTIONAL_STATE}
        state.update({name: value for name, value in fitted.items() if value is not None})
        self.__dict__ = {**state, "_class_weights": class_weights}
        return self

    def _with_trees(self, trees: list[FittedTree]) -> Self:
        """Return a copy that holds other trees. The scores and the pruning path of the old ones go."""
        return copy.copy(self)._set_fitted(trees, self._class_weights, _cli_settings=self._cli_settings)

    def _with_shrinkage(self, strength: float) -> Self:
        check_parameters("prune", {"shrinkage": strength}, {"shrinkage": [STRENGTH]})
        if "shrinkage" not in self._parameters():
            raise ValueError(f"{type(self).__name__} has no shrinkage. Use DecisionTreeClassifier.")
        trees = [tree.shrunk(float(strength)) for tree in self._trees]
        return copy.copy(self).set_params(shrinkage=strength)._with_trees(trees)

    def _tree_attributes(self, trees: list[FittedTree]) -> dict[str, Any]:
        """Return the public attributes that show the trees: `tree_` or `estimators_`."""
        raise NotImplementedError

    # The fitted model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictors")

    def _check_fitted(self) -> None:
        # check_is_fitted builds the tags first, which costs more than predicting a row.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    @property
    def _trees(self) -> list[FittedTree]:
        raise NotImplementedError

    @property
    def _schema(self) -> Schema:
        return self._trees[0].schema

    def __fitted_model__(self) -> FittedModel:
        trees = self._trees
        return FittedModel(
            estimator=self._library_class().__name__,
            parameters=dict(sorted(self._parameters().items())),
            trees=trees,
            class_weights=self._class_weights,
            results={name: getattr(self, name, None) for name in _SAVED_RESULTS},
            cli_settings=self._cli_settings,
            preset=self._preset,
        )

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """The sorted categories of each feature, or None for a numeric feature.

        A model that was saved or pickled has only those that it needs, and None in place of the others.
        """
        return [column.all_categories for column in self._schema.columns]

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        return self._trees[0].n_outputs

    @property
    def max_features_(self) -> int:
        """The number of features that are drawn for each node."""
        return fitted_model(self).max_features

    @property
    def shrinkage_(self) -> float:
        """The strength of the shrinkage, given or chosen."""
        return self._trees[0].shrinkage

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in weighted impurity, averaged over the trees."""
        return fitted_model(self).importances()

    def _predictor(self, runtime: Runtime) -> Predictor:
        trees = self._trees
        key = (runtime, *trees)
        predictor = self._predictors.get(key)
        if predictor is None:
            predictor = Predictor(trees, runtime, trees[0].choose)
            self._predictors.clear()
            self._predictors[key] = predictor
        return predictor

    def _prepare(self, X: TableLike) -> tuple[Predictor, Matrix]:
        """Return the predictor for the present `device` and `n_jobs`, and X encoded for it."""
        runtime = self._runtime()
        return self._predictor(runtime), self._schema.encode(X, runtime, owner=type(self).__name__)

    def _in_fitted_order(self, y: Any) -> Any:
        """Return y with its columns in the order of the outputs, if it has their names."""
        names, labels = fitted_model(self).target_names, _column_labels(y)
        given = list(map(as_name, labels))
        if not names or given == names or sorted(given) != sorted(names):
            return y
        ordered = [labels[given.index(name)] for name in names]
        return y[ordered] if isinstance(y, pd.DataFrame) else y.select(ordered)

    def explain(self, X: TableLike, *, target_class: object = None) -> pd.DataFrame:
        """Return the reason for each sample's prediction.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
        target_class : class label, optional
            Give and explain the probability of this class, whichever is predicted.

        Returns
        -------
        DataFrame
            A row for each of X's, with its index: `prediction`, a classifier's `probability` of that
            class, and `reason`. A tree's reason lists the splits on the sample's path, with its own
            values. A forest's names the features that moved the prediction most.
        """
        runtime = self._runtime()
        return _explain.explain(fitted_model(self), X, target_class, self._predictor(runtime), runtime)

    def shap_values(self, X: TableLike) -> np.ndarray | list[np.ndarray]:
        """Return each feature's exact SHAP value for each sample, by path-dependent TreeSHAP.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features, n_classes), or (n_samples, n_features) for a regressor
            Summed over the features, with `expected_value_`, it gives `predict_proba` or `predict`. With
            several outputs, a regressor's last axis holds them, and a classifier gives a list. The
            features are X's columns in X's order, and one that the model lacks gets 0.
        """
        return _explain.shap_values(fitted_model(self), X, self._runtime())

    @property
    def expected_value_(self) -> float | np.ndarray | list[np.ndarray]:
        """The base value of `shap_values`: the weighted mean of the leaves' probabilities or values."""
        return _explain.expected_value(fitted_model(self))

    def to_sklearn(self) -> BaseEstimator:
        """Return the model as a fitted scikit-learn tree or forest, which shap, dtreeviz and Treelite take.

        Returns
        -------
        estimator
            All features must be numeric, and no training sample fractional. scikit-learn compares
            in float32. If a split could make a sample fractional, the estimator refuses missing values.
        """
        from jaxtree._export.to_sklearn import to_sklearn

        return to_sklearn(fitted_model(self))

    def to_jax(self) -> Callable[[jax.typing.ArrayLike], jax.Array]:
        """Return the model as a pure JAX function, which can be jitted, vmapped and exported.

        Returns
        -------
        callable
            Maps a numeric array, such as `encode` gives, to class probabilities or values. It is also a
            pytree: pass it to a jitted function as an argument, and its arrays are not compiled in.
            Values are compared at the array's precision, so float64 needs JAX's x64 mode.

        See Also
        --------
        encode : Turn a table into the array that the function takes.
        jaxtree.export_onnx : The model for another runtime.

        Examples
        --------
        >>> import jax, jaxtree
        >>> X, y = jaxtree.datasets.load_play_tennis()
        >>> model = jaxtree.ID3Classifier().fit(X, y)
        >>> jax.jit(lambda function, rows: function(rows))(model.to_jax(), model.encode(X[:1])).tolist()
        [[1.0, 0.0]]
        """
        from jaxtree._export.to_jax import to_jax

        return to_jax(fitted_model(self))

    def encode(self, X: TableLike) -> np.ndarray:
        """Return a table as the numeric array that the function from `to_jax` takes.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features in training order. A category is its index in `categories_`, or -1 if it is not
            there. A missing value is NaN, and a date is microseconds since 1970.

        See Also
        --------
        to_jax : The model as a JAX function.

        Examples
        --------
        >>> import jaxtree
        >>> X, y = jaxtree.datasets.load_play_tennis()
        >>> jaxtree.ID3Classifier().fit(X, y).encode(X[:1]).shape
        (1, 4)
        """
        unpooled = Schema(tuple(replace(column, is_rare=None) for column in self._schema.columns))
        matrix = unpooled.encode(X, self._runtime(), owner=type(self).__name__)
        return matrix.toarray() if hasattr(matrix, "toarray") else np.array(matrix)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file. The file holds no pickle, and every later release reads it.

        Parameters
        ----------
        path : str or path
            An existing file is replaced whole, or not at all.

        See Also
        --------
        jaxtree.load : Read a model file.
        """
        self._check_parameters()
        write_model(path, fitted_model(self))

    # scikit-learn's protocols

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._multi_output
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = self._multi_output
        return tags

    def __sklearn_clone__(self) -> Self:
        # A clone copies each parameter, and a device cannot be copied.
        if not _holds_devices(self.device):
            return super().__sklearn_clone__()
        return copy.copy(self).set_params(device=None).__sklearn_clone__().set_params(device=self.device)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self._state(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return self._state()
        return self._pickled_state(without_unneeded_categories(self._trees))

    def _pickled_state(self, trees: list[FittedTree]) -> dict[str, Any]:
        """Return the attributes with these trees, and with nothing else of the training samples."""
        state = self._state() | self._tree_attributes(trees)
        if "_bootstrap" in state:
            state["_bootstrap"] = state["_bootstrap"].without_weights()
        return state

    def _state(self) -> dict[str, Any]:
        """Return the attributes, without what lives on a device."""
        state = dict(self.__dict__)
        if _holds_devices(self.device):
            state["device"] = None
        if "_predictors" in state:
            state["_predictors"] = {}
        return state


def _column_labels(y: object) -> list[Hashable]:
    """Return the labels of a table's columns, or the name of a series."""
    if isinstance(y, pd.Series) or not hasattr(y, "columns"):
        return [getattr(y, "name", None)]
    return list(y.columns if isinstance(y, pd.DataFrame) else getattr(y, "column_names", y.columns))


def _holds_devices(device: object) -> bool:
    return any(map(is_device, device if isinstance(device, list | tuple) else [device]))


class Classifier(ClassifierMixin, Model):
    """The methods of a tree or forest that predicts classes."""

    _is_classifier = True
    classes_: Any  # an array, or a list of them for several outputs

    @property
    def n_classes_(self) -> int | np.ndarray:
        """The number of classes, or that of each output."""
        counts = self._trees[0].outputs.n_classes
        return counts[0] if len(counts) == 1 else np.array(counts, np.intp)

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the class of each sample.

        That is the most probable class, or with `cost_matrix` the class of least expected cost. Of tied
        classes, the first in `classes_` wins.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position if they have no names.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        predictor, matrix = self._prepare(X)
        if isinstance(self.classes_, list):
            return Outputs(self.classes_).predictions(predictor.values(matrix))
        return predictor.classes(matrix, self.classes_)

    def predict_proba(self, X: TableLike) -> Any:
        """Predict the class probabilities of each sample, in the order of `classes_`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position if they have no names.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each output
        """
        predictor, matrix = self._prepare(X)
        proba = predictor.values(matrix)
        return Outputs(self.classes_).split(proba) if isinstance(self.classes_, list) else proba

    def predict_log_proba(self, X: TableLike) -> Any:
        """Return the natural logarithm of `predict_proba`, with -inf for a probability of 0."""
        proba = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, proba)) if isinstance(proba, list) else np.log(proba)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the given samples. The arguments are as for `fit`."""
        return scoring.accuracy(self.predict(X), self._in_fitted_order(y), sample_weight)


class Regressor(RegressorMixin, Model):
    """The methods of a tree or forest that predicts numbers."""

    _is_classifier = False
    _accepted = ACCEPTED_BY_REGRESSORS

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the value of each sample.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position if they have no names.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        predictor, matrix = self._prepare(X)
        return Outputs().predictions(predictor.values(matrix))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination, R², on the given samples. Arguments are as for `fit`."""
        return scoring.r_squared(self.predict(X), self._in_fitted_order(y), sample_weight)

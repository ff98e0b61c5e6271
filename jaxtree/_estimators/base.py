"""What trees and forests share: reading input, fitted state, prediction, copying and saving."""

from __future__ import annotations

import copy
import inspect
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from jaxtree._data import DataOptions, Dataset, Outputs, Schema
from jaxtree._distributed.processes import Processes
from jaxtree._estimators import chance, scoring
from jaxtree._estimators.batches import FitsBatches
from jaxtree._estimators.combinations import check_combinations, check_settings
from jaxtree._estimators.constraints import check_counts, check_own_criterion, costs_of, directions_of
from jaxtree._estimators.explaining import Explains
from jaxtree._estimators.parameters import STRENGTH, Accepts, check_parameters, count_features, make_rules
from jaxtree._estimators.settling import settle_fit
from jaxtree._export import TreeView
from jaxtree._grow import GrowthParams
from jaxtree._predict import Predictor
from jaxtree._runtime.arrays import is_device
from jaxtree._runtime.runtime import Backend, Runtime
from jaxtree._tree import Criterion, FittedModel, FittedTree, write_model

if TYPE_CHECKING:
    import jax

# What one fit may set and the next may not.
OPTIONAL_STATE = (
    "feature_names_in_",
    "ccp_alpha_",
    "pruning_path_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
    "_cli_settings",
    "_samples",
)


class Model(FitsBatches, Explains, BaseEstimator):
    """One or more trees over one schema."""

    _fixed: ClassVar[Mapping[str, Any]] = {}  # rules that the class sets, in place of parameters
    _accepted: ClassVar[Mapping[str, list[Accepts]]] = {}
    _has_classes: ClassVar[bool]
    _takes_several: ClassVar[bool] = True  # outputs

    categorical_features: Any
    max_categories: int
    max_bins: int | str | None
    backend: Backend
    device: Any
    n_jobs: int | None
    verbose: bool

    _class_weights: np.ndarray | None  # as training resolved them, for later validation rows
    _predictors: dict[Any, Predictor]  # the latest, by its runtime and trees
    _cli_settings: dict[str, Any] | None = None  # JSON that the command line keeps in a model file

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})
        if isinstance(criterion := arguments.get("criterion"), str) and criterion == "friedman_mse":
            warnings.warn(
                'Value `"friedman_mse"` for `criterion` is deprecated in scikit-learn, and gives the same '
                'trees as `"squared_error"`. Use that name.',
                FutureWarning,
                stacklevel=3,
            )

    @property
    def _settings(self) -> dict[str, Any]:
        """The parameters, with the rules that the class fixes."""
        return {**vars(self), **self._fixed}

    # Fitting

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, vars(self), self._accepted)

    def _begin_fit(self, has_validation: bool = False) -> None:
        """Check the parameters; with several processes, in all of them."""
        runtime = Runtime.of(self.device)
        processes = Processes.of(runtime)
        with processes.failing_together():
            self._check_parameters()
            check_combinations(self._settings, runtime)
        if processes.size > 1:
            check_settings(self, has_validation, runtime)

    def _runtime(self) -> Runtime:
        return Runtime.of(self.device, self.n_jobs, self.backend)

    def _read_training(self, X: Any, y: Any, sample_weight: Any, class_weight: Any) -> Dataset:
        """The arguments of `fit`, with the back end that the whole fit will use."""
        return self._settle(Dataset.read(X, y, sample_weight, self._data_options(), self._runtime()))

    def _data_options(self) -> DataOptions:
        return DataOptions(
            self._has_classes,
            self._takes_several,
            self._class_weight_of_table(),
            self.categorical_features,
            vars(self).get("ordered_features"),
            self.max_categories,
            self.max_bins,
        )

    def _settle(self, training: Dataset) -> Dataset:
        """Check the parameters against the data, and choose the back end."""
        if vars(self).get("criterion") == "poisson":
            check_counts(training)
        if isinstance(vars(self).get("criterion"), Criterion):
            check_own_criterion(vars(self).get("cost_matrix"), training)
        if vars(self).get("correct_for_chance"):
            chance.check_outputs(training)
        return replace(training, runtime=settle_fit(training, self._rules(training), self._count_trees()))

    def _class_weight_of_table(self) -> Any:
        return vars(self).get("class_weight")

    def _learn(self, training: Dataset) -> Self:
        """The rest of a fit, once its arguments are read."""
        raise NotImplementedError

    def _rules(self, training: Dataset) -> GrowthParams:
        settings = self._settings
        settings["cost_matrix"] = costs_of(settings.get("cost_matrix"), training)
        settings["monotonic_cst"] = directions_of(
            settings.get("monotonic_cst"), settings["criterion"], training
        )
        return make_rules(settings, training.n_present, len(training.schema.columns))

    def _outputs(self, training: Dataset) -> Outputs:
        costs = self._rules(training).cost_matrix
        return Outputs(training.classes, None if costs is None else np.array(costs))

    def _count_trees(self) -> int:
        """About how many a fit grows."""
        return vars(self).get("n_estimators", 1)

    def _set_fitted(self, trees: list[FittedTree], class_weights: np.ndarray | None, **results: Any) -> Self:
        """Replace all fitted state in one step, so that a fit that fails before it changes nothing."""
        schema, classes = trees[0].schema, trees[0].classes
        fitted = {
            "_predictors": {},
            "n_features_in_": len(schema.columns),
            "feature_names_in_": schema.names_array,
            "classes_": classes,
            **self._views_of(trees),
            **results,
        }
        state = {name: value for name, value in vars(self).items() if name not in OPTIONAL_STATE}
        state.update({name: value for name, value in fitted.items() if value is not None})
        self.__dict__ = {**state, "_class_weights": class_weights}
        return self

    def _shrunk(self, strength: float) -> Self:
        """A copy with this shrinkage in place of its own. Its scores were the old values', so they go."""
        check_parameters("prune", {"shrinkage": strength}, {"shrinkage": [STRENGTH]})
        if "shrinkage" not in vars(self):
            raise ValueError(f"{type(self).__name__} has no shrinkage. Use DecisionTreeClassifier.")
        twin = copy.copy(self).set_params(shrinkage=strength)
        trees = [tree.shrunk(float(strength)) for tree in self._trees]
        return twin._set_fitted(trees, self._class_weights, _cli_settings=self._cli_settings)

    def _views_of(self, trees: list[FittedTree]) -> dict[str, Any]:
        """The public attributes that show the trees."""
        raise NotImplementedError

    # The fitted model

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictors" in vars(self)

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

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """For each column, its categories in sorted order, or None if it is numeric."""
        return [column.categories for column in self._schema.columns]

    @property
    def n_outputs_(self) -> int:
        """How many values or classes `predict` gives for each row."""
        return self._trees[0].n_outputs

    @property
    def max_features_(self) -> int:
        """How many columns are drawn for each node."""
        n_columns = len(self._schema.columns)
        return count_features(vars(self).get("max_features"), n_columns) or n_columns

    @property
    def shrinkage_(self) -> float:
        """The strength of the shrinkage, given or chosen."""
        return self._trees[0].shrinkage

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in weighted impurity, averaged over the trees."""
        totals = reduce(np.add, (tree.importances() for tree in self._trees))
        return totals / (totals.sum() or 1.0)

    def __fitted_model__(self) -> FittedModel:
        # A user's subclass stands for the estimator that it extends.
        kind = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("jaxtree."))
        parameters = {name: getattr(self, name) for name in kind._get_param_names()}
        results = {name: getattr(self, name, None) for name in ("ccp_alpha_", "pruning_path_", "oob_score_")}
        return FittedModel(
            kind.__name__,
            parameters,
            self._trees,
            self._class_weights,
            results,
            self._cli_settings,
            self._fixed,
        )

    def _prepare(self, X: Any) -> tuple[Predictor, Any]:
        """The predictor for the present `device` and `n_jobs`, and X as its matrix."""
        trees, runtime = self._trees, self._runtime()
        matrix = trees[0].schema.encode(X, runtime, owner=type(self).__name__)
        key = (runtime, *trees)
        predictor = self._predictors.get(key)
        if predictor is None:
            predictor = Predictor(trees, runtime, trees[0].choose)
            self._predictors.clear()
            self._predictors[key] = predictor
        return predictor, matrix

    def to_jax(self) -> Callable[[Any], jax.Array]:
        """Give the model as a pure function, which can be jitted and vmapped.

        Returns
        -------
        callable
            From a numeric array whose last axis is the columns, to class shares or means. A category
            is its index in `categories_`, a missing value is NaN, and a date is microseconds since
            1970. Values are compared at the array's precision, so float64 needs JAX's x64 mode.
        """
        from jaxtree._export.pure_function import pure_function

        return pure_function(self._trees)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `jaxtree.load` reads. The file holds no pickle.

        Parameters
        ----------
        path : str or path
            An existing file is replaced whole, or not at all.
        """
        self._check_parameters()
        write_model(path, self.__fitted_model__())

    # scikit-learn's protocols

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = self._takes_several
        return tags

    def __sklearn_clone__(self) -> Self:
        # A clone copies each parameter, and a device cannot be copied.
        if not _holds_devices(self.device):
            return super().__sklearn_clone__()
        return copy.copy(self).set_params(device=None).__sklearn_clone__().set_params(device=self.device)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if _holds_devices(self.device):
            state["device"] = None
        if "_predictors" in state:
            state["_predictors"] = {}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the newer parameters, and has the bare tree as `tree_`."""
        parameters = inspect.signature(type(self)).parameters.values()
        state = {own.name: own.default for own in parameters if own.default is not own.empty} | state
        if isinstance(state.get("tree_"), FittedTree):
            state["tree_"] = TreeView(state["tree_"])
        super().__setstate__(state)


def _holds_devices(device: Any) -> bool:
    return any(map(is_device, device if isinstance(device, list | tuple) else [device]))


class Classifier(ClassifierMixin, Model):
    _has_classes = True
    classes_: Any  # an array, or a list of them for several outputs

    @property
    def n_classes_(self) -> int | np.ndarray:
        """The number of classes; with several outputs, of each."""
        counts = self._trees[0].outputs.n_classes
        return counts[0] if len(counts) == 1 else np.array(counts, np.intp)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's likeliest class, or that of least expected cost. Of tied ones, the first wins.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position without names.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        predictor, matrix = self._prepare(X)
        if isinstance(self.classes_, list):
            return Outputs(self.classes_).predictions(predictor.values(matrix))
        return predictor.classes(matrix, self.classes_)

    def predict_proba(self, X: Any) -> Any:
        """Predict each row's class shares, in the order of `classes_`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position without names.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one for each output
        """
        predictor, matrix = self._prepare(X)
        shares = predictor.values(matrix)
        return Outputs(self.classes_).split(shares) if isinstance(self.classes_, list) else shares

    def predict_log_proba(self, X: Any) -> Any:
        """Give the natural logarithm of `predict_proba`, with -inf for a share of 0."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of rows that are predicted rightly. The arguments are as for `fit`."""
        return scoring.accuracy(self.predict(X), y, sample_weight)


class Regressor(RegressorMixin, Model):
    _has_classes = False

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's value.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Columns are matched by name, or by position without names.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        predictor, matrix = self._prepare(X)
        return Outputs().predictions(predictor.values(matrix))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R², the share of the target's variance that is explained. The arguments are as for `fit`."""
        return scoring.r_squared(self.predict(X), y, sample_weight)

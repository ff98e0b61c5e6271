"""Score a model on a test set, by cross-validation or on held-out samples, with scikit-learn's metrics."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import clone

from jaxtree._estimators.base import Model
from jaxtree._export.segments import class_totals
from jaxtree._io.dataset import Dataset
from jaxtree._io.messages import Progress, count, no_progress, warn
from jaxtree._tree import FittedModel, fitted_model

MIN_SAMPLES_TO_HOLD_OUT = 100
HOLDOUT_FOLDS = 5  # without cross-validation, the last of this many folds is held out
NO_FOLD = -1

Method = Literal["held_out", "cross_validation", "test", "training"]
Metrics = dict[str, float]  # NaN where a metric is undefined


@dataclass(frozen=True)
class Predictions:
    """A model's predictions beside the true targets. Samples that agree in both may share one item."""

    actual: np.ndarray  # in classification, this and `predicted` are indices into `labels`
    predicted: np.ndarray
    probabilities: np.ndarray  # [item, the model's class]; no columns in regression
    weights: np.ndarray
    counts: np.ndarray  # the number of samples in each item
    labels: list[object] | None = None  # the model's classes, and then any others in the data
    costs: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        """The number of classes that the model knows."""
        return self.probabilities.shape[1]

    def constant(self, prediction: float) -> Predictions:
        """Return the same samples with one prediction for all."""
        return replace(self, predicted=np.full(len(self.actual), prediction))


class ClassScore(NamedTuple):
    """The metrics of one class against the rest."""

    label: object
    precision: float
    recall: float
    f1: float
    roc_auc: float
    n_rows: int
    prevalence: float  # its fraction of the total weight


@dataclass(frozen=True)
class Score:
    """A model's metrics, beside those of a constant baseline."""

    method: Method
    where: str  # on which samples, in words
    is_weighted: bool
    predictions: Predictions  # of all folds
    metrics: Metrics  # in cross-validation, the means of the folds
    folds: list[Metrics]  # empty without cross-validation
    std: Metrics  # between folds, of the metrics that every fold defines
    baseline: object  # the commonest or cheapest class in training, or the mean
    baseline_metrics: Metrics
    classes: list[ClassScore]  # empty in regression

    @property
    def n_rows(self) -> int:
        return int(self.predictions.counts.sum())

    def confusion_matrix(self) -> np.ndarray:
        """Return unweighted counts of samples, [actual, predicted]."""
        predictions = self.predictions
        matrix = np.zeros((len(self.classes), predictions.n_classes), np.int64)
        np.add.at(matrix, (predictions.actual, predictions.predicted), predictions.counts)
        return matrix


def score_on_test_set(model: Model, test: Dataset, title: str) -> Score:
    """Score a model on the file called `title`."""
    where = f"on {count(len(test), 'row')} of {title}"
    is_weighted = test.weights is not None
    return _score([_predict(model, test)], "test", where, is_weighted, model)


def score_by_refitting(
    model: Model,
    train: Dataset,
    validation: Dataset | None,
    n_folds: int | None,
    seed: int,
    progress: Progress = no_progress,
) -> Score:
    """Score by cross-validation, or on a held-out fifth; or on the training set if neither can be done."""
    is_weighted, reason = train.weights is not None, "too few to hold any out"
    folds = _assign_folds(train, n_folds or HOLDOUT_FOLDS, seed)
    scored = [fold for fold in (range(n_folds) if n_folds else [HOLDOUT_FOLDS - 1]) if (folds == fold).any()]
    if scored and (n_folds or train.n_weighted >= MIN_SAMPLES_TO_HOLD_OUT):
        try:
            parts = [
                _predict_held_out(model, train, validation, folds == fold)
                for fold in progress(scored, "Scoring", len(scored))
            ]
        except ValueError as error:  # a parameter, such as max_samples, can ask for all the samples
            warn(f"the fit without the held-out rows failed. {error}")
            reason = "none could be held out"
        else:
            if n_folds:
                where = f"by {n_folds}-fold cross-validation on {count(int((folds != NO_FOLD).sum()), 'row')}"
                return _score(parts, "cross_validation", where, is_weighted, model)
            where = f"on {count(int(parts[0].counts.sum()), 'held-out row')}, from a second fit without them"
            return _score(parts, "held_out", where, is_weighted, model)
    where = f"on the training rows, so it is optimistic ({reason})"
    return _score([_predict(model, train)], "training", where, is_weighted, model)


def fit_dataset(model: Model, train: Dataset, validation: Dataset | None, target: str = "\0target") -> Model:
    """Fit an estimator on a dataset, in batches if it is large, and return it. `target` names its y."""
    names = ("X_val", "y_val", "sample_weight_val")
    fit_params = {} if validation is None else dict(zip(names, validation.arrays(), strict=True))
    if not train.is_large:
        X, y, weights = train.arrays()
        return model.fit(X, pd.Series(y, dtype=y.dtype, name=target, copy=False), weights, **fit_params)

    weight = "\0weight"  # no column of a file has such a name

    def batches() -> Iterator[pd.DataFrame]:
        for X, rows in train.iter_batches():
            weights = {} if train.weights is None else {weight: train.weights[rows]}
            yield X.assign(**{target: train.targets(rows)}, **weights)

    return model.fit_batches(batches, target, None if train.weights is None else weight, **fit_params)


def _assign_folds(data: Dataset, n_folds: int, seed: int) -> np.ndarray:
    """Return each sample's fold, at random, and stratified in classification.

    A sample of weight 0 is in no fold. Nor is a class's only sample, so that every fit knows every class.
    """
    order = np.arange(len(data)) if data.weights is None else np.flatnonzero(data.weights)
    np.random.default_rng(seed).shuffle(order)
    folds = np.full(len(data), NO_FOLD, np.min_scalar_type(-n_folds))
    if data.classes is not None:
        order = order[np.argsort(data.y[order], kind="stable")]
    for fold in range(n_folds):
        folds[order[fold::n_folds]] = fold
    if data.classes is not None:
        is_singleton = np.bincount(data.y[order], minlength=len(data.classes)) == 1
        folds[is_singleton[data.y]] = NO_FOLD
    return folds


# Predictions


def _predict_held_out(
    model: Model, data: Dataset, validation: Dataset | None, is_held_out: np.ndarray
) -> Predictions:
    """Fit a clone without the held-out samples, and predict them."""
    with warnings.catch_warnings(action="ignore"):  # the fit on all samples has given them already
        refitted = fit_dataset(clone(model).set_params(verbose=False), data.subset(~is_held_out), validation)
        return _predict(refitted, data.subset(is_held_out))


def _predict(model: Model, data: Dataset) -> Predictions:
    """Predict a dataset, batch by batch."""
    tree, labels, parts = fitted_model(model).trees[0], None, []
    if data.classes is not None:
        assert tree.classes is not None
        labels = list(dict.fromkeys([*tree.classes.tolist(), *data.classes.tolist()]))
        index_of = {label: index for index, label in enumerate(labels)}
        indices = np.array([index_of[label] for label in data.classes.tolist()])
    for X, rows in data.iter_batches():
        counts = np.ones(len(X), np.int32)
        weights = counts if data.weights is None else data.weights[rows]
        if labels is None:
            parts.append(Predictions(data.y[rows], model.predict(X), np.empty((len(X), 0)), weights, counts))
        else:
            probabilities = model.predict_proba(X)
            actual, predicted = indices[data.y[rows]], tree.choose(probabilities)
            part = Predictions(actual, predicted, probabilities, weights, counts, labels, tree.costs)
            parts.append(_merge_duplicates(part))
    return _concatenate(parts)


def _merge_duplicates(batch: Predictions) -> Predictions:
    """Merge samples of equal class and probabilities. A tree has few leaves, so few items remain."""
    frame = pd.DataFrame(batch.probabilities).assign(actual=batch.actual)
    groups, distinct = pd.factorize(pd.util.hash_pandas_object(frame, index=False))
    representative = np.empty(len(distinct), np.intp)
    representative[groups] = np.arange(len(groups))
    return replace(
        batch,
        actual=batch.actual[representative],
        predicted=batch.predicted[representative],
        probabilities=batch.probabilities[representative],
        weights=np.bincount(groups, batch.weights),
        counts=np.bincount(groups),
    )


def _concatenate(parts: Sequence[Predictions]) -> Predictions:
    return replace(
        parts[0],
        actual=np.concatenate([part.actual for part in parts]),
        predicted=np.concatenate([part.predicted for part in parts]),
        probabilities=np.concatenate([part.probabilities for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        counts=np.concatenate([part.counts for part in parts]),
    )


# Metrics


def _score(
    parts: Sequence[Predictions], method: Method, where: str, is_weighted: bool, model: Model
) -> Score:
    """Compute the metrics of each fold in `parts`, of all of them, and of the model's baseline."""
    predictions = _concatenate(parts)
    with warnings.catch_warnings(action="ignore"):  # of undefined metrics, which the report shows as such
        classes = list(_score_classes(predictions))
        overall = _all_metrics(predictions)
        folds = [_all_metrics(part) for part in parts] if len(parts) > 1 else []
    by_fold = {name: [fold[name] for fold in folds] for name in overall if folds}
    by_fold = {name: values for name, values in by_fold.items() if np.isfinite(values).all()}
    overall |= {name: float(np.mean(values)) for name, values in by_fold.items()}
    std = {name: float(np.std(values, ddof=1)) for name, values in by_fold.items()}

    constant = _best_constant(fitted_model(model))
    if predictions.labels is None:
        baseline: object = constant
        baseline_metrics = _regression_metrics(predictions.constant(constant))
    else:
        baseline = predictions.labels[int(constant)]
        baseline_metrics = _accuracy_and_cost(predictions.constant(constant))
    return Score(
        method, where, is_weighted, predictions, overall, folds, std, baseline, baseline_metrics, classes
    )


def _best_constant(model: FittedModel) -> float:
    """Return the mean in training, or the index of the commonest or cheapest class there.

    It comes from the trees' roots, so a saved model has the same baseline as the fit that made it.
    """
    if model.outputs.classes is None:
        return float(np.mean([tree.value[0, 0] for tree in model.trees]))
    totals = np.sum([class_totals(model, tree)[0] for tree in model.trees], axis=0)
    return int(model.outputs.choose(totals / totals.sum()))


def _all_metrics(predictions: Predictions) -> Metrics:
    if predictions.labels is None:
        return _regression_metrics(predictions)
    n_classes, weights = predictions.n_classes, predictions.weights
    actual = np.minimum(predictions.actual, n_classes)  # unseen classes count as one, of probability 0
    probabilities = np.pad(predictions.probabilities.clip(0, 1), ((0, 0), (0, 1)))
    areas = [area for area in _roc_aucs(predictions) if not math.isnan(area)]
    return {
        **_accuracy_and_cost(predictions),
        "kappa": metrics.cohen_kappa_score(actual, predictions.predicted, sample_weight=weights),
        "roc_auc": float(np.mean(areas)) if areas else math.nan,
        "log_loss": metrics.log_loss(
            actual, probabilities, sample_weight=weights, labels=range(n_classes + 1)
        ),
    }


def _accuracy_and_cost(predictions: Predictions) -> Metrics:
    actual, predicted, weights = predictions.actual, predictions.predicted, predictions.weights
    found = {"accuracy": metrics.accuracy_score(actual, predicted, sample_weight=weights)}
    if predictions.costs is not None:
        n_others = max(actual.max(), predicted.max(), len(predictions.costs) - 1) + 1 - len(predictions.costs)
        costs = np.pad(predictions.costs, (0, n_others), constant_values=1)
        found["cost"] = float(np.average(costs[actual, predicted] * (actual != predicted), weights=weights))
    return found


def _regression_metrics(predictions: Predictions) -> Metrics:
    pair, weights = (predictions.actual, predictions.predicted), predictions.weights
    varies = np.ptp(predictions.actual[weights > 0]) > 0
    return {
        "r2": metrics.r2_score(*pair, sample_weight=weights) if varies else math.nan,
        "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
        "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
    }


def _roc_aucs(predictions: Predictions) -> Iterator[float]:
    """Yield the ROC AUC of each of the model's classes against the rest."""
    for index, probabilities in enumerate(predictions.probabilities.T):
        is_class = predictions.actual == index
        has_both = predictions.weights[is_class].any() and predictions.weights[~is_class].any()
        yield (
            metrics.roc_auc_score(is_class, probabilities, sample_weight=predictions.weights)
            if has_both
            else math.nan
        )


def _score_classes(predictions: Predictions) -> Iterator[ClassScore]:
    if predictions.labels is None:
        return
    n_labels = len(predictions.labels)
    *rates, weights = metrics.precision_recall_fscore_support(
        predictions.actual,
        predictions.predicted,
        labels=range(n_labels),
        sample_weight=predictions.weights,
        zero_division=np.nan,
    )
    areas = [*_roc_aucs(predictions), *[math.nan] * (n_labels - predictions.n_classes)]
    counts = np.bincount(predictions.actual, predictions.counts, n_labels).astype(int).tolist()
    yield from map(ClassScore, predictions.labels, *rates, areas, counts, weights / weights.sum())

"""How good the answers are. scikit-learn takes the measures."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from sklearn import metrics

from jaxtree._cli.reporting.answers import Answers
from jaxtree._cli.rows import Rows

Method = Literal["held_out", "cross_validation", "test", "training"]
Measures = dict[str, float]  # NaN where the rows leave one undefined


class ClassScore(NamedTuple):
    label: object
    precision: float
    recall: float
    f1: float
    roc_auc: float
    n_rows: int
    share: float  # of the weight


@dataclass(frozen=True)
class Score:
    method: Method
    where: str  # on which rows, in words
    is_weighted: bool
    answers: Answers  # of all folds
    measures: Measures  # in cross-validation, the folds' means
    folds: list[Measures]  # empty without cross-validation
    spread: Measures  # the standard deviation between folds, of the measures that all have
    guess: object  # the commonest class, or the mean
    guess_measures: Measures
    classes: list[ClassScore]  # empty in regression

    @property
    def n_rows(self) -> int:
        return int(self.answers.counts.sum())

    def confusion(self) -> np.ndarray:
        """Counts of rows, [actual, predicted]."""
        answers = self.answers
        matrix = np.zeros((len(self.classes), answers.n_classes), np.int64)
        np.add.at(matrix, (answers.actual, answers.predicted), answers.counts)
        return matrix


def score(parts: Sequence[Answers], method: Method, where: str, is_weighted: bool, known: Rows) -> Score:
    """`parts` are the folds, or else one. The blind guess is made from the `known` rows."""
    answers = Answers.join(parts)
    with warnings.catch_warnings(action="ignore"):  # of undefined measures, which the report shows as such
        classes = list(_score_classes(answers))
        measures = _measure(answers)
        folds = [_measure(part) for part in parts] if len(parts) > 1 else []
    by_fold = {name: [fold[name] for fold in folds] for name in measures if folds}
    by_fold = {name: values for name, values in by_fold.items() if np.isfinite(values).all()}
    measures |= {name: float(np.mean(values)) for name, values in by_fold.items()}
    spread = {name: float(np.std(values, ddof=1)) for name, values in by_fold.items()}

    if known.labels is None or answers.labels is None:
        guess = float(np.average(known.y, weights=known.weights))
        blind = _measure_quantities(answers.always(guess))
    else:
        guess = known.labels.tolist()[np.bincount(known.y, known.weights).argmax()]
        blind = _measure_choices(answers.always(answers.labels.index(guess)))
    return Score(method, where, is_weighted, answers, measures, folds, spread, guess, blind, classes)


def _measure(answers: Answers) -> Measures:
    if answers.labels is None:
        return _measure_quantities(answers)
    n_classes, weights = answers.n_classes, answers.weights
    actual = np.minimum(answers.actual, n_classes)  # classes that the model lacks count as one, of share 0
    shares = np.pad(answers.shares.clip(0, 1), ((0, 0), (0, 1)))
    areas = [area for area in _areas_under_roc(answers) if not math.isnan(area)]
    return {
        **_measure_choices(answers),
        "kappa": metrics.cohen_kappa_score(actual, answers.predicted, sample_weight=weights),
        "roc_auc": float(np.mean(areas)) if areas else math.nan,
        "log_loss": metrics.log_loss(actual, shares, sample_weight=weights, labels=range(n_classes + 1)),
    }


def _measure_choices(answers: Answers) -> Measures:
    actual, predicted, weights = answers.actual, answers.predicted, answers.weights
    measures = {"accuracy": metrics.accuracy_score(actual, predicted, sample_weight=weights)}
    if answers.costs is not None:
        n_others = max(actual.max(), predicted.max(), len(answers.costs) - 1) + 1 - len(answers.costs)
        costs = np.pad(answers.costs, (0, n_others), constant_values=1)
        measures["cost"] = float(
            np.average(costs[actual, predicted] * (actual != predicted), weights=weights)
        )
    return measures


def _measure_quantities(answers: Answers) -> Measures:
    pair, weights = (answers.actual, answers.predicted), answers.weights
    varies = np.ptp(answers.actual[weights > 0]) > 0
    return {
        "r2": metrics.r2_score(*pair, sample_weight=weights) if varies else math.nan,
        "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
        "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
    }


def _areas_under_roc(answers: Answers) -> Iterator[float]:
    """For each of the model's classes, against all the others."""
    for index, shares in enumerate(answers.shares.T):
        is_it = answers.actual == index
        has_both = answers.weights[is_it].any() and answers.weights[~is_it].any()
        yield metrics.roc_auc_score(is_it, shares, sample_weight=answers.weights) if has_both else math.nan


def _score_classes(answers: Answers) -> Iterator[ClassScore]:
    if answers.labels is None:
        return
    n_labels = len(answers.labels)
    *rates, weights = metrics.precision_recall_fscore_support(
        answers.actual,
        answers.predicted,
        labels=range(n_labels),
        sample_weight=answers.weights,
        zero_division=np.nan,
    )
    areas = [*_areas_under_roc(answers), *[math.nan] * (n_labels - answers.n_classes)]
    counts = np.bincount(answers.actual, answers.counts, n_labels).astype(int).tolist()
    yield from map(ClassScore, answers.labels, *rates, areas, counts, weights / weights.sum())

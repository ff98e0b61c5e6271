"""Which rows a fitted model is scored on, and the further fits that this takes."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.base import clone

from jaxtree._cli.messages import count, note
from jaxtree._cli.progress import tracked
from jaxtree._cli.recipe import ENOUGH_ROWS
from jaxtree._cli.reporting.answers import Answers
from jaxtree._cli.reporting.scores import Score, score
from jaxtree._cli.rows import NO_FOLD, Rows
from jaxtree._estimators.base import Model

FIFTHS = 5


def score_on_file(model: Model, rows: Rows, title: str, known: Rows) -> Score:
    where = f"on {count(len(rows), 'row')} of {title}"
    return score([Answers.of(model, rows)], "test", where, rows.weights is not None, known)


def score_on_own_rows(
    model: Model, rows: Rows, validation: Rows | None, n_folds: int | None, seed: int
) -> Score:
    """By cross-validation, or else on a fifth of the rows; on all of them if neither can be done."""
    is_weighted, why = rows.weights is not None, "too few to hold any out"
    folds = rows.deal(n_folds or FIFTHS, seed)
    tried = [fold for fold in (range(n_folds) if n_folds else [FIFTHS - 1]) if (folds == fold).any()]
    if tried and (n_folds or rows.n_counted >= ENOUGH_ROWS):
        try:
            parts = [
                _try(model, rows, validation, folds == fold) for fold in tracked(tried, "Scoring", len(tried))
            ]
        except ValueError as error:  # a parameter, such as max_samples, can ask for all the rows
            note(f"the fit without the held-out rows failed. {error}", "Warning")
            why = "none could be held out"
        else:
            if n_folds:
                where = f"by {n_folds}-fold cross-validation on {count(int((folds != NO_FOLD).sum()), 'row')}"
                return score(parts, "cross_validation", where, is_weighted, rows)
            where = f"on {count(int(parts[0].counts.sum()), 'held-out row')}, from a second fit without them"
            return score(parts, "held_out", where, is_weighted, rows)
    where = f"on the training rows, so it is optimistic ({why})"
    return score([Answers.of(model, rows)], "training", where, is_weighted, rows)


def _try(model: Model, rows: Rows, validation: Rows | None, is_held_out: np.ndarray) -> Answers:
    with warnings.catch_warnings(action="ignore"):  # the first fit gave them, of all the rows
        fitted = rows.take(~is_held_out).fit(clone(model).set_params(verbose=False), validation)
        return Answers.of(fitted, rows.take(is_held_out))

"""Judge a forest by the rows that each tree did not draw: `oob_score` and `oob_importances`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxtree._data import Dataset, Matrix, Rows, StreamedMatrix, each_output
from jaxtree._estimators import scoring
from jaxtree._estimators.bootstrap import Bootstrap, TreeBootstrap
from jaxtree._estimators.config import FitConfig
from jaxtree._explain import permutation_importances
from jaxtree._predict import Predictor
from jaxtree._runtime.messages import warn
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedTree


def find_kept_bootstraps(
    kept: Sequence[FittedTree], drawn: Sequence[TreeBootstrap | None], bootstrap: Bootstrap
) -> Iterator[TreeBootstrap]:
    """Yield the bootstrap of each tree that a warm start keeps, or raise if it is not of these rows."""
    data, name = bootstrap.data, "oob_score" if bootstrap.config.oob_score else "oob_importances"
    if bootstrap.config.oob_importances and kept and isinstance(data.matrix, StreamedMatrix):
        raise ValueError(
            "With fit_batches, oob_importances cannot judge the trees that warm_start keeps, since they grew "
            "on other bins. Turn one of them off."
        )
    for tree, its_bootstrap in zip(kept, drawn, strict=True):
        if its_bootstrap is None:
            raise ValueError(
                f"{name} needs the samples that each tree drew, and a model file does not keep them. "
                f"Turn {name} or warm_start off."
            )
        found = TreeBootstrap(its_bootstrap.sampler or bootstrap.sampler, its_bootstrap.seed)
        if not _grew_on(tree, found.counts() > 0, data):
            raise ValueError(
                f"{name} needs the rows that each tree left out, but the trees that warm_start keeps grew on "
                f"other rows, or on these in another order. Pass the same rows, or turn {name} or warm_start "
                "off."
            )
        yield found


def _grew_on(tree: FittedTree, is_drawn: np.ndarray, data: Dataset) -> bool:
    """Return whether the drawn rows fill the tree's leaves as its training samples did."""
    if len(is_drawn) != len(data.targets):
        return False
    predictor = training_predictor(tree, data)
    n_samples = sum(is_drawn[rows] @ predictor.leaves(block) for rows, block in _blocks(data, is_kept=True))
    return np.allclose(n_samples, tree.n_samples * tree.is_leaf, atol=1e-3)


def judge_out_of_bag(
    trees: Sequence[FittedTree], drawn: Sequence[TreeBootstrap], n_kept: int, config: FitConfig, data: Dataset
) -> dict[str, Any]:
    """Return the fitted attributes that `oob_score` and `oob_importances` ask for."""
    n_votes = np.zeros(len(data.targets))
    for bootstrap in drawn:
        n_votes += bootstrap.counts() == 0
    judged = _judged_rows(n_votes > 0, data)
    results: dict[str, Any] = {}
    if config.oob_score:
        values = np.zeros((len(n_votes), trees[0].value.shape[1]))
        for index, (tree, bootstrap) in enumerate(zip(trees, drawn, strict=True)):
            # Predicting every row costs about what copying a third of the table would.
            predictor, is_out = training_predictor(tree, data), bootstrap.counts()[:, None] == 0
            for rows, block in _blocks(data, index < n_kept):
                np.add(values[rows], predictor.values(block), out=values[rows], where=is_out[rows])
        with np.errstate(invalid="ignore"):
            results |= _score(values / n_votes[:, None], judged, trees[0], config.oob_score, data)
    if config.oob_importances:
        weights = np.bincount(judged, minlength=len(n_votes)) / n_votes.clip(1) / max(len(judged), 1)
        results["oob_importances_"] = _importances(trees, drawn, weights, data)
    return results


def training_predictor(tree: FittedTree, data: Dataset) -> Predictor:
    """Return a predictor for the training table."""
    if isinstance(data.matrix, StreamedMatrix):  # no kernel reads bins
        return Predictor([tree], Runtime("cpu", data.runtime.n_threads, "numpy"))
    return Predictor([tree], data.runtime)


def _blocks(data: Dataset, is_kept: bool) -> Iterator[tuple[slice, Matrix]]:
    """Yield the table for one tree. A kept tree grew on other bins, so it needs the batches' real values."""
    if is_kept and isinstance(data.matrix, StreamedMatrix):
        yield from data.matrix.blocks()
    else:
        yield slice(None), data.matrix


def _judged_rows(has_vote: np.ndarray, data: Dataset) -> np.ndarray:
    """Return the rows that stand for all of them, or none if a class would be lacking.

    Heavy rows are the ones that every tree draws. So that a heavy class keeps its share, its other rows are
    repeated in their place.
    """
    is_present = np.ones(len(has_vote), bool) if data.weights is None else data.weights > 0
    present, judged = np.flatnonzero(is_present), np.flatnonzero(is_present & has_vote)
    if len(judged) == len(present):
        return judged
    cause = (
        f"Some inputs do not have OOB scores: {len(present) - len(judged):,} rows were drawn for every tree, "
        "so they have no out-of-bag prediction"
    )
    fix = "Raise n_estimators."
    if data.weights is not None:
        fix = "Heavy rows are drawn most often. Lower max_samples, or use class_weight='balanced_subsample'."
    per_output = [data.classes] if isinstance(data.classes, np.ndarray) else data.classes or []
    for classes, targets in zip(per_output, each_output(data.targets), strict=False):
        if len(lacking := np.setdiff1d(targets[present], targets[judged])):
            label = classes.tolist()[lacking[0]]
            warn(f"{cause}. That is all of the class {label!r}, so the out-of-bag results are NaN. {fix}")
            return judged[:0]
    if data.weights is None or len(per_output) != 1:
        warn(f"{cause} and are left out of the out-of-bag results. {fix}")
        return judged
    warn(f"{cause}. Others of their class stand for them in the out-of-bag results. {fix}")
    counts = np.bincount(data.targets[present])
    return np.concatenate([np.resize(judged[data.targets[judged] == k], n) for k, n in enumerate(counts)])


def _score(
    values: np.ndarray, judged: np.ndarray, tree: FittedTree, metric: Any, data: Dataset
) -> dict[str, Any]:
    outputs = tree.outputs
    results: dict[str, Any]
    y_true, y_pred = data.targets[judged], outputs.predictions(values[judged])
    if data.classes is None:
        results, default_metric = {"oob_prediction_": outputs.predictions(values)}, scoring.r_squared
    else:
        proba = values if y_true.ndim == 1 else np.stack(outputs.split(values), axis=-1)
        results, default_metric = {"oob_decision_function_": proba}, scoring.accuracy
        y_true = outputs.labels(each_output(y_true))
    if not len(judged):
        return {**results, "oob_score_": np.nan}
    score = metric(y_true, y_pred) if callable(metric) else default_metric(y_pred, y_true, None)
    return {**results, "oob_score_": float(score)}


def _importances(
    trees: Sequence[FittedTree], drawn: Sequence[TreeBootstrap], weights: np.ndarray, data: Dataset
) -> np.ndarray:
    if trees[0].n_outputs != len(each_output(data.targets)):
        raise ValueError(
            "oob_importances compares predictions with y, but the criterion gives another number of values "
            "than y has columns. Turn it off."
        )
    if not weights.any():
        return np.full(len(data.schema.columns), np.nan)

    def rows_and_shuffled(tree: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero((drawn[tree].counts() == 0) & (weights > 0))
        return rows, np.random.default_rng([drawn[tree].seed, 1]).permutation(rows)

    rows = Rows(data.matrix, data.targets, weights)
    return permutation_importances(trees, rows_and_shuffled, rows, data.runtime)

"""The contents of a report, the sentences and tables that its text and its page share, and its JSON."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxtree._data import shortest
from jaxtree._estimators.base import Model
from jaxtree._export.wording import describe_class_weights, describe_costs, plain_number
from jaxtree._io.messages import Note, count, listed, quoted
from jaxtree._io.options import InputSettings, ReadOptions
from jaxtree._io.training import ColumnProfile, TrainingData
from jaxtree._report.scoring import ClassScore, Metrics, Score
from jaxtree._report.segments import Segments
from jaxtree._runtime.messages import told_apart
from jaxtree._tree import fitted_model

FlatMatrix = list[list[str]]  # a table whose first row is its heading

RARE = 1 / 4  # a class is rare below this fraction of the most frequent one's prevalence
MAX_MATRIX_CLASSES = 30
METRIC_NAMES = {
    "accuracy": "accuracy",
    "cost": "mean cost",
    "kappa": "kappa",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}


@dataclass(frozen=True)
class Fit:
    """What is known about the fit of a model that was trained just now."""

    data: TrainingData
    seconds: float
    saved_to: Path | None


@dataclass(frozen=True)
class Report:
    """A model with its score, and all that bears on it."""

    model: Model
    inputs: InputSettings
    score: Score
    notes: Sequence[Note]  # all that was said of the data and the fit
    segments: Segments | None
    fit: Fit | None = None  # None for a model that was loaded from a file
    flags: dict[str, str] = field(default_factory=dict)  # other settings of the command, in words

    @property
    def target(self) -> str:
        return str(self.inputs.target)

    def all_notes(self) -> list[Note]:
        """Return the notes with the warnings about the score, each once, and the warnings first."""
        on_score = [Note(text, is_warning=True) for text in score_warnings(self.score, self.model)]
        return sorted(dict.fromkeys([*self.notes, *on_score]), key=lambda note: not note.is_warning)

    def settings(self) -> dict[str, str]:
        """Return the settings that bear on the figures, in words. Those at their defaults are left out."""
        parameters = _changed(self.model.get_params(), type(self.model)().get_params())
        for name in ("verbose", "n_jobs", "device", "backend", "class_weight", "cost_matrix"):
            parameters.pop(name, None)
        stated = {
            **self.flags,
            "parameters": ", ".join(parameters.values()) or "the defaults",
            **class_settings(self.model),
            "sample weights": self.inputs.weight and f"the column {quoted(self.inputs.weight)}, in training",
            "reading options": ", ".join(_changed(vars(self.inputs.options), vars(ReadOptions())).values()),
        }
        return {name: text for name, text in stated.items() if text}


def _changed(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, str]:
    """Return name=value for each setting that is not at its default."""
    return {name: f"{name}={value!r}" for name, value in given.items() if repr(value) != repr(defaults[name])}


def class_settings(model: Model) -> dict[str, str]:
    """Return the model's class weights and costs in words, if it has any."""
    fitted = fitted_model(model)
    stated = {"class weights": describe_class_weights(fitted), "costs": describe_costs(fitted)}
    return {name: text for name, text in stated.items() if text}


# JSON


def render_json(report: Report) -> str:
    """Return the report as JSON. An undefined metric is null."""
    model, trees = report.model, fitted_model(report.model).trees
    content = {
        "task": "regression" if trees[0].classes is None else "classification",
        "target": report.target,
        **({} if report.fit is None else _fit_json(report.fit)),
        "model": {
            "estimator": type(model).__name__,
            "n_trees": len(trees),
            "n_leaves": int(trees[0].n_leaves),
            "depth": int(trees[0].max_depth),
            "pruning": getattr(model, "pruning", None),
            "importances": feature_importances(model),
        },
        "settings": report.settings(),
        "score": _score_json(report.score),
        "segments": _segments_json(report.segments),
        "warnings": [note.text for note in report.all_notes()],
    }
    return json.dumps(content, indent=2, allow_nan=False, default=str)


def _fit_json(fit: Fit) -> dict[str, Any]:
    columns = [
        {"name": name, "read_as": kind, "n_missing": profile.n_missing, "values": values}
        for profile, (name, kind, _, values) in zip(
            fit.data.profiles, column_cells(fit.data)[1:], strict=True
        )
    ]
    data = {"file": fit.data.title, "n_rows": len(fit.data.dataset), "weight": fit.data.settings.weight}
    return {"data": {**data, "columns": columns}, "seconds": round(fit.seconds, 3), "saved_to": fit.saved_to}


def _score_json(score: Score) -> dict[str, Any]:
    content: dict[str, Any] = {
        "method": score.method,
        "n_rows": score.n_rows,
        "weighted": score.is_weighted,
        **_finite_or_null(score.metrics),
        "baseline": {"always": score.baseline, **_finite_or_null(score.baseline_metrics)},
    }
    if score.folds:
        content |= {"std": score.std, "folds": list(map(_finite_or_null, score.folds))}
    if score.classes:
        rates = ("precision", "recall", "f1", "roc_auc")
        content["classes"] = [
            {
                "class": each.label,
                **_finite_or_null({name: getattr(each, name) for name in rates}),
                "n_rows": each.n_rows,
            }
            for each in score.classes
        ]
        content["confusion_matrix"] = score.confusion_matrix().tolist()
    return content


def _segments_json(segments: Segments | None) -> dict[str, Any] | None:
    if segments is None or segments.is_training:
        return None
    table = segments.table.replace([math.inf, -math.inf], math.nan)
    return {
        "target_class": segments.target_class,
        "max_depth": segments.wording.max_depth,
        "psi": segments.table.attrs["psi"],
        "leaves": table.astype(object).where(table.notna(), None).to_dict("records"),
    }


def _finite_or_null(metrics: Metrics) -> dict[str, float | None]:
    return {name: float(value) if math.isfinite(value) else None for name, value in metrics.items()}


# The data and the model


def column_cells(data: TrainingData) -> FlatMatrix:
    """Return the table of how each feature was read."""
    table = [["column", "read as", "missing", "values"]]
    for profile in data.profiles:
        amounts = data.settings.amounts.get(profile.name)
        values = _describe_values(profile) + (f" ({amounts.symbol})" if amounts else "")
        kind = "date" if profile.kind == "datetime" else profile.kind
        table.append([profile.name, kind, f"{profile.n_missing:,}", values])
    return table


def _describe_values(profile: ColumnProfile) -> str:
    """Return a feature's first categories, or its range."""
    if not profile.n_known:
        return "none"
    if profile.kind == "category":
        return listed(sorted(profile.categories), most=3)
    if profile.kind == "number":
        bounds = (float(str(bound)) for bound in profile.bounds)  # by way of text, float32 stays short
        return " to ".join(shortest(x if abs(x) >= 1e8 else float(f"{x:.8g}")) for x in bounds)
    return " to ".join(map(str, profile.bounds)).replace(" 00:00:00", "")


def describe_task(data: TrainingData) -> str:
    """Return the task, the target and the number of samples, in words."""
    dataset, target = data.dataset, quoted(data.settings.target)
    source = f"from {count(len(dataset), 'row')}"
    if data.settings.weight is not None:
        source += f", weighted by {quoted(data.settings.weight)}"
    if n_zero := len(dataset) - dataset.n_weighted:
        source += f" ({n_zero:,} of them weigh 0, and are not counted below)"
    if dataset.classes is None:
        return f"regression of {target}, {source}"
    classes = sorted(dataset.classes.tolist())
    n_classes = count(len(classes), "class", "classes")
    return f"classification of {target} into {n_classes} ({listed(classes, 3)}), {source}"


def describe_model(model: Model) -> str:
    """Return the estimator's name, size and pruning, in words."""
    fitted = fitted_model(model)
    size = f"{count(fitted.trees[0].n_leaves, 'leaf', 'leaves')}, depth {fitted.trees[0].max_depth}"
    if fitted.is_forest:
        size = f"{count(len(fitted.trees), 'tree')} (the first: {size})"
    elif model.pruning:
        size += f", {model.pruning} pruning"
    return f"{type(model).__name__}, {size}"


def feature_importances(model: Model) -> dict[str, float]:
    """Return the importances that are not 0, by feature name, the largest first."""
    columns, importances = fitted_model(model).schema.columns, model.feature_importances_
    names = [f"x{index}" if column.name is None else str(column.name) for index, column in enumerate(columns)]
    order = np.argsort(-importances, kind="stable")
    return {names[index]: float(importances[index]) for index in order if importances[index] > 0}


# The score


def describe_rows(score: Score) -> str:
    """Return which samples the score is on, in words."""
    std = " (mean ± standard deviation between folds)" if score.std else ""
    return f"{score.where}{', weighted' if score.is_weighted else ''}{std}"


def describe_baseline(score: Score) -> str:
    """Return the baseline's constant prediction, in words."""
    return f"always {quoted(score.baseline) if score.classes else 'the mean'}"


def format_metric(name: str, metrics: Metrics, std: Metrics | None = None) -> str:
    """Return one metric's value, with its standard deviation if `std` has one."""
    value, deviation = metrics[name], (std or {}).get(name)
    if math.isnan(value):
        return "undefined"
    if name in ("rmse", "mae"):  # in the target's unit
        return plain_number(value) + ("" if deviation is None else f" ± {plain_number(deviation, 3)}")
    return f"{round(value, 4) + 0.0:.4f}" + ("" if deviation is None else f" ± {deviation:.4f}")


def format_metrics(names: Iterable[str], metrics: Metrics, std: Metrics | None = None) -> str:
    """Return some metrics with their names, on one line."""
    return ", ".join(f"{METRIC_NAMES[name]} {format_metric(name, metrics, std)}" for name in names)


def class_labels(score: Score) -> list[str]:
    """Return printable labels that tell the classes apart."""
    return told_apart([each.label for each in score.classes])


def class_cells(score: Score) -> FlatMatrix:
    """Return the table of each class's precision, recall and F1."""
    table = [["class", "precision", "recall", "F1", "rows"]]
    for label, each in zip(class_labels(score), score.classes, strict=True):
        rates = (
            "-" if math.isnan(rate) else f"{rate:.4f}" for rate in (each.precision, each.recall, each.f1)
        )
        table.append([label, *rates, f"{each.n_rows:,}"])
    return table


def is_matrix(score: Score) -> bool:
    """Return whether there are few enough classes to show the confusion matrix as a matrix."""
    return len(score.classes) <= MAX_MATRIX_CLASSES


def confusion_sides(score: Score) -> str:
    """Return the alignment of each column of `confusion_cells`."""
    return "<" + ">" * score.predictions.n_classes if is_matrix(score) else "<<>"


def confusion_cells(score: Score) -> FlatMatrix:
    """Return the confusion matrix, or with many classes a list of its cells that are not 0."""
    labels, matrix = class_labels(score), score.confusion_matrix()
    if not is_matrix(score):
        cells = ([labels[i], labels[j], f"{matrix[i, j]:,}"] for i, j in np.argwhere(matrix))
        return [["actual", "predicted", "rows"], *cells]
    table = ([label, *(f"{n:,}" for n in counts)] for label, counts in zip(labels, matrix, strict=True))
    return [["actual \\ predicted", *labels[: matrix.shape[1]]], *table]


def describe_counts(score: Score) -> str | None:
    """Return a caveat for the confusion matrix of a weighted score, or None."""
    caveat = "These are counts of rows, so unlike the accuracy they are not weighted."
    return caveat if score.is_weighted else None


def score_warnings(score: Score, model: Model) -> list[str]:
    """Return what the metrics alone would hide."""
    return list(filter(None, (_describe_unranked(score), _advise_on_rare_class(score, model))))


def _describe_unranked(score: Score) -> str | None:
    """Return a warning that names the classes for which the model has no probability, or None."""
    unseen = score.classes[score.predictions.n_classes :]
    if not (unseen := [each for each in unseen if each.prevalence]):
        return None
    cost = ", and cost 1 each" if "cost" in score.metrics else ""
    return (
        f"Training never saw {listed([each.label for each in unseen])}, so the mean ROC AUC leaves "
        f"{'it' if len(unseen) == 1 else 'them'} out. Those rows ({sum(each.n_rows for each in unseen):,}) "
        f"count as errors{cost}."
    )


def _advise_on_rare_class(score: Score, model: Model) -> str | None:
    """Return a warning about the rare class with the lowest recall, or None if no class is rare."""
    known = score.classes[: score.predictions.n_classes]
    if score.method == "test":  # a class that a test file lacks need not be rare
        known = [each for each in known if each.prevalence]
    common = max(known, key=lambda each: each.prevalence, default=None)
    if common is None or not (rare := [each for each in known if each.prevalence < RARE * common.prevalence]):
        return None
    worst = min(rare, key=lambda each: (each.recall if each.prevalence else math.inf, each.prevalence))
    if not worst.prevalence:
        return (
            f"{quoted(worst.label)} is so rare that no scored row has it, so accuracy says nothing about it. "
            "To give it more weight, fit with --class-weight balanced or --cost TRUE:PREDICTED=N."
        )
    name, whole = quoted(worst.label), "weight" if score.is_weighted else "rows"
    # With costs the baseline is the cheapest answer, whose accuracy may be very low.
    constant, accuracy = score.baseline, score.baseline_metrics["accuracy"]
    if "cost" in score.metrics:
        constant, accuracy = common.label, common.prevalence
    return (
        f"{name} is rare ({100 * worst.prevalence:.3g}% of the {whole}), and accuracy hides how it fares: "
        f"always answering {quoted(constant)} scores {accuracy:.4f}. "
        f"The model finds {100 * worst.recall:.3g}% of {name}. {_remedy(worst, common, model)}"
    ).rstrip()


def _remedy(rare: ClassScore, common: ClassScore, model: Model) -> str:
    """Return the flags that raise a rare class's recall, or "" if none is needed or one is in use."""
    has_costs = fitted_model(model).trees[0].costs is not None
    if rare.recall == 1 or getattr(model, "class_weight", None) or has_costs:
        return ""
    cost = shlex.quote(f"{rare.label}:{common.label}={round(common.prevalence / rare.prevalence)}")
    needs = "" if hasattr(model, "cost_matrix") else "--algorithm cart and "
    return (
        "To find more, at the price of false alarms, fit with --class-weight balanced, or say what a miss "
        f"costs with {needs}--cost {cost} (TRUE:PREDICTED=N)."
    )

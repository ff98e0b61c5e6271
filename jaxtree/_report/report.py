"""The contents of a report, the sentences and tables that its text and its page share, and its JSON."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxtree._data import shortest
from jaxtree._estimators.base import Model
from jaxtree._io.messages import count, listed, quoted
from jaxtree._io.training import ColumnProfile, TrainingData
from jaxtree._report.scoring import ClassScore, Metrics, Score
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
    leakage_warnings: list[str]
    seconds: float
    saved_to: Path | None


@dataclass(frozen=True)
class Report:
    """A model with its score."""

    target: str
    model: Model
    score: Score
    fit: Fit | None = None  # None for a model that was loaded from a file

    def warnings(self) -> list[str]:
        """Return the warnings that the JSON and the page show."""
        advice = advise_on_rare_class(self.score, self.model)
        return [*(self.fit.leakage_warnings if self.fit else []), *([advice] if advice else [])]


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
        "score": _score_json(report.score),
        "warnings": report.warnings(),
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


def first_tree(model: Model) -> Model:
    """Return the first tree of a forest, or a single tree itself."""
    return getattr(model, "estimators_", [model])[0]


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
        return f"{value:.6g}" + ("" if deviation is None else f" ± {float(f'{deviation:.3g}'):g}")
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


def advise_on_rare_class(score: Score, model: Model) -> str | None:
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
    return (
        f"{name} is rare ({100 * worst.prevalence:.3g}% of the {whole}), and accuracy hides how it fares: "
        f"always answering {quoted(score.baseline)} scores {score.baseline_metrics['accuracy']:.4f}. "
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

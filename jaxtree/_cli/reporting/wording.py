"""The sentences and tables that the terminal and the page both show."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable

import numpy as np

from jaxtree._cli.messages import count, listed, quoted
from jaxtree._cli.reporting.scores import ClassScore, Measures, Score
from jaxtree._cli.survey import Tally
from jaxtree._cli.training_data import TrainingData
from jaxtree._estimators.base import Model
from jaxtree._runtime.printable import told_apart

Cells = list[list[str]]  # a table whose first row is its heading

RARE = 1 / 4  # a class is rare below this fraction of the commonest one's share
WIDEST_MATRIX = 30  # classes
TITLES = {
    "accuracy": "accuracy",
    "cost": "mean cost",
    "kappa": "kappa",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}


def kind_of(tally: Tally) -> str:
    return "date" if tally.kind == "datetime" else tally.kind


def column_cells(data: TrainingData) -> Cells:
    table = [["column", "read as", "missing", "values"]]
    for tally in data.tallies:
        amounts = data.memory.amounts.get(tally.name)
        values = tally.describe_values() + (f" ({amounts.symbol})" if amounts else "")
        table.append([tally.name, kind_of(tally), f"{tally.n_missing:,}", values])
    return table


def describe_task(data: TrainingData) -> str:
    rows, source = data.rows, f"from {count(len(data.rows), 'row')}"
    if data.memory.weight is not None:
        source += f", weighted by {quoted(data.memory.weight)}"
    if n_idle := len(rows) - rows.n_counted:
        source += f" ({n_idle:,} of them weigh 0, and are not counted below)"
    if rows.labels is None:
        return f"regression of {quoted(data.memory.target)}, {source}"
    classes = f"{count(len(rows.labels), 'class', 'classes')} ({listed(sorted(rows.labels.tolist()), 3)})"
    return f"classification of {quoted(data.memory.target)} into {classes}, {source}"


def describe_model(model: Model) -> str:
    tree = model._trees[0]
    size = f"{count(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth}"
    if hasattr(model, "estimators_"):
        size = f"{count(len(model._trees), 'tree')} (the first: {size})"
    elif model.pruning:
        size += f", {model.pruning} pruning"
    return f"{type(model).__name__}, {size}"


def important_columns(model: Model) -> dict[str, float]:
    """Those that the model tests, the most important first."""
    names = [f"x{i}" if one.name is None else str(one.name) for i, one in enumerate(model._schema.columns)]
    shares = model.feature_importances_
    return {
        names[index]: float(shares[index])
        for index in np.argsort(-shares, kind="stable")
        if shares[index] > 0
    }


def describe_rows(score: Score) -> str:
    spread = " (mean ± standard deviation between folds)" if score.spread else ""
    return f"{score.where}{', weighted' if score.is_weighted else ''}{spread}"


def describe_guess(score: Score) -> str:
    return f"always {quoted(score.guess) if score.classes else 'the mean'}"


def figure(name: str, measures: Measures, spread: Measures | None = None) -> str:
    """One of the measures."""
    value, deviation = measures[name], (spread or {}).get(name)
    if math.isnan(value):
        return "undefined"
    if name in ("rmse", "mae"):  # in the target's unit
        return f"{value:.6g}" + ("" if deviation is None else f" ± {float(f'{deviation:.3g}'):g}")
    return f"{round(value, 4) + 0.0:.4f}" + ("" if deviation is None else f" ± {deviation:.4f}")


def figures(names: Iterable[str], measures: Measures, spread: Measures | None = None) -> str:
    return ", ".join(f"{TITLES[name]} {figure(name, measures, spread)}" for name in names)


def labels_of(score: Score) -> list[str]:
    return told_apart([one.label for one in score.classes])


def class_cells(score: Score) -> Cells:
    table = [["class", "precision", "recall", "F1", "rows"]]
    for label, one in zip(labels_of(score), score.classes, strict=True):
        rates = ("-" if math.isnan(rate) else f"{rate:.4f}" for rate in (one.precision, one.recall, one.f1))
        table.append([label, *rates, f"{one.n_rows:,}"])
    return table


def is_matrix(score: Score) -> bool:
    return len(score.classes) <= WIDEST_MATRIX


def confusion_sides(score: Score) -> str:
    return "<" + ">" * score.answers.n_classes if is_matrix(score) else "<<>"


def confusion_cells(score: Score) -> Cells:
    """A matrix, or with many classes a list of the cells that are not 0."""
    labels, matrix = labels_of(score), score.confusion()
    if not is_matrix(score):
        cells = ([labels[i], labels[j], f"{matrix[i, j]:,}"] for i, j in np.argwhere(matrix))
        return [["actual", "predicted", "rows"], *cells]
    table = ([label, *(f"{n:,}" for n in counts)] for label, counts in zip(labels, matrix, strict=True))
    return [["actual \\ predicted", *labels[: matrix.shape[1]]], *table]


def describe_counts(score: Score) -> str | None:
    return (
        "These are counts of rows, so unlike the accuracy they are not weighted."
        if score.is_weighted
        else None
    )


def advise_on_rare_class(score: Score, model: Model) -> str | None:
    """What accuracy hides, and what to do about it. Of several rare classes, the one that is found least."""
    known = [one for one in score.classes[: score.answers.n_classes] if one.share or score.method != "test"]
    common = max(known, key=lambda one: one.share, default=None)
    if common is None or not (rare := [one for one in known if one.share < RARE * common.share]):
        return None
    worst = min(rare, key=lambda one: (one.recall if one.share else math.inf, one.share))
    if not worst.share:
        return (
            f"{quoted(worst.label)} is so rare that no scored row has it, so accuracy says nothing about it. "
            "To give it more say, fit with --class-weight balanced or --cost TRUE:PREDICTED=N."
        )
    name, whole = quoted(worst.label), "weight" if score.is_weighted else "rows"
    return (
        f"{name} is rare ({100 * worst.share:.3g}% of the {whole}), and accuracy hides how it fares: always "
        f"answering {quoted(score.guess)} scores {score.guess_measures['accuracy']:.4f}. The model finds "
        f"{100 * worst.recall:.3g}% of {name}. {_remedy(worst, common, model)}"
    ).rstrip()


def _remedy(rare: ClassScore, common: ClassScore, model: Model) -> str:
    if rare.recall == 1 or getattr(model, "class_weight", None) or model._trees[0].costs is not None:
        return ""
    cost = shlex.quote(f"{rare.label}:{common.label}={round(common.share / rare.share)}")
    needs = "" if hasattr(model, "cost_matrix") else "--algorithm cart and "
    return (
        "To find more, at the price of false alarms, fit with --class-weight balanced, or say what a miss "
        f"costs with {needs}--cost {cost} (TRUE:PREDICTED=N)."
    )

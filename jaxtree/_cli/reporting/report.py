"""All that a command found, and its form for programs."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxtree._cli.reporting import wording
from jaxtree._cli.reporting.scores import Measures, Score
from jaxtree._cli.training_data import TrainingData
from jaxtree._estimators.base import Model


@dataclass(frozen=True)
class Fit:
    data: TrainingData
    seconds: float
    saved_to: Path | None


@dataclass(frozen=True)
class Report:
    target: str
    model: Model
    score: Score
    fit: Fit | None  # None from evaluate


def as_json(report: Report) -> str:
    model, tree = report.model, report.model._trees[0]
    advice = wording.advise_on_rare_class(report.score, model)
    content = {
        "task": "regression" if tree.classes is None else "classification",
        "target": report.target,
        **({} if report.fit is None else _fit(report.fit)),
        "model": {
            "estimator": type(model).__name__,
            "n_trees": len(model._trees),
            "n_leaves": int(tree.n_leaves),
            "depth": int(tree.max_depth),
            "pruning": getattr(model, "pruning", None),
            "importances": wording.important_columns(model),
        },
        "score": _score(report.score),
        "warnings": [*(report.fit.data.warnings if report.fit else []), *filter(None, [advice])],
    }
    return json.dumps(content, indent=2, allow_nan=False, default=str)


def _fit(fit: Fit) -> dict[str, Any]:
    columns = [
        {"name": tally.name, "read_as": kind, "n_missing": tally.n_missing, "values": values}
        for tally, (_, kind, _, values) in zip(
            fit.data.tallies, wording.column_cells(fit.data)[1:], strict=True
        )
    ]
    data = {"file": fit.data.title, "n_rows": len(fit.data.rows), "weight": fit.data.memory.weight}
    return {"data": {**data, "columns": columns}, "seconds": round(fit.seconds, 3), "saved_to": fit.saved_to}


def _score(score: Score) -> dict[str, Any]:
    content: dict[str, Any] = {
        "method": score.method,
        "n_rows": score.n_rows,
        "weighted": score.is_weighted,
        **_numbers(score.measures),
        "baseline": {"always": score.guess, **_numbers(score.guess_measures)},
    }
    if score.folds:
        content |= {"std": score.spread, "folds": list(map(_numbers, score.folds))}
    if score.classes:
        rates = ("precision", "recall", "f1", "roc_auc")
        content["classes"] = [
            {
                "class": one.label,
                **_numbers({name: getattr(one, name) for name in rates}),
                "n_rows": one.n_rows,
            }
            for one in score.classes
        ]
        content["confusion_matrix"] = score.confusion().tolist()
    return content


def _numbers(measures: Measures) -> dict[str, float | None]:
    return {name: float(value) if math.isfinite(value) else None for name, value in measures.items()}

"""jaxtree evaluate"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.memory import load_model
from jaxtree._cli.messages import UserError, aligned, count, say, say_lines
from jaxtree._cli.model_input import read_labelled
from jaxtree._cli.scores import describe_score
from jaxtree._printable import told_apart

WIDEST_MATRIX = 30  # classes


def run_evaluate(model_path: Path, path: Path, target: str | None, flags: dict[str, Any]) -> None:
    model, memory = load_model(model_path, flags)
    memory = replace(memory, target=target or memory.target)
    if memory.target is None:
        raise UserError(f"{model_path} was saved from Python and does not name its target. Give --target.")
    classes = getattr(model, "classes_", None)
    rows = read_labelled(path, model._schema.columns, classes, memory)
    predicted = model.predict(rows.X)
    weighted = "" if rows.weights is None else ", weighted"
    say(f"{describe_score(rows, predicted, classes is None)} on {count(len(rows.y), 'row')}{weighted}")
    if classes is not None:
        say_lines("", _confusion(classes, rows.y, predicted))
        if weighted:
            say("These are counts of rows, so unlike the accuracy they are not weighted.")


def _confusion(classes: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> str:
    """Counts of rows: a matrix, or with many classes a list of the cells that are not 0."""
    codes, labels = pd.factorize(
        np.concatenate([part.astype(object) for part in (classes, actual, predicted)])
    )
    labels = np.array(told_apart(labels.tolist()), object)
    pairs = codes[len(classes) :].reshape(2, -1)
    if len(labels) > WIDEST_MATRIX:
        cells, counts = np.unique(pairs[0] * len(labels) + pairs[1], return_counts=True)
        lines = zip(labels[cells // len(labels)], labels[cells % len(labels)], counts, strict=True)
        return aligned([("actual", "predicted", "rows"), *lines], "<<>")
    matrix = np.zeros((len(labels), len(classes)), np.int64)
    np.add.at(matrix, tuple(pairs), 1)
    table = [[label, *(f"{n:,}" for n in counts)] for label, counts in zip(labels, matrix, strict=True)]
    return aligned([["actual \\ predicted", *labels[: len(classes)]], *table], "<" + ">" * len(classes))

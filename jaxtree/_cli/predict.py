"""`jaxtree predict`: apply a saved model to a file."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.console import print_note, writing_to
from jaxtree._cli.files import check_output, load_model, require_one_output
from jaxtree._estimators.base import Model
from jaxtree._io.messages import Note, UserError, count
from jaxtree._io.model_input import open_features
from jaxtree._io.predictions import PredictionWriter
from jaxtree._tree import fitted_model


def run_predict(
    model_path: Path,
    path: Path,
    read_options: dict[str, Any],
    *,
    proba: bool,
    explain: bool,
    keep: list[str],
    output: Path | None,
) -> None:
    """Write a prediction for each row of a file, to `output` or as CSV on stdout."""
    if output is not None:
        check_output(output, [model_path, path], (".csv", ".parquet"))
    model, settings = load_model(model_path, read_options)
    require_one_output(model, model_path)
    classes = getattr(model, "classes_", None)
    if proba and classes is None:
        raise UserError(f"--proba needs a classifier, and {model_path} is a regressor. Leave it out.")
    added = _added_columns(classes, proba, explain)

    with open_features(path, fitted_model(model).schema.columns, settings) as inputs:
        writer = PredictionWriter(inputs, keep, added, lambda X: _predict(model, X, proba, explain))
        if output is None:
            with writing_to(sys.stdout):
                writer.write_csv(sys.stdout, escape_controls=True)
        else:
            writer.save(output)
    inputs.warn_of_differences()
    if output is not None:
        print_note(Note(f"wrote {count(inputs.table.n_rows, 'row')} to {output}."))


def _added_columns(classes: np.ndarray | None, proba: bool, explain: bool) -> dict[str, np.dtype]:
    """Return the name and dtype of each column that the flags ask for."""
    floats = np.dtype(np.float64)
    added = {"prediction": floats if classes is None else classes.dtype}
    if classes is not None and proba:
        added |= {f"p_{label}": floats for label in classes}
    if classes is not None and explain:
        added["probability"] = floats
    return added | ({"reason": np.dtype(object)} if explain else {})


def _predict(model: Model, X: pd.DataFrame, proba: bool, explain: bool) -> list[np.ndarray]:
    """Return the values of `_added_columns` for one batch."""
    if proba:
        probabilities = model.predict_proba(X)
        columns = [model.classes_[fitted_model(model).trees[0].choose(probabilities)], *probabilities.T]
    else:
        columns = [model.predict(X)]
    if explain:
        columns += [cells.to_numpy() for _, cells in model.explain(X).drop(columns="prediction").items()]
    return columns

"""jaxtree fit"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from jaxtree._cli.memory import save_model
from jaxtree._cli.messages import aligned, count, listed, note, quoted, say
from jaxtree._cli.model_input import Labelled, read_labelled
from jaxtree._cli.output import check_output
from jaxtree._cli.read_options import ReadOptions
from jaxtree._cli.recipe import ENOUGH_ROWS, Recipe
from jaxtree._cli.scores import blind_guess, describe_score
from jaxtree._cli.training_data import Roles, TrainingData, read_training_data
from jaxtree._export import export_text

TOP_LINES = 30  # a tree is printed to the greatest depth that keeps within this


def run_fit(
    path: Path,
    roles: Roles,
    recipe: Recipe,
    flags: dict[str, Any],
    *,
    validation: Path | None,
    test: Path | None,
    output: Path | None,
) -> None:
    # Whatever can be wrong with the flags and files comes out before the long part.
    recipe.parameters()
    if output is not None:
        check_output(output, [path, validation, test])
    data = read_training_data(path, roles, recipe.task, ReadOptions(**flags))
    rows, is_regression = data.rows, data.classes is None
    model = recipe.estimator(is_regression, len(rows.y), validation is not None)
    validation_rows, test_rows = (
        None if file is None else read_labelled(file, data.columns, data.classes, data.memory)
        for file in (validation, test)
    )
    _describe_data(data)

    start = time.perf_counter()
    _fit(model, rows, validation_rows)
    _describe_model(model, time.perf_counter() - start)

    scored, trained_on = model, rows
    if test_rows is not None:
        where = f"on {count(len(test_rows.y), 'row')} of {test}"
    elif (held_out := _choose_held_out(rows, is_regression, recipe.seed)) is not None:
        trained_on, test_rows = rows.take(~held_out), rows.take(held_out)
        scored = _fit(clone(model), trained_on, validation_rows)
        where = f"on {count(len(test_rows.y), 'held-out row')}, from a second fit without them"
    else:
        test_rows, where = rows, "on the training rows, so it is optimistic (too few to hold any out)"
    guess = blind_guess(trained_on, is_regression)
    say(f"Score {where}{'' if test_rows.weights is None else ', weighted'}")
    scores = [
        ("  the model", scored.predict(test_rows.X)),
        (f"  always {'the mean' if is_regression else quoted(guess)}", np.full(len(test_rows.y), guess)),
    ]
    print(
        aligned([(who, describe_score(test_rows, answers, is_regression)) for who, answers in scores], "<<")
    )

    if output is None:
        note("the model was not saved. Give --output to keep it.")
    else:
        save_model(model, data.memory, output)
        say()
        say(f"Saved to {output}")


def _fit(model: Any, rows: Labelled, validation: Labelled | None) -> Any:
    if validation is None:
        return model.fit(*rows)
    return model.fit(*rows, X_val=validation.X, y_val=validation.y, sample_weight_val=validation.weights)


def _choose_held_out(rows: Labelled, is_regression: bool, seed: int) -> np.ndarray | None:
    """A random fifth of the rows that count, with a fifth of each class; None if they are too few."""
    counted = np.arange(len(rows.y)) if rows.weights is None else np.flatnonzero(rows.weights)
    if len(counted) < ENOUGH_ROWS:
        return None
    order = np.random.default_rng(seed).permutation(counted)
    if not is_regression:
        order = order[np.argsort(pd.factorize(rows.y)[0][order], kind="stable")]
    held_out = np.zeros(len(rows.y), bool)
    held_out[order[4::5]] = True
    return held_out


def _describe_data(data: TrainingData) -> None:
    table = [("column", "read as", "missing", "values")]
    for column, (name, cells) in zip(data.columns, data.rows.X.items(), strict=True):
        if not cells.count():
            values = "none"
        elif column.categories is not None:
            values = listed(column.categories.tolist(), most=3)
        elif column.kind == "number":
            values = " to ".join(f"{float(str(end)):.10g}" for end in (cells.min(), cells.max()))
        else:
            values = f"{cells.min()} to {cells.max()}".replace(" 00:00:00", "")
        kind = {"datetime": "date"}.get(column.kind, column.kind)
        table.append((name, kind, f"{cells.isna().sum():,}", values))
    print(aligned(table, "<<><"), end="\n\n")

    target, n_rows = quoted(data.memory.target), count(len(data.rows.y), "row")
    weighted = "" if data.memory.weight is None else f", weighted by {quoted(data.memory.weight)}"
    if data.classes is None:
        say(f"Task: regression of {target}, from {n_rows}{weighted}")
    else:
        classes = (
            f"{count(len(data.classes), 'class', 'classes')} ({listed(sorted(data.classes.tolist()), 5)})"
        )
        say(f"Task: classification of {target} into {classes}, from {n_rows}{weighted}")


def _describe_model(model: Any, seconds: float) -> None:
    is_forest = hasattr(model, "estimators_")
    tree = model.estimators_[0] if is_forest else model
    size = f"{count(tree.get_n_leaves(), 'leaf', 'leaves')}, depth {tree.get_depth()}"
    if is_forest:
        size = f"{count(len(model.estimators_), 'tree')} (the first: {size})"
    else:
        size += f", {model.pruning} pruning" if model.pruning else ""
    say(f"Model: {type(model).__name__}, {size}, fitted in {seconds:.1f} s")
    depth = max(sum(level.stop <= TOP_LINES + 1 for level in tree.tree_.levels) - 1, 1)
    print("", export_text(tree, max_depth=depth), sep="\n")

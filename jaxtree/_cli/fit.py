"""jaxtree fit"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor

from jaxtree._cli.memory import save_model
from jaxtree._cli.messages import UserError, aligned, count, listed, note, quoted, say, say_lines
from jaxtree._cli.model_input import Labelled, read_labelled
from jaxtree._cli.output import check_output
from jaxtree._cli.read_options import ReadOptions
from jaxtree._cli.recipe import ENOUGH_ROWS, Recipe
from jaxtree._cli.scores import blind_guess, describe_score
from jaxtree._cli.training_data import Roles, TrainingData, read_training_data
from jaxtree._columns.column import shortest
from jaxtree._export import export_text
from jaxtree._files.container import is_model_file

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
        if output.exists() and output.stat().st_size and not is_model_file(output):
            raise UserError(
                f"--output {output} exists and is not a model. Choose another name, or remove it."
            )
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
    seconds = time.perf_counter() - start
    if output is not None:  # first, since all that follows can fail or be interrupted
        save_model(model, data.memory, output)
    try:
        _describe_model(model, seconds)
        if test_rows is None:
            _score_on_own_rows(model, rows, validation_rows, recipe.seed)
        else:
            _score(model, rows, test_rows, f"on {count(len(test_rows.y), 'row')} of {test}")
    finally:
        if output is None:
            note("the model was not saved. Give --output to keep it.")
        else:
            say()
            say(f"Saved to {output}")


def _score_on_own_rows(model: Any, rows: Labelled, validation: Labelled | None, seed: int) -> None:
    why = "too few to hold any out"
    if (held_out := _choose_held_out(rows, is_regressor(model), seed)) is not None:
        others, where = rows.take(~held_out), f"on {count(int(held_out.sum()), 'held-out row')}"
        try:
            second = _fit(clone(model), others, validation)
        except ValueError as error:  # a parameter, such as max_samples, can ask for all the rows
            note(f"the fit without the held-out rows failed. {error}", "Warning")
            why = "none could be held out"
        else:
            return _score(second, others, rows.take(held_out), f"{where}, from a second fit without them")
    return _score(model, rows, rows, f"on the training rows, so it is optimistic ({why})")


def _score(model: Any, trained_on: Labelled, rows: Labelled, where: str) -> None:
    is_regression = is_regressor(model)
    guess = blind_guess(trained_on, is_regression)
    say(f"Score {where}{'' if rows.weights is None else ', weighted'}")
    answers = {
        "  the model": model.predict(rows.X),
        f"  always {'the mean' if is_regression else quoted(guess)}": np.full(len(rows.y), guess),
    }
    say_lines(
        aligned([(who, describe_score(rows, one, is_regression)) for who, one in answers.items()], "<<")
    )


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
    classes = np.zeros(len(rows.y), int) if is_regression else pd.factorize(rows.y)[0]
    chosen = order[np.argsort(classes[order], kind="stable")][4::5]
    held_out = np.zeros(len(rows.y), bool)
    held_out[chosen] = np.bincount(classes[counted])[classes[chosen]] > 1  # every class keeps a row
    return held_out if held_out.any() else None


def _describe_data(data: TrainingData) -> None:
    table = [("column", "read as", "missing", "values")]
    for column, (name, cells) in zip(data.columns, data.rows.X.items(), strict=True):
        if not cells.count():
            values = "none"
        elif column.categories is not None:
            values = listed(column.categories.tolist(), most=3)
        elif column.kind == "number":
            values = " to ".join(shortest(float(str(end))) for end in (cells.min(), cells.max()))
        else:
            values = f"{cells.min()} to {cells.max()}".replace(" 00:00:00", "")
        kind = {"datetime": "date"}.get(column.kind, column.kind)
        table.append((name, kind, f"{cells.isna().sum():,}", values))
    say_lines(aligned(table, "<<><"), "")

    target, n_rows = quoted(data.memory.target), count(len(data.rows.y), "row")
    weighted = "" if data.memory.weight is None else f", weighted by {quoted(data.memory.weight)}"
    if data.rows.weights is not None and (n_idle := np.count_nonzero(data.rows.weights == 0)):
        weighted += f" ({n_idle:,} of them weigh 0, and are not counted below)"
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
    say_lines("", export_text(tree, max_depth=depth))

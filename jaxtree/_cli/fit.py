"""jaxtree fit"""

from __future__ import annotations

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jaxtree._cli.memory import save_model
from jaxtree._cli.messages import UserError, count, note, say, title_of
from jaxtree._cli.model_input import open_labelled
from jaxtree._cli.output import check_output
from jaxtree._cli.reading.header import Wanted
from jaxtree._cli.reading.opening import open_table
from jaxtree._cli.reading.options import ReadOptions
from jaxtree._cli.recipe import Recipe
from jaxtree._cli.reporting import terminal
from jaxtree._cli.reporting.outlets import Outlets
from jaxtree._cli.reporting.report import Fit, Report
from jaxtree._cli.reporting.trials import score_on_file, score_on_own_rows
from jaxtree._cli.rows import Rows
from jaxtree._cli.training_data import Roles, TrainingData, read_training_data
from jaxtree._tree import is_model_file


def run_fit(
    path: Path,
    roles: Roles,
    recipe: Recipe,
    flags: dict[str, Any],
    *,
    validation: Path | None,
    test: Path | None,
    n_folds: int | None,
    output: Path | None,
    outlets: Outlets,
) -> None:
    # Whatever can be wrong with the flags and files comes out before the long part.
    recipe.parameters()
    if n_folds and test:
        raise UserError("--cv and --test are two ways to score. Give one; evaluate scores a saved model.")
    _check_model_output(output, [path, validation, test])
    outlets.check([path, validation, test], output)
    with ExitStack() as large_files:
        data = _read_training_data(path, roles, recipe.task, ReadOptions(**flags), large_files)
        if n_folds and n_folds > data.rows.n_counted:
            raise UserError(
                f"--cv {n_folds} is more folds than the {count(data.rows.n_counted, 'row')}. Give fewer."
            )
        model = recipe.estimator(data, validation is not None)
        validation_rows = _read_labelled(validation, data, large_files, whole=True)
        test_rows = _read_labelled(test, data, large_files, whole=False)
        for warning in data.warnings:
            note(warning, "Warning")
        if not outlets.as_json:
            terminal.print_data(data, outlets.full)

        start = time.perf_counter()
        data.rows.fit(model, validation_rows)
        fit = Fit(data, time.perf_counter() - start, output)
        if output is not None:  # first, since all that follows can fail or be interrupted
            save_model(model, data.memory, output)
        try:
            if not outlets.as_json:
                terminal.print_model(model, fit, outlets.full)
            if test is None or test_rows is None:
                score = score_on_own_rows(model, data.rows, validation_rows, n_folds, recipe.seed)
            else:
                score = score_on_file(model, test_rows, title_of(test), known=data.rows)
            if not outlets.as_json:
                terminal.print_fit_score(score, model, outlets.full)
            outlets.send(Report(str(data.memory.target), model, score, fit))
        finally:
            if output is None:
                note("the model was not saved. Give --output to keep it.")
            elif not outlets.as_json:
                say()
                say(f"Saved to {output}")


def _check_model_output(output: Path | None, inputs: list[Path | None]) -> None:
    if output is not None:
        check_output(output, inputs)
        if output.exists() and output.stat().st_size and not is_model_file(output):
            raise UserError(
                f"--output {output} exists and is not a model. Choose another name, or remove it."
            )


def _read_training_data(
    path: Path, roles: Roles, task: str | None, options: ReadOptions, large_files: ExitStack
) -> TrainingData:
    """A large file is left open, for `large_files` to close."""
    with ExitStack() as opened:
        wanted = Wanted([] if roles.target is None else [roles.target])
        data = read_training_data(opened.enter_context(open_table(path, wanted, options)), roles, task)
        if data.rows.is_large:
            large_files.push(opened.pop_all())
        return data


def _read_labelled(path: Path | None, data: TrainingData, large_files: ExitStack, whole: bool) -> Rows | None:
    if path is None:
        return None
    with ExitStack() as opened:
        rows = opened.enter_context(open_labelled(path, data.columns, data.rows.labels, data.memory, whole))
        if rows.is_large:
            large_files.push(opened.pop_all())
        return rows

"""`jaxtree fit` and `jaxtree evaluate`, the two commands that give a report."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxtree._cli.console import print_note, print_result, progress_bar, recording_notes
from jaxtree._cli.files import check_model_output, check_output, load_model, require_one_output, save_model
from jaxtree._cli.parameters import EstimatorFlags
from jaxtree._io.dataset import Dataset
from jaxtree._io.messages import Note, UserError, column_title, count, listed, warn
from jaxtree._io.model_input import open_labelled
from jaxtree._io.options import ReadOptions
from jaxtree._io.training import ColumnRoles, open_training_data
from jaxtree._report.leakage import check_leakage
from jaxtree._report.page import render_page
from jaxtree._report.report import Fit, Report, render_json
from jaxtree._report.scoring import fit_dataset, score_by_refitting, score_on_test_set
from jaxtree._report.segments import find_segments
from jaxtree._report.text import render_data, render_evaluation, render_model, render_score
from jaxtree._runtime.files import replacing
from jaxtree._runtime.messages import printable
from jaxtree._tree import fitted_model


@dataclass(frozen=True)
class ReportOutputs:
    """The flags that say where the report goes."""

    as_json: bool  # on stdout, in place of the text
    page: Path | None
    full: bool

    def check(self, inputs: Iterable[Path | None], model_path: Path | None = None) -> None:
        """Refuse a bad path for the page."""
        if self.page is None:
            return
        check_output(self.page, inputs, (".html", ".htm"), "--report")
        if model_path is not None and model_path.resolve() == self.page.resolve():
            raise UserError(f"--report and --output are both {model_path}. Give each a name of its own.")

    def write(self, report: Report) -> None:
        """Print the JSON and write the page, if they were asked for. The text is printed as it is known."""
        if self.as_json:
            print_result(render_json(report))
        if self.page is not None:
            with replacing(self.page) as draft:
                draft.write_text(render_page(report), encoding="utf-8")
            print_note(Note(f"wrote the report to {self.page}."))


def run_fit(
    path: Path,
    roles: ColumnRoles,
    flags: EstimatorFlags,
    options: ReadOptions,
    *,
    validation_path: Path | None,
    test_path: Path | None,
    n_folds: int | None,
    output: Path | None,
    outputs: ReportOutputs,
) -> None:
    """Fit a model on a file, save it and report on it. Flags and files are checked before the fit."""
    flags.parameters()  # raises for a bad flag
    if n_folds and test_path:
        raise UserError("--cv and --test are two ways to score. Give one; evaluate scores a saved model.")
    inputs = [path, validation_path, test_path]
    if output is not None:
        check_model_output(output, inputs)
    outputs.check(inputs, output)

    with recording_notes() as notes, ExitStack() as files:
        data = files.enter_context(open_training_data(path, roles, options, progress_bar))
        train = data.dataset
        if n_folds and n_folds > train.n_weighted:
            raise UserError(
                f"--cv {n_folds} is more folds than the {count(train.n_weighted, 'row')}. Give fewer."
            )
        model = flags.estimator(data, has_validation=validation_path is not None)

        def read(other: Path, in_memory: bool) -> Dataset:
            return files.enter_context(
                open_labelled(
                    other,
                    data.columns,
                    train.classes,
                    data.settings,
                    in_memory=in_memory,
                    progress=progress_bar,
                )
            )

        validation = None if validation_path is None else read(validation_path, in_memory=True)
        test = None if test_path is None else read(test_path, in_memory=False)
        for warning in check_leakage(data):
            warn(warning)
        if not outputs.as_json:
            print_result(render_data(data, outputs.full))

        start = time.perf_counter()
        fit_dataset(model, train, validation, str(data.settings.target))
        fit = Fit(data, time.perf_counter() - start, output)
        if output is not None:  # first, since all that follows can fail or be interrupted
            save_model(model, data.settings, output)
        try:
            if not outputs.as_json:
                print_result(render_model(model, fit, outputs.full))
            if test_path is None or test is None:
                score = score_by_refitting(model, train, validation, n_folds, flags.seed, progress_bar)
            else:
                score = score_on_test_set(model, test, column_title(test_path))
            if not outputs.as_json:
                print_result(render_score(score, model, outputs.full))
            if outputs.as_json or outputs.page:
                rows = train if test is None and outputs.page else test  # the JSON has only a test's segments
                segments = None if rows is None else find_segments(model, rows, is_training=test is None)
                stated = {
                    "columns left out": listed(roles.drop, most=len(roles.drop)),
                    "pruned on": "" if validation_path is None else column_title(validation_path),
                }
                outputs.write(Report(model, data.settings, score, notes, segments, fit, stated))
        finally:
            if output is None:
                print_note(Note("the model was not saved. Give --output to keep it."))
            elif not outputs.as_json:
                print_result(f"\nSaved to {printable(output)}")


def run_evaluate(
    model_path: Path, path: Path, target: str | None, read_options: dict[str, Any], outputs: ReportOutputs
) -> None:
    """Score a saved model on a file, and report on it."""
    outputs.check([model_path, path])
    model, settings = load_model(model_path, read_options)
    require_one_output(model, model_path)
    if (target := target or settings.target) is None:
        raise UserError(f"{model_path} was saved from Python and does not name its target. Give --target.")
    tree, settings = fitted_model(model).trees[0], replace(settings, target=target)
    with (
        recording_notes() as notes,
        open_labelled(path, tree.schema.columns, tree.classes, settings, progress=progress_bar) as test,
    ):
        score = score_on_test_set(model, test, column_title(path))
        if not outputs.as_json:
            print_result(render_evaluation(score, model))
        if outputs.as_json or outputs.page:
            segments, stated = find_segments(model, test), {"model file": str(model_path)}
            outputs.write(Report(model, settings, score, notes, segments, flags=stated))

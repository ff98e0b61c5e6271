"""jaxtree evaluate"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxtree._cli.memory import load_model, require_one_output
from jaxtree._cli.messages import UserError, title_of
from jaxtree._cli.model_input import open_labelled
from jaxtree._cli.reporting.outlets import Outlets
from jaxtree._cli.reporting.report import Report
from jaxtree._cli.reporting.terminal import print_evaluation
from jaxtree._cli.reporting.trials import score_on_file


def run_evaluate(
    model_path: Path, path: Path, target: str | None, flags: dict[str, Any], outlets: Outlets
) -> None:
    outlets.check([model_path, path])
    model, memory = load_model(model_path, flags)
    require_one_output(model, model_path)
    if (target := target or memory.target) is None:
        raise UserError(f"{model_path} was saved from Python and does not name its target. Give --target.")
    tree = model._trees[0]
    with open_labelled(path, tree.schema.columns, tree.classes, replace(memory, target=target)) as rows:
        score = score_on_file(model, rows, title_of(path), known=rows)
    if not outlets.as_json:
        print_evaluation(score, model)
    outlets.send(Report(target, model, score, None))

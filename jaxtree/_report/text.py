"""The report as text for a terminal. Unless `full` is set, the sections of a fit together fill one screen.

Each section is rendered separately, so that it can be printed as soon as it is known. Control characters in
users' text are escaped.
"""

from __future__ import annotations

import textwrap
from collections import Counter

import numpy as np
from rich.cells import cell_len, set_cell_size

from jaxtree._estimators.base import Model
from jaxtree._export import export_text
from jaxtree._export.wording import FirstTree
from jaxtree._io.messages import count, format_table
from jaxtree._io.training import TrainingData
from jaxtree._report.report import (
    RARE,
    Fit,
    class_cells,
    class_settings,
    column_cells,
    confusion_cells,
    confusion_sides,
    describe_baseline,
    describe_counts,
    describe_model,
    describe_rows,
    describe_task,
    feature_importances,
    format_metrics,
    score_warnings,
)
from jaxtree._report.scoring import Score
from jaxtree._runtime.messages import printable
from jaxtree._tree import fitted_model

HEIGHT, WIDTH = 40, 110  # of the screen
MAX_COLUMNS, MAX_CLASSES, MAX_IMPORTANCES = 8, 5, 5
OTHER_LINES, ADVICE_LINES = 16, 5  # besides those of the columns, the tree and the classes


def render_data(data: TrainingData, full: bool) -> str:
    """Return how the columns were read, and the task."""
    heading, *table = column_cells(data)
    n_shown = len(table) if full or len(table) <= MAX_COLUMNS else MAX_COLUMNS - 1
    lines = [_clipped(format_table([heading, *table[:n_shown]], "<<><"), full)]
    if kinds := Counter(kind for _, kind, _, _ in table[n_shown:]):
        each = ", ".join(f"{n:,} as {kind}" for kind, n in kinds.most_common())
        lines.append(f"... and {len(table) - n_shown:,} more: {each}. --full lists them.")
    return "\n".join([*lines, "", printable(f"Task: {describe_task(data)}")])


def render_model(model: Model, fit: Fit, full: bool) -> str:
    """Return the model's size, the top of its tree and its most important features."""
    settings = _setting_lines(model, full)
    tree = _top_of_tree(model, HEIGHT if full else _room_for_tree(fit.data) - len(settings))
    heading = f"Model: {describe_model(model)}, fitted in {fit.seconds:.1f} s"
    lines = [heading, *settings, "", _clipped(tree, full)]
    if items := [printable(f"{name} {value:.1%}") for name, value in feature_importances(model).items()]:
        lengths = [len(items)] if full else range(1, MAX_IMPORTANCES + 1)
        options = [
            "Most important: " + ", ".join(items[:n]) + f" and {len(items) - n:,} more" * (n < len(items))
            for n in lengths
        ]
        longest = max((line for line in options if cell_len(line) <= WIDTH), key=len, default=options[0])
        lines += ["", _clipped(longest, full)]
    return "\n".join(lines)


def render_score(score: Score, model: Model, full: bool) -> str:
    """Return the score of a fit, beside the baseline's."""
    names = list(score.baseline_metrics)
    table = [
        ("  the model", format_metrics(names, score.metrics, score.std)),
        (f"  {describe_baseline(score)}", format_metrics(names, score.baseline_metrics)),
    ]
    heading = printable(f"Score {describe_rows(score)}")
    return "\n".join(["", heading, format_table(table, "<<"), *_class_lines(score, model, full)])


def render_evaluation(score: Score, model: Model) -> str:
    """Return the score of a saved model, with its confusion matrix."""
    weighted = ", weighted" if score.is_weighted else ""
    lines = [
        f"{format_metrics(score.baseline_metrics, score.metrics)} on {count(score.n_rows, 'row')}{weighted}"
    ]
    if score.classes:
        lines += ["", format_table(confusion_cells(score), confusion_sides(score))]
        if caveat := describe_counts(score):
            lines.append(caveat)
    return "\n".join([*lines, *_class_lines(score, model, full=True), *_setting_lines(model, full=True)])


def _setting_lines(model: Model, full: bool) -> list[str]:
    return [_clipped(f"{name.capitalize()}: {text}", full) for name, text in class_settings(model).items()]


def _class_lines(score: Score, model: Model, full: bool) -> list[str]:
    """Return the table of the largest classes, the remaining metrics and any advice on a rare class."""
    if not score.classes:
        return []
    heading, *table = class_cells(score)
    if not full and len(table) > MAX_CLASSES:
        by_size = sorted(range(len(table)), key=lambda index: -score.classes[index].n_rows)
        table = [table[index] for index in sorted(by_size[: MAX_CLASSES - 1])]
    lines = ["", format_table([heading, *table], "<>>>>")]
    if n_hidden := len(score.classes) - len(table):
        lines.append(f"... and {n_hidden:,} smaller classes. --full lists them.")
    others = [name for name in score.metrics if name not in score.baseline_metrics]
    lines.append(format_metrics(others, score.metrics, score.std))
    for warning in score_warnings(score, model):
        lines += ["", _wrapped(printable(warning))]
    return lines


def _room_for_tree(data: TrainingData) -> int:
    """Return the number of lines that the other sections leave for the tree."""
    room = HEIGHT - OTHER_LINES - min(len(data.profiles), MAX_COLUMNS)
    if data.dataset.classes is None:
        return room
    sizes = np.bincount(data.dataset.y, data.dataset.weights)
    return room - min(len(sizes), MAX_CLASSES) - ADVICE_LINES * int(sizes.min() < RARE * sizes.max())


def _top_of_tree(model: Model, n_lines: int) -> str:
    """Return the tree to the greatest depth that fits. Even one split can have too many branches."""
    depth = max(sum(level.stop <= n_lines + 1 for level in fitted_model(model).trees[0].levels) - 1, 1)
    lines = export_text(FirstTree.of(fitted_model(model)), max_depth=depth, legend=False).splitlines()
    if len(lines) > n_lines:
        lines[n_lines - 1 :] = [f"... and {len(lines) - n_lines + 1:,} more branches"]
    return "\n".join(lines)


def _wrapped(text: str) -> str:
    """Wrap text to the screen. A flag stays on the line of its value, so that it can be copied."""
    glued = text.replace("--cost ", "--cost\0").replace("--class-weight ", "--class-weight\0")
    return textwrap.fill(glued, WIDTH, break_on_hyphens=False, break_long_words=False).replace("\0", " ")


def _clipped(text: str, full: bool) -> str:
    """Shorten each line to the width of the screen, unless `full` is set."""
    return "\n".join(
        line if full or cell_len(line) <= WIDTH else set_cell_size(line, WIDTH - 1) + "…"
        for line in text.split("\n")
    )

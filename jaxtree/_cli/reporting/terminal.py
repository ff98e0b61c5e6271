"""The report as text. Unless it is to be full, it is cut to a screen."""

from __future__ import annotations

import textwrap
from collections import Counter

import numpy as np
from rich.cells import cell_len, set_cell_size

from jaxtree._cli.messages import aligned, count, say, say_lines
from jaxtree._cli.reporting import wording
from jaxtree._cli.reporting.report import Fit
from jaxtree._cli.reporting.scores import Score
from jaxtree._cli.training_data import TrainingData
from jaxtree._estimators.base import Model
from jaxtree._export import export_text
from jaxtree._runtime.printable import printable

HEIGHT, WIDTH = 40, 110  # of the screen
MOST_COLUMNS, MOST_CLASSES, MOST_IMPORTANT = 8, 5, 5
OTHER_LINES, ADVICE_LINES = 16, 5  # besides those of the columns, the tree and the classes


def print_data(data: TrainingData, full: bool) -> None:
    heading, *table = wording.column_cells(data)
    shown = len(table) if full or len(table) <= MOST_COLUMNS else MOST_COLUMNS - 1
    _say_within(aligned([heading, *table[:shown]], "<<><"), full)
    if kinds := Counter(kind for _, kind, _, _ in table[shown:]):
        each = ", ".join(f"{n:,} as {kind}" for kind, n in kinds.most_common())
        say(f"... and {len(table) - shown:,} more: {each}. --full lists them.")
    say()
    say(f"Task: {wording.describe_task(data)}")


def print_model(model: Model, fit: Fit, full: bool) -> None:
    say(f"Model: {wording.describe_model(model)}, fitted in {fit.seconds:.1f} s")
    _say_within("\n" + _top_of_tree(model, HEIGHT if full else _room_for_tree(fit.data)), full)

    if entries := [
        printable(f"{name} {share:.1%}") for name, share in wording.important_columns(model).items()
    ]:
        lines = ["Most important: " + ", ".join(entries[:n]) for n in range(1, MOST_IMPORTANT + 1)]
        fitting = max((line for line in lines if cell_len(line) <= WIDTH), key=len, default=lines[0])
        _say_within("\n" + ("Most important: " + ", ".join(entries) if full else fitting), full)


def print_fit_score(score: Score, model: Model, full: bool) -> None:
    say()
    say(f"Score {wording.describe_rows(score)}")
    table = [
        ("  the model", wording.figures(score.guess_measures, score.measures, score.spread)),
        (f"  {wording.describe_guess(score)}", wording.figures(score.guess_measures, score.guess_measures)),
    ]
    say_lines(aligned(table, "<<"))
    _print_classes(score, model, full)


def print_evaluation(score: Score, model: Model) -> None:
    weighted = ", weighted" if score.is_weighted else ""
    say(f"{wording.figures(score.guess_measures, score.measures)} on {count(score.n_rows, 'row')}{weighted}")
    if score.classes:
        say_lines("", aligned(wording.confusion_cells(score), wording.confusion_sides(score)))
        if remark := wording.describe_counts(score):
            say(remark)
    _print_classes(score, model, full=True)


def _print_classes(score: Score, model: Model, full: bool) -> None:
    if not score.classes:
        return
    heading, *table = wording.class_cells(score)
    if is_cut := not full and len(table) > MOST_CLASSES:
        largest = sorted(range(len(table)), key=lambda index: -score.classes[index].n_rows)[
            : MOST_CLASSES - 1
        ]
        table = [table[index] for index in sorted(largest)]
    say_lines("", aligned([heading, *table], "<>>>>"))
    if is_cut:
        say(f"... and {len(score.classes) - len(table):,} smaller classes. --full lists them.")
    others = [name for name in score.measures if name not in score.guess_measures]
    say(wording.figures(others, score.measures, score.spread))
    if advice := wording.advise_on_rare_class(score, model):
        say_lines("", _wrapped(printable(advice)))


def _room_for_tree(data: TrainingData) -> int:
    room = HEIGHT - OTHER_LINES - min(len(data.tallies), MOST_COLUMNS)
    if data.rows.labels is None:
        return room
    sizes = np.bincount(data.rows.y, data.rows.weights)
    return room - min(len(sizes), MOST_CLASSES) - ADVICE_LINES * int(sizes.min() < wording.RARE * sizes.max())


def _top_of_tree(model: Model, n_lines: int) -> str:
    """To the greatest depth that fits. Even one test can have too many branches."""
    depth = max(sum(level.stop <= n_lines + 1 for level in model._trees[0].levels) - 1, 1)
    tree = getattr(model, "estimators_", [model])[0]
    lines = export_text(tree, max_depth=depth, legend=False).splitlines()
    if len(lines) > n_lines:
        lines[n_lines - 1 :] = [f"... and {len(lines) - n_lines + 1:,} more branches"]
    return "\n".join(lines)


def _wrapped(text: str) -> str:
    """A flag stays on the line of its value, so that it can be copied."""
    glued = text.replace("--cost ", "--cost\0").replace("--class-weight ", "--class-weight\0")
    return textwrap.fill(glued, WIDTH, break_on_hyphens=False, break_long_words=False).replace("\0", " ")


def _say_within(text: str, full: bool) -> None:
    lines = text.split("\n")
    say_lines(
        *(line if full or cell_len(line) <= WIDTH else set_cell_size(line, WIDTH - 1) + "…" for line in lines)
    )

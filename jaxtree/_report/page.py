"""The report as one web page, which stands alone: on a screen, on a phone and on paper."""

from __future__ import annotations

from importlib.resources import files

import numpy as np

from jaxtree._export import view
from jaxtree._export.arguments import Unwrapped
from jaxtree._export.outline import outline
from jaxtree._export.wording import FirstTree, Wording
from jaxtree._io.messages import Note
from jaxtree._report.charts import predictions_chart, pruning_chart, roc_chart
from jaxtree._report.markup import Markup, aside, table, tag, titled_table
from jaxtree._report.report import (
    METRIC_NAMES,
    Report,
    class_cells,
    class_labels,
    column_cells,
    describe_baseline,
    describe_counts,
    describe_model,
    describe_rows,
    describe_task,
    feature_importances,
    format_metric,
    is_matrix,
)
from jaxtree._report.scoring import Score
from jaxtree._report.segments import Segments, describe_segments, segment_cells
from jaxtree._tree import fitted_model

MAX_IMPORTANCES = 15
MAX_ERRORS = 50  # pairs of classes, where there are too many classes for a matrix
MAX_NAMED_COLUMNS = 4  # with more classes, the confusion matrix numbers its columns unless labels are short
PHONE_CHARACTERS = 40  # of a matrix's figures, that fit across a phone beside its labels
MAX_ABREAST = 8  # with more classes, the confusion matrix takes the page's width
MEANINGS = {
    "accuracy": "The fraction of rows that get the right class.",
    "cost": "What the errors cost, for each row. Lower is better.",
    "kappa": "Agreement beyond chance: 0 is guessing, and 1 is perfect.",
    "roc_auc": "How well the probabilities rank the rows: 0.5 is guessing, and 1 is perfect.",
    "log_loss": "A penalty for being sure and wrong. Lower is better.",
    "r2": "The fraction of the variance that is explained: 0 is guessing the mean, and 1 is perfect.",
    "rmse": "The typical error, with large ones counting more.",
    "mae": "The mean absolute error.",
}


def render_page(report: Report) -> str:
    """Return the report as a web page."""
    model, score, data = report.model, report.score, report.fit.data if report.fit else None
    title = f"Predicting {report.target}"
    tree = FirstTree.of(fitted_model(model))
    target_class = None if report.segments is None else report.segments.target_class
    on_paper = outline(Wording(Unwrapped(tree), target_class=target_class))
    charts = roc_chart(score), predictions_chart(score, report.target), pruning_chart(model)
    body = [
        tag("h1", title),
        tag("p", f"{_sentence(describe_task(data))} of {data.title}.") if data else None,
        tag("p", f"{describe_model(model)}."),
        *map(_note, report.all_notes()),
        tag("h2", "Settings"),
        tag(
            "dl", *(tag("div", tag("dt", name), tag("dd", text)) for name, text in report.settings().items())
        ),
        tag("h2", "Scores"),
        tag("p", f"Measured {describe_rows(score)}."),
        _metrics(score),
        _classes(score),
        tag("div", *charts, class_="abreast"),
        *_segments(report.segments),
        tag("h2", "The tree"),
        _interactive_tree(tree, target_class),
        Markup(on_paper.markup),
        *_importances(report),
    ]
    if data:
        body += [tag("h2", "How the columns were read"), table(column_cells(data), "<<><", "wide")]
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8") + on_paper.style)),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _note(note: Note) -> Markup:
    kind = "warning" if note.is_warning else "note"
    return tag("p", f"{kind.capitalize()}: {note.text}", class_=kind)


def _metrics(score: Score) -> Markup:
    cells = [["metric", "the model", describe_baseline(score), ""]]
    for name in score.metrics:
        value = format_metric(name, score.metrics, score.std)
        baseline = format_metric(name, score.baseline_metrics) if name in score.baseline_metrics else ""
        cells.append([METRIC_NAMES[name], value, baseline, MEANINGS[name]])
    kind = "cheapest answer" if "cost" in score.metrics else "commonest class" if score.classes else "mean"
    return tag("div", table(cells, "<>><", "wide"), aside(f"The constant is the {kind} in training."))


def _classes(score: Score) -> Markup | None:
    """Return the metrics of each class beside the confusion matrix, or None in regression."""
    if not score.classes:
        return None
    rates = tag(
        "section",
        tag("h3", "Each class"),
        table(class_cells(score), "<>>>>"),
        aside("Precision: how often this prediction is right. Recall: how much of the class is found."),
    )
    matrix = tag(
        "section",
        tag("h3", "Confusion matrix"),
        *(_matrix(score) if is_matrix(score) else _commonest_errors(score)),
        aside(describe_counts(score)),
        class_="whole",
    )
    return tag("div", rates, matrix, class_="abreast" if len(score.classes) <= MAX_ABREAST else "")


def _matrix(score: Score) -> list[Markup | None]:
    """Return the confusion matrix, with each cell shaded by its fraction of its row."""
    labels, counts = class_labels(score), score.confusion_matrix()
    n_columns, longest = counts.shape[1], max(map(len, labels))
    is_numbered = longest > 3 and (n_columns > MAX_NAMED_COLUMNS or n_columns * longest > 32)
    headings = [str(index + 1) if is_numbered else label for index, label in enumerate(labels[:n_columns])]

    def cell(actual: int, predicted: int) -> Markup:
        n_rows = counts[actual, predicted]
        colour = "0 114 178" if actual == predicted else "213 94 0"
        shade = f"background: rgb({colour} / {0.55 * np.sqrt(n_rows / max(counts[actual].sum(), 1)):.2f})"
        title = f"{labels[actual]}, predicted as {labels[predicted]}"
        return tag("td", f"{n_rows:,}", title=title, style=shade, class_="" if n_rows else "zero")

    rows = [
        tag("tr", tag("th", f"{i + 1}.\xa0" * is_numbered + label), *(cell(i, j) for j in range(n_columns)))
        for i, label in enumerate(labels)
    ]
    head = tag("tr", tag("th", "actual \\ predicted"), *(tag("th", heading) for heading in headings))
    # The style sheet fits the type to this many characters.
    widths = [
        max(len(heading), len(f"{n:,}")) + 1 for heading, n in zip(headings, counts.max(0), strict=True)
    ]
    n_characters = sum(widths) + min(max(longest + 5, 10), 36)
    matrix = tag("table", tag("thead", head), tag("tbody", *rows), style=f"--characters: {n_characters}")
    shown = [
        tag("div", matrix, class_="matrix"),
        aside("Blue is right and orange is wrong, deeper for more of the actual class."),
    ]
    if sum(widths) <= PHONE_CHARACTERS:
        return shown
    return [
        tag("div", *shown, class_="not-on-phone"),
        tag("div", *_commonest_errors(score), class_="on-phone"),
    ]


def _commonest_errors(score: Score) -> list[Markup | None]:
    labels, counts = class_labels(score), score.confusion_matrix()
    np.fill_diagonal(counts, 0)
    pairs = np.argwhere(counts)[np.argsort(-counts[counts > 0], kind="stable")]
    cells = [[labels[i], labels[j], f"{counts[i, j]:,}"] for i, j in pairs[:MAX_ERRORS]]
    return [
        aside("There is no room for a matrix of so many classes. These are the commonest errors."),
        table([["actual", "predicted", "rows"], *cells], "<<>"),
        _and_more(len(pairs) - len(cells)),
    ]


def _segments(segments: Segments | None) -> list[Markup | None]:
    if segments is None:
        return []
    cells = segment_cells(segments)
    return [
        tag("h2", "Segments"),
        *(tag("p", paragraph) for paragraph in describe_segments(segments)),
        titled_table(cells),
        _and_more(len(segments.table) + 1 - len(cells)),
    ]


def _interactive_tree(tree: FirstTree, target_class: object) -> Markup:
    caption = f"This is the first of the forest's {tree.forest_size:,} trees. The scores are the forest's."
    frame = Markup(view(tree, height=780, target_class=target_class)._repr_html_())
    return tag("div", tag("p", caption) if tree.forest_size > 1 else None, frame, class_="interactive")


def _importances(report: Report) -> list[Markup | None]:
    importances = list(feature_importances(report.model).items())
    cells = [
        [name, f"{value:.1%}", tag("meter", value=f"{value:.4f}")]
        for name, value in importances[:MAX_IMPORTANCES]
    ]
    if not cells:
        return []
    return [
        tag("h2", "The most important columns"),
        table([["column", "importance", ""], *cells], "<><"),
        _and_more(len(importances) - len(cells)),
    ]


def _and_more(n_more: int) -> Markup | None:
    return aside(f"and {n_more:,} more") if n_more else None


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]

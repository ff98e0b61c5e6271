"""The report as one web page that needs no network."""

from __future__ import annotations

from importlib.resources import files

import jaxtree
from jaxtree._cli.reporting import wording
from jaxtree._cli.reporting.charts import pruning_chart, roc_chart
from jaxtree._cli.reporting.markup import Markup, tag
from jaxtree._cli.reporting.report import Report
from jaxtree._cli.reporting.scores import Score
from jaxtree._estimators.base import Model

MOST_IMPORTANT = 15
MEANINGS = {
    "accuracy": "The share of rows that get the right class.",
    "cost": "What the errors cost, for each row. Lower is better.",
    "kappa": "Agreement beyond chance: 0 is guessing, and 1 is perfect.",
    "roc_auc": "How well the probabilities rank the rows: 0.5 is guessing, and 1 is perfect.",
    "log_loss": "A penalty for being sure and wrong. Lower is better.",
    "r2": "The share of the variation that is explained: 0 is guessing the mean, and 1 is perfect.",
    "rmse": "The typical error, with large ones counting more.",
    "mae": "The mean error.",
}


def as_page(report: Report) -> str:
    model, score, data = report.model, report.score, report.fit.data if report.fit else None
    title = f"Predicting {report.target}"
    warnings = [*(data.warnings if data else []), wording.advise_on_rare_class(score, model)]
    body = [
        tag("h1", title),
        tag("p", f"{_sentence(wording.describe_task(data))} of {data.title}.") if data else None,
        tag("p", f"{wording.describe_model(model)}."),
        *(tag("p", _sentence(warning), class_="warning") for warning in warnings if warning),
        tag("h2", "Scores"),
        tag("p", f"Measured {wording.describe_rows(score)}."),
        _measures(score),
        _classes(score),
        tag("div", roc_chart(score), pruning_chart(model), class_="abreast"),
        tag("h2", "The tree"),
        *_tree(model),
        *_importances(model),
    ]
    if data:
        body += [tag("h2", "How the columns were read"), _table(wording.column_cells(data), "<<><")]
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8"))),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _measures(score: Score) -> Markup:
    cells = [["measure", "the model", wording.describe_guess(score), ""]]
    for name in score.measures:
        own = wording.figure(name, score.measures, score.spread)
        blind = wording.figure(name, score.guess_measures) if name in score.guess_measures else ""
        cells.append([wording.TITLES[name], own, blind, MEANINGS[name]])
    return _table(cells, "<>><")


def _classes(score: Score) -> Markup | None:
    if not score.classes:
        return None
    confusion = wording.confusion_cells(score)
    for index in range(1, score.answers.n_classes + 1) if wording.is_matrix(score) else ():
        confusion[index][index] = tag("mark", confusion[index][index])
    rates = tag(
        "section",
        tag("h3", "Each class"),
        _table(wording.class_cells(score), "<>>>>"),
        tag(
            "p",
            "Precision: how often this answer is right. Recall: how much of the class is found.",
            class_="aside",
        ),
    )
    matrix = tag(
        "section",
        tag("h3", "Confusion matrix"),
        _table(confusion, wording.confusion_sides(score)),
        tag("p", wording.describe_counts(score), class_="aside"),
    )
    return tag("div", rates, matrix, class_="abreast")


def _tree(model: Model) -> list[Markup]:
    trees = getattr(model, "estimators_", [model])
    frame = Markup(jaxtree.view(trees[0])._repr_html_())
    return (
        [tag("p", f"This is the first of the forest's {len(trees):,} trees."), frame]
        if len(trees) > 1
        else [frame]
    )


def _importances(model: Model) -> list[Markup]:
    shares = list(wording.important_columns(model).items())[:MOST_IMPORTANT]
    cells = [[name, f"{share:.1%}", tag("meter", value=f"{share:.4f}")] for name, share in shares]
    table = _table([["column", "share of the gain", ""], *cells], "<><")
    return [tag("h2", "The most important columns"), table] if shares else []


def _table(cells: wording.Cells, sides: str) -> Markup:
    """`sides` is as for `aligned`."""

    def row(name: str, texts: list[str]) -> Markup:
        each = zip(texts, sides, strict=True)
        return tag(
            "tr", *(tag(name, text, **({"class_": "number"} if side == ">" else {})) for text, side in each)
        )

    table = tag(
        "table", tag("thead", row("th", cells[0])), tag("tbody", *(row("td", one) for one in cells[1:]))
    )
    return tag("div", table, class_="scrolls")


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]

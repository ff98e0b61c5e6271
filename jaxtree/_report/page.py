"""The report as one web page. Its charts are inline SVG, so it needs neither matplotlib nor a network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from jaxtree._estimators.base import Model
from jaxtree._export import view
from jaxtree._export.plot import loss_name
from jaxtree._report.report import (
    METRIC_NAMES,
    FlatMatrix,
    Report,
    class_cells,
    class_labels,
    column_cells,
    confusion_cells,
    confusion_sides,
    describe_baseline,
    describe_counts,
    describe_model,
    describe_rows,
    describe_task,
    feature_importances,
    first_tree,
    format_metric,
    is_matrix,
)
from jaxtree._report.scoring import Score
from jaxtree._runtime.messages import printable
from jaxtree._tree import fitted_model

MAX_IMPORTANCES = 15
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
    body = [
        tag("h1", title),
        tag("p", f"{_sentence(describe_task(data))} of {data.title}.") if data else None,
        tag("p", f"{describe_model(model)}."),
        *(tag("p", _sentence(warning), class_="warning") for warning in report.warnings()),
        tag("h2", "Scores"),
        tag("p", f"Measured {describe_rows(score)}."),
        _metrics(score),
        _classes(score),
        tag("div", _roc_chart(score), _pruning_chart(model), class_="abreast"),
        tag("h2", "The tree"),
        *_tree(model),
        *_importances(model),
    ]
    if data:
        body += [tag("h2", "How the columns were read"), _table(column_cells(data), "<<><")]
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8"))),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _metrics(score: Score) -> Markup:
    cells = [["metric", "the model", describe_baseline(score), ""]]
    for name in score.metrics:
        value = format_metric(name, score.metrics, score.std)
        baseline = format_metric(name, score.baseline_metrics) if name in score.baseline_metrics else ""
        cells.append([METRIC_NAMES[name], value, baseline, MEANINGS[name]])
    return _table(cells, "<>><")


def _classes(score: Score) -> Markup | None:
    """Return the metrics of each class beside the confusion matrix, or None in regression."""
    if not score.classes:
        return None
    confusion = confusion_cells(score)
    for index in range(1, score.predictions.n_classes + 1) if is_matrix(score) else ():
        confusion[index][index] = tag("mark", confusion[index][index])
    rates = tag(
        "section",
        tag("h3", "Each class"),
        _table(class_cells(score), "<>>>>"),
        tag(
            "p",
            "Precision: how often this prediction is right. Recall: how much of the class is found.",
            class_="aside",
        ),
    )
    matrix = tag(
        "section",
        tag("h3", "Confusion matrix"),
        _table(confusion, confusion_sides(score)),
        tag("p", describe_counts(score), class_="aside"),
    )
    return tag("div", rates, matrix, class_="abreast")


def _tree(model: Model) -> list[Markup]:
    n_trees = len(fitted_model(model).trees)
    caption = [tag("p", f"This is the first of the forest's {n_trees:,} trees.")] if n_trees > 1 else []
    return [*caption, Markup(view(first_tree(model))._repr_html_())]


def _importances(model: Model) -> list[Markup]:
    largest = list(feature_importances(model).items())[:MAX_IMPORTANCES]
    cells = [[name, f"{value:.1%}", tag("meter", value=f"{value:.4f}")] for name, value in largest]
    table = _table([["column", "importance", ""], *cells], "<><")
    return [tag("h2", "The most important columns"), table] if largest else []


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


# HTML


class Markup(str):
    """Text that is HTML already, and is not escaped again."""


def tag(name: str, *children: str | None, **attributes: object) -> Markup:
    """Return an element, with all text escaped unless it is `Markup`.

    In an attribute's name an underscore stands for a hyphen, and a last one is dropped, as in class_.
    """
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    content = (
        child if isinstance(child, Markup) else escape(printable(child)) for child in children if child
    )
    return Markup(f"<{name}{''.join(pairs)}>{''.join(content)}</{name}>")


def _table(cells: FlatMatrix, sides: str) -> Markup:
    """Return a table. `sides` aligns each column: < is left and > is right."""
    styles = [{"class_": "number"} if side == ">" else {} for side in sides]

    def row(name: str, texts: list[str]) -> Markup:
        return tag("tr", *(tag(name, text, **style) for text, style in zip(texts, styles, strict=True)))

    head, body = tag("thead", row("th", cells[0])), tag("tbody", *(row("td", texts) for texts in cells[1:]))
    return tag("div", tag("table", head, body), class_="scrolls")


# Charts

WIDTH, HEIGHT = 460, 340
LEFT, RIGHT, TOP, BOTTOM = 66, 446, 12, 292  # of the area inside the axes
MAX_CURVES = 6  # the style sheet has as many colours


def _roc_chart(score: Score) -> Markup | None:
    """Return the ROC curve of the rarer of two classes, or those of the largest of more classes."""
    predictions, labels = score.predictions, class_labels(score)
    drawn = [index for index, each in enumerate(score.classes) if not np.isnan(each.roc_auc)]
    drawn.sort(key=lambda index: -score.classes[index].prevalence)
    drawn = drawn[-1:] if len(labels) == 2 else sorted(drawn[:MAX_CURVES])
    if not drawn:
        return None
    ticks = np.linspace(0, 1, 6).tolist()
    chart = Chart(Axis("false positive rate", ticks), Axis("true positive rate (recall)", ticks))
    lines, legend = [chart.line([0, 1], [0, 1], "chance")], {}
    for number, index in enumerate(drawn):
        *rates, _ = roc_curve(
            predictions.actual == index,
            predictions.probabilities[:, index],
            sample_weight=predictions.weights,
        )
        lines.append(chart.line(rates[0], rates[1], f"curve{number}"))
        legend[f"curve{number}"] = f"{labels[index]}: AUC {score.classes[index].roc_auc:.4f}"
    return chart.figure("ROC curve" + (", all folds together" if score.folds else ""), lines, legend)


def _pruning_chart(model: Model) -> Markup | None:
    """Return the validation loss against the number of leaves, or None without a pruning path."""
    if not hasattr(model, "pruning_path_"):
        return None
    path = model.pruning_path_
    leaves, loss = path["n_leaves"].to_numpy(), path["validation_loss"].to_numpy()
    error = np.nan_to_num(path["validation_se"].to_numpy())
    chart = Chart(
        Axis("leaves", _log_ticks(leaves.max()), np.log),
        Axis(loss_name(fitted_model(model)), _linear_ticks((loss - error).min(), (loss + error).max())),
    )
    chosen = np.abs(leaves - fitted_model(model).trees[0].n_leaves).argmin()
    lines = [
        chart.line([*leaves, *leaves[::-1]], [*(loss - error), *(loss + error)[::-1]], "band"),
        chart.line(leaves, loss, "curve0"),
        chart.line([leaves[chosen]] * 2, [chart.y.ticks[0], chart.y.ticks[-1]], "curve1"),
    ]
    legend = {
        "curve0": "loss on rows held out" + (", ± one standard error" if error.any() else ""),
        "curve1": f"the chosen size: {leaves[chosen]:,}",
    }
    return chart.figure("Pruning curve", lines, legend)


class Axis(NamedTuple):
    """One axis of a chart."""

    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray

    def positions(self, values: Sequence[float] | np.ndarray, start: int, end: int) -> np.ndarray:
        """Return the pixel positions of values on an axis that runs from `start` to `end`."""
        ends = self.scale(np.array([self.ticks[0], self.ticks[-1]], float))
        return np.interp(self.scale(np.asarray(values, float)), ends, [start, end]).round(1)


class Chart(NamedTuple):
    """A line chart."""

    x: Axis
    y: Axis

    def line(self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, style: str) -> Markup:
        """Return a line through the points, with the CSS class `style`."""
        points = zip(self.x.positions(x, LEFT, RIGHT), self.y.positions(y, BOTTOM, TOP), strict=True)
        distinct = (point for point, _ in itertools.groupby(points))
        return tag("polyline", points=" ".join(f"{a:g},{b:g}" for a, b in distinct), class_=style)

    def figure(self, title: str, lines: Sequence[Markup], legend: dict[str, str]) -> Markup:
        """Return the lines with axes, a title and a legend, which has the label of each style."""
        marks = []
        for tick, position in zip(self.x.ticks, self.x.positions(self.x.ticks, LEFT, RIGHT), strict=True):
            marks += [self.line([tick, tick], [self.y.ticks[0], self.y.ticks[-1]], "grid")]
            marks += [tag("text", f"{tick:,g}", x=position, y=BOTTOM + 18, class_="middle")]
        for tick, position in zip(self.y.ticks, self.y.positions(self.y.ticks, BOTTOM, TOP), strict=True):
            marks += [self.line([self.x.ticks[0], self.x.ticks[-1]], [tick, tick], "grid")]
            marks += [tag("text", f"{tick:.4g}", x=LEFT - 6, y=position + 4, class_="end")]
        marks += [tag("text", self.x.title, x=(LEFT + RIGHT) / 2, y=HEIGHT - 8, class_="middle")]
        turn = f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)"
        marks += [tag("text", self.y.title, transform=turn, class_="middle")]
        picture = tag("svg", *marks, *lines, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
        keys = tag(
            "ul", *(tag("li", words, class_=style) for style, words in legend.items()), class_="legend"
        )
        return tag("figure", tag("h3", title), picture, keys)


def _log_ticks(most: int) -> list[float]:
    steps = (1, 2, 5) if most <= 500 else (1,)
    ticks = [float(step * 10**power) for power in range(12) for step in steps]
    return ticks[: max(int(np.searchsorted(ticks, most)), 1) + 1]


def _linear_ticks(low: float, high: float) -> list[float]:
    span = (high - low) or abs(high) or 1.0
    step = next(step for m in (1, 2, 5, 10) if (step := m * 10 ** np.floor(np.log10(span / 5))) * 6 >= span)
    first = np.floor(low / step)
    return (step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)).tolist()

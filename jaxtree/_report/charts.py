"""The report's charts, as inline SVG, so that it needs neither matplotlib nor a network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from jaxtree._estimators.base import Model
from jaxtree._export.plot import loss_name
from jaxtree._export.wording import plain_number
from jaxtree._report.markup import Markup, tag
from jaxtree._report.report import class_labels
from jaxtree._report.scoring import Score
from jaxtree._tree import fitted_model

WIDTH, HEIGHT = 460, 340
TOP, BOTTOM = 12, 292  # of the area inside the axes
DIGIT = 7.7  # the width of a character of a tick's label
DOT = 4  # the spacing of the dots in a scatter plot
MAX_CURVES = 6  # the style sheet has as many colours


def roc_chart(score: Score) -> Markup | None:
    """Return the ROC curve of the rarer of two classes, or those of the largest of more classes."""
    predictions, labels = score.predictions, class_labels(score)
    drawn = [index for index, each in enumerate(score.classes) if not np.isnan(each.roc_auc)]
    drawn.sort(key=lambda index: -score.classes[index].prevalence)
    n_more = max(len(drawn) - MAX_CURVES, 0)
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
    if n_more:
        legend["more"] = f"and {n_more:,} more classes, which are smaller"
    return chart.figure("ROC curve" + (", all folds together" if score.folds else ""), lines, legend)


def predictions_chart(score: Score, target: str) -> Markup | None:
    """Return a regressor's predictions against the true values. Samples that are close share a dot."""
    if score.classes:
        return None
    is_scored = score.predictions.weights > 0
    actual, predicted = score.predictions.actual[is_scored], score.predictions.predicted[is_scored]
    ticks = _linear_ticks(min(actual.min(), predicted.min()), max(actual.max(), predicted.max()))
    chart = Chart(Axis(f"actual {target}", ticks), Axis("predicted", ticks))
    x, y = chart.x.positions(actual, chart.left, chart.right), chart.y.positions(predicted, BOTTOM, TOP)
    cells, counts = np.unique(np.rint(x / DOT) * HEIGHT + np.rint(y / DOT), return_counts=True)
    opacities = 0.3 + 0.7 * np.log(counts) / np.log(max(counts.max(), 4))
    dots = [
        tag(
            "circle", cx=DOT * int(cell // HEIGHT), cy=DOT * int(cell % HEIGHT), r=2, opacity=f"{opacity:.2f}"
        )
        for cell, opacity in zip(cells, opacities, strict=True)
    ]
    ends = [ticks[0], ticks[-1]]
    legend = {"dots": "rows, darker where there are more", "chance": "a perfect prediction"}
    return chart.figure("Predicted against actual", [*dots, chart.line(ends, ends, "chance")], legend)


def pruning_chart(model: Model) -> Markup | None:
    """Return the validation loss against the number of leaves, or None without a pruning path."""
    if not hasattr(model, "pruning_path_"):
        return None
    path = model.pruning_path_
    leaves, loss = path["n_leaves"].to_numpy(), path["validation_loss"].to_numpy()
    error = np.nan_to_num(path["validation_se"].to_numpy())
    low, high, name = loss - error, loss + error, loss_name(fitted_model(model))
    if fitted_model(model).outputs.classes is None:  # in the target's unit, as the report's RMSE is
        (low, loss, high), name = np.sqrt(np.clip([low, loss, high], 0, None)), f"root {name}"
    ticks = _linear_ticks(low.min(), high.max())
    chart = Chart(Axis("leaves", _log_ticks(leaves.max()), np.log), Axis(name, ticks))
    chosen = np.abs(leaves - fitted_model(model).trees[0].n_leaves).argmin()
    lines = [
        chart.line([*leaves, *leaves[::-1]], [*low, *high[::-1]], "band"),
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

    @property
    def labels(self) -> list[str]:
        return [plain_number(tick, 12) for tick in self.ticks]

    @property
    def label_width(self) -> float:
        return DIGIT * max(map(len, self.labels))

    def positions(self, values: Sequence[float] | np.ndarray, start: float, end: float) -> np.ndarray:
        """Return the pixel positions of values on an axis that runs from `start` to `end`."""
        ends = self.scale(np.array([self.ticks[0], self.ticks[-1]], float))
        return np.interp(self.scale(np.asarray(values, float)), ends, [start, end]).round(1)


class Chart(NamedTuple):
    """A chart of lines or dots."""

    x: Axis
    y: Axis

    @property
    def left(self) -> int:
        """Where the area inside the axes starts."""
        return round(30 + self.y.label_width)

    @property
    def right(self) -> int:
        return round(WIDTH - 2 - self.x.label_width / 2)

    def line(self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, style: str) -> Markup:
        """Return a line through the points, with the CSS class `style`."""
        points = zip(
            self.x.positions(x, self.left, self.right), self.y.positions(y, BOTTOM, TOP), strict=True
        )
        distinct = (point for point, _ in itertools.groupby(points))
        return tag("polyline", points=" ".join(f"{a:g},{b:g}" for a, b in distinct), class_=style)

    def figure(self, title: str, lines: Sequence[Markup], legend: dict[str, str]) -> Markup:
        """Return the lines with axes, a title and a legend, which has the label of each style."""
        x, y = self
        marks = [self.line([tick, tick], [y.ticks[0], y.ticks[-1]], "grid") for tick in x.ticks]
        marks += [self.line([x.ticks[0], x.ticks[-1]], [tick, tick], "grid") for tick in y.ticks]
        across = x.positions(x.ticks, self.left, self.right)
        step = int((x.label_width + DIGIT) // np.diff(across).min()) + 1  # so that no labels overlap
        for label, position in zip(x.labels[::step], across[::step], strict=True):
            marks += [tag("text", label, x=position, y=BOTTOM + 18, class_="middle")]
        for label, position in zip(y.labels, y.positions(y.ticks, BOTTOM, TOP), strict=True):
            marks += [tag("text", label, x=self.left - 6, y=position + 4, class_="end")]
        marks += [tag("text", x.title, x=(self.left + self.right) / 2, y=HEIGHT - 8, class_="middle")]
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
    span = max(high - low, 1e-9 * abs(high)) if high > low else abs(high) or 1.0
    step = next(step for m in (1, 2, 5, 10) if (step := m * 10 ** np.floor(np.log10(span / 5))) * 6 >= span)
    first = np.floor(low / step)
    return (step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)).tolist()

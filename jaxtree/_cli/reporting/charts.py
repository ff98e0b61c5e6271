"""Line charts as SVG, so that the page needs neither matplotlib nor a network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from jaxtree._cli.reporting.markup import Markup, tag
from jaxtree._cli.reporting.scores import Score
from jaxtree._cli.reporting.wording import labels_of
from jaxtree._estimators.base import Model
from jaxtree._export.plot import loss_name

WIDTH, HEIGHT = 460, 340
LEFT, RIGHT, TOP, BOTTOM = 66, 446, 12, 292  # of the area inside the axes
MOST_CURVES = 6  # the style sheet has as many colours


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float]  # the first and the last are its ends
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray

    def places(self, values: Sequence[float] | np.ndarray, start: int, end: int) -> np.ndarray:
        ends = self.scale(np.array([self.ticks[0], self.ticks[-1]], float))
        return np.interp(self.scale(np.asarray(values, float)), ends, [start, end]).round(1)


class Chart(NamedTuple):
    x: Axis
    y: Axis

    def line(self, x: Sequence[float] | np.ndarray, y: Sequence[float] | np.ndarray, style: str) -> Markup:
        points = zip(self.x.places(x, LEFT, RIGHT), self.y.places(y, BOTTOM, TOP), strict=True)
        distinct = (point for point, _ in itertools.groupby(points))
        return tag("polyline", points=" ".join(f"{a:g},{b:g}" for a, b in distinct), class_=style)

    def figure(self, title: str, lines: Sequence[Markup], legend: dict[str, str]) -> Markup:
        """`legend` has the words for each style."""
        marks = []
        for tick, place in zip(self.x.ticks, self.x.places(self.x.ticks, LEFT, RIGHT), strict=True):
            marks += [self.line([tick, tick], [self.y.ticks[0], self.y.ticks[-1]], "grid")]
            marks += [tag("text", f"{tick:,g}", x=place, y=BOTTOM + 18, class_="middle")]
        for tick, place in zip(self.y.ticks, self.y.places(self.y.ticks, BOTTOM, TOP), strict=True):
            marks += [self.line([self.x.ticks[0], self.x.ticks[-1]], [tick, tick], "grid")]
            marks += [tag("text", f"{tick:.4g}", x=LEFT - 6, y=place + 4, class_="end")]
        marks += [tag("text", self.x.title, x=(LEFT + RIGHT) / 2, y=HEIGHT - 8, class_="middle")]
        turn = f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)"
        marks += [tag("text", self.y.title, transform=turn, class_="middle")]
        picture = tag("svg", *marks, *lines, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
        keys = tag(
            "ul", *(tag("li", words, class_=style) for style, words in legend.items()), class_="legend"
        )
        return tag("figure", tag("h3", title), picture, keys)


def roc_chart(score: Score) -> Markup | None:
    """Of two classes, the rarer one's curve; of more, the largest ones' curves, each against the rest."""
    answers, labels = score.answers, labels_of(score)
    drawn = [index for index, one in enumerate(score.classes) if not np.isnan(one.roc_auc)]
    drawn.sort(key=lambda index: -score.classes[index].share)
    drawn = drawn[-1:] if len(labels) == 2 else sorted(drawn[:MOST_CURVES])
    if not drawn:
        return None
    fifths = np.linspace(0, 1, 6).tolist()
    chart = Chart(Axis("false positive rate", fifths), Axis("true positive rate (recall)", fifths))
    lines, legend = [chart.line([0, 1], [0, 1], "chance")], {}
    for number, index in enumerate(drawn):
        *rates, _ = roc_curve(
            answers.actual == index, answers.shares[:, index], sample_weight=answers.weights
        )
        lines.append(chart.line(rates[0], rates[1], f"curve{number}"))
        legend[f"curve{number}"] = f"{labels[index]}: AUC {score.classes[index].roc_auc:.4f}"
    return chart.figure("ROC curve" + (", all folds together" if score.folds else ""), lines, legend)


def pruning_chart(model: Model) -> Markup | None:
    if not hasattr(model, "pruning_path_"):
        return None
    path = model.pruning_path_
    leaves, loss = path["n_leaves"].to_numpy(), path["validation_loss"].to_numpy()
    error = np.nan_to_num(path["validation_se"].to_numpy())
    chart = Chart(
        Axis("leaves", _rising_ticks(leaves.max()), np.log),
        Axis(loss_name(model), _even_ticks((loss - error).min(), (loss + error).max())),
    )
    chosen = np.abs(leaves - model._trees[0].n_leaves).argmin()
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


def _rising_ticks(most: int) -> list[float]:
    steps = (1, 2, 5) if most <= 500 else (1,)
    ticks = [float(step * 10**power) for power in range(12) for step in steps]
    return ticks[: max(int(np.searchsorted(ticks, most)), 1) + 1]


def _even_ticks(low: float, high: float) -> list[float]:
    span = (high - low) or abs(high) or 1.0
    step = next(step for m in (1, 2, 5, 10) if (step := m * 10 ** np.floor(np.log10(span / 5))) * 6 >= span)
    first = np.floor(low / step)
    return (step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)).tolist()

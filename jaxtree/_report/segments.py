"""The report's segment table: a tree's leaves on the scored samples, beside their training figures."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtree._estimators.base import Model
from jaxtree._export.arguments import Unwrapped
from jaxtree._export.rules import segment_table
from jaxtree._export.segments import NodeSums, rarer_class, sum_encoded
from jaxtree._export.wording import ClassOutcome, Wording, percent, plain_number
from jaxtree._io.dataset import Dataset
from jaxtree._io.messages import collect_notes, count
from jaxtree._runtime.messages import told_apart
from jaxtree._tree import fitted_model

MAX_SEGMENTS = 60  # a tree with more leaves is cut at a depth


class Segments(NamedTuple):
    """A segment table, as `export_rules` gives it, with how it was made."""

    table: pd.DataFrame
    wording: Wording
    is_training: bool  # whether the samples are those that the tree was fitted on

    @property
    def target_class(self) -> object:
        """The class whose rate is given, or None."""
        outcome = self.wording.outcomes[0]
        has_target = isinstance(outcome, ClassOutcome) and outcome.target is not None
        return outcome.names[outcome.target] if has_target else None  # type: ignore[union-attr, index]


def find_segments(model: Model, data: Dataset, is_training: bool = False) -> Segments | None:
    """Return a tree's segment table on a dataset, read in batches. A forest has none."""
    fitted = fitted_model(model)
    if fitted.is_forest:
        return None
    tree, target = fitted.trees[0], rarer_class(fitted)
    n_leaves = 1 + np.cumsum([(tree.n_children[level] - 1).clip(0).sum() for level in tree.levels])
    depth = max(int((n_leaves <= MAX_SEGMENTS).sum()), 1)
    wording = Wording(
        Unwrapped(fitted),
        max_depth=depth if depth < tree.max_depth else None,
        target_class=None if target is None else tree.classes.tolist()[target],
    )
    targets = data.y
    if data.classes is not None:
        index_of = {label: index for index, label in enumerate(tree.classes.tolist())}
        targets = np.array([index_of.get(label, -1) for label in data.classes.tolist()], np.int16)[data.y]
    parts = (
        sum_encoded(
            wording,
            tree.schema.encode(X),
            targets[rows],
            None if data.weights is None else data.weights[rows],
        )
        for X, rows in data.iter_batches()
    )
    # Reading a large dataset again would repeat what was said when it was scored.
    with collect_notes(lambda _: None), warnings.catch_warnings(action="ignore"):
        sums = reduce(NodeSums.plus, parts)
    return Segments(segment_table(wording, sums, data.weights is not None), wording, is_training)


def describe_segments(segments: Segments) -> list[str]:
    """Return the paragraphs that introduce the table."""
    table, wording = segments.table, segments.wording
    name = (wording.target_names or ["the target"])[0]
    if wording.classes is None:
        measure, whole = f"mean of {name}", f"the sum of {name}"
    elif segments.target_class is None:
        measure, whole = "rate of the class that it predicts", "that class"
    else:
        label = wording.outcomes[0].nouns[wording.outcomes[0].target]  # type: ignore[union-attr, index]
        measure, whole = f"rate of {label}", label
    paragraphs = [
        f"Each leaf has its {measure}, with a 95% interval, and is ranked by the model's prediction. Lift "
        f"compares it with all the rows, and captured is how much of {whole} the leaves so far hold."
    ]
    if segments.is_training:
        paragraphs.append(
            "These are the training rows, so the figures are optimistic. To check the leaves on other rows, "
            "give --test, or use jaxtree evaluate."
        )
    else:
        paragraphs.append(
            f"The population stability index of the leaves' shares is {table.attrs['psi']:.3f}. By the usual "
            "rule, under 0.1 is stable and over 0.25 is a large shift. Few rows for each leaf raise it too."
        )
    if "weight" in table:
        paragraphs.append("Shares and the figures that follow them are by weight.")
    if "if_missing" in table:
        paragraphs.append("A row that lacks a split's value counts in part in each of its branches.")
    if wording.max_depth is not None:
        paragraphs.append(
            f"The tree has {count(wording.tree.n_leaves, 'leaf', 'leaves')}, so the nodes at depth "
            f"{wording.max_depth} stand for those below them."
        )
    return paragraphs


def segment_cells(segments: Segments) -> list[list[str]]:
    """Return the table as text, with its heading first."""
    table, is_regression = segments.table[:MAX_SEGMENTS], segments.wording.classes is None

    def cells(name: str, text: Callable[[float], str]) -> list[str]:
        return ["-" if not math.isfinite(value) else text(value) for value in table[name]]

    def share(value: float) -> str:
        return percent(value, 1) if 0 <= value <= 1 else f"{value:.1%}"

    def number(value: float) -> str:
        return plain_number(float(segments.wording.outcomes[0].quantity(value)), 15)  # type: ignore[union-attr]

    def rows(value: float) -> str:
        return f"{value:,.1f}".removesuffix(".0")

    name, text = ("mean", number) if is_regression else ("rate", share)
    intervals = zip(cells(f"{name}_low", text), cells(f"{name}_high", text), strict=True)
    titles = table["conditions"].tolist()
    if not is_regression:
        titles = list(map("{} → {}".format, titles, told_apart(table["prediction"].tolist())))
    columns = {
        "conditions": titles,
        "node": cells("leaf", str),
        "rows": cells("n_samples", rows),
        "share": cells("share", share),
        name: cells(name, text),
        "interval": ["-" if low == "-" else f"{low} to {high}" for low, high in intervals],
        "lift": cells("lift", "{:.2f}".format),
        "captured": cells("cumulative_capture", share),
    }
    if not segments.is_training:
        columns |= {
            "training rows": cells("train_n_samples", rows),
            "training share": cells("train_share", share),
            f"training {name}": cells(f"train_{name}", text),
        }
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]

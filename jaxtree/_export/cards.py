"""The content of a tree's picture: a coloured card for each node, and which nodes to hide in a large tree."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from jaxtree._export.arguments import check_flags
from jaxtree._export.wording import (
    ClassOutcome,
    Condition,
    RegressionOutcome,
    Wording,
    caveats,
    describe_boxes,
    format_row_count,
    impurity_name,
    percent,
)

LINE_WIDTH = 24  # in Latin letters
THRESHOLD_WIDTH = 26  # any number after its comparison operator, so that none is broken
MAX_LINES = 4
MAX_LISTED = 8  # categories on a branch
MIN_BRANCHES = 6  # a split is shown with at least this many of its heaviest branches


INK, FAINT_INK, LINE, WHITE = "#1f2933", "#323f4b", "#9aa5b1", "#ffffff"
# Okabe and Ito's colours, which stay apart for colour-blind readers, then a few more.
COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#8E6BBF", "#8C8C8C")
ORANGE, BLUE, RED = COLOURS[0], COLOURS[1], COLOURS[6]
N_SWATCHES = 5  # in the key of a scale


@dataclass(frozen=True)
class PictureOptions:
    """The keywords that `plot_tree` and `export_graphviz` share."""

    label: str = "all"
    filled: bool = True
    impurity: bool = False
    node_ids: bool = False
    proportion: bool = False
    rounded: bool = True
    legend: bool = True
    special_characters: bool = True

    def __post_init__(self) -> None:
        if self.label not in ("all", "root", "none"):
            raise ValueError(f'label must be "all", "root" or "none", not {self.label!r}.')
        check_flags(**{name: value for name, value in vars(self).items() if name != "label"})


@dataclass(frozen=True)
class Card:
    """The box of one node, with the label of the branch that leads to it."""

    name: str  # the node's id; for the card that stands for a node's hidden branches, that and a +
    parent: int  # an index into the cards, where parents come first; -1 for the root
    branch: list[str]  # lines of text, like the next three
    missing: list[str]
    title: list[str]
    details: list[str]
    fill: str = WHITE
    is_split: bool = False
    is_truncated: bool = False


class Legend(NamedTuple):
    """The colour key and the notes under a picture."""

    swatches: list[tuple[str | None, str]]  # a colour and its label; the first is the heading, and has none
    notes: list[str]


class Picture(NamedTuple):
    """Everything that Graphviz or matplotlib has to draw."""

    cards: list[Card]
    legend: Legend


class PictureBuilder:
    """Builds a tree's picture at any level of detail: from the root at step 0 to all nodes at `n_steps`."""

    def __init__(self, wording: Wording, options: PictureOptions) -> None:
        self.wording, self.options = wording, options
        self._ellipsis = "…" if options.special_characters else "..."
        tree = wording.tree
        # Each step expands the heaviest hidden split, or adds one more branch of a multiway split.
        nodes = np.arange(1, wording.n_shown)
        parents = tree.parent[nodes]
        rank = np.empty(len(nodes), np.int64)
        rank[np.lexsort((-tree.weight[nodes], parents))] = nodes - tree.first_child[parents]
        is_main = (rank < MIN_BRANCHES) | (tree.n_children[parents] == MIN_BRANCHES + 1)
        revealed_by, which = np.unique(np.where(is_main, parents, nodes), return_inverse=True)
        order = np.argsort(np.argsort(-tree.weight[revealed_by], kind="stable"))
        self.n_steps = len(revealed_by)
        self._step_of = np.r_[0, order[which] + 1]

    def picture(self, step: int, depth: int | None = None) -> Picture:
        """Return the picture of the nodes that are shown at `step`, down to `depth`."""
        wording = self.wording
        is_shown = self._step_of <= step
        is_shown[wording.n_shown if depth is None else wording.tree.levels[depth].stop :] = False
        nodes, parents = [0], [-1]
        for index, node in enumerate(nodes):
            shown = [child for child in wording.children(node) if is_shown[child]]
            nodes += shown
            parents += [index] * len(shown)
        colouring, splits = colour_nodes(wording, nodes), set(parents[1:])
        cards = [
            self._card(node, parents[index], colouring.fills[index], is_split=index in splits)
            for index, node in enumerate(nodes)
        ]
        # These come last, so that each is drawn after its siblings.
        for index in sorted(splits):
            if hidden := [child for child in wording.children(nodes[index]) if not is_shown[child]]:
                title = f"{self._ellipsis} {len(hidden):,} more branch{'es' * (len(hidden) > 1)}"
                rows = self._row_count(wording.tree.n_samples[hidden].sum())
                cards.append(Card(f"{nodes[index]}+", index, [], [], [title], [rows], is_truncated=True))

        legend = Legend([], [])
        if self.options.legend and self.options.filled:
            key = [(None, colouring.meaning + ":"), *colouring.swatches]
            legend.swatches.extend((colour, self._clip(label, 2 * LINE_WIDTH)) for colour, label in key)
        if self.options.legend:
            truncation = " A dashed box hides more of the tree." * any(card.is_truncated for card in cards)
            legend.notes.extend(
                [describe_boxes(wording) + truncation, *caveats(wording, [nodes[i] for i in splits])]
            )
        return Picture(cards, legend)

    def _card(self, node: int, parent: int, fill: str, is_split: bool) -> Card:
        wording, tree = self.wording, self.wording.tree
        branch, missing = [], []
        if node:
            feature, condition = wording.branch(node)
            branch = branch_lines(wording, feature, condition, MAX_LINES, self.options.special_characters)
            missing = wrap(wording.missing(node, condition))
        title = wording.names[tree.feature[node]] if is_split else wording.prediction(node)
        lines = [line for detail in self._details(node, is_split) for line in self._wrap(detail)]
        if is_truncated := not (is_split or tree.is_leaf[node]):
            lines.append(f"{self._ellipsis} {wording.leaves_below[node]:,} leaves")
        fill = fill if self.options.filled else WHITE
        return Card(
            str(node), parent, branch, missing, self._wrap(title), lines, fill, is_split, is_truncated
        )

    def _details(self, node: int, is_split: bool) -> list[str]:
        """Return the lines under a card's title."""
        wording, options = self.wording, self.options
        is_labelled = options.label == "all" or (options.label == "root" and node == 0)
        rows = self._row_count(wording.tree.n_samples[node])
        details = [
            rows if is_labelled else rows.split()[0],
            *(wording.summary(node, "\n").split("\n") if is_split else wording.support(node)[1:]),
        ]
        if options.impurity:
            impurity = abs(wording.tree.impurity[node])
            value = f"{impurity:.3g}" if impurity < 1000 else f"{impurity:,.0f}"
            value = value if wording.decimals is None else f"{impurity:,.{wording.decimals}f}"
            details.append(f"{impurity_name(wording.source.model)} {value}" if is_labelled else value)
        if options.node_ids:
            details.append(f"node {node}" if is_labelled else f"#{node}")
        return details

    def _row_count(self, n_rows: float) -> str:
        if self.options.proportion:
            return f"{percent(n_rows / self.wording.tree.n_samples[0], 1)} of rows"
        return format_row_count(n_rows)

    def _wrap(self, text: str) -> list[str]:
        return wrap(text, ellipsis=self._ellipsis)

    def _clip(self, text: str, width: int) -> str:
        return text if len(text) <= width else text[:width] + self._ellipsis


def branch_lines(
    wording: Wording, feature: int, condition: Condition, max_lines: int, special_characters: bool = True
) -> list[str]:
    """Return the lines of a branch's label, listing as many categories as fit."""
    ellipsis, signs = ("…", {"<=": "≤", "!=": "≠"}) if special_characters else ("...", {})
    width = LINE_WIDTH if condition.among or condition.excluded else THRESHOLD_WIDTH
    for max_listed in range(MAX_LISTED, 0, -1):
        sign, _, value = wording.comparison(feature, condition, max_listed, ellipsis).partition(" ")
        lines = wrap(value if sign == "=" else f"{signs.get(sign, sign)} {value}", width, max_lines, ellipsis)
        if not lines[-1].endswith(ellipsis):
            break
    return lines


def wrap(text: str, width: int = LINE_WIDTH, max_lines: int = MAX_LINES, ellipsis: str = "…") -> list[str]:
    """Break text into short lines, at spaces where possible. An ellipsis replaces what does not fit."""
    lines: list[str] = []
    while text and len(lines) < max_lines:
        head = text[: width + 1]
        ends = accumulate(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in head)
        end = bisect_right(list(ends), width)
        if end < len(text):
            after_gap = max(head.rfind(" ", 3, end + 1), head.rfind("_", 3, end)) + 1
            end = after_gap or end
        lines.append(text[:end].rstrip())
        text = text[end:]
    if text:
        lines[-1] += ellipsis
    return lines


class Colouring(NamedTuple):
    """The fill colours of some nodes, and their key."""

    fills: list[str]  # of the nodes that were asked for
    meaning: str
    swatches: list[tuple[str, str]]  # a colour and its label


def colour_nodes(wording: Wording, nodes: Sequence[int]) -> Colouring:
    """Colour the nodes by the first output. The scale spans only these nodes, so a picture uses all of it."""
    outcome = wording.outcomes[0]
    if isinstance(outcome, RegressionOutcome):
        colouring = _by_mean(outcome, nodes)
    elif outcome.target is None:
        colouring = _by_class(outcome, nodes)
    else:
        colouring = _by_rate(outcome.rates[nodes], f"Probability of {outcome.nouns[outcome.target]}")
    if wording.target_names:
        return colouring._replace(meaning=f"{colouring.meaning} ({wording.target_names[0]})")
    return colouring._replace(meaning=colouring.meaning + " (first output)" * (len(wording.outcomes) > 1))


def class_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _by_class(outcome: ClassOutcome, nodes: Sequence[int]) -> Colouring:
    """Colour by predicted class, more strongly for a purer node."""
    predicted, even = outcome.predicted[nodes].tolist(), 1 / max(len(outcome.names), 2)
    purities = ((outcome.rates[nodes] - even) / (1 - even)).clip(0)
    fills = [
        _tint(class_colour(index), 0.15 + 0.85 * p) for index, p in zip(predicted, purities, strict=True)
    ]
    shown = sorted(set(predicted))
    swatches = [(_tint(class_colour(index), 1), outcome.labels[index]) for index in shown]
    if len(shown) > len(COLOURS):
        swatches[len(COLOURS) :] = [(WHITE, f"{len(shown) - len(COLOURS):,} more, in the same colours")]
    return Colouring(fills, "Prediction, deeper where purer", swatches)


def _by_rate(rates: np.ndarray, meaning: str) -> Colouring:
    """Colour by the probability of the target class."""
    highest = float(rates.max())
    swatches = [
        (_tint(RED, level), percent(level * highest, 0 if highest > 0.1 else 2))
        for level in np.linspace(0, 1, N_SWATCHES if highest else 1)
    ]
    return Colouring([_tint(RED, rate / (highest or 1.0)) for rate in rates], meaning, swatches)


def _by_mean(outcome: RegressionOutcome, nodes: Sequence[int]) -> Colouring:
    """Colour blue below the overall mean, and orange above it."""
    means, overall = outcome.means[nodes].tolist(), float(outcome.means[0])
    lowest, highest = min(means), max(means)

    def fill(mean: float) -> str:
        colour, end = (BLUE, lowest) if mean < overall else (ORANGE, highest)
        # Halves cannot overflow.
        return _tint(colour, (mean / 2 - overall / 2) / ((end / 2 - overall / 2) or 1.0))

    marks = dict.fromkeys([lowest, overall, highest])
    labels = [outcome.quantity(mean) + (" (all rows)" if mean == overall else "") for mean in marks]
    return Colouring(
        list(map(fill, means)), outcome.noun.capitalize(), list(zip(map(fill, marks), labels, strict=True))
    )


def _tint(colour: str, strength: float) -> str:
    """Blend a colour with white. Dark text is still easy to read on it at full strength."""
    opacity = 0.03 + 0.62 * strength
    return "#" + "".join(f"{round(255 - opacity * (255 - level)):02x}" for level in bytes.fromhex(colour[1:]))

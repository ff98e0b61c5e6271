"""What a picture of a tree shows: a card for each node, and which nodes give way when there are too many."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from jaxtree._export.arguments import check_flags
from jaxtree._export.colours import WHITE, colour_nodes
from jaxtree._export.legend import caveats, how_to_read_boxes
from jaxtree._export.outcomes import impurity_name, percent
from jaxtree._export.wording import Condition, Wording, count_of_rows

LINE_WIDTH = 24  # in Latin letters
THRESHOLD_WIDTH = 26  # any number after its sign of comparison, so that none is broken
MOST_LINES = 4
MOST_LISTED = 8  # categories on a branch
KEPT_TOGETHER = 6  # a test is shown with at least this many of its heaviest branches


@dataclass(frozen=True)
class Look:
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
    name: str  # the node's id; for the card that stands for a node's hidden branches, that and a +
    parent: int  # an index into the cards, where parents come first; -1 for the root
    branch: list[str]  # lines of text, like the next three
    missing: list[str]
    title: list[str]
    details: list[str]
    fill: str = WHITE
    is_test: bool = False
    is_cut: bool = False


class Legend(NamedTuple):
    swatches: list[tuple[str | None, str]]  # a colour and its label; the first is the heading, and has none
    notes: list[str]


class Picture(NamedTuple):
    cards: list[Card]
    legend: Legend


class Deck:
    """The pictures of a tree at any level of detail, from the root alone at step 0 to all at `n_steps`."""

    def __init__(self, wording: Wording, look: Look) -> None:
        self.wording, self.look = wording, look
        self._ellipsis = "…" if look.special_characters else "..."
        tree = wording.tree
        # Each step opens the heaviest closed test, or adds one more of a wide test's branches.
        nodes = np.arange(1, wording.n_shown)
        parents = tree.parent[nodes]
        rank = np.empty(len(nodes), np.int64)
        rank[np.lexsort((-tree.weight[nodes], parents))] = nodes - tree.first_child[parents]
        is_main = (rank < KEPT_TOGETHER) | (tree.n_children[parents] == KEPT_TOGETHER + 1)
        comes_with, which = np.unique(np.where(is_main, parents, nodes), return_inverse=True)
        turn = np.argsort(np.argsort(-tree.weight[comes_with], kind="stable"))
        self.n_steps = len(comes_with)
        self._step_of = np.r_[0, turn[which] + 1]

    def picture(self, step: int, depth: int | None = None) -> Picture:
        """The cards of that step, but none below `depth`."""
        wording = self.wording
        is_shown = self._step_of <= step
        is_shown[wording.n_shown if depth is None else wording.tree.levels[depth].stop :] = False
        nodes, parents = [0], [-1]
        for index, node in enumerate(nodes):
            shown = [child for child in wording.children(node) if is_shown[child]]
            nodes += shown
            parents += [index] * len(shown)
        colouring, tests = colour_nodes(wording.outcomes, nodes), set(parents[1:])
        cards = [
            self._card(node, parents[index], colouring.fills[index], is_test=index in tests)
            for index, node in enumerate(nodes)
        ]
        # These come last, so that each is drawn after its brothers.
        for index in sorted(tests):
            if hidden := [child for child in wording.children(nodes[index]) if not is_shown[child]]:
                title = f"{self._ellipsis} {len(hidden):,} more branch{'es' * (len(hidden) > 1)}"
                rows = self._rows(wording.tree.n_samples[hidden].sum())
                cards.append(Card(f"{nodes[index]}+", index, [], [], [title], [rows], is_cut=True))

        legend = Legend([], [])
        if self.look.legend and self.look.filled:
            key = [(None, colouring.meaning + ":"), *colouring.swatches]
            legend.swatches.extend((colour, self._clip(label, 2 * LINE_WIDTH)) for colour, label in key)
        if self.look.legend:
            cuts = " A dashed box hides more of the tree." * any(card.is_cut for card in cards)
            legend.notes.extend(
                [how_to_read_boxes(wording) + cuts, *caveats(wording, [nodes[i] for i in tests])]
            )
        return Picture(cards, legend)

    def _card(self, node: int, parent: int, fill: str, is_test: bool) -> Card:
        wording, tree = self.wording, self.wording.tree
        branch, missing = [], []
        if node:
            feature, condition = wording.branch(node)
            branch = branch_lines(wording, feature, condition, MOST_LINES, self.look.special_characters)
            missing = wrap(wording.missing(node, condition))
        title = wording.names[tree.feature[node]] if is_test else wording.prediction(node)
        lines = [line for fact in self._facts(node, is_test) for line in self._wrap(fact)]
        if is_cut := not (is_test or tree.is_leaf[node]):
            lines.append(f"{self._ellipsis} {wording.leaves_below[node]:,} leaves")
        fill = fill if self.look.filled else WHITE
        return Card(str(node), parent, branch, missing, self._wrap(title), lines, fill, is_test, is_cut)

    def _facts(self, node: int, is_test: bool) -> list[str]:
        wording, look = self.wording, self.look
        is_labelled = look.label == "all" or (look.label == "root" and node == 0)
        rows = self._rows(wording.tree.n_samples[node])
        facts = [
            rows if is_labelled else rows.split()[0],
            *(wording.summary(node, "\n").split("\n") if is_test else wording.support(node)[1:]),
        ]
        if look.impurity:
            impurity = abs(wording.tree.impurity[node])
            value = f"{impurity:.3g}" if impurity < 1000 else f"{impurity:,.0f}"
            value = value if wording.decimals is None else f"{impurity:,.{wording.decimals}f}"
            facts.append(f"{impurity_name(wording.source.model)} {value}" if is_labelled else value)
        if look.node_ids:
            facts.append(f"node {node}" if is_labelled else f"#{node}")
        return facts

    def _rows(self, n_rows: float) -> str:
        if self.look.proportion:
            return f"{percent(n_rows / self.wording.tree.n_samples[0], 1)} of rows"
        return count_of_rows(n_rows)

    def _wrap(self, text: str) -> list[str]:
        return wrap(text, ellipsis=self._ellipsis)

    def _clip(self, text: str, width: int) -> str:
        return text if len(text) <= width else text[:width] + self._ellipsis


def branch_lines(
    wording: Wording, feature: int, condition: Condition, most_lines: int, special_characters: bool = True
) -> list[str]:
    """The label of a branch. It lists fewer categories until the count of the rest has room."""
    ellipsis, signs = ("…", {"<=": "≤", "!=": "≠"}) if special_characters else ("...", {})
    width = LINE_WIDTH if condition.among or condition.excluded else THRESHOLD_WIDTH
    for most_listed in range(MOST_LISTED, 0, -1):
        sign, _, value = wording.comparison(feature, condition, most_listed, ellipsis).partition(" ")
        lines = wrap(
            value if sign == "=" else f"{signs.get(sign, sign)} {value}", width, most_lines, ellipsis
        )
        if not lines[-1].endswith(ellipsis):
            break
    return lines


def wrap(text: str, width: int = LINE_WIDTH, most_lines: int = MOST_LINES, ellipsis: str = "…") -> list[str]:
    """Short lines, broken at spaces where possible. What does not fit in them gives way to an ellipsis."""
    lines: list[str] = []
    while text and len(lines) < most_lines:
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

"""What a picture of a tree shows: a card for each node, and which nodes give way when there are too many."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from jaxtree._export.wording import Wording
from jaxtree._tree.arrays import Kind

LINE_WIDTH = 24  # in Latin letters
THRESHOLD_WIDTH = 26  # any number after its sign of comparison, so that none is broken
MOST_LINES = 4
MOST_LISTED = 8  # categories on a branch
KEPT_TOGETHER = 6  # a test is shown with at least this many of its heaviest branches

INK, FAINT_INK, LINE = "#1f2933", "#3e4c59", "#9aa5b1"
# Okabe and Ito's colours, which stay apart for colour-blind readers, then a few more.
COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#8E6BBF", "#8C8C8C")


@dataclass(frozen=True)
class Card:
    name: str  # the node's id; for the card that stands for a node's hidden branches, that and a +
    parent: int  # an index into the cards, where parents come first; -1 for the root
    branch: list[str]  # lines of text, like the next three
    missing: list[str]
    title: list[str]
    details: list[str]
    fill: str = "#ffffff"
    is_cut: bool = False


class Deck:
    """The cards of a tree at any level of detail, from the root alone at step 0 to all at `n_steps`."""

    def __init__(self, wording: Wording) -> None:
        self.wording = wording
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
        self._mean_range = float(np.abs(tree.value[: wording.n_shown, 0] - tree.value[0, 0]).max())

    def cards(self, step: int, depth: int | None = None) -> list[Card]:
        """The cards of that step, but none below `depth`."""
        end = self.wording.n_shown if depth is None else self.wording.tree.levels[depth].stop
        is_shown = self._step_of <= step
        is_shown[end:] = False
        cards: list[Card] = []
        queue = [(0, -1)]
        for node, parent in queue:
            children = self.wording.children(node)
            shown = [child for child in children if is_shown[child]]
            queue.extend((child, len(cards)) for child in shown)
            cards.append(self._card(node, parent, is_open=bool(shown)))
        # These come last, so that each is drawn after its brothers.
        for index, (node, _) in enumerate(queue):
            children = self.wording.children(node)
            hidden = [child for child in children if not is_shown[child]]
            if 0 < len(hidden) < len(children):
                title = f"… {len(hidden):,} more {'branch' if len(hidden) == 1 else 'branches'}"
                rows = f"{self.wording.tree.n_samples[hidden].sum():,.0f} rows"
                cards.append(Card(f"{node}+", index, [], [], [title], [rows], is_cut=True))
        return cards

    def _card(self, node: int, parent: int, is_open: bool) -> Card:
        wording, tree = self.wording, self.wording.tree
        branch, missing, width = "", "", LINE_WIDTH
        if node:
            feature, condition = wording.branch(node)
            branch = wording.comparison(feature, condition, MOST_LISTED).removeprefix("= ")
            missing = wording.missing(node, condition)
            if condition.among is None:
                branch = re.sub("^!=", "≠", re.sub("^<=", "≤", branch))
            if tree.kind[tree.parent[node]] == Kind.NUMERIC:
                width = THRESHOLD_WIDTH
        labels = wrap(branch, width), wrap(missing)
        rows, spread = wording.support(node)
        if is_open:
            return Card(str(node), parent, *labels, wrap(wording.names[tree.feature[node]]), [rows])
        is_cut = not tree.is_leaf[node]
        details = [rows, spread, *([f"… {wording.leaves_below[node]:,} leaves"] if is_cut else [])]
        return Card(
            str(node), parent, *labels, wrap(wording.prediction(node)), details, self._fill(node), is_cut
        )

    def _fill(self, node: int) -> str:
        """A class's colour, deeper for a purer node; or blue below the overall mean and orange above it."""
        values = self.wording.tree.value
        if self.wording.classes is None:
            offset = (values[node, 0] - values[0, 0]) / (self._mean_range or 1.0)
            colour, strength = COLOURS[int(offset < 0)], abs(offset)
        else:
            index, even = self.wording.class_index(node), 1 / max(values.shape[1], 2)
            colour, strength = COLOURS[index % len(COLOURS)], (values[node, index] - even) / (1 - even)
        opacity = 0.1 + 0.5 * strength
        return "#" + "".join(
            f"{round(255 - opacity * (255 - part)):02x}" for part in bytes.fromhex(colour[1:])
        )


def wrap(text: str, width: int = LINE_WIDTH) -> list[str]:
    """Short lines, broken at spaces where possible. What does not fit in them gives way to an ellipsis."""
    lines: list[str] = []
    while text and len(lines) < MOST_LINES:
        head = text[: width + 1]
        widths = np.cumsum([1 + (unicodedata.east_asian_width(letter) in "WF") for letter in head])
        end = int((widths <= width).sum())
        if end < len(text):
            after_gap = max(head.rfind(" ", 3, end + 1), head.rfind("_", 3, end)) + 1
            end = after_gap or end
        lines.append(text[:end].rstrip())
        text = text[end:]
    if text:
        lines[-1] += "…"
    return lines

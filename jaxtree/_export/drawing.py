"""A tree's cards, measured and drawn with matplotlib. Lengths are in points, at the full font size."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from jaxtree._export.cards import FAINT_INK, INK, LINE, Card, Deck
from jaxtree._export.layout import place_across

LINE_HEIGHT = 12.5
PADDING = 5.0  # within a box
GAP = 11.0  # between boxes
DROP = 9.0  # from a box down to the line that joins its children, and from that line to their labels
MOST_STEPS = 2_000

CHINESE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN",
    "Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Heiti TC", "SimHei", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS",
)  # fmt: skip


class Style(NamedTuple):
    size: float
    weight: str
    colour: str


BRANCH, MISSING = Style(9, "normal", INK), Style(7, "normal", FAINT_INK)
TITLE, DETAIL = Style(9.5, "bold", INK), Style(8, "normal", FAINT_INK)


class ScaledText(Text):
    """Text that keeps its size in data units, so that it stays in its box when the axes are resized."""

    full_size = 10.0

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        (left, _), (right, _) = self.axes.transData.transform([(0, 0), (1, 0)])
        self.get_fontproperties().set_size(self.full_size * (right - left) * 72 / self.axes.figure.dpi)
        super().draw(renderer)


class Fonts:
    """The user's fonts, then one with Chinese characters if any is installed."""

    def __init__(self) -> None:
        installed = set(fontManager.get_font_names())
        chinese = [name for name in CHINESE_FONTS if name in installed]
        self._families = [*matplotlib.rcParams["font.family"], *chinese[:1]]
        self._widths: dict[tuple[str, Style], float] = {}

    def of(self, text: str, style: Style) -> FontProperties:
        families = matplotlib.rcParams["font.family"] if text.isascii() else self._families
        return FontProperties(family=families, size=style.size, weight=style.weight)

    def width(self, text: str, style: Style) -> float:
        if (text, style) not in self._widths:
            width, _, _ = text_to_path.get_text_width_height_descent(text, self.of(text, style), ismath=False)
            self._widths[text, style] = 1.06 * width  # small text is set a little wider
        return self._widths[text, style]


class Drawing:
    def __init__(self, cards: list[Card], fonts: Fonts) -> None:
        self.cards, self.fonts = cards, fonts
        self.labels = [_styled(card.branch, BRANCH) + _styled(card.missing, MISSING) for card in cards]
        self.contents = [_styled(card.title, TITLE) + _styled(card.details, DETAIL) for card in cards]
        self.box_width, label_width = (
            np.array([max((fonts.width(*line) for line in lines), default=0.0) for lines in texts])
            for texts in (self.contents, self.labels)
        )
        self.box_width += 2 * PADDING
        self.box_height = np.array([LINE_HEIGHT * len(lines) + PADDING for lines in self.contents])
        widths = np.maximum(self.box_width, label_width) + GAP
        self.x = place_across([card.parent for card in cards], widths.tolist())

        depth = np.zeros(len(cards), np.int64)
        for index, card in enumerate(cards[1:], 1):
            depth[index] = depth[card.parent] + 1
        self.depth = int(depth.max())
        tallest_box, tallest_label = np.zeros((2, self.depth + 1))
        np.maximum.at(tallest_box, depth, self.box_height)
        np.maximum.at(tallest_label, depth, [LINE_HEIGHT * len(lines) for lines in self.labels])
        bottoms = np.cumsum(2 * DROP + tallest_label + tallest_box) - 2 * DROP + GAP / 2
        self.top = (bottoms - tallest_box)[depth]  # y runs downwards
        self.rail = self.top - tallest_label[depth] - DROP
        self.width, self.height = float((self.x + widths / 2).max()), float(bottoms[-1] + GAP / 2)

    @classmethod
    def within(cls, deck: Deck, width: float, height: float) -> Drawing:
        """As much of the tree as fits, and at least its first test."""
        fonts = Fonts()

        def largest(depth: int | None) -> Drawing:
            def overflows(step: int) -> bool:
                drawing = cls(deck.cards(step, depth), fonts)
                return drawing.width > width or drawing.height > height

            last, bound = min(deck.n_steps, MOST_STEPS), 16
            while bound < last and not overflows(bound):  # so that a huge tree is never laid out
                bound *= 2
            step = min(bound, last)
            if overflows(step):
                step = max(bisect_left(range(step), True, key=overflows) - 1, 1)
            return cls(deck.cards(step, depth), fonts)

        # If the height runs out first, there may still be room for lighter tests higher up.
        drawing = largest(None)
        return largest(drawing.depth) if any(card.is_cut for card in drawing.cards) else drawing

    def draw(self, ax: Any, width: float, height: float) -> None:
        """Fill axes of that size, but do not blow a small tree up."""
        spare = max(width / 1.25 - self.width, 0) / 2
        ax.set(xlim=(-spare, self.width + spare), ylim=(max(self.height, height / 1.25), 0))
        ax.set_aspect("equal", anchor="N")
        ax.set_axis_off()
        lines = []
        for index, card in enumerate(self.cards):
            x, top, box_width = self.x[index], self.top[index], self.box_width[index]
            label_top = top - LINE_HEIGHT * len(self.labels[index]) - 1
            if (parent := card.parent) >= 0:
                start = self.x[parent], self.top[parent] + self.box_height[parent]
                lines.append([start, (start[0], self.rail[index]), (x, self.rail[index]), (x, label_top)])
            ax.add_artist(
                FancyBboxPatch(
                    (x - box_width / 2, top),
                    box_width,
                    self.box_height[index],
                    boxstyle="round,pad=0,rounding_size=4",
                    facecolor=card.fill,
                    edgecolor=FAINT_INK if card.is_cut else LINE,
                    linestyle="--" if card.is_cut else "-",
                    linewidth=0.8,
                )
            )
            self._write(ax, self.labels[index], x, label_top)
            self._write(ax, self.contents[index], x, top + PADDING / 2)
        ax.add_collection(LineCollection(lines, colors=LINE, linewidths=0.8), autolim=False)

    def _write(self, ax: Any, lines: list[tuple[str, Style]], x: float, top: float) -> None:
        for number, (line, style) in enumerate(lines):
            text = ScaledText(
                x,
                top + (number + 0.75) * LINE_HEIGHT,
                line,
                color=style.colour,
                fontproperties=self.fonts.of(line, style),
                horizontalalignment="center",
                parse_math=False,
                usetex=False,
                in_layout=False,
            )
            text.full_size = style.size
            ax.add_artist(text)


def _styled(lines: list[str], style: Style) -> list[tuple[str, Style]]:
    return [(line, style) for line in lines]

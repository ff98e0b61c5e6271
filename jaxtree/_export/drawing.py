"""Measuring, laying out and drawing a tree's picture with matplotlib. Lengths are in points."""

from __future__ import annotations

import unicodedata
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from jaxtree._export.cards import FAINT_INK, INK, LINE, Legend, Picture, PictureBuilder
from jaxtree._runtime.messages import warn

LINE_HEIGHT = 12.5
PADDING = 5.0  # within a box
GAP = 11.0  # between boxes
DROP = 9.0  # from a box down to the line that joins its children, and from that line to their labels
SWATCH = 9.0
MAX_LEGEND_WIDTH = 620.0
MAX_STEPS = 2_000


CHINESE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN",
    "Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Heiti TC", "SimHei", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS",
)  # fmt: skip


class Style(NamedTuple):
    """The font size, weight and colour of a line of text."""

    size: float
    weight: str
    colour: str


BRANCH, MISSING = Style(9, "normal", INK), Style(7, "normal", FAINT_INK)
TITLE, DETAIL = Style(9.5, "bold", INK), Style(8, "normal", FAINT_INK)
KEY, NOTE = Style(8, "normal", INK), Style(7.5, "normal", "#52606d")


class ScaledText(Text):
    """Text that keeps its size in data units, so that it stays in its box when the axes are resized."""

    full_size = 10.0

    def draw(self, renderer: RendererBase) -> None:
        assert self.axes is not None
        (left, _), (right, _) = self.axes.transData.transform([(0, 0), (1, 0)])
        self.get_fontproperties().set_size(self.full_size * (right - left) * 72 / self.axes.figure.dpi)
        with no_glyph_warnings(self.get_text()):
            super().draw(renderer)

    def get_window_extent(self, *arguments: Any, **keywords: Any) -> Bbox:
        with no_glyph_warnings(self.get_text()):
            return super().get_window_extent(*arguments, **keywords)


class LegendItem(NamedTuple):
    """A piece of the legend's text, with its position."""

    left: float
    line: int
    text: str
    style: Style
    swatch: str | None = None


class Drawing:
    """A picture whose boxes and legend have been measured and positioned, at the full font size."""

    def __init__(self, picture: Picture, fonts: Fonts, legend_width: float) -> None:
        self.cards = cards = picture.cards
        self.fonts = fonts
        self.labels = [_styled(card.branch, BRANCH) + _styled(card.missing, MISSING) for card in cards]
        self.contents = [_styled(card.title, TITLE) + _styled(card.details, DETAIL) for card in cards]
        self.box_width, label_width = (
            np.array([max((fonts.width(*line) for line in lines), default=0.0) for lines in texts])
            for texts in (self.contents, self.labels)
        )
        self.box_width += 2 * PADDING
        self.box_height = np.array([LINE_HEIGHT * len(lines) + PADDING for lines in self.contents])
        widths = np.maximum(self.box_width, label_width) + GAP
        self.x = horizontal_layout([card.parent for card in cards], widths.tolist())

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
        self._add_legend(picture.legend, min(max(self.width, legend_width) - GAP, MAX_LEGEND_WIDTH))

    def _add_legend(self, legend: Legend, width: float) -> None:
        self.legend_top = self.height + GAP / 2
        self.legend = list(_lay_out_legend(legend, self.fonts, width))
        if self.legend:
            widest = max(item.left + self.fonts.width(item.text, item.style) for item in self.legend) + GAP
            self.x += max(widest - self.width, 0) / 2
            self.width = max(self.width, widest)
            self.height = self.legend_top + LINE_HEIGHT * (self.legend[-1].line + 1) + GAP / 2

    @classmethod
    def fit_within(
        cls, builder: PictureBuilder, width: float, height: float, legend_width: float = 280.0
    ) -> Drawing:
        """Lay out as much of the tree as fits, and at least its first split."""
        fonts = Fonts()

        def largest(depth: int | None) -> Drawing:
            def overflows(step: int) -> bool:
                drawing = cls(builder.picture(step, depth), fonts, legend_width)
                return drawing.width > width or drawing.height > height

            last, bound = min(builder.n_steps, MAX_STEPS), 16
            while bound < last and not overflows(bound):  # so that a huge tree is never laid out
                bound *= 2
            step = min(bound, last)
            if overflows(step):
                step = max(bisect_left(range(step), True, key=overflows) - 1, 1)
            return cls(builder.picture(step, depth), fonts, legend_width)

        # If the height runs out first, there may still be room for lighter splits higher up.
        drawing = largest(None)
        return largest(drawing.depth) if any(card.is_truncated for card in drawing.cards) else drawing

    def draw(self, ax: Axes, width: float, height: float, largest_scale: float, rounded: bool) -> None:
        """Draw into axes of the given size, enlarged by at most `largest_scale`."""
        scale = min(width / self.width, height / self.height, largest_scale)
        spare = (width / scale - self.width) / 2
        ax.set(xlim=(-spare, self.width + spare), ylim=(height / scale, 0))
        ax.set_aspect("equal", anchor="N")
        ax.set_axis_off()
        lines, texts = [], []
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
                    boxstyle="round,pad=0,rounding_size=4" if rounded else "square,pad=0",
                    facecolor=card.fill,
                    edgecolor=LINE if card.is_split else INK,
                    linestyle="--" if card.is_truncated else "-",
                    linewidth=scale * (0.7 if card.is_split else 1.0),
                )
            )
            for styled, y in (self.labels[index], label_top), (self.contents[index], top + PADDING / 2):
                for number, line in enumerate(styled):
                    texts.append(self._text(x, y + number * LINE_HEIGHT, *line, "center"))
        ax.add_collection(LineCollection(lines, colors=LINE, linewidths=0.8 * scale), autolim=False)
        for item in self.legend:
            x, y = GAP / 2 + item.left, self.legend_top + item.line * LINE_HEIGHT
            texts.append(self._text(x, y, item.text, item.style, "left"))
            if item.swatch is not None:
                corner = x - SWATCH - 3, y + 2
                ax.add_artist(Rectangle(corner, SWATCH, SWATCH, fc=item.swatch, ec=LINE, lw=0.5 * scale))
        for text in texts:
            text.set_fontsize(text.full_size * scale)
            ax.add_artist(text)
        self.fonts.warn_of_missing_glyphs(text.get_text() for text in texts)

    def _text(
        self, x: float, top: float, line: str, style: Style, alignment: Literal["left", "center"]
    ) -> ScaledText:
        text = ScaledText(
            x,
            top + 0.75 * LINE_HEIGHT,
            line,
            color=style.colour,
            fontproperties=self.fonts.properties(line, style),
            horizontalalignment=alignment,
            parse_math=False,
            usetex=False,
            in_layout=False,
        )
        text.full_size = style.size
        return text


def _styled(lines: list[str], style: Style) -> list[tuple[str, Style]]:
    return [(line, style) for line in lines]


def _lay_out_legend(legend: Legend, fonts: Fonts, width: float) -> Iterator[LegendItem]:
    """Yield the swatches and then the notes, broken into lines of the given width."""
    line, left = 0, 0.0
    for colour, label in legend.swatches:
        indent, label_width = (0 if colour is None else SWATCH + 3), fonts.width(label, KEY)
        if left and left + indent + label_width > width:
            line, left = line + 1, 0.0
        yield LegendItem(left + indent, line, label, KEY, colour)
        left += indent + label_width + 7
    line += bool(legend.swatches)
    for note in legend.notes:
        words = note.split(" ")
        while words:
            ends = np.cumsum([fonts.width(word, NOTE) + NOTE.size / 2.8 for word in words])
            n_words = max(int((ends <= width).sum()), 1)
            yield LegendItem(0, line, " ".join(words[:n_words]), NOTE)
            line, words = line + 1, words[n_words:]


def horizontal_layout(parents: Sequence[int], widths: Sequence[float]) -> np.ndarray:
    """Return the x coordinate of each box's centre, from a left edge of 0.

    Parents must come before their children. Neighbouring subtrees are pushed together until they touch at
    some depth, and a parent is centred over its children.
    """
    children: list[list[int]] = [[] for _ in parents]
    for box, parent in enumerate(parents[1:], 1):
        children[parent].append(box)
    centres = np.zeros(len(parents))  # at first, relative to the parent
    outlines: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # a subtree's left and right ends at each depth
    for box in reversed(range(len(parents))):
        left = right = np.empty(0)
        for child in children[box]:
            child_left, child_right = outlines.pop(child)
            shared = min(len(right), len(child_left))
            centres[child] = shift = (right[:shared] - child_left[:shared]).max() if shared else 0.0
            left = np.concatenate([left, child_left[shared:] + shift])
            right = np.concatenate([child_right + shift, right[shared:]])
        middle = centres[children[box][-1]] / 2 if children[box] else 0.0
        centres[children[box]] -= middle
        outlines[box] = np.append(-widths[box] / 2, left - middle), np.append(widths[box] / 2, right - middle)
    centres[0] = -outlines[0][0].min()
    for box, parent in enumerate(parents[1:], 1):
        centres[box] += centres[parent]
    return centres


class Fonts:
    """The user's fonts, then one with Chinese characters if any is installed."""

    def __init__(self) -> None:
        installed = set(fontManager.get_font_names())
        chinese = [name for name in CHINESE_FONTS if name in installed]
        self._families = [*matplotlib.rcParams["font.family"], *chinese[:1]]
        self._widths: dict[tuple[str, Style], float] = {}

    def properties(self, text: str, style: Style) -> FontProperties:
        """Return the font in which to set the text."""
        families = matplotlib.rcParams["font.family"] if text.isascii() else self._families
        return FontProperties(family=families, size=style.size, weight=style.weight)

    def width(self, text: str, style: Style) -> float:
        """Return the width of the text, in points."""
        if (text, style) not in self._widths:
            with no_glyph_warnings(text):
                width, _, _ = text_to_path.get_text_width_height_descent(
                    text, self.properties(text, style), False
                )
            self._widths[text, style] = 1.06 * width  # small text is set a little wider
        return self._widths[text, style]

    def warn_of_missing_glyphs(self, texts: Iterable[str]) -> None:
        """Warn once if no font has some of the characters."""
        fonts = [get_font(findfont(FontProperties(family=[family]))) for family in self._families]
        letters = dict.fromkeys("".join(text for text in texts if not text.isascii()))
        missing = [letter for letter in letters if not any(f.get_char_index(ord(letter)) for f in fonts)]
        if not missing:
            return
        fix = 'Install a font that has them, add it to rcParams["font.family"]'
        if any(
            unicodedata.name(letter, "").startswith(("CJK", "HIRA", "KATA", "HANGUL")) for letter in missing
        ):
            fix = (
                "Install the font Noto Sans CJK (on Debian and Ubuntu: apt install fonts-noto-cjk; "
                "on a Mac: brew install font-noto-sans-cjk-sc)"
            )
        warn(
            f"No font that matplotlib knows has characters such as {''.join(missing[:5])}, so they are drawn "
            f"as boxes. {fix}, delete the font list in {matplotlib.get_cachedir()}, and restart Python.",
        )


@contextmanager
def no_glyph_warnings(text: str) -> Iterator[None]:
    """Silence matplotlib's warning for each missing character, which it repeats at every measurement."""
    if text.isascii():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield

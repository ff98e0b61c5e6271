"""The fonts of a matplotlib picture."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

CHINESE_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN",
    "Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Heiti TC", "SimHei", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS",
)  # fmt: skip


class Style(NamedTuple):
    size: float
    weight: str
    colour: str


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
            with no_glyph_warnings(text):
                width, _, _ = text_to_path.get_text_width_height_descent(text, self.of(text, style), False)
            self._widths[text, style] = 1.06 * width  # small text is set a little wider
        return self._widths[text, style]

    def warn_of_missing_glyphs(self, texts: Iterable[str]) -> None:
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
        warnings.warn(
            f"No font that matplotlib knows has characters such as {''.join(missing[:5])}, so they are drawn "
            f"as boxes. {fix}, delete the font list in {matplotlib.get_cachedir()}, and restart Python.",
            stacklevel=5,
        )


@contextmanager
def no_glyph_warnings(text: str) -> Iterator[None]:
    """matplotlib would warn of each missing character, each time that it is measured or drawn."""
    if text.isascii():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield

"""A tree as a nested HTML list, for paper and for readers that run no script.

A drawing of more than a few leaves cannot be read at the width of a sheet. A list can, and runs over pages.
"""

from __future__ import annotations

import html
from importlib.resources import files
from typing import NamedTuple

from jaxtree._export.cards import colour_nodes
from jaxtree._export.wording import Wording, caveats, describe_measure

MAX_LINES, MAX_DEPTH = 600, 20
MAX_LISTED = 30  # categories in a condition


class Outline(NamedTuple):
    """The list, and the style sheet that shows it only where the interactive tree cannot be."""

    markup: str
    style: str


def outline(wording: Wording) -> Outline:
    """Return the tree with its legend. A very large one is cut at a depth, and says so."""
    tree = wording.tree
    depth = min(max(sum(level.stop <= MAX_LINES for level in tree.levels) - 1, 1), MAX_DEPTH, tree.max_depth)
    n_shown = tree.levels[depth].stop
    colouring = colour_nodes(wording, range(n_shown))

    def item(node: int) -> str:
        first = int(tree.first_child[node])
        children = range(first, min(first + int(tree.n_children[node]), n_shown))
        branch = wording.describe_branch(node, MAX_LISTED) if node else "all rows"
        rows, spread = wording.support(node)
        line = _swatch(colouring.fills[node]) + html.escape(branch)
        if not children:
            line += f" &rarr; <strong>{html.escape(wording.prediction(node))}</strong>"
        figures = [f"node {node}", rows, wording.summary(node) if children else spread]
        if not children and not tree.is_leaf[node]:
            figures.append(f"{wording.leaves_below[node]:,} leaves below")
        line += f" <small>({html.escape(', '.join(filter(None, figures)))})</small>"
        return f"<li><p>{line}</p>" + (f"<ul>{''.join(map(item, children))}</ul>" * bool(children)) + "</li>"

    key = " ".join(f"<span>{_swatch(fill)}{html.escape(label)}</span>" for fill, label in colouring.swatches)
    notes = [
        f"In brackets: the training rows, and {describe_measure(wording)}. After an arrow: the prediction.",
        *[f"This shows {depth} of the tree's {tree.max_depth} levels of splits."] * (depth < tree.max_depth),
        *caveats(wording, [node for node in range(tree.levels[depth].start) if not tree.is_leaf[node]]),
    ]
    legend = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    legend += f"<p>{html.escape(colouring.meaning)}: {key}</p>"
    # The colours are classes, because the page allows no inline style.
    fills = sorted({*colouring.fills, *(fill for fill, _ in colouring.swatches)})
    style = (files(__package__) / "web" / "outline.css").read_text(encoding="utf-8")
    style += "".join(f".fill-{fill[1:]} {{ background: {fill}; }}\n" for fill in fills)
    return Outline(f'<div class="outline">{legend}<ul>{item(0)}</ul></div>', style)


def _swatch(fill: str) -> str:
    return f'<i class="fill-{fill[1:]}"></i> '

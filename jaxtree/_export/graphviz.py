"""A tree in Graphviz's DOT language."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxtree._export.cards import FAINT_INK, INK, LINE, Deck
from jaxtree._export.wording import Wording

MOST_STEPS = 500  # with many more tests, the picture takes long to lay out and cannot be read


def export_graphviz(
    model: Any,
    *,
    feature_names: Iterable[Any] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
) -> str:
    """Write a tree in the DOT language, for Graphviz to draw.

    Parameters
    ----------
    model, feature_names, class_names, decimals
        As in `export_text`.
    max_depth : int, optional
        Draw all nodes down to this depth. By default a large tree is cut to its 500 heaviest tests.
        A dashed box marks each cut.

    Returns
    -------
    str
    """
    deck = Deck(Wording(model, feature_names, class_names, max_depth, decimals))
    cards = deck.cards(MOST_STEPS if max_depth is None else deck.n_steps)
    lines = [
        "digraph tree {",
        "  graph [ordering=out, nodesep=0.3, ranksep=0.3];",
        f'  node [shape=box, style="rounded,filled", color="{LINE}", fontcolor="{INK}", fontname=Helvetica];',
        f'  edge [arrowhead=none, color="{LINE}", fontcolor="{FAINT_INK}", fontname=Helvetica, fontsize=12];',
    ]
    for card in cards:
        style = ', style="rounded,filled,dashed"' if card.is_cut else ""
        lines.append(
            f'  "{card.name}" [label={_label(card.title + card.details)}, fillcolor="{card.fill}"{style}];'
        )
        if card.parent >= 0:
            label = _label([f" {line} " for line in card.branch + card.missing])
            lines.append(f'  "{cards[card.parent].name}" -> "{card.name}" [label={label}];')
    return "\n".join([*lines, "}\n"])


def _label(lines: list[str]) -> str:
    # Within quotes, Graphviz still expands backslash codes and HTML entities.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'

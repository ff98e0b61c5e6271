"""A tree in Graphviz's DOT language."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Iterable
from typing import TextIO

from jaxtree._export.arguments import check_flags, decimals_of, takes_decision_tree
from jaxtree._export.cards import Deck, Legend, Look
from jaxtree._export.colours import FAINT_INK, INK, LINE
from jaxtree._export.wording import Wording
from jaxtree._runtime.files import replacing
from jaxtree._runtime.printable import printable

MOST_STEPS = 500  # with many more tests, the picture takes long to lay out and cannot be read
LEGEND_WIDTH = 90  # letters


@takes_decision_tree
def export_graphviz(
    model: object,
    out_file: str | os.PathLike[str] | TextIO | None = None,
    *,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
    node_ids: bool = False,
    legend: bool = True,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int | None = None,
    leaves_parallel: bool = False,
    rotate: bool = False,
    special_characters: bool = True,
    fontname: str = "Helvetica",
) -> str | None:
    """Write a tree in the DOT language, for Graphviz to draw.

    Parameters
    ----------
    model, feature_names, class_names, decimals, target_class, missing_notes, node_ids
        As in `export_text`.
    out_file : path or open text file, optional
        Write there, and return None.
    max_depth : int, optional
        Draw all nodes down to this depth. By default a large tree is cut to its 500 heaviest tests.
        A dashed box marks each cut.
    legend, label, filled, impurity, proportion, rounded, precision
        As in `plot_tree`.
    leaves_parallel : bool
        Put all leaves in the last row.
    rotate : bool
        Grow from left to right.
    special_characters : bool
        If False, write <=, != and ... in plain ASCII, for PostScript.
    fontname : str

    Returns
    -------
    str or None
    """
    check_flags(leaves_parallel=leaves_parallel, rotate=rotate)
    if not isinstance(fontname, str):
        raise ValueError(f"fontname must be the name of a font, not {fontname!r}.")
    if not (out_file is None or isinstance(out_file, str | os.PathLike) or hasattr(out_file, "write")):
        raise ValueError(f"out_file must be None, a path or an open text file, not {out_file!r}.")
    wording = Wording(
        model,
        feature_names,
        class_names,
        max_depth,
        decimals_of(decimals, precision),
        target_class=target_class,
        missing_notes=missing_notes,
    )
    deck = Deck(
        wording, Look(label, filled, impurity, node_ids, proportion, rounded, legend, special_characters)
    )
    cards, key = deck.picture(MOST_STEPS if max_depth is None else deck.n_steps)

    font = f"fontname={_quoted([printable(fontname)])}"
    style = ["rounded"] * bool(rounded) + ["filled"] * bool(filled)
    lines = [
        f"graph [ordering=out, rankdir={'LR' if rotate else 'TB'}, nodesep=0.3, ranksep=0.3, {font}];",
        f'node [shape=box, style="{",".join(style)}", color="{LINE}", fontcolor="{INK}", {font}];',
        f'edge [arrowhead=none, color="{LINE}", fontcolor="{FAINT_INK}", {font}, fontsize=12];',
    ]
    for card in cards:
        settings = [f"label={_quoted(card.title + card.details)}"]
        if filled:
            settings.append(f'fillcolor="{card.fill}"')
        if not card.is_test:
            settings.append(f'color="{INK}", penwidth=1.5')
        if card.is_cut:
            settings.append(f'style="{",".join([*style, "dashed"])}"')
        lines.append(f'"{card.name}" [{", ".join(settings)}];')
        if card.parent >= 0:
            branch = _quoted([f" {line} " for line in card.branch + card.missing])
            lines.append(f'"{cards[card.parent].name}" -> "{card.name}" [label={branch}];')
    if leaves_parallel:
        leaves = "; ".join(f'"{card.name}"' for card in cards if not card.is_test)
        lines.append(f"{{rank=same; {leaves}}}")
    if legend:
        lines.append(f'graph [labeljust=l, fontsize=11, fontcolor="{FAINT_INK}", label=<{_table(key)}>];')
    return _deliver("digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n", out_file)


def _quoted(lines: list[str]) -> str:
    # Within quotes, Graphviz still expands backslash codes and HTML entities.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _table(legend: Legend) -> str:
    """In Graphviz's dialect of HTML, which is its one way to colour part of a label."""

    def cell(text: str) -> str:
        escaped = html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
        return f'<td align="left">{escaped}</td>'

    def table(rows: list[str]) -> str:
        return '<table border="0" cellspacing="0">' + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    swatches = "".join(
        f'<td bgcolor="{colour}" border="1" color="{LINE}" fixedsize="true" width="12" height="12"></td>'
        * bool(colour)
        + cell(text + "  ")
        for colour, text in legend.swatches
    )
    key = [f'<td align="left">{table([swatches])}</td>'] if swatches else []
    notes = [cell(line) for note in legend.notes for line in textwrap.wrap(note, LEGEND_WIDTH)]
    return table([cell(" "), *key, *notes])


def _deliver(dot: str, out_file: str | os.PathLike[str] | TextIO | None) -> str | None:
    if out_file is None:
        return dot
    if isinstance(out_file, str | os.PathLike):
        with replacing(out_file) as draft:
            draft.write_text(dot, encoding="utf-8")
    else:
        out_file.write(dot)
    return None

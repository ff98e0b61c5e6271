"""A tree in Graphviz's DOT language."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Iterable
from typing import TextIO

from jaxtree._export.arguments import check_flags, resolve_decimals, takes_decision_tree, unwrap
from jaxtree._export.cards import FAINT_INK, INK, LINE, Legend, PictureBuilder, PictureOptions
from jaxtree._export.wording import Wording
from jaxtree._runtime.files import replacing
from jaxtree._runtime.messages import printable

MAX_STEPS = 500  # with many more splits, the picture takes long to lay out and cannot be read
LEGEND_WIDTH = 90  # characters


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
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    out_file : path or open text file, optional
        Where to write the result. By default it is returned.
    feature_names : sequence of str, optional
        The name of each feature. By default the names seen in `fit`, or x0, x1, …
    class_names : sequence of str, optional
        The name of each class, in the order of `classes_`.
    max_depth : int, optional
        Draw all nodes down to this depth. By default a large tree is truncated to its 500 heaviest
        splits. A dashed box marks each truncated branch.
    decimals : int, optional
        Round thresholds and means to this many decimals. By default a threshold has as many digits as
        are needed to send every value the same way as `predict`.
    target_class : class label, optional
        Show the probability of this class at every node, and colour the nodes by it.
    missing_notes : bool, default=False
        Say where missing values go at every split, even on features that had none in training.
    node_ids : bool, default=False
        Show each node's id, as `apply` returns it.
    legend : bool, default=True
        Explain the colours and numbers under the tree.
    label : {"all", "root", "none"}, default="all"
        Which nodes have words, such as "rows" and "gini", beside their counts, impurities and ids.
    filled : bool, default=True
        Colour each box by its prediction.
    impurity : bool, default=False
        Show each node's impurity.
    proportion : bool, default=False
        Show each node's samples as a percentage of all, instead of as a count.
    rounded : bool, default=True
        Round the corners of the boxes.
    precision : int, optional
        scikit-learn's name for `decimals`.
    leaves_parallel : bool, default=False
        Draw all leaves at the bottom of the tree.
    rotate : bool, default=False
        Draw the tree from left to right.
    special_characters : bool, default=True
        If False, write <=, != and ... in plain ASCII, for PostScript.
    fontname : str, default="Helvetica"
        The font of all text.

    Returns
    -------
    str or None
        The DOT source, or None if `out_file` is given.

    See Also
    --------
    plot_tree : Draw a tree with matplotlib.
    export_html : Write an interactive page.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> jaxtree.export_graphviz(model).splitlines()[0]
    'digraph tree {'
    """
    check_flags(leaves_parallel=leaves_parallel, rotate=rotate)
    if not isinstance(fontname, str):
        raise ValueError(f"fontname must be the name of a font, not {fontname!r}.")
    if not (out_file is None or isinstance(out_file, str | os.PathLike) or hasattr(out_file, "write")):
        raise ValueError(f"out_file must be None, a path or an open text file, not {out_file!r}.")
    decimals = resolve_decimals(decimals, precision)
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
    )
    builder = PictureBuilder(
        wording,
        PictureOptions(label, filled, impurity, node_ids, proportion, rounded, legend, special_characters),
    )
    cards, key = builder.picture(MAX_STEPS if max_depth is None else builder.n_steps)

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
        if not card.is_split:
            settings.append(f'color="{INK}", penwidth=1.5')
        if card.is_truncated:
            settings.append(f'style="{",".join([*style, "dashed"])}"')
        lines.append(f'"{card.name}" [{", ".join(settings)}];')
        if card.parent >= 0:
            branch = _quoted([f" {line} " for line in card.branch + card.missing])
            lines.append(f'"{cards[card.parent].name}" -> "{card.name}" [label={branch}];')
    if leaves_parallel:
        leaves = "; ".join(f'"{card.name}"' for card in cards if not card.is_split)
        lines.append(f"{{rank=same; {leaves}}}")
    if legend:
        lines.append(
            f'graph [labeljust=l, fontsize=11, fontcolor="{FAINT_INK}", label=<{_legend_table(key)}>];'
        )
    return _write("digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n", out_file)


def _quoted(lines: list[str]) -> str:
    """Return lines of text as one quoted DOT string."""
    # Within quotes, Graphviz still expands backslash escapes and HTML entities.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _legend_table(legend: Legend) -> str:
    """Return the legend in Graphviz's dialect of HTML, its only way to colour part of a label."""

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


def _write(dot: str, out_file: str | os.PathLike[str] | TextIO | None) -> str | None:
    """Write the DOT source to `out_file`, or return it if there is none."""
    if out_file is None:
        return dot
    if isinstance(out_file, str | os.PathLike):
        with replacing(out_file) as draft:
            draft.write_text(dot, encoding="utf-8")
    else:
        out_file.write(dot)
    return None

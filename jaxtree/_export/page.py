"""A tree as one interactive HTML page, and the JSON that its script reads. Its sources are in `web`."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from jaxtree._data import Column
from jaxtree._export.arguments import check_flags, check_size, unwrap
from jaxtree._export.cards import LINE, RED, branch_lines, class_colour, colour_nodes
from jaxtree._export.wording import ClassOutcome, Outcome, Wording, caveats, describe_boxes
from jaxtree._runtime.arrays import TOLERANCE, comparable
from jaxtree._runtime.messages import printable, told_apart
from jaxtree._tree import FittedTree, SplitKind

SCRIPTS = ("tree", "predict", "values", "parts", "layout", "camera", "view", "search", "form", "main")


Json = dict[str, object]

MAX_LABEL_LINES = 3
MAX_LISTED = 30  # categories in a condition of the side panel


def export_html(
    model: object,
    *,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
    node_ids: bool = False,
    title: str = "Decision tree",
) -> str:
    """Return an interactive page on which to explore a tree and try samples.

    The page needs no network and no other file.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    feature_names : sequence of str, optional
        The name of each feature. By default the names seen in `fit`, or x0, x1, …
    class_names : sequence of str, optional
        The name of each class, in the order of `classes_`.
    max_depth : int, optional
        The depth to which the tree starts unfolded; by default, as far as fits. The page always holds
        the whole tree.
    decimals : int, optional
        Round thresholds and means to this many decimals. By default a threshold has as many digits as
        are needed to send every value the same way as `predict`.
    target_class : class label, optional
        Show the probability of this class at every node, and colour the nodes by it.
    missing_notes : bool, default=False
        Say where missing values go at every split, even on features that had none in training.
    node_ids : bool, default=False
        Show each node's id, as `apply` returns it.
    title : str, default="Decision tree"
        The page's title and heading.

    Returns
    -------
    str
        HTML in plain ASCII, so that it can be saved in any encoding.

    See Also
    --------
    view : Show the interactive page in a notebook.
    plot_tree : Draw a tree with matplotlib.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> "<title>Tennis</title>" in jaxtree.export_html(model, title="Tennis")
    True
    """
    check_flags(node_ids=node_ids)
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
    )
    data = json.dumps(
        {**_page_data(wording), "showsIds": bool(node_ids)}, separators=(",", ":"), allow_nan=False
    )
    style, script = _read("page.css"), "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    page = Template(_read("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        title=html.escape(printable(title)),
        style=style,
        script=script,
        model=data.replace("<", r"\u003c"),  # so that no name can close the element
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def view(model: object, *, height: int = 640, **options: Any) -> View:
    """Show the interactive page of a tree in a notebook.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    height : int, default=640
        The height of the frame, in pixels.
    **options
        The keywords of `export_html`.

    Returns
    -------
    View
        Make it a cell's last line, or pass it to `display`.

    See Also
    --------
    export_html : Write an interactive page.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> jaxtree.view(model, height=400)
    <an interactive tree: show it in a notebook, or save export_html(model) and open that>
    """
    return View(export_html(model, **options), check_size(height, "height"))


@dataclass(frozen=True)
class View:
    """A page that a notebook displays in a sandboxed frame."""

    page: str = field(repr=False)
    height: int

    def __repr__(self) -> str:
        return "<an interactive tree: show it in a notebook, or save export_html(model) and open that>"

    def _repr_html_(self) -> str:
        # The sandbox lets the script run, but not reach the notebook.
        return (
            f'<iframe title="Decision tree" sandbox="allow-scripts" width="100%" height="{self.height}" '
            f'style="border: 1px solid #dfe3e8; box-sizing: border-box" srcdoc="{html.escape(self.page)}">'
            "</iframe>"
        )


def _page_data(wording: Wording) -> Json:
    """Return all that the page's script knows of the tree: its splits, its values, and their text."""
    tree = wording.tree
    splits = np.flatnonzero(~tree.is_leaf)
    features = list(dict.fromkeys(tree.feature[splits].tolist()))  # the form asks for the root's column first
    position = {feature: index for index, feature in enumerate(features)}
    colouring = colour_nodes(wording.outcomes, range(tree.n_nodes))
    return {
        "columns": [_column(tree.schema.columns[feature], wording.names[feature]) for feature in features],
        "outcomes": [_outcome(outcome, wording) for outcome in wording.outcomes],
        "nodes": {
            "nChildren": tree.n_children.tolist(),
            "column": [position.get(feature) for feature in tree.feature.tolist()],
            "split": _splits(tree),
            "missingBranch": tree.missing_branch.tolist(),
            "fraction": tree.share.tolist(),
            "weight": (tree.weight / tree.weight[0]).round(6).tolist(),
            "leavesBelow": wording.leaves_below.tolist(),
            "fill": colouring.fills,
            **_node_texts(wording),
        },
        "swatches": [(None, colouring.meaning + ":"), *colouring.swatches],
        "notes": [describe_boxes(wording), _describe_bars(wording.outcomes[0])],
        "caveats": caveats(wording, splits.tolist()),
        "firstDepth": wording.max_depth,
        "tolerance": TOLERANCE,
    }


def _read(name: str) -> str:
    return (files(__package__) / "web" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    """Return the content security policy's hash of a style or script, so that nothing else can run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _column(column: Column, name: str) -> Json:
    """Describe a feature, so that the form can read a typed value of it."""
    described: Json = {"name": name, "kind": column.kind}
    if column.categories is None:
        return {**described, "isFloat32": bool(column.is_float32), "hasZone": column.time_zone is not None}
    labels = told_apart(column.categories.tolist(), lambda text: not text or text != text.strip())
    return {**described, "categories": labels, "codes": column.codes.tolist()}


def _splits(tree: FittedTree) -> list[Json | None]:
    """Describe each node's split, with None for a leaf."""
    splits: list[Json | None] = [None] * tree.n_nodes
    thresholds = comparable(tree.threshold, np.dtype(np.float64)).tolist()
    for node in np.flatnonzero(~tree.is_leaf):
        kind = SplitKind(tree.kind[node])
        listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
        if kind == SplitKind.NUMERIC:  # as text, because JSON has no infinity
            splits[node] = {"kind": kind.name, "threshold": repr(thresholds[node]).replace("inf", "Infinity")}
        else:
            categories, branches = tree.listed_category[listed].tolist(), tree.listed_branch[listed].tolist()
            splits[node] = {"kind": kind.name, "categories": categories, "branches": branches}
    return splits


def _outcome(outcome: Outcome, wording: Wording) -> Json:
    """Describe the nodes' predictions for one output."""
    if isinstance(outcome, ClassOutcome):
        indices, cutoff, costs = range(len(outcome.names)), wording.source.cutoff, wording.tree.costs
        by_target = [RED if index == outcome.target else LINE for index in indices]
        return {
            "values": outcome.probabilities.tolist(),
            "labels": outcome.labels,
            "nouns": outcome.nouns,
            "colours": list(map(class_colour, indices)) if outcome.target is None else by_target,
            "target": outcome.target,
            "cutoff": cutoff and cutoff._asdict(),
            "costs": None if costs is None else costs.tolist(),
        }
    return {
        "values": outcome.means[:, None].tolist(),
        "deviations": None if outcome.deviations is None else np.nan_to_num(outcome.deviations).tolist(),
        "low": float(outcome.means.min()),
        "high": float(outcome.means.max()),
        "unit": outcome.unit,
        "decimals": outcome.decimals,
    }


def _node_texts(wording: Wording) -> dict[str, list[str]]:
    """Return each kind of text that the page shows, as a list over the nodes."""
    names = ("branch", "condition", "missing", "prediction", "rows", "spread", "measure")
    rows = []
    for node in range(wording.tree.n_nodes):
        branch = ["", "", ""]
        if node:
            feature, condition = wording.branch(node)
            branch = [
                "\n".join(branch_lines(wording, feature, condition, MAX_LABEL_LINES)),
                f"{wording.names[feature]} {wording.comparison(feature, condition, MAX_LISTED)}",
                wording.missing(node, condition),
            ]
        n_rows, spread = wording.support(node)
        prediction, measure = (
            (wording.prediction(node), spread) if wording.tree.is_leaf[node] else ("", wording.summary(node))
        )
        rows.append((*branch, prediction, n_rows, spread if wording.classes is None else "", measure))
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _describe_bars(outcome: Outcome) -> str:
    if isinstance(outcome, ClassOutcome):
        return "A bar shows a box's class probabilities."
    low, high = outcome.quantity(outcome.means.min()), outcome.quantity(outcome.means.max())
    spread = "" if outcome.deviations is None else ", and a standard deviation either side of it"
    return f"A bar runs from {low} to {high}. It marks a box's mean{spread}."

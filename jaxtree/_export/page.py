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

from jaxtree._export.arguments import check_flags, check_size, unwrap
from jaxtree._export.cards import LINE, RED, branch_lines, class_colour, colour_nodes
from jaxtree._export.outline import MAX_LISTED, outline
from jaxtree._export.segments import ranked, rarer_class
from jaxtree._export.wording import ClassOutcome, Outcome, Wording, caveats, describe_boxes
from jaxtree._runtime.arrays import TOLERANCE, comparable
from jaxtree._runtime.messages import printable, told_apart
from jaxtree._tree import SplitKind

SCRIPTS = "tree predict values parts layout camera view search form leaves main"


Json = dict[str, object]

MAX_LABEL_LINES = 3
MIN_ROWS_TO_NAME = 10  # on average, for the categories that a split sends to "is not missing"
UNNAMED = -2  # the code that stands for all the categories of training that no split names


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
    on_paper = outline(wording)
    style = _read("page.css") + on_paper.style
    script = "\n".join(_read(f"{name}.js") for name in SCRIPTS.split())
    page = Template(_read("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        title=html.escape(printable(title)),
        style=style,
        script=script,
        outline=on_paper.markup,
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
    colouring = colour_nodes(wording, range(tree.n_nodes))
    names: list[str | None] = [*wording.target_names] if wording.target_names else [None] * tree.n_outputs
    return {
        "columns": [_column(wording, feature) for feature in features],
        "outcomes": [
            {"name": name, **_outcome(outcome, wording)}
            for name, outcome in zip(names, wording.outcomes, strict=True)
        ],
        "nodes": {
            "nChildren": tree.n_children.tolist(),
            "column": [position.get(feature) for feature in tree.feature.tolist()],
            "split": _splits(wording),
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
        "ranking": _ranking(wording),
        "forestSize": wording.forest_size,
        "firstDepth": wording.max_depth,
        "tolerance": TOLERANCE,
    }


def _read(name: str) -> str:
    return (files(__package__) / "web" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    """Return the content security policy's hash of a style or script, so that nothing else can run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _column(wording: Wording, feature: int) -> Json:
    """Describe a feature, so that the form can read a typed value of it."""
    column = wording.tree.schema.columns[feature]
    described: Json = {"name": wording.names[feature], "kind": column.kind}
    if column.categories is None:
        return {**described, "isFloat32": bool(column.is_float32), "hasZone": column.time_zone is not None}
    return {**described, **_categories(wording, feature)}


def _categories(wording: Wording, feature: int) -> Json:
    """Describe the categories that a split names. The others may be personal data, so they go in groups."""
    tree, column = wording.tree, wording.tree.schema.columns[feature]
    named, known = set[int](), set[int]()
    for node in np.flatnonzero(tree.feature == feature).tolist():
        listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
        codes = tree.listed_category[listed]
        if wording.separates_missing(node):
            is_common = tree.n_samples[tree.first_child[node]] >= MIN_ROWS_TO_NAME * len(codes)
            (named if is_common else known).update(codes.tolist())
        else:
            is_rest = (tree.listed_branch[listed] > 0) & (tree.kind[node] == SplitKind.ONE_VS_REST)
            named.update(codes[~is_rest].tolist())
    sizes = np.bincount(column.all_codes)
    own = [code for code in sorted(named) if sizes[code] == 1]
    groups = {f"(one of {sizes[code]:,} rare values)": code for code in named if sizes[code] > 1}
    if known - named:
        groups["(another value seen in training)"] = UNNAMED
    values = [column.values_of(code)[0] for code in own]
    return {
        "categories": told_apart(values, lambda text: not text or text != text.strip() or text in groups),
        "codes": own,
        "groups": list(groups.items()),
        "isText": [isinstance(value, str) for value in values],
    }


def _ranking(wording: Wording) -> Json:
    """Describe the list of leaves: by the rate of one class, by class and purity, or by value."""
    outcome, leaves = wording.outcomes[0], np.flatnonzero(wording.tree.is_leaf)
    leaves = leaves[np.argsort(-wording.tree.weight[leaves], kind="stable")]  # which settles ties
    target, heading = None, "Leaves, by " + (wording.target_names or ["prediction"])[0]
    if isinstance(outcome, ClassOutcome):
        target = rarer_class(wording.source.model) if outcome.target is None else outcome.target
        heading = heading if target is None else f"Leaves, by probability of {outcome.nouns[target]}"
    return {
        "heading": heading,
        "order": leaves[ranked(outcome, leaves, target)[0]].tolist(),
        "column": target,
    }


def _splits(wording: Wording) -> list[Json | None]:
    """Describe each node's split, with None for a leaf."""
    tree = wording.tree
    splits: list[Json | None] = [None] * tree.n_nodes
    narrow, wide = (comparable(tree.threshold, np.dtype(dtype)) for dtype in (np.float32, np.float64))
    thresholds = np.where(tree.schema.is_float32[tree.feature], narrow, wide).tolist()
    for node in np.flatnonzero(~tree.is_leaf):
        kind = SplitKind(tree.kind[node])
        listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
        if kind == SplitKind.NUMERIC:  # as text, because JSON has no infinity
            splits[node] = {"kind": kind.name, "threshold": repr(thresholds[node]).replace("inf", "Infinity")}
        else:
            categories, branches = tree.listed_category[listed].tolist(), tree.listed_branch[listed].tolist()
            if wording.separates_missing(int(node)):
                categories, branches = [*categories, UNNAMED], [*branches, 0]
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

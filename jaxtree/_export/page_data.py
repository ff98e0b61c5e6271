"""What the page's script knows of a tree: its tests, its values, and the words for both."""

from __future__ import annotations

import numpy as np

from jaxtree._data import Column
from jaxtree._export.cards import branch_lines
from jaxtree._export.colours import LINE, RED, class_colour, colour_nodes
from jaxtree._export.legend import caveats, how_to_read_boxes
from jaxtree._export.outcomes import Classes, Outcome
from jaxtree._export.wording import Wording
from jaxtree._runtime.arrays import TOLERANCE, comparable
from jaxtree._runtime.printable import told_apart
from jaxtree._tree import FittedTree, SplitKind

Json = dict[str, object]

MOST_LABEL_LINES = 3
MOST_LISTED = 30  # categories in a condition of the side panel


def page_data(wording: Wording) -> Json:
    tree = wording.tree
    tests = np.flatnonzero(~tree.is_leaf)
    tested = list(dict.fromkeys(tree.feature[tests].tolist()))  # the form asks for the root's column first
    position = {feature: index for index, feature in enumerate(tested)}
    colouring = colour_nodes(wording.outcomes, range(tree.n_nodes))
    return {
        "columns": [_column(tree.schema.columns[feature], wording.names[feature]) for feature in tested],
        "outcomes": [_outcome(outcome, wording) for outcome in wording.outcomes],
        "nodes": {
            "nChildren": tree.n_children.tolist(),
            "column": [position.get(feature) for feature in tree.feature.tolist()],
            "test": _tests(tree),
            "missingBranch": tree.missing_branch.tolist(),
            "share": tree.share.tolist(),
            "weight": (tree.weight / tree.weight[0]).round(6).tolist(),
            "leavesBelow": wording.leaves_below.tolist(),
            "fill": colouring.fills,
            **_words(wording),
        },
        "swatches": [(None, colouring.meaning + ":"), *colouring.swatches],
        "notes": [how_to_read_boxes(wording), _how_to_read_bars(wording.outcomes[0])],
        "caveats": caveats(wording, tests.tolist()),
        "firstDepth": wording.max_depth,
        "tolerance": TOLERANCE,
    }


def _column(column: Column, name: str) -> Json:
    described: Json = {"name": name, "kind": column.kind}
    if column.categories is None:
        return {**described, "isFloat32": bool(column.is_float32), "hasZone": column.time_zone is not None}
    labels = told_apart(column.categories.tolist(), lambda text: not text or text != text.strip())
    return {**described, "categories": labels, "codes": column.codes.tolist()}


def _tests(tree: FittedTree) -> list[Json | None]:
    tests: list[Json | None] = [None] * tree.n_nodes
    thresholds = comparable(tree.threshold, np.dtype(np.float64)).tolist()
    for node in np.flatnonzero(~tree.is_leaf):
        kind = SplitKind(tree.kind[node])
        listed = slice(tree.first_listed[node], tree.first_listed[node] + tree.n_listed[node])
        if kind == SplitKind.NUMERIC:  # as text, because JSON has no infinity
            tests[node] = {"kind": kind.name, "threshold": repr(thresholds[node]).replace("inf", "Infinity")}
        else:
            categories, branches = tree.listed_category[listed].tolist(), tree.listed_branch[listed].tolist()
            tests[node] = {"kind": kind.name, "categories": categories, "branches": branches}
    return tests


def _outcome(outcome: Outcome, wording: Wording) -> Json:
    if isinstance(outcome, Classes):
        indices, cutoff, costs = range(len(outcome.names)), wording.source.cutoff, wording.tree.costs
        by_target = [RED if index == outcome.target else LINE for index in indices]
        return {
            "values": outcome.shares.tolist(),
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


def _words(wording: Wording) -> dict[str, list[str]]:
    names = ("branch", "condition", "missing", "prediction", "rows", "spread", "measure")
    rows = []
    for node in range(wording.tree.n_nodes):
        branch = ["", "", ""]
        if node:
            feature, condition = wording.branch(node)
            branch = [
                "\n".join(branch_lines(wording, feature, condition, MOST_LABEL_LINES)),
                f"{wording.names[feature]} {wording.comparison(feature, condition, MOST_LISTED)}",
                wording.missing(node, condition),
            ]
        n_rows, spread = wording.support(node)
        prediction, measure = (
            (wording.prediction(node), spread) if wording.tree.is_leaf[node] else ("", wording.summary(node))
        )
        rows.append((*branch, prediction, n_rows, spread if wording.classes is None else "", measure))
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _how_to_read_bars(outcome: Outcome) -> str:
    if isinstance(outcome, Classes):
        return "A bar shows the classes' shares of a box's training rows."
    low, high = outcome.quantity(outcome.means.min()), outcome.quantity(outcome.means.max())
    spread = "" if outcome.deviations is None else ", and a standard deviation either side of it"
    return f"A bar runs from {low} to {high}. It marks a box's mean{spread}."

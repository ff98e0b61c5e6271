"""Pictures in matplotlib."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree._export.arguments import decimals_of, takes_decision_tree
from jaxtree._export.cards import Deck, Look
from jaxtree._export.colours import COLOURS
from jaxtree._export.unwrap import unwrap
from jaxtree._export.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS = 72  # in an inch
PAGE = (24.0, 16.0)  # inches: the largest figure that plot_tree makes unasked
POSTER = (300.0, 100.0)  # and when it is given a max_depth
SCALES = (0.6, 1.25)  # in the user's axes, a tree is cut rather than shrunk further, and is not blown up


@takes_decision_tree
def plot_tree(
    model: object,
    ax: Axes | None = None,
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
    fontsize: float | None = None,
) -> Axes:
    """Draw a tree. If it does not fit, its lightest parts are left out, and a dashed box marks each cut.

    Parameters
    ----------
    model, feature_names, class_names, decimals, missing_notes, node_ids
        As in `export_text`.
    ax : matplotlib axes, optional
        By default pyplot's current axes or figure, if that is empty. Otherwise a new figure of the tree's
        own size, up to 24 × 16 inches.
    max_depth : int, optional
        Draw down to this depth. A new figure may then be up to 300 × 100 inches.
    target_class : optional
        Every node shows this class's rate, and is coloured by it.
    legend : bool
        Say under the tree what its colours and numbers mean.
    label : {"all", "root", "none"}
        Which nodes have words, such as "rows" and "gini", beside their counts, impurities and ids.
    filled, rounded : bool
        Colour the boxes, and round their corners.
    impurity : bool
        Show each node's impurity.
    proportion : bool
        Show a node's rows as a share of all.
    precision : int, optional
        scikit-learn's name for `decimals`.
    fontsize : float, optional
        Of the boxes' titles, in points. All else is drawn to the same scale.

    Returns
    -------
    matplotlib axes
    """
    if fontsize is not None and not (isinstance(fontsize, numbers.Real) and 0 < float(fontsize) < math.inf):
        raise ValueError(f"fontsize must be None or a number of points above 0, not {fontsize!r}.")
    wording = Wording(
        model,
        feature_names,
        class_names,
        max_depth,
        decimals_of(decimals, precision),
        target_class=target_class,
        missing_notes=missing_notes,
    )
    deck = Deck(wording, Look(label, filled, impurity, node_ids, proportion, rounded, legend))
    pyplot = _pyplot()
    from jaxtree._export.drawing import TITLE, Drawing

    scale = 1.0 if fontsize is None else fontsize / TITLE.size
    if ax is None and not _has_empty_axes(pyplot):
        width, height = PAGE if max_depth is None else POSTER
        drawing = Drawing.within(deck, width * POINTS / scale, height * POINTS / scale)
        width, height, largest = drawing.width * scale, drawing.height * scale, scale
        ax = pyplot.figure(figsize=(width / POINTS, height / POINTS), layout="none").add_axes((0, 0, 1, 1))
    else:
        ax = ax or pyplot.gca()
        smallest, largest = SCALES if fontsize is None else (scale, scale)
        place = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        width, height = (length * POINTS / ax.figure.dpi for length in (place.width, place.height))
        drawing = Drawing.within(deck, width / smallest, height / smallest, width / scale)
    drawing.draw(ax, width, height, largest, rounded)
    return ax


def _has_empty_axes(pyplot: ModuleType) -> bool:
    """Code written for scikit-learn calls `pyplot.figure(figsize=…)` first, and expects the tree there."""
    if not pyplot.get_fignums():
        return False
    figure = pyplot.gcf()
    return not figure.axes or not (figure.gca().has_data() or figure.gca().texts)


def plot_pruning_path(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the validation loss of each tree that cost-complexity pruning chose among.

    Parameters
    ----------
    model : tree estimator, fitted with ``pruning="cost_complexity"``
        Or a search, threshold wrapper or pipeline that ends in one.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    model = unwrap(model).model
    if not hasattr(model, "pruning_path_"):
        raise ValueError('The model has no pruning path. Fit it with pruning="cost_complexity".')
    if ax is None:
        _, ax = _pyplot().subplots(figsize=(6.4, 4), layout="constrained")
    path = model.pruning_path_
    leaves, loss, error = (path[name].to_numpy() for name in ("n_leaves", "validation_loss", "validation_se"))
    ax.plot(leaves, loss, color=COLOURS[5], marker="." if len(path) <= 60 else "", label="validation loss")
    if np.isfinite(error).any():
        band: dict[str, Any] = {"color": COLOURS[1], "alpha": 0.25, "linewidth": 0}
        ax.fill_between(leaves, loss - error, loss + error, label="± one standard error", **band)
    chosen = np.abs(leaves - model.get_n_leaves()).argmin()
    size = f"{leaves[chosen]:,} {'leaf' if leaves[chosen] == 1 else 'leaves'}"
    label = f"chosen: {size}, alpha {model.ccp_alpha_:.3g}"
    ax.plot(leaves[chosen], loss[chosen], "o", color=COLOURS[6], label=label)

    ax.set(xscale="log", xlabel="leaves", ylabel=loss_name(model))
    steps = (1, 2, 5) if leaves.max() < 2_000 else (1,)
    ticks = [step * 10**power for power in range(10) for step in steps if step * 10**power <= leaves.max()]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.legend(frameon=False)
    return ax


def loss_name(model: Any) -> str:
    if not hasattr(model, "classes_"):
        return "mean squared error"
    return "Brier score" if model.pruning_loss == "brier" else "error rate"


def _pyplot() -> ModuleType:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib. Install it with: pip install matplotlib") from error
    return pyplot

"""Pictures in matplotlib."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxtree._export.cards import COLOURS, Deck
from jaxtree._export.wording import Wording

POINTS = 72  # in an inch
PAGE = (24.0, 16.0)  # inches: the largest figure that plot_tree makes unasked
POSTER = (300.0, 100.0)  # and when it is given a max_depth
SMALLEST_SCALE = 0.6  # in the user's axes, a tree is cut rather than shrunk further


def plot_tree(
    model: Any,
    ax: Any = None,
    *,
    feature_names: Iterable[Any] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
) -> Any:
    """Draw a tree. If it does not fit, its lightest parts are left out, and a dashed box marks each cut.

    Parameters
    ----------
    model, feature_names, class_names, decimals
        As in `export_text`.
    ax : matplotlib axes, optional
        By default a new figure of the tree's own size, up to 24 × 16 inches.
    max_depth : int, optional
        Draw down to this depth. A new figure may then be up to 300 × 100 inches.

    Returns
    -------
    matplotlib axes
    """
    deck = Deck(Wording(model, feature_names, class_names, max_depth, decimals))
    pyplot = _pyplot()
    from jaxtree._export.drawing import Drawing

    if ax is None:
        width, height = PAGE if max_depth is None else POSTER
        drawing = Drawing.within(deck, width * POINTS, height * POINTS)
        width, height = drawing.width, drawing.height
        ax = pyplot.figure(figsize=(width / POINTS, height / POINTS), layout="none").add_axes((0, 0, 1, 1))
    else:
        place = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        width, height = place.size * POINTS / ax.figure.dpi
        drawing = Drawing.within(deck, width / SMALLEST_SCALE, height / SMALLEST_SCALE)
    drawing.draw(ax, width, height)
    return ax


def plot_pruning_path(model: Any, ax: Any = None) -> Any:
    """Plot the validation loss of each tree that cost-complexity pruning chose among.

    Parameters
    ----------
    model : tree estimator, fitted with ``pruning="cost_complexity"``
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    check_is_fitted(model)
    if not hasattr(model, "pruning_path_"):
        raise ValueError('The model has no pruning path. Fit it with pruning="cost_complexity".')
    if ax is None:
        _, ax = _pyplot().subplots(figsize=(6.4, 4), layout="constrained")
    path = model.pruning_path_
    leaves, loss, error = (path[name].to_numpy() for name in ("n_leaves", "validation_loss", "validation_se"))
    ax.plot(leaves, loss, color=COLOURS[5], marker="." if len(path) <= 60 else "", label="validation loss")
    if np.isfinite(error).any():
        band = {"color": COLOURS[1], "alpha": 0.25, "linewidth": 0}
        ax.fill_between(leaves, loss - error, loss + error, label="± one standard error", **band)
    chosen = np.abs(leaves - model.get_n_leaves()).argmin()
    size = f"{leaves[chosen]:,} {'leaf' if leaves[chosen] == 1 else 'leaves'}"
    label = f"chosen: {size}, alpha {model.ccp_alpha_:.3g}"
    ax.plot(leaves[chosen], loss[chosen], "o", color=COLOURS[6], label=label)

    ax.set(xscale="log", xlabel="leaves", ylabel=_loss_name(model))
    steps = (1, 2, 5) if leaves.max() < 2_000 else (1,)
    ticks = [step * 10**power for power in range(10) for step in steps if step * 10**power <= leaves.max()]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.legend(frameon=False)
    return ax


def _loss_name(model: Any) -> str:
    if not hasattr(model, "classes_"):
        return "mean squared error"
    return "Brier score" if model.pruning_loss == "brier" else "error rate"


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib. Install it with: pip install matplotlib") from error
    return pyplot

"""Plots of a tree and of its pruning path. matplotlib is imported only when one is drawn."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtree._export.arguments import resolve_decimals, takes_decision_tree, unwrap
from jaxtree._export.cards import COLOURS, PictureBuilder, PictureOptions
from jaxtree._export.wording import Wording
from jaxtree._tree import FittedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS_PER_INCH = 72
PAGE = (24.0, 16.0)  # inches: the largest figure that plot_tree makes by default
POSTER = (300.0, 100.0)  # and when it is given a max_depth
SCALES = (0.6, 1.25)  # in the user's axes, the smallest scale before truncating a tree, and the largest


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
    """Draw a tree with matplotlib.

    If the tree does not fit, its lightest branches are left out, and a dashed box marks each.

    Parameters
    ----------
    model : fitted tree estimator
        Or a search, threshold wrapper or pipeline that ends in one. For a forest, pass one of its
        `estimators_`.
    ax : matplotlib axes, optional
        Where to draw. By default pyplot's current axes or figure, if that is empty. Otherwise a new
        figure of the tree's size, up to 24 × 16 inches.
    feature_names : sequence of str, optional
        The name of each feature. By default the names seen in `fit`, or x0, x1, …
    class_names : sequence of str, optional
        The name of each class, in the order of `classes_`.
    max_depth : int, optional
        Draw down to this depth. A new figure may then be up to 300 × 100 inches.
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
    fontsize : float, optional
        The size of the boxes' titles, in points. Everything else is drawn to the same scale.

    Returns
    -------
    matplotlib axes
        The axes that hold the tree.

    See Also
    --------
    export_graphviz : Write a tree in the DOT language.
    export_html : Write an interactive page.
    export_text : Show a tree as indented text.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> ax = jaxtree.plot_tree(model, target_class="yes")
    >>> "outlook" in [text.get_text() for text in ax.texts]
    True
    """
    if fontsize is not None and not (isinstance(fontsize, numbers.Real) and 0 < float(fontsize) < math.inf):
        raise ValueError(f"fontsize must be None or a number of points above 0, not {fontsize!r}.")
    decimals = resolve_decimals(decimals, precision)
    wording = Wording(
        unwrap(model), feature_names, class_names, max_depth, decimals, target_class, missing_notes
    )
    builder = PictureBuilder(
        wording, PictureOptions(label, filled, impurity, node_ids, proportion, rounded, legend)
    )
    pyplot = _pyplot()
    from jaxtree._export.drawing import TITLE, Drawing

    scale = 1.0 if fontsize is None else fontsize / TITLE.size
    if ax is None and not _has_empty_axes(pyplot):
        width, height = PAGE if max_depth is None else POSTER
        drawing = Drawing.fit_within(
            builder, width * POINTS_PER_INCH / scale, height * POINTS_PER_INCH / scale
        )
        width, height, largest = drawing.width * scale, drawing.height * scale, scale
        ax = pyplot.figure(
            figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH), layout="none"
        ).add_axes((0, 0, 1, 1))
    else:
        ax = ax or pyplot.gca()
        smallest, largest = SCALES if fontsize is None else (scale, scale)
        bounds = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        width, height = (length * POINTS_PER_INCH / ax.figure.dpi for length in (bounds.width, bounds.height))
        drawing = Drawing.fit_within(builder, width / smallest, height / smallest, width / scale)
    drawing.draw(ax, width, height, largest, rounded)
    return ax


def plot_pruning_path(model: object, ax: Axes | None = None) -> Axes:
    """Plot the validation loss against the number of leaves along the cost-complexity pruning path.

    Parameters
    ----------
    model : tree estimator, fitted with ``pruning="cost_complexity"``
        Or a search, threshold wrapper or pipeline that ends in one.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib axes
        The axes that hold the curve, on which the chosen tree is marked.

    See Also
    --------
    plot_tree : Draw a tree with matplotlib.

    Examples
    --------
    >>> import jaxtree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = jaxtree.DecisionTreeClassifier(pruning="cost_complexity", random_state=0).fit(X, y)
    >>> jaxtree.plot_pruning_path(model).get_xlabel()
    'leaves'
    """
    fitted = unwrap(model).model
    if (path := fitted.results.get("pruning_path_")) is None:
        raise ValueError('The model has no pruning path. Fit it with pruning="cost_complexity".')
    if ax is None:
        _, ax = _pyplot().subplots(figsize=(6.4, 4), layout="constrained")
    leaves, loss, error = (path[name].to_numpy() for name in ("n_leaves", "validation_loss", "validation_se"))
    ax.plot(leaves, loss, color=COLOURS[5], marker="." if len(path) <= 60 else "", label="validation loss")
    if np.isfinite(error).any():
        band: dict[str, Any] = {"color": COLOURS[1], "alpha": 0.25, "linewidth": 0}
        ax.fill_between(leaves, loss - error, loss + error, label="± one standard error", **band)
    chosen = np.abs(leaves - fitted.trees[0].n_leaves).argmin()
    size = f"{leaves[chosen]:,} {'leaf' if leaves[chosen] == 1 else 'leaves'}"
    label = f"chosen: {size}, alpha {fitted.results['ccp_alpha_']:.3g}"
    ax.plot(leaves[chosen], loss[chosen], "o", color=COLOURS[6], label=label)

    ax.set(xscale="log", xlabel="leaves", ylabel=loss_name(fitted))
    steps = (1, 2, 5) if leaves.max() < 2_000 else (1,)
    ticks = [step * 10**power for power in range(10) for step in steps if step * 10**power <= leaves.max()]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.legend(frameon=False)
    return ax


def loss_name(model: FittedModel) -> str:
    """Return the name of the validation loss in the model's pruning path."""
    if model.outputs.classes is None:
        return "mean squared error"
    loss = model.settings["pruning_loss"]
    is_brier = loss == "brier" or (loss == "auto" and model.outputs.costs is None)
    return "Brier score" if is_brier else "error rate"


def _has_empty_axes(pyplot: ModuleType) -> bool:
    """Return whether pyplot's current figure is empty, in which case the tree is drawn there.

    Code written for scikit-learn calls `pyplot.figure(figsize=…)` first.
    """
    if not pyplot.get_fignums():
        return False
    figure = pyplot.gcf()
    return not figure.axes or not (figure.gca().has_data() or figure.gca().texts)


def _pyplot() -> ModuleType:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib. Install it with: pip install matplotlib") from error
    return pyplot

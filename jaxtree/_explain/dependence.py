"""Partial dependence: the mean prediction as one feature is set to each of several values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from jaxtree._data import (
    Column,
    Labels,
    Matrix,
    Schema,
    column_title,
    find_columns,
    position_of,
    read_table,
    read_values,
    read_weights,
)
from jaxtree._explain.reasons import find_target_class
from jaxtree._export.arguments import Unwrapped, check_size, unwrap
from jaxtree._export.cards import COLOURS
from jaxtree._export.plot import _pyplot
from jaxtree._predict import Predictor
from jaxtree._runtime.arrays import on_host
from jaxtree._runtime.messages import printable, told_apart
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import FittedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TAIL = 0.01  # of the rows, at each end of a numeric feature, that the default values leave out
_MAX_LABEL = 30  # characters


def partial_dependence(
    model: object,
    X: Any,
    feature: Hashable,
    *,
    values: Iterable[object] | None = None,
    grid_resolution: int = 50,
    target_class: object = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the mean prediction over the rows of X, with one feature set to each of several values.

    Parameters
    ----------
    model : fitted tree or forest
        Or a search, threshold wrapper or pipeline that ends in one.
    X : table of shape (n_samples, n_features)
        The rows to average over. It is not changed.
    feature : str or int
        The name of a column of X, or its position there. It may hold numbers, dates, durations or
        categories.
    values : array-like, optional
        The values to try, with None for a missing one. By default they come from X, and end with a missing
        value if the column has any.
    grid_resolution : int, default=50
        The maximum number of values taken from X: quantiles from 1% to 99%, or the commonest categories.
    target_class : class label, optional
        Return the probability of this class alone.
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights in the mean.

    Returns
    -------
    DataFrame
        A row for each value, indexed by it. A classifier has a column with each class's probability, and a
        regressor the column `prediction`. With several outputs, the columns are labelled by output too.

    See Also
    --------
    plot_partial_dependence : Draw it.
    DecisionTreeClassifier.shap_values : Each feature's contribution to each prediction.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> jaxtree.partial_dependence(model, X, "outlook")["yes"].round(2).to_dict()
    {'overcast': 1.0, 'rain': 0.57, 'sunny': 0.5}
    """
    source, table = unwrap(model), read_table(X)
    fitted, position = source.model, position_of(feature, table.names, "feature")
    target = find_target_class(source, target_class)
    weights = read_weights(sample_weight, table.n_rows)
    name, title = table.names[position], column_title(table.names[position], position)
    index = None if source.steps else _feature_index(fitted, table.names, position, title)
    column = None if index is None else fitted.schema.columns[index]
    found = pd.Series(table.column(position)).infer_objects()
    if values is None:
        grid = _grid(found, column, check_size(grid_resolution, "grid_resolution"), title)
    else:
        grid = _read_grid(values, found, title)

    runtime = Runtime.from_params(*(fitted.parameters[key] for key in ("device", "n_jobs", "backend")))
    if index is None:
        matrices = _through_steps(source, X, position, grid, runtime)
    else:
        matrices = _with_each_value(fitted, X, index, grid, runtime)
    predictor = Predictor(fitted.trees, runtime)
    means = [np.average(predictor.values(matrix), axis=0, weights=weights) for matrix in matrices]
    labels = pd.Index(grid, name=name if isinstance(name, str) else f"x{position}")
    result = pd.DataFrame(means, labels, _value_labels(fitted))
    return result if target is None else result.iloc[:, [target]]


def _feature_index(model: FittedModel, names: Any, position: int, title: str) -> int:
    """Return which of the model's features a column of X is."""
    labels = [column.name for column in model.schema.columns]
    positions = find_columns(labels, names, "X", model.estimator) or range(len(labels))
    if position not in positions:
        raise ValueError(f"feature is {title} of X, which the model was not fitted on. Name one that it was.")
    return positions.index(position)


def _grid(found: pd.Series, column: Column | None, size: int, title: str) -> pd.Series:
    """Return values of the column, in order, and then a missing one if it has any."""
    read = read_values(found.array if found.dtype.kind == "O" else found.to_numpy(), title)
    if is_category := isinstance(read, Labels) or (column is not None and column.kind == "category"):
        keys = _category_ranks(read_values(found.array, title, as_labels=True), found, column)
    else:
        keys = read.values  # type: ignore[union-attr]
    known = np.flatnonzero(keys == keys)
    _, first, counts = np.unique(keys[known], return_index=True, return_counts=True)
    if len(first) > size and is_category:
        first = first[np.sort(np.argsort(-counts, kind="stable")[:size])]
    elif len(first) > size:
        first = first[
            np.unique(counts.cumsum().searchsorted(np.linspace(_TAIL, 1 - _TAIL, size) * len(known)))
        ]
    grid = found.iloc[[*known[first], *np.flatnonzero(keys != keys)[:1]]]
    return grid.astype(object) if is_category else grid


def _category_ranks(read: Any, found: pd.Series, column: Column | None) -> np.ndarray:
    """Return each row's place in the categories' own order, or else in sorted order; NaN if it is missing."""
    if column is not None and column.is_ordered:
        ranks = column.codes_of(read.distinct)
    elif getattr(found.dtype, "ordered", False):
        ranks = list(range(len(read.distinct)))
    else:
        known = {value for value in read.distinct if value == value}
        rank_of = {value: i for i, value in enumerate(sorted(known, key=lambda v: (isinstance(v, str), v)))}
        ranks = [rank_of.get(value, np.nan) for value in read.distinct]
    return np.array([*ranks, np.nan])[read.codes]


def _read_grid(values: Iterable[object], found: pd.Series, title: str) -> pd.Series:
    """Return the user's values. Dates and durations may be text, and dates are in the column's time zone."""
    if not pd.api.types.is_list_like(values) or not len(grid := pd.Series(list(values))):
        raise ValueError(f"values must be a list of values to try for {title}, not {values!r:.60}.")
    if found.dtype.kind not in "Mm" or pd.api.types.is_numeric_dtype(grid):
        return grid
    convert: Callable[..., pd.Series] = pd.to_datetime if found.dtype.kind == "M" else pd.to_timedelta
    try:
        grid = convert(grid)
    except (TypeError, ValueError) as error:
        raise ValueError(f"values must be of the same kind as {title} of X. {error}") from error
    zone = getattr(found.dtype, "tz", None)
    return grid.dt.tz_localize(zone) if zone is not None and grid.dt.tz is None else grid


def _with_each_value(
    model: FittedModel, X: Any, index: int, grid: pd.Series, runtime: Runtime
) -> Iterator[Matrix]:
    """Yield X, which is encoded once, with each value in turn in one column."""
    column = model.schema.columns[index]
    frame = grid.to_frame(0 if column.name is None else column.name)
    codes = Schema((column,)).encode(frame, runtime, "values", model.estimator)[:, 0]
    matrix = model.schema.encode(X, runtime, owner=model.estimator)
    dtype = np.result_type(matrix.dtype, codes.dtype)
    matrix = matrix.astype(dtype) if sparse.issparse(matrix) else np.array(on_host(matrix), dtype, order="C")
    for code in codes:
        if isinstance(matrix, np.ndarray):
            matrix[:, index] = code
            yield matrix
        else:
            filled = sparse.csr_array(np.full((matrix.shape[0], 1), code, dtype))
            yield sparse.hstack([matrix[:, :index], filled, matrix[:, index + 1 :]], "csr").sorted_indices()


def _through_steps(
    source: Unwrapped, X: Any, position: int, grid: pd.Series, runtime: Runtime
) -> Iterator[Matrix]:
    """Yield X with each value in turn in one column, as a pipeline's steps transform it."""
    if not isinstance(X, pd.DataFrame | np.ndarray):
        raise TypeError(
            f"With a pipeline, X must be a pandas DataFrame or an array, not a {type(X).__name__}."
        )
    for index in range(len(grid)):
        changed: Any = pd.DataFrame(X).copy()
        changed.isetitem(position, grid.iloc[np.full(len(X), index)].infer_objects().array)
        changed = changed if isinstance(X, pd.DataFrame) else changed.to_numpy()
        for _, step in source.steps:
            changed = step.transform(changed)
        yield source.model.schema.encode(changed, runtime, owner=source.model.estimator)


def _value_labels(model: FittedModel) -> pd.Index:
    """Return a label for each of the values that the model predicts."""
    classes, n_outputs = model.outputs.classes_per_output, model.trees[0].n_outputs
    if n_outputs == 1:
        return pd.Index(classes[0] if classes else ["prediction"])
    names = model.target_names or [f"y{i}" for i in range(n_outputs)]
    if not classes:
        return pd.Index(names)
    pairs = zip(names, classes, strict=True)
    return pd.MultiIndex.from_tuples([(name, label) for name, labels in pairs for label in labels.tolist()])


def plot_partial_dependence(
    model: object,
    X: Any,
    feature: Hashable,
    ax: Axes | None = None,
    *,
    values: Iterable[object] | None = None,
    grid_resolution: int = 50,
    target_class: object = None,
    sample_weight: ArrayLike | None = None,
) -> Axes:
    """Plot the mean prediction against the values of one feature.

    Numbers, dates and durations give a line, with a dashed level for a missing value. Categories give a row
    of dots each. Of two classes, the second is drawn unless `target_class` names the first.

    Parameters
    ----------
    model, X, feature
        As for `partial_dependence`.
    ax : matplotlib axes, optional
        Where to draw. By default a new figure.
    values, grid_resolution, target_class, sample_weight : optional
        As for `partial_dependence`.

    Returns
    -------
    matplotlib axes

    See Also
    --------
    partial_dependence : The figures, as a DataFrame.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> jaxtree.plot_partial_dependence(model, X, "outlook").get_xlabel()
    'mean probability of yes'
    """
    pyplot, fitted = _pyplot(), unwrap(model).model
    options: dict[str, Any] = {
        "values": values,
        "grid_resolution": grid_resolution,
        "target_class": target_class,
    }
    means = partial_dependence(model, X, feature, sample_weight=sample_weight, **options)
    if fitted.outputs.n_classes == (2,):
        means = means.iloc[:, -1:]
    series = [printable(": ".join(map(str, key)) if isinstance(key, tuple) else key) for key in means.columns]
    if fitted.outputs.classes is None:
        measure = "mean prediction" + (
            f" of {names[0]}" if len(names := fitted.target_names or []) == 1 else ""
        )
    else:
        measure = "mean probability" + (f" of {series[0]}" if len(series) == 1 else "")
    is_category = means.index.dtype.kind not in "fiuMm"
    if ax is None:
        height = max(1.5 + 0.22 * len(means), 2.5) if is_category else 4
        _, ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")
    with pyplot.rc_context({"text.parse_math": False}):  # a name may hold dollar signs
        (_draw_dots if is_category else _draw_lines)(ax, means, series, printable(measure))
        if len(ax.lines) > 1:
            ax.legend(ax.lines, [str(line.get_label()) for line in ax.lines], frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_dots(ax: Axes, means: pd.DataFrame, series: list[str], measure: str) -> None:
    for i, label in enumerate(series):
        ax.plot(means.iloc[:, i].to_numpy(), range(len(means)), "o", color=_colour(i, series), label=label)
    labels = np.where(means.index.isna(), "(missing)", told_apart(means.index.tolist()))
    shown = [text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 1] + "…" for text in labels]
    ax.set_yticks(range(len(means)), shown, parse_math=False)
    ax.set_ylim(len(means) - 0.5, -0.5)
    ax.grid(axis="y", alpha=0.3)
    ax.set_xlabel(measure, parse_math=False)
    ax.set_ylabel(printable(means.index.name), parse_math=False)


def _draw_lines(ax: Axes, means: pd.DataFrame, series: list[str], measure: str) -> None:
    known, name = means[means.index.notna()].sort_index(), printable(means.index.name)
    x = pd.Series(known.index)
    if x.dtype.kind == "m":
        units = (unit for unit in ("days", "hours", "minutes") if x.abs().max() >= pd.Timedelta(2, unit))
        x, name = x / pd.Timedelta(1, unit := next(units, "seconds")), f"{name} ({unit})"
    for i, label in enumerate(series):
        colour = _colour(i, series)
        ax.plot(x.tolist(), known.iloc[:, i].to_numpy(), marker=".", color=colour, label=label)
        for level in means[means.index.isna()].iloc[:1, i]:
            ax.axhline(level, linestyle="--", color=colour, label=f"{label}, if missing")
    if x.dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), x.dt.tz))
    ax.set_xlabel(name, parse_math=False)
    ax.set_ylabel(measure, parse_math=False)


def _colour(index: int, series: list[str]) -> str:
    return COLOURS[5] if len(series) == 1 else COLOURS[index % len(COLOURS)]

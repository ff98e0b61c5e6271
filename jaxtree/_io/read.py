"""`read_table`: the command line's readers, for Python."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxtree._io.dataset import Dataset
from jaxtree._io.messages import Note, UserError, collect_notes
from jaxtree._io.model_input import open_features, open_labelled
from jaxtree._io.options import InputSettings, ReadOptions
from jaxtree._io.training import ColumnRoles, open_training_data
from jaxtree._runtime.messages import warn
from jaxtree._tree import HasFittedModel, fitted_model

# A flag, with the value that a message may suggest for it. Quoted text is the user's own.
_FLAG = re.compile(
    r"""(?<!\w)('[^']*'|"[^"]*")|(?<!\S)--([a-z-]+)"""
    r"(?: (space|tab|utf-8|classify|regress|[.,](?!\S)|'[^']'(?=\.)))?"
)


def read_table(
    path: str | os.PathLike[str],
    target: str | None = None,
    *,
    model: HasFittedModel | None = None,
    weight: str | None = None,
    drop: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    task: str | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    na: str | Sequence[str] | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    header: bool | None = None,
    names: list[str] | None = None,
    sheet: str | int | None = None,
) -> tuple[Any, ...]:
    """Read X and y from a CSV, Excel, ARFF or Parquet file, as the command line does.

    Each choice that is made about the data, such as to read `$1,200` as 1200, is told in a warning.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet files.
    target : str, optional
        The column to predict. Rows that lack it are dropped. In ARFF it is by default the last.
    model : fitted estimator, optional
        Read this model's columns, as the types that they had in training. Without `target` every row is
        kept, as by `jaxtree predict`, and y is None. A model from `jaxtree fit` remembers its options.
    weight : str, optional
        The column of sample weights.
    drop, categorical : str or list of str, default=()
        Columns to leave out, and columns to read as categories.
    task : {"classify", "regress"}, optional
        Whether y holds classes or floats. By default this is inferred from the target.
    encoding : str, default="utf-8"
    sep : str, optional
        The separator, if it is not a comma, semicolon, tab or `|`; "space" for aligned columns.
    na : str or list of str, optional
        The markers of missing values, in place of NA, N/A, ?, NULL and the like.
    decimal, thousands : str, optional
        The marks in numbers: by default a point, and none.
    date_format : str, optional
        How dates are written, as in "%d/%m/%Y".
    header : bool, default=True
        If False, the first line is a row, and the columns are column1, column2, …
    names : list of str, optional
        The columns of a file without a header.
    sheet : str or int, optional
        A workbook's sheet: its name, or its number from 1. By default, the first that has the columns.

    Returns
    -------
    X : DataFrame
        Its index numbers the file's rows from 0.
    y : Series or None
    sample_weight : Series
        Only if `weight` is given.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the value and the parameter to give.

    See Also
    --------
    load : Read a model file.

    Examples
    --------
    >>> import pathlib, jaxtree
    >>> _ = pathlib.Path("orders.csv").write_text("zip,sent,late\\n007,31/01/2024,yes\\n120,15/02/2024,no\\n")
    >>> X, y = jaxtree.read_table("orders.csv", target="late")
    >>> X
       zip       sent
    0  007 2024-01-31
    1  120 2024-02-15
    >>> model = jaxtree.DecisionTreeClassifier().fit(X, y)
    >>> _ = pathlib.Path("new.csv").write_text("Sent;Zip\\n2024-03-01;120\\n")
    >>> X_new, _ = jaxtree.read_table("new.csv", model=model)
    >>> model.predict(X_new).tolist()
    ['no']
    """
    given: dict[str, Any] = {"encoding": encoding, "sep": sep, "decimal": decimal, "thousands": thousands}
    given |= {"date_format": date_format, "header": header, "names": names, "na": na, "sheet": sheet}
    roles = ColumnRoles(target, weight, _as_list(drop), _as_list(categorical), task)
    notes: list[Note] = []
    try:
        with collect_notes(notes.append):
            if model is not None:
                return _read_for_model(Path(path).expanduser(), roles, given, model)
            options = ReadOptions().updated(given)
            with open_training_data(Path(path).expanduser(), roles, options, in_memory=True) as data:
                return _as_pandas(data.dataset, data.settings.target, weight)
    except UserError as error:
        raise ValueError(_with_parameters(str(error))) from None
    finally:
        for note in notes:
            warn(_with_parameters(note.text))


def _read_for_model(
    path: Path, roles: ColumnRoles, options: dict[str, Any], model: HasFittedModel
) -> tuple[Any, ...]:
    if not isinstance(model, HasFittedModel):
        raise TypeError(f"model must be a fitted jaxtree estimator, not {type(model).__name__}.")
    if roles.drop or roles.categorical or roles.task:
        raise UserError("A model sets the columns and the task. Leave out --drop, --categorical and --task.")
    fitted = fitted_model(model)
    settings = InputSettings.from_dict(fitted.cli_settings or {}, "The model").with_options(options)
    if roles.target is None and roles.weight is None:
        with open_features(path, fitted.schema.columns, settings) as inputs:
            (X,) = inputs.batches_to_X([inputs.table.frame(inputs.readers)])
        return X, None
    if roles.target is None or fitted.trees[0].n_outputs > 1:
        raise UserError("y and weights can be read only with --target, and for a model with one output.")
    settings = replace(settings, target=roles.target, weight=roles.weight)
    with open_labelled(
        path, fitted.schema.columns, fitted.trees[0].classes, settings, in_memory=True
    ) as data:
        return _as_pandas(data, roles.target, roles.weight)


def _as_pandas(dataset: Dataset, target: str | None, weight: str | None) -> tuple[Any, ...]:
    X, labels, weights = dataset.arrays()
    y = pd.Series(labels, X.index, name=target).infer_objects()
    if weight is not None and weights is None:
        raise UserError(f"The file has no column {weight!r} for --weight, besides the model's own.")
    return (X, y) if weight is None else (X, y, pd.Series(weights, X.index, name=weight))


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _with_parameters(message: str) -> str:
    """Return a message with parameters in place of flags: `--sep space` becomes `sep='space'`."""

    def parameter(found: re.Match[str]) -> str:
        quoted, flag, value = found.groups()
        if quoted or flag == "no-header":
            return quoted or "header=False"
        name = flag.replace("-", "_")
        return name + "=" + repr(value.strip("'")) if value else f"`{name}`"

    return _FLAG.sub(parameter, message)

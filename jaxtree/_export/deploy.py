"""The public exports to SQL and ONNX, which import their optional libraries when they are called."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from jaxtree._export.arguments import check_flags, unwrap
from jaxtree._export.flat_model import FlatModel

if TYPE_CHECKING:
    import onnx


def export_sql(
    model: object,
    table: str | Sequence[str] = "data",
    *,
    dialect: str = "duckdb",
    proba: bool = False,
    leaf: bool = False,
    keep: str | Sequence[str] = (),
) -> str:
    """Return one SELECT statement that computes the model's prediction for each row of a table.

    It needs the `sqlglot` package.

    Parameters
    ----------
    model : fitted tree or forest
        Or a search or threshold wrapper around one, or a pipeline that only selects features before it.
    table : str or sequence of str, default="data"
        The table to read. Its columns must be named as the model's features, or x0, x1, … if those had
        no names. A dot separates a schema from a table; for a name with a dot in it, pass a tuple.
    dialect : {"duckdb", "sqlite", "postgres", "mysql", "clickhouse"}, default="duckdb"
        The engine that runs the query. "mysql" is also for MariaDB.
    proba : bool, default=False
        Add a `p_CLASS` column with the probability of each class.
    leaf : bool, default=False
        Add a `leaf` column with the id of the node where the row ends, as `apply` gives it.
        A forest is refused.
    keep : str or sequence of str, default=()
        Columns of the table to return before `prediction`, such as a key.

    Returns
    -------
    str
        The query.

    See Also
    --------
    export_onnx : Convert a model to ONNX.
    export_rules : List a tree's leaves as rules.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> import sqlite3
    >>> connection = sqlite3.connect(":memory:")
    >>> _ = X.head(3).to_sql("days", connection)
    >>> connection.execute(jaxtree.export_sql(model, "days", dialect="sqlite")).fetchall()
    [('no',), ('no',), ('yes',)]
    >>> connection.close()
    """
    _require("sqlglot", "export_sql")
    from jaxtree._export.to_sql import write_query

    check_flags(proba=proba, leaf=leaf)
    return write_query(FlatModel.from_unwrapped(unwrap(model)), table, dialect, proba, leaf, keep)


def export_onnx(
    model: object,
    *,
    missing_text: str | Sequence[str] = ("", "nan", "None", "<NA>"),
    dtype: DTypeLike = "float64",
) -> onnx.ModelProto:
    """Return an ONNX model that makes the same predictions.

    It needs the `onnx` package.

    Parameters
    ----------
    model : fitted tree or forest
        Or a search or threshold wrapper around one, or a pipeline that only selects features before it.
    missing_text : str or sequence of str, default=("", "nan", "None", "<NA>")
        The strings that stand for a missing value in a text input, since ONNX has no null. A string
        that is one of the feature's categories stays that category, with a warning.
    dtype : {"float64", "float32"}, default="float64"
        The type of the inputs for numeric features. Dates and categories are not affected.

    Returns
    -------
    onnx.ModelProto
        It has an input of shape (n_samples,) for each feature: strings for text, and doubles for the rest,
        with dates in microseconds since 1970. Its outputs are `prediction` and, for a classifier,
        `probabilities`.

    See Also
    --------
    export_sql : Write a model as a SQL query.

    Examples
    --------
    >>> import jaxtree
    >>> X, y = jaxtree.datasets.load_play_tennis()
    >>> model = jaxtree.ID3Classifier().fit(X, y)
    >>> [output.name for output in jaxtree.export_onnx(model).graph.output]
    ['prediction', 'probabilities']
    """
    _require("onnx", "export_onnx")
    from jaxtree._export.to_onnx import build_model

    if dtype not in ("float32", "float64", np.float32, np.float64, float):
        raise ValueError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    markers = [missing_text] if isinstance(missing_text, str) else missing_text
    return build_model(FlatModel.from_unwrapped(unwrap(model)), list(map(str, markers)), np.dtype(dtype))


def _require(library: str, function: str) -> None:
    """Raise an ImportError that says what to install, if the library is missing."""
    try:
        import_module(library)
    except ImportError as error:
        raise ImportError(f"{function} needs {library}. Install it with: pip install {library}") from error

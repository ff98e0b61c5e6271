"""A fitted model for another engine: as SQL, as ONNX, or as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from jaxtree._export.scorer import Scorer

if TYPE_CHECKING:
    import onnx

__all__ = ["export_onnx", "export_sql"]


def export_sql(
    model: object,
    table: str | Sequence[str] = "data",
    *,
    dialect: str = "duckdb",
    proba: bool = False,
    keep: str | Sequence[str] = (),
) -> str:
    """Write one SELECT that gives the model's answer for each row of a table.

    Parameters
    ----------
    model : estimator
        A fitted tree or forest, also inside a search or a threshold wrapper.
    table : str or sequence of str
        Its columns are named as the model's, or x0, x1, … if those had no names. A dot parts a schema
        from a table; for a name that holds a dot, give the parts as a tuple.
    dialect : str
        "duckdb", "sqlite", "postgres", or another of SQLGlot's dialects.
    proba : bool
        Add a `p_CLASS` column for each class's share.
    keep : str or sequence of str
        Columns of the table to put before `prediction`, such as a key.

    Returns
    -------
    str
    """
    _require("sqlglot", "export_sql", extra="sql")
    from jaxtree._export.sql.query import write_query

    return write_query(Scorer.of(model), table, dialect, proba, keep)


def export_onnx(
    model: object, *, missing_text: str | Sequence[str] = ("", "nan", "None", "<NA>")
) -> onnx.ModelProto:
    """Build an ONNX model that gives the model's answers.

    Parameters
    ----------
    model : estimator
        A fitted tree or forest, also inside a search or a threshold wrapper.
    missing_text : str or sequence of str
        What stands for a missing value in a text input, since ONNX has no null. Text that is one of
        the column's categories stays that category.

    Returns
    -------
    onnx.ModelProto
        It has an input of shape [rows] for each column: strings for text, and doubles for the rest,
        with dates in microseconds since 1970. It gives `prediction`, and a classifier's `probabilities`.
    """
    _require("onnx", "export_onnx", extra="onnx")
    from jaxtree._export.onnx_model import build_model

    return build_model(Scorer.of(model), [missing_text] if isinstance(missing_text, str) else missing_text)


def _require(library: str, function: str, extra: str) -> None:
    try:
        import_module(library)
    except ImportError as error:
        raise ImportError(
            f"{function} needs {library}. Install it with: pip install 'jaxtree[{extra}]'"
        ) from error

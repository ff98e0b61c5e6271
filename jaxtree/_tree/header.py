"""The JSON header of a model file: parameters, schema, classes and results. What is read is validated."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Any, get_args

import numpy as np
import pandas as pd

from jaxtree._data import (
    MAX_CATEGORIES,
    MAX_CLASSES,
    Classes,
    Column,
    ColumnKind,
    Outputs,
    Schema,
    as_category,
    as_name,
)
from jaxtree._tree.check import require
from jaxtree._tree.model import ModelSchema
from jaxtree._tree.user_criterion import AbsentCriterion, Criterion

SCALARS = (bool, int, float, str)
NUMBER_TYPES = {np.dtype(char).name for char in "?bBhHiIqQefd"}
PATH_COLUMNS = ("alpha", "n_leaves", "train_cost", "validation_loss", "validation_se")
MAX_PADDED_TEXT = 1 << 24  # characters; NumPy pads every label of a text array to the longest


def write_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are plain data, as JSON.

    The others (devices, cross-validators, generators and functions) are left out, and load as defaults.
    """
    written: dict[str, Any] = {}
    for name, value in parameters.items():
        if value is None or isinstance(_python_scalar(value), SCALARS):
            written[name] = _python_scalar(value)
        elif name == "categorical_features":
            written[name] = [_label(item) for item in value]
        elif name == "class_weight" and isinstance(value, Mapping):
            written[name] = _pairs(value, float)
        elif name == "class_weight":
            written[name] = {"outputs": [_pairs(item, float) for item in value]}
        elif name == "monotonic_cst":
            is_by_name = isinstance(value, Mapping | pd.Series)
            written[name] = {"pairs": _pairs(value, int)} if is_by_name else [int(item) for item in value]
        elif name == "ordered_features":
            written[name] = {
                "pairs": _pairs(value, lambda order: [as_category(item, "an order") for item in order])
            }
        elif name == "cost_matrix":
            written[name] = np.asarray(value, np.float64).tolist()
            if isinstance(value, pd.DataFrame):
                index, columns = ([_label(item) for item in axis] for axis in value.axes)
                written[name] = {"index": index, "columns": columns, "data": written[name]}
        elif isinstance(value, Criterion):
            written[name] = {
                "user": value.name if isinstance(value, AbsentCriterion) else type(value).__name__
            }
    return written


def _pairs(mapping: Any, convert: Callable[[Any], Any]) -> list[list[Any]]:
    """Return a mapping as [key, value] pairs, since JSON would turn its keys into text."""
    return [[_label(key), convert(value)] for key, value in mapping.items()]


def _label(value: Any) -> Any:
    """Return a feature name or class label as a JSON scalar."""
    return _python_scalar(value) if isinstance(_python_scalar(value), SCALARS) else as_name(value)


def read_parameters(written: Any) -> dict[str, Any]:
    parameters = {name: _read_parameter(name, value) for name, value in written.items()}
    require(parameters.get("device") in (None, "cpu", "gpu"), "its device is unknown")
    return parameters


def _read_parameter(name: str, value: Any) -> Any:
    match value:
        case list() if name == "class_weight":
            return dict(value)
        case {"outputs": per_output}:
            return [dict(pairs) for pairs in per_output]
        case {"pairs": pairs}:
            return dict(pairs)
        case {"index": list(index), "columns": list(columns), "data": list(data)}:
            return pd.DataFrame(data, index, columns)
        case {"user": str(criterion_name)}:
            return AbsentCriterion(criterion_name)
    return value


def _python_scalar(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return value.item() if isinstance(value, np.generic) else value


def write_schema(schema: Schema) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "kind": column.kind,
            "float32": bool(column.is_float32),
            "time_zone": column.time_zone,
            "categories": None if column.categories is None else column.categories.tolist(),
            "rare": None if column.is_rare is None else np.flatnonzero(column.is_rare).tolist(),
            **({"nanoseconds": True} if column.has_nanoseconds else {}),
            **({"blank": True} if column.is_blank else {}),
            **({"ordered": True} if column.is_ordered else {}),
        }
        for column in schema.columns
    ]


def read_schema(written: Any, target_names: Any) -> Schema:
    columns = tuple(_read_column(**entry) for entry in written)
    require(columns, "it has no columns")
    names = [column.name for column in columns]
    are_text = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    require(are_text or set(names) == {None} or names == [*range(len(names))], "its column names are invalid")
    are_text = isinstance(target_names, list) and all(isinstance(name, str) for name in target_names)
    require(target_names is None or are_text, "its targets' names are invalid")
    return ModelSchema(columns, target_names)


def _read_column(
    name: Any,
    kind: Any,
    float32: Any,
    time_zone: Any,
    categories: Any,
    rare: Any,
    nanoseconds: Any = False,
    blank: Any = False,
    ordered: Any = False,
) -> Column:
    are_flags = all(isinstance(flag, bool) for flag in (float32, nanoseconds, blank, ordered))
    require(type(name) in (str, int, type(None)) and are_flags, "a column's name or type is invalid")
    require(kind in get_args(ColumnKind), "a column is of an unknown kind")
    require(time_zone is None or (kind == "datetime" and _is_zone_name(time_zone)), "a time zone is invalid")
    if kind != "category":
        require(categories is None and rare is None and not ordered, "a numeric column has categories")
        return Column(name, kind, float32, time_zone, has_nanoseconds=nanoseconds, is_blank=blank)
    in_order = sorted(categories, key=_sort_key) if ordered and rare is None else categories
    require(_is_ascending(in_order), "a column's categories are not distinct values in order")
    is_rare = None
    if rare is not None:
        require(all(type(i) is int and 0 <= i < len(categories) for i in rare), "a rare category is unknown")
        is_rare = np.zeros(len(categories), bool)
        is_rare[rare] = True
    column = Column(name, kind, float32, None, np.array(categories, object), is_rare, is_ordered=ordered)
    require(column.n_codes <= MAX_CATEGORIES, f"a column has over {MAX_CATEGORIES:,} categories")
    return column


def _is_zone_name(name: Any) -> bool:
    # pandas would open the file that a name beginning with "dateutil/" points to.
    return isinstance(name, str) and not name.startswith("dateutil/")


def _is_ascending(values: Any) -> bool:
    """Return whether this is a list of distinct scalars in order, with numbers before text."""
    if not isinstance(values, list) or not all(isinstance(v, SCALARS) and v == v for v in values):
        return False
    return all(before < after for before, after in pairwise(map(_sort_key, values)))


def _sort_key(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def write_classes(classes: Classes) -> Any:
    """Return the class labels with their dtype: a list of them for several outputs, None for regression."""
    if not isinstance(classes, np.ndarray):
        return classes and [write_classes(item) for item in classes]
    if classes.dtype.kind == "f" and classes.dtype.name not in NUMBER_TYPES:
        classes = classes.astype(np.float64)
    dtype = "str" if classes.dtype.kind == "U" else classes.dtype.name
    return {"dtype": dtype, "values": [_python_scalar(label) for label in classes.tolist()]}


def read_classes(written: Any) -> Classes:
    if isinstance(written, list):
        require(len(written) > 1, "its list of outputs has fewer than two")
        return [_read_labels(item) for item in written]
    return None if written is None else _read_labels(written)


def _read_labels(written: Any) -> np.ndarray:
    dtype, values = written["dtype"], written["values"]
    require(dtype in {"str", "object", *NUMBER_TYPES}, "its classes have an unknown type")
    require(_is_ascending(values), "its classes are not distinct values in order")
    require(1 <= len(values) <= MAX_CLASSES, f"it must have from 1 to {MAX_CLASSES:,} classes")
    if dtype == "str" and len(values) * max(map(len, values)) > MAX_PADDED_TEXT:
        dtype = "object"
    with np.errstate(all="ignore"):
        classes = np.array(values, dtype)
    require(classes.tolist() == values, "its classes do not fit their type")
    return classes


def read_class_weights(written: Any, outputs: Outputs) -> np.ndarray | None:
    counts = outputs.n_classes
    shape = (len(counts), max(counts)) if len(counts) > 1 else counts or (-1,)
    return _read_nonnegative(written, shape, "its class weights are invalid")


def read_costs(written: Any, classes: Classes) -> np.ndarray | None:
    size = len(classes) if isinstance(classes, np.ndarray) else -1
    return _read_nonnegative(written, (size, size), "its costs are invalid")


def read_shrinkage(written: Any, n_trees: int) -> list[float]:
    strengths = _read_nonnegative(written, (n_trees,), "its shrinkage is invalid")
    return [0.0] * n_trees if strengths is None else strengths.tolist()


def _read_nonnegative(written: Any, shape: tuple[int, ...], fault: str) -> np.ndarray | None:
    """Return an array of finite, non-negative numbers of the given shape, or None if none was written."""
    if written is None:
        return None
    array = np.array(written, np.float64)
    require(array.shape == shape and (np.isfinite(array) & (array >= 0)).all(), fault)
    return array


def write_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fitted attributes that do not follow from the trees, as JSON."""
    return {
        name: value.to_dict("list") if isinstance(value, pd.DataFrame) else float(value)
        for name, value in results.items()
        if value is not None
    }


def read_results(written: Any) -> dict[str, Any]:
    results: dict[str, Any] = {
        name: float(written[name]) for name in ("ccp_alpha_", "oob_score_") if name in written
    }
    require(("ccp_alpha_" in written) == ("pruning_path_" in written), "it has half of a pruning result")
    if "pruning_path_" in written:
        path = {name: [float(x) for x in written["pruning_path_"][name]] for name in PATH_COLUMNS}
        results["pruning_path_"] = pd.DataFrame(path).astype({"n_leaves": np.int64})
    return results

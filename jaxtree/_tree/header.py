"""The JSON header of a model file: parameters, schema, classes and results. What is read is validated."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from dataclasses import replace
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
    LeftOut,
    Outputs,
    Schema,
    as_category,
    as_name,
)
from jaxtree._runtime.arrays import is_jax_array
from jaxtree._runtime.keys import Key
from jaxtree._tree.check import require
from jaxtree._tree.model import ModelSchema
from jaxtree._tree.user_criterion import AbsentCriterion, Criterion

SCALARS = (bool, int, float, str)
NUMBER_TYPES = {np.dtype(char).name for char in "?bBhHiIqQefd"}
PATH_COLUMNS = ("alpha", "n_leaves", "train_cost", "validation_loss", "validation_se")
MAX_PADDED_TEXT = 1 << 24  # characters; NumPy pads every label of a text array to the longest


def write_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are plain data, as JSON.

    The others (devices, folds, generators and functions) are left out, and load as defaults.
    """
    return {
        name: _write_parameter(name, value) for name, value in parameters.items() if _is_data(name, value)
    }


def _is_data(name: str, value: Any) -> bool:
    if name in ("cv", "device", "oob_score"):  # a list of splits is data too, but has an index for each row
        return value is None or isinstance(_python_scalar(value), SCALARS)
    return not isinstance(value, np.random.RandomState)


def _write_parameter(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if name == "random_state" and (key := Key.from_jax(value)):
        return {"key": key.words, "implementation": key.implementation}
    if name == "cost_matrix" and not isinstance(value, pd.DataFrame):
        return np.asarray(value, np.float64).tolist()
    if name == "class_weight":
        return _pairs(value) if isinstance(value, Mapping) else {"outputs": list(map(_pairs, value))}
    if name == "ordered_features":
        value = {key: [as_category(item, "an order") for item in order] for key, order in value.items()}
    if name == "monotonic_cst" and isinstance(value, pd.Series):
        value = dict(value)
    return _write_value(value)


def _write_value(value: Any) -> Any:
    """Return nested collections of scalars as JSON. All but tuples, dicts and DataFrames become lists."""
    if isinstance(value, pd.DataFrame):
        index, columns = map(_write_value, value.axes)
        return {"index": index, "columns": columns, "data": value.to_numpy(np.float64).tolist()}
    if isinstance(value, Mapping):
        return {"pairs": _pairs(value)}
    if isinstance(value, Criterion):
        return {"user": value.name if isinstance(value, AbsentCriterion) else type(value).__name__}
    if is_jax_array(value):
        value = np.asarray(value)[()]
    if isinstance(value, tuple):
        return {"tuple": list(map(_write_value, value))}
    if pd.api.types.is_list_like(value):
        return list(map(_write_value, value))
    return _write_scalar(value)


def _write_scalar(value: Any) -> Any:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return {"duration": str(pd.Timedelta(value))}
    if isinstance(value, datetime.datetime | np.datetime64):
        return {"time": str(pd.Timestamp(value))}
    if isinstance(value, datetime.date):
        return {"date": str(value)}
    if value is None or isinstance(value := _python_scalar(value), SCALARS):
        return value
    return as_name(value)  # a name or a category, such as an interval, is matched by its text


def _pairs(mapping: Any) -> list[list[Any]]:
    """Return a mapping as [key, value] pairs, since JSON would turn its keys into text."""
    return [[_write_value(key), _write_value(value)] for key, value in mapping.items()]


def read_parameters(written: Any) -> dict[str, Any]:
    parameters = {name: _read_value(value) for name, value in written.items()}
    if isinstance(written.get("class_weight"), list):
        parameters["class_weight"] = dict(parameters["class_weight"])
    require(parameters.get("device") in (None, "cpu", "gpu"), "its device is unknown")
    return parameters


def _read_value(value: Any) -> Any:
    match value:
        case list():
            return list(map(_read_value, value))
        case {"tuple": list(items)}:
            return tuple(_read_value(items))
        case {"pairs": pairs}:
            return dict(_read_value(pairs))
        case {"outputs": per_output}:
            return list(map(dict, _read_value(per_output)))
        case {"index": list(index), "columns": list(columns), "data": list(data)}:
            return pd.DataFrame(data, _read_value(index), _read_value(columns))
        case {"user": str(criterion_name)}:
            return AbsentCriterion(criterion_name)
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"time": str(text)}:
            return pd.to_datetime(text, format="ISO8601")
        case {"duration": str(text)}:
            return pd.Timedelta(text)
        case {"key": list(words), "implementation": None | str() as implementation}:
            return Key(words, implementation).to_jax()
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
            "categories": None if column.all_categories is None else column.all_categories.tolist(),
            "rare": None if column.is_rare is None else np.flatnonzero(column.is_rare).tolist(),
            **({"nanoseconds": True} if column.has_nanoseconds else {}),
            **({"blank": True} if column.is_blank else {}),
            **({"ordered": True} if column.is_ordered else {}),
            **({"left_out": column.left_out} if column.left_out else {}),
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
    left_out: Any = None,
) -> Column:
    are_flags = all(isinstance(flag, bool) for flag in (float32, nanoseconds, blank, ordered))
    require(type(name) in (str, int, type(None)) and are_flags, "a column's name or type is invalid")
    require(kind in get_args(ColumnKind), "a column is of an unknown kind")
    require(time_zone is None or (kind == "datetime" and _is_zone_name(time_zone)), "a time zone is invalid")
    if kind != "category":
        require(categories is None and rare is None and not ordered, "a numeric column has categories")
        return Column(name, kind, float32, time_zone, has_nanoseconds=nanoseconds, is_blank=blank)
    require(left_out in (None, *get_args(LeftOut)), "a column's categories are of an unknown type")
    kept, is_left_out = categories, None
    if left_out and categories:
        kept = [value for value in categories if value is not None]
        is_left_out = np.array([value is None for value in categories])
        require(kept and not ordered, "a column lacks categories that its splits need")
    in_order = sorted(kept, key=_sort_key) if ordered and rare is None else kept
    require(_is_ascending(in_order), "a column's categories are not distinct values in order")
    is_rare = None
    if rare is not None:
        require(all(type(i) is int and 0 <= i < len(categories) for i in rare), "a rare category is unknown")
        is_rare = np.zeros(len(categories), bool)
        is_rare[rare] = True
    column = Column(name, kind, float32, None, np.array(kept, object), is_rare, is_ordered=ordered)
    column = replace(column, left_out=left_out, is_left_out=is_left_out)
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
        name: value.to_dict("list") if isinstance(value, pd.DataFrame) else np.asarray(value, float).tolist()
        for name, value in results.items()
        if value is not None
    }


def read_results(written: Any, n_features: int) -> dict[str, Any]:
    results: dict[str, Any] = {
        name: float(written[name]) for name in ("ccp_alpha_", "oob_score_") if name in written
    }
    require(("ccp_alpha_" in written) == ("pruning_path_" in written), "it has half of a pruning result")
    if "oob_importances_" in written:
        results["oob_importances_"] = np.array(written["oob_importances_"], np.float64)
        require(results["oob_importances_"].shape == (n_features,), "its importances have the wrong shape")
    if "pruning_path_" in written:
        path = {name: [float(x) for x in written["pruning_path_"][name]] for name in PATH_COLUMNS}
        results["pruning_path_"] = pd.DataFrame(path).astype({"n_leaves": np.int64})
    return results

"""The target: class indices, or numbers."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from jaxtree._data.outputs import expect_outputs, side_by_side, split_outputs
from jaxtree._data.table import narrow_integers, read_vector
from jaxtree._data.values import Numbers, factorize, read_values

MAX_CLASSES = 4_096
CHUNK = 1 << 16  # rows; temporaries of this size stay in the cache
NARROW_SPAN = 1 << 15  # whole labels this close together index a table, and need no hashing


class SparseTarget(ValueError, TypeError):
    """scikit-learn's forests raise the first of these, and its trees the second."""


def learn_classes(y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of the rows of positive weight, and each row's index among them."""
    codes, labels = _read_labels(_read_target(y, n_rows, "y", "X"), "y")
    present = np.zeros(len(labels), bool)
    step = max(CHUNK, len(labels))
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        present |= np.bincount(codes[rows], None if weights is None else weights[rows], len(labels)) > 0
        if present.all():
            break
    if (n_classes := np.count_nonzero(present)) > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use a regressor; else merge the rare classes."
        )
    if n_rows > 20 and n_classes > n_rows / 2:
        warnings.warn(
            f"y has {n_classes:,} classes in {n_rows:,} rows. If it is a quantity, use a regressor.",
            stacklevel=2,
        )
    classes, indices = np.unique(labels[present], return_inverse=True)
    index_of = np.zeros(len(labels), np.int8 if n_classes <= 127 else np.int16)
    index_of[present] = indices
    if np.array_equal(index_of, np.arange(len(labels))):
        return classes, codes.astype(index_of.dtype, copy=False)
    return classes, _look_up(index_of, codes)


def match_classes(
    y: Any, n_rows: int, classes: np.ndarray, label: str = "y_val", table: str = "X_val"
) -> np.ndarray:
    """Each validation row's index in `classes`, or -1."""
    codes, labels = _read_labels(_read_target(y, n_rows, label, table), label)
    index_of = {own: index for index, own in enumerate(classes.tolist())}
    indices = _look_up(np.array([index_of.get(own, -1) for own in labels.tolist()], np.int16), codes)
    if (indices < 0).all():
        raise ValueError(
            f"{label} has none of the classes of y: it holds {labels.tolist()[codes[0]]!r}, and y "
            f"holds {classes.tolist()[0]!r}. Give both the same labels, of the same type."
        )
    return indices


def same_labels(y: Any, predicted: np.ndarray) -> np.ndarray:
    """Whether each row of `y` has the label that was predicted."""
    codes, labels = _read_labels(_read_target(y, len(predicted), "y", "X"), "y")
    guess_codes, guesses = _read_labels(predicted, "the prediction")
    given, guessed = labels.item(codes[0]), guesses.item(guess_codes[0])
    if isinstance(given, str) != isinstance(guessed, str):
        raise ValueError(
            f"y holds labels such as {given!r:.40}, but the classes are such as {guessed!r:.40}. "
            "Give y the type that it had in fit."
        )
    code_of = {label: code for code, label in enumerate(labels.tolist())}
    as_codes = np.array([code_of.get(guess, -1) for guess in guesses.tolist()], np.int32)
    return _look_up(as_codes, guess_codes) == codes


def read_numeric_target(y: Any, n_rows: int, label: str = "y", table: str = "X") -> np.ndarray:
    values = read_floats(_read_target(y, n_rows, label, table), label, "Convert it, or use a classifier.")
    _check_finite(values, label)
    return values


def match_targets(
    y: Any, n_rows: int, classes: list[np.ndarray], label: str = "y_val", table: str = "X_val"
) -> np.ndarray:
    """Of validation rows. `classes` has each output's, and is empty for regression."""
    if not classes:
        columns = split_outputs(y, label)
        return side_by_side([read_numeric_target(own, n_rows, label, table) for own in columns])
    pairs = zip(expect_outputs(y, len(classes), label), classes, strict=True)
    return side_by_side([match_classes(own, n_rows, labels, label, table) for own, labels in pairs])


def read_floats(array: Any, label: str, fix: str) -> np.ndarray:
    """Numbers or booleans as float64, with NaN for the missing."""
    read = read_values(array, label)
    if isinstance(read, Numbers):
        if read.kind != "number":
            raise ValueError(f"{label} must hold numbers, but it holds dates or durations. Convert it.")
        return np.ascontiguousarray(read.values, np.float64)
    if text := [value for value in read.distinct if isinstance(value, str)]:
        raise ValueError(f"{label} must hold numbers, but it holds text such as {text[0][:40]!r}. {fix}")
    return np.array([*read.distinct, np.nan], np.float64)[read.codes]


def check_length(array: Any, n_rows: int, label: str, table: str) -> None:
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {table} has {n_rows:,} rows and "
            f"{label} has {len(array):,}. Give one value for each row."
        )


def _read_target(y: Any, n_rows: int, label: str, table: str) -> Any:
    if y is None:
        raise ValueError(f"This estimator requires {label} to be passed, but the target {label} is None.")
    if sparse.issparse(y):
        raise SparseTarget(
            f"{label} is sparse: a sparse multilabel-indicator for y is not supported. Make it dense."
        )
    array = read_vector(y)
    if array.ndim == 2 and array.shape[1] == 1:
        warnings.warn(
            f"A column-vector y was passed when a 1d array was expected. Pass {label} as one flat column.",
            DataConversionWarning,
            stacklevel=2,
        )
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{label} should be a 1d array, but its shape is {array.shape}. "
            "Pass one column; for several, use a CART tree or a forest."
        )
    check_length(array, n_rows, label, table)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} is complex. Pass its real part or its size.")
    return array


def _read_labels(array: Any, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and the labels that the codes index. Some labels may have no row."""
    is_numpy = isinstance(array, np.ndarray)
    if is_numpy and array.dtype.kind in "biuf":
        if array.dtype.kind == "f":
            _check_finite(array, label)
            for start in range(0, len(array), CHUNK):
                _check_whole(array[start : start + CHUNK], label)
        low, high = int(array.min()), int(array.max())
        if high - low < NARROW_SPAN and max(-low, high) < 1 << 24:
            offsets = np.empty(len(array), np.int8 if high - low < 128 else np.int16)
            np.subtract(array, low, out=offsets, dtype=np.int32, casting="unsafe")
            return offsets, np.arange(low, high + 1).astype(array.dtype)

    codes, labels = factorize(array)
    if codes.min() < 0:
        raise _missing_error(codes < 0, label)
    held = pd.api.types.infer_dtype(labels, skipna=False)
    if held == "string":
        return codes, labels.astype(array.dtype) if is_numpy and array.dtype.kind == "U" else labels
    if held not in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        raise ValueError(
            f"Unknown label type: {label} holds {held} values, but classes must be all text or all whole "
            f"numbers. Convert it, for example with {label}.astype(str)."
        )
    if is_numpy and array.dtype.kind in "iuf":
        return codes, labels.astype(array.dtype)
    if held == "integer":
        return codes, narrow_integers(labels)
    labels = labels.astype(bool if held == "boolean" else np.float64)
    if labels.dtype.kind == "f":
        _check_finite(labels[codes], label)
        _check_whole(labels, label)
    return codes, labels


def _look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`table[codes]`, without widening all the codes to 64 bits at once."""
    found = np.empty(len(codes), table.dtype)
    for start in range(0, len(codes), CHUNK):
        table.take(codes[start : start + CHUNK], out=found[start : start + CHUNK], mode="clip")
    return found


def _check_whole(values: np.ndarray, label: str) -> None:
    fractional = values != np.floor(values)
    if fractional.any():
        raise ValueError(
            f"Unknown label type: continuous. {label} holds {values[fractional][0]}, but classes must be "
            "text or whole numbers. Use a regressor, or convert the labels to text."
        )


def _check_finite(values: np.ndarray, label: str) -> None:
    if np.isfinite(values.min()) and np.isfinite(values.max()):
        return
    if np.isnan(values).any():
        raise _missing_error(np.isnan(values), label)
    raise ValueError(
        f"Input {label} contains infinity, first at row {np.isinf(values).argmax()}. Drop or cap those rows."
    )


def _missing_error(is_missing: np.ndarray, label: str) -> ValueError:
    return ValueError(
        f"Input {label} contains NaN: the target is missing in {is_missing.sum():,} of {len(is_missing):,} "
        f"rows, first at row {is_missing.argmax()}. Drop those rows."
    )

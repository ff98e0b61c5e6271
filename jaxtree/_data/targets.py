"""Read the target as class indices or numbers, and turn a model's values back into predictions.

A target with several outputs is held as [row, output], and its classes as a list with an array for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from jaxtree._data.table import import_array, narrow_integers, read_table, read_vector
from jaxtree._data.values import Numbers, factorize, read_values
from jaxtree._distributed.processes import SINGLE_PROCESS, Processes
from jaxtree._runtime.arrays import TOLERANCE, first_largest
from jaxtree._runtime.messages import warn

MAX_CLASSES = 4_096
CHUNK = 1 << 16  # rows; temporaries of this size stay in the cache
NARROW_SPAN = 1 << 15  # integer labels this close together index a table, and need no hashing

Classes = np.ndarray | list[np.ndarray] | None  # of one output, of each of several, or None for regression


@dataclass(frozen=True, eq=False)
class Outputs:
    """The layout of a model's values: side by side, each output's mean or its class probabilities."""

    classes: Classes = None
    costs: np.ndarray | None = None  # [true class, predicted class]

    @property
    def classes_per_output(self) -> list[np.ndarray]:
        """The classes of each output; empty for regression."""
        if self.classes is None:
            return []
        return self.classes if isinstance(self.classes, list) else [self.classes]

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes_per_output))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Return each output's part of the last axis."""
        if self.classes is None:
            return np.split(values, values.shape[-1], axis=-1)
        return np.split(values, np.cumsum(self.n_classes[:-1], dtype=int), axis=-1)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the class to predict, from one output's probabilities on the last axis."""
        if self.costs is None:
            return first_largest(probabilities)
        expected = probabilities @ self.costs
        return (expected <= expected.min(axis=-1, keepdims=True) * (1 + TOLERANCE)).argmax(axis=-1)

    def predictions(self, values: np.ndarray) -> np.ndarray:
        """Turn values [row, ...] into what `predict` returns: [row], or [row, output] for several."""
        if self.classes is None:
            return values[:, 0] if values.shape[1] == 1 else values
        return self.labels([self.choose(probabilities) for probabilities in self.split(values)])

    def labels(self, indices: list[np.ndarray]) -> np.ndarray:
        """Turn each output's class indices into labels."""
        labels = [classes[index] for classes, index in zip(self.classes_per_output, indices, strict=True)]
        if len({column.dtype.kind for column in labels}) > 1:  # NumPy would turn numbers into text
            labels = [column.astype(object) for column in labels]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)


class SparseTarget(ValueError, TypeError):
    """A sparse `y`. scikit-learn's forests raise a ValueError for it, and its trees a TypeError."""


def learn_classes(
    y: Any, n_rows: int, weights: np.ndarray | None, processes: Processes = SINGLE_PROCESS
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of all the processes' rows of positive weight, and each row's class index."""
    with processes.failing_together():
        codes, labels = _read_labels(_read_target(y, n_rows, "y", "X"), "y")
        is_present = _has_weight(codes, len(labels), weights)
        present = labels[is_present]
        _check_n_classes(len(present))
        if n_rows > 20 and len(present) > n_rows / 2:
            warn(
                f"y has {len(present):,} classes in {n_rows:,} rows. If it is a quantity, use a regressor.",
            )
    classes = np.unique(_gather_labels(present, processes))
    _check_n_classes(len(classes))
    index_of_label = {label: index for index, label in enumerate(classes.tolist())}
    index_of_code = np.zeros(len(labels), np.int8 if len(classes) <= 127 else np.int16)
    index_of_code[is_present] = [index_of_label[label] for label in present.tolist()]
    if np.array_equal(index_of_code, np.arange(len(labels))):
        return classes, codes.astype(index_of_code.dtype, copy=False)
    return classes, _look_up(index_of_code, codes)


def _has_weight(codes: np.ndarray, n_labels: int, weights: np.ndarray | None) -> np.ndarray:
    """Return a mask of the labels that some row of positive weight has."""
    is_present, step = np.zeros(n_labels, bool), max(CHUNK, n_labels)
    for start in range(0, len(codes), step):
        rows = slice(start, start + step)
        is_present |= np.bincount(codes[rows], None if weights is None else weights[rows], n_labels) > 0
        if is_present.all():
            break
    return is_present


def _check_n_classes(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use a regressor; else merge the rare classes."
        )


def _gather_labels(labels: np.ndarray, processes: Processes) -> np.ndarray:
    """Return the labels of all the processes, which must be all text or all numbers."""
    if processes.size == 1:
        return labels
    gathered = processes.gather([labels.tolist(), labels.dtype.str])
    by_rank = {rank: np.array(values, dtype) for rank, (values, dtype) in enumerate(gathered) if values}
    rank_by_is_text = {isinstance(values[0], str): rank for rank, values in by_rank.items()}
    if len(rank_by_is_text) > 1:
        raise ValueError(
            f"y holds text in {processes.name(rank_by_is_text[True])}, but numbers in "
            f"{processes.name(rank_by_is_text[False])}. Give it one type in every process."
        )
    return np.concatenate(list(by_rank.values()))


def read_numeric_target(y: Any, n_rows: int, label: str = "y", table: str = "X") -> np.ndarray:
    """Return a regression target as finite float64 values."""
    values = read_floats(_read_target(y, n_rows, label, table), label, "Convert it, or use a classifier.")
    _check_finite(values, label)
    return values


def match_targets(
    y: Any, n_rows: int, classes: list[np.ndarray], label: str = "y_val", table: str = "X_val"
) -> np.ndarray:
    """Read targets for a fitted model. `classes` has each output's classes, and is empty for regression."""
    if not classes:
        columns = split_outputs(y, label)
        return stack_outputs([read_numeric_target(column, n_rows, label, table) for column in columns])
    pairs = zip(expect_outputs(y, len(classes), label), classes, strict=True)
    return stack_outputs([_match_classes(column, n_rows, labels, label, table) for column, labels in pairs])


def _match_classes(
    y: Any, n_rows: int, classes: np.ndarray, label: str = "y_val", table: str = "X_val"
) -> np.ndarray:
    """Return each row's index in `classes`, or -1 for a class that training never saw."""
    codes, labels = _read_labels(_read_target(y, n_rows, label, table), label)
    index_of = {value: index for index, value in enumerate(classes.tolist())}
    indices = _look_up(np.array([index_of.get(value, -1) for value in labels.tolist()], np.int16), codes)
    if n_rows and (indices < 0).all():
        raise ValueError(
            f"{label} has none of the classes seen in training: it holds {labels.tolist()[codes[0]]!r}, "
            f"and training had {classes.tolist()[0]!r}. Give both the same labels, of the same type."
        )
    return indices


def same_labels(y: Any, predicted: np.ndarray) -> np.ndarray:
    """Return whether each row of `y` has the label that was predicted."""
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


# Several outputs.


def split_outputs(y: Any, label: str = "y") -> list[Any]:
    """Return the target's columns. Anything but a table of two or more is returned as the only one."""
    y = import_array(y)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple | np.ndarray):
        shape = (len(y), *np.shape(y[0]))
    elif not shape and hasattr(y, "__array__"):
        shape = np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2 or sparse.issparse(y):
        return [y]
    table = read_table(y, label, may_be_empty=True)
    return [table.column(j) for j in range(table.n_columns)]


def expect_outputs(y: Any, n_outputs: int, label: str = "y") -> list[Any]:
    """Return the target's columns, and raise unless there are `n_outputs` of them."""
    if len(columns := split_outputs(y, label)) != n_outputs:
        raise ValueError(
            f"{label} has {len(columns)} column(s), but the model predicts {n_outputs}. Give one for each."
        )
    return columns


def each_output(targets: np.ndarray) -> list[np.ndarray]:
    """Return the columns of an array [row] or [row, output]."""
    return [targets] if targets.ndim == 1 else list(targets.T)


def stack_outputs(targets: Sequence[np.ndarray]) -> np.ndarray:
    """Stack the outputs as [row, output], or return the only one as it is."""
    return targets[0] if len(targets) == 1 else np.column_stack(targets)


# Reading and checking one column.


def read_floats(array: Any, label: str, fix: str) -> np.ndarray:
    """Return numbers or booleans as float64, with NaN for missing values. `fix` ends the error for text."""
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
    """Return one output as a flat NumPy or pandas array of the right length."""
    if not n_rows:  # one of several processes may have none
        if y is not None and np.ndim(y):
            check_length(read_vector(y), 0, label, table)
        return np.empty(0)
    if y is None:
        raise ValueError(f"This estimator requires {label} to be passed, but the target {label} is None.")
    if sparse.issparse(y):
        raise SparseTarget(
            f"{label} is sparse: a sparse multilabel-indicator for y is not supported. Make it dense."
        )
    array = read_vector(y)
    if array.ndim == 2 and array.shape[1] == 1:
        warn(
            f"A column-vector y was passed when a 1d array was expected. Pass {label} as one flat column.",
            DataConversionWarning,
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
    """Return each row's code, and the labels that the codes index. Some labels may have no row."""
    if not len(array):
        return np.empty(0, np.int8), array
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
    """Return `table[codes]`, without widening all the codes to 64 bits at once."""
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
    if np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)):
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

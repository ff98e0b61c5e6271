"""A table's rows as X, y and sample weights: in memory, or in batches if the table is large."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtree._io.messages import Progress, UserError, count, note, quoted
from jaxtree._io.table import ColumnReader, Table, batch_size, bound_memory
from jaxtree._runtime.files import naming_failures

MAX_VALUES_IN_MEMORY = 32_000_000

Batches = Callable[[], Iterable[pd.DataFrame]]  # each call starts again from the first row


@dataclass(frozen=True)
class Dataset:
    """Labelled samples. Targets and weights are in memory; a large X is read again for each pass."""

    batches: Batches  # of X, in order; there is only one unless the dataset is large
    is_large: bool
    y: np.ndarray  # regression targets, or indices into `classes`
    classes: np.ndarray | None  # in order of appearance; None in regression
    weights: np.ndarray | None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_weighted(self) -> int:
        """The number of samples whose weight is not 0."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def iter_batches(self) -> Iterator[tuple[pd.DataFrame, slice]]:
        """Yield each batch of X, with its slice of the samples."""
        return _with_slices(self.batches())

    def targets(self, rows: slice = slice(None)) -> np.ndarray:
        """Return the targets of some samples, with classes as their labels."""
        return self.y[rows] if self.classes is None else self.classes[self.y[rows]]

    def arrays(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray | None]:
        """Return X, y and the sample weights of a dataset that is not large."""
        (X,) = self.batches()
        return X, self.targets(), self.weights

    def subset(self, mask: np.ndarray) -> Dataset:
        """Return the samples where `mask` is true."""
        weights = None if self.weights is None else self.weights[mask]
        return replace(self, batches=lambda: _masked(self.batches(), mask), y=self.y[mask], weights=weights)


def read_dataset(
    table: Table,
    features: Sequence[ColumnReader],
    to_X: Callable[[Iterable[pd.DataFrame]], Iterable[pd.DataFrame]],
    target: ColumnReader,
    weight: ColumnReader | None,
    *,
    target_name: str,
    is_regression: bool,
    in_memory: bool,
    progress: Progress,
) -> Dataset:
    """Read the rows that have a target. `to_X` turns batches of the features' values into batches of X.

    Unless `in_memory` is set, a large table is left on disk, and must stay open while the dataset is used.
    """
    y, classes = (_read_floats(table, target), None) if is_regression else _read_classes(table, target)
    has_target = ~np.isnan(y) if is_regression else y >= 0
    name = quoted(target_name)
    if not has_target.any():
        raise UserError(f"{table.title} has no rows" + (f" with a value of {name}." if len(y) else "."))
    if not has_target.all():
        note(f"dropped {count(int((~has_target).sum()), 'row')} of {table.title} with no {name}.")
    if is_regression and np.isinf(y).any():
        raise UserError(
            f"The target {name} is infinite in data row {np.isinf(y).argmax() + 1:,} of {table.title}. "
            "Correct it, or give that value to --na."
        )
    weights = None if weight is None else _read_weights(table, weight, has_target)
    if in_memory or table.n_rows * len(features) <= MAX_VALUES_IN_MEMORY:
        whole = list(to_X(_masked([table.frame(features)], has_target)))
        return Dataset(lambda: whole, False, y[has_target], classes, weights)

    def read() -> Iterable[pd.DataFrame]:
        return to_X(_masked(table.batches(features, len(features)), has_target))

    bound_memory(table.database)
    batches = _cached_on_disk(read, table.scratch) if table.is_text else read
    n_batches = math.ceil(table.n_rows / batch_size(len(features)))
    return Dataset(lambda: progress(batches(), "Reading", n_batches), True, y[has_target], classes, weights)


def _read_floats(table: Table, reader: ColumnReader) -> np.ndarray:
    return table.frame([reader])[0].to_numpy(np.float64, na_value=np.nan)


def _read_classes(table: Table, reader: ColumnReader) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class index, or -1 where it is missing, and the classes."""
    index_of: dict[object, int] = {}
    parts = [np.empty(0, np.int8)]
    for batch in table.batches([reader], 1):
        codes, values = pd.factorize(batch[0])
        known = [index_of.setdefault(value, len(index_of)) for value in values.tolist()]
        parts.append(np.array([*known, -1], np.min_scalar_type(-len(index_of) - 1))[codes])
    is_boolean = all(isinstance(label, bool) for label in index_of)
    dtype = np.int64 if reader.kind == "number" else bool if is_boolean else object
    return np.concatenate(parts), np.array(list(index_of), dtype)


def _read_weights(table: Table, reader: ColumnReader, has_target: np.ndarray) -> np.ndarray:
    """Return the validated weights of the rows that have a target."""
    weights = _read_floats(table, reader)
    if (is_bad := has_target & ~(np.isfinite(weights) & (weights >= 0))).any():
        row = is_bad.argmax()
        found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise UserError(
            f"The weight in data row {row + 1:,} of {table.title} is {found}. "
            "Weights must be finite and 0 or more; 0 leaves a row out."
        )
    if not weights[has_target].any():
        raise UserError(f"All weights in {table.title} are 0. Give some row a positive weight.")
    return weights[has_target]


def _cached_on_disk(read: Batches, scratch: Path) -> Batches:
    """Keep the batches of the first full pass in our private folder: parsing takes ten times as long."""
    cached: list[Path] = []

    def batches() -> Iterator[pd.DataFrame]:
        if cached:
            yield from (pickle.loads(path.read_bytes()) for path in cached)
            return
        paths = []
        for number, batch in enumerate(read()):
            paths.append(path := scratch / f"batch{number}")
            with naming_failures(path):
                path.write_bytes(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL))
            yield batch
        cached.extend(paths)

    return batches


def _with_slices(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, slice]]:
    """Yield each batch with its slice of all the rows."""
    start = 0
    for batch in batches:
        yield batch, slice(start, start := start + len(batch))


def _masked(batches: Iterable[pd.DataFrame], mask: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield the rows where `mask` is true, and skip the batches that have none."""
    for batch, rows in _with_slices(batches):
        if mask[rows].any():
            yield batch if mask[rows].all() else batch[mask[rows]]

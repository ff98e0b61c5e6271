"""Passes over the user's batches, which must all have the same columns, and be the same each time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxtree._data.names import Name, as_name, nearest_hint, read_names
from jaxtree._data.table import Table, read_table
from jaxtree._data.values import Labels, read_values

_FRESH = "Pass a function that gives a fresh iterator, such as lambda: pd.read_csv(path, chunksize=100_000)."


class Batch(NamedTuple):
    label: str  # how a message names it
    rows: slice  # among all the batches'
    features: Table
    outcomes: Table  # the targets, and then the weights


class Source:
    """Columns are matched to those of the first batch by name."""

    def __init__(
        self, batches: Callable[[], Iterable[object]], targets: Sequence[Hashable], weight: Hashable | None
    ) -> None:
        if not callable(batches):
            raise TypeError(f"batches is a {type(batches).__name__}, but is read more than once. {_FRESH}")
        self._batches, self.has_weights = batches, weight is not None
        self._roles = [("target", name) for name in targets] + [("weight", weight)] * self.has_weights
        for role, name in self._roles:
            if not pd.api.types.is_hashable(name):
                raise TypeError(
                    f"{role} must be the name of a column of the batches, not a {type(name).__name__}."
                )
        self._outcomes = [as_name(name) for _, name in self._roles]
        if not targets or len(set(self._outcomes)) < len(self._outcomes):
            raise ValueError(
                f"target and weight must name different columns, with a target among them: {self._outcomes}."
            )
        self._first_label = ""
        self._features: Sequence[Name] = ()
        self._first_pass: tuple[int, int] | None = None  # its rows, and their checksum

    def __iter__(self) -> Iterator[Batch]:
        """One pass, without the batches that have no rows."""
        n_rows = checksum = 0
        for number, given in enumerate(self._open(), 1):
            if not hasattr(given, "shape"):
                raise TypeError(
                    f"Batch {number:,} is a {type(given).__name__}. Give DataFrames or Arrow batches, "
                    "with the target among their columns."
                )
            table = read_table(given, f"batch {number:,}", may_be_empty=True).without_index()
            if not table.n_rows:
                continue
            batch = self._divide(table, f"batch {number:,}", slice(n_rows, n_rows + table.n_rows))
            n_rows, checksum = batch.rows.stop, (checksum + _checksum(batch)) % 2**64
            if self._first_pass and n_rows > self._first_pass[0]:
                break
            yield batch
        self._compare_with_first_pass(n_rows, checksum)

    def _open(self) -> Iterable[object]:
        opened = self._batches()
        if not isinstance(opened, Iterable) or hasattr(opened, "shape"):
            raise TypeError(f"batches() gave a {type(opened).__name__}, and no iterator. {_FRESH}")
        return opened

    def _divide(self, table: Table, label: str, rows: slice) -> Batch:
        if table.names[0] is None:
            raise ValueError(f"The columns of {label} have no names. Give DataFrames or Arrow batches.")
        position = {str(name): j for j, name in enumerate(table.names)}
        if not self._features:
            self._name_features(table.names, label)
        expected = dict.fromkeys([*map(str, self._features), *self._outcomes])
        if position.keys() != expected.keys():
            name = next(name for name in [*expected, *position] if (name in position) != (name in expected))
            has, lacks = (label, self._first_label) if name in position else (self._first_label, label)
            raise ValueError(
                f"The columns differ between batches: {has} has column {name!r}, and {lacks} does not. "
                "Give every batch the same columns."
            )

        def select(names: Sequence[Name]) -> Table:
            return Table(names, table.n_rows, len(names), lambda j: table.column(position[str(names[j])]))

        return Batch(label, rows, select(self._features), select(self._outcomes))

    def _name_features(self, names: Sequence[Name], label: str) -> None:
        known = list(map(str, names))
        for (role, given), name in zip(self._roles, self._outcomes, strict=True):
            if name not in known:
                raise ValueError(
                    f"{role}={given!r:.80} is not a column of {label}.{nearest_hint(name, known)} "
                    "Give the name of a column that every batch has."
                )
        features = [name for name in names if str(name) not in self._outcomes]
        if not features:
            raise ValueError(f"The batches have no columns to learn from, but only {known}. Add some.")
        self._first_label, self._features = label, read_names(features, label)

    def _compare_with_first_pass(self, n_rows: int, checksum: int) -> None:
        if self._first_pass is None:
            if not n_rows:
                raise ValueError(f"batches() gave no rows. {_FRESH}")
            self._first_pass = n_rows, checksum
        elif n_rows != (before := self._first_pass[0]):
            now = "more" if n_rows > before else f"{n_rows:,}"
            raise ValueError(
                f"batches() gave {before:,} rows at first, but {now} when it was called again. {_FRESH}"
            )
        elif checksum != self._first_pass[1]:
            raise ValueError(
                "batches() gave other rows, or the same in another order, when it was called again. "
                "Do not shuffle or sample them anew, and give a query an ORDER BY."
            )


def _checksum(batch: Batch) -> int:
    """Of what the first pass keeps for each row, and its place. It does not depend on where batches end."""
    places, total = pd.util.hash_array(np.arange(batch.rows.start, batch.rows.stop)), 0
    for j, name in enumerate(batch.outcomes.names):
        read = read_values(batch.outcomes.column(j), f"column {name!r} of {batch.label}")
        if isinstance(read, Labels):
            hashes = np.array([*map(hash, read.distinct), 0]).view(np.uint64)[read.codes]
        else:
            hashes = pd.util.hash_array(read.values.astype(np.float64))
        total += int(hashes @ places)
    return total
